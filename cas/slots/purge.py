"""The only way that bytes leave the store."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from ..model.errors import Rejected
from ..model.records import Purged, Version
from ..model.refs import all_series, label
from ..model.state import Series, Slot, State, Tracked
from ..reconcile.erasing import erase
from ..reconcile.writer import transaction
from ..store import history
from ..store.handle import Store
from ..store.survey import Survey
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
    rescued: list[str] = []


def purge(store: Store, choose: Callable[[State], Choice], *, yes: bool) -> Purge:
    if not yes:
        state = history.read_state(store)
        return plan(state, choose(state))[0]
    with transaction(store, "purge") as txn:
        listed, event = plan(txn.state, choose(txn.state))
        if listed.items:
            txn.emit(event)
            erase(txn, event)
    return Purge(True, listed.items, listed.freed_bytes, listed.remotes)


def by_refs(store: Store, refs: Sequence[str], state: State) -> Choice:
    """A hash means every version and rescue with those bytes."""
    choice = Choice()
    hashes: dict[str, str] = {}
    survey = Survey(store.root)
    for ref in refs:
        target = find_to_change(store, state, ref, survey)
        if isinstance(target.series, Tracked) and target.series.deleted and not target.exact:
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
    choice.rescued += [digest for digest in hashes if digest in state.rescued]
    if sealed := hashes.keys() - {take.blake3 for _, take in held} - set(choice.rescued):
        raise Rejected(f"{hashes[min(sealed)]} is part of a sealed log, which is never purged")
    return choice


def reason_to_keep(series: Series, take: Version) -> str | None:
    is_gone = isinstance(series, Tracked) and series.deleted
    if take.version == series.current.version and not is_gone:
        return "is the current version"
    tags = [tag for tag, number in series.tags.items() if number == take.version]
    return f"is tagged {', '.join(tags)}" if tags else None


def plan(state: State, choice: Choice) -> tuple[Purge, Purged]:
    chosen = {(id(series), take.version): (series, take) for series, take in choice.versions}
    rescued = list(dict.fromkeys(choice.rescued))
    for series, take in chosen.values():
        if reason := reason_to_keep(series, take):
            raise Rejected(f"{label(series, take)} {reason}, so nothing was purged")
    digests = {take.blake3 for _, take in chosen.values()} | set(rescued)
    needs = {digest: "a sealed log" for digest in digests if state.objects[digest].sealed}
    needs |= {d: "rescued bytes" for d in digests.difference(rescued) if d in state.rescued}
    users: dict[str, list[str]] = {}
    for series in all_series(state):
        for take in series.versions:
            if (
                take.blake3 in digests
                and not take.purged
                and (id(series), take.version) not in chosen
            ):
                needs.setdefault(take.blake3, label(series, take))
                if isinstance(series, Slot):
                    users.setdefault(take.blake3, []).append(series.name)
    freed = sorted(digests - needs.keys())
    heirs = {
        digest: next(iter(users.get(digest, ())), None)
        for digest in sorted(needs)
        if (owner := state.objects[digest].slot) and owner not in users.get(digest, ())
    }

    def doomed(ref: str, digest: str, path: str) -> Doomed:
        log = path if path in state.summary.logs else None
        return Doomed(ref, digest, state.objects[digest].size, needs.get(digest), log)

    items = [
        *(
            doomed(label(series, take), take.blake3, series.name)
            for series, take in chosen.values()
        ),
        *(doomed(digest[:16], digest, state.rescued[digest].path) for digest in rescued),
    ]
    assert state.summary.config
    remotes = list(state.summary.config.settings.remotes)
    listed = Purge(False, items, sum(state.objects[digest].size for digest in freed), remotes)
    pairs = chosen.values()
    return listed, Purged(_numbers(pairs, Slot), _numbers(pairs, Tracked), rescued, freed, heirs)


def _numbers(pairs: Iterable[tuple[Series, Version]], kind: type[Series]) -> list[tuple[str, int]]:
    return [(series.name, take.version) for series, take in pairs if isinstance(series, kind)]
