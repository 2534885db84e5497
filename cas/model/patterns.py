"""A gitignore pattern, split into one test for each part of a path.

pathspec matches only whole paths, so it cannot say that nothing below a folder can match, which is
what lets a scan skip that folder. It is used here only for ranges and escapes.
"""

import fnmatch
import re
from collections.abc import Callable
from typing import NamedTuple

MAX_PATTERN_LENGTH = 4096

# An exact name, a test of a name, or None for `**`: any number of folders.
Part = str | Callable[[str], object] | None


class Pattern(NamedTuple):
    """Matches each path that starts with `parts`, and so everything below a matched folder."""

    parts: list[Part]
    negated: bool


def literal(path: str) -> str:
    """The pattern for this path from the project's root, whatever characters it has."""
    return "/" + re.sub(r"[\\\[\]*?]|\s\Z", r"\\\g<0>", path)


def split_pattern(text: str) -> Pattern:
    """Raises ValueError, with the cause, for a pattern that could never match."""
    if len(text) > MAX_PATTERN_LENGTH:
        raise ValueError(f"a pattern has at most {MAX_PATTERN_LENGTH} characters")
    if text.startswith("#"):
        raise ValueError("a leading # makes a comment; put a backslash before it")
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise ValueError("a pattern must be UTF-8 text")
    body = _trimmed(text).removeprefix("!")
    names = body.removeprefix("/").removesuffix("/").split("/")
    if not all(names):
        raise ValueError("expected a name or a pattern, with one / between folders")
    if "." in names or ".." in names:
        raise ValueError("a pattern cannot hold . or ..; a leading / stands for the project")
    if "/" not in body.removesuffix("/"):
        names.insert(0, "**")
    if names[-1] == "**":
        names[-1] = "*"
    if body.endswith("/"):
        names.append("*")
    return Pattern([_part(name) for name in names], text.startswith("!"))


def _trimmed(text: str) -> str:
    """Without trailing white space, but for one character that a backslash protects."""
    bare = text.rstrip()
    backslashes = len(bare) - len(bare.rstrip("\\"))
    return text[: len(bare) + backslashes % 2]


def _part(name: str) -> Part:
    if name == "**":
        return None
    if name == "*":
        return bool  # No name is empty.
    unescaped = re.sub(r"(?s)\\[\W_]", "", name) if "\\" in name else name
    if "\\" in unescaped:
        raise ValueError("a backslash only protects a special character; use / between folders")
    if set(unescaped).isdisjoint("*?["):
        return re.sub(r"(?s)\\(.)", r"\1", name) if "\\" in name else name
    if set(re.sub(r"\[[A-Za-z0-9]+\]", "", name)).isdisjoint("\\["):
        # Here fnmatch and git agree, and the hook is spared the import of pathspec.
        return re.compile(fnmatch.translate(name)).match
    return _bracketed_part(name)


def _bracketed_part(name: str) -> Part:
    from pathspec import GitIgnoreSpec

    try:
        [pattern] = GitIgnoreSpec.from_lines([f"/{name}/"]).patterns
    except (ValueError, re.error):
        pattern = None
    if pattern is None or pattern.include is None:
        raise ValueError("expected a range such as [0-9], or a backslash before [")
    match = pattern.match_file
    return lambda candidate: match(f"{candidate}/")
