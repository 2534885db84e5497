"""Which earlier content a new version should be stored as a delta of."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# In large content, a delta takes up to 1.3 times as long to decode as content that stands alone,
# so three keep a read within five times that. In small content a delta takes about half as long.
_LARGE_DEPTH, _SMALL_DEPTH = 3, 5
_SMALL_SIZE = 1 << 16
_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_BEFORE_A_COUNTER = re.compile(
    r"(ckpt|checkpoint|steps?|epoch|iter(ation)?)[-_=.]?$", re.IGNORECASE
)


class Stored(NamedTuple):
    """How a version is held. Content that is stored raw has no base and a depth of 0."""

    digest: str
    base: str | None
    depth: int
    stored_size: int


def depth_limit(size: int) -> int:
    return _SMALL_DEPTH if size < _SMALL_SIZE else _LARGE_DEPTH


def choose_base(earlier: Iterable[Stored], size: int) -> str | None:
    """The base for a new version of `size` bytes, or None if it should stand alone. `earlier` is
    the series, newest first, and is read only as far back as the base.

    The latest version is the best base, until it is as deep as is allowed. Then one of the
    versions that it is built on must serve. A nearer one gives a smaller delta now, and a further
    one leaves room for more small deltas afterwards. Each time that a base is used, the *branch*
    that grows from it costs more, since the content has drifted further. So a base is used again
    as long as its last branch cost less, per version, than it and all its branches have.
    """
    limit = depth_limit(size)
    wanted: str | None = None
    total = count = 0
    branch_average = 0.0
    for version in earlier:
        total += version.stored_size
        count += 1
        if count > 1 and version.digest != wanted:
            continue
        average = total / count
        if version.depth < limit and branch_average < average:
            return version.digest
        if version.base is None:
            break
        wanted, branch_average = version.base, average
    return None


def earlier_names(name: str, others: Iterable[str]) -> list[str]:
    """The paths that are probably earlier versions of a new path, the likeliest first.

    They are those that differ from it only in their numbers. Lower numbers come first, nearest
    first, and then higher ones. Their versions, in this order, are the series for `choose_base`.
    """
    words, numbers = _split(name)
    fixed = _fixed_numbers(words)
    lower, higher = [], []
    for other in others:
        if other != name and other.startswith(words[0]) and other.endswith(words[-1]):
            other_words, other_numbers = _split(other)
            if other_words == words:
                differing = sum(numbers[at] != other_numbers[at] for at in fixed)
                if other_numbers < numbers:
                    lower.append((-differing, other_numbers, other))
                else:
                    higher.append((differing, other_numbers, other))
    return [other for *_, other in (*sorted(lower, reverse=True), *sorted(higher))]


def shape_of(name: str) -> str:
    """Equal for paths that differ only in their numbers."""
    return _NUMBER.sub("\0", name)


def numbers_in(name: str) -> list[tuple[int, ...]]:
    """What puts the paths of one shape in the order that `earlier_names` goes by."""
    return _split(name)[1]


def _fixed_numbers(words: list[str]) -> list[int]:
    """Which of a name's numbers say what a file is, and not when it was made. Shard 2 of step 200
    follows shard 2 of step 100, though shard 1 of step 200 has the nearer name."""
    numbers = range(len(words) - 1)
    counters = [at for at in numbers if _BEFORE_A_COUNTER.search(words[at])]
    if counters:
        return [at for at in numbers if at not in counters]
    return [at for at in numbers if words[at + 1] == "-of-"]


def _split(name: str) -> tuple[list[str], list[tuple[int, ...]]]:
    parts = _NUMBER.split(name)
    return parts[::2], [tuple(map(int, number.split("."))) for number in parts[1::2]]
