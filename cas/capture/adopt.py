"""Bringing an existing project under the guarantee, and choosing what is kept."""

import os
from collections.abc import Sequence

from msgspec import Struct

from ..model.errors import Rejected
from ..model.patterns import split_pattern
from ..model.records import Configured
from ..model.settings import Owner, Rule, Settings
from ..model.state import State
from ..model.text import counted
from ..reconcile import config_file
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.rules import literal
from ..reconcile.writer import Writer
from ..slots.lookup import project_relative
from ..store import config
from ..store.discovery import ML_RALPH, tools_in
from ..store.handle import Progress, Store
from ..store.layout import STORE
from . import presets
from .ignores import ignored_patterns, sparing
from .room import check_room
from .scan import recorded_digests, scan
from .snapshot import Snapshot, look_ahead, snapshot


class Planned(Struct, frozen=True, gc=False):
    path: str
    treat: str
    owner: Owner | None
    size: int


class Adoption(Struct, frozen=True):
    tools: list[str]
    files: list[Planned]
    skipped: list[tuple[str, str]]
    needed_bytes: int  # For the vault's copies, where there are no reflinks.
    snapshot: Snapshot | None  # None for a dry run.


def adopt(store: Store, *, dry_run: bool = False, progress: Progress | None = None) -> Adoption:
    root = store.root
    tools = presets.detect(root)
    state, _ = look_ahead(root)
    has_files = os.path.isdir(store.path("assets")) or ManifestFile(root, state).head
    if not (tools or has_files or state.summary.started):
        raise Rejected(
            f"{root} has no assets/ and is no project of Ralphy, ml-ralph or ralph-claude-code; "
            "name what to keep with `ralph-cas track PATTERN`"
        )
    rules = presets.preset_rules(root, tools)
    settings = _with_presets(
        config_file.edited(root, state) or state.summary.config, rules
    ).settings
    found = scan(root, state, settings, explain=True)
    planned = [
        Planned(path, treat, rule.owner if rule and treat == "tracked" else None, status.st_size)
        for treat, group in (("slot", found.slots), ("tracked", found.tracked), ("log", found.logs))
        for path, status in group.items()
        for rule in [found.rules.classify(path) if treat == "tracked" else None]
    ]
    stored = {*recorded_digests(state), *state.summary.logs}
    needed = sum(each.size for each in planned if each.path not in stored)
    if dry_run:
        return Adoption(tools, planned, found.skipped, needed, None)
    check_room(root, needed)
    with Writer(store, creates=True, mends=True) as writer, writer.transaction("adopt") as txn:
        config_file.change_to(txn, _with_presets(config_file.in_force(txn), rules))
    taken = snapshot(store, op="adopt", progress=progress)
    return Adoption(tools, planned, sorted({*found.skipped, *taken.skipped}), needed, taken)


def _with_presets(current: Configured | None, rules: list[Rule]) -> Configured:
    if current is None or current.text == config.render(config.DEFAULT):
        # There is nothing of the user's to keep, so no TOML to parse or validate.
        added = [rule for rule in rules if rule != config.DEFAULT_RULE]
        settings = Settings(config.DEFAULT.store, [*added, config.DEFAULT_RULE])
        return Configured(config.render(settings), settings)
    from ..store.config_edit import with_rules

    text = with_rules(current.text, rules, first=False)
    return Configured(text, config.parse(text.encode()))


def adopt_if_new(store: Store) -> None:
    """Start a store where there never was one. One that was lost is not replaced unasked."""
    if not (os.path.isdir(store.path(STORE)) or ManifestFile(store.root, State()).head):
        count = len(adopt(store).files)
        store.warn(f"there was no store in {store.root}; adopted {counted(count, 'file')}")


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
    """Put the patterns first in the config, and take a snapshot."""
    from ..store import config_edit

    if ignore and (required or log or owner):
        raise Rejected("an ignored file has no owner, and is neither required nor a log")
    if not patterns:
        raise Rejected("there is no pattern to track")
    anchored = [_anchored(store, pattern) for pattern in patterns]
    # A bad pattern is refused before a store is made.
    for given, pattern in zip(patterns, anchored, strict=True):
        try:
            split_pattern(pattern)
        except ValueError as error:
            raise Rejected(f"{given!r} is not a valid pattern: {error}") from None
    files = {each for given, each in zip(patterns, anchored, strict=True) if os.path.isfile(given)}
    rule = Rule(
        "ignored" if ignore else "log" if log else "tracked", anchored, owner or "agent", required
    )
    config.parse(config.render(Settings(config.DEFAULT.store, [rule])).encode())
    with Writer(store, creates=True) as writer, writer.transaction("track") as txn:
        text = config_file.text(txn)
        rules = [rule] if ignore else sparing(rule, _ignored(store, text), files)
        config_file.change(txn, config_edit.with_rules(text, rules, first=True))
    added = {pattern for each in rules for pattern in each.patterns} - set(anchored)
    if spared := ", ".join(sorted(exception[1:] for exception in added)):
        store.warn(f"still ignored, unless a pattern names them: {spared}")
    return snapshot(store, progress=progress)


def _ignored(store: Store, config_text: str) -> list[str]:
    """Holdout data counts before `adopt` too."""
    holdout = [presets.HOLDOUT] if ML_RALPH in tools_in(store.root) else []
    return [*ignored_patterns(config.parse(config_text.encode()).rule), *holdout]


def _anchored(store: Store, pattern: str) -> str:
    """A path that exists means itself, from wherever it was typed. All else is a pattern."""
    if not os.path.lexists(pattern):
        return _from_root(store, pattern)
    inside = project_relative(store, pattern)
    if inside is None:
        if os.path.isabs(pattern) and not os.path.lexists(store.root + pattern):
            raise Rejected(f"{pattern} is outside the project")
        return pattern
    return (literal(inside) + "/" * os.path.isdir(pattern)) if inside else "*"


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
