"""Names that differ in a history, and that this file system takes for one, as macOS does."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from ..model.errors import Rejected
from ..model.names import folded
from ..model.state import State
from ..store import disk
from ..store.staging import Staging

_COMPOSED, _DECOMPOSED = "\u00e9", "e\u0301"


def held_paths(state: State) -> set[str]:
    """Every working file that a state calls for."""
    paths = {path for slot in state.slots.values() for path, _ in slot.names()}
    paths.update(path for path, kept in state.files.items() if not kept.deleted)
    return paths | state.summary.logs.keys()


def with_folders(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


class Spellings:
    """Asks the project's own disk, and only once two names are alike enough for it to matter."""

    def __init__(self, staging: Staging, paths: Iterable[str]) -> None:
        self._staging = staging
        self._by_folded: dict[str, list[str]] = {}
        for path in paths:
            self._by_folded.setdefault(folded(path), []).append(path)

    def twin(self, path: str) -> str | None:
        """Another of the paths that would be the same file here."""
        others = (each for each in self._by_folded.get(folded(path), ()) if each != path)
        return next((each for each in others if self._key(each) == self._key(path)), None)

    def pairs(self) -> Iterator[tuple[str, str]]:
        for paths in self._by_folded.values():
            for path in paths[1:]:
                if twin := self.twin(path):
                    yield min(path, twin), max(path, twin)

    def _key(self, path: str) -> str:
        folds_case, folds_form = self._folds
        if folds_form:
            return folded(path) if folds_case else unicodedata.normalize("NFC", path)
        return path.lower() if folds_case else path

    @cached_property
    def _folds(self) -> tuple[bool, bool]:
        probe = self._staging.new_path()
        disk.write_new(f"{probe}a{_COMPOSED}", [])
        return os.path.exists(f"{probe}A{_COMPOSED}"), os.path.exists(f"{probe}a{_DECOMPOSED}")


def check_spellings(staging: Staging, state: State) -> None:
    """Refuse a state with two files or folders that would overwrite each other here."""
    pairs = sorted(set(Spellings(staging, with_folders(held_paths(state))).pairs()))
    if pairs:
        error = Rejected(
            "this file system takes names that differ only by case or Unicode form for one, "
            "so nothing was changed"
        )
        for one, other in pairs[:8]:
            error.add_note(f"{one} and {other} would be one file or folder")
        if pairs[8:]:
            error.add_note(f"and {len(pairs) - 8:,} more such pairs")
        error.add_note("rename one of each where they were made, or use a case-sensitive volume")
        raise error
