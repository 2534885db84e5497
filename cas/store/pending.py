"""The marker of a writer at work: files may be unsynced, or lag behind the journal's tail.

Its name gives the offset in the journal from which the commits may be unfinished.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from ..model.chain import holds_record
from . import disk, files
from .layout import Layout
from .staging import Staging

_PREFIX = "pending-"


def offsets(root: str) -> list[int]:
    try:
        names = os.listdir(Layout(root).vault)
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbers = (name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX))
    return sorted(int(number) for number in numbers if number.isdecimal())


def mark(root: str, offset: int) -> None:
    """The caller syncs the vault's folder before it commits."""
    with suppress(FileExistsError):
        disk.write_new(_path(root, offset), [])


def mark_with(root: str, offset: int, work: bytes, staging: Staging) -> None:
    """Make a durable marker that says what is to be done."""
    disk.replace(_path(root, offset), [work], 0o600, via=staging.new_path())


def contents(root: str) -> Iterator[bytes]:
    return (files.read_bytes(_path(root, offset)) or b"" for offset in offsets(root))


def was_committed(root: str, head: str) -> bool:
    """Whether a marked writer made this commit. After a power loss, either journal may lack it."""
    return any(holds_record(files.read_bytes(path) or b"", head) for path in Layout(root).journals)


def clear(root: str, *, spared: int | None = None) -> None:
    marked = [offset for offset in offsets(root) if offset != spared]
    for offset in reversed(marked):
        disk.remove(_path(root, offset))
    if marked:  # If it came back after a power loss, it would call a finished command unfinished.
        disk.sync(Layout(root).vault)


def _path(root: str, offset: int) -> str:
    return f"{Layout(root).vault}/{_PREFIX}{offset}"
