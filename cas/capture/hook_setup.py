"""Adding the hook to Claude Code's settings and taking it out, with all else left as it is."""

import json
import os
import re
import shlex
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from msgspec import Struct

from ..model.errors import CasError, Rejected
from ..store import disk, files, git, home, scaffold
from ..store.discovery import workspace_projects
from ..store.handle import Store
from ..tools import claude_code, has_workspace_files
from ..tools.claude_code import PERSONAL, SHARED

_OURS = re.compile(
    r"(?:(?:'[^']*/|\S*/)?ralph-cas'?|(?:'[^']*'|\S+) -P -m ralph_cas_cli) hook(?: --user)?"
)
# This file, in the project's private folder, says that the personal settings should have the hook.
_EXPECTED = "personal-hook"
_INSTALL = "`ralph-cas hooks install`"

_Json = dict[str, Any]


class SettingsFile(Struct, frozen=True):
    path: str
    changed: bool


def install(store: Store, *, shared: bool = False, user: bool = False) -> SettingsFile:
    from .adopt import adopt_if_new

    if shared and user:
        raise Rejected("give --shared or --user, and not both")
    if user:
        return _add(store, claude_code.user_settings(), f"{program()} hook --user")
    path = SHARED if shared else PERSONAL
    _read(store, path)  # Refuse before the project is adopted.
    _check_not_led_outside(store, path)

    @cache
    def add_once() -> SettingsFile:
        return _add(store, path, "ralph-cas hook") if shared else _add_to_personal(store)

    if has_workspace_files(store.root) or not workspace_projects(store.root):
        # As a part of the adoption, the settings file is not something that an undo removes.
        adopt_if_new(store, before_snapshot=add_once)
    return add_once()


def uninstall(store: Store, *, user: bool = False) -> list[SettingsFile]:
    named = [claude_code.user_settings()] if user else [PERSONAL, SHARED]
    paths = [path for path in named if os.path.exists(_location(store, path))]
    for path in paths:  # Refuse before either is changed.
        _read(store, path)
    if not user and (expected := _expectation(store)):
        disk.remove(expected)
    return [_edit(store, path, _remove) for path in paths]


def hook_state(store: Store) -> tuple[str, str | None]:
    """Where the hook is installed, and a warning if it has stopped protecting the project."""
    installed: dict[str, list[str | None]] = {}
    switches = []
    for path in (PERSONAL, SHARED, claude_code.user_settings()):  # The first overrides the rest.
        with suppress(CasError, OSError):
            settings = _read(store, path)
            if any(commands := claude_code.our_commands(settings, _OURS.fullmatch)):
                installed[path] = commands
            if "disableAllHooks" in settings:
                switches.append((path, settings["disableAllHooks"]))
    if not installed:
        if _expectation(store):
            return "gone", (
                f"the hook is gone from {PERSONAL}, so Claude Code's calls are not recorded; "
                f"{_INSTALL} brings it back, and `ralph-cas hooks uninstall` ends this warning"
            )
        return f"not installed; {_INSTALL} adds them to Claude Code", None
    text = f"installed in {' and '.join(installed)}"
    if not any(map(all, installed.values())):
        text += f", but not for every event; {_INSTALL} brings them up to date"
    if switches and switches[0][1]:
        return text, f"disableAllHooks in {switches[0][0]} keeps the hook from running"
    programs = {shlex.split(each)[0] for found in installed.values() for each in found if each}
    if all(os.path.isabs(each) and not os.access(each, os.X_OK) for each in programs):
        return text, f"the hook runs {min(programs)}, which is gone; {_INSTALL} mends that"
    return text, None


def keep_installed(store: Store, *, after_call: bool) -> bool:
    """Put the hook back if a tool call has deleted the personal settings, and say if it did."""
    if os.path.lexists(store.path(PERSONAL)):
        with suppress(Rejected):
            # It may have been installed by 0.1.0, or have come with a copy of the project.
            if any(claude_code.our_commands(_read(store, PERSONAL), _OURS.fullmatch)):
                _expect(store)
        return False
    return bool(after_call and _expectation(store) and _add_to_personal(store).changed)


def program() -> str:
    """This installation's command with its full path, since PATH may lack it."""
    script = os.path.join(os.path.dirname(sys.executable), "ralph-cas")
    # -P keeps the project's own modules from being imported in place of ours.
    as_module = [sys.executable, "-P", "-m", "ralph_cas_cli"]
    return shlex.join([script] if os.access(script, os.X_OK) else as_module)


def _add(store: Store, path: str, command: str) -> SettingsFile:
    return _edit(store, path, lambda found: claude_code.add_hook(found, command, _OURS.fullmatch))


def _add_to_personal(store: Store) -> SettingsFile:
    _check_not_led_outside(store, PERSONAL)
    if not git.ignored(store.root, [PERSONAL]):
        scaffold.hide_from_git(store.root, f"**/{PERSONAL}")
    done = _add(store, PERSONAL, f"{program()} hook")
    _expect(store)
    return done


def _check_not_led_outside(store: Store, path: str) -> None:
    """The user's own link to shared settings is followed, but not one that a pull may have made."""
    if os.path.realpath(store.path(path)).startswith(f"{store.root}/"):
        return
    from ..model.steps import present
    from ..reconcile.rules import Rules
    from .snapshot import look_ahead

    state, settings = look_ahead(store.root)
    for link in (os.path.dirname(path), path) if settings.remotes else ():
        if present(state.files.get(link)) and not Rules(settings).ignores(link):
            raise Rejected(
                f"{link} leaves the project, by a symlink that may have come from a remote; "
                f"if it is your own, add /{link} to an ignore rule of the config first"
            )


def _expectation(store: Store) -> str | None:
    folder = home.private_folder(store.root)
    return path if folder and os.path.exists(path := f"{folder}/{_EXPECTED}") else None


def _expect(store: Store) -> None:
    if not _expectation(store) and (folder := home.private_folder(store.root, create=True)):
        disk.replace(f"{folder}/{_EXPECTED}", [], 0o600)


def _remove(settings: _Json) -> None:
    claude_code.remove_hook(settings, _OURS.fullmatch)


def _location(store: Store, path: str) -> str:
    """Where a settings file really is, so that a symlink to it stays one."""
    return os.path.realpath(os.path.join(store.root, path))


def _read(store: Store, path: str) -> _Json:
    return _parse(path, files.read_bytes(_location(store, path)) or b"")


def _edit(store: Store, path: str, change: Callable[[_Json], None]) -> SettingsFile:
    """Change a settings file, and refuse one that cannot be written back faithfully."""
    location = _location(store, path)
    status = files.status_of(location)
    data = files.read_bytes(location) or b""
    settings = _parse(path, data)
    change(settings)
    if settings == _parse(path, data):
        return SettingsFile(path, False)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    if not files.same_content(status, files.status_of(location)):
        raise files.Changing(path)
    # A lone surrogate goes back to the escape that it came from.
    _write(location, text.encode(errors="backslashreplace"))
    return SettingsFile(path, True)


def _write(location: str, data: bytes) -> None:
    status = files.status_of(location)
    disk.sync_many(disk.make_folders(os.path.dirname(location)))
    mode = stat.S_IMODE(status.st_mode) if status else 0o666
    disk.replace(location, [data], mode)
    if status:
        disk.set_mode(location, mode)


def _parse(path: str, data: bytes) -> _Json:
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


def _unique(pairs: list[tuple[str, Any]]) -> _Json:
    found: _Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key} occurs twice")
        found[key] = value
    return found


def _exact(text: str) -> float:
    if Decimal(repr(number := float(text))) != Decimal(text):
        raise ValueError("a number has too many digits to be written back")
    return number
