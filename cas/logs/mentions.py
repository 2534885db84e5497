"""Log entries that mention a file, reduced to what the reports need."""

import base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from blake3 import blake3
from msgspec import Struct

from ..model.text import shortened
from .masking import error_secrets, masked, own_secrets
from .rows import Row, named_file, stated_endpoint, stated_slot, text, word

Certainty = Literal["recorded", "inferred", "unknown"]
_PROMPT_KEYS = ("prompt", "text", "question")
_NOT_SETTINGS = ("slot", "project")
_LONGEST_KEY = 200
_LONGEST_VALUE = 4096


class Entry(Struct, kw_only=True, gc=False):
    """A log entry, and the version that it belongs to."""

    log: str
    line: int
    type: str | None
    time: str | None
    kind: str | None
    endpoint: str | None
    model: str | None
    slot: str | None
    file: str | None
    failed: bool
    error: str | None
    cost_usd: Decimal | None
    prompt: str | None
    note: str | None
    ref: str | None = None
    match: Certainty = "unknown"
    matched_by: str | None = None  # hash, name, size, time or order


class Mention(Struct, kw_only=True, eq=False, gc=False):
    """An entry, with what it says of its file and of how that was made."""

    entry: Entry
    offset: int
    # The entry's time, or that of the line before it where it has none.
    time: str
    digest: str | None
    version: object
    size: int | None
    url: str | None
    settings: dict[str, Any]
    inferred_slot: str | None
    secrets: tuple[str, ...]  # The credentials that its fields hold.


def mention_of(row: Row, time_before: str, path_of: Callable[[str], str | None]) -> Mention:
    fields = row.fields
    output = fields["output"] if isinstance(fields.get("output"), dict) else {}
    settings = dict(_leaves(fields.get("input")))
    prompt_key = next((key for key in _PROMPT_KEYS if text(settings.get(key))), None)
    endpoint = stated_endpoint(fields)
    # Ralphy's ffmpeg and ImageMagick steps log no `output`, and name their file in `input.dst`.
    named = named_file(fields) or text(settings.get("dst"))
    # A report masks all else when it is given out, but only the row knows its own credentials.
    secrets = own_secrets(fields)
    if error := text(fields.get("error")):
        error = masked(error, secrets | error_secrets(fields, error), wary=True)
    entry = Entry(
        log=row.log,
        line=row.line,
        type=row.type,
        time=row.timestamp,
        kind=word(fields.get("kind")),
        endpoint=endpoint,
        model=text(fields.get("model")) or endpoint,
        slot=stated_slot(fields),
        file=path_of(named) if named else None,
        failed=word(fields.get("status")) == "error",
        error=error,
        cost_usd=row.cost,
        prompt=settings.pop(prompt_key) if prompt_key else None,
        note=text(fields.get("note")) or text(fields.get("purpose")),
    )
    size = output.get("bytes")
    return Mention(
        entry=masked(entry, secrets) if secrets else entry,
        offset=row.offset,
        time=entry.time or time_before,
        digest=word(output.get("blake3") or fields.get("blake3")),
        version=fields.get("version"),
        size=int(size) if type(size) in (int, float) and size else None,
        url=_compact(text(output.get("url") or fields.get("source"))),
        settings=settings,
        inferred_slot=row.inferred_slot,
        secrets=tuple(secrets),
    )


def _leaves(given: object) -> Iterator[tuple[str, Any]]:
    """An input's plain values under dotted names, in their order."""
    if not isinstance(given, dict):
        return
    waiting = [pair for pair in reversed(given.items()) if pair[0] not in _NOT_SETTINGS]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict | list):
            inner = list(value.items() if isinstance(value, dict) else enumerate(value))
            above = shortened(key, _LONGEST_KEY)
            waiting += ((f"{above}.{name}", item) for name, item in reversed(inner))
        else:
            yield key, value if key in _PROMPT_KEYS else _compact(value)


def _compact(value: Any) -> Any:
    """A data: URI becomes the hash of its bytes, which the store may know."""
    if not isinstance(value, str):
        return value
    if value.startswith("data:") and ";base64," in value:
        with suppress(ValueError):
            return blake3(base64.b64decode(value.partition(",")[2])).hexdigest()
    return shortened(value, _LONGEST_VALUE)
