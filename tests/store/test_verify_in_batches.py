"""A long history is checked a few files at a time, with the same result as all at once."""

import os

import pytest

from cas.store.vault import reading
from tests.by_hand import digest, write


@pytest.fixture
def damaged(project, no_syncs):
    """Among sound takes, one of each fault that a batch could let go of too soon."""
    write(project.root, {"notes.txt": "a 3"})
    project.adopt()
    for name in "abcdef":
        for number in range(1, 4):
            project.put(f"{name} {number}".encode(), f"{name}.png")
    project.put(b"a 1", "twin.png")
    assets, store = project.root / "assets", project.root / ".ralph-cas"
    for path in ("b.v1.png", "c.v1.png", "d.v1.png", "twin.png"):
        (assets / path).unlink()
    write(assets, {"c.v1.png": "c 1", "d.v1.png": "d 9"})
    os.link(assets / "a.v1.png", assets / "twin.png")
    for top, content in ((store, b"e 1"), (store / "vault", b"f 1")):
        (top / "objects" / digest(content)[:2] / digest(content)[2:]).unlink()
    return project


@pytest.mark.parametrize("quick", [False, True])
def test_batches_find_what_one_look_at_every_file_does(damaged, monkeypatch, quick):
    with monkeypatch.context() as patch:
        patch.setattr(reading, "_is_plain", lambda *_: False)
        expected = damaged.verify(quick=quick)
    assert len(expected.problems) + len(expected.notes) == 6
    monkeypatch.setattr(reading, "_BATCH", 2)
    monkeypatch.setattr(reading, "_REMEMBERED_FILES", 0)
    assert damaged.verify(quick=quick) == expected
    assert damaged.repair().ok and damaged.verify(strict=True).ok


def test_progress_runs_once_over_all_batches(project, no_syncs, monkeypatch):
    for number in range(7):
        project.put(b"take %d" % number, "scene.png")
    monkeypatch.setattr(reading, "_BATCH", 2)
    told = []
    project.verify(progress=lambda *pair: told.append(pair))
    assert told == sorted(told) and told[-1] == (42, 42)
