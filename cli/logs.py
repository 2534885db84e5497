"""log, timeline and cost."""

import os
import sys
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .all_projects import All, report_all
from .options import Json, Since, Tail, Where, chosen_folder, examples, new_app, open_project
from .output import print_json, say, warn

if TYPE_CHECKING:
    from cas.project import Project

app = new_app()

Slot = Annotated[
    str | None, typer.Option("--slot", metavar="SLOT", help="Show only entries about this slot.")
]
Type = Annotated[
    str | None, typer.Option("--type", metavar="TYPE", help="Show only entries of this type.")
]
Stage = Annotated[
    str | None, typer.Option("--stage", metavar="STAGE", help="Show only prompts of this stage.")
]


@app.command(
    epilog=examples(
        """log user-prompt '{"text": "Make it warmer"}'""",
        "log learning - < event.json",
        "log --schema generation",
        "log generations --status error --view failures",
    )
)
def log(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[TYPE|LOG]",
            help="The type of entry to append, or the log to read: generations, user-prompts, "
            "user-assets, ml-ralph, metrics, or a path.",
        ),
    ] = None,
    entry: Annotated[
        str | None,
        typer.Argument(metavar="[JSON]", help="The entry to append, or - for standard input."),
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Show only calls of this kind.")
    ] = None,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help="Show only entries with this status."),
    ] = None,
    slot: Slot = None,
    type_name: Type = None,
    stage: Stage = None,
    since: Since = None,
    tail: Tail = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write the entries to logs/views/NAME.jsonl.")
    ] = None,
    schema: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Print the JSON Schema of a type of entry.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Append a validated entry to a log, or read one."""
    filters = {
        "kind": kind,
        "status": status,
        "slot": slot,
        "type": type_name,
        "stage": stage,
        "since": since,
        "tail": tail,
    }
    reads = any(value is not None for value in (*filters.values(), view))
    if schema is not None:
        if reads or name is not None:
            context.fail("--schema takes a type and nothing else")
        _print_schema(open_project(where).log_schema(schema))
    elif name is not None and entry is not None:
        if reads:
            context.fail("filters and --view are for reading; give no JSON with them")
        _append(name, entry, as_json, where)
    else:
        _read(_project_to_read(where), _log_named(context, name), filters, view, as_json)


@app.command(epilog=examples("timeline --since 2d", "timeline --slot scene-01-bg --json"))
def timeline(
    slot: Slot = None,
    type_name: Type = None,
    stage: Stage = None,
    since: Since = None,
    tail: Tail = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Show the logs and the store's own events, merged by time."""
    from cas.report.timeline import as_event

    from .report_text import row_line

    project = _project_to_read(where)
    for row in project.timeline(slot=slot, type=type_name, stage=stage, since=since, tail=tail):
        if as_json:
            print_json(as_event(row))
        else:
            say(row_line(row))


@app.command(epilog=examples("cost --by-slot", "cost --by day --since 7d --json"))
def cost(
    context: typer.Context,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="GROUP",
            help="Group by kind (the default), slot, endpoint, provider, day, round or outcome.",
        ),
    ] = None,
    by_slot: Annotated[bool, typer.Option("--by-slot", help="Do the same as --by slot.")] = False,
    since: Since = None,
    every: All = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Sum what generations and the agent's own calls cost, and count those with no price."""
    from cas.logs.names import GENERATIONS
    from cas.report.cost import GROUPINGS

    from .report_text import print_cost

    if by_slot and by not in (None, "slot"):
        context.fail("give --by-slot or --by, not both")
    if by is not None and by not in GROUPINGS:
        context.fail(f"--by takes one of {', '.join(GROUPINGS)}")
    grouping = "slot" if by_slot else by or "kind"
    if every:
        names = ("total_usd", "calls", "unpriced", "errors", "left_out")
        figures = {name: attrgetter(name) for name in names}
        report_all(where, as_json, lambda project: project.cost(grouping, since=since), figures)
        return
    project = _project_to_read(where)
    report = project.cost(grouping, since=since)
    if not (report.calls or (project.root / GENERATIONS).exists()):
        warn(f"there is no {GENERATIONS} in {project.root}; for the projects below it, add --all")
    if as_json:
        print_json(report)
    else:
        print_cost(report)


def _append(type_name: str, entry: str, as_json: bool, where: str | None) -> None:
    from cas.logs.entries import MAX_ENTRY_BYTES
    from cas.logs.names import LOG_OF_TYPE

    # A tool such as ml-ralph looks for its folder from the current one, in whatever project.
    project = open_project(where if type_name in LOG_OF_TYPE else chosen_folder(where) or ".")
    given = sys.stdin.buffer.read(MAX_ENTRY_BYTES + 1) if entry == "-" else entry
    written = project.log(type_name, given)
    if as_json:
        print_json(written.fields)
    else:
        say(f"logged {written.type} in {written.log}")


def _read(
    project: "Project", name: str | None, filters: dict[str, Any], view: str | None, as_json: bool
) -> None:
    from cas.model.text import counted

    from .report_text import row_line

    if view is not None:
        written = project.log_view(view, name, **filters)
        if as_json:
            print_json(written)
        else:
            say(f"{written.file}: {counted(written.entries, 'entry', 'entries')}")
    elif as_json:
        sys.stdout.buffer.writelines(row.json + b"\n" for row in project.read_log(name, **filters))
    else:
        row = None
        for row in project.read_log(name, **filters):
            say(row_line(row))
        if row is None and name is None and all(each is None for each in filters.values()):
            warn("the logs have no entries; `ralph-cas history` lists the changes of files")


def _log_named(context: typer.Context, name: str | None) -> str | None:
    """A lone argument is a log. A type without its JSON is wrong usage, as it is for ml-ralph."""
    from cas.logs.names import LOGS
    from cas.logs.reading import known_log

    if name is None or known_log(name):
        return name
    if "/" not in name and "." not in name:
        context.fail(f"to append, give TYPE and then JSON or -; to read, one of {', '.join(LOGS)}")
    return os.path.abspath(name) if os.path.isfile(name) else name


def _print_schema(schema: dict[str, Any]) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(schema)) + b"\n")


def _project_to_read(where: str | None) -> "Project":
    """A tool's logs are read in its own folder, even where a store above it keeps them."""
    from cas.store.discovery import nearest

    return open_project(chosen_folder(where) or nearest(".")[1])
