"""Joins of histories that give one name to different things."""

import random
import shutil
from contextlib import suppress

import pytest

import cas
from cas.model import operations
from cas.reconcile.record import record_file
from cas.reconcile.writer import transaction
from tests.by_hand import JOURNALS, digest

from .places import assert_alike, put, save, state_of, versions
from .test_join import join


def assert_consistent(project):
    state = state_of(project)
    names = [path for slot in state.slots.values() for path, _ in slot.names()]
    names += [path for path, kept in state.files.items() if not kept.deleted]
    names += state.summary.logs
    assert len(names) == len(set(names)), sorted(names)
    assert not [(a, b) for a in names for b in names if b.startswith(f"{a}/")]


def join_and_clone(ours, theirs, tmp_path):
    joined = join(ours, theirs)
    assert_consistent(ours)
    shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
    (fresh := cas.Project(tmp_path / "fresh")).clone(tmp_path / "remote")
    assert_alike(ours, fresh)
    # A pattern for logs, joined in, may yet turn the other side's tracked file into one.
    assert {each.type for each in ours.snapshot().changes} in (set(), {"deleted", "log"})
    return joined


def test_a_take_goes_to_the_slot_that_has_its_file_there(pair, tmp_path):
    ours, theirs = pair
    save(theirs, "assets/s.jpg", b"theirs")
    theirs.snapshot()
    put(ours, "s", b"ours", ext=".jpg")
    ours.tag("s@v3", "best")
    joined = join_and_clone(ours, theirs, tmp_path)
    assert [(each.old, each.new) for each in joined.renumbered] == [("s@v3", "s.jpg@v2")]
    assert (ours.get("s.jpg@v1"), ours.get("s.jpg@best")) == (b"theirs", b"ours")
    assert (ours.root / "assets/s.png").read_bytes() == b"s two"


def as_slot(project, path, data):
    stem, _, ext = path.removeprefix("assets/").rpartition(".")
    project.put(data, stem, ext=f".{ext}")


def as_file(project, path, data):
    """Among the slots, as a file is kept whose name no slot can have."""
    save(project, path, data)
    with transaction(project._store, operations.SNAPSHOT) as txn:
        record_file(txn, txn.survey.look(path))


def as_log(project, path, data):
    save(project, path, data)
    project.track(f"/{path}", log=True)


KINDS = [as_slot, as_file, as_log]
PLACES = [("x.txt", "x.txt"), ("x.txt", "x.txt/a.txt"), ("x.txt/a.txt", "x.txt")]


@pytest.mark.parametrize(
    ("here", "there", "places"),
    [(a, b, p) for a in KINDS for b in KINDS for p in PLACES if a != b or p[0] != p[1]],
)
def test_what_cannot_have_its_name_is_kept_beside_it(pair, tmp_path, no_syncs, here, there, places):
    ours, theirs = pair
    mine, yours = (f"assets/{each}" for each in places)
    here(ours, mine, b'{"by":"us"}\n')
    there(theirs, yours, b'{"by":"them"}\n')
    joined = join_and_clone(ours, theirs, tmp_path)
    aside = mine.replace("x.txt", "x-local.txt")
    assert (ours.root / aside).read_bytes() == b'{"by":"us"}\n'
    assert (ours.root / yours).read_bytes().startswith(b'{"by":"them"}\n')
    assert any(mine in note and aside in note for note in joined.notes)


def test_a_version_gets_no_numbered_name_that_a_file_has_there(pair, tmp_path):
    ours, theirs = pair
    as_file(theirs, "assets/s.v2.png/readme", b"theirs")
    put(ours, "s", b"ours")
    join_and_clone(ours, theirs, tmp_path)
    assert (ours.get("s@v2"), ours.get("s")) == (b"s two", b"ours")


def test_a_file_that_became_a_folder_here_keeps_its_place(pair, tmp_path):
    ours, theirs = pair
    put(theirs, "t", b"theirs")
    (ours.root / "notes/plan.md").unlink()
    save(ours, "notes/plan.md/part", b"part")
    ours.snapshot()
    assert join_and_clone(ours, theirs, tmp_path).renumbered == []


def test_a_slot_whose_other_takes_were_purged_does_not_call_for_them(pair, tmp_path):
    ours, theirs = pair
    as_file(theirs, "assets/s.jpg/readme", b"theirs")
    put(ours, "s", b"purged")
    put(ours, "s", b"ours", ext=".jpg")
    ours.purge(["s@v1", "s@v2", "s@v3"], yes=True)
    join_and_clone(ours, theirs, tmp_path)
    assert ours.get("s-local") == b"ours"


def test_an_edit_that_blocks_a_pulled_folder_is_refused_before_anything_changes(pair):
    ours, theirs = pair
    (theirs.root / "notes/plan.md").unlink()
    save(theirs, "notes/plan.md/part", b"part")
    theirs.snapshot()
    theirs.push()
    save(ours, "notes/plan.md", b"not recorded")
    before = (ours.root / JOURNALS[0]).read_bytes()
    with pytest.raises(cas.Rejected, match="in the way"):
        ours.pull()
    assert (ours.root / JOURNALS[0]).read_bytes() == before


def tangle(project, chance, who):
    """Work on a few names that overlap. Returns the digests that it purged."""
    purged = set()
    for step in range(chance.randint(2, 8)):
        data = f"{who} {step}".encode()
        slot, ext = chance.choice(["s", "s", "d/a", "d", "s.jpg"]), chance.choice([".png", ".jpg"])
        path = chance.choice(["notes/a", "notes/a/b", "notes/a/b/c", "assets/d", "assets/d.png/e"])
        ref = f"{slot}@v{chance.randint(1, 4)}"
        with suppress(cas.Rejected):
            match chance.randrange(8):
                case 0 | 1 | 2:
                    project.put(data, slot, ext=ext)
                case 3:
                    project.promote(slot, chance.randint(1, 3))
                case 4:
                    project.tag(ref, "best")
                case 5:
                    purged.update(item.blake3 for item in project.purge(ref, yes=True).items)
                case _:
                    if path.startswith("notes"):
                        shutil.rmtree(project.root / "notes")
                    with suppress(OSError):
                        if not (project.root / path).is_dir():
                            as_file(project, path, data)
                    project.snapshot()
    return purged


@pytest.mark.parametrize("seed", range(8))
def test_any_two_tangled_histories_join(pair, tmp_path, no_syncs, seed):
    chance = random.Random(seed)
    for turn in range(2):
        ours, theirs = chance.sample(pair, 2)
        purged = tangle(ours, chance, f"a{turn}") | tangle(theirs, chance, f"b{turn}")
        had, numbered = {*versions(ours).values(), *versions(theirs).values()}, versions(theirs)
        join_and_clone(ours, theirs, tmp_path)
        after = versions(ours)
        assert {data for data in had if digest(data) not in purged} <= set(after.values())
        assert all(after.get(ref, data) == data for ref, data in numbered.items())
