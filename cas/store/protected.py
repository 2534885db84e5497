"""The projects that this user has protected: listing them, and forgetting those that are gone."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..model.clock import timestamp
from ..model.errors import NotFound
from . import disk, files, home, identity, shelter
from .identity import Record
from .layout import Layout
from .private import can_be_kept

_DAY_S = 24 * 3600
KEPT_FOR_S = 30 * _DAY_S

# moved: it is not at its path, but its journal still has a name outside the shelter.
# unmounted: its file system is not there to be asked.
Presence = Literal["present", "gone", "moved", "unmounted"]


class Protected(Struct, frozen=True):
    path: str
    state: Presence
    bytes: int  # Of the shelter and the private content. A present project shares the shelter's.
    shelter: str | None
    expires: str | None  # When a project that is gone will be forgotten.


class _Copy(Struct):
    id: str
    record: Record
    folders: list[str]  # In the data folder, and wherever else its shelter is.

    @property
    def shelter(self) -> str | None:
        return next(filter(os.path.isdir, (f"{folder}/vault" for folder in self.folders)), None)

    def presence(self) -> Presence:
        if identity.holds(self.record.root, self.id):
            return "present"
        if not os.path.ismount(self.record.mount):
            return "unmounted"
        if _is_closed(self.record.root):
            return "present"
        journal = files.status_of(f"{self.shelter}/{shelter.JOURNAL}") if self.shelter else None
        return "moved" if journal and journal.st_nlink > 1 else "gone"


def projects(near: str = ".") -> list[Protected]:
    """Each project with a shelter or private content. Those gone for 30 days are dropped first."""
    return sorted(map(_described, _expire(os.path.realpath(near))), key=lambda each: each.path)


def forget(path: str) -> list[Protected]:
    """Drop the shelters and private content of the projects that are or were at this path.

    Where some are gone and another is there now, that one is left alone.
    """
    root = os.path.realpath(path)
    shelter.note_move(root)
    copies = [copy for copy in _copies(root) if copy.record.root == root]
    if not copies:
        raise NotFound(f"no project at {root} is known; `ralph-cas projects` lists them")
    copies = [copy for copy in copies if copy.presence() != "present"] or copies
    dropped = [_described(copy) for copy in copies]
    for copy in copies:
        _drop(copy)
    return dropped


def missing(root: str) -> list[str]:
    """A sentence for each protection that this project lacks outside its folder. Writes nothing."""
    found = []
    place = shelter.find(root)
    if place is None:
        found.append(
            "there is no shelter, so the history would be lost with the project's folder; the next "
            "write makes one if RALPH_CAS_HOME is a folder on the project's file system"
        )
    elif place.startswith(root + "/"):
        found.append("the shelter is in .git, so it would be lost with the project's folder")
    if not can_be_kept(root):
        found.append(
            "there is no data folder that can be written, so private files have no history; "
            "set RALPH_CAS_HOME"
        )
    return found


def expire_daily(root: str) -> None:
    """Writers call this, so that a user who never lists the projects gets the disk back too."""
    if (data := home.data_folder()) is None:
        return
    with suppress(OSError):
        stamp = files.status_of(path := f"{data}/last-expiry")
        if stamp is None or abs(time.time() - stamp.st_mtime) > _DAY_S:
            disk.replace(path, [], 0o600, durable=False)
            _expire(root)
            for session in os.scandir(f"{data}/{home.SESSIONS}"):
                if time.time() - session.stat().st_mtime > KEPT_FOR_S:
                    disk.remove(session.path)


def _expire(near: str) -> list[_Copy]:
    """Count the 30 days from when a project was first found gone. Returns the copies that stay."""
    staying, now = [], time.time()
    for copy in _copies(near):
        since = (copy.record.gone_since or now) if copy.presence() == "gone" else None
        with suppress(OSError):
            if since and now - since > KEPT_FOR_S:
                _drop(copy)
                continue
            if since != copy.record.gone_since:
                copy.record = replace(copy.record, gone_since=since)
                for folder in copy.folders:
                    identity.write_record(folder, copy.record)
        staying.append(copy)
    return staying


def _copies(near: str) -> list[_Copy]:
    """Those in the places of this path, and in the places of each project that is found there."""
    copies: dict[str, _Copy] = {}
    places = list(shelter.places(near))
    for place in places:
        for folder in shelter.folders_in(place):
            if record := identity.read_record(folder):
                name = os.path.basename(folder)
                copies.setdefault(name, _Copy(name, record, [])).folders.append(folder)
                places += (each for each in shelter.places(record.root) if each not in places)
    return list(copies.values())


def _drop(copy: _Copy) -> None:
    for folder in reversed(copy.folders):
        shelter.drop(folder)


def _is_closed(root: str) -> bool:
    """A folder that cannot be looked into may well hold the project."""
    return not os.access(files.nearest_existing(Layout(root).vault), os.X_OK)


def _described(copy: _Copy) -> Protected:
    since = copy.record.gone_since
    size = sum(status.st_blocks * files.BLOCK_BYTES for status in _statuses(copy))
    expires = timestamp(since + KEPT_FOR_S) if since else None
    return Protected(copy.record.root, copy.presence(), size, copy.shelter, expires)


def _statuses(copy: _Copy) -> Iterator[os.stat_result]:
    for folder, _, names in (each for top in copy.folders for each in os.walk(top)):
        yield from filter(None, (files.status_of(f"{folder}/{name}") for name in names))
