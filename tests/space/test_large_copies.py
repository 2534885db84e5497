import errno
import os
import subprocess
import sys
import threading

import pytest

import cas
from cas.store import disk
from tests.by_hand import COPIES, damage_stored

MIB = 1 << 20
SIZE = 2 * MIB + 100
HUGE = 32 * MIB + 100  # A file of this size is read ahead by a second thread.


@pytest.mark.parametrize("size", [SIZE, HUGE])
@pytest.mark.parametrize("at", [0, MIB, -1])
@pytest.mark.parametrize("copy", COPIES)
def test_one_flipped_bit_in_either_large_copy_is_found(project, copy, at, size, no_syncs):
    (take,) = project.put(bytes(size), "clip.mp4")
    damage_stored(project.root, take.blake3, "flip", copy, at=at)

    kinds = [problem.kind for problem in project.verify().problems]

    assert kinds == ["edited" if copy == "object" else "corrupt"]


def test_two_copies_with_the_same_damage_are_not_taken_for_sound(project):
    project.put(bytes(SIZE), "clip.mp4")
    for copy in COPIES:
        damage_stored(project.root, bytes(SIZE), "flip", copy)

    assert [problem.kind for problem in project.verify().problems] == ["lost"]


@pytest.mark.parametrize("copy", [0, 1])
def test_a_failed_write_of_either_large_copy_stops_the_put(project, source, monkeypatch, copy):
    data = os.urandom(MIB) * 32 + b"end"
    path, write, targets = source("clip.mp4", data), disk.write, []
    threads = threading.active_count()

    def fail_late(target, chunk):
        targets.extend({target} - set(targets))
        if targets.index(target) == copy and os.fstat(target).st_size >= 5 * MIB:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(target, chunk)

    with monkeypatch.context() as patch:
        patch.setattr(disk, "clone", lambda *_: False)
        patch.setattr(disk, "write", fail_late)
        with pytest.raises(cas.Failed, match="No space"):
            project.put(path)

    assert threading.active_count() == threads
    assert [take.version for take in project.put(path)] == [1]
    assert project.get("clip") == data
    assert project.verify(strict=True).ok


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a whole file system")
def test_an_error_that_only_early_write_back_hears_of_stops_the_commit(
    project, source, monkeypatch
):
    project.put(b"take", "scene.png")
    paths = [source(f"{number}.png", b"%d" % number) for number in range(600)]

    def fail_once(path):  # The kernel reports a failed write once, and later syncs succeed.
        monkeypatch.undo()
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(disk, "sync_file_system", fail_once)
    with pytest.raises(cas.Failed, match="Input/output"):
        project.put(paths)
    assert [item.name for item in project.ls()] == ["scene"]


@pytest.mark.parametrize("refused", ["none", "from another disk", "all but empty ones"])
def test_both_copies_are_whole_whichever_reflinks_are_refused(
    project, source, monkeypatch, refused
):
    path, written, write = source("clip.mp4", os.urandom(SIZE)), [], disk.write

    def clone(one, other):
        size = os.fstat(one).st_size
        is_source = os.path.samestat(os.fstat(one), path.stat())
        if (is_source and refused != "none") or (size and refused == "all but empty ones"):
            return False
        os.pwrite(other, os.pread(one, size, 0), 0)
        return True

    monkeypatch.setattr(disk, "clone", clone)
    monkeypatch.setattr(
        disk, "write", lambda to, data: (written.append(len(data)), write(to, data))
    )
    project.put(path)

    assert project.verify(strict=True).ok
    assert project.get("clip") == path.read_bytes()
    assert sum(written) // SIZE == {"none": 0, "from another disk": 1}.get(refused, 2)


@pytest.mark.parametrize(
    "later",
    [
        "if not os.fork():\n    signal.alarm(30)\n    check()\n    os._exit(0)\nos.wait()",
        "threading.Thread(target=lambda: (threading.main_thread().join(), check())).start()",
    ],
    ids=["in a fork", "after the main thread"],
)
def test_a_large_file_can_be_verified_again(project, later):
    project.put(bytes(HUGE), "clip.mp4")
    program = "import cas, os, signal, threading\n"
    program += f"def check(): print(cas.open().verify().ok, flush=True)\ncheck()\n{later}"
    done = subprocess.run([sys.executable, "-c", program], cwd=project.root, capture_output=True)
    assert done.stdout.split() == [b"True", b"True"], done.stderr
