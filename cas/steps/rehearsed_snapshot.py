"""What a snapshot would record, for a dry run that must plan from there and store nothing."""

import time

from ..capture import known_files
from ..capture.budget import left_over_budget
from ..capture.moved_slots import record_moves
from ..capture.scan import Scan, scan
from ..capture.snapshot import missing_paths, record_absences, record_files, skip_clashing
from ..model import operations
from ..model.records import FileDeleted
from ..model.side_files import SIDES
from ..model.steps import Step, present
from ..reconcile.folder_modes import note_folder_modes
from ..reconcile.log_append import seal_log
from ..reconcile.record import record_database, record_file
from ..reconcile.step_draft import StepDraft
from ..reconcile.transaction import Transaction
from ..store.handle import Store


def rehearse_snapshot(txn: Transaction, finder: Store) -> list[Step]:
    """Emit a snapshot's events into a rehearsal. Returns the step that they would make, if any."""
    assert txn.plan.is_rehearsal and txn.opened_private is None
    root, survey = txn.store.root, txn.survey
    txn.steps = StepDraft(finder, operations.SNAPSHOT, txn.history)
    scanned = scan(root, txn.state, txn.settings)
    for path in left_over_budget(root):
        scanned.tracked.pop(path, None)
    survey.digests.update(known_files.load(root))
    record_absences(txn, scanned)
    skip_clashing(txn, scanned)
    seen = survey.look_at_all(scanned.slots)
    seen |= {each.path: each for each in map(survey.entry, scanned.tracked) if each}
    for path in scanned.tracked.keys() & seen.keys():
        take = present(txn.state.files.get(path))
        if take and take.sides is not None and seen[path].digest:
            sides = [seen[path + end] for end in SIDES if path + end in seen]
            record_database(txn, seen[path], [side for side in sides if side.digest])
    record_moves(txn, scanned, seen)
    record_files(txn, scanned, seen, time.time_ns())
    _rehearse_private(txn, scanned)
    txn.steps.note_missing(missing_paths(txn, scanned))
    for path in scanned.logs:
        seal_log(txn, path)
    note_folder_modes(txn, scanned.folder_modes())
    return txn.steps.drafted(txn.now, txn.history.length)


def _rehearse_private(txn: Transaction, scanned: Scan) -> None:
    private = txn.private
    for tracked in private.live_files():
        if tracked.name not in scanned.private and not private.survey.own_status(tracked.name):
            private.emit(FileDeleted(tracked.name))
    for seen in map(private.survey.entry, sorted(scanned.private)):
        if seen and seen.digest:
            record_file(private, seen, created=txn.now)
