"""History on a remote: runs of journal lines, each named by its offset in the journal."""

import re
from functools import partial

from msgspec import Struct

from ..model.chain import valid_prefix
from ..model.errors import Damaged, Rejected
from ..model.text import human_size
from ..store.files import Tick
from .backend import Backend, read_whole
from .transfers import run_all

FOLDER = "history"
MAX_HISTORY_BYTES = 1 << 30
MEND = "`ralph-cas push --check` mends it, from a copy of the project that has those bytes"
_NAME = re.compile(r"([0-9]{16})\.jsonl")
_HASH = slice(len('{"hash":"'), len('{"hash":"') + 64)


class Segment(Struct, frozen=True, order=True):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


def key(start: int) -> str:
    return f"{FOLDER}/{start:016d}.jsonl"


def listed(backend: Backend, first: int = 0) -> list[Segment]:
    """The segments that start at `first` or later, in order."""
    sizes = backend.sizes(FOLDER, f"{first:016d}" if first else "")
    matches = ((_NAME.fullmatch(name), size) for name, size in sizes.items())
    found = sorted(Segment(int(match[1]), size) for match, size in matches if match)
    if sum(segment.size for segment in found) > MAX_HISTORY_BYTES:
        raise Rejected(f"{backend.url} has over {human_size(MAX_HISTORY_BYTES)} of history")
    return found


def fetch(backend: Backend, segments: list[Segment]) -> list[bytes]:
    found: dict[int, bytes] = {}

    def get(segment: Segment, tick: Tick) -> None:
        found[segment.start] = read_whole(backend, key(segment.start), 0, segment.size)

    run_all([(partial(get, segment), segment.size) for segment in segments], at_once=16)
    return [found[segment.start] for segment in segments]


def read_history(backend: Backend, segments: list[Segment], ours: bytes) -> bytes:
    """The remote's journal, with its chain checked. What `ours` also has is not all fetched."""
    end = 0
    for segment in segments:
        if segment.start != end or not segment.size:
            raise _damaged(backend, min(end, segment.start))
        end = segment.end
    shared = _shared_count(backend, segments, ours)
    start = segments[shared - 1].end if shared else 0
    rest = b"".join(fetch(backend, segments[shared:]))
    if (sound := start + valid_prefix(rest, head_at(ours, start))[1]) < end:
        raise _damaged(backend, max(each.start for each in segments if each.start <= sound))
    return ours[:start] + rest


def _shared_count(backend: Backend, segments: list[Segment], ours: bytes) -> int:
    """A segment that equals our bytes vouches, by its hashes, for all before it."""
    count, step = sum(segment.end <= len(ours) for segment in segments), 1
    while count > 0 and not matches(backend, segments[count - 1], ours):
        count, step = count - step, step * 2
    return max(count, 0)


def matches(backend: Backend, segment: Segment, ours: bytes) -> bool:
    data = read_whole(backend, key(segment.start), 0, segment.size)
    return data.endswith(b"\n") and data == ours[segment.start : segment.end]


def head_at(journal: bytes, end: int) -> str:
    """The hash of the record that ends at this offset."""
    start = journal.rfind(b"\n", 0, max(end - 1, 0)) + 1
    return journal[start : min(end, start + _HASH.stop)][_HASH].decode(errors="replace")


def common_length(one: bytes, other: bytes) -> int:
    """How many bytes of whole records two journals share."""
    if one.startswith(other) or other.startswith(one):
        return min(len(one), len(other))
    offset = 0
    while (end := one.find(b"\n", offset) + 1) and one[offset:end] == other[offset:end]:
        offset = end
    return offset


def _damaged(backend: Backend, offset: int) -> Damaged:
    return Damaged(f"{backend.url}: its history is damaged or cut at {key(offset)}; {MEND}")
