"""When each round of a ralph-claude-code loop or an ml-ralph run began and ended."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from ...model.times import format_time
from .values import LogLine, number, text

# The loop reads its clock in whole seconds, and anew for each figure, so a call may seem to have
# begun just before its round.
_CLOCK_SLACK_S = 2


class Round(Struct, frozen=True):
    start: str
    end: str | None  # None where it lasts until the next one begins.
    name: str
    failed: bool = False


def of_loop(metrics: Iterable[LogLine], calls: Iterable[str]) -> Iterator[Round]:
    """A line of metrics is written as a round ends. A call that none covers is a round too."""
    times = sorted(calls)
    uncovered = set(times)
    for row in metrics:
        if row.timestamp:
            get = row.fields.get
            start = _moved(row.timestamp, -max(number(get("duration")) or 0, 0))
            end = _moved(row.timestamp, 0.999)
            near = times[
                bisect_left(times, _moved(start, -_CLOCK_SLACK_S)) : bisect_right(times, end)
            ]
            start = min([start, *uncovered.intersection(near)])
            uncovered.difference_update(near)
            yield Round(start, end, _named("loop", get("loop")), get("success") is False)
    yield from (Round(time, time, "loop") for time in uncovered)


def of_ml_ralph(rows: Iterable[LogLine]) -> list[Round]:
    """The runner logs its running totals after each iteration, and again after a verifier."""
    found: list[Round] = []
    minutes: dict[str | None, float] = {}
    last: object = None
    earliest = ""  # The first moment that no round has taken.
    for row in rows:
        get, time = row.fields.get, row.timestamp
        earliest = earliest or time or ""
        if row.type != "budget_status" or not time or number(get("iteration")) is None:
            continue
        run, elapsed = text(get("run_id")), number(get("elapsed_minutes"))
        start = earliest
        if (run, get("iteration")) == last:
            start = found.pop().start
        elif elapsed is not None:
            start = _moved(time, 60 * (minutes.get(run, 0) - elapsed))
            start = max(start, earliest) if found else start
        found.append(Round(min(start, time), time, _named("iteration", get("iteration"))))
        last, earliest, minutes[run] = (run, get("iteration")), _moved(time, 0.001), elapsed or 0
    return found


def _named(noun: str, count: object) -> str:
    return noun if number(count) is None else f"{noun} {count}"


def _moved(time: str, seconds: float) -> str:
    try:
        return format_time(datetime.fromisoformat(time) + timedelta(seconds=seconds))
    except OverflowError:
        return time
