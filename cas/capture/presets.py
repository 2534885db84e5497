"""The rules that `adopt` writes into a config, and adding those of a tool that comes later."""

import os
from dataclasses import replace

from ..model.records import Configured
from ..model.settings import Rule, Settings
from ..store import config, files, git
from ..store.layout import MANIFEST
from ..tools import Tool, all_tools


def detect(root: str, among: list[Tool] | None = None, *, by_manifest: bool = True) -> list[str]:
    """The names of the tools that work in this folder. A plain folder of assets has none."""
    location = f"{root}/{MANIFEST}"
    manifest = files.read_bytes(location) if by_manifest and os.path.isfile(location) else None
    return [
        tool.name
        for tool in (all_tools() if among is None else among)
        if tool.has_marked(root) or (manifest and tool.wrote_manifest(manifest))
    ]


def newcomers(root: str, settings: Settings, *, by_manifest: bool = True) -> list[str]:
    """The tools whose files have appeared since `adopt`. A config knows a tool by its logs."""
    if not settings.store.keep_everything:
        return []
    present = {pattern for rule in settings.rule for pattern in rule.patterns}

    def is_known(tool: Tool) -> bool:
        rules = [rule for rule in tool.rules() if rule.treat == "log"] or tool.rules()
        return not rules or any(present.intersection(rule.patterns) for rule in rules)

    return detect(
        root, [tool for tool in all_tools() if not is_known(tool)], by_manifest=by_manifest
    )


def preset_rules(root: str, names: list[str]) -> list[Rule]:
    """The rules for these tools, first match first. They hold for files that come later, too."""
    tools = [tool for tool in all_tools() if tool.name in names]
    tools.sort(key=lambda tool: tool.keeps_everything)
    rules = [rule for tool in tools for rule in tool.rules()]
    if not tools or (not tools[-1].keeps_everything and os.path.isdir(f"{root}/assets")):
        rules.append(config.DEFAULT_RULE)
    return rules


def adopted_config(root: str, current: Configured | None, tools: list[str]) -> Configured:
    """The config with these tools' rules in it, and with everything else kept too."""
    presets = preset_rules(root, tools)
    if current is None or current.text in map(config.render, _DEFAULTS):
        # There is nothing of the user's to keep, so no TOML to parse or validate.
        rules = [*(rule for rule in presets if rule != config.DEFAULT_RULE), config.DEFAULT_RULE]
        store = replace(
            config.DEFAULT.store, keep_everything=True, max_history_gb=config.ADOPTED_BUDGET_GB
        )
        settings = Settings(store, _for_assets(root, rules))
        return Configured(config.render(settings), settings)
    from ..reconcile.precedence import with_presets

    # `with_presets` knows where the default rule belongs, so the media rule goes in as that.
    own = [config.DEFAULT_RULE if r == config.MEDIA_RULE else r for r in current.settings.rule]
    rules = _for_assets(root, with_presets(own, presets))
    if rules == current.settings.rule and current.settings.store.keep_everything:
        return current  # Editing and parsing it would load two slow libraries for nothing.
    from ..store.config_edit import keeping_everything, with_only_rules

    text = keeping_everything(with_only_rules(current.text, rules))
    return Configured(text, config.parse(text.encode()))


_DEFAULTS = (config.DEFAULT, config.DEFAULT_IN_GIT)


def _for_assets(root: str, rules: list[Rule]) -> list[Rule]:
    """The default rule makes slots only of media, and in a git repository not at all."""
    if git.top_of(root):
        return [rule for rule in rules if rule != config.DEFAULT_RULE]
    return [config.MEDIA_RULE if rule == config.DEFAULT_RULE else rule for rule in rules]
