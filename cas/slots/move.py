"""Renaming slots. A slot keeps its versions and tags, and remembers what it was called."""

import os

from msgspec import Struct

from ..model import operations, records
from ..model.errors import Rejected
from ..model.names import ASSETS, kind_of, split_extension
from ..model.state import Slot
from ..reconcile.converge import converge, plan_removals, slot_work
from ..reconcile.moving import check_move, name_at, rename
from ..reconcile.outside_takes import catch_up
from ..reconcile.writer import transaction
from ..store.handle import Store
from .lookup import project_relative, slots_meant, working_path

_PATH_STARTS = (f"{ASSETS}/", "./", "../", "/")


class Moved(Struct, frozen=True):
    old: str
    new: str
    old_file: str
    new_file: str


def move(store: Store, old: str, new: str) -> list[Moved]:
    """One slot or a folder of them, in one commit. Their files may have been moved already."""
    if not new.strip():
        raise Rejected("the new name is empty")
    with transaction(store, operations.MOVE) as txn:
        slots, is_folder = slots_meant(store, txn.state, old, "mv")
        slots.sort(key=lambda slot: slot.name)
        for slot in slots:
            if not slot.removed:
                catch_up(txn, slot.name, slot.stem, slot.current.ext)
        place = _in_folder if is_folder else _alone
        moves = [records.Moved(slot.name, *place(store, slot, old, new)) for slot in slots]
        leaving = {path for slot in slots for path, _ in slot.names()} if is_folder else set()
        for slot, each in zip(slots, moves, strict=True):
            if (each.name, each.stem) == (slot.name, slot.stem):
                raise Rejected(f"{slot.name} is called that already")
            check_move(txn, each, leaving)
        before = [(slot.name, slot.path) for slot in slots]
        work = rename(txn, moves)
        for slot in slots:
            if not slot.removed and slot.path not in leaving:
                work.add(slot_work(slot, catch_up(txn, slot.name, slot.stem, slot.current.ext)))
        plan_removals(txn, work)
        converge(txn, work)
    pairs = zip(before, slots, strict=True)
    return [Moved(name, slot.name, path, slot.path) for (name, path), slot in pairs]


def _alone(store: Store, slot: Slot, old: str, new: str) -> tuple[str, str]:
    """The new name and stem of a slot that was named by itself."""
    ext, last_part = slot.current.ext, slot.stem.rpartition("/")[2]
    by_path = old != slot.name and working_path(store, old) == slot.path
    is_path = new.startswith(_PATH_STARTS) or new in (".", "..")
    is_path |= by_path and (new.endswith((ext, "/")) or os.path.isdir(store.as_typed(new)))
    text = _path(store, new) if is_path else new.rstrip("/")
    if new.endswith("/") or (is_path and os.path.isdir(store.path(text))):
        text = f"{text}/{last_part}".lstrip("/")
    elif ext and text.lower().endswith(ext.lower()):
        text = text[: -len(ext)]
    elif kind_of(other := split_extension(text)[1]) != "other":
        raise Rejected(f"{slot.path} cannot become a {other} file by renaming; leave {other} out")
    return (name_at(slot, text), text) if is_path else (text, _stem_for(slot, text))


def _in_folder(store: Store, slot: Slot, old: str, new: str) -> tuple[str, str]:
    """The same for one of a folder's slots. `new` is what the folder is to be called."""
    path, start = f"{working_path(store, old)}/", f"{old.rstrip('/')}/"
    if slot.stem.startswith(path):
        rest = slot.stem.removeprefix(path)
    else:
        rest = slot.name.removeprefix(start)
        rest = rest if slot.stem.endswith(rest) else rest.removesuffix(slot.current.ext)
        if not new.startswith(_PATH_STARTS):
            folder = new.rstrip("/")
            return f"{folder}/{slot.name.removeprefix(start)}", _stem_for(slot, f"{folder}/{rest}")
    stem = f"{_path(store, new)}/{rest}".lstrip("/")
    return name_at(slot, stem), stem


def _path(store: Store, text: str) -> str:
    if os.path.isabs(text) and project_relative(store, text) is None:
        raise Rejected(f"{text} is outside the project")
    return working_path(store, text)


def _stem_for(slot: Slot, name: str) -> str:
    """A slot that only changes its name stays in its folder, as Ralphy's do in `assets/images`."""
    for ending in (slot.name, slot.name.removesuffix(slot.current.ext)):
        if slot.stem.endswith(f"/{ending}"):
            return slot.stem.removesuffix(ending) + name
    return f"{slot.stem.rpartition('/')[0]}/{name.rpartition('/')[2]}".lstrip("/")
