"""The keys of Ralphy's manifest that describe one take, and which version they belong to.

Ralphy's entry for a slot is called a *claim* until the file that it names is recorded. Its keys
then move to that version's row, and the `path` of the entry that we keep becomes empty.
"""

from typing import Any

from ...model.state import Slot, State
from .logged_paths import project_path

TAKE_KEYS = ("model", "url", "costUsd", "generatedAt")
_SUPERSEDED = "superseded"

Entry = dict[str, Any]


def open_claim(entry: object) -> str | None:
    """The path in an entry whose file has not been recorded yet."""
    path = entry.get("path") if isinstance(entry, dict) else None
    return path if path and isinstance(path, str) else None


def claimed_path(root: str, state: State, slot: Slot) -> str | None:
    """The file in the project that another tool last named as this slot's."""
    text = open_claim(state.foreign.get(slot.name))
    return resolved(root, text, slot.path) if text else None


def resolved(root: str, text: str, *likely: str | None) -> str | None:
    """The project's path for `text`. After a rename, only the end of an absolute path matches."""
    ends = (path for path in likely if path and text.endswith(f"/{path}"))
    return project_path(root, text) or next(ends, None)


def take_keys(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key in TAKE_KEYS}


def without_claim(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key not in TAKE_KEYS} | {"path": ""}


def rows_of(entry: Entry) -> dict[int, Entry]:
    return {row["version"]: row for row in entry.get("versions", ())}


def keys_of_current(entry: Entry, slot: Slot) -> Entry:
    """A demoted copy is described by the version that it was made from."""
    rows, take = rows_of(entry), slot.current
    while not (keys := take_keys(rows.get(take.version, {}))):
        origin = slot.find(take.demoted_from or 0)
        if origin is None or origin.version >= take.version:
            break
        take = origin
    return keys


def with_rows(entry: Entry, rows: dict[int, Entry]) -> Entry:
    return entry | {"versions": [rows[number] for number in sorted(rows)]} if rows else entry


def given_to(entry: Entry, number: int) -> Entry:
    """The entry, with its take's keys moved to the row of this version."""
    rows = rows_of(entry)
    if keys := take_keys(entry):
        rows[number] = rows.get(number, {"version": number}) | keys
    return with_rows(without_claim(entry), rows)


def superseded(entry: Entry, path: str) -> Entry:
    """The entry, with its take's keys set aside because that file never became a version."""
    claim = {"path": path, **take_keys(entry)}
    return without_claim(entry) | {_SUPERSEDED: [*_superseded(entry), claim]}


def following(known: Entry, entry: Entry) -> Entry:
    """Ralphy's new entry, with the earlier takes' keys, which Ralphy drops when it writes one."""
    earlier = {_SUPERSEDED: known[_SUPERSEDED]} if _SUPERSEDED in known else {}
    return with_rows(earlier | entry, rows_of(known) | rows_of(entry))


def is_placed(known: Entry, entry: Entry) -> bool:
    """Whether this entry's take keys have been moved to a version, or set aside, already."""
    keys = take_keys(entry)
    places = (*rows_of(known).values(), *_superseded(known))
    return bool(keys) and any(isinstance(p, dict) and take_keys(p) == keys for p in places)


def _superseded(entry: Entry) -> list[Any]:
    listed = entry.get(_SUPERSEDED, [])
    return listed if isinstance(listed, list) else [listed]
