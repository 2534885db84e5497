"""What each copy of a project has promised, and the checks that it has kept its word.

The promises come from the bytes that the workload wrote and from what commands reported. They are
held against the files on the disk, as `PlainReader` decodes them, and against `get` and `verify`.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import cas
from tests.by_hand import JOURNALS, STORE, VAULT, digest
from tests.internals import private_files_of, state_of, write_nothing

from .plain_reader import PlainReader
from .scenarios import LOG

WORK, PRIVATE = "work", ".env"
_LATEST_STATES_KEPT = 4


@dataclass
class Shared:
    """What holds for all copies of one project."""

    reader: PlainReader = field(default_factory=PlainReader)
    purged: set = field(default_factory=set)  # Digests whose purge was asked for.
    redacted: set = field(default_factory=set)  # Secrets whose redaction was asked for.
    thinned: set = field(default_factory=set)
    private: set = field(default_factory=set)
    batches: list = field(default_factory=list)
    pushed: set = field(default_factory=set)
    pushed_lines: set = field(default_factory=set)

    def still_wanted(self, digests):
        def has_leaked(hashed):
            content = self.reader.contents.get(hashed, b"")
            return any(secret.encode() in content for secret in self.redacted)

        return {hashed for hashed in digests - self.purged if not has_leaked(hashed)}


class Ledger:
    """One copy of the project, with a data folder of its own, as on a machine of its own."""

    def __init__(self, top, shared):
        self.top, self.root, self.shared = Path(top), Path(top, "project"), shared
        self.promised = set()  # Digests.
        self.versions = set()  # Each (name, number, digest).
        self.lines = set()  # The marks of the log entries that were reported.
        self.written = {}  # The digests of other programs' bytes by path, until they are stored.
        self.displaced = set()  # Those that a command has taken from their path.
        self.trees = {}  # The working files just after some steps.
        self.tree_owed = None  # What a repair of the lost folder must bring back.
        self.is_damaged = self.is_lost = self.is_cloning = False
        self.is_sheltered = False  # Until a write has ended with no error, the shelter may lag.
        # These last from the start of a command that may do so until a writer has finished.
        self.may_rename = self.may_renumber = False

    def open(self):
        """A new handle each time, since each command would be a new process."""
        os.environ["RALPH_CAS_HOME"] = f"{self.top}/data"
        return cas.Project(self.root, warn=lambda text: None, lock_timeout_s=5)

    def state(self):
        return state_of(self.root, cached=True)

    def private_files(self):
        self.open()
        return private_files_of(self.root)

    def journal(self):
        return _read(self.root / JOURNALS[0]) or b""

    def has_unfinished_work(self):
        return any(self.root.glob(f"{VAULT}/pending-*"))

    def tree(self):
        """The tracked and private files, and each slot's current one."""
        takes = (path for path in self.root.glob("assets/**/*") if not path.suffixes[1:])
        paths = (self.root / PRIVATE, *(self.root / WORK).rglob("*"), *takes)
        return {str(path): digest(path.read_bytes()) for path in paths if path.is_file()}

    def withheld(self):
        return set(json.loads(_read(self.root / VAULT / "local.json") or "{}").get("withheld", ()))

    def promise(self, name, number, hashed):
        rivals = {each[2] for each in self.versions if each[:2] == (name, number)} - {hashed}
        assert self.may_rename or not rivals, f"{name}@v{number} was used twice"
        self.versions.add((name, number, hashed))
        self.promised.add(hashed)

    def check(self, *, has_settled=False):
        """Nothing is lost, even before any recovery.

        Once a writer `has_settled` the store, all that its history shows is promised too.
        """
        if self.is_cloning:
            return
        readable = self._readable()
        if self.is_lost:
            self._assert_none(self.promised - readable - self._in_shelter(), "left the shelter")
            return
        state = self.state()
        series = [*state.slots.values(), *state.files.values(), *self.private_files().values()]
        takes = [(each.name, take) for each in series for take in each.versions]
        named = {take.blake3 for _, take in takes if not take.purged} | set(state.rescued)
        if missing := (self.promised | self.displaced) & named - readable:
            self._excuse_thinned(state, missing)
        self._check_content(state, named & readable)
        versions = {(name, take.version, take.blake3) for name, take in takes}
        self._check_versions(versions, state)
        for batch in self.shared.batches:
            assert len({each in named for each in batch - self.shared.purged}) <= 1, "half a batch"
        if not self.is_damaged:
            self._check_lines()
        if has_settled:
            self.promised |= named & readable
            self.versions, self.displaced = versions, set()
            self.may_rename = self.may_renumber = False
            self.is_sheltered = True

    def check_through_the_product(self, chance, count):
        """`verify` has nothing worse than unfinished work, and `get` reads `count` promises."""
        if self.is_cloning or self.is_lost:
            return
        project = self.open()
        if not self.is_damaged:
            problems = project.verify().problems
            assert {each.kind for each in problems} <= {"unfinished"}, problems
        wanted = self.shared.still_wanted(self.promised)
        refs = {hashed: hashed for hashed in wanted}
        if not self.may_rename:
            refs |= {each[2]: "{}@v{}".format(*each) for each in sorted(self.versions)}
        for hashed in chance.sample(sorted(wanted), min(count, len(wanted))):
            assert digest(project.get(refs[hashed])) == hashed, f"{refs[hashed]} has other bytes"

    def recover(self):
        """The next writer is enough, unless something was damaged on purpose."""
        project = self.open()
        if self.is_damaged or self.is_lost:
            self.note_repair([str(each) for each in project.repair().remaining])
        else:
            write_nothing(project)
        problems = project.verify().problems
        assert problems == [], problems
        self.check(has_settled=True)

    def note_repair(self, remaining):
        assert remaining == [], remaining
        assert self.tree_owed in (None, self.tree_owed and self.tree()), "files did not come back"
        self.is_damaged = self.is_lost = False
        self.tree_owed = None

    def check_secret_is_gone(self, secret):
        stored = self._readable() | (self._in_shelter() if self.is_sheltered else set())
        contents = map(self.shared.reader.contents.get, stored)
        texts = (_read(self.root / path) or b"" for path in (*JOURNALS, LOG))
        assert not any(secret.encode() in each for each in (*contents, *texts)), "it is still there"

    def _readable(self):
        folders = [self.root / VAULT, *self.top.glob("data/projects/*/private/files")]
        folders += [self.root / STORE] if self.is_damaged else []
        return self.shared.reader.digests_in(*map(str, folders))

    def _in_shelter(self):
        return self.shared.reader.digests_in(*map(str, self.top.glob("data/projects/*/vault")))

    def _excuse_thinned(self, state, missing):
        """Only a recorded thinning may take content, and neither a first state nor a recent one."""
        lines = (line for line in self.journal().splitlines() if b'"type":"thin"' in line)
        recorded = b"".join(lines)
        kept = {take.blake3 for slot in state.slots.values() for take in slot.versions}
        for tracked in state.files.values():
            states = [take.blake3 for take in tracked.versions]
            kept.update(states[:1], states[-_LATEST_STATES_KEPT:])
        thinned = {hashed for hashed in missing - kept if hashed.encode() in recorded}
        self.shared.thinned |= thinned
        self.promised -= thinned
        self.displaced -= thinned

    def _check_content(self, state, stored):
        for path, hashed in list(self.written.items()):
            if (data := _read(path)) is None or digest(data) != hashed:
                self.displaced.add(self.written.pop(path))
        self._assert_none(self.promised - stored, "was reported, and cannot be read")
        self._assert_none(self.displaced - stored, "was replaced, and not stored")

    def _check_versions(self, now, state):
        gone = self.versions - now
        if self.may_renumber:
            return
        if self.may_rename:
            in_slots = {each[1:] for each in now if each[0] in state.slots}
            gone = {each for each in gone if each[1:] not in in_slots}
        assert not gone, f"these versions have changed or gone: {gone}"

    def _check_lines(self):
        counts = Counter()
        for line in (_read(self.root / LOG) or b"").splitlines():
            with suppress(ValueError):
                counts[json.loads(line)["text"][:16]] += 1
        assert max(counts.values(), default=0) <= 1, f"an entry is there twice: {counts}"
        gone = self.lines - counts.keys()
        if gone and self.has_unfinished_work():  # A redaction or a join writes the log again.
            held = [self.journal(), *map(self.shared.reader.contents.get, self._readable())]
            gone = {mark for mark in gone if not any(mark.encode() in each for each in held)}
        assert not gone, f"entries are gone: {gone}"

    def _assert_none(self, digests, what):
        lost = self.shared.still_wanted(digests)
        starts = {each: self.shared.reader.contents.get(each, b"")[:40] for each in lost}
        assert not lost, f"content {what}: {starts}"


def _read(path):
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return None
