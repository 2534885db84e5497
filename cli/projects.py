"""projects and projects forget."""

from typing import Annotated

import typer

import cas
from cas.model.text import human_size

from .options import Json, Where, chosen_folder, examples, new_app
from .output import print_json, print_table, say

app = new_app()
projects = new_app()
app.add_typer(projects, name="projects", epilog=examples("projects", "projects forget ~/old"))


@projects.callback(invoke_without_command=True)
def listing(context: typer.Context, as_json: Json = False, where: Where = None) -> None:
    """List the projects that you have protected."""
    if context.invoked_subcommand:
        if as_json or where is not None:  # Passing over -C would forget another project.
            context.fail(f"put --json and -C after `{context.invoked_subcommand}`")
        return
    found = cas.projects(chosen_folder(where, may_be_gone=True) or ".")
    if as_json:
        print_json(found)
    elif found:
        rows = ((p.path, p.state, human_size(p.bytes), p.expires) for p in found)
        print_table(("PROJECT", "STATE", "SIZE", "KEPT UNTIL"), rows)
    else:
        say("no project has a shelter")


@projects.command(epilog=examples("projects forget ~/old"))
def forget(
    path: Annotated[
        str, typer.Argument(metavar="DIR", help="The folder where the project is, or was.")
    ],
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Drop a project's shelter and private content."""
    import os

    dropped = cas.forget(os.path.join(chosen_folder(where) or ".", path))
    if as_json:
        print_json(dropped)
        return
    for each in dropped:
        again = "; its next write makes a new shelter" if each.state == "present" else ""
        say(f"forgot {each.path} ({each.state}, {human_size(each.bytes)}){again}")
