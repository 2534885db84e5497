"""One writer at a time, by a kernel lock that dies with its holder."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from ..model.clock import timestamp
from ..model.errors import Failed, LockTimeout
from . import cache, disk, files, flocks
from .handle import Store
from .layout import STORE

_POLL_S = 0.005
_QUIET_WAIT_S = 1.0
WAITING = "waiting for"


class NoLocks(Failed):
    """The file system cannot keep a second writer out."""


@contextmanager
def exclusive(store: Store, op: str) -> Iterator[Callable[[], None]]:
    """Hold the lock. Yields a check, for just before a commit, that it is still the lock."""
    path = store.layout.lock
    disk.make_folders(store.layout.vault)
    with ExitStack() as stack:
        if not _take_if_free(path, stack):
            _take_in_time(store, stack)
        held = os.stat(path)

        def check() -> None:
            now = files.status_of(path)
            if now is None or not os.path.samestat(held, now):
                raise Failed(
                    f"the lock in {STORE} was removed while it was held; run the command again"
                )

        # Deleting the file would let a second writer in; its folder cannot go as easily.
        with _flock(store, store.layout.vault, fcntl.LOCK_EX):
            cache.save(store.root, "holder", f"{op} (process {os.getpid()}, since {timestamp()})")
            yield check


def _take_if_free(path: str, stack: ExitStack) -> bool:
    """The usual case, without filelock, whose import takes longer than a small commit.

    It is the same `flock` on the same file, so either way of taking it keeps the other out.
    """
    with ExitStack() as taking, suppress(OSError):
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        taking.enter_context(flocks.owning(descriptor))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            stack.push(taking.pop_all())
            return True
    return False


def _take_in_time(store: Store, stack: ExitStack) -> None:
    """Make the lock file if it is missing, and wait for its holder."""
    from filelock import FileLock, Timeout

    lock = FileLock(store.layout.lock, poll_interval=_POLL_S, fallback_to_soft=False)

    def attempt(timeout_s: float) -> bool:
        try:
            lock.acquire(timeout=timeout_s)
        except Timeout:
            return False
        except OSError as error:
            if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise NoLocks(f"{store.root} is on a file system without locks; move it") from None
            raise
        return True

    stack.callback(lock.release, force=True)
    _wait(store, attempt)


@contextmanager
def shared(store: Store) -> Iterator[None]:
    """Keep writers out, without writing anything: this works on a read-only disk."""
    with (
        _flock(store, store.layout.lock, fcntl.LOCK_SH),
        _flock(store, store.layout.vault, fcntl.LOCK_SH),
    ):
        yield


@contextmanager
def _flock(store: Store, path: str, kind: int) -> Iterator[None]:
    """Does nothing where the path is missing or cannot be locked: nobody else can hold it then."""
    with ExitStack() as stack:
        try:
            descriptor = files.open_to_read(path)
        except OSError:
            pass
        else:
            stack.enter_context(flocks.owning(descriptor))
            _wait(store, partial(_poll, descriptor, kind))
        yield


def _poll(descriptor: int, kind: int, timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_S / 5)
        except OSError:
            return True
        else:
            return True


def _wait(store: Store, attempt: Callable[[float], bool]) -> None:
    timeout_s = store.lock_timeout_s
    if attempt(min(_QUIET_WAIT_S, timeout_s)):
        return
    if timeout_s > _QUIET_WAIT_S:
        store.warn(f"{WAITING} {_holder(store)}")
        if attempt(timeout_s - _QUIET_WAIT_S):
            return
    raise LockTimeout(
        f"gave up after {timeout_s:g} s waiting for {_holder(store)}; "
        "try again, or raise RALPH_CAS_LOCK_TIMEOUT"
    )


def _holder(store: Store) -> str:
    return f"the lock, last taken by {cache.load(store.root, 'holder', str) or 'another command'}"
