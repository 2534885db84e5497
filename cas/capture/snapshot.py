"""Recording what changed. No current name, tracked file or log is touched."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from msgspec import Struct

from ..model import fold
from ..model.errors import Failed, Rejected
from ..model.names import split_name
from ..model.records import Added, Event, FileChanged, FileDeleted, Sealed
from ..model.refs import slot_of_path
from ..model.settings import Settings
from ..model.state import State
from ..model.text import counted, human_size
from ..reconcile import config_file
from ..reconcile.intake import listed_files, record_slots
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.sealing import seal_log
from ..reconcile.tracked import record_file
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import config, disk, files, history, local_facts, staging
from ..store.files import Changing, Tick, fingerprint
from ..store.handle import Progress, Store
from ..store.layout import CONFIG, JOURNALS, MANIFEST, vault_path
from ..store.survey import Seen
from ..store.workers import for_each
from . import known_files, quiet
from .scan import Scan, recorded_digests, scan


class NoRoom(Failed):
    """The disk cannot hold the copies."""


class Change(Struct, frozen=True, gc=False):
    type: str  # slot, tracked, deleted or log
    name: str
    version: int | None = None
    size: int = 0


class Snapshot(Struct, frozen=True):
    head: str
    changes: list[Change]
    busy: list[str]  # Still being written, and left for the next snapshot.
    missing: list[str]  # Slots' names, logs and required files that are gone.
    damaged_logs: list[str]
    skipped: list[tuple[str, str]]
    config_error: str | None = None
    no_room: list[str] = []  # Not copied, so as to keep the floor of free disk.


class Outcome(Struct, frozen=True):
    """A snapshot, and how to tell by stat alone whether another would find more."""

    snapshot: Snapshot
    folders: list[str]
    stamps: dict[str, quiet.Stamp] | None  # None where a file was too fresh to be known by stat.


def snapshot(store: Store, *, op: str = "snapshot", progress: Progress | None = None) -> Snapshot:
    """Raises NoRoom, having copied nothing, if the new files do not fit on the disk."""
    return capture(store, op=op, progress=progress).snapshot


def capture(
    store: Store,
    *,
    op: str = "snapshot",
    unattended: bool = False,
    settle_s: float = 0,
    progress: Progress | None = None,
) -> Outcome:
    """A file written in the last `settle_s` is busy. `unattended` keeps the floor of free disk."""
    root = store.root
    with Writer(store) as writer:
        began = time.time_ns()
        watched = {path: files.status_of(store.path(path)) for path in (CONFIG, MANIFEST)}
        state, settings = look_ahead(root)
        found = scan(root, state, settings)
        known = known_files.load(root)
        writer.survey.digests.update(known)
        unread, read_at = _unread(writer, found, recorded_digests(state), settle_s)
        no_room = []
        if not unattended:
            check_room(root, sum(unread.values()))
        elif unread:
            staging.sweep(root)  # A hook that ran out of time was killed in mid-copy.
            no_room = _past_floor(root, unread, settings.store.min_free_mb << 20)
        _copy_in(writer, found, {p: unread[p] for p in unread.keys() - no_room}, progress)
        with writer.transaction(op) as txn:
            seen = writer.survey.look_at_all([*found.slots, *found.tracked], read=False)
            for path, _ in found.skipped:
                seen.pop(path, None)
            busy = sorted({path for path, each in seen.items() if not each.digest} - {*no_room})
            _record(txn, found, seen)
            if txn.state.summary.absolute_paths and not ManifestFile(root, state).own_head:
                txn.history.seen.manifest = None  # The project may have moved, and its paths too.
            missing = list(_record_absences(txn, found))
            busy += (path for path in found.logs if _is_being_rewritten(txn, path, settle_s))
            damaged = [path for path in found.logs if path not in busy and not seal_log(txn, path)]
    _remember(txn, seen, known, read_at)
    watched |= {**found.absent, **found.folders, **found.slots, **found.tracked, **found.logs}
    for path in (*busy, *no_room):
        del watched[path]
    stamps = _stamps(txn, watched, began)
    if stamps and not (busy or no_room):
        with suppress(OSError):
            disk.replace(store.path(quiet.PATH), [quiet.encode(root, stamps)], durable=False)
    error = txn.config_error
    taken = Snapshot(
        txn.state.summary.head,
        list(_changes(txn.events)),
        busy,
        missing,
        damaged,
        found.skipped,
        "; ".join([str(error), *getattr(error, "__notes__", ())]) if error else None,
        no_room,
    )
    return Outcome(taken, list(found.folders), stamps)


def look_ahead(root: str) -> tuple[State, Settings]:
    """The state and settings that a transaction would start from, without taking the lock."""
    past = history.load(root)
    state, manifest = past.state, ManifestFile(root, past.state)
    rewritten = manifest.status and fingerprint(manifest.status) != past.seen.manifest
    if rewritten and not manifest.own_head and (keys := manifest.foreign_keys()):
        fold.apply(state, keys, "")
    current = state.summary.config
    with suppress(Rejected):
        current = config_file.edited(root, state) or current
    return state, current.settings if current else config.DEFAULT


def check_room(root: str, needed: int) -> None:
    if needed > (free := free_bytes(root)):
        raise NoRoom(f"storing needs {human_size(needed)}, and the disk has {human_size(free)}")


def free_bytes(root: str) -> int:
    status = os.statvfs(root)
    return status.f_bavail * status.f_frsize


def floor_message(root: str, paths: list[str]) -> str:
    floor = look_ahead(root)[1].store.min_free_mb
    others = f" and {counted(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
    return (
        f"not copying {paths[0]}{others}: less than {floor:,} MB of disk would stay free; "
        "make room, or lower store.min_free_mb in the config"
    )


def _past_floor(root: str, sizes: dict[str, int], floor: int) -> list[str]:
    """The files that do not fit. Smallest first, so one checkpoint does not hold up the rest."""
    spare = free_bytes(root) - floor
    by_size = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[path] for path in by_size)
    return sorted(path for path, total in zip(by_size, totals, strict=True) if total > spare)


def _unread(
    writer: Writer, found: Scan, recorded: dict[str, str], settle_s: float
) -> tuple[dict[str, int], int]:
    """The size of each file that must be copied in, and the time at which reading began."""
    survey = writer.survey
    unread = {
        path: status
        for path, status in (found.slots | found.tracked).items()
        if fingerprint(status) not in survey.digests and not known_files.is_fresh(status, settle_s)
    }
    read_at = known_files.wait_out_tick(unread.values())
    # A recorded file has most often only been touched or linked, and a hash will show that.
    likely = [path for path in unread if _could_be(writer, path, recorded, unread[path])]
    hashed = survey.look_at_all(likely)
    for path, seen in hashed.items():
        if seen.digest == recorded[path]:
            del unread[path]
        else:
            survey.digests.pop(fingerprint(seen.status), None)
    return {path: status.st_size for path, status in unread.items()}, read_at


def _copy_in(writer: Writer, found: Scan, sizes: dict[str, int], progress: Progress | None) -> None:
    """Outside the lock. A file that is still being written gets no digest."""

    def work(path: str, tick: Tick) -> None:
        location = writer.store.path(path)
        try:
            writer.survey.stage(writer.staging, location, tick, finished_only=True)
        except Changing:
            pass
        except (PermissionError, FileNotFoundError) as error:
            if isinstance(error, PermissionError) and error.filename == location:
                found.skipped.append((path, f"cannot be read: {error.strerror}"))
            elif os.path.lexists(location) and error.filename != location:
                raise

    for_each(work, sorted(sizes.items()), progress)


def _could_be(writer: Writer, path: str, recorded: dict[str, str], status: os.stat_result) -> bool:
    if path not in recorded or not os.access(writer.store.path(path), os.R_OK):
        return False
    stored = files.status_of(writer.store.path(vault_path(recorded[path])))
    return stored is not None and stored.st_size == status.st_size


def _record(txn: Transaction, found: Scan, seen: dict[str, Seen]) -> None:
    recorded = recorded_digests(txn.state)
    listed = listed_files(txn.store.root, txn.state)
    stems: dict[str, list[Seen]] = {}
    for path in found.slots.keys() & seen.keys():
        stems.setdefault(split_name(path)[0], []).append(seen[path])
    changed = [
        each
        for _, family in sorted(stems.items())
        if all(each.digest for each in family)
        if any(each.digest != recorded.get(each.path) or each.path in listed for each in family)
        for each in sorted(family, key=lambda each: each.path)
    ]
    record_slots(txn, changed, listed)
    for each in changed:
        if each.digest not in txn.state.objects:  # Other bytes under a .vN name.
            txn.rescue(each)
    for path in found.tracked:
        if path in seen and seen[path].digest:
            record_file(txn, seen[path])


def _is_being_rewritten(txn: Transaction, path: str, settle_s: float) -> bool:
    """Some tools add a line by writing the whole log again, so it is short for a moment."""
    log, location = txn.state.summary.logs.get(path), txn.store.path(path)
    status = files.status_of(location)
    is_short = bool(log and status and status.st_size < log.length)
    return is_short and known_files.is_being_written(location, settle_s)


def _record_absences(txn: Transaction, found: Scan) -> Iterator[str]:
    """A tracked file's deletion is history. Yields the absences that are problems instead."""
    state = txn.state
    withheld = local_facts.load(txn.store.root).withheld if found.absent else ()
    for path in found.absent:
        if files.is_file(files.status_of(txn.store.path(path))):
            continue
        tracked, rule = state.files.get(path), found.rules.classify(path)
        if tracked and tracked.current.blake3 in withheld:
            continue  # A clone never had it.
        slot = slot_of_path(state, path)
        is_name = slot and any(path == name for name, _ in slot.names())
        if is_name or path in state.summary.logs or (tracked and rule and rule.required):
            yield path
        elif tracked and not tracked.deleted:
            txn.emit(FileDeleted(path))
    for path in state.files.keys() & (found.slots.keys() | found.logs.keys()):
        slot = slot_of_path(state, path)
        is_other = path in found.logs or (slot and any(path == name for name, _ in slot.names()))
        if is_other and not state.files[path].deleted:
            txn.emit(FileDeleted(path))  # It is kept as something else from here on.


def _remember(
    txn: Transaction, seen: dict[str, Seen], known: dict[files.Fingerprint, str], read_at: int
) -> None:
    settled = [
        each
        for each in seen.values()
        if each.digest in txn.state.objects and known_files.is_settled(each.status, read_at)
    ]
    digests, linked = {}, []
    for each in settled:
        status = each.status
        # Linking a file into objects/ moves its ctime.
        if each.digest in txn.claimed and (now := files.status_of(txn.store.path(each.path))):
            status = now if files.same_content(status, now) else status
            linked.append(status)
        digests[fingerprint(status)] = each.digest
    known_files.wait_out_tick(linked)
    if digests != known:
        known_files.save(txn.store.root, digests)


def _stamps(
    txn: Transaction, watched: dict[str, os.stat_result | None], began: int
) -> dict[str, quiet.Stamp] | None:
    if not all(known_files.is_settled(status, began) for status in watched.values() if status):
        return None
    # As they were under the lock: a later commit may have left work unfinished.
    journals = zip(JOURNALS, txn.history.seen.journals, strict=True)
    stamps = {path: quiet.stamp(status) for path, status in watched.items()}
    return stamps | {path: known and known[1:] for path, known in journals}


def _changes(events: list[Event]) -> Iterator[Change]:
    for event in events:
        match event:
            case Added(slot=name, take=take):
                yield Change("slot", name, take.version, take.size)
            case FileChanged(path=path, take=take):
                yield Change("tracked", path, take.version, take.size)
            case FileDeleted(path=path):
                yield Change("deleted", path)
            case Sealed(path=path, length=length):
                yield Change("log", path, size=length)
