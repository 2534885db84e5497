"""Where git's HEAD is, read from its files, since running git would double the cost of a hook."""

import os
from contextlib import suppress

from . import files

_BRANCH = "ref: refs/heads/"


def git_head(root: str) -> tuple[str | None, str | None]:
    """The branch and the commit. Either is None where there is none, or where it cannot be read."""
    with suppress(OSError):
        if folders := git_folders(root):
            own, common = folders
            head = _text(f"{own}/HEAD")
            if not head.startswith(_BRANCH):
                return None, head or None
            ref = head.removeprefix("ref: ")
            return head.removeprefix(_BRANCH), _text(f"{common}/{ref}") or _packed(common, ref)
    return None, None


def git_folders(folder: str) -> tuple[str, str] | None:
    """The git folder of the work tree that holds `folder`, and the one that work trees share."""
    while not os.path.exists(git := f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    if os.path.isfile(git):  # A worktree or a submodule.
        git = os.path.join(folder, _pointer(git).removeprefix("gitdir: "))
    common = os.path.join(git, _pointer(f"{git}/commondir"))
    return (git, common) if os.path.isfile(f"{common}/HEAD") else None


def _packed(common: str, ref: str) -> str | None:
    rows = (line.partition(" ") for line in _text(f"{common}/packed-refs").splitlines())
    return next((commit for commit, _, name in rows if name == ref), None)


def _pointer(path: str) -> str:
    return os.fsdecode(files.read_bytes(path) or b"").strip()


def _text(path: str) -> str:
    return (files.read_bytes(path) or b"").decode(errors="replace").strip()
