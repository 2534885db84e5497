"""Remembering files by size, mtime, ctime and inode, so that unchanged ones are not read again."""

import os
import time
from collections.abc import Iterable

from ..store import cache
from ..store.files import Fingerprint

# Two writes within one tick of the file system's clock leave the same timestamps.
_TICK_NS = 12_000_000
_COARSE_TICK_NS = 2_000_000_000


def load(root: str) -> dict[Fingerprint, str]:
    return dict(cache.load(root, "files", list[tuple[Fingerprint, str]]) or ())


def save(root: str, digests: dict[Fingerprint, str]) -> None:
    cache.save(root, "files", list(digests.items()))


def is_settled(status: os.stat_result, at_ns: int) -> bool:
    """Whether any write after that time must change the file's timestamps."""
    is_coarse = status.st_ctime_ns % 10_000_000 == 0
    return at_ns - status.st_ctime_ns > (_COARSE_TICK_NS if is_coarse else _TICK_NS)


def wait_out_tick(statuses: Iterable[os.stat_result]) -> int:
    """Wait until the newest of them is a tick old, and return the time."""
    newest = max((status.st_ctime_ns for status in statuses), default=0)
    remaining = min(newest + _TICK_NS - time.time_ns(), _TICK_NS)
    if remaining >= 0:
        time.sleep(remaining / 1e9 + 0.0005)
    return time.time_ns()
