"""status, history and undo."""

from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.text import counted, human_size, shortened, step_span

from .options import (
    DryRun,
    Json,
    Since,
    Tail,
    Where,
    examples,
    new_app,
    open_project,
    problems_found,
)
from .output import print_json, print_table, progress_bar, say, warn

if TYPE_CHECKING:
    from cas.results import HistoryStep, Status, Undone

app = new_app()
_LONGEST_CAUSE = 60
_MOST_LEFT_OUT = 10


@app.command(epilog=examples("status", "status --json"))
def status(as_json: Json = False, where: Where = None) -> None:
    """Say what is unrecorded, left out or unpushed, and whether the hooks are there."""
    found = open_project(where).status()
    if as_json:
        print_json(found)
    else:
        _print_status(found)


@app.command(epilog=examples("history", "history data --since 2h", "history --tail 20 --json"))
def history(
    path: Annotated[
        str | None,
        typer.Argument(
            metavar="PATH", help="The file, folder or slot whose steps to list. The default is all."
        ),
    ] = None,
    since: Since = None,
    tail: Tail = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """List each step: what changed, when, and what caused it."""
    steps = open_project(where).history(path, since=since, tail=tail)
    if as_json:
        for step in steps:
            print_json(step)
    elif not steps:
        say(f"no step has changed {path}" if path else "there are no such steps")
    else:
        rows = ((s.step, s.time, shortened(s.by, _LONGEST_CAUSE), change_text(s)) for s in steps)
        print_table(("STEP", "TIME", "BY", "CHANGE"), rows)


@app.command(epilog=examples("undo", "undo 43", "undo --to 40 --dry-run", "undo --to 2h"))
def undo(
    step: Annotated[
        int | None,
        typer.Argument(metavar="STEP", help="The step to take back. The default is the last."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="STEP|TIME", help="Go back to just after this step, time, or age such as 2h."
        ),
    ] = None,
    dry_run: DryRun = False,
    force: Annotated[bool, typer.Option("--force", help="Go on where it would refuse.")] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Take back one step, or put the whole project back as it was."""
    with progress_bar("recording") as progress:
        done = open_project(where).undo(
            step, to=to, dry_run=dry_run, force=force, progress=progress
        )
    if as_json:
        print_json(done)
    else:
        _print_undone(done)
    if not done.ok:
        raise problems_found()


def change_text(step: "HistoryStep") -> str:
    from cas.steps.history import change_line

    parts = [line] if (line := change_line(step)) else []
    if step.first_stored:
        parts.append(f"first stored {counted(step.first_stored, 'file')}")
    return "  ".join([f"undid {step_span(*step.undid)}:", *parts] if step.undid else parts)


def _print_undone(done: "Undone") -> None:
    from cas.steps.history import in_brief

    verbs = (
        ("bring back", "set back", "remove")
        if done.dry_run
        else ("brought back", "set back", "removed")
    )
    lists = (done.brought_back, done.changed, done.removed)
    what = "; ".join(
        f"{verb} {in_brief(paths)}" for verb, paths in zip(verbs, lists, strict=True) if paths
    )
    if not what:
        say("nothing to take back: the files are as they were")
    elif done.dry_run:
        say(f"undoing {step_span(*done.undid)} would {what}")
    elif done.step is None:
        say(f"undid {step_span(*done.undid)}: {what}")
    else:
        say(f"step {done.step} undid {step_span(*done.undid)}: {what}")
        say(f"`ralph-cas undo {done.step}` takes this back")
    for note in done.notes:
        say(note)
    for path in done.unavailable:
        warn(f"not brought back, as its earlier bytes are purged, thinned or out of reach: {path}")


def _print_status(found: "Status") -> None:
    from cas.steps.history import in_brief

    say(f"{found.root}: {counted(found.files, 'file')} kept, last step {found.last_step or 'none'}")
    lists = (("deleted", found.deleted), ("changed", found.changed), ("new", found.added))
    unrecorded = "; ".join(f"{word} {in_brief(paths)}" for word, paths in lists if paths)
    say(f"unrecorded: {unrecorded or 'nothing'}")
    for each in sorted(found.left_out, key=lambda each: not each.at_risk)[:_MOST_LEFT_OUT]:
        say(f"left out: {each.path} ({each.reason})")
    if more := len(found.left_out[_MOST_LEFT_OUT:]):
        say(f"left out: {more:,} more; --json lists them all")
    for remote in found.unpushed:
        behind = f"{counted(remote.commits, 'commit')}, {human_size(remote.bytes)} not pushed"
        staying = f"; {counted(remote.held_back, 'file')} that git ignores kept back"
        state = behind if remote.commits else "up to date"
        say(f"remote {remote.remote}: {state}{staying if remote.held_back else ''}")
    say(f"hooks: {found.hooks}")
    limit = f" of {human_size(found.budget_bytes)}" if found.budget_bytes is not None else ""
    say(f"history: {human_size(found.history_bytes)}{limit}")
    for line in found.warnings:
        say(f"warning: {line}")
