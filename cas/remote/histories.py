"""A remote's history: reading it, comparing it with ours, and remembering how much was pushed.

It is stored as segments: runs of journal lines, each named by its offset in the journal.
"""

import re
from collections.abc import Iterator
from functools import partial

from blake3 import blake3
from msgspec import Struct

from ..model import redactions
from ..model.chain import HASH_END, common_length, decode_records, format_of, hash_of, valid_prefix
from ..model.errors import Damaged, Rejected
from ..model.records import FORMAT, Added, Event, FileChanged, FileDeleted, Moved, Sealed, Started
from ..model.text import counted, first_few, human_size
from ..store import cache
from ..store.files import Tick
from .backend import Backend, read_whole
from .transfers import run_all

FOLDER = "history"
MAX_HISTORY_BYTES = 1 << 30
MEND = "`ralph-cas push --check` mends it, from a copy of the project that has those bytes"
_NAME = re.compile(r"([0-9]{16})\.jsonl")
_MOST_NAMED = 6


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
    """The remote's journal, with its chain checked. The start that `ours` shares is reused."""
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
    """How many segments need no fetching. Records are chained, so one match covers all before."""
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
    return hash_of(journal[start : min(end, start + HASH_END)])


def compared(ours: bytes, theirs: bytes, url: str) -> tuple[bytes, bytes, int]:
    """Both journals with either side's redactions applied, and the length that they then share."""
    recorded = redactions.recorded_in(ours, theirs)
    ours, theirs = (redactions.applied(each, recorded) for each in (ours, theirs))
    shared = common_length(ours, theirs)
    here, there = (hash_of(each[shared : shared + HASH_END]) for each in (ours, theirs))
    if here and here == there:
        raise Damaged(
            f"the text of record {here[:12]} differs from that in {url}, "
            "and no recorded redaction explains it"
        )
    return ours, theirs, shared


def _damaged(backend: Backend, offset: int) -> Damaged:
    return Damaged(f"{backend.url}: its history is damaged or cut at {key(offset)}; {MEND}")


class Diverged(Rejected):
    """Each side has commits that the other lacks."""


def check_same_project(ours: bytes, theirs: bytes, url: str) -> None:
    """A project is known by its first record, which holds a random id."""
    first = theirs[: theirs.find(b"\n") + 1]
    if format_of(first) > FORMAT:
        raise Rejected(f"{url} has a newer format than this ralph-cas reads; upgrade ralph-cas")
    if ours and first and not ours.startswith(first):
        events = (event for _, commit in decode_records(first) for event in commit.events)
        raise another_project(url, next((e.name for e in events if isinstance(e, Started)), "?"))


def another_project(url: str, name: str) -> Rejected:
    return Rejected(
        f"{url} holds another project ({name}); give this one a folder or prefix of its own, "
        "or get that one with `ralph-cas clone`"
    )


def diverged(name: str, only_ours: bytes, only_theirs: bytes) -> Diverged:
    error = Diverged(f"this project and {name} have diverged, so nothing was changed")
    error.add_note(f"only here: {_summary(only_ours)}")
    error.add_note(f"only on {name}: {_summary(only_theirs)}")
    error.add_note("`ralph-cas pull --join` keeps both, with the local work on top")
    return error


def _summary(lines: bytes) -> str:
    commits = [commit for _, commit in decode_records(lines)]
    named = (name for commit in commits for name in _names(commit.events))
    names = list(dict.fromkeys(named)) or list(dict.fromkeys(commit.op for commit in commits))
    return f"{counted(len(commits), 'commit')} ({first_few(names, _MOST_NAMED)})"


def _names(events: list[Event]) -> Iterator[str]:
    for event in events:
        match event:
            case Added(slot=name, take=take) | FileChanged(path=name, take=take):
                yield f"{name}@v{take.version}"
            case Moved(slot=old, name=new):
                yield f"{old} renamed to {new}"
            case FileDeleted(path=path):
                yield f"{path} deleted"
            case Sealed(path=path):
                yield f"lines in {path}"


class PushedPrefix(Struct, frozen=True):
    """How much of the journal a remote was last seen to hold. This is only a cache."""

    length: int
    digest: str  # The hash of the journal up to that length.
    last_segment: int

    def covered(self, journal: bytes) -> int:
        """How much of this journal the remote has."""
        return self.length if _digest(journal, self.length) == self.digest else 0


def load_pushed(root: str, url: str) -> PushedPrefix | None:
    return cache.load(root, cache_name("pushed", url), PushedPrefix, cache.FIRST_GENERATION)


def save_pushed(root: str, url: str, journal: bytes, length: int, last_segment: int) -> None:
    mark = PushedPrefix(length, _digest(journal, length), last_segment)
    cache.save(root, cache_name("pushed", url), mark, cache.FIRST_GENERATION)


def cache_name(kind: str, url: str) -> str:
    return f"{kind}-{blake3(url.encode()).hexdigest(8)}"


def _digest(journal: bytes, length: int) -> str:
    return blake3(memoryview(journal)[:length]).hexdigest()
