"""Versions and the log entries that mention them, as the reports see both."""

import base64
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from blake3 import blake3
from msgspec import Struct

from ..model import records
from ..model.clock import timestamp
from ..model.records import Commit, Version
from ..model.refs import label
from ..model.state import Series, Slot, State, Tracked
from ..model.text import shortened
from .masking import error_secrets, masked, own_secrets
from .reading import Row, named_file, stated_endpoint, stated_slot, text, word

Certainty = Literal["recorded", "inferred", "unknown"]
_PROMPT_KEYS = ("prompt", "text", "question")
_NOT_SETTINGS = ("slot", "project")
_LONGEST_KEY = 200
_LONGEST_VALUE = 4096

NEVER = 1 << 62  # Stands for the commit of what no commit holds yet.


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


class Take(Struct, eq=False):
    """A version that was made, as opposed to a copy that the store made of one."""

    line: "Line"
    version: Version
    commit: int
    recorded: str
    mentions: list[Mention] = []
    # When it was made, as far as its entry and its neighbours tell.
    time: str = ""
    # The same, unless that contradicts the journal's order, as an old file or a wrong clock can.
    since: str = ""

    @property
    def ref(self) -> str:
        return label(self.line.series, self.version)

    @property
    def calls(self) -> list[Mention]:
        return [mention for mention in self.mentions if mention.entry.type == "generation"]

    @property
    def kept(self) -> bool:
        return self.version.blake3 in self.line.kept


class Line(Struct, eq=False):
    """A slot or a tracked file, with its takes in order."""

    series: Series
    current: Version | None
    kept: set[str]  # The digests of its current and tagged versions.
    takes: list[Take] = []
    by_number: dict[int, Take] = {}  # A copy's number leads to its original.
    by_digest: dict[str, list[Take]] = {}
    by_file: dict[str, Take] = {}
    tags: dict[int, list[str]] = {}
    returns: list[tuple[str, Take]] = []  # When an earlier take became current again.
    unmatched: list[Mention] = []

    @property
    def path(self) -> str:
        return self.series.path if isinstance(self.series, Slot) else self.series.name

    def made(self, version: Version) -> str:
        """When a version was made. A copy has its own date, and not that of its original."""
        take = self.by_number[version.version]
        return take.since if take.version.version == version.version else version.created


class Change(Struct, frozen=True):
    """A commit made a version current, or with no version, deleted the file."""

    commit: int
    version: int | None
    is_promotion: bool = False


class Past:
    """The order in which the journal learnt of versions and of log lines."""

    def __init__(self, commits: Iterable[tuple[str, Commit]]) -> None:
        self.started: str | None = None
        self.added: dict[tuple[type, str, int], tuple[int, str]] = {}
        self.promoted: dict[str, list[tuple[str, int]]] = {}
        self.deleted: dict[str, list[str]] = {}
        self._seals: dict[str, list[tuple[int, int]]] = {}
        self.changes: dict[tuple[type, str], list[Change]] = {}
        self.times: list[str] = []  # Each commit's, by the clock that it was made under.
        # The same, never going backward. A commit from a clock that was set back, or that was
        # ahead of today, counts as made right after the one before it.
        self.ordered_times: list[str] = []
        now, latest = timestamp(), ""
        for index, (_, commit) in enumerate(commits):
            latest = max(latest, commit.time) if commit.time <= now else latest or now
            self.times.append(commit.time)
            self.ordered_times.append(latest)
            self.started = self.started or commit.time
            for event in commit.events:
                self._note(event, index, commit.time)

    def sealed_in(self, mention: Mention) -> int:
        seals = self._seals.get(mention.entry.log, [])
        at = bisect_right(seals, (mention.offset, NEVER))
        return seals[at][1] if at < len(seals) else NEVER

    def _changed(self, kind: type, name: str, change: Change) -> None:
        self.changes.setdefault((kind, name), []).append(change)

    def _rename(self, old: str, new: str) -> None:
        changes = self.changes[Slot, new] = self.changes.pop((Slot, old), [])
        self.promoted[new] = self.promoted.pop(old, [])
        for number in {change.version for change in changes if change.version}:
            self.added[Slot, new, number] = self.added.pop((Slot, old, number))

    def _note(self, event: records.Event, index: int, time: str) -> None:
        match event:
            case records.Added():
                self.added[Slot, event.slot, event.take.version] = index, time
                self._changed(Slot, event.slot, Change(index, event.take.version))
            case records.FileChanged():
                self.added[Tracked, event.path, event.take.version] = index, time
                self._changed(Tracked, event.path, Change(index, event.take.version))
            case records.FileDeleted():
                self.deleted.setdefault(event.path, []).append(time)
                self._changed(Tracked, event.path, Change(index, None))
            case records.Removed():
                self._changed(Slot, event.slot, Change(index, None))
            case records.Moved():
                self._rename(event.slot, event.name)
            case records.Promoted():
                self.promoted.setdefault(event.slot, []).append((time, event.version))
                self._changed(Slot, event.slot, Change(index, event.version, is_promotion=True))
            case records.Sealed():
                seals = self._seals.setdefault(event.path, [])
                while seals and seals[-1][0] > event.offset:
                    seals.pop()
                seals.append((event.offset + event.length, index))
            case records.Accepted():
                self._seals[event.path] = []


def lines_of(state: State, past: Past) -> tuple[dict[str, Line], dict[str, Line]]:
    """Those of the slots, and those of the tracked files."""
    return (
        {
            name: _line(slot, slot.vacant or slot.removed, past)
            for name, slot in state.slots.items()
        },
        {path: _line(file, file.deleted, past) for path, file in state.files.items()},
    )


def _line(series: Series, absent: bool, past: Past) -> Line:
    current = None if absent else series.current
    kept = (current, *map(series.find, series.tags.values()))
    line = Line(series, current, {version.blake3 for version in kept if version})
    for tag, number in series.tags.items():
        line.tags.setdefault(number, []).append(tag)
    for version in series.versions:
        key = (type(series), series.name, version.version)
        commit, recorded = past.added.get(key, (NEVER, version.created))
        same_bytes = line.by_digest.setdefault(version.blake3, [])
        if same_bytes and version.origin in ("demoted", "restored"):
            take = line.by_number.get(version.demoted_from or 0, same_bytes[-1])
            if version.origin == "restored":
                line.returns.append((recorded, take))
        else:
            take = Take(line, version, commit, recorded)
            line.takes.append(take)
            same_bytes.append(take)
        line.by_number[version.version] = take
        if version.file:
            line.by_file[version.file] = take
    for time, number in past.promoted.get(series.name, ()) if isinstance(series, Slot) else ():
        if number in line.by_number:
            line.returns.append((time, line.by_number[number]))
    return line
