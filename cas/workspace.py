"""Running one action on every project below a folder. One that fails does not stop the rest."""

import os
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from .logs.names import GENERATIONS
from .model.errors import CasError, NotFound
from .project import Project
from .reconcile.secrets import never_captured
from .store.discovery import linked_parent, owner_of
from .store.layout import is_project

_Result = TypeVar("_Result")


class Outcome(Struct, Generic[_Result], frozen=True):
    project: str  # Its path, relative to the workspace's folder.
    result: _Result | None = None
    error: str | None = None


def projects_below(top: str, on_error: Callable[[OSError], None] | None = None) -> list[str]:
    """Folders with a store, a manifest or Ralphy's log of calls. Each store is there once."""
    found = []
    for folder, children, _ in os.walk(top, onerror=on_error):
        children[:] = sorted(name for name in children if not never_captured(f"{name}/file"))
        is_one = is_project(folder) or os.path.isfile(f"{folder}/{GENERATIONS}")
        if is_one and owner_of(folder) == folder:
            found.append(folder)
    # A folder that only holds the linked store of another project is not a project itself.
    store_holders = set(filter(None, map(linked_parent, found)))
    return [folder for folder in found if os.path.realpath(folder) not in store_holders]


def each_project(
    top: str | os.PathLike[str],
    action: Callable[[Project], _Result],
    warn: Callable[[str], None] = lambda message: None,
) -> list[Outcome[_Result]]:
    """For example, `each_project("workspace", Project.verify)`."""
    outcomes: list[Outcome[_Result]] = []
    top = os.path.realpath(top)  # The action, or another thread, may change the current folder.

    def name_of(folder: str) -> str:
        return os.path.relpath(folder, top).encode(errors="backslashreplace").decode()

    def unlisted(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            cause = f"cannot be listed: {error.strerror}"
            outcomes.append(Outcome(name_of(error.filename), error=cause))

    for root in projects_below(top, unlisted):
        name = name_of(root)
        try:
            result = action(Project(root, warn=partial(_warn_about, warn, name)))
            outcomes.append(Outcome(name, result))
        except CasError as error:
            outcomes.append(Outcome(name, error=str(error)))
    if not outcomes:
        raise NotFound(f"there is no project in or below {top}")
    return outcomes


def _warn_about(warn: Callable[[str], None], name: str, message: str) -> None:
    warn(f"{name}: {message}")
