"""Printing. Results go to standard output, all else to standard error, and text stays text."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from cas.model.text import printable


def say(line: str = "") -> None:
    sys.stdout.write(printable(line) + "\n")


def warn(message: str) -> None:
    sys.stderr.write(f"ralph-cas: {printable(message)}\n")


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.Encoder(decimal_format="number").encode(value) + b"\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, one line a row, so that grep and cut still work."""
    table = [list(header), *([printable("" if c is None else str(c)) for c in r] for r in rows)]
    widths = [max(len(row[column]) for row in table) for column in range(len(header))]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if sys.stdout.isatty():
        lines[0] = f"\x1b[1m{lines[0]}\x1b[0m"
    sys.stdout.write("\n".join(lines) + "\n")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for (bytes done, bytes in all), on a terminal. Short work shows nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    import time

    next_draw = time.monotonic() + 0.3

    def draw(done: int, total: int) -> None:
        nonlocal next_draw
        if (now := time.monotonic()) >= next_draw:
            next_draw = now + 0.1
            share = min(done / max(total, 1), 1)
            sys.stderr.write(f"\r{label} [{'#' * int(share * 30):<30}] {share:4.0%}")
            sys.stderr.flush()

    try:
        yield draw
    finally:
        sys.stderr.write("\r\x1b[K")
