"""The commands, gathered."""

from typing import Annotated

import typer

import cas

from . import capture, checks, logs, remotes, reports, running, slots, space
from .options import Where, examples, leading, new_app

app = new_app()
for group in (slots, checks, logs, capture, running, reports, space, remotes):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ralph-cas {cas.__version__}")
        raise typer.Exit


@app.callback(no_args_is_help=True, epilog=examples("put take1.png --slot scene-01-bg", "verify"))
def _root(
    where: Where = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Keep every file that an agent makes, and prove that none was lost."""
    leading["where"] = where
