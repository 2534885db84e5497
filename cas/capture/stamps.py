"""Telling by stat alone that nothing has changed since the last snapshot.

A snapshot leaves a stamp (inode, size and times) for every path that it looked at. The hook
compares them at each tool call, so this module imports almost nothing.
"""

import marshal
import os
import zlib

from ..store.layout import Layout

Stamp = tuple[int, ...] | None


def path_in(root: str) -> str:
    return f"{Layout(root).cache}/stamps"


def stamp(status: os.stat_result | None) -> Stamp:
    if status is None:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def encode(root: str, stamps: dict[str, Stamp]) -> bytes:
    data = marshal.dumps(stamps)
    return _checksum(root, data) + data


def _checksum(root: str, data: bytes) -> bytes:
    # A moved project counts as changed, because its manifest may hold absolute paths.
    return zlib.crc32(data, zlib.crc32(os.fsencode(root))).to_bytes(4)


def is_unchanged(root: str) -> bool:
    """Whether every file and folder that the last snapshot looked at is as it left them."""
    try:
        with open(path_in(root), "rb") as file:
            checksum, data = file.read(4), file.read()
        if not data or checksum != _checksum(root, data):
            return False
        stamps = marshal.loads(data)
    except (OSError, ValueError, EOFError):
        return False
    return still_hold(root, stamps)


def still_hold(root: str, stamps: dict[str, Stamp]) -> bool:
    prefix = root + "/"
    for path, expected in stamps.items():
        try:
            if stamp(os.lstat(prefix + path)) != expected:
                return False
        except OSError:
            if expected is not None:
                return False
    return True
