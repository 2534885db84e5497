"""The marker of a writer at work: files may be unsynced, or lag behind the journal's tail."""

import os
from contextlib import suppress

from . import disk
from .layout import VAULT

_PREFIX = "pending-"


def offsets(root: str) -> list[int]:
    try:
        names = os.listdir(f"{root}/{VAULT}")
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbers = (name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX))
    return sorted(int(number) for number in numbers if number.isdecimal())


def mark(root: str, offset: int) -> None:
    """The caller syncs the vault's folder before it commits."""
    with suppress(FileExistsError):
        disk.write_new(f"{root}/{VAULT}/{_PREFIX}{offset}", [])


def clear(root: str) -> None:
    marked = offsets(root)
    for offset in reversed(marked):
        disk.remove(f"{root}/{VAULT}/{_PREFIX}{offset}")
    if marked:  # Back after a power loss, it would call a finished command unfinished.
        disk.sync(f"{root}/{VAULT}")
