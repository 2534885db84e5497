"""Which project a folder belongs to."""

import os

from ..model.errors import CasError
from .layout import is_project
from .linked import owner_of

RALPHY = "ralphy"
ML_RALPH = "ml-ralph"
RALPH_CLAUDE_CODE = "ralph-claude-code"
RALPHY_LOGS = ["/logs/generations.jsonl", "/logs/user-prompts.jsonl", "/logs/user-assets.jsonl"]
_MARKERS = {
    RALPHY: RALPHY_LOGS,
    ML_RALPH: ["/.ml-ralph/"],
    RALPH_CLAUDE_CODE: ["/.ralphrc", "/.ralph/PROMPT.md"],
}


def tools_in(folder: str) -> list[str]:
    """The tools that have left their marks in this very folder."""
    return [
        tool
        for tool, marks in _MARKERS.items()
        if any((os.path.isdir if m[-1] == "/" else os.path.isfile)(f"{folder}{m}") for m in marks)
    ]


def find_root(start: str) -> str:
    """The nearest project or tool's folder at or above `start`, else `start` itself.

    A tool's folder stays part of a project above it whose store has recorded files in it.
    """
    start = os.path.realpath(start)
    project, marked = nearest(start)
    if project and not marked and project != start:
        from .workspace import ralphy_projects

        marked = start if ralphy_projects(start) else None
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
