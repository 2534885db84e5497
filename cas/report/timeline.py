"""The logs and the store's own events, merged by time."""

import heapq
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec

from ..logs.reading import Reader, present_logs
from ..logs.rows import Row
from .store_events import store_events

_BEFORE_ALL = datetime.min.replace(tzinfo=UTC)


def timeline(reader: Reader, warn: Callable[[str], None]) -> Iterator[Row]:
    """Oldest first. Ties go by log, in Ralphy's order, then by line; the store comes last."""
    sources = [_by_time(reader, log) for log in present_logs(reader.root)]
    events = store_events(reader.root, warn)
    sources.append(iter(sorted(((row.time or _BEFORE_ALL, row) for row in events), key=_first)))
    for _, row in heapq.merge(*sources, key=_first):
        yield row


def _first(pair: tuple[datetime, Row]) -> datetime:
    return pair[0]


def _by_time(reader: Reader, log: str) -> Iterator[tuple[datetime, Row]]:
    """Times in a log go backward, so it is sorted; only each row's place is held meanwhile."""
    places = []
    time = _BEFORE_ALL
    for row in reader.rows(log):
        if (own_time := row.time) is None:
            reader.remark_on_time(log, row.line, "shown after the line before it")
        time = own_time or time
        places.append((time, row.line, row.offset))
    places.sort()
    with open(f"{reader.root}/{log}", "rb") as file:
        for time, line, offset in places:
            file.seek(offset)
            if again := reader.row_from(log, line, offset, file.readline()):
                yield time, again


class Event(msgspec.Struct, frozen=True):
    """A row of any log in one shape, with the line itself under `entry`."""

    timestamp: str | None
    type: str | None
    slot: str | None
    slot_inferred: bool
    log: str
    line: int
    entry: msgspec.Raw


def as_event(row: Row) -> Event:
    inferred = row.inferred_slot is not None
    return Event(
        row.timestamp, row.type, row.slot, inferred, row.log, row.line, msgspec.Raw(row.json)
    )
