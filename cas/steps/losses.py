"""Telling which of the files that a step deleted are not to be had from git."""

import hashlib
import os

from ..model.records import Version
from ..model.steps import Step, marked
from ..store import git, history
from ..store.vault import Vault

# The agent waits meanwhile. Files past this, the largest, are judged by their names alone.
_MOST_READ_BYTES = 32 << 20


def lost_to_git(root: str, step: Step) -> list[str]:
    """A file that was only moved is not lost, nor one whose bytes are in any commit or stash."""
    # No digest of a private file is at hand, so it is judged by its name alone.
    private = {c.name for c in step.changes if c.kind == "private" and c.after is None}
    return sorted(_lost_tracked(root, step) | (private and private - _listed_by_git(root)))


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
    return takes.keys() - _in_git(root, takes)


def _in_git(root: str, takes: dict[str, Version]) -> set[str]:
    algorithm = takes and git.ask(root, "rev-parse", "--show-object-format")
    if not algorithm:
        return set()
    vault, budget, ids = Vault.of(root), _MOST_READ_BYTES, {}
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
    present = set((git.ask(root, *check, given=asked) or b"").splitlines())
    return {path for path in ids if ids[path] in present} | (_listed_by_git(root) - ids.keys())


def _listed_by_git(root: str) -> set[str]:
    return set(os.fsdecode(git.ask(root, "ls-files", "-z") or b"").split("\0"))
