"""Telling which of the files that a step deleted are not to be had from git."""

import hashlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from ..model.names import folders_above
from ..model.records import Version
from ..model.steps import Step, marked
from ..store import git, git_pointers, history
from ..store.vault import Vault

# The agent waits meanwhile. Files past this, the largest, are judged by their names alone.
_MOST_READ_BYTES = 32 << 20


class _Repository(NamedTuple):
    """The project's own, or a submodule, a worktree or another repository inside the project."""

    root: str
    prefix: str = ""  # Its folder in the project, with a slash.
    git_folder: str = ""

    def ask(self, *arguments: str, given: bytes = b"") -> bytes:
        # Its own working folder may be gone, and these questions need none.
        where = (f"--git-dir={self.git_folder}", "--work-tree=.") if self.git_folder else ()
        return git.ask(self.root, *where, *arguments, given=given) or b""

    def listed(self) -> set[str]:
        return {self.prefix + name for name in os.fsdecode(self.ask("ls-files", "-z")).split("\0")}


def lost_to_git(root: str, step: Step) -> list[str]:
    """A file that was only moved is not lost, nor one whose bytes are in any commit or stash."""
    # No digest of a private file is at hand, so it is judged by its name alone.
    private = {c.name for c in step.changes if c.kind == "private" and c.after is None}
    for repository in _repositories(root, private):
        private -= repository.listed()
    return sorted(_lost_tracked(root, step) | private)


def _lost_tracked(root: str, step: Step) -> set[str]:
    changes = [change for change in step.changes if change.kind == "file"]
    gone = [change for change in changes if change.after is None]
    if not gone:
        return set()
    state = history.load(root).state
    written = (marked(state.files.get(c.name), c.after) for c in changes)
    moved = {take.blake3 for take in written if take}
    takes = {
        change.name: take
        for change in gone
        if (take := marked(state.files.get(change.name), change.before))
        if take.size and take.blake3 not in moved
    }
    for repository in _repositories(root, takes):
        inside = {path: takes[path] for path in takes if path.startswith(repository.prefix)}
        for path in _in_git(repository, inside):
            del takes[path]
    return set(takes)


def _repositories(root: str, paths: Iterable[str]) -> list[_Repository]:
    """Those that any of these paths lay in, and that are still there, the innermost first."""
    if not (paths := list(paths)):
        return []
    gone = git_pointers.repositories_of_gone(root)
    found = []
    for folder in sorted({each for path in paths for each in folders_above(path)}, reverse=True):
        if folder in gone or os.path.exists(f"{root}/{folder}/.git"):
            found.append(_Repository(root, f"{folder}/", gone.get(folder, f"{folder}/.git")))
    return [*found, _Repository(root, "", gone.get("", ""))]


def _in_git(repository: _Repository, takes: dict[str, Version]) -> set[str]:
    algorithm = takes and repository.ask("rev-parse", "--show-object-format")
    if not algorithm:
        return set()
    vault, budget, ids = Vault.of(repository.root), _MOST_READ_BYTES, {}
    for path, take in sorted(takes.items(), key=lambda item: item[1].size):
        budget -= take.size
        if budget >= 0 and (chunks := vault.sound_chunks(take.blake3)) is not None:
            blob = hashlib.new(algorithm.decode().strip(), b"blob %d\0" % take.size)
            for chunk in chunks:
                blob.update(chunk)
            ids[path] = blob.hexdigest().encode()
    asked = b"".join(each + b"\n" for each in ids.values())
    # A partial clone would otherwise ask its remote for each object that it lacks.
    check = ("-c", "protocol.allow=never", "cat-file", "--batch-check=%(objectname)")
    present = set(repository.ask(*check, given=asked).splitlines())
    unread = repository.listed().intersection(takes.keys() - ids.keys())
    return {path for path in ids if ids[path] in present} | unread
