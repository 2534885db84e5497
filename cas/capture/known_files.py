"""Remembering files by size, mtime, ctime and inode, so that unchanged ones are not read again."""

import os
import time
from collections.abc import Iterable

from ..store import cache, files
from ..store.files import Fingerprint

# Two writes within one tick of the file system's clock leave the same timestamps.
_TICK_NS = 12_000_000
_COARSE_TICK_NS = 2_000_000_000
# The files that were settled at the last whole snapshot are kept apart from the rest, so that a
# snapshot that passes over them need not read or write their list.
SETTLED, RECENT = "files", "recent-files"


def load(root: str, *, only_recent: bool = False) -> dict[Fingerprint, str]:
    digests: dict[Fingerprint, str] = {}
    for name in (RECENT,) if only_recent else (SETTLED, RECENT):
        digests.update(cache.load(root, name, list[tuple[Fingerprint, str]]) or ())
    return digests


def save(root: str, name: str, digests: dict[Fingerprint, str]) -> None:
    cache.save(root, name, list(digests.items()))


def has_stable_times(status: os.stat_result, at_ns: int) -> bool:
    """Whether any write after that time must change the file's timestamps."""
    is_coarse = status.st_ctime_ns % 10_000_000 == 0
    return at_ns - status.st_ctime_ns > (_COARSE_TICK_NS if is_coarse else _TICK_NS)


def is_fresh(status: os.stat_result, idle_s: float) -> bool:
    """Whether it was written so lately that more may follow."""
    return abs(time.time() - status.st_mtime) < idle_s


def is_being_written(location: str, idle_s: float) -> bool:
    try:
        with files.open_file(location) as file:
            status = os.fstat(file.fileno())
            return is_fresh(status, idle_s) or files.is_unfinished(file.fileno(), status)
    except OSError:
        return False


def wait_out_tick(statuses: Iterable[os.stat_result]) -> int:
    """Wait until a further write to any of these files would change its times. Returns the time."""
    newest = max((status.st_ctime_ns for status in statuses), default=0)
    remaining = min(newest + _TICK_NS - time.time_ns(), _TICK_NS)
    if remaining >= 0:
        time.sleep(remaining / 1e9 + 0.0005)
    return time.time_ns()
