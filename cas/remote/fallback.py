"""The remotes as the last place to look for bytes that have no good local copy."""

import time
from collections.abc import Iterator

from ..model.errors import CasError
from ..reconcile.redaction import erased_unrecorded
from ..store import files, history
from ..store.handle import Store
from ..store.vault import Mismatch, Vault
from . import histories
from .backend import Backend, connect
from .content import known_sizes, take_inventory
from .decoding import Reader
from .remotes import choose, in_force

# A repair asks for many digests in a row, and should list a remote, or find it away, only once.
_FRESH_S = 10.0


class Fallback:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reached: dict[str, tuple[Backend, Reader]] = {}
        self._erased: set[str] = set()
        self._good_until = 0.0
        self._seen: object = None

    def copies(self, digest: str) -> Iterator[Iterator[bytes]]:
        """The caller checks the hash, so a copy that fails only ends early."""
        # A push or a write since the listing changes the cache's folder.
        seen = files.fingerprint_of(self._store.layout.cache)
        if time.monotonic() > self._good_until or seen != self._seen:
            self._reached, self._seen = self._reach_all(), seen
            self._erased = erased_unrecorded(self._store.root) if self._reached else set()
            self._good_until = time.monotonic() + _FRESH_S
        if digest in self._erased:
            return
        for name, (_, reader) in list(self._reached.items()):
            for attempt in reader.copies(digest):
                yield self._read(name, attempt)

    def histories(self) -> Iterator[bytes]:
        for name, (backend, _) in self._reach_all().items():
            try:
                yield histories.read_history(backend, histories.listed(backend), b"")
            except (CasError, OSError) as error:
                self._store.warn(f"{name} could not be read: {error}")

    def _reach_all(self) -> dict[str, tuple[Backend, Reader]]:
        root = self._store.root
        state = history.load(root).state
        settings = in_force(root, state)
        sizes = known_sizes(state) if settings.remotes else {}
        reached = {}
        for name in settings.remotes:
            try:
                backend = connect(choose(root, settings, name, to_read=True)[1], patient=False)
                inventory, local = take_inventory(backend, None), Vault.of(root).sound_chunks
                reached[name] = backend, Reader(backend, inventory, sizes, local)
            except (CasError, OSError) as error:
                self._store.warn(f"{name} could not be asked: {error}")
        return reached

    def _read(self, name: str, attempt: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from attempt
        except Mismatch:
            return
        except (CasError, OSError) as error:
            self._reached.pop(name, None)
            self._store.warn(f"{name} could not be read: {error}")
