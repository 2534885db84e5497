from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..model.errors import failure
from .base import Verbs, verb

if TYPE_CHECKING:
    from datetime import datetime

    from ..logs.reading import Reader
    from ..logs.rows import Row
    from ..logs.views import View
    from ..report.cost import Cost


class LogVerbs(Verbs):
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
        return _streamed(selection.of(reader.rows(choose_log(reader.root, log, type)), reader))

    @verb
    def log_view(self, name: str, log: str | None = None, **filters: Any) -> View:
        """Write the rows that `read_log` would give to logs/views/NAME.jsonl."""
        from ..logs.reading import choose_log
        from ..logs.views import write_view

        source = choose_log(self._store.root, log, filters.get("type"))
        return write_view(self._store.root, name, source, self.read_log(source, **filters))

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
        return _streamed(selection.of(timeline(reader), reader))

    @verb
    def cost(self, by: str = "kind") -> Cost:
        """What the logged calls cost, by kind, slot, endpoint, provider or day."""
        from ..report.cost import cost

        return cost(self._reader(), by)

    def _reader(self) -> Reader:
        from ..logs.reading import Reader

        return Reader(self._store.root, self._store.warn)


def _moment(given: str | datetime | None) -> datetime | None:
    from ..model.times import parse_moment

    return None if given is None else parse_moment(str(given))


def _streamed(rows: Iterator[Row]) -> Iterator[Row]:
    """Rows are read after their verb has returned, so its guard no longer covers them."""
    try:
        yield from rows
    except OSError as error:
        raise failure(error) from error
