"""The steps that a transaction makes, noted as its events are emitted."""

import copy
from collections.abc import Iterable
from itertools import product

from msgspec.structs import replace

from ..model import records
from ..model.names import folders_above
from ..model.operations import Operation
from ..model.records import Event
from ..model.state import State
from ..model.steps import YOU, Cause, Change, Key, Kind, Step, mark, place, present, series_of
from ..store import git, step_journal
from ..store.handle import Store
from ..store.history import History
from ..store.staging import Staging

_Marks = dict[Key, tuple[str | None, str | None]]


class StepDraft:
    """A command that finds another program's work before doing its own makes two steps."""

    def __init__(self, store: Store, op: Operation, history: History) -> None:
        self._store = store
        self._op = op
        self._history = history
        self._state = history.state
        self._found: _Marks = {}
        self._own: _Marks = {}
        self._damaged_logs: set[str] = set()  # A log that only grew is no part of a step.
        # Under new rules, a file that is stored for the first time was most likely there before.
        self._has_new_rules = op.sets_rules
        self._was_left_out = history.seen.left_out
        self.others: list[Change] = []  # Changes that no event tells of.
        self.undid: list[int] = []
        self.written: list[Step] = []
        self._file_kind: Kind = "file"
        self._private_is_new = False
        self.is_always_a_step = False

    def for_private(self, state: State) -> "StepDraft":
        """A draft that notes the private files' events in this one's steps."""
        self._private_is_new = not state.files
        twin = copy.copy(self)
        twin._state, twin._file_kind = state, "private"
        return twin

    def before(self, event: Event) -> tuple[Key, str | None] | None:
        """Call before the event is applied, and give the result to `after`."""
        key: Key
        match event:
            case records.FileChanged() | records.FileDeleted():
                key = self._file_kind, event.path
            case records.Added() | records.Promoted() | records.Removed():
                key = "slot", event.slot
            case records.Moved():
                self._note_move(event)
                return None
            case records.Breached() if self._op.only_records:
                self._damaged_logs.add(event.path)
                return None
            case _:
                self._has_new_rules |= isinstance(event, records.Configured)
                return None
        return key, self._mark(key)

    def after(self, event: Event, noted: tuple[Key, str | None] | None) -> None:
        if noted:
            key, before = noted
            take = event.take if isinstance(event, records.FileChanged | records.Added) else None
            was_found = self._op.only_records or (take and take.origin == "found")
            marks = self._found if was_found and key not in self._own else self._own
            marks[key] = marks.get(key, (before,))[0], self._mark(key)

    def _note_move(self, move: records.Moved) -> None:
        """A step calls each slot by the name that it has at the step's end."""
        kinds: tuple[Kind, ...] = ("slot", "move")
        for marks, kind in product((self._found, self._own), kinds):
            if (kind, move.slot) in marks:
                marks[kind, move.name] = marks.pop((kind, move.slot))
        slot = self._state.slots[move.slot]
        marks = self._found if self._op.only_records else self._own
        before = marks.get(("move", move.name), (place(slot),))[0]
        marks["move", move.name] = before, place(replace(slot, name=move.name, stem=move.stem))

    def _mark(self, key: Key) -> str | None:
        return mark(present(series_of(self._state, key)), key[0])

    def note_missing(self, paths: Iterable[str]) -> None:
        """Files whose absence is a problem. Only the first snapshot to miss one tells of it."""
        seen, missing = self._history.seen, set(paths)
        self.others += (
            Change("missing", path, "", None) for path in sorted(missing - seen.missing)
        )
        seen.missing = missing

    def note_returned(self, paths: Iterable[str]) -> None:
        """Files that this commit puts back. It tells of those that an earlier step missed."""
        seen = self._history.seen
        returned = seen.missing.intersection(paths)
        self.others += (Change("missing", path, None, "") for path in sorted(returned))
        seen.missing = seen.missing - returned

    def note_left_out(self, paths: Iterable[str]) -> None:
        """If a later step stores these, as when .gitignore is deleted, it did not add them."""
        self._history.seen.left_out = set(paths)

    def _stopped_being_left_out(self, change: Change) -> bool:
        places = (change.name, *folders_above(change.name))
        return change.kind != "slot" and not self._was_left_out.isdisjoint(places)

    def replace_with(self, changes: Iterable[Change], op: Operation, *, is_join: bool) -> None:
        """For a pull, whose events retell local work that has its steps already.

        A join is always a step. It replaces the records that the latest steps name, and if one of
        those were the last, it would be taken for a step whose commit was never made.
        """
        self.is_always_a_step = is_join
        self._found, self._own, self._damaged_logs, self._op = {}, {}, set(), op
        self.others = list(changes)

    def write(self, staging: Staging, now: str, offset: int, private: str = "") -> None:
        """Call just before the commit, with the state at its head and the journal's old length.

        `private` is the token of the private files' record, if there is to be one.
        """
        self.written = self.drafted(now, offset, private)
        for step in self.written:
            if self._op.only_records and (cause := self._store.cause):
                step_journal.keep_words(self._store.root, step.step, cause.words)
        if self.written:
            step_journal.append(self._store.root, self.written, staging)

    def drafted(self, now: str, offset: int, private: str = "") -> list[Step]:
        """The steps that `write` would write."""
        found, own, cause = _changes(self._found), _changes(self._own), self._store.cause
        is_event = self._op.only_records and cause is not None and cause.is_always_a_step
        is_own = bool(own or self.others or self.is_always_a_step)
        if not (found or is_own or is_event or self._damaged_logs):
            return []
        root = self._store.root
        last = next(step_journal.newest_first(root), None)
        were_there = self._has_new_rules or last is None
        new = [
            each
            for each in found
            if each.before or not (were_there or self._stopped_being_left_out(each))
        ]
        # A copy of a project has the private files that it came with, and not their history.
        earlier = step_journal.newest_first(root) if private and self._private_is_new else ()
        if any(step.private for step in earlier):
            new = [each for each in new if each.kind != "private"]
        logs = (Change("log", path, "", "") for path in sorted(self._damaged_logs))
        others, git_head = [*self.others, *logs], git.head(root)
        steps: list[Step] = []
        first_number = step_journal.next_number(root)

        def add(by: Cause, changes: list[Change], first_stored: int = 0) -> None:
            number = first_number + len(steps)
            head = self._state.summary.head
            step = Step(number, now, by.by, head, offset, changes, first_stored, *git_head)
            step.unsure, step.private = by.is_unsure, private
            step.clock_was = last.latest_time if last and last.latest_time > now else ""
            steps.append(step)

        if self._op.only_records:
            add(cause or Cause(self._op.name), new + others, len(found) - len(new))
        else:
            if found:
                add(Cause(YOU), new, len(found) - len(new))
            if is_own:
                is_clone = last is None and offset == 0
                add(Cause(self._op.name), [] if is_clone else own + others, len(others) * is_clone)
                steps[-1].undid = self.undid
        return steps


def _changes(marks: _Marks) -> list[Change]:
    return [Change(*key, *pair) for key, pair in marks.items() if pair[0] != pair[1]]
