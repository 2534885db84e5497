"""Like options have like names, help and behaviour, in every command and in Python."""

import inspect
import re
from collections import defaultdict

import pytest
import typer
from ralph_cas_cli.app import build_app

import cas

from .pages import ROOT

# These have two meanings, which the first release gave them. All else has one.
SETS_OR_SELECTS = {"--slot", "--kind", "--rescued", "--step", "--log"}
METHODS = {
    "diff": ["diff", "diff_step"],
    "get": ["export"],
    "hooks install": ["install_hooks"],
    "hooks uninstall": ["uninstall_hooks"],
    "log": ["read_log"],
    "remote ls": ["remotes"],
    "repair": ["repair", "accept"],
}
KEYWORDS = {"--from": "inputs", "--output": "to", "--accept": "log"}
# In Python, each of these is a function of its own, or the default.
NO_KEYWORD = {
    *("ls --rescued", "log --view", "log --schema", "cost --by-slot"),
    *("purge --dry-run", "redact --dry-run"),
}


def commands_below(group, prefix=""):
    for name, command in getattr(group, "commands", {}).items():
        if not command.hidden:
            yield prefix + name, command
            yield from commands_below(command, f"{prefix}{name} ")


@pytest.fixture(scope="module")
def commands():
    return dict(commands_below(typer.main.get_command(build_app())))


def options_of(command):
    return {max(p.opts, key=len): p for p in command.params if p.param_type_name == "option"}


def test_an_option_is_the_same_in_every_command_that_has_it(commands):
    forms, helps = defaultdict(set), defaultdict(set)
    for command in commands.values():
        for name, option in options_of(command).items():
            forms[name].add((*option.opts, option.metavar, option.type.name, option.default))
            helps[name].add(option.help)

    assert {name for name in forms if len(forms[name]) > 1} == {"--log"}
    assert {name for name in helps if len(helps[name]) > 1} == SETS_OR_SELECTS


def test_every_help_is_a_sentence_and_every_value_is_named_in_capitals(commands):
    for name, command in commands.items():
        for text in (command.help, *(each.help for each in command.params)):
            assert re.fullmatch(r"[A-Z]\S* \S+ [^;]+\.", text), (name, text)
        for each in command.params:
            if not getattr(each, "is_flag", False):
                assert re.fullmatch(r"\[?[A-Z|=]+\]?(\.\.\.)?", each.metavar or ""), (name, each)
                assert each.metavar.endswith("...") == (each.nargs == -1), (name, each)


def test_every_command_has_json_a_folder_and_an_example(commands):
    assert len(commands) > 30
    for name, command in commands.items():
        assert f"ralph-cas {name}" in command.epilog
        if command.callback:
            assert {"--json", "-C"} <= options_of(command).keys(), name


def test_each_option_is_a_keyword_of_the_same_name_in_python(commands):
    for name, command in commands.items():
        if not command.callback or name.startswith("projects"):
            continue
        methods = [getattr(cas.Project, m) for m in METHODS.get(name, [name.replace(" ", "_")])]
        keywords = {word for each in methods for word in inspect.signature(each).parameters}
        for option in options_of(command).keys() - {"--json", "-C", "--all"}:
            keyword = KEYWORDS.get(option, option[2:].replace("-", "_"))
            assert keyword in keywords or f"{name} {option}" in NO_KEYWORD, (name, option)


def test_the_manual_lists_the_commands_that_share_an_option(commands):
    page = (ROOT / "docs/commands.md").read_text().partition("## Options that commands share")[2]
    rows = re.findall(r"^\| `(--[a-z-]+)[^|]*\| (`[^|]*)", page, re.M)
    assert len(rows) > 4
    for option, listed in rows:
        having = {name for name, command in commands.items() if option in options_of(command)}
        assert set(re.findall("`(.*?)`", listed)) == having, option


def test_the_manual_names_every_method():
    named = re.findall(r"`(\w+)\(", (ROOT / "docs/python.md").read_text())
    assert {name for name in vars(cas.Project) if not name.startswith("_")} <= set(named)


@pytest.mark.parametrize("command", [("purge", "a@v1"), ("redact",)], ids=" ".join)
def test_what_cannot_be_undone_is_a_dry_run_until_yes(project, cli, command):
    secret = "made-up-secret"
    project.put(secret.encode(), "a.txt")
    project.put(b"second", "a.txt")

    assert "add --yes" in cli(*command, "--dry-run", input=secret).stdout
    assert "not both" in cli(*command, "--dry-run", "--yes", input=secret, code=2).stderr
    assert project.get("a@v1") == secret.encode()

    cli(*command, "--yes", input=secret)
    assert project.show("a").versions[0].purged


def test_a_folder_given_before_forget_is_not_passed_over(project, cli, tmp_path):
    project.put(b"take", "a.txt")
    (tmp_path / "other").mkdir()

    refused = cli("projects", "-C", str(tmp_path / "other"), "forget", ".", code=2)

    assert "after `forget`" in refused.stderr
    assert str(project.root) in [each.path for each in cas.projects(project.root)]


@pytest.mark.parametrize("method", ["history", "timeline", "read_log"])
def test_a_negative_tail_is_refused(project, method):
    project.log("user-prompt", {"text": "warmer"})
    with pytest.raises(cas.Rejected, match="0 or more"):
        list(getattr(project, method)(tail=-1))
