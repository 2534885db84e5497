"""Open tasks that left a Ralph loop's plan, or became optional, without being ticked."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

_DEFAULT_OPTIONAL = "Optional,Future,Future Enhancements,Nice to Have"
_SETTING = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?OPTIONAL_SECTIONS=(?:"([^"]*)"|'([^']*)'|(\S*))"""
)
_DEFAULTED = re.compile(r"\$\{\w+:?-(.*)\}")
_TASK = re.compile(r"\s*- \[([ xX])\](.*)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")


def optional_sections(ralphrc: str) -> set[str]:
    """.ralphrc is a shell script, which is read here and never run."""
    assigned = ["".join(match) for match in _SETTING.findall(ralphrc)]
    value = assigned[-1] if assigned else os.environ.get("OPTIONAL_SECTIONS", _DEFAULT_OPTIONAL)
    if fallback := _DEFAULTED.fullmatch(value):
        value = os.environ.get("OPTIONAL_SECTIONS", fallback[1])
    return {_plain(title).casefold() for title in value.split(",")} - {""}


def dropped_tasks(texts: Iterable[str], optional: set[str]) -> list[str]:
    """Follows a plan through its states, so a task that was ticked and then cleared is done."""
    dropped: Counter[str] = Counter()
    states = (_tasks(text, optional) for text in _without_detours(texts))
    for (was_open, was_done), (is_open, is_done) in pairwise(states):
        dropped = dropped + was_open - is_open
        for ticked in (is_done - was_done).elements():
            # Agents like to add a remark as they tick.
            if task := next((start for start in _starts(ticked) if dropped[start] > 0), None):
                dropped[task] -= 1
    return list(dropped.elements())


def _without_detours(texts: Iterable[str]) -> list[str]:
    """Leave out states that were undone exactly, as by `git stash` and `git stash pop`."""
    kept: dict[str, None] = {}
    for text in texts:
        while text in kept:
            kept.popitem()
        kept[text] = None
    return list(kept)


def _tasks(text: str, optional: set[str]) -> tuple[Counter[str], Counter[str]]:
    """The open tasks that keep the loop going, and the finished ones."""
    required: Counter[str] = Counter()
    done: Counter[str] = Counter()
    optional_level = 0
    for line in text.split("\n"):
        if heading := _HEADING.match(line):
            if not optional_level or len(heading[1]) <= optional_level:
                is_optional = _plain(heading[2]).casefold() in optional
                optional_level = len(heading[1]) if is_optional else 0
        elif (task := _TASK.match(line)) and (name := _plain(task[2].replace("~~", ""))):
            if task[1] != " ":
                done[name] += 1
            elif not optional_level:
                required[name] += 1
    return required, done


def _starts(text: str) -> Iterator[str]:
    """The text, then ever shorter runs of its first words."""
    yield text
    for gap in reversed(list(re.finditer(r"\W", text[:1000]))):
        yield text[: gap.start()]


def _plain(text: str) -> str:
    return " ".join(text.split())
