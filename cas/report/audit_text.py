"""The audit as sections of plain text and tables, and those as Markdown.

The HTML page draws the same sections, so the two always say the same.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from ..model.text import counted, human_size
from .audit import Audit, Breach, Retake
from .research import Hypothesis
from .wording import (
    cost_of,
    cost_rows,
    dollars,
    input_state,
    moment,
    one_line,
    price,
    score_row,
    scored_file,
    status_words,
)

_MOST_ROWS = 500
_MOST_NOTES = 50
_FIGURES = ("USD", "Calls", "Unpriced", "Errors", "Changes", "Exit")


class Table(Struct, frozen=True):
    title: str | None
    header: Sequence[str]
    rows: list[list[str]]
    more: str | None  # Says how many rows were left off.

    @property
    def figures(self) -> list[bool]:
        return [name in _FIGURES for name in self.header]


class Section(Struct, frozen=True):
    id: str
    title: str
    text: list[str]
    tables: list[Table] = []


def outline(audit: Audit) -> list[Section]:
    """A section that could only be empty in this kind of project is left out."""
    makes_media = audit.counts.generations or audit.counts.slots or audit.counts.prompts
    sections = [_verdict(audit), _breaches(audit), _spend(audit)]
    if makes_media:
        sections += [_failed_calls(audit), _retakes(audit), _consents(audit)]
    if makes_media or audit.stale:
        sections.append(_stale(audit))
    if audit.counts.ml_ralph_events:
        sections.append(_research(audit))
    return [*sections, _runs(audit)]


def headline(audit: Audit) -> str:
    if audit.head is None:
        return "No store"
    return "Intact" if audit.ok else counted(len(audit.verdict.problems), "problem")


def _table(
    title: str | None,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    most: int | None = _MOST_ROWS,
) -> list[Table]:
    """One table, or none if there are no rows."""
    rows = iter(rows)
    cells = [[one_line(cell, 600) for cell in row] for row in islice(rows, most)]
    left = sum(1 for _ in rows)
    more = f"And {counted(left, 'more row')}; audit --json has them all." if left else None
    return [Table(title, header, cells, more)] if cells else []


def _verdict(audit: Audit) -> Section:
    verdict, counts = audit.verdict, audit.counts
    if audit.head is None:
        text = [
            "There is no readable store here, so nothing is protected, and no entry can be "
            "matched to a version. What follows comes from the logs alone."
        ]
    else:
        found = (
            f"{counted(len(verdict.problems), 'problem')}, {counted(len(verdict.notes), 'note')}"
        )
        read = f"{counted(verdict.checked.files, 'file')} ({human_size(verdict.checked.bytes)})"
        takes = f"{counted(counts.slots, 'slot')} with {counted(counts.takes, 'take')}"
        slots = f"{takes}, and " if counts.slots else ""
        text = [
            f"{'OK' if audit.ok else 'FAILED'}: {found}, after reading every byte of {read}.",
            f"Head: {audit.head}",
            f"The store holds {slots}{counted(counts.tracked_files, 'tracked file')}.",
            *_unpushed(audit),
        ]
    logged = {
        "generation": counts.generations,
        "user prompt": counts.prompts,
        "user asset": counts.assets,
        "ml-ralph event": counts.ml_ralph_events,
    }
    if parts := [counted(count, noun) for noun, count in logged.items() if count]:
        text.append(f"The logs hold {', '.join(parts)}.")
    tables = []
    listed = (("Problems", verdict.problems, _MOST_ROWS), ("Notes", verdict.notes, _MOST_NOTES))
    for title, findings, most in listed:
        rows = (
            (f.kind, f"{f.path}:{f.line}" if f.line else f.path, f.detail, f.fix) for f in findings
        )
        tables += _table(title, ("Kind", "Where", "Detail", "Fix"), rows, most)
    return Section("verdict", "Verdict", text, tables)


def _unpushed(audit: Audit) -> Iterator[str]:
    if audit.unpushed == []:
        yield "There is no remote, so nothing has been pushed: this folder is the only copy."
    for each in audit.unpushed or ():
        name = one_line(each.remote)
        if each.commits:
            behind = f"{counted(each.commits, 'commit')} and {human_size(each.bytes)}"
            yield f"Not pushed to {name}: {behind}."
        else:
            yield f"Everything has been pushed to {name}."


def _breaches(audit: Audit) -> Section:
    def row(each: Breach) -> tuple[object, ...]:
        status = " ".join(filter(None, (each.status, moment(each.resolved))))
        return (
            moment(each.time) or "by this audit",
            f"{each.path}:{each.line}" if each.line else each.path,
            each.kind,
            f"{status}: {each.reason}" if each.reason else status,
            each.found and f"ralph-cas get {each.found[:16]}",
        )

    still_open = sum(each.status == "open" for each in audit.breaches)
    text = f"{counted(len(audit.breaches), 'breach', 'breaches')}, {still_open:,} still open."
    if not audit.breaches:
        text = "None." if audit.head else "Without a store, none can be seen."
    header = ("Noticed", "Where", "Kind", "Status", "As found")
    actions = ((moment(each.time), each.action, each.path, each.detail) for each in audit.actions)
    tables = [
        *_table(None, header, map(row, audit.breaches), most=None),
        *_table("Other repairs, rescues and purges", ("Time", "Action", "What", "Detail"), actions),
    ]
    return Section("breaches", "Breaches of append-only", [text], tables)


def _spend(audit: Audit) -> Section:
    total = audit.spend["kind"]
    text = [
        f"Total: {dollars(total.total_usd)} USD for {counted(total.calls, 'call')}, "
        f"of which {total.errors:,} failed and {total.unpriced:,} had no price."
    ]
    if not total.calls:
        text = ["Total: 0.00 USD. No call was logged."]
    if total.left_out:
        text.append(
            f"The total leaves out {counted(total.left_out, 'line')} that could not be read."
        )
    tables = []
    for by, cost in audit.spend.items() if total.calls else ():
        header = (by.capitalize(), "USD", "Calls", "Unpriced", "Errors")
        tables += _table(f"By {by}", header, cost_rows(cost, "… "))
    return Section("spend", "Spend", text, tables)


def _listing(id_: str, title: str, noun: str, count: int, tables: list[Table]) -> Section:
    return Section(id_, title, [f"{counted(count, noun)}." if count else "None."], tables)


def _failed_calls(audit: Audit) -> Section:
    rows = (
        (moment(e.time), e.slot, e.endpoint, e.error, price(e.cost_usd), e.note, e.line)
        for e in audit.failed_calls
    )
    tables = _table(None, ("Time", "Slot", "Endpoint", "Error", "USD", "Note", "Line"), rows)
    return _listing("failed", "Failed calls", "failed call", len(audit.failed_calls), tables)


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
    text = f"{counted(len(retakes), 'retake')} in {counted(len(retaken), 'slot')}."
    return Section("retakes", "Retakes", [text if retakes else "None."], _table(None, header, rows))


def _consents(audit: Audit) -> Section:
    rows = ((moment(each.time), each.slot, each.text) for each in audit.consents)
    tables = _table(None, ("Time", "Slot", "Reason"), rows)
    return _listing("consent", "no-ref-consent overrides", "override", len(audit.consents), tables)


def _stale(audit: Audit) -> Section:
    rows = (
        (version.ref, link.ref, input_state(link), link.match)
        for version in audit.stale
        for link in version.inputs
        if link.replaced or link.stale
    )
    tables = _table(None, ("Output", "Made from", "Which is", "Match"), rows)
    return _listing("stale", "Stale outputs", "stale output", len(audit.stale), tables)


def _research(audit: Audit) -> Section:
    scores = map(score_row, audit.scores)
    steps = (row for story in audit.hypotheses for row in _story(story))
    tables = [
        *_table(None, ("Hypothesis", "Step", "Time", "Result", "Detail"), steps),
        *_table("Scores", ("Time", "Evaluation", "File", "Score", "Hypothesis"), scores),
    ]
    stories = counted(len(audit.hypotheses), "hypothesis", "hypotheses")
    text = f"{stories} and {counted(len(audit.scores), 'evaluation')}."
    return Section("hypotheses", "Hypotheses", [text], tables)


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
        (moment(run.started), path, "put back" if path in put_back else "left changed")
        for run in audit.runs
        for put_back in [set(run.put_back)]
        for path in run.user_files_changed
    ]
    others = [
        (moment(run.started), path)
        for run in audit.runs
        for path in sorted(set(run.put_back).difference(run.user_files_changed))
    ]
    text = ["No run under ralph-cas run was recorded."]
    if audit.runs:
        paths = counted(len({row[1] for row in (*touched, *others)}), "protected file")
        text = [f"{counted(len(audit.runs), 'run')}, which changed {paths}."]
    if loops := audit.loops:
        text.append(
            f"The loop's metrics show {counted(loops.loops, 'loop')} ({loops.failed:,} failed) "
            f"with {counted(loops.calls, 'call')} in {loops.seconds:,} seconds, "
            f"from {moment(loops.first) or 'unknown'} to {moment(loops.last) or 'unknown'}."
        )
    runs = (
        (
            moment(run.started),
            moment(run.ended) or "still running, or killed",
            shlex.join(run.command),
            run.exit_code,
            "on" if run.guard else "off" if run.ended else "",
        )
        for run in audit.runs
    )
    dropped = ((moment(run.started), task) for run in audit.runs for task in run.dropped_tasks)
    changed = (
        (f.path, f.owner, f.changes, "deleted" if f.deleted else f"v{f.version}", moment(f.time))
        for f in audit.changed_files
    )
    tables = [
        *_table(None, ("Started", "Ended", "Command", "Exit", "Guard"), runs),
        *_table("User-owned files changed during runs", ("Run", "File", "Then"), touched),
        *_table("Other files that the guard put back", ("Run", "File"), others),
        *_table("Tasks dropped from the plan", ("Run", "Task"), dropped),
        *_table("Tracked files that changed", ("File", "Owner", "Changes", "Now", "Time"), changed),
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
    ]
    for section in outline(audit):
        blocks += [f"## {section.title}", *map(_escaped, section.text)]
        for table in section.tables:
            blocks += _blocks(table)
    return "\n\n".join(blocks) + "\n"


def _blocks(table: Table) -> Iterator[str]:
    if table.title:
        yield f"### {table.title}"
    rule = ["---:" if figure else "---" for figure in table.figures]
    rows = (_row(map(_escaped, row)) for row in table.rows)
    yield "\n".join([_row(table.header), _row(rule), *rows])
    if table.more:
        yield table.more


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
