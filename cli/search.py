"""find."""

from typing import Annotated

import typer

from .options import Json, Where, examples, new_app, open_project
from .output import print_json, print_table, warn

app = new_app()


@app.command(epilog=examples("find 'warmer light'", "find seed=7 --json"))
def find(
    text: Annotated[
        list[str],
        typer.Argument(metavar="TEXT...", help="The phrase to look for, in any letter case."),
    ],
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Search prompts, notes, meta, tags and names."""
    found = open_project(where).find(" ".join(text))
    if as_json:
        print_json(found)
    elif found:
        rows = ((each.ref or f"{each.log}:{each.line}", each.field, each.text) for each in found)
        print_table(("REF", "IN", "TEXT"), rows)
    else:
        warn("no prompt, note, meta, tag or name holds that text")
