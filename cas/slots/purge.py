"""Removing versions and their bytes for good, at the user's word."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.errors import Rejected
from ..model.names import is_digest
from ..model.purging import is_current, purge_event, untagging
from ..model.records import Noted, Purged, Version
from ..model.refs import all_series, label
from ..model.state import Series, Slot, State
from ..model.steps import present
from ..reconcile.converge import Work, converge, purge_work
from ..reconcile.writer import transaction
from ..store import history, shelter
from ..store.handle import Store
from ..store.layout import object_path
from ..store.meter import Meter
from ..store.survey import Survey
from ..store.vault import Vault
from ..store.vault.costs import growth_from_erasing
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
    # Measured once it is done. Before that it is an estimate, if deltas must be encoded afresh.
    freed_disk_bytes: int = 0
    passed_over: list[str] = []  # What a selection left, each with the reason.
    shelters: list[str] = []  # Those that no project follows any more, which keep their bytes.


class Choice(Struct):
    versions: list[tuple[Series, Version]] = []
    rescued: list[str] = []  # Also sealed lines that their log has given up.
    lost: set[str] = set()  # Being current or tagged does not protect bytes that are gone.
    unrecorded: dict[str, int] = {}  # The sizes of content that no record names, by digest.
    passed_over: list[str] = []


def purge(store: Store, choose: Callable[[State], Choice], *, yes: bool) -> Purge:
    if not yes:
        state = history.read_state(store)
        listed, event = plan(state, choice := choose(state))
        freed = disk_to_free(store, state, choice, event).total()
        return replace(listed, freed_disk_bytes=max(freed, 0), shelters=_keeping(store, event))
    with transaction(store, operations.PURGE) as txn:
        listed, event = plan(txn.state, choice := choose(txn.state))
        for untagged in untagging(choice.versions):
            txn.emit(untagged)
        names = [take.file for _, take in choice.versions if take.file]
        names += (path for slot in _slots_touched(txn.state, event) for path, _ in slot.names())
        in_use = [_disk_in_use(store, names)] if listed.items else [0]
        if choice.unrecorded:
            txn.emit(Noted("unrecorded-purge", {"freed": sorted(choice.unrecorded)}))
            converge(txn, Work(purged=set(choice.unrecorded)))
        elif listed.items:
            txn.emit(event)
            converge(txn, purge_work(txn.state, event))

        def measure() -> bool:
            """Under the lock, so that no other writer's work is counted."""
            in_use.append(_disk_in_use(store, names))
            return True

        txn.afterwards += [measure] if listed.items else []
    freed = max(in_use[0] - in_use[-1], 0)
    return replace(listed, done=True, freed_disk_bytes=freed, shelters=_keeping(store, event))


def _keeping(store: Store, event: Purged) -> list[str]:
    others = shelter.out_of_reach(store.root) if event.freed else ()
    return [each for each in others if any(map(shelter.as_vault(each).has, event.freed))]


def disk_to_free(store: Store, state: State, choice: Choice, event: Purged) -> Counter[str]:
    """The bytes on disk that a purge would free, by slot or file, and under "" for the rest."""
    freed = {*event.freed, *choice.unrecorded}
    # An object that passes to another slot is replaced by a link to that slot's own copy.
    leaving = freed | event.heirs.keys()
    meter, chosen = Meter(store.root), set(event.versions)
    # An inode that keeps another name frees nothing.
    for slot in _slots_touched(state, event):
        meter.of(path for path, take in slot.names() if (slot.name, take.version) not in chosen)
    meter.of(object_path(take.blake3) for _, take in choice.versions if take.blake3 not in leaving)
    sizes: Counter[str] = Counter()
    for series, take in choice.versions:
        name = series.file_of(take) if isinstance(series, Slot) else None
        sizes[series.name] += meter.of(filter(None, (name, object_path(take.blake3))))
        sizes[series.name] += meter.of_stored(freed & {take.blake3})
    sizes[""] = meter.of(map(object_path, freed)) + meter.of_stored(freed)
    sizes[""] -= growth_from_erasing(meter.vault, state, freed)
    return sizes


def _slots_touched(state: State, event: Purged) -> list[Slot]:
    names = {name for name, _ in event.versions}.union(filter(None, event.heirs.values()))
    return [state.slots[name] for name in names]


def _disk_in_use(store: Store, names: list[str]) -> int:
    meter = Meter(store.root)
    return meter.of(names) + meter.of_tree(store.layout.objects) + meter.of_vault_files()


def unrecorded_content(store: Store, state: State) -> dict[str, int]:
    """What a command stored before it was stopped short of its commit, with the sizes.

    Content that the manifest lists did have a record once, and is left out.
    """
    from ..reconcile.manifest_file import ManifestFile
    from ..reconcile.manifest_import import listed_slots

    vault = Vault.of(store.root)
    sizes = {d: vault.size_of(d) or 0 for d in vault.digests() if d not in state.objects}
    for folder, _, names in os.walk(store.layout.objects):
        for name in names:
            if is_digest(digest := folder[-2:] + name) and digest not in state.objects:
                sizes.setdefault(digest, os.lstat(f"{folder}/{name}").st_size)
    slots = listed_slots(ManifestFile(store.root, state))
    listed = {row.blake3 for _, entry in slots for row in entry.versions if not row.purged}
    return {digest: size for digest, size in sizes.items() if digest not in listed}


def by_refs(store: Store, refs: Sequence[str], state: State) -> Choice:
    """A hash means every version and rescue with those bytes."""
    choice = Choice()
    hashes: dict[str, str] = {}
    survey = Survey(store.root)
    for ref in refs:
        target = find_to_change(store, state, ref, survey)
        if target.series and present(target.series) is None and not target.exact:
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


def reason_to_keep(series: Series, take: Version) -> str | None:
    if is_current(series, take):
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
        *(Doomed(d[:16], d, size, None) for d, size in choice.unrecorded.items()),
    ]
    assert state.summary.config
    remotes = list(state.summary.config.settings.remotes)
    freed = sum(state.objects[d].size for d in event.freed) + sum(choice.unrecorded.values())
    return Purge(False, items, freed, remotes, 0, [*dict.fromkeys(choice.passed_over)]), event
