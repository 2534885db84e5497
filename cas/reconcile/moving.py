"""Renaming slots: the events and the planner's work, for `mv`, `undo`, a snapshot and recovery."""

import itertools
import os
from collections.abc import Container, Iterator, Sequence

from ..model import clashes
from ..model.errors import Rejected
from ..model.names import ASSETS, folded, kind_of, slot_fault, slot_for_stem, split_name
from ..model.records import ForeignKeys, Moved
from ..model.refs import slot_of_path
from ..model.renames import paths_of, stems_just_left, with_stem
from ..model.state import Slot, State
from ..store.manifest import foreign_part
from ..tools.formats import take_keys
from .converge import Work, slot_work
from .obstacles import Way, check_folders
from .outside_takes import close_claims
from .secrets import never_captured
from .transaction import Transaction


def name_at(slot: Slot, stem: str) -> str:
    """What a slot is called once its files have this stem. It keeps its way of being named."""
    usual, last_part = slot_for_stem(slot.stem), stem.rpartition("/")[2]
    if slot.name in (usual, usual + slot.current.ext):
        return slot_for_stem(stem) + slot.name.removeprefix(usual)
    return slot.name if last_part == slot.stem.rpartition("/")[2] else last_part


def claimed_elsewhere(root: str, state: State, slot: Slot) -> str | None:
    """The file in another folder that a tool made as the next take of a slot that `put` placed.

    The slot is to follow it, as the tool will go on writing there. A take of another kind is
    more likely made from the slot's file than meant to replace it.
    """
    path = take_keys.claimed_path(root, state, slot)
    if path is None or never_captured(path) or clashes.is_held(state, path):
        return None
    stem, number, ext = split_name(path)
    was_placed = slot.stem == f"{ASSETS}/{slot.name}" and slot.versions[0].origin == "put"
    if not was_placed or slot.removed or number or stem == slot.stem:
        return None
    is_free = folded(path) not in state.slot_at and not slot_fault(slot.name, stem, ext)
    fits = is_free and not clashes.move_fault(state, Moved(slot.name, slot.name, stem))
    return path if fits and kind_of(ext) == kind_of(slot.current.ext) else None


def check_move(txn: Transaction, move: Moved, leaving: Container[str] = ()) -> None:
    """Refuse new names that cannot be made, or that hold something other than this slot's bytes.

    Files at the paths in `leaving` are about to go.
    """
    slot, root = txn.state.slots[move.slot], txn.store.root
    for ext in {take.ext for take in slot.versions}:
        if fault := slot_fault(move.name, move.stem, ext):
            raise Rejected(f"the slot name '{move.name}' {fault}")
    claim = take_keys.open_claim(txn.state.foreign.get(move.name))
    if claim and move.name not in txn.state.slots and split_name(claim)[0] != move.stem:
        raise Rejected(f"the manifest has another tool's slot {move.name}; choose another name")
    way = Way(root)
    for old, take in slot.names() if move.stem != slot.stem else ():
        new = with_stem(old, slot.stem, move.stem)
        check_folders(root, [new])
        way.check(new)
        held, is_here = txn.survey.look(new), txn.survey.status(old) is not None
        if held is None or new in leaving:
            continue
        is_respelt = is_here and folded(old) == folded(new)
        if is_respelt and os.path.samefile(f"{root}/{old}", f"{root}/{new}"):
            raise Rejected(f"{old} and {new} are one file on this disk; go through another name")
        # A current file that was moved by hand may have been edited since.
        was_moved = old == slot.path and not is_here and not clashes.is_held(txn.state, new)
        if held.digest != take.blake3 and not (was_moved and held.digest):
            if owner := slot_of_path(txn.state, new):
                raise Rejected(
                    f"{new} is in the way, and is the slot {owner.name}'s; choose another name, "
                    "or `ralph-cas rm` that slot first"
                )
            raise Rejected(f"{new} is in the way; move it away, or choose another name")


def rename(txn: Transaction, moves: Sequence[Moved]) -> Work:
    """Emit the moves, and return their work. Its removals are best planned first; see `links`.

    A slot that has one of the new names steps aside if it is removed, or about to move itself.
    """
    state, work = txn.state, Work()
    close_claims(txn)  # While the files are still where the claims say.
    slots = [state.slots[move.slot] for move in moves]
    moving = {id(slot) for slot in slots}
    old_names = [path for slot in slots for path, _ in slot.names()]
    for slot, move in zip(slots, moves, strict=True):
        for rival in clashes.slots_in_the_way(state, slot, move.name, move.stem):
            if rival.removed or id(rival) in moving:
                _step_aside(txn, rival)
        emit_move(txn, Moved(slot.name, move.name, move.stem))
    for slot in slots:
        work.add(move_work(state, slot))
    work.cleared += (path for path in old_names if not clashes.is_held(state, path))
    return work


def _step_aside(txn: Transaction, slot: Slot) -> None:
    was = slot.name
    for count in itertools.count(1):
        mark = "-removed" if count == 1 else f"-removed-{count}"
        move = Moved(was, was + mark, slot.stem + mark)
        if not clashes.slots_in_the_way(txn.state, slot, move.name, move.stem):
            emit_move(txn, move)
            break
    if slot.removed:
        txn.store.warn(f"the removed slot {was} is now called {slot.name}")


def emit_move(txn: Transaction, move: Moved) -> None:
    """Emit one move. Another tool's claim on a file of the slot follows it to the new stem."""
    state, slot = txn.state, txn.state.slots[move.slot]
    claim, old = take_keys.claimed_path(txn.store.root, state, slot), slot.stem
    txn.emit(move)
    txn.vacated.update(old_files(slot))
    if claim and split_name(claim)[0] == old:
        entry = foreign_part(state.foreign[move.name]) | {"path": with_stem(claim, old, move.stem)}
        txn.emit(ForeignKeys(state.summary.foreign_top, {move.name: entry}))


def move_work(state: State, slot: Slot) -> Work:
    """For a renamed slot: its new names are made, and each old one that holds a version goes."""
    work = slot_work(slot)
    work.leftovers += (each for each in old_files(slot) if not clashes.is_held(state, each[0]))
    return work


def old_files(slot: Slot) -> Iterator[tuple[str, str]]:
    """Each path that a slot gave up when it was last renamed, and a digest that may be there."""
    stems = (stem for stem in stems_just_left(slot) if stem != slot.stem)
    for stem, take in itertools.product(stems, slot.versions):
        yield from ((path, take.blake3) for path in paths_of(slot, take, stem))
