"""A log as JSON objects, one a line, in bounded memory. A bad line is named and hides no others."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from .entries import MAX_ENTRY_BYTES

# Other tools have no limit, so reading allows more than writing does.
MAX_LINE_BYTES = 2 * MAX_ENTRY_BYTES
_BLOCK_BYTES = 1 << 18
# An escaped backslash and a whole pair are matched so that they are passed over.
_SURROGATE = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}"

Decode = Callable[[bytes], dict[str, Any]]
decode_object: Decode = msgspec.json.Decoder(dict[str, Any]).decode


class Unreadable(msgspec.Struct, frozen=True):
    log: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.log}:{self.line}: left out: {self.reason}"


def objects(
    root: str, log: str, left_out: Callable[[Unreadable], None], decode: Decode = decode_object
) -> Iterator[tuple[int, int, bytes, dict[str, Any]]]:
    """The line number, offset, bytes and fields of each object. A missing log has none."""
    number = 0
    for end, batch in _batches(f"{root}/{log}"):
        if batch is None:
            number += 1
            left_out(Unreadable(log, number, f"longer than {MAX_LINE_BYTES >> 20} MiB"))
            continue
        for line in batch:
            number += 1
            offset, end = end, end + len(line) + 1
            try:
                fields = decode(line)
            except (ValueError, RecursionError):
                if not (line := mended(line)):
                    continue
                try:
                    fields = decode(line)
                except (ValueError, RecursionError) as error:
                    left_out(Unreadable(log, number, _reason(line, error)))
                    continue
            yield number, offset, line, fields


def mended(line: bytes) -> bytes:
    """Without a BOM, or the half characters that JavaScript writes when it cuts a string."""
    line = line.removeprefix(codecs.BOM_UTF8).strip()
    if b"\\u" not in line:
        return line
    return re.sub(_SURROGATE, lambda match: match[1] or rb"\ufffd", line)


def _reason(line: bytes, error: Exception) -> str:
    if b"\0" in line:
        return "it holds zero bytes, from a crash or from saving as UTF-16 (logs are UTF-8)"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, UnicodeError):
        return "not UTF-8"
    if b"}\r{" in line:
        return "its entries end in CR alone; save the log with LF or CRLF"
    if line.startswith(b"["):
        return "it starts a JSON array; a log holds one object a line"
    if re.search(rb":\s*(NaN|-?Infinity)\s*[,}]", line):
        return "NaN and Infinity are not JSON; use null, or leave the field out"
    return f"not one JSON object ({error})"


def _batches(path: str) -> Iterator[tuple[int, list[bytes] | None]]:
    """Runs of whole lines, each with its offset. None stands for one line that is too long."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except (FileNotFoundError, NotADirectoryError):
        return
    with file:
        offset = 0
        while block := file.read(_BLOCK_BYTES):
            lines = block.split(b"\n")
            last = lines.pop()
            yield offset, lines
            if last:
                last += file.readline(MAX_LINE_BYTES + 1 - len(last))
                too_long = len(last) > MAX_LINE_BYTES and not last.endswith(b"\n")
                yield (
                    offset + block.rfind(b"\n") + 1,
                    None if too_long else [last.removesuffix(b"\n")],
                )
                while too_long and last and not last.endswith(b"\n"):
                    last = file.readline(_BLOCK_BYTES)
            offset = file.tell()
