"""Getting the state: from the cache while neither journal has changed, else from every record."""

import os
from collections.abc import Callable, Iterable, Iterator

from blake3 import blake3
from msgspec import Struct

from ..model.chain import decode_records, holds_record, valid_prefix
from ..model.errors import NotFound
from ..model.fold import fold
from ..model.records import Commit, Event
from ..model.state import State
from . import cache, checkpoint, files, journal, shelter
from .files import Fingerprint
from .handle import Store
from .layout import Layout

# Replaying this much of the journal costs less than saving the state again.
_REPLAY_BYTES = 48 << 10
_INCOMPLETE = "the journal is damaged, so this may be incomplete; run `ralph-cas verify`"


class LastSeen(Struct):
    """Files as the last writer left them. While they look the same, they need not be read."""

    head: str = ""
    journals: list[Fingerprint | None] = []
    manifest: Fingerprint | None = None
    logs: dict[str, tuple[Fingerprint, str]] = {}
    missing: set[str] = set()  # What the last snapshot missed, and a step has told of already.
    left_out: set[str] = set()  # Files and folders that the last snapshot saw and did not keep.


class History(Struct):
    root: str
    state: State
    length: int
    seen: LastSeen
    cached_length: int = 0
    scan: journal.Scan | None = None  # Present where the journals had to be read whole.
    rehearsed: bytes | None = None  # In a dry run, the journal as it would be by now.

    def commits(self, offset: int = 0) -> Iterator[tuple[str, Commit]]:
        """Those from an offset on. Unlike the state, they are read afresh each time."""
        tail = self._text(offset)
        return decode_records(tail if tail.startswith(b'{"hash"') else b"")

    def events(self) -> Iterator[Event]:
        return events_of(self.commits())

    def has_record(self, head: str) -> bool:
        return holds_record(self._text(0), head)

    def hash_up_to(self, length: int) -> str:
        """The hash of the journal's first bytes, for a reader that has just loaded the history."""
        if self.scan:
            return blake3(memoryview(self.scan.data)[:length]).hexdigest()
        return files.hash_range(Layout(self.root).journals[0], 0, length)

    def lines_from(self, offset: int) -> bytes:
        """The records from an offset on, for the same reader. A writer may have added more."""
        if self.scan:
            return self.scan.data[offset:]
        return files.read_at(Layout(self.root).journals[0], offset, max(self.length - offset, 0))

    def _text(self, offset: int) -> bytes:
        """A writer has mended the journals, so one of them will do."""
        if self.rehearsed is None:
            return journal.read_from(self.root, offset)
        return self.rehearsed[offset:]


def events_of(commits: Iterable[tuple[str, Commit]]) -> Iterator[Event]:
    return (event for _, commit in commits for event in commit.events)


def load(root: str, prefer: str | None = None, *, earlier: History | None = None) -> History:
    """`earlier` is what a call before returned. It serves again if nothing was written since."""
    seen = cache.load(root, "seen", LastSeen)
    if seen and seen.journals == journal.fingerprints(root):
        if earlier and earlier.seen == seen:
            return earlier
        state, start = checkpoint.load(root)
        tail = journal.read_from(root, start)
        if valid_prefix(tail, state.summary.head) == (seen.head, len(tail)):
            return History(root, fold(decode_records(tail), state), start + len(tail), seen, start)
    return load_whole(root, prefer)


def load_whole(root: str, prefer: str | None = None) -> History:
    scan = journal.scan(root, prefer)
    return History(root, fold(decode_records(scan.data)), len(scan.data), LastSeen(), scan=scan)


def remember(root: str, history: History) -> None:
    """Call with the lock held and both journals durable."""
    if history.scan or history.length - history.cached_length > _REPLAY_BYTES:
        checkpoint.save(root, history.state, history.length)
    history.seen.head = history.state.summary.head
    history.seen.journals = journal.fingerprints(root)
    cache.save(root, "seen", history.seen)


def exists(root: str) -> bool:
    return any(map(os.path.exists, Layout(root).journals))


def read(store: Store, *, required: bool = True) -> History:
    """For a command that only reads. Without a store the history is empty, or an error."""
    history = load(store.root)
    if history.scan and not history.scan.whole:
        store.warn(_INCOMPLETE)
    if required and history.state.summary.started is None:
        raise no_store(store.root)
    return history


def read_state(store: Store, *, required: bool = True) -> State:
    return read(store, required=required).state


def read_commits(
    root: str, warn: Callable[[str], None] | None = None
) -> Iterator[tuple[str, Commit]]:
    """Every (hash, commit), oldest first; none without a store."""
    scan = journal.scan(root)
    if warn and not scan.whole:
        warn(_INCOMPLETE)
    return decode_records(scan.data)


def no_store(root: str) -> NotFound:
    usual = f"there is no store in {root}; `ralph-cas put` or `ralph-cas adopt` starts one"
    return NotFound(shelter.advice(root) or usual)
