"""The work that follows from removing a slot, for the command and for recovery."""

from ..model.clashes import is_held
from ..model.state import Slot, State
from .converge import Work, slot_work


def removal_work(state: State, slot: Slot) -> Work:
    """Its objects stay. Each name that holds one of its versions goes, unless it is another's."""
    work = slot_work(slot)
    for take in slot.versions:
        paths = filter(None, (take.file, slot.stem + take.ext))
        work.leftovers += ((path, take.blake3) for path in paths if not is_held(state, path))
    return work
