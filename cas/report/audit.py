"""The audit: one result, from which its JSON, Markdown and HTML are all drawn.

It gathers the verdict of `verify`, the files that are gone or left out, the breaches that the
journal records, the chronology, the feedback before each retake, the scores, and all costs.
"""

import os
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from ..capture.scan import left_out
from ..logs import names
from ..logs.catalog import Catalog
from ..logs.entry_notes import is_gone
from ..logs.scores import Scoreboard
from ..logs.takes import Entry, Line, Past
from ..model.clock import timestamp
from ..model.errors import CasError, Rejected
from ..model.fold import fold
from ..model.names import MEDIA_EXTENSIONS
from ..model.settings import Owner
from ..model.state import Slot, Tracked
from ..model.text import printable
from ..model.times import format_time
from ..reconcile.findings import Finding, Verdict
from ..reconcile.rules import Rules
from ..remote.remotes import Unpushed, unpushed
from ..steps.history import steps_back
from ..store import history
from ..store.handle import Progress, Store
from ..tools.formats import loop_logs, ml_ralph_log
from ..tools.formats.ml_ralph_log import Hypothesis, Objective, Score
from .chronology import Event, chronology
from .cost import Cost, CostGroup, agent_charges, calls_since, charges_since, cost_of_calls
from .journal_summary import Action, Breach, JournalSummary, Run
from .lineage import Lineage
from .retakes import CONSENT, Prompt, Retake, prompts, retakes
from .rounds import Rounds
from .secrets import without_secrets
from .verdict import verdict
from .versions import VersionView, version_view
from .wording import moment

IsRecent = Callable[[str | None], bool]


class VersionedFile(Struct, frozen=True):
    """A slot, or a tracked picture, video or sound that a call made or that has inputs."""

    name: str
    type: str
    kind: str | None
    path: str
    versions: list[VersionView]


class ChangedFile(Struct, frozen=True):
    path: str
    owner: Owner | None
    changes: int
    version: int
    time: str
    deleted: bool


class Unprotected(Struct, frozen=True):
    """A file or folder that is left out of the store, and cannot be rebuilt."""

    path: str
    reason: str


class Counts(Struct, frozen=True):
    """These count the whole project, whatever `since` is."""

    slots: int
    takes: int
    tracked_files: int
    generations: int
    prompts: int
    assets: int
    ml_ralph_events: int


class Audit(Struct, frozen=True, kw_only=True):
    project: str
    time: str
    since: str | None
    ok: bool
    head: str | None
    verdict: Verdict
    counts: Counts
    gone: list[CostGroup]  # By path, the calls whose file is neither on disk nor stored.
    left_out: list[Unprotected] | None  # None where the store or its config cannot be read.
    unpushed: list[Unpushed] | None  # Likewise.
    chronology: list[Event]
    breaches: list[Breach]
    actions: list[Action]
    total_usd: Decimal
    spend: dict[str, Cost]
    failed_calls: list[Entry]
    slots: list[VersionedFile]
    retakes: list[Retake]
    consents: list[Prompt]
    stale: list[VersionView]
    runs: list[Run]
    loops: loop_logs.Loops | None
    changed_files: list[ChangedFile]
    hypotheses: list[Hypothesis]
    objective: Objective
    best: Score | None  # Of the whole project, whatever `since` is.
    scores: list[Score]


def audit(store: Store, since: datetime | None, progress: Progress | None = None) -> Audit:
    """`since` leaves out older events, but never the verdict or anything that is still wrong."""
    start = format_time(since) if since else None

    def is_recent(time: str | None) -> bool:
        return start is None or (time is not None and time >= start)

    checked = verdict(store, progress=progress)
    commits = list(history.read_commits(store.root))
    catalog = Catalog(store, fold(commits), commits)
    lineage = Lineage(catalog)
    journal = JournalSummary(commits, checked.problems)
    said = list(prompts(catalog))
    board = Scoreboard(catalog)
    scored = list(board.scores.values())
    calls = calls_since(catalog, start)
    charges = agent_charges(store, catalog.state, catalog.research)
    steps = list(steps_back(store.root, catalog.state))[::-1]
    rounds = Rounds(catalog, steps, charges)
    recent_charges = charges_since(store, charges, start)
    groupings = ("outcome", "kind", "endpoint", "slot", "round")
    sums = {by: cost_of_calls(catalog, calls, recent_charges, by, rounds) for by in groupings}
    others = (*map(_prompt_event, said), *map(_run_event, journal.runs.values()))
    events = chronology(catalog, steps, rounds, sums["round"], others)
    if not any(group.key for group in sums["round"].groups):
        del sums["round"]
    runs = [run for run in journal.runs.values() if is_recent(run.ended or run.started)]
    # A run or a round that began before `since` and went on after it is still shown.
    begun = {run.started for run in runs}
    metrics = catalog.other_reader.rows(names.LOOP_METRICS)
    loops = loop_logs.loops(row for row in metrics if is_recent(row.timestamp))
    damage = _Damage(checked.problems)
    catalog.finish()
    report = Audit(
        project=printable(os.path.basename(store.root)),
        time=timestamp(),
        since=start,
        ok=checked.ok,
        head=checked.head,
        verdict=checked,
        counts=Counts(
            slots=len(catalog.slots),
            takes=sum(len(line.takes) for line in catalog.slots.values()),
            tracked_files=len(catalog.files),
            generations=len(catalog.calls),
            prompts=len(said),
            assets=len(catalog.assets),
            ml_ralph_events=len(catalog.research),
        ),
        gone=_paid_and_gone(catalog),
        left_out=_unprotected(store) if commits else None,
        unpushed=_unpushed(store) if commits else [],
        chronology=[
            each
            for each in events
            if is_recent(each.time) or each.cost or (each.kind == "run" and each.time in begun)
        ],
        breaches=[
            each
            for each in journal.breaches
            if each.status == "open" or is_recent(each.resolved or each.time)
        ],
        actions=[each for each in journal.actions if is_recent(each.time)],
        total_usd=sums["kind"].total_usd,
        spend=sums,
        failed_calls=[mention.entry for mention in calls if mention.entry.failed],
        slots=[
            _versioned_file(lineage, line, damage)
            for line in sorted(catalog.lines(), key=_reading_order)
            if _has_takes(lineage, line) and is_recent(_last_change(catalog.past, line))
        ],
        retakes=[each for each in retakes(catalog, said) if is_recent(each.time)],
        consents=[each for each in said if each.stage == CONSENT and is_recent(each.time)],
        stale=[
            version_view(lineage, line, line.current)
            for line in catalog.lines()
            if line.current and line.by_number[line.current.version] in lineage.stale
        ],
        runs=runs,
        loops=loops,
        changed_files=list(_changed_files(catalog, is_recent)),
        hypotheses=ml_ralph_log.hypotheses(catalog.research, scored, is_recent),
        objective=board.objective,
        best=board.ranked[0] if board.ranked else None,
        scores=[score for score in scored if is_recent(score.time)],
    )
    return without_secrets(store.root, report)


def _prompt_event(prompt: Prompt) -> Event:
    about = ", ".join(filter(None, (prompt.stage, prompt.slot)))
    title = f"prompt ({about})" if about else "prompt"
    return Event(time=prompt.time or "", kind="prompt", title=title, text=prompt.text)


def _run_event(run: Run) -> Event:
    title = f"{'guarded run' if run.guard else 'run'} of {' '.join(run.command)}"
    ending = f"ended {moment(run.ended)} with exit code {run.exit_code}"
    text = ending if run.ended else "still running, or killed"
    return Event(time=run.started, kind="run", title=title, text=text)


def _paid_and_gone(catalog: Catalog) -> list[CostGroup]:
    """A call with no price counts as paid. One that cost nothing can be made again."""
    by_path: dict[str, CostGroup] = {}
    for mention in catalog.calls:
        entry = mention.entry
        is_stored = entry.ref or mention.digest in catalog.state.objects
        if entry.file and entry.cost_usd != 0 and not (entry.failed or is_stored):
            by_path.setdefault(entry.file, CostGroup(entry.file)).count(entry.cost_usd, False)
    root, state, renames = catalog.store.root, catalog.state, catalog.renames
    gone = [paid for path, paid in by_path.items() if is_gone(root, state, renames, path)]
    return sorted(gone, key=lambda paid: paid.total_usd, reverse=True)


class _Damage:
    """Finds the problem that `verify` has with a version."""

    def __init__(self, problems: list[Finding]) -> None:
        self._lost = [each for each in problems if each.kind == "lost"]
        self._by_path = {each.path: each for each in problems if each.kind in ("missing", "edited")}

    def of(self, view: VersionView, line: Line) -> Finding | None:
        # Lost bytes are one finding, whose detail lists every version that had them.
        for each in self._lost:
            if any(f"{before} {view.ref}{after}" in each.detail for before, after in _LIST_JOINTS):
                return each
        current = self._by_path.get(line.path) if view.current else None
        return current or self._by_path.get(view.file or "")


_LIST_JOINTS = list(product(("copy of", ","), (",", " is left")))


def _unprotected(store: Store) -> list[Unprotected] | None:
    try:
        return [Unprotected(each.path, each.reason) for each in left_out(store) if each.is_at_risk]
    except CasError:
        return None  # The verdict names the cause.


def _unpushed(store: Store) -> list[Unpushed] | None:
    try:
        return unpushed(history.load(store.root))
    except Rejected:
        return None  # The verdict names the cause.


def _has_takes(lineage: Lineage, line: Line) -> bool:
    if isinstance(line.series, Slot):
        return True
    is_media = line.path.lower().endswith(MEDIA_EXTENSIONS)
    return is_media and any(take.calls or take in lineage.sources for take in line.takes)


def _reading_order(line: Line) -> tuple[bool, str]:
    """Slots first, and scene-2 before scene-10."""
    padded = re.sub("[0-9]+", lambda number: number[0].zfill(12), line.series.name.lower())
    return not isinstance(line.series, Slot), padded


def _last_change(past: Past, line: Line) -> str:
    """When a slot or file last changed. Adopted takes count from when they were made."""
    commits = [change.commit for change in past.changes[type(line.series), line.series.name]]
    recorded = [past.ordered_times[commits[-1]]] if commits[-1] > commits[0] else []
    return max([*(take.time for take in line.takes), *recorded])


def _versioned_file(lineage: Lineage, line: Line, damage: _Damage) -> VersionedFile:
    series = line.series
    type_, kind = ("slot", series.kind) if isinstance(series, Slot) else ("tracked", None)
    views = (version_view(lineage, line, version) for version in series.versions)
    versions = [replace(view, damage=damage.of(view, line)) for view in views]
    return VersionedFile(series.name, type_, kind, line.path, versions)


def _changed_files(catalog: Catalog, is_recent: IsRecent) -> Iterator[ChangedFile]:
    """Tracked files that were edited, deleted or added after the store's first files."""
    config = catalog.state.summary.config
    rules = Rules(config.settings) if config else None
    past = catalog.past
    first = min((commit for commit, _ in past.added.values()), default=0)
    for path, tracked in sorted(catalog.state.files.items()):
        added = (past.added[Tracked, path, version.version] for version in tracked.versions)
        times = [time for commit, time in added if commit > first]
        if times := sorted(filter(is_recent, times + past.deleted.get(path, []))):
            rule = rules.classify(path) if rules else None
            owner = rule.owner if rule else None
            number = tracked.current.version
            yield ChangedFile(path, owner, len(times), number, times[-1], tracked.deleted)
