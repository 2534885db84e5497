"""Tracked files: kept by copy, and put back by copy."""

from collections.abc import Container
from typing import Any

from msgspec.structs import replace

from ..model.modes import narrowed
from ..model.records import FileChanged, Version
from ..model.state import Tracked
from ..store import files
from ..store.layout import object_path, vault_path
from ..store.survey import Seen
from .found import found_version
from .transaction import Transaction


def is_recorded(tracked: Tracked | None, seen: Seen) -> bool:
    if tracked is None or tracked.deleted:
        return False
    return is_same(tracked.current, seen.digest, seen.status.st_mode)


def newest_here(root: str, tracked: Tracked, withheld: Container[str]) -> Version | None:
    """The current version or, if no remote sent that secret, the newest that this copy has."""
    for take in reversed(tracked.versions):
        if take.purged and take is not tracked.current:
            continue
        if take.blake3 not in withheld or files.status_of(f"{root}/{vault_path(take.blake3)}"):
            return take
    return None


def record_file(txn: Transaction, seen: Seen, **details: Any) -> bool:
    """Make a version of a tracked file, unless it is as last recorded."""
    tracked = txn.state.files.get(seen.path)
    if is_recorded(tracked, seen):
        return False
    number = txn.state.next_number(seen.path, tracked)
    txn.emit(FileChanged(seen.path, found_version(txn, seen, number, **details)))
    return True


def put_back(txn: Transaction, path: str, take: Version) -> bool:
    """Plan a private copy of a version at its path. False if no good copy of it is left."""
    source = txn.secure(take.blake3, [object_path(take.blake3), path])
    if source is None:
        return False
    held = txn.survey.look(path)
    if not (held and is_same(take, held.digest, held.status.st_mode)):
        txn.place(path, held, txn.private_copy(take.blake3, source, mode_in_place_of(held, take)))
    return True


def mode_in_place_of(held: Seen | None, take: Version) -> int:
    """A file that was made private stays so, whichever version goes into it."""
    return narrowed(take.mode, held.status.st_mode) if held and held.digest else take.mode


def bring(txn: Transaction, path: str, take: Version) -> bool:
    """Make stored or staged bytes a file's next version, recording what is there first.

    False if no good copy of them is left.
    """
    if txn.secure(take.blake3, [object_path(take.blake3), path]) is None:
        return False
    txn.plan.check_name(path)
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
    return put_back(txn, path, take)


def is_same(take: Version, digest: str, mode: int) -> bool:
    return take.blake3 == digest and not (take.mode ^ mode) & 0o100
