"""The private side of a transaction: the same planner, over the private files' own history.

Both sides share one plan and one step, and they are committed together. Private bytes go from the
working file straight to the data folder. They are in the project's tmp/ only on their way back.
"""

from collections.abc import Iterable
from functools import cached_property
from weakref import proxy

from msgspec.structs import replace

from ..model.records import Commit
from ..model.refs import slot_of_path
from ..model.settings import Settings
from ..model.state import State, Tracked
from ..store import files
from ..store.history import History, LastSeen
from ..store.private import PrivateHistory
from ..store.survey import Survey
from ..store.vault import Deposit, Mismatch
from .rules import Rules
from .transaction import Transaction


def is_private(state: State, rules: Rules, path: str) -> bool:
    """Whether a file's history is private. One that the project's history ever kept is not."""
    return rules.is_private(path) and not (
        path in state.files or path in state.summary.logs or slot_of_path(state, path)
    )


class PrivateTransaction(Transaction):
    """It has a survey of its own, so that no private digest reaches a cache in the project."""

    def __init__(self, public: Transaction) -> None:
        store = public.store
        self.past = PrivateHistory(store.root)
        history = History(store.root, self.past.state, 0, LastSeen())
        super().__init__(store, public.op, history, public.staging, Survey(store.root), public.plan)
        # Two sides that held each other would keep their files open until a garbage collection.
        self._public: Transaction = proxy(public)
        self.survey.gone = public.survey.gone
        self.way, self.now = public.way, public.now
        self.steps = public.steps.for_private(self.state)
        self.vault = Deposit(self.past.survey(), self.staging, self.plan)

    @property
    def settings(self) -> Settings:
        return self._public.settings

    @property
    def states(self) -> list[State]:
        return self._public.states

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self.settings)

    def covers(self, path: str) -> bool:
        """False for a file that a rule has come to name or to ignore since it was recorded."""
        return is_private(self._public.state, self._rules, path)

    def live_files(self) -> list[Tracked]:
        return [f for f in self.state.files.values() if not f.deleted and self.covers(f.name)]

    def prepare(self) -> bool:
        """Call before anything is recorded. False where there can be no private folder."""
        if not (self.plan.is_rehearsal or self.past.create()):
            return False
        self.vault = Deposit(self.past.survey(), self.staging, self.plan)
        return True

    def secure(self, digest: str, candidates: Iterable[str] = ()) -> bool:
        if self.vault.is_sound(digest):
            return True
        for seen in filter(None, map(self.survey.entry, candidates)):
            if seen.digest != digest:
                continue
            if not self.plan.is_rehearsal:
                location = self.store.path(seen.path)
                chunks = files.file_chunks(location) if seen.content is None else [seen.content]
                try:
                    self.past.store(digest, chunks)
                except Mismatch:
                    continue
            return True
        return False

    def _side_for(self, path: str) -> Transaction:
        return self

    def hide_digests(self) -> None:
        """The actions are printed, and a private file's digest would let a guess be tested."""
        self.plan.actions[:] = (
            replace(action, blake3=None) if action.path in self.state.files else action
            for action in self.plan.actions
        )

    def commit(self) -> Commit | None:
        return Commit(self.now, self.op.name, self.events) if self.events else None
