"""Turning what `put` is given into files and streams, and choosing the slot for each."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, cast

from msgspec import Struct

from ..model.errors import NotFound, Rejected
from ..model.names import (
    ASSETS,
    folded,
    kind_of,
    slot_fault,
    slot_for_stem,
    split_extension,
    split_name,
)
from ..model.refs import slot_of_path
from ..model.state import State
from ..reconcile.obstacles import Way, check_folders
from ..reconcile.secrets import guards
from ..store.handle import Store
from ..store.layout import STORE
from ..tools import held_out_words

One = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
Given = One | Iterable[str | os.PathLike[str]]

_UNKNOWN_EXTENSION = ".bin"


class Source(Struct, gc=False):
    slot: str
    ext: str | None  # None for a stream that keeps its slot's extension.
    path: str | None = None  # Absolute.
    inside: str | None = None  # Its path from the project's root, if it lies there.
    size: int = 0
    stream: IO[bytes] | None = None
    named: bool = False  # The slot was given, rather than taken from the file's name.


def gather(store: Store, given: Given, slot: str | None, ext: str | None) -> list[Source]:
    if ext is not None:
        ext = f".{ext.removeprefix('.')}" if ext else ""
        if split_extension(f"a{ext}") != ("a", ext):
            raise Rejected(f"'{ext}' is not an extension")
    if isinstance(given, bytes | bytearray | memoryview):
        return [_stream(io.BytesIO(given), slot, ext)]
    if isinstance(given, io.TextIOBase):
        raise Rejected("put needs a binary stream, and this one gives text")
    if hasattr(given, "read"):
        return [_stream(cast(IO[bytes], given), slot, ext)]
    paths = [given] if isinstance(given, str | os.PathLike) else cast(Iterable[str], given)
    real_folders: dict[str, str] = {}
    sources = [s for path in paths for s in _path(store, os.fspath(path), slot, ext, real_folders)]
    if not sources:
        raise Rejected("there is no file to put")
    return sources


def _stream(stream: IO[bytes], slot: str | None, ext: str | None) -> Source:
    if slot is None:
        raise Rejected("a stream has no name, so it needs a slot: add --slot")
    if ext is None and kind_of((parts := split_extension(slot))[1]) != "other":
        slot, ext = parts
    return Source(slot, ext, stream=stream, named=True)


def _path(
    store: Store, text: str, slot: str | None, ext: str | None, real_folders: dict[str, str]
) -> Iterator[Source]:
    try:
        status = os.stat(text)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"{text} does not exist") from None
    except (OSError, ValueError) as error:
        raise Rejected(f"{text} cannot be read: {getattr(error, 'strerror', error)}") from None
    if stat.S_ISDIR(status.st_mode):
        yield from _folder(store, os.path.realpath(text), slot)
        return
    if not stat.S_ISREG(status.st_mode):
        raise Rejected(f"{text} is a pipe, socket or device; to store a stream, use `put -`")
    folder, name = os.path.split(text)
    if folder not in real_folders:
        real_folders[folder] = os.path.realpath(folder).rstrip("/")
    path = f"{real_folders[folder]}/{name}"
    stem, own_ext = split_extension(name)
    inside = _inside(store, path)
    if inside and inside.startswith(f"{ASSETS}/"):
        stem = slot_for_stem(split_extension(inside)[0])
    name = stem if slot is None else slot
    yield Source(
        name, own_ext if ext is None else ext, path, inside, status.st_size, named=bool(slot)
    )


def _folder(store: Store, top: str, slot: str | None) -> Iterator[Source]:
    in_assets = _inside(store, f"{top}/x")
    in_assets = in_assets if in_assets and in_assets.startswith(f"{ASSETS}/") else None
    if slot is None and in_assets:
        prefix = slot_for_stem(in_assets).removesuffix("x")
    else:
        prefix = f"{os.path.basename(top) if slot is None else slot}/"
    if f"{store.root}/".startswith(top.rstrip("/") + "/"):
        raise Rejected(f"{top} holds the project itself; `ralph-cas adopt` stores files in place")
    named = (_inside(store, top) or os.path.basename(top)).lower()
    held_out = [word for word in held_out_words(store.root) if word not in named]
    pending = [(top, prefix)]
    while pending:
        folder, prefix = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except PermissionError as error:
            raise Rejected(f"{folder} cannot be read: {error.strerror}") from None
        if not entries:
            store.warn(f"skipped {folder}: an empty folder")
        for entry in entries:
            if reason := _reason_to_skip(entry, in_assets is not None, held_out):
                store.warn(f"skipped {entry.path}: {reason}")
            elif entry.is_dir():
                pending.append((entry.path, f"{prefix}{entry.name}/"))
            else:
                stem, ext = split_extension(entry.name)
                size = entry.stat().st_size
                yield Source(prefix + stem, ext, entry.path, _inside(store, entry.path), size)


def _reason_to_skip(entry: os.DirEntry[str], in_assets: bool, held_out: list[str]) -> str | None:
    if entry.is_symlink():
        return "a symlink"
    if entry.name == ".git":
        return "a git repository's own data"
    if entry.name == STORE:
        return "another store"
    if guards(entry.name, os.path.dirname(entry.path), is_folder=entry.is_dir()):
        return "it looks like a secret or a cache; name it to store it"
    if word := next(filter(entry.name.lower().__contains__, held_out), None):
        return f"{word} data; name it to store it"
    if not (entry.is_file() or entry.is_dir()):
        return "not a regular file"
    if in_assets and entry.is_file() and split_name(entry.name)[1]:
        return "an earlier version's name"
    return None


def _inside(store: Store, path: str) -> str | None:
    return path[len(store.root) + 1 :] if path.startswith(f"{store.root}/") else None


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
    """Each source's current name. Raises if one cannot be written, before any work is done."""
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
