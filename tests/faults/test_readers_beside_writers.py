"""Readers take no lock, so a writer may move or remove a file between any two of their reads."""

import io
import itertools
import os

import pytest

from cas.store import files

from .faulty_disk import FaultyDisk
from .scenarios import LARGE, SCENARIOS, SMALL, TABLE, UNMERGED, World

# For each writer, a version that it moves or encodes afresh, and that has no working file.
MOVED = {
    "snapshot that merges packs": (3, UNMERGED[2]),
    "purge of a small base": (2, SMALL[1]),
    "purge of a large base": (2, LARGE[1]),
    "purge of a large base of a small delta": (2, SMALL[1]),
    "put of a small tracked file": (2, SMALL[1]),
    "put of a large tracked file": (2, LARGE[1]),
}


def get(world, ref, content):
    assert world.project.get(ref) == content


def stream(world, ref, content):
    world.project.export(ref, out := io.BytesIO())
    assert out.getvalue() == content


def verify(world, ref, content):
    assert world.project.verify().problems == []


@pytest.mark.parametrize("read", [get, stream, verify])
@pytest.mark.parametrize("name", MOVED)
def test_a_whole_write_between_any_two_reads_does_not_disturb_a_reader(base, name, read):
    scenario, (version, content) = SCENARIOS[name], MOVED[name]
    os.mkdir(f"{base}/project")
    with FaultyDisk(base) as faulty:
        scenario.prepare(world := World(base, faulty))
        world.save(TABLE, UNMERGED[-1])
        prepared = faulty.platter.moment().image()
    for turn in itertools.count():
        prepared.write_to(base)
        with FaultyDisk(base) as faulty, pytest.MonkeyPatch.context() as patch:
            calls = _before_call(patch, turn, lambda: scenario.act(World(base, faulty)))
            read(World(base, faulty), f"{TABLE}@v{version}", content)
        if next(calls) <= turn:
            assert turn > 3
            return


def _before_call(patch, turn, interruption):
    """Count the calls that look at stored content or read it, and interrupt one of them."""
    calls = itertools.count()

    def counted(real, counts):
        def call(target, *rest):
            if counts(target) and next(calls) == turn:
                interruption()
            return real(target, *rest)

        return call

    def is_content(path):
        return any(f"/vault/{folder}" in path for folder in ("objects", "entries", "packs"))

    for name in ("status_of", "open_to_read"):
        patch.setattr(files, name, counted(getattr(files, name), is_content))
    patch.setattr(files, "read_from", counted(files.read_from, lambda descriptor: True))
    return calls
