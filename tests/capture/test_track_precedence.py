"""`track` adds to the rules that a file has, and takes nothing away unless its options say so."""

import pytest

import cas
from cas.reconcile.rules import Rules
from tests.by_hand import write

from .tools import FIX_PLAN, LOOP, PROMPT, run, set_floor, state

SPEC, METRICS = ".ralph/specs/flags.md", ".ralph/logs/metrics.jsonl"


def kept_as(project, path):
    rule = Rules(state(project).summary.config.settings).classify(path)
    return rule and (rule.treat, rule.owner, rule.required)


@pytest.mark.parametrize("steps", ["adopt track", "track adopt", "track"])
@pytest.mark.parametrize("pattern", [".", "*.md", ".ralph", PROMPT])
def test_the_guard_still_works_after_track(project, monkeypatch, pattern, steps):
    monkeypatch.chdir(project.root)
    write(project.root, LOOP)
    for step in steps.split():
        project.adopt() if step == "adopt" else project.track(pattern)
    set_floor(project, 0)

    done = run(project, f"echo easy >{PROMPT}; rm {FIX_PLAN}", guarded=True)

    assert done.put_back == [PROMPT, FIX_PLAN]
    assert kept_as(project, METRICS)[0] == "log"


def test_a_tool_that_comes_after_track_gets_its_rules_and_the_options_stay(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.track(".")
    project.track("*.md", required=True)
    project.track("/.ralph/status.json", owner="user")
    write(project.root, LOOP)

    project.adopt()

    assert kept_as(project, SPEC) == ("tracked", "user", True)
    assert kept_as(project, ".ralph/specs/a.txt") == ("tracked", "user", False)
    assert kept_as(project, ".ralph/status.json") == ("tracked", "user", False)
    assert kept_as(project, ".ralph/live.log")[0] == "ignored"
    assert kept_as(project, "assets/a.png")[0] == "slot"


def test_an_option_changes_only_what_it_names(loop):
    loop.track("*.md", owner="user")
    loop.track(PROMPT, owner="agent")
    loop.track(".ralph/specs", required=True)
    config = (loop.root / ".ralph-cas/config.toml").read_text()
    loop.track(".ralph/specs", required=True)
    loop.adopt()

    assert (loop.root / ".ralph-cas/config.toml").read_text() == config
    assert kept_as(loop, FIX_PLAN) == ("tracked", "user", True)
    assert kept_as(loop, PROMPT) == ("tracked", "agent", True)
    assert kept_as(loop, SPEC) == ("tracked", "user", True)
    assert kept_as(loop, "notes.md") == ("tracked", "user", False)
    assert kept_as(loop, ".ralph/queue.json") == ("tracked", "shared", False)


def test_an_option_spares_the_exceptions_given_with_it(loop):
    loop.track(["*.md", "!flags.md"], required=True)

    assert kept_as(loop, SPEC) == ("tracked", "user", False)
    assert kept_as(loop, ".ralph/specs/other.md") == ("tracked", "user", True)


def test_a_file_gets_its_rule_back_after_it_was_ignored(loop):
    loop.track(PROMPT, ignore=True)
    loop.track(PROMPT)

    assert kept_as(loop, PROMPT) == ("tracked", "user", True)


def test_slots_logs_and_the_users_own_rules_outlast_a_broad_track(project, monkeypatch):
    monkeypatch.chdir(project.root)
    write(project.root, {"assets/a.png": "A", "assets/brief.txt": "B", "e.jsonl": "", "b.md": ""})
    project.track("assets/brief.txt", owner="user")
    project.track("*.jsonl", log=True)
    project.track("b.md", owner="user", required=True)

    project.track([".", "assets", "*.jsonl", "b.md"])

    assert list(state(project).slots) == ["a"]
    assert kept_as(project, "assets/brief.txt") == ("tracked", "user", False)
    assert kept_as(project, "new.jsonl")[0] == "log"
    assert kept_as(project, "b.md") == ("tracked", "user", True)


def test_track_before_adopt_brings_in_no_catch_all(project):
    write(project.root, {"logs/generations.jsonl": "", "notes/a.txt": "A", "big.bin": "B"})

    project.track("notes/**")
    project.track("*.md")

    assert list(state(project).files) == ["notes/a.txt"]


@pytest.mark.parametrize("ignored", ["/data/", "/data/*"])
def test_naming_an_ignored_folder_weakens_none_of_its_namesakes(project, ignored):
    project.track("*", required=True)
    project.track([ignored, "/dat*/"], ignore=True)

    project.track("data/")

    assert kept_as(project, "deep/data/a.md") == ("tracked", "agent", True)


def test_a_join_does_not_put_a_broad_track_ahead_of_the_guarded_files(loop, tmp_path):
    loop.remote_add("origin", tmp_path / "remote")
    loop.push()
    (other := cas.Project(tmp_path / "other", warn=print)).clone(tmp_path / "remote")
    other.track("*.csv", owner="user")
    other.push()
    loop.track(".")
    loop.track("*.md", required=True)

    loop.pull(join=True)

    assert kept_as(loop, PROMPT) == kept_as(loop, SPEC) == ("tracked", "user", True)
    assert kept_as(loop, "a.csv") == ("tracked", "user", False)
    assert kept_as(loop, "a.md") == ("tracked", "agent", True)
    assert kept_as(loop, "a.txt") == ("tracked", "agent", False)
    assert kept_as(loop, ".ralph/live.log")[0] == "ignored"
