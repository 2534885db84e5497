"""What the hook does around a tool call. Until something has changed, it loads almost nothing."""

import os

from ..store.discovery import owner_of, workspace_projects
from ..store.layout import STORE
from .stamps import is_unchanged

# The call waits meanwhile, and the next hook catches up with whatever this one leaves.
_LOCK_TIMEOUT_S = 3.0


def stores_near(folders: list[str]) -> list[str]:
    """The nearest store at or above each folder, and those of a workspace's projects below it."""
    roots: list[str] = []
    for start in dict.fromkeys(map(os.path.realpath, folders)):
        folder = start
        while not _has_store(folder) and folder != "/":
            folder = os.path.dirname(folder)
        if _has_store(folder):
            roots.append(folder)
        # An agent may start at the top of a workspace, above every project.
        roots += filter(_has_store, workspace_projects(start))
    return list(dict.fromkeys(map(owner_of, roots)))


def snapshot_if_changed(root: str) -> list[str]:
    """Take a snapshot if anything has changed. Returns what is wrong."""
    if is_unchanged(root):
        return []
    from ..store.handle import Store
    from .free_space import floor_message
    from .snapshot import capture

    store = Store(root, lambda _message: None, _LOCK_TIMEOUT_S)
    result = capture(store, unattended=True).snapshot
    problems = [f"{path} is missing; `ralph-cas repair` brings it back" for path in result.missing]
    problems += (f"{path} was rewritten; see `ralph-cas verify`" for path in result.damaged_logs)
    problems += result.failures()
    if result.config_error:
        problems.append(f"{result.config_error}; the last good config is used")
    if result.no_room:
        problems.append(floor_message(result.no_room))
    return problems


def _has_store(folder: str) -> bool:
    return os.path.isdir(f"{folder}/{STORE}")
