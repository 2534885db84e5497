"""One call to a model: timed, its output stored, and logged once however it ends."""

import os
import time
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self

from ..model.errors import CasError, Rejected
from ..model.names import ASSETS, slot_fault
from ..model.text import shortened
from .entries import fields_of, prepare
from .redaction import redacted, without_queries

Content = bytes | str | os.PathLike[str]
Log = Callable[[dict[str, Any]], object]
# Stores content with this extension as a take of the entry's slot, and logs the entry with it.
Put = Callable[[Content, str | None, dict[str, Any]], object]
_LONGEST_ERROR = 2000


class Call:
    # With slots, a misspelt attribute is an error rather than a cost that is never logged.
    __slots__ = ("_fields", "_log", "_output", "_put", "_started", "finished", "secrets")

    def __init__(self, fields: Mapping[str, object], log: Log, put: Put) -> None:
        """Validates at once, so that a bad field is found before the call is paid for."""
        self._log, self._put = log, put
        self._fields: dict[str, Any] = {}
        self._output: tuple[Content, str | None] | None = None
        self.finished = False
        self.secrets: set[str] = set()
        self.record(**{**fields, "status": fields.get("status", "ok")})
        self._started = time.perf_counter()

    def record(self, **fields: object) -> None:
        """Add fields to the entry, such as cost_usd, request_id or note."""
        merged = fields_of("generation", self._fields | _without_none(fields))
        prepare("generation", merged)
        if (slot := merged.get("slot")) and (fault := slot_fault(slot, f"{ASSETS}/{slot}", "")):
            raise Rejected(f"the slot name '{shortened(slot)}' {fault}")
        self._fields = merged

    @property
    def cost_usd(self) -> float | None:
        return self._fields.get("cost_usd")

    @cost_usd.setter
    def cost_usd(self, amount: float | None) -> None:
        self.record(cost_usd=amount)

    def output(self, content: Content, *, ext: str | None = None) -> None:
        """Bytes, or the path of a file, to be stored as the slot's next take when the call ends."""
        if "slot" not in self._fields:
            raise Rejected("an output needs a slot; give slot= to generation()")
        if self._output is not None:
            raise Rejected("a call has one output; store the others with put()")
        self._output = content, ext

    def finish(self, error: BaseException | None = None) -> None:
        """Log the call, unless that was done. A failure to log never hides the call's own error."""
        if self.finished:
            return
        self.finished = True
        self._fields.setdefault("latency_ms", round((time.perf_counter() - self._started) * 1000))
        try:
            self._write(self._fields, error)
        except CasError as failure:
            if error is None:
                raise
            error.add_note(f"ralph-cas could not record this call in full: {failure}")

    def _write(self, fields: dict[str, Any], error: BaseException | None) -> None:
        if self._output is None:
            self._log(self._entry(fields, error))
            return
        try:
            self._put(*self._output, self._entry(fields, error))
        except Rejected as refusal:
            # Nothing was written, and the call has been paid for all the same.
            self._log(self._entry(fields, error or refusal))
            raise

    def _entry(self, fields: dict[str, Any], error: BaseException | None) -> dict[str, Any]:
        if error is not None:
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
            fields = fields | {"status": "error", "error": message}
        entry: dict[str, Any] = redacted(fields, self.secrets)
        # These are the caller's own words, and a mask in one would misfile or refuse the entry.
        entry |= {name: fields[name] for name in ("kind", "status", "slot") if name in fields}
        if "error" in entry:
            readable = without_queries(entry["error"]).encode(errors="backslashreplace").decode()
            entry["error"] = shortened(readable, _LONGEST_ERROR)
        if "url" in (output := entry.get("output", {})):
            output["url"] = without_queries(output["url"])
        return entry

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.finish(error)


def _without_none(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
