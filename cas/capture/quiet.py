"""Knowing that a snapshot would find nothing, by stat alone. The hook imports little else."""

import marshal
import os
import zlib

from ..store.layout import CACHE

PATH = f"{CACHE}/quiet"
Stamp = tuple[int, int, int, int] | None


def stamp(status: os.stat_result | None) -> Stamp:
    if status is None:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def encode(stamps: dict[str, Stamp]) -> bytes:
    data = marshal.dumps(list(stamps.items()))
    return zlib.crc32(data).to_bytes(4) + data


def is_quiet(root: str) -> bool:
    """Whether every file and folder that the last snapshot looked at is as it left them."""
    try:
        with open(f"{root}/{PATH}", "rb") as file:
            checksum, data = file.read(4), file.read()
        if not data or checksum != zlib.crc32(data).to_bytes(4):
            return False
        stamps = marshal.loads(data)
    except (OSError, ValueError, EOFError):
        return False
    prefix = root + "/"
    for path, expected in stamps:
        try:
            if stamp(os.lstat(prefix + path)) != expected:
                return False
        except OSError:
            if expected is not None:
                return False
    return True
