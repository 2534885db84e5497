"""Files that stand where a new name needs a folder, and the other way round."""

import os
import stat
from collections.abc import Collection

from ..model.errors import Rejected
from ..store import files


def obstructed(path: str) -> Rejected:
    return Rejected(f"{path} is a folder, where a file must go; move it away")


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
            raise Rejected(f"{folder} is a file, where a folder must go; move it away")


def is_folder(root: str, path: str) -> bool:
    status = files.status_of(f"{root}/{path}")
    return status is not None and stat.S_ISDIR(status.st_mode)
