"""Where local work goes in a join. What the remote has keeps its name; local work moves aside."""

import itertools
from collections.abc import Iterator

from ..model import clashes
from ..model.clashes import Holder
from ..model.names import MAX_NAME_BYTES, folded, slot_for_stem, split_extension
from ..model.state import State
from ..store.staging import Staging
from .spellings import Spellings, held_paths, with_folders

_ROOM = len("-local-999.v999999")


class Names:
    """`state` starts as the remote's, and grows as the join goes on."""

    def __init__(self, state: State, base: State, local: State, staging: Staging) -> None:
        self._state, self._local = state, local
        self._local_paths = with_folders(held_paths(local))
        theirs = with_folders(held_paths(state)) - with_folders(held_paths(base))
        self._spellings = Spellings(staging, theirs)

    def obstacle(self, wanted: Holder) -> str | None:
        """The wanted path, or the folder above it, that something else has."""
        taken = [
            min(each.path, wanted.path, key=len) for each in clashes.rivals(self._state, wanted)
        ]
        taken += filter(self._spellings.twin, with_folders([wanted.path]))
        return min(taken, key=len, default=None)

    def file_aside(self, path: str, obstacle: str) -> str:
        """A new path for a tracked file."""
        for each in self._beside(path, obstacle):
            if each not in self._state.files and not self.obstacle(Holder("tracked", each, each)):
                return each
        raise AssertionError

    def slot_aside(self, path: str, ext: str, obstacle: str) -> tuple[str, str]:
        """The name and stem of a new slot."""
        for each in self._beside(path, obstacle):
            name = slot_for_stem(stem := each.removesuffix(ext))
            states, plain = (self._state, self._local), folded(name)
            is_taken = any(plain in state.slots or plain in state.spelling for state in states)
            if not (is_taken or self.obstacle(Holder("slot", name, each))):
                return name, stem
        raise AssertionError

    def _beside(self, path: str, obstacle: str) -> Iterator[str]:
        """`a.txt` becomes `a-local.txt`, then `a-local-2.txt`, and so on without end."""
        folder, slash, name = obstacle.rpartition("/")
        stem, ext = split_extension(name)
        stem = stem.encode()[: max(MAX_NAME_BYTES - _ROOM - len(ext.encode()), 1)].decode(
            errors="ignore"
        )
        for count in itertools.count(1):
            mark = "-local" if count == 1 else f"-local-{count}"
            each = f"{folder}{slash}{stem}{mark}{ext}{path[len(obstacle) :]}"
            if each not in self._local_paths and each not in self._local.files:
                yield each
