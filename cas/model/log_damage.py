"""Telling what happened to a log whose sealed lines are no longer its first lines."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise

import msgspec
from blake3 import blake3

from .records import Breach

_STAMP = re.compile(rb'"(?:timestamp|ts)"\s*:\s*"([^"]{1,64})"')
_PADDING = re.compile(rb"(?:\xef\xbb\xbf)?\s*")  # A byte order mark, and white space.
_LONG_LINE_BYTES = 1 << 20


class Diagnosis(msgspec.Struct, frozen=True):
    kind: Breach
    line: int  # The first one affected, from 1.
    offset: int
    new: frozenset[int]  # Lines of the file that were added, rather than changed.


class _Stranger(msgspec.Struct):
    number: int
    stamp: bytes | None
    is_json: bool
    is_copy: bool  # Of a sealed line.
    survivors_before: int


def diagnose(sealed: Iterator[bytes], found: Iterator[bytes]) -> Diagnosis | None:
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
