"""A long `watch`, or a program that holds the garbage collector back, must not run out of them."""

import gc
import os
from contextlib import suppress

import pytest

from tests.by_hand import write


def open_below(root):
    paths = []
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            paths.append(os.readlink(f"/proc/self/fd/{descriptor}"))
    return [path for path in paths if path.startswith(f"{root}/")]


def snapshot_of_an_edit(project):
    write(project.root, {"src/0.py": "edited", ".env": "KEY=2"})
    project.snapshot()


def undo_of_a_chmod(project):
    (project.root / "src").chmod(0o700)
    project.snapshot()
    project.undo()


CALLS = [snapshot_of_an_edit, undo_of_a_chmod, lambda project: project.status()]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="only Linux names open files")
@pytest.mark.parametrize("call", CALLS)
def test_a_call_closes_its_files_without_the_garbage_collector(project, no_syncs, call):
    # With this many files the cached state is read in parts, and so stays open while it is used.
    write(project.root, {".env": "KEY=1"} | {f"src/{at}.py": str(at) for at in range(200)})
    project.adopt()
    gc.collect()
    gc.disable()
    try:
        call(project)
        assert open_below(project.root) == []
    finally:
        gc.enable()
