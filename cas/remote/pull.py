"""Taking a remote's history: content first, then both journals at once, then the working files."""

import os
import re
from contextlib import suppress

from msgspec import Struct

from ..model import operations, redactions
from ..model.chain import common_length, decode_records
from ..model.clock import timestamp
from ..model.errors import Damaged, Failed, NotFound, Rejected
from ..model.records import Rescued
from ..model.settings import RemoteSettings
from ..model.state import State
from ..model.steps import changes_between
from ..model.text import first_few
from ..reconcile import recovery, redaction, trust
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import disk, history, journal, local_facts, lock, pending, scaffold
from ..store.handle import Progress, Store
from ..store.history import History, LastSeen, events_of
from ..store.layout import STORE
from ..store.local_facts import LocalFacts
from . import histories, working_files
from .backend import connect
from .content import name_of
from .join import Join, Renumbered
from .merging import Conflict, Merger
from .private_paths import check_private_files
from .receiving import Receiver, has_fetched
from .redacted_there import check_not_revived, check_own_work, notes_on_joined_work
from .remotes import choose, in_force, keep_in_force, outside
from .validation import checked_state
from .withholding import may_be_absent
from .working_files import check_spellings

_ATTEMPTS = 8
_REDACTED_THERE = (
    "a secret was redacted on the remote, and this pull has taken it out here too; "
    "`ralph-cas redact` lists any place in this copy that still has it"
)


class Pulled(Struct):
    remote: str
    url: str
    root: str
    head: str = ""
    commits: int = 0
    objects: int = 0
    bytes: int = 0
    ahead: int = 0  # Commits that only this project has.
    renumbered: list[Renumbered] = []
    merged: list[str] = []  # The new versions that hold both sides' edits of a file.
    conflicts: list[Conflict] = []
    rescued: list[Rescued] = []  # Unrecorded local bytes that were in the way.
    withheld: list[str] = []  # Files whose content is not pushed, and so did not arrive.
    lost: list[str] = []  # With `partial`, what the remote had no good copy of.
    notes: list[str] = []


def pull(
    store: Store,
    remote: str | None,
    *,
    join: bool = False,
    partial: bool = False,
    progress: Progress | None = None,
) -> Pulled:
    root = store.root
    name, url = choose(root, in_force(root, history.load(root).state), remote, to_read=True)
    return _Pull(store, Pulled(name, url, root), join, partial, progress).run()


def clone(
    store: Store, remote: str, *, partial: bool = False, progress: Progress | None = None
) -> Pulled:
    """Into the store's root: a new or empty folder, or one that a stopped clone left."""
    root = store.root
    url = outside(root, remote)
    is_new = not os.path.lexists(root)
    if not (is_new or _is_free(root)):
        raise Rejected(f"{root} is not an empty folder; clone into a new one, or pull there")
    attempt = _Pull(store, Pulled(url, url, root), False, partial, progress)
    try:
        return attempt.run()
    except BaseException as error:
        if not history.exists(root) and has_fetched(root) and not isinstance(error, Rejected):
            error.add_note(f"what was fetched is kept in {root}; the same command goes on from it")
        elif is_new and not history.exists(root):
            with suppress(OSError):
                disk.remove_tree(f"{root}/{STORE}")
            with suppress(OSError):
                disk.remove_folder(root)
        raise


def _is_free(root: str) -> bool:
    if not os.path.isdir(root):
        return False
    work = recovery.announced(root)
    if work and work.old_config == "":
        return True
    return set(os.listdir(root)) <= {STORE, "lost+found"} and not history.exists(root)


class _Pull:
    def __init__(
        self, store: Store, result: Pulled, join: bool, partial: bool, progress: Progress | None
    ) -> None:
        self._store = store
        self._root = store.root
        self._result = result
        self._join = join
        self._partial = partial
        self._progress = progress
        self._backend = connect(result.url)
        self._writer = Writer(store, creates=True, mends=True)
        self._receiver = Receiver(self._writer, self._backend)
        self._taken = 0  # The journal's length once it has the remote's records.

    def run(self) -> Pulled:
        result, root = self._result, self._root
        listed = histories.listed(self._backend)
        ours = journal.scan(root).data
        theirs = histories.read_history(self._backend, listed, ours)
        if not (theirs or ours):
            raise NotFound(f"{result.url} holds no project; `ralph-cas push` puts one there")
        histories.check_same_project(ours, theirs, result.url)
        # A push that was stopped may have recorded a redaction there, and not carried it out.
        theirs = redactions.applied(theirs, redactions.recorded_in(theirs))
        ours = self._with_lost_redactions(ours, theirs)
        if fault := redactions.fault_in(theirs, known=redactions.recorded_in(ours)):
            raise Damaged(f"in the history of {result.url}, {fault}; nothing was changed")
        _, theirs, shared = histories.compared(ours, theirs, result.url)
        self._writer.histories = lambda: iter([theirs])
        state = checked_state(theirs, shared, result.url) if shared < len(theirs) else None
        if state and not ours:
            self._check_same_files(state, theirs)
        if not ours:
            above = {*disk.make_folders(root), os.path.dirname(root)}
            disk.sync_many([folder for folder in above if os.access(folder, os.R_OK)])
        with self._writer, self._receiver:
            if state and not any(self._take(theirs, state) for _ in range(_ATTEMPTS)):
                raise Failed("other commands keep writing here; pull again when they are done")
            # Like any writer, this one first finishes what the pending marker lists.
            with self._writer.transaction(operations.PULL) as txn:
                pass
            disk.sync(self._store.layout.vault)
        final = journal.read_from(root)
        if theirs and final.startswith(theirs):
            histories.save_pushed(root, result.url, final, len(theirs), listed[-1].start)
        result.head = txn.state.summary.head
        result.objects, result.bytes = self._receiver.objects, self._receiver.bytes
        result.ahead = final.count(b"\n", common_length(final, theirs))
        if result.commits and (unsent := redactions.recorded_in(final[len(theirs) :])):
            unmasked = histories.read_history(self._backend, listed, b"")
            result.notes += notes_on_joined_work(root, final, unsent, unmasked)
        if state:
            since = events_of(decode_records(final[self._taken :]))
            result.rescued = [event for event in since if isinstance(event, Rescued)]
        return result

    def _with_lost_redactions(self, ours: bytes, theirs: bytes) -> bytes:
        """The local journal, mended first if it has lost a redaction that the remote never got.

        Its masked records could not be compared with the remote's otherwise.
        """
        lost = redaction.lost_from(self._root, ours, theirs)
        is_masked = bool(ours and lost) and redactions.applied(ours, lost) == ours
        if not is_masked or redactions.applied(theirs, lost) == theirs:
            return ours
        with Writer(self._store, mends=True) as writer, writer.transaction(operations.PULL):
            pass
        return journal.scan(self._root).data

    def _check_same_files(self, state: State, theirs: bytes) -> None:
        """Refuse a folder without a store whose manifest shows that it is another project's."""
        manifest = ManifestFile(self._root, State())
        if manifest.head and manifest.head.encode() not in theirs:
            hashes = set(re.findall("[0-9a-f]{64}", manifest.data.decode(errors="replace")))
            assert state.summary.started
            if hashes.isdisjoint(state.objects):
                raise histories.another_project(self._result.url, state.summary.started.name)

    def _take(self, theirs: bytes, state: State) -> bool:
        """Fetch the content, and swap in the history. False if a local command got in first."""
        past = self._settled_past(theirs)
        assert past.scan
        ours = past.scan.data
        histories.check_same_project(ours, theirs, self._result.url)
        ours, theirs, shared = histories.compared(ours, theirs, self._result.url)
        self._taken = len(ours)
        if shared == len(theirs):
            return True
        if shared < len(ours) and not self._join:
            raise histories.diverged(self._result.remote, ours[shared:], theirs[shared:])
        if arriving := redactions.recorded_in(theirs[shared:]) if ours else []:
            check_own_work(self._root, past.scan.data, arriving, self._result.remote)
        check_private_files(self._root, past.state, state)
        if shared == len(ours):  # A join may yet move one of two such names aside.
            check_spellings(self._writer.staging, state)
        asked_again = _worth_asking_for(
            state,
            local_facts.load(self._root).withheld,
            past.state if shared < len(ours) else state,
        )
        wanted = [d for d in state.objects if d not in past.state.objects or d in asked_again]
        absent = self._receiver.fetch(state, wanted, self._progress)
        if redaction.swaps_lines(redaction.combined(arriving), self._receiver.content):
            raise Damaged(
                f"in the history of {self._result.url}, a redaction does more than overwrite "
                "sealed lines with stars; nothing was changed"
            )
        with lock.exclusive(self._store, operations.PULL.name) as check_lock:
            scan = journal.scan(self._root, past.scan.head)
            if scan.data != past.scan.data:
                return False
            start = History(self._root, state, len(ours), LastSeen())
            txn = self._writer.draft(operations.JOIN, start)
            erased = {d for each in arriving for d in each.erased if d not in state.objects}
            target = theirs + self._local_lines(txn, past.state, ours, theirs, shared)
            check_not_revived(erased, past.state, state, self._result.remote)
            facts = local_facts.load(self._root)
            work = self._plan(past.state, state, target, shared, absent, asked_again, facts)
            self._receiver.deposit(txn, (digest for digest in wanted if digest in state.objects))
            if late := asked_again - absent:
                work.late_files = [
                    path for path, kept in past.state.files.items() if kept.current.blake3 in late
                ]
            if work.late_files:
                recovery.announce(self._root, shared, work, self._writer.staging)
            self._writer.store_content(txn, remember=True)
            local_facts.save(self._root, facts)
            check_lock()
            changes = changes_between(past.state, state)
            txn.steps.replace_with(changes, operations.PULL, is_join=shared < len(ours))
            if arriving:
                redaction.drop_caches(self._root)
                self._result.notes.append(_REDACTED_THERE)
            self._swap(txn, scan, target, shared, work)
        self._taken = len(target)
        self._result.commits = theirs.count(b"\n", shared)
        return True

    def _settled_past(self, theirs: bytes) -> History:
        """The local history, once whatever an earlier command left is finished."""
        past = history.load_whole(self._root)
        manifest = ManifestFile(self._root, past.state)
        assert past.scan
        # Damaged journals may hold records that the remote lacks. A writer salvages those.
        has_own_records = not (past.scan.whole or past.scan.ends_within(theirs))
        if trust.doubt(self._root, past, manifest) and not has_own_records:
            return history.load_whole(self._root, manifest.head)
        if has_own_records or (past.state.summary.started and pending.offsets(self._root)):
            with self._writer.transaction(operations.PULL):
                pass
            return history.load_whole(self._root)
        return past

    def _local_lines(
        self, txn: Transaction, old: State, ours: bytes, theirs: bytes, shared: int
    ) -> bytes:
        """What follows the remote's history: the local commits, and merges of local edits."""
        result, content, lines = self._result, self._receiver.content, b""
        merger = Merger(txn, content)
        if shared < len(ours):
            join = Join(txn, ours, theirs, shared)
            lines = join.replay(content, merger)
            result.renumbered, result.notes = join.renumbered, list(dict.fromkeys(join.notes))
            check_spellings(txn.staging, txn.state)
        # Without a store, an edited file cannot be told from an older one, so none is merged.
        for path, kept in txn.state.files.items() if ours else ():
            merger.unrecorded(kept, old.files.get(path))
        result.merged, result.conflicts = merger.merged, merger.conflicts
        return lines + txn.close_record("merge")

    def _plan(
        self,
        old: State,
        new: State,
        target: bytes,
        shared: int,
        absent: set[str],
        asked_again: set[str],
        facts: LocalFacts,
    ) -> recovery.Incoming:
        result = self._result
        absent = absent & new.objects.keys()
        unsent = (absent & may_be_absent(new)) - self._receiver.offered
        result.lost = [name_of(new, digest) for digest in sorted(absent - unsent)]
        if result.lost and not self._partial:
            error = Damaged(f"{result.url} has no good copy of {first_few(result.lost, 1)}")
            error.add_note(f"nothing was changed; {histories.MEND}; --partial takes all the rest")
            raise error
        arrived = list(events_of(decode_records(target[shared:])))
        survey = self._writer.survey
        work = working_files.work_between(old, new, arrived, asked_again - unsent, survey)
        working_files.spare_other_spellings(work, old, new, self._writer.staging)
        result.withheld = [p for p in work.files if new.files[p].current.blake3 in unsent]
        for name, digests in work.slots.items():
            held_back = digests & unsent
            result.withheld += (p for p, t in new.slots[name].names() if t.blake3 in held_back)
            digests -= unsent
        work.files = [path for path in work.files if new.files[path].current.blake3 not in absent]
        working_files.check_way(survey, work, new)
        working_files.check_seals(
            work, new, events_of(decode_records(target)), self._receiver.content
        )
        assert new.summary.config
        settings, now = new.summary.config.settings, in_force(self._root, old)
        if old.summary.started is None:  # A first pull keeps its source as a remote.
            names = (name for name, each in settings.remotes.items() if each.url == result.url)
            result.remote = next(names, "origin")
            now.remotes.setdefault(result.remote, RemoteSettings(result.url))
        if work.old_config is not None:
            result.notes = result.notes + keep_in_force(facts, now, settings)
        # The list is saved before the journals are swapped, and the pull may stop in between. So it
        # keeps what the old history names, even if the new one purges it. The next pull drops that.
        facts.withheld = unsent | (facts.withheld - asked_again) & old.objects.keys()
        return work

    def _swap(
        self,
        txn: Transaction,
        scan: journal.Scan,
        target: bytes,
        shared: int,
        work: recovery.Incoming,
    ) -> None:
        root, staging = self._root, self._writer.staging
        if any(scan.found.values()) or (scan.data and scan.found):
            journal.mend(root, scan, staging)
        scaffold.build(root, staging)
        pending.clear(root, spared=shared)  # The announcement replaces that one with no gap.
        recovery.announce(root, shared, work, staging)
        txn.steps.write(staging, timestamp(), shared)
        journal.replace(root, scan, target, staging)


def _worth_asking_for(theirs: State, absent: set[str], ours: State) -> set[str]:
    """The content that this copy lacks on purpose, and that the remote may have by now.

    Earlier states that either side thinned are left out, or thinning would be undone by each pull.
    """
    present = {kept.current.blake3 for kept in theirs.files.values() if not kept.deleted}
    blobs = ((digest, side.objects.get(digest)) for digest in absent for side in (theirs, ours))
    thinned = {digest for digest, blob in blobs if blob and blob.thinned}
    return {digest for digest in absent - (thinned - present) if digest in theirs.objects}
