"""Keeping a broad `track` from undoing the ignore rules that it is put ahead of."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from ..model.patterns import Part, split_pattern
from ..model.settings import Rule


def ignored_patterns(rules: Iterable[Rule]) -> list[str]:
    ignoring = (rule for rule in rules if rule.treat == "ignored" and not rule.media_only)
    return [each for rule in ignoring for each in rule.patterns if not each.startswith("!")]


def sparing(rule: Rule, ignored: Sequence[str], files: Container[str]) -> list[Rule]:
    """The rule, with an exception for each ignored pattern that it reaches but does not name.

    `files` are those of its patterns that stand for one file.
    """
    spared = {
        pattern: [f"!{each}" for each in ignored if _meets(pattern, each)]
        for pattern in rule.patterns
        if not (pattern.startswith("!") or pattern in files)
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


def _meets(pattern: str, ignored: str) -> bool:
    """Whether the pattern may match ignored files without naming them."""
    ours, theirs = split_pattern(pattern).parts, split_pattern(ignored).parts
    return pattern != ignored and _may_overlap(ours, theirs) and not _is_named(pattern, theirs)


def _may_overlap(ours: list[Part], theirs: list[Part]) -> bool:
    for one, other in zip(ours, theirs, strict=False):
        if one is None or other is None:
            break
        if isinstance(one, str) and not _accepts(other, one):
            return False
        if isinstance(other, str) and not _accepts(one, other):
            return False
    return True


def _is_named(pattern: str, ignored: list[Part]) -> bool:
    """Whether the pattern's own text, read as a path, is among the ignored ones."""
    texts = (pattern + "*" * pattern.endswith("/")).removeprefix("/").split("/")
    parts = split_pattern(pattern).parts[-len(texts) :]
    names = [p if isinstance(p, str) else text for p, text in zip(parts, texts, strict=True)]
    used = {0}
    for part in ignored:
        if part is None:
            used = set(range(min(used), len(names) + 1))
        else:
            used = {at + 1 for at in used if at < len(names) and _accepts(part, names[at])}
        if not used:
            return False
    return True


def _accepts(part: Part, name: str) -> bool:
    return bool(part(name)) if callable(part) else part == name
