"""Where `track` and `adopt` put their rules, so that neither weakens what the other says.

The first rule that matches a file decides. So a tracked pattern goes last, where it gets only the
files that had no rule, and its options are worked into the earlier rules that it overlaps.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..model.patterns import Part, split_pattern
from ..model.settings import Owner, Rule
from ..store.config import DEFAULT_RULE


@dataclass(frozen=True)
class Wish:
    """What `track` was asked for. An option that was not given changes nothing."""

    patterns: list[str]
    owner: Owner | None = None
    required: bool = False

    @classmethod
    def of(cls, rule: Rule) -> "Wish":
        """What `track` would have been asked for, to write this rule."""
        return cls(rule.patterns, None if rule.owner == "agent" else rule.owner, rule.required)

    def applied_to(self, rule: Rule) -> Rule:
        return replace(
            rule, owner=self.owner or rule.owner, required=self.required or rule.required
        )

    def rule(self, patterns: list[str]) -> Rule:
        return self.applied_to(Rule("tracked", patterns))


def with_wish(rules: list[Rule], wish: Wish, presets: list[Rule]) -> list[Rule]:
    """The rules after a `track`. If it reaches files that `presets` protect, those come too."""
    wanted = _positive(wish.patterns)
    rules = [kept for rule in rules for kept in _no_longer_ignoring(rule, wanted)]
    presets = [rule for rule in presets if _special_patterns([rule])]
    special = _special_patterns(r for r in _missing(rules, presets) if r.treat != "ignored")
    if any(overlaps(one, other) for one in wanted for other in special):
        rules = with_presets(rules, presets)
        rules = [kept for rule in rules for kept in _no_longer_ignoring(rule, wanted)]
    rules = _worked_in(rules, wish)
    there = {each for rule in rules if _is_exact(rule) for each in rule.patterns}
    new = wish.rule([each for each in wish.patterns if each not in there])
    if not _positive(new.patterns) or new in rules:
        return rules
    last = rules[-1] if rules else DEFAULT_RULE
    if replace(last, patterns=new.patterns) == new and _is_exact(last) and _is_exact(new):
        return [*rules[:-1], replace(last, patterns=last.patterns + new.patterns)]
    return [*rules, new]


def with_presets(rules: list[Rule], presets: list[Rule]) -> list[Rule]:
    """Add a tool's rules ahead of the tracked ones at the end, whose options apply to them too."""
    added = _missing(rules, presets)
    if not added:
        return rules
    cut = len(rules)
    while cut and (rules[cut - 1].treat == "tracked" or rules[cut - 1] == DEFAULT_RULE):
        cut -= 1
    # A catch-all goes last, and the default rule must not hide those of a tool.
    fallbacks = [rule for rule in added if rule == DEFAULT_RULE or rule.patterns == ["*"]]
    added = [rule for rule in added if rule not in fallbacks]
    ahead = [rule for rule in rules[:cut] if rule != DEFAULT_RULE]
    behind = [rule for rule in rules if rule not in ahead]
    for rule in reversed(behind):
        if rule.treat == "tracked":
            added = _worked_in(added, Wish.of(rule))
    if DEFAULT_RULE in fallbacks:
        added.append(fallbacks.pop(fallbacks.index(DEFAULT_RULE)))
    elif fallbacks and DEFAULT_RULE in behind:  # Ralphy has its own, narrower rule for assets/.
        fallbacks.append(behind.pop(behind.index(DEFAULT_RULE)))
    return _without_repeats([*ahead, *added, *behind, *fallbacks])


def with_tracked(rules: list[Rule], tracked: list[Rule]) -> list[Rule]:
    """Add another copy's tracked rules as `track` would. The first of them has the last word."""
    for rule in reversed(tracked):
        rules = with_wish(rules, Wish.of(rule), [])
    return rules


def _missing(rules: list[Rule], presets: list[Rule]) -> list[Rule]:
    """The presets, less the patterns that the rules have already."""
    present = {each for rule in rules if rule != DEFAULT_RULE for each in rule.patterns}
    missing = []
    for rule in presets:
        patterns = [each for each in rule.patterns if each not in present]
        if patterns and rule not in rules:
            missing.append(replace(rule, patterns=patterns))
            present.update(patterns)
    return missing


def _no_longer_ignoring(rule: Rule, patterns: list[str]) -> Iterator[Rule]:
    if rule.treat == "ignored":
        own = _positive(rule.patterns)
        lifted = {each for each in own for p in patterns if spells_out(p, each) and covers(p, each)}
        yield from _with_only(rule, set(own) - lifted)
    else:
        yield rule


def _worked_in(rules: list[Rule], wish: Wish) -> list[Rule]:
    for place, pattern in enumerate(wish.patterns):
        if not pattern.startswith("!"):
            exceptions = [each for each in wish.patterns[place:] if each.startswith("!")]
            one = replace(wish, patterns=[pattern, *exceptions])
            rules = _without_repeats(new for rule in rules for new in _changed(rule, one, rules))
    return rules


def _changed(rule: Rule, wish: Wish, rules: list[Rule]) -> Iterator[Rule]:
    """What takes a rule's place. The wish has one pattern, and then its exceptions."""
    pattern, own = wish.patterns[0], _positive(rule.patterns)
    is_inside = any(covers(each, pattern) for each in own)
    if rule.treat == "tracked":
        yield from _split(rule, wish)
        return
    if rule.treat == "ignored" and any(spells_out(pattern, each) for each in own):
        # Where the pattern also reaches files that are not ignored, their rules must still decide.
        others = [] if is_inside else _special_patterns(r for r in rules if r.treat != "ignored")
        exceptions = [f"!{each}" for each in dict.fromkeys(others) if overlaps(pattern, each)]
        yield from sparing(wish.rule(wish.patterns + exceptions), ignored_patterns(rules))
    elif rule.treat == "slot" and wish.owner and is_inside:
        yield wish.rule(wish.patterns)  # Only a tracked file has an owner.
    yield rule


def _split(rule: Rule, wish: Wish) -> Iterator[Rule]:
    """The rule with the wish's options for the files that both match, and as it was for others."""
    pattern, *exceptions = wish.patterns
    changed, own = wish.applied_to(rule), _positive(rule.patterns)
    met = {each for each in own if overlaps(each, pattern)}
    covered = {each for each in met if covers(pattern, each)}
    if changed == rule or not met or rule.patterns[-1] == f"!{pattern}":
        yield rule
    elif met == covered and not exceptions:
        yield from _with_only(changed, met)
        yield from _with_only(rule, set(own) - met)
    elif _is_exact(rule) and any(covers(each, pattern) for each in met):
        yield replace(changed, patterns=wish.patterns)
        yield rule
    else:
        # No pattern says "both", but only files that match both get past the first of these.
        yield replace(rule, patterns=[*rule.patterns, f"!{pattern}"])
        yield from _with_only(replace(changed, patterns=rule.patterns + exceptions), met)
        yield from _with_only(rule, met if exceptions else set())


def _with_only(rule: Rule, kept: set[str]) -> Iterator[Rule]:
    """The rule with these of its patterns and all its exceptions, if it still matches a file."""
    patterns = [each for each in rule.patterns if each in kept or each.startswith("!")]
    if _positive(patterns):
        yield replace(rule, patterns=patterns)


def _special_patterns(rules: Iterable[Rule]) -> list[str]:
    """Those of the rules that say more than "keep a history"."""
    special = (rule for rule in rules if rule != Rule("tracked", rule.patterns))
    return [each for rule in special for each in _positive(rule.patterns)]


def _positive(patterns: list[str]) -> list[str]:
    return [each for each in patterns if not each.startswith("!")]


def _is_exact(rule: Rule) -> bool:
    """Whether the rule tracks every file that one of its patterns matches."""
    is_whole = not rule.media_only and _positive(rule.patterns) == rule.patterns
    return rule.treat == "tracked" and is_whole


def _without_repeats(rules: Iterable[Rule]) -> list[Rule]:
    kept: list[Rule] = []
    for rule in rules:
        if rule not in kept:
            kept.append(rule)
    return kept


def ignored_patterns(rules: Iterable[Rule]) -> list[str]:
    ignoring = (rule for rule in rules if rule.treat == "ignored" and not rule.media_only)
    return [each for rule in ignoring for each in _positive(rule.patterns)]


def sparing(rule: Rule, ignored: Sequence[str]) -> list[Rule]:
    """The rule, with an exception for each ignored pattern that it reaches but does not name."""
    spared = {
        pattern: [
            f"!{each}"
            for each in ignored
            if overlaps(pattern, each) and not spells_out(pattern, each)
        ]
        for pattern in _positive(rule.patterns)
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


def spells_out(pattern: str, ignored: str) -> bool:
    """Whether the pattern's own text, read as a path, is among the ignored ones."""
    texts = (pattern + "*" * pattern.endswith("/")).removeprefix("/").split("/")
    parts = split_pattern(pattern).parts[-len(texts) :]
    path = [p if isinstance(p, str) else text for p, text in zip(parts, texts, strict=True)]
    return pattern == ignored or _starts(path, split_pattern(ignored).parts)


def covers(outer: str, inner: str) -> bool:
    """Whether `outer` is sure to match every file that `inner` does."""
    return outer == inner or _starts(split_pattern(inner).parts, split_pattern(outer).parts)


def _starts(path: Sequence[Part], parts: list[Part]) -> bool:
    """Whether a pattern with these parts matches the path, or a folder above it."""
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
