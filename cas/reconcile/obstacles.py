"""What can keep a file from being written at a path. `verify` and the planner both ask here."""

import errno
import os
import shlex
import stat
from collections.abc import Collection

from ..model.errors import Failed, Rejected
from ..model.names import folders_above, path_fault
from ..model.records import FileKind
from ..store import files


class Obstacle(Rejected):
    """Something that only the user can clear. `remedy` says how."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class Closed(Obstacle, Failed):
    """The disk's permissions do not allow the work."""


def obstructed(path: str) -> Obstacle:
    return Obstacle(f"{path} is a folder, where a file must go", _move_away(path))


def unreadable(path: str, reason: str) -> Obstacle:
    return Closed(f"{path} cannot be read: {reason}", f"make {shlex.quote(path)} readable")


def leads_outside(link: str) -> Obstacle:
    return Obstacle(
        f"{link} leaves the project, by a symlink",
        f"replace the symlink {shlex.quote(link)} by the folder that it leads to",
    )


class Way:
    """Checks that files can be written at paths, once the files in `leaving` have gone."""

    def __init__(self, root: str, leaving: set[str] | None = None) -> None:
        self.root = root
        self.leaving = set() if leaving is None else leaving
        self._inside = {""}
        self._open: set[str] = set()
        self._not_links: set[str] = set()
        self._is_lacking: dict[str, bool] = {}

    def take_as_writable(self, folder: str) -> None:
        """For a read-only folder that the plan opens before it writes."""
        self._open.add(folder)

    def lacks_folder(self, path: str) -> bool:
        """Whether this path's folder is yet to be made, which spares a look at each name in it.

        A file that comes there later is safe, as a free name is taken by a link, which then fails.
        """
        if (folder := path.rpartition("/")[0]) not in self._is_lacking:
            try:
                self._is_lacking[folder] = files.status_of(f"{self.root}/{folder}") is None
            except OSError:
                self._is_lacking[folder] = False  # A look at the path will say what is wrong.
        return self._is_lacking[folder]

    def check(self, path: str) -> bool:
        """Raise what keeps a file from being written at this path.

        Returns whether a folder that will be empty stands there.
        """
        self.check_above(path)
        if self.lacks_folder(path) or not is_folder(self.root, path):
            return False
        for folder, children, names in os.walk(f"{self.root}/{path}"):
            links = (name for name in children if os.path.islink(f"{folder}/{name}"))
            inside = {f"{folder}/{name}"[len(self.root) + 1 :] for name in (*names, *links)}
            if not inside <= self.leaving:
                raise obstructed(path)
        return True

    def check_above(self, path: str) -> None:
        """The part of `check` that is left for a path at which there is nothing."""
        self.check_name(path)
        self._check_folder(path.rpartition("/")[0], path)

    def check_tracked(self, path: str, kind: FileKind) -> bool:
        """The same for a tracked path, which is never written through a symbolic link.

        Returns whether it must wait, as a folder stands at the path or a leaving file above it.
        """
        if fault := path_fault(path):
            raise Obstacle(f"{path} {fault}")
        for folder in folders_above(path):
            location = f"{self.root}/{folder}"
            if folder in self.leaving and os.path.lexists(location):
                self._check_folder(folder.rpartition("/")[0], path)
                return True
            if folder not in self._not_links and os.path.islink(location):
                self.check_name(path)
                cause = f"{folder} is a symbolic link, in the way of {path}"
                raise Obstacle(cause, _move_away(folder))
            self._not_links.add(folder)
        return not (kind == "folder" and is_folder(self.root, path)) and self.check(path)

    def check_name(self, path: str) -> None:
        """Refuse a working name outside the project, by a symlink too."""
        if fault := path_fault(path):
            raise Obstacle(f"{path} {fault}")
        if link := self.link_outside(path.rpartition("/")[0]):
            raise leads_outside(link)

    def link_outside(self, folder: str) -> str | None:
        """The symlink by which this folder leaves the project or enters the store, if one does."""
        if folder in self._inside:
            return None
        real = os.path.relpath(os.path.realpath(f"{self.root}/{folder}"), self.root)
        if real != "." and path_fault(real):
            return self.link_outside(folder.rpartition("/")[0]) or folder
        self._inside.add(folder)
        return None

    def _check_folder(self, folder: str, path: str) -> None:
        if folder in self._open:
            return
        location = f"{self.root}/{folder}"
        if os.path.isdir(location):
            if not os.access(location, os.X_OK):
                raise unreadable(folder, os.strerror(errno.EACCES))
            if not os.access(location, os.W_OK):
                raise Closed(
                    f"{path} cannot be written, as its folder is read-only",
                    f"make {shlex.quote(folder or '.')} writable",
                )
        elif os.path.lexists(location) and folder not in self.leaving:
            raise Obstacle(f"{folder} is a file, in the way of {path}", _move_away(folder))
        elif folder:
            self._check_folder(folder.rpartition("/")[0], path)
        self._open.add(folder)


def check_folders(root: str, paths: Collection[str]) -> None:
    """Refuse new working names whose folders cannot be made."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    if both := folders.intersection(paths):
        raise Rejected(f"{min(both)} would be both a file and a folder")
    for folder in folders:
        if not os.path.isdir(location := f"{root}/{folder}") and os.path.lexists(location):
            raise Obstacle(f"{folder} is a file, where a folder must go", _move_away(folder))


def is_folder(root: str, path: str) -> bool:
    status = files.status_of(f"{root}/{path}")
    return status is not None and stat.S_ISDIR(status.st_mode)


def _move_away(path: str) -> str:
    return f"move {shlex.quote(path)} away"
