"""What the disk layer asks of macOS. The platform's calls are stood in for, so this proves their
order and number, and not what a Mac does with them."""

import ctypes
import errno
import os
import stat
import sys
from types import SimpleNamespace

import pytest

import cas
from cas.store import disk

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins read /proc")
F_GETPATH, F_FULLFSYNC = 50, 51


class Mac:
    def __init__(self):
        self.calls = []
        self.full_sync_error = None
        self.can_clone = True

    def fsync(self, descriptor):
        self.calls.append(("fsync", os.readlink(f"/proc/self/fd/{descriptor}")))

    def fcntl(self, descriptor, command, argument=0):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if command == F_GETPATH:
            return os.fsencode(path).ljust(len(argument), b"\0")
        if self.full_sync_error:
            raise OSError(self.full_sync_error, os.strerror(self.full_sync_error))
        self.calls.append(("full", path))
        return 0

    def fclonefileat(self, source, folder, path, flags):
        """As its manual says: the file is new, and has the source's mode."""
        if not self.can_clone or os.path.lexists(path):
            return -1
        assert (folder, flags) == (-2, 2)  # AT_FDCWD and CLONE_NOOWNERCOPY.
        assert stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode) & 0o077 == 0
        status = os.fstat(source)
        with open(path, "xb") as file:
            file.write(os.pread(source, status.st_size, 0))
        os.chmod(path, stat.S_IMODE(status.st_mode))
        self.calls.append(("clone", path))
        return 0

    def count(self, name):
        return sum(call == name for call, _ in self.calls)


@pytest.fixture
def mac(monkeypatch):
    mac, fstat = Mac(), os.fstat

    def with_flags(descriptor):
        status = fstat(descriptor)
        return SimpleNamespace(st_mode=status.st_mode, st_flags=mac.flags)

    mac.flags = 0
    calls = SimpleNamespace(**{**vars(os), "fsync": mac.fsync, "fstat": with_flags})
    controls = SimpleNamespace(fcntl=mac.fcntl, F_GETPATH=F_GETPATH, F_FULLFSYNC=F_FULLFSYNC)
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(disk, "os", calls)
    monkeypatch.setattr(disk, "fcntl", controls)
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: mac)
    return mac


def test_a_barrier_is_an_fsync_of_each_file_and_then_one_full_sync(mac, source):
    paths = [str(source(f"{number}", b"x")) for number in range(30)]
    disk.sync_many(paths)
    assert [call for call, _ in mac.calls] == ["fsync"] * 29 + ["full"]
    assert sorted(path for _, path in mac.calls) == sorted(paths)


def test_each_device_gets_its_own_full_sync(mac, source):
    disk.sync_many([str(source("a", b"x")), "/proc", str(source("b", b"x"))])
    assert [call for call, _ in mac.calls] == ["fsync", "full", "full"]


def test_the_number_of_full_syncs_does_not_grow_with_the_files(mac, tmp_path):
    counts = []
    for files in (1, 2, 100):  # The first also makes the user's data folder.
        (assets := tmp_path / f"{files}/assets").mkdir(parents=True)
        for number in range(files):
            (assets / f"{number}.png").write_text(f"{number}")
        mac.calls.clear()
        cas.Project(assets.parent).adopt()
        counts.append(mac.count("full"))
    assert counts[1] == counts[2] and mac.count("fsync") > 100


def test_only_a_file_system_without_full_syncs_falls_back_on_fsync(mac, source):
    mac.full_sync_error = errno.ENOTSUP
    disk.sync(path := str(source("a", b"x")))
    assert mac.calls == [("fsync", path)]
    mac.full_sync_error = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        disk.sync(path)


@pytest.mark.parametrize("case", ["cloned", "another file system", "a locked source", "a stream"])
def test_copies_are_clones_where_they_can_be(mac, project, source, monkeypatch, case):
    path, written, write = source("clip.mp4", data := os.urandom(1 << 20)), [], disk.write
    path.chmod(0o666)
    path.parent.chmod(0o700)
    mac.can_clone = case != "another file system"
    mac.flags = stat.UF_IMMUTABLE if case == "a locked source" else 0
    monkeypatch.setattr(
        disk, "write", lambda to, part: (written.append(len(part)), write(to, part))
    )

    project.put(data if case == "a stream" else path, "clip", ext="mp4")

    assert sum(written) // len(data) == {"cloned": 0, "a stream": 1}.get(case, 2)
    assert project.get("clip") == data and project.verify(strict=True).ok
    if case != "a stream":
        assert stat.S_IMODE((project.root / "assets/clip.mp4").stat().st_mode) == 0o400
    assert os.listdir(project.root / ".ralph-cas/tmp") == []
