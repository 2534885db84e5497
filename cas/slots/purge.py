"""The only way that bytes leave the store."""

from collections.abc import Callable, Sequence
from typing import cast

from msgspec import Struct

from ..model import operations
from ..model.errors import Rejected
from ..model.purging import purge_event
from ..model.records import Purged, Tagged, Version
from ..model.refs import all_series, label
from ..model.state import Series, Slot, State, Tracked
from ..reconcile.converge import converge, purge_work
from ..reconcile.writer import transaction
from ..store import history
from ..store.handle import Store
from ..store.survey import Survey
from ..store.vault import Vault
from .numbers import find_to_change


class Doomed(Struct, frozen=True):
    ref: str
    blake3: str
    size: int
    stays_for: str | None  # What still needs these bytes, if anything does.
    copy_of_log: str | None = None  # That log's sealed lines stay, whatever happens to the copy.


class Purge(Struct, frozen=True):
    done: bool  # False where this only lists what would go.
    items: list[Doomed]
    freed_bytes: int  # Content that leaves, counted once however many copies it had.
    remotes: list[str]  # These keep their bytes.


class Choice(Struct):
    versions: list[tuple[Series, Version]] = []
    rescued: list[str] = []  # Also sealed lines that their log has given up.
    lost: set[str] = set()  # Being current or tagged does not protect bytes that are gone.


def purge(store: Store, choose: Callable[[State], Choice], *, yes: bool) -> Purge:
    if not yes:
        state = history.read_state(store)
        return plan(state, choose(state))[0]
    with transaction(store, operations.PURGE) as txn:
        listed, event = plan(txn.state, choice := choose(txn.state))
        for series, take in choice.versions:
            for tag in [tag for tag, number in series.tags.items() if number == take.version]:
                txn.emit(Tagged(series.name, tag, None, isinstance(series, Tracked)))
        if listed.items:
            txn.emit(event)
            converge(txn, purge_work(txn.state, event))
    return Purge(True, listed.items, listed.freed_bytes, listed.remotes)


def by_refs(store: Store, refs: Sequence[str], state: State) -> Choice:
    """A hash means every version and rescue with those bytes."""
    choice = Choice()
    hashes: dict[str, str] = {}
    survey = Survey(store.root)
    for ref in refs:
        target = find_to_change(store, state, ref, survey)
        if target.series and is_gone(target.series) and not target.exact:
            takes = [take for take in target.series.versions if not take.purged]
            choice.versions += [(target.series, take) for take in takes]
        elif target.series and target.take:
            if target.take.purged:
                raise Rejected(f"{target.label} was purged already")
            choice.versions.append((target.series, target.take))
        else:
            hashes[target.blake3] = ref
    everything = ((s, take) for s in all_series(state) for take in s.versions) if hashes else ()
    held = [(s, take) for s, take in everything if take.blake3 in hashes and not take.purged]
    choice.versions += held
    versioned = {take.blake3 for _, take in held}
    for digest, ref in hashes.items():
        is_unused = digest not in versioned and digest not in state.rescued
        if is_unused and state.objects[digest].sealed:
            raise Rejected(f"{ref} is part of a sealed log, which is never purged")
        if is_unused or digest in state.rescued:
            choice.rescued.append(digest)
    protected = {take.blake3 for series, take in choice.versions if reason_to_keep(series, take)}
    choice.lost = {each for each in protected if not Vault(survey).has_good_copy(state, each)}
    return choice


def is_gone(series: Series) -> bool:
    """Whether this is a deleted file or a removed slot, of which no version is current."""
    return series.removed if isinstance(series, Slot) else cast(Tracked, series).deleted


def reason_to_keep(series: Series, take: Version) -> str | None:
    if take.version == series.current.version and not is_gone(series):
        return "is the current version"
    tags = [tag for tag, number in series.tags.items() if number == take.version]
    return f"is tagged {', '.join(tags)}" if tags else None


def plan(state: State, choice: Choice) -> tuple[Purge, Purged]:
    chosen = {(id(series), take.version): (series, take) for series, take in choice.versions}
    rescued = list(dict.fromkeys(choice.rescued))
    for series, take in chosen.values():
        if (reason := reason_to_keep(series, take)) and take.blake3 not in choice.lost:
            raise Rejected(f"{label(series, take)} {reason}, so nothing was purged")
    event, needs = purge_event(state, chosen.values(), rescued)

    def doomed(ref: str, digest: str, path: str) -> Doomed:
        log = path if path in state.summary.logs else None
        return Doomed(ref, digest, state.objects[digest].size, needs.get(digest), log)

    items = [
        *(
            doomed(label(series, take), take.blake3, series.name)
            for series, take in chosen.values()
        ),
        *(doomed(d[:16], d, state.rescued[d].path if d in state.rescued else "") for d in rescued),
    ]
    assert state.summary.config
    remotes = list(state.summary.config.settings.remotes)
    return Purge(False, items, sum(state.objects[d].size for d in event.freed), remotes), event
