"""What callers hand in, as plain JSON values within the limits of size and depth."""

import codecs
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from ..model.text import shortened
from ..model.times import format_time

MAX_ENTRY_BYTES = 32 << 20
MAX_DEPTH = 64
ROOT = "(root)"
TOO_LARGE = f"expected at most {MAX_ENTRY_BYTES >> 20} MiB; store large content with `put`"
_TOO_DEEP = f"expected at most {MAX_DEPTH} levels of nesting"

# A field's path, and what was expected there.
Problems = dict[str, str]
Given = Mapping[str, object] | str | bytes
_Steps = tuple[str | int, ...]


def field_path(steps: Sequence[str | int]) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in steps)
    return "".join(parts).removeprefix(".") or ROOT


def json_object(given: Given, depth: int = 0) -> tuple[dict[str, Any], Problems]:
    """A copy of the fields, and those that JSON cannot hold. Past a problem at ROOT it is empty.

    `depth` is how deep in an entry the object will lie.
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
