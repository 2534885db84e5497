"""The fixed files that keep git out of the store, and `git clean -fdx` out of the vault."""

import os
from contextlib import suppress

from . import disk, files, git
from .layout import STORE, Layout
from .staging import Staging

# git clean spares a folder that looks like another repository.
_HEAD = b"ref: refs/heads/main\n"


def faults(root: str) -> list[str]:
    """The files that are missing or wrong, from the project's root."""
    layout = Layout(root)
    wrong = (path for path, text in _files(layout).items() if files.read_bytes(path) != text)
    return [layout.relative(path) for path in wrong]


def is_built(root: str) -> bool:
    return all(map(os.path.exists, _files(Layout(root))))


def _files(layout: Layout) -> dict[str, bytes]:
    return {f"{layout.store}/.gitignore": b"*\n", f"{layout.vault}/.git/HEAD": _HEAD}


def build(root: str, staging: Staging) -> None:
    layout = Layout(root)
    for name in ("objects", "refs"):
        disk.make_folders(f"{layout.vault}/.git/{name}")
    for path in map(layout.path, faults(root)):
        disk.replace(path, [_files(layout)[path]], via=staging.new_path())
    # Even if all was there: a killed writer may have made it, and not synced.
    disk.sync_many([f"{layout.vault}/.git", layout.vault, layout.store])
    # git clean removes our .gitignore, and `git add -A` would then stumble on the vault.
    # Someone else's repository may be closed to us; our own .gitignore still holds.
    with suppress(PermissionError):
        hide_from_git(root, f"{STORE}/")


def hide_from_git(root: str, pattern: str) -> None:
    """Have git ignore a pattern, by the list that is itself in no commit."""
    if (found := git.folders_of(root)) is None:
        return
    _, common = found
    path, line = os.path.realpath(f"{common}/info/exclude"), pattern.encode()
    listed = files.read_bytes(path) or b""
    if line not in listed.splitlines():
        disk.make_folders(os.path.dirname(path))
        ending = b"\n" if listed and not listed.endswith(b"\n") else b""
        disk.append(path, [ending + line + b"\n"])
