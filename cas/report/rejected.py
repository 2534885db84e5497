"""Choosing what `purge` deletes: the versions named, or all takes that were rejected."""

from datetime import datetime
from functools import partial

from ..model.errors import Rejected
from ..model.state import State
from ..model.times import format_time
from ..slots.purge import Choice, Purge, by_refs, purge
from ..store.handle import Store


def purge_named_or_rejected(
    store: Store, refs: list[str], rejected: bool, older_than: datetime | None, *, yes: bool
) -> Purge:
    if bool(refs) == rejected or (older_than is not None and not rejected):
        raise Rejected("name what to purge, or choose --rejected, with --older-than if wanted")
    if refs:
        return purge(store, partial(by_refs, store, refs), yes=yes)
    before = None if older_than is None else format_time(older_than)
    return purge(store, partial(rejected_takes, store, before), yes=yes)


def rejected_takes(store: Store, before: str | None, state: State) -> Choice:
    """The takes made before `before` whose bytes are not current, tagged or in use as inputs."""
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
            take = line.by_number[version.version]
            made = take.since if take.version.version == version.version else version.created
            if before is None or made < before:
                choice.versions.append((slot, version))
    return choice
