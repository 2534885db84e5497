"""adopt, snapshot, track and restore."""

import os
import shlex
from collections import Counter
from collections.abc import Sized
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.text import counted, human_size

from .all_projects import All, report_all
from .options import (
    DryRun,
    Json,
    Where,
    examples,
    new_app,
    open_project,
    open_to_protect,
    problems_found,
)
from .output import print_json, print_table, progress_bar, say, warn

if TYPE_CHECKING:
    from pathlib import Path

    from cas.capture.adopt import Adoption
    from cas.capture.snapshot import Change, Snapshot
    from cas.project import Project

app = new_app()
_MOST_LINES = 20


class Owner(StrEnum):
    user = "user"
    agent = "agent"
    shared = "shared"


@app.command(epilog=examples("adopt --dry-run", "adopt"))
def adopt(
    dry_run: DryRun = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Keep every file here that cannot be rebuilt."""
    project = open_to_protect(where)
    with progress_bar("storing") as progress:
        done = project.adopt(dry_run=dry_run, progress=progress)
    if as_json:
        print_json(done)
    else:
        _print_adoption(done, project.root)
    if done.snapshot:
        _warn_of_failures(done.snapshot)
        _finish(project, done.snapshot)


@app.command(epilog=examples("snapshot"))
def snapshot(every: All = False, as_json: Json = False, where: Where = None) -> None:
    """Record what other programs changed."""
    if every:
        report_all(
            where,
            as_json,
            _snapshot_one_of_all,
            {
                "changes": lambda taken: len(taken.changes),
                "busy": lambda taken: len(taken.busy),
                "missing": lambda taken: len(taken.missing),
                "damaged_logs": lambda taken: len(taken.damaged_logs),
            },
            lambda taken: not taken.config_error,
        )
        return
    with progress_bar("storing") as progress:
        taken = (project := open_project(where)).snapshot(progress=progress)
    _report(project, taken, as_json)


@app.command(epilog=examples("track 'checkpoints/*.pt'", "track BRIEF.md --owner user --required"))
def track(
    patterns: Annotated[
        list[str],
        typer.Argument(metavar="PATTERN...", help="The paths, or patterns as in .gitignore."),
    ],
    required: Annotated[
        bool, typer.Option("--required", help="Make it a problem if one of them is gone.")
    ] = False,
    owner: Annotated[
        Owner | None,
        typer.Option(metavar="OWNER", help="Say who may change them: user, agent or shared."),
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="Seal them as append-only logs.")] = False,
    ignore: Annotated[bool, typer.Option("--ignore", help="Never keep them.")] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Keep a history of the files that match."""
    with progress_bar("storing") as progress:
        taken = (project := open_project(where)).track(
            patterns,
            required=required,
            owner=owner.value if owner else None,
            log=log,
            ignore=ignore,
            progress=progress,
        )
    _report(project, taken, as_json)


@app.command(epilog=examples("restore .ralph", "restore .ralph/fix_plan.md --at v3"))
def restore(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="The files or folders to bring back, deleted ones too."
        ),
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION|TIME",
            help="Use this version (v2, a tag or a hash), time, or age such as 2h.",
        ),
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="STEP", help="Use the state just after this step.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Bring files back, storing what is in the way first."""
    restored = open_project(where).restore(paths, at=at, step=step, dry_run=dry_run)
    if as_json:
        print_json(restored)
        return
    changed = [each for each in restored if each.changed]
    verb = "would restore" if dry_run else "restored"
    for each in changed:
        say(f"{verb} {each.path}" + (f" (v{each.version})" if each.version else ""))
    if len(changed) < len(restored):
        say(f"{counted(len(restored) - len(changed), 'file')} needed no change")
    if not changed and any(each.has_earlier for each in restored):
        path = shlex.quote(paths[0]) if len(paths) == 1 else "PATH"
        history = f"`ralph-cas history {path}`"
        say(f"there are earlier versions: {history} lists steps for `restore --step`")


def _snapshot_one_of_all(project: "Project") -> "Snapshot":
    taken = project.snapshot()
    _warn_of_failures(taken, f"{project.root}/")
    return taken


def _warn_of_failures(taken: "Snapshot", prefix: str = "") -> None:
    failures = taken.failures()
    for line in failures[:_MOST_LINES]:
        warn(prefix + line)
    _warn_of_the_rest(failures, "skipped path")


def _report(project: "Project", taken: "Snapshot", as_json: bool) -> None:
    if as_json:
        print_json(taken)
    else:
        for change in taken.changes[:_MOST_LINES]:
            say(describe_change(change))
        count = len(taken.changes)
        say(f"recorded {counted(count, 'change')}" if count else "nothing has changed")
    for path, reason in taken.skipped[:_MOST_LINES]:
        warn(f"skipped {path}: {reason}")
    _warn_of_the_rest(taken.skipped, "skipped path")
    for line in taken.losses():
        warn(line)
    _finish(project, taken)


def _finish(project: "Project", taken: "Snapshot") -> None:
    for change in taken.changes:
        if change.type == "log":
            from cas.logs.entry_notes import outside_warning

            if line := outside_warning(str(project.root), change.name, change.size):
                warn(line)
    warn_of(taken)
    if taken.config_error:
        raise problems_found()


def describe_change(change: "Change") -> str:
    return f"{change.type:8}{change.name}" + (f"@v{change.version}" if change.version else "")


def warn_of(taken: "Snapshot") -> None:
    for path in taken.busy[:_MOST_LINES]:
        warn(f"{path} is still being written, and is left for the next snapshot")
    _warn_of_the_rest(taken.busy, "busy file")
    for path in taken.missing[:_MOST_LINES]:
        warn(f"{path} is missing; `ralph-cas repair` brings it back")
    _warn_of_the_rest(taken.missing, "missing file")
    for path in taken.damaged_logs:
        warn(f"sealed lines of {path} were changed; see `ralph-cas verify`")


def _warn_of_the_rest(listed: Sized, noun: str) -> None:
    if len(listed) > _MOST_LINES:
        warn(f"and {counted(len(listed) - _MOST_LINES, f'more {noun}')}")


def _print_adoption(done: "Adoption", root: "Path") -> None:

    if done.snapshot is None:
        kept = [
            (
                f"{each.treat}, {each.owner}" if each.owner else each.treat,
                human_size(each.size),
                each.path,
            )
            for each in done.files
        ]
        skipped = [("skipped", "", f"{path} ({reason})") for path, reason in done.skipped]
        print_table(("CLASS", "SIZE", "PATH"), kept + skipped)
    counts = Counter(each.treat for each in done.files)
    what = (
        f"{counted(counts['slot'], 'slot file')}, {counted(counts['tracked'], 'tracked file')} "
        f"and {counted(counts['log'], 'log')}"
    )
    project = f"a project of {' and '.join(done.tools)}" if done.tools else "a folder"
    if not os.path.samefile(root, "."):
        project = f"{root}, {project}"
    say(f"{'adopted' if done.snapshot else 'would adopt'} {project}: {what}")
    if done.needed_bytes:
        say(f"the store's copies of them take at most {human_size(done.needed_bytes)}")
    for line in done.exceptions():
        say(line)
