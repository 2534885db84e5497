"""Staging content in the form that takes least room: raw, compressed, or as a delta."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial

from ...encoding import sampling
from ...encoding.bases import Stored, choose_base, earlier_names, numbers_in, shape_of
from ...encoding.blocks import Undecodable
from ...encoding.encoder import AlreadyStored, Encoder
from ...encoding.entry import HEADER_SIZE, Entry
from ...encoding.streams import Read, read_range
from ...model.state import State
from .. import disk, files
from ..files import Tick
from ..staging import Staged, Staging
from .deposit import StagedVault
from .packs import PACKED_BELOW_BYTES

# Only for a file of this size is it worth looking for an earlier one under another name.
_FOLLOWS_NAMES_FROM_BYTES = 64 << 10


class Compactor:
    """Any worker may use it: it reads the vault and the state, and changes neither."""

    def __init__(self, vault: StagedVault, staging: Staging, state: State) -> None:
        self._vault = vault
        self._staging = staging
        self._state = state
        self.fresh: dict[str, str] = {}  # By path, the digests that are staged and not recorded.

    def for_file(self, path: str) -> Callable[[int, int, int, Tick | None], Staged]:
        """Stages an open file as the next state of the tracked file at `path`."""

        def stage(descriptor: int, size: int, mode: int, tick: Tick | None) -> Staged:
            read = partial(files.read_from, descriptor)
            base = self.base_among(self.earlier_states(path, size), size)
            if self.is_worth_encoding(read, size, base):
                return self.encode(lambda: read_range(read, 0, size), size, mode, base, tick)
            return self._staging.copy_file(descriptor, size, [mode], tick)

        return stage

    def waves(self, sizes: Mapping[str, int]) -> list[list[str]]:
        """The order of staging, so that a new `ckpt-200.pt` is built on a new `ckpt-100.pt`."""
        families: dict[str, list[str]] = {}
        for path, size in sizes.items():
            is_new = size >= PACKED_BELOW_BYTES and path not in self._state.files
            families.setdefault(shape_of(path) if is_new else path, []).append(path)
        waves: list[list[str]] = [[]]
        for family in families.values():
            if family[1:] and self._compresses(family[0], sizes[family[0]]):
                family.sort(key=numbers_in)
                waves += ([] for _ in family[len(waves) :])
                for wave, path in zip(waves, family, strict=False):
                    wave.append(path)
            else:
                waves[0] += family
        return waves

    def earlier_states(self, path: str, size: int) -> Iterator[str]:
        """The digests that a file had, newest first, and then those of its likely predecessors."""
        yield from self._states_of(path)
        if size >= _FOLLOWS_NAMES_FROM_BYTES and (shape := shape_of(path)) != path:
            others = {*self._by_shape.get(shape, ()), *self.fresh}
            for other in earlier_names(path, others):
                yield from [self.fresh[other]] if other in self.fresh else self._states_of(other)

    def base_among(self, earlier: Iterable[str], size: int) -> str | None:
        return choose_base(filter(None, map(self._stored, earlier)), size) if size else None

    def is_worth_encoding(self, read: Read, size: int, base: str | None) -> bool:
        """Media stays raw, where it can be copied fastest, and reflinked."""
        if size < PACKED_BELOW_BYTES or sampling.worth_encoding(read, size):
            return True
        if base is None or (raw := self._vault.raw_reader(base)) is None:
            return base is not None
        return sampling.resembles(read, size, *raw)

    def encode(
        self,
        source: Callable[[], Iterable[bytes]],
        size: int,
        mode: int,
        base: str | None,
        tick: Tick | None = None,
    ) -> Staged:
        """The encoder reads the whole base and checks it. One that fails is done without."""
        try:
            encoder = Encoder(base, self._vault.find)
            payload = encoder.payload(_ticked(source(), tick))
            if size < PACKED_BELOW_BYTES:
                data = b"".join(payload)
                path, offset = self._staging.spool(encoder.header.to_bytes() + data)
            else:
                path, offset = self._write_entry(encoder, payload, mode), 0
        except (Undecodable, AlreadyStored, FileNotFoundError):
            if base is None:
                raise
            return self.encode(source, size, mode, None)
        header = encoder.header
        return Staged(header.digest, header.size, [path], [mode], offset, header.base)

    def _write_entry(self, encoder: Encoder, payload: Iterator[bytes], mode: int) -> str:
        """The header comes first, and is known last."""
        descriptor = disk.create(path := self._staging.new_path(), mode)
        try:
            os.lseek(descriptor, HEADER_SIZE, os.SEEK_SET)
            for chunk in payload:
                disk.write(descriptor, chunk)
            os.lseek(descriptor, 0, os.SEEK_SET)
            disk.write(descriptor, encoder.header.to_bytes())
        finally:
            os.close(descriptor)
        return path

    def _stored(self, digest: str) -> Stored | None:
        try:
            found = self._vault.find(digest)
        except Undecodable:
            return None
        if isinstance(found, Entry):
            header = found.header
            return Stored(digest, header.base, header.depth, header.stored_size)
        raw = self._vault.raw_reader(digest)
        return Stored(digest, None, 0, raw[1]) if raw else None

    def _states_of(self, path: str) -> Iterator[str]:
        tracked = self._state.files.get(path)
        takes = reversed(tracked.versions) if tracked else ()
        return (take.blake3 for take in takes if take.size and not take.purged)

    def _compresses(self, path: str, size: int) -> bool:
        try:
            location = self._vault.survey.layout.path(path)
            return sampling.worth_encoding(partial(files.read_at, location), size)
        except OSError:
            return False  # Staging it will say what is wrong.

    @cached_property
    def _by_shape(self) -> dict[str, list[str]]:
        by_shape: dict[str, list[str]] = {}
        for path in self._state.files:
            by_shape.setdefault(shape_of(path), []).append(path)
        return by_shape


def _ticked(chunks: Iterable[bytes], tick: Tick | None) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        if tick:
            tick(len(chunk))
