"""A cached state that is decoded only where it is used, so that a call costs little at any size."""

from collections import defaultdict
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from contextlib import suppress
from typing import Any, TypeVar
from zlib import crc32

from msgspec import Raw, Struct, msgpack

from ..model.state import Blob, Rescue, Slot, State, Summary, Tracked
from . import cache

_Value = TypeVar("_Value")
_BUCKETS = 2048
_FEW_BUCKETS = 128
_FEW_BYTES = 256 << 10
_TABLES: dict[str, Any] = {
    "slots": dict[str, Slot],
    "files": dict[str, Tracked],
    "objects": dict[str, Blob],
    "rescued": dict[str, Rescue],
    "foreign": dict[str, Any],
    "texts": dict[str, str],
    "slot_at": dict[str, str],
    "spelling": dict[str, str],
    "folders": dict[str, int],
}


class _Checkpoint(Struct):
    length: int
    summary: Summary
    tables: dict[str, dict[int, Raw]]


class _Table(MutableMapping[str, _Value]):
    def __init__(self, unread: dict[int, Raw], shape: Any) -> None:
        self.unread = unread
        self.read: dict[str, _Value] = {}
        # One decoder serves all buckets, since making one costs more than a small bucket does.
        self._decode = msgpack.Decoder(shape).decode

    def _holding(self, key: str) -> dict[str, _Value]:
        if self.unread and (raw := self.unread.pop(_bucket(key), None)) is not None:
            self.read.update(self._decode(raw))
        return self.read

    def whole(self) -> dict[str, _Value]:
        while self.unread:
            self.read.update(self._decode(self.unread.popitem()[1]))
        return self.read

    def __getitem__(self, key: str) -> _Value:
        return self._holding(key)[key]

    def __setitem__(self, key: str, value: _Value) -> None:
        self._holding(key)[key] = value

    def __delitem__(self, key: str) -> None:
        del self._holding(key)[key]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._holding(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self._holding(key).get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return self._holding(key).setdefault(key, default)

    def items(self) -> ItemsView[str, _Value]:
        return self.whole().items()

    def values(self) -> ValuesView[_Value]:
        return self.whole().values()

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole())

    def __len__(self) -> int:
        return len(self.whole())


def load(root: str) -> tuple[State, int]:
    """The cached state and the length of journal that it covers; empty without one."""
    saved = cache.load(root, "state", _Checkpoint)
    if saved is None:
        return State(), 0
    tables = {name: _opened(saved.tables[name], shape) for name, shape in _TABLES.items()}
    return State(saved.summary, **tables), saved.length


def _opened(buckets: dict[int, Raw], shape: Any) -> Any:
    table: _Table[Any] = _Table(buckets, shape)
    # A plain dict is much faster where a batch is about to fill it.
    is_small = len(buckets) <= _FEW_BUCKETS and sum(map(len, buckets.values())) <= _FEW_BYTES
    return table.whole() if is_small else table


def save(root: str, state: State, length: int) -> None:
    with suppress(OverflowError):
        tables = {name: _encoded(getattr(state, name)) for name in _TABLES}
        cache.save(root, "state", _Checkpoint(length, state.summary, tables))


def _encoded(table: Mapping[str, Any]) -> dict[int, Raw]:
    unread, read = (table.unread, table.read) if isinstance(table, _Table) else ({}, table)
    buckets: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in read.items():
        buckets[_bucket(key)][key] = value
    return unread | {number: Raw(msgpack.encode(rows)) for number, rows in buckets.items()}


def _bucket(key: str) -> int:
    return crc32(key.encode("utf-8", "replace")) % _BUCKETS
