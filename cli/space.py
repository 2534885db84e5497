"""du and purge."""

from typing import Annotated

import typer

from cas.model.text import counted, human_size

from .all_projects import All, report_all
from .options import DryRun, Json, Where, Yes, check_yes, examples, new_app, open_project
from .output import print_json, print_table, say

app = new_app()


@app.command(epilog=examples("du", "du --all"))
def du(every: All = False, as_json: Json = False, where: Where = None) -> None:
    """Show the disk in use, by slot, tracked file and class."""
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
    if use.files:
        costs = ((each.path, each.versions, human_size(each.bytes)) for each in use.files)
        print_table(("COSTLIEST HISTORY", "VERSIONS", "IN THE STORE"), costs)
        say()
    sizes = {name: size for name, size in use.classes.items() if size} | {"total": use.total_bytes}
    print_table(("CLASS", "ON DISK"), ((name, human_size(size)) for name, size in sizes.items()))
    if use.purgeable_bytes:
        say(f"`ralph-cas purge --rejected` would free {human_size(use.purgeable_bytes)}")
    if any(each.versions > 1 for each in use.files):
        say("`ralph-cas purge PATH --keep-last N` drops a file's earlier states")
    if use.classes["unrecorded"]:
        say("`ralph-cas purge --unrecorded` frees what stopped commands left in the store")
    if use.classes["tmp"]:
        say("`ralph-cas repair` clears what stopped commands left in tmp")


@app.command(
    epilog=examples(
        "purge scene-01-bg@v2 --yes",
        "purge --rejected --older-than 14d",
        "purge model.pt --keep-last 3",
    )
)
def purge(
    refs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="REF...", help="The versions, ranges such as PATH@v1..v12, paths or hashes."
        ),
    ] = None,
    rejected: Annotated[
        bool, typer.Option("--rejected", help="Select every take that was not chosen.")
    ] = False,
    rescued: Annotated[
        bool,
        typer.Option("--rescued", help="Select the bytes that were rescued from being replaced."),
    ] = False,
    unrecorded: Annotated[
        bool, typer.Option("--unrecorded", help="Select what stopped commands left in the store.")
    ] = False,
    keep_last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Spare each path's last N versions.")
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Take only what is older than this time or age."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Delete versions for good."""
    check_yes(yes=yes, dry_run=dry_run)
    if sum((bool(refs), rejected, rescued, unrecorded)) != 1:
        raise typer.BadParameter("give REFs, or one of --rejected, --rescued and --unrecorded")
    done = open_project(where).purge(
        refs or (),
        rejected=rejected,
        rescued=rescued,
        unrecorded=unrecorded,
        keep_last=keep_last,
        older_than=older_than,
        yes=yes,
    )
    if as_json:
        print_json(done)
        return
    for item in done.items:
        stays = f"; its bytes stay for {item.stays_for}" if item.stays_for else ""
        say(f"{'purged' if yes else 'would purge'} {item.ref} ({human_size(item.size)}){stays}")
    for reason in done.passed_over:
        say(f"passed over: {reason}")
    if not done.items:
        say("nothing to purge")
        return
    freed = f"{human_size(done.freed_bytes)} of content in {counted(len(done.items), 'item')}"
    disk = f"{human_size(done.freed_disk_bytes)} of disk"
    say(
        f"freed {disk}: {freed}" if yes else f"would free about {disk}: {freed}; add --yes to do it"
    )
    if unrecorded and not yes:
        say("if the journal was ever set back by hand, these may be versions; `get HASH` reads one")
    for log in sorted({item.copy_of_log for item in done.items if item.copy_of_log}):
        say(
            f"that is only a copy of {log}: its sealed lines stay in the store, and are pushed; "
            "rotate any key that they hold, and remove it with `ralph-cas redact`"
        )
    for shelter in done.shelters:
        say(f"a shelter that was set aside keeps its bytes: {shelter}; see `ralph-cas projects`")
    if done.remotes:
        say(f"remotes keep their bytes: {', '.join(done.remotes)}")
