"""How two versions differ: in their lines if they are text, and in their prompt and settings."""

import os
from typing import Any

from msgspec import Struct

from ..logs.catalog import Catalog
from ..logs.takes import Certainty
from ..model.errors import NotFound
from ..model.names import MEDIA_EXTENSIONS, split_extension
from ..model.text import printable
from ..remote.withholding import is_secret
from ..slots import get
from ..store import files, history
from ..store.handle import Store
from .patches import unified
from .secrets import hidden_digests, without_secrets
from .versions import resolve, settings_of

MAX_TEXT_BYTES = 16 << 20
TOO_LARGE = f"lines are compared only up to {MAX_TEXT_BYTES >> 20} MiB"
NOT_TEXT = "lines are compared only in UTF-8 text"


class Side(Struct, frozen=True):
    ref: str
    blake3: str
    size: int
    match: Certainty  # How sure it is that the log entry with the settings belongs to it.


class Change(Struct, frozen=True):
    field: str
    old: Any
    new: Any


class Diff(Struct, frozen=True):
    old: Side
    new: Side
    identical: bool
    changes: list[Change]
    patch: str | None
    no_patch: str | None  # Why the lines are not compared.


class _Operand:
    def __init__(self, catalog: Catalog, ref: str) -> None:
        self._store, self._state = catalog.store, catalog.state
        self._asked = asked = resolve(catalog.store, catalog.state, ref)
        target, digest = asked.target, asked.blake3
        takes = catalog.holders.get(digest, [])
        name = ref if asked.file else digest[:16]
        if target and target.series and target.take and target.blake3 == digest:
            takes = [catalog.line_of(target.series).by_number[target.take.version]]
            name = target.label
        elif target and asked.file:
            name = f"{ref} (on disk)"
        take = takes[0] if takes else None
        if asked.file:
            size = os.stat(asked.file).st_size
        else:
            size = take.version.size if take else catalog.state.objects[digest].size
        match = take.calls[-1].entry.match if take and take.calls else "unknown"
        self.side = Side(printable(name), digest, size, match)
        self.settings = settings_of(take) if take else {}
        ext = take and take.version.ext
        ext = ext or split_extension(asked.file or (take.line.path if take else ""))[1]
        self.is_media = ext.lower() in MEDIA_EXTENSIONS and ext.lower() != ".svg"
        paths = [asked.file, os.path.realpath(asked.file)] if asked.file else []
        self.is_secret = any(map(is_secret, paths))
        self.is_purged = not asked.file and digest not in catalog.state.objects

    def text(self) -> str | None:
        if self._asked.file:
            data = files.read_bytes(self._asked.file)
        else:
            assert self._asked.target
            data = get.read(self._store, self._state, self._asked.target)
        if data is None:
            raise NotFound(f"{self.side.ref} was removed while it was read")
        return as_text(data)


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def diff(store: Store, old_ref: str, new_ref: str) -> Diff:
    catalog = Catalog(store, history.read_state(store))
    both = old, new = _Operand(catalog, old_ref), _Operand(catalog, new_ref)
    catalog.finish()
    changes = [
        Change(key, old.settings.get(key), new.settings.get(key))
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    ]
    identical = old.side.blake3 == new.side.blake3
    private = hidden_digests(store.root, catalog.state)
    patch = reason = None
    if secret := next((e for e in both if e.is_secret or e.side.blake3 in private), None):
        reason = f"{secret.side.ref} may hold secrets, so its lines are not shown"
    elif old.is_media or new.is_media:
        reason = "media has no lines to compare"
    elif identical:
        patch = ""
    elif purged := next((each for each in both if each.is_purged), None):
        reason = f"{purged.side.ref} was purged"
    elif max(old.side.size, new.side.size) > MAX_TEXT_BYTES:
        reason = TOO_LARGE
    elif (old_text := old.text()) is None or (new_text := new.text()) is None:
        reason = NOT_TEXT
    else:
        patch = unified(old_text, new_text, old.side.ref, new.side.ref)
    # A file's own lines are never masked, or the patch would not apply.
    return Diff(old.side, new.side, identical, without_secrets(store.root, changes), patch, reason)
