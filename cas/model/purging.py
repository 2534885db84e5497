"""What a purge of some versions and rescues frees, given everything else that needs their bytes."""

from collections.abc import Collection

from .records import Purged, Tagged, Version
from .refs import all_series, label
from .state import Series, Slot, State, Tracked
from .steps import present

Chosen = Collection[tuple[Series, Version]]


def purge_event(
    state: State, versions: Chosen, digests: Collection[str]
) -> tuple[Purged, dict[str, str]]:
    """The event that drops these versions, and the rescues or unused content with these digests.

    Also returns, for each digest that must stay, what still needs it.
    """
    going = {(id(series), take.version) for series, take in versions}
    touched = {take.blake3 for _, take in versions}.union(digests)
    needs = {digest: "a sealed log" for digest in touched if state.objects[digest].sealed}
    needs |= {d: "rescued bytes" for d in touched.difference(digests) if d in state.rescued}
    slots_using: dict[str, list[str]] = {}
    for series in all_series(state):
        for take in series.versions:
            if take.blake3 in touched and not (take.purged or (id(series), take.version) in going):
                needs.setdefault(take.blake3, label(series, take))
                if isinstance(series, Slot):
                    slots_using.setdefault(take.blake3, []).append(series.name)
    heirs = {
        digest: next(iter(slots_using.get(digest, ())), None)
        for digest in sorted(needs)
        if (owner := state.objects[digest].slot) and owner not in slots_using.get(digest, ())
    }
    event = Purged(
        [(series.name, take.version) for series, take in versions if isinstance(series, Slot)],
        [(series.name, take.version) for series, take in versions if isinstance(series, Tracked)],
        [digest for digest in digests if digest in state.rescued],
        sorted(touched - needs.keys()),
        heirs,
    )
    return event, needs


def is_current(series: Series, take: Version) -> bool:
    """Whether this is the version in use, whose purge would take away a working file."""
    return present(series) is not None and take.version == series.current.version


def untagging(versions: Chosen) -> list[Tagged]:
    """The events that take their tags from versions which are about to be purged."""
    return list(
        dict.fromkeys(
            Tagged(series.name, tag, None, isinstance(series, Tracked))
            for series, take in versions
            for tag, number in series.tags.items()
            if number == take.version
        )
    )
