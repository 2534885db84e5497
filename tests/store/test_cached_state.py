"""The cached state is read in parts, and must always say what the whole journal does."""

import os

import pytest
from msgspec import to_builtins

from cas.store import checkpoint, history
from tests.by_hand import write
from tests.internals import state_of

EDITS = 14


@pytest.fixture
def edited(project, no_syncs, monkeypatch):
    """Every write saves the state, no table is read whole, and a few versions fill a page."""
    monkeypatch.setattr(history, "_REPLAY_BYTES", 0)
    monkeypatch.setattr(checkpoint, "_FEW_BUCKETS", 0)
    monkeypatch.setattr(checkpoint, "_PAGE_VERSIONS", 3)
    write(project.root, {"notes.txt": "1", "other.txt": "other"})
    project.adopt()
    for number in range(2, EDITS + 1):
        write(project.root, {"notes.txt": str(number)})
        project.snapshot()
    return project


def tables(state):
    return to_builtins([dict(state.files), dict(state.objects), state.summary], enc_hook=list)


def test_paged_versions_act_as_a_list(edited):
    cached = state_of(edited.root, cached=True).files["notes.txt"]
    plain = state_of(edited.root).files["notes.txt"]
    assert not isinstance(cached.versions, list)
    assert list(reversed(cached.versions)) == plain.versions[::-1]
    assert cached.versions[-5:-1] == plain.versions[-5:-1]
    assert [take is cached.current for take in cached.versions] == [False] * (EDITS - 1) + [True]
    assert cached == plain


def test_changes_to_early_and_last_versions_are_cached(edited):
    edited.purge(["notes.txt@v2"], yes=True)
    (edited.root / "notes.txt").chmod(0o600)
    edited.snapshot()
    cached = state_of(edited.root, cached=True)
    assert {take.mode for take in cached.files["notes.txt"].versions} == {0o600}
    assert tables(cached) == tables(state_of(edited.root))


def test_a_snapshot_and_an_undo_read_few_pages(edited, monkeypatch):
    pages, page_key = set(), checkpoint._page_key
    monkeypatch.setattr(checkpoint, "_page_key", lambda *at: pages.add(at) or page_key(*at))
    write(edited.root, {"other.txt": "changed"})
    edited.snapshot()
    edited.undo()
    assert pages == set()
    assert edited.get("notes.txt@v1") == b"1"
    assert pages


def test_damage_anywhere_in_the_file_only_costs_time(edited):
    path, expected = edited.root / ".ralph-cas/cache/state", tables(state_of(edited.root))
    sound = path.read_bytes()
    for at in range(0, len(sound), 61):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        assert tables(state_of(edited.root, cached=True)) == expected
        path.write_bytes(sound[:at])
        assert tables(state_of(edited.root, cached=True)) == expected


def test_a_writer_does_not_carry_damage_into_the_next_file(edited):
    path = edited.root / ".ralph-cas/cache/state"
    digest = state_of(edited.root).files["notes.txt"].versions[0].blake3.encode()
    path.write_bytes(path.read_bytes().replace(digest, b"0" * 64))
    write(edited.root, {"other.txt": "changed"})
    edited.snapshot()
    assert digest in path.read_bytes()
    assert tables(state_of(edited.root, cached=True)) == tables(state_of(edited.root))


def test_a_reader_keeps_its_state_while_a_writer_replaces_the_file(edited):
    expected, cached = tables(state_of(edited.root)), state_of(edited.root, cached=True)
    write(edited.root, {"notes.txt": "later"})
    edited.snapshot()
    assert tables(cached) == expected


def test_states_that_wait_for_the_collector_do_not_use_up_descriptors(edited):
    held = [state_of(edited.root, cached=True)]
    before = len(os.listdir("/dev/fd"))
    held += (state_of(edited.root, cached=True) for _ in range(20))
    assert len(os.listdir("/dev/fd")) <= before


def test_a_torn_file_from_a_history_that_was_replaced_only_costs_time(project, tmp_path):
    """As a power loss can leave after a join."""
    (tmp_path / "other").mkdir()
    for each in (project, type(project)(tmp_path / "other")):
        each.put(os.urandom(8), "s", ext=".png")
    stale = (tmp_path / "other/.ralph-cas/cache/state").read_bytes()
    (project.root / ".ralph-cas/cache/state").write_bytes(stale[:-1])
    assert [each.name for each in project.ls()] == ["s"]
