"""Which working files are as git has committed them, and which a switch of branch brought.

git is asked only when an answer is needed, and then once for all files.
"""

import os
from collections.abc import Iterable
from functools import cached_property

from ..model.chain import chain_lines
from ..model.names import folders_above
from ..model.state import Log
from ..store import files, git

_SWITCHES_CONSIDERED = 50


class Checkout:
    def __init__(self, root: str) -> None:
        self._root = root
        self._blobs: dict[str, list[str | None]] = {}

    def is_as_committed(self, path: str) -> bool:
        """Whether `git status` is silent on this path, and would list it if it were written."""
        if self._listed is None or self._listed.intersection(["", *folders_above(path), path]):
            return False
        return os.path.lexists(f"{self._root}/{path}") or not git.ignored(self._root, [path])

    def switched(self, paths: Iterable[str]) -> set[str]:
        """Those that are as the last switch left them, and were otherwise on a branch before."""
        paths = [path for path in paths if "\n" not in path]
        if not (paths and self._commits):
            return set()
        self._look_up([path for path in paths if path not in self._blobs])
        return {
            path
            for path in paths
            for now, at_switch, *earlier in [self._blobs[path]]
            if now == at_switch and set(earlier) - {now}
            if self.is_as_committed(path)
        }

    def has_switched_log(self, path: str, log: Log) -> bool:
        """Whether a switch replaced this log, while git has its sealed lines on another branch."""
        for blob in set(self._blobs[path][2:]) if self.switched([path]) else ():
            data = (blob and git.ask(self._root, "cat-file", "blob", blob)) or b""
            if chain_lines("", files.lines_of([data[: log.length]])) == log.chain:
                return True
        return False

    @cached_property
    def _listed(self) -> set[str] | None:
        """The files and folders that are changed, untracked or ignored. None outside git."""
        if (top := git.top_of(self._root)) is None:
            return None
        options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching")
        if (answer := git.ask(self._root, "status", *options, "--", ".")) is None:
            return None
        entries = (os.fsdecode(entry[3:]) for entry in answer.split(b"\0") if entry)
        paths = (os.path.relpath(f"{top}/{entry}", self._root) for entry in entries)
        return {"" if path.rpartition("/")[2] in (".", "..") else path for path in paths}

    @cached_property
    def _commits(self) -> list[str]:
        """HEAD, where the last switch arrived, and where the latest ones left, if any did."""
        answer = git.top_of(self._root) and git.ask(self._root, "reflog", "--format=%H %gs")
        moves = [line.split(" ", 1) for line in os.fsdecode(answer or b"").split("\n") if line]
        switches = [at for at, move in enumerate(moves[:-1]) if move[-1].startswith("checkout: ")]
        left = list(dict.fromkeys(moves[at + 1][0] for at in switches))[:_SWITCHES_CONSIDERED]
        return ["HEAD", moves[switches[0]][0], *left] if switches else []

    def _look_up(self, paths: list[str]) -> None:
        if not paths:
            return
        asked = "".join(f"{commit}:./{path}\n" for path in paths for commit in self._commits)
        command = ("cat-file", "--batch-check=%(objectname)")
        answer = git.ask(self._root, *command, given=os.fsencode(asked)) or b""
        lines = iter(os.fsdecode(answer).split("\n"))
        for path in paths:
            found = (next(lines, "") for _ in self._commits)
            self._blobs[path] = [line if line.isalnum() else None for line in found]
