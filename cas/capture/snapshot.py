"""Recording what changed. No current name, tracked file or log is touched."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ..model import fold
from ..model.errors import Failed, Rejected
from ..model.names import split_name
from ..model.records import Added, Event, FileChanged, FileDeleted, Sealed
from ..model.refs import slot_of_path
from ..model.settings import Settings
from ..model.state import State
from ..model.text import human_size
from ..reconcile import config_file
from ..reconcile.intake import listed_files, record_slots
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.sealing import seal_log
from ..reconcile.tracked import record_file
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import config, disk, files, history
from ..store.files import Changing, Tick, fingerprint
from ..store.handle import Progress, Store
from ..store.layout import CONFIG, JOURNALS, MANIFEST, vault_path
from ..store.survey import Seen
from ..store.workers import for_each
from . import known_files, quiet
from .scan import Scan, recorded_digests, scan


class NoRoom(Failed):
    """Copying would leave less free disk than was asked for."""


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


def snapshot(
    store: Store, *, op: str = "snapshot", keep_free: int = 0, progress: Progress | None = None
) -> Snapshot:
    """Raises NoRoom, having copied nothing, if fewer than `keep_free` bytes would be left."""
    root = store.root
    with Writer(store) as writer:
        began = time.time_ns()
        watched = {path: files.status_of(store.path(path)) for path in (CONFIG, MANIFEST)}
        state, settings = look_ahead(root)
        found = scan(root, state, settings)
        known = known_files.load(root)
        writer.survey.digests.update(known)
        read_at = _read(writer, found, recorded_digests(state), keep_free, progress)
        with writer.transaction(op) as txn:
            seen = writer.survey.look_at_all([*found.slots, *found.tracked], read=False)
            skipped = {path for path, _ in found.skipped}
            busy = [path for path, each in seen.items() if not each.digest and path not in skipped]
            _record(txn, found, seen)
            missing = list(_record_absences(txn, found))
            damaged = [path for path in found.logs if not seal_log(txn, path)]
    _remember(txn, seen, known, read_at)
    watched |= {**found.folders, **found.slots, **found.tracked, **found.logs}
    if not (busy or txn.events) and all(
        known_files.is_settled(s, began) for s in watched.values() if s
    ):
        _save_quiet(root, watched, found.absent)
    error = txn.config_error
    return Snapshot(
        txn.state.summary.head,
        list(_changes(txn.events)),
        busy,
        missing,
        damaged,
        found.skipped,
        "; ".join([str(error), *getattr(error, "__notes__", ())]) if error else None,
    )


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


def check_room(root: str, needed: int, keep_free: int) -> None:
    status = os.statvfs(root)
    free = status.f_bavail * status.f_frsize
    if needed and free - needed < keep_free:
        floor = f", and {human_size(keep_free)} must stay free" if keep_free else ""
        raise NoRoom(f"storing needs {human_size(needed)}; the disk has {human_size(free)}{floor}")


def _read(
    writer: Writer, found: Scan, recorded: dict[str, str], keep_free: int, progress: Progress | None
) -> int:
    """Copy in, outside the lock, each file that is not known by its fingerprint."""
    survey = writer.survey
    unread = {
        path: status
        for path, status in (found.slots | found.tracked).items()
        if fingerprint(status) not in survey.digests
    }
    read_at = known_files.wait_out_tick(unread.values())
    # A recorded file has most often only been touched or linked, and a hash will show that.
    hashed = survey.look_at_all([p for p in unread if _could_be(writer, p, recorded, unread[p])])
    for path, seen in hashed.items():
        if seen.digest == recorded[path]:
            del unread[path]
        else:
            survey.digests.pop(fingerprint(seen.status), None)
    growth = sum(status.st_size for status in unread.values())
    check_room(survey.root, growth, keep_free)

    def work(path: str, tick: Tick) -> None:
        location = f"{survey.root}/{path}"
        try:
            survey.stage(writer.staging, location, tick, finished_only=True)
        except Changing:
            pass
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != location:
                raise
            if isinstance(error, PermissionError):
                found.skipped.append((path, f"cannot be read: {error.strerror}"))

    for_each(work, [(path, status.st_size) for path, status in unread.items()], progress)
    return read_at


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


def _record_absences(txn: Transaction, found: Scan) -> Iterator[str]:
    """A tracked file's deletion is history. Yields the absences that are problems instead."""
    state = txn.state
    for path in found.absent:
        if files.is_file(files.status_of(txn.store.path(path))):
            continue
        tracked, rule = state.files.get(path), found.rules.classify(path)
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


def _save_quiet(root: str, watched: dict[str, os.stat_result | None], absent: list[str]) -> None:
    late = {path: files.status_of(f"{root}/{path}") for path in JOURNALS}
    stamps = {path: quiet.stamp(s) for path, s in (dict.fromkeys(absent) | watched | late).items()}
    with suppress(OSError):
        disk.replace(f"{root}/{quiet.PATH}", [quiet.encode(stamps)], durable=False)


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
