"""What a ralph-claude-code loop leaves of its calls: a line of metrics and a transcript each."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from ...model.times import format_time
from .values import EXACT, Charge, LogLine, number, price, table, text

TRANSCRIPTS = ".ralph/logs"
# In live mode a call leaves two files, which hold the same result.
_TRANSCRIPT = re.compile(re.escape(TRANSCRIPTS) + r"/claude_output_([^/]+?)(?:_stream)?\.log")
_LONGEST_JSON_BYTES = 64 << 20
# From this version on, Claude Code starts a resumed session at its earlier total, not at zero.
_RESUMES_TOTALS = (2, 1, 277)
# Each count of tokens as `usage` spells it, and as `modelUsage` does.
_TOKEN_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


class Loops(msgspec.Struct):
    """Totals from the loop's metrics."""

    loops: int = 0
    failed: int = 0
    calls: int = 0
    seconds: int = 0
    first: str | None = None
    last: str | None = None


def loops(rows: Iterable[LogLine]) -> Loops | None:
    found = Loops()
    for row in rows:
        found.loops += 1
        found.failed += row.fields.get("success") is False
        found.calls += round(number(row.fields.get("calls")) or 0)
        found.seconds += round(number(row.fields.get("duration")) or 0)
        found.first, found.last = found.first or row.timestamp, row.timestamp or found.last
    return found if found.loops else None


class _Call(msgspec.Struct):
    result: dict[str, Any] = {}  # The last one, whose total covers the whole process.
    version: tuple[int, ...] = ()

    @property
    def total(self) -> Decimal | None:
        return price(self.result.get("total_cost_usd"))

    def tokens_in_total(self, name: str) -> float:
        models = table(self.result.get("modelUsage")).values()
        return sum(number(table(model).get(name)) or 0 for model in models)

    def continues(self, earlier: "_Call") -> bool:
        """Whether its total includes that of the session's call before it.

        Only a streamed transcript names its version. In any other, `usage` counts this call's
        tokens and `modelUsage` those that the total is for, so the gap shows what was carried over.
        """
        if (self.total or 0) < (earlier.total or 0):
            return False
        if self.version:
            return self.version >= _RESUMES_TOTALS
        usage = table(self.result.get("usage"))
        return any(map(earlier.tokens_in_total, _TOKEN_COUNTS.values())) and all(
            self.tokens_in_total(name) >= earlier.tokens_in_total(name) + (number(own) or 0)
            for key, name in _TOKEN_COUNTS.items()
            for own in [usage.get(key)]
        )


def charges(paths: Iterable[str], lines: Callable[[str], Iterable[bytes]]) -> Iterator[Charge]:
    """One for each call with a transcript among these paths, oldest first.

    A call that was cut off before its result is unpriced.
    """
    by_stamp: dict[str, list[str]] = {}
    for match in filter(None, map(_TRANSCRIPT.fullmatch, sorted(paths))):
        by_stamp.setdefault(match[1], []).append(match[0])
    latest: dict[str, _Call] = {}
    for stamp, own in by_stamp.items():
        call = _Call()
        for path in own:
            _read(lines(path), call)
        cost, session = call.total, text(call.result.get("session_id"))
        # A call that crashed may report zero, which says nothing of the session's total.
        if cost and session:
            if (earlier := latest.get(session)) and call.continues(earlier):
                cost = EXACT.subtract(cost, earlier.total or 0)
            latest[session] = call
        yield Charge("loop", _time(stamp), cost, call.result.get("is_error") is True)


def _time(stamp: str) -> str | None:
    """The loop names a transcript by the local time at which the call began."""
    try:
        return format_time(datetime.strptime(stamp, "%Y-%m-%d_%H-%M-%S"))
    except (ValueError, OverflowError):
        return None


def _read(lines: Iterable[bytes], call: _Call) -> None:
    """A transcript is a message a line among other output, or else one JSON value."""
    whole = bytearray()
    for line in lines:
        if b'"result"' in line or b'"claude_code_version"' in line:
            _note_messages(line, call)
        if len(whole) < _LONGEST_JSON_BYTES and not call.result:
            whole += line
    if not call.result:
        _note_messages(bytes(whole), call)


def _note_messages(data: bytes, call: _Call) -> None:
    try:
        value = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return
    for message in map(table, value if isinstance(value, list) else [value]):
        if message.get("type") == "result" or "total_cost_usd" in message:
            call.result = message
        elif version := text(message.get("claude_code_version")):
            call.version = tuple(map(int, re.findall("[0-9]{1,9}", version)[:3]))
