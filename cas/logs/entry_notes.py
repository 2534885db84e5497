"""What verify has to say about the entries in intact logs."""

from collections.abc import Iterable, Iterator

from ..model.refs import slot_of_path
from ..model.state import State
from ..model.text import shortened
from ..reconcile.findings import Finding
from ..reconcile.secrets import never_captured
from ..store import files
from ..tools.formats.logged_paths import project_path
from .lines import Unreadable, objects
from .reading import named_file

# A log that is all damage must not bury the other findings.
_MOST_NOTES = 1000


def entry_notes(root: str, state: State, logs: Iterable[str]) -> Iterator[Finding]:
    for log in logs:
        if log.endswith((".jsonl", ".ndjson")):
            yield from _notes(root, state, log)


def _notes(root: str, state: State, log: str) -> list[Finding]:
    notes: list[Finding] = []
    named: set[str] = set()

    def unreadable(line: Unreadable) -> None:
        if len(notes) < _MOST_NOTES:
            notes.append(Finding("invalid-entry", log, line.reason, None, line.line))

    for line, _, _, fields in objects(root, log, unreadable):
        text = named_file(fields)
        if text is None or text in named or len(notes) >= _MOST_NOTES:
            continue
        named.add(text)
        path = project_path(root, text)
        if not path or path in state.files or slot_of_path(state, path) or never_captured(path):
            continue
        # One that is still there has a note of its own, or is left out on purpose.
        if files.status_of(f"{root}/{path}") is None:
            detail = f"names {shortened(path)}, which is gone and was never stored"
            notes.append(Finding("unstored", log, detail, None, line))
    return notes
