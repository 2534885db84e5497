"""The file of this copy's steps, one a line, and the words that go with them.

A step is written just before its commit, so the last line may be of one that never happened. The
words of a command or a prompt may hold secrets, and are kept in the user's data folder.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import dropwhile
from zlib import crc32

import msgspec

from ..model.steps import Step
from . import disk, files, home, journal, pending
from .layout import Layout
from .private import PrivateHistory
from .staging import Staging

_READ_BYTES = 1 << 16
# Each line is {"check":"<CRC-32 of the step's text>","step":{...}}.
_STEP_START = len('{"check":"00000000","step":')


def path_in(root: str) -> str:
    return f"{Layout(root).vault}/step-journal.jsonl"


def newest_first(root: str) -> Iterator[Step]:
    """The steps that have happened. A damaged line is passed over, and leaves a gap."""
    steps = filter(None, map(_decoded, _lines_backwards(path_in(root))))
    return dropwhile(partial(_never_happened, root), steps)


def mentioning(root: str, starts: Iterable[str]) -> Iterator[Step]:
    """Newest first, the steps in which some text has one of these starts. No other is decoded."""
    last = next(newest_first(root), None)
    marks = [msgspec.json.encode(start)[:-1] for start in starts]
    steps = filter(None, map(_decoded, _lines_backwards(path_in(root), marks)))
    return (step for step in steps if last and step.step <= last.step)


def append(root: str, steps: list[Step], staging: Staging) -> None:
    """Call with the lock held. A commit without its step would make every later undo inexact."""
    path = path_in(root)
    last = next(_lines_backwards(path), None)
    if last is None:
        with suppress(FileExistsError):
            disk.write_new(path, [], journal.readers(root) | 0o600)
        disk.sync(Layout(root).vault)
    else:
        journal.unshare(path, staging)
    if last and not last.endswith(b"\n"):  # A step with no commit leaves no marker if it is torn.
        disk.truncate(path, os.stat(path).st_size - len(last))
    disk.append(path, [b"".join(map(line_of, steps))])
    disk.sync(path)


def next_number(root: str) -> int:
    """A damaged line at the end was a step too, and its number is not given again."""
    damaged = 0
    for line in _lines_backwards(path_in(root)):
        if (step := _decoded(line)) and not _never_happened(root, step):
            return step.step + damaged + 1
        damaged += step is None and line.endswith(b"\n")
    return damaged + 1


def damaged_lines(root: str) -> int:
    """A last line with no end is no damage: its writer is at work, or was stopped."""
    lines = _lines_backwards(path_in(root))
    return sum(line.endswith(b"\n") and not _is_sound(line) for line in lines)


def drop_damaged(root: str, staging: Staging) -> None:
    """Call with the lock held, and after a new step, so that the numbers still show the gap."""
    sound = list(filter(_is_sound, _lines_backwards(path := path_in(root))))
    disk.replace(path, reversed(sound), os.stat(path).st_mode & 0o777, via=staging.new_path())


def drop_unfinished(root: str) -> None:
    """Cut off the steps whose commit was never made."""
    path, length = path_in(root), 0
    for line in _lines_backwards(path):
        if line.endswith(b"\n") and not ((step := _decoded(line)) and _never_happened(root, step)):
            break
        length += len(line)
    if length:
        disk.truncate(path, os.stat(path).st_size - length)
    # Once the marker has gone, they would pass for steps that happened. A writer that failed may
    # have made the cut, and not synced it.
    if os.path.isfile(path):
        disk.sync(path)


def keep_words(root: str, step: int, words: str) -> None:
    """They only explain a step, so failing to keep them stops nothing."""
    with suppress(OSError):
        if words and (folder := home.private_folder(root, create=True)):
            disk.append(f"{folder}/words.jsonl", [msgspec.json.encode((step, words)) + b"\n"])


class Words:
    """The words of each step. The file is read backwards, only as far as is needed."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self._lines = lines
        self._by_step: dict[int, str] = {}
        self._earliest = math.inf

    def get(self, step: int) -> str | None:
        while step < self._earliest and (line := next(self._lines, None)):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                number, text = msgspec.json.decode(line, type=tuple[int, str])
                self._by_step.setdefault(number, text)
                self._earliest = min(self._earliest, number)
        return self._by_step.get(step)


def words_by_step(root: str) -> Words:
    folder = home.private_folder(root)
    return Words(_lines_backwards(f"{folder}/words.jsonl") if folder else iter(()))


def line_of(step: Step) -> bytes:
    return _line(msgspec.json.encode(step))


def _line(text: bytes) -> bytes:
    return b'{"check":"%08x","step":%b}\n' % (crc32(text), text)


def _is_sound(line: bytes) -> bool:
    return line == _line(line[_STEP_START:-2])


def _decoded(line: bytes) -> Step | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(line[_STEP_START:-2], type=Step) if _is_sound(line) else None
    return None


def _never_happened(root: str, step: Step) -> bool:
    """Only a writer that has left its marker can have stopped between a step and its commit."""
    if not any(offset <= step.offset for offset in pending.offsets(root)):
        return False
    if step.private and PrivateHistory(root).lacks(step.private):
        return True
    return not pending.was_committed(root, step.head)


def _lines_backwards(path: str, marks: Sequence[bytes] = (b"",)) -> Iterator[bytes]:
    """Those that hold one of the marks. The last line may lack its newline."""
    for block in _blocks_backwards(path):
        stop = len(block)
        found = [block.rfind(mark, 0, stop - 1) for mark in marks]
        while stop and (at := max(found)) >= 0:
            end = block.find(b"\n", at) + 1 or stop
            stop = block.rfind(b"\n", 0, at) + 1
            yield block[stop:end]
            found = [
                block.rfind(mark, 0, stop - 1) if place >= stop else place
                for mark, place in zip(marks, found, strict=True)
            ]


def _blocks_backwards(path: str) -> Iterator[bytes]:
    """Runs of whole lines."""
    status = files.status_of(path)
    end, rest = status.st_size if status and files.is_file(status) else 0, b""
    while end:
        start = max(end - max(_READ_BYTES, len(rest)), 0)
        data, end = files.read_at(path, start, end - start) + rest, start
        first = (data.find(b"\n") + 1 or len(data)) if start else 0
        rest = data[:first]
        yield data[first:]
