"""Folding commits into a state."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from . import records as event
from .modes import narrowed
from .names import folded
from .records import Commit, Event
from .state import Blob, Log, ManifestMark, Rescue, Series, Slot, State, Tracked

_SHOWN_IN_MANIFEST = (
    event.Added,
    event.Archived,
    event.Promoted,
    event.Tagged,
    event.ForeignKeys,
    event.Purged,
)


def fold(commits: Iterable[tuple[str, Commit]], state: State | None = None) -> State:
    state = state or State()
    for head, commit in commits:
        for each in commit.events:
            apply(state, each, commit.time)
        close(state, head, commit)
    return state


def close(state: State, head: str, commit: Commit) -> None:
    """End a commit whose events have been applied."""
    summary = state.summary
    summary.head = head
    if moves_manifest(state, commit.op, commit.events):
        logs = {path: (log.length, log.chain) for path, log in summary.logs.items()}
        summary.mark = ManifestMark(head, logs)


def moves_manifest(state: State, op: str, events: list[Event]) -> bool:
    # With no slots there is no manifest: a new file would look like progress to an agent's loop.
    if not (state.summary.slot_count or state.summary.mark):
        return any(isinstance(each, event.ForeignKeys) for each in events)
    shown = (
        _SHOWN_IN_MANIFEST if op == "log" else (*_SHOWN_IN_MANIFEST, event.Sealed, event.Accepted)
    )
    return any(isinstance(each, shown) for each in events)


def apply(state: State, each: Event, time: str) -> None:
    summary = state.summary
    match each:
        case event.Added():
            _add_version(state, each)
        case event.Archived():
            _amend(state.slots[each.slot], each.version, file=each.file)
        case event.Sealed():
            _seal(state, each)
        case event.FileChanged():
            tracked = state.files.setdefault(each.path, Tracked(name=each.path))
            tracked.versions.append(each.take)
            tracked.deleted = False
            state.objects.setdefault(each.take.blake3, Blob(each.take.size))
        case event.FileDeleted():
            state.files[each.path].deleted = True
        case event.Promoted():
            slot = state.slots[each.slot]
            slot.promoted, slot.vacant = each.version, False
        case event.Tagged():
            tags = (state.files if each.tracked else state.slots)[each.name].tags
            if each.version is None:
                del tags[each.tag]
            else:
                tags[each.tag] = each.version
        case event.Narrowed():
            _narrow(state, each)
        case event.Rescued():
            state.rescued[each.blake3] = Rescue(each.blake3, each.size, each.path, time)
            state.objects.setdefault(each.blake3, Blob(each.size))
        case event.Breached():
            summary.logs[each.path].breach = each
        case event.Mended():
            summary.logs[each.path].breach = None
        case event.Accepted():
            summary.logs[each.path] = Log()
        case event.ForeignKeys():
            _keep_foreign(state, each)
        case event.Purged():
            _purge(state, each)
        case event.Configured():
            summary.config = each
        case event.Started():
            summary.started = each


def _add_version(state: State, added: event.Added) -> None:
    name, take = added.slot, added.take
    slot = state.slots.get(name)
    if slot is None:
        order = state.summary.slot_count
        slot = state.slots[name] = Slot(name=name, kind=added.kind, stem=added.stem, order=order)
        state.summary.slot_count += 1
        if (plain := folded(name)) != name:
            state.spelling[plain] = name
    slot.versions.append(take)
    slot.kind, slot.promoted, slot.vacant = added.kind, None, added.vacant
    state.slot_at.setdefault(folded(slot.stem + take.ext), name)
    if not take.purged:
        blob = state.objects.setdefault(take.blake3, Blob(take.size))
        blob.slot = blob.slot or name


def _amend(series: Series, number: int, **changes: Any) -> None:
    at = series.position(number)
    series.versions[at] = replace(series.versions[at], **changes)


def _narrow(state: State, change: event.Narrowed) -> None:
    series: Series = (state.files if change.tracked else state.slots)[change.name]
    digests = set(change.digests)
    for at, take in enumerate(series.versions):
        if take.blake3 in digests:
            series.versions[at] = replace(take, mode=narrowed(take.mode, change.mode))


def _seal(state: State, seal: event.Sealed) -> None:
    log = state.summary.logs.setdefault(seal.path, Log())
    if seal.offset == log.length:
        log.chain_before = log.chain
    log.length, log.chain = seal.offset + seal.length, seal.chain
    if seal.text is None:
        state.objects.setdefault(seal.blake3, Blob(seal.length)).sealed = True


def _keep_foreign(state: State, keys: event.ForeignKeys) -> None:
    state.summary.foreign_top = keys.top
    for name, entry in keys.slots.items():
        if entry is None:
            state.foreign.pop(name, None)
        else:
            state.foreign[name] = entry
            state.summary.absolute_paths |= isinstance(entry, dict) and "path" in entry


def _purge(state: State, purge: event.Purged) -> None:
    for name, number in purge.versions:
        _amend(state.slots[name], number, purged=True)
    for path, number in purge.files:
        _amend(state.files[path], number, purged=True)
    for digest in purge.rescued:
        del state.rescued[digest]
    for digest in purge.freed:
        del state.objects[digest]
    for digest, heir in purge.heirs.items():
        state.objects[digest].slot = heir
