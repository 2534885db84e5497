"""Recording the files that other programs wrote, as takes of slots or as tracked files.

A tracked file is kept by copy and put back by copy, so its owner may edit it in place.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from ..model.errors import Rejected
from ..model.modes import narrowed
from ..model.names import folded, slot_fault, slot_for_stem, split_name
from ..model.records import LATEST_MTIME_NS, FileChanged, FileDeleted, Moved, Version
from ..model.refs import slot_of_path
from ..model.side_files import SIDES
from ..model.state import Slot, State, Tracked
from ..model.steps import is_same_state
from ..store import files
from ..store.layout import object_path
from ..store.survey import Seen
from ..tools.formats.take_keys import open_claim
from .converge import Work, converge, is_exactly, plan_removals, slot_work
from .manifest_file import ManifestFile, absorb
from .moving import claimed_elsewhere, rename
from .outside_takes import (
    catch_up,
    claimed_name,
    is_left_behind,
    record_slot,
    unknown_archives,
    version_of_file,
)
from .rules import Rules
from .secrets import never_captured
from .transaction import Transaction

if TYPE_CHECKING:
    from ..tools.formats.listings import Listing


class _Family(Struct):
    """The files that are one slot's, or will be."""

    stem: str
    ext: str
    slot: Slot | None = None
    current: Seen | None = None
    archives: list[Seen] = []
    shares_stem: bool = False


def listed_files(root: str, state: State) -> "dict[str, Listing]":
    """The files that another tool's manifest calls slots, and that are not slots here yet."""
    unknown = any(name not in state.slots for name in state.foreign)
    claims = _at_new_names(root, state)
    if not (unknown or claims or "assets" in state.summary.foreign_top):
        return {}
    from ..tools.formats.listings import Listing, listings

    found = (each for each in listings(root, state) if not never_captured(each.path))
    listed = {each.path: each for each in found if not slot_of_path(state, each.path)}
    return listed | {path: Listing(path, slot.name, None, {}) for path, slot in claims.items()}


def _at_new_names(root: str, state: State) -> dict[str, Slot]:
    """The slots for which a claim names a take in a new extension or folder, by its path."""
    slots = (state.slots.get(name) for name, entry in state.foreign.items() if open_claim(entry))
    claims = (
        (claimed_name(root, state, slot) or claimed_elsewhere(root, state, slot), slot)
        for slot in slots
        if slot
    )
    return {path: slot for path, slot in claims if path and path != slot.path}


def record_slots(
    txn: Transaction,
    found: Iterable[Seen],
    listed: "dict[str, Listing]",
    *,
    hands_off: bool = False,
    skip: Callable[[str, Rejected], None] | None = None,
) -> None:
    """Record files at slots' names. One that cannot be a slot is kept as a tracked file.

    With `hands_off`, no current name is put back: another tool may have just moved it aside,
    and would write its next take through our link. With `skip`, a slot that is refused is
    reported to it, and the others are recorded.
    """
    touched: dict[str, set[str]] = {}
    left_alone: set[str] = set()
    claims = _at_new_names(txn.store.root, txn.state) if listed else {}

    def record(family: _Family) -> None:
        listing = listed.get(family.stem + family.ext)
        move = None
        if family.slot and family.stem + family.ext in claims and family.slot.stem != family.stem:
            if hands_off and _is_gits_work(txn, family):
                family.slot = None  # Moving the slot's files would show in `git status`.
            else:
                move = rename(txn, [Moved(family.slot.name, family.slot.name, family.stem)])
        name = family.slot.name if family.slot else _free_name(txn.state, family, listing)
        if name is None:
            for seen in filter(None, (family.current, *family.archives)):
                record_file(txn, seen)
            return
        kind, created = (listing.kind, listing.created) if listing else (None, None)
        if adds_no_name := hands_off and _is_gits_work(txn, family):
            left_alone.add(name)
        touched[name] = touched.get(name, set()) | record_slot(
            txn,
            name,
            family.stem,
            family.current,
            family.archives,
            kind=kind,
            created=created,
            adds_no_name=adds_no_name,
            has_moved=move is not None,
        )
        if move:
            plan_removals(txn, move)
            touched[name].update(t.blake3 for t in txn.state.slots[name].versions if not t.purged)

    def attempt(path: str, step: Callable[[], object]) -> None:
        try:
            step()
        except Rejected as error:
            if skip is None:
                raise
            skip(path, error)

    for family in _in_order(txn.state, list(found), claims):
        attempt(family.stem + family.ext, partial(record, family))
    for name, digests in touched.items():
        if digests:
            slot = txn.state.slots[name]
            if hands_off:
                txn.plan.leave(slot.path)
            for path, _ in slot.names() if name in left_alone else ():
                txn.plan.leave(path)
            attempt(slot.path, partial(converge, txn, slot_work(slot, digests)))


def _is_gits_work(txn: Transaction, family: _Family) -> bool:
    """Whether a slot's files are as git has them, so that a name of ours is unwanted."""
    paths = [seen.path for seen in (family.current, *family.archives) if seen]
    paths = paths or [family.stem + family.ext]
    if txn.op.spares_git:
        return all(map(txn.checkout.is_as_committed, paths))
    return bool(family.slot and txn.checkout.switched(paths))


def record_path(txn: Transaction, path: str) -> str | None:
    """Store the one file that a log entry names, unless it may not be kept. Returns its digest."""
    state, root = txn.state, txn.store.root
    if never_captured(path) or path in state.summary.logs:
        return None
    if not files.is_file(files.status_of(location := f"{root}/{path}")):
        return None
    rule = Rules(txn.settings).classify(path)
    if os.path.realpath(location) != location or (rule and rule.treat in ("ignored", "log")):
        return None
    seen = txn.survey.look(path)
    if seen is None or not seen.digest:
        return None
    stem, number, ext = split_name(path)
    slot = slot_of_path(state, path)
    is_current = slot and (slot.path, slot.current.blake3) == (path, seen.digest)
    if txn.op.only_appends and (slot or (rule and rule.treat == "slot")) and not is_current:
        absorb(txn, ManifestFile(root, state))  # It may say whose take this is.
    claimant = None if slot else _at_new_names(root, state).get(path)
    if slot := slot or (claimant if claimant and claimant.stem == stem else None):
        converge(txn, slot_work(slot, catch_up(txn, slot.name, stem, ext) | {seen.digest}))
    elif claimant or (rule and rule.treat == "slot" and not number):
        archives = unknown_archives(txn.survey, stem, ext, None)
        record_slots(txn, [seen, *archives], listed_files(root, state))
    else:
        record_file(txn, seen)
    if seen.digest not in state.objects:  # Other bytes under a .vN name.
        txn.rescue(seen)
    return seen.digest


def _in_order(state: State, found: list[Seen], claims: dict[str, Slot]) -> list[_Family]:
    """Group the files by slot. A take at a new name comes after the slot's other files."""
    last = {}
    for seen in found:
        if slot := claims.get(seen.path):
            stem, _, ext = split_name(seen.path)
            last[seen.path] = _Family(stem, ext, slot, seen)
    rest = []
    for seen in found:
        stem, number, ext = split_name(seen.path)
        if (family := last.get(stem + ext)) and family.slot:
            if number and not family.slot.named(seen.path):
                family.archives.append(seen)
        elif not is_left_behind(state, seen):
            rest.append(seen)
    return [*_families(state, rest), *last.values()]


def _families(state: State, found: Iterable[Seen]) -> Iterator[_Family]:
    by_stem: dict[str, dict[str, _Family]] = {}
    known: dict[str, set[str | None]] = {}
    for seen in found:
        stem, number, ext = split_name(seen.path)
        by_ext = by_stem.setdefault(stem, {})
        if (family := by_ext.get(ext)) is None:
            family = by_ext[ext] = _Family(stem, ext, slot_of_path(state, seen.path))
        if number is None:
            family.current = seen
            continue
        if (slot := family.slot) and slot.name not in known:
            known[slot.name] = {take.file for take in slot.versions if not take.purged}
        if not (slot and seen.path in known[slot.name]):
            family.archives.append(seen)
    for by_ext in by_stem.values():
        families = list(by_ext.values())
        yield from families if len(families) == 1 else _sharing_a_stem(families)


def _sharing_a_stem(families: list[_Family]) -> list[_Family]:
    currents = [family for family in families if family.current]
    slots = {family.slot.name: family.slot for family in families if family.slot}
    if len(currents) <= 1 and len(slots) <= 1:  # One slot, whose takes differ in extension.
        main = (currents or families)[0]
        archives = [seen for family in families for seen in family.archives]
        return [
            _Family(main.stem, main.ext, next(iter(slots.values()), None), main.current, archives)
        ]
    for family in families:
        family.shares_stem = True
        if family.slot and family.slot.current.ext != family.ext:
            family.slot = None  # A name that the slot has left.
    return [family for family in families if family.current or family.archives]


def _free_name(state: State, family: _Family, listing: "Listing | None") -> str | None:
    """A name for the new slot, or None if these files cannot be one."""
    path = family.stem + family.ext
    tracked = state.files.get(path)
    if folded(path) in state.slot_at or (tracked and not tracked.deleted and not listing):
        return None
    short = slot_for_stem(family.stem)
    given = listing.name if listing else None
    for name in (given, None if family.shares_stem else short, short + family.ext, path):
        if name is None or slot_fault(name, family.stem, family.ext):
            continue
        plain = folded(name)
        if plain not in state.slots and plain not in state.spelling:
            return name
    return None


def is_recorded(tracked: Tracked | None, seen: Seen) -> bool:
    return tracked is not None and not tracked.deleted and is_exactly(tracked.current, seen)


def record_database(txn: Transaction, database: Seen, sides: Iterable[Seen]) -> None:
    """Record a database with its side files. A change to any of them is a version of it."""
    found = {side.path.removeprefix(database.path): side for side in sides}
    record_file(txn, database, sides=tuple((end, side.digest) for end, side in found.items()))
    for suffix in SIDES:
        if suffix in found:
            record_file(txn, found[suffix])
        else:
            _record_as_gone(txn, database.path + suffix)


def _record_as_gone(txn: Transaction, path: str) -> None:
    if (tracked := txn.state.files.get(path)) and not tracked.deleted:
        txn.emit(FileDeleted(path))


def record_file(txn: Transaction, seen: Seen, **details: Any) -> bool:
    """Make a version of a tracked file, link or empty folder, unless it is as last recorded."""
    path, kind, tracked = seen.path, seen.kind or "file", txn.state.files.get(seen.path)
    sides = (tracked.current.sides if tracked else None) or ()
    is_known = is_recorded(tracked, seen) and details.get("sides", sides) == sides
    if is_known or (kind == "folder" and path in txn.state.folders):
        return False
    take = replace(
        version_of_file(txn, seen, txn.state.next_number(path, tracked), **details),
        size=seen.size,
        kind=kind,
        exact_mode=None if kind == "link" else seen.status.st_mode & 0o777,
        mtime_ns=min(max(seen.status.st_mtime_ns, 0), LATEST_MTIME_NS),
        folder_modes=txn.folder_modes(path) or (),
    )
    txn.emit(FileChanged(path, take))
    return True


def put_back(txn: Transaction, path: str, take: Version) -> None:
    """Record an earlier version as the next one, exactly. `converge` then puts it in place."""
    _add_next(txn, path, replace(take, origin="restored", note=f"from v{take.version}"))


def _add_next(txn: Transaction, path: str, take: Version) -> None:
    tracked = txn.state.files.get(path)
    if tracked and not tracked.deleted:  # It will be dated now, unless only its mode changes.
        is_rewritten = tracked.current.blake3 != take.blake3
        take = replace(take, mtime_ns=time.time_ns() if is_rewritten else tracked.current.mtime_ns)
    number = txn.state.next_number(path, tracked)
    txn.emit(FileChanged(path, replace(take, version=number, created=txn.now)))


def bring(txn: Transaction, path: str, take: Version) -> bool:
    """Make stored or staged bytes a file's next version, recording what is there first.

    False if no good copy of them is left.
    """
    if not txn.secure(take.blake3, [object_path(take.blake3), path]):
        return False
    txn.way.check_name(path)
    if take.kind == "folder" and path in txn.state.folders:
        return True  # It has files in it now.
    tracked = txn.state.files.get(path)
    if tracked and tracked.current.sides is not None and take.sides is None:
        take = replace(take, sides=())  # It is from before it had any that were recorded.
    if (sides := _side_versions(txn, path, take)) is None:
        return False
    if (held := txn.survey.entry(path)) and held.digest and held.kind != "folder":
        if take.sides is None:
            record_file(txn, held)
        else:
            found = (txn.survey.entry(path + suffix) for suffix in SIDES)
            record_database(txn, held, [side for side in found if side and side.digest])
    tracked = txn.state.files.get(path)
    if tracked and tracked.current.kind == take.kind:
        take = _as_private_as(take, tracked.current)
    if tracked is None or tracked.deleted or not is_same_state(tracked.current, take):
        _add_next(txn, path, take)
    for side in (path + suffix for suffix in SIDES if take.sides is not None):
        if side not in sides:
            _record_as_gone(txn, side)
        elif (kept := txn.state.files[side]).deleted or not is_same_state(
            kept.current, sides[side]
        ):
            put_back(txn, side, sides[side])
    converge(txn, Work(files=[path, *sides]))
    return True


def _side_versions(txn: Transaction, path: str, take: Version) -> dict[str, Version] | None:
    """By path, those that are one state with this version of a database. None if one is lost."""
    found = {}
    for suffix, digest in take.sides or ():
        kept = txn.state.files.get(path + suffix)
        takes = [t for t in kept.versions if t.blake3 == digest and not t.purged] if kept else []
        if not (takes and txn.secure(digest, [path + suffix])):
            return None
        found[path + suffix] = takes[-1]
    return found


def _as_private_as(take: Version, latest: Version) -> Version:
    """The version, closed to anyone whom the latest one keeps out."""
    exact = None if take.exact_mode is None else narrowed(take.exact_mode, latest.own_mode)
    return replace(take, mode=narrowed(take.mode, latest.mode), exact_mode=exact)
