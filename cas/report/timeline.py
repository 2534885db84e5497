"""The logs and the store's own events, merged by time."""

import heapq
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from ..logs.masking import program_only
from ..logs.reading import Reader, Row, present_logs
from ..model import records
from ..store import history
from ..store.layout import JOURNAL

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
    """A log's times may be out of order. Only offsets are held while sorting, to save memory."""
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


# These only accompany another event or a log entry, which the timeline already shows.
_UNSHOWN = (
    records.Started,
    records.Credited,
    records.Sealed,
    records.Archived,
    records.ForeignKeys,
)


def store_events(root: str, warn: Callable[[str], None]) -> Iterator[Row]:
    """The store's events as rows, each numbered by its commit's line in the journal."""
    for line, (_, commit) in enumerate(history.read_commits(root, warn), 1):
        for event in commit.events:
            first_config = line == 1 and isinstance(event, records.Configured)
            if not isinstance(event, _UNSHOWN) and not first_config:
                fields = {"timestamp": commit.time, **_fields(event), "op": commit.op}
                yield Row(JOURNAL, line, fields, msgspec.json.encode(fields))


def _fields(event: records.Event) -> dict[str, Any]:
    if isinstance(event, records.Configured):
        return {"type": "config"}  # Its text may hold a remote's credentials.
    if isinstance(event, records.Noted):
        facts = event.data | {"type": event.subject}
        if isinstance(command := facts.get("command"), list):
            facts["command"] = program_only([str(word) for word in command])
        return facts
    fields: dict[str, Any] = msgspec.to_builtins(event)
    if isinstance(event, records.Tagged):
        fields["path" if event.tracked else "slot"] = fields.pop("name")
    take = fields.pop("take", {})
    return {
        name: value
        for name, value in (fields | take).items()
        if name not in ("stem", "ext", "mode", "created", "tracked")
    }
