"""A content-addressed artifact store for projects that agents work in."""

from __future__ import annotations

import os

from .model.errors import CasError, Damaged, Failed, LockTimeout, NotFound, Rejected, Unfinished

TYPE_CHECKING = False  # Importing typing would cost the hook a tenth of its time.
if TYPE_CHECKING:
    from .project import Project
    from .store.protected import Protected

__version__ = "0.2.0"
__all__ = [
    "CasError",
    "Damaged",
    "Failed",
    "LockTimeout",
    "NotFound",
    "Project",
    "Rejected",
    "Unfinished",
    "forget",
    "open",
    "projects",
]


def open(folder: str | os.PathLike[str] = ".", *, lock_timeout_s: float | None = None) -> Project:
    """The project at `folder` or the nearest one above it. The first write creates the store."""
    from .project import Project
    from .store.discovery import find_root

    return Project(find_root(os.fspath(folder)), lock_timeout_s=lock_timeout_s)


def projects(near: str | os.PathLike[str] = ".") -> list[Protected]:
    """The projects that this user has protected, with any that are sheltered on `near`'s disk."""
    from .project import _public
    from .store import protected

    return _public(protected.projects)(os.fspath(near))


def forget(path: str | os.PathLike[str]) -> list[Protected]:
    """Drop the shelter and private content of the project that is, or was, at `path`."""
    from .project import _public
    from .store import protected

    return _public(protected.forget)(os.fspath(path))


def __getattr__(name: str) -> object:
    if name == "Project":
        from .project import Project

        return Project
    raise AttributeError(name)
