"""Getting content from a remote through its bases. Nothing that a remote gives is trusted."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from blake3 import blake3

from ..encoding.blocks import Undecodable
from ..encoding.entry import CHECK_SIZE, HEADER_SIZE, MAX_DEPTH, Entry
from ..encoding.streams import ForwardReader
from ..store.files import Chunks
from ..store.vault import Mismatch, checked
from .backend import Backend
from .content import Inventory, Member, Place

# A push keeps within MAX_DEPTH, but where the shortest route is damaged a longer one may serve.
_LONGEST_ROUTE = 2 * MAX_DEPTH
# A base that the history does not name may be this large, or as large as anything that it names.
_UNNAMED_BYTES = 1 << 30

Route = list[tuple[str, Place]]  # A digest's place, then that of its base, and so on.


class _RuledOut(Mismatch):
    """The damaged place has been noted, so the deltas that are built on it are not blamed."""


class Reader:
    """`sizes` are the journal's. `local` gives sound content that need not be fetched, or None."""

    def __init__(
        self,
        backend: Backend,
        inventory: Inventory,
        sizes: Mapping[str, int],
        local: Callable[[str], Chunks | None],
    ) -> None:
        self._backend = backend
        self._inventory = inventory
        self._sizes = sizes
        self._largest = max([_UNNAMED_BYTES, *sizes.values()])
        self._local = local
        self.bad: set[tuple[str, Place]] = set()

    def places(self, digest: str) -> list[Place]:
        """Those not known to be bad. The ones that need no base come first."""
        size = self._sizes.get(digest)
        found = self._inventory.places.get(digest, [])
        fitting = (place for place in found if size is None or place.fits(size))
        usable = (place for place in fitting if (digest, place) not in self.bad)
        return sorted(usable, key=lambda place: bool(place.base))

    def copies(self, digest: str) -> Iterator[Iterator[bytes]]:
        """Yield one attempt to read the content after another.

        An attempt that raises Mismatch rules out the damaged place, so the attempts come to an end.
        """
        while route := self._route(digest):
            known_bad = len(self.bad)
            yield self._along(route)
            if len(self.bad) == known_bad:
                return

    def content(self, digest: str) -> Chunks | None:
        """Sound content from here or, at the cost of reading it twice, from the remote."""
        if (local := self._local(digest)) is not None:
            return local
        for attempt in self.copies(digest):
            with suppress(Mismatch):
                deque(attempt, maxlen=0)
                return next(self.copies(digest), None)
        return None

    def decode(
        self, digest: str, place: Place, stored: Iterable[bytes], base: Chunks
    ) -> Iterator[bytes]:
        """Decode what is stored at a place. Wrong content raises Mismatch after its last chunk."""
        rest_of_base = map(bytes, base)
        is_raw = place.base is None
        chunks = stored if is_raw else self._decode_entry(digest, place, stored, rest_of_base)
        try:
            yield from map(bytes, checked(chunks, digest))
        except _RuledOut:
            raise
        except Mismatch:
            deque(rest_of_base, maxlen=0)  # A damaged base raises at its end, and takes the blame.
            self.bad.add((digest, place))
            raise _RuledOut from None

    def _decode_entry(
        self, digest: str, place: Place, stored: Iterable[bytes], base: Iterable[bytes]
    ) -> Iterator[bytes]:
        hasher, unhashed = blake3(), HEADER_SIZE

        def hashed() -> Iterator[bytes]:
            nonlocal unhashed
            for chunk in stored:
                hasher.update(memoryview(chunk)[unhashed:])
                unhashed = max(unhashed - len(chunk), 0)
                yield chunk

        def read(offset: int, length: int) -> bytes:
            stream.forget_before(offset)
            return stream.read(offset, length)

        stream = ForwardReader(hashed())
        header = (entry := Entry(read)).header
        size = self._sizes.get(digest, min(header.size, self._largest))
        if header.size != size or Member.of(header) != Member(digest, place.size, place.base):
            raise Undecodable(f"the entry of {digest} is not what its name or the journal says")
        yield from entry.decode(base)
        stream.drain()
        if hasher.digest(CHECK_SIZE) != header.payload_check:
            raise Undecodable(f"the entry of {digest} is damaged")

    def _route(self, digest: str) -> Route | None:
        """The shortest route, which ends at a place with no base or with a base that is here."""
        waiting: deque[tuple[str, Route]] = deque([(digest, [])])
        seen = {digest}
        while waiting:
            wanted, so_far = waiting.popleft()
            for place in self.places(wanted):
                route = [*so_far, (wanted, place)]
                if not place.base or self._local(place.base) is not None:
                    return route
                if place.base not in seen and len(route) <= _LONGEST_ROUTE:
                    seen.add(place.base)
                    waiting.append((place.base, route))
        return None

    def _along(self, route: Route) -> Iterator[bytes]:
        last_base = route[-1][1].base
        chunks = (self._local(last_base) if last_base else None) or ()
        for digest, place in reversed(route):
            stored = self._backend.read(place.key, place.start, place.size)
            chunks = self.decode(digest, place, stored, chunks)
        return map(bytes, chunks)
