"""Rows of logs and sums of costs, for people to read."""

import shlex
from collections.abc import Iterator

import msgspec

from cas.logs.rows import Row, stated_endpoint, stated_slot, text
from cas.model.text import counted, shortened
from cas.report.cost import Cost
from cas.report.wording import cost_rows, dollars, moment
from cas.store.layout import JOURNAL

from .output import print_table, say

_FIELD_WIDTH = 80
_LINE_WIDTH = 240
_HASH_WIDTH = 12
_SAID_ELSEWHERE = ("timestamp", "ts", "type", "slot")


def row_line(row: Row) -> str:
    time = moment(row.timestamp) or "no time"
    is_run = row.log == JOURNAL and row.type in ("run", "run-start")
    details = _run(row) if is_run else _call(row) if row.type == "generation" else _fields(row)
    line = "  ".join(shortened(detail, _FIELD_WIDTH) for detail in details if detail)
    return shortened(f"{time:<24}  {row.type or '-':<11}  {line}".rstrip(), _LINE_WIDTH)


def _slot(row: Row) -> str | None:
    return f"{row.inferred_slot} (inferred)" if row.inferred_slot else stated_slot(row.fields)


def _call(row: Row) -> Iterator[str | None]:
    fields = row.fields
    yield from (text(fields.get(name)) for name in ("status", "kind"))
    yield _slot(row)
    yield stated_endpoint(fields)
    yield "unpriced" if row.cost is None else f"${dollars(row.cost)}"
    yield from (text(fields.get(name)) for name in ("error", "note"))
    if isinstance(given := fields.get("input"), dict) and (prompt := text(given.get("prompt"))):
        yield f"prompt={prompt}"


def _run(row: Row) -> Iterator[str | None]:
    fields = row.fields
    if (code := fields.get("exit_code")) is not None:
        yield f"exit {code}"
    yield shlex.join(fields.get("command", ()))
    yield "guarded" if fields.get("guard") else None
    for name in ("user_files_changed", "put_back", "dropped_tasks"):
        if listed := fields.get(name):
            yield f"{name.replace('_', ' ')}: {', '.join(listed)}"


def _fields(row: Row) -> Iterator[str | None]:
    yield _slot(row)
    for name, value in row.fields.items():
        if name not in _SAID_ELSEWHERE and value is not None:
            shown = value if isinstance(value, str) else _as_json(value)
            yield f"{name}={shown[:_HASH_WIDTH] if name == 'blake3' else shown}"


def _as_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except RecursionError:
        return "…"


def print_cost(cost: Cost) -> None:
    rows = ((shortened(name), *figures) for name, *figures in cost_rows(cost, "  "))
    print_table((cost.by.upper(), "USD", "CALLS", "UNPRICED", "ERRORS"), rows)
    if cost.unpriced:
        say(f"The total leaves out the cost of {counted(cost.unpriced, 'unpriced call')}.")
    if cost.left_out:
        say(f"The total leaves out {counted(cost.left_out, 'line')} that could not be read.")
