"""One commit in the making: its events, and the plan that makes the disk agree with them."""

import os
import stat
from collections.abc import Callable, Iterable

from ..model import clashes, fold
from ..model.chain import encode_record
from ..model.clock import timestamp
from ..model.errors import Rejected
from ..model.records import Added, Commit, Event, FileDeleted, Rescued
from ..model.settings import Settings
from ..store import disk, files, journal, pending
from ..store.files import Changing
from ..store.handle import Store
from ..store.history import History
from ..store.layout import VAULT, vault_path
from ..store.staging import Staged, Staging
from ..store.survey import Seen, Survey
from .obstacles import obstructed, unreadable
from .plan import Plan, Step


class Transaction:
    """Made by `Writer.transaction`, under the lock. Nothing changes on disk until it ends.

    Its one rule: whatever a step will replace or remove has been stored first.
    """

    def __init__(
        self, store: Store, op: str, history: History, staging: Staging, survey: Survey
    ) -> None:
        self.store = store
        self.op = op
        self.history = history
        self.state = history.state
        self.staging = staging
        self.survey = survey
        self.plan = Plan(store, staging)
        self.now = timestamp()
        self.events: list[Event] = []
        # Work for after the commit, such as an append. False means that it must be redone.
        self.afterwards: list[Callable[[], bool]] = []
        self.journal_readers = 0o777
        self.config_error: Rejected | None = None
        # Digests that get their object in this commit.
        self.claimed: set[str] = set()
        self._sources: dict[str, str] = {}
        self._end: int | None = None  # Of this commit's record in the journal.

    @property
    def is_committed(self) -> bool:
        return self._end is not None and journal.reaches(self.store.root, self._end)

    @property
    def settings(self) -> Settings:
        assert self.state.summary.config
        return self.state.summary.config.settings

    def emit(self, event: Event) -> None:
        """Add an event. Raises Rejected, having added nothing, if its paths are not free.

        A tracked file gives way, with a recorded deletion, if it is gone from the disk or is to be
        kept as a slot or a log from now on.
        """
        giving_way = []
        for wanted in clashes.wanted_by(self.state, event):
            for rival in clashes.rivals(self.state, wanted):
                is_gone = not os.path.isfile(self.store.path(rival.path))
                if rival.kind != "tracked" or not (is_gone or rival.path == wanted.path):
                    raise Rejected(clashes.describe(wanted, rival))
                giving_way.append(rival.path)
        for path in dict.fromkeys(giving_way):
            self.emit(FileDeleted(path))
        if isinstance(event, Added):
            blob = self.state.objects.get(event.take.blake3)
            if blob is None or blob.slot is None:
                self.claimed.add(event.take.blake3)
        fold.apply(self.state, event, self.now)
        self.events.append(event)

    def stage_bytes(self, chunks: Iterable[bytes | memoryview], mode: int) -> Staged:
        """Copy bytes in and plan their place in the vault. An event must then name them."""
        staged = self.staging.copy_stream(chunks, [mode & 0o444 | 0o400])
        self.survey.staged.setdefault(staged.digest, staged)
        self.secure(staged.digest)
        return staged

    def secure(self, digest: str, candidates: Iterable[str] = ()) -> str | None:
        """See that the vault will hold these bytes, from a staged copy or any good candidate.

        Returns a path that has them now, or None if no good copy is left.
        """
        if source := self._sources.get(digest):
            return source
        path = vault_path(digest)
        held = self.survey.look(path)
        if held and held.digest == digest:
            source = self._sources[digest] = self.store.path(path)
            return source
        staged = self.survey.staged.get(digest) or self._stage_any(digest, candidates)
        if staged is None:
            return None
        source = self._sources[digest] = staged.copies[0]
        self.replace_stored(path, held, source)
        return source

    def keep(self, seen: Seen) -> None:
        """Secure a working file's bytes. An event must then name them."""
        if self.secure(seen.digest, [seen.path]) is None:
            raise Changing(seen.path)

    def rescue(self, seen: Seen) -> None:
        """Keep bytes that are in the way, so that they can be read by their hash."""
        if stat.S_ISDIR(seen.status.st_mode):
            raise obstructed(seen.path)
        self.check_readable(seen.path)
        if seen.digest:
            self.keep(seen)
            if seen.digest not in self.state.objects:
                self.emit(Rescued(seen.path, seen.digest, seen.status.st_size))

    def check_readable(self, path: str) -> None:
        """Bytes that cannot be read cannot be stored, and so must not be replaced."""
        if reason := self.survey.unreadable.get(path):
            raise unreadable(path, reason)

    def replace_stored(self, path: str, held: Seen | None, source: str, link: bool = False) -> None:
        if held:
            self.rescue(held)
        self.plan.unsynced.append(source)
        self.plan.store_copy(Step(path, source, held.status if held else None, not link))

    def place(self, path: str, held: Seen | None, source: str) -> None:
        """Give the file at `source` the working name `path`, where `held` is now."""
        self.plan.way.check(path)
        self.check_readable(path)
        if held:
            self.rescue(held)
        self.plan.name(Step(path, source, held.status if held else None))

    def remove(self, held: Seen) -> None:
        """Remove a file whose bytes the caller has stored, or been told to destroy."""
        self.plan.name(Step(held.path, None, held.status))

    def private_copy(self, digest: str, source: str, mode: int) -> str:
        """A staged copy of the file at `source`, with exactly this mode."""
        staged = self.staging.copy_stream(files.file_chunks(source), [mode])
        if staged.digest != digest:
            raise Changing(source)
        if stat.S_IMODE(os.stat(path := staged.copies[0]).st_mode) != mode:
            disk.set_mode(path, mode)
        self.plan.unsynced.append(path)
        return path

    def _stage_any(self, digest: str, candidates: Iterable[str]) -> Staged | None:
        for path in candidates:
            if (seen := self.survey.look(path)) and seen.digest == digest:
                staged = self.survey.stage(self.staging, self.store.path(path)).staged
                if staged.digest == digest:
                    return staged
        for chunks in self.store.elsewhere(digest):
            staged = self.staging.copy_stream(chunks, [0o400])
            if staged.digest == digest:
                return staged
        return None

    def close_record(self, op: str) -> bytes:
        """The journal line for the events so far, for a caller that rewrites the journal itself."""
        if not self.events:
            return b""
        commit, self.events = Commit(self.now, op, self.events), []
        head, line = encode_record(self.state.summary.head, commit)
        fold.close(self.state, head, commit)
        return line

    def commit(self, check_lock: Callable[[], None]) -> None:
        """Make the new copies durable, then append the events to both journals."""
        root = self.store.root
        self.plan.prepare()
        for digest in self._sources:  # Their staged copies have been used up.
            self.survey.staged.pop(digest, None)
        if self.events or self.plan.targets:
            # Before any name changes, so that the next writer knows to sync what we could not.
            pending.mark(root, self.history.length)
        self.plan.install(*([VAULT] if self.events else []))
        if not self.events:
            return
        commit = Commit(self.now, self.op, self.events)
        head, line = encode_record(self.state.summary.head, commit)
        check_lock()
        self._end = self.history.length + len(line)
        journal.append(root, line, self.staging, self.journal_readers)
        self.history.length = self._end
        fold.close(self.state, head, commit)
