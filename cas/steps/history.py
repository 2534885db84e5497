"""The steps of a project as people read them."""

import posixpath
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import takewhile

from msgspec import Struct

from ..model.errors import NotFound
from ..model.names import folders_above
from ..model.refs import slot_of_path
from ..model.renames import Renames
from ..model.state import State
from ..model.steps import Change, Key, Step, marked, path_of, with_present_names
from ..model.text import counted
from ..model.times import parse_span
from ..slots.lookup import working_path
from ..store import history as journal_history
from ..store import step_journal
from ..store.handle import Store
from ..tools.claude_code import FILE_TOOLS

_MOST_NAMED = 4
# A folder stands for its files once it has this many of them in one list.
_FOLDED_FROM = 3


class HistoryStep(Struct, frozen=True):
    step: int
    time: str
    by: str
    added: list[str]
    changed: list[str]
    deleted: list[str]
    first_stored: int  # Files that were there before, and were stored for the first time.
    undid: list[int]  # The first and the last of the steps that it took back.
    branch: str | None
    commit: str | None


def history(
    store: Store,
    path: str | None = None,
    since: str | datetime | None = None,
    tail: int | None = None,
) -> list[HistoryStep]:
    """Oldest first. With a `path`, only the steps that touched it, or anything below it."""
    state = journal_history.read_state(store)
    words = step_journal.words_by_step(store.root)
    under = working_path(store, path) if path else ""
    start = "" if since is None else parse_span(since)[0]
    found: list[HistoryStep] = []
    for step in steps_back(store.root, state, under):
        if len(found) == tail or step.latest_time < start:
            break
        if step.time >= start:
            shown = describe(state, step, words.get(step.step), under)
            if shown.added or shown.changed or shown.deleted or not under:
                found.append(shown)
    return found[::-1]


def steps_back(root: str, state: State | None = None, under: str = "") -> Iterator[Step]:
    """Newest first, with each slot under the name that it has now.

    With `under`, steps that cannot have touched that path are passed over.
    """
    state = state or journal_history.load(root).state
    renames = Renames(state)
    if under:
        steps = step_journal.mentioning(root, [under, *_slots_starts(state, under)])
    else:
        steps = step_journal.newest_first(root)
    return (with_present_names(renames, step) for step in steps)


def _slots_starts(state: State, path: str) -> list[str]:
    """Texts that mark the steps of the slots at or below a path. A step gives only their names."""
    slot = slot_of_path(state, path)
    if slot and path not in state.slots and path not in state.folders:
        return [slot.name, *(former.name for former in slot.former)]
    return ["slot", "move"] if state.summary.slot_count else []


def describe(state: State, step: Step, words: str | None = None, under: str = "") -> HistoryStep:
    """Without `words`, it says nothing that must stay on this machine."""
    joint = " " if step.by in FILE_TOOLS else ": "
    by = f"{step.by}{joint}{words}" if words else step.by
    lists = sort_changes(state, _noticeable(state, step), under)
    return HistoryStep(
        step.step, step.time, by, *lists, step.found, step.undid, step.branch, step.commit
    )


def _noticeable(state: State, step: Step) -> Iterator[Change]:
    """Only an empty folder is recorded, so one that fills or empties seems to go or to come."""
    above = {folder for change in step.changes for folder in folders_above(change.name)}
    for change in step.changes:
        if change.name in above and not (change.before and change.after):
            take = marked(state.files.get(change.name), change.before or change.after)
            if take and take.kind == "folder":
                continue
        yield change


def sort_changes(
    state: State, changes: Iterable[Change], under: str = ""
) -> tuple[list[str], list[str], list[str]]:
    """The paths that were added, changed and deleted."""
    paths: dict[str, list[str]] = {"added": [], "changed": [], "deleted": []}
    for change in changes:
        path = path_of(state, change)
        names = path.split(" -> ") if change.kind == "move" else [path]
        if under in ("", change.name, *names) or any(n.startswith(f"{under}/") for n in names):
            paths[change.verb].append(path)
    return sorted(paths["added"]), sorted(paths["changed"]), sorted(paths["deleted"])


def net_changes(steps: Iterable[Step]) -> list[Change]:
    """What some steps, given oldest first, did together."""
    net: dict[tuple[str, str], Change] = {}
    for step in steps:
        for each in step.changes:
            first = net.get(key := (each.kind, each.name), each)
            is_damaged_log = each.kind == "log" and each.before is not None
            net[key] = Change(
                each.kind, each.name, "" if is_damaged_log else first.before, each.after
            )
    return [
        change
        for change in net.values()
        if change.before or change.after is not None or change.kind == "missing"
    ]


def marks_after(root: str, number: int) -> dict[Key, str | None]:
    """For each file that has changed since that step, what it was just after the step."""
    find_step(root, number)
    later = takewhile(lambda step: step.step > number, steps_back(root))
    return {(each.kind, each.name): each.before for step in later for each in step.changes}


def find_step(root: str, number: int) -> Step:
    for step in steps_back(root):
        if step.step == number:
            return step
        if step.step < number:
            break
    raise NotFound(f"there is no step {number}; `ralph-cas history` lists them")


def in_brief(paths: list[str]) -> str:
    """A few names, with a folder in place of its many files."""
    names = list(_folded(paths))
    most = _MOST_NAMED + (len(names) == _MOST_NAMED + 1)  # "and 1 more" is as long as a name.
    rest = sum(count for _, count in names[most:])
    shown = (f"{name} ({counted(n, 'file')})" if n > 1 else name for name, n in names[:most])
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def change_line(step: HistoryStep) -> str:
    lists = (("-", step.deleted), ("~", step.changed), ("+", step.added))
    return "  ".join(f"{sign} {in_brief(paths)}" for sign, paths in lists if paths)


def _folded(paths: list[str]) -> Iterator[tuple[str, int]]:
    by_top: dict[str, list[str]] = {}
    for path in paths:
        if "/" in path:
            # A slot's renaming has two paths, and counts under the first.
            folder = posixpath.dirname(path.partition(" -> ")[0])
            by_top.setdefault(path.partition("/")[0], []).append(folder)
    large = {top: folders for top, folders in by_top.items() if len(folders) >= _FOLDED_FROM}
    for folders in sorted(large.values(), key=len, reverse=True):
        # The deepest folder that holds them all, so that a move from data/a to data/b shows.
        yield f"{posixpath.commonpath(list(set(folders)))}/", len(folders)
    yield from ((path, 1) for path in paths if path.partition("/")[0] not in large)
