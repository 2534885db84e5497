"""What an unattended snapshot may pass over, so that its cost follows the size of the change.

A tracked file or a take is settled if the last snapshot left it recorded and its stamp still holds.
A folder is settled if its own stamp holds and all that is in it is settled. Everything else is
looked at as by any snapshot: logs, private files, links, and whatever was skipped or missing.
"""

import marshal
import os
from collections.abc import Collection, Iterable, Mapping

from ..model.names import folders_above
from ..reconcile.walk import Walk
from . import stamps
from .stamps import ABSENT, Comparison

# A folder's mode and group, which decide who may read the stored copies of the files below it.
_Access = tuple[int, int]


class Settled:
    def __init__(self, last: Comparison, unsettled: list[str], folders: dict[str, _Access]):
        self.stamps = dict(zip(last.paths, last.stamps, strict=True))
        self.folders = folders
        self.outdated = {self.stamps[path] for path in last.changed}
        self.due: set[str] = set()  # Paths that the last snapshot knew, and this one must look at.
        active = {"", *last.changed, *unsettled}
        parents = {path.rpartition("/")[0] for path in active}
        self.unsettle(active.union(parents, *map(folders_above, parents)))

    def unsettle(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.due.add(path)
            self.stamps.pop(path, None)

    def confirm(self, walked: Walk) -> bool:
        """Keep only what the walk came upon. False if the whole project must be looked at.

        A stamp can hold for a file that is no longer in its place, as when its folder was replaced
        by a link, or renamed on a disk that ignores case.
        """
        for folder, status in walked.folders.items():
            if self.folders.get(folder, _access(status)) != _access(status):
                return False
        passed, whole = walked.passed, set[str]()
        for folder in sorted(self.folders):
            if folder in passed or (folder and folder.rpartition("/")[0] in whole):
                whole.add(folder)
        self.unsettle(
            [
                path
                for path, stamp in self.stamps.items()
                if path.rpartition("/")[0] not in whole and path not in passed and stamp != ABSENT
            ]
        )
        self.folders = {folder: self.folders[folder] for folder in whole}
        return True


def load(root: str, journals: Mapping[str, int], last: Comparison | None = None) -> Settled | None:
    """None unless the last snapshot left the journals with these stamps, and so the same state.

    A comparison that was just made is used, unless another snapshot has come since.
    """
    if (compared := last or stamps.compare(root)) is None:
        return None
    as_left, unsettled, folders = marshal.loads(compared.notes)
    if as_left != journals:
        return load(root, journals) if last else None
    return None if unsettled is None else Settled(compared, unsettled, folders)


def notes(
    journals: dict[str, int],
    unsettled: Collection[str] | None,
    listed: Mapping[str, os.stat_result],
    passed: Settled | None,
) -> bytes:
    """What `load` needs besides the stamps. Without `unsettled`, nothing is settled."""
    folders = {folder: _access(status) for folder, status in listed.items()}
    paths = None if unsettled is None else list(unsettled)
    return marshal.dumps((journals, paths, (passed.folders if passed else {}) | folders))


def _access(status: os.stat_result) -> _Access:
    return status.st_mode, status.st_gid
