"""Making an entry: the content is cut into blocks, and each is stored in the way that suits it."""

from collections.abc import Iterable, Iterator

from blake3 import blake3

from ..model.errors import Rejected
from . import blocks, sampling
from .alignment import Alignment
from .blocks import BLOCK_SIZE, Block
from .entry import CHECK_SIZE, MAX_DEPTH, Find, Header, find_chain, read_chain
from .sampling import Method
from .streams import ForwardReader, reader

# A delta must save a tenth to be worth its time, and the dependence on a base.
_WORTHWHILE = 0.9


class AlreadyStored(Rejected):
    """The content turned out to be its base, or something that its base is built on."""


class Encoder:
    """Encodes one content, as a delta of `base` where that helps.

    An entry is its header and then its payload, but the header is known last. So a writer leaves
    `HEADER_SIZE` bytes free, writes the chunks of `payload`, and then writes `header` at the start.

    The base is read through `find`, to its end, so there is no header until it has been checked.
    If it is damaged this raises `Undecodable`, and the caller starts again without it. If it turns
    out to be of no use, the header names no base.
    """

    header: Header

    def __init__(
        self, base: str | None = None, find: Find | None = None, block_size: int = BLOCK_SIZE
    ) -> None:
        self._block_size = block_size
        self._base = base
        self._chain = find_chain(base, find) if base and find else {}
        usable = 0 < len(self._chain) <= MAX_DEPTH
        self._alignment = Alignment(read_chain(self._chain), block_size) if usable else None

    def payload(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        content_hash, payload_hash = blake3(), blake3()
        size = payload_size = 0
        used_base = False
        source = ForwardReader(chunks)
        while content := source.read(size, self._block_size):
            content_hash.update(content)
            size += len(content)
            source.forget_before(size)
            for block in self._encode(content):
                used_base |= block.window_length > 0
                stored = block.head() + block.data
                payload_hash.update(stored)
                payload_size += len(stored)
                yield stored
        digest = content_hash.hexdigest()
        base, depth = None, 0
        if self._alignment and used_base:
            self._alignment.base.drain()
            if digest in self._chain:
                raise AlreadyStored(f"{digest} is stored already, and cannot be built on itself")
            base, depth = self._base, len(self._chain)
        self.header = Header(
            digest, size, base, depth, payload_size, payload_hash.digest(CHECK_SIZE)
        )

    def _encode(self, content: bytes) -> list[Block]:
        alignment = self._alignment
        if alignment is None:
            return _encode_with(self._best_alone(content), content)
        if alignment.counterpart(len(content)).window == content:
            chosen, matched = [blocks.same(len(content), alignment.position)], True
        else:
            chosen, matched = self._encode_changed(content, alignment)
        for block in chosen:
            alignment.base.forget_before(block.window_start)  # A reader cannot go back either.
        alignment.advance(len(content), matched)
        return chosen

    def _encode_changed(self, content: bytes, alignment: Alignment) -> tuple[list[Block], bool]:
        """The blocks, and whether the content's place in the base is known."""
        alone = self._best_alone(content)
        text = sampling.is_text(content)
        may_be_numbers = not text and alone.share < 1
        for expected in alignment.search(content, may_be_numbers):
            positions = alignment.follow(content)
            numbers = None
            # Where every anchor is intact, the changes are few, and a patch does as well.
            if may_be_numbers and len(positions) < sampling.PIECES:
                numbers = self._best_difference(content, alignment, alone)
            if positions or numbers:
                span = [expected, *positions]
                break
        else:
            span = [alignment.position]
        matched = bool(positions or numbers)

        # Text can share much with its base though no anchor is whole, as when a column is added.
        patch = None
        if positions or text or (span == [0] and self._is_short(content)):
            window, start = alignment.window(span, len(content))
            if len(window) >= blocks.SHORTEST_PREFIX:
                patch = blocks.patch(content, window, start)
        plainly_best = numbers.share if numbers else alone.share / 8
        if patch and positions and len(patch.data) < len(content) * plainly_best:
            return [patch], matched
        chosen = _encode_with(numbers or alone, content)
        if patch and len(patch.data) < _stored_size(chosen) * (1 if numbers else _WORTHWHILE):
            return [patch], matched
        return chosen, matched

    def _is_short(self, content: bytes) -> bool:
        """Short content is quicker to compress than to sample, and not worth loading numpy for."""
        return len(content) < max(self._block_size // 16, 64)

    def _best_alone(self, content: bytes) -> Method:
        if self._is_short(content):
            return Method(1, sampling.plainly)
        return sampling.best_alone(sampling.sample(reader(content), len(content)))

    def _best_difference(
        self, content: bytes, alignment: Alignment, alone: Method
    ) -> Method | None:
        counterpart = alignment.counterpart(len(content))
        if self._is_short(counterpart.window) or len(counterpart.window) < len(content) // 2:
            return None
        method = sampling.best_difference(content, counterpart)
        return method if method and method.share < alone.share * _WORTHWHILE else None


def _encode_with(method: Method, content: bytes) -> list[Block]:
    chosen = method.encode(content)
    return chosen if _stored_size(chosen) < len(content) else [blocks.raw(content)]


def _stored_size(chosen: list[Block]) -> int:
    return sum(len(block.data) for block in chosen)
