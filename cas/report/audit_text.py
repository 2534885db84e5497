"""The audit in words: a summary, sections of text and tables, and those as Markdown.

The terminal and the page draw the same summary and sections, so all three always say the same.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from ..model.text import counted, first_few, human_size
from ..reconcile.findings import Finding
from ..tools.formats.ml_ralph_log import Hypothesis, ranked
from .audit import Audit
from .chronology_text import Line, lines
from .cost import CostGroup
from .journal_summary import Breach
from .retakes import Retake
from .wording import (
    SCORE_HEADER,
    cost_of,
    cost_rows,
    input_state,
    moment,
    objective_words,
    one_line,
    price,
    score_row,
    scored_file,
    status_words,
    sum_of,
    usd,
)

_MOST_ROWS = 500
_MOST_MARKDOWN_ROWS = 10
# How many events of the chronology get a line of their own. The rest are folded between them.
_MOST_APART = 250
_MOST_APART_IN_MARKDOWN = 12
_MOST_SPARKS = 40
_FIGURES = ("USD", "Calls", "Unpriced", "Errors", "Changes")


class Fact(Struct, frozen=True):
    """One answer of the summary: a line in the terminal and the Markdown, a tile on the page."""

    section: str
    tone: str  # bad, warning, good or plain
    figure: str
    detail: str

    def __str__(self) -> str:
        return f"{self.figure}: {self.detail}"


class Table(Struct, frozen=True):
    title: str | None
    header: Sequence[str]
    rows: list[list[str]]
    count: int  # With the rows that were left off.
    is_detail: bool  # It is on the page, and not in the Markdown.

    @property
    def figures(self) -> list[bool]:
        return [name in _FIGURES for name in self.header]

    def more_than(self, shown: int) -> str | None:
        left = self.count - shown
        return f"And {counted(left, 'more row')}; audit --json has them all." if left > 0 else None


class Section(Struct, frozen=True):
    id: str
    title: str
    text: list[str]
    tables: list[Table] = []
    chronology: list[Line] = []


def summary(audit: Audit) -> list[Fact]:
    """The answers at a glance. Those that need action come first."""
    tones = ("bad", "warning", "good", "plain")
    return sorted((*_safety(audit), *_results(audit)), key=lambda fact: tones.index(fact.tone))


def _safety(audit: Audit) -> Iterator[Fact]:
    """Whether everything is still there, and what is not protected."""
    verdict = audit.verdict
    read = f"{counted(verdict.checked.files, 'file')} ({human_size(verdict.checked.bytes)})"
    if audit.head is None:
        yield Fact("verdict", "bad", "No store", "nothing is protected")
    elif not audit.ok:
        yield Fact(
            "verdict", "bad", counted(len(verdict.problems), "problem"), f"found by reading {read}"
        )
    elif not audit.gone:
        yield Fact("verdict", "good", "Intact", f"read every byte of {read}")
    if audit.gone:
        gone = counted(len(audit.gone), "paid file is gone", "paid files are gone")
        paid = usd(CostGroup.of(audit.gone))
        yield Fact("verdict", "bad", gone, f"never stored; the calls cost {paid}")
    yield from _deletions(audit)
    if left := audit.left_out:
        paths = counted(len(left), "path is left out", "paths are left out")
        named = first_few([one_line(each.path, 80) for each in left])
        yield Fact("verdict", "warning", paths, f"nothing protects {named}")
    if unstored := sum(note.kind == "untracked" for note in verdict.notes):
        files = counted(unstored, "file is not stored yet", "files are not stored yet")
        yield Fact("verdict", "warning", files, "run ralph-cas snapshot")
    if audit.head and audit.unpushed == []:
        yield Fact("verdict", "plain", "No remote", "this machine has the only copy")
    for each in audit.unpushed or ():
        if each.commits:
            behind = f"{counted(each.commits, 'commit')} and {human_size(each.bytes)}"
            yield Fact("verdict", "warning", f"Not pushed to {one_line(each.remote)}", behind)
        if each.held_back:
            staying = counted(each.held_back, "file stays here", "files stay here")
            why = f"{one_line(each.remote)} gets no file that git ignores"
            yield Fact("verdict", "plain", staying, why)
    if audit.breaches:
        breaches = counted(len(audit.breaches), "breach", "breaches")
        still_open = sum(each.status == "open" for each in audit.breaches)
        tone = "warning" if still_open else "plain"
        yield Fact(
            "breaches", tone, breaches, f"a log or a take was altered; {still_open:,} still open"
        )
    if audit.stale:
        stale = counted(len(audit.stale), "stale output")
        yield Fact("stale", "warning", stale, "made from takes that were replaced")


def _deletions(audit: Audit) -> Iterator[Fact]:
    """Files that are still gone. A deletion that was made in another copy has no step here."""
    events = audit.chronology
    unexplained = {each.path for each in audit.changed_files if each.deleted}
    unexplained.difference_update(*(event.deleted for event in events))
    if count := len(unexplained) + sum(len(event.still_gone) for event in events):
        files = counted(count, "file was deleted", "files were deleted")
        worst = max(reversed(events), key=lambda event: len(event.still_gone), default=None)
        if worst and worst.still_gone:
            share = f"{len(worst.still_gone):,} of them " if len(worst.still_gone) < count else ""
            by = f"{share}by step {worst.step} ({one_line(worst.title, 60)})"
            yield Fact("chronology", "warning", files, f"{by}; {worst.undo} takes that back")
        else:
            yield Fact("runs", "warning", files, "ralph-cas restore brings one back")


def _results(audit: Audit) -> Iterator[Fact]:
    """What happened, what won, and what it all cost."""
    kinds = Counter(event.kind for event in audit.chronology)
    if kinds["step"] > 1:
        within = [counted(kinds[kind], kind) for kind in ("run", "round") if kinds[kind]]
        last = f"the last at {moment([e for e in audit.chronology if e.step][-1].time)}"
        yield Fact(
            "chronology", "plain", counted(kinds["step"], "step"), ", ".join([*within, last])
        )
    if best := audit.best:
        goal = objective_words(audit.objective) + ", but rejected" * best.rejected
        where = f"{one_line(scored_file(best))}; {goal}"
        yield Fact("hypotheses", "plain", f"Best score {best.mean}", where)
    elif audit.scores and audit.objective.trouble:
        yield Fact("hypotheses", "warning", "No best score", one_line(audit.objective.trouble))
    total = audit.spend["outcome"]
    if total.calls:
        parts = {"failed": total.errors, "unpriced": total.unpriced}
        counts = [f"{count:,} {word}" for word, count in parts.items() if count]
        detail = ", ".join([counted(total.calls, "call"), *counts])
        yield Fact("spend", "plain", usd(total), detail)
    for group in total.groups:
        if group.key == "rejected" and group.total_usd:
            yield Fact("spend", "plain", usd(group), "on takes that are not chosen")


def outline(audit: Audit, most_apart: int = _MOST_APART) -> list[Section]:
    """The verdict, and each other section that has something to show."""
    rest = (_runs, _breaches, _stale, _spend, _failed_calls, _retakes, _consents)
    sections = [_verdict(audit), _research(audit), _chronology(audit, most_apart)]
    sections += (part(audit) for part in rest)
    return [section for section in sections if section.text or section.tables or section.chronology]


def _table(
    title: str | None,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    most: int | None = _MOST_ROWS,
    is_detail: bool = False,
) -> list[Table]:
    """One table, or none if there are no rows."""
    rows = iter(rows)
    cells = [[one_line(cell, 600) for cell in row] for row in islice(rows, most)]
    count = len(cells) + sum(1 for _ in rows)
    return [Table(title, header, cells, count, is_detail)] if cells else []


def _verdict(audit: Audit) -> Section:
    verdict, counts = audit.verdict, audit.counts
    if audit.head is None:
        text = [
            "There is no readable store here, so no entry can be matched to a version. "
            "What follows comes from the logs alone."
        ]
    else:
        takes = f"{counted(counts.slots, 'slot')} with {counted(counts.takes, 'take')}"
        slots = f"{takes}, and " if counts.slots else ""
        files = counted(counts.tracked_files, "tracked file")
        text = [f"The store holds {slots}{files}. Its head is {audit.head}."]
    text += (
        f"Everything{' else' * bool(each.held_back)} has been pushed to {one_line(each.remote)}."
        for each in audit.unpushed or ()
        if not each.commits
    )
    logged = {
        "generation": counts.generations,
        "user prompt": counts.prompts,
        "user asset": counts.assets,
        "ml-ralph event": counts.ml_ralph_events,
    }
    if parts := [counted(count, noun) for noun, count in logged.items() if count]:
        text.append(f"The logs hold {', '.join(parts)}.")

    def findings(title: str, found: list[Finding]) -> list[Table]:
        rows = ((f.kind, _place(f.path, f.line), f.detail, f.fix) for f in found)
        return _table(title, ("Kind", "Where", "Detail", "Fix"), rows)

    left = ((each.path, each.reason) for each in audit.left_out or ())
    gone = ((each.key, sum_of(each), each.calls) for each in audit.gone)
    tables = [
        *findings("Problems", verdict.problems),
        *_table("Paid files that are gone", ("File", "USD", "Calls"), gone),
        *_table("Left out, and not protected", ("Path", "Why"), left),
        *findings("Notes", verdict.notes),
    ]
    return Section("verdict", "Verdict", text, tables)


def _place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


def _chronology(audit: Audit, most_apart: int) -> Section:
    shown = lines(audit.chronology, most_apart)
    text = []
    if any(line.undo for line in shown):
        text.append("undo N takes back that step alone, and undo --to N every step after it.")
    if any(line.folded for line in shown):
        text.append("What is routine is folded; ralph-cas history lists every step.")
    return Section("chronology", "What happened", [" ".join(text)] if text else [], [], shown)


def _breaches(audit: Audit) -> Section:
    def row(each: Breach) -> tuple[object, ...]:
        status = " ".join(filter(None, (each.status, moment(each.resolved))))
        return (
            moment(each.time) or "by this audit",
            _place(each.path, each.line),
            each.kind,
            f"{status}: {each.reason}" if each.reason else status,
            each.found and f"ralph-cas get {each.found[:16]}",
        )

    open_first = sorted(audit.breaches, key=lambda each: each.status != "open")
    header = ("Noticed", "Where", "Kind", "Status", "As found")
    actions = ((moment(each.time), each.action, each.path, each.detail) for each in audit.actions)
    tables = [
        *_table(None, header, map(row, open_first), most=None),
        *_table("Other repairs, rescues and purges", ("Time", "Action", "What", "Detail"), actions),
    ]
    return Section("breaches", "Breaches of append-only", [], tables)


def _spend(audit: Audit) -> Section:
    total = audit.spend["kind"]
    text = [f"Total: {usd(total)} for {counted(total.calls, 'call')}."] if total.calls else []
    if total.left_out:
        text.append(
            f"The total leaves out {counted(total.left_out, 'line')} that could not be read."
        )
    rounds = audit.spend["round"].groups if "round" in audit.spend else ()
    if paid := [group for group in rounds if group.key and group.total_usd]:
        dearest = max(paid, key=lambda group: group.total_usd)
        text.append(f"The dearest round was {dearest.key}, at {usd(dearest)}.")
    tables = []
    for by, cost in audit.spend.items() if total.calls else ():
        header = (by.capitalize(), "USD", "Calls", "Unpriced", "Errors")
        tables += _table(f"By {by}", header, cost_rows(cost, "… "), is_detail=by != "kind")
    return Section("spend", "Spend", text, tables)


def _failed_calls(audit: Audit) -> Section:
    rows = (
        (moment(e.time), e.slot, e.endpoint, e.error, price(e.cost_usd), e.note, e.line)
        for e in audit.failed_calls
    )
    tables = _table(None, ("Time", "Slot", "Endpoint", "Error", "USD", "Note", "Line"), rows)
    return Section("failed", "Failed calls", [], tables)


def _retakes(audit: Audit) -> Section:
    def feedback(retake: Retake | None) -> str:
        if retake is None:
            return ""
        said = [f"“{one_line(prompt.text, 180)}”" for prompt in retake.feedback]
        earlier = [f"({retake.earlier_feedback:,} earlier)"] if retake.earlier_feedback else []
        return " ".join([*earlier, *said])

    retakes = {(each.slot, each.version): each for each in audit.retakes}
    retaken = {slot for slot, _ in retakes}
    rows = (
        (
            take.ref,
            moment(take.created),
            ", ".join(status_words(take)),
            cost_of(take),
            take.match,
            feedback(retakes.get((slot.name, take.version))),
            take.prompt,
            take.note,
        )
        for slot in audit.slots
        if slot.type == "slot" and slot.name in retaken
        for take in slot.versions
        if not take.copy_of and (audit.since is None or take.created >= audit.since)
    )
    header = ("Take", "Time", "Outcome", "USD", "Match", "Feedback before it", "Prompt", "Note")
    tables = _table(None, header, rows, is_detail=True)
    text = f"{counted(len(retakes), 'retake')} in {counted(len(retaken), 'slot')}."
    return Section("retakes", "Retakes", [text] if retakes else [], tables)


def _consents(audit: Audit) -> Section:
    rows = ((moment(each.time), each.slot, each.text) for each in audit.consents)
    tables = _table(None, ("Time", "Slot", "Reason"), rows)
    return Section("consent", "no-ref-consent overrides", [], tables)


def _stale(audit: Audit) -> Section:
    rows = (
        (version.ref, link.ref, input_state(link), link.match)
        for version in audit.stale
        for link in version.inputs
        if link.replaced or link.stale
    )
    tables = _table(None, ("Output", "Made from", "Which is", "Match"), rows)
    return Section("stale", "Stale outputs", [], tables)


def _research(audit: Audit) -> Section:
    places = {score.line: at for at, score in enumerate(ranked(audit.scores, audit.objective))}
    best_first = sorted(audit.scores, key=lambda score: places.get(score.line, len(places)))
    steps = (row for story in audit.hypotheses for row in _story(story))
    tables = [
        *_table(
            f"Scores{', best first' if places else ''}", SCORE_HEADER, map(score_row, best_first)
        ),
        *_table("Hypotheses", ("Hypothesis", "Step", "Time", "Result", "Detail"), steps),
    ]
    stories = counted(len(audit.hypotheses), "hypothesis", "hypotheses")
    text = f"{stories} and {counted(len(audit.scores), 'evaluation')}"
    text += f" ({objective_words(audit.objective)})."
    if audit.objective.baseline is not None:
        text += f" The baseline is {audit.objective.baseline}."
    if len(means := [score.mean for score in audit.scores if score.mean is not None]) > 1:
        text += f" The scores lie between {min(means)} and {max(means)}: {_sparkline(means)}"
    return Section("hypotheses", "Experiments", [text] if tables else [], tables)


def _sparkline(values: list[float]) -> str:
    """A bar for each value, or for the mean of each run of them where there are many."""
    each = -(-len(values) // _MOST_SPARKS)
    runs = (values[at : at + each] for at in range(0, len(values), each))
    low, spread = min(values), max(values) - min(values) or 1
    return "".join("▁▂▃▄▅▆▇█"[round(7 * (sum(run) / len(run) - low) / spread)] for run in runs)


def _story(story: Hypothesis) -> Iterator[tuple[object, ...]]:
    expected = story.expected and f"expected {story.expected}"
    yield story.id, "claim", "", expected, story.claim or "(never stated)"
    steps: list[tuple[str, str, str | None, str | None]] = []
    for each in story.experiments:
        result = ", ".join(f"{name} {value}" for name, value in each.metrics.items())
        scored = f"scored {scored_file(each.score)}" if each.score else None
        detail = "; ".join(filter(None, (each.name, each.observations, scored)))
        steps.append(("experiment", moment(each.time), result, detail))
    steps += (("decision", moment(each.time), each.action, each.reason) for each in story.decisions)
    yield from ((story.id, *step) for step in sorted(steps, key=lambda step: step[1]))


def _runs(audit: Audit) -> Section:
    touched = [
        (moment(run.started), path, fates.get(path, "left changed"))
        for run in audit.runs
        for fates in [
            dict.fromkeys(run.deleted, "deleted") | dict.fromkeys(run.put_back, "put back")
        ]
        for path in run.user_files_changed
    ]
    others = [
        (moment(run.started), path)
        for run in audit.runs
        for path in sorted(set(run.put_back).difference(run.user_files_changed))
    ]
    text = []
    if paths := {row[1] for row in (*touched, *others)}:
        text = [f"Runs changed or deleted {counted(len(paths), 'user-owned or guarded file')}."]
    if loops := audit.loops:
        text.append(
            f"The loop's metrics show {counted(loops.loops, 'loop')} ({loops.failed:,} failed) "
            f"with {counted(loops.calls, 'call')} in {loops.seconds:,} seconds, "
            f"from {moment(loops.first) or 'unknown'} to {moment(loops.last) or 'unknown'}."
        )
    dropped = ((moment(run.started), task) for run in audit.runs for task in run.dropped_tasks)
    changed = (
        (f.path, f.owner, f.changes, "deleted" if f.deleted else f"v{f.version}", moment(f.time))
        for f in sorted(audit.changed_files, key=lambda file: not file.deleted)
    )
    # The chronology says the same, unless the changes are older than this copy's steps.
    told = {path for e in audit.chronology for path in (*e.added, *e.changed, *e.deleted)}
    is_told = all(file.path in told for file in audit.changed_files)
    header = ("File", "Owner", "Changes", "Now", "Time")
    tables = [
        *_table("User-owned files that runs changed or deleted", ("Run", "File", "Then"), touched),
        *_table("Other files that the guard put back", ("Run", "File"), others),
        *_table("Tasks dropped from the plan", ("Run", "Task"), dropped),
        *_table("Tracked files that changed", header, changed, is_detail=is_told),
    ]
    return Section("runs", "Runs and changed files", text, tables)


# An underscore inside a word is no markup. The last two would make a bare address a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(audit: Audit) -> str:
    period = f", of what happened since {moment(audit.since)}" if audit.since else ""
    blocks = [
        f"# Audit of {_escaped(one_line(audit.project))}",
        f"Made {moment(audit.time)}{period}.",
        "\n".join(f"- {_escaped(str(fact))}" for fact in summary(audit)),
    ]
    for section in outline(audit, _MOST_APART_IN_MARKDOWN):
        body = list(map(_escaped, section.text))
        body += filter(None, ["\n".join(map(_item, section.chronology))])
        body += (b for table in section.tables if not table.is_detail for b in _blocks(table))
        blocks += [f"## {section.title}", *body] if body else ()
    return "\n\n".join(blocks) + "\n"


def _item(line: Line) -> str:
    deleted = f"**{_escaped(line.deleted)}**" if line.is_loss else _escaped(line.deleted)
    what = "; ".join(filter(None, (deleted, _escaped(line.text))))
    undo = f" → `{line.undo}`" if line.undo else ""
    return f"- {line.time} {_escaped(line.title)}{': ' * bool(what)}{what}{undo}"


def _blocks(table: Table) -> Iterator[str]:
    if table.title:
        yield f"### {table.title}"
    rule = ["---:" if figure else "---" for figure in table.figures]
    rows = (_row(map(_escaped, row)) for row in table.rows[:_MOST_MARKDOWN_ROWS])
    yield "\n".join([_row(table.header), _row(rule), *rows])
    if more := table.more_than(_MOST_MARKDOWN_ROWS):
        yield more


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
