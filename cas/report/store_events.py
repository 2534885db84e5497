"""What the store did, as rows that can stand among those of the logs."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ..logs.masking import program_only
from ..logs.rows import Row
from ..model import records
from ..store import history
from ..store.layout import JOURNAL

# Bookkeeping that goes with an event or a log entry which is shown already.
_UNSHOWN = (records.Started, records.Sealed, records.Archived, records.ForeignKeys)


def store_events(root: str, warn: Callable[[str], None]) -> Iterator[Row]:
    """A row's line is its commit's line in the journal. There are none without a store."""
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
