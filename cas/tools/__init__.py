"""What is known of the tools that ralph-cas works beside.

Each module in this folder describes one tool in a `TOOL`, and the rest of the code asks only these
descriptions. To support another tool, add one module. The hook loads them all at every call, so
they import nothing slow: rules, schemas and the readers in `formats/` are behind functions.
"""

from __future__ import annotations

import os
from functools import cache

TYPE_CHECKING = False  # Importing typing would cost the hook a tenth of its time.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..model.settings import Rule
    from .formats.field_types import Schemas


class ToolLog:
    """A JSON Lines log that a tool keeps."""

    def __init__(
        self,
        path: str,
        *names: str,
        type: str | None = None,
        schemas: Callable[[], Schemas] | None = None,
        file_key: str | None = None,
        made_by: str | None = None,
    ) -> None:
        self.path = path
        self.names = names  # What users may call it. The first is the one that is shown.
        self.type = type  # The type of all its entries. Without one, each entry has a `type` field.
        self.schemas = schemas  # Loads the schemas of the entries that `log` may append.
        self.file_key = file_key  # A field that names a file, which snapshots then keep.
        self.made_by = made_by  # The command that must have made the log's folder beforehand.


class Tool:
    """A subclass describes one tool, and leaves out whatever does not apply to it."""

    name: str
    title: str | None = None  # Its name in a sentence, where that differs.
    rank = 100  # Tools and their logs are listed by rank, and then by name.
    # Paths that show that the tool works in a folder. A path that ends in / must be a folder.
    markers: Sequence[str] = ()
    # Globs for the folders that hold its projects, from the top of a workspace.
    project_folders: Sequence[str] = ()
    # Files in which it keeps a whole workspace's state, so that the top needs a store too.
    workspace_files: Sequence[str] = ()
    logs: Sequence[ToolLog] = ()
    # Whether its rules end with one for every file, so that other tools' rules must come first.
    keeps_everything = False
    # A word in the names of data that is stored only where the user asks for it by name.
    held_out: str | None = None
    # How the names of its secret files start, in lower case.
    secret_prefixes: Sequence[str] = ()
    # Whole names of its secret files, as NAME or FOLDER/NAME.
    secret_files: Sequence[str] = ()
    # A file of NAME=VALUE lines that is kept but may hold keys, so it is not shown or pushed.
    settings_file: str | None = None
    # Files that only show its progress. It writes them anew, so leaving them out risks nothing.
    status_files: Sequence[str] = ()
    # The name of the files in which it lists its tasks.
    task_file: str | None = None

    def rules(self) -> list[Rule]:
        """The rules that `adopt` writes into the config, first match first."""
        return []

    def wrote_manifest(self, data: bytes) -> bool:
        """Whether a manifest is this tool's, which counts as one of its markers."""
        return False

    def dropped_tasks(self, texts: Sequence[str], settings: str) -> list[str]:
        """The open tasks that vanished as a task file went through these texts."""
        return []

    def has_marked(self, folder: str) -> bool:
        return any(
            (os.path.isdir if marker.endswith("/") else os.path.isfile)(f"{folder}/{marker}")
            for marker in self.markers
        )


@cache
def all_tools() -> list[Tool]:
    files = (name for folder in __path__ for name in os.listdir(folder))
    modules = (name[:-3] for name in files if name.endswith(".py") and name[0].isalpha())
    # importlib.import_module would do the same, but loading it would slow the hook.
    tools = (__import__(f"{__name__}.{module}", fromlist=["TOOL"]).TOOL for module in modules)
    return sorted(tools, key=lambda tool: (tool.rank, tool.name))


def tools_in(folder: str) -> list[Tool]:
    """The tools that have left their markers in this very folder."""
    return [tool for tool in all_tools() if tool.has_marked(folder)]


def all_logs() -> list[ToolLog]:
    return [log for tool in all_tools() for log in tool.logs]


def project_folders() -> list[str]:
    return [place for tool in all_tools() for place in tool.project_folders]


def has_workspace_files(folder: str) -> bool:
    paths = (path for tool in all_tools() for path in tool.workspace_files)
    return any(os.path.exists(f"{folder}/{path}") for path in paths)


def settings_files() -> list[str]:
    return [tool.settings_file for tool in all_tools() if tool.settings_file]


def is_status_file(path: str) -> bool:
    return any(path in tool.status_files for tool in all_tools())


def held_out_words(folder: str) -> list[str]:
    return [tool.held_out for tool in tools_in(folder) if tool.held_out]


def any_case(word: str) -> str:
    """The pattern for names that hold this word, in capitals or not."""
    return "*" + "".join(f"[{letter.upper()}{letter}]" for letter in word) + "*"


def under(folder: str, names: str) -> list[str]:
    """Patterns for several names, given with spaces between them, in one folder."""
    return [f"{folder}/{name}" for name in names.split()]
