"""Release 0.1.0 itself, taken from git, beside this version. It knows only format 1."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cas
from cas.remote import content
from tests.internals import EVENT_NAMES, events_in, state_of
from tests.remote.places import assert_alike, assert_sound, save, versions

from .looking import PROMPTS, copy_of, tree
from .test_format_1 import SINCE_FORMAT_2

pytestmark = pytest.mark.usefixtures("no_syncs")
RELEASE = "196bc3c"
TESTS = Path(__file__).parent
TEXT = b"".join(b"line %d\n" % number for number in range(3000))

# Runs each command in a fork, which spares it the imports, and prints the exit codes.
RUNNER = """
import json, os, sys
import cas, cas.logs.append, cas.remote.pull, cas.remote.push, pydantic, typer
from ralph_cas_cli.main import main
assert cas.__file__.startswith(os.environ["PYTHONPATH"])
codes = []
for arguments in json.loads(sys.argv[1]):
    if not (child := os.fork()):
        os.dup2(2, 1)
        sys.argv[1:] = arguments
        sys.exit(main())
    codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(json.dumps(codes))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs commands of the release in a folder, and gives their exit codes."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "cas", "cli"]
    archive = subprocess.run(command, cwd=TESTS.parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy of the repository does not have the release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    (folder / "cli").rename(folder / "ralph_cas_cli")

    def run(root, *commands):
        listed = json.dumps([list(map(str, each)) for each in commands])
        done = subprocess.run(
            [sys.executable, "-c", RUNNER, listed],
            cwd=root,
            env={**os.environ, "PYTHONPATH": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        print(done.stderr)
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def old(project, release, tmp_path):
    """A store and a remote of format 1, with every kind of event, as the release pushed it."""
    subprocess.run(["tar", "-xzf", TESTS / "format-1.tar.gz", "-C", project.root], check=True)
    (project.root / "notes").mkdir()
    for name in ("table", "private"):
        save(project, f"notes/{name}", TEXT + name.encode())
    remote = tmp_path / "remote"
    narrow = ["run", "--", "chmod", "600", "notes/private"]
    commands = ["track", "notes/**"], narrow, ["remote", "add", "origin", remote], ["push"]
    assert release(project.root, *commands) == [0] * 4
    return project


def format_of(project):
    return state_of(project.root).summary.format


def upgrade(project, text=b"an edit\n"):
    save(project, "notes/table", TEXT + text)
    project.snapshot()
    assert format_of(project) == 2


def cloned(remote, target):
    (clone := cas.Project(target)).clone(remote)
    return clone


def test_its_store_and_remote_open_whole_before_and_after_the_upgrade(old, tmp_path):
    remote = tmp_path / "remote"
    kinds = {kind for kind, _ in events_in(old.root)}
    assert EVENT_NAMES - SINCE_FORMAT_2 - kinds == set()
    on_disk = tree(old.root), tree(remote)
    heads = [
        json.loads(line)["hash"] for line in on_disk[0][".ralph-cas/journal.jsonl"].splitlines()
    ]
    before = versions(old)
    assert_alike(old, early := cloned(remote, tmp_path / "early"))
    assert old.audit() and old.status() and tree(old.root) == on_disk[0]
    assert old.push(check=True).mended == [] and old.pull().commits == 0
    # A push must know which copy of the project it is, and 0.1.0 takes no notice of that mark.
    marked = {
        path: data for path, data in tree(old.root).items() if not path.endswith("/copy.json")
    }
    assert (marked, tree(remote), format_of(early)) == (*on_disk, 1)

    upgrade(old)
    old.push()
    early.pull()
    for each in (old, early, cloned(remote, tmp_path / "late")):
        assert_alike(old, each)
        assert before.items() < versions(each).items()
        assert all(each.verify(against=head).ok for head in (heads[0], heads[-2], heads[-1]))


def test_what_it_pushed_is_known_as_pushed(old):
    assert [(each.commits, each.bytes) for each in old.status().unpushed] == [(0, 0)]
    old.put(b"take", "fresh.png")
    assert [(each.commits, each.bytes) for each in old.status().unpushed] == [(1, 4)]


def test_it_can_clone_what_this_version_pushes_of_format_1(old, release, tmp_path):
    """Even where a stopped push of an upgraded copy has left the same content in a newer form."""
    shared = tmp_path / "shared"
    upgrade(ahead := copy_of(old.root, tmp_path / "ahead"))
    ahead.push(shared)
    subprocess.run(["rm", "-r", shared / "history"], check=True)
    old.push(shared)
    assert format_of(old) == 1 and not (shared / content.ENTRIES).exists()
    back = tmp_path / "back"
    assert release(tmp_path, ["clone", shared, back], ["-C", back, "verify"]) == [0, 0]
    assert versions(cas.Project(back)) == versions(old)


def writing_commands(take, remote):
    return [
        ["put", take, "--slot", "s"],
        ["promote", "s", "1"],
        ["tag", "s@v1", "again"],
        ["adopt"],
        ["snapshot"],
        ["track", "more/**"],
        ["restore", "notes/table"],
        ["run", "--", "true"],
        ["run", "--guard", "--", "true"],
        ["watch"],
        ["purge", "s@v1", "--yes"],
        ["repair"],
        ["remote", "add", "second", remote.with_name("second")],
        ["remote", "rm", "origin"],
        ["remote", "trust"],
        ["push", remote],
        ["push", remote, "--check"],
        ["pull", remote],
        ["pull", remote, "--join"],
    ]


@pytest.fixture(params=["upgraded", "new"])
def newer(request, project, tmp_path):
    """A store of format 2, and its remote."""
    if request.param == "upgraded":
        upgrade(request.getfixturevalue("old"))
    else:
        save(project, "notes/table", TEXT)
        project.track("notes/**")
        for take in (b"one", b"two"):
            project.put(take, "s", ext="png")
        project.log("user-prompt", {"text": "first"})
        project.remote_add("origin", tmp_path / "remote")
    project.push()
    return project


def test_it_changes_nothing_in_a_store_of_format_2(newer, release, source, tmp_path):
    remote = tmp_path / "remote"
    save(newer, "notes/table", b"an edit that is not recorded")
    before = tree(newer.root), tree(remote)
    commands = writing_commands(source("take.png", b"a new take"), remote)
    codes = release(newer.root, *commands)
    assert [c for c, code in zip(commands, codes, strict=True) if not code] == []
    assert (tree(newer.root), tree(remote)) == before

    # This one never opens the store.
    assert release(newer.root, ["hooks", "install"]) == [0]
    changed = {path for path, _ in tree(newer.root).items() ^ before[0].items()}
    assert {path.partition("/")[0] for path in changed} == {".claude"}


def test_its_log_adds_at_most_a_line_that_this_version_seals(newer, release):
    """It takes an upgraded store for a damaged one, and then appends as any other program may."""
    is_upgraded = state_of(newer.root).summary.started.format == 1
    before = tree(newer.root)
    codes = release(newer.root, ["log", "user-prompt", '{"text": "from the release"}'])
    after = tree(newer.root)
    added = after.pop(PROMPTS).removeprefix(before.pop(PROMPTS))
    assert after == before
    assert (codes, added.count(b"\n")) == (([0], 1) if is_upgraded else ([1], 0))
    newer.snapshot()
    assert_sound(newer)


def test_it_changes_nothing_through_an_upgraded_remote(old, release, source, tmp_path):
    remote, ahead = tmp_path / "remote", cloned(tmp_path / "remote", tmp_path / "ahead")
    upgrade(ahead)
    ahead.push()
    for has_own_work in (False, True):
        if has_own_work:
            assert release(old.root, ["put", source("take.png", b"new"), "--slot", "t"]) == [0]
        before = tree(old.root), tree(remote)
        refused = [["pull"], ["pull", "--join"], ["clone", remote, tmp_path / "clone"]]
        codes = release(old.root, *refused, ["push"], ["push", "--check"])
        assert all(codes if has_own_work else codes[: len(refused)])
        assert (tree(old.root), tree(remote)) == before
        assert not (tmp_path / "clone").exists()


def test_copies_that_were_upgraded_apart_can_be_joined(old, tmp_path):
    other = cloned(tmp_path / "remote", tmp_path / "other")
    head = old.verify().head
    upgrade(old, b"an edit\n")
    save(other, "notes/table", b"a first line\n" + TEXT + b"table")
    other.snapshot()
    old.push()
    assert other.pull(join=True).conflicts == []
    other.push()
    old.pull()
    assert_alike(old, other)
    assert old.get("notes/table") == b"a first line\n" + TEXT + b"an edit\n"
    assert [kind for kind, _ in events_in(old.root)].count("upgrade") == 1
    assert other.verify(against=head).ok
