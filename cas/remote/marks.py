"""How much of the journal each remote was last seen to hold. Only a cache."""

from blake3 import blake3
from msgspec import Struct

from ..store import cache


class Mark(Struct, frozen=True):
    length: int
    digest: str  # Of the journal up to that length.
    last_segment: int

    def covered(self, journal: bytes) -> int:
        """How much of this journal the remote has."""
        return self.length if _digest(journal, self.length) == self.digest else 0


def load(root: str, url: str) -> Mark | None:
    return cache.load(root, cache_name("pushed", url), Mark)


def save(root: str, url: str, journal: bytes, length: int, last_segment: int) -> None:
    cache.save(
        root, cache_name("pushed", url), Mark(length, _digest(journal, length), last_segment)
    )


def cache_name(kind: str, url: str) -> str:
    return f"{kind}-{blake3(url.encode()).hexdigest(8)}"


def _digest(journal: bytes, length: int) -> str:
    return blake3(memoryview(journal)[:length]).hexdigest()
