"""Storing files and streams as new versions of their slots."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from ..model import operations
from ..model.errors import Rejected
from ..model.names import kind_of
from ..model.records import Added, Input, Version
from ..model.refs import slot_of_path
from ..model.state import Slot, State
from ..reconcile.converge import converge, slot_work
from ..reconcile.obstacles import is_folder, obstructed
from ..reconcile.outside_takes import archive_current, catch_up
from ..reconcile.secrets import secret_entries
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import disk, files, history, streams
from ..store.files import Changing, Tick
from ..store.handle import Progress, Store
from ..store.layout import MANIFEST, STORE
from ..store.survey import READ_AND_RUN, READ_ONLY, Copied
from ..store.workers import map_files
from .numbers import find_to_change
from .sources import Destination, Source, destinations, guarded_paths

MAX_NOTE_BYTES = 1 << 20
_READ_ATTEMPTS = 3


class Stored(Struct, frozen=True, gc=False):
    slot: str
    version: int
    blake3: str
    size: int
    file: str


class Options(Struct, frozen=True):
    kind: str | None = None
    note: str | None = None
    meta: Mapping[str, str] | None = None
    inputs: Sequence[str] = ()
    move: bool = False
    force_overwrite: bool = False


def put(
    store: Store,
    sources: list[Source],
    options: Options,
    progress: Progress | None = None,
    also: Callable[[Transaction, list[Stored]], None] | None = None,
) -> list[Stored]:
    """All of the sources in one commit, with whatever `also` adds to it."""
    _check(options, sources)
    if not history.exists(store.root):  # Refuse before a store is made.
        for path in guarded_paths(store.root, State(), sources):
            if is_folder(store.root, path):
                raise obstructed(path)
        _inputs(store, State(), options.inputs)
    with Writer(store, creates=True) as writer:
        copies = _stage(writer, sources, progress)
        with writer.transaction(operations.PUT) as txn:
            # Not sooner, or the syncs that start a new store would queue behind it.
            writer.staging.write_back(len(copies))
            details = {
                **_note_and_meta(store, options),
                "inputs": _inputs(store, txn.state, options.inputs),
            }
            places = destinations(store.root, txn.state, sources)
            slots = filter(None, (txn.state.slots.get(where.name) for where in places))
            txn.vault.check_ahead((s.current.blake3, s.path) for s in slots if not s.removed)
            stored = [
                _put_one(txn, source, where, copy, options, details)
                for source, where, copy in zip(sources, places, copies, strict=True)
            ]
            if also:
                also(txn, stored)
    if options.move:
        _remove_sources(txn, sources, copies)
    return stored


def stored_version(slot: Slot) -> Stored:
    take = slot.current
    return Stored(slot.name, take.version, take.blake3, take.size, slot.stem + take.ext)


def _note_and_meta(store: Store, options: Options) -> dict[str, Any]:
    """Without credentials, because the journal is pushed and the manifest is shared."""
    given = {"note": options.note, "meta": dict(options.meta) if options.meta else None}
    if not any(given.values()):
        return given
    from ..logs.masking import known_secrets, masked_entry

    return masked_entry(given, known_secrets(store.root))


def _check(options: Options, sources: list[Source]) -> None:
    meta = options.meta or {}
    texts = [options.kind or "", options.note or "", *meta, *meta.values()]
    if not all(isinstance(text, str) for text in texts):
        raise Rejected("the kind, the note, and the keys and values of meta must be text")
    if sum(len(text.encode()) for text in texts) > MAX_NOTE_BYTES:
        raise Rejected(f"the note and meta together may hold {MAX_NOTE_BYTES:,} bytes")
    if options.kind is not None and not options.kind.strip():
        raise Rejected("the kind is empty")
    for source in sources if options.move else ():
        if source.inside and (source.inside == MANIFEST or source.inside.startswith(f"{STORE}/")):
            raise Rejected(f"{source.inside} belongs to the store, and cannot be moved")


def _inputs(store: Store, state: State, refs: Sequence[str]) -> tuple[Input, ...]:
    targets = (find_to_change(store, state, ref) for ref in refs)
    return tuple(
        Input(t.blake3, t.series.name if t.series else None, t.take.version if t.take else None)
        for t in targets
    )


def _stage(writer: Writer, sources: list[Source], progress: Progress | None) -> list[Copied]:
    def work(source: Source, tick: Tick) -> Copied:
        if source.path:
            return _copy_file(writer, source.path, tick)
        assert source.stream
        chunks = streams.read_chunks(source.stream, files.CHUNK_BYTES)
        staged = writer.staging.copy_stream(chunks, (READ_ONLY, READ_ONLY), tick)
        status = os.stat(staged.copies[0])
        return Copied(staged, status, status.st_mode & READ_ONLY)

    copies = map_files(work, [(source, source.size) for source in sources], progress)
    for copy in copies:
        writer.survey.note(copy)
    return copies


def _copy_file(writer: Writer, path: str, tick: Tick) -> Copied:
    for _ in range(_READ_ATTEMPTS):
        try:
            return writer.survey.copy(writer.staging, path, tick, as_object=True)
        except Changing:
            continue
        except PermissionError as error:
            if error.filename != path:
                raise
            raise Rejected(f"{path} cannot be read: {error.strerror}") from None
    raise Changing(path)


def _put_one(
    txn: Transaction,
    source: Source,
    where: Destination,
    copy: Copied,
    options: Options,
    details: dict[str, Any],
) -> Stored:
    name, digest = where.name, copy.staged.digest
    own_name = source.inside == where.stem + where.ext
    for path in {where.stem + where.ext, where.stem + where.found_ext} - {source.inside}:
        # What is at a slot's name would become one of its versions, and be pushed.
        if secret_entries(path) and txn.private.covers(path) and txn.survey.status(path):
            raise Rejected(f"{path} is a private file; move it away, or choose another slot")
    kind = options.kind or where.kind
    found = {**details, "origin": "put"} if own_name else {}
    touched = catch_up(txn, name, where.stem, where.found_ext, kind, created=where.created, **found)
    slot = txn.state.slots.get(name)
    if slot and own_name and slot.path == source.inside and slot.current.blake3 == digest:
        if not touched and any(details.values()):
            txn.store.warn(f"{source.inside} is unchanged, so no version was made to describe")
        converge(txn, slot_work(slot, touched | {digest}))
        return stored_version(slot)
    if slot:
        touched.add(slot.current.blake3)
        if not options.force_overwrite:
            archive_current(txn, slot)
        if kind_of(slot.current.ext) == kind_of(where.ext):
            kind = kind or slot.kind
    number = txn.state.next_number(name, slot)
    mode = copy.mode & READ_AND_RUN
    take = Version(number, digest, copy.staged.size, mode, txn.now, ext=where.ext, **details)
    txn.emit(Added(name, kind or kind_of(where.ext), where.stem, take))
    slot = txn.state.slots[name]
    touched.add(digest)
    converge(txn, slot_work(slot, touched, switched=number > 1))
    return stored_version(slot)


def _remove_sources(txn: Transaction, sources: list[Source], copies: list[Copied]) -> None:
    for source, copy in zip(sources, copies, strict=True):
        if not source.path:
            continue
        if source.inside and _is_kept_in_place(txn.state, source.inside):
            txn.store.warn(f"{source.inside} stays: it is a slot's name or a log")
            continue
        try:
            if _is_as_stored(source.path, copy):
                disk.remove(source.path)
            else:
                txn.store.warn(f"{source.path} stays: it has changed since it was stored")
        except FileNotFoundError:
            pass
        except OSError as error:  # The version stands, and a retry would only make another.
            txn.store.warn(f"{source.path} is stored, but stays: {error.strerror}")


def _is_kept_in_place(state: State, path: str) -> bool:
    slot = slot_of_path(state, path)
    return path in state.summary.logs or bool(slot and slot.named(path))


def _is_as_stored(path: str, copy: Copied) -> bool:
    now = os.stat(path)
    if files.fingerprint(now) == files.fingerprint(copy.status):
        return True
    return files.hash_file(path, now.st_size) == copy.staged.digest
