"""Choosing what is kept: from patterns as typed to the config's rules."""

import os
from collections.abc import Sequence

from ..model import operations
from ..model.errors import Rejected
from ..model.patterns import literal
from ..model.settings import Owner, Rule, Settings
from ..reconcile import config_file
from ..reconcile.precedence import Wish, ignored_patterns, sparing, with_wish
from ..reconcile.writer import Writer
from ..slots.lookup import project_relative
from ..store import config
from ..store.handle import Progress, Store
from ..tools import any_case, held_out_words
from .presets import detect, preset_rules
from .snapshot import Snapshot, snapshot


def track(
    store: Store,
    patterns: Sequence[str],
    *,
    required: bool = False,
    owner: Owner | None = None,
    log: bool = False,
    ignore: bool = False,
    progress: Progress | None = None,
) -> Snapshot:
    """Add the patterns to the config, and take a snapshot."""
    from ..store import config_edit

    if ignore and (required or log or owner):
        raise Rejected("an ignored file has no owner, and is neither required nor a log")
    if not patterns:
        raise Rejected("there is no pattern to track")
    anchored = [_anchored(store, pattern) for pattern in patterns]
    # A bad pattern is refused before a store is made.
    for given, pattern in zip(patterns, anchored, strict=True):
        config_edit.check_pattern(pattern, given)
    rule = Rule(
        "ignored" if ignore else "log" if log else "tracked", anchored, owner or "agent", required
    )
    config.parse(config.render(Settings(config.DEFAULT.store, [rule])).encode())
    with Writer(store, creates=True) as writer, writer.transaction(operations.TRACK) as txn:
        text = config_file.text(txn)
        if ignore or log:  # These say what the files are, whatever they were before.
            rules = [rule] if ignore else sparing(rule, _ignored(store, txn.settings))
            text = config_edit.with_rules(text, rules)
        else:
            tools = detect(store.root)
            preset = preset_rules(store.root, tools) if tools else []
            rules = txn.settings.rule
            unlisted = {*_ignored(store, txn.settings)} - {*ignored_patterns(rules)}
            for part in sparing(rule, sorted(unlisted)):
                rules = with_wish(rules, Wish(part.patterns, owner, required), preset)
            text = config_edit.with_only_rules(text, rules)
        config_file.change(txn, text)
    rules = [] if ignore else sparing(rule, _ignored(store, txn.settings))
    added = {pattern for each in rules for pattern in each.patterns} - set(anchored)
    if spared := ", ".join(sorted(exception[1:] for exception in added)):
        store.warn(f"still ignored, unless a pattern names them: {spared}")
    return snapshot(store, op=operations.TRACK, progress=progress)


def _ignored(store: Store, settings: Settings) -> list[str]:
    """The config's ignore patterns, and those for held-out data, which count before `adopt` too."""
    return [*ignored_patterns(settings.rule), *map(any_case, held_out_words(store.root))]


def _anchored(store: Store, pattern: str) -> str:
    """A path that exists means itself, from wherever it was typed. All else is a pattern."""
    if not (pattern and os.path.lexists(place := store.as_typed(pattern))):
        return _from_root(store, pattern)
    inside = project_relative(store, pattern)
    if inside is None:
        if os.path.isabs(pattern) and not os.path.lexists(store.root + pattern):
            raise Rejected(f"{pattern} is outside the project")
        return "*" if os.path.normpath(pattern) == "." else pattern
    return (literal(inside) + "/" * os.path.isdir(place)) if inside else "*"


def _from_root(store: Store, pattern: str) -> str:
    """As in a nested .gitignore, a pattern with a folder in it starts at the current folder."""
    if ".." in pattern.split("/"):
        raise Rejected(f"{pattern} holds ..; give the pattern from the project's root")
    if pattern.startswith(f"{store.root}/"):
        return pattern.removeprefix(store.root)
    if pattern.startswith(("/", "!")) or "/" not in pattern.rstrip("/"):
        return pattern
    if here := project_relative(store, "."):
        return f"{literal(here)}/{pattern.removeprefix('./')}"
    return pattern.removeprefix(".") if pattern.startswith("./") else pattern
