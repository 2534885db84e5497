"""Content on a remote: large objects one to a file, small ones in packs."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec
from blake3 import blake3
from msgspec import Struct

from ..store import cache
from ..store.files import Tick
from .backend import Backend, read_whole
from .histories import cache_name
from .transfers import run_all

OBJECTS, PACKS = "objects", "packs"
LOOSE_FROM_BYTES = 1 << 20
PACK_BYTES = 4 << 20
_MOST_MEMBERS = 8192
_MAX_PACK_BYTES = 16 << 20
_PACK_NAME = re.compile(r"[0-9a-f]{64}-([0-9]{1,7})")

Members = list[tuple[str, int]]  # Digests and sizes.


class Place(Struct, frozen=True, gc=False):
    key: str
    start: int
    size: int


class Inventory(Struct):
    places: dict[str, list[Place]]  # By digest. More than one where damage was mended.
    packs: dict[str, Members]  # By key.

    def find(self, digest: str, size: int) -> list[Place]:
        return [place for place in self.places.get(digest, ()) if place.size == size]


def loose_key(digest: str) -> str:
    return f"{OBJECTS}/{digest}"


def pack_index(members: Members) -> tuple[str, bytes]:
    """A pack's key and its first line. The key fixes every byte, so a rewrite is harmless."""
    line = msgspec.json.encode(members) + b"\n"
    return f"{PACKS}/{blake3(line).hexdigest()}-{len(line)}", line


def into_packs(members: Iterable[tuple[str, int]]) -> Iterator[Members]:
    pack: Members = []
    filled = 0
    for digest, size in members:
        if filled + size > PACK_BYTES or len(pack) == _MOST_MEMBERS:
            yield pack
            pack, filled = [], 0
        pack.append((digest, size))
        filled += size
    if pack:
        yield pack


def take_inventory(backend: Backend, root: str | None) -> Inventory:
    """What the remote holds, going by names and sizes. Indexes are cached in the project `root`."""
    loose = backend.sizes(OBJECTS)
    places = {name: [Place(loose_key(name), 0, size)] for name, size in loose.items()}
    sizes = {
        f"{PACKS}/{name}": size
        for name, size in backend.sizes(PACKS).items()
        if _PACK_NAME.fullmatch(name) and size <= _MAX_PACK_BYTES
    }
    name = cache_name("packs", backend.url)
    cached = (cache.load(root, name, dict[str, Members]) if root else None) or {}
    packs = {key: members for key, members in cached.items() if key in sizes}

    def read_index(key: str, tick: Tick) -> None:
        line = read_whole(backend, key, 0, min(_index_length(key), sizes[key]))
        try:
            members = msgspec.json.decode(line, type=Members)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return
        if pack_index(members)[0] == key and all(size >= 0 for _, size in members):
            packs[key] = members

    run_all([(partial(read_index, key), 0) for key in sizes.keys() - packs.keys()], at_once=16)
    if root and packs != cached:
        cache.save(root, name, packs)
    for key, members in sorted(packs.items()):
        offset = _index_length(key)
        for digest, size in members:
            if offset + size <= sizes[key]:
                places.setdefault(digest, []).append(Place(key, offset, size))
            offset += size
    return Inventory(places, packs)


def by_file(wanted: Iterable[tuple[str, Place]]) -> list[list[tuple[str, Place]]]:
    """Groups that one request can fetch."""
    groups: dict[str, list[tuple[str, Place]]] = {}
    for digest, place in wanted:
        groups.setdefault(place.key, []).append((digest, place))
    return list(groups.values())


def read_group(
    backend: Backend, group: list[tuple[str, Place]]
) -> list[tuple[str, Iterable[bytes | memoryview]]]:
    """Each digest with the bytes that the remote gives for it, which are not checked yet."""
    digest, first = group[0]
    if len(group) == 1:
        return [(digest, backend.read(first.key, first.start, first.size))]
    start = min(place.start for _, place in group)
    end = max(place.start + place.size for _, place in group)
    data = memoryview(read_whole(backend, first.key, start, end - start))
    return [(digest, [data[place.start - start :][: place.size]]) for digest, place in group]


def _index_length(key: str) -> int:
    return int(key.rpartition("-")[2])
