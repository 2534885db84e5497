"""A pack: an index, and then many small entries one after another.

The index says nothing that the entries' headers do not. So a damaged header costs its own entry,
since the index still finds the others, and a damaged index costs nothing, since each header says
where the next begins. The index comes first because the start of a pack is never a user's bytes,
while the end of one that was cut short may be.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from .blocks import Undecodable
from .entry import CHECK_SIZE, MARKER, Entry, Header, checksum
from .streams import CHUNK_SIZE, Read

PACK_MARKER = b"\x89RCP"
MAX_PACK_SIZE = 1 << 32
# The count of entries is there twice, since it also says where the first one starts.
_START = struct.Struct("<4sII")
_ROW = struct.Struct("<32sI")
_MOST_OVERLAP = 64


def build_pack(entries: Iterable[bytes]) -> list[bytes]:
    """The chunks of a pack of these entries, in the order given, with each digest once."""
    by_digest: dict[str, bytes] = {}
    for entry in entries:
        header = Header.from_bytes(entry)
        if header.stored_size != len(entry):
            raise Undecodable(f"the entry of {header.digest} is not as long as its header says")
        by_digest.setdefault(header.digest, entry)
    offset = _index_size(len(by_digest))
    if offset + sum(map(len, by_digest.values())) > MAX_PACK_SIZE:
        raise ValueError("too much for one pack")
    rows = []
    for digest, entry in by_digest.items():
        rows.append(_ROW.pack(bytes.fromhex(digest), offset))
        offset += len(entry)
    index = _START.pack(PACK_MARKER, len(rows), len(rows)) + b"".join(sorted(rows))
    return [index + checksum(index), *by_digest.values()]


class Pack:
    """A pack of `size` bytes. Making one reads the index, or rebuilds it if it is damaged."""

    def __init__(self, read: Read, size: int) -> None:
        self._read = read
        self._size = min(size, MAX_PACK_SIZE)
        marker, *counts = _START.unpack(read(0, _START.size).ljust(_START.size))
        sound = marker == PACK_MARKER and counts[0] == counts[1]
        rows = self._read_index(counts[0]) if sound else None
        self.index_damaged = rows is None
        self._rows = b"".join(sorted(self._scan(counts))) if rows is None else rows

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each digest and the offset of its entry, by digest."""
        return ((digest.hex(), offset) for digest, offset in _ROW.iter_unpack(self._rows))

    def offsets(self, digest: str) -> list[int]:
        """Where entries of this digest start. There is at most one, unless the index and a header
        are both damaged; a caller then tries each until one gives the content."""
        wanted = bytes.fromhex(digest)
        starts = range(0, len(self._rows), _ROW.size)
        first = bisect_left(starts, wanted, key=lambda at: self._rows[at : at + len(wanted)])
        offsets = []
        for at in starts[first:]:
            found, offset = _ROW.unpack_from(self._rows, at)
            if found != wanted:
                break
            offsets.append(offset)
        return offsets

    def damaged(self) -> list[str]:
        """The listed digests that have no entry with sound checksums. This reads every entry,
        and raises if the pack is one that no accident could have made."""
        # This is not checked on opening, which would then take several times as long.
        if any(one > other for one, other in pairwise(digest for digest, _ in self)):
            raise Undecodable("a pack's index is out of order")
        sound = set()
        # True entries do not overlap. Without a limit, forged ones that do could have the whole
        # pack read once for each of them.
        allowance = _MOST_OVERLAP * self._size
        for digest, offset in sorted(self, key=lambda row: row[1]):
            with suppress(Undecodable):
                entry = Entry(self._read, offset)
                allowance -= min(entry.header.stored_size, self._size - offset)
                entry.check()
                if entry.header.digest == digest:
                    sound.add(digest)
            if allowance < 0:
                raise Undecodable("a pack's entries overlap")
        return sorted({digest for digest, _ in self} - sound)

    def _read_index(self, count: int) -> bytes | None:
        if _index_size(count) > self._size:
            return None
        index = self._read(0, _index_size(count))
        if len(index) < _index_size(count) or checksum(index[:-CHECK_SIZE]) != index[-CHECK_SIZE:]:
            return None
        return index[_START.size : -CHECK_SIZE]

    def _scan(self, counts: list[int]) -> Iterator[bytes]:
        """The rows of the index, from the headers.

        A stored file may itself hold entries, true or forged. While each header leads to the next,
        payloads are stepped over and those are never seen. Once that line is broken there is no
        telling them from the pack's own, so every header is listed and none is trusted to say what
        may be skipped. A forged one then fails when its content is checked against its digest.
        """
        expected = {_index_size(count) for count in counts}
        skip_to = 0
        for offset in self._markers():
            if offset < skip_to:
                continue
            try:
                header = Entry(self._read, offset).header
            except Undecodable:
                continue
            yield _ROW.pack(bytes.fromhex(header.digest), offset)
            if offset in expected:
                skip_to = offset + header.stored_size
                expected = {skip_to}
            else:
                expected = set()

    def _markers(self) -> Iterator[int]:
        for start in range(0, self._size, CHUNK_SIZE):
            chunk = self._read(start, min(CHUNK_SIZE + len(MARKER) - 1, self._size - start))
            at = chunk.find(MARKER)
            while at >= 0:
                yield start + at
                at = chunk.find(MARKER, at + 1)


def _index_size(count: int) -> int:
    return _START.size + count * _ROW.size + CHECK_SIZE
