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
from ..store.discovery import workspace_projects
from ..store.handle import Store
from ..tools import claude_code, has_workspace_files
from ..tools.claude_code import PERSONAL, SHARED
from .adopt import adopt_if_new

_OURS = re.compile(r"(?:(?:'[^']*/|\S*/)?ralph-cas'?|(?:'[^']*'|\S+) -P -m ralph_cas_cli) hook")

Settings = dict[str, Any]


class SettingsFile(Struct, frozen=True):
    path: str
    changed: bool


def install(store: Store, *, shared: bool = False) -> SettingsFile:
    path = SHARED if shared else PERSONAL

    def add(settings: Settings) -> None:
        if has_workspace_files(store.root) or not workspace_projects(store.root):
            adopt_if_new(store)
        claude_code.add_hook(settings, _command(shared), _OURS.fullmatch)

    return _edit(store, path, add)


def uninstall(store: Store) -> list[SettingsFile]:
    paths = [path for path in (PERSONAL, SHARED) if os.path.exists(store.path(path))]
    for path in paths:  # Refuse before either is changed.
        _parse(path, files.read_bytes(store.path(path)) or b"")
    return [_edit(store, path, _remove) for path in paths]


def _command(shared: bool) -> str:
    """The hook's command. In personal settings it has a full path, as PATH may lack ours."""
    if shared:
        return "ralph-cas hook"
    script = os.path.join(os.path.dirname(sys.executable), "ralph-cas")
    # -P keeps the project's own modules from being imported in place of ours.
    as_module = [sys.executable, "-P", "-m", "ralph_cas_cli"]
    return shlex.join([*([script] if os.access(script, os.X_OK) else as_module), "hook"])


def _remove(settings: Settings) -> None:
    claude_code.remove_hook(settings, _OURS.fullmatch)


def _edit(store: Store, path: str, change: Callable[[Settings], None]) -> SettingsFile:
    """Change a settings file, and refuse one that cannot be written back faithfully.

    The old file is not stored, because it may hold keys.
    """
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
    if mistake := claude_code.mistake_in(settings):
        raise Rejected(f"{path}: {mistake}; the file was left as it is")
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
