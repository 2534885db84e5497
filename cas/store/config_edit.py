"""Changes to the text of config.toml that keep what people wrote in it."""

import re
import tomllib
from dataclasses import dataclass, replace
from typing import Any

import tomlkit

from ..model.errors import NotFound, Rejected
from ..model.patterns import split_pattern
from ..model.settings import RemoteSettings, Rule, Settings
from .config import (
    ADOPTED_BUDGET_GB,
    DEFAULT_RULE,
    KEEPING_EVERYTHING,
    parse,
    render_budget,
    render_remote,
    render_rule,
)
from .layout import CONFIG

# A table's header line, with the comments directly above it.
_TABLE_START = re.compile(r"(?m)^(?:[ \t]*#.*\n)*[ \t]*\[")


@dataclass
class _RuleTable:
    rule: Rule
    text: str

    def set_patterns(self, patterns: list[str]) -> None:
        """Drop patterns, or add some at the end, and keep the comments beside the others."""
        document: Any = tomlkit.parse(self.text)
        array = document["rule"][0]["patterns"]
        for place in reversed(range(len(array))):
            if array[place] not in patterns:
                del array[place]
        array.extend(patterns[len(array) :])
        self.rule, self.text = replace(self.rule, patterns=patterns), tomlkit.dumps(document)


class _Config:
    """The file as a list of tables. tomlkit alone would tie a comment to the table above it."""

    def __init__(self, text: str) -> None:
        self.original = text
        self.settings = parse(text.encode())
        self.preamble = self.store = ""
        self.rules: list[_RuleTable] = []
        self.remotes: dict[str, str] = {}
        for table, content in _tables(text.removeprefix("\ufeff").replace("\r\n", "\n")):
            if not re.match(r"(?:\s*#.*\n)*\s*\[", table):
                self.preamble = table
            elif "rule" in content:
                self.rules.append(_RuleTable(Rule(**content["rule"][0]), table))
            elif "store" in content:
                self.store = table
            else:
                self.remotes[next(iter(content["remotes"]), "")] = table

    def text(self, wanted: Settings) -> str:
        if wanted == self.settings:
            return self.original
        tables = [self.preamble, *(t.text for t in self.rules), *self.remotes.values(), self.store]
        text = "\n".join(table.strip("\n") + "\n" for table in tables if table.strip())
        if "\r\n" in self.original:
            text = text.replace("\n", "\r\n")
        if self.original.startswith("\ufeff"):
            text = "\ufeff" + text
        if parse(text.encode(errors="surrogatepass")) != wanted:
            raise _inline_tables()
        return text


def check_pattern(pattern: str, as_typed: str) -> None:
    try:
        split_pattern(pattern)
    except ValueError as error:
        raise Rejected(f"{as_typed!r} is not a valid pattern: {error}") from None


def with_rules(text: str, rules: list[Rule]) -> str:
    """Add rules ahead of all others."""
    for pattern in (pattern for rule in rules for pattern in rule.patterns):
        check_pattern(pattern, pattern)
    config = _rules_config(text)
    for rule in reversed(rules):
        config.rules = _put_first(config.rules, rule)
    return config.text(replace(config.settings, rule=[table.rule for table in config.rules]))


def with_only_rules(text: str, rules: list[Rule]) -> str:
    """Make these the rules. One that stays, or only loses or gains patterns, keeps its comments."""
    config = _rules_config(text)
    unused, config.rules = config.rules, []
    for rule in rules:
        same = (table for table in unused if table.rule == rule)
        edited = (t for t in unused if t.rule not in rules and _can_become(t.rule, rule))
        if table := next(same, None) or next(edited, None):
            unused.remove(table)
            if table.rule != rule:
                table.set_patterns(rule.patterns)
        config.rules.append(table or _RuleTable(rule, render_rule(rule)))
    return config.text(replace(config.settings, rule=rules))


def keeping_everything(text: str) -> str:
    """Turn `store.keep_everything` on. The key goes first, since `min_free_mb` must stay last."""
    config = _Config(text)
    others = re.sub(r"(?m)^[ \t]*keep_everything[ \t]*=.*\n?", "", config.store)
    config.store = re.sub(r"(?m)^[ \t]*\[.*\n", rf"\g<0>{KEEPING_EVERYTHING}", others, count=1)
    store = replace(config.settings.store, keep_everything=True)
    if not config.settings.store.keep_everything and store.max_history_gb is None:
        store = replace(store, max_history_gb=ADOPTED_BUDGET_GB)
        config.store = config.store.replace(
            KEEPING_EVERYTHING, KEEPING_EVERYTHING + render_budget(store), 1
        )
    return config.text(replace(config.settings, store=store))


def _can_become(old: Rule, new: Rule) -> bool:
    staying = [pattern for pattern in old.patterns if pattern in new.patterns]
    is_alike = replace(old, patterns=new.patterns) == new
    return is_alike and bool(staying) and new.patterns[: len(staying)] == staying


def with_remote(text: str, name: str, remote: RemoteSettings) -> str:
    config = _remotes_config(text)
    if name in config.remotes:
        document: Any = tomlkit.parse(config.remotes[name])
        document["remotes"][name].update(url=remote.url, auto=remote.auto)
        if remote.everything or "everything" in document["remotes"][name]:
            document["remotes"][name]["everything"] = remote.everything
        config.remotes[name] = tomlkit.dumps(document)
    else:
        config.remotes[name] = render_remote(name, remote)
    return config.text(replace(config.settings, remotes={**config.settings.remotes, name: remote}))


def without_remote(text: str, name: str) -> str:
    config = _remotes_config(text)
    if name not in config.settings.remotes:
        raise NotFound(f"There is no remote named {name!r} in {CONFIG}.")
    del config.remotes[name]
    others = {key: remote for key, remote in config.settings.remotes.items() if key != name}
    return config.text(replace(config.settings, remotes=others))


def _rules_config(text: str) -> _Config:
    config = _Config(text)
    if len(config.rules) != len(config.settings.rule):
        raise _inline_tables()
    return config


def _remotes_config(text: str) -> _Config:
    config = _Config(text)
    if not config.settings.remotes.keys() <= config.remotes.keys():
        raise _inline_tables()
    return config


def _put_first(tables: list[_RuleTable], rule: Rule) -> list[_RuleTable]:
    patterns = list(dict.fromkeys(rule.patterns))
    joins_first = bool(tables) and replace(tables[0].rule, patterns=rule.patterns) == rule
    moved = {pattern for pattern in patterns if not pattern.startswith("!")}
    if moved and _has_exception(rule):
        joins_first = False  # Its exceptions would hold for the older patterns too.
    kept = []
    for table in tables[joins_first:]:
        remaining = [pattern for pattern in table.rule.patterns if pattern not in moved]
        if remaining != table.rule.patterns:
            if all(pattern.startswith("!") for pattern in remaining):
                continue
            table.set_patterns(remaining)
        kept.append(table)
    # The default rule is known by its content, and an exception would outrank an older pattern.
    top = tables[0] if joins_first else None
    if top and set(patterns) <= set(top.rule.patterns) and not _has_exception(top.rule):
        return [top, *kept]
    if top and top.rule != DEFAULT_RULE:
        top.set_patterns([pattern for pattern in top.rule.patterns if pattern not in patterns])
        top.set_patterns(top.rule.patterns + patterns)
        return [top, *kept]
    new = replace(rule, patterns=patterns)
    return [_RuleTable(new, render_rule(new)), *([top] if top else []), *kept]


def _has_exception(rule: Rule) -> bool:
    return any(pattern.startswith("!") for pattern in rule.patterns)


def _tables(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Each table's text and content, after those of whatever precedes the first."""
    tables, start = [], 0
    for end in [*(found.start() for found in _TABLE_START.finditer(text)), len(text)]:
        try:
            tables.append((text[start:end], tomllib.loads(text[start:end])))
        except tomllib.TOMLDecodeError:
            continue  # That bracket was inside a value of several lines.
        start = end
    return tables


def _inline_tables() -> Rejected:
    return Rejected(
        f"{CONFIG} has inline tables, which ralph-cas cannot edit. "
        "Write them as [[rule]] and [remotes.NAME] tables, or make the change by hand."
    )
