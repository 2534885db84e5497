"""One commit in the making: its events, and the plan that makes the disk agree with them."""

import stat
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..model import clashes, fold, long_text
from ..model.chain import encode_record
from ..model.clock import timestamp
from ..model.errors import Rejected
from ..model.operations import Operation
from ..model.records import Added, Commit, Event, FileDeleted, ForeignKeys, Moved, Rescued, Upgraded
from ..model.settings import Settings
from ..model.state import State
from ..store.files import Changing, Chunks
from ..store.handle import Store
from ..store.history import History
from ..store.plan import Action, Placing, Plan
from ..store.staging import Staged, Staging
from ..store.survey import Seen, Survey, kind_on_disk
from ..store.vault import Deposit
from .checkout import Checkout
from .obstacles import Way, obstructed, unreadable
from .secrets import secret_entries
from .step_draft import StepDraft

if TYPE_CHECKING:
    from .private import PrivateTransaction


class Transaction:
    """Collects events and steps under the lock. The `Writer` that made it then carries them out.

    Planning only reads the project, and writes only to the staging folder. It has one rule:
    whatever a step will replace or remove is stored first, unless it has been purged.
    """

    def __init__(
        self,
        store: Store,
        op: Operation,
        history: History,
        staging: Staging,
        survey: Survey,
        plan: Plan,
    ) -> None:
        self.store = store
        self.op = op
        self.history = history
        self.state = history.state
        self.staging = staging
        self.survey = survey
        self.plan = plan
        self.vault = Deposit(survey, staging, plan)
        self.way = Way(store.root)
        self.folder_modes = survey.folder_modes_now()
        self.checkout = Checkout(store.root)
        self.steps = StepDraft(store, op, history)
        self.now = timestamp()
        self.events: list[Event] = []
        # Work for after the commit, such as an append. False means that it must be planned again.
        self.afterwards: list[Callable[[], bool]] = []
        self.is_partial = False  # Set where more must be planned once this much is done.
        self.journal_readers = 0o777
        self.config_error: Rejected | None = None
        self.new_objects: set[str] = set()  # The digests whose object this commit gives to a slot.
        self.revived: set[str] = set()  # The removed slots that this commit brings back.
        self.purged: set[str] = set()  # The digests that this commit erases.
        # The path and digest of each file that a renamed slot may still have at its old place.
        self.vacated: set[tuple[str, str]] = set()
        self.opened_private: PrivateTransaction | None = None

    @property
    def private(self) -> "PrivateTransaction":
        """The side of this transaction that deals with the private files."""
        from .private import PrivateTransaction

        self.opened_private = self.opened_private or PrivateTransaction(self)
        return self.opened_private

    @property
    def states(self) -> list[State]:
        """Those that call for working files: the project's and, if in use, the private one."""
        return [self.state, *([self.opened_private.state] if self.opened_private else [])]

    @property
    def settings(self) -> Settings:
        assert self.state.summary.config
        return self.state.summary.config.settings

    def emit(self, event: Event) -> None:
        """Add an event. Raises Rejected, having added nothing, if its paths are not free.

        A tracked file gives way, with a recorded deletion, if it is gone from the disk or is to be
        kept as a slot or a log from now on.
        """
        if isinstance(event, Moved) and (fault := clashes.move_fault(self.state, event)):
            raise Rejected(fault)
        giving_way, new_paths = [], clashes.wanted_by(self.state, event)
        for wanted in new_paths:
            for rival in clashes.rivals(self.state, wanted):
                # An empty folder gives way to what comes into it, and a link to a slot or a log.
                kind = kind_on_disk(self.survey.own_status(rival.path))
                is_gone = kind != "file" and (kind, wanted.kind) != ("link", "tracked")
                if rival.kind != "tracked" or not (is_gone or rival.path == wanted.path):
                    raise Rejected(clashes.describe(wanted, rival))
                giving_way.append(rival.path)
        for path in dict.fromkeys(giving_way):
            self.emit(FileDeleted(path))
        if isinstance(event, Added):
            blob = self.state.objects.get(event.take.blake3)
            if blob is None or blob.slot is None:
                self.new_objects.add(event.take.blake3)
        if isinstance(event, ForeignKeys):
            parts = (long_text.shortened(p, self.state.texts) for p in (event.top, event.slots))
            event = ForeignKeys(*parts)
        if slot := clashes.revived_by(self.state, event):
            self.revived.add(slot.name)
        noted = self.steps.before(event)
        fold.apply(self.state, event, self.now, None if giving_way else new_paths)
        self.steps.after(event, noted)
        self.events.append(event)

    def close_record(self, op: str | None = None) -> bytes:
        """The journal line for the events so far, which are then taken to be history."""
        if not self.events:
            return b""
        commit, self.events = Commit(self.now, op or self.op.name, self.events), []
        # Release 0.1.0 must be able to follow the chain as far as the upgrade, where it stops.
        upgrades = any(isinstance(event, Upgraded) for event in commit.events)
        redactable = self.state.summary.format > 1 and not upgrades
        head, line = encode_record(self.state.summary.head, commit, redactable=redactable)
        fold.close(self.state, head, commit)
        return line

    def is_planned(self, path: str) -> bool:
        return path in self.plan.targets

    def stage_bytes(self, chunks: Chunks, mode: int) -> Staged:
        """Copy bytes in and plan their place in the vault. An event must then name them."""
        staged = self.staging.copy_stream(chunks, [mode & 0o444 | 0o400])
        self.survey.offer(staged)
        self.secure(staged.digest)
        return staged

    def secure(self, digest: str, candidates: Iterable[str] = ()) -> bool:
        """See that the vault will hold these bytes. False if no good copy of them is left.

        They come from a staged copy, from one of the candidate files, or from a remote.
        """
        if self.vault.is_sound(digest):
            return True
        staged = self.survey.staged.get(digest) or self._stage_any(digest, candidates)
        if staged is None:
            return False
        if damaged := self.vault.in_the_way(digest):
            self.rescue(damaged)
        self.vault.add(staged, damaged)
        return True

    def content(self, digest: str) -> Chunks | None:
        """Good bytes for a digest, wherever they must come from."""
        return self.vault.chunks(digest) if self.secure(digest) else None

    def keep(self, seen: Seen) -> None:
        """Secure a working file's bytes. An event must then name them."""
        if not self.secure(seen.digest, [seen.path]):
            raise Changing(seen.path)

    def rescue(self, seen: Seen) -> None:
        """Keep bytes that are in the way, so that they can be read by their hash."""
        if stat.S_ISDIR(seen.status.st_mode):
            raise obstructed(seen.path)
        self.check_readable(seen.path)
        if (side := self._side_for(seen.path)) is not self:
            side.rescue(seen)
            return
        is_recorded = seen.digest in self.state.objects
        if seen.digest and (is_recorded or seen.digest not in self.purged):
            self.keep(seen)
            if not is_recorded:
                self.emit(Rescued(seen.path, seen.digest, seen.size))

    def _side_for(self, path: str) -> "Transaction":
        """The side that may keep the bytes at this path: the private one, for a private file."""
        if not (secret_entries(path) and self.state.summary.config and self.private.covers(path)):
            return self
        if not self.private.prepare():
            raise Rejected(f"{path} is in the way, and there is no data folder to keep it in")
        return self.private

    def check_readable(self, path: str) -> None:
        """Refuse to replace a file that cannot be read, since its bytes cannot be stored."""
        if reason := self.survey.unreadable.get(path):
            raise unreadable(path, reason)

    def place(self, path: str, held: Seen | None, source: str, digest: str) -> None:
        """Give the file at `source` the working name `path`, where `held` is now."""
        (self.way.check if held else self.way.check_above)(path)
        self.check_readable(path)
        if held:
            self.rescue(held)
        step = Placing(path, source, held.status if held else None)
        self.plan.name(step, Action("write", path, digest))

    def place_object(
        self, path: str, held: Seen | None, source: str, digest: str, *, link: bool = False
    ) -> None:
        """The same for an object. Unless it is to be linked, `source` is used up."""
        if held:
            self.rescue(held)
        if link:
            self.plan.unsynced.append(source)
        step = Placing(path, source, held.status if held else None, not link)
        self.plan.store_copy(step, Action("store", path, digest))

    def remove(self, held: Seen) -> None:
        self.rescue(held)
        self.plan.name(
            Placing(held.path, None, held.status), Action("remove", held.path, held.digest)
        )

    def _stage_any(self, digest: str, candidates: Iterable[str]) -> Staged | None:
        """Stage the first good copy, from a candidate file or else from a remote.

        A rehearsal copies and downloads nothing, and takes a remote's copy to be good.
        """
        for path in candidates:
            seen = self.survey.look(path)
            if seen and seen.kind != "file":
                seen = self.survey.entry(path)
            if seen and seen.digest == digest:
                if self.plan.is_rehearsal:
                    return Staged(digest, seen.size, [self.store.path(path)], ())
                if seen.content is not None:
                    mode = self.survey.privacy.mode_for(self.store.path(path), seen.status)
                    return self.staging.copy_stream([seen.content], [mode & 0o444])
                staged = self.survey.stage(self.staging, self.store.path(path)).staged
                if staged.digest == digest:
                    return staged
        for chunks in self.store.elsewhere(digest):
            blob = self.state.objects.get(digest)
            if self.plan.is_rehearsal and blob and not blob.sealed:
                return Staged(digest, blob.size, [self.staging.new_path()], ())
            staged = self.staging.copy_stream(chunks, [0o400])
            if staged.digest == digest:
                return staged
        return None
