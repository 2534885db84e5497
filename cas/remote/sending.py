"""Uploading content, from whichever local copy matches its hash."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ..model.errors import Damaged
from ..model.refs import holders, label
from ..model.state import State
from ..store.files import Chunks, Tick
from ..store.handle import Progress
from ..store.vault import Mismatch, Vault, checked
from . import content
from .backend import Backend
from .content import Members
from .transfers import Transfer, run_all


class NoGoodCopy(Damaged):
    """Content that history names cannot be sent."""


class Sender:
    def __init__(self, root: str, state: State, backend: Backend) -> None:
        self._vault = Vault.of(root)
        self._state = state
        self._backend = backend

    def send(
        self, digests: Iterable[str], packs: Iterable[Members], progress: Progress | None
    ) -> None:
        """Upload these digests, and write these packs again as they were."""
        sized = [(digest, self._state.objects[digest].size) for digest in digests]
        small = (each for each in sized if each[1] < content.LOOSE_FROM_BYTES)
        transfers: list[Transfer] = [
            (partial(self._send_pack, members), sum(size for _, size in members))
            for members in (*packs, *content.into_packs(small))
        ]
        transfers += [
            (partial(self._send_loose, digest, size), size)
            for digest, size in sized
            if size >= content.LOOSE_FROM_BYTES
        ]
        run_all(transfers, progress)

    def _send_loose(self, digest: str, size: int, tick: Tick) -> None:
        mode = self._vault.readers(digest)
        for read in self._vault.copies(self._state, digest, object_first=True):
            try:
                source = partial(_read_checked, read, digest)
                return self._backend.write(content.loose_key(digest), source, size, mode, tick)
            except Mismatch:
                continue
        raise self._lost(digest)

    def _send_pack(self, members: Members, tick: Tick) -> None:
        key, index = content.pack_index(members)
        parts, readers = [index], 0o444
        for digest, _ in members:
            parts.append(self._small(digest))
            readers &= self._vault.readers(digest)
        data = b"".join(parts)
        self._backend.write(key, lambda: [data], len(data), readers)
        tick(len(data) - len(index))

    def _small(self, digest: str) -> bytes:
        for read in self._vault.copies(self._state, digest):
            try:
                return b"".join(map(bytes, _read_checked(read, digest)))
            except Mismatch:
                continue
        raise self._lost(digest)

    def _lost(self, digest: str) -> NoGoodCopy:
        names = [label(*each) for each in holders(self._state, digest) if not each[1].purged]
        return NoGoodCopy(
            f"no good copy of {names[0] if names else digest[:16]} is left, so no history was "
            "pushed; `ralph-cas verify` names the way out"
        )


def _read_checked(read: Callable[[], Chunks], digest: str) -> Iterator[bytes | memoryview]:
    return checked(read(), digest)
