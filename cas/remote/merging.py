"""Merging two edits of one tracked file, line by line."""

import os
import subprocess

from msgspec import Struct

from ..model.modes import narrowed
from ..model.records import FileChanged, Version
from ..model.refs import label
from ..model.state import Tracked
from ..reconcile.rules import Rules
from ..reconcile.seals import Content
from ..reconcile.transaction import Transaction

_MAX_TEXT_BYTES = 64 << 20
_EXECUTABLE = 0o100
_GIT_MOST_CONFLICTS = 127  # Up to this, its exit code counts conflicts; above, it is an error.
# The merge must not depend on the user's git settings, or on a repository around the project.
_GIT_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}


class Conflict(Struct, frozen=True):
    """Two edits that could not be merged. `ours` and `theirs` are references for `get`."""

    path: str
    ours: str
    theirs: str
    current: str  # Which of the two the working file holds.
    reason: str


class _Unmergeable(Exception):
    pass


class Merger:
    """Adds each merge to `txn` as the file's next version, and lists those that it cannot make."""

    def __init__(self, txn: Transaction, content: Content) -> None:
        self._txn = txn
        self._content = content
        self.merged: list[str] = []
        self.conflicts: list[Conflict] = []

    def recorded(self, kept: Tracked, base: Version | None, theirs: Version) -> None:
        """Merge the other side's version into the current one, which is the local side's."""
        ours = kept.current
        names = label(kept, ours), label(kept, theirs)
        if reason := self._merge(kept, base, ours, theirs, f"merged with v{theirs.version}"):
            self.conflicts.append(Conflict(kept.name, *names, names[0], reason))

    def unrecorded(self, kept: Tracked, before: Tracked | None) -> None:
        """Merge an edit that is only in the working file into the version that will replace it.

        The pull then rescues the edited file, as it does any bytes that are in its way.
        """
        txn, theirs = self._txn, kept.current
        base = before.current if before and not before.deleted else None
        if kept.deleted or (base and base.blake3 == theirs.blake3):
            return
        held = txn.survey.look(kept.name)
        if not (held and held.digest) or Rules(txn.settings).ignores(kept.name):
            return
        known = (*kept.versions, *(before.versions if before else ()))
        is_an_edit = all(take.blake3 != held.digest for take in known)
        # A secret that was never pushed does not replace the file.
        if not (is_an_edit and self._has(theirs)):
            return
        txn.way.check_name(kept.name)
        copied = txn.survey.stage(txn.staging, txn.store.path(kept.name))
        ours = Version(0, copied.staged.digest, copied.staged.size, copied.mode, txn.now)
        if reason := self._merge(kept, base, ours, theirs, "merged with an unrecorded edit"):
            name = label(kept, theirs)
            self.conflicts.append(Conflict(kept.name, ours.blake3[:16], name, name, reason))

    def _merge(
        self, kept: Tracked, base: Version | None, ours: Version, theirs: Version, note: str
    ) -> str | None:
        """Merge two versions, or return the reason why they cannot be merged."""
        txn = self._txn
        if any(take and take.kind != "file" for take in (base, ours, theirs)):
            alike = ((take.kind, take.blake3) for take in (base, ours) if take)
            is_settled = (theirs.kind, theirs.blake3) in alike
            return None if is_settled else "it is a symbolic link or a folder on one side"
        chose_mode = base is None or (ours.mode ^ base.mode) & _EXECUTABLE
        mode = narrowed(narrowed((ours if chose_mode else theirs).mode, ours.mode), theirs.mode)
        if theirs.blake3 in (ours.blake3, base and base.blake3):
            digest, size = ours.blake3, ours.size
        elif base and ours.blake3 == base.blake3 and self._has(theirs):
            digest, size = theirs.blake3, theirs.size
        elif base is None:
            return "both sides made the file"
        else:
            try:
                text = _merge_text(*map(self._text_file, (ours, base, theirs)))
            except _Unmergeable as reason:
                return str(reason)
            staged = txn.stage_bytes([text], mode)
            digest, size = staged.digest, staged.size
        if digest != kept.current.blake3 or (mode ^ kept.current.mode) & _EXECUTABLE:
            number = txn.state.next_number(kept.name, kept)
            txn.emit(
                FileChanged(kept.name, Version(number, digest, size, mode, txn.now, note=note))
            )
            self.merged.append(label(kept, kept.current))
        return None

    def _text_file(self, take: Version) -> str:
        if take.size > _MAX_TEXT_BYTES:
            raise _Unmergeable(f"it is larger than {_MAX_TEXT_BYTES >> 20} MiB")
        if (chunks := self._content(take.blake3)) is None:
            raise _Unmergeable("a version that the merge needs was purged or never pushed")
        if b"\0" in (text := b"".join(map(bytes, chunks))):
            raise _Unmergeable("it is not text")
        return self._txn.staging.copy_stream([text], [0o400]).copies[0]

    def _has(self, take: Version) -> bool:
        return self._content(take.blake3) is not None


def _merge_text(ours: str, base: str, theirs: str) -> bytes:
    command = ["git", "merge-file", "--stdout", "--quiet", ours, base, theirs]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | _GIT_ALONE)
    except FileNotFoundError:
        raise _Unmergeable("git, which merges text, is not installed") from None
    if 0 < done.returncode <= _GIT_MOST_CONFLICTS:
        raise _Unmergeable("both sides changed the same lines")
    if done.returncode:
        raise _Unmergeable(f"git merge-file failed with code {done.returncode}")
    return done.stdout
