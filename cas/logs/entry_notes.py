"""What verify has to say about the entries in intact logs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..model.refs import slot_of_path
from ..model.renames import Renames
from ..model.state import State
from ..model.text import counted, shortened
from ..reconcile.findings import Finding
from ..reconcile.secrets import never_captured
from ..store import files
from ..tools.formats.logged_paths import is_outside, project_path
from .lines import Unreadable, decode_object, mended, objects
from .reading import named_file

# A log that is all damage must not bury the other findings.
_MOST_NOTES = 1000
_JSON_LINES = (".jsonl", ".ndjson")


def entry_notes(root: str, state: State, logs: Iterable[str]) -> Iterator[Finding]:
    for log in logs:
        if log.endswith(_JSON_LINES):
            yield from _notes(root, state, log)


def _notes(root: str, state: State, log: str) -> list[Finding]:
    notes: list[Finding] = []
    renames = Renames(state)
    named: set[str] = set()
    gone: dict[str, int] = {}  # The first line that names each.
    outside: dict[str, int] = {}

    def unreadable(line: Unreadable) -> None:
        if len(notes) < _MOST_NOTES:
            notes.append(Finding("invalid-entry", log, line.reason, None, line.line))

    for line, _, _, fields in objects(root, log, unreadable):
        text = named_file(fields)
        if text is None or text in named:
            continue
        named.add(text)
        if (path := project_path(root, text)) and is_gone(root, state, renames, path):
            gone.setdefault(path, line)
        elif _is_unstored_outside(root, text, fields):
            outside[text] = line
    if outside:
        line = next(iter(outside.values()))
        notes.append(Finding("unstored", log, _naming_outside(list(outside)), None, line))
    if gone:
        # Nothing brings these back, so they are one note however many there are.
        first, line = next(iter(gone.items()))
        what = f"{shortened(first)}, which is gone and was"
        if len(gone) > 1:
            what = (
                f"{counted(len(gone), 'file')}, such as {shortened(first)}, that are gone and were"
            )
        notes.append(Finding("unstored", log, f"names {what} never stored", None, line))
    return notes


def outside_warning(root: str, log: str, new_bytes: int) -> str | None:
    """What to say if the lines that a log has just gained name files that are out of reach."""
    location = f"{root}/{log}"
    size = files.size_of(location) if log.endswith(_JSON_LINES) else 0
    outside: dict[str, None] = {}
    for line in files.lines(location, max(size - new_bytes, 0), size) if size else ():
        with suppress(ValueError, RecursionError):
            text = named_file(fields := decode_object(mended(line)))
            if text and _is_unstored_outside(root, text, fields):
                outside[text] = None
    return f"{log} {_naming_outside(list(outside))}" if outside else None


def _is_unstored_outside(root: str, text: str, fields: dict[str, Any]) -> bool:
    return "blake3" not in fields and is_outside(root, text)


def _naming_outside(paths: list[str]) -> str:
    what = f"{counted(len(paths), 'file')} outside the project, such as {shortened(paths[0])}"
    return f"names {what}; no such file is stored"


def is_gone(root: str, state: State, renames: Renames, path: str) -> bool:
    """Whether a file that an entry names is neither on disk nor stored, under any name."""
    if path in state.files or slot_of_path(state, path) or never_captured(path):
        return False
    # The empty time is before every rename, so any slot that ever had the path will do.
    return files.status_of(f"{root}/{path}") is None and renames.path(path, "") == path
