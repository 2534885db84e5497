"""The one-line `.git` files that tie a submodule or a worktree to its repository.

Without its pointer, a folder that comes back belongs to the repository above it, and git commands
in it work on the wrong one. A pointer is no part of history: it holds a path of this machine, and
one that came from a remote could make git run a stranger's commands. So each is remembered in the
data folder, and only ever written where there is no `.git` and git still expects it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from ..model.names import folders_above
from . import disk, files, git, home
from .layout import STORE

_NAME = "git-pointers.json"
_START = b"gitdir: "
_MOST_BYTES = 8192


def remember(root: str, left_out: Iterable[str]) -> None:
    """Call after a snapshot, with what it left out. A failure here stops nothing.

    A pointer that has gone is forgotten, unless all else in its folder went with it.
    """
    with suppress(OSError):
        known = _load(root)
        now = {path: text for path, text in known.items() if _is_emptied(root, path)}
        paths = (path for path in (*known, *left_out) if os.path.basename(path) == ".git")
        now |= {path: text for path in paths if (text := _read(f"{root}/{path}"))}
        if now != known and (folder := home.private_folder(root, create=True)):
            disk.replace(f"{folder}/{_NAME}", [msgspec.json.encode(now)], 0o600)


def can_come_back(root: str) -> dict[str, bytes]:
    """The pointers that have gone, and whose repository is still there for them."""
    with suppress(OSError):
        gone = (pair for pair in _load(root).items() if not os.path.lexists(f"{root}/{pair[0]}"))
        return {path: text for path, text in gone if _is_expected(f"{root}/{path}", text)}
    return {}


def repositories_of_gone(root: str) -> dict[str, str]:
    """For each folder whose pointer can come back, the git folder that it named."""
    pointers = can_come_back(root).items()
    return {os.path.dirname(path): _target(f"{root}/{path}", text) for path, text in pointers}


def put_back(root: str, written: Iterable[str]) -> None:
    """Give its pointer back to each folder in which these files have just been written."""
    if not (pointers := can_come_back(root)):
        return
    working = (path for path in written if not path.startswith(f"{STORE}/"))
    filled = {folder for path in working for folder in ("", *folders_above(path))}
    for path, text in pointers.items():
        if os.path.dirname(path) in filled:
            disk.replace(f"{root}/{path}", [text], 0o666)


def _load(root: str) -> dict[str, bytes]:
    folder = home.private_folder(root)
    with suppress(msgspec.DecodeError):
        if folder and (data := files.read_bytes(f"{folder}/{_NAME}")):
            return msgspec.json.decode(data, type=dict[str, bytes])
    return {}


def _read(location: str) -> bytes | None:
    status = files.status_of(location)
    if not (status and files.is_file(status) and status.st_size <= _MOST_BYTES):
        return None
    text = files.read_bytes(location) or b""
    return text if text.startswith(_START) else None


def _is_emptied(root: str, path: str) -> bool:
    folder = os.path.dirname(f"{root}/{path}")
    return not os.path.isdir(folder) or not set(os.listdir(folder)) - {STORE}


def _is_expected(location: str, text: bytes) -> bool:
    """Not so after `git worktree remove`, or once git has moved the files to another folder."""
    folder, target = os.path.dirname(location), _target(location, text)
    if os.path.realpath(folder) != folder or not os.path.isfile(f"{target}/HEAD"):
        return False
    # A worktree's repository names the pointer, and a submodule's names the folder.
    if pointer := files.read_bytes(f"{target}/gitdir"):
        named = os.path.dirname(_path(pointer))
    else:
        named = _path(git.ask("/", "config", "--file", f"{target}/config", "core.worktree") or b"")
    return not named or os.path.realpath(os.path.join(target, named)) == folder


def _target(location: str, text: bytes) -> str:
    named = _path(text.removeprefix(_START))
    return os.path.realpath(os.path.join(os.path.dirname(location), named))


def _path(line: bytes) -> str:
    return os.fsdecode(line.rstrip(b"\r\n"))
