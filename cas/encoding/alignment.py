"""Keeping track of which part of the base corresponds to the block that is being encoded."""

from collections.abc import Iterable, Iterator

from blake3 import blake3

from .blocks import WINDOW_FACTOR
from .sampling import ANCHOR_SIZE, Counterpart, places
from .streams import ForwardReader

_REACH_BLOCKS = 16
_NEAR = 1 << 14
_PATTERN_SIZE = 1 << 13
_FURTHEST_NUMBERS = 1 << 19


class Alignment:
    """`position` is the offset in the base at which the current block is thought to start.

    It is corrected by looking in the base for *anchors*, which are short pieces of the block. The
    base is held for 16 blocks on either side, so content is found again after an insertion or a
    removal of up to that much.
    """

    def __init__(self, base: Iterable[bytes], block_size: int) -> None:
        self.base = ForwardReader(base)
        self.position = 0
        self._block_size = block_size
        self._reach = _REACH_BLOCKS * block_size
        self._misses = 0

    def advance(self, length: int, matched: bool) -> None:
        self.position += length
        self.base.forget_before(self.position - self._reach)
        if matched:
            self._misses = 0

    def counterpart(self, length: int) -> Counterpart:
        start = max(self.position, self.base.floor)
        skipped = start - self.position
        return Counterpart(self.base.read(start, max(length - skipped, 0)), start, skipped)

    def follow(self, block: bytes) -> list[int]:
        """Follow small shifts through the block, and give the position that each anchor implies."""
        positions = []
        for at, anchor in _anchors(block):
            found = self._find(anchor, self.position + at, min(_NEAR, self._reach))
            if found is not None:
                self.position = found - at
                positions.append(self.position)
        return positions

    def search(self, block: bytes, numbers: bool) -> Iterator[int]:
        """Move `position` to each place where the block may be, until the caller stops.

        The first is where it was expected, and that is where it ends if no place suits. Looking
        further is slow, so in a run of misplaced blocks it is done only for the first, second,
        fourth and so on, each time further away.
        """
        expected = self.position
        yield expected
        self._misses += 1
        if self._misses.bit_count() > 1:
            return
        radius = min(4 * self._misses * self._block_size, self._reach)
        for at, anchor in list(_anchors(block))[::-3]:
            found = self._find(anchor, expected + at, radius)
            if found is not None:
                self.position = found - at
                yield self.position
        if numbers:
            radius = min(_NEAR * self._misses**2, _FURTHEST_NUMBERS, self._reach)
            at = len(block) // 2
            pattern = block[at : at + _PATTERN_SIZE]
            region, start = self._around(expected + at, radius - len(pattern) // 2, len(pattern))
            if len(region) > len(pattern):
                self.position = start + _most_alike(pattern, region) - at
                yield self.position
        self.position = expected

    def window(self, positions: list[int], length: int) -> tuple[bytes, int]:
        """The part of the base that a patch of this block may draw on, and its offset."""
        margin = self._block_size // 8
        start = max(min(positions) - margin, self.base.floor)
        wanted = max(positions) + length + margin - start
        return self.base.read(start, min(max(wanted, 0), WINDOW_FACTOR * self._block_size)), start

    def _around(self, offset: int, radius: int, length: int) -> tuple[bytes, int]:
        start = max(offset - radius, self.base.floor)
        return self.base.read(start, max(offset + radius + length - start, 0)), start

    def _find(self, anchor: bytes, expected: int, radius: int) -> int | None:
        if expected >= self.base.floor and self.base.read(expected, len(anchor)) == anchor:
            return expected
        region, start = self._around(expected, radius, len(anchor))
        found = region.find(anchor)
        return start + found if found >= 0 else None


def _most_alike(pattern: bytes, region: bytes) -> int:
    """The offset in `region` at which the most bytes equal those of `pattern`.

    This finds an array in which every number has changed, since the high bytes seldom do. Each byte
    value stands for an arbitrary point on a circle, so that equal bytes add to a correlation and
    others cancel out. A Fourier transform then gives the correlation at every offset at once.
    """
    import numpy

    angles = numpy.frombuffer(blake3().digest(256), "u1") * (2 * numpy.pi / 256)
    points = numpy.exp(1j * angles).astype("complex64")
    size = 1 << (len(region) - 1).bit_length()
    wanted, held = (
        numpy.fft.fft(points[numpy.frombuffer(b, "u1")], size) for b in (pattern, region)
    )
    correlation = numpy.fft.ifft(held * wanted.conj()).real
    return int(correlation[: len(region) - len(pattern) + 1].argmax())


def _anchors(block: bytes) -> Iterator[tuple[int, bytes]]:
    """Pieces of the block, and their offsets. One that is repeated nearby would mislead."""
    for at in places(len(block) - ANCHOR_SIZE):
        anchor = block[at : at + ANCHOR_SIZE]
        before = block.find(anchor, max(at - _NEAR, 0), at + ANCHOR_SIZE - 1)
        if before < 0 and block.find(anchor, at + 1, at + _NEAR) < 0:
            yield at, anchor
