"""One verb over every project below a folder. A broken project hides no others."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from .logs.names import GENERATIONS
from .model.errors import CasError, NotFound
from .project import Project
from .reconcile.secrets import never_captured
from .store.layout import is_project

_Result = TypeVar("_Result")


class Outcome(Struct, Generic[_Result], frozen=True):
    project: str  # From the workspace's folder.
    result: _Result | None = None
    error: str | None = None


def projects_below(top: str) -> Iterator[str]:
    """Folders with a store, a manifest or Ralphy's log of calls."""
    for folder, children, _ in os.walk(top):
        children[:] = sorted(name for name in children if not never_captured(f"{name}/file"))
        if is_project(folder) or os.path.isfile(f"{folder}/{GENERATIONS}"):
            yield folder


def each_project(
    top: str | os.PathLike[str],
    action: Callable[[Project], _Result],
    warn: Callable[[str], None] = lambda message: None,
) -> list[Outcome[_Result]]:
    """For example, `each_project("workspace", Project.verify)`."""
    outcomes: list[Outcome[_Result]] = []
    for root in projects_below(os.fspath(top)):
        name = os.path.relpath(root, top).encode(errors="backslashreplace").decode()
        try:
            result = action(Project(root, warn=partial(_warn_about, warn, name)))
            outcomes.append(Outcome(name, result))
        except CasError as error:
            outcomes.append(Outcome(name, error=str(error)))
    if not outcomes:
        raise NotFound(f"there is no project in or below {os.path.abspath(top)}")
    return outcomes


def _warn_about(warn: Callable[[str], None], name: str, message: str) -> None:
    warn(f"{name}: {message}")
