"""Choosing the takes that were rejected, for `purge` and `du`."""

from ..model.state import State
from ..slots.purge import Choice
from ..store.handle import Store


def rejected_takes(store: Store, before: str | None, state: State) -> Choice:
    """The takes made before `before` whose bytes are not current, tagged or in use as inputs."""
    if not state.summary.slot_count:
        return Choice()
    # A purge by name has no use for the catalog, so it is loaded only here.
    from ..logs.catalog import Catalog
    from .lineage import inputs_in_use

    catalog = Catalog(store, state)
    catalog.finish()
    spared = inputs_in_use(catalog)
    choice = Choice()
    for slot in state.slots.values():
        line = catalog.line_of(slot)
        kept = {slot.current.blake3, *line.kept}
        for version in slot.versions:
            if version.purged or version.blake3 in kept or version.blake3 in spared:
                continue
            if before is None or line.made(version) < before:
                choice.versions.append((slot, version))
    return choice
