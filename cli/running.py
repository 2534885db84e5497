"""run, watch and hooks."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.text import counted, first_few, shortened

from .capture import describe_change, warn_of
from .options import Json, Where, chosen_folder, examples, new_app, open_project, open_to_protect
from .output import print_json, say, warn

if TYPE_CHECKING:
    from cas.capture.run import Run
    from cas.capture.snapshot import Snapshot

app = new_app()
hooks = new_app()
app.add_typer(
    hooks,
    name="hooks",
    help="Record each of Claude Code's prompts and tool calls as a step.",
    epilog=examples("hooks install", "hooks uninstall"),
    no_args_is_help=True,
)
_MOST_TASKS = 20
User = Annotated[
    bool, typer.Option("--user", help="Use your own settings, which cover every adopted project.")
]


@app.command(
    epilog=examples("run -- python train.py", "run --guard -- ralph --verbose"),
    context_settings={"allow_interspersed_args": False},
)
def run(
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND...", help="The command to run, and its arguments."),
    ],
    guard: Annotated[
        bool,
        typer.Option(
            "--guard", help="Undo changes to the user's files, and put back required ones."
        ),
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Run a command, with snapshots before, during and after."""
    import signal

    from cas.capture.run import SIGNALLED, is_in_foreground

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, the exit code would be thrown away.
    done = open_to_protect(where).run(command, guard=guard)
    with suppress(OSError):  # The terminal may have hung up.
        if as_json:
            print_json(done)
        else:
            _sum_up(done)
    if done.exit_code == SIGNALLED + signal.SIGINT and is_in_foreground():
        # A shell leaves its loop only if Ctrl-C killed what it was waiting for.
        sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    raise typer.Exit(done.exit_code)


@app.command(epilog=examples("watch"))
def watch(as_json: Json = False, where: Where = None) -> None:
    """Record each settled change until stopped."""
    import signal
    import threading

    stop = threading.Event()

    def finish(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the last snapshot.
        threading.Thread(target=stop.set).start()  # The interrupted code may hold the event's lock.

    def report(taken: "Snapshot") -> None:
        with suppress(OSError):  # Capture goes on when nobody reads.
            if as_json:
                print_json(taken)
            else:
                for change in taken.changes:
                    say(describe_change(change))
            sys.stdout.flush()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, finish)
    project = open_to_protect(where)
    warn(f"watching {project.root}; Ctrl-C stops")
    project.watch(stop, report)


@hooks.command(epilog=examples("hooks install", "hooks install --shared", "hooks install --user"))
def install(
    shared: Annotated[
        bool,
        typer.Option("--shared", help="Use .claude/settings.json, which the whole team shares."),
    ] = False,
    user: User = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Add the hook to .claude/settings.local.json."""
    project = open_project(where) if user else open_to_protect(where)
    done = project.install_hooks(shared=shared, user=user)
    if as_json:
        print_json(done)
    else:
        path = done.path if os.path.samefile(project.root, ".") else project.root / done.path
        say(f"added the hook to {path}" if done.changed else f"{path} has the hook")


@hooks.command(epilog=examples("hooks uninstall", "hooks uninstall --user"))
def uninstall(user: User = False, as_json: Json = False, where: Where = None) -> None:
    """Take the hook out of the project's settings."""
    done = open_project(where).uninstall_hooks(user=user)
    paths = " and ".join(each.path for each in done if each.changed)
    if as_json:
        print_json(done)
    else:
        say(f"removed the hook from {paths}" if paths else "the hook was not installed")


@app.command(hidden=True, epilog=examples("hook < call.json"))
def hook(where: Where = None) -> None:
    """Take a snapshot for Claude Code, and speak only if something is wrong."""
    from .hook import run_hook

    raise typer.Exit(run_hook(chosen_folder(where)))


def _sum_up(done: "Run") -> None:
    """On standard error, since standard output is the command's."""
    from cas.steps.history import in_brief

    ended = f"the run ended with exit code {done.exit_code}"
    lists = {"added": done.added, "changed": done.changed, "deleted": done.deleted}
    if what := "; ".join(f"{verb} {in_brief(paths)}" for verb, paths in lists.items() if paths):
        warn(f"{ended}, and {what}")
    else:
        warn(ended if done.put_back or not done.step else f"{ended}, and changed no kept file")
    if deleted := sorted({*done.put_back} - {*done.replaced}):
        warn(f"put back {first_few(deleted)}, which had been deleted")
    if done.replaced:
        warn(f"put back {first_few(done.replaced)}; what was there is kept as an earlier version")
    if left := sorted({*done.user_files_changed} - {*done.put_back}):
        warn(f"of the user's files, it changed {first_few(left)}")
    for task in done.dropped_tasks[:_MOST_TASKS]:
        warn(f"dropped from the plan without being ticked: {shortened(task, 120)}")
    if (more := len(done.dropped_tasks) - _MOST_TASKS) > 0:
        warn(f"and {counted(more, 'more task')}; `ralph-cas audit` lists them")
    if last := done.last_snapshot:
        warn_of(last)
        if last.no_room:
            warn(f"not stored, for lack of room: {first_few(last.no_room)}")
    else:
        warn("the last changes are not stored; remove the cause and run `ralph-cas snapshot`")
    for line in done.warnings:
        warn(line)
    if done.undo:
        warn(f"`{done.undo}` takes back the whole run")
