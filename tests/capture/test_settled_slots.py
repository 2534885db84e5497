"""Passing over settled takes must record the very history that looking at all of them does."""

import os
import random
import shutil
import time
from contextlib import suppress

import pytest

import cas
from cas.capture import stamps
from cas.store import files, history
from tests.by_hand import write

from .test_settled_files import assert_nothing_was_missed, hook
from .tools import generate, set_floor


def film(root):
    for slot, content in (("bg", b"one"), ("bg", b"two"), ("sky", b"blue")):
        generate(root, slot, content)
    write(root, {"assets/music/bed.mp3": "bed", "assets/music/notes.txt": "a", "BRIEF.md": "b"})
    time.sleep(0.015)
    (project := cas.Project(root, warn=lambda text: None)).adopt()
    set_floor(project, 0)
    for _ in range(3):
        hook(project)
    return project


def overwrite(path, data):
    path.chmod(0o644)
    path.write_bytes(data)


CHANGES = [
    lambda root, data: write(root, {"BRIEF.md": data}),
    lambda root, data: write(root, {"assets/music/notes.txt": data}),
    lambda root, data: generate(root, "bg", data),
    lambda root, data: generate(root, "bg", data, ext=".jpg"),
    lambda root, data: generate(root, "sky", data, overwrite=True),
    lambda root, data: write(root, {"assets/music/bed.wav": data}),
    lambda root, data: write(root, {"assets/music/bed.v7.mp3": data}),
    lambda root, data: overwrite(root / "assets/music/bed.mp3", data),
    lambda root, data: overwrite(root / "assets/images/bg.v1.png", data),
    lambda root, data: (root / "assets/music/bed.mp3").unlink(),
    lambda root, data: (root / "assets/images/bg.png").rename(root / "assets/music/moved.png"),
    lambda root, data: (root / "assets/music").rename(root / "assets/songs"),
    lambda root, data: shutil.rmtree(root / "assets/images"),
    lambda root, data: (root / "assets/images/sky.png").chmod(0o400),
    lambda root, data: (root / "assets/images").chmod(0o700),
]


def recorded(project):
    state = history.load(str(project.root)).state
    series = {**state.slots, **state.files}
    takes = {name: [(t.blake3, t.file, t.mode) for t in s.versions] for name, s in series.items()}
    return takes, sorted(each.path for each in state.rescued.values())


@pytest.mark.parametrize("seed", range(int(os.environ.get("SETTLED_SEEDS", len(CHANGES)))))
def test_the_history_is_that_of_whole_snapshots(tmp_path, no_syncs, seed):
    quick, whole = film(tmp_path / "a/film"), film(tmp_path / "b/film")
    dice = random.Random(seed)
    for change in (CHANGES[seed % len(CHANGES)], *dice.choices(CHANGES, k=2)):
        # An edit of something else comes between, after which the slots are settled again.
        for each in (change, CHANGES[0]):
            data = dice.randbytes(9)
            for project in (quick, whole):
                with suppress(OSError):  # An earlier change took its files away.
                    each(project.root, data)
            os.remove(stamps.path_in(str(whole.root)))
            last, expected = hook(quick), hook(whole)
            assert last.snapshot.missing == expected.snapshot.missing
            assert recorded(quick) == recorded(whole)
    assert_nothing_was_missed(quick, last)


def test_an_edit_looks_at_no_take_and_a_new_take_reads_no_other(tmp_path, no_syncs, monkeypatch):
    project = film(tmp_path / "film")
    touched, status_of = [], files.status_of
    monkeypatch.setattr(files, "status_of", lambda p: touched.append(p) or status_of(p))
    write(project.root, {"assets/music/notes.txt": "edited"})
    assert [each.name for each in hook(project).snapshot.changes] == ["assets/music/notes.txt"]
    assert not [path for path in touched if path.endswith((".png", ".mp3"))]

    read, hash_file = [], files.hash_file
    monkeypatch.setattr(files, "hash_file", lambda p, *rest: read.append(p) or hash_file(p, *rest))
    write(project.root, {"assets/images/new.png": "new"})
    assert [each.type for each in hook(project).snapshot.changes] == ["slot"]
    assert not [path for path in read if "/images/" in path and "new" not in path]
