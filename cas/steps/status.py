"""How well a project is protected at this moment. Nothing is written, and no lock is taken."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Struct

from ..capture import known_files
from ..capture.budget import history_use
from ..capture.hook_setup import hook_state
from ..capture.scan import LeftOut, Scan, explained_scan
from ..capture.snapshot import missing_paths, record_absences
from ..model import operations
from ..model.records import FileDeleted
from ..model.steps import present
from ..model.wanted import wanted_files
from ..reconcile.converge import has_bytes, is_as_recorded
from ..reconcile.folder_modes import note_folder_modes
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..remote.remotes import Unpushed, unpushed
from ..store import files, history, protected, step_journal
from ..store.files import Changing
from ..store.handle import Store
from .history import in_brief


class NotKept(Struct, frozen=True):
    path: str
    reason: str
    at_risk: bool  # It cannot be rebuilt, and nothing else looks after it.


class Status(Struct, frozen=True):
    root: str
    files: int  # The slots, logs, and tracked and private files that are kept now.
    last_step: int | None
    # What has happened on disk since, and is not recorded yet.
    added: list[str]
    changed: list[str]
    deleted: list[str]
    left_out: list[NotKept]
    unpushed: list[Unpushed]
    hooks: str
    history_bytes: int
    budget_bytes: int | None
    warnings: list[str]


def status(store: Store) -> Status:
    root = store.root
    past = history.read(store)
    behind = unpushed(past)
    with Writer(store, rehearses=True) as writer:
        txn = writer.draft(operations.SNAPSHOT, past)
        state, private = txn.state, txn.private.live_files()
        kept = [*filter(present, (*state.slots.values(), *state.files.values())), *private]
        scanned, left = explained_scan(root, state)
        differing = dict(_differing(txn, scanned))
        for each in left:
            differing.pop(each.path, None)
        differing |= dict.fromkeys(note_folder_modes(txn, scanned.folder_modes()), False)
        missing = {*missing_paths(txn, scanned)}
        deleted = missing - past.seen.missing
        told = sorted(missing - deleted)  # A step has these, and they are still a problem.
        deleted.update(each.name for each in private if not txn.survey.own_status(each.name))
        record_absences(txn, scanned)
        deleted.update(event.path for event in txn.events if isinstance(event, FileDeleted))
    last = next(step_journal.newest_first(root), None)
    hooks, hook_warning = hook_state(store)
    gap = f"missing: {in_brief(told)}; `ralph-cas repair` brings back each" if told else None
    return Status(
        root,
        len(kept) + len(state.summary.logs),
        last.step if last else None,
        sorted(path for path, is_new in differing.items() if is_new),
        sorted(path for path, is_new in differing.items() if not is_new),
        sorted(deleted),
        list(map(_not_kept, left)),
        behind,
        hooks,
        *history_use(root, state),
        [*filter(None, [gap, hook_warning]), *protected.missing(root)],
    )


def _not_kept(left: LeftOut) -> NotKept:
    return NotKept(left.path, left.reason, left.is_at_risk)


def _differing(txn: Transaction, scanned: Scan) -> Iterator[tuple[str, bool]]:
    """Each path that is not as recorded, and whether it is new."""
    survey, wanted = txn.survey, wanted_files(txn.state)
    survey.digests.update(known_files.load(txn.store.root))
    # Those that only their bytes can tell apart are read together, on all cores.
    survey.look_at_all(
        path
        for path, on_disk in chain(scanned.slots.items(), scanned.tracked.items())
        if path in wanted and wanted[path].take.size == on_disk.st_size
        if files.fingerprint(on_disk) not in survey.digests
    )
    for path, on_disk in scanned.slots.items():
        if not (path in wanted and has_bytes(survey, path, on_disk, wanted[path].take)):
            yield path, path not in wanted
    for side, found in ((txn, scanned.tracked), (txn.private, scanned.private)):
        for path, on_disk in found.items():
            if take := present(side.state.files.get(path)):
                with suppress(Changing):
                    if is_as_recorded(side.survey, path, on_disk, take):
                        continue
                yield path, False
            elif path not in side.state.folders or files.is_file(on_disk):
                yield path, True
    for path, on_disk in scanned.logs.items():
        log = txn.state.summary.logs.get(path)
        if on_disk.st_size != (log.length if log else 0):
            yield path, log is None
