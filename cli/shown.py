"""The answers of `show` and `diff`, for people to read."""

import sys
from collections.abc import Sequence

import msgspec

from cas.logs.claims import Entry
from cas.model.text import counted, human_size, printable
from cas.report.diff import Diff
from cas.report.labels import cost_of, input_state, score_row, standing
from cas.report.show import Shown
from cas.report.views import VersionView
from cas.report.wording import moment, one_line, price

from .output import print_table, say

_MOST_ROWS = 50
_COLOURS = {"+": 32, "-": 31, "@": 36}


def print_shown(shown: Shown) -> None:
    if shown.type in ("slot", "tracked"):
        what = f"{shown.kind} slot" if shown.type == "slot" else "tracked file"
        say(f"{shown.name}: {what}, {counted(len(shown.versions), 'version')}")
    if shown.file or shown.type == "content":
        _print_identity(shown)
    if shown.type == "version":
        _print_version(shown, shown.versions[0])
    elif shown.versions:
        _print_versions(shown)
    if shown.type not in ("slot", "tracked") or shown.file:
        _print_entries("Entries", shown.entries)
    _print_part(
        "Scores",
        ("TIME", "EVALUATION", "FILE", "SCORE", "HYPOTHESIS"),
        [score_row(score) for score in shown.scores],
    )
    _print_part(
        "Made from (stale)" if shown.stale else "Made from",
        ("OUTPUT", "INPUT", "MATCH", "INPUT IS"),
        [(e.output, e.ref, f"{e.match} ({e.via})", input_state(e)) for e in shown.made_from],
    )
    _print_part(
        "Used by",
        ("OUTPUT", "INPUT", "MATCH"),
        [(each.output, each.ref, f"{each.match} ({each.via})") for each in shown.used_by],
    )
    _print_entries("Entries that belong to no version", shown.unmatched)


def print_diff(diff: Diff) -> None:
    old, new = diff.old, diff.new
    if not diff.patch:
        say(f"{old.ref} and {new.ref} {'have the same bytes' if diff.identical else 'differ'}")
        if diff.no_patch and not diff.identical:
            say(f"({diff.no_patch})")
        say(f"size: {old.size:,} -> {new.size:,} bytes ({new.size - old.size:+,})")
    for change in diff.changes:
        say(f"{change.field}: {_value(change.old)} -> {_value(change.new)}")
    if diff.changes and (old.match, new.match) != ("recorded", "recorded"):
        say(f"entries: {old.match} for {old.ref}, {new.match} for {new.ref}")
    coloured = sys.stdout.isatty()
    for line in (diff.patch or "").split("\n")[:-1]:
        shown = "\t".join(map(printable, line.removesuffix("\r").split("\t")))
        if line.endswith("\r"):  # At the end of a line it steers nothing, and `patch` needs it.
            shown += "\\r" if coloured else "\r"
        colour = _COLOURS.get(line[:1]) if coloured else None
        sys.stdout.write(f"\x1b[{colour}m{shown}\x1b[0m\n" if colour else f"{shown}\n")


def _value(value: object) -> str:
    return "(none)" if value is None else msgspec.json.encode(value).decode()


def _print_identity(shown: Shown) -> None:
    subject = shown.file or shown.blake3[:16]
    if shown.refs:
        more = len(shown.refs) - _MOST_ROWS
        others = f" and {more:,} more" if more > 0 else ""
        say(f"{subject} is {', '.join(shown.refs[:_MOST_ROWS])}{others}")
    elif not shown.rescued:
        stored = shown.type == "content" and not shown.name
        say(f"{subject} {'is stored, but' if stored else 'has changed on disk, and'} is no version")
    if rescued := shown.rescued:
        say(f"{subject} was rescued from {rescued.path} at {moment(rescued.time)}")
    if shown.type != "version":
        say(f"blake3 {shown.blake3}")


def _status(version: VersionView, *, is_take: bool = True) -> str:
    """An earlier state of a tracked file is history, and was not turned down."""
    words = [word for word in standing(version) if is_take or word not in ("kept", "rejected")]
    return ", ".join([*words, *(f"@{tag}" for tag in version.tags)])


def _print_versions(shown: Shown) -> None:
    is_take = shown.type != "tracked" or any(v.match != "unknown" for v in shown.versions)
    header = (
        "VERSION",
        "TIME",
        "STATUS",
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
            version.ref if shown.type == "content" else f"v{version.version}",
            moment(version.created),
            _status(version, is_take=is_take),
            human_size(version.size),
            version.blake3[:12],
            version.file if shown.type != "tracked" else "",
            cost_of(version),
            version.match if is_take and not version.copy_of else "",
            one_line(version.model, 60),
            one_line(version.prompt, 60),
            one_line(version.note, 80),
        )
        for version in shown.versions
    ]
    _print_filled(header, rows)


def _print_version(shown: Shown, version: VersionView) -> None:
    say(f"{version.ref}: {_status(version, is_take=bool(shown.kind))}")
    facts: list[tuple[str, object]] = [
        ("blake3", version.blake3),
        ("size", f"{version.size:,} bytes"),
        ("file", version.file),
        ("time", moment(version.created)),
        ("origin", version.origin),
        ("same as", ", ".join([ref for ref in shown.refs if ref != version.ref][:_MOST_ROWS])),
        ("usd", cost_of(version)),
        ("note", version.note),
        *shown.settings.items(),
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
