"""Users' text and numbers, made safe and short for people to read."""

import re
from collections.abc import Sequence

# Controls, line separators, direction overrides, and the surrogates of non-UTF-8 names.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def step_span(first: int | None, last: int | None) -> str:
    return f"step {first}" if first == last else f"steps {first} to {last}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def and_others(paths: Sequence[str]) -> str:
    """The first path, and how many more there are."""
    return f"{paths[0]} and {counted(len(paths) - 1, 'other file')}" if paths[1:] else paths[0]


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"
