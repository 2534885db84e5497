"""Keeping a call's output that no slot would take: it has been paid for."""

import os
from collections.abc import Iterable

from blake3 import blake3
from msgspec import Struct

from ..model import operations
from ..model.errors import CasError
from ..model.records import Rescued
from ..reconcile.writer import Writer
from ..store import disk, files
from ..store.handle import Store

Content = bytes | str | os.PathLike[str]
_FOUND_AT = "(a call's output)"


class Kept(Struct, frozen=True):
    blake3: str | None
    how: str  # In words, for the error.


def keep(store: Store, content: Content) -> Kept | None:
    """Rescue it, or failing that leave it in a plain file. None where a path names no file."""
    if isinstance(content, bytes):
        try:
            return _rescue(store, [content])
        except (CasError, OSError):
            return _set_aside(store, content)
    if not os.path.isfile(content):
        return None
    try:
        return _rescue(store, files.file_chunks(os.fspath(content)))
    except (CasError, OSError):
        return Kept(None, f"the output is still at {os.fspath(content)}")


def _rescue(store: Store, chunks: Iterable[bytes | memoryview]) -> Kept:
    with Writer(store, creates=True) as writer, writer.transaction(operations.LOG) as txn:
        staged = txn.stage_bytes(chunks, 0o400)
        if staged.digest not in txn.state.rescued:
            txn.emit(Rescued(_FOUND_AT, staged.digest, staged.size))
    return Kept(staged.digest, f"the output was rescued: `ralph-cas get {staged.digest}`")


def _set_aside(store: Store, content: bytes) -> Kept:
    digest = blake3(content).hexdigest()
    location = store.path(f"unstored-{digest}")
    try:
        disk.replace(location, [content], 0o600)
    except OSError as error:
        return Kept(None, f"the output could not be written anywhere: {error.strerror}")
    return Kept(digest, f"the output is in {location}")
