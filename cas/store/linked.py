"""Whose store a `.ralph-cas` is, where that name is a symbolic link."""

import os

from .layout import MANIFEST, STORE


def owner_of(folder: str) -> str:
    """The project for a folder: itself, unless its store is a link to another project's.

    A second worktree borrows the store in that way, and its files must not be taken for the
    project's. A store that was only moved to another disk has no project around it there.
    """
    parent = linked_parent(folder)
    return parent if parent and _is_the_project(parent, folder) else folder


def linked_parent(folder: str) -> str | None:
    """The other folder that holds this one's store as its own `.ralph-cas`, if there is one."""
    if not os.path.islink(link := f"{folder}/{STORE}"):
        return None
    parent, name = os.path.split(os.path.realpath(link))
    return parent if name == STORE and os.path.isdir(link) else None


def _is_the_project(parent: str, borrower: str) -> bool:
    is_worktree = os.path.isfile(f"{borrower}/.git") and os.path.isdir(f"{parent}/.git")
    return is_worktree or os.path.isfile(f"{parent}/{MANIFEST}") or _has_most_files(parent)


def _has_most_files(root: str) -> bool:
    """A few files of the right names and sizes may be chance, but most of them are not."""
    from ..model.errors import CasError
    from . import history

    try:
        state = history.load(root).state
    except (CasError, OSError):
        return False  # The command says what is wrong with the store.
    sizes = {path: kept.current.size for path, kept in state.files.items() if not kept.deleted}
    sizes.update((slot.path, slot.current.size) for slot in state.slots.values())
    sizes.update((path, log.length) for path, log in state.summary.logs.items())
    there = [path for path in sizes if os.path.isfile(f"{root}/{path}")]
    is_unchanged = (os.path.getsize(f"{root}/{path}") == sizes[path] for path in there)
    started = state.summary.started
    was_started_here = started and started.name == os.path.basename(root)
    return 2 * len(there) > len(sizes) and bool(was_started_here or any(is_unchanged))
