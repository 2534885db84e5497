"""Histories with a sound chain and unsound content."""

import pytest
from msgspec.structs import replace

import cas
from cas.model import records
from cas.model.chain import encode_record
from cas.remote import content, histories
from cas.store import config
from tests.by_hand import JOURNALS, digest

from .places import LOG, save, state_of, working_files

DATA = b"payload\n"
TAKE = records.Version(9, digest(DATA), len(DATA), 0o644, "2026-01-01T00:00:00.000Z")
SEAL = records.Sealed("logs/new.jsonl", 0, len(DATA), digest(DATA), "0" * 64, DATA.decode())
PATHS = [
    "../escaped",
    "/escaped",
    "notes/../../escaped",
    ".git/hooks/pre-commit",
    ".GIT/config",
    "sub/.git/config",
    ".ralph-cas/config.toml",
    "asset-manifest.json",
    "a" * 300,
    "",
    "way-out/escaped",
    "way-in/config.toml",
]
EVENTS = [
    records.Added("x", "other", "../escaped", TAKE),
    records.Added("x", "other", "assets/x", replace(TAKE, ext="/../../../escaped")),
    records.Added("x", "other", "assets/x", replace(TAKE, file="../escaped.v1")),
    records.Added("s", "image", "assets/s", replace(TAKE, version=1)),
    records.Archived("s", 2, ".git/s.v2.png"),
    records.Archived("s", 2, "notes/plan.md"),
    records.Promoted("s", 7),
    records.Promoted("nobody", 1),
    records.Moved("nobody", "t", "assets/t"),
    records.Moved("s", "", "assets/t"),
    records.Moved("s", "t", "../escaped"),
    records.Moved("s", "t", "/escaped"),
    records.Moved("s", "t", ".git/hooks/t"),
    records.Moved("s", "t", ".ralph-cas/t"),
    records.Moved("s", "t", "way-out/escaped"),
    records.Moved("s", "t", "a" * 300),
    records.FileChanged("x", replace(TAKE, mode=0o4755)),
    records.FileChanged("x", replace(TAKE, blake3="../" * 21 + "x")),
    records.FileChanged("x", replace(TAKE, size=-1)),
    records.Rescued("x", "../../../notes/plan.md", 8),
    replace(SEAL, path="../escaped"),
    replace(SEAL, path=LOG, offset=10**6),
    SEAL,
    records.Purged([], [], [], [digest(b"s two")], {}),
    records.Purged([("s", 1)], [], [], [digest(b"s two")], {}),
    records.Purged([], [], [], ["../../../notes/plan.md"], {}),
    records.Configured("not a config", config.DEFAULT),
    records.Started(1, "another", "another"),
]


def add_to_remote(project, place, event):
    key, index = content.pack_index([content.Member(digest(DATA), len(DATA))])
    place.write(key, index + DATA)
    commit = records.Commit(TAKE.created, "put", [event])
    line = encode_record(state_of(project).summary.head, commit)[1]
    place.write(histories.key((project.root / JOURNALS[0]).stat().st_size), line)


def test_a_sound_event_made_this_way_is_taken(pair, folder):
    add_to_remote(pair[0], folder, records.FileChanged("notes/new", TAKE))
    pair[1].pull()
    assert (pair[1].root / "notes/new").read_bytes() == DATA


def test_a_move_is_taken_unless_another_slot_has_the_name(pair, folder):
    ours, theirs = pair
    ours.put(b"in the way", "taken.png")
    ours.push()
    theirs.pull()
    before = working_files(theirs)
    for name, stem in (("taken", "assets/t"), ("t", "assets/taken")):
        add_to_remote(ours, folder, records.Moved("s", name, stem))
        with pytest.raises(cas.Rejected, match="there is a slot taken already"):
            theirs.pull()
        assert working_files(theirs) == before

    add_to_remote(ours, folder, records.Moved("s", "t", "assets/t"))
    theirs.pull()
    assert (theirs.root / "assets/t.png").read_bytes() == b"s two"


def test_each_unsound_event_is_refused_with_nothing_changed(pair, folder, tmp_path):
    ours, theirs = pair
    save(theirs, "../outside/bystander", b"")
    (theirs.root / "way-out").symlink_to(tmp_path / "outside")
    (theirs.root / "way-in").symlink_to(".ralph-cas")
    before = working_files(theirs), theirs.verify()
    for event in (*(records.FileChanged(path, TAKE) for path in PATHS), *EVENTS):
        add_to_remote(ours, folder, event)
        with pytest.raises(cas.Rejected):
            theirs.pull()
            pytest.fail(f"{event} was taken")
        assert (working_files(theirs), theirs.verify()) == before
    assert not list(tmp_path.rglob("escaped*"))


def test_a_newer_format_is_refused(other, folder):
    commit = records.Commit(TAKE.created, "start", [records.Started(99, "id", "name")])
    folder.write(histories.key(0), encode_record("", commit)[1])
    with pytest.raises(cas.Rejected, match="upgrade ralph-cas"):
        other.clone(folder.url)
