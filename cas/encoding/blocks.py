"""Blocks: the pieces of an entry's payload, each of which holds up to 1 MiB of the content.

A block may be built on a *window*, which is a range of the entry's base. This module makes and
decodes blocks of each kind; `encoder` decides which kind to make.
"""

import sys
import threading
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from ..model.errors import Damaged
from .streams import ForwardReader, Read

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    import numpy

BLOCK_SIZE = 1 << 20
# A window is at most this many times as long as its block, or as a full block if its own is the
# last. So a reader's memory is bounded, and its work is in proportion to the bytes that it gives.
WINDOW_FACTOR = 4
SHORTEST_PREFIX = 8  # The zstd module refuses a shorter one.
_ZSTD_WINDOW_LOG = 23
_LEVEL = 3
_SHORT_HEAD, _LONG_HEAD = 7, 16

_Option = zstd.CompressionParameter
# Planes hold few repeats but runs. With so small a hash table, zstd spends its time on entropy
# coding, and does not replace cheap bytes with costly matches.
_ENTROPY_ONLY: dict[int, int] = {
    _Option.compression_level: 1,
    _Option.hash_log: 6,
    _Option.min_match: 7,
    _Option.window_log: 17,
}
_READ_LIMITS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}


class _PerThread(threading.local):
    """Making a compressor takes a tenth as long as a source file does, so each thread keeps one."""

    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(_LEVEL)


_PER_THREAD = _PerThread()


class Undecodable(Damaged):
    """Stored bytes are not a sound entry, or do not give the content that they name."""


class Kind(IntEnum):
    """A block's first byte. Its high four bits say how to decode it, and the low four give the
    width of its integers, if it has any."""

    RAW = 0
    ZSTD = 1
    PLANES = 2
    SAME = 3
    PATCH = 4
    DIFFERENCE = 5


WIDTHS = (1, 2, 4, 8)
_OF_INTEGERS = (Kind.PLANES, Kind.DIFFERENCE)
_CODES = {
    kind << 4 | width: (kind, width)
    for kind in Kind
    for width in (WIDTHS if kind in _OF_INTEGERS else (0,))
}


class Block(NamedTuple):
    kind: Kind
    length: int
    data: bytes
    width: int = 0
    window_start: int = 0
    window_length: int = 0

    def head(self) -> bytes:
        """The bytes that are stored before `data`."""
        head = bytes([self.kind << 4 | self.width]) + self.length.to_bytes(3, "little")
        head += len(self.data).to_bytes(3, "little")
        if self.kind >= Kind.SAME:
            head += self.window_start.to_bytes(6, "little")
            head += self.window_length.to_bytes(3, "little")
        return head


def raw(content: bytes) -> Block:
    return Block(Kind.RAW, len(content), content)


def compressed(content: bytes) -> Block:
    frame = _PER_THREAD.compressor.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)
    return Block(Kind.ZSTD, len(content), frame)


def same(length: int, start: int) -> Block:
    return Block(Kind.SAME, length, b"", 0, start, length)


def patch(content: bytes, window: bytes, start: int) -> Block:
    options: dict[int, int] = {
        _Option.compression_level: _LEVEL,
        _Option.window_log: _ZSTD_WINDOW_LOG,
        # Without this, zstd indexes only the end of a long prefix.
        _Option.enable_long_distance_matching: 1,
    }
    compressor = zstd.ZstdCompressor(options=options, zstd_dict=_prefix(window))
    frame = compressor.compress(content, compressor.FLUSH_FRAME)
    return Block(Kind.PATCH, len(content), frame, 0, start, len(window))


def planes(content: bytes, width: int) -> Block:
    """The first byte of every integer, then the second, and so on. In an array of numbers, the
    high bytes are alike, and compress well once they are apart from the low ones."""
    return Block(Kind.PLANES, len(content), _compress_planes(content, width), width)


def difference(content: bytes, window: bytes, start: int, width: int) -> Block:
    """The planes of what was added to each integer. A float that changed a little is, as an
    integer, a little more or less than it was."""
    change = _integers(content, width) - _integers(window, width)
    # Zigzag: 0, -1, 1, -2 become 0, 1, 2, 3, so that small changes have high bytes of zero.
    sign = change >> (8 * width - 1)
    change <<= 1
    change ^= sign
    frame = _compress_planes(change.tobytes(), width)
    return Block(Kind.DIFFERENCE, len(content), frame, width, start, len(window))


def decode_blocks(
    read: Read, offset: int, end: int, size: int, base: Iterable[bytes]
) -> Iterator[bytes]:
    """Decode the blocks stored from `offset` to `end`, which must give `size` bytes in all."""
    windows = ForwardReader(base)
    while offset < end:
        block, offset = _read_block(read, offset, end)
        size -= block.length
        if size < 0:
            raise Undecodable("its blocks hold more than its size")
        if block.window_length > WINDOW_FACTOR * (block.length if size else BLOCK_SIZE):
            raise Undecodable("a block's window is too long")
        yield _decode(block, _window(block, windows) if block.kind >= Kind.SAME else b"")
    if size:
        raise Undecodable("its blocks hold less than its size")


def _read_block(read: Read, offset: int, end: int) -> tuple[Block, int]:
    head = read(offset, _LONG_HEAD)
    if not head or head[0] not in _CODES:
        raise Undecodable("a block is missing, or of no known kind")
    kind, width = _CODES[head[0]]
    head_size = _LONG_HEAD if kind >= Kind.SAME else _SHORT_HEAD
    head = head[:head_size]
    length, stored = int.from_bytes(head[1:4], "little"), int.from_bytes(head[4:7], "little")
    offset += head_size
    if not 0 < length <= BLOCK_SIZE or stored > length or offset + stored > end:
        raise Undecodable("a block has an impossible length")
    data = read(offset, stored) if stored else b""
    if len(head) + len(data) != head_size + stored:
        raise Undecodable("it is cut short")
    window = int.from_bytes(head[7:13], "little"), int.from_bytes(head[13:], "little")
    return Block(kind, length, data, width, *window), offset + stored


def _window(block: Block, windows: ForwardReader) -> bytes:
    if block.window_start < windows.floor:
        raise Undecodable("a block's window starts before the one before it")
    windows.forget_before(block.window_start)
    window = windows.read(block.window_start, block.window_length)
    if len(window) != block.window_length:
        raise Undecodable("a block's window lies outside the base")
    return window


def _decode(block: Block, window: bytes) -> bytes:
    kind, length, data, width = block[:4]
    if kind == Kind.RAW and len(data) == length:
        return data
    if kind == Kind.SAME and len(window) == length and not data:
        return window
    if kind == Kind.ZSTD or (kind == Kind.PATCH and len(window) >= SHORTEST_PREFIX):
        return _decompress(data, length, window)
    if kind == Kind.PLANES and length % width == 0:
        return _join_planes(_decompress(data, length), width).tobytes()
    if kind == Kind.DIFFERENCE and length % width == 0 and len(window) == length:
        change = _join_planes(_decompress(data, length), width)
        sign = change & 1
        sign *= (1 << 8 * width) - 1
        change >>= 1
        change ^= sign
        change += _integers(window, width).view(change.dtype)
        return change.tobytes()
    raise Undecodable("a block's lengths do not fit its kind")


def _decompress(frame: bytes, length: int, window: bytes = b"") -> bytes:
    try:
        decompressor = zstd.ZstdDecompressor(_prefix(window) if window else None, _READ_LIMITS)
        # One byte more than is due shows a frame that holds too much, without expanding it.
        content = decompressor.decompress(frame, length + 1)
    except zstd.ZstdError as error:
        raise Undecodable(f"zstd refuses a block ({error})") from error
    if len(content) != length or not decompressor.eof or decompressor.unused_data:
        raise Undecodable("a block does not have the length that it states")
    return content


def _prefix(window: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(window, is_raw=True).as_prefix


def _integers(content: bytes, width: int) -> "numpy.ndarray":
    import numpy

    return numpy.frombuffer(content, f"<i{width}")


def _compress_planes(content: bytes, width: int) -> bytes:
    compressor = zstd.ZstdCompressor(options=_ENTROPY_ONLY)
    # Each plane starts a new zstd block, and so gets a Huffman table of its own.
    parts = [compressor.compress(plane, compressor.FLUSH_BLOCK) for plane in _split(content, width)]
    return b"".join([*parts, compressor.flush()])


def _split(content: bytes, width: int) -> Iterator[bytes]:
    if len(content) < 1 << 16:  # A sample is not worth the import of numpy.
        return (content[byte::width] for byte in range(width))
    integers = _integers(content, width)
    return ((integers >> 8 * byte).astype("u1").tobytes() for byte in range(width))


def _join_planes(content: bytes, width: int) -> "numpy.ndarray":
    import numpy

    *lower, highest = numpy.frombuffer(content, "u1").reshape(width, -1)
    integers: numpy.ndarray = highest.astype(f"<u{width}")
    for plane in reversed(lower):
        integers <<= 8
        integers |= plane
    return integers
