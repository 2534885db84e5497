"""Starting to keep a project that exists already, with the rules for the tools that work in it."""

import os

from msgspec import Struct

from ..model import operations
from ..model.errors import Rejected
from ..model.records import Configured
from ..model.settings import Owner, Rule, Settings
from ..model.state import State
from ..model.text import counted
from ..reconcile import config_file
from ..reconcile.manifest_file import ManifestFile, check_parses
from ..reconcile.precedence import with_presets
from ..reconcile.writer import Writer
from ..store import config, files
from ..store.handle import Progress, Store
from ..store.layout import MANIFEST, STORE
from ..tools import all_tools
from .free_space import check_free_space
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
    tools = detect(root)
    state, _ = look_ahead(root)
    check_parses(manifest := ManifestFile(root, state), state)
    has_files = os.path.isdir(store.path("assets")) or manifest.head
    if not (tools or has_files or state.summary.started):
        *others, last = (tool.title or tool.name for tool in all_tools() if tool.markers)
        raise Rejected(
            f"{root} has no assets/ and is no project of {', '.join(others)} or {last}; "
            "name what to keep with `ralph-cas track PATTERN`"
        )
    rules = preset_rules(root, tools)
    settings = _with_presets(
        config_file.edited(root, state) or state.summary.config, rules
    ).settings
    scanned = scan(root, state, settings, explain=True)
    planned = [
        Planned(path, treat, rule.owner if rule and treat == "tracked" else None, status.st_size)
        for treat, group in (
            ("slot", scanned.slots),
            ("tracked", scanned.tracked),
            ("log", scanned.logs),
        )
        for path, status in group.items()
        for rule in [scanned.rules.classify(path) if treat == "tracked" else None]
    ]
    stored = {*recorded_digests(state), *state.summary.logs}
    needed = sum(each.size for each in planned if each.path not in stored)
    if dry_run:
        return Adoption(tools, planned, scanned.skipped, needed, None)
    check_free_space(root, needed)
    with (
        Writer(store, creates=True, mends=True) as writer,
        writer.transaction(operations.ADOPT) as txn,
    ):
        config_file.change_to(txn, _with_presets(config_file.in_force(txn), rules))
    result = snapshot(store, op=operations.ADOPT, progress=progress)
    return Adoption(tools, planned, sorted({*scanned.skipped, *result.skipped}), needed, result)


def detect(root: str) -> list[str]:
    """The names of the tools that work in this folder. A plain folder of assets has none."""
    location = f"{root}/{MANIFEST}"
    manifest = files.read_bytes(location) if os.path.isfile(location) else None
    return [
        tool.name
        for tool in all_tools()
        if tool.has_marked(root) or (manifest and tool.wrote_manifest(manifest))
    ]


def preset_rules(root: str, names: list[str]) -> list[Rule]:
    """The rules for these tools, first match first. They hold for files that come later, too."""
    tools = [tool for tool in all_tools() if tool.name in names]
    tools.sort(key=lambda tool: tool.keeps_everything)
    rules = [rule for tool in tools for rule in tool.rules()]
    if not tools or (not tools[-1].keeps_everything and os.path.isdir(f"{root}/assets")):
        rules.append(config.DEFAULT_RULE)
    return rules


def _with_presets(current: Configured | None, rules: list[Rule]) -> Configured:
    if current is None or current.text == config.render(config.DEFAULT):
        # There is nothing of the user's to keep, so no TOML to parse or validate.
        added = [rule for rule in rules if rule != config.DEFAULT_RULE]
        settings = Settings(config.DEFAULT.store, [*added, config.DEFAULT_RULE])
        return Configured(config.render(settings), settings)
    from ..store.config_edit import with_only_rules

    text = with_only_rules(current.text, with_presets(current.settings.rule, rules))
    return Configured(text, config.parse(text.encode()))


def adopt_if_new(store: Store) -> None:
    """Start a store where there never was one. One that was lost is not replaced unasked."""
    if not (os.path.isdir(store.path(STORE)) or ManifestFile(store.root, State()).head):
        count = len(adopt(store).files)
        store.warn(f"there was no store in {store.root}; adopted {counted(count, 'file')}")
