"""The working files that a state calls for."""

from collections.abc import Iterator

from msgspec import Struct

from .records import Version
from .state import Slot, State


class Wanted(Struct, frozen=True, gc=False):
    """A version that a path should hold. `slot` is None for a tracked file."""

    take: Version
    slot: Slot | None


def wanted_files(state: State) -> dict[str, Wanted]:
    """Each slot's names and each tracked file that is not deleted. Logs are in `state.summary`."""
    wanted = {
        path: Wanted(tracked.current, None)
        for path, tracked in state.files.items()
        if not tracked.deleted
    }
    for slot in state.slots.values():
        for path, take in slot.names():
            wanted[path] = Wanted(take, slot)
    return wanted


def former_names(slot: Slot) -> Iterator[tuple[str, str]]:
    """Each current name that the slot had with another extension, and a digest that was there."""
    ext = None if slot.vacant else slot.current.ext
    return ((slot.stem + take.ext, take.blake3) for take in slot.versions if take.ext != ext)
