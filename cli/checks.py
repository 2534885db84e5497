"""verify and repair."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cas.model.text import counted, human_size

from .all_projects import All, report_all
from .options import DryRun, Json, Where, examples, new_app, open_project, problems_found
from .output import print_json, progress_bar, say

if TYPE_CHECKING:
    from cas.project import Project
    from cas.reconcile.findings import Finding, Verdict
    from cas.reconcile.repair import Repair

app = new_app()
_MOST_NOTES = 20


@app.command(epilog=examples("verify", "verify --quick --json"))
def verify(
    quick: Annotated[
        bool, typer.Option("--quick", help="Check only sizes, and read no content.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on notes too.")] = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="HEAD", help="Check that history still contains this earlier head."),
    ] = None,
    manifest_only: Annotated[
        bool, typer.Option("--manifest-only", help="Check a copy that has no store.")
    ] = False,
    every: All = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Check every byte of every copy, name and log."""
    if every:
        if against is not None:
            raise typer.BadParameter("a head belongs to one project", param_hint="--against")
        report_all(
            where,
            as_json,
            lambda project: project.verify(quick=quick, strict=strict, manifest_only=manifest_only),
            {
                "problems": lambda verdict: len(verdict.problems),
                "notes": lambda verdict: len(verdict.notes),
                "files": lambda verdict: verdict.checked.files,
                "sized_bytes" if quick else "read_bytes": lambda verdict: verdict.checked.bytes,
            },
            lambda verdict: verdict.ok,
        )
        return
    from cas.store.forks import meanwhile

    project = open_project(where)
    # This walks the whole project again, for which a core is free while the journal is read.
    asked = meanwhile(partial(_unprotected, project))
    with nullcontext(lambda: None) if as_json or manifest_only else asked as unprotected:
        with progress_bar("checking") as progress:
            verdict = project.verify(
                quick=quick,
                strict=strict,
                against=against,
                manifest_only=manifest_only,
                progress=progress,
            )
        if as_json:
            print_json(verdict)
        else:
            has_store = verdict.head and all(each.kind != "journal" for each in verdict.problems)
            _print_verdict(verdict, unprotected() if has_store else None)
    if not verdict.ok:
        raise problems_found()


@app.command(
    epilog=examples("repair --dry-run", 'repair --accept logs/generations.jsonl --reason "rebased"')
)
def repair(
    dry_run: DryRun = False,
    accept: Annotated[
        str | None, typer.Option(metavar="PATH", help="Keep this rewritten log as it is.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="REASON", help="Say why the log is accepted.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Mend what verify finds, keeping whatever is replaced."""
    if (accept is None) != (reason is None) or (accept is not None and dry_run):
        raise typer.BadParameter("--accept and --reason go together, and without --dry-run")
    project = open_project(where, may_be_gone=True)
    if accept is not None and reason is not None:
        project.accept(accept, reason)
        if as_json:
            print_json({"accepted": accept, "reason": reason})
        else:
            say(f"{accept} starts again as it is; `ralph-cas ls --rescued` has the old lines")
        return
    with progress_bar("checking") as progress:
        done = project.repair(dry_run=dry_run, progress=progress)
    if as_json:
        print_json(done)
    else:
        _print_repair(project, done)
    if not done.ok:
        raise problems_found()


def print_findings(word: str, findings: Sequence["Finding"], *, fixes: bool = True) -> None:
    for each in findings:
        place = f"{each.path}:{each.line}" if each.line else each.path
        say(f"{word} [{each.kind}] {place}: {each.detail}")
        if fixes and each.fix:
            say(f"  fix: {each.fix}")


def _unprotected(project: "Project") -> str | None:
    from cas.capture.scan import left_out, unprotected_line
    from cas.store.handle import Store

    return unprotected_line(left_out(Store(str(project.root), say)))


def _print_verdict(verdict: "Verdict", unprotected: str | None) -> None:
    print_findings("problem", verdict.problems)
    print_findings("note", verdict.notes[:_MOST_NOTES])
    if len(verdict.notes) > _MOST_NOTES:
        say(f"and {counted(len(verdict.notes) - _MOST_NOTES, 'more note')}; --json lists them all")
    if unprotected:
        say(unprotected)
    counts = f"{counted(len(verdict.problems), 'problem')}, {counted(len(verdict.notes), 'note')}"
    size = f"{counted(verdict.checked.files, 'file')}, {human_size(verdict.checked.bytes)}"
    how = f"sizes of {size}; content was not read" if verdict.quick else size
    say(f"{'ok' if verdict.ok else 'FAILED'}: {counts}; checked {how}")
    if verdict.head:
        say(f"head {verdict.head}")


def _print_repair(project: "Project", done: "Repair") -> None:
    from cas.steps.history import in_brief
    from cas.store.layout import STORE

    print_findings("would mend" if done.dry_run else "mended", done.mended, fixes=False)
    named = {each.path for each in done.mended}
    if STORE in named and not done.dry_run:  # Files that come back with a store have no findings.
        written = {action.path for action in done.actions if action.kind == "write"} - named
        if files := sorted(path for path in written if not path.startswith(f"{STORE}/")):
            say(f"brought back {in_brief(files)}")
    for each in done.rescued:
        say(f"rescued {each.path}: ralph-cas get {each.blake3[:16]}")
    if done.swept:
        verb = "would clear" if done.dry_run else "cleared"
        say(f"{verb} {counted(len(done.swept), 'leftover')} of stopped commands")
    print_findings("remains", done.remaining)
    if not (done.mended or done.swept or done.remaining):
        say("nothing to repair")
        if deleted := project.status().deleted:  # That is history, and no damage.
            say(f"deleted since the last step: {in_brief(deleted)}; see `ralph-cas undo`")
