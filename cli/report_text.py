"""Printing log rows, costs, `show` and `diff` for people to read.

The commands import this only when they print, so that other commands start faster.
"""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from cas.logs.reading import Row, stated_endpoint, stated_slot, text
from cas.model.text import counted, human_size, printable, shortened
from cas.report.wording import (
    SCORE_HEADER,
    cost_of,
    cost_rows,
    dollars,
    input_state,
    moment,
    objective_words,
    one_line,
    price,
    score_row,
    status_words,
)
from cas.store.layout import JOURNAL

from .output import print_table, say

if TYPE_CHECKING:
    from cas.logs.takes import Entry
    from cas.report.step_diff import FileDiff
    from cas.report.versions import VersionView
    from cas.results import Cost, Details, Diff

_FIELD_WIDTH = 80
_LINE_WIDTH = 240
_HASH_WIDTH = 12
_SAID_ELSEWHERE = ("timestamp", "ts", "type", "slot")


def row_line(row: Row) -> str:
    time = moment(row.timestamp) or "no time"
    is_run = row.log == JOURNAL and row.type in ("run", "run-start")
    details = _run(row) if is_run else _call(row) if row.type == "generation" else _fields(row)
    line = "  ".join(shortened(detail, _FIELD_WIDTH) for detail in details if detail)
    return shortened(f"{time:<24}  {row.type or '-':<11}  {line}".rstrip(), _LINE_WIDTH)


def _slot(row: Row) -> str | None:
    return f"{row.inferred_slot} (inferred)" if row.inferred_slot else stated_slot(row.fields)


def _call(row: Row) -> Iterator[str | None]:
    fields = row.fields
    yield from (text(fields.get(name)) for name in ("status", "kind"))
    yield _slot(row)
    yield stated_endpoint(fields)
    yield "unpriced" if row.cost is None else f"${dollars(row.cost)}"
    yield from (text(fields.get(name)) for name in ("error", "note"))
    if isinstance(given := fields.get("input"), dict) and (prompt := text(given.get("prompt"))):
        yield f"prompt={prompt}"


def _run(row: Row) -> Iterator[str | None]:
    fields = row.fields
    if (code := fields.get("exit_code")) is not None:
        yield f"exit {code}"
    yield shlex.join(fields.get("command", ()))
    yield "guarded" if fields.get("guard") else None
    for name in ("user_files_changed", "put_back", "dropped_tasks"):
        if listed := fields.get(name):
            yield f"{name.replace('_', ' ')}: {', '.join(listed)}"


def _fields(row: Row) -> Iterator[str | None]:
    yield _slot(row)
    for name, value in row.fields.items():
        if name not in _SAID_ELSEWHERE and value is not None:
            printed = value if isinstance(value, str) else _as_json(value)
            yield f"{name}={printed[:_HASH_WIDTH] if name == 'blake3' else printed}"


def _as_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except RecursionError:
        return "…"


def print_cost(cost: Cost) -> None:
    rows = ((shortened(name), *figures) for name, *figures in cost_rows(cost, "  "))
    print_table((cost.by.upper(), "USD", "CALLS", "UNPRICED", "ERRORS"), rows)
    if cost.unpriced:
        say(f"The total leaves out the cost of {counted(cost.unpriced, 'unpriced call')}.")
    if cost.left_out:
        say(f"The total leaves out {counted(cost.left_out, 'line')} that could not be read.")


_MOST_ROWS = 50
_OUTCOMES = ("kept", "rejected", "earlier")
_COLOURS = {"+": 32, "-": 31, "@": 36}


def print_details(details: Details) -> None:
    if details.type in ("slot", "tracked"):
        what = f"{details.kind} slot" if details.type == "slot" else "tracked file"
        say(f"{details.name}: {what}, {counted(len(details.versions), 'version')}")
    if details.file or details.type == "content":
        _print_identity(details)
    if details.type == "version":
        _print_version(details, details.versions[0])
    elif details.versions:
        _print_versions(details)
    if details.type not in ("slot", "tracked") or details.file:
        _print_entries("Entries", details.entries)
    _print_part(
        f"Scores ({objective_words(details.objective)})",
        [name.upper() for name in SCORE_HEADER],
        [score_row(score) for score in details.scores],
    )
    _print_part(
        "Made from (stale)" if details.stale else "Made from",
        ("OUTPUT", "INPUT", "MATCH", "INPUT IS"),
        [(e.output, e.ref, f"{e.match} ({e.via})", input_state(e)) for e in details.made_from],
    )
    _print_part(
        "Used by",
        ("OUTPUT", "INPUT", "MATCH"),
        [(each.output, each.ref, f"{each.match} ({each.via})") for each in details.used_by],
    )
    _print_entries("Entries that belong to no version", details.unmatched)


def print_diff(diff: Diff) -> None:
    from cas.report.patches import changed_words

    old, new = diff.old, diff.new
    if not diff.patch:
        say(f"{old.ref} and {new.ref} {'have the same bytes' if diff.identical else 'differ'}")
        if diff.no_patch and not diff.identical:
            say(f"({diff.no_patch})")
        say(f"size: {old.size:,} -> {new.size:,} bytes ({new.size - old.size:+,})")
    for change in diff.changes:
        say(f"{change.field}: {_value(change.old)} -> {_value(change.new)}")
        if (
            isinstance(change.old, str)
            and isinstance(change.new, str)
            and len(change.old) > _FIELD_WIDTH
        ):
            say(f"  {changed_words(change.old, change.new)}")
    if diff.changes and (old.match, new.match) != ("recorded", "recorded"):
        say(f"entries: {old.match} for {old.ref}, {new.match} for {new.ref}")
    _print_patch(diff.patch or "")


def print_step_diff(files: list[FileDiff]) -> None:
    for each in files:
        if each.patch and each.change == "deleted":  # Whole files would flood the terminal.
            lines = each.patch.count("\n-")
            say(f"deleted {each.path} ({counted(lines, 'line')})")
        elif each.patch:
            _print_patch(each.patch)
        else:
            say(f"{each.change} {each.path}" + (f" ({each.no_patch})" if each.no_patch else ""))
    if not files:
        say("this step changed no file")


def _print_patch(patch: str) -> None:
    coloured = sys.stdout.isatty()
    for line in patch.split("\n")[:-1]:
        printed = "\t".join(map(printable, line.removesuffix("\r").split("\t")))
        if line.endswith("\r"):  # At the end of a line it steers nothing, and `patch` needs it.
            printed += "\\r" if coloured else "\r"
        colour = _COLOURS.get(line[:1]) if coloured else None
        sys.stdout.write(f"\x1b[{colour}m{printed}\x1b[0m\n" if colour else f"{printed}\n")


def _value(value: object) -> str:
    return "(none)" if value is None else msgspec.json.encode(value).decode()


def _print_identity(details: Details) -> None:
    name = details.file or details.blake3[:16]
    if details.refs:
        more = len(details.refs) - _MOST_ROWS
        others = f" and {more:,} more" if more > 0 else ""
        say(f"{name} is {', '.join(details.refs[:_MOST_ROWS])}{others}")
    elif not details.rescued:
        stored = details.type == "content" and not details.name
        say(f"{name} {'is stored, but' if stored else 'has changed on disk, and'} is no version")
    if rescued := details.rescued:
        say(f"{name} was rescued from {rescued.path} at {moment(rescued.time)}")
    if details.type != "version":
        say(f"blake3 {details.blake3}")


def _status(version: VersionView, *, is_take: bool = True) -> str:
    """An old version of a tracked file was never rejected, so it does not get that word."""
    words = [word for word in status_words(version) if is_take or word not in _OUTCOMES]
    return ", ".join([*words, *(f"@{tag}" for tag in version.tags)])


def _print_versions(details: Details) -> None:
    is_take = details.type != "tracked" or any(v.match != "unknown" for v in details.versions)
    # A version that was scored several times shows its best score, or else its latest.
    scores = {
        score.ref: f"{score.mean}{' (best)' * score.best}"
        for score in sorted(details.scores, key=lambda score: score.best)
        if score.mean is not None
    }
    header = (
        "VERSION",
        "TIME",
        "STATUS",
        "SCORE",
        "SIZE",
        "HASH",
        "FILE",
        "USD",
        "ENTRY",
        "MODEL",
        "PROMPT",
        "NOTE",
    )
    rows = [
        (
            version.ref if details.type == "content" else f"v{version.version}",
            moment(version.created),
            _status(version, is_take=is_take),
            scores.get(version.ref),
            human_size(version.size),
            version.blake3[:12],
            version.file if details.type != "tracked" else "",
            cost_of(version),
            version.match if is_take and not version.copy_of else "",
            one_line(version.model, 60),
            one_line(version.prompt, 60),
            one_line(version.note, 80),
        )
        for version in details.versions
    ]
    _print_filled(header, rows)


def _print_version(details: Details, version: VersionView) -> None:
    say(f"{version.ref}: {_status(version, is_take=bool(details.kind))}")
    facts: list[tuple[str, object]] = [
        ("blake3", version.blake3),
        ("size", f"{version.size:,} bytes"),
        ("file", version.file),
        ("time", moment(version.created)),
        ("origin", version.origin),
        ("same as", ", ".join([ref for ref in details.refs if ref != version.ref][:_MOST_ROWS])),
        ("usd", cost_of(version)),
        ("note", version.note),
        *details.settings.items(),
    ]
    for name, value in facts:
        if value not in (None, ""):
            say(f"  {name:<8}  {value if isinstance(value, str) else _value(value)}")


def _print_entries(title: str, entries: Sequence[Entry]) -> None:
    rows = [
        (
            f"{entry.log}:{entry.line}",
            moment(entry.time),
            "failed" if entry.failed else entry.match,
            entry.matched_by,
            price(entry.cost_usd) if entry.type == "generation" else "",
            one_line(entry.model, 60),
            one_line(entry.prompt, 200),
            one_line(entry.error or entry.note, 80),
        )
        for entry in entries
    ]
    _print_part(title, ("ENTRY", "TIME", "MATCH", "BY", "USD", "MODEL", "PROMPT", "NOTE"), rows)


def _print_part(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        say(title)
        _print_filled(header, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        say(f"and {len(rows) - _MOST_ROWS:,} more; --json lists them all")


def _print_filled(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Without the columns that are empty in every row."""
    filled = [at for at in range(len(header)) if any(row[at] for row in rows)]
    print_table([header[at] for at in filled], ([row[at] for at in filled] for row in rows))
