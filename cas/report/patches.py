"""Differences between two texts, by line or by word, in near-linear time."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

# Between two unique lines, difflib is used only if it has at most this many pairs to compare.
_MOST_PAIRS = 250_000


def unified(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff. difflib alone is quadratic on long, much-edited text."""
    a, b = _lines(old), _lines(new)
    out = []
    for group in _Anchored(a, b).get_grouped_opcodes():
        out.append(
            f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
        )
        for change, a_start, a_end, b_start, b_end in group:
            out += ((" " if change == "equal" else "-") + line for line in a[a_start:a_end])
            out += ("+" + line for line in b[b_start:b_end] if change != "equal")
    return "".join([f"--- {old_name}\n+++ {new_name}\n", *out]) if out else ""


def changed_words(old: str, new: str) -> str:
    """Both texts as one, marked as in `git diff --word-diff`: [-removed-]{+added+}."""
    a, b = (re.findall(r"\s+|\S+", text) for text in (old, new))
    out = []
    for change, a_start, a_end, b_start, b_end in _Anchored(a, b).get_opcodes():
        removed, added = "".join(a[a_start:a_end]), "".join(b[b_start:b_end])
        if change == "equal":
            out.append(added)
        else:
            out += (removed and f"[-{removed}-]", added and f"{{+{added}+}}")
    return "".join(out)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    unended = [f"{last}\n\\ No newline at end of file\n"] if last else []
    return [line + "\n" for line in whole] + unended


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Anchored(SequenceMatcher[str]):
    """Lines that occur once on each side are matched first, as in a patience diff."""

    def __init__(self, a: list[str], b: list[str]) -> None:
        super().__init__()
        self._old, self._new = a, b

    def get_matching_blocks(self) -> list[Match]:
        a, b = self._old, self._new
        blocks: list[list[int]] = []
        for i, j in self._pairs():
            if blocks and (i - blocks[-1][0], j - blocks[-1][1]) == (blocks[-1][2],) * 2:
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [*(Match(*block) for block in blocks), Match(len(a), len(b), 0)]

    def _pairs(self) -> Iterator[tuple[int, int]]:
        a, b = self._old, self._new
        i = j = 0
        for a_end, b_end in [*_anchors(a, b), (len(a), len(b))]:
            yield from ((i + x, j + y) for x, y in _close_pairs(a[i:a_end], b[j:b_end]))
            if a_end < len(a):
                yield a_end, b_end
            i, j = a_end + 1, b_end + 1


def _close_pairs(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    shorter = min(len(a), len(b))
    head = next((n for n in range(shorter) if a[n] != b[n]), shorter)
    tail = next((n for n in range(shorter - head) if a[-1 - n] != b[-1 - n]), shorter - head)
    yield from ((n, n) for n in range(head))
    old, new = a[head : len(a) - tail], b[head : len(b) - tail]
    if 0 < len(old) * len(new) <= _MOST_PAIRS:
        for i, j, size in SequenceMatcher(None, old, new).get_matching_blocks():
            yield from ((head + i + n, head + j + n) for n in range(size))
    elif len(old) == len(new):
        yield from ((head + n, head + n) for n in range(len(old)) if old[n] == new[n])
    yield from ((len(a) - n, len(b) - n) for n in range(tail, 0, -1))


def _anchors(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """The longest run of unique lines that has the same order on both sides."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if in_b[line] == in_a[line] == 1}
    pairs = [(i, place[line]) for i, line in enumerate(a) if line in place]
    ends: list[int] = []
    before: list[int] = []
    for index, (_, j) in enumerate(pairs):
        length = bisect_left(ends, j, key=lambda end: pairs[end][1])
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    run, index = [], ends[-1] if ends else -1
    while index >= 0:
        run.append(pairs[index])
        index = before[index]
    return run[::-1]
