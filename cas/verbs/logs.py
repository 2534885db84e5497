from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ..model.errors import NotFound, failure
from ..store.handle import Store
from .base import Verbs, verb
from .slots import SlotVerbs

if TYPE_CHECKING:
    from datetime import datetime

    from ..logs.entries import Entry
    from ..logs.generation import Call
    from ..logs.json_values import Given
    from ..logs.reading import Reader
    from ..logs.refused_output import Content
    from ..logs.rows import Row
    from ..logs.views import View
    from ..report.cost import Cost


class LogVerbs(Verbs):
    @verb
    def log(self, type: str, fields: Given) -> Entry:
        """Validate an entry, given as a mapping or as JSON, and append it to its type's log."""
        from ..logs.append import append
        from ..logs.entries import prepare
        from ..logs.names import ML_RALPH

        entry = prepare(type, fields)
        return append(self._ml_ralph_store() if entry.log == ML_RALPH else self._store, entry)

    @verb
    def generation(
        self,
        *,
        provider: str,
        endpoint: str,
        kind: str,
        slot: str | None = None,
        input: Mapping[str, object] | None = None,
        **fields: object,
    ) -> Call:
        """For `with`: time a call, store its output, and log it once, on an exception too."""
        from ..logs.generation import Call
        from ..logs.refused_output import keep

        def put(content: Content, ext: str | None, entry: dict[str, Any]) -> None:
            cast(SlotVerbs, self).put(content, entry["slot"], ext=ext, log=entry)

        named = {"provider": provider, "endpoint": endpoint, "kind": kind, "slot": slot}
        given = {**named, "input": input or {}, **fields}
        call = Call(given, partial(self.log, "generation"), put, partial(keep, self._store))
        if slot is not None:
            self._check_slot(slot)
        return call

    @verb
    def log_schema(self, type: str) -> dict[str, Any]:
        """The JSON Schema of one type of entry."""
        from ..logs.entries import schema

        return schema(type)

    @verb
    def read_log(
        self,
        log: str | None = None,
        *,
        kind: str | None = None,
        status: str | None = None,
        slot: str | None = None,
        type: str | None = None,
        since: str | datetime | None = None,
        tail: int | None = None,
    ) -> Iterator[Row]:
        """The rows of a log that pass every filter, read as they are asked for."""
        from ..logs.reading import Selection, choose_log

        reader = self._reader()
        selection = Selection(kind, status, slot, type, _moment(since), tail)
        rows = reader.rows(choose_log(reader.root, log, type))
        return _streamed(reader.root, selection.of(rows, reader))

    @verb
    def log_view(self, name: str, log: str | None = None, **filters: Any) -> View:
        """Write the rows that `read_log` would give to logs/views/NAME.jsonl."""
        from ..logs.reading import choose_log
        from ..logs.views import write_view

        source = choose_log(self._store.root, log, filters.get("type"))
        return write_view(self._store, name, source, self.read_log(source, **filters))

    @verb
    def timeline(
        self,
        *,
        slot: str | None = None,
        type: str | None = None,
        since: str | datetime | None = None,
        tail: int | None = None,
    ) -> Iterator[Row]:
        """The rows of all logs and the store's own events, oldest first."""
        from ..logs.reading import Selection
        from ..report.timeline import timeline

        reader = self._reader()
        selection = Selection(slot=slot, type=type, since=_moment(since), tail=tail)
        return _streamed(reader.root, selection.of(timeline(reader, self._store.warn), reader))

    @verb
    def cost(self, by: str = "kind") -> Cost:
        """What the logged calls cost, by kind, slot, endpoint, provider, day or outcome."""
        from ..report.cost import cost

        if by != "outcome":
            return cost(self._reader(), by)
        from ..logs.catalog import Catalog
        from ..report.spend import spend
        from ..store.history import read_state

        catalog = Catalog(self._store, read_state(self._store, required=False))
        catalog.finish()
        return spend(catalog, catalog.calls, by)

    def _check_slot(self, slot: str) -> None:
        """Refuse now what `put` would refuse whatever the content."""
        from ..model.state import State
        from ..slots.destination import guarded_paths
        from ..slots.sources import gather
        from ..store import history

        root = self._store.root
        state = history.load(root).state if history.exists(root) else State()
        list(guarded_paths(root, state, gather(self._store, b"", slot, None)))

    def _ml_ralph_store(self) -> Store:
        from ..logs.names import find_ml_ralph

        if (root := find_ml_ralph(self._store.root)) is None:
            raise NotFound(f"there is no .ml-ralph/ in or above {self.root}; run `ml-ralph init`")
        if root == self._store.root:
            return self._store
        return Store(root, self._store.warn, self._store.lock_timeout_s)

    def _reader(self) -> Reader:
        from ..logs.reading import Reader

        return Reader(self._store.root, self._store.warn)


def _moment(given: str | datetime | None) -> datetime | None:
    from ..model.times import parse_moment

    return None if given is None else parse_moment(given)


def _streamed(root: str, rows: Iterator[Row]) -> Iterator[Row]:
    """Rows are read after their verb has returned, so its guard no longer covers them."""
    from ..logs.masking import known_secrets
    from ..logs.rows import masked_row

    secrets = known_secrets(root)
    try:
        yield from (masked_row(row, secrets) for row in rows)
    except OSError as error:
        raise failure(error) from error
