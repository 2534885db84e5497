"""du and purge."""

from typing import Annotated

import typer

from cas.model.text import counted, human_size

from .all_projects import All, report_all
from .options import Json, Where, examples, new_app, open_project
from .output import print_json, print_table, say

app = new_app()


@app.command(epilog=examples("du", "du --all"))
def du(every: All = False, as_json: Json = False, where: Where = None) -> None:
    """Show the disk in use, by slot and class."""
    if every:
        report_all(
            where,
            as_json,
            lambda project: project.du(),
            {
                "total_bytes": lambda use: use.total_bytes,
                "purgeable_bytes": lambda use: use.purgeable_bytes,
            },
        )
        return
    use = open_project(where).du()
    if as_json:
        print_json(use)
        return
    if use.slots:
        rows = (
            (s.slot, s.versions, *map(human_size, (s.bytes, s.purgeable_bytes))) for s in use.slots
        )
        print_table(("SLOT", "VERSIONS", "ON DISK", "PURGEABLE"), rows)
        say()
    sizes = {name: size for name, size in use.classes.items() if size} | {"total": use.total_bytes}
    print_table(("CLASS", "ON DISK"), ((name, human_size(size)) for name, size in sizes.items()))
    if use.purgeable_bytes:
        say(f"`ralph-cas purge --rejected` would free {human_size(use.purgeable_bytes)}")
    if use.classes["tmp"]:
        say("`ralph-cas repair` clears what stopped commands left in tmp")


@app.command(epilog=examples("purge scene-01-bg@v2 --yes", "purge --rejected --older-than 14d"))
def purge(
    refs: Annotated[
        list[str] | None, typer.Argument(help="Versions, their files, or rescued hashes.")
    ] = None,
    rejected: Annotated[bool, typer.Option("--rejected", help="Every take not chosen.")] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="With --rejected: 14d, 12h, or a date.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete; without it, only list.")] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Delete versions for good: the only way that bytes leave."""
    if bool(refs) == rejected or (older_than is not None and not rejected):
        raise typer.BadParameter("give REFs, or --rejected with an optional --older-than")
    done = open_project(where).purge(refs or (), rejected=rejected, older_than=older_than, yes=yes)
    if as_json:
        print_json(done)
        return
    for item in done.items:
        stays = f"; its bytes stay for {item.stays_for}" if item.stays_for else ""
        say(f"{'purged' if yes else 'would purge'} {item.ref} ({human_size(item.size)}){stays}")
    if not done.items:
        say("nothing to purge")
        return
    freed = f"{human_size(done.freed_bytes)} of content in {counted(len(done.items), 'item')}"
    say(f"freed {freed}" if yes else f"would free {freed}; add --yes to do it")
    for log in sorted({item.copy_of_log for item in done.items if item.copy_of_log}):
        say(
            f"that is only a copy of {log}: its sealed lines stay in the store for good, "
            "and are pushed; rotate any key that they hold"
        )
    if done.remotes:
        say(f"remotes keep their bytes: {', '.join(done.remotes)}")
