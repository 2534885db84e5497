"""Recording the takes that other programs wrote at a slot's names, without touching the files.

Another tool makes a take by moving the current file to a .vN name and writing a new one. It may
also describe the take in the manifest, which is called a claim: see `take_keys`.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..model.clock import timestamp
from ..model.names import archived_name, folded, kind_of, slot_fault, split_name
from ..model.records import Added, Archived, ForeignKeys, Noted, Promoted, Version
from ..model.refs import slot_of_path
from ..model.state import Slot, State
from ..store import files
from ..store.layout import object_path
from ..store.manifest import foreign_part
from ..store.survey import Seen, Survey
from ..tools.formats import take_keys
from ..tools.formats.take_keys import claimed_path
from .secrets import never_captured
from .transaction import Transaction


def version_of_file(txn: Transaction, seen: Seen, number: int, **details: Any) -> Version:
    """Keep a file's bytes, and describe them as a version."""
    txn.keep(seen)
    details.setdefault("origin", "found")
    details.setdefault("created", min(txn.now, timestamp(max(seen.status.st_mtime, 0))))
    mode = txn.survey.privacy.mode_for(txn.store.path(seen.path), seen.status)
    return Version(number, seen.digest, seen.status.st_size, mode, **details)


def archive_current(txn: Transaction, slot: Slot) -> None:
    """Give the current version its .vN name, as it is about to be superseded."""
    take = slot.current
    name = archived_name(slot.stem, take.version, take.ext)
    # Another tool numbers from the disk, and may have given that name to a later version.
    later = slot.versions[slot.position(take.version) :]
    is_free = all(other.file != name or other.purged for other in later)
    if take.file is None and is_free and not take.purged:
        txn.emit(Archived(slot.name, take.version, name))


def unknown_archives(survey: Survey, stem: str, ext: str, slot: Slot | None) -> list[Seen]:
    """The .vN files beside a current name that no version accounts for."""
    folder, _, base = stem.rpartition("/")
    known = {take.file for take in slot.versions if not take.purged} if slot else set()
    paths = (f"{folder}/{name}".lstrip("/") for name in survey.archives_in(folder).get(base, ()))
    seen = (survey.look(p) for p in paths if p not in known and split_name(p)[2] == ext)
    return [each for each in seen if each and each.digest]


def was_regenerated(survey: Survey, slot: Slot, archives: Sequence[Seen]) -> bool:
    """Whether the current file was moved to a .vN name, as other tools do before a new take.

    A removed slot has no current file, so nothing was overwritten there either.
    """
    digest = slot.current.blake3
    stored = files.status_of(f"{survey.root}/{object_path(digest)}")
    return slot.removed or any(
        seen.digest == digest or (stored and os.path.samestat(seen.status, stored))
        for seen in archives
    )


def claimed_name(root: str, state: State, slot: Slot) -> str | None:
    """The current name, in any extension, at which another tool's entry says it made a take."""
    path = claimed_path(root, state, slot)
    if path is None or never_captured(path) or path in state.summary.logs:
        return None
    stem, number, ext = split_name(path)
    is_free = state.slot_at.get(folded(path), slot.name) == slot.name
    fits = stem == slot.stem and not number and not slot_fault(slot.name, stem, ext)
    return path if fits and is_free else None


def is_left_behind(state: State, seen: Seen) -> bool:
    """Whether this is an old current file, left when another tool changed the slot's extension."""
    _, number, ext = split_name(seen.path)
    slot = None if number else slot_of_path(state, seen.path)
    if slot is None or slot.current.ext == ext:
        return False
    return any((take.blake3, take.ext) == (seen.digest, ext) for take in slot.versions)


def new_takes(survey: Survey, state: State, slot: Slot) -> list[Seen]:
    """The files of unrecorded takes, newest first. A claim or a new .vN file shows each."""
    claim = claimed_name(survey.root, state, slot)
    found: list[Seen] = []
    for path in dict.fromkeys(filter(None, (claim, slot.path))):
        current = survey.look(path)
        if not (current and current.digest):
            continue
        if (path, current.digest) != (slot.path, slot.current.blake3):
            archives = unknown_archives(survey, slot.stem, split_name(path)[2], slot)
            if archives or path == claim:
                found += [current, *archives, *_displaced(survey, state, slot, current, archives)]
    return found


def _displaced(
    survey: Survey, state: State, slot: Slot, current: Seen, archives: Sequence[Seen]
) -> list[Seen]:
    """New takes under older versions' names. A tool counts from .v1 again in an emptied folder."""
    if claimed_name(survey.root, state, slot) != current.path:
        return []
    if was_regenerated(survey, slot, archives):
        return []
    ext, found = split_name(current.path)[2], []
    for take in slot.versions:
        seen = survey.look(take.file) if take.file and take.ext == ext and not take.purged else None
        if seen and seen.digest and seen.digest != take.blake3:
            stored = files.status_of(f"{survey.root}/{object_path(take.blake3)}")
            if not (stored and os.path.samestat(seen.status, stored)):  # Else written in place.
                found.append(seen)
    return found


def catch_up(
    txn: Transaction, name: str, stem: str, ext: str, kind: str | None = None, **details: Any
) -> set[str]:
    """Before a slot changes, record what was written at its name. Returns the digests involved."""
    slot = txn.state.slots.get(name)
    claim = claimed_name(txn.store.root, txn.state, slot) if slot else None
    seen = txn.survey.look(claim) if slot and claim and claim != slot.path else None
    if not (seen and seen.digest):
        return _catch_up_name(txn, name, stem, ext, kind, **details)
    touched = _catch_up_name(txn, name, stem, ext, kind)
    archives = _new_archives(txn, stem, split_name(seen.path)[2], slot)
    details = details if seen.path == stem + ext else {}
    return touched | record_slot(txn, name, stem, seen, archives, kind=kind, **details)


def _catch_up_name(
    txn: Transaction, name: str, stem: str, ext: str, kind: str | None, **details: Any
) -> set[str]:
    slot = txn.state.slots.get(name)
    ext = slot.current.ext if slot else ext
    txn.way.check_name(stem + ext)
    if txn.way.lacks_folder(stem):
        return set()
    current = txn.survey.look(stem + ext)
    is_there = slot and not (slot.vacant or slot.removed)
    if slot and is_there and current and current.digest == slot.current.blake3:
        return set()
    first_archive = txn.store.path(archived_name(stem, 1, ext))
    if not (slot or current or os.access(first_archive, os.F_OK)):
        return set()
    archives = _new_archives(txn, stem, ext, slot)
    current = current if current and current.digest and not _is_vacated(txn, current) else None
    return record_slot(txn, name, stem, current, archives, kind=kind, **details)


def _new_archives(txn: Transaction, stem: str, ext: str, slot: Slot | None) -> list[Seen]:
    found = unknown_archives(txn.survey, stem, ext, slot)
    return [seen for seen in found if not _is_vacated(txn, seen)]


def _is_vacated(txn: Transaction, seen: Seen) -> bool:
    """A file that is leaving with a renamed slot is no take of the slot that gets its place."""
    return (seen.path, seen.digest) in txn.vacated


def record_slot(
    txn: Transaction,
    name: str,
    stem: str,
    current: Seen | None,
    archives: Sequence[Seen],
    *,
    kind: str | None = None,
    created: Mapping[str, str] | None = None,
    adds_no_name: bool = False,
    has_moved: bool = False,
    **details: Any,
) -> set[str]:
    """Make versions of the files at a slot's names. `details` describe the current one.

    With `adds_no_name`, the outgoing version gets no .vN name, and bytes that the slot has had
    before are a promotion. Returns the digests whose copies and names the planner must check.
    If the slot `has_moved` to where these files were written, they overwrote nothing.
    """
    slot = txn.state.slots.get(name)
    touched: set[str] = set()
    if slot and slot.removed:
        # A file at one of its names brings it back, as when git checks an older commit out.
        if not (current or archives):
            return touched
        if not slot.vacant:
            txn.emit(Promoted(name, slot.current.version))
            touched.add(slot.current.blake3)
        known_names = dict(slot.archives())
        archives = [seen for seen in archives if seen.path not in known_names]
    before = slot.current if slot and not slot.vacant else None
    kind = kind or (slot.kind if slot else None)
    moved = False

    def add(seen: Seen, at_least: int, **fields: Any) -> None:
        known = txn.state.slots.get(name)
        number = max(at_least, txn.state.next_number(name, known))
        if created and seen.path in created:
            fields["created"] = created[seen.path]
        take = version_of_file(txn, seen, number, ext=split_name(seen.path)[2], **fields)
        vacant = not (before or current)
        txn.emit(Added(name, kind or kind_of(take.ext), stem, take, vacant))
        touched.add(seen.digest)

    replaced = bool(
        current and before and (current.digest, current.path) != (before.blake3, stem + before.ext)
    )
    displaced: dict[str, Seen] = {}
    if slot and current and replaced and adds_no_name and not archives:
        wanted = current.digest, current.path
        same = [t for t in slot.versions if (t.blake3, stem + t.ext) == wanted and not t.purged]
        if same:
            txn.emit(Promoted(name, same[-1].version))
            return touched | {current.digest}
    outgoing_needs_name = replaced and not adds_no_name
    if slot and current and outgoing_needs_name:
        displaced = {s.path: s for s in _displaced(txn.survey, txn.state, slot, current, archives)}
        touched.update(take.blake3 for take in slot.versions if take.file in displaced)
    numbered = [(split_name(s.path)[1] or 0, s) for s in (*archives, *displaced.values())]
    numbered.sort(key=lambda each: each[0])
    if slot and before and outgoing_needs_name and not was_regenerated(txn.survey, slot, archives):
        # In another extension, the old file stays, and a removed slot had none.
        if current and current.path == slot.path and not (has_moved or name in txn.revived):
            txn.emit(Noted("overwritten", {"path": slot.path, "blake3": current.digest}))
        taken = archived_name(stem, before.version, before.ext)
        if all(seen.path != taken for seen in archives):
            archive_current(txn, slot)
    for number, seen in numbered:
        if slot and seen.path in displaced:
            if all(take.blake3 != seen.digest for take in slot.versions):
                add(seen, 1, file=_free_archive(txn, slot, split_name(seen.path)[2]))
        elif before and seen.digest == before.blake3 and not moved:
            moved = True
            if before.file is None and number <= before.version:
                txn.emit(Archived(name, before.version, seen.path))
            else:
                add(seen, number, file=seen.path, demoted_from=before.version, origin="demoted")
        else:
            add(seen, number, file=seen.path)
    if current and (replaced or moved or not before):
        add(current, 1, **details)
    elif slot and before and slot.current.version != before.version:
        txn.emit(Promoted(name, before.version))
    return touched | {before.blake3} if before and (touched or moved) else touched


def _free_archive(txn: Transaction, slot: Slot, ext: str) -> str | None:
    """The next version's .vN name, unless a file or another version has it."""
    name = archived_name(slot.stem, txn.state.next_number(slot.name, slot), ext)
    taken = any(take.file == name for take in slot.versions)
    return None if taken or files.status_of(txn.store.path(name)) else name


def close_claims(txn: Transaction) -> None:
    """Give each claim's keys to the version that it describes, now that this is recorded.

    It runs just before the commit, while the files still hold what the other tool wrote.
    """
    state = txn.state
    names: dict[str, None] = {}
    chosen: set[str] = set()  # The user has said which take is current.
    for event in txn.events if state.summary.absolute_paths else ():
        if isinstance(event, ForeignKeys):
            names |= dict.fromkeys(event.slots)
        elif isinstance(event, Added | Promoted):
            names[event.slot] = None
            is_put = isinstance(event, Added) and event.take.origin == "put"
            if is_put or (isinstance(event, Promoted) and txn.op.chooses_take):
                chosen.add(event.slot)
    closed = {}
    for name in names:
        if (text := take_keys.open_claim(state.foreign.get(name))) and name in state.slots:
            entry, slot = foreign_part(state.foreign[name]), state.slots[name]
            if take := _described(txn, slot):
                closed[name] = take_keys.given_to(entry, take.version)
            elif name in chosen:
                closed[name] = take_keys.superseded(entry, text)
    if closed:
        txn.emit(ForeignKeys(state.summary.foreign_top, closed))


def _described(txn: Transaction, slot: Slot) -> Version | None:
    """The version that holds the claimed file's bytes."""
    path = take_keys.claimed_path(txn.store.root, txn.state, slot)
    if path is None:
        return None
    stem, _, ext = split_name(path)
    status = files.status_of(txn.store.path(path)) if stem == slot.stem else None
    takes = [t for t in slot.versions if status and (t.ext, t.size) == (ext, status.st_size)]
    with suppress(files.Changing, PermissionError, FileNotFoundError):
        seen = txn.survey.look(path) if takes else None
        takes = [take for take in takes if seen and take.blake3 == seen.digest]
        # A take that repeats the old bytes may still wait to be recorded.
        archives = unknown_archives(txn.survey, stem, ext, slot) if takes else []
        if takes and not (archives and was_regenerated(txn.survey, slot, archives)):
            return max(takes, key=lambda take: (take.origin != "demoted", take.version))
    return None
