"""Tracked files: kept by copy, and put back by copy."""

from typing import Any

from msgspec.structs import replace

from ..model.modes import narrowed
from ..model.records import FileChanged, Version
from ..model.state import Tracked
from ..store.layout import object_path
from ..store.survey import Seen
from .converge import Work, converge, is_same
from .found import found_version
from .transaction import Transaction


def is_recorded(tracked: Tracked | None, seen: Seen) -> bool:
    if tracked is None or tracked.deleted:
        return False
    return is_same(tracked.current, seen.digest, seen.status.st_mode)


def record_file(txn: Transaction, seen: Seen, **details: Any) -> bool:
    """Make a version of a tracked file, unless it is as last recorded."""
    tracked = txn.state.files.get(seen.path)
    if is_recorded(tracked, seen):
        return False
    number = txn.state.next_number(seen.path, tracked)
    txn.emit(FileChanged(seen.path, found_version(txn, seen, number, **details)))
    return True


def bring(txn: Transaction, path: str, take: Version) -> bool:
    """Make stored or staged bytes a file's next version, recording what is there first.

    False if no good copy of them is left.
    """
    if not txn.secure(take.blake3, [object_path(take.blake3), path]):
        return False
    txn.way.check_name(path)
    if (held := txn.survey.look(path)) and held.digest:
        record_file(txn, held)
    tracked = txn.state.files.get(path)
    if tracked:  # The file may have been made private since that version.
        take = replace(take, mode=narrowed(take.mode, tracked.current.mode))
    if held and held.digest:
        take = replace(take, mode=narrowed(take.mode, held.status.st_mode))
    if tracked is None or tracked.deleted or not is_same(tracked.current, take.blake3, take.mode):
        number = txn.state.next_number(path, tracked)
        txn.emit(FileChanged(path, replace(take, version=number, created=txn.now)))
    converge(txn, Work(files=[path]))
    return True
