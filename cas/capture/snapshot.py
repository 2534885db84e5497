"""Recording what other programs changed. No current name, tracked file or log is touched.

A snapshot scans the project and copies new files in before it takes the lock. Under the lock it
records them, seals the logs and follows changes of permissions. An unattended one passes over what
is `settled`.
"""

import os
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache

from msgspec import Struct

from ..model import clashes, fold
from ..model.errors import Rejected
from ..model.names import split_name
from ..model.operations import SNAPSHOT, Operation
from ..model.records import (
    Added,
    Event,
    FileChanged,
    FileDeleted,
    GitIgnored,
    Moved,
    Narrowed,
    Sealed,
)
from ..model.refs import slot_of_path
from ..model.settings import Settings
from ..model.state import State
from ..reconcile import config_file
from ..reconcile.converge import newest_here
from ..reconcile.folder_modes import note_folder_modes
from ..reconcile.git_ignored import Asked, asking_ahead, record_ignored
from ..reconcile.log_append import seal_log
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.outside_takes import is_left_behind
from ..reconcile.record import listed_files, record_database, record_file, record_slots
from ..reconcile.transaction import Transaction
from ..reconcile.walk import NOT_UTF8, UNREADABLE
from ..reconcile.writer import Writer
from ..store import files, git_pointers, history, staging
from ..store.files import Changing, Tick, fingerprint
from ..store.handle import Progress, Store
from ..store.layout import CONFIG, MANIFEST
from ..store.survey import Copied, Seen
from ..store.vault import StagedVault, Vault
from ..store.workers import map_files
from . import databases, known_files, settled
from .budget import OVER_BUDGET, ChangedFile, past_budget, thin_if_due
from .free_space import check_free_space, past_floor
from .moved_slots import record_moves
from .permissions import follow_modes
from .presets import adopted_config, newcomers
from .private_files import record_private
from .remembering import journal_stamps, leave_stamps, remember_digests, unsettled_paths
from .scan import NOT_RECORDED, Scan, scan
from .stamps import Comparison

_ATTEMPTS = 4
# Another tool moved a file, or swapped a file and a folder, under our hands.
_MOVED = (Changing, FileNotFoundError, NotADirectoryError, IsADirectoryError)
# A snapshot that the user asks for also brings the manifest up to date.
_ASKED_FOR = SNAPSHOT._replace(spares_git=False)
# These leave the treatment of every other file as it is. A new slot, for one, may claim names.
_LOCAL_EVENTS = (FileChanged, FileDeleted, GitIgnored, Narrowed, Sealed)


class Change(Struct, frozen=True, gc=False):
    type: str  # slot, tracked, private, deleted, moved, log or mode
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
    gone_repositories: list[str] = []  # Each .git that the last snapshot saw, and this one did not.

    def failures(self) -> list[str]:
        """A line for each path that was skipped through a fault, or is lost for good."""
        return self.losses() + [
            f"{path} was skipped: {why}"
            for path, why in self.skipped
            if why.startswith((UNREADABLE, NOT_RECORDED, NOT_UTF8, OVER_BUDGET))
        ]

    def losses(self) -> list[str]:
        """Without these lines, undoing the deletion of a repository would seem to be whole."""
        return [
            f"{path} is gone; git's own state is not kept, so `undo` cannot bring it back"
            for path in self.gone_repositories
        ]


class Outcome(Struct, frozen=True):
    """A snapshot, and how to tell by stat alone whether another would find more."""

    snapshot: Snapshot
    folders: list[str]
    stamps: dict[str, int] | None  # None where a file was too fresh to be known by stat.


def snapshot(
    store: Store, *, op: Operation = _ASKED_FOR, progress: Progress | None = None
) -> Snapshot:
    """Raises DiskTooFull, having copied nothing, if the new files do not fit on the disk."""
    return capture(store, op=op, progress=progress).snapshot


def capture(
    store: Store,
    *,
    op: Operation = SNAPSHOT,
    unattended: bool = False,
    idle_s: float = 0,
    progress: Progress | None = None,
    compared: Comparison | None = None,
) -> Outcome:
    """Take a snapshot, starting again if a file moves meanwhile.

    A file written in the last `idle_s` seconds is left for later. If `unattended`, files that would
    fill the disk are left out and reported, and a clean `git status` stays clean. A caller that has
    just compared the stamps hands the result over as `compared`.
    """
    op = op._replace(spares_git=True) if unattended else op
    for _ in range(_ATTEMPTS - 1):
        with suppress(*_MOVED):
            return _attempt(store, op, unattended, idle_s, progress, compared)
        compared = None
    return _attempt(store, op, unattended, idle_s, progress, compared)


def _attempt(
    store: Store,
    op: Operation,
    unattended: bool,
    idle_s: float,
    progress: Progress | None,
    compared: Comparison | None,
) -> Outcome:
    root = store.root
    with Writer(store) as writer:
        began = time.time_ns()
        watched = {path: files.status_of(store.path(path)) for path in (CONFIG, MANIFEST)}
        state, settings = look_ahead(root, past := history.load(root))
        if tools := newcomers(
            root, settings, by_manifest=not _is_all_ours(watched[MANIFEST], past)
        ):
            # A config that has a mistake, or cannot be edited, stays as it is.
            with suppress(Rejected), writer.transaction(op) as txn:
                config_file.change_to(txn, adopted_config(root, config_file.in_force(txn), tools))
            watched[CONFIG] = files.status_of(store.layout.config)
            state, settings = look_ahead(root, past := history.load(root))
        head, recorded = state.summary.head, state.summary.config
        may_pass = unattended and recorded and recorded.settings == settings
        passable = settled.load(root, journal_stamps(store, past), compared) if may_pass else None
        scanned = scan(root, state, settings, settled=passable)
        watched |= {
            **scanned.deciding,
            **scanned.absent,
            **scanned.folders,
            **scanned.slots,
            **scanned.tracked,
            **scanned.logs,
            **scanned.private,
        }
        known = known_files.load(root, only_recent=bool(scanned.passed))
        # Settled slots are looked at with a new take beside them, and must not be read again.
        has_settled = scanned.passed and scanned.slots
        writer.survey.digests.update(known_files.load(root) if has_settled else known)
        live = databases.take_changed(writer.survey, scanned, state)
        unread, read_at = _unread(writer, scanned, scanned.recorded(state), idle_s)
        changed = {
            path: ChangedFile(size, status.st_mtime_ns)
            for path, size in (unread | live).items()
            if path not in scanned.slots and (status := watched[path])
        }
        for path in past_budget(
            store, state, settings, changed, scanned.absent, unattended=unattended
        ):
            scanned.skipped.append((path, OVER_BUDGET))
            del (live if path in live else unread)[path]
        no_room = []
        if not unattended:
            check_free_space(root, sum((unread | live).values()))
        elif unread or live:
            staging.sweep(root)  # A hook that ran out of time was killed in mid-copy.
            no_room = past_floor(root, unread | live, settings.store.min_free_mb << 20)
        _copy_in(writer, state, scanned, {p: unread[p] for p in unread.keys() - no_room}, progress)
        copies = databases.copy_in(writer, state, scanned, sorted(live.keys() - no_room), idle_s)
        new = {path for path in unread if path in scanned.tracked and path not in state.files}
        with (
            asking_ahead(root, settings, new) as asked,  # Recording leaves a core free.
            # A database's copy is judged against the state as it was, which must stay unchanged.
            writer.transaction(op, None if live else past) as txn,
        ):
            is_undisturbed = (txn.state.summary.head, txn.settings) == (head, settings)
            record_absences(txn, scanned)  # First, since a new file may need one of their paths.
            skip_clashing(txn, scanned)
            seen = writer.survey.look_at_all([*scanned.slots, *scanned.tracked], read=False)
            seen |= _links_and_folders(txn, scanned)
            for path, _ in scanned.skipped:
                seen.pop(path, None)
            busy = sorted({path for path, each in seen.items() if not each.digest} - {*no_room})
            record_moves(txn, scanned, seen)
            busy += record_files(txn, scanned, seen, began)
            busy += _record_databases(txn, scanned, state, copies, seen)
            is_waiting = any(path in scanned.tracked or path in live for path in busy)
            if scanned.rules.keeps_everything:
                busy += record_private(txn.private, scanned, idle_s, began)
            if txn.state.summary.absolute_paths and not ManifestFile(root, state).own_head:
                txn.history.seen.manifest = None  # The project may have moved, and its paths too.
            txn.steps.note_missing(missing := missing_paths(txn, scanned))
            busy += (path for path in scanned.logs if _is_being_rewritten(txn, path, idle_s))
            damaged = [
                path for path in scanned.logs if path not in busy and not seal_log(txn, path)
            ]
            follow_modes(txn, seen, scanned.part_of(txn.state).slots.values(), scanned.logs)
            chmodded = note_folder_modes(txn, scanned.folder_modes())
            record_ignored(txn, asked if is_undisturbed else Asked())
            unkept = (p for p, why in scanned.skipped if why.startswith((UNREADABLE, OVER_BUDGET)))
            left_out_before = txn.history.seen.left_out
            txn.steps.note_left_out([*scanned.set_aside, *unkept, *no_room])
    unsettled = unsettled_paths(txn.state, scanned, seen)
    remember_digests(txn, scanned, seen, unsettled, known, read_at)
    is_local = is_undisturbed and all(isinstance(each, _LOCAL_EVENTS) for each in writer.events)
    unfinished = [*busy, *no_room]
    last_seen = leave_stamps(
        txn, scanned, watched, unfinished, unsettled if is_local else None, began
    )
    if not (store.cause and store.cause.is_unsure):  # An undo is about to need an earlier state.
        thin_if_due(txn, unattended=unattended)
    folders = [*scanned.folders, *(scanned.passed.folders if scanned.passed else ())]
    error, private = txn.config_error, txn.opened_private
    result = Snapshot(
        txn.state.summary.head,
        [
            *_changes(txn.events),
            *_changes(private.events if private else [], "private"),
            *(Change("mode", name) for name in chmodded),
        ],
        busy,
        missing,
        damaged,
        scanned.skipped,
        "; ".join([str(error), *getattr(error, "__notes__", ())]) if error else None,
        no_room,
        _gone_repositories(store, left_out_before),
    )
    # A tracked file need not be closed to be stored, so only another look can tell when it is due.
    return Outcome(result, folders, None if is_waiting else last_seen)


def _is_all_ours(manifest: os.stat_result | None, past: history.History) -> bool:
    """Whether the manifest has nothing of another tool's, which spares parsing a large one."""
    is_unchanged = manifest is not None and fingerprint(manifest) == past.seen.manifest
    return is_unchanged and not (past.state.foreign or past.state.summary.foreign_top)


def _gone_repositories(store: Store, left_out_before: set[str]) -> list[str]:
    repositories = (path for path in left_out_before if os.path.basename(path) == ".git")
    gone = {path for path in repositories if not os.path.lexists(store.path(path))}
    return sorted(gone.difference(git_pointers.can_come_back(store.root))) if gone else []


def _record_databases(
    txn: Transaction, scanned: Scan, before: State, copies: databases.Copies, seen: dict[str, Seen]
) -> list[str]:
    """Returns those that must wait. One that was recorded meanwhile may be newer than our copy."""
    waiting = [path for path in copies.done if before.files.get(path) != txn.state.files.get(path)]
    scanned.skipped += ((path, f"{NOT_RECORDED}: {why}") for path, why in copies.failed)
    for path in sorted(copies.done.keys() - waiting):
        database, *sides = copies.done[path]
        try:
            record_database(txn, database, sides)
        except Rejected as error:
            scanned.skipped.append((path, f"{NOT_RECORDED}: {error}"))
        else:
            seen.update((each.path, each) for each in copies.done[path])
    return copies.busy + waiting


def _links_and_folders(txn: Transaction, scanned: Scan) -> dict[str, Seen]:
    paths = (path for path, status in scanned.tracked.items() if not files.is_file(status))
    return {seen.path: seen for seen in map(txn.survey.entry, paths) if seen}


def look_ahead(root: str, past: history.History | None = None) -> tuple[State, Settings]:
    """The state and settings that a transaction would start from, without taking the lock."""
    past = past or history.load(root)
    state, manifest = past.state, ManifestFile(root, past.state)
    rewritten = manifest.status and fingerprint(manifest.status) != past.seen.manifest
    if rewritten and not manifest.own_head and (keys := manifest.foreign_keys()):
        fold.apply(state, keys, "")
        past.seen = history.LastSeen()  # It is ahead of the journal now, so no writer may use it.
    return state, config_file.settings_now(root, state)


def _unread(
    writer: Writer, scanned: Scan, recorded: dict[str, str], idle_s: float
) -> tuple[dict[str, int], int]:
    """The size of each file that must be copied in, and the time at which reading began."""
    survey = writer.survey
    unread = {
        path: status
        for path, status in (scanned.slots | scanned.tracked).items()
        if fingerprint(status) not in survey.digests and files.is_file(status)
        if not known_files.is_fresh(status, idle_s)
    }
    read_at = known_files.wait_out_tick(unread.values())
    # A recorded file has most often only been touched or linked, and a hash will show that.
    vault = Vault(survey)
    likely = [path for path in unread if _could_be(vault, path, recorded, unread[path])]
    hashed = survey.look_at_all(likely)
    for path, seen in hashed.items():
        if seen.digest == recorded[path]:
            del unread[path]
        else:
            survey.digests.pop(fingerprint(seen.status), None)
    return {path: status.st_size for path, status in unread.items()}, read_at


def _copy_in(
    writer: Writer, state: State, scanned: Scan, sizes: dict[str, int], progress: Progress | None
) -> None:
    """Outside the lock. A file that changes as it is read, or an open slot, gets no digest."""
    if not sizes:
        return
    compactor = StagedVault(writer.survey).compactor(writer.staging, state)

    def work(path: str, tick: Tick) -> Copied | str | None:
        location = writer.store.path(path)
        try:
            encode = compactor.for_file(path) if path in scanned.tracked else None
            return writer.survey.copy(
                writer.staging, location, tick, finished_only=encode is None, encode=encode
            )
        except Changing:
            pass
        except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
            if isinstance(error, PermissionError) and error.filename == location:
                return f"{UNREADABLE}: {error.strerror}"
            if os.path.lexists(location) and error.filename != location:
                raise
        return None

    waves = compactor.waves({path: sizes[path] for path in sizes if path in scanned.tracked})
    waves[0] += (path for path in sizes if path not in scanned.tracked)
    done, total = 0, sum(sizes.values())

    def report(count: int, _total: int) -> None:
        if progress:
            progress(done + count, total)

    for wave in map(sorted, waves):
        outcomes = map_files(work, [(path, sizes[path]) for path in wave], report)
        done += sum(sizes[path] for path in wave)
        for path, outcome in zip(wave, outcomes, strict=True):
            if isinstance(outcome, Copied):
                writer.survey.note(outcome)
                if waves[1:] and path in scanned.tracked:
                    compactor.fresh[path] = outcome.staged.digest
            elif outcome:
                scanned.skipped.append((path, outcome))
    writer.staging.write_back(sum(path not in scanned.tracked for path in sizes))


def _could_be(vault: Vault, path: str, recorded: dict[str, str], status: os.stat_result) -> bool:
    """Whether the file has the size of its recorded version, and so may be unchanged."""
    if path not in recorded or not os.access(vault.survey.layout.path(path), os.R_OK):
        return False
    return vault.size_of(recorded[path]) == status.st_size


def _changes(events: list[Event], file_type: str = "tracked") -> Iterator[Change]:
    for event in events:
        match event:
            case Added(slot=name, take=take):
                yield Change("slot", name, take.version, take.size)
            case FileChanged(path=path, take=take):
                yield Change(file_type, path, take.version, take.size)
            case FileDeleted(path=path):
                yield Change("deleted", path)
            case Moved(name=name):
                yield Change("moved", name)
            case Narrowed(name=name):
                yield Change("mode", name)
            case Sealed(path=path, length=length):
                yield Change("log", path, size=length)


def skip_clashing(txn: Transaction, scanned: Scan) -> None:
    """Skip each new file whose path is needed by a missing file that must be able to come back."""
    if not (scanned.absent or scanned.passed):
        return
    recorded = scanned.recorded(txn.state)
    for group in (scanned.slots, scanned.tracked, scanned.logs):
        for path in sorted(group.keys() - recorded.keys()):
            if clash := _clash(txn.state, scanned, path):
                scanned.skipped.append((path, f"{NOT_RECORDED}: {clash}"))
                del group[path]


def _clash(state: State, scanned: Scan, path: str) -> str | None:
    wanted = clashes.Holder("tracked", path, path)
    for rival in clashes.rivals(state, wanted):
        if rival.path != path and (rival.kind != "tracked" or scanned.is_required(rival.path)):
            return clashes.describe(wanted, rival)
    return None


def record_files(txn: Transaction, scanned: Scan, seen: dict[str, Seen], began: int) -> list[str]:
    """Record the changed files. Returns those that must wait, as newer takes followed the scan."""
    recorded = scanned.recorded(txn.state)
    listed = listed_files(txn.store.root, txn.state)
    stems: dict[str, list[Seen]] = {}
    for path in sorted(scanned.slots.keys() & seen.keys()):
        if path in recorded or path in listed or not is_left_behind(txn.state, seen[path]):
            stems.setdefault(split_name(path)[0], []).append(seen[path])
    changed: list[Seen] = []
    waiting: list[Seen] = []
    archives_in = cache(txn.survey.archives_in)
    for stem, family in sorted(stems.items()):
        if _is_ready(family, recorded, listed):
            folder, slash, base = stem.rpartition("/")
            names = archives_in(folder).get(base)
            is_late = names and _any_came_later(txn, scanned, folder + slash, names, began)
            (waiting if is_late else changed).extend(family)

    def skip(path: str, error: Rejected) -> None:
        scanned.skipped.append((path, f"{NOT_RECORDED}: {error}"))

    record_slots(txn, changed, listed, hands_off=True, skip=skip)
    for each in changed:
        if each.digest not in txn.state.objects:  # Other bytes under a .vN name.
            txn.rescue(each)
    # From the top down, so that a folder which was a file has given way before files come into it.
    for path in sorted(scanned.tracked):
        if path in seen and seen[path].digest:
            record_file(txn, seen[path])
    return [each.path for each in waiting]


def _is_ready(family: list[Seen], recorded: dict[str, str], listed: Container[str]) -> bool:
    """Whether some of one stem's files are new, and none is still being written."""
    is_new = False
    for each in family:
        if not each.digest:
            return False
        is_new = is_new or each.digest != recorded.get(each.path) or each.path in listed
    return is_new


def _any_came_later(
    txn: Transaction, scanned: Scan, prefix: str, names: list[str], began: int
) -> bool:
    paths = (prefix + name for name in names)
    unscanned = (txn.survey.status(p) for p in paths if p not in scanned.slots)
    return any(status and not known_files.has_stable_times(status, began) for status in unscanned)


def _is_being_rewritten(txn: Transaction, path: str, idle_s: float) -> bool:
    """Some tools add a line by writing the whole log again, so it is short for a moment."""
    log, location = txn.state.summary.logs.get(path), txn.store.path(path)
    status = files.status_of(location)
    is_short = bool(log and status and status.st_size < log.length)
    return is_short and known_files.is_being_written(location, idle_s)


def record_absences(txn: Transaction, scanned: Scan) -> None:
    """A tracked file's deletion is history, unless the file is required."""
    for path in _still_absent(txn, scanned):
        tracked = txn.state.files.get(path)
        if not tracked or tracked.deleted or scanned.is_required(path):
            continue
        # Having an earlier state of it does not mean that this copy ever had the file.
        if not txn.vault.is_absent(tracked.current.blake3):
            txn.emit(FileDeleted(path))


def missing_paths(txn: Transaction, scanned: Scan) -> list[str]:
    """The absences that are problems: those of slots' names, logs and required files."""
    state = txn.state
    missing = [
        path
        for path in _still_absent(txn, scanned)
        if _is_slots_name(state, path)
        or path in state.summary.logs
        or (path in state.files and scanned.is_required(path))
    ]
    on_another_branch = txn.checkout.switched(missing)
    return [path for path in missing if path not in on_another_branch]


def _still_absent(txn: Transaction, scanned: Scan) -> Iterator[str]:
    for path in scanned.absent:
        # A slot's names and a log may lie behind a symbolic link, but a tracked file may not.
        look = txn.survey.own_status if path in txn.state.files else txn.survey.status
        if files.is_file(look(path)) or path in txn.survey.unreadable:
            continue
        slot = slot_of_path(txn.state, path)
        if slot and (take := slot.named(path)) and txn.vault.is_absent(take.blake3):
            continue
        tracked = txn.state.files.get(path)
        if not tracked or newest_here(txn.vault, tracked):  # Else this copy never got it.
            yield path


def _is_slots_name(state: State, path: str) -> bool:
    slot = slot_of_path(state, path)
    return slot is not None and slot.named(path) is not None
