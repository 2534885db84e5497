"""Noticing slots that were moved by hand: the same bytes at a new path, with the old one gone."""

from collections.abc import Iterator
from contextlib import suppress

from ..model import clashes
from ..model.errors import Rejected
from ..model.names import split_name
from ..model.records import Moved
from ..model.refs import slot_of_path
from ..model.renames import with_stem
from ..model.state import Slot
from ..reconcile.converge import converge, plan_removals
from ..reconcile.moving import check_move, name_at, rename
from ..reconcile.outside_takes import unknown_archives
from ..reconcile.record import listed_files
from ..reconcile.transaction import Transaction
from ..store.survey import Seen
from .scan import Scan


def record_moves(txn: Transaction, scanned: Scan, seen: dict[str, Seen]) -> None:
    """The .vN names follow the current one, wherever the rules would put a new file there."""
    for slot, stem in list(_moved(txn, scanned, seen)):
        move = Moved(slot.name, name_at(slot, stem), stem)
        others = clashes.slots_in_the_way(txn.state, slot, move.name, stem)
        if others or _would_disturb_git(txn, slot, stem):
            continue
        old_names = [path for path, _ in slot.names()]
        with suppress(Rejected):  # Then the new file is a slot of its own.
            check_move(txn, move)
            work = rename(txn, [move])
            txn.plan.leave(slot.path)
            plan_removals(txn, work)
            converge(txn, work)
            for path in old_names:
                seen.pop(path, None)
            for path, _ in slot.names():
                scanned.tracked.pop(path, None)


def _moved(txn: Transaction, scanned: Scan, seen: dict[str, Seen]) -> Iterator[tuple[Slot, str]]:
    """Where several files have the same bytes, only one that kept its own name is certain."""
    state = txn.state
    gone: dict[tuple[str, str], list[Slot]] = {}
    for path in scanned.absent:
        slot = slot_of_path(state, path)
        if slot and path == slot.path and not (slot.removed or slot.vacant):
            take = slot.current
            if take.size and txn.survey.status(path) is None and not _is_set_aside(txn, slot):
                gone.setdefault((take.blake3, take.ext), []).append(slot)
    if not gone:
        return
    listed = listed_files(txn.store.root, state)  # Another tool has said whose these are.
    found: dict[tuple[str, str], list[str]] = {}
    for path in sorted(seen.keys() - listed.keys()):
        stem, number, ext = split_name(path)
        is_new = not (slot_of_path(state, path) or clashes.is_held(state, path))
        if is_new and not number and seen[path].kind == "file":
            found.setdefault((seen[path].digest, ext), []).append(stem)
    for key, slots in gone.items():
        stems = found.get(key, [])
        if len(slots) == len(stems) == 1:
            yield slots[0], stems[0]
            continue
        old, new = _by_last_part([slot.stem for slot in slots]), _by_last_part(stems)
        for slot in slots:
            part = slot.stem.rpartition("/")[2]
            if len(old[part]) == len(new.get(part, ())) == 1:
                yield slot, new[part][0]


def _by_last_part(stems: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for stem in stems:
        found.setdefault(stem.rpartition("/")[2], []).append(stem)
    return found


def _is_set_aside(txn: Transaction, slot: Slot) -> bool:
    """Another tool moves the current file to a .vN name before it makes the next take."""
    return bool(unknown_archives(txn.survey, slot.stem, slot.current.ext, slot))


def _would_disturb_git(txn: Transaction, slot: Slot, stem: str) -> bool:
    """Whether git made the move, and left .vN names for us to move in a clean working tree."""
    if not (txn.op.spares_git and txn.checkout.is_as_committed(stem + slot.current.ext)):
        return False
    names = (with_stem(path, slot.stem, stem) for path, _ in slot.archives())
    return any(txn.survey.status(path) is None for path in names)
