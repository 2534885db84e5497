"""Descriptors for `flock`, which a fork must not share.

Such a lock lasts until every copy of its descriptor is closed. A program that starts a pool of
workers during a call would otherwise keep all writers out for as long as one worker lives.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_OWNED: set[int] = set()


@contextmanager
def owning(descriptor: int) -> Iterator[int]:
    """Close the descriptor at the end. A lock that is taken on it stays with this process."""
    _OWNED.add(descriptor)
    try:
        yield descriptor
    finally:
        # Another thread may have forked before the descriptor was noted.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        _OWNED.discard(descriptor)
        os.close(descriptor)


def _disown() -> None:
    """The numbers stay in use, since the fork may yet come to the end of `owning`."""
    for descriptor in _OWNED:
        os.dup2(null := os.open(os.devnull, os.O_RDONLY), descriptor, inheritable=False)
        os.close(null)


os.register_at_fork(after_in_child=_disown)
