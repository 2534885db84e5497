"""Checking an entry against its schema, giving it a time, and encoding it as a line.

Error messages never quote a value, because it may be a secret.
"""

import codecs
import functools
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from ..model import clock
from ..model.errors import Rejected
from ..model.text import counted, shortened
from ..model.times import format_time, parse_time
from ..tools import all_logs
from .names import LOG_OF_TYPE, log_for

MAX_ENTRY_BYTES = 32 << 20
MAX_DEPTH = 64
ROOT = "(root)"
TOO_LARGE = f"expected at most {MAX_ENTRY_BYTES >> 20} MiB; store large content with `put`"
_TOO_DEEP = f"expected at most {MAX_DEPTH} levels of nesting"

# A field's path, and what was expected there.
Problems = dict[str, str]
Given = Mapping[str, object] | str | bytes
_Steps = tuple[str | int, ...]

_MOST_NOTES = 200

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from ..tools.formats.field_types import Schemas

JsonSchema = dict[str, Any]
_PLAIN = {"number": "a finite number", "boolean": "true or false", "string": "a string"}


def field_path(steps: Sequence[str | int]) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in steps)
    return "".join(parts).removeprefix(".") or ROOT


def json_object(given: Given, depth: int = 0) -> tuple[dict[str, Any], Problems]:
    """A copy of the fields as plain JSON values, and the problems with those that JSON lacks.

    The copy is empty if there is a problem at ROOT. `depth` is how deep in an entry it will lie.
    """
    value: object = given
    problems: Problems = {}
    try:
        if isinstance(given, str | bytes):
            data = given.encode() if isinstance(given, str) else given
            if len(data) > MAX_ENTRY_BYTES:
                return {}, {ROOT: TOO_LARGE}
            # The hook lets 1e999 through, to be refused under its field's name.
            value = msgspec.json.Decoder(float_hook=float).decode(
                data.removeprefix(codecs.BOM_UTF8)
            )
        if not isinstance(value, Mapping):
            return {}, {ROOT: "expected a JSON object"}
        return _plain(value, ("",) * depth, problems), problems
    except RecursionError:
        return {}, {ROOT: _TOO_DEEP}
    except UnicodeError:
        return {}, {ROOT: "expected text in UTF-8"}
    except msgspec.DecodeError as error:
        return {}, {ROOT: f"expected a JSON object ({error})"}


def _plain(value: object, steps: _Steps, problems: Problems) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        # A subclass, such as an enum's member, gives its text; a lone surrogate raises.
        return value if type(value) is str and value.isascii() else value.encode().decode()
    if isinstance(value, Mapping | list | tuple):
        if len(steps) >= MAX_DEPTH:
            raise RecursionError
        if not isinstance(value, Mapping):
            return [_plain(item, (*steps, index), problems) for index, item in enumerate(value)]
        names = (_plain(k if isinstance(k, str) else str(k), steps, problems) for k in value)
        pairs = zip(names, value.values(), strict=True)
        return {name: _plain(item, (*steps, name), problems) for name, item in pairs}
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):
        if math.isfinite(number := float(value)):
            return number
        problems[field_path(steps)] = "expected a finite number"
    elif isinstance(value, os.PathLike):
        return _plain(os.fsdecode(value), steps, problems)
    elif isinstance(value, datetime):
        return format_time(value)
    else:
        problems[field_path(steps)] = f"expected a JSON value, not {type(value).__name__}"
    return None


class Entry(msgspec.Struct, frozen=True):
    type: str
    log: str
    fields: dict[str, Any]


def prepare(type: str, fields: Given) -> Entry:
    """Raises Rejected, with a note of the form `path: expectation` for each failing field."""
    _refuse(type, _type_problems(type))
    given, problems = json_object(fields)
    if ROOT not in problems:
        if type not in LOG_OF_TYPE and given.get("type", type) != type:
            problems["type"] = f"expected {type}, as in the argument, or none"
        problems = _field_problems(type, given) | problems
    _refuse(type, problems)
    entry = _stamped(type, given)
    if len(encode(entry)) > MAX_ENTRY_BYTES:
        _refuse(type, {ROOT: TOO_LARGE})
    return entry


def encode(entry: Entry) -> bytes:
    return msgspec.json.encode(entry.fields) + b"\n"


def fields_of(type: str, fields: Given) -> dict[str, Any]:
    """The fields as a new dict, for a caller that adds its own before `prepare`."""
    given, problems = json_object(fields)
    _refuse(type, problems)
    return given


def consent_entry(reason: str, slot: str) -> Entry:
    """The prompt entry that Ralphy reserves for a take made without a reference picture."""
    return prepare(
        "user-prompt", {"stage": "no-ref-consent", "text": reason, "note": f"slot={slot}"}
    )


def schema(type: str) -> dict[str, Any]:
    if problems := _type_problems(type):
        raise Rejected(f"there is no schema for {shortened(type)}: {problems['type']}")
    return _json_schema(type)


def _stamped(type: str, given: dict[str, Any]) -> Entry:
    now = clock.timestamp()
    log = log_for(type)
    assert log
    if log.type is None:
        given.pop("ts", None)
        return Entry(type, log.path, {"ts": now, "type": type, **given})
    # Tools compare times as text, so a caller's earlier time gets the same spelling.
    supplied = parse_time(given.pop("timestamp", None))
    stamp = min(now, format_time(supplied)) if supplied else now
    return Entry(type, log.path, {"timestamp": stamp, **given})


def _refuse(type: str, problems: Problems) -> None:
    if not problems:
        return
    error = Rejected(f"the {shortened(type)} entry was rejected, and nothing was written")
    for path, expectation in islice(problems.items(), _MOST_NOTES):
        error.add_note(f"{path}: {expectation}")
    if len(problems) > _MOST_NOTES:
        error.add_note(f"and {counted(len(problems) - _MOST_NOTES, 'more field')}")
    raise error


def _schemas(type_name: str) -> "Schemas":
    log = log_for(type_name)
    assert log and log.schemas
    return log.schemas()


def _type_problems(type_name: str) -> Problems:
    if log_for(type_name):
        return {}
    every = [log.schemas() for log in all_logs() if log.schemas]
    reasons = (schemas.reserved[type_name] for schemas in every if type_name in schemas.reserved)
    known = dict.fromkeys(name for schemas in every for name in schemas.by_type)
    return {"type": next(reasons, f"expected one of {', '.join(known)}")}


def _field_problems(type_name: str, fields: Mapping[str, object]) -> Problems:
    from pydantic import ValidationError

    from ..tools.formats.field_types import BRANCH

    schema = _schemas(type_name).by_type[type_name]
    if (stricter := _schemas(type_name).stricter.get(type_name)) and fields.get(
        stricter[0]
    ) == stricter[1]:
        schema = stricter[2]
    try:
        _adapter(schema).validate_python(fields)
    except ValidationError as error:
        whole = _adapter(schema).json_schema()
        problems = {}
        for failure in error.errors(include_url=False, include_input=False):
            steps = [step for step in failure["loc"] if not str(step).startswith(BRANCH)]
            lead = "missing; expected" if failure["type"] == "missing" else "expected"
            problems[field_path(steps)] = f"{lead} {_in_words(_part(whole, steps))}"
        return problems
    return {}


def _json_schema(type_name: str) -> JsonSchema:
    schema = _adapter(_schemas(type_name).by_type[type_name]).json_schema()
    if stricter := _schemas(type_name).stricter.get(type_name):
        field, value, further = stricter
        schema["if"] = {"properties": {field: {"const": value}}, "required": [field]}
        schema["then"] = _adapter(further).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": type_name}


@functools.cache
def _adapter(schema: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(schema)


def _part(whole: JsonSchema, steps: Sequence[str | int]) -> JsonSchema:
    """The part of a schema that governs one field."""
    part = whole
    for step in steps:
        if isinstance(step, int):
            part = next(branch for branch in part.get("oneOf", [part]) if "items" in branch)[
                "items"
            ]
        else:
            part = part.get("properties", {}).get(step) or part["additionalProperties"]
        if "$ref" in part:
            part = whole["$defs"][part["$ref"].rpartition("/")[2]]
    return part


def _in_words(part: JsonSchema) -> str:
    match part:
        case {"oneOf": branches}:
            return " or ".join(map(_in_words, branches))
        case {"enum": values}:
            return f"one of {', '.join(values)}"
        case {"format": "date-time"}:
            return "a time such as 2026-06-02T09:30:00Z"
        case {"pattern": _}:
            return "a string that is not blank"
        case {"minimum": least}:
            return f"a finite number, {least:g} or more"
        case {"items": item}:
            items = "objects" if "$ref" in item else "strings"
            return f"a list of {'one or more ' if 'minItems' in part else ''}{items}"
        case {"required": names}:
            return f"an object with {', '.join(names)}"
        case {"additionalProperties": {"type": "number"}}:
            return "an object of numbers"
    return _PLAIN.get(part["type"], "an object")
