"""The documents agree with the commands and with the format."""

import json
import re
import shlex
import shutil
from itertools import pairwise

import pytest
import typer
from blake3 import blake3
from ralph_cas_cli.app import build_app

from tests.by_hand import lose_objects
from tests.internals import EVENT_NAMES

from .pages import PAGES, ROOT, blocks, run


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def test_the_tour_repairs_a_take_and_undoes_an_agents_damage(tmp_path):
    printed = run(["env", f"TMPDIR={tmp_path}", "sh", ROOT / "docs/tour.sh"], tmp_path)
    assert re.findall("^(ok|FAILED|mended)", printed, re.M) == ["ok", "FAILED", "mended", "ok"]
    assert re.search(r"undid .*: brought back .*\.env.*; set back app.py", printed)


def test_the_help_begins_with_five_commands_and_lists_each_once_in_whole_sentences(cli):
    printed = cli("--help").stdout
    first = printed.partition("Start here:\n")[2].partition("\n\n")[0]
    names = re.compile(r"^  ([a-z]+)  +[A-Z]", re.M)
    commands = typer.main.get_command(build_app()).commands

    assert names.findall(first) == ["hooks", "run", "history", "undo", "put"]
    assert sorted(names.findall(printed)) == sorted(n for n, c in commands.items() if not c.hidden)
    assert not re.search(r"[a-z]\.\.\.$", printed, re.M)


def commands_in(page):
    for block in blocks(page, "(?:sh|bash|console)"):
        for line in block.replace("\\\n", " ").splitlines():
            if match := re.match(r"(?:\$ |.*\| )?ralph-cas (.*)", line):
                words = shlex.shlex(match[1], posix=True, punctuation_chars=True)
                words.whitespace_split = True
                yield list(iter(words.get_token, None))


def anchors_in(page):
    titles = re.findall(r"^#+ (.*)", page.read_text().lower(), re.M)
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_parses_and_every_link_leads_somewhere(page):
    for words in commands_in(page):
        words = words[: next((n for n, w in enumerate(words) if w[:1] in "|>&;<"), len(words))]
        command = typer.main.get_command(build_app())
        words = words[2:] if words[0] == "-C" else words
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("ralph-cas", words)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_in(target), (name, anchor)


@needs("jq", "b3sum")
def test_a_file_comes_back_with_jq_cp_and_b3sum_alone(project):
    project.put(b"first take", "scene-01-bg.png")
    project.put(b"second take", "scene-01-bg.png")
    shutil.rmtree(project.root / "assets")
    lose_objects(project.root)

    run(["bash", "-ec", *blocks("SPEC.md", "sh")], project.root)

    assert (project.root / "recovered.png").read_bytes() == b"first take"


def test_both_chains_are_as_specified(project):
    project.put(b"take", "scene.png", no_ref_consent="none to hand")
    project.log("user-prompt", {"text": "warmer"})
    head, events = "", []
    for line in (project.root / ".ralph-cas/journal.jsonl").read_bytes().splitlines():
        stated, body = re.fullmatch(rb'\{"hash":"(\w{64})","body":(.*)\}', line).groups()
        hashed = body
        if free := json.loads(body).get("free"):
            *edges, digest, check = free.split()
            parts = [body[a:b] for a, b in pairwise([0, *map(int, edges), -10])]
            hashed, text = b"".join(parts[::2]), blake3(b"".join(parts[1::2])).hexdigest()
            assert (digest, check) == (text[:32], text[:8])
        head = blake3(head.encode() + hashed).hexdigest()
        assert head == stated.decode()
        events += json.loads(body)["events"]
    chain = b""
    for line in (project.root / "logs/user-prompts.jsonl").read_bytes().splitlines(True):
        chain = blake3(chain + line).digest()
    assert head == project.verify().head
    assert events[-1]["chain"] == chain.hex()


def test_the_specification_names_every_event():
    listed = re.findall(r"^\| `([\w-]+)` \| `", (ROOT / "SPEC.md").read_text(), re.M)
    assert set(listed) == EVENT_NAMES
