"""The chronology in words, folded to the length that a report has room for."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from ..model import operations
from ..model.text import counted, step_span
from ..steps.history import in_brief
from .chronology import Event, undo_to
from .cost import CostGroup
from .wording import moment, one_line, usd

_MOST_CAUSES = 3
_GUARD = operations.GUARD.name


class Line(Struct, frozen=True):
    time: str
    kind: str  # That of its event, or `folded`.
    title: str
    deleted: str  # It is apart from the other text, so that it can be made to stand out.
    text: str
    undo: str | None
    is_loss: bool  # Some of what it deleted is still gone.
    folded: list[Event] = []

    def __str__(self) -> str:
        what = "; ".join(filter(None, (self.deleted, self.text)))
        return "  ".join(filter(None, (self.time, self.title, what, self.undo)))


def lines(events: list[Event], most_apart: int) -> list[Line]:
    """The weightiest events have a line each, and each stretch between them is folded into one."""
    notable = [(weight, at) for at, event in enumerate(events) if (weight := _weight(event))]
    apart = {at for _, at in sorted(notable)[-most_apart:]}
    stretches = groupby(range(len(events)), lambda at: at if at in apart else None)
    groups = ([events[at] for at in places] for _, places in stretches)
    return [_folded(group) if group[1:] else line_of(group[0]) for group in groups]


def _weight(event: Event) -> tuple[int, float] | None:
    """None for a routine step. Of two events that weigh the same, the later one is kept."""
    if event.still_gone:
        return 3, len(event.still_gone)
    spent = float(event.cost.total_usd) if event.cost else 0
    if event.kind in ("run", "prompt", "gap") or event.undid or event.title == _GUARD:
        return 2, spent
    if event.kind != "step" or event.deleted:
        return 1, spent
    return None


def line_of(event: Event) -> Line:
    title = f"step {event.step}, {event.title}" if event.step else event.title
    said = one_line(event.text)
    parts = [
        f"undid {step_span(*event.undid)}" if event.undid else "",
        f"“{said}”" if said and event.kind == "prompt" else said,
        *_effects([event]),
        f"undone by step {event.undone_by}" if event.undone_by else "",
    ]
    return _line([event], event.kind, title, parts, event.undo)


def _folded(events: list[Event]) -> Line:
    kinds = Counter(event.kind for event in events if event.kind != "step")
    titles = [counted(count, kind) for kind, count in kinds.items()]
    if steps := [event for event in events if event.step]:
        causes = Counter(event.title for event in steps).most_common()
        named = [f"{count:,} by {cause}" for cause, count in causes[:_MOST_CAUSES]]
        by = ", ".join(named + ["…"] * (len(causes) > _MOST_CAUSES))
        titles.append(f"{step_span(steps[0].step, steps[-1].step)} ({by})")
    before = next((event.after_step for event in steps if event.undo), None)
    undo = undo_to(before) if before else None
    return _line(events, "folded", ", ".join(titles), list(_effects(events)), undo)


def _line(events: list[Event], kind: str, title: str, parts: list[str], undo: str | None) -> Line:
    deleted = sorted({path for event in events for path in event.deleted})
    return Line(
        moment(events[0].time) or "undated",
        kind,
        one_line(title),
        f"deleted {one_line(in_brief(deleted))}" if deleted else "",
        "; ".join(filter(None, parts)),
        undo,
        any(event.still_gone for event in events),
        events if kind == "folded" else [],
    )


def _effects(events: list[Event]) -> Iterator[str]:
    """What some events did together, other than deleting."""
    added = {path for event in events for path in event.added}
    changed = {path for event in events for path in event.changed} - added
    adding = "brought back" if all(event.undid for event in events) else "added"
    for verb, paths in (("changed", changed), (adding, added)):
        if paths:
            yield f"{verb} {one_line(in_brief(sorted(paths)))}"
    if count := sum(event.first_stored for event in events):
        yield f"first stored {counted(count, 'file')}"
    if costs := [event.cost for event in events if event.cost]:
        total = CostGroup.of(costs)
        if priced := total.calls - total.unpriced:
            yield f"{usd(total)} for {counted(priced, 'call')}"
        if total.unpriced:
            yield counted(total.unpriced, "unpriced call")
