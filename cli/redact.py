"""redact."""

import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import typer

from cas.model.errors import Rejected

from .options import DryRun, Json, Where, Yes, check_yes, examples, new_app, open_project
from .output import print_json, say

app = new_app()
_MOST_BYTES = 1 << 20


@app.command(
    epilog=examples("redact", "redact --yes < key.txt"), context_settings={"allow_extra_args": True}
)
def redact(
    context: typer.Context,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Remove a secret from all history. It is read from standard input, or asked for."""
    if context.args:  # The parser's own message would print it.
        raise Rejected(
            "the secret is read from standard input, as in `ralph-cas redact < key.txt`; "
            "if you just typed it as an argument, take it out of your shell's history"
        )
    check_yes(yes=yes, dry_run=dry_run)
    found = open_project(where).redact(_read_secret(), yes=yes)
    if as_json:
        print_json(found)
        return
    for each in found.removed:
        say(f"{'' if yes else 'would be '}{each.detail}: {each.where}")
    for each in found.left:
        say(f"left: {each.where}: {each.detail}")
    for name in found.unsearched:
        say(f"not searched, as it cannot be read here: {name}")
    if not (found.removed or found.left):
        say("the secret was not found")
    elif found.removed and not yes:
        say("add --yes to do it")
    elif found.removed:
        say("rotate the secret: git, backups and copies that have not pulled may still have it")
    if found.removed and found.remotes:
        say(f"`ralph-cas push` then removes it from: {', '.join(found.remotes)}")


def _read_secret() -> str:
    """Never an argument, which the shell's history and the list of processes would show."""
    if sys.stdin.isatty():
        from getpass import getpass

        return getpass("Secret (not shown): ")
    data = sys.stdin.buffer.read(_MOST_BYTES)
    try:
        return data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError:
        raise Rejected("the secret on standard input is not UTF-8 text") from None
