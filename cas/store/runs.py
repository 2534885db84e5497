"""Telling whether a `run` is at work in a project, by a shared lock on the project's folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import flocks

# A run's command finds the project's folder in this variable.
VARIABLE = "RALPH_CAS_RUN"


@contextmanager
def at_work(root: str) -> Iterator[None]:
    with flocks.owning(os.open(root, os.O_RDONLY)) as descriptor:
        with suppress(OSError):  # Where there are no locks, a run simply cannot be seen.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


def is_another_at_work(root: str) -> bool:
    """A command that was started by the run itself does not count that run."""
    if os.environ.get(VARIABLE) == root:
        return False
    with flocks.owning(os.open(root, os.O_RDONLY)) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
