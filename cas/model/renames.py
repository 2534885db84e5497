"""Following a slot from a name or a path that it had to those that it has now.

Log lines and steps are never edited, so they call a slot what it was called when they were written.
A name that one slot has left may be given to another, and then the time tells the two apart.
Where two copies used a name at once, their join has credited each entry to its slot.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter

from .names import split_name
from .records import Version
from .state import Former, Slot, State

_Holders = dict[str, list[tuple[Former, Slot]]]


def with_stem(path: str, old: str, new: str) -> str:
    """One of a slot's names, as it is under another stem."""
    return new + path.removeprefix(old)


def paths_of(slot: Slot, take: Version, stem: str) -> Iterator[str]:
    """Where a version may be while its slot has this stem: at the current name, or its own."""
    yield stem + take.ext
    if take.file:
        yield with_stem(take.file, slot.stem, stem)


def stems_just_left(slot: Slot) -> list[str]:
    """Those that the slot gave up in the last commit that renamed it."""
    return [each.stem for each in slot.former if each.until == slot.former[-1].until]


class Renames:
    """A `time` is when the name was used. Without one, the slot that has it now is meant."""

    def __init__(self, state: State) -> None:
        self._state = state
        slots = state.slots.values() if state.summary.has_moves else ()
        self._left = [(former, slot) for slot in slots for former in slot.former]
        self._left.sort(key=lambda pair: pair[0].until)
        self._by_name = self._by(attrgetter("name"))
        self._by_stem = self._by(attrgetter("stem"))
        self._stems = {slot.stem for slot in slots}
        self._credited: dict[tuple[str, str | None], Slot] = {
            (called, time): slot
            for slot in slots
            for credit in slot.credited
            for called in (credit.name, credit.stem)
            for time in credit.times
        }

    def __bool__(self) -> bool:
        return bool(self._left or self._credited)

    def name(self, name: str, time: str | None = None) -> str:
        if slot := self._credited.get((name, time)):
            return slot.name
        holders = self._by_name.get(name)
        slot = _holder(holders, time, name in self._state.slots) if holders else None
        return slot.name if slot else name

    def name_of_take(self, name: str, time: str | None, digest: str | None) -> str:
        """The same for an entry that may give its take's hash, which tells more than its time.

        Two copies may have used one name for two slots at once, before they were joined.
        """
        now = self.name(name, time)
        named, owners = self._state.slots.get(now), self._owners.get(digest or "", {})
        if len(owners) != 1:
            return now
        (owner,) = owners.values()
        return owner.name if owner.former or (named and named.former) else now

    @cached_property
    def _owners(self) -> dict[str, dict[str, Slot]]:
        found: dict[str, dict[str, Slot]] = {}
        for slot in self._state.slots.values():
            for take in slot.versions:
                found.setdefault(take.blake3, {})[slot.name] = slot
        return found

    def path(self, path: str, time: str | None = None) -> str:
        stem, _, ext = split_name(path)
        if slot := self._credited.get((stem, time)):
            return with_stem(path, stem, slot.stem)
        holders = self._by_stem.get(stem, [])
        holders = [pair for pair in holders if any(t.ext == ext for t in pair[1].versions)]
        is_in_use = bool(holders) and (stem in self._stems or path in self._state.files)
        slot = _holder(holders, time, is_in_use) if holders else None
        return with_stem(path, stem, slot.stem) if slot else path

    def _by(self, key: Callable[[Former], str]) -> _Holders:
        found: _Holders = {}
        for pair in self._left:
            found.setdefault(key(pair[0]), []).append(pair)
        return found


def _holder(holders: list[tuple[Former, Slot]], time: str | None, is_in_use: bool) -> Slot | None:
    """The slot that had a former name at that time.

    Where none had and the name is free, its last holder is meant, since another copy of the project
    may go on using a name after it was given up here.
    """
    then = (slot for former, slot in holders if time is not None and time < former.until)
    return next(then, None if is_in_use else holders[-1][1])
