"""Paths as logs and manifests spell them, made relative to the project."""

import posixpath
import re

from ...model.regex import lazy_regex
from .. import project_folders

_WORKSPACES = tuple(place.partition("/")[0] + "/" for place in project_folders())
_PLACES = "|".join(re.escape(place).replace(r"\*", "[^/]+") for place in project_folders())
_IN_WORKSPACE = lazy_regex(rf"(?:^|/)(?:{_PLACES})/([^/]+)/")
_WINDOWS = lazy_regex(r"[A-Za-z]:[\\/]|[^/]*\\[^/]*$")
_URL = lazy_regex(r"[A-Za-z][\w+.-]+://|data:")
_LONGEST = 4096


def is_outside(root: str, text: str) -> bool:
    """Whether `text` is the path of a file that is not in the project. A URL is no path."""
    is_path = 0 < len(text) <= _LONGEST and not _URL.match(text)
    return is_path and project_path(root, text) is None


def project_path(root: str, text: str) -> str | None:
    """The path inside the project at `root` (absolute) that `text` means, or None.

    The disk is not consulted. An absolute path from elsewhere is taken to mean this project if it
    runs through a workspace's project or one named like `root`, since projects get moved.
    """
    if len(text) > _LONGEST or "\0" in text or _URL.match(text):
        return None
    if _WINDOWS.match(text):
        text = re.sub("^[A-Za-z]:", "", text.replace("\\", "/"))
    path, inside = posixpath.normpath(text), root.rstrip("/") + "/"
    if path.startswith(inside):
        return path.removeprefix(inside)
    name = posixpath.basename(root)
    if named := _IN_WORKSPACE.search(path):
        # In a workspace the folder's name is the id, so another id is a neighbour's.
        neighbour = named[1] != name and _IN_WORKSPACE.search(inside)
        return None if neighbour else path[named.end() :]
    if path.startswith("/"):
        return path.partition(f"/{name}/")[2] or None
    outside = path in (".", "..") or path.startswith(("../", "~/", *_WORKSPACES))
    return None if outside else path
