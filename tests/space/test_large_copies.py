import errno
import os
import subprocess
import sys
import time

import pytest
from blake3 import blake3

import cas
from cas.store import disk, staging, twins
from cas.store.files import CHUNK_BYTES
from tests.by_hand import COPIES, damage_stored
from tests.conftest import failing

SIZE = 2 * CHUNK_BYTES + 100


@pytest.fixture(params=["in step", "reading ahead"])
def either_way(request, monkeypatch):
    if request.param == "reading ahead":
        monkeypatch.setattr(twins, "ALONE_FROM_BYTES", 0)


def test_sound_copies_of_many_chunks_are_hashed_together(tmp_path, either_way):
    data = os.urandom(9 * CHUNK_BYTES + 5)
    paths = [tmp_path / "one", tmp_path / "other"]
    for path in paths:
        path.write_bytes(data)

    # A slow hash lets the reader get as far ahead as it can.
    digest = twins.hash_if_equal(*paths, len(data), lambda _: time.sleep(0.005), alone=True)

    assert digest == blake3(data).hexdigest()


@pytest.mark.parametrize("at", [0, CHUNK_BYTES, SIZE - 1])
@pytest.mark.parametrize("copy", COPIES)
def test_one_flipped_bit_in_either_large_copy_is_found(project, copy, at, either_way):
    (take,) = project.put(bytes(SIZE), "clip.mp4")
    damage_stored(project.root, take.blake3, "flip", copy, at=at)

    kinds = [problem.kind for problem in project.verify().problems]

    assert kinds == ["edited" if copy == "object" else "corrupt"]


def test_two_copies_with_the_same_damage_are_not_taken_for_sound(project):
    project.put(bytes(SIZE), "clip.mp4")
    for copy in COPIES:
        damage_stored(project.root, bytes(SIZE), "flip", copy)

    assert [problem.kind for problem in project.verify().problems] == ["lost"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a whole file system")
def test_an_error_that_only_early_write_back_hears_of_stops_the_commit(
    project, source, monkeypatch
):
    project.put(b"take", "scene.png")
    paths = [source(f"{number}.png", b"%d" % number) for number in range(3)]

    monkeypatch.setattr(staging, "_WRITE_BACK_FILES", 2)
    monkeypatch.setattr(disk, "sync_file_system", failing(errno.EIO))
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


def test_a_failed_read_ahead_reaches_the_caller(tmp_path, either_way, monkeypatch):
    (path := tmp_path / "one").write_bytes(bytes(SIZE))
    monkeypatch.setattr(os, "readv", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        twins.hash_if_equal(path, path, SIZE, lambda _: None, alone=True)


@pytest.mark.parametrize(
    "later",
    [
        "if not os.fork():\n    signal.alarm(30)\n    check()\n    os._exit(0)\nos.wait()",
        "threading.Thread(target=lambda: (threading.main_thread().join(), check())).start()",
    ],
    ids=["in a fork", "after the main thread"],
)
def test_a_large_file_can_be_verified_again(project, later):
    project.put(bytes(twins.ALONE_FROM_BYTES), "clip.mp4")
    program = "import cas, os, signal, threading\n"
    program += f"def check(): print(cas.open().verify().ok, flush=True)\ncheck()\n{later}"
    done = subprocess.run([sys.executable, "-c", program], cwd=project.root, capture_output=True)
    assert done.stdout.split() == [b"True", b"True"], done.stderr
