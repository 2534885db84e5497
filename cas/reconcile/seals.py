"""Sealed lines: making seals, reading them back, and checking a log against them."""

import io
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from blake3 import blake3
from msgspec.structs import replace

from ..model.chain import chain_lines
from ..model.errors import Damaged
from ..model.records import Accepted, Event, Redacted, Sealed
from ..model.state import Log
from ..store import files
from .transaction import Transaction

# Shorter seals are written into the journal itself, so that a line does not cost a file.
_INLINE_BYTES = 64 << 10

# Gives a digest's good bytes, or None where no good copy is left.
Content = Callable[[str], files.Chunks | None]


def seal(
    txn: Transaction, path: str, lines: Iterable[bytes], *, ours: int = 0, at: int | None = None
) -> Sealed | None:
    """Seal these lines as the log's next."""
    log = txn.state.summary.logs.get(path) or Log()
    return seal_from(txn, path, lines, log.length, log.chain, ours=ours, at=at)


def seal_from(
    txn: Transaction,
    path: str,
    lines: Iterable[bytes],
    offset: int,
    chain: str,
    *,
    ours: int = 0,
    at: int | None = None,
) -> Sealed | None:
    def batches() -> Iterator[bytes]:
        nonlocal chain
        batch: list[bytes] = []
        size = 0
        for line in lines:
            batch.append(line)
            if (size := size + len(line)) > files.CHUNK_BYTES:
                chain = chain_lines(chain, batch)
                yield b"".join(batch)
                batch, size = [], 0
        chain = chain_lines(chain, batch)
        yield b"".join(batch)

    rest = batches()
    if not (first := next(rest)):
        return None
    status = files.status_of(location := txn.store.path(path))
    readers = txn.survey.privacy.mode_for(location, status) if status else 0o666
    text = first.decode(errors="replace") if len(first) <= _INLINE_BYTES else None
    if text is not None and text.encode() == first:
        txn.journal_readers &= readers
        digest, length = blake3(first).hexdigest(), len(first)
    else:
        staged = txn.stage_bytes(itertools.chain([first], rest), readers)
        digest, length, text = staged.digest, staged.size, None
    event = Sealed(path, offset, length, digest, chain, text, ours, at)
    txn.emit(event)
    return event


def seals_in_force(events: Iterable[Event]) -> dict[str, list[Sealed]]:
    """Each log's seals in order, without those that were replaced."""
    seals: dict[str, list[Sealed]] = {}
    for event in events:
        if isinstance(event, Sealed):
            kept = seals.setdefault(event.path, [])
            while kept and kept[-1].offset >= event.offset:
                kept.pop()
            kept.append(event)
        elif isinstance(event, Accepted):
            seals[event.path] = []
        elif isinstance(event, Redacted) and event.seals:
            for kept in seals.values():
                kept[:] = (replace(s, blake3=event.seals.get(s.blake3, s.blake3)) for s in kept)
    return seals


def seals_of(txn: Transaction, path: str) -> list[Sealed]:
    """One log's seals in force. This reads the whole journal, so it is only for damaged logs."""
    return seals_in_force(itertools.chain(txn.history.events(), txn.events)).get(path, [])


def sealed_lines(seals: Iterable[Sealed], content: Content) -> Iterator[bytes]:
    for each in seals:
        if each.text is not None:
            yield from io.BytesIO(each.text.encode())
        elif (chunks := content(each.blake3)) is not None:
            yield from files.lines_of(chunks)
        else:
            raise Damaged(
                f"no good copy is left of some sealed lines of {each.path}; "
                f"`ralph-cas repair --accept {each.path} --reason TEXT` takes it as it is"
            )


def is_intact(location: str, status: os.stat_result | None, log: Log) -> bool:
    if not log.length:
        return True
    return (
        files.is_file(status) and chain_lines("", files.lines(location, 0, log.length)) == log.chain
    )


def whole_lines(location: str, start: int, end: int) -> Iterator[bytes]:
    return (line for line in files.lines(location, start, end) if line.endswith(b"\n"))


def ended(line: bytes) -> bytes:
    return line if line.endswith(b"\n") else line + b"\n"


def tally(lines: Iterable[bytes]) -> Counter[bytes]:
    """How often each line occurs, by a short hash of it."""
    return Counter(blake3(line).digest(16) for line in lines)


def without(lines: Iterable[bytes], known: Counter[bytes]) -> Iterator[bytes]:
    """The lines, each ended, less as many of each as `known` counts."""
    for line in map(ended, lines):
        if known[key := blake3(line).digest(16)] > 0:
            known[key] -= 1
        else:
            yield line
