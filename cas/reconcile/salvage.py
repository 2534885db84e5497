"""Going on from a record that is damaged in both journals, with every later one that is intact.

The later records are replayed onto the sound ones, and so get new hashes. What they need of a lost
record comes from the manifest and the logs where it can, and is named as lost where it cannot.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from ..model import records, redactions
from ..model.chain import chain_lines, decode_body, decode_records
from ..model.errors import Damaged, Rejected
from ..model.fold import fold
from ..model.names import split_name
from ..model.purging import purge_event
from ..model.records import FORMAT, LOST_RECORDS, Event
from ..model.refs import all_series
from ..model.state import Log, Series, Slot
from ..model.stranded import Intact, borrow, stranded_records
from ..model.text import counted, first_few
from ..store import files
from ..store.journal import Scan
from ..store.layout import JOURNAL
from . import config_file
from .manifest_file import ManifestFile
from .manifest_import import import_versions, listed_slots, rescue_unnamed
from .redaction import combined, lost_from, with_masked_copy
from .seals import seal, sealed_lines
from .transaction import Transaction

_VERSION = re.compile(rb'"(?:path|slot)":("(?:[^"\\]|\\.)*")[^{}]*\{"version":([0-9]{1,9})')
_SHORTEST_RECORD_BYTES = 250  # Of one that gives a version.
_MOST_NAMED = 20


def salvage(
    txn: Transaction, scan: Scan, manifest: ManifestFile, others: Iterable[bytes]
) -> tuple[bytes, str | None]:
    """The journal lines that follow the sound ones, and a sentence on what was lost, if any was.

    `others` are the remotes' journals. What was pushed comes back from them exactly.
    """
    ends = [(copy or b"")[len(scan.data) :] for copy in scan.found.values()]
    borrowed = b""
    for other in others if any(ends) else ():
        # A remote that has not had a redaction yet must not give the secret back.
        other = redactions.applied(other, redactions.recorded_in(other, scan.data, *ends))
        if other.startswith(scan.data + borrowed):
            more, ends = borrow(ends, other[len(scan.data) + len(borrowed) :])
            borrowed += more
    fold(decode_records(borrowed), txn.state)
    pieces = [
        decode_body(piece.head, piece.body) if isinstance(piece, Intact) else piece
        for piece in (stranded_records(ends, txn.state.summary.head) if any(ends) else ())
    ]
    events = (e for piece in pieces if isinstance(piece, records.Commit) for e in piece.events)
    moves = [event for event in events if isinstance(event, records.Moved)]
    later = [*redactions.recorded_in(*ends), *lost_from(txn.store.root, scan.data + borrowed)]
    replayed = _Salvage(txn, manifest, combined(later), moves)
    for piece in pieces:
        if isinstance(piece, records.Commit):
            replayed.replay(piece)
        else:
            replayed.lose(piece)
    loss = replayed.finish()
    return b"".join([borrowed, *replayed.lines]), loss


class _Salvage:
    def __init__(
        self,
        txn: Transaction,
        manifest: ManifestFile,
        redacted: records.Redacted,
        moves: list[records.Moved],
    ) -> None:
        self._moves_ahead = moves  # The manifest lists each slot as these leave it.
        self._txn = txn
        self._redacted = redacted
        self._state = txn.state
        self._now = txn.now
        self._listed = dict(listed_slots(manifest))
        self._lost_lines = 0
        self._mentioned: dict[str, int] = {}  # The versions that the damaged text seems to give.
        self._spent: dict[str, int] = {}
        self._dropped: list[str] = []
        self.lines: list[bytes] = []

    def lose(self, text: bytes) -> None:
        """Count a lost record. It may have given any slot or file a number, which is then spent."""
        self._lost_lines += 1
        count = 1 if text.startswith(b'{"hash"') else 1 + len(text) // _SHORTEST_RECORD_BYTES
        for series in all_series(self._state):
            if not (isinstance(series, Slot) and series.name in self._listed):
                before = self._spent.get(series.name, 0)
                self._spent[series.name] = max(before, series.next_number - 1) + count
        for quoted, number in _VERSION.findall(text):
            with suppress(ValueError):
                name = json.loads(quoted)
                self._mentioned[name] = max(int(number), self._mentioned.get(name, 0))

    def replay(self, commit: records.Commit) -> None:
        self._txn.now = commit.time
        if not isinstance(commit.events[0], records.Started):
            self._start()
        for event in commit.events:
            try:
                self._replay(event)
            except (LookupError, Rejected, Damaged):
                self._dropped.append(_in_words(event))
        self.lines.append(self._txn.close_record(commit.op))

    def finish(self) -> str | None:
        txn = self._txn
        txn.now = self._now
        if not (self._lost_lines or self._dropped):
            return None
        self._start()
        lost = [f"{name}@v{n}" for name, n in self._mentioned.items() if self._is_lost(name, n)]
        for name, number in self._mentioned.items():
            if name not in self._listed:
                self._spent[name] = max(number, self._spent.get(name, 0))
        spent = {name: n for name, n in self._spent.items() if not self._has_reached(name, n)}
        in_manifest = {row.blake3 for entry in self._listed.values() for row in entry.versions}
        unnamed = rescue_unnamed(txn, in_manifest)
        detail = f"{counted(self._lost_lines, 'record')} could not be read"
        # Lines that were cut out whole leave no text, but each of their versions left content.
        if (surplus := len(unnamed) - self._lost_lines) > 0:
            spent = {name: number + surplus for name, number in spent.items()}
        if named := [*lost, *self._dropped]:
            detail += f", which lost {first_few(named, _MOST_NAMED)}"
        if unnamed:
            detail += "; `ralph-cas ls --rescued` lists the content that no record names now"
        detail += "; every other record was kept"
        txn.emit(records.Noted(LOST_RECORDS, {"spent": spent}))
        txn.emit(records.Repaired("journal", JOURNAL, detail))
        self.lines.append(txn.close_record())
        return detail

    def _start(self) -> None:
        if self._state.summary.started is None:
            name = os.path.basename(self._txn.store.root)
            self._txn.emit(records.Started(FORMAT, os.urandom(16).hex(), name))
            config_file.follow(self._txn)

    def _replay(self, event: Event) -> None:
        """Raises LookupError where the event speaks of something that only a lost record gave."""
        state = self._state
        event = with_masked_copy(event, self._redacted.seals)
        match event:
            case records.Added():
                self._fill(event.slot, event.take.version - 1, event.stem)
            case records.Archived():
                self._fill(event.slot, event.version, split_name(event.file)[0])
                self._version(False, event.slot, event.version)
            case records.Promoted():
                self._version(False, event.slot, event.version)
            case records.Removed() | records.Credited():
                self._series(False, event.slot)
            case records.Moved():
                self._moves_ahead.remove(event)
                if event.slot in self._mentioned:
                    self._mentioned[event.name] = self._mentioned.pop(event.slot)
                self._series(False, event.slot)
                if event.slot in self._spent and event.name not in self._listed:
                    self._spent[event.name] = self._spent[event.slot]
            case records.Tagged(version=None):
                if event.tag not in self._series(event.tracked, event.name).tags:
                    raise LookupError(event.tag)
            case records.Tagged(version=int(number)):
                self._version(event.tracked, event.name, number)
            case records.Narrowed():
                self._series(event.tracked, event.name)
            case records.FileDeleted() if event.path not in state.files:
                return
            case records.Breached() | records.Mended() if event.path not in state.summary.logs:
                return
            case records.Sealed() if not self._fits(event):
                seal(self._txn, event.path, sealed_lines([event], self._txn.content))
                return
            case records.Purged() if self._lost_lines:
                event = self._purge(event)
        self._txn.emit(event)

    def _series(self, tracked: bool, name: str) -> Series:
        return (self._state.files if tracked else self._state.slots)[name]

    def _version(self, tracked: bool, name: str, number: int) -> tuple[Series, records.Version]:
        if not tracked:
            self._fill(name, number)
        series = self._series(tracked, name)
        if (take := series.find(number)) is None:
            raise LookupError(number)
        return series, take

    def _fill(self, name: str, up_to: int, stem: str | None = None) -> None:
        """Take from the manifest those versions of a slot that lost records gave."""
        if not self._lost_lines:
            return
        last_name, former_stem, slot = name, None, self._state.slots.get(name)
        for move in self._moves_ahead:
            if move.slot == last_name:
                last_name, former_stem = move.name, slot.stem if slot else stem
                if former_stem is None:
                    return  # No record has said yet where the slot was before it moved.
        if entry := self._listed.get(last_name):
            with suppress(Rejected):
                import_versions(self._txn, name, entry, up_to, former_stem)

    def _fits(self, event: records.Sealed) -> bool:
        """Whether a seal follows the log's others, once lost ones are made again from the file."""
        if not self._lost_lines:
            return True
        log = self._state.summary.logs.get(event.path) or Log()
        location, between = self._txn.store.path(event.path), []
        if event.offset > log.length and os.path.isfile(location):
            between = list(files.lines(location, log.length, event.offset))
        start = log.chain_before if event.offset < log.length else log.chain
        lines = sealed_lines([event], self._txn.content)
        # The chain of a seal from before a redaction is that of the old text.
        is_stale = event.path in self._redacted.logs
        if chain_lines(chain_lines(start, between), lines) != event.chain and not is_stale:
            return False
        seal(self._txn, event.path, between)
        return True

    def _purge(self, event: records.Purged) -> records.Purged:
        chosen = []
        for tracked, pairs in ((False, event.versions), (True, event.files)):
            for name, number in pairs:
                with suppress(LookupError):
                    chosen.append(self._version(tracked, name, number))
        chosen = [pair for pair in chosen if not pair[1].purged]
        digests = [d for d in (*event.rescued, *event.freed) if d in self._state.objects]
        return purge_event(self._state, chosen, list(dict.fromkeys(digests)))[0]

    def _is_lost(self, name: str, number: int) -> bool:
        series = self._state.files.get(name) or self._state.slots.get(name)
        return name not in self._listed and not (series and series.find(number))

    def _has_reached(self, name: str, number: int) -> bool:
        series = self._state.files.get(name) or self._state.slots.get(name)
        return series is not None and series.next_number > number


def _in_words(event: Event) -> str:
    match event:
        case records.Tagged():
            return f"the tag {event.tag} of {event.name}"
        case records.Added(slot=name, take=take) | records.FileChanged(path=name, take=take):
            return f"{name}@v{take.version}"
        case records.Sealed():
            return f"some lines of {event.path}"
    subject = getattr(event, "slot", None) or getattr(event, "name", "the project")
    return f"a change to {subject}"
