"""Tracked files that both sides changed."""

import json

import pytest

from .places import assert_sound, put, save
from .test_join import join

PLAN = "notes/plan.md"


def text(ending=b"\n", **changes):
    return b"".join(changes.get(name, name).encode() + ending for name in "abcdefg")


def record(project, data, mode=0o644):
    save(project, PLAN, data, mode)
    project.snapshot()


def share(pair, data):
    record(pair[0], data)
    pair[0].push()
    pair[1].pull()
    return pair


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_edits_of_different_lines_are_merged_as_a_new_version(pair, ending):
    ours, theirs = share(pair, text(ending))
    record(theirs, text(ending, a="theirs"), 0o755)
    record(ours, text(ending, g="ours"))
    joined = join(ours, theirs)
    assert (joined.merged, joined.conflicts) == ([f"{PLAN}@v5"], [])
    assert (ours.root / PLAN).read_bytes() == text(ending, a="theirs", g="ours")
    assert (ours.root / PLAN).stat().st_mode & 0o100
    assert ours.get(f"{PLAN}@v4") == text(ending, g="ours")


def test_a_second_join_merges_on_top_of_the_first(pair):
    ours, theirs = share(pair, text())
    record(ours, text(g="ours"))
    for word in ("first", "second"):
        record(theirs, text(a=word))
        theirs.push()
        assert ours.pull(join=True).conflicts == []
    assert (ours.root / PLAN).read_bytes() == text(a="second", g="ours")


def test_an_edit_that_was_taken_back_yields_even_in_a_binary_file(pair):
    ours, theirs = share(pair, b"\0base")
    record(theirs, b"\0theirs")
    record(ours, b"\0ours")
    record(ours, b"\0base")
    assert join(ours, theirs).conflicts == []
    assert (ours.root / PLAN).read_bytes() == b"\0theirs"


@pytest.mark.parametrize(
    ("mine", "has_git", "cause"),
    [
        (text(a="ours"), True, "same lines"),
        (text(g="\0"), True, "not text"),
        (text(g="ours"), False, "git"),
    ],
)
def test_a_conflict_names_both_versions_and_exits_1(pair, cli, tmp_path, mine, has_git, cause):
    ours, theirs = share(pair, text())
    record(theirs, text(a="theirs"))
    theirs.push()
    record(ours, mine)
    env = {} if has_git else {"PATH": str(tmp_path)}
    done = cli("pull", "--join", "--json", code=1, env=env)
    (conflict,) = json.loads(done.stdout)["conflicts"]
    assert cause in conflict["reason"]
    assert (ours.get(conflict["ours"]), ours.get(conflict["theirs"])) == (mine, text(a="theirs"))
    assert f"{PLAN}@v3" in done.stderr and f"{PLAN}@v4" in done.stderr
    assert (ours.root / PLAN).read_bytes() == mine
    assert_sound(ours)


@pytest.mark.parametrize("diverged", [False, True])
def test_an_unrecorded_edit_is_merged_with_what_a_pull_brings(pair, diverged):
    ours, theirs = share(pair, text())
    record(theirs, text(a="theirs"))
    theirs.push()
    if diverged:
        put(ours, "t", b"ours")
    save(ours, PLAN, text(g="ours"), 0o600)
    assert ours.pull(join=diverged).conflicts == []
    assert (ours.root / PLAN).read_bytes() == text(a="theirs", g="ours")
    assert (ours.root / PLAN).stat().st_mode & 0o077 == 0
    assert_sound(ours)


def test_an_unrecorded_edit_that_conflicts_is_named_by_its_hash(pair):
    ours, theirs = share(pair, text())
    record(theirs, text(a="theirs"))
    theirs.push()
    save(ours, PLAN, text(a="ours"))
    (conflict,) = ours.pull().conflicts
    assert (ours.get(conflict.ours), conflict.theirs) == (text(a="ours"), f"{PLAN}@v3")
