"""Replaying the commits that only this project has, on top of a remote's history."""

from collections.abc import Callable
from dataclasses import replace as with_fields
from itertools import starmap

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..model import fold, records, take_keys
from ..model.chain import decode_records, encode_record
from ..model.errors import Rejected
from ..model.manifest import foreign_part
from ..model.names import archived_name, folded, split_name
from ..model.records import Commit, Event, Version
from ..model.refs import label
from ..model.state import Series, Slot
from ..reconcile.incoming_logs import tally, without
from ..reconcile.seals import events_of, seal, sealed_lines, seals_in_force
from ..reconcile.settle import archive_current
from ..reconcile.transaction import Transaction
from ..slots import purge
from ..store import config
from ..store.layout import CONFIG

_Key = tuple[bool, str, int]  # Whether it is tracked, its name, and a version's number.


class Renumbered(Struct, frozen=True):
    old: str
    new: str


class Join:
    """`txn` starts from the remote's state, and is used only to fold events and stage bytes."""

    def __init__(self, txn: Transaction, ours: bytes, theirs: bytes, shared: int) -> None:
        self._txn = txn
        self._state = txn.state
        self._ours, self._theirs, self._shared = ours, theirs, shared
        self._base = fold.fold(decode_records(ours[:shared]))
        self._local = fold.fold(decode_records(ours))
        base_logs = self._base.summary.logs
        self._their_logs = {
            p for p, log in txn.state.summary.logs.items() if log != base_logs.get(p)
        }
        self._slot_names: dict[str, str] = {}
        self._numbers: dict[_Key, int] = {}
        self._added: set[_Key] = set()
        self._lines: list[bytes] = []
        self.renumbered: list[Renumbered] = []
        self.notes: list[str] = []

    def replay(self, locate: Callable[[str], str | None]) -> bytes:
        """The journal lines that follow the remote's. Each commit keeps its time and its name."""
        txn, now = self._txn, self._txn.now
        commits = list(decode_records(self._ours[self._shared :]))
        for _, commit in commits:
            txn.now = commit.time
            for event in commit.events:
                self._replay(event)
            self._close(commit.op)
        txn.now = now
        sealed = {e.path for e in events_of(commits) if isinstance(e, records.Sealed)}
        self._logs(sealed & self._their_logs, locate)
        self._config()
        # Naming the old heads tells a manifest that has one from a store that was set back.
        facts = {"replaced": [head for head, _ in commits], "renumbered": self.renumbered}
        txn.emit(records.Noted("join", msgspec.to_builtins(facts | {"notes": self.notes})))
        self._close("join")
        return b"".join(self._lines)

    def _close(self, op: str) -> None:
        if self._txn.events:
            commit = Commit(self._txn.now, op, self._txn.events)
            head, line = encode_record(self._state.summary.head, commit)
            fold.close(self._state, head, commit)
            self._lines.append(line)
            self._txn.events = []

    def _replay(self, event: Event) -> None:
        emit = self._txn.emit
        match event:
            case records.Added():
                self._add(event)
            case records.Archived():
                slot, take = self._find(False, event.slot, event.version)
                if isinstance(slot, Slot) and not (take.file or take.purged):
                    file = self._archive_name(slot, take, event.version, event.file)
                    if file:
                        emit(records.Archived(slot.name, take.version, file))
            case records.Promoted():
                self._promote(event)
            case records.Tagged():
                self._tag(event)
            case records.FileChanged():
                self._change_file(event)
            case records.FileDeleted(path=path):
                kept = self._state.files[path]
                if kept.deleted:
                    return
                if self._is_theirs(True, kept):
                    self.notes.append(f"{path} was deleted here and changed there, so it stays")
                else:
                    emit(event)
            case records.Narrowed(name=name):
                emit(event if event.tracked else replace(event, name=self._slot_name(name)))
            case records.Purged():
                self._purge(event)
            case records.ForeignKeys():
                top = self._state.summary.foreign_top | event.top
                emit(records.ForeignKeys(top, dict(starmap(self._renumbered, event.slots.items()))))
            case records.Sealed() | records.Breached() | records.Mended() | records.Accepted():
                self._log_event(event, event.path)
            case records.Rescued() | records.Repaired() | records.Noted():
                emit(event)

    def _renumbered(self, name: str, entry: object) -> tuple[str, object]:
        """Other tools' keys on a version follow it to its new number, beside the remote's."""
        if not (isinstance(entry, dict) and entry.get("path") is not None):
            return name, entry
        joined = self._slot_name(name)
        rows = take_keys.rows_of(foreign_part(self._state.foreign.get(joined)))
        for number, row in take_keys.rows_of(foreign_part(entry)).items():
            new = self._numbers.get((False, name, number), number)
            rows[new] = row | {"version": new}
        return joined, take_keys.with_rows(entry, rows) if joined in self._state.slots else entry

    def _find(self, tracked: bool, name: str, number: int) -> tuple[Series, Version]:
        """What a local name and number have become."""
        series = self._state.files[name] if tracked else self._state.slots[self._slot_name(name)]
        take = series.find(self._numbers.get((tracked, name, number), number))
        assert take
        return series, take

    def _slot_name(self, name: str) -> str:
        return self._slot_names.get(name, name)

    def _is_theirs(self, tracked: bool, series: Series) -> bool:
        """Whether the current version is one that this project had never seen."""
        number = series.current.version
        before = (self._base.files if tracked else self._base.slots).get(series.name)
        return (tracked, series.name, number) not in self._added and not (
            before and before.find(number)
        )

    def _number(self, key: _Key, series: Series | None, take: Version, name: str) -> int | None:
        """The number for a local version. None where both sides recorded the very same one."""
        twin = series.find(take.version) if series else None
        alike = twin and replace(twin, created=take.created, mode=take.mode, file=take.file) == take
        if alike and (key[0], name, take.version) not in self._added:
            self._added.add((key[0], name, take.version))
            return None
        number = self._numbers[key] = max(take.version, series.next_number if series else 1)
        self._added.add((key[0], name, number))
        if (name, number) != key[1:]:
            self.renumbered.append(Renumbered(f"{key[1]}@v{key[2]}", f"{name}@v{number}"))
        return number

    def _add(self, event: records.Added) -> None:
        state, take = self._state, event.take
        if event.slot not in self._slot_names and event.slot not in state.slots:
            # The other side may know the same file by a name that differs, if only in case.
            plain = folded(event.slot)
            rival = state.slot_at.get(folded(event.stem + take.ext)) or state.spelling.get(plain)
            self._slot_names[event.slot] = rival or (plain if plain in state.slots else event.slot)
        name = self._slot_name(event.slot)
        slot = state.slots.get(name)
        number = self._number((False, event.slot, take.version), slot, take, name)
        if number is None:
            return
        if slot:
            self._step_aside(slot)
        old, take = take, replace(take, version=number, inputs=tuple(map(self._input, take.inputs)))
        if take.demoted_from:
            source = self._numbers.get((False, event.slot, take.demoted_from), take.demoted_from)
            take = replace(take, demoted_from=source)
        if slot and old.file:
            take = replace(take, file=self._archive_name(slot, take, old.version, old.file))
        self._txn.emit(replace(event, slot=name, stem=slot.stem if slot else event.stem, take=take))

    def _step_aside(self, slot: Slot) -> None:
        if self._is_theirs(False, slot):
            archive_current(self._txn, slot)

    def _archive_name(self, slot: Slot, take: Version, old_number: int, old: str) -> str | None:
        usual = archived_name(slot.stem, take.version, take.ext)
        unmoved = take.version == old_number and split_name(old)[0] == slot.stem
        taken = {other.file for other in slot.versions if not other.purged}
        return next(
            (name for name in (old if unmoved else usual, usual) if name not in taken), None
        )

    def _input(self, given: records.Input) -> records.Input:
        for tracked in (False, True):
            key = (tracked, given.name or "", given.version or 0)
            if key in self._numbers:
                series, take = self._find(*key)
                if take.blake3 == given.blake3:
                    return replace(given, name=series.name, version=take.version)
        return given

    def _promote(self, event: records.Promoted) -> None:
        slot, take = self._find(False, event.slot, event.version)
        assert isinstance(slot, Slot)
        if not take.purged:
            self._step_aside(slot)
            self._txn.emit(records.Promoted(slot.name, take.version))
        elif take.blake3 in self._local.objects:
            # The other side purged what was chosen here, so it comes back under a new number.
            archive_current(self._txn, slot)
            revived = replace(take, version=event.version, purged=False, file=None)
            self._add(records.Added(event.slot, slot.kind, slot.stem, revived))

    def _tag(self, event: records.Tagged) -> None:
        table = self._state.files if event.tracked else self._state.slots
        series = table[event.name if event.tracked else self._slot_name(event.name)]
        if event.version is None:
            if event.tag in series.tags:
                self._txn.emit(replace(event, name=series.name))
            return
        take = self._find(event.tracked, event.name, event.version)[1]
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
        kept = self._state.files.get(event.path)
        key = (True, event.path, event.take.version)
        if number := self._number(key, kept, event.take, event.path):
            self._txn.emit(replace(event, take=replace(event.take, version=number)))

    def _purge(self, event: records.Purged) -> None:
        choice = purge.Choice(rescued=[d for d in event.rescued if d in self._state.rescued])
        for tracked, pairs in ((False, event.versions), (True, event.files)):
            for series, take in (self._find(tracked, *pair) for pair in pairs):
                if reason := purge.reason_to_keep(series, take):
                    if not take.purged:
                        self.notes.append(f"{label(series, take)} {reason} there, so it stays")
                elif not take.purged:
                    choice.versions.append((series, take))
        if choice.versions or choice.rescued:
            self._txn.emit(purge.plan(self._state, choice)[1])

    def _log_event(self, event: Event, path: str) -> None:
        if path not in self._their_logs:
            self._txn.emit(event)
        elif not isinstance(event, records.Sealed):
            # Its offsets and lines are those of a log that `_logs` rebuilds.
            self._txn.emit(records.Noted("joined-log", msgspec.to_builtins(event)))
            if isinstance(event, records.Accepted):
                self.notes.append(
                    f"{path} was rewritten here and grew there; it has both sides' lines"
                )

    def _logs(self, paths: set[str], locate: Callable[[str], str | None]) -> None:
        """A line that both sides have, as often as both have it, is one line."""
        journals = (self._ours[: self._shared], self._theirs, self._ours) if paths else ()
        sides = [seals_in_force(events_of(decode_records(data))) for data in journals]
        for path in sorted(paths):
            base, theirs, ours = (sealed_lines(side.get(path, ()), locate) for side in sides)
            seal(self._txn, path, without(ours, tally(base) | tally(theirs)))

    def _config(self) -> None:
        base, theirs, ours = (s.summary.config for s in (self._base, self._state, self._local))
        assert base and theirs and ours
        if ours in (base, theirs):
            return
        if theirs == base:
            self._txn.emit(ours)
            return
        from ..store.config_edit import with_rules

        known = {(rule.treat, each) for rule in base.settings.rule for each in rule.patterns}
        new = (
            with_fields(rule, patterns=[p for p in rule.patterns if (rule.treat, p) not in known])
            for rule in ours.settings.rule
        )
        try:
            text = with_rules(theirs.text, [rule for rule in new if rule.patterns], first=True)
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
