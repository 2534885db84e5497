"""Reading and filtering logs, with or without a store, in whichever spelling a tool used."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import msgspec

from ..model.errors import NotFound
from ..model.names import ASSETS, split_name
from ..model.text import counted, shortened
from ..model.times import format_time, parse_time
from ..store.layout import MANIFEST
from ..tools.formats.logged_paths import project_path
from ..tools.formats.values import price as price
from ..tools.formats.values import text as text
from ..tools.formats.values import word as word
from . import names
from .lines import Unreadable, decode_object, mended, objects
from .masking import is_surely_clean, masked, masked_entry
from .names import FILE_KEYS, TYPE_OF_LOG

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from ..model.renames import Renames
    from ..model.state import State

# A log that is all damage must not bury the answer under its warnings.
_MOST_NAMED = 100

SlotOfPath = Callable[[str], str | None]


class Row(msgspec.Struct, frozen=True):
    log: str
    line: int
    fields: dict[str, Any]
    raw: bytes
    offset: int = 0
    # The slot that `output.local` names a file of, where the row states none.
    inferred_slot: str | None = None

    @property
    def type(self) -> str | None:
        return TYPE_OF_LOG.get(self.log) or word(self.fields.get("type"))

    @property
    def time(self) -> datetime | None:
        return time_of(self.fields)

    @property
    def timestamp(self) -> str | None:
        """The time as the store spells it, which sorts as text."""
        return format_time(time) if (time := self.time) else None

    @property
    def slot(self) -> str | None:
        return stated_slot(self.fields) or self.inferred_slot

    @property
    def cost(self) -> Decimal | None:
        """In USD. None is unpriced, which differs from free."""
        return price(stated_cost(self.fields))

    @property
    def local(self) -> str | None:
        """`output.local`, as it was logged."""
        return output_local(self.fields)

    @property
    def json(self) -> bytes:
        """The line as logged, without what surrounds the object."""
        return mended(self.raw)


def time_of(fields: Mapping[str, Any]) -> datetime | None:
    return parse_time(fields.get("timestamp") or fields.get("ts"))


def stated_slot(fields: Mapping[str, Any]) -> str | None:
    return text(fields.get("slot")) or _inside(fields.get("input"), "slot")


def stated_endpoint(fields: Mapping[str, Any]) -> str | None:
    """Masked, so that calls which differ only in the key of their address are summed together."""
    endpoint = text(fields.get("endpoint") or fields.get("model"))
    return endpoint and _masked_endpoint(endpoint)


@functools.lru_cache(maxsize=1024)
def _masked_endpoint(endpoint: str) -> str:
    return masked(endpoint, wary=True)


def masked_row(row: Row, secrets: set[str]) -> Row:
    """A row with no credential keeps the very bytes that were logged."""
    if is_surely_clean(row.raw, secrets):
        return row
    fields = masked_entry(row.fields, secrets)
    if fields == row.fields:
        return row
    return msgspec.structs.replace(row, fields=fields, raw=msgspec.json.encode(fields))


def output_local(fields: Mapping[str, Any]) -> str | None:
    return _inside(fields.get("output"), "local")


def named_file(fields: Mapping[str, Any]) -> str | None:
    """The path of the file that an entry is about, as the entry spells it."""
    output = fields.get("output")
    local = output.get("local") if isinstance(output, dict) else None
    paths = (local, fields.get("dest"), *map(fields.get, FILE_KEYS))
    return next((path for path in paths if isinstance(path, str)), None)


def stated_cost(fields: Mapping[str, Any]) -> object:
    cost = fields.get("cost_usd")
    return fields.get("costUsd") if cost is None else cost


def _inside(value: object, name: str) -> str | None:
    return text(value.get(name)) if isinstance(value, dict) else None


class Reader:
    """Reads a project's logs, and tells `warn` of each line that it cannot make sense of.

    Given the store's `state`, it reads a damaged log as it was sealed.
    """

    def __init__(
        self, root: str, warn: Callable[[str], None], state: "State | None" = None
    ) -> None:
        self._state = state
        self._copies: list[TemporaryDirectory[str]] = []
        self.root = root
        self.slot_of_path = slot_finder(root)
        self.left_out = 0
        self.unreadable: list[Unreadable] = []
        self._warn = warn
        self._remarks = 0

    @functools.cached_property
    def renames(self) -> "Renames":
        from ..model.renames import Renames
        from ..store import history

        return Renames(self._state or history.load(self.root).state)

    def slot_now(self, slot: str | None, fields: Mapping[str, Any]) -> str | None:
        """What the slot that an entry names is called now."""
        if not (slot and self.renames):
            return slot
        time, digest = time_of(fields), word(_inside(fields.get("output"), "blake3"))
        return self.renames.name_of_take(slot, format_time(time) if time else None, digest)

    def rows(self, log: str) -> Iterator[Row]:
        """The rows of a log, given by its path in the project, in the order of its lines."""
        for line, offset, raw, fields in objects(self.folder_of(log), log, self.leave_out):
            yield Row(log, line, fields, raw, offset, self._inferred_slot(fields))

    def folder_of(self, log: str) -> str:
        """The folder from which to read a log. That of a mended copy lasts until `finish`."""
        if self._state and log in self._state.summary.logs:
            from .sealed import mended_copy

            if copy := mended_copy(self.root, self._state, log, self._warn):
                self._copies.append(copy)
                return copy.name
        return self.root

    def row_from(self, log: str, line: int, offset: int, raw: bytes) -> Row | None:
        """A row that was read before, from the bytes that are now in its place."""
        try:
            fields = decode_object(mended(raw))
        except (ValueError, RecursionError):
            self.leave_out(Unreadable(log, line, "it changed while the log was being read"))
            return None
        return Row(log, line, fields, raw, offset, self._inferred_slot(fields))

    def leave_out(self, line: Unreadable) -> None:
        self.left_out += 1
        if len(self.unreadable) < _MOST_NAMED:
            self.unreadable.append(line)
        self.remark(str(line))

    def remark(self, message: str) -> None:
        self._remarks += 1
        if self._remarks <= _MOST_NAMED:
            self._warn(message)

    def finish(self) -> None:
        while self._copies:
            self._copies.pop().cleanup()
        if self._remarks > _MOST_NAMED:
            self._warn(f"and {counted(self._remarks - _MOST_NAMED, 'more such line')}")

    def remark_on_time(self, log: str, line: int, outcome: str) -> None:
        self.remark(f"{log}:{line}: its time is missing or unclear (use ISO 8601); {outcome}")

    def remark_on_cost(self, line: int) -> None:
        self.remark(f"{names.GENERATIONS}:{line}: its cost is not a number; counted as unpriced")

    def _inferred_slot(self, fields: dict[str, Any]) -> str | None:
        if (local := output_local(fields)) and not stated_slot(fields):
            return self.slot_of_path(local)
        return None


class Selection(msgspec.Struct, frozen=True):
    kind: str | None = None
    status: str | None = None
    slot: str | None = None
    type: str | None = None
    since: datetime | None = None
    tail: int | None = None
    stage: str | None = None

    def of(self, rows: Iterable[Row], reader: Reader) -> Iterator[Row]:
        kept = (row for row in rows if self._matches(row, reader) and self._is_recent(row, reader))
        yield from kept if self.tail is None else deque(kept, maxlen=self.tail)
        reader.finish()

    def _matches(self, row: Row, reader: Reader) -> bool:
        return (
            (self.kind is None or word(row.fields.get("kind")) == word(self.kind))
            and (self.status is None or word(row.fields.get("status")) == word(self.status))
            and (self.stage is None or word(row.fields.get("stage")) == word(self.stage))
            and (self.type is None or row.type == word(self.type))
            and (self.slot is None or self._is_about_slot(row, reader))
        )

    def _is_about_slot(self, row: Row, reader: Reader) -> bool:
        names = (row.slot, reader.slot_now(row.slot, row.fields))
        return any(f"/{name}".endswith(f"/{self.slot}") for name in names if name)

    def _is_recent(self, row: Row, reader: Reader) -> bool:
        if self.since is None:
            return True
        if (time := row.time) is None:
            reader.remark_on_time(row.log, row.line, "left out")
        return time is not None and time >= self.since


def present_logs(root: str) -> list[str]:
    return [log for log in names.LOGS.values() if os.path.isfile(f"{root}/{log}")]


def known_log(name: str) -> str | None:
    """The path of one of the neighbouring tools' logs, from its short name or its path."""
    if name in names.LOGS.values():
        return name
    return names.ALIASES.get(name.removesuffix(".jsonl"))


def choose_log(root: str, name: str | None, type_name: str | None, stage: str | None = None) -> str:
    """The log that a name or path means; without one, that of the type, or the main one."""
    if name is None and type_name is None and stage is not None:
        return names.PROMPTS
    if name is None and type_name is not None:
        if known := names.LOG_OF_TYPE.get(type_name.lower()):
            return known
        mixed = (log for log in present_logs(root) if log not in names.TYPE_OF_LOG)
        return next(mixed, names.EXPERIMENTS)
    if name is None:
        present = present_logs(root)
        main = (log for log in (names.GENERATIONS, names.EXPERIMENTS, *present) if log in present)
        return next(main, names.GENERATIONS)
    if log := known_log(name):
        return log
    if os.path.isfile(path := os.path.join(root, name)):
        return os.path.relpath(os.path.realpath(path), root)
    raise NotFound(f"there is no log {shortened(name)}; give a path or {', '.join(names.LOGS)}")


def slot_finder(root: str) -> SlotOfPath:
    """Looks paths up in the store and the manifest, which are read at the first question."""

    def stem(logged: str) -> str | None:
        # Every take of a slot has one stem, whatever its number and extension.
        path = project_path(root, logged)
        return path and split_name(path)[0]

    @functools.cache
    def slots() -> dict[str, str]:
        from ..store import history

        listed = {key: slot for slot, file in _manifest_files(root) if (key := stem(file))}
        stored = history.load(root).state.slots.values() if history.exists(root) else ()
        former = {each.stem: each.name for slot in stored for each in slot.former}
        return {**former, **listed, **{slot.stem: slot.name for slot in stored}}

    @functools.lru_cache(maxsize=4096)
    def slot_of(logged: str) -> str | None:
        found = stem(logged) or ""
        # A file under assets/ that nothing lists any more names the slot that `put` would make.
        unlisted = found.removeprefix(f"{ASSETS}/") if found.startswith(f"{ASSETS}/") else None
        return slots().get(found, unlisted)

    return slot_of


def _manifest_files(root: str) -> Iterator[tuple[str, str]]:
    try:
        with open(f"{root}/{MANIFEST}", "rb") as file:
            manifest = decode_object(mended(file.read()))
    except (FileNotFoundError, ValueError, RecursionError):
        return  # Judging the manifest is the job of `verify`.
    named: list[tuple[Any, Any]] = []
    if isinstance(slots := manifest.get("slots"), dict):
        named += slots.items()
    if isinstance(assets := manifest.get("assets"), list):
        named += ((asset.get("id"), asset) for asset in assets if isinstance(asset, dict))
    for slot, entry in named:
        if isinstance(slot, str) and isinstance(entry, dict):
            files = (entry.get(key) for key in ("current", "path", "file"))
            yield from ((slot, file) for file in files if isinstance(file, str))
