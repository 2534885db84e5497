"""An entry: a header that names some content, and a payload of blocks that gives it back."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

from blake3 import blake3

from .blocks import Undecodable, decode_blocks
from .streams import Read, read_range, reader

MARKER = b"\x89RCE"
MAX_DEPTH = 8
CHECK_SIZE = 4
_FIELDS = struct.Struct("<4s32s32sB6s6s4s")
HEADER_SIZE = _FIELDS.size + CHECK_SIZE
_NO_BASE = bytes(32)
_Chunk = TypeVar("_Chunk", bound=bytes | memoryview)


def checksum(data: bytes) -> bytes:
    return blake3(data).digest(CHECK_SIZE)


class Header(NamedTuple):
    digest: str
    size: int
    base: str | None
    depth: int  # How many deltas a read took when this was written, this one included.
    payload_size: int
    payload_check: bytes

    @property
    def stored_size(self) -> int:
        return HEADER_SIZE + self.payload_size

    def to_bytes(self) -> bytes:
        fields = _FIELDS.pack(
            MARKER,
            bytes.fromhex(self.digest),
            bytes.fromhex(self.base) if self.base else _NO_BASE,
            self.depth,
            self.size.to_bytes(6, "little"),
            self.payload_size.to_bytes(6, "little"),
            self.payload_check,
        )
        return fields + checksum(fields)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields, check = data[: _FIELDS.size], data[_FIELDS.size : HEADER_SIZE]
        if not fields.startswith(MARKER) or checksum(fields) != check:
            raise Undecodable("an entry's header is damaged")
        _, digest, base, depth, size, payload_size, payload_check = _FIELDS.unpack(fields)
        if depth > MAX_DEPTH or (depth == 0) != (base == _NO_BASE):
            raise Undecodable(f"the entry of {digest.hex()} has an impossible base or depth")
        return cls(
            digest.hex(),
            int.from_bytes(size, "little"),
            base.hex() if depth else None,
            depth,
            int.from_bytes(payload_size, "little"),
            payload_check,
        )


class Entry:
    """The entry that starts at `offset`. Making one reads and checks its header, and no more."""

    def __init__(self, read: Read, offset: int = 0, start: bytes = b"") -> None:
        """`start` is the entry's first bytes, if the caller has read them already."""
        self._head = start[:HEADER_SIZE] or read(offset, HEADER_SIZE)
        self.header = Header.from_bytes(self._head)
        self._read = read
        self._start = offset + HEADER_SIZE
        self._end = offset + self.header.stored_size

    def read_whole(self, start: bytes) -> None:
        """Hold the entry in memory, and let go of its file. `start` is what was read of it."""
        size = self.header.stored_size
        self._read = reader(start if size <= len(start) else self._read(self._end - size, size))
        self._start, self._end = HEADER_SIZE, size

    def stored(self) -> Iterator[bytes]:
        """The entry as it is stored, for a copy. If it is damaged, this raises at the end."""
        yield self._head
        hasher, missing = blake3(), self.header.payload_size
        for chunk in read_range(self._read, self._start, self._end):
            hasher.update(chunk)
            missing -= len(chunk)
            yield chunk
        if missing or hasher.digest(CHECK_SIZE) != self.header.payload_check:
            raise Undecodable(f"the entry of {self.header.digest} is damaged or cut short")

    def check(self) -> None:
        """Find accidental damage, without decoding and without the base. Anyone can compute the
        checksums, so only `read_chain` proves an entry that came from elsewhere."""
        for _ in self.stored():
            pass

    def decode(self, base: Iterable[bytes]) -> Iterator[bytes]:
        """The content, not checked against its digest: a wrong base gives wrong bytes."""
        return decode_blocks(self._read, self._start, self._end, self.header.size, base)


# Gives a digest's entry, or the chunks of content that is stored raw, or else raises.
Find = Callable[[str], Entry | Iterable[bytes]]
Chain = dict[str, Entry | Iterable[bytes]]


def find_chain(digest: str, find: Find) -> Chain:
    """What a read of this digest takes: itself, its base, that one's base, and so on. A base may
    have been stored anew since a header was written, so the depths in headers are not relied on."""
    chain: Chain = {}
    wanted: str | None = digest
    while wanted:
        if wanted in chain or len(chain) > MAX_DEPTH:
            raise Undecodable(f"{digest} is built on itself, or on more than {MAX_DEPTH} deltas")
        found = chain[wanted] = find(wanted)
        if not isinstance(found, Entry):
            break
        if found.header.digest != wanted:
            raise Undecodable(f"the entry of {found.header.digest} is in the place of {wanted}")
        wanted = found.header.base
    return chain


def read_chain(chain: Chain) -> Iterator[bytes]:
    """The content of a chain's first digest, through its bases, and `proven` as it goes by."""
    chunks: Iterable[bytes] = ()
    for link in reversed(chain.values()):
        chunks = link.decode(chunks) if isinstance(link, Entry) else link
    return proven(chunks, next(iter(chain)))


def proven(chunks: Iterable[_Chunk], digest: str) -> Iterator[_Chunk]:
    """The chunks can be trusted only once the iterator has ended without an error."""
    hasher = blake3()
    try:
        for chunk in chunks:
            hasher.update(chunk)
            yield chunk
    except Undecodable as error:
        raise Undecodable(f"the entry of {digest}, or of a base, is damaged: {error}") from error
    if hasher.hexdigest() != digest:
        raise Undecodable(f"what is stored for {digest}, or for a base, gives other content")
