"""Content on a remote: large objects one to a file, small ones in packs, each raw or as an entry.

A file's name, or its pack's index, says which base an entry is built on. So two forms of the same
content never replace each other, and adding a file cannot take away a way to read anything.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import msgspec
from blake3 import blake3
from msgspec import Struct

from ..encoding.entry import MAX_DEPTH, Header
from ..model.names import is_digest
from ..model.refs import all_series, holders, label
from ..model.state import State
from ..store import cache
from ..store.files import Tick
from .backend import Backend, read_whole
from .histories import cache_name
from .transfers import run_all

OBJECTS, ENTRIES, PACKS = "objects", "entries", "packs"
LOOSE_FROM_BYTES = 1 << 20
PACK_BYTES = 4 << 20
_MOST_MEMBERS = 8192
_MAX_PACK_BYTES = 16 << 20
_PACK_NAME = re.compile(r"[0-9a-f]{64}-([0-9]{1,7})")
_ENTRY_NAME = re.compile(r"([0-9a-f]{64})-([0-9]{1,15})(?:-([0-9a-f]{64}))?")


class Member(Struct, frozen=True, gc=False, array_like=True):
    """One form of some content."""

    digest: str
    size: int  # As it is stored.
    base: str | None = None  # None for raw bytes, and empty for an entry that stands alone.

    @classmethod
    def of(cls, header: Header) -> "Member":
        return cls(header.digest, header.stored_size, header.base or "")


class Place(Struct, frozen=True, gc=False):
    """Where a `Member` lies."""

    key: str
    start: int
    size: int
    base: str | None = None

    def fits(self, size: int) -> bool:
        """Whether this could be content of that size. An entry adds only a little to it."""
        return self.size == size if self.base is None else self.size <= size + size // 64 + 4096


class Inventory(Struct):
    places: dict[str, list[Place]] = {}  # By digest.
    files: dict[str, list[Member]] = {}  # By key, what each should hold, even if it is cut short.

    def add(self, key: str, members: list[Member], file_size: int | None = None) -> None:
        self.files[key] = members
        offset = _index_length(key) if is_pack(key) else 0
        for each in members:
            if file_size is None or offset + each.size <= file_size:
                place = Place(key, offset, each.size, each.base)
                self.places.setdefault(each.digest, []).append(place)
            offset += each.size

    def find(self, digest: str, size: int) -> list[Place]:
        return [place for place in self.places.get(digest, ()) if place.fits(size)]

    def depths(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Those of these digests that can be read, each with the fewest deltas that it takes.

        An entry counts only once its base does, so entries that form a loop count for nothing.
        """
        built_on: dict[str, list[str]] = {}
        for digest, size in sizes.items():
            for place in self.find(digest, size):
                built_on.setdefault(place.base or "", []).append(digest)
        depths: dict[str, int] = {}
        level = {""}
        for depth in range(MAX_DEPTH + 1):
            level = {d for base in level for d in built_on.get(base, ()) if d not in depths}
            depths.update(dict.fromkeys(level, depth))
        return depths


def known_sizes(state: State) -> dict[str, int]:
    """The size of all content that a delta may be built on, which includes purged versions."""
    sizes = {take.blake3: take.size for series in all_series(state) for take in series.versions}
    return sizes | {digest: blob.size for digest, blob in state.objects.items()}


def name_of(state: State, digest: str) -> str:
    """What a message calls this content."""
    takes = (each for each in holders(state, digest) if not each[1].purged)
    return next((label(*each) for each in takes), digest[:16])


def loose_key(member: Member) -> str:
    if member.base is None:
        return f"{OBJECTS}/{member.digest}"
    return f"{ENTRIES}/{member.digest}-{member.size}-{member.base}".rstrip("-")


def is_pack(key: str) -> bool:
    return key.startswith(f"{PACKS}/")


def pack_index(members: list[Member]) -> tuple[str, bytes]:
    """A pack's key and its first line. The key fixes what it holds, so a rewrite is harmless."""
    rows = [(each.digest, each.size) if each.base is None else each for each in members]
    line = msgspec.json.encode(rows) + b"\n"
    return f"{PACKS}/{blake3(line).hexdigest()}-{len(line)}", line


def into_packs(members: Iterable[Member], sizes: Mapping[str, int]) -> Iterator[list[Member]]:
    """Group members into packs by their decoded size, as any of them may have to be sent raw."""
    pack: list[Member] = []
    filled = 0
    for member in members:
        if filled + sizes[member.digest] > PACK_BYTES or len(pack) == _MOST_MEMBERS:
            yield pack
            pack, filled = [], 0
        pack.append(member)
        filled += sizes[member.digest]
    if pack:
        yield pack


def take_inventory(backend: Backend, root: str | None, *, only_raw: bool = False) -> Inventory:
    """What the remote holds, going by names and sizes. Indexes are cached in the project `root`.

    With `only_raw`, it is what a reader of format 1 would find.
    """
    inventory = Inventory()
    for name, size in backend.sizes(OBJECTS).items():
        inventory.add(f"{OBJECTS}/{name}", [Member(name, size)])
    for name, size in () if only_raw else backend.sizes(ENTRIES).items():
        if match := _ENTRY_NAME.fullmatch(name):
            member = Member(match[1], int(match[2]), match[3] or "")
            inventory.add(f"{ENTRIES}/{name}", [member], size)
    sizes = {
        f"{PACKS}/{name}": size
        for name, size in backend.sizes(PACKS).items()
        if _PACK_NAME.fullmatch(name) and size <= _MAX_PACK_BYTES
    }
    for key, members in sorted(_indexes(backend, root, sizes).items()):
        if not only_raw or all(each.base is None for each in members):
            inventory.add(key, members, sizes[key])
    return inventory


def _indexes(backend: Backend, root: str | None, sizes: dict[str, int]) -> dict[str, list[Member]]:
    name = cache_name("packs", backend.url)
    cached = (cache.load(root, name, dict[str, list[Member]]) if root else None) or {}
    packs = {key: members for key, members in cached.items() if key in sizes}

    def read_index(key: str, tick: Tick) -> None:
        line = read_whole(backend, key, 0, min(_index_length(key), sizes[key]))
        try:
            members = msgspec.json.decode(line, type=list[Member])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return
        are_possible = all(m.size >= 0 and (not m.base or is_digest(m.base)) for m in members)
        if are_possible and pack_index(members)[0] == key:
            packs[key] = members

    run_all([(partial(read_index, key), 0) for key in sizes.keys() - packs.keys()], at_once=16)
    if root and packs != cached:
        cache.save(root, name, packs)
    return packs


def by_file(wanted: Iterable[tuple[str, Place]]) -> list[list[tuple[str, Place]]]:
    """Groups that one request can fetch."""
    groups: dict[str, list[tuple[str, Place]]] = {}
    for digest, place in wanted:
        groups.setdefault(place.key, []).append((digest, place))
    return list(groups.values())


def read_group(
    backend: Backend, group: list[tuple[str, Place]]
) -> list[tuple[str, Place, Iterable[bytes]]]:
    """Each digest and place with the bytes that the remote gives, which are not checked yet."""
    digest, first = group[0]
    if len(group) == 1:
        return [(digest, first, backend.read(first.key, first.start, first.size))]
    start = min(place.start for _, place in group)
    end = max(place.start + place.size for _, place in group)
    data = read_whole(backend, first.key, start, end - start)
    return [(d, at, [data[at.start - start : at.start - start + at.size]]) for d, at in group]


def _index_length(key: str) -> int:
    return int(key.rpartition("-")[2])
