"""The takes that were not chosen, which a bulk purge may take."""

from ..model.state import State
from ..slots.purge import Choice
from ..store.handle import Store


def rejected(store: Store, before: str | None, state: State) -> Choice:
    """Spares bytes that are current or tagged, and those that a current version was made from."""
    from .lineage import inputs_of_current  # A purge by name has no use for the catalog.

    spared = inputs_of_current(store, state)
    choice = Choice()
    for slot in state.slots.values():
        tagged = (slot.find(number) for number in slot.tags.values())
        kept = {slot.current.blake3, *(take.blake3 for take in tagged if take)}
        choice.versions += [
            (slot, take)
            for take in slot.versions
            if not (take.purged or take.blake3 in kept or take.blake3 in spared)
            if before is None or take.created < before
        ]
    return choice
