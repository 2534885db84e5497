"""The write protocol: stage outside the lock; under it, recover, commit and swap names."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..model.errors import CasError, Damaged, Failed, Unfinished
from ..model.fold import moves_manifest
from ..model.records import FORMAT, ForeignKeys, Repaired, Started
from ..store import files, history, journal, lock, pending, scaffold
from ..store.handle import Store
from ..store.history import History
from ..store.layout import JOURNALS, MANIFEST, STORE
from ..store.staging import Staging
from ..store.survey import Survey
from . import config_file, manifest_file, trust
from .claims import close_claims
from .foreign_manifest import check_parses
from .manifest_file import ManifestFile
from .transaction import Transaction

_ATTEMPTS = 5
# Run again, these would add a second version or entry; any other command just finishes.
_NOT_REPEATABLE = ("put", "log")


class Writer:
    """With `creates` it may start a store, and with `mends` go on from a damaged one."""

    def __init__(self, store: Store, *, creates: bool = False, mends: bool = False) -> None:
        self.store = store
        self.staging = Staging(store.root)
        self.survey = Survey(store.root)
        self.loss: str | None = None  # What a salvage of the journal could not bring back.
        self._creates = creates
        self._mends = mends
        self._exit = ExitStack()

    def __enter__(self) -> "Writer":
        root = self.store.root
        if not os.path.isdir(f"{root}/{STORE}"):
            # Refuse before there is a folder to leave behind.
            empty = history.load(root)
            try:
                self._admit(empty, ManifestFile(root, empty.state))
            except Damaged:
                if not os.path.isdir(f"{root}/{STORE}"):  # Else another writer just started it.
                    raise
        self._exit.enter_context(self.staging)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @contextmanager
    def transaction(self, op: str) -> Iterator[Transaction]:
        """Commits when the block ends, whole, or not at all if it raises."""
        root = self.store.root
        with lock.exclusive(self.store, op) as check_lock:
            past = history.load(root)
            manifest = ManifestFile(root, past.state)
            if past.scan and not past.scan.whole:
                past = history.load_whole(root, manifest.head)
                manifest = ManifestFile(root, past.state)
            doubt = self._admit(past, manifest)
            if past.scan and not (past.scan.whole or past.scan.forked):
                self._salvage(past, past.scan, manifest, op)
            if past.scan:
                journal.mend(root, past.scan, self.staging)
            if past.scan or not all(os.path.exists(f"{root}/{path}") for path in scaffold.FILES):
                scaffold.build(root, self.staging)
            session = _Session(self, past, manifest, check_lock)
            if doubt or past.state.summary.started is None:
                session.start(doubt)
            elif pending.offsets(root):
                session.recover()
            txn = session.begin(op)
            config_file.follow(txn)
            if txn.config_error and op != "repair":
                self.store.warn(f"{txn.config_error}; the last good config is used")
            yield txn
            try:
                session.finish(txn)
            except (OSError, CasError, MemoryError) as error:
                if op in _NOT_REPEATABLE and txn.is_committed:
                    raise _unfinished(error) from error
                raise
            history.remember(root, past)

    def _salvage(self, past: History, scan: journal.Scan, manifest: ManifestFile, op: str) -> None:
        """Extend the history in memory. Mending the journals then writes all of it at once."""
        from .salvage import salvage

        txn = Transaction(self.store, "salvage", past, self.staging, self.survey)
        lines, self.loss = salvage(txn, scan, manifest)
        txn.commit(lambda: None)  # With no events left, this only stores what was staged.
        scan.data += lines
        past.length = len(scan.data)
        if self.loss and op != "repair":
            self.store.warn(f"in the journal, {self.loss}")

    def _admit(self, past: History, manifest: ManifestFile) -> str | None:
        doubt = trust.doubt(self.store.root, past, manifest)
        if doubt and not self._mends:
            raise trust.refusal(doubt)
        if past.state.summary.started is None and not (doubt or self._creates):
            raise history.no_store(self.store.root)
        if past.state.summary.started is None and not doubt:
            check_parses(manifest, past.state)
        return doubt


@contextmanager
def transaction(store: Store, op: str) -> Iterator[Transaction]:
    """For a command with nothing to stage beforehand."""
    with Writer(store) as writer, writer.transaction(op) as txn:
        yield txn


def _unfinished(error: OSError | CasError | MemoryError) -> Unfinished:
    cause = error.strerror if isinstance(error, OSError) else str(error).partition(";")[0]
    if isinstance(error, MemoryError):
        cause = "there is not enough memory"
    if isinstance(error, OSError) and isinstance(name := error.filename2 or error.filename, str):
        cause = f"{name}: {cause}"
    return Unfinished(
        f"{cause}. The change is recorded, so do not repeat it; "
        "remove the cause, and `ralph-cas repair` or the next write finishes it."
    )


class _Session:
    """The commits made during one hold of the lock."""

    def __init__(
        self, writer: Writer, past: History, manifest: ManifestFile, check_lock: Callable[[], None]
    ) -> None:
        self._writer = writer
        self._root = writer.store.root
        self._past = past
        self._manifest = manifest
        self._check_lock = check_lock

    def begin(self, op: str) -> Transaction:
        txn = self._new(op)
        if op != "log":
            self._absorb(txn)
        return txn

    def start(self, doubt: str | None) -> None:
        """Begin a history, or go on from a damaged one with what the manifest remembers."""
        if self._past.state.summary.started is None:
            # A commit of its own, so that objects without a journal always mean damage.
            txn = self._new("start")
            txn.emit(Started(FORMAT, os.urandom(16).hex(), os.path.basename(self._root)))
            config_file.follow(txn)
            self._carry_out(txn)
            pending.clear(self._root)
        if doubt:
            from .take_in import take_in

            txn = self._new("rebuild")
            txn.emit(Repaired("journal", JOURNALS[1], doubt))
            take_in(txn, self._manifest)
            if self._manifest.head:
                txn.emit(
                    self._manifest.foreign_keys() or ForeignKeys(txn.state.summary.foreign_top, {})
                )
                self._manifest.own_head = None  # Not this history's, so it is stored first.
            self._absorb(txn)
            self._carry_out(txn)
            self.recover()

    def finish(self, txn: Transaction) -> None:
        if txn.op != "repair" and moves_manifest(txn.state, txn.op, txn.events):
            check_parses(self._manifest, txn.state)
        if txn.op == "log" and moves_manifest(txn.state, txn.op, txn.events):
            self._absorb(txn)
        if self._carry_out(txn):
            pending.clear(self._root)
        else:
            self.recover()

    def recover(self) -> None:
        from .recovery import recover, sync_leftovers, unfinished_commits

        sync_leftovers(self._root, self._past.state)
        for _ in range(_ATTEMPTS):
            txn = self.begin("recover")
            recover(txn, unfinished_commits(self._root))
            if self._carry_out(txn):
                pending.clear(self._root)
                return
        raise Failed("another program keeps writing the same files; try again when it is done")

    def _new(self, op: str) -> Transaction:
        writer = self._writer
        return Transaction(writer.store, op, self._past, writer.staging, writer.survey)

    def _is_as_written(self) -> bool:
        status = self._manifest.status
        return status is not None and files.fingerprint(status) == self._past.seen.manifest

    def _absorb(self, txn: Transaction) -> None:
        if not self._is_as_written():
            manifest_file.absorb(txn, self._manifest)

    def _carry_out(self, txn: Transaction) -> bool:
        """False if another program got in the way, and part of the work must be planned again."""
        summary, manifest = txn.state.summary, self._manifest
        before = summary.mark
        close_claims(txn)
        due = moves_manifest(txn.state, txn.op, txn.events)
        if due and not before and manifest.status and (held := txn.survey.look(MANIFEST)):
            txn.rescue(held)  # Whatever it says, the first write replaces it.
        txn.commit(self._check_lock)
        done = all([txn.plan.swap(), *(step() for step in txn.afterwards)])
        unsure = txn.op == "recover" or (txn.op != "log" and not self._is_as_written())
        if before and unsure and not due:
            due = manifest.own_head != before.head
            if manifest.status and not due:
                self._past.seen.manifest = files.fingerprint(manifest.status)
        if due:
            done &= manifest_file.write(txn, manifest, before.head if before else None)
        self._manifest = ManifestFile(self._root, txn.state) if due else manifest
        return done
