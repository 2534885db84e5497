"""A log whose sealed lines were changed: recording that, putting them back, or accepting it."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import msgspec
from blake3 import blake3

from ..model.errors import Damaged, NotFound, Rejected
from ..model.purging import purge_event
from ..model.records import Accepted, Breach, Breached, Mended, Rescued, Sealed
from ..model.regex import lazy_regex
from ..model.state import Log
from ..store import disk, files, journal
from ..store.handle import Store
from ..store.plan import Action
from .seals import ended, is_intact, seal, sealed_lines, seals_of, tally, whole_lines, without
from .transaction import Transaction

_STAMP = lazy_regex(rb'"(?:timestamp|ts)"\s*:\s*"([^"]{1,64})"')
_PADDING = lazy_regex(rb"(?:\xef\xbb\xbf)?\s*")  # A byte order mark, and white space.
_LONG_LINE_BYTES = 1 << 20


class Diagnosis(msgspec.Struct, frozen=True):
    kind: Breach
    line: int  # The first one affected, from 1.
    offset: int
    new: frozenset[int]  # Lines of the file that were added, rather than changed.


class _Stranger(msgspec.Struct):
    """A line of the damaged file that does not stand for a sealed one."""

    number: int
    stamp: bytes | None
    is_json: bool
    is_copy: bool  # Of a sealed line.
    survivors_before: int


def diagnose(sealed: Iterator[bytes], found: Iterator[bytes]) -> Diagnosis | None:
    """How a file's lines depart from the sealed ones. None if it starts with all of them."""
    number, offset = 1, 0
    before: set[bytes] = set()
    for expected in sealed:
        if (actual := next(found, b"")) != expected:
            break
        before.add(_key(_text(expected)))
        number, offset = number + 1, offset + len(expected)
    else:
        return None

    places: dict[bytes, deque[int]] = {}
    stamps = []
    for place, line in enumerate(chain([expected], sealed)):
        if text := _text(line):
            places.setdefault(_key(text), deque()).append(place)
        stamps.append(_stamp(line))
    survivors: list[int] = []
    strangers = []
    for at, line in enumerate(chain([actual], found), number):
        if waiting := places.get(key := _key(text := _text(line))):
            survivors.append(waiting.popleft())
        elif text:
            is_copy = key in before or key in places
            strangers.append(_Stranger(at, _stamp(line), _is_json(text), is_copy, len(survivors)))
    missing = sorted(place for waiting in places.values() for place in waiting)
    missing_stamps = {stamps[place] for place in missing} - {None}

    def is_edit(stranger: _Stranger) -> bool:
        # Ahead of a sealed line it was not appended, and keeping it would count a call twice.
        if stranger.is_copy and stranger.survivors_before < len(survivors):
            return True
        if not missing:
            return False
        if not stranger.is_json or stranger.stamp in missing_stamps:
            return True
        if stranger.number == number and _differ_by_a_byte(expected, actual):
            return True
        if (count := stranger.survivors_before) == len(survivors):
            return False
        # It stands where a sealed line is missing, ahead of one that is still there.
        gap = bisect_right(missing, survivors[count - 1] if count else -1)
        return gap < len(missing) and missing[gap] < survivors[count]

    edits = {stranger.number for stranger in strangers if is_edit(stranger)}
    cut = expected.startswith(memoryview(actual)[: len(actual) - actual.endswith(b"\n")])
    kind: Breach = "log-edited"
    if (cut and survivors in ([], [0]) and edits <= {number}) or not (survivors or edits):
        kind = "log-truncated"
    elif not missing and any(first > second for first, second in pairwise(survivors)):
        kind = "log-reordered"
    return Diagnosis(kind, number, offset, frozenset(s.number for s in strangers) - edits)


def _text(line: bytes) -> memoryview:
    """The line without its padding. This is a view, as a damaged log's line may be huge."""
    padding = _PADDING.match(line)
    start, end = padding.end() if padding else 0, len(line)
    while end > start and line[end - 1 : end].isspace():
        end -= 1
    return memoryview(line)[start:end]


def _key(text: memoryview) -> bytes:
    return blake3(text).digest(16)


def _stamp(line: bytes) -> bytes | None:
    match = _STAMP.search(line)
    return match[1] if match else None


def _is_json(text: memoryview) -> bool:
    try:
        # Raw checks only the syntax, and so makes no copy of a long line's values.
        msgspec.json.decode(text, type=msgspec.Raw if len(text) > _LONG_LINE_BYTES else object)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _differ_by_a_byte(one: bytes, other: bytes) -> bool:
    return len(one) == len(other) and sum(a != b for a, b in zip(one, other, strict=True)) == 1


def found_lines(location: str) -> Iterator[bytes]:
    return files.lines(location, 0, files.size_of(location))


def record_breach(txn: Transaction, path: str, *, finished: bool = True) -> Diagnosis | None:
    """Store the file as found, and seal the lines that were added to it.

    Unless the file is `finished`, a last line without its newline waits for the rest.
    """
    location = txn.store.path(path)
    found = diagnose(sealed_lines(seals_of(txn, path), txn.content), found_lines(location))
    if found is None:
        return None
    earlier = txn.state.summary.logs[path].breach
    new = (line for at, line in enumerate(found_lines(location), 1) if at in found.new)
    seal(txn, path, (ended(line) for line in new if finished or line.endswith(b"\n")))
    if not (earlier and earlier.line == found.line and _is_all_stored(txn, path, earlier)):
        _store_as_found(txn, path, found)
    return found


def _store_as_found(txn: Transaction, path: str, found: Diagnosis) -> None:
    if held := txn.survey.look(path):
        txn.rescue(held)
    txn.emit(Breached(path, found.kind, found.line, held.digest or None if held else None))


def _is_all_stored(txn: Transaction, path: str, earlier: Breached) -> bool:
    """Whether the file is the copy that was stored before, followed only by sealed lines.

    Then an append does not cost a copy of the whole log.
    """
    location, size = txn.store.path(path), 0
    if earlier.found:
        blob = txn.state.objects.get(earlier.found)
        if blob is None or files.hash_range(location, 0, size := blob.size) != earlier.found:
            return False
    added = whole_lines(location, size, files.size_of(location))
    sealed = tally(sealed_lines(seals_of(txn, path), txn.content))
    return not any(line.strip() for line in without(added, sealed))


def mend(txn: Transaction, path: str) -> None:
    """Plan the sealed lines, then the new ones, in place: open handles keep working."""
    txn.way.check(path)
    held = txn.survey.look(path)
    txn.check_readable(path)
    found = record_breach(txn, path)
    if found is None:
        return
    if held:
        txn.rescue(held)
    seals = seals_of(txn, path)
    for each in seals:
        if each.text is None and not txn.secure(each.blake3):
            raise Damaged(f"no good copy is left of some sealed lines of {path}")
    txn.emit(Mended(path))

    _plan_rewrite(txn, path, seals, found.offset, held.status if held else None)


def bring_pulled(
    txn: Transaction, path: str, seals: list[Sealed], old_length: int, old_chain: str
) -> None:
    """Plan for a log to hold its pulled lines, and then any of its own that were not sealed."""
    txn.way.check(path)
    txn.plan.sync_folder_of(path)
    location = txn.store.path(path)
    status = txn.survey.status(path)
    if status and not files.is_file(status):
        raise Rejected(f"{path} is not a regular file")
    size = status.st_size if status else 0
    agreed, whole = _agreement(sealed_lines(seals, txn.content), location)
    # Lines that were sealed before the pull are in history already, if not in these seals.
    is_old = agreed < old_length and is_intact(location, status, Log(old_length, old_chain))
    start = old_length if is_old else agreed
    if whole and status and not is_old:
        return
    if start < size:
        pulled = tally(_from(sealed_lines(seals, txn.content), agreed))
        if own := seal(txn, path, without(files.lines(location, start, size), pulled)):
            seals = [*seals, own]

    _plan_rewrite(txn, path, seals, agreed, status)


def _agreement(sealed: Iterator[bytes], location: str) -> tuple[int, bool]:
    """How many bytes of the file can stay, and whether those are all the sealed ones."""
    offset, found = 0, found_lines(location)
    for expected in sealed:
        if (actual := next(found, b"")) != expected:
            return offset + (len(actual) if expected.startswith(actual) else 0), False
        offset += len(expected)
    return offset, True


def _from(lines: Iterable[bytes], offset: int) -> Iterator[bytes]:
    for line in lines:
        if offset < len(line):
            yield line[offset:]
        offset = max(offset - len(line), 0)


def _plan_rewrite(
    txn: Transaction, path: str, seals: list[Sealed], keep: int, expected: os.stat_result | None
) -> None:
    txn.plan.add(Action("rewrite", path))
    txn.afterwards.append(lambda: _rewrite(txn, path, seals, keep, expected))


def _rewrite(
    txn: Transaction, path: str, seals: list[Sealed], keep: int, expected: os.stat_result | None
) -> bool:
    """Follow the file's first `keep` bytes with the sealed ones. False if another program wrote."""
    location = txn.store.path(path)
    status = files.status_of(location)
    if not files.same_content(expected, status):
        return False
    if status and files.is_file(status):
        journal.unshare(location, txn.staging)
        # Cut and sync first, so that not even a power loss leaves old and new bytes mixed.
        if keep < status.st_size:
            disk.truncate(location, keep)
            disk.sync(location)
    else:
        if status:
            disk.remove(location)
        disk.make_folders(os.path.dirname(location))
        # The journal is as private as the most private log.
        disk.write_new(location, [], journal.readers(txn.store.root))
    disk.append(location, _sealed_from(txn, seals, keep))
    sync_log(txn.store, path)
    # Another program's line may have landed among ours.
    return is_intact(location, os.stat(location), txn.state.summary.logs[path])


def _sealed_from(txn: Transaction, seals: list[Sealed], offset: int) -> Iterator[bytes]:
    for each in seals:
        if (skip := max(offset - each.offset, 0)) >= each.length:
            continue
        if each.text is not None:
            yield each.text.encode()[skip:]
            continue
        yield from _from(map(bytes, txn.vault.chunks(each.blake3)), skip)


def sync_log(store: Store, path: str) -> None:
    disk.sync_many(with_folders(store.root, path))


def with_folders(root: str, path: str) -> list[str]:
    """A file and the folders above it, which may be new."""
    parts = path.split("/")
    return ["/".join([root, *parts[:count]]) for count in range(len(parts), -1, -1)]


def accept(txn: Transaction, path: str, reason: str) -> None:
    """Take the file as the log's new start. What was sealed stays readable by its hash."""
    if path not in txn.state.summary.logs:
        raise NotFound(f"{path} is not a sealed log")
    seals, old = seals_of(txn, path), None
    lost = {each.blake3 for each in seals if each.text is None and not txn.secure(each.blake3)}
    kept = [each for each in seals if each.text is not None or each.blake3 not in lost]
    on_disk = found_lines(txn.store.path(path))
    if not lost and (found := diagnose(sealed_lines(seals, txn.content), on_disk)):
        _store_as_found(txn, path, found)
    if kept:
        staged = txn.stage_bytes(sealed_lines(kept, txn.content), 0o400)
        txn.emit(Rescued(path, old := staged.digest, staged.size))
    txn.emit(Accepted(path, reason, old))
    if lost:
        txn.emit(purge_event(txn.state, [], sorted(lost))[0])
    if size := files.size_of(txn.store.path(path)):
        seal_found(txn, path, 0, size)


def seal_found(txn: Transaction, path: str, start: int, end: int) -> None:
    """Seal the whole lines that another program wrote between two offsets."""
    if seal(txn, path, whole_lines(txn.store.path(path), start, end)):
        # Else a power loss could take those lines, and look like truncation.
        txn.plan.unsynced.extend(with_folders(txn.store.root, path))
