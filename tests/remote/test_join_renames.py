"""A slot that one copy renames is still the slot that the other has worked on."""

import pytest

from .places import assert_alike, put, versions
from .test_join import join

EITHER_JOINS = pytest.mark.parametrize("mover_joins", [True, False])


def joined(pair, mover_joins):
    return join(*(pair if mover_joins else reversed(pair)))


def slots(project):
    return {ref: data for ref, data in versions(project).items() if "." not in ref}


def test_a_pull_renames(pair):
    ours, theirs = pair
    for old, new in (("s", "x/n"), ("x", "y")):
        theirs.mv(old, new)
        theirs.push()
        ours.pull()
        assert_alike(ours, theirs)
    assert sorted(each.name for each in ours.root.glob("assets/[sxy]*/*")) == ["n.png", "n.v1.png"]
    assert not (ours.root / "assets/x").exists()
    assert ours.history()[-1].changed == ["assets/x/n.png -> assets/y/n.png"]


@EITHER_JOINS
@pytest.mark.parametrize(
    ("work", "current"),
    [
        (lambda project: put(project, "s", b"s three"), b"s three"),
        (lambda project: put(project, "s", b"s three", ext=".jpg"), b"s three"),
        (lambda project: project.promote("s", 1), b"s one"),
        (lambda project: project.tag("s@v1", "first"), b"s two"),
        (lambda project: project.purge("s@v1"), b"s two"),
        (lambda project: project.mv("s", "n"), b"s two"),
        (lambda project: project.rm("s"), None),
    ],
)
def test_one_renames_while_the_other_works(pair, mover_joins, work, current):
    mover, worker = pair
    mover.mv("s", "n")
    work(worker)
    expected = {ref.replace("s@", "n@"): data for ref, data in slots(worker).items()}
    joined(pair, mover_joins)
    assert slots(mover) == expected and not list(mover.root.glob("assets/s.*"))
    found = [each.read_bytes() for each in mover.root.glob("assets/n.???")]
    assert found == ([current] if current else [])


@EITHER_JOINS
def test_both_add_takes_and_the_old_name_is_used_again(pair, mover_joins):
    mover, worker = pair
    put(mover, "s", b"before")
    mover.mv("s", "m")
    mover.mv("m", "n")
    put(mover, "n", b"after")
    mover.tag("n@v3", "mine")
    put(mover, "s", b"another slot")
    put(worker, "s", b"worker's")
    joined(pair, mover_joins)
    found = slots(mover)
    assert {found[f"n@v{n}"] for n in (3, 4, 5)} == {b"before", b"after", b"worker's"}
    assert (mover.get("n@mine"), found["s@v1"]) == (b"before", b"another slot")
    assert "s@v2" not in found


def test_of_two_new_names_the_one_that_joins_wins(pair):
    ours, theirs = pair
    ours.mv("s", "mine")
    theirs.mv("s", "yours")
    assert "s is yours there; it is now mine" in join(ours, theirs).notes
    assert theirs.get("mine@v1") == b"s one"


def test_a_new_name_that_is_taken_there_moves_aside(pair):
    ours, theirs = pair
    ours.mv("s", "n")
    put(ours, "n", b"s three")
    put(theirs, "n", b"theirs")
    join(ours, theirs)
    assert (ours.get("n"), ours.get("n-local@v3")) == (b"theirs", b"s three")


def test_a_removed_slot_that_is_in_use_there_keeps_its_name(pair):
    ours, theirs = pair
    put(ours, "new", b"ours")
    ours.rm("s")
    ours.mv("new", "s")
    put(theirs, "s", b"s three")
    join(ours, theirs)
    assert (ours.get("s"), ours.get("s-local")) == (b"s three", b"ours")
