"""Telling by stat alone what has changed since the last snapshot.

A snapshot leaves a stamp for every path that it looked at: a 64-bit hash of the inode, size and
times. The hook compares them at each tool call, so this module imports almost nothing.
"""

import marshal
import os
import zlib

from ..store.layout import Layout

ABSENT = 0
UNSURE = -1  # For a path that must be looked at again. Python's hash is never -1.
_FORMAT = b"2"


class Comparison:
    """The stamps that the last snapshot left, and the paths that no longer match theirs."""

    def __init__(self, paths: list[str], stamps: list[int], notes: bytes, changed: list[str]):
        self.paths = paths
        self.stamps = stamps
        self.notes = notes  # For `settled`, and not decoded unless there is work.
        self.changed = changed


def path_in(root: str) -> str:
    return f"{Layout(root).cache}/stamps"


def stamp(status: os.stat_result | None) -> int:
    if status is None:
        return ABSENT
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def stamp_of_fingerprint(fingerprint: tuple[int, ...] | None) -> int:
    return hash(fingerprint[1:]) if fingerprint else ABSENT


def encode(root: str, stamps: dict[str, int], notes: bytes) -> bytes:
    data = marshal.dumps(("\0".join(stamps), list(stamps.values()), notes))
    return _checksum(root, data) + data


def _checksum(root: str, data: bytes) -> bytes:
    # A moved project counts as changed, because its manifest may hold absolute paths.
    return zlib.crc32(data, zlib.crc32(_FORMAT + os.fsencode(root))).to_bytes(4)


def compare(root: str) -> Comparison | None:
    """None if the last snapshot left no stamps that can be used."""
    try:
        with open(path_in(root), "rb", buffering=0) as file:
            checksum, data = file.read(4), file.readall()
        if not data or checksum != _checksum(root, data):
            return None
        joined, stamps, notes = marshal.loads(data)
        paths = joined.split("\0")
        return Comparison(paths, stamps, notes, _changed(root, paths, stamps))
    except (OSError, ValueError, EOFError):
        return None


def still_hold(root: str, stamps: dict[str, int]) -> bool:
    try:
        return not _changed(root, list(stamps), list(stamps.values()))
    except OSError:
        return False


def _changed(root: str, paths: list[str], stamps: list[int]) -> list[str]:
    changed = []
    # From an open folder, the kernel need not follow the project's own path for every file.
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for path, expected in zip(paths, stamps, strict=True):
            try:
                found = stamp(os.lstat(path or ".", dir_fd=folder))
            except OSError:
                found = ABSENT
            if found != expected:
                changed.append(path)
    finally:
        os.close(folder)
    return changed
