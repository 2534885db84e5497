"""Folding commits into a state."""

import sys
from collections.abc import Iterable
from functools import reduce
from itertools import chain, repeat
from operator import or_
from typing import Any, assert_never

from msgspec.structs import replace

from . import clashes, long_text, operations
from . import records as event
from .errors import Rejected
from .modes import narrowed
from .names import folded, split_name
from .records import LOST_RECORDS, Commit, Event
from .renames import with_stem
from .state import Blob, Former, Log, ManifestMark, Rescue, Series, Slot, State, Tracked

_MOST_OVERHEAD_BYTES = 4096  # A stored copy's header, or the rest of its last block.
_SHOWN_IN_MANIFEST = (
    event.Added,
    event.Archived,
    event.Promoted,
    event.Removed,
    event.Moved,
    event.Tagged,
    event.ForeignKeys,
    event.Purged,
    event.Redacted,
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
    summary.commits += 1
    if moves_manifest(state, operations.named(commit.op), commit.events):
        logs = {path: (log.length, log.chain) for path, log in summary.logs.items()}
        summary.mark = ManifestMark(head, logs)


def moves_manifest(state: State, op: operations.Operation, events: list[Event]) -> bool:
    """Whether a commit of these events changes the manifest."""
    # With no slots there is no manifest: a new file would look like progress to an agent's loop.
    if not (state.summary.slot_count or state.summary.mark):
        return any(isinstance(each, event.ForeignKeys) for each in events)
    shown = (
        _SHOWN_IN_MANIFEST
        if op.only_appends
        else (*_SHOWN_IN_MANIFEST, event.Sealed, event.Accepted)
    )
    return any(isinstance(each, shown) for each in events)


def apply(state: State, each: Event, time: str, free: list[clashes.Holder] | None = None) -> None:
    """Change the state by one event.

    A journal of release 0.1.0 may give one path to two holders. A tracked file then gives way,
    while a slot or a log keeps the path, and the newcomer is recorded without it. A caller that has
    found no rival for any of the event's new paths may give those as `free`.
    """
    refused, entered = set(), 0
    for wanted in clashes.wanted_by(state, each) if free is None else free:
        rivals = clashes.rivals(state, wanted) if free is None else ()
        if rivals and any(rival.kind != "tracked" for rival in rivals) and wanted.kind != "log":
            refused.add(wanted.path)
            continue
        for rival in rivals:
            if rival.kind == "tracked":
                _delete(state, rival.path)
        clashes.enter(state, wanted.path)
        entered += 1
    if revived := clashes.revived_by(state, each):
        _revive(revived, refused)
    summary = state.summary
    match each:
        case event.Added():
            _add_version(state, each, time, refused)
        case event.Archived():
            if not refused:
                _amend(slot := state.slots[each.slot], each.version, file=each.file)
                _note_name(slot, each.version, each.file)
        case event.Sealed():
            _seal(state, each)
        case event.FileChanged():
            tracked = state.files.setdefault(each.path, Tracked(name=each.path))
            tracked.versions.append(each.take)
            tracked.deleted = bool(refused)
            tracked.modes |= each.take.mode
            _content(state, each.take.blake3, each.take.size).tracked = True
            summary.tracked_bytes += each.take.size + _MOST_OVERHEAD_BYTES
        case event.FileDeleted():
            _delete(state, each.path)
        case event.Promoted():
            slot = state.slots[each.slot]
            slot.promoted = each.version
            slot.vacant = slot.path in refused
        case event.Removed():
            _remove(state, state.slots[each.slot])
        case event.Moved():
            _move(state, each, time, entered)
        case event.Credited():
            state.slots[each.slot].credited += (each,)
            summary.has_moves = True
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
            _content(state, each.blake3, each.size)
        case event.Breached():
            summary.logs[each.path].breach = each
        case event.Mended():
            summary.logs[each.path].breach = None
        case event.Accepted():
            _give_up_seals(state, summary.logs.setdefault(each.path, Log()), 0)
            summary.logs[each.path] = Log()
        case event.ForeignKeys():
            _keep_foreign(state, each)
        case event.Purged():
            _purge(state, each)
        case event.Redacted():
            _redact(state, each)
        case event.Thinned():
            # After a join or a salvage, it may name content that is no longer recorded.
            for blob in filter(None, map(state.objects.get, each.digests)):
                blob.thinned = not (blob.slot or blob.sealed)
        case event.GitIgnored():
            for ignored in filter(None, map(state.files.get, each.paths)):
                ignored.git_ignored = True
        case event.Configured():
            summary.config = each
        case event.Started():
            summary.started, summary.format = each, each.format
        case event.Upgraded():
            if each.format > event.FORMAT:
                raise too_new(each.format)
            summary.format = each.format
        case event.Noted(subject=subject, data={"spent": dict(spent)}) if subject == LOST_RECORDS:
            for name, number in spent.items():
                if isinstance(number, int) and 0 < number < 1 << 30:
                    summary.spent[name] = max(number, summary.spent.get(name, 0))
        case event.Noted() | event.Repaired():
            pass  # These are for people to read, and change no file.
        case _:
            assert_never(each)
    if isinstance(each, event.Added | event.Archived | event.Promoted):
        state.slots[each.slot].counted += entered


def too_new(found: int) -> Rejected:
    return Rejected(
        f"this store has format {found}, newer than the {event.FORMAT} that this "
        "ralph-cas reads; upgrade ralph-cas"
    )


def _content(state: State, digest: str, size: int) -> Blob:
    """Note recorded content. It is no longer thinned, since whoever recorded it had its bytes."""
    blob = state.objects.setdefault(digest, new := Blob(size, state.summary.commits))
    blob.thinned, blob.repeated = False, blob is not new
    return blob


def _delete(state: State, path: str) -> None:
    if not (tracked := state.files[path]).deleted:
        tracked.deleted = True
        clashes.leave(state, path)


def _remove(state: State, slot: Slot) -> None:
    _uncount(state, slot)
    slot.removed = True


def _uncount(state: State, slot: Slot) -> None:
    for _ in range(slot.counted):
        clashes.leave(state, slot.stem)
    slot.counted = 0


def _move(state: State, move: event.Moved, time: str, entered: int) -> None:
    """All that is kept under the slot's name or stem goes to the new ones."""
    slot = state.slots.pop(old := move.slot)
    _uncount(state, slot)
    for ext in {take.ext for take in slot.versions}:
        if state.slot_at.get(folded(slot.stem + ext)) == old:
            del state.slot_at[folded(slot.stem + ext)]
        state.slot_at[folded(move.stem + ext)] = move.name
    for at, take in enumerate(slot.versions):
        if take.file:
            slot.versions[at] = replace(take, file=with_stem(take.file, slot.stem, move.stem))
        if (blob := state.objects.get(take.blake3)) and blob.slot == old:
            blob.slot = move.name
    if state.spelling.get(folded(old)) == old:
        del state.spelling[folded(old)]
    if (plain := folded(move.name)) != move.name:
        state.spelling[plain] = move.name
    if old in state.foreign:
        state.foreign[move.name] = state.foreign.pop(old)
    if spent := state.summary.spent.get(old):
        state.summary.spent[move.name] = max(spent, state.summary.spent.get(move.name, 0))
    slot.former += (Former(old, slot.stem, time),)
    slot.name, slot.stem, slot.counted = move.name, move.stem, entered
    state.slots[move.name] = slot
    state.summary.has_moves = True


def _revive(slot: Slot, refused: set[str]) -> None:
    slot.removed = False
    for path, take in slot.archives():
        if path in refused:
            _amend(slot, take.version, file=None)


def _add_version(state: State, added: event.Added, time: str, refused: set[str]) -> None:
    name, take = added.slot, added.take
    # Equal texts are shared, which saves a fifth of a take's memory.
    created = time if take.created == time else take.created
    file = None if take.file in refused else take.file
    take = replace(take, created=created, ext=sys.intern(take.ext), file=file)
    slot = state.slots.get(name)
    if slot is None:
        order = state.summary.slot_count
        slot = state.slots[name] = Slot(name=name, kind=added.kind, stem=added.stem, order=order)
        state.summary.slot_count += 1
        if (plain := folded(name)) != name:
            state.spelling[plain] = name
    slot.versions.append(take)
    _note_name(slot, take.version, take.file)
    slot.kind, slot.promoted = added.kind, None
    slot.vacant = added.vacant or take.purged or slot.stem + take.ext in refused
    state.slot_at.setdefault(folded(slot.stem + take.ext), name)
    if not take.purged:
        blob = _content(state, take.blake3, take.size)
        blob.slot = blob.slot or name


def _note_name(slot: Slot, number: int, file: str | None) -> None:
    slot.misnumbered |= file is not None and split_name(file)[1] != number


def _amend(series: Series, number: int, **changes: Any) -> None:
    at = series.position(number)
    series.versions[at] = replace(series.versions[at], **changes)


def _narrow(state: State, change: event.Narrowed) -> None:
    series: Series = (state.files if change.tracked else state.slots)[change.name]
    digests = set(change.digests)
    for at, take in enumerate(series.versions):
        if take.blake3 in digests:
            # A folder that was closed must come back so.
            limits = chain(change.folder_modes, repeat(0o777))
            folders = tuple(was & (next(limits) | 0o700) for was in take.folder_modes)
            mode = narrowed(take.mode, change.mode)
            series.versions[at] = replace(take, mode=mode, folder_modes=folders)
    if isinstance(series, Tracked):
        series.modes = reduce(or_, (take.mode for take in series.versions))


def _seal(state: State, seal: event.Sealed) -> None:
    log = state.summary.logs.setdefault(seal.path, Log())
    if seal.offset == log.length:
        log.chain_before = log.chain
    log.length, log.chain = seal.offset + seal.length, seal.chain
    _give_up_seals(state, log, seal.offset)
    if seal.text is None:
        log.long_seals.append((seal.offset, seal.blake3))
        _content(state, seal.blake3, seal.length).sealed = True


def _give_up_seals(state: State, log: Log, offset: int) -> None:
    """Forget a log's seals from this offset on. Their bytes stay, and may now be purged."""
    while log.long_seals and log.long_seals[-1][0] >= offset:
        _, digest = log.long_seals.pop()
        in_force = (each for other in state.summary.logs.values() for _, each in other.long_seals)
        state.objects[digest].sealed = digest in in_force


def _keep_foreign(state: State, keys: event.ForeignKeys) -> None:
    state.summary.foreign_top = long_text.remembered(keys.top, state.texts)
    for name, entry in long_text.remembered(keys.slots, state.texts).items():
        if entry is None:
            state.foreign.pop(name, None)
        else:
            state.foreign[name] = entry
            state.summary.absolute_paths |= isinstance(entry, dict) and "path" in entry


def _redact(state: State, redaction: event.Redacted) -> None:
    """Take over the hashes of the masked text. The earlier records hold that text already."""
    for path, log in state.summary.logs.items():
        log.chain_before, log.chain = redaction.logs.get(path, (log.chain_before, log.chain))
        for at, (offset, old) in enumerate(log.long_seals):
            if new := redaction.seals.get(old):
                log.long_seals[at] = offset, new
                state.objects[old].sealed = False
                _content(state, new, state.objects[old].size).sealed = True
    state.texts.update({o: state.texts[n] for o, n in redaction.texts.items() if n in state.texts})


def _purge(state: State, purge: event.Purged) -> None:
    for name, number in purge.versions:
        _amend(slot := state.slots[name], number, purged=True)
        slot.vacant |= slot.current.purged
        if slot.removed:  # The name may be another file's by now, and must not be cleared.
            _amend(slot, number, file=None)
    for path, number in purge.files:
        _amend(state.files[path], number, purged=True)
        if state.files[path].current.purged:
            _delete(state, path)
    for digest in purge.rescued:
        del state.rescued[digest]
    for digest in purge.freed:
        del state.objects[digest]
    for digest, heir in purge.heirs.items():
        state.objects[digest].slot = heir
