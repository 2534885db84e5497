"""The audit as one model, from which its JSON, Markdown and HTML are all drawn."""

import os
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from ..logs import names
from ..logs.catalog import Catalog
from ..logs.claims import Entry
from ..logs.takes import Line, Past
from ..model.clock import timestamp
from ..model.errors import Rejected
from ..model.fold import fold
from ..model.names import MEDIA_EXTENSIONS
from ..model.settings import Owner
from ..model.state import Slot, Tracked
from ..model.text import printable
from ..model.times import format_time
from ..reconcile.findings import Verdict
from ..reconcile.rules import Rules
from ..remote.status import Unpushed, unpushed
from ..store import history
from ..store.handle import Progress, Store
from .cost import Cost
from .feedback import CONSENT, Prompt, Retake, prompts, retakes
from .happenings import Action, Breach, Happenings, Run
from .lineage import Lineage
from .private import without_secrets
from .research import Hypothesis, Score, hypotheses, scores
from .spend import spend
from .verdict import verdict
from .views import VersionView, version_view

IsRecent = Callable[[str | None], bool]


class Takes(Struct, frozen=True):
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


class Loops(Struct):
    """From the metrics of a ralph-claude-code loop."""

    loops: int = 0
    failed: int = 0
    calls: int = 0
    seconds: int = 0
    first: str | None = None
    last: str | None = None


class Counts(Struct, frozen=True):
    """Of the whole project, whatever `since` is."""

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
    unpushed: list[Unpushed] | None  # None where the config cannot be read.
    breaches: list[Breach]
    actions: list[Action]
    total_usd: Decimal
    spend: dict[str, Cost]
    failed_calls: list[Entry]
    slots: list[Takes]
    retakes: list[Retake]
    consents: list[Prompt]
    stale: list[VersionView]
    runs: list[Run]
    loops: Loops | None
    changed_files: list[ChangedFile]
    hypotheses: list[Hypothesis]
    scores: list[Score]


def audit(store: Store, since: datetime | None, progress: Progress | None = None) -> Audit:
    """`since` narrows what happened. The verdict and what is still wrong are always whole."""
    start = format_time(since) if since else None

    def is_recent(time: str | None) -> bool:
        return start is None or (time is not None and time >= start)

    checked = verdict(store, progress=progress)
    commits = list(history.read_commits(store.root))
    catalog = Catalog(store, fold(commits), commits)
    lineage = Lineage(catalog)
    past = Happenings(commits, checked.problems)
    said = list(prompts(catalog))
    scored = list(scores(catalog).values())
    calls = [claim for claim in catalog.calls if is_recent(claim.entry.time)]
    for claim in catalog.calls if start else ():
        if claim.entry.time is None:
            catalog.reader.remark_on_time(claim.entry.log, claim.entry.line, "left out")
    sums = {by: spend(catalog, calls, by) for by in ("outcome", "kind", "endpoint", "slot")}
    loops = _loops(catalog, is_recent)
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
        unpushed=_unpushed(store) if commits else [],
        breaches=[
            each
            for each in past.breaches
            if each.status == "open" or is_recent(each.resolved or each.time)
        ],
        actions=[each for each in past.actions if is_recent(each.time)],
        total_usd=sums["kind"].total_usd,
        spend=sums,
        failed_calls=[claim.entry for claim in calls if claim.entry.failed],
        slots=[
            _takes(lineage, line)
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
        runs=[run for run in past.runs.values() if is_recent(run.ended or run.started)],
        loops=loops,
        changed_files=list(_changed_files(catalog, is_recent)),
        hypotheses=hypotheses(catalog.research, scored, is_recent),
        scores=[score for score in scored if is_recent(score.time)],
    )
    return without_secrets(store.root, report)


def _unpushed(store: Store) -> list[Unpushed] | None:
    try:
        return unpushed(store)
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
    """When it last changed. The takes that it was adopted with count from when they were made."""
    commits = [change.commit for change in past.changes[type(line.series), line.series.name]]
    recorded = [past.ordered_times[commits[-1]]] if commits[-1] > commits[0] else []
    return max([*(take.time for take in line.takes), *recorded])


def _takes(lineage: Lineage, line: Line) -> Takes:
    series = line.series
    type_, kind = ("slot", series.kind) if isinstance(series, Slot) else ("tracked", None)
    versions = [version_view(lineage, line, version) for version in series.versions]
    return Takes(series.name, type_, kind, line.path, versions)


def _loops(catalog: Catalog, is_recent: IsRecent) -> Loops | None:
    def whole(value: object) -> int:
        return round(value) if isinstance(value, int | float) else 0

    found = Loops()
    for row in catalog.other_reader.rows(names.LOOP_METRICS):
        if is_recent(time := row.timestamp):
            found.loops += 1
            found.failed += row.fields.get("success") is False
            found.calls += whole(row.fields.get("calls"))
            found.seconds += whole(row.fields.get("duration"))
            found.first, found.last = found.first or time, time or found.last
    return found if found.loops else None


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
