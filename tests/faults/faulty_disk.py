"""A disk that fails on request. It wraps the single steps of cas/store/disk.py."""

import errno
import os
import tempfile
from contextlib import contextmanager
from functools import partial
from unittest import mock

from cas.store import disk

from .power import Platter

STEPS = (
    "create",
    "open_to_append",
    "write",
    "skip",
    "truncate",
    "set_mode",
    "set_time",
    "symlink",
    "rename",
    "link",
    "remove",
    "make_folder",
    "remove_folder",
    "sync",
    "send_to_drive",
    "sync_file_system",
)
DATA = "data"  # The user's data folder, which holds the shelter.
_FREES_SPACE = ("remove", "remove_folder", "truncate")
# A full disk stays full, and nothing follows a crash. The last two first write half the bytes.
FAULTS = ("ENOSPC", "EIO", "crash", "short write", "torn crash")
WRITE_FAULTS = FAULTS[3:]


class Crash(BaseException):
    """The process is gone. Whatever it still tries, cleanup included, has no effect."""


@contextmanager
def scratch_folder():
    """In memory where there is such a place, since the drills make very many small files."""
    place = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(prefix="ralph-cas-", dir=place) as folder,
        data_folder_in(folder),
    ):
        yield folder


def data_folder_in(base):
    """A shelter must be on its project's file system, and nowhere outside the test's folder."""
    return mock.patch.dict(os.environ, RALPH_CAS_HOME=f"{base}/{DATA}", RALPH_CAS_VOLUME=os.devnull)


class FaultyDisk:
    """Steps act on real files. Syncs go to the platter, and never to the real disk."""

    def __init__(self, base, *, links=True):
        self.platter = Platter(base)
        self.watchers = []  # Called with (step, arguments) before each step.
        self.steps = []
        self.struck = self.torn = self.refused_more = False
        self._links = links
        self._fault = self._at = None

    def __enter__(self):
        self._real = {name: getattr(disk, name) for name in STEPS}
        for name in STEPS:
            setattr(disk, name, partial(self._step, name))
        return self

    def __exit__(self, *_):
        for name, real in self._real.items():
            setattr(disk, name, real)
        self.platter.close()

    @contextmanager
    def failing(self, fault, at):
        """`at` is a step's number, from 0, or a test of (step, arguments)."""
        self.steps, self._fault, self._at = [], fault, at
        self.struck = self.torn = self.refused_more = False
        try:
            yield
        except Crash:
            pass
        finally:
            self._fault = self._at = None

    def _step(self, name, *arguments):
        if self.struck and self._fault in ("crash", "torn crash"):
            raise Crash
        for watcher in list(self.watchers):  # One may remove itself.
            watcher(name, arguments)
        number = len(self.steps)
        self.steps.append(name)
        if self.struck:
            if self._fault in ("ENOSPC", "short write") and name not in _FREES_SPACE:
                self.refused_more = True
                raise _error(errno.ENOSPC)
        elif self._at(name, arguments) if callable(self._at) else self._at == number:
            self._strike(name, arguments)
        if name in ("sync", "send_to_drive"):
            return self.platter.sync(*arguments)
        if name == "sync_file_system":
            return self.platter.sync_all()
        if name == "link" and not self._links:
            raise _error(errno.EPERM)
        return self._real[name](*arguments)

    def _strike(self, name, arguments):
        self.struck = True
        if name == "write" and self._fault in WRITE_FAULTS:
            descriptor, data = arguments
            self.torn = True
            os.write(descriptor, data[: len(data) // 2])
        if "crash" in self._fault:
            raise Crash
        raise _error(errno.EIO if self._fault == "EIO" else errno.ENOSPC)


def _error(code):
    return OSError(code, os.strerror(code))
