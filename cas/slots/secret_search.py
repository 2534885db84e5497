"""Looking for a secret in all that a project has, and deciding what can be done about each find."""

import io
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from ..encoding.blocks import Undecodable
from ..model import free_text
from ..model.chain import body_of, decode_body, decode_records, hash_of
from ..model.fold import fold
from ..model.purging import is_current
from ..model.records import Added, Commit, FileChanged, Masked, Redacted, Version
from ..model.redactions import applied, are_values
from ..model.refs import all_series, label
from ..model.secret import Secret
from ..model.state import Log, Series, Slot, State
from ..model.text import counted
from ..reconcile import config_file
from ..reconcile.rules import Rules
from ..reconcile.seals import seals_in_force
from ..store import files, home, shelter
from ..store.history import events_of
from ..store.layout import MANIFEST, STORE, Layout
from ..store.vault import Mismatch, Vault, checked

_MASKS = re.compile(re.escape(free_text.MASK) + b"+")
_OVERWRITTEN = "overwritten"
_WORKING = "it is a working file; take the secret out of it yourself"
_LOOSE = "the project does not record this file, so no history has it; edit it yourself"
_UNENDED = "its last line has no line end, so it may still be written; end it, and redact again"


class Occurrence(Struct, frozen=True):
    where: str
    detail: str  # What a redaction does to it, or why it is left.


class Traces(Struct):
    state: State
    removable: list[Occurrence] = []
    left: list[Occurrence] = []
    unsearched: list[str] = []
    masks: dict[str, Masked] = {}  # By record. Their digests are not known yet.
    logs: set[str] = set()  # Those whose sealed lines change.
    new_logs: list[str] = []  # Those that the config calls logs, and that are not sealed yet.
    seals: set[str] = set()  # Sealed lines in the vault, which a masked copy replaces.
    versions: list[tuple[Series, Version]] = []
    erased: set[str] = set()
    loose_files: list[str] = []  # Files that no hash covers, which are simply overwritten.


class Search:
    """It remembers what it has read, so a second search reads only what is new."""

    def __init__(self, root: str, secret: Secret) -> None:
        self.secret = secret
        self._root = root
        self._contents: dict[str, bool] = {}
        self._files: dict[files.Fingerprint, bool] = {}

    def traces(self, journal: bytes) -> Traces:
        found = Traces(fold(decode_records(journal)))
        self._in_journal(found, journal)
        self._in_content(found, journal)
        self._in_working_files(found)
        self._beside_the_journal(found)
        self._in_other_shelters(found)
        # A path or a name may hold the secret too, and must not be printed with it.
        for listed in (found.removable, found.left):
            shown = (Occurrence(*map(self._shown, (each.where, each.detail))) for each in listed)
            listed[:] = dict.fromkeys(shown)
        found.unsearched = list(map(self._shown, found.unsearched))
        return found

    def _shown(self, text: str) -> str:
        return os.fsdecode(self.secret.masked(os.fsencode(text)))

    def _in_journal(self, found: Traces, journal: bytes) -> None:
        staying = 0
        for line in filter(self.secret.is_in, io.BytesIO(journal)):
            body = body_of(line)
            runs = self._runs(body)
            masked = free_text.masked(body, runs)
            free = free_text.read(masked)
            if runs and free and are_values(free.pieces):
                found.masks[hash_of(line)] = Masked([edge for run in runs for edge in run], "")
                found.removable += self._in_notes(decode_body(hash_of(line), body))
                body = masked
            staying += self.secret.is_in(body)
        if found.masks:
            where = f"the journal, in {counted(len(found.masks), 'record')}"
            found.removable.append(Occurrence(where, _OVERWRITTEN))
        if staying:
            why = "the chain hashes it: it is a name, the config, or in a record of format 1"
            found.left.append(Occurrence(f"the journal, in {counted(staying, 'record')}", why))

    def _in_notes(self, commit: Commit) -> Iterator[Occurrence]:
        """Each is listed under the name that the version had when it was recorded."""
        for event in commit.events:
            match event:
                case Added(slot=name, take=take) | FileChanged(path=name, take=take):
                    if self.secret.is_in(msgspec.json.encode([take.note, take.meta])):
                        where = f"the note or meta of {name}@v{take.version}"
                        yield Occurrence(where, _OVERWRITTEN)

    def _runs(self, body: bytes) -> list[tuple[int, int]]:
        """The ranges of a record's free text that a redaction overwrites."""
        free, wanted = free_text.read(body), self.secret.masked(body)
        spans = free.spans if free else ()
        runs = (run.span() for span in spans for run in _MASKS.finditer(wanted, *span))
        return [(start, end) for start, end in runs if wanted[start:end] != body[start:end]]

    def _in_content(self, found: Traces, journal: bytes) -> None:
        state, vault = found.state, Vault.of(self._root)
        for digest in {*state.objects, *vault.digests()} - self._contents.keys():
            self._read_content(vault, state, digest)
        holding = {d for d, holds in self._contents.items() if holds and d in state.objects}
        found.erased = {d for d in vault.digests() if self._contents.get(d)} | holding
        takes = [(s, t) for s in all_series(state) for t in s.versions if not t.purged]
        names = {take.blake3: label(series, take) for series, take in takes}
        found.unsearched = [names.get(d, d[:16]) for d in state.objects if d not in self._contents]
        takes = [(series, take) for series, take in takes if take.blake3 in holding]
        # Purging a current version would take away a working file.
        found.erased -= {t.blake3 for s, t in takes if is_current(s, t)}
        for series, take in takes:
            if take.blake3 in found.erased:
                found.versions.append((series, take))
                found.removable.append(Occurrence(label(series, take), "purged"))
            else:
                why = "it is the current version; record one without the secret, and redact again"
                found.left.append(Occurrence(label(series, take), why))
        self._in_logs(found, journal, holding)
        for digest in sorted(found.erased - names.keys() - found.seals):
            rescue = state.rescued.get(digest)
            what = f"a rescued copy of {rescue.path}" if rescue else "stored bytes"
            found.removable.append(Occurrence(f"{what}, {digest[:16]}", "purged"))

    def _read_content(self, vault: Vault, state: State, digest: str) -> None:
        """From the first copy that holds the secret, or is sound and does not."""
        for read in vault.copies(state, digest):
            with suppress(Mismatch, Undecodable, OSError):
                self._contents[digest] = self.secret.is_in_stream(checked(read(), digest))
                return

    def _in_logs(self, found: Traces, journal: bytes, holding: set[str]) -> None:
        masked = applied(journal, [Redacted(found.masks)])
        old, new = (seals_in_force(events_of(decode_records(each))) for each in (journal, masked))
        for path, seals in old.items():
            long = {each.blake3 for each in seals if each.text is None} & holding
            found.seals |= long
            if long or seals != new[path]:
                found.logs.add(path)
                found.removable.append(Occurrence(path, _OVERWRITTEN))

    def _in_working_files(self, found: Traces) -> None:
        state = found.state
        purged = {s.file_of(take) for s, take in found.versions if isinstance(s, Slot)}
        recorded = {path for slot in state.slots.values() for path, _ in slot.names()}
        recorded.update(state.files, [MANIFEST])
        rules = Rules(config_file.settings_now(self._root, state))
        for location in _files_below(self._root):
            path = Layout(self._root).relative(location)
            if path in purged or path in found.logs or not self._is_in_file(location):
                continue
            log, rule = state.summary.logs.get(path), rules.classify(path)
            is_new_log = not log and path not in recorded and rule and rule.treat == "log"
            if (log or is_new_log) and self.is_unsealed(found, path):
                found.new_logs += [path] if is_new_log else []
                found.removable.append(Occurrence(path, _OVERWRITTEN))
            elif path == MANIFEST and found.masks:
                found.removable.append(Occurrence(path, _OVERWRITTEN))
            elif (log or is_new_log) and self.secret.is_in(self._unsealed(found, path)):
                found.left.append(Occurrence(path, _UNENDED))
            else:
                found.left.append(Occurrence(path, _WORKING if log or path in recorded else _LOOSE))

    def is_unsealed(self, found: Traces, path: str) -> bool:
        """Whether the secret is in whole lines that another tool has just added to a log."""
        added = self._unsealed(found, path)
        return self.secret.is_in(added[: added.rfind(b"\n") + 1])

    def _unsealed(self, found: Traces, path: str) -> bytes:
        log = found.state.summary.logs.get(path) or Log()
        return files.read_bytes(f"{self._root}/{path}", log.length) or b""

    def _beside_the_journal(self, found: Traces) -> None:
        layout, private = Layout(self._root), home.private_folder(self._root)
        loose = [f"{layout.vault}/{n}" for n in os.listdir(layout.vault) if "damaged-journal" in n]
        loose += [f"{private}/words.jsonl"] if private else []
        found.loose_files = list(filter(self._is_in_file, loose))
        found.removable += (Occurrence(path, _OVERWRITTEN) for path in found.loose_files)
        if self._is_in_file(layout.config):
            found.left.append(Occurrence(layout.relative(layout.config), _WORKING))
        if private and any(self._is_in_file(p) for p in _files_below(private) if p not in loose):
            why = "it is a private file's history, which is never pushed; `purge` removes versions"
            found.left.append(Occurrence(private, why))

    def _in_other_shelters(self, found: Traces) -> None:
        """Such a shelter may be the only copy of some history, so its owner must drop it."""
        for other, was_at in shelter.out_of_reach(self._root).items():
            vault = shelter.as_vault(other)
            for digest in set(vault.digests()) - self._contents.keys():
                self._read_content(vault, State(), digest)
            records = (p for p in _files_below(os.path.dirname(other)) if not _is_stored(p, other))
            if any(map(self._contents.get, vault.digests())) or any(map(self._is_in_file, records)):
                why = (
                    "it is the shelter of a store that is gone or was set back; "
                    f"`ralph-cas projects forget {shlex.quote(was_at)}` deletes it, "
                    "with any history that only it has"
                )
                found.left.append(Occurrence(other, why))

    def _is_in_file(self, location: str) -> bool:
        status = files.status_of(location)
        if status is None or not files.is_file(status):
            return False
        if (key := files.fingerprint(status)) not in self._files:
            with suppress(OSError):
                self._files[key] = self.secret.is_in_stream(files.file_chunks(location))
        return self._files.get(key, False)


def _is_stored(location: str, vault: str) -> bool:
    return shelter.is_content(location.removeprefix(f"{vault}/"))


def _files_below(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {STORE, ".git"})
        yield from (f"{folder}/{name}" for name in sorted(names))
