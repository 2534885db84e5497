"""A real mount that ignores case and Unicode form and keeps the first spelling, as APFS does."""

import os
import subprocess
import sys
import time
import unicodedata
from contextlib import contextmanager

import pytest


@contextmanager
def mounted(base):
    """Yields the mount point. The files behind it are in the same folder."""
    backing, point = base / "backing", base / "mount"
    backing.mkdir()
    point.mkdir()
    command = [sys.executable, __file__, backing, point]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        while not os.path.ismount(point):
            if server.poll() is not None:
                pytest.skip(f"FUSE cannot be used here: {server.stderr.read()[-200:]}")
            time.sleep(0.02)
        try:
            yield point
        finally:
            server.terminate()  # It unmounts as it ends.


def _key(name):
    return unicodedata.normalize("NFD", name).casefold()


def _serve(backing, point):
    from fuse import FUSE, Operations

    def real(path):
        found = backing
        for part in filter(None, path.split("/")):
            names = os.listdir(found) if os.path.isdir(found) else ()
            found += "/" + next((name for name in names if _key(name) == _key(part)), part)
        return found

    class Folding(Operations):
        def getattr(self, path, handle=None):
            status = os.lstat(real(path)) if path else os.fstat(handle)
            fields = ("mode", "ino", "nlink", "uid", "gid", "size", "atime", "mtime", "ctime")
            return {f"st_{name}": getattr(status, f"st_{name}") for name in fields}

        def statfs(self, path):
            status = os.statvfs(backing)
            fields = ("bsize", "frsize", "blocks", "bfree", "bavail", "namemax")
            return {f"f_{name}": getattr(status, f"f_{name}") for name in fields}

        def readdir(self, path, handle):
            return [".", "..", *os.listdir(real(path))]

        def create(self, path, mode):
            return os.open(real(path), os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)

        def open(self, path, flags):
            return os.open(real(path), flags)

        def read(self, path, size, offset, handle):
            return os.pread(handle, size, offset)

        def write(self, path, data, offset, handle):
            return os.pwrite(handle, data, offset)

        def release(self, path, handle):
            os.close(handle)

        def truncate(self, path, length, handle=None):
            os.truncate(real(path), length)

        def chmod(self, path, mode):
            os.chmod(real(path), mode)

        def mkdir(self, path, mode):
            os.mkdir(real(path), mode)

        def rmdir(self, path):
            os.rmdir(real(path))

        def unlink(self, path):
            os.unlink(real(path))

        def link(self, new, old):
            os.link(real(old), real(new))

        def rename(self, old, new):
            os.rename(real(old), real(new))

    uncached = {"attr_timeout": 0, "entry_timeout": 0, "negative_timeout": 0}
    FUSE(
        Folding(),
        point,
        foreground=True,
        nothreads=True,
        use_ino=True,
        hard_remove=True,
        **uncached,
    )


if __name__ == "__main__":
    _serve(*sys.argv[1:])
