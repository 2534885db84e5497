"""Planning the vault copies, objects and names that a slot's versions call for."""

import os
from collections.abc import Container
from contextlib import suppress

from ..model.modes import is_wider
from ..model.names import archived_name
from ..model.records import Archived, Version
from ..model.state import Slot
from ..store import disk
from ..store.layout import object_path
from ..store.survey import Seen
from .obstacles import Obstacle, is_folder
from .transaction import Transaction

_EXECUTABLE = 0o100


def archive_current(txn: Transaction, slot: Slot) -> None:
    """Give the current version its .vN name, as it is about to be superseded."""
    take = slot.current
    name = archived_name(slot.stem, take.version, take.ext)
    # Another tool numbers from the disk, and may have given that name to a later version.
    later = slot.versions[slot.position(take.version) :]
    is_free = all(other.file != name or other.purged for other in later)
    if take.file is None and is_free and not take.purged:
        txn.emit(Archived(slot.name, take.version, name))


def settle(
    txn: Transaction, slot: Slot, digests: Container[str] | None = None, *, relink: bool = False
) -> set[str]:
    """Plan for the versions with these digests, or all. Returns those with no good copy left."""
    firsts: dict[str, Version] = {}
    names: dict[str, list[tuple[str, Version, Seen | None]]] = {}
    for take in slot.versions:
        if (digests is None or take.blake3 in digests) and not take.purged:
            firsts.setdefault(take.blake3, take)
            found = names.setdefault(take.blake3, [])
            if take.file:
                found.append((take.file, take, txn.survey.look(take.file)))
    current = slot.current
    if not slot.vacant and current.blake3 in names:
        path = slot.stem + current.ext
        # Last of all, since the archived names may be linked from what it holds now.
        firsts[current.blake3] = firsts.pop(current.blake3)
        names[current.blake3].append((path, current, txn.survey.look(path)))
    return {
        digest
        for digest, first in firsts.items()
        if not _settle_content(txn, slot, first, names[digest], relink)
    }


def drop_old_names(txn: Transaction, slot: Slot) -> None:
    """Remove a former current name, which had another extension."""
    for ext in {take.ext for take in slot.versions} - {slot.current.ext}:
        held = txn.survey.look(slot.stem + ext)
        if held and any(t.blake3 == held.digest and t.ext == ext for t in slot.versions):
            txn.plan.check_name(held.path)
            txn.rescue(held)
            txn.remove(held)


def may_link(status: os.stat_result, take: Version) -> bool:
    """Links share one mode, and each name keeps its own executable bit."""
    return status.st_mode & _EXECUTABLE == take.mode & _EXECUTABLE


def _settle_content(
    txn: Transaction,
    slot: Slot,
    first: Version,
    names: list[tuple[str, Version, Seen | None]],
    relink: bool,
) -> bool:
    digest = first.blake3
    names = [name for name in names if not (relink and _is_blocked(txn, name[0]))]
    for _, _, held in reversed(names):
        # First, so that a write through a link is recorded by the current name, if it has it.
        if held and held.digest != digest and held.path not in txn.plan.targets:
            txn.rescue(held)
    good = [held for _, _, held in names if held and held.digest == digest]
    # The outgoing version is still at the current name, which now belongs to another.
    if not good and first.blake3 != slot.current.blake3:
        outgoing = txn.survey.look(slot.stem + first.ext)
        good = [outgoing] if outgoing and outgoing.digest == digest else []
    source = txn.secure(digest, [object_path(digest), *(held.path for held in good)])
    if source is None:
        return False
    links: dict[int, str] = {}  # What to link a name from, by executable bit.
    shared: os.stat_result | None = None
    due = {
        path
        for path, take, held in names
        if path not in txn.plan.targets
        and not (held and held.digest == digest and not _has_another_takes_mode(slot, held, take))
    }
    # A name that was moved away takes its inode along, and may be another slot's by now.
    foreign = _held_elsewhere(txn, slot, digest, names) if due or relink else set()
    due.update(name.path for name in good if name.status.st_ino in foreign)
    good = [name for name in good if name.status.st_ino not in foreign]
    if txn.state.objects[digest].slot == slot.name:
        mode, shared = _settle_object(txn, first, good, source, foreign)
        links[mode & _EXECUTABLE] = txn.store.path(object_path(digest))
    for name in good:
        links.setdefault(name.status.st_mode & _EXECUTABLE, txn.store.path(name.path))
    for path, take, held in names:
        if path in txn.plan.targets:
            continue
        if held and path not in due:
            txn.plan.sync_folder_of(path)
            if not (relink and shared and _could_share(txn, held, shared, take)):
                continue
        elif take.mode & _EXECUTABLE not in links:
            links[take.mode & _EXECUTABLE] = txn.private_copy(digest, source, take.mode)
        txn.place(path, held, links[take.mode & _EXECUTABLE])
    return True


def _is_blocked(txn: Transaction, path: str) -> bool:
    try:
        txn.plan.way.check(path)
        txn.check_readable(path)
    except Obstacle:
        return True
    return is_folder(txn.store.root, path)


def _held_elsewhere(
    txn: Transaction, slot: Slot, digest: str, names: list[tuple[str, Version, Seen | None]]
) -> set[int]:
    """Those inodes of the content's names and object that have a link outside this slot."""
    own = {path: held.status if held else None for path, _, held in names}
    others = {slot.stem + take.ext for _, take, _ in names}
    if txn.state.objects[digest].slot == slot.name:
        others.add(object_path(digest))
    for path in others - own.keys():
        own[path] = txn.survey.status(path)
    unexplained: dict[int, int] = {}
    for status in filter(None, own.values()):
        unexplained[status.st_ino] = unexplained.get(status.st_ino, status.st_nlink) - 1
    return {inode for inode, links in unexplained.items() if links > 0}


def _settle_object(
    txn: Transaction, first: Version, good: list[Seen], source: str, foreign: set[int]
) -> tuple[int, os.stat_result | None]:
    """Returns the object's mode, and its status if it is an inode that exists already."""
    digest, path = first.blake3, object_path(first.blake3)
    if path in txn.plan.targets:
        return first.mode, None
    held = txn.survey.look(path)
    # A leftover from an unfinished write may be linked to another slot's file.
    is_ours = held and digest not in txn.claimed and held.status.st_ino not in foreign
    if held and held.digest == digest and is_ours:
        return held.status.st_mode, held.status
    for name in reversed(good):
        # A link in objects/ would get round a folder that keeps people from this name.
        if not is_wider(name.status.st_mode, first.mode):
            txn.replace_stored(path, held, txn.store.path(name.path), link=True)
            return name.status.st_mode, name.status
    staged = txn.survey.staged.get(digest)
    if staged and staged.modes[1:] == (first.mode,):
        txn.replace_stored(path, held, staged.copies[1])
    else:
        txn.replace_stored(path, held, txn.private_copy(digest, source, first.mode))
    return first.mode, None


def _has_another_takes_mode(slot: Slot, name: Seen, take: Version) -> bool:
    """The current name may pass between takes that differ only in their executable bit."""
    if name.path == take.file or may_link(name.status, take):
        return False
    return any(t.blake3 == take.blake3 and may_link(name.status, t) for t in slot.versions)


def _could_share(txn: Transaction, name: Seen, shared: os.stat_result, take: Version) -> bool:
    if os.path.samestat(name.status, shared) or not may_link(shared, take):
        return False
    if is_wider(shared.st_mode, name.status.st_mode):
        return False
    # Where links cannot be made, one copy would only be swapped for another.
    with suppress(OSError):
        disk.link(txn.store.path(name.path), probe := txn.staging.new_path())
        disk.remove(probe)
        return True
    return False
