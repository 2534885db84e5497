"""Copies SQLite databases, each with its side files, as they were at one instant.

This runs as a program of its own, because closing any descriptor of a file drops all the POSIX
locks that the process has on it, and the caller may be the database's own application. It only
reads. Standard input has pairs of a source and a target, and the output says which were copied.

The locks are those of https://www.sqlite.org/lockingv3.html and /walformat.html.
"""

# It imports nothing of ours, to start quickly, and writes only disposable files in tmp/.
# ruff: noqa: TID251

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import ExitStack, suppress

_SUFFIXES = ("", "-wal", "-journal")
_PENDING_BYTE = 0x40000000
_SHARED_FIRST, _SHARED_BYTES = _PENDING_BYTE + 2, 510
# In the -shm file. A reader of the first keeps checkpoints out of the database, and a reader of the
# second keeps the log from starting again. Neither stops a writer from appending.
_FIRST_READ_MARK, _READ_MARKS_HELD = 123, 2
_PATIENCE_S = 1.0
_TICK_S = 0.012  # Two writes within one tick of the file system's clock leave the same times.


def copy(source: str, target: str) -> bool:
    """A database at rest is copied without locks, so that its application is never held up."""
    with open(source, "rb", buffering=0) as file:
        for _ in range(2):
            if _copy_at_rest(file.fileno(), source, target):
                return True
            with suppress(TimeoutError):
                if _copy_as_a_reader(file.fileno(), source, target):
                    return True
    return False


def _copy_at_rest(database: int, source: str, target: str) -> bool:
    before = [_stamp(source + suffix) for suffix in _SUFFIXES]
    if any(each and 0 <= time.time() - each[-1] / 1e9 < _TICK_S for each in before):
        return False
    if not any(before[1:]):
        # With its journal in memory, a writer that has paused halfway shows only by its lock.
        try:
            fcntl.lockf(database, fcntl.LOCK_SH | fcntl.LOCK_NB, _SHARED_BYTES, _SHARED_FIRST)
            fcntl.lockf(database, fcntl.LOCK_UN)
        except (BlockingIOError, PermissionError):
            return False
    _copy_all(database, source, target)
    return before == [_stamp(source + suffix) for suffix in _SUFFIXES]


def _copy_as_a_reader(database: int, source: str, target: str) -> bool:
    with ExitStack() as held:
        held.callback(fcntl.lockf, database, fcntl.LOCK_UN)
        _lock(database, _PENDING_BYTE, 1)
        _lock(database, _SHARED_FIRST, _SHARED_BYTES)
        fcntl.lockf(database, fcntl.LOCK_UN, 1, _PENDING_BYTE)
        index = None
        with suppress(FileNotFoundError):
            index = held.enter_context(open(f"{source}-shm", "rb", buffering=0))
            _lock(index.fileno(), _FIRST_READ_MARK, _READ_MARKS_HELD)
        _copy_all(database, source, target)
        # A connection that began meanwhile knew nothing of us, and may have made a checkpoint.
        return index is not None or not os.path.exists(f"{source}-shm")


def _lock(descriptor: int, start: int, length: int) -> None:
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE_S)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_SH, length, start)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _give_up(*_: object) -> None:
    raise TimeoutError


def _copy_all(database: int, source: str, target: str) -> None:
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            os.remove(target + suffix)
    _copy_file(database, target)
    for suffix in _SUFFIXES[1:]:
        if os.path.isfile(side := source + suffix) and not os.path.islink(side):
            with suppress(FileNotFoundError), open(side, "rb", buffering=0) as file:
                _copy_file(file.fileno(), target + suffix)


def _copy_file(descriptor: int, target: str) -> None:
    """Up to the size that it has now. SQLite's checksums reject a torn end of a side file."""
    status = os.fstat(descriptor)
    with open(target, "xb") as file:
        while chunk := os.pread(
            descriptor, min(status.st_size - file.tell(), 1 << 20), file.tell()
        ):
            file.write(chunk)
    with suppress(PermissionError):
        os.chown(target, -1, status.st_gid)
    os.chmod(target, status.st_mode & 0o777)
    os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))


def _stamp(path: str) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _outcome(source: str, target: str) -> bool | str:
    try:
        return copy(source, target)
    except FileNotFoundError:
        return False
    except OSError as error:
        return error.strerror or str(error)


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, _give_up)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    json.dump([_outcome(*pair) for pair in json.load(sys.stdin)], sys.stdout)
