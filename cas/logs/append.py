"""Appending entries. The files that an entry names are stored in the commit that seals it."""

import errno
import os
from collections.abc import Sequence
from itertools import count
from typing import Any, Protocol

from ..model import operations
from ..model.errors import Damaged, LockTimeout, Rejected
from ..model.names import path_fault, split_extension
from ..model.records import Version
from ..model.refs import slot_of_path
from ..reconcile import log_append
from ..reconcile.log_repair import sync_log
from ..reconcile.obstacles import Way, check_folders
from ..reconcile.record import bring, record_path
from ..reconcile.rules import Rules
from ..reconcile.secrets import never_captured
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store.files import Changing
from ..store.handle import Store
from ..store.lock import NoLocks
from ..tools.formats.logged_paths import is_outside, project_path
from .entries import Entry, Given, consent_entry, encode, fields_of, prepare
from .masking import known_secrets, masked_entry
from .reading import named_file

_STORE_CLOSED = (errno.EACCES, errno.EPERM, errno.EROFS)

_REFS = "refs"


def append(store: Store, entry: Entry) -> Entry:
    """Returns the entry as written. If the store cannot be written, it is appended unsealed."""
    Way(store.root).check_name(entry.log)
    location = log_append.check_appendable(store.path(entry.log), entry.log)
    try:
        with Writer(store, creates=True) as writer, writer.transaction(operations.LOG) as txn:
            return add(txn, [entry])[0]
    except (Damaged, LockTimeout, NoLocks, OSError) as error:
        # None of these follows the commit, so the entry is not written twice.
        if isinstance(error, OSError) and error.errno not in _STORE_CLOSED:
            raise
        entry = _masked(store, with_hash(entry, None))
        log_append.append_unsealed(location, encode(entry))
        sync_log(store, entry.log)
        store.warn(f"the entry was written but not sealed: {error}")
        return entry


def add(txn: Transaction, entries: Sequence[Entry]) -> list[Entry]:
    """Make entries part of a commit that has other work too."""
    written = [_masked(txn.store, store_named_files(txn, entry)) for entry in entries]
    for log in dict.fromkeys(entry.log for entry in written):
        log_append.append(txn, log, b"".join(encode(each) for each in written if each.log == log))
    return written


def _masked(store: Store, entry: Entry) -> Entry:
    return Entry(entry.type, entry.log, masked_entry(entry.fields, known_secrets(store.root)))


def store_named_files(txn: Transaction, entry: Entry) -> Entry:
    fields = dict(entry.fields)
    text = named_file(fields)
    path = project_path(txn.store.root, text) if text else None
    if text and path and _is_another_file(text, txn.store.path(path)):
        path = None
    copy = None
    try:
        digest = _store(txn, path) if path else None
        if entry.type == "user-asset" and digest is None:
            digest, copy = _copy_in(txn, fields, path) or (None, None)
    except (Changing, PermissionError, Rejected) as error:
        txn.store.warn(f"the entry's file was not stored: {error}")
        digest = None
    if text and path is None and (os.path.isabs(text) or is_outside(txn.store.root, text)):
        outcome = f"the copy is at {copy}" if digest else "it was not stored"
        txn.store.warn(f"{text} is outside the project, so {outcome}")
    return with_hash(Entry(entry.type, entry.log, fields), digest)


def with_hash(entry: Entry, digest: str | None) -> Entry:
    """Only the store writes `blake3`. A caller's other value is kept as `claimed_blake3`."""
    fields = dict(entry.fields)
    holders = [fields]
    if isinstance(fields.get("output"), dict):
        fields["output"] = output = dict(fields["output"])
        holders.insert(0 if isinstance(output.get("local"), str) else 1, output)
    for holder in holders:
        if (stated := holder.pop("blake3", None)) not in (None, digest):
            holder["claimed_blake3"] = stated
    if digest:
        holders[0]["blake3"] = digest
    return Entry(entry.type, entry.log, fields)


def _store(txn: Transaction, path: str) -> str | None:
    slot = slot_of_path(txn.state, path)
    if txn.op == operations.PUT and slot and slot.path == path:  # This commit puts it there.
        return slot.current.blake3
    return record_path(txn, path)


def _is_another_file(logged: str, ours: str) -> bool:
    """An absolute path that exists here means that file, however like one of ours it looks."""
    exists = os.path.isabs(logged) and os.path.exists(logged)
    return exists and os.path.realpath(logged) != os.path.realpath(ours)


def _copy_in(
    txn: Transaction, fields: dict[str, Any], dest: str | None
) -> tuple[str | None, str] | None:
    """Bring a user's file to `dest` or a free name in refs/. Returns its digest and its path."""
    text = fields["source"]
    if "\0" in text:
        return None
    tried = (os.path.expanduser(text), txn.store.path(text))
    found = next(filter(os.path.isfile, tried), None)
    if found is None:
        return None
    source, inside = os.path.realpath(found), f"{txn.store.root}/"
    if any(never_captured(os.path.abspath(p).lstrip("/")) for p in (source, tried[0])):
        txn.store.warn(f"{text} looks like a secret or a cache, so it was not copied")
        return None
    if source.startswith(inside) and dest is None:
        dest = source.removeprefix(inside)
        fields.setdefault("dest", dest)
        return record_path(txn, dest), dest
    ours = (
        p.removeprefix(inside) for p in (os.path.abspath(found), source) if p.startswith(inside)
    )
    _refuse_ignored(txn, *ours, dest)
    copied = txn.survey.stage(txn.staging, source)
    staged = copied.staged
    if not (dest and _is_free(txn, dest, staged.digest)):
        stem, ext = split_extension(f"{_REFS}/{os.path.basename(source)}")
        names = (f"{stem}{f'-{number}' if number > 1 else ''}{ext}" for number in count(1))
        if path_fault(stem + ext) or never_captured(stem + ext):
            return None
        dest = next(name for name in names if _is_free(txn, name, staged.digest))
        _refuse_ignored(txn, dest)
    check_folders(txn.store.root, [dest])
    bring(txn, dest, Version(0, staged.digest, staged.size, copied.mode | 0o200, txn.now))
    # A `dest` that holds something else must not stand beside this file's hash.
    if project_path(txn.store.root, fields.get("dest") or ".") not in (None, dest):
        txn.store.warn(f"{fields.pop('dest')} is taken, so the copy is at {dest}")
    fields.setdefault("dest", dest)
    return staged.digest, dest


def _refuse_ignored(txn: Transaction, *paths: str | None) -> None:
    rules = Rules(txn.settings)
    for path in filter(None, paths):
        if rules.ignores(path):
            raise Rejected(f"the config ignores {path}")


def _is_free(txn: Transaction, path: str, digest: str) -> bool:
    held = txn.survey.look(path)
    taken = never_captured(path) or slot_of_path(txn.state, path) or path in txn.state.summary.logs
    return not taken and (held is None or held.digest == digest)


class PutResult(Protocol):
    @property
    def slot(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def blake3(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def file(self) -> str: ...


class PutEntries:
    """The entries that go with a `put`. They are checked first, so a bad one stores nothing."""

    def __init__(self, generation: Given | None, consent: str | None) -> None:
        self._generation = None
        if generation is not None:
            fields = fields_of("generation", generation)
            self._generation = prepare("generation", {"status": "ok"} | fields)
        self._consent = consent
        if consent is not None:
            consent_entry(consent, "slot")

    def __call__(self, txn: Transaction, takes: Sequence[PutResult]) -> None:
        lines = []
        if self._consent is not None:
            lines += [consent_entry(self._consent, take.slot) for take in takes]
        if given := self._generation:
            (take,) = takes
            made = {"local": take.file, "bytes": take.size, "blake3": take.blake3}
            output = (given.fields.get("output") or {}) | made
            ours = {"slot": take.slot, "version": take.version, "output": output}
            lines.append(Entry(given.type, given.log, given.fields | ours))
        add(txn, lines)
