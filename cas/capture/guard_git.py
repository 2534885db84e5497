"""Undoing in git the changes that the guard has undone on the disk.

If the agent committed or staged its edit, the file that was put back would show as modified for
ever, and a loop that takes this for progress never stops.
"""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

_TIMEOUT_S = 30
_NAME, _EMAIL = "ralph-cas", "ralph-cas@localhost"
_MESSAGE = "Put back guarded files\n\nThey were changed under `ralph-cas run --guard`.\n"
# What git leaves in its folder while each of these waits for the user.
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisection",
}


class NotNow(Exception):
    """git is busy, or has failed."""


class _Entry(NamedTuple):
    mode: str
    blob: str


_Entries = dict[str, _Entry]
_ABSENT = _Entry("0", "")


class GitUndo:
    """Notes what git holds before the command starts. Paths are from the project's root."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._start = ""
        self._staged_at_start: _Entries = {}
        with suppress(NotNow):  # No repository, or no commit yet.
            self._start = self._head()
            self._staged_at_start = self._staged([])

    def undo(self, users: Collection[str], required: Collection[str]) -> list[str]:
        """Bring HEAD and the index into line with these files. Returns those that it committed.

        A user's file goes back to what git had, so no uncommitted edit of theirs is published.
        """
        paths = sorted({*users, *required})
        try:
            head = self._head()
        except NotNow:
            return []
        if not paths:
            return []
        before = self._committed(self._start, paths) if self._start else {}
        committed, staged = self._committed(head, paths), self._staged(paths)
        blobs = self._git("hash-object", "--", *paths).split()
        to_commit: _Entries = {}
        to_stage: _Entries = {}
        for path, blob in zip(paths, blobs, strict=True):
            was, now = before.get(path, _ABSENT), committed.get(path, _ABSENT)
            in_index = staged.get(path, _ABSENT)
            right = _Entry((now if was == _ABSENT else was).mode, blob)
            if path not in users:
                if was != _ABSENT and now == _ABSENT:
                    to_commit[path] = to_stage[path] = right
                    self._git("hash-object", "-w", "--", path)
                elif now != _ABSENT and in_index == _ABSENT and path in self._staged_at_start:
                    to_stage[path] = now
            elif now not in (was, right):
                is_public = now != _ABSENT and self._was_committed(head, path, blob)
                to_commit[path] = to_stage[path] = right if is_public else was
            elif in_index not in (now, right, self._staged_at_start.get(path, _ABSENT)):
                to_stage[path] = self._staged_at_start.get(path, now) if now == was else now
        if to_stage:
            self._check_idle()
            self._stage(to_stage, head)
        if to_commit:
            self._commit(to_commit, head)
        return list(to_commit)

    def _check_idle(self) -> None:
        folder = self._git("rev-parse", "--absolute-git-dir").removesuffix("\n")
        for name, operation in _OPERATIONS.items():
            if os.path.exists(f"{folder}/{name}"):
                raise NotNow(f"a {operation} is in progress")

    def _commit(self, entries: _Entries, head: str) -> None:
        """Through an index of its own, so that nothing else that is staged goes along."""
        with tempfile.TemporaryDirectory() as folder:
            index = f"{folder}/index"
            self._git("read-tree", head, index=index)
            self._stage(entries, head, index)
            tree = self._git("write-tree", index=index).strip()
        commit = self._git("commit-tree", "--no-gpg-sign", "-p", head, tree, given=_MESSAGE).strip()
        # This fails if the agent has committed meanwhile.
        self._git("update-ref", "-m", "ralph-cas guard", "HEAD", commit, head)

    def _stage(self, entries: _Entries, head: str, index: str | None = None) -> None:
        prefix = self._git("rev-parse", "--show-prefix").removesuffix("\n")
        lines = (
            f"{entry.mode} {entry.blob or '0' * len(head)}\t{prefix}{path}\0"
            for path, entry in entries.items()
        )
        self._git("update-index", "-z", "--index-info", given="".join(lines), index=index)

    def _head(self) -> str:
        return self._git("rev-parse", "--verify", "HEAD").strip()

    def _was_committed(self, head: str, path: str, blob: str) -> bool:
        commits = f"{self._start}..{head}" if self._start else head
        listed = self._git("log", "--format=", "--raw", "--no-abbrev", commits, "--", path)
        return blob in listed

    def _committed(self, commit: str, paths: Iterable[str]) -> _Entries:
        return _entries(self._git("ls-tree", "-z", commit, "--", *paths), blob_at=2)

    def _staged(self, paths: Iterable[str]) -> _Entries:
        return _entries(self._git("ls-files", "-z", "--stage", "--", *paths), blob_at=1)

    def _git(self, *arguments: str, given: str = "", index: str | None = None) -> str:
        env = {**os.environ, **({"GIT_INDEX_FILE": index} if index else {})}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": _NAME, f"GIT_{role}_EMAIL": _EMAIL}
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", "-c", f"core.hooksPath={os.devnull}", *arguments],
                cwd=self._root,
                env=env,
                input=os.fsencode(given),
                capture_output=True,
                timeout=_TIMEOUT_S,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise NotNow(str(error)) from error
        if done.returncode:
            raise NotNow(os.fsdecode(done.stderr).strip().partition("\n")[0])
        return os.fsdecode(done.stdout)


def _entries(listing: str, blob_at: int) -> _Entries:
    rows = (line.partition("\t") for line in listing.split("\0") if line)
    return {path: _Entry(head.split()[0], head.split()[blob_at]) for head, _, path in rows}
