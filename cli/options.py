"""The options that commands share, and the project that they select."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

import cas

if TYPE_CHECKING:
    from cas.project import Project

DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what would be done, without doing it.")
]
# A command that cannot be undone takes this too, and without it does a dry run.
Yes = Annotated[bool, typer.Option("--yes", help="Do it, for good. Without this, it is a dry run.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Where = Annotated[
    str | None,
    typer.Option("-C", metavar="DIR", help="Use the project with this folder or Ralphy id."),
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Start at this date, time (UTC), age such as 2h, or today."),
]
Tail = Annotated[int | None, typer.Option(metavar="N", min=0, help="Show only the last N.")]
ANY_VERSION = "SLOT, SLOT@v2, SLOT@TAG, PATH, PATH@v2 or a hash"

# -C given before the command's name.
leading: dict[str, str | None] = {"where": None}
# The length of each project's journal when the command opened it, by the project's folder.
_opened: dict[str, int] = {}


def chosen_folder(where: str | None, *, may_be_gone: bool = False) -> str | None:
    """The folder that -C names, if it was given."""
    where = where or leading["where"]
    if where is None or os.path.isdir(where):
        return where and os.path.realpath(where)
    from cas.store.discovery import find_workspace_project
    from cas.store.shelter import advice

    if gone := advice(root := os.path.realpath(where)):
        if may_be_gone:
            return root
        raise cas.NotFound(gone)
    return find_workspace_project(where)


def open_project(where: str | None, *, may_be_gone: bool = False) -> "Project":
    from cas.project import Project
    from cas.store.discovery import find_root

    from .output import warn

    root = chosen_folder(where, may_be_gone=may_be_gone) or find_root(".")
    _opened.setdefault(root, _journal_length(root))
    return Project(root, warn=warn)


def has_recorded() -> bool:
    """Whether a project's history grew while the command ran, perhaps by another writer."""
    return any(_journal_length(root) != length for root, length in _opened.items())


def _journal_length(root: str) -> int:
    from cas.store.layout import JOURNAL

    try:
        return os.path.getsize(f"{root}/{JOURNAL}")
    except OSError:
        return 0


def open_to_protect(where: str | None) -> "Project":
    """For commands that promise protection: say so if a tool's folder gets only a parent's."""
    from cas.store.discovery import nearest

    from .output import warn

    project = open_project(where)
    root, marked = (None, None) if chosen_folder(where) else nearest(".")
    if marked and root == str(project.root):
        warn(
            f"{marked} is part of the store in {root}, and only that store's rules protect it; "
            "`ralph-cas adopt -C FOLDER` gives a folder a store of its own"
        )
    return project


def check_yes(*, yes: bool, dry_run: bool) -> None:
    if yes and dry_run:
        raise typer.BadParameter("give --yes or --dry-run, not both")


def new_app() -> typer.Typer:
    # Rich help would double the time that --help takes.
    return typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)


def examples(*lines: str) -> str:
    """An epilog whose lines are printed as they are."""
    return "\b\nExample:\n" + "\n".join(f"  ralph-cas {line}" for line in lines)


def problems_found() -> typer.Exit:
    return typer.Exit(cas.CasError.exit_code)
