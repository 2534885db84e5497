"""Joining two histories: the commits that only this project has are replayed on the remote's.

The remote's versions keep their names and numbers. A local version whose number is in use gets the
next free one, and a local file whose path is in use moves aside, to `NAME-local`. Throughout,
"ours" is this project, "theirs" is the remote, and "base" is the history that they share.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import replace as with_fields
from functools import cached_property
from itertools import starmap
from typing import Any, assert_never

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..model import clashes, fold, records
from ..model.chain import decode_records
from ..model.clashes import Holder
from ..model.errors import Damaged, Rejected
from ..model.names import (
    MAX_NAME_BYTES,
    archived_name,
    folded,
    slot_for_stem,
    split_extension,
    split_name,
)
from ..model.purging import purge_event, untagging
from ..model.records import Commit, Event, Noted, Version
from ..model.redactions import recorded_in
from ..model.refs import label
from ..model.state import Series, Slot, State
from ..reconcile import redaction
from ..reconcile.moving import emit_move
from ..reconcile.seals import Content, seal, sealed_lines, seals_in_force, tally, without
from ..reconcile.transaction import Transaction
from ..slots.purge import reason_to_keep
from ..store import config
from ..store.history import events_of
from ..store.layout import CONFIG
from ..store.manifest import foreign_part
from ..store.staging import Staging
from ..tools.formats import take_keys
from .entry_slots import credits
from .merging import Merger
from .working_files import Spellings, with_folders, working_paths

_NOTE_SUBJECT = "join"


class Renumbered(Struct, frozen=True):
    old: str
    new: str


class JoinNote(Struct):
    """The note that ends a join. The next join replaces it, so that notes do not pile up."""

    # The heads that the join replaced. A manifest may still name one, and without this list
    # that would look as if the store had been rolled back.
    replaced: list[str] = []
    renumbered: list[Renumbered] = []
    notes: list[str] = []

    def followed_by(self, later: "JoinNote") -> "JoinNote":
        """One note for both. A version that moved twice is listed by its first and last names."""
        moves = {each.old: each.new for each in later.renumbered}
        earlier = [Renumbered(each.old, moves.pop(each.new, each.new)) for each in self.renumbered]
        return JoinNote(
            list(dict.fromkeys(self.replaced + later.replaced)),
            earlier + [Renumbered(*move) for move in moves.items()],
            list(dict.fromkeys(self.notes + later.notes)),
        )


def _fold_local(state: State, commits: list[tuple[str, Commit]]) -> JoinNote:
    """Fold the commits that a join will replay. Returns what its note must say of them.

    Most commits that an earlier join wrote were never the head, so the note lists only that
    join's last commit and the one that the manifest named.
    """
    note, heads = JoinNote(), []
    for head, commit in commits:
        fold.fold([(head, commit)], state)
        heads.append(head)
        for event in commit.events:
            if isinstance(event, Noted) and event.subject == _NOTE_SUBJECT:
                heads = [state.summary.mark.head, head] if state.summary.mark else [head]
                with suppress(msgspec.ValidationError):
                    note = note.followed_by(msgspec.convert(event.data, JoinNote))
                note, heads = note.followed_by(JoinNote(heads)), []
    return note.followed_by(JoinNote(heads))


_Key = tuple[bool, str, int]  # Whether it is tracked, its name, and a version's number.
_PRIVATE = 0o600


class Join:
    """Replays the local commits, and remembers what each local name and number has become.

    `txn` starts from the remote's state, and is used only to fold events and stage bytes.
    """

    def __init__(self, txn: Transaction, ours: bytes, theirs: bytes, shared: int) -> None:
        self._txn = txn
        self._state = state = txn.state
        self._ours, self._theirs, self._shared = ours, theirs, shared
        self._commits = list(decode_records(ours[shared:]))
        self._base, self._local = (fold.fold(decode_records(ours[:shared])) for _ in range(2))
        self._earlier = _fold_local(self._local, self._commits)
        self._redactions = [e for e in events_of(self._commits) if isinstance(e, records.Redacted)]
        self._erased = {digest for each in self._redactions for digest in each.erased}
        self._names = _FreeNames(state, self._base, self._local, txn.staging)
        base_logs = self._base.summary.logs
        self._their_logs = {p for p, log in state.summary.logs.items() if log != base_logs.get(p)}
        self._their_digests = set(state.objects)
        self._added: set[_Key] = set()  # The versions that are local, by new name and number.
        self._their_edits = {
            path: kept.current.version
            for path, kept in state.files.items()
            if not kept.deleted and self._is_theirs(True, kept)
        }
        # The slots that the remote has removed, and those of which it has made a take current.
        self._their_removals: set[str] = set()
        chosen: dict[str, None] = {}
        for event in events_of(decode_records(theirs[shared:])):
            if isinstance(event, records.Removed):
                self._their_removals.add(event.slot)
                chosen.pop(event.slot, None)
            elif isinstance(event, records.Added | records.Promoted):
                self._their_removals.discard(event.slot)
                chosen[event.slot] = None
            elif isinstance(event, records.Moved):
                self._follow(event, chosen)
        self._their_choices = {name: state.slots[name].current.version for name in chosen}
        # The newest version of each file that both sides have, from which a merge starts.
        self._common = {p: kept.current for p, kept in self._base.files.items() if not kept.deleted}
        # What each local slot is called in the joined history, by its name in the replayed commit.
        self._slot_names = {slot.name: name for name, slot in self._base.slots.items()}
        self._slots_aside: dict[str, str] = {}
        self._files_aside: dict[str, str] = {}
        self._logs_aside: dict[str, str] = {}  # For each log, the path that blocks it.
        self._places: dict[_Key, tuple[str, int]] = {}  # Each local version's new name and number.
        self._numbers: dict[tuple[bool, str], list[int]] = {}  # Those in `_places`, by name.
        self.renumbered: list[Renumbered] = []
        self.notes: list[str] = []
        self._has_lost_records = any(
            isinstance(event, records.Noted) and event.subject == records.LOST_RECORDS
            for event in events_of(self._commits)
        )

    def replay(self, content: Content, merger: Merger) -> bytes:
        """The journal lines that follow the remote's. Each commit keeps its time and its name."""
        txn, now, lines = self._txn, self._txn.now, []
        self._name_lost_numbers()
        for _, commit in self._commits:
            txn.now = commit.time
            for event in commit.events:
                self._replay(event)
            lines.append(txn.close_record(commit.op))
        txn.now = now
        sealed = {e.path for e in events_of(self._commits) if isinstance(e, records.Sealed)}
        self._join_logs(sealed & self._their_logs | self._logs_aside.keys(), content)
        self._credit_entries(content)
        self._redact_again(b"".join([self._theirs, *lines]), content)
        self._merge_files(merger)
        self.notes += (
            f"{name} was removed there and changed here, so it stays"
            for name in sorted(self._their_removals)
            if not self._state.slots[name].removed
        )
        self._join_config()
        conflicts = [
            f"{c.ours} and {c.theirs} were not merged: {c.reason}" for c in merger.conflicts
        ]
        note = self._earlier.followed_by(JoinNote([], self.renumbered, self.notes + conflicts))
        txn.emit(records.Noted(_NOTE_SUBJECT, msgspec.to_builtins(note)))
        return b"".join([*lines, txn.close_record()])

    def _redact_again(self, journal: bytes, content: Content) -> None:
        """Record the local redactions on top of the joined history, whose text is masked already.

        They become one event, since the sealed lines that one of them stored may have been erased
        by the next.
        """
        if not self._redactions:
            return
        draft = redaction.combined(self._redactions)
        purged = redaction.record(self._txn, draft, journal, draft.logs, content)
        self.notes += (
            f"{label(*version)} held the secret that was redacted here, so it is purged"
            for version in purged
        )
        self.notes += (
            f"{label(*version)} still holds the secret that was redacted here, since it is the "
            "current version; record one without the secret"
            for version in redaction.versions_with(self._state, self._erased)
        )
        self.notes.append(
            "a secret was redacted here before the remote's work came; "
            "run `ralph-cas redact` again to take it out of that work too"
        )

    def _name_lost_numbers(self) -> None:
        """A version whose record was lost cannot be renumbered, so warn if its number is in use."""
        for tracked, table in ((True, self._state.files), (False, self._state.slots)):
            for name, theirs in table.items() if self._has_lost_records else ():
                self.notes += (
                    f"{label(theirs, take)} is the remote's version; "
                    "a record that was lost here may have given that number to other bytes"
                    for take in theirs.versions
                    if self._may_be_lost((tracked, name, take.version))
                )

    def _may_be_lost(self, key: _Key) -> bool:
        """Whether a record that was lost here may have used this number."""
        tracked, name, number = key
        ours = (self._local.files if tracked else self._local.slots).get(name)
        is_passed = number < self._local.next_number(name, ours)
        return self._has_lost_records and is_passed and not (ours and ours.find(number))

    def _replay(self, event: Event) -> None:
        emit = self._txn.emit
        match event:
            case records.Added():
                self._add(event)
            case records.Archived():
                slot, take = self._find(False, event.slot, event.version)
                assert isinstance(slot, Slot)
                self._archive(slot, take, event.file if take.version == event.version else None)
            case records.Promoted():
                self._promote(event)
            case records.Removed():
                self._remove(event.slot)
            case records.Moved():
                self._move(event)
            case records.Credited():
                emit(replace(event, slot=self._slot_name(event.slot)))
            case records.Tagged():
                self._tag(event)
            case records.FileChanged():
                self._change_file(event)
            case records.FileDeleted():
                self._delete(self._files_aside.get(event.path, event.path))
            case records.Narrowed():
                for series in self._series_holding(event.tracked, event.name):
                    emit(replace(event, name=series.name))
            case records.Purged():
                self._purge(event)
            case records.Redacted():
                pass  # `_redact_again` records it, once the logs are joined.
            case records.Thinned():
                emit(event)
            case records.GitIgnored():
                emit(records.GitIgnored([self._files_aside.get(p, p) for p in event.paths]))
            case records.ForeignKeys():
                top = self._state.summary.foreign_top | event.top
                emit(
                    records.ForeignKeys(
                        top, dict(starmap(self._renumber_foreign_keys, event.slots.items()))
                    )
                )
            case records.Sealed() | records.Breached() | records.Mended() | records.Accepted():
                self._log_event(event, event.path)
            case records.Noted(subject=_NOTE_SUBJECT):
                pass  # This join's note carries on what it said.
            case records.Rescued() | records.Repaired() | records.Noted():
                emit(event)
            case records.Upgraded():
                if event.format > self._state.summary.format:
                    emit(event)
            case records.Started() | records.Configured():
                pass  # Both sides have the same start, and `_join_config` joins the configs.
            case _:
                assert_never(event)

    def _renumber_foreign_keys(self, name: str, entry: object) -> tuple[str, object]:
        """Other tools' keys on a version follow it to its new number, beside the remote's."""
        joined = self._slot_name(name)
        if not (isinstance(entry, dict) and entry.get("path") is not None):
            return joined, entry
        rows = take_keys.rows_of(foreign_part(self._state.foreign.get(joined)))
        for number, row in take_keys.rows_of(foreign_part(entry)).items():
            home, new = self._places.get((False, name, number), (joined, number))
            if home == joined:
                rows[new] = row | {"version": new}
        return joined, take_keys.with_rows(entry, rows) if joined in self._state.slots else entry

    def _find(self, tracked: bool, name: str, number: int) -> tuple[Series, Version]:
        """What a local name and number have become."""
        usual = name if tracked else self._slot_name(name)
        name, number = self._places.get((tracked, name, number), (usual, number))
        series = (self._state.files if tracked else self._state.slots)[name]
        take = series.find(number)
        assert take
        return series, take

    def _slot_name(self, name: str) -> str:
        return self._slot_names.get(name, name)

    def _series_holding(self, tracked: bool, name: str) -> list[Series]:
        """The slots or files that now have a local one's versions."""
        table = self._state.files if tracked else self._state.slots
        usual = name if tracked else self._slot_name(name)
        base = (self._base.files if tracked else self._base.slots).get(usual)
        numbers = self._numbers.get((tracked, name), ())
        names = {self._places[tracked, name, number][0] for number in numbers}
        names |= {usual} if base else set()
        return [table[each] for each in sorted(names)]

    def _is_theirs(self, tracked: bool, series: Series) -> bool:
        """Whether the current version is one that this project had never seen."""
        number = series.current.version
        before = (self._base.files if tracked else self._base.slots).get(series.name)
        is_ours = (tracked, series.name, number) in self._added
        return not (is_ours or (before and before.find(number)))

    def _is_recorded_there(self, tracked: bool, series: Series | None, take: Version) -> bool:
        """Whether the other side recorded the very same version, which is then kept once."""
        theirs = series.find(take.version) if series else None
        if not (series and theirs) or (key := (tracked, series.name, take.version)) in self._added:
            return False
        local = ("created", "mode", "file", "exact_mode", "mtime_ns", "folder_modes")
        if replace(theirs, **{name: getattr(take, name) for name in local}) != take:
            return False
        self._added.add(key)
        return True

    def _place(self, key: _Key, name: str, number: int) -> None:
        self._places[key] = name, number
        self._numbers.setdefault(key[:2], []).append(key[2])

    def _assign_number(self, key: _Key, series: Series | None, name: str) -> int:
        """The number that a local version gets under this name."""
        number = max(key[2] if name == key[1] else 1, self._state.next_number(name, series))
        while self._may_be_lost((key[0], name, number)):
            number += 1
        self._place(key, name, number)
        self._added.add((key[0], name, number))
        if (name, number) != key[1:]:
            self.renumbered.append(Renumbered(f"{key[1]}@v{key[2]}", f"{name}@v{number}"))
        return number

    def _obstacle(self, wanted: Holder) -> str | None:
        """The path that blocks `wanted`, after deleting tracked files that it replaced locally."""
        for rival in clashes.rivals(self._state, wanted):
            if rival.kind == "tracked" and rival.path in self._local.files:
                kept = self._state.files[rival.path]
                if not self._is_theirs(True, kept):
                    self._delete(rival.path)
        return self._names.obstacle(wanted)

    def _note_aside(self, path: str, obstacle: str, new_path: str) -> None:
        self.notes.append(f"{obstacle} is taken there, so the local {path} is now {new_path}")

    def _add(self, event: records.Added) -> None:
        state, old = self._state, event.take
        key = (False, event.slot, old.version)
        if event.slot not in self._slot_names and event.slot not in state.slots:
            # The other side may know the same file by a name that differs, if only in case.
            plain = folded(event.slot)
            rival = state.slot_at.get(folded(event.stem + old.ext)) or state.spelling.get(plain)
            self._slot_names[event.slot] = rival or (plain if plain in state.slots else event.slot)
        usual = self._slot_names.setdefault(event.slot, event.slot)
        if self._is_recorded_there(False, state.slots.get(usual), old):
            self._place(key, usual, old.version)
            return
        name, stem = self._slot_for(event, usual)
        slot = state.slots.get(name)
        if usual not in state.slots:
            self._slot_names[event.slot] = name
        number = self._assign_number(key, slot, name)
        if slot and (name != usual or self._is_theirs(False, slot)):
            self._archive(slot, slot.current)
        take = replace(
            old, version=number, file=None, inputs=tuple(map(self._renumber_input, old.inputs))
        )
        if source := old.demoted_from:
            home, source = self._places.get((False, event.slot, source), (usual, source))
            take = replace(take, demoted_from=source if home == name else None)
        if old.file:
            former = old.file if number == old.version else None
            take = replace(take, file=self._archive_name(name, stem, take, former))
        self._txn.emit(replace(event, slot=name, stem=stem, take=take))

    def _slot_for(self, event: records.Added, usual: str) -> tuple[str, str]:
        """The name and stem of the slot for a take: its own, unless that slot's path is in use."""
        slots, ext = self._state.slots, event.take.ext
        stem = slots[usual].stem if usual in slots else event.stem
        path = stem + ext
        obstacle = self._obstacle(Holder("slot", usual, path))
        if obstacle is None:
            return usual, stem
        for other in (self._state.slot_at.get(folded(path)), self._slots_aside.get(event.slot)):
            if other and not self._names.obstacle(Holder("slot", other, slots[other].stem + ext)):
                self.notes.append(
                    f"{path} is taken there, so its local take is in the slot {other}"
                )
                return other, slots[other].stem
        name, stem = self._names.slot_aside(path, ext, obstacle)
        self._slots_aside[event.slot] = name
        self._note_aside(path, obstacle, stem + ext)
        return name, stem

    def _archive(self, slot: Slot, take: Version, former: str | None = None) -> None:
        if take.file or take.purged:
            return
        if file := self._archive_name(slot.name, slot.stem, take, former):
            self._txn.emit(records.Archived(slot.name, take.version, file))

    def _archive_name(self, name: str, stem: str, take: Version, former: str | None) -> str | None:
        """A free .vN name: the one that the take had, or else the one for its number."""
        slot = self._state.slots.get(name)
        own = {other.file for other in slot.versions if not other.purged} if slot else set()
        usual = archived_name(stem, take.version, take.ext)
        for file in (former, usual) if former and split_name(former)[0] == stem else (usual,):
            if file not in own and not self._obstacle(Holder("slot", name, file)):
                return file
        self.notes.append(f"{usual} is taken, so {name}@v{take.version} is only in the store")
        return None

    def _renumber_input(self, given: records.Input) -> records.Input:
        for tracked in (False, True):
            key = (tracked, given.name or "", given.version or 0)
            if key in self._places:
                series, take = self._find(*key)
                if take.blake3 == given.blake3:
                    return replace(given, name=series.name, version=take.version)
        return given

    def _promote(self, event: records.Promoted) -> None:
        slot, take = self._find(False, event.slot, event.version)
        assert isinstance(slot, Slot)
        if take.purged:
            if take.blake3 in self._local.objects:
                # The other side purged what was chosen here, so it comes back under a new number.
                self._archive(slot, slot.current)
                revived = replace(take, version=event.version, purged=False, file=None)
                self._add(records.Added(event.slot, slot.kind, slot.stem, revived))
        elif obstacle := self._obstacle(Holder("slot", slot.name, slot.stem + take.ext)):
            self.notes.append(f"{obstacle} is taken there, so {label(slot, take)} is not promoted")
        else:
            if self._is_theirs(False, slot):
                self._archive(slot, slot.current)
            self._txn.emit(records.Promoted(slot.name, take.version))

    def _remove(self, name: str) -> None:
        for slot in self._series_holding(False, name):
            assert isinstance(slot, Slot)
            chosen = self._their_choices.get(slot.name)
            if chosen and (False, slot.name, chosen) not in self._added:
                self.notes.append(f"{slot.name} was removed here and changed there, so it stays")
            elif not slot.removed:
                self._txn.emit(records.Removed(slot.name))

    def _move(self, event: records.Moved) -> None:
        """Rename the slot with whatever the remote has added to it, or set it beside its rival."""
        slot = self._state.slots[self._slot_name(event.slot)]
        local = self._local.slots.get(event.name)
        stays = local and local.removed and slot.name in self._their_choices
        if not stays and (slot.name, slot.stem) != (event.name, event.stem):
            move = self._free_move(slot, event)
            if slot.name != event.slot and slot.name in self._base.slots:
                self.notes.append(f"{event.slot} is {slot.name} there; it is now {move.name}")
            emit_move(self._txn, move)
            self._follow(move, self._their_choices)
            self._follow_places(move, slot)
        # The commits that follow use the new name, whatever the slot is called after the join.
        self._slot_names.pop(event.slot, None)
        self._slot_names[event.name] = slot.name
        _rekey(self._slots_aside, event.slot, event.name)
        for number in self._numbers.pop((False, event.slot), ()):
            self._place((False, event.name, number), *self._places.pop((False, event.slot, number)))

    def _free_move(self, slot: Slot, event: records.Moved) -> records.Moved:
        def obstacle_to(move: records.Moved) -> str | None:
            in_the_way = map(self._obstacle, clashes.wanted_by(self._state, move))
            path = move.stem + slot.current.ext
            found = next(filter(None, in_the_way), None)
            if found and not path.startswith(f"{found}/"):
                return path
            return found or (path if clashes.move_fault(self._state, move) else None)

        move, ext = replace(event, slot=slot.name), slot.current.ext
        while obstacle := obstacle_to(move):
            name, stem = self._names.slot_aside(move.stem + ext, ext, obstacle)
            self._note_aside(move.stem + ext, obstacle, stem + ext)
            move = records.Moved(slot.name, name, stem)
        return move

    def _follow(self, move: records.Moved, choices: dict[str, Any]) -> None:
        """Keep what is known of the remote's slots under their names in the joined history."""
        _rekey(self._base.slots, move.slot, move.name)
        _rekey(choices, move.slot, move.name)
        if move.slot in self._their_removals:
            self._their_removals.remove(move.slot)
            self._their_removals.add(move.name)

    def _follow_places(self, move: records.Moved, slot: Slot) -> None:
        """Keep what is known of the local slots and versions under the slot's new name."""
        for table in (self._slot_names, self._slots_aside):
            table.update({key: move.name for key, name in table.items() if name == move.slot})
        for key, (name, number) in self._places.items():
            if name == move.slot and not key[0]:
                self._places[key] = move.name, number
                self._added.discard((False, name, number))
                self._added.add((False, move.name, number))
        labels = {f"{move.slot}@v{take.version}": label(slot, take) for take in slot.versions}
        self.renumbered = [replace(r, new=labels.get(r.new, r.new)) for r in self.renumbered]

    def _tag(self, event: records.Tagged) -> None:
        if event.version is None:
            for series in self._series_holding(event.tracked, event.name):
                if event.tag in series.tags:
                    self._txn.emit(replace(event, name=series.name))
            return
        series, take = self._find(event.tracked, event.name, event.version)
        if take.purged:
            if take.blake3 in self._local.objects:
                path = series.stem + take.ext if isinstance(series, Slot) else series.name
                self._txn.emit(records.Rescued(path, take.blake3, take.size))
                self.notes.append(
                    f"{label(series, take)}, tagged {event.tag} here, was purged there; "
                    f"its bytes are kept as {take.blake3[:16]}"
                )
            return
        if (held := series.tags.get(event.tag, take.version)) != take.version:
            self.notes.append(f"the tag {event.tag} moves from v{held} to {label(series, take)}")
        self._txn.emit(replace(event, name=series.name, version=take.version))

    def _change_file(self, event: records.FileChanged) -> None:
        files, key = self._state.files, (True, event.path, event.take.version)
        path = self._files_aside.get(event.path, event.path)
        if self._is_recorded_there(True, files.get(path), event.take):
            self._place(key, path, event.take.version)
            self._common[path] = event.take
            return
        if obstacle := self._obstacle(Holder("tracked", path, path)):
            path = self._files_aside[event.path] = self._names.file_aside(path, obstacle)
            self._note_aside(event.path, obstacle, path)
        number = self._assign_number(key, files.get(path), path)
        self._txn.emit(records.FileChanged(path, replace(event.take, version=number)))

    def _delete(self, path: str) -> None:
        kept = self._state.files[path]
        if kept.deleted:
            return
        if self._is_theirs(True, kept):
            self.notes.append(f"{path} was deleted here and changed there, so it stays")
        else:
            self._txn.emit(records.FileDeleted(path))

    def _merge_files(self, merger: Merger) -> None:
        """Merge in each edit of the remote's that a replayed local version has replaced."""
        for path, number in self._their_edits.items():
            kept = self._state.files[path]
            theirs = kept.find(number)
            assert theirs
            is_replaced = (True, path, number) not in self._added and kept.current.version != number
            if theirs.purged or not is_replaced:
                continue
            if not kept.deleted:
                merger.recorded(kept, self._common.get(path), theirs)
            elif self._names.obstacle(Holder("tracked", path, path)):
                self.notes.append(f"{path} was deleted here; {label(kept, theirs)} is the remote's")
            else:
                again = replace(theirs, version=self._state.next_number(path, kept))
                self._txn.emit(records.FileChanged(path, again))
                self.notes.append(f"{path} was deleted here and changed there, so it stays")

    def _purge(self, event: records.Purged) -> None:
        chosen: dict[tuple[int, int], tuple[Series, Version]] = {}
        for tracked, pairs in ((False, event.versions), (True, event.files)):
            for series, take in (self._find(tracked, *pair) for pair in pairs):
                if take.purged:
                    continue
                has_bytes = take.blake3 in self._their_digests or take.blake3 in self._local.objects
                if not (has_bytes and (reason := reason_to_keep(series, take))):
                    chosen[id(series), take.version] = series, take
                elif take.blake3 not in self._erased:  # Else `_redact_again` decides.
                    self.notes.append(f"{label(series, take)} {reason} there, so it stays")
        for untagged in untagging(chosen.values()):
            self._txn.emit(untagged)
        digests = [digest for digest in event.rescued if digest in self._state.rescued]
        if chosen or digests:
            self._txn.emit(purge_event(self._state, chosen.values(), digests)[0])
        for series, take in chosen.values():
            # The take that had replaced it here went to another slot.
            if isinstance(series, Slot) and series.current.version == take.version:
                self._promote_survivor(series)

    def _promote_survivor(self, slot: Slot) -> None:
        for take in () if slot.removed else reversed(slot.versions):
            wanted = Holder("slot", slot.name, slot.stem + take.ext)
            if not (take.purged or self._names.obstacle(wanted)):
                self._txn.emit(records.Promoted(slot.name, take.version))
                return

    def _log_event(self, event: Event, path: str) -> None:
        is_new = path not in self._state.summary.logs and path not in self._logs_aside
        if is_new and (obstacle := self._obstacle(Holder("log", path, path))):
            self._logs_aside[path] = obstacle
        if path not in self._their_logs and path not in self._logs_aside:
            self._txn.emit(event)
        elif not isinstance(event, records.Sealed):
            # Its offsets and lines are those of a log that `_join_logs` rebuilds.
            self._txn.emit(records.Noted("joined-log", msgspec.to_builtins(event)))
            if isinstance(event, records.Accepted) and path in self._their_logs:
                self.notes.append(
                    f"{path} was rewritten here and grew there; it has both sides' lines"
                )

    def _join_logs(self, paths: set[str], content: Content) -> None:
        """Append the local lines that the remote lacks. A repeated line is matched by count."""
        for path in sorted(paths):
            base, theirs, ours = (sealed_lines(each.get(path, ()), content) for each in self._seals)
            if path in self._logs_aside:
                self._log_as_file(path, ours)
            else:
                seal(self._txn, path, without(ours, tally(base) | tally(theirs)))

    @cached_property
    def _seals(self) -> list[dict[str, list[records.Sealed]]]:
        """Those in force in the base, in theirs and in ours."""
        journals = (self._ours[: self._shared], self._theirs, self._ours)
        redacted = recorded_in(self._theirs[self._shared :]) + self._redactions
        return [seals_in_force([*events_of(decode_records(data)), *redacted]) for data in journals]

    def _credit_entries(self, content: Content) -> None:
        state = self._state
        if not (state.summary.has_moves or self._local.summary.has_moves or self._slots_aside):
            return
        by_order = {slot.order: slot for slot in state.slots.values()}
        base, theirs, ours = self._seals
        sides: list[tuple[State, dict[str, list[records.Sealed]], Callable[[Slot], Slot]]] = [
            (fold.fold(decode_records(self._theirs)), theirs, lambda slot: by_order[slot.order]),
            (self._local, ours, lambda slot: state.slots[self._slot_name(slot.name)]),
        ]
        for own, seals, become in sides:
            for path in (path for path in seals if seals[path] != base.get(path)):
                with suppress(Damaged):  # Lines that are lost need no slot.
                    shared = tally(sealed_lines(base.get(path, ()), content))
                    lines = without(sealed_lines(seals[path], content), shared)
                    for credit in credits(self._txn.store.root, lines, own, state, become):
                        self._txn.emit(credit)

    def _log_as_file(self, path: str, lines: Iterable[bytes]) -> None:
        """A log that must move aside becomes a tracked file, as no tool appends to it there."""
        txn, obstacle = self._txn, self._logs_aside[path]
        staged = txn.stage_bytes(lines, _PRIVATE)
        aside = self._names.file_aside(path, obstacle)
        number = self._state.next_number(aside, None)
        take = Version(number, staged.digest, staged.size, _PRIVATE, txn.now)
        txn.emit(records.FileChanged(aside, take))
        self._note_aside(path, obstacle, aside)

    def _join_config(self) -> None:
        base, theirs, ours = (s.summary.config for s in (self._base, self._state, self._local))
        assert base and theirs and ours
        if ours in (base, theirs):
            return
        if theirs == base:
            self._txn.emit(ours)
            return
        from ..reconcile.precedence import with_tracked
        from ..store.config_edit import keeping_everything, with_only_rules, with_rules

        known = {(rule.treat, each) for rule in base.settings.rule for each in rule.patterns}
        new = [
            with_fields(rule, patterns=[p for p in rule.patterns if (rule.treat, p) not in known])
            for rule in ours.settings.rule
        ]
        others = [rule for rule in new if rule.patterns and rule.treat != "tracked"]
        tracked = [rule for rule in new if rule.treat == "tracked"]
        try:
            text = with_rules(theirs.text, others)
            text = with_only_rules(text, with_tracked(config.parse(text.encode()).rule, tracked))
            if ours.settings.store.keep_everything and not base.settings.store.keep_everything:
                text = keeping_everything(text)
        except Rejected:
            text = theirs.text
        if text != theirs.text:
            self._txn.emit(records.Configured(text, config.parse(text.encode())))
        staged = self._txn.stage_bytes([ours.text.encode()], 0o400)
        self._txn.emit(records.Rescued(CONFIG, staged.digest, staged.size))
        self.notes.append(
            "both sides changed the config: it is now the remote's, with the patterns added here; "
            f"`ralph-cas get {staged.digest[:16]}` prints the local one"
        )


def _rekey(table: MutableMapping[str, Any], old: str, new: str) -> None:
    if old in table:
        table[new] = table.pop(old)


_SUFFIX_BYTES = len("-local-999.v999999")


class _FreeNames:
    """Finds free paths for local work. `state` starts as the remote's, and grows in the join."""

    def __init__(self, state: State, base: State, local: State, staging: Staging) -> None:
        self._state, self._local = state, local
        self._local_paths = with_folders(working_paths(local))
        theirs = with_folders(working_paths(state)) - with_folders(working_paths(base))
        self._spellings = Spellings(staging, theirs)

    def obstacle(self, wanted: Holder) -> str | None:
        """The wanted path, or the folder above it, that something else has."""
        taken = [
            min(each.path, wanted.path, key=len) for each in clashes.rivals(self._state, wanted)
        ]
        taken += filter(self._spellings.same_file_as, with_folders([wanted.path]))
        return min(taken, key=len, default=None)

    def file_aside(self, path: str, obstacle: str) -> str:
        """A new path for a tracked file."""
        for each in self._beside(path, obstacle):
            if each not in self._state.files and not self.obstacle(Holder("tracked", each, each)):
                return each
        raise AssertionError

    def slot_aside(self, path: str, ext: str, obstacle: str) -> tuple[str, str]:
        """The name and stem of a new slot."""
        for each in self._beside(path, obstacle):
            name = slot_for_stem(stem := each.removesuffix(ext))
            states, plain = (self._state, self._local), folded(name)
            is_taken = any(plain in state.slots or plain in state.spelling for state in states)
            if not (is_taken or self.obstacle(Holder("slot", name, each))):
                return name, stem
        raise AssertionError

    def _beside(self, path: str, obstacle: str) -> Iterator[str]:
        """`a.txt` becomes `a-local.txt`, then `a-local-2.txt`, and so on without end."""
        folder, slash, name = obstacle.rpartition("/")
        stem, ext = split_extension(name)
        stem = stem.encode()[: max(MAX_NAME_BYTES - _SUFFIX_BYTES - len(ext.encode()), 1)].decode(
            errors="ignore"
        )
        for count in itertools.count(1):
            mark = "-local" if count == 1 else f"-local-{count}"
            each = f"{folder}{slash}{stem}{mark}{ext}{path[len(obstacle) :]}"
            if each not in self._local_paths and each not in self._local.files:
                yield each
