"""Taking steps back. An undo is a step too, so it loses nothing and can itself be undone."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from ..capture.causes import caused_by
from ..capture.snapshot import snapshot
from ..model import clashes, operations
from ..model.errors import CasError, NotFound, Rejected
from ..model.names import folders_above
from ..model.records import FileDeleted, Moved, Removed, Version
from ..model.refs import slot_of_path
from ..model.side_files import SIDES
from ..model.state import Series, Slot, State
from ..model.steps import (
    YOU,
    Cause,
    Change,
    Step,
    is_same_state,
    marked,
    name_and_stem,
    path_of,
    place,
    present,
    series_of,
)
from ..model.text import shortened
from ..model.times import parse_span, parse_time
from ..reconcile.converge import Work, converge, plan_removals, removal_work, slot_work
from ..reconcile.folder_modes import mode_now, open_ahead, set_back
from ..reconcile.moving import check_move, move_work, rename
from ..reconcile.record import put_back
from ..reconcile.rules import Rules
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..slots.promote import make_current
from ..store import files, git, runs, step_journal
from ..store.handle import Progress, Store
from .history import (
    change_line,
    describe,
    find_step,
    in_brief,
    net_changes,
    sort_changes,
    steps_back,
)
from .rehearsed_snapshot import rehearse_snapshot

# A watcher may record one long deletion as several steps, which then follow each other closely.
_ONE_DELETION_S = 10
_WATCHERS = (operations.RUN.name, operations.WATCH.name)
_LISTED = 5
_LONGEST_CAUSE = 40
_VERSIONED = ("file", "slot", "private")


class Undone(Struct):
    step: int | None  # The undo's own step. None for a dry run, or where nothing had to change.
    undid: list[int]  # The first and the last of the steps that were taken back.
    brought_back: list[str]
    changed: list[str]
    removed: list[str]
    unavailable: list[str]  # Their earlier bytes were purged, thinned or lost, so they were left.
    notes: list[str]
    dry_run: bool = False

    @property
    def ok(self) -> bool:
        return not self.unavailable

    @property
    def has_work(self) -> bool:
        return bool(self.brought_back or self.changed or self.removed or self.unavailable)


def undo(
    store: Store,
    number: int | None = None,
    *,
    to: int | str | datetime | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Undone:
    if number is not None and to is not None:
        raise Rejected("give the step to undo, or the step to go back to, and not both")
    if not (force or dry_run) and runs.is_another_at_work(store.root):
        raise _refusal("another `ralph-cas run` is at work in this project")
    finder = caused_by(store, Cause(YOU, is_unsure=True))
    if not dry_run:
        for line in snapshot(finder, op=operations.SNAPSHOT, progress=progress).losses():
            store.warn(line)
    had_objects = os.path.isdir(store.layout.objects)
    with Writer(store, rehearses=dry_run) as writer:
        with writer.transaction(operations.UNDO) as txn:
            unrecorded = rehearse_snapshot(txn, finder) if dry_run else []
            steps, then = _choose(txn, unrecorded, number, to)
            changes = [change for change in net_changes(steps) if _is_ours(txn, change)]
            if not force:
                _check_unmoved(txn, steps, then, changes if to is None else ())
            if not force and to is not None:
                _check_no_gap(store.root, steps, then)
            result = _Plan(txn, force).take_back(changes)
            result.undid = txn.steps.undid = [steps[0].step, steps[-1].step] if steps else []
            result.notes += _git_notes(store.root, steps)
            if number is None and to is None and not result.has_work:
                result.notes += _way_further_back(txn, unrecorded, steps[0])
            result.notes += (
                f"step {each.step} is what is unrecorded now; undo would record it first"
                for each in unrecorded
            )
        result.step = txn.steps.written[-1].step if txn.steps.written else None
        work = _missing_work(txn, changes, every_slot=not had_objects)
        if work != Work() and not dry_run:
            with writer.transaction(operations.UNDO) as txn:
                converge(txn, work, lambda error: result.unavailable.append(str(error)))
    return replace(result, dry_run=dry_run)


def _side(txn: Transaction, change: Change) -> Transaction:
    return txn.private if change.kind == "private" else txn


def _series(txn: Transaction, change: Change) -> Series | None:
    return series_of(_side(txn, change).state, (change.kind, change.name))


def _is_ours(txn: Transaction, change: Change) -> bool:
    """False for a private file that is no longer one, or that came with a copy of the project."""
    if change.kind != "private":
        return True
    is_known = change.before or marked(_series(txn, change), change.after)
    return bool(is_known) and txn.private.covers(change.name)


def _refusal(cause: str) -> Rejected:
    return Rejected(f"{cause}, so nothing was changed; --force goes on")


def _choose(
    txn: Transaction, unrecorded: list[Step], number: int | None, to: int | str | datetime | None
) -> tuple[list[Step], Step]:
    """The steps to take back, oldest first, and the one that says which branch git was on."""
    root = txn.store.root

    def find(wanted: int) -> Step:
        return next((s for s in unrecorded if s.step == wanted), None) or find_step(root, wanted)

    if number is not None:
        return [step := find(number)], step
    if to is None:
        steps = _last_work(txn, unrecorded)
        return steps, steps[-1]
    if isinstance(to, int) or (isinstance(to, str) and re.fullmatch("[0-9]{1,7}", to)):
        target = find(int(to))
    else:
        moment = parse_span(to)[1]
        earlier = (step for step in _steps_back(txn, unrecorded) if step.time <= moment)
        if (found := next(earlier, None)) is None:
            raise NotFound(f"no step had been recorded by {moment}")
        target = found
    later = takewhile(lambda step: step.step > target.step, _steps_back(txn, unrecorded))
    return list(later)[::-1], target


def _steps_back(txn: Transaction, unrecorded: list[Step]) -> Iterator[Step]:
    return chain(unrecorded, steps_back(txn.store.root, txn.state))


def _last_work(txn: Transaction, unrecorded: list[Step]) -> list[Step]:
    """The latest step that is still in effect, and the earlier parts of the same deletion."""
    candidates = _in_effect(_steps_back(txn, unrecorded))
    if (last := next(candidates, None)) is None:
        raise NotFound("there is no step to undo; `ralph-cas history` lists them")
    if last.unsure and not _only_deletes(last):
        raise _asking_which(txn, unrecorded, last)
    steps = [last]
    for step in candidates if last.by in _WATCHERS and _only_deletes(last) else ():
        times = parse_time(steps[0].time), parse_time(step.time)
        is_near = times[0] and times[1] and (times[0] - times[1]).total_seconds() < _ONE_DELETION_S
        if not (step.by == last.by and is_near and _only_deletes(step)):
            break
        steps.insert(0, step)
    return steps


def _way_further_back(txn: Transaction, unrecorded: list[Step], last: Step) -> list[str]:
    """A bare undo stops at a step that a repair has made good, as the user may have meant that."""
    earlier = (s for s in _in_effect(_steps_back(txn, unrecorded)) if s.step < last.step)
    said = f"the files of step {last.step} are back already"
    before = next(earlier, None)
    return [f"{said}; `ralph-cas undo {before.step}` takes back the one before" if before else said]


def _in_effect(newest_first: Iterable[Step]) -> Iterator[Step]:
    """Those that changed files, less the undos, what they undid, and what the guard put back."""
    undone: list[range] = []
    for step in newest_first:
        if any(step.step in each for each in undone):
            continue
        if step.undid:
            undone.append(range(step.undid[0], step.undid[1] + 1))
        elif step.by != operations.GUARD.name and step.changes:
            yield step


def _only_deletes(step: Step) -> bool:
    """A folder that was emptied is a new thing to keep, and still part of the deletion."""
    deleted = [change.name for change in step.changes if change.after is None]
    above = {folder for path in deleted for folder in folders_above(path)}
    others = (change for change in step.changes if change.after and change.kind != "log")
    return all(change.name in above for change in others)


def _asking_which(txn: Transaction, unrecorded: list[Step], found: Step) -> Rejected:
    error = Rejected(
        f"step {found.step} holds changes that nothing had recorded, which may be your own work; "
        "say which step to take back, as in `ralph-cas undo N`"
    )
    words = step_journal.words_by_step(txn.store.root)
    latest = islice(_steps_back(txn, unrecorded), _LISTED)
    shown = [describe(txn.state, step, words.get(step.step)) for step in latest][::-1]
    causes = [shortened(step.by, _LONGEST_CAUSE) for step in shown]
    digits, width = len(str(shown[-1].step)), max(map(len, causes))
    for step, by in zip(shown, causes, strict=True):
        line = f"step {step.step:<{digits}}  {step.time}  {by:<{width}}  {change_line(step)}"
        error.add_note(line.rstrip())
    return error


def _check_unmoved(txn: Transaction, steps: list[Step], then: Step, left: Sequence[Change]) -> None:
    """Refuse where git is on another branch, or files are no longer as the changes `left` them.

    Going back to a step has no such changes, as it takes back all the later ones too.
    """
    branch, commit = git.head(txn.store.root)
    # Where the repository has been deleted, there is no other branch to be on.
    if branch != then.branch and (branch or commit) and (then.branch or then.commit):
        now, was = (f"the branch {each}" if each else "no branch" for each in (branch, then.branch))
        raise _refusal(f"git is on {now}, and was on {was} at step {then.step}")
    moved_on = [
        path_of(txn.state, change)
        for change in left
        if change.kind in _VERSIONED
        and (
            change.kind != "private" or marked(_series(txn, change), change.before or change.after)
        )
        and not any(_is_at(txn, change, each) for each in (change.after, change.before))
    ]
    moved_on += (c.name for c in _moves(txn, left) if place(txn.state.slots[c.name]) != c.after)
    folders = (c for c in left if c.kind == "folder")
    moved_on += (c.name for c in folders if mode_now(txn, c) not in (None, c.before, c.after))
    if moved_on:
        raise _refusal(f"{in_brief(moved_on)} changed again after step {steps[-1].step}")


def _filled_folders(txn: Transaction, going: list[Change], coming: Iterable[Change]) -> set[str]:
    """A folder is recorded only while empty, so its record goes as files come back into it."""
    above = {folder for change in coming for folder in folders_above(change.name)}
    takes = {c.name: present(_series(txn, c)) for c in going if c.name in above}
    return {name for name, take in takes.items() if take and take.kind == "folder"}


def _check_no_gap(root: str, steps: list[Step], then: Step) -> None:
    last = max(step_journal.next_number(root) - 1, steps[-1].step if steps else 0)
    if last - then.step > len(steps):
        raise _refusal("the record of some steps since then is damaged")


def _moves(txn: Transaction, changes: Iterable[Change]) -> list[Change]:
    """The renamings that are still to be taken back."""
    slots = txn.state.slots
    moves = (c for c in changes if c.kind == "move" and c.name in slots)
    return [c for c in moves if place(slots[c.name]) != c.before]


def _moves_with_room(txn: Transaction, changes: list[Change]) -> list[Change]:
    """A slot that ends up removed keeps its name where another slot needs its earlier one."""
    state, moves = txn.state, _moves(txn, changes)
    ends_removed = {c.name: c.before is None for c in changes if c.kind == "slot"}
    targets = {c.name: name_and_stem(c.before or "") for c in moves}

    def has_room(slot: Slot) -> bool:
        name, stem = targets[slot.name]
        rivals = clashes.slots_in_the_way(state, slot, name, stem)
        sharing = [each for each in targets.values() if each[0] == name or each[1] == stem]
        return len(sharing) == 1 and all(rival.name in targets for rival in rivals)

    slots = ((change, state.slots[change.name]) for change in moves)
    return [c for c, slot in slots if not ends_removed.get(c.name, slot.removed) or has_room(slot)]


def _check_names_are_free(state: State, back: list[Moved]) -> None:
    """Refuse to take a renaming back where a slot that stays has the earlier name by now."""
    moving = {move.slot for move in back}
    for move in back:
        slot = state.slots[move.slot]
        for rival in clashes.slots_in_the_way(state, slot, move.name, move.stem):
            if not (rival.removed or rival.name in moving):
                raise Rejected(
                    f"{slot.name} cannot go back to {move.stem}{slot.current.ext}, so nothing was "
                    f"changed; `ralph-cas mv` or `ralph-cas rm` the slot {rival.name} first"
                )


def _is_at(txn: Transaction, change: Change, wanted: str | None) -> bool:
    series = _series(txn, change)
    now, take = present(series), marked(series, wanted)
    return is_same_state(now, take) and (take is not None or wanted is None)


def _git_notes(root: str, steps: list[Step]) -> list[str]:
    if not steps:
        return []
    earlier = (step for step in step_journal.newest_first(root) if step.step < steps[0].step)
    then, now = next(earlier, None), git.head(root)[1]
    if then and then.commit and now and now != then.commit:
        return [f"git's HEAD was at {then.commit[:12]} then and is at {now[:12]} now; it was left"]
    return []


def _missing_work(txn: Transaction, changes: list[Change], *, every_slot: bool) -> Work:
    """For what the state still calls for: slots' names, logs and required files."""
    state, work = txn.state, Work()
    for slot in state.slots.values() if every_slot else ():  # As after `git clean -fdx`.
        work.add(replace(slot_work(slot), relink=True))
    for change in changes:
        if change.kind not in ("log", "missing"):
            continue
        if change.name in state.summary.logs:
            work.damaged_logs.append(change.name)
        elif present(state.files.get(change.name)):
            work.files += [change.name] if txn.survey.status(change.name) is None else []
        elif (owner := slot_of_path(state, change.name)) and owner.name not in work.slots:
            work.add(slot_work(owner))
    return work


class _Plan:
    """The events that put each file back as it was, and the planner's work for them."""

    def __init__(self, txn: Transaction, force: bool) -> None:
        self._txn = txn
        self._force = force
        self._rules = Rules(txn.settings)
        self._unavailable: list[str] = []

    def take_back(self, changes: list[Change]) -> Undone:
        txn = self._txn
        due = [c for c in changes if c.kind in _VERSIONED and not _is_at(txn, c, c.before)]
        due = [c for c in due if c.kind == "slot" or not self._rules.ignores(c.name)]
        wanted = [
            (change, take) for change in due if change.before and (take := self._earlier(change))
        ]
        # A side file from another time would corrupt a database that cannot go back with it.
        staying = {path + suffix for path in self._unavailable for suffix in SIDES}
        wanted = [pair for pair in wanted if pair[0].name not in staying]
        going = [change for change in due if change.before is None and change.name not in staying]
        taken_back = [*going, *(change for change, _ in wanted)]
        self._check_files(path_of(txn.state, change) for change in taken_back)
        filled = _filled_folders(txn, going, (change for change, _ in wanted))
        made = [
            Change(c.kind, c.name, self._now(c), c.before)
            for c in taken_back
            if c.name not in filled
        ]
        moves = _moves_with_room(txn, changes)
        made += (replace(c, before=place(txn.state.slots[c.name]), after=c.before) for c in moves)
        gone = [
            c.name for c in changes if c.kind == "missing" and txn.survey.status(c.name) is None
        ]
        txn.steps.others = [Change("missing", path, None, "") for path in gone]
        mended = [c for c in changes if c.kind == "log"]
        lists = sort_changes(txn.state, (*made, *txn.steps.others, *mended))
        open_ahead(txn, changes)
        self._emit(going, wanted, moves)
        folders = set_back(txn, changes)
        txn.steps.others += folders
        lists[1].extend(change.name for change in folders)
        return Undone(None, [], *lists, self._unavailable, [])

    def _now(self, change: Change) -> str | None:
        return "" if present(_series(self._txn, change)) else None

    def _earlier(self, change: Change) -> Version | None:
        txn = self._txn
        take = marked(_series(txn, change), change.before)
        if take and not take.purged and all(map(_side(txn, change).secure, take.digests)):
            return take
        self._unavailable.append(path_of(txn.state, change))
        return None

    def _check_files(self, paths: Iterable[str]) -> None:
        """What a program writes to a file after it has been replaced would be lost."""
        store = self._txn.store
        if not self._force and (
            busy := [p for p in paths if files.is_open_to_write(store.path(p))]
        ):
            raise _refusal(f"{in_brief(busy)} is open for writing")

    def _emit(
        self, going: list[Change], wanted: list[tuple[Change, Version]], moves: list[Change]
    ) -> None:
        """Removals come first, since a file that comes back may need one of their paths."""
        txn, work, private = self._txn, Work(), Work()
        # These are looked up first, since a renaming changes the names of slots.
        returning = [(change, take, _series(txn, change)) for change, take in wanted]
        leaving = [txn.state.slots[change.name] for change in going if change.kind == "slot"]
        moving = [txn.state.slots[change.name] for change in moves]
        freed = {path for slot in (*leaving, *moving) for path, _ in slot.names()}
        for change in going:
            if change.kind == "slot":
                txn.emit(Removed(change.name))
            else:
                _side(txn, change).emit(FileDeleted(change.name))
                (private if change.kind == "private" else work).deleted.append(change.name)
        back = [Moved(change.name, *name_and_stem(change.before or "")) for change in moves]
        _check_names_are_free(txn.state, back)
        for move in back:
            check_move(txn, move, freed)
        work.add(rename(txn, back))
        for slot in leaving:
            work.add(removal_work(txn.state, slot))
            work.add(move_work(txn.state, slot) if back else Work())
        for change, take, series in returning:
            side = _side(txn, change)
            if isinstance(series, Slot):
                # What is at a name that another slot has only now left is no take of this one.
                was_anothers = bool(back) and series.path in freed
                make_current(txn, series, str(take.version), catches_up=not was_anothers)
            else:
                put_back(side, change.name, take)
                (private if change.kind == "private" else work).files.append(change.name)
        # A slot that has just come back may have a name that was free when the others left.
        work.leftovers = [e for e in work.leftovers if not clashes.is_held(txn.state, e[0])]
        on_trouble = self._note_trouble if self._force else None
        plan_removals(txn.private, Work(deleted=private.deleted), on_trouble)
        if back:
            plan_removals(txn, work, on_trouble)
        converge(txn, work, on_trouble)
        converge(txn.private, Work(files=private.files), on_trouble)

    def _note_trouble(self, error: CasError) -> None:
        self._unavailable.append(str(error))
