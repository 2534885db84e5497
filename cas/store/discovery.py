"""Finding the project that a folder belongs to. The hook loads this, so it imports little."""

import os

from ..model.errors import CasError, NotFound, Rejected
from ..tools import all_tools, project_folders, tools_in
from .layout import MANIFEST, STORE, is_project


def find_root(start: str) -> str:
    """The nearest project or tool's folder at or above `start`, else `start` itself.

    A tool's folder stays part of a project above it whose store has recorded files in it.
    """
    start = os.path.realpath(start)
    project, marked = nearest(start)
    if project and not marked and project != start:
        marked = start if workspace_projects(start) else None
    if project and not (marked and _records_nothing_in(project, marked)):
        return owner_of(project)
    return marked or start


def nearest(start: str) -> tuple[str | None, str | None]:
    """The nearest folder with a store or manifest, and the nearest tool's folder before it."""
    folder, marked = os.path.realpath(start), None
    while not is_project(folder):
        # In the home folder, such names are a tool's settings for all of its projects.
        if not marked and tools_in(folder) and folder != os.path.realpath(os.path.expanduser("~")):
            marked = folder
        if folder == (parent := os.path.dirname(folder)):
            return None, marked
        folder = parent
    return folder, marked


def _records_nothing_in(root: str, folder: str) -> bool:
    from . import history

    try:
        state = history.load(root).state
    except (CasError, OSError):
        return False  # The command goes to that store, and says what is wrong with it.
    prefix = f"{os.path.relpath(folder, root)}/"
    paths = (*state.files, *state.summary.logs, *(slot.stem for slot in state.slots.values()))
    return not any(path.startswith(prefix) for path in paths)


def workspace_projects(folder: str, project_id: str | None = None) -> list[str]:
    """The projects of the workspace whose top is `folder`, or only those with this id."""
    places = [p for p in project_folders() if os.path.isdir(f"{folder}/{p.partition('*')[0]}")]
    if not places:
        return []  # Most folders are no workspace, and the hook is then spared an import.
    import glob

    ids = "*" if project_id is None else glob.escape(project_id)
    patterns = (f"{glob.escape(folder)}/{place}/{ids}/" for place in places)
    return sorted(os.path.realpath(match) for each in patterns for match in glob.glob(each))


def find_workspace_project(project_id: str) -> str:
    """The project of that id in the nearest workspace at or above the current folder."""
    folder = os.getcwd()
    while True:
        found = workspace_projects(folder, project_id)
        if len(found) == 1:
            return found[0]
        if found:
            raise Rejected(f"{project_id} is in several workspaces; give one of {', '.join(found)}")
        if folder == os.path.dirname(folder):
            tools = " or ".join(t.title or t.name for t in all_tools() if t.project_folders)
            raise NotFound(f"{project_id} is neither a folder nor the id of a {tools} project")
        folder = os.path.dirname(folder)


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
    """Whether most recorded files are in this folder. A few could match by chance."""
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
