"""A chmod of a folder that has files in it, as a change that a step can take back.

The journal has a folder's mode only as it was when each of its files was recorded. A later change
is known to this copy's steps alone, which name the folder with a slash at its end.
"""

import os
import stat
from collections.abc import Iterable, Mapping

from ..model.steps import Change
from ..store import cache, disk
from .transaction import Transaction

_CACHED = "folder-modes"
_BITS = 0o777


def note_folder_modes(txn: Transaction, modes: Mapping[str, int]) -> list[str]:
    """Give a snapshot's step each mode that is not as the last one saw it. Returns their names."""
    known = _known(txn)
    if known == modes:
        return []
    changed = sorted(
        folder
        for folder, mode in modes.items()
        if (known.get(folder, mode) ^ mode) & _BITS and _has_files(txn, folder)
    )
    names = [f"{folder or '.'}/" for folder in changed]
    txn.steps.others += (
        Change("folder", name, _text(known[folder]), _text(modes[folder]))
        for folder, name in zip(changed, names, strict=True)
    )

    def remember() -> bool:
        cache.save(txn.store.root, _CACHED, modes)
        return True

    txn.afterwards.append(remember)
    return names


def mode_now(txn: Transaction, change: Change) -> str | None:
    """None where it is no longer a folder."""
    status = _status(txn, _folder(change))
    return _text(status.st_mode) if status else None


def open_ahead(txn: Transaction, changes: Iterable[Change]) -> None:
    """Plan to open the folders that these made read-only. Call it before the files are planned."""
    for change in changes:
        if change.kind != "folder" or not int(change.before or "0", 8) & stat.S_IWUSR:
            continue
        status = _status(txn, folder := _folder(change))
        if status and status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR:
            txn.plan.opened_folders[folder] = stat.S_IMODE(status.st_mode) | stat.S_IWUSR
            txn.way.take_as_writable(folder)


def set_back(txn: Transaction, changes: Iterable[Change]) -> list[Change]:
    """Plan to undo those that are of folders. Returns the changes that this makes.

    Call it after the files' events. A folder that those leave empty has a recorded mode of its own.
    """
    due = [
        Change("folder", change.name, mode_now(txn, change), change.before)
        for change in changes
        if change.kind == "folder" and _has_files(txn, _folder(change))
    ]
    due = [change for change in due if change.before != change.after]

    def carry_out() -> bool:
        known = _known(txn)
        # After the files, which may bring a folder back, and need to get into it.
        for change in sorted(due, key=_folder, reverse=True):
            if status := _status(txn, folder := _folder(change)):
                known[folder] = status.st_mode & ~_BITS | int(change.after or "", 8)
                disk.set_mode(location := txn.store.path(folder), stat.S_IMODE(known[folder]))
                if os.access(location, os.R_OK):
                    disk.sync(location)
        cache.save(txn.store.root, _CACHED, known)
        return True

    txn.afterwards += [carry_out] if due else []
    return [change for change in due if change.before]


def _folder(change: Change) -> str:
    return "" if change.name == "./" else change.name.removesuffix("/")


def _has_files(txn: Transaction, folder: str) -> bool:
    return not folder or folder in txn.state.folders


def _known(txn: Transaction) -> dict[str, int]:
    return cache.load(txn.store.root, _CACHED, dict[str, int]) or {}


def _status(txn: Transaction, folder: str) -> os.stat_result | None:
    """Only of a real folder, so that no mode is set through a symbolic link."""
    location = os.path.normpath(txn.store.path(folder))
    is_real = os.path.isdir(location) and os.path.realpath(location) == location
    return os.stat(location) if is_real else None


def _text(mode: int) -> str:
    return f"{mode & _BITS:o}"
