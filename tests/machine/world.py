"""A real project beside its model, and the running of one command in both."""

import itertools
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine

import cas
from cas.store import disk, history
from tests.by_hand import digest

from . import model

LOG, PLAN, MANIFEST = "logs/user-prompts.jsonl", "notes/plan.md", "asset-manifest.json"
NOT_JSON = b"{ not json"
STEPS = "create open_to_append write truncate set_mode rename link remove make_folder sync"

slots = st.sampled_from(["a", "a", "deep/b"])
exts = st.sampled_from([".png", ".png", ".png", ".jpg"])
# None stands for bytes that have never been seen.
contents = st.sampled_from([None, None, None, b"same", b"other", b""])
picks = st.integers(0, 11)
crashes = st.one_of(st.none(), st.none(), st.integers(1, 45))


class Crash(BaseException):
    pass


@contextmanager
def dying_at(step):
    """From that step on the disk takes nothing more, as if the process were gone."""
    count = itertools.count(1)

    def guarded(real):
        def call(*arguments):
            if next(count) >= step:
                raise Crash
            return real(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in STEPS.split() if step else ():
            patch.setattr(disk, name, guarded(getattr(disk, name)))
        yield


def choose(options, pick):
    options = sorted(options)
    return options[pick % len(options)] if options else None


class World(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.serial = itertools.count()
        self.slots = {name: model.Slot(name) for name in ("a", "deep/b")}
        self.plan, self.log = model.Tracked(), model.Log()
        self.kept = set()  # Bytes that the store has replaced.
        self.interrupted = False
        self.manifest_spoiled = False
        self.spoiled = False  # Whether a copy in the vault is damaged.
        (self.top / "project").mkdir()
        self.open(self.top / "project")

    def open(self, root):
        self.root, self.project = root, cas.Project(root, warn=lambda message: None)

    def fresh(self, content=None):
        return b"take %d" % next(self.serial) if content is None else content

    def read(self, path):
        return (self.root / path).read_bytes() if (self.root / path).is_file() else None

    def write(self, path, content, mode="wb"):
        (target := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.chmod(0o644)
        with open(target, mode) as file:
            file.write(content)

    def working_files(self):
        paths = (str(p.relative_to(self.root)) for p in self.root.glob("[aln]*/**/*"))
        return {path: held for path in paths if (held := self.read(path)) is not None}

    def is_calm(self, slot):
        """Whether the slot's files are just those that the model calls for."""
        ours = {
            p: c for p, c in self.working_files().items() if p.startswith(f"assets/{slot.name}")
        }
        return not (self.interrupted or slot.vacant) and ours == slot.names()

    def command(self, work, crash=None, given=(), purging=()):
        """Run a writing command. Returns its result in a list, or nothing if it crashed."""
        before, was_interrupted = self.working_files(), self.interrupted
        try:
            with dying_at(crash):
                result = [work()]
            self.interrupted = False
        except Crash:
            result, self.interrupted = [], True
        after = self.working_files()
        for path, content in before.items():
            if path != LOG:
                self.kept |= {content}.difference([after.get(path)], purging)
            elif not after.get(path, b"").startswith(content):
                # An interrupted append may be finished before the file is stored.
                stored = history.load(str(self.root)).state.objects
                assert any(self.project.get(each).startswith(content) for each in stored)
        self.learn({*before.values(), *given})
        if was_interrupted or self.interrupted:
            self.learn_log()
            self.manifest_spoiled &= self.read(MANIFEST) in (None, NOT_JSON)
        return result

    def learn(self, possible):
        """Take in what was recorded. Nothing old may change, and nothing new be made up."""
        state = history.load_whole(str(self.root)).state
        known = [t.content for slot in self.slots.values() for t in slot.takes.values()]
        by_hash = {digest(c): c for c in (*possible, *known, *self.plan.live.values(), b"")}
        for name, stored in state.slots.items():
            slot, highest = self.slots[name], max(self.slots[name].takes, default=0)
            numbers = [take.version for take in stored.versions]
            assert numbers == sorted(set(numbers))
            assert [number for number in numbers if number <= highest] == list(slot.takes)
            for take in stored.versions:
                now = model.Take(
                    by_hash[take.blake3], take.ext, take.file, take.purged, take.demoted_from
                )
                old = slot.takes.get(take.version, now)
                assert (old.content, old.ext) == (now.content, now.ext)
                assert old.file in (None, now.file) and old.purged <= now.purged
                slot.takes[take.version] = now
            slot.promoted, slot.tags, slot.vacant = stored.promoted, stored.tags, stored.vacant
        if tracked := state.files.get(PLAN):
            for take in tracked.versions:
                content = None if take.purged else by_hash[take.blake3]
                assert self.plan.takes.setdefault(take.version, content) == content or take.purged
                self.plan.takes[take.version] = content
            self.plan.deleted = tracked.deleted

    def learn_log(self):
        """Only the journal can say whether a crash came before or after the commit."""
        sealed = b""
        for _, commit in history.read_commits(str(self.root)):
            for event in commit.events:
                if type(event).__name__ == "Sealed":
                    sealed = sealed[: event.offset] + event.text.encode()
                elif type(event).__name__ == "Accepted":
                    sealed = b""
        assert all(line in sealed for line in self.log.reported)
        self.log.sealed = sealed
