"""How well a project is protected at this moment. Nothing is written, and no lock is taken."""

from collections.abc import Iterator

from msgspec import Struct

from ..capture import known_files
from ..capture.budget import history_use
from ..capture.hook_setup import hook_state
from ..capture.scan import LeftOut, Scan, explained_scan, recorded_digests
from ..capture.snapshot import missing_paths, record_absences
from ..model import operations
from ..model.records import FileDeleted
from ..model.steps import present
from ..reconcile.record import is_recorded
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..remote.remotes import Unpushed, unpushed
from ..store import files, history, protected, step_journal
from ..store.files import Changing
from ..store.handle import Store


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
        deleted = {*missing_paths(txn, scanned)}
        deleted.update(each.name for each in private if not txn.survey.own_status(each.name))
        record_absences(txn, scanned)
        deleted.update(event.path for event in txn.events if isinstance(event, FileDeleted))
    last = next(step_journal.newest_first(root), None)
    hooks, hook_warning = hook_state(store)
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
        [*filter(None, [hook_warning]), *protected.missing(root)],
    )


def _not_kept(left: LeftOut) -> NotKept:
    return NotKept(left.path, left.reason, left.is_at_risk)


def _differing(txn: Transaction, scanned: Scan) -> Iterator[tuple[str, bool]]:
    """Each path that is not as recorded, and whether it is new."""
    txn.survey.digests.update(known_files.load(txn.store.root))
    recorded = recorded_digests(txn.state)
    seen = txn.survey.look_at_all(scanned.slots.keys() & recorded.keys())
    for path in scanned.slots:
        if path not in seen or seen[path].digest != recorded[path]:
            yield path, path not in recorded
    for side, found in ((txn, scanned.tracked), (txn.private, scanned.private)):
        for path, on_disk in found.items():
            take = present(side.state.files.get(path))
            if take is None:
                if path not in side.state.folders or files.is_file(on_disk):
                    yield path, True
            elif (files.is_file(on_disk) and on_disk.st_size != take.size) or _differs(side, path):
                yield path, False
    for path, on_disk in scanned.logs.items():
        log = txn.state.summary.logs.get(path)
        if on_disk.st_size != (log.length if log else 0):
            yield path, log is None


def _differs(txn: Transaction, path: str) -> bool:
    try:
        seen = txn.survey.entry(path)
    except Changing:
        return True
    return not (seen and is_recorded(txn.state.files[path], seen))
