"""Judging content from small samples of its body. A name or a header often misleads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import blocks
from .blocks import Block
from .streams import Read, reader

ANCHOR_SIZE = 48
PIECES = 8
_PIECE_SIZE = 2048
_ALIGNMENT = max(blocks.WIDTHS)
# Arrays of floats shrink by a tenth or more alone, and compressed media by a few hundredths.
_WORTH_AN_ENTRY = 0.93


class Method(NamedTuple):
    """A way to store a block, and the share of its length that it is expected to take."""

    share: float
    encode: Callable[[bytes], list[Block]]


class Counterpart(NamedTuple):
    """The part of the base that corresponds, byte for byte, to a block."""

    window: bytes
    start: int  # The window's offset in the base.
    skipped: int  # How many bytes of the block come before it, as when a header has grown.


def places(size: int, count: int = PIECES) -> range:
    """Evenly spread offsets, at each of which the integers of an array are in the same phase."""
    step = max(size // count // _ALIGNMENT, 1) * _ALIGNMENT
    return range(step // 2 // _ALIGNMENT * _ALIGNMENT, size - _ALIGNMENT + 1, step)


def sample(read: Read, size: int, count: int = PIECES) -> bytes:
    starts = places(size, count)
    length = min(_PIECE_SIZE, starts.step)
    return b"".join(read(at, min(length, (size - at) // _ALIGNMENT * _ALIGNMENT)) for at in starts)


def is_text(sample: bytes) -> bool:
    return b"\0" not in sample


def plainly(content: bytes) -> list[Block]:
    """The content compressed, or raw if that is no longer."""
    if not content:
        return []
    block = blocks.compressed(content)
    return [block if len(block.data) < len(content) else blocks.raw(content)]


def best_alone(sample: bytes) -> Method:
    """The best way to store the sampled content without a base."""
    best = Method(_share(blocks.compressed(sample)), plainly)
    if not is_text(sample):
        # Planes are slower to read, and zstd does better on a whole block than on its sample.
        to_beat = best.share * 0.95
        for width in blocks.WIDTHS[1:]:
            share = _share(blocks.planes(sample, width))
            if share < to_beat:
                best, to_beat = Method(share, partial(_planes, width)), share * 0.99
    return best if best.share < 0.98 else Method(1, lambda content: [blocks.raw(content)])


def best_difference(content: bytes, counterpart: Counterpart) -> Method | None:
    """The best way to store a block as small changes to the integers of its counterpart, or None
    if the two have too little in common for that to be tried."""
    size = len(counterpart.window)
    new = sample(reader(content[counterpart.skipped :]), size)
    old = sample(reader(counterpart.window), size)
    if is_text(new):
        return None
    # Any two parts of an array have some bytes in common, so the right part must have more.
    half = len(old) // 2 // _ALIGNMENT * _ALIGNMENT
    changed, by_chance = _xor(new, old), _xor(new, old[half:] + old[:half])
    if len(new) - changed.count(0) > 0.97 * (len(new) - by_chance.count(0)):
        return None
    unchanged = [changed[byte::_ALIGNMENT].count(0) for byte in range(_ALIGNMENT)]
    best = None
    for width in blocks.WIDTHS:
        # An integer's highest byte changes least and its lowest most, so they begin where the
        # count of unchanged bytes drops. A header of any length may lie ahead of them.
        counts = [sum(unchanged[byte::width]) for byte in range(width)]
        drops = [counts[byte - 1] - counts[byte] for byte in range(width)]
        phase = drops.index(max(drops))
        body = _whole_integers(len(new), width, phase)
        share = _share(blocks.difference(new[body], old[body], 0, width))
        if best is None or share < best.share:
            best = Method(share, partial(_difference, counterpart, width, phase))
    return best


def worth_encoding(read: Read, size: int) -> bool:
    """Whether content would compress. It reads 32 KiB, and 2 KiB for each MiB from 16 to 256."""
    count = min(max(size >> 20, 16), 256)
    return best_alone(sample(read, size, count)).share < _WORTH_AN_ENTRY


def resembles(read: Read, size: int, read_base: Read, base_size: int) -> bool:
    """Whether content that does not compress shares bytes with a base, as an archive does after
    one member has changed. Samples are looked for at about their distance from either end."""
    radius = min(max(size >> 9, 1 << 12), 1 << 20)
    for at in places(size):
        anchor = read(at, ANCHOR_SIZE)
        if len(set(anchor)) > ANCHOR_SIZE // 2:  # Padding is found in unrelated files too.
            for expected in {at, max(at + base_size - size, 0)}:
                if anchor in read_base(max(expected - radius, 0), 2 * radius):
                    return True
    return False


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


def _share(block: Block) -> float:
    return len(block.data) / block.length if block.length else 1


def _whole_integers(length: int, width: int, phase: int = 0) -> slice:
    return slice(phase, length - (length - phase) % width)


def _planes(width: int, content: bytes) -> list[Block]:
    body = _whole_integers(len(content), width)
    return _with_ends(content, body, blocks.planes(content[body], width))


def _difference(counterpart: Counterpart, width: int, phase: int, content: bytes) -> list[Block]:
    window, start, skipped = counterpart
    old = _whole_integers(len(window), width, phase)
    body = slice(skipped + old.start, skipped + old.stop)
    block = blocks.difference(content[body], window[old], start + phase, width)
    return _with_ends(content, body, block)


def _with_ends(content: bytes, body: slice, block: Block) -> list[Block]:
    """The block, between others for the bytes that make no whole integer or have no counterpart."""
    return [*plainly(content[: body.start]), block, *plainly(content[body.stop :])]
