"""Questions for git. None of them changes a repository, or takes its locks."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from ..model.errors import Failed
from . import files

# git sets these for its own hooks, and they would point us at another repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_BRANCH = "ref: refs/heads/"


class NoAnswer(Failed):
    """git is not installed, or refuses to read the repository."""


def top_of(folder: str) -> str | None:
    """The top of the working tree that holds this folder, or None outside git."""
    while not os.path.lexists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def ask(folder: str, *arguments: str, given: bytes = b"", fine: int = 0) -> bytes | None:
    """What a git command prints, or None if git is not installed or fails.

    An exit status up to `fine` is no failure.
    """
    import subprocess

    environment = {key: value for key, value in os.environ.items() if key not in _REDIRECTIONS}
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, input=given, capture_output=True, env=environment
        )
    except OSError:
        return None
    return done.stdout if 0 <= done.returncode <= fine else None


def ignored(root: str, paths: Iterable[str]) -> set[str]:
    """Those of the project's paths that git ignores, and none where git cannot tell."""
    try:
        return surely_ignored(root, paths)
    except NoAnswer:
        return set()


def surely_ignored(root: str, paths: Iterable[str]) -> set[str]:
    """Each path is judged by the repository that it lies in, and by those that hold that one."""

    @cache
    def repository_of(folder: str) -> str | None:
        # git refuses a path that leads through a symbolic link.
        return top_of(folder) if os.path.realpath(folder) == folder else None

    by_top: dict[str, dict[bytes, list[str]]] = {}
    for path in paths:
        location = f"{root}/{path}"
        while len(location) > len(root) and (top := repository_of(location.rpartition("/")[0])):
            name = os.fsencode(location[len(top) :].lstrip("/"))
            by_top.setdefault(top, {}).setdefault(name, []).append(path)
            location = top
    found: set[str] = set()
    for top, asked in by_top.items():
        # With the index, check-ignore takes quadratic time, and fails inside a submodule.
        given = b"\0".join(b"./" + name for name in asked)
        matches = _names(top, "check-ignore", "-z", "--stdin", "--no-index", given=given)
        for name in matches - _names(top, "ls-files", "-z") if matches else ():
            found.update(asked.get(name, ()))
    return found


def _names(top: str, *arguments: str, given: bytes = b"") -> set[bytes]:
    if (answer := ask(top, *arguments, given=given, fine=1)) is None:
        raise NoAnswer(f"git cannot say which files it ignores in {top}")
    return {name.removeprefix(b"./") for name in answer.split(b"\0") if name}


def head(root: str) -> tuple[str | None, str | None]:
    """The branch and the commit. Either is None where there is none, or where it cannot be read.

    This reads git's files, since running git would double the cost of a hook.
    """
    with suppress(OSError):
        if folders := folders_of(root):
            own, common = folders
            text = _text(f"{own}/HEAD")
            if not text.startswith(_BRANCH):
                return None, text or None
            ref = text.removeprefix("ref: ")
            return text.removeprefix(_BRANCH), _text(f"{common}/{ref}") or _packed(common, ref)
    return None, None


def folders_of(folder: str) -> tuple[str, str] | None:
    """The git folder of the work tree that holds `folder`, and the one that work trees share."""
    if (top := top_of(folder)) is None:
        return None
    if os.path.isfile(git := f"{top}/.git"):  # A worktree or a submodule.
        git = os.path.join(top, _pointer(git).removeprefix("gitdir: "))
    common = os.path.join(git, _pointer(f"{git}/commondir"))
    return (git, common) if os.path.isfile(f"{common}/HEAD") else None


def _packed(common: str, ref: str) -> str | None:
    rows = (line.partition(" ") for line in _text(f"{common}/packed-refs").splitlines())
    return next((commit for commit, _, name in rows if name == ref), None)


def _pointer(path: str) -> str:
    return os.fsdecode(files.read_bytes(path) or b"").strip()


def _text(path: str) -> str:
    return (files.read_bytes(path) or b"").decode(errors="replace").strip()
