"""Who holds each working path, and what stands in the way of a new one.

A path has at most one holder: a slot, a log or a tracked file that is not deleted. No held path is
also the folder of another, since no disk could have both.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from .names import folded, split_name
from .records import Added, Archived, Event, FileChanged, Moved, Promoted, Sealed
from .renames import with_stem
from .state import Slot, State

Kind = Literal["slot", "log", "tracked"]


class Holder(NamedTuple):
    kind: Kind
    name: str  # A log or a tracked file is named by its path.
    path: str

    def __str__(self) -> str:
        return f"the {'tracked file' if self.kind == 'tracked' else self.kind} {self.name}"


def wanted_by(state: State, event: Event) -> list[Holder]:
    """The paths that an event gives to a holder which does not have them yet."""
    wanted = _named_by(state, event)
    if slot := revived_by(state, event):
        wanted += (Holder("slot", slot.name, path) for path, _ in slot.archives())
    return wanted


def revived_by(state: State, event: Event) -> Slot | None:
    """The removed slot that an event brings back."""
    slot = state.slots.get(event.slot) if isinstance(event, Added | Promoted) else None
    return slot if slot and slot.removed else None


def is_held(state: State, path: str) -> bool:
    return any(_holders(state, path))


def slots_in_the_way(state: State, slot: Slot, name: str, stem: str) -> list[Slot]:
    """The other slots, removed ones too, that have this name or a current name at this stem."""
    names = [name, folded(name), state.spelling.get(folded(name))]
    names += (state.slot_at.get(folded(stem + take.ext)) for take in slot.versions)
    others = (each for each in dict.fromkeys(names) if each and each != slot.name)
    return [state.slots[each] for each in others if each in state.slots]


def move_fault(state: State, move: Moved) -> str | None:
    """Why a slot cannot be renamed so, if it cannot. A tracked file can give way."""
    for other in slots_in_the_way(state, state.slots[move.slot], move.name, move.stem):
        return f"there is a slot {other.name} already, at {other.path}"
    for wanted in _named_by(state, move):
        for rival in rivals(state, wanted):
            if rival.kind != "tracked":
                return describe(wanted, rival)
    return None


def _named_by(state: State, event: Event) -> list[Holder]:
    match event:
        case FileChanged(path=path):
            tracked = state.files.get(path)
            return [Holder("tracked", path, path)] if not tracked or tracked.deleted else []
        case Added(slot=name, take=take) if not take.purged:
            slot, path = state.slots.get(name), event.stem + take.ext
            has_it = event.vacant or (slot and slot.named(path))
            paths = (take.file, None if has_it else path)
            return [Holder("slot", name, each) for each in paths if each]
        case Archived() if not state.slots[event.slot].removed:
            return [Holder("slot", event.slot, event.file)]
        case Promoted():
            slot = state.slots[event.slot]
            ext = slot.versions[slot.position(event.version)].ext
            return [Holder("slot", slot.name, slot.stem + ext)]
        case Moved():
            slot = state.slots[event.slot]
            moved = (with_stem(path, slot.stem, event.stem) for path, _ in slot.names())
            return [Holder("slot", slot.name, path) for path in moved]
        case Sealed(path=path) if path not in state.summary.logs:
            return [Holder("log", path, path)]
    return []


def rivals(state: State, wanted: Holder) -> list[Holder]:
    """The holders of the same path, of a folder above it, and of paths below it."""
    path = wanted.path
    found = [each for each in _holders(state, path) if each[:2] != wanted[:2]]
    if wanted.kind == "slot" and not found:
        # A slot also keeps the names that it has left, since a promotion may go back to them.
        stem, _, ext = split_name(path)
        owner = state.slot_at.get(folded(stem + ext), wanted.name)
        if owner != wanted.name:
            found.append(Holder("slot", owner, path))
    if path in state.folders:
        found += (each for each in _all_holders(state) if each.path.startswith(f"{path}/"))
    while (path := path.rpartition("/")[0]) and path not in state.folders:
        found += _holders(state, path)
    return found


def describe(wanted: Holder, rival: Holder) -> str:
    if wanted.path == rival.path:
        return f"{wanted.path} belongs to {rival}"
    shorter = min(wanted.path, rival.path, key=len)
    return f"{shorter} would be both a file and a folder, as {rival} has {rival.path}"


def enter(state: State, path: str) -> None:
    """Count a newly held path in its folder. A folder that was empty counts in its own parent."""
    while path := path.rpartition("/")[0]:
        count = state.folders[path] = state.folders.get(path, 0) + 1
        if count > 1:
            break


def leave(state: State, path: str) -> None:
    while path := path.rpartition("/")[0]:
        state.folders[path] -= 1
        if state.folders[path]:
            break
        del state.folders[path]


def _holders(state: State, path: str) -> Iterator[Holder]:
    if path in state.summary.logs:
        yield Holder("log", path, path)
    if (tracked := state.files.get(path)) and not tracked.deleted:
        yield Holder("tracked", path, path)
    stem, _, ext = split_name(path)
    name = state.slot_at.get(folded(stem + ext))
    if name and state.slots[name].named(path):
        yield Holder("slot", name, path)


def _all_holders(state: State) -> Iterator[Holder]:
    yield from (Holder("log", path, path) for path in state.summary.logs)
    yield from (Holder("tracked", p, p) for p, kept in state.files.items() if not kept.deleted)
    for slot in state.slots.values():
        yield from (Holder("slot", slot.name, path) for path, _ in slot.names())
