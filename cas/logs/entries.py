"""An entry on its way into a log: validated, stamped with the time, and encoded."""

from itertools import islice
from typing import Any

import msgspec

from ..model import clock
from ..model.errors import Rejected
from ..model.text import counted, shortened
from ..model.times import format_time, parse_time
from . import json_values
from .json_values import ROOT, Given, Problems
from .names import ML_RALPH, RALPHY_LOGS

_MOST_NOTES = 200


class Entry(msgspec.Struct, frozen=True):
    type: str
    log: str
    fields: dict[str, Any]


def prepare(type: str, fields: Given) -> Entry:
    """Raises Rejected, with a note of the form `path: expectation` for each failing field."""
    from . import validation

    _refuse(type, validation.type_problems(type))
    given, problems = json_values.json_object(fields)
    if ROOT not in problems:
        if type not in RALPHY_LOGS and given.get("type", type) != type:
            problems["type"] = f"expected {type}, as in the argument, or none"
        problems = validation.field_problems(type, given) | problems
    _refuse(type, problems)
    entry = _stamped(type, given)
    if len(encode(entry)) > json_values.MAX_ENTRY_BYTES:
        _refuse(type, {ROOT: json_values.TOO_LARGE})
    return entry


def encode(entry: Entry) -> bytes:
    return msgspec.json.encode(entry.fields) + b"\n"


def fields_of(type: str, fields: Given) -> dict[str, Any]:
    """The fields as a new dict, for a caller that adds its own before `prepare`."""
    given, problems = json_values.json_object(fields)
    _refuse(type, problems)
    return given


def consent(reason: str, slot: str) -> Entry:
    """The prompt entry that Ralphy reserves for a take made without a reference picture."""
    return prepare(
        "user-prompt", {"stage": "no-ref-consent", "text": reason, "note": f"slot={slot}"}
    )


def schema(type: str) -> dict[str, Any]:
    from . import validation

    if problems := validation.type_problems(type):
        raise Rejected(f"there is no schema for {shortened(type)}: {problems['type']}")
    return validation.json_schema(type)


def _stamped(type: str, given: dict[str, Any]) -> Entry:
    now = clock.timestamp()
    if type not in RALPHY_LOGS:
        given.pop("ts", None)
        return Entry(type, ML_RALPH, {"ts": now, "type": type, **given})
    # Ralphy compares times as text, so a caller's earlier one gets the same spelling.
    supplied = parse_time(given.pop("timestamp", None))
    stamp = min(now, format_time(supplied)) if supplied else now
    return Entry(type, RALPHY_LOGS[type], {"timestamp": stamp, **given})


def _refuse(type: str, problems: Problems) -> None:
    if not problems:
        return
    error = Rejected(f"the {shortened(type)} entry was rejected, and nothing was written")
    for path, expectation in islice(problems.items(), _MOST_NOTES):
        error.add_note(f"{path}: {expectation}")
    if len(problems) > _MOST_NOTES:
        error.add_note(f"and {counted(len(problems) - _MOST_NOTES, 'more field')}")
    raise error
