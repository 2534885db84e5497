"""The two ways that bytes reach this package: by offset, and as a stream of chunks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

# `read(offset, length)`, which gives fewer bytes than asked for only at the end.
Read = Callable[[int, int], bytes]

CHUNK_SIZE = 1 << 20
_SHORTEST_CHUNK = 1 << 14


def reader(data: bytes) -> Read:
    """A `Read` of bytes that are already in memory."""
    return lambda offset, length: data[offset : offset + length]


def read_range(read: Read, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` to `end`, or as many of them as there are."""
    while start < end and (chunk := read(start, min(CHUNK_SIZE, end - start))):
        start += len(chunk)
        yield chunk


class ForwardReader:
    """Gives ranges of a stream, and holds only the part from `floor` to the furthest byte read."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.floor = 0
        self._chunks = iter(chunks)
        self._held: deque[tuple[int, bytes]] = deque()
        self._end = 0

    def forget_before(self, offset: int) -> None:
        self.floor = max(self.floor, offset)
        while self._held and self._held[0][0] + len(self._held[0][1]) <= self.floor:
            self._held.popleft()

    def read(self, start: int, length: int) -> bytes:
        assert start >= self.floor
        end = start + length
        while self._end < end and (chunk := self._next_chunk()):
            self._held.append((self._end, chunk))
            self._end += len(chunk)
            self.forget_before(self.floor)
        parts = []
        for at, chunk in self._held:
            if at == start and len(chunk) == length:
                return chunk  # An unchanged block passes up a chain of deltas without a copy.
            if at < end and start < at + len(chunk):
                parts.append(memoryview(chunk)[max(start - at, 0) : end - at])
        return b"".join(parts)

    def drain(self) -> None:
        """Run the stream to its end, which is where a stream that checks itself raises."""
        self._held.clear()
        deque(self._chunks, maxlen=0)

    def _next_chunk(self) -> bytes:
        # Short chunks are joined, so that a stream of single bytes cannot make the queue long.
        joined = bytearray()
        for chunk in self._chunks:
            if not joined and len(chunk) >= _SHORTEST_CHUNK:
                return bytes(chunk)
            joined += chunk
            if len(joined) >= _SHORTEST_CHUNK:
                break
        return bytes(joined)
