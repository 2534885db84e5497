"""put, promote, tag, mv, rm, ls and get."""

import io
import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.errors import NotFound, Rejected
from cas.model.text import counted, human_size

from .options import ANY_VERSION, Json, Where, examples, new_app, open_project
from .output import print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from cas.project import Project

app = new_app()
Ref = Annotated[str, typer.Argument(metavar="REF", help=f"The version: {ANY_VERSION}.")]
_MOST_LINES = 20
_MOST_PRINTED_BYTES = 4 << 20


@app.command(epilog=examples('put take2.png --slot scene-01-bg --note "warmer light"'))
def put(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="The files or folders to store, or - for standard input."
        ),
    ],
    slot: Annotated[
        str | None,
        typer.Option(metavar="SLOT", help="Store it in this slot. The default is the file's stem."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Store it as this kind. The default follows the extension."
        ),
    ] = None,
    ext: Annotated[
        str | None, typer.Option(metavar="EXT", help="Give standard input this extension.")
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Say why this take was made.")
    ] = None,
    meta: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Keep this with the version. It can be repeated."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="REF", help="Name an input of this take. It can be repeated."
        ),
    ] = None,
    log: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="Log this generation entry in the same commit."),
    ] = None,
    no_ref_consent: Annotated[
        str | None, typer.Option(metavar="REASON", help="Log why no reference picture was used.")
    ] = None,
    move: Annotated[
        bool, typer.Option("--move", help="Remove each source once it is stored.")
    ] = False,
    force_overwrite: Annotated[
        bool, typer.Option("--force-overwrite", help="Give the old version no .vN name.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Store files as new versions of their slots."""
    if "-" in files and len(files) > 1:
        raise typer.BadParameter("standard input cannot be put together with files")
    if slot is None and _ends_in_a_slots_name(files):
        raise NotFound(f"{files[1]} does not exist; to name the slot, give --slot {files[1]}")
    pairs = [pair.partition("=") for pair in meta or ()]
    if not all(key and equals for key, equals, _ in pairs):
        raise typer.BadParameter("expected KEY=VALUE", param_hint="--meta")
    if len({key for key, _, _ in pairs}) < len(pairs):
        raise typer.BadParameter("a key is given twice", param_hint="--meta")
    with progress_bar("storing") as progress:
        stored = open_project(where).put(
            sys.stdin.buffer if files == ["-"] else files,
            slot,
            ext=ext,
            kind=kind,
            note=note,
            meta={key: value for key, _, value in pairs},
            inputs=inputs or (),
            log=log,
            no_ref_consent=no_ref_consent,
            move=move,
            force_overwrite=force_overwrite,
            progress=progress,
        )
    if as_json:
        print_json(stored)
        return
    for each in stored[:_MOST_LINES]:
        say(
            f"{each.slot}@v{each.version}  {each.file}  {human_size(each.size)}  {each.blake3[:12]}"
        )
    if len(stored) > _MOST_LINES:
        total = human_size(sum(each.size for each in stored))
        say(f"and {len(stored) - _MOST_LINES:,} more: {counted(len(stored), 'file')}, {total}")


def _ends_in_a_slots_name(files: list[str]) -> bool:
    """As in `put take.png scene-01`, which reads like `cp`."""
    if len(files) != 2 or not os.path.isfile(files[0]):
        return False
    return not (os.path.lexists(files[1]) or os.path.splitext(files[1])[1])


@app.command(epilog=examples("promote scene-01-bg v1", "promote assets/scene-01-bg.v1.png"))
def promote(
    slot: Annotated[
        str, typer.Argument(metavar="REF", help="The version to make current, or just its slot.")
    ],
    version: Annotated[
        str | None,
        typer.Argument(
            metavar="VERSION", help="The version of that slot: v2, a tag, a hash or a file."
        ),
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Make an earlier version the current one."""
    now = open_project(where).promote(slot, version)
    if as_json:
        print_json(now)
    else:
        say(f"{now.file} is {now.slot}@v{now.version}")


@app.command(epilog=examples("tag scene-01-bg@v2 approved"))
def tag(
    ref: Ref,
    name: Annotated[str, typer.Argument(metavar="TAG", help="The name to give it.")],
    delete: Annotated[bool, typer.Option("--delete", help="Take the tag away.")] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Name a version, which also keeps it from being purged."""
    done = open_project(where).tag(ref, name, delete=delete)
    if as_json:
        print_json(done)
    else:
        say(f"{done.name}@v{done.version} is {'no longer ' * delete}tagged {done.tag}")


@app.command(epilog=examples("mv scnee-01-bg scene-01-bg", "mv assets/drafts assets/final"))
def mv(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="The slot, its file, or a folder of slots.")
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name or path.")],
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Rename slots. Their versions, tags, prompts and costs follow."""
    moved = open_project(where).mv(old, new)
    if as_json:
        print_json(moved)
        return
    for each in moved:
        say(f"{each.old} is now {each.new}, at {each.new_file}")


@app.command(epilog=examples("rm scene-07-bg", "rm assets/drafts"))
def rm(
    slots: Annotated[
        list[str],
        typer.Argument(metavar="SLOT...", help="The slots, their files, or folders of slots."),
    ],
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Take slots out of the project. Their versions stay in the store."""
    removed = open_project(where).rm(slots)
    if as_json:
        print_json(removed)
        return
    for each in removed:
        files = counted(len(each.files), "file")
        say(f"removed {each.slot} ({files})" if each.files else f"{each.slot} was removed already")
    slot = shlex.quote(removed[0].slot) if len(removed) == 1 else "SLOT"
    say(f"the versions stay in the store; `ralph-cas restore {slot}` brings a slot back")


@app.command(epilog=examples("ls 'scene-*'", "ls --rescued"))
def ls(
    pattern: Annotated[
        str | None,
        typer.Argument(
            metavar="PATTERN", help="The name, folder or glob to list. The default is all."
        ),
    ] = None,
    rescued: Annotated[
        bool,
        typer.Option("--rescued", help="List the bytes that were rescued from being replaced."),
    ] = False,
    removed: Annotated[
        bool, typer.Option("--removed", help="List the slots that were removed.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """List slots and tracked files."""
    if rescued and removed:
        raise typer.BadParameter("give --rescued or --removed, not both")
    project = open_project(where)
    if as_json:
        print_json(project.rescued(pattern) if rescued else project.ls(pattern, removed=removed))
    elif rescued:
        rows = (
            (r.blake3[:16], human_size(r.size), r.time, r.path) for r in project.rescued(pattern)
        )
        print_table(("HASH", "SIZE", "RESCUED", "FROM"), rows)
    else:
        print_table(
            ("NAME", "KIND", "CURRENT", "VERSIONS", "SIZE", "FILE"),
            (
                (
                    i.name,
                    i.kind or i.type,
                    f"v{i.version}",
                    i.versions,
                    human_size(i.size),
                    i.file or ("(removed)" if removed else "(deleted)"),
                )
                for i in project.ls(pattern, removed=removed)
            ),
        )


@app.command(epilog=examples("get scene-01-bg@v2 -o second-take.png"))
def get(
    ref: Ref,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="PATH", help="Write to this file.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Check a version's bytes, and write them to standard output or a file."""
    project = open_project(where)
    if _is_standard_output(output):
        if as_json:
            raise typer.BadParameter("the bytes need somewhere to go: add -o", param_hint="--json")
        if sys.stdout.isatty():
            _show_on_terminal(project, ref)
        else:
            project.export(ref, sys.stdout.buffer)
        return
    written = project.export(ref, output or "")
    if as_json:
        print_json(written)
    else:
        say(f"{written.ref} written to {written.path}")


def _is_standard_output(path: str | None) -> bool:
    """Under any name, such as /dev/stdout, since a message there would join the bytes."""
    if path is None or path == "-":
        return True
    try:
        return path != os.devnull and os.path.samestat(os.stat(path), os.fstat(1))
    except OSError:
        return False


class _Terminal(io.BytesIO):
    """Holds only what is reasonable to print."""

    def write(self, data: "ReadableBuffer", /) -> int:
        if self.tell() > _MOST_PRINTED_BYTES or b"\0" in bytes(data):
            raise Rejected("this is binary or too long for a terminal; use -o PATH or a pipe")
        return super().write(data)


def _show_on_terminal(project: "Project", ref: str) -> None:
    project.export(ref, text := _Terminal())
    for line in text.getvalue().decode(errors="replace").splitlines():
        say(line.expandtabs())
