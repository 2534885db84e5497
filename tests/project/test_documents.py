"""The documents' examples are run, or where they need another tool, parsed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from blake3 import blake3
from ralph_cas_cli.app import build_app

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
ENV = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


@pytest.mark.parametrize("page", ["README.md", "docs/commands.md"])
def test_the_examples_run_in_order(project, page):
    for name in ("take1.png", "take2.png"):
        (project.root / name).write_bytes(name.encode())
    scripts = [block for block in blocks(page, "sh") if "venv" not in block]
    assert scripts
    for script in scripts:
        run(["bash", "-ec", script], project.root)
    for program in blocks(page, "python"):
        run([sys.executable, "-c", program], project.root)
    assert project.verify().ok


def test_the_tour_ends_with_a_repaired_project(tmp_path):
    printed = run(["env", f"TMPDIR={tmp_path}", "sh", ROOT / "docs/tour.sh"], tmp_path)
    assert re.findall("^(ok|FAILED|mended)", printed, re.M) == ["ok", "FAILED", "mended", "ok"]


def commands_in(page):
    for block in blocks(page, "(?:sh|bash|console)"):
        for line in block.replace("\\\n", " ").splitlines():
            if match := re.match(r"(?:\$ |.*\| )?ralph-cas (.*)", line):
                words = shlex.shlex(match[1], posix=True, punctuation_chars=True)
                words.whitespace_split = True
                yield list(iter(words.get_token, None))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_parses_and_every_link_leads_somewhere(page):
    for words in commands_in(page):
        words = words[: next((n for n, w in enumerate(words) if w[:1] in "|>&;<"), len(words))]
        command = typer.main.get_command(build_app())
        words = words[2:] if words[0] == "-C" else words
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("ralph-cas", words)
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_command_has_json_and_an_example():
    pending = list(typer.main.get_command(build_app()).commands.values())
    assert len(pending) > 20
    while pending:
        command = pending.pop()
        if hasattr(command, "commands"):
            pending += command.commands.values()
        elif not command.hidden:
            assert "--json" in {name for param in command.params for name in param.opts}, command
            assert "ralph-cas " in command.epilog, command


@needs("jq", "b3sum")
def test_a_file_comes_back_with_jq_cp_and_b3sum_alone(project):
    project.put(b"first take", "scene-01-bg.png")
    project.put(b"second take", "scene-01-bg.png")
    shutil.rmtree(project.root / "assets")
    shutil.rmtree(project.root / ".ralph-cas/objects")

    run(["bash", "-ec", *blocks("SPEC.md", "sh")], project.root)

    assert (project.root / "recovered.png").read_bytes() == b"first take"


def test_both_chains_are_as_specified(project):
    project.put(b"take", "scene.png", no_ref_consent="none to hand")
    project.log("user-prompt", {"text": "warmer"})
    head, events = "", []
    for line in (project.root / ".ralph-cas/journal.jsonl").read_bytes().splitlines():
        stated, body = re.fullmatch(rb'\{"hash":"(\w{64})","body":(.*)\}', line).groups()
        head = blake3(head.encode() + body).hexdigest()
        assert head == stated.decode()
        events += json.loads(body)["events"]
    chain = b""
    for line in (project.root / "logs/user-prompts.jsonl").read_bytes().splitlines(True):
        chain = blake3(chain + line).digest()
    assert head == project.verify().head
    assert events[-1]["chain"] == chain.hex()


def test_the_specification_names_every_event():
    from cas.model.records import Event

    listed = re.findall(r"^\| `(\w+)` \| `", (ROOT / "SPEC.md").read_text(), re.M)
    assert set(listed) == {event.__struct_config__.tag for event in Event.__args__}
