"""Adding the hook to Claude Code's settings and taking it out, with all else left as it is."""

import json
import os
import re
import shlex
import stat
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from msgspec import Struct

from ..model.errors import Rejected
from ..store import disk, files
from ..store.handle import Store
from ..store.workspace import ralphy_projects
from .adopt import adopt_if_new

PERSONAL = ".claude/settings.local.json"
SHARED = ".claude/settings.json"
_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_WRITING_TOOLS = "Bash|Write|Edit|MultiEdit|NotebookEdit|mcp__.*"
# A hook that is killed while it copies a large file would start again at every call.
_TIMEOUT_S = 300
_OURS = re.compile(r"(?:(?:'[^']*/|\S*/)?ralph-cas'?|(?:'[^']*'|\S+) -P -m ralph_cas_cli) hook")

Settings = dict[str, Any]


class SettingsFile(Struct, frozen=True):
    path: str
    changed: bool


def install(store: Store, *, shared: bool = False) -> SettingsFile:
    path = SHARED if shared else PERSONAL
    hook = {"type": "command", "command": _command(shared), "timeout": _TIMEOUT_S}

    def add(settings: Settings) -> None:
        if not ralphy_projects(store.root):
            adopt_if_new(store)
        for event in _EVENTS:
            groups = settings.setdefault("hooks", {}).setdefault(event, [])
            present = [each for group in groups for each in _hooks_of(group) if _is_ours(each)]
            for each in present:
                each["command"] = hook["command"]
            if not present:
                groups.append({"matcher": _WRITING_TOOLS, "hooks": [hook]})

    return _edit(store, path, add)


def uninstall(store: Store) -> list[SettingsFile]:
    paths = [path for path in (PERSONAL, SHARED) if os.path.exists(store.path(path))]
    for path in paths:  # Refuse before either is changed.
        _parse(path, files.read_bytes(store.path(path)) or b"")
    return [_edit(store, path, _remove) for path in paths]


def _command(shared: bool) -> str:
    """A personal file names this installation, which need not be on the agent's PATH."""
    if shared:
        return "ralph-cas hook"
    script = os.path.join(os.path.dirname(sys.executable), "ralph-cas")
    # -P keeps the project's own modules from being imported in place of ours.
    as_module = [sys.executable, "-P", "-m", "ralph_cas_cli"]
    return shlex.join([*([script] if os.access(script, os.X_OK) else as_module), "hook"])


def _remove(settings: Settings) -> None:
    """Only what our going leaves empty goes with us."""
    events = settings.get("hooks", {})
    for event, groups in list(events.items()):
        for group in list(groups) if isinstance(groups, list) else ():
            if any(map(_is_ours, _hooks_of(group))):
                group["hooks"] = [each for each in group["hooks"] if not _is_ours(each)]
                if not group["hooks"]:
                    groups.remove(group)
                if not groups:
                    del events[event]
                if not events:
                    del settings["hooks"]


def _hooks_of(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OURS.fullmatch(str(hook.get("command"))))


def _edit(store: Store, path: str, change: Callable[[Settings], None]) -> SettingsFile:
    """The old file is not stored, as it may hold keys; what cannot be written back is refused."""
    location = os.path.realpath(store.path(path))  # A symlink stays one.
    status = files.status_of(location)
    data = files.read_bytes(location) or b""
    settings = _parse(path, data)
    change(settings)
    if settings == _parse(path, data):
        return SettingsFile(path, False)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    if not files.same_content(status, files.status_of(location)):
        raise files.Changing(path)
    disk.sync_many(disk.make_folders(os.path.dirname(location)))
    mode = stat.S_IMODE(status.st_mode) if status else 0o666
    # A lone surrogate goes back to the escape that it came from.
    disk.replace(location, [text.encode(errors="backslashreplace")], mode)
    if status:
        disk.set_mode(location, mode)
    return SettingsFile(path, True)


def _parse(path: str, data: bytes) -> Settings:
    try:
        text = data.decode("utf-8-sig").strip() or "{}"
        settings = json.loads(text, object_pairs_hook=_unique, parse_float=_exact)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"{path} cannot be read as JSON ({error}); it was left as it is") from None
    if not isinstance(settings, dict):
        raise Rejected(f"{path} is not a JSON object; it was left as it is")
    events = settings.get("hooks", {})
    if not isinstance(events, dict):
        raise Rejected(f"{path}: hooks is not an object; the file was left as it is")
    for event in _EVENTS:
        if not isinstance(events.get(event, []), list):
            raise Rejected(f"{path}: hooks.{event} is not a list; the file was left as it is")
    return settings


def _unique(pairs: list[tuple[str, Any]]) -> Settings:
    found: Settings = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key} occurs twice")
        found[key] = value
    return found


def _exact(text: str) -> float:
    if Decimal(repr(number := float(text))) != Decimal(text):
        raise ValueError("a number has too many digits to be written back")
    return number
