"""Building the command line from the modules that define its commands."""

from importlib import import_module
from typing import Annotated

import typer

import cas

from .options import Where, examples, leading, new_app
from .overview import Overview

# The most often called come first.
_GROUPS = (
    "slots",
    "logs",
    "steps",
    "checks",
    "capture",
    "running",
    "reports",
    "search",
    "space",
    "redact",
    "remotes",
    "projects",
)


def build_app(first_word: str = "") -> typer.Typer:
    """If `first_word` names a command, only that one is added, since each costs start-up time."""
    app = new_app()
    epilog = examples("run -- ./agent.sh", "history", "undo", "put take1.png --slot scene-01-bg")
    app.callback(cls=Overview, no_args_is_help=True, epilog=epilog)(_root)
    groups: list[typer.Typer] = []
    for name in _GROUPS:
        groups.append(import_module(f"{__package__}.{name}").app)
        for command in groups[-1].registered_commands:
            if (command.name or getattr(command.callback, "__name__", None)) == first_word:
                app.registered_commands.append(command)
                return app
    for group in groups:
        app.add_typer(group)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ralph-cas {cas.__version__}")
        raise typer.Exit


def _root(
    where: Where = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Keep every file that an agent touches, undo any step, and check that nothing was lost."""
    leading["where"] = where
