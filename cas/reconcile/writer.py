"""The write protocol. SPEC.md numbers its steps under "The order of writes", as the comments do."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..model import operations
from ..model.errors import CasError, Damaged, Failed, Unfinished, cause_of
from ..model.fold import moves_manifest
from ..model.operations import Operation
from ..model.records import FORMAT, Event, ForeignKeys, Repaired, Started, Upgraded
from ..store import files, git_pointers, history, journal, lock, pending, scaffold, step_journal
from ..store.handle import Store
from ..store.history import History
from ..store.layout import JOURNAL, MANIFEST
from ..store.plan import Action, Plan
from ..store.private import PrivateHistory
from ..store.shelter import Keeper
from ..store.staging import Staging
from ..store.survey import Survey
from ..store.vault import Vault
from . import config_file, manifest_file, trust
from .manifest_file import ManifestFile, check_parses
from .outside_takes import close_claims
from .transaction import Transaction

_ATTEMPTS = 6

LAST_GOOD_CONFIG = "the last good config is used"


class Writer:
    """Gives a command its staging folder (step 1), and its transactions.

    With `creates` it may start a store, and with `mends` go on from a damaged one. With `rehearses`
    it plans as usual and changes nothing, and `actions` lists what it would have done.
    """

    def __init__(
        self, store: Store, *, creates: bool = False, mends: bool = False, rehearses: bool = False
    ) -> None:
        self.store = store
        self.staging = Staging(store.root)
        self.survey = Survey(store.root)
        self.actions: list[Action] = []
        self.events: list[Event] = []
        self.loss: str | None = None  # What a salvage of the journal could not bring back.
        self.rehearses = rehearses
        self.mends_logs = False  # Whether the command is going to rewrite damaged logs.
        self.histories = store.histories
        self._creates = creates
        self._mends = mends
        self._exit = ExitStack()
        self._keeper: Keeper | None = None

    def __enter__(self) -> "Writer":
        root = self.store.root
        if not os.path.isdir(self.store.layout.store):
            # Refuse before there is a folder to leave behind.
            empty = history.load(root)
            try:
                self._admit(empty, ManifestFile(root, empty.state))
            except Damaged:
                if not os.path.isdir(self.store.layout.store):  # Else another writer started it.
                    raise
        if self.rehearses:
            import tempfile

            self.staging = Staging(root, self._exit.enter_context(tempfile.TemporaryDirectory()))
        self._exit.enter_context(self.staging)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @contextmanager
    def transaction(self, op: Operation, earlier: History | None = None) -> Iterator[Transaction]:
        """Commits when the block ends, whole, or not at all if it raises.

        A caller that has loaded the history may hand it over as `earlier`, to be changed in place.
        """
        # Step 2: take the lock, mend the journals, and finish what an earlier writer left.
        with self._locked(op) as check_lock:
            self._keeper = None if self.rehearses else Keeper(self.store)
            session = self._open(op, check_lock, earlier)
            txn = session.begin(op)
            config_file.follow(txn)
            if txn.config_error and not op.mends:
                self.store.warn(f"{txn.config_error}; {LAST_GOOD_CONFIG}")
            yield txn  # Step 3: the command looks at its paths, and plans.
            try:
                session.finish(txn)
            except (OSError, CasError, MemoryError) as error:
                if op.adds_each_time and session.is_committed:
                    raise _unfinished(error) from error
                raise
            if keeper := self._keeper:
                self._keeper = None
                keeper.finish(txn.state, thorough=op in (operations.REPAIR, operations.PURGE))
                # After the shelter, since a new link changes the journal's fingerprint.
                history.remember(self.store.root, txn.history)
                self._follow_git_pointers(txn)

    def _follow_git_pointers(self, txn: Transaction) -> None:
        if txn.op.only_records:
            git_pointers.remember(self.store.root, txn.history.seen.left_out)
        elif txn.op.brings_back:
            written = (action.path for action in self.actions if action.kind == "write")
            git_pointers.put_back(self.store.root, written)

    def draft(self, op: Operation, past: History) -> Transaction:
        """A transaction that nothing commits, for a caller that holds the lock itself."""
        plan = Plan(self.store, self.staging, is_rehearsal=self.rehearses)
        if self.rehearses:
            plan.targets.update(action.path for action in self.actions)
        txn = Transaction(self.store, op, past, self.staging, self.survey, plan)
        # That work refers to its transaction, which would keep both, and their open files, alive.
        self._exit.callback(txn.afterwards.clear)
        return txn

    def store_content(self, txn: Transaction, *, remember: bool = False) -> None:
        """Step 4: make the new content durable in the store. No working file changes."""
        txn.vault.close(txn.state, txn.events, may_encode=txn.state.summary.format > 1)
        if private := txn.opened_private:
            private.hide_digests()
        self.actions += txn.plan.actions
        if self.rehearses:
            self.survey.gone.update(a.path for a in txn.plan.actions if a.kind == "remove")
            return
        txn.plan.prepare()
        is_committing = bool(txn.events or (private and private.events))
        if is_committing or txn.plan.targets:
            # Before any name changes, so that the next writer knows to sync what we could not.
            pending.mark(self.store.root, txn.history.length)
        layout = self.store.layout
        # A power loss can leave content in the vault with no marker, and so not in the shelter.
        reused = txn.vault.reused_files() if self._keeper else set()
        installed = txn.plan.install(*([layout.relative(layout.vault)] if is_committing else []))
        if self._keeper:
            self._keeper.add(installed | (reused - txn.plan.targets), txn.plan.targets)
        txn.vault.note_installed(remember=remember)

    @contextmanager
    def _locked(self, op: Operation) -> Iterator[Callable[[], None]]:
        if self.rehearses:
            with lock.shared(self.store):
                yield lambda: None
        else:
            with lock.exclusive(self.store, op.name) as check_lock:
                yield check_lock

    def _open(
        self, op: Operation, check_lock: Callable[[], None], earlier: History | None
    ) -> "_Session":
        root = self.store.root
        # The cache holds the state in another order, and a repair must follow its rehearsal.
        is_whole = self.rehearses or op == operations.REPAIR
        past = history.load_whole(root) if is_whole else history.load(root, earlier=earlier)
        manifest = ManifestFile(root, past.state)
        if past.scan and not past.scan.whole:
            past = history.load_whole(root, manifest.head)
            manifest = ManifestFile(root, past.state)
        doubt = self._admit(past, manifest)
        if scan := past.scan:
            if not (scan.whole or scan.forked):
                self._salvage(past, scan, manifest, op)
            self.actions += (Action("store", path) for path in journal.kept_copies(scan))
            self.actions += (Action("rewrite", path) for path in scan.found)
            if self.rehearses:
                past.rehearsed = scan.data
            else:
                journal.mend(root, scan, self.staging)
        if past.scan or op.mends or not scaffold.is_built(root):
            self.actions += (Action("write", path) for path in scaffold.faults(root))
            if not self.rehearses:
                scaffold.build(root, self.staging)
        session = _Session(self, op, past, manifest, check_lock)
        if is_unfinished := bool(pending.offsets(root)):
            session.after_crash()
        if doubt or past.state.summary.started is None:
            session.start(doubt)
        elif is_unfinished:
            if self._keeper:
                self._keeper.follow_new_journal(past.state)
            session.recover()
        if self._mends:
            session.keep_redactions()
        return session

    def _salvage(
        self, past: History, scan: journal.Scan, manifest: ManifestFile, op: Operation
    ) -> None:
        """Extend the history in memory. Mending the journals then writes all of it at once."""
        from .salvage import salvage

        txn = self.draft(operations.SALVAGE, past)
        lines, self.loss = salvage(txn, scan, manifest, self.histories())
        self.store_content(txn)
        scan.data += lines
        past.length = len(scan.data)
        if self.loss and not op.mends:
            self.store.warn(f"in the journal, {self.loss}")

    def _admit(self, past: History, manifest: ManifestFile) -> str | None:
        """Refuse a store that this command may not write. Returns the doubt that it must mend."""
        doubt = trust.doubt(self.store.root, past, manifest)
        if doubt and not self._mends:
            raise trust.refusal(doubt)
        if past.state.summary.started is None and not (doubt or self._creates):
            raise history.no_store(self.store.root)
        if past.state.summary.started is None and not doubt:
            check_parses(manifest, past.state)
        return doubt


@contextmanager
def transaction(store: Store, op: Operation) -> Iterator[Transaction]:
    """For a command with nothing to stage beforehand."""
    with Writer(store) as writer, writer.transaction(op) as txn:
        yield txn


def _unfinished(error: OSError | CasError | MemoryError) -> Unfinished:
    if isinstance(error, MemoryError):
        cause = "there is not enough memory"
    else:
        cause = cause_of(error) if isinstance(error, OSError) else str(error).partition(";")[0]
    return Unfinished(
        f"{cause}. The change is recorded, so do not repeat it; "
        "remove the cause, and `ralph-cas repair` or the next write finishes it."
    )


class _Session:
    """The commits made during one hold of the lock."""

    def __init__(
        self,
        writer: Writer,
        op: Operation,
        past: History,
        manifest: ManifestFile,
        check_lock: Callable[[], None],
    ) -> None:
        self._spares_git = op.spares_git
        self._writer = writer
        self._root = writer.store.root
        self._past = past
        self._manifest = manifest
        self._check_lock = check_lock
        self._commit_end: int | None = None  # Of the command's own record in the journal.
        self._private: PrivateHistory | None = None

    @property
    def is_committed(self) -> bool:
        return self._commit_end is not None and journal.reaches(self._root, self._commit_end)

    def begin(self, op: Operation) -> Transaction:
        txn = self._writer.draft(op, self._past)
        if op.mends and not txn.is_planned(MANIFEST) and self._manifest.is_outdated():
            self._manifest.own_head = self._past.seen.manifest = None
        if not op.only_appends:
            self._absorb(txn)
        return txn

    def start(self, doubt: str | None) -> None:
        """Begin a history, or go on from a damaged one with what the manifest remembers."""
        if is_new := self._past.state.summary.started is None:
            # A commit of its own, so that objects without a journal always mean damage.
            txn = self._writer.draft(operations.START, self._past)
            txn.emit(Started(FORMAT, os.urandom(16).hex(), os.path.basename(self._root)))
            config_file.follow(txn)
            self._carry_out(txn)
            self._unmark()
        if doubt:
            from .manifest_import import import_manifest, rescue_unnamed

            txn, offset = self._writer.draft(operations.REBUILD, self._past), self._past.length
            txn.emit(Repaired("journal", JOURNAL, doubt))
            import_manifest(txn, self._manifest)
            if is_new:
                rescue_unnamed(txn)
            if self._manifest.head:
                txn.emit(
                    self._manifest.foreign_keys() or ForeignKeys(txn.state.summary.foreign_top, {})
                )
                self._manifest.own_head = None  # Not this history's, so it is stored first.
            self._absorb(txn)
            self._carry_out(txn)
            self.recover(offset)

    def finish(self, txn: Transaction) -> None:
        moves = moves_manifest(txn.state, txn.op, txn.events)
        if moves and not txn.op.mends:
            check_parses(self._manifest, txn.state)
        if moves and txn.op.only_appends:
            self._absorb(txn)
        if self._carry_out(txn):
            self._unmark()
        else:
            self.recover()

    def after_crash(self) -> None:
        """Sync what a killed writer changed, and drop its step if it made no commit."""
        from .recovery import sync_leftovers

        if not self._writer.rehearses:
            step_journal.drop_unfinished(self._root)
            sync_leftovers(Vault(self._writer.survey), self._past.state)

    def recover(self, *offsets: int) -> None:
        """Finish the commits from the marker's offset on, and from any of these."""
        from .recovery import recover

        for _ in range(_ATTEMPTS):
            txn = self.begin(operations.RECOVER)
            start = min([*offsets, *pending.offsets(self._root)], default=self._past.length)
            commits = [commit for _, commit in self._past.commits(start)]
            recover(txn, commits, mends_logs=self._writer.mends_logs)
            if self._carry_out(txn):
                self._unmark()
                return
        raise Failed("another program keeps writing the same files; try again when it is done")

    def keep_redactions(self) -> None:
        """Before anything is mended, or what a lost record had erased would be fetched again."""
        from .redaction import record_lost, update_list

        txn = self._writer.draft(operations.REDACT, self._past)
        record_lost(txn, self._past.rehearsed or journal.read_from(self._root))
        if txn.events:
            self._absorb(txn)
            self.finish(txn)
        if not self._writer.rehearses:
            update_list(self._root, journal.read_from(self._root))

    def _carry_out(self, txn: Transaction) -> bool:
        """Steps 4 to 7. False if part of the work must be planned again."""
        writer, manifest, mark = self._writer, self._manifest, txn.state.summary.mark
        close_claims(txn)
        moves = moves_manifest(txn.state, txn.op, txn.events)
        if moves and not mark and manifest.status and (held := txn.survey.look(MANIFEST)):
            txn.rescue(held)  # Whatever it says, the first write replaces it.

        if txn.events and txn.state.summary.format < FORMAT:
            txn.emit(Upgraded(FORMAT))

        # Step 4: the journal may name only what is durable.
        writer.store_content(txn)

        # Step 5: the append to the first journal is the commit point.
        events = txn.events
        writer.events += events
        line, txn.events = txn.close_record(), events  # The command reports from its events.
        if not writer.rehearses:
            self._write_local_records(txn)
        if line:
            self._append(txn, line)

        # Step 6: damaged copies, then names, then removals, and then the logs.
        done = writer.rehearses or all([txn.plan.swap(), *(step() for step in txn.afterwards)])

        # Step 7: the manifest, if this commit changes it or another program has.
        is_due = moves or (mark and self._manifest_lags(txn, mark.head))
        if is_due and self._spares_git and txn.checkout.is_as_committed(MANIFEST):
            self._past.seen.manifest = None  # It lags, until a command that the user gave.
        elif is_due:
            if (action := Action("rewrite", MANIFEST)) not in writer.actions[-1:]:
                writer.actions.append(action)
            if not writer.rehearses:
                done &= manifest_file.write(txn, manifest, mark.head if mark else None)
                self._manifest = ManifestFile(self._root, txn.state)
        return done and not any(side and side.is_partial for side in (txn, txn.opened_private))

    def _write_local_records(self, txn: Transaction) -> None:
        """The steps and the private record. Neither counts until the commit is made."""
        private = txn.opened_private
        self._private = past = private.past if private else None
        commit = private.commit() if private else None
        token = past.announce(txn.state.summary.head) if past and commit else ""
        txn.steps.write(txn.staging, txn.now, self._past.length, token)
        if past and commit:
            self._check_lock()
            past.append(commit)

    def _append(self, txn: Transaction, line: bytes) -> None:
        past = self._past
        if past.rehearsed is None:
            self._check_lock()
            if txn.op.adds_each_time:
                self._commit_end = past.length + len(line)
            journal.append(self._root, line, txn.staging, txn.journal_readers)
        else:
            past.rehearsed += line
        past.length += len(line)

    def _unmark(self) -> None:
        """Step 8."""
        if not self._writer.rehearses:
            if self._private:
                self._private.finish()
            pending.clear(self._root)

    def _manifest_lags(self, txn: Transaction, head: str) -> bool:
        manifest = self._manifest
        if txn.op != operations.RECOVER and (txn.op.only_appends or self._is_as_written()):
            return False
        if txn.plan.is_rehearsal and txn.is_planned(MANIFEST):
            return False
        if manifest.status and manifest.own_head == head:
            self._past.seen.manifest = files.fingerprint(manifest.status)
        return manifest.own_head != head

    def _is_as_written(self) -> bool:
        status = self._manifest.status
        return status is not None and files.fingerprint(status) == self._past.seen.manifest

    def _absorb(self, txn: Transaction) -> None:
        """Record what another program has written to the manifest."""
        if not (self._is_as_written() or txn.is_planned(MANIFEST)):
            manifest_file.absorb(txn, self._manifest)
