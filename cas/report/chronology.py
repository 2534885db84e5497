"""What happened, in order: what the user said and gave, the runs and rounds, and every step.

The words of a step's command or prompt stay on this machine, so they are never read here.
"""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from ..logs.catalog import Catalog
from ..model import operations
from ..model.steps import Change, Step, marked, path_of, series_of
from ..model.text import counted
from ..steps.history import describe
from .cost import Cost, CostGroup
from .rounds import PROMPT, Rounds, key_of


class Event(Struct, kw_only=True, omit_defaults=True):
    time: str
    kind: Literal["prompt", "asset", "run", "round", "gap", "step"]
    title: str  # Of a step, the name of its tool, program or command.
    text: str | None = None
    cost: CostGroup | None = None  # Of the round that it begins.
    step: int | None = None
    added: list[str] = []
    changed: list[str] = []
    deleted: list[str] = []
    still_gone: list[str] = []  # Those deleted that are not back, and were not just moved.
    first_stored: int = 0
    undid: list[int] = []  # The first and the last of the steps that it took back.
    undone_by: int | None = None
    undo: str | None = None
    after_step: int | None = None  # The last step before it.


_ORDER_AT_ONE_TIME = ("run", "prompt", "asset", "round", "gap", "step")
# A step of these with no change only marks a start, which has an event of its own.
_MARKERS = (PROMPT, operations.RUN.name)


def chronology(
    catalog: Catalog, steps: list[Step], rounds: Rounds, cost: Cost, others: Iterable[Event]
) -> list[Event]:
    """Oldest first, as `steps` are. `cost` is by round, and `others` are the prompts and runs."""
    events = [*others, *_assets(catalog), *_gaps(steps)]
    prompts = {event.time: event for event in events if event.kind == "prompt"}
    spent = {group.key: group for group in cost.groups}
    for each in rounds.all:
        if rounds.are_prompts:
            prompts[each.start].cost = spent.get(key_of(each))
        else:
            event = Event(time=each.start, kind="round", title=each.name)
            event.text, event.cost = "failed" if each.failed else None, spent.get(key_of(each))
            events.append(event)
    of_steps = list(_of_steps(catalog, steps))[::-1]
    last_undoable = max((event.step or 0 for event in of_steps if event.undo), default=0)
    # A clock that was set back must not put the steps out of order.
    places, latest = {}, ""
    for step in steps:
        places[step.step] = latest = max(latest, step.time)
    times = list(places.values())
    for event in events:
        if event.kind in ("run", "round") and (count := bisect_right(times, event.time)):
            event.after_step = steps[count - 1].step
            event.undo = undo_to(event.after_step) if event.after_step < last_undoable else None

    def place(event: Event) -> tuple[str, int]:
        return places.get(event.step or 0, event.time), _ORDER_AT_ONE_TIME.index(event.kind)

    return sorted(events + of_steps, key=place)


def undo_to(step: int) -> str:
    return f"ralph-cas undo --to {step}"


def _assets(catalog: Catalog) -> Iterator[Event]:
    for mention in catalog.assets:
        entry = mention.entry
        text = ", ".join(filter(None, (entry.ref or entry.file or mention.url, entry.note)))
        title = f"asset ({entry.kind})" if entry.kind else "asset"
        yield Event(time=entry.time or "", kind="asset", title=title, text=text)


def _gaps(steps: list[Step]) -> Iterator[Event]:
    for before, step in pairwise(steps):
        if lost := step.step - before.step - 1:
            text = f"the record of {counted(lost, 'step')} after step {before.step} is damaged"
            yield Event(time=step.time, kind="gap", title="gap", text=text)


def _of_steps(catalog: Catalog, steps: list[Step]) -> Iterator[Event]:
    """Newest first, since what a step still means depends on those after it."""
    undone_by: dict[int, int] = {}
    gone_later: set[str] = set()
    for at, step in reversed(list(enumerate(steps))):
        if step.by in _MARKERS and not (step.changes or step.found):
            continue
        shown = describe(catalog.state, step)
        event = Event(
            time=step.time,
            kind="step",
            title=shown.by,
            step=step.step,
            added=shown.added,
            changed=shown.changed,
            deleted=shown.deleted,
            first_stored=shown.first_stored,
            undid=shown.undid,
            undone_by=undone_by.get(step.step),
            after_step=steps[at - 1].step if at else None,
        )
        if not event.undone_by:
            if step.undid:
                taken_back = range(step.undid[0], step.undid[1] + 1)
                undone_by = dict.fromkeys(taken_back, step.step) | undone_by
            elif shown.deleted:
                event.still_gone = sorted(_gone(catalog, step) - gone_later)
            if step.changes:
                event.undo = f"ralph-cas undo {step.step}"
            gone_later.update(event.still_gone)
        yield event


def _gone(catalog: Catalog, step: Step) -> set[str]:
    """What the step deleted that is not there now, unless it wrote those bytes to a new path."""
    state = catalog.state

    def content(change: Change, mark: str | None) -> str | None:
        take = marked(series_of(state, (change.kind, change.name)), mark)
        return take.blake3 if take and take.size else None

    moved = {content(each, each.after) for each in step.changes if not each.before} - {None}
    deleted = (each for each in step.changes if each.after is None)
    paths = (path_of(state, each) for each in deleted if content(each, each.before) not in moved)
    return {path for path in paths if not os.path.lexists(catalog.store.path(path))}
