"""The fixed files that keep git out of the store, and `git clean -fdx` out of the vault."""

import os
from contextlib import suppress

from . import disk, files
from .layout import STORE, VAULT
from .staging import Staging

# git clean spares a folder that looks like another repository.
FILES = {f"{STORE}/.gitignore": b"*\n", f"{VAULT}/.git/HEAD": b"ref: refs/heads/main\n"}
_FOLDERS = (f"{VAULT}/.git/objects", f"{VAULT}/.git/refs")
_EXCLUDE_LINE = f"{STORE}/".encode()


def faults(root: str) -> list[str]:
    return [path for path, text in FILES.items() if files.read_bytes(f"{root}/{path}") != text]


def build(root: str, staging: Staging) -> None:
    for path in _FOLDERS:
        disk.make_folders(f"{root}/{path}")
    for path in faults(root):
        disk.replace(f"{root}/{path}", [FILES[path]], via=staging.new_path())
    # Even if all was there: a killed writer may have made it, and not synced.
    disk.sync_many([f"{root}/{path}" for path in (f"{VAULT}/.git", VAULT, STORE)])
    # Someone else's repository may be closed to us; our own .gitignore still holds.
    with suppress(PermissionError):
        _exclude(root)


def _exclude(root: str) -> None:
    """git clean removes our .gitignore, and `git add -A` would then stumble on the vault."""
    if (git := _git_folder(root)) is None:
        return
    path = f"{git}/info/exclude"
    listed = files.read_bytes(path) or b""
    if _EXCLUDE_LINE not in listed.splitlines():
        disk.make_folders(f"{git}/info")
        ending = b"\n" if listed and not listed.endswith(b"\n") else b""
        disk.append(path, [ending + _EXCLUDE_LINE + b"\n"])


def _git_folder(folder: str) -> str | None:
    while not os.path.exists(git := f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    if os.path.isfile(git):  # A worktree or a submodule.
        git = os.path.join(folder, _pointer(git).removeprefix("gitdir: "))
        git = os.path.join(git, _pointer(f"{git}/commondir"))
    return git if os.path.isfile(f"{git}/HEAD") else None


def _pointer(path: str) -> str:
    return os.fsdecode(files.read_bytes(path) or b"").strip()
