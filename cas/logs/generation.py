"""Timing a call to a model, storing its output, and logging it once however it ends.

The output has been paid for, so it is kept even if its slot refuses it.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from blake3 import blake3
from msgspec import Struct

from ..model import operations
from ..model.errors import CasError, Rejected, Unfinished
from ..model.names import ASSETS, slot_fault
from ..model.records import Rescued
from ..model.text import shortened
from ..reconcile.writer import Writer
from ..store import disk, files
from ..store.handle import Store
from .entries import fields_of, json_object, prepare
from .masking import masked_entry, without_inline_files, without_queries

Content = bytes | str | os.PathLike[str]
_FOUND_AT = "(a call's output)"

Log = Callable[[dict[str, Any]], object]
# Stores content with this extension as a take of the entry's slot, and logs the entry with it.
Put = Callable[[Content, str | None, dict[str, Any]], object]
Keep = Callable[[Content], "Kept | None"]
_LONGEST_ERROR = 2000


class Kept(Struct, frozen=True):
    blake3: str | None
    how: str  # In words, for the error.


def keep(store: Store, content: Content) -> Kept | None:
    """Store output that no slot took, or else write it to a file. None if a path names no file."""
    if isinstance(content, bytes):
        try:
            return _rescue(store, [content])
        except (CasError, OSError):
            return _set_aside(store, content)
    if not os.path.isfile(content):
        return None
    try:
        return _rescue(store, files.file_chunks(os.fspath(content)))
    except (CasError, OSError):
        return Kept(None, f"the output is still at {os.fspath(content)}")


def _rescue(store: Store, chunks: Iterable[bytes | memoryview]) -> Kept:
    with Writer(store, creates=True) as writer, writer.transaction(operations.LOG) as txn:
        staged = txn.stage_bytes(chunks, 0o400)
        if staged.digest not in txn.state.rescued:
            txn.emit(Rescued(_FOUND_AT, staged.digest, staged.size))
    return Kept(staged.digest, f"the output was rescued: `ralph-cas get {staged.digest}`")


def _set_aside(store: Store, content: bytes) -> Kept:
    digest = blake3(content).hexdigest()
    location = store.path(f"unstored-{digest}")
    try:
        disk.replace(location, [content], 0o600)
    except OSError as error:
        return Kept(None, f"the output could not be written anywhere: {error.strerror}")
    return Kept(digest, f"the output is in {location}")


class Call:
    """One call to a model. Mistakes made during it are raised only after its output is stored."""

    # With slots, a misspelt attribute is an error rather than a cost that is never logged.
    __slots__ = (
        "_fields",
        "_keep",
        "_log",
        "_mistakes",
        "_outputs",
        "_put",
        "_started",
        "finished",
        "secrets",
    )

    def __init__(self, fields: Mapping[str, object], log: Log, put: Put, keep: Keep) -> None:
        """Validates at once, so that a bad field is found before the call is paid for."""
        self._log, self._put, self._keep = log, put, keep
        self._fields = _checked(_without_none({**fields, "status": fields.get("status", "ok")}))
        self._outputs: list[tuple[Content, str | None]] = []
        self._mistakes: list[str] = []
        self.finished = False
        self.secrets: set[str] = set()
        self._started = time.perf_counter()

    def record(self, **fields: object) -> None:
        """Add fields to the entry, such as cost_usd, request_id or note."""
        for name, value in _without_none(fields).items():
            try:
                self._fields = _checked(self._fields | {name: value})
            except Rejected as refusal:
                cause = ", ".join(getattr(refusal, "__notes__", [str(refusal)]))
                self._mistakes.append(f"the entry lacks a field that was refused ({cause})")
                if not json_object({name: value}, depth=1)[1]:
                    with suppress(Rejected):
                        refused = self._fields.get("refused", {}) | {name: value}
                        self._fields = _checked(self._fields | {"refused": refused})

    @property
    def cost_usd(self) -> float | None:
        return self._fields.get("cost_usd")

    @cost_usd.setter
    def cost_usd(self, amount: float | None) -> None:
        self.record(cost_usd=amount)

    def output(self, content: Content, *, ext: str | None = None) -> None:
        """Bytes, or the path of a file, to be stored as the slot's next take when the call ends."""
        if not isinstance(content, bytes | str | os.PathLike):
            content = content.read() if hasattr(content, "read") else bytes(memoryview(content))
        if self.finished:
            raise self._rescued(content, Rejected("the call has ended and is logged already"))
        self._outputs.append((content, ext))

    def finish(self, error: BaseException | None = None) -> None:
        """Log the call, unless that was done. A failure to log never hides the call's own error."""
        if self.finished:
            return
        self.finished = True
        self._fields.setdefault("latency_ms", round((time.perf_counter() - self._started) * 1000))
        failures = [*self._write(error), *map(Rejected, self._mistakes)]
        if not failures:
            return
        raised = error or failures.pop(0)
        for failure in failures:
            raised.add_note(f"ralph-cas could not record this call in full: {failure}")
        if error is None:
            raise raised

    def _write(self, error: BaseException | None) -> list[CasError]:
        """Stores every output and logs one entry, as far as can be. Returns what went wrong."""
        failures = [
            self._rescued(content, Rejected("a call has one output; store the others with put()"))
            for content, _ in self._outputs[1:]
        ]
        if self._outputs:
            content, ext = self._outputs[0]
            try:
                if "slot" not in self._fields:
                    raise Rejected("an output needs a slot; give slot= to generation()")
                self._put(content, ext, self._entry(error))
                return failures
            except Unfinished as committed:
                return [committed, *failures]
            except CasError as refusal:
                failures.insert(0, self._rescued(content, refusal))
                error = error or refusal
        try:
            self._log(self._entry(error))
        except CasError as failure:
            failures.append(failure)
        return failures

    def _rescued(self, content: Content, refusal: CasError) -> CasError:
        """Keep the content, and have the error and the entry say where."""
        if kept := self._keep(content):
            refusal.args = (f"{str(refusal).removesuffix('.')}; {kept.how}",)
            if kept.blake3:
                self._fields["rescued"] = [*self._fields.get("rescued", ()), kept.blake3]
        return refusal

    def _entry(self, error: BaseException | None) -> dict[str, Any]:
        fields = self._fields
        if error is not None:
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
            fields = fields | {"status": "error", "error": message}
        entry = masked_entry(without_inline_files(fields), self.secrets, wary=True)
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


def _checked(given: Mapping[str, object]) -> dict[str, Any]:
    fields = fields_of("generation", given)
    prepare("generation", fields)
    if (slot := fields.get("slot")) and (fault := slot_fault(slot, f"{ASSETS}/{slot}", "")):
        raise Rejected(f"the slot name '{shortened(slot)}' {fault}")
    return fields
