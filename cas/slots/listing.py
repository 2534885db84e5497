"""What the store holds."""

from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from ..model.refs import all_series
from ..model.state import Rescue, Series, Slot, State, Tracked
from ..store import history
from ..store.handle import Store
from ..store.private import PrivateHistory


class Item(Struct, frozen=True):
    """A slot or a tracked file, by its current version."""

    name: str
    type: str
    kind: str | None
    version: int
    versions: int
    blake3: str
    size: int
    file: str | None
    created: str
    tags: dict[str, int]


def ls(store: Store, pattern: str | None, *, removed: bool) -> list[Item]:
    """With `removed`, the removed slots, which are otherwise left out."""
    public, private = _states(store)
    found = [_item(s) for s in all_series(public) if removed == (isinstance(s, Slot) and s.removed)]
    # A private file's digest is not given, since it could be used to test a guess at a secret.
    for series in () if removed else all_series(private):
        found.append(replace(_item(series), type="private", blake3=""))
    return sorted((i for i in found if _matches(pattern, i.name, i.file)), key=lambda i: i.name)


def rescued(store: Store, pattern: str | None) -> list[Rescue]:
    every = (each for state in _states(store) for each in state.rescued.values())
    found = (each for each in every if _matches(pattern, each.path))
    return sorted(found, key=lambda each: (each.time, each.path))


def _states(store: Store) -> tuple[State, State]:
    return history.read_state(store), PrivateHistory(store.root).state


def _item(series: Series) -> Item:
    take = series.current
    file: str | None
    if isinstance(series, Slot):
        type_, kind, file = "slot", series.kind, take.file if series.vacant else series.path
        file = None if series.removed else file
    else:
        deleted = isinstance(series, Tracked) and series.deleted
        type_, kind, file = "tracked", None, None if deleted else series.name
    count = sum(not each.purged for each in series.versions)
    return Item(
        series.name,
        type_,
        kind,
        take.version,
        count,
        take.blake3,
        take.size,
        file,
        take.created,
        series.tags,
    )


def _matches(pattern: str | None, *names: str | None) -> bool:
    """A pattern matches a whole name, its last part, or a folder that it is in."""
    if pattern is None:
        return True
    return any(
        name == pattern
        or name.startswith(pattern.rstrip("/") + "/")
        or fnmatchcase(name, pattern)
        or fnmatchcase(name.rpartition("/")[2], pattern)
        for name in names
        if name
    )
