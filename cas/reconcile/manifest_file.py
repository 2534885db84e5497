"""The manifest on disk: reading it, comparing it with the state, and writing it."""

import codecs
import json
import os
import re
from functools import cached_property
from typing import Any

import msgspec

from ..model.errors import Rejected
from ..model.long_text import in_full, remembered
from ..model.names import is_digest
from ..model.records import Added, Archived, ForeignKeys, Moved, Promoted, Purged, Removed, Tagged
from ..model.renames import Renames
from ..model.state import Slot, State
from ..store import disk, files, manifest
from ..store.layout import MANIFEST
from ..tools.formats import take_keys
from .transaction import Transaction

# Past this many changed slots, searching the old text for each costs more than writing all.
_MOST_SPLICED = 32
_MAX_DEPTH = 100

_OUR_HEAD = re.compile(rb'"cas"\s*:\s*\{[^{]*"head"')


class ManifestFile:
    def __init__(self, root: str, state: State) -> None:
        self._root = root
        self._state = state
        self.status = files.status_of(f"{root}/{MANIFEST}")

    @cached_property
    def data(self) -> bytes:
        is_file = files.is_file(self.status)
        return (files.read_bytes(f"{self._root}/{MANIFEST}") or b"") if is_file else b""

    @cached_property
    def own_head(self) -> str | None:
        """The head, if the file is exactly as the store wrote it."""
        return manifest.own_head(self.data, self._state, self._root)

    @cached_property
    def document(self) -> dict[str, Any] | None:
        try:
            document = msgspec.json.decode(self.data.removeprefix(codecs.BOM_UTF8))
        except (ValueError, RecursionError, msgspec.DecodeError):
            return None
        return document if isinstance(document, dict) else None

    @cached_property
    def head(self) -> str | None:
        """The journal head that the file states."""
        if self.own_head:
            return self.own_head
        head = table(table(self.document).get("cas")).get("head")
        if not (isinstance(head, str) and is_digest(head)):
            return None
        # If our own head would make the file whole again, it is the file that is damaged.
        mark = self._state.summary.mark
        restored = self.data.replace(head.encode(), mark.head.encode()) if mark else b""
        return None if manifest.own_head(restored, self._state, self._root) else head

    def is_outdated(self) -> bool:
        """Whether an earlier release wrote the file for this history, and read that differently."""
        mark = self._state.summary.mark
        is_current = mark is not None and self.own_head == mark.head
        return is_current and not self.is_as_rendered()

    def is_as_rendered(self) -> bool:
        """Whether the file is byte for byte what the state gives."""
        return files.add_up_to(manifest.render(self._state, self._root), self.data)

    def contradiction(self) -> str | None:
        """How the file disagrees with the journal, if it does. Other tools' entries are exempt."""
        mark = self._state.summary.mark
        if mark is None:
            return None
        if self.document is None:
            return "is missing" if self.status is None else "is not a JSON object"
        entries = table(self.document.get("slots"))
        if "cas" not in self.document and _has_foreign_shape(self.document):
            return None
        for name, slot in self._state.slots.items():
            if slot.removed:
                if _has_hashes(entries.get(name)):
                    return f"lists {name}, which was removed"
            elif not _agrees(entries.get(name), slot):
                return f"does not list {name} as the journal does"
        for name, entry in entries.items():
            if name not in self._state.slots and _has_hashes(entry):
                return f"lists {name}, which the journal does not have"
        ours = table(self.document.get("cas"))
        if ours.get("head") != mark.head or ours.get("logs") != manifest.logs_entry(mark):
            return "does not give the journal's head and sealed lengths"
        return None

    def foreign_keys(self) -> ForeignKeys | None:
        """What other tools wrote here that the journal does not have yet."""
        if self.document is None or _depth_exceeds(self.document, _MAX_DEPTH):
            return None
        state = self._state
        texts: dict[str, str] = {}
        document = remembered(self.document, texts)  # As the state holds it, to compare them.
        top = {key: value for key, value in document.items() if key not in manifest.TOP_KEYS}
        if state.summary.started and top.get("project_id") == state.summary.started.name:
            del top["project_id"]
        entries = table(document.get("slots"))
        changes: dict[str, Any] = {
            name: None for name in state.foreign if name not in entries and name not in state.slots
        }
        renames = Renames(state)
        for name, entry in entries.items():
            known, slot = state.foreign.get(name), state.slots.get(name)
            if (renamed := renames.name(name)) != name and self._predates_move(entry, renamed):
                continue
            if slot is None and not _has_hashes(entry):
                differs = entry != known
            elif slot is None or _agrees(in_full(entry, texts), slot):
                entry = self._to_keep(entry, known, slot)
                differs = manifest.foreign_part(entry) != manifest.foreign_part(known)
                differs |= take_keys.open_claim(entry) != take_keys.open_claim(known)
                differs |= "path" in entry and not state.summary.absolute_paths
            else:
                continue
            if differs:
                changes[name] = entry
        if not changes and top == state.summary.foreign_top:
            return None
        return ForeignKeys(in_full(top, texts), in_full(changes, texts))

    def _predates_move(self, entry: object, renamed: str) -> bool:
        """Whether an entry under a name that a slot has left is that slot's, and not a new one."""
        mark, known = self._state.summary.mark, self._state.foreign.get(renamed)
        is_recorded = take_keys.is_placed(manifest.foreign_part(known), table(entry))
        return _has_hashes(entry) or bool(mark and self.head != mark.head and is_recorded)

    def _to_keep(self, entry: dict[str, Any], known: Any, slot: Slot | None) -> dict[str, Any]:
        """Another tool's part of an entry, with a `path` only while that is an open claim."""
        part, before = manifest.foreign_part(entry), manifest.foreign_part(known)
        if not _has_hashes(entry):
            part = take_keys.following(before, part)
        text, claim = take_keys.open_claim(entry), take_keys.open_claim(known)
        if slot is None or text is None:
            return part | ({"path": ""} if "path" in entry else {})
        shown = manifest.shown_path(slot)
        path = take_keys.resolved(self._root, text, claim, shown) or text
        if not _has_hashes(entry):
            # Recorded already, by a command that did not get as far as writing the manifest.
            mark = self._state.summary.mark
            if mark and self.head != mark.head and take_keys.is_placed(before, part):
                return dict(known)
        elif path == shown and not claim:
            mirrored = (take_keys.keys_of_current(each, slot) for each in (part, before))
            if take_keys.take_keys(part) in mirrored:
                return take_keys.without_claim(part)
        return part | {"path": path}


def absorb(txn: Transaction, file: ManifestFile) -> None:
    """Store a manifest that the store did not write, and keep its keys."""
    if file.status is None or file.own_head:
        return
    if keys := file.foreign_keys():
        txn.emit(keys)
    if (keys or txn.state.summary.mark) and (held := txn.survey.look(MANIFEST)):
        txn.rescue(held)


def write(txn: Transaction, file: ManifestFile, head_before: str | None) -> bool:
    """False if another program wrote the manifest since it was read."""
    root, state = txn.store.root, txn.state
    changed = _changed_slots(txn)
    if changed is not None and head_before and file.own_head == head_before:
        parts = manifest.splice(file.data, state, root, changed)
    else:
        parts = manifest.render(state, root)
    staged, location = txn.staging.new_path(), txn.store.path(MANIFEST)
    mode = file.status.st_mode & 0o666 if file.status and files.is_file(file.status) else 0o666
    disk.write_new(staged, parts, mode | 0o600)
    disk.sync(staged)
    if not files.same_content(file.status, files.status_of(location)):
        return False
    disk.rename(staged, location)
    disk.sync(root)
    txn.history.seen.manifest = files.fingerprint(os.lstat(location))
    return True


def table(value: object) -> dict[str, Any]:
    """A JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}


def _changed_slots(txn: Transaction) -> set[str] | None:
    """None where the whole manifest must be written."""
    changed: set[str] = set()
    for event in txn.events:
        if isinstance(event, ForeignKeys | Moved | Purged | Removed):
            return None
        if isinstance(event, Added | Archived | Promoted):
            changed.add(event.slot)
        elif isinstance(event, Tagged) and not event.tracked:
            changed.add(event.name)
        if len(changed) > _MOST_SPLICED:
            return None
    # Another tool's entry moves to the end when its slot becomes ours.
    moves = any(name in txn.state.foreign for name in changed)
    is_absent = txn.revived or any(txn.state.slots[name].removed for name in changed)
    return None if moves or is_absent else changed


def _rows(entry: object) -> list[dict[str, Any]]:
    listed = table(entry).get("versions")
    return [table(row) for row in listed] if isinstance(listed, list) else []


def _has_hashes(entry: object) -> bool:
    return any("blake3" in row for row in _rows(entry))


def _has_foreign_shape(document: dict[str, Any]) -> bool:
    entries = table(document.get("slots"))
    return bool(entries or "assets" in document) and not any(map(_has_hashes, entries.values()))


def _agrees(entry: object, slot: Slot) -> bool:
    if not isinstance(entry, dict):
        return False
    if "versions" not in entry:
        return "path" in entry and "current" not in entry  # Ralphy's own entry.
    expected, rows = manifest.slot_entry(slot), _rows(entry)
    if any("blake3" not in row and "size" not in row for row in rows):
        # Another tool added a version in the documented shape; ours must still stand.
        hashes = {take.version: take.blake3 for take in slot.versions}
        hashed = (row for row in rows if "blake3" in row)
        return all(
            isinstance(number := row.get("version"), int) and hashes.get(number) == row["blake3"]
            for row in hashed
        )
    wanted = expected.pop("versions")
    return (
        expected.items() <= entry.items()
        and len(rows) == len(wanted)
        and all(map(_says_the_same, wanted, rows))
    )


def _says_the_same(ours: dict[str, Any], row: dict[str, Any]) -> bool:
    added = manifest.VERSION_KEYS.intersection(row).difference(ours)
    return ours.items() <= row.items() and not any(row[key] for key in added)


def _depth_exceeds(value: object, limit: int) -> bool:
    level: list[Any] = [value]
    for _ in range(limit):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [c for each in nested for c in each if isinstance(c, dict | list)]
        if not level:
            return False
    return True


def check_parses(manifest: ManifestFile, state: State) -> None:
    """Refuse another tool's manifest that cannot be read, as its slots would get other names.

    A damaged manifest that the store wrote passes, because it can be rebuilt.
    """
    if state.summary.mark or not manifest.data.strip() or manifest.document is not None:
        return
    if not _OUR_HEAD.search(manifest.data):
        raise Rejected(
            f"{MANIFEST} {_mistake(manifest.data)}. Another tool wrote it, and its entries would "
            "be lost; correct it or move it away"
        )


def _mistake(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
        json.loads(text)
        msgspec.json.decode(text)
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    except RecursionError:
        return "is nested too deeply"
    except json.JSONDecodeError as error:
        return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except (ValueError, msgspec.DecodeError) as error:  # Such as NaN, which only Python accepts.
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(at[1])) + 1 if at else None
        return f"is not valid JSON at line {line}" if line else f"is not valid JSON: {error}"
    return "is not a JSON object"
