"""Reading stored bytes back, checked against their hash. The store itself is never written."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from ..model.errors import Damaged, NotFound, Rejected
from ..model.names import is_digest, path_fault
from ..model.refs import Target, holders, label, slot_of_path
from ..model.state import Slot, State
from ..store import disk, files, history, streams
from ..store.files import Chunks
from ..store.handle import Store
from ..store.layout import MANIFEST, object_path
from ..store.private import PrivateHistory
from ..store.vault import Mismatch, Vault, checked
from .lookup import find, find_private, project_relative


class Written(Struct, frozen=True):
    ref: str
    blake3: str
    size: int
    path: str | None


def locate(store: Store, ref: str) -> tuple[State, Target]:
    state = history.read_state(store, required=False)
    try:
        state, target = _find(store, state, ref)
    except NotFound:
        # A hash needs no journal, which may be damaged.
        if digest := _on_disk(store, ref.lower()):
            return state, Target(digest)
        if state.summary.started is None:
            raise history.no_store(store.root) from None
        if is_digest(ref) and (purged := holders(state, ref)):
            raise NotFound(f"{label(*purged[0])} had these bytes, and was purged") from None
        raise
    if target.take and target.take.purged:
        raise NotFound(f"{target.label} was purged")
    return state, target


def _find(store: Store, state: State, ref: str) -> tuple[State, Target]:
    try:
        return state, find(store, state, ref)
    except NotFound:
        if found := find_private(store, ref):
            return found
        raise


def read(store: Store, state: State, target: Target, vault: Vault | None = None) -> bytes:
    """A caller that reads many versions gives one `vault`, which then opens each pack once."""
    for chunks in _copies(store, state, target, vault):
        data = bytearray()
        try:
            for chunk in checked(chunks, target.blake3):
                data += chunk
        except Mismatch:
            continue
        return bytes(data)
    raise Vault.of(store.root).unreadable(state, target.blake3, target.label)


def stream(store: Store, state: State, target: Target, out: IO[bytes]) -> Written:
    """Nothing can be taken back from a stream, so a copy is checked before its first byte goes."""
    for source in _local_copies(store, state, target.blake3):
        if _is_good(source(), target.blake3):
            return _pour(source(), target, out)
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        _save(store, state, target, f"{folder}/fetched", durable=False)
        return _pour(files.file_chunks(f"{folder}/fetched"), target, out)


def save(store: Store, state: State, target: Target, path: str) -> Written:
    """A private, writable copy. It replaces only a file whose bytes the store also has."""
    if not path:
        raise Rejected("the path to write to is empty")
    if os.path.isdir(path) or path.endswith("/"):
        path = os.path.join(path, _file_name(target))
    real = os.path.realpath(path)
    held = files.status_of(real)
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as out:  # A device or a pipe.
            return replace(stream(store, state, target, out), path=path)
    inside = project_relative(store, real)
    if inside and is_the_stores(state, inside):
        raise Rejected(f"{path} is kept by the store; use promote or restore, or another path")
    digest = files.hash_file(real, held.st_size) if held else None
    if digest and digest != target.blake3 and not _is_stored(store, digest):
        raise Rejected(f"{path} exists and its bytes are not stored; remove it, or use another")
    disk.make_folders(os.path.dirname(real))
    _save(store, state, target, real, durable=True)
    return Written(target.label, target.blake3, os.stat(real).st_size, path)


def _save(store: Store, state: State, target: Target, path: str, *, durable: bool) -> None:
    mode = target.take.mode if target.take else Vault.of(store.root).readers(target.blake3)
    for chunks in _copies(store, state, target):
        try:
            disk.replace(path, checked(chunks, target.blake3), mode | 0o600, durable=durable)
        except Mismatch:
            continue
        return
    raise Vault.of(store.root).unreadable(state, target.blake3, target.label)


def _pour(source: Chunks, target: Target, out: IO[bytes]) -> Written:
    size = 0
    try:
        for chunk in checked(source, target.blake3):
            streams.write_all(out, bytes(chunk))
            size += len(chunk)
        streams.flush(out)
    except Mismatch:
        raise Damaged(f"{target.label} changed while it was read; discard the output") from None
    return Written(target.label, target.blake3, size, None)


def _copies(
    store: Store, state: State, target: Target, vault: Vault | None = None
) -> Iterator[Chunks]:
    yield from (read() for read in _local_copies(store, state, target.blake3, vault))
    if state.summary.started or target.blake3 not in state.objects:  # Else it is private.
        yield from store.elsewhere(target.blake3)


def _local_copies(
    store: Store, state: State, digest: str, vault: Vault | None = None
) -> Iterator[Callable[[], Chunks]]:
    yield from (vault or Vault.of(store.root)).copies(state, digest)
    if (private := PrivateHistory(store.root).vault()).has(digest):
        yield partial(private.chunks, digest)


def _is_stored(store: Store, digest: str) -> bool:
    in_private = PrivateHistory(store.root).vault().is_sound
    return Vault.of(store.root).is_sound(digest) or in_private(digest)


def _is_good(chunks: Chunks, digest: str) -> bool:
    with suppress(Mismatch):
        deque(checked(chunks, digest), maxlen=0)
        return True
    return False


def _on_disk(store: Store, prefix: str) -> str | None:
    if not (len(prefix) >= 6 and is_digest(prefix.ljust(64, "0"))):
        return None
    found = list(Vault.of(store.root).digests(prefix))
    if not found and len(prefix) == 64 and os.path.isfile(store.path(object_path(prefix))):
        return prefix
    return found[0] if len(found) == 1 else None


def is_the_stores(state: State, path: str) -> bool:
    kept = path == MANIFEST or path in state.summary.logs or slot_of_path(state, path)
    return bool(kept or path_fault(path))


def _file_name(target: Target) -> str:
    if isinstance(target.series, Slot) and target.take:
        return os.path.basename(target.series.stem) + target.take.ext
    return os.path.basename(target.series.name) if target.series else target.blake3
