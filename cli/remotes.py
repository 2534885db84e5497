"""remote, push, pull and clone."""

import os
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.text import counted, human_size

from .options import Json, Where, chosen_folder, examples, new_app, open_project, problems_found
from .output import print_json, print_table, progress_bar, say, warn

if TYPE_CHECKING:
    from cas.remote.pull import Pulled

app = new_app()
remote = new_app()
app.add_typer(
    remote,
    name="remote",
    no_args_is_help=True,
    help="Name the places that keep a copy of the project.",
    epilog=examples("remote add backup /mnt/disk/film --auto", "remote ls"),
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The remote's name.")]
Url = Annotated[
    str, typer.Argument(metavar="URL", help="The remote's folder, or s3://bucket/prefix.")
]
Which = Annotated[
    str | None,
    typer.Argument(
        metavar="REMOTE", help="The remote's name or URL. The default is the only one, or origin."
    ),
]
Partial = Annotated[
    bool, typer.Option("--partial", help="Go on without what the remote has no good copy of.")
]


@remote.command(
    "add", epilog=examples("remote add backup /mnt/disk/film", "remote add s3 s3://bucket/film")
)
def add(
    name: Name,
    url: Url,
    auto: Annotated[bool, typer.Option("--auto", help="Push to it during run and watch.")] = False,
    everything: Annotated[
        bool, typer.Option("--everything", help="Also send the files that git ignores.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Add a remote. S3 takes its endpoint, region and keys from the AWS_* variables."""
    added = open_project(where).remote_add(name, url, auto=auto, everything=everything)
    if as_json:
        print_json(added)
    else:
        say(f"added {added.name} at {added.url}; `ralph-cas push {added.name}` fills it")


@remote.command("ls", epilog=examples("remote ls"))
def list_remotes(as_json: Json = False, where: Where = None) -> None:
    """List the remotes, and what is not pushed to each."""
    found = open_project(where).remotes()
    if as_json:
        print_json(found)
        return
    if not found:
        warn("there is no remote; `ralph-cas remote add NAME URL` adds one")
        return
    rows = []
    for each in found:
        state = "all pushed" if each.in_use else "from a pulled config; see `remote trust`"
        if each.unpushed_commits:
            size = human_size(each.unpushed_bytes or 0)
            state = f"{counted(each.unpushed_commits, 'commit')} ({size}) not pushed"
        rows.append((each.name, each.url, "yes" if each.auto else "no", state))
    print_table(("NAME", "URL", "AUTO", "STATE"), rows)


@remote.command("rm", epilog=examples("remote rm backup"))
def remove(name: Name, as_json: Json = False, where: Where = None) -> None:
    """Forget a remote. What it holds is left alone."""
    removed = open_project(where).remote_rm(name)
    if as_json:
        print_json(removed)
    else:
        say(f"removed {removed.name}; {removed.url} keeps what it holds")


@remote.command(epilog=examples("remote trust"))
def trust(as_json: Json = False, where: Where = None) -> None:
    """Let this copy push to the remotes that came with a pull or from its original."""
    open_project(where).remote_trust()
    list_remotes(as_json, where)


@app.command(epilog=examples("push", "push backup --check"))
def push(
    which: Which = None,
    check: Annotated[
        bool, typer.Option("--check", help="Read the remote's bytes, and replace damaged ones.")
    ] = False,
    allow_secrets: Annotated[
        bool, typer.Option("--allow-secrets", help="Send log lines even if they hold a key.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Send a remote what it lacks."""
    with progress_bar("pushing") as progress:
        done = open_project(where).push(
            which, check=check, allow_secrets=allow_secrets, progress=progress
        )
    if as_json:
        print_json(done)
        return
    for key in done.mended:
        say(f"mended {key}")
    if done.checked_bytes is not None:
        say(f"checked {human_size(done.checked_bytes)} on {done.remote}")
    if done.commits or done.objects:
        say(f"pushed {_amount(done.commits, done.objects, done.bytes)} to {done.remote}")
    else:
        say(f"{done.remote} has everything {'else ' * bool(done.held_back)}already")
    if done.redacted:
        say(f"removed what was redacted from {done.remote}")
    if done.behind:
        say(f"it also has {counted(done.behind, 'newer commit')}; `ralph-cas pull` gets them")
    if done.held_back:
        say(
            f"not sent: {counted(done.held_back, 'file')} that git ignores; "
            "a remote that is added with --everything gets those too"
        )
    if done.withheld and done.commits:
        warn("what may hold keys, such as .ralphrc, was not pushed; see push_secrets in the config")


@app.command(epilog=examples("pull", "pull --join", "pull /mnt/disk/film"))
def pull(
    which: Which = None,
    join: Annotated[
        bool, typer.Option("--join", help="If both sides changed, put the local work on top.")
    ] = False,
    partial: Partial = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Take a remote's new history, keeping any local bytes that it replaces."""
    with progress_bar("pulling") as progress:
        done = open_project(where).pull(which, join=join, partial=partial, progress=progress)
    amount = _amount(done.commits, done.objects, done.bytes)
    summary = f"pulled {amount} from" if done.commits else "nothing new on"
    _report(done, f"{summary} {done.remote}", as_json)


@app.command(epilog=examples("clone /mnt/disk/film film", "clone s3://bucket/film film"))
def clone(
    url: Url,
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="The new or empty folder to make the project in.")
    ],
    partial: Partial = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Make a whole working project from a remote."""
    from cas.project import Project

    project = Project(os.path.join(chosen_folder(where) or ".", folder), warn=warn)
    with progress_bar("cloning") as progress:
        done = project.clone(url, partial=partial, progress=progress)
    _report(done, f"cloned {_amount(done.commits, done.objects, done.bytes)} to {folder}", as_json)


def _report(done: "Pulled", summary: str, as_json: bool) -> None:
    for note in done.notes:
        warn(note)
    if done.withheld:
        from cas.steps.history import in_brief

        warn(
            f"the content of {in_brief(done.withheld)} was never pushed, as it may hold keys or "
            "git ignores it; get it from its owner"
        )
    for name in done.lost:
        warn(f"the remote has no good copy of {name}")
    for each in done.conflicts:
        warn(
            f"conflict in {each.path}: {each.reason}. The local edit is {each.ours} and the "
            f"remote's is {each.theirs}; the file holds {each.current}. "
            f"`ralph-cas diff {shlex.join([each.ours, each.theirs])}` compares them"
        )
    if as_json:
        print_json(done)
    else:
        for change in done.renumbered:
            say(f"{change.old} is now {change.new}")
        for name in done.merged:
            say(f"merged both sides' edits as {name}")
        for kept in done.rescued:
            say(f"kept what was at {kept.path} as {kept.blake3[:16]}")
        say(summary)
        if done.ahead:
            say(f"{counted(done.ahead, 'commit')} here can be pushed")
    if done.lost or done.conflicts:
        raise problems_found()


def _amount(commits: int, objects: int, size: int) -> str:
    return f"{counted(commits, 'commit')} and {counted(objects, 'object')} ({human_size(size)})"
