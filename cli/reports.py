"""show, diff and audit."""

import sys
from typing import Annotated

import typer

from .options import (
    ANY_VERSION,
    Json,
    Since,
    Where,
    examples,
    new_app,
    open_project,
    problems_found,
)
from .output import print_json, progress_bar, say

app = new_app()

_ANY_FILE = f"{ANY_VERSION}. Any file on disk will also do."
Ref = Annotated[str, typer.Argument(metavar="REF", help=f"The version: {_ANY_FILE}")]


@app.command(epilog=examples("show scene-01-bg", "show ~/Downloads/final.mp4 --json"))
def show(ref: Ref, as_json: Json = False, where: Where = None) -> None:
    """List a slot's takes, or tell which version a file is and where it came from."""
    from .report_text import print_details

    details = open_project(where).show(ref)
    if as_json:
        print_json(details)
    else:
        print_details(details)


@app.command(epilog=examples("diff scene-01-bg@v1 scene-01-bg", "diff --step 43"))
def diff(
    old: Annotated[
        str | None, typer.Argument(metavar="OLD", help=f"The first version: {_ANY_FILE}")
    ] = None,
    new: Annotated[
        str | None, typer.Argument(metavar="NEW", help="The version to compare it with.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="STEP", help="Show what this step changed, in every file.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Compare two versions: the lines of text, or the size, prompt and settings of media."""
    from .report_text import print_diff, print_step_diff

    if step is not None and old is None:
        (print_json if as_json else print_step_diff)(open_project(where).diff_step(step))
    elif step is None and old is not None and new is not None:
        (print_json if as_json else print_diff)(open_project(where).diff(old, new))
    elif step is None and old is not None and old.isdecimal():
        raise typer.BadParameter(f"for a step, give --step {old}")
    else:
        name = (old or "notes.txt").partition("@")[0]
        raise typer.BadParameter(f"give two versions, such as {name}@v1 {name}, or --step N")


@app.command(epilog=examples("audit --since 12h > audit.md", "audit --html audit.html"))
def audit(
    since: Since = None,
    html: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="Write the report to this file, as a page with every take."
        ),
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Verify every byte, and report what happened and what it cost."""
    from cas.report.audit_text import markdown, summary

    with progress_bar("checking") as progress:
        found = open_project(where).audit(since=since, html=html, progress=progress)
    if as_json:
        print_json(found)
    elif html is None:
        sys.stdout.buffer.write(markdown(found).encode())
    else:
        say(f"wrote {html}")
        for fact in summary(found):
            say(f"  {fact}")
    if not found.ok:
        raise problems_found()
