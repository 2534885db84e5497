"""Recording what changed. No current name, tracked file or log is touched."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ..model import fold
from ..model.operations import SNAPSHOT, Operation
from ..model.records import Added, Event, FileChanged, FileDeleted, Narrowed, Sealed
from ..model.settings import Settings
from ..model.state import State
from ..reconcile import config_file
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.sealing import seal_log
from ..reconcile.transaction import Transaction
from ..reconcile.walk import NOT_UTF8, UNREADABLE
from ..reconcile.writer import Writer
from ..store import disk, files, history, staging
from ..store.files import Changing, Tick, fingerprint
from ..store.handle import Progress, Store
from ..store.layout import CONFIG, MANIFEST
from ..store.survey import Copied, Seen
from ..store.vault import Vault
from ..store.workers import map_files
from . import known_files, quiet
from .narrowing import follow_modes
from .recording import (
    NOT_RECORDED,
    is_being_rewritten,
    missing_paths,
    record_absences,
    record_files,
    skip_clashing,
)
from .room import check_room, past_floor
from .scan import Scan, recorded_digests, scan

_ATTEMPTS = 4
# Another tool moved a file, or swapped a file and a folder, under our hands.
_MOVED = (Changing, FileNotFoundError, NotADirectoryError, IsADirectoryError)


class Change(Struct, frozen=True, gc=False):
    type: str  # slot, tracked, deleted, log or mode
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

    def failures(self) -> list[str]:
        """A line for each path that was skipped through a fault, and not by design."""
        return [
            f"{path} was skipped: {why}"
            for path, why in self.skipped
            if why.startswith((UNREADABLE, NOT_RECORDED, NOT_UTF8))
        ]


class Outcome(Struct, frozen=True):
    """A snapshot, and how to tell by stat alone whether another would find more."""

    snapshot: Snapshot
    folders: list[str]
    stamps: dict[str, quiet.Stamp] | None  # None where a file was too fresh to be known by stat.


def snapshot(
    store: Store, *, op: Operation = SNAPSHOT, progress: Progress | None = None
) -> Snapshot:
    """Raises NoRoom, having copied nothing, if the new files do not fit on the disk."""
    return capture(store, op=op, progress=progress).snapshot


def capture(
    store: Store,
    *,
    op: Operation = SNAPSHOT,
    unattended: bool = False,
    settle_s: float = 0,
    progress: Progress | None = None,
) -> Outcome:
    """A file written in the last `settle_s` is busy. `unattended` keeps the floor of free disk."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(*_MOVED):
            return _attempt(store, op, unattended, settle_s, progress)
    return _attempt(store, op, unattended, settle_s, progress)


def _attempt(
    store: Store, op: Operation, unattended: bool, settle_s: float, progress: Progress | None
) -> Outcome:
    root = store.root
    with Writer(store) as writer:
        began = time.time_ns()
        watched = {path: files.status_of(store.path(path)) for path in (CONFIG, MANIFEST)}
        state, settings = look_ahead(root)
        found = scan(root, state, settings)
        watched |= {**found.absent, **found.folders, **found.slots, **found.tracked, **found.logs}
        known = known_files.load(root)
        writer.survey.digests.update(known)
        unread, read_at = _unread(writer, found, recorded_digests(state), settle_s)
        no_room = []
        if not unattended:
            check_room(root, sum(unread.values()))
        elif unread:
            staging.sweep(root)  # A hook that ran out of time was killed in mid-copy.
            no_room = past_floor(root, unread, settings.store.min_free_mb << 20)
        _copy_in(writer, found, {p: unread[p] for p in unread.keys() - no_room}, progress)
        with writer.transaction(op) as txn:
            record_absences(txn, found)  # First, since a new file may need one of their paths.
            skip_clashing(txn, found)
            seen = writer.survey.look_at_all([*found.slots, *found.tracked], read=False)
            for path, _ in found.skipped:
                seen.pop(path, None)
            busy = sorted({path for path, each in seen.items() if not each.digest} - {*no_room})
            busy += record_files(txn, found, seen, began)
            if txn.state.summary.absolute_paths and not ManifestFile(root, state).own_head:
                txn.history.seen.manifest = None  # The project may have moved, and its paths too.
            missing = missing_paths(txn, found)
            busy += (path for path in found.logs if is_being_rewritten(txn, path, settle_s))
            damaged = [path for path in found.logs if path not in busy and not seal_log(txn, path)]
            follow_modes(txn, seen, found.logs)
    _remember(txn, seen, known, read_at)
    for path in (*busy, *no_room):
        del watched[path]
    stamps = _stamps(txn, watched, began)
    if stamps and not (busy or no_room):
        with suppress(OSError):
            disk.replace(quiet.path_in(root), [quiet.encode(root, stamps)], durable=False)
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
    return state, config_file.settings_now(root, state)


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

    def work(path: str, tick: Tick) -> Copied | str | None:
        location = writer.store.path(path)
        try:
            return writer.survey.copy(writer.staging, location, tick, finished_only=True)
        except Changing:
            pass
        except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
            if isinstance(error, PermissionError) and error.filename == location:
                return f"{UNREADABLE}: {error.strerror}"
            if os.path.lexists(location) and error.filename != location:
                raise
        return None

    jobs = sorted(sizes.items())
    outcomes = map_files(work, jobs, progress)
    writer.staging.write_back(len(jobs))
    for (path, _), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Copied):
            writer.survey.note(outcome)
        elif outcome:
            found.skipped.append((path, outcome))


def _could_be(writer: Writer, path: str, recorded: dict[str, str], status: os.stat_result) -> bool:
    if path not in recorded or not os.access(writer.store.path(path), os.R_OK):
        return False
    return Vault(writer.survey).size_of(recorded[path]) == status.st_size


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
        if each.digest in txn.new_objects and (now := files.status_of(txn.store.path(each.path))):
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
    layout = txn.store.layout
    journals = zip(map(layout.relative, layout.journals), txn.history.seen.journals, strict=True)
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
            case Narrowed(name=name):
                yield Change("mode", name)
            case Sealed(path=path, length=length):
                yield Change("log", path, size=length)
