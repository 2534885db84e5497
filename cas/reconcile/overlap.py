"""How two patterns relate, and keeping a rule from undoing the ignore rules behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..model.patterns import Part, split_pattern
from ..model.settings import Rule


def ignored_patterns(rules: Iterable[Rule]) -> list[str]:
    ignoring = (rule for rule in rules if rule.treat == "ignored" and not rule.media_only)
    return [each for rule in ignoring for each in rule.patterns if not each.startswith("!")]


def sparing(rule: Rule, ignored: Sequence[str]) -> list[Rule]:
    """The rule, with an exception for each ignored pattern that it reaches but does not name."""
    spared = {
        pattern: [
            f"!{each}" for each in ignored if overlaps(pattern, each) and not names(pattern, each)
        ]
        for pattern in rule.patterns
        if not pattern.startswith("!")
    }
    if not any(spared.values()):
        return [rule]
    # An exception holds for all patterns before it, so only those with the same ones share a rule.
    groups: dict[tuple[str, ...], list[str]] = {}
    for place, pattern in enumerate(rule.patterns):
        if not pattern.startswith("!"):
            given = (each for each in rule.patterns[place:] if each.startswith("!"))
            exceptions = tuple(dict.fromkeys([*given, *spared.get(pattern, ())]))
            groups.setdefault(exceptions, []).append(pattern)
    return [replace(rule, patterns=[*kept, *exceptions]) for exceptions, kept in groups.items()]


def overlaps(first: str, second: str) -> bool:
    """Whether some file may match both. A plain path that does not end in / stands for a file."""
    if covers(first, second) or covers(second, first):
        return True
    ours, theirs = split_pattern(first).parts, split_pattern(second).parts
    if any(all(isinstance(part, str) for part in parts) for parts in (ours, theirs)):
        return False
    for one, other in zip(ours, theirs, strict=False):
        if one is None or other is None:
            break
        if isinstance(one, str) and not _accepts(other, one):
            return False
        if isinstance(other, str) and not _accepts(one, other):
            return False
    return True


def names(pattern: str, ignored: str) -> bool:
    """Whether the pattern's own text, read as a path, is among the ignored ones."""
    texts = (pattern + "*" * pattern.endswith("/")).removeprefix("/").split("/")
    parts = split_pattern(pattern).parts[-len(texts) :]
    path = [p if isinstance(p, str) else text for p, text in zip(parts, texts, strict=True)]
    return pattern == ignored or _starts(path, split_pattern(ignored).parts)


def covers(outer: str, inner: str) -> bool:
    """Whether `outer` is sure to match every file that `inner` does."""
    return outer == inner or _starts(split_pattern(inner).parts, split_pattern(outer).parts)


def _starts(path: Sequence[Part], parts: list[Part]) -> bool:
    used = {0}
    for part in parts:
        if part is None:
            used = set(range(min(used), len(path) + 1))
        else:
            used = {at + 1 for at in used if at < len(path) and _accepts(part, path[at])}
        if not used:
            return False
    return True


def _accepts(part: Part, name: Part) -> bool:
    if not isinstance(name, str):
        return name is not None and part in (bool, name)
    return bool(part(name)) if callable(part) else part == name
