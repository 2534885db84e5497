"""The planner's part for slots: each version's object, and the names that are linked to it.

Hard links share their bytes and their mode. So an object serves only one slot, and a name becomes
a copy where it needs another executable bit or where a link would let more people read it.
"""

import os
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, suppress

from ..model.modes import is_wider
from ..model.records import Version
from ..model.renames import paths_of, stems_just_left
from ..model.state import Slot
from ..store import disk
from ..store.layout import object_path
from ..store.survey import Seen
from .transaction import Transaction

_EXECUTABLE = 0o100
_Name = tuple[str, Version, Seen | None]  # A path, the version that it should hold, and its file.
_Attempt = Callable[[], AbstractContextManager[None]]


def plan_slot(
    txn: Transaction, slot: Slot, digests: Container[str], attempt: _Attempt, *, relink: bool
) -> set[str]:
    """Plan for these digests, or all of a revived slot's. Returns those with no good copy left."""
    firsts: dict[str, Version] = {}
    for take in slot.versions:
        if (take.blake3 in digests or slot.name in txn.revived) and not take.purged:
            firsts.setdefault(take.blake3, take)
    if (current := slot.current.blake3) in firsts:
        # Last of all, since the archived names may be linked from what the current one holds now.
        firsts[current] = firsts.pop(current)
    names: dict[str, list[_Name]] = {digest: [] for digest in firsts}
    for path, take in slot.names():
        if take.blake3 in names:
            held = None if txn.way.lacks_folder(path) else txn.survey.look(path)
            names[take.blake3].append((path, take, held))
    lost = set()
    for digest, first in firsts.items():
        with attempt():
            if not _plan_content(txn, slot, first, names[digest], attempt, relink):
                lost.add(digest)
    return lost


def may_link(status: os.stat_result, take: Version) -> bool:
    """Links share one mode, and each name keeps its own executable bit."""
    return status.st_mode & _EXECUTABLE == take.mode & _EXECUTABLE


def _plan_content(
    txn: Transaction,
    slot: Slot,
    first: Version,
    names: list[_Name],
    attempt: _Attempt,
    relink: bool,
) -> bool:
    """The vault's copy, the object and the names of one digest. False if its bytes are lost."""
    digest = first.blake3
    for path, _, held in reversed(names):
        # The current name comes first, so that a write through a link is recorded under it.
        if held and held.digest != digest and not txn.is_planned(path):
            with attempt():
                txn.rescue(held)
    good = [held for _, _, held in names if held and held.digest == digest]
    # The outgoing version is still at the current name, which now belongs to another.
    if not good and digest != slot.current.blake3:
        outgoing = txn.survey.look(slot.stem + first.ext)
        good = [outgoing] if outgoing and outgoing.digest == digest else []
    if not txn.secure(digest, [object_path(digest), *(held.path for held in good)]):
        return False
    txn.vault.keep_raw(digest)
    to_write = {
        path
        for path, take, held in names
        if not txn.is_planned(path)
        and not (held and held.digest == digest and not _has_another_takes_mode(slot, held, take))
    }
    # A name that was moved away takes its inode along, and may be another slot's by now.
    may_reuse = (to_write or relink) and (good or digest not in txn.new_objects)
    foreign = _linked_elsewhere(txn, slot, digest, names) if may_reuse else set()
    to_write.update(name.path for name in good if name.status.st_ino in foreign)
    good = [name for name in good if name.status.st_ino not in foreign]
    sources: dict[int, str] = {}  # What to link a name from, by executable bit.
    shared: os.stat_result | None = None
    if txn.state.objects[digest].slot == slot.name:
        with attempt():
            mode, shared = _plan_object(txn, first, good, foreign)
            sources[mode & _EXECUTABLE] = txn.store.path(object_path(digest))
    for name in good:
        sources.setdefault(name.status.st_mode & _EXECUTABLE, txn.store.path(name.path))
    for path, take, held in names:
        if txn.is_planned(path):
            continue
        if held and path not in to_write:
            txn.plan.sync_folder_of(path)
            if not (relink and shared and _could_share(txn, held, shared, take)):
                continue
        elif take.mode & _EXECUTABLE not in sources:
            sources[take.mode & _EXECUTABLE] = txn.vault.copy_out(digest, take.mode)
        with attempt():
            txn.place(path, held, sources[take.mode & _EXECUTABLE], digest)
    return True


def _linked_elsewhere(txn: Transaction, slot: Slot, digest: str, names: list[_Name]) -> set[int]:
    """Those inodes of the content's names and object that have a link outside this slot."""
    own = {path: held.status if held else None for path, _, held in names}
    others = {slot.stem + take.ext for _, take, _ in names}
    for stem in stems_just_left(slot):  # Links that a rename is about to remove are no strangers.
        old = (path for _, take, _ in names for path in paths_of(slot, take, stem))
        others.update(txn.way.leaving.intersection(old))
    if txn.state.objects[digest].slot == slot.name:
        others.add(object_path(digest))
    for path in others - own.keys():
        own[path] = txn.survey.status(path)
    unexplained: dict[int, int] = {}
    for status in filter(None, own.values()):
        unexplained[status.st_ino] = unexplained.get(status.st_ino, status.st_nlink) - 1
    return {inode for inode, links in unexplained.items() if links > 0}


def _plan_object(
    txn: Transaction, first: Version, good: list[Seen], foreign: set[int]
) -> tuple[int, os.stat_result | None]:
    """Returns the object's mode, and its status if it is an inode that exists already."""
    digest, path = first.blake3, object_path(first.blake3)
    if txn.is_planned(path):
        return first.mode, None
    held = txn.vault.object_of(digest)
    # A leftover from an unfinished write may be linked to another slot's file.
    is_ours = held and digest not in txn.new_objects and held.status.st_ino not in foreign
    if held and held.digest == digest and is_ours:
        return held.status.st_mode, held.status
    txn.check_readable(path)
    for name in reversed(good):
        # A link in objects/ would get round a folder that keeps people from this name.
        if not is_wider(name.status.st_mode, first.mode):
            txn.place_object(path, held, txn.store.path(name.path), digest, link=True)
            return name.status.st_mode, name.status
    txn.place_object(path, held, txn.vault.copy_out(digest, first.mode), digest)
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
    if txn.plan.is_rehearsal:  # It may not try a link.
        return name.status.st_dev == shared.st_dev
    # Where links cannot be made, one copy would only be swapped for another.
    with suppress(OSError):
        disk.link(txn.store.path(name.path), probe := txn.staging.new_path())
        disk.remove(probe)
        return True
    return False
