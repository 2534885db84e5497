"""Questions for git. None of them changes a repository, or takes its locks."""

import os
from collections.abc import Iterable

# git sets these for its own hooks, and they would point us at another repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def top_of(folder: str) -> str | None:
    """The top of the working tree that holds this folder, or None outside git."""
    while not os.path.lexists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def ask(folder: str, *arguments: str, given: bytes = b"") -> bytes | None:
    """What a git command prints, or None if it fails or git is not installed."""
    import subprocess

    environment = {key: value for key, value in os.environ.items() if key not in _REDIRECTIONS}
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, input=given, capture_output=True, env=environment
        )
    except OSError:
        return None
    return None if done.returncode else done.stdout


def ignored(root: str, paths: Iterable[str]) -> set[str]:
    """Those of the project's paths that git ignores, each by the repository that it lies in."""
    by_top: dict[str, dict[bytes, str]] = {}
    for path in paths:
        if top := top_of(os.path.dirname(location := f"{root}/{path}")):
            by_top.setdefault(top, {})[os.fsencode(location)] = path
    found: set[str] = set()
    for top, asked in by_top.items():
        answer = ask(top, "check-ignore", "-z", "--stdin", given=b"\0".join(asked)) or b""
        found.update(asked[each] for each in answer.split(b"\0") if each in asked)
    return found
