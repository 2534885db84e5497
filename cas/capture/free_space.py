"""Whether the disk has room for the copies."""

import os
from itertools import accumulate

from ..model.errors import Failed
from ..model.text import and_others, human_size


class DiskTooFull(Failed):
    """The disk cannot hold the copies."""


def check_free_space(root: str, needed: int) -> None:
    if needed > (free := free_bytes(root)):
        raise DiskTooFull(
            f"storing needs {human_size(needed)}, and the disk has {human_size(free)}"
        )


def free_bytes(root: str) -> int:
    status = os.statvfs(root)
    return status.f_bavail * status.f_frsize


def floor_message(paths: list[str]) -> str:
    return (
        f"not copying {and_others(paths)}: too little of the disk would stay free; "
        "make room, or lower store.min_free_mb in the config"
    )


def past_floor(root: str, sizes: dict[str, int], floor: int) -> list[str]:
    """The files that would leave less than `floor` bytes free.

    The smallest are counted first, so that one huge file does not hold up the rest.
    """
    spare = free_bytes(root) - floor
    by_size = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[path] for path in by_size)
    return sorted(path for path, total in zip(by_size, totals, strict=True) if total > spare)
