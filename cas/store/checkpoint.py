"""A cached state that is read only where it is used, so that a call costs little at any size.

Each table is cut into buckets by a hash of its keys. The file starts with an index of their places
and checksums. A bucket that turns out to be damaged is made again from the journal.
"""

from collections import defaultdict
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    Sequence,
    ValuesView,
)
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn, TypeVar
from weakref import WeakValueDictionary
from zlib import crc32

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ..model.chain import decode_records, valid_prefix
from ..model.errors import Failed
from ..model.fold import fold
from ..model.records import Version
from ..model.state import Blob, Rescue, Slot, State, Summary, Tracked
from . import cache, files, journal

_Value = TypeVar("_Value")
_NAME = "state"
_BUCKETS = 2048
_FEW_BUCKETS = 128
_FEW_BYTES = 256 << 10
# A tracked file with more versions than this keeps them in pages, apart from its row.
_FEW_VERSIONS = 4
_PAGE_VERSIONS = 64
_INDEX_SIZE_BYTES = 4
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
_Place = tuple[int, int, int]  # A bucket's offset after the index, its size and its CRC-32.
_Encoded = dict[str, dict[int, bytes | memoryview]]  # By table and number.
# The states of one file share its descriptor, since hundreds may wait for the garbage collector.
_OPEN = WeakValueDictionary[files.Fingerprint, files.OpenFile]()


class _Index(Struct):
    length: int
    head: str
    summary: Summary
    places: dict[str, dict[int, _Place]]


class _Saved:
    """The file stays open, so a writer that replaces it does not disturb this reader."""

    def __init__(self, root: str, file: files.OpenFile, start: int, index: _Index) -> None:
        self._root = root
        self._file = file
        self._start = start
        self._index = index

    def buckets(self, table: str, places: dict[int, _Place]) -> Iterator[bytes | memoryview]:
        """Those at these places, which are in the file's order. One read fetches them all."""
        first, last = next(iter(places.values())), next(reversed(places.values()))
        data = memoryview(b"")
        with suppress(OSError):
            data = memoryview(self._file.read(self._start + first[0], last[0] + last[1] - first[0]))
        for number, (offset, size, check) in places.items():
            bucket = data[offset - first[0] : offset - first[0] + size]
            yield bucket if crc32(bucket) == check else self._rebuilt[table][number]

    @cached_property
    def _rebuilt(self) -> _Encoded:
        cache.drop(self._root, _NAME)
        text = journal.scan(self._root).data[: self._index.length]
        if valid_prefix(text) != (self._index.head, self._index.length):
            raise Failed("the cached state is damaged, and the history has changed; try again")
        return _encoded(fold(decode_records(text)))


class _Table(MutableMapping[str, _Value]):
    """Threads may read it at once, so a bucket counts as unread until its rows are in place."""

    def __init__(
        self,
        saved: _Saved,
        name: str,
        unread: dict[int, _Place],
        decode: Callable[[bytes | memoryview], dict[str, _Value]],
    ) -> None:
        self.read: dict[str, _Value] = {}
        self._saved = saved
        self._name = name
        self._unread = unread
        self._decode = decode

    def unread_buckets(self) -> dict[int, bytes | memoryview]:
        places = self._unread.copy()
        buckets = self._saved.buckets(self._name, places) if places else ()
        return dict(zip(places, buckets, strict=True))

    def is_small(self) -> bool:
        places = self._unread.values()
        return len(places) <= _FEW_BUCKETS and sum(size for _, size, _ in places) <= _FEW_BYTES

    def whole(self) -> dict[str, _Value]:
        if self._unread:
            for bucket in self.unread_buckets().values():
                self.read.update(self._decode(bucket))
            self._unread.clear()
        return self.read

    def _holding(self, key: str) -> dict[str, _Value]:
        if self._unread and (place := self._unread.get(number := _bucket(key))):
            (bucket,) = self._saved.buckets(self._name, {number: place})
            self.read.update(self._decode(bucket))
            self._unread.pop(number, None)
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


class _Versions(MutableSequence[Version]):
    """A tracked file's versions, in pages. The last is at hand, since most work needs no other."""

    def __init__(self, pages: MutableMapping[str, list[Version]], row: Tracked) -> None:
        self._pages = pages
        self._path = row.name
        self._length = row.paged
        self._last = row.current

    def _page(self, at: int) -> list[Version]:
        page = self._pages.setdefault(_page_key(self._path, at), [])
        if page and at // _PAGE_VERSIONS == (self._length - 1) // _PAGE_VERSIONS:
            page[-1] = self._last  # Callers know the current version by its identity.
        return page

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        if at == -1:
            return self._last
        found = range(self._length)[at]
        if isinstance(found, range):
            return [self[each] for each in found]
        return self._page(found)[found % _PAGE_VERSIONS]

    def __setitem__(self, at: Any, take: Any) -> None:
        at = range(self._length)[at]
        self._page(at)[at % _PAGE_VERSIONS] = take
        if at == self._length - 1:
            self._last = take

    def append(self, take: Version) -> None:
        self._page(self._length - 1)  # The version that was last keeps its identity.
        self._page(self._length).append(take)
        self._length, self._last = self._length + 1, take

    def __iter__(self) -> Iterator[Version]:
        return chain.from_iterable(map(self._page, range(0, self._length, _PAGE_VERSIONS)))

    def __reversed__(self) -> Iterator[Version]:
        yield self._last
        starts = reversed(range(0, self._length - 1, _PAGE_VERSIONS))
        for start in starts:
            yield from reversed(self._page(start)[: self._length - 1 - start])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def insert(self, *_: object) -> NoReturn:
        raise TypeError("versions are only added at the end")

    def __delitem__(self, _: object) -> NoReturn:
        raise TypeError("a version is marked as purged, and never removed")


def load(root: str) -> tuple[State, int]:
    """The cached state and the length of journal that it covers; empty without one."""
    try:
        file = files.OpenFile(cache.path_of(root, _NAME))
        file = _OPEN.setdefault(files.fingerprint(status := file.status()), file)
        size = int.from_bytes(file.read(0, _INDEX_SIZE_BYTES))
        index = cache.decoded(file.read(_INDEX_SIZE_BYTES, min(size, status.st_size)), _Index)
    except OSError:
        index = None
    if index is None:
        return State(), 0
    saved = _Saved(root, file, _INDEX_SIZE_BYTES + size, index)
    # One decoder serves all buckets, since making one costs more than a small bucket does.
    decoders = {name: msgpack.Decoder(shape).decode for name, shape in _TABLES.items()}
    decode_files, decode_pages = decoders["files"], msgpack.Decoder(dict[str, list[Version]]).decode
    pages = _Table(saved, "pages", index.places["pages"], decode_pages)
    tables: dict[str, Any] = {}
    for name, decode in decoders.items():
        if name == "files":
            decode = lambda data: _with_pages(decode_files(data), pages)  # noqa: E731
        table = _Table(saved, name, index.places[name], decode)
        # A plain dict is much faster where a batch is about to fill it.
        try:
            tables[name] = table.whole() if table.is_small() else table
        except Failed:  # It is damaged, and from a history that has since been replaced.
            return State(), 0
    return State(index.summary, **tables, pages=pages), index.length


def _with_pages(rows: dict[str, Tracked], pages: _Table[list[Version]]) -> dict[str, Tracked]:
    for row in rows.values():
        if row.paged:
            row.versions, row.paged = _Versions(pages, row), 0
    return rows


def save(root: str, state: State, length: int) -> None:
    with suppress(OverflowError, Failed):
        tables = _encoded(state)
        places: dict[str, dict[int, _Place]] = {name: {} for name in tables}
        offset = 0
        for name, buckets in tables.items():
            for number, bucket in buckets.items():
                places[name][number] = offset, len(bucket), crc32(bucket)
                offset += len(bucket)
        index = cache.encoded(_Index(length, state.summary.head, state.summary, places))
        parts = (b"".join(buckets.values()) for buckets in tables.values())
        cache.write(root, _NAME, chain([len(index).to_bytes(_INDEX_SIZE_BYTES), index], parts))


def _encoded(state: State) -> _Encoded:
    tables = {name: getattr(state, name) for name in _TABLES}
    rows = {name: _read_rows(table) for name, table in tables.items()}
    rows["files"] = {path: _row_of(tracked, state.pages) for path, tracked in rows["files"].items()}
    tables["pages"], rows["pages"] = state.pages, _read_rows(state.pages)
    return {name: _buckets(table, rows[name].items()) for name, table in tables.items()}


def _row_of(tracked: Tracked, pages: MutableMapping[str, list[Version]]) -> Tracked:
    """What the table of files holds. Versions that have become too many for it go to the pages."""
    versions = tracked.versions
    if len(versions) <= _FEW_VERSIONS:
        return tracked
    for start in range(0, len(versions), _PAGE_VERSIONS) if isinstance(versions, list) else ():
        pages[_page_key(tracked.name, start)] = list(versions[start : start + _PAGE_VERSIONS])
    return replace(tracked, versions=[tracked.current], paged=len(versions))


def _read_rows(table: Mapping[str, Any]) -> Mapping[str, Any]:
    return table.read if isinstance(table, _Table) else table


def _buckets(table: object, rows: Iterable[tuple[str, Any]]) -> dict[int, bytes | memoryview]:
    buckets: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in rows:
        buckets[_bucket(key)][key] = value
    unread = table.unread_buckets() if isinstance(table, _Table) else {}
    return unread | {number: msgpack.encode(rows) for number, rows in buckets.items()}


def _page_key(path: str, at: int) -> str:
    return f"{at // _PAGE_VERSIONS} {path}"


def _bucket(key: str) -> int:
    return crc32(key.encode("utf-8", "replace")) % _BUCKETS
