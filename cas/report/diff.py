"""How two versions differ: in their lines if they are text, and in their prompt and settings."""

import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import Any

from msgspec import Struct

from ..logs.catalog import Catalog
from ..logs.takes import Certainty
from ..model.errors import NotFound
from ..model.names import MEDIA_EXTENSIONS, split_extension
from ..model.text import printable
from ..remote.withholding import is_secret
from ..slots import get
from ..store import files, history
from ..store.handle import Store
from .secrets import hidden_digests, without_secrets
from .versions import resolve, settings_of

MAX_TEXT_BYTES = 16 << 20
TOO_LARGE = f"lines are compared only up to {MAX_TEXT_BYTES >> 20} MiB"
NOT_TEXT = "lines are compared only in UTF-8 text"


class Side(Struct, frozen=True):
    ref: str
    blake3: str
    size: int
    match: Certainty  # How sure it is that the log entry with the settings belongs to it.


class Change(Struct, frozen=True):
    field: str
    old: Any
    new: Any


class Diff(Struct, frozen=True):
    old: Side
    new: Side
    identical: bool
    changes: list[Change]
    patch: str | None
    no_patch: str | None  # Why the lines are not compared.


class _Operand:
    def __init__(self, catalog: Catalog, ref: str) -> None:
        self._store, self._state = catalog.store, catalog.state
        self._asked = asked = resolve(catalog.store, catalog.state, ref)
        target, digest = asked.target, asked.blake3
        takes = catalog.holders.get(digest, [])
        name = ref if asked.file else digest[:16]
        if target and target.series and target.take and target.blake3 == digest:
            takes = [catalog.line_of(target.series).by_number[target.take.version]]
            name = target.label
        elif target and asked.file:
            name = f"{ref} (on disk)"
        take = takes[0] if takes else None
        if asked.file:
            size = os.stat(asked.file).st_size
        else:
            size = take.version.size if take else catalog.state.objects[digest].size
        match = take.calls[-1].entry.match if take and take.calls else "unknown"
        self.side = Side(printable(name), digest, size, match)
        self.settings = settings_of(take) if take else {}
        ext = take and take.version.ext
        ext = ext or split_extension(asked.file or (take.line.path if take else ""))[1]
        self.is_media = ext.lower() in MEDIA_EXTENSIONS and ext.lower() != ".svg"
        paths = [asked.file, os.path.realpath(asked.file)] if asked.file else []
        self.is_secret = any(map(is_secret, paths))
        self.is_purged = not asked.file and digest not in catalog.state.objects

    def text(self) -> str | None:
        if self._asked.file:
            data = files.read_bytes(self._asked.file)
        else:
            assert self._asked.target
            data = get.read(self._store, self._state, self._asked.target)
        if data is None:
            raise NotFound(f"{self.side.ref} was removed while it was read")
        return as_text(data)


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def diff(store: Store, old_ref: str, new_ref: str) -> Diff:
    catalog = Catalog(store, history.read_state(store))
    both = old, new = _Operand(catalog, old_ref), _Operand(catalog, new_ref)
    catalog.finish()
    changes = [
        Change(key, old.settings.get(key), new.settings.get(key))
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    ]
    identical = old.side.blake3 == new.side.blake3
    private = hidden_digests(store.root, catalog.state)
    patch = reason = None
    if secret := next((e for e in both if e.is_secret or e.side.blake3 in private), None):
        reason = f"{secret.side.ref} may hold secrets, so its lines are not shown"
    elif old.is_media or new.is_media:
        reason = "media has no lines to compare"
    elif identical:
        patch = ""
    elif purged := next((each for each in both if each.is_purged), None):
        reason = f"{purged.side.ref} was purged"
    elif max(old.side.size, new.side.size) > MAX_TEXT_BYTES:
        reason = TOO_LARGE
    elif (old_text := old.text()) is None or (new_text := new.text()) is None:
        reason = NOT_TEXT
    else:
        patch = unified(old_text, new_text, old.side.ref, new.side.ref)
    # A file's own lines are never masked, or the patch would not apply.
    return Diff(old.side, new.side, identical, without_secrets(store.root, changes), patch, reason)


# Between two unique lines, difflib is used only if it has at most this many pairs to compare.
_MOST_PAIRS = 250_000


def unified(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff in near-linear time. difflib alone is quadratic on long, much-edited text."""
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
