"""Which slot a source goes to, and everything that refuses it."""

from collections.abc import Iterator

from msgspec import Struct

from ..model.errors import Rejected
from ..model.names import ASSETS, folded, kind_of, slot_fault, split_name
from ..model.refs import slot_of_path
from ..model.state import State
from ..reconcile.obstacles import Way, check_folders
from .sources import Source

_UNKNOWN_EXTENSION = ".bin"


class Destination(Struct, gc=False):
    name: str
    stem: str
    ext: str
    found_ext: str  # Of the file that may be at the slot's name already.
    kind: str | None = None  # As another tool's manifest has it.
    created: dict[str, str] | None = None


def destinations(root: str, state: State, sources: list[Source]) -> list[Destination]:
    found = [_destination(root, state, source) for source in sources]
    taken: dict[tuple[bool, str], Source] = {}
    for source, where in zip(sources, found, strict=True):
        for key in ((True, folded(where.name)), (False, folded(where.stem + where.ext))):
            if (other := taken.setdefault(key, source)) is not source:
                raise Rejected(
                    f"{other.path} and {source.path} would both be the slot {where.name}"
                )
    check_folders(root, [where.stem + where.ext for where in found])
    return found


def guarded_paths(root: str, state: State, sources: list[Source]) -> Iterator[str]:
    """Each source's current name, for refusing it before anything is staged or paid for."""
    way = Way(root)
    for where in destinations(root, state, sources):
        way.check_name(path := where.stem + where.ext)
        yield path


def _destination(root: str, state: State, source: Source) -> Destination:
    name = source.slot
    if source.inside and not source.named and not split_name(source.inside)[1]:
        name = owner.name if (owner := slot_of_path(state, source.inside)) else name
    slot = state.slots.get(name)
    known_ext = slot.current.ext if slot else _UNKNOWN_EXTENSION
    ext = known_ext if source.ext is None else source.ext
    where = Destination(name, slot.stem if slot else f"{ASSETS}/{name}", ext, ext)
    if slot is None and name in state.foreign:
        _follow_manifest(root, state, where)
    if fault := slot_fault(name, where.stem, ext):
        raise Rejected(f"the slot name '{name}' {fault}" if name else "the slot name is empty")
    if slot is None:
        plain = folded(name)
        if twin := plain if plain in state.slots else state.spelling.get(plain):
            raise Rejected(f"{name} differs from the slot {twin} only by case or Unicode form")
    elif not source.named and kind_of(ext) != kind_of(known_ext):
        raise Rejected(
            f"{source.path} is {kind_of(ext)}, but the slot {name} holds {slot.kind}; "
            "choose with --slot"
        )
    path = where.stem + ext
    if (other := state.slot_at.get(folded(path), name)) != name:
        raise Rejected(f"{path} belongs to the slot {other}; use --slot {other}")
    if path in state.summary.logs or ((kept := state.files.get(path)) and not kept.deleted):
        raise Rejected(f"{path} is a log or a tracked file, so it cannot be a slot's name")
    return where


def _follow_manifest(root: str, state: State, where: Destination) -> None:
    from ..tools.formats.listings import slot_listing

    if listing := slot_listing(root, where.name, state.foreign[where.name]):
        where.stem, _, where.found_ext = split_name(listing.path)
        where.kind, where.created = listing.kind, listing.created
