"""Paths that differ by case or Unicode form, and lead to one file on this disk."""

import os
from collections.abc import Iterable, Iterator

from ..model.names import folded
from ..store import files


def aliases(root: str, paths: Iterable[str]) -> Iterator[list[str]]:
    """Each group of the paths that are one name in one folder, however they are spelt."""
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(folded(path), []).append(path)
    for group in (group for group in alike.values() if group[1:]):
        by_inode: dict[int, list[str]] = {}
        for path in sorted(group):
            if status := files.status_of(f"{root}/{path}"):
                by_inode.setdefault(status.st_ino, []).append(path)
        for same in by_inode.values():
            # Hard links share an inode too, but each is listed as it is spelt.
            if same[1:] and not all(_is_listed(root, path) for path in same):
                yield same


def _is_listed(root: str, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return name in os.listdir(f"{root}/{folder}") and (not folder or _is_listed(root, folder))
