"""Two copies rename, remove, redact and undo in any order, and meet through a folder.

Every take has bytes, a price and tags of its own, so it can be recognised wherever it ends up.
"""

import itertools
import json
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import cas
from tests.by_hand import digest
from tests.remote.places import FolderPlace, assert_alike, assert_sound, say, state_of
from tests.remote.test_redact import in_copy, in_remote

from .running import run_machine
from .world import Crash, choose, dying_at, picks

CALL = {"provider": "fal", "endpoint": "flux", "kind": "image", "status": "ok"}

sides = st.integers(0, 1)
names = st.sampled_from(["a", "b", "c", "deep/a"])
extensions = st.sampled_from([".png", ".png", ".jpg"])
crashes = st.one_of(st.none(), st.integers(1, 40))
hiding_places = st.sampled_from([None, None, "note", "prompt", "bytes"])


@dataclass
class Copy:
    project: cas.Project
    slots: dict = field(default_factory=dict)  # The name of each take's slot, by the take's bytes.
    tags: dict = field(default_factory=dict)  # The bytes of each tag's take.
    leaks: set = field(default_factory=set)  # Each use of a secret that has reached this copy.
    heads: list = field(default_factory=list)  # Those that it must still verify against.

    def learn_from(self, other):
        self.slots = other.slots | self.slots
        self.tags |= other.tags
        self.leaks |= other.leaks


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.folder = FolderPlace(self.top / "remote")
        (self.top / "one").mkdir()
        self.copies = [
            Copy(cas.Project(self.top / name, warn=lambda text: None)) for name in ("one", "two")
        ]
        self.remote = Copy(None)
        self.serial = itertools.count(1)
        self.contents, self.prices = {}, {}
        self.secret = self.new_secret()
        self.redacted = {}  # For each secret, the uses of it that its redaction could see.

    def new_secret(self):
        return f"made-up-{next(self.serial):04}-Lm9v"

    def leak(self, copy):
        copy.leaks.add((self.secret, next(self.serial)))
        return self.secret

    def takes(self, copy):
        """Each slot and take of a copy, with the take's bytes."""
        slots = state_of(copy.project).slots.values()
        return [(s, take, self.contents[take.blake3]) for s in slots for take in s.versions]

    def some_slot(self, copy, pick):
        return choose(set(copy.slots.values()), pick)

    def some_take(self, copy, pick):
        live = ((f"{s.name}@v{t.version}", c) for s, t, c in self.takes(copy) if not t.purged)
        return choose(live, pick)

    def is_condemned(self, content):
        return any(secret.encode() in content for secret in self.redacted)

    def survives(self, copy, work, crash):
        """Whether the command ran to its end. If it did not, the copy is repaired."""
        try:
            with dying_at(crash):
                work()
        except Crash:
            copy.project.repair()
            return False
        return True

    def learn_names(self, copy):
        """For commands that choose names by themselves. No take may be lost on the way."""
        now = {content: slot.name for slot, _, content in self.takes(copy)}
        assert now.keys() == copy.slots.keys()
        copy.slots = now

    def follow_removed(self, copy, name):
        """A removed slot gives up its name to a slot that is renamed."""
        for slot, _, content in self.takes(copy):
            if copy.slots[content] == name and slot.removed and slot.name != name:
                assert slot.name.startswith(f"{name}-removed")
                copy.slots[content] = slot.name

    def check(self, copy):
        project, takes = copy.project, self.takes(copy)
        assert_sound(project)
        for head in {*copy.heads[:1], *copy.heads[-2:]}:
            assert project.verify(against=head, quick=True).ok
        copy.heads.append(state_of(project).summary.head)
        assert {content: slot.name for slot, _, content in takes} == copy.slots
        for slot, take, content in takes:
            if take.purged:
                assert self.is_condemned(content)
                continue
            ref = f"{slot.name}@v{take.version}"
            assert project.get(ref) == content
            assert [each.cost_usd for each in project.show(ref).entries] == [self.prices[content]]
            if take == slot.current and not slot.removed:
                assert (project.root / slot.path).read_bytes() == content
        for tag, content in copy.tags.items():
            if not self.is_condemned(content):
                assert project.get(f"{copy.slots[content]}@{tag}") == content
        owed = Counter()
        for content, name in copy.slots.items():
            owed[name] += self.prices[content]
        assert {each.key: each.total_usd for each in project.cost(by="slot").groups} == owed
        named = {path for slot, _, _ in takes for path, _ in slot.names()}
        files = (path for path in project.root.glob("assets/**/*") if path.is_file())
        assert {str(path.relative_to(project.root)) for path in files} == named

    @initialize()
    def start(self):
        one, two = self.copies
        for name, place in (("a", None), ("a", "note"), ("b", None), ("deep/b", None)):
            self.add_take(one, name, place)
        one.project.remote_add("origin", self.folder.url)
        self.send(one)
        two.project.clone(self.folder.url)
        two.learn_from(self.remote)
        for copy in self.copies:
            copy.heads.append(state_of(copy.project).summary.head)
        two.project.rm("b")  # So that even a short run has something to restore.

    def add_take(self, copy, name, place, ext=".png", *, has_hash=True):
        price = next(self.serial)
        texts = {each: f"{each} {price}" for each in ("note", "prompt", "bytes")}
        if place:
            texts[place] += f" with {self.leak(copy)}"
        content = texts["bytes"].encode().ljust(50 + price)  # A size of its own, too.
        self.contents[digest(content)], self.prices[content] = content, price
        call = CALL | {"input": {"prompt": texts["prompt"]}, "cost_usd": price}
        [put] = copy.project.put(
            content, name, ext=ext, note=texts["note"], log=call if has_hash else None
        )
        if not has_hash:  # As Ralphy logs it.
            output = {"local": put.file, "bytes": len(content)}
            entry = call | {
                "timestamp": datetime.now(UTC).isoformat(),
                "slot": name,
                "output": output,
            }
            with (copy.project.root / "logs/generations.jsonl").open("a") as log:
                print(json.dumps(entry), file=log)
            copy.project.snapshot()
        copy.slots[content] = name

    @rule(side=sides, name=names, place=hiding_places, ext=extensions, has_hash=st.booleans())
    def put(self, side, name, place, ext, has_hash):
        self.add_take(copy := self.copies[side], name, place, ext, has_hash=has_hash)
        self.check(copy)

    @rule(side=sides)
    def paste_the_secret_into_a_prompt(self, side):
        copy = self.copies[side]
        say(copy.project, f"call it with {self.leak(copy)}")
        self.check(copy)

    @rule(side=sides, pick=picks)
    def promote(self, side, pick):
        ref, content = self.some_take(copy := self.copies[side], pick)
        copy.project.promote(ref)
        assert copy.project.get(copy.slots[content]) == content
        self.check(copy)

    @rule(side=sides, pick=picks)
    def tag(self, side, pick):
        ref, content = self.some_take(copy := self.copies[side], pick)
        copy.project.tag(ref, tag := f"tag-{next(self.serial)}")
        copy.tags[tag] = content
        self.check(copy)

    @rule(side=sides, pick=picks, new=names, crash=crashes)
    def mv(self, side, pick, new, crash):
        old = self.some_slot(copy := self.copies[side], pick)
        rival = state_of(copy.project).slots.get(new)
        try:
            has_ended = self.survives(copy, lambda: copy.project.mv(old, new), crash)
        except cas.Rejected:
            assert new == old or (rival and not rival.removed)
        else:
            if has_ended or old not in state_of(copy.project).slots:
                self.follow_removed(copy, new)
                copy.slots = {c: new if name == old else name for c, name in copy.slots.items()}
        self.check(copy)

    @rule(side=sides, is_by_hand=st.booleans())
    def mv_a_folder(self, side, is_by_hand):
        copy = self.copies[side]
        slots = state_of(copy.project).slots.values()
        if folders := sorted(
            {s.name.split("/")[0] for s in slots if "/" in s.name and not s.removed}
        ):
            old, new = folders[0], f"deep{next(self.serial)}"
            if is_by_hand:
                (copy.project.root / "assets" / old).rename(copy.project.root / "assets" / new)
            moved = {each.old: each.new for each in copy.project.mv(old, new)}
            assert moved and all(name.startswith(f"{new}/") for name in moved.values())
            copy.slots = {content: moved.get(name, name) for content, name in copy.slots.items()}
            self.check(copy)

    @rule(side=sides, pick=picks, crash=crashes)
    def rm(self, side, pick, crash):
        name = self.some_slot(copy := self.copies[side], pick)
        if not state_of(copy.project).slots[name].removed:
            if self.survives(copy, lambda: copy.project.rm(name), crash):
                assert name in [each.name for each in copy.project.ls(removed=True)]
            self.check(copy)

    @rule(side=sides, pick=picks)
    def restore(self, side, pick):
        copy = self.copies[side]
        slots = state_of(copy.project).slots.values()
        if name := choose((s.name for s in slots if s.removed and not s.current.purged), pick):
            copy.project.restore(name)
            assert name in [each.name for each in copy.project.ls()]
            self.check(copy)

    @rule(side=sides, crash=crashes)
    def redact(self, side, crash):
        copy, secret = self.copies[side], self.secret
        self.secret = self.new_secret()
        self.redacted[secret] = set(copy.leaks)
        self.replace_current(copy, secret)
        if not self.survives(copy, lambda: copy.project.redact(secret, yes=True), crash):
            self.check(copy)
            self.erase(copy, secret)
        assert in_copy(copy.project, secret) == []
        self.check(copy)

    def replace_current(self, copy, secret):
        """A redaction leaves a current take alone, so its owner makes another one first."""
        for slot, take, content in self.takes(copy):
            if take == slot.current and not slot.removed and secret.encode() in content:
                self.add_take(copy, slot.name, None)

    def erase(self, copy, secret):
        self.replace_current(copy, secret)
        assert copy.project.redact(secret, yes=True).left == []
        assert in_copy(copy.project, secret) == []

    @rule(side=sides)
    def undo(self, side):
        copy = self.copies[side]
        with suppress(cas.Rejected):
            copy.project.undo()
        self.learn_names(copy)
        self.check(copy)

    def send(self, copy):
        copy.project.push()
        self.remote.learn_from(copy)
        self.remote.slots = dict(copy.slots)

    def receive(self, copy):
        before = state_of(copy.project).summary.head
        for secret in [*self.redacted, None]:
            try:
                copy.project.pull(join=True)
                break
            except cas.Rejected as refusal:
                if not (secret and "work of this copy holds it too" in str(refusal)):
                    raise
                self.erase(copy, secret)
        ours, theirs = copy.slots, self.remote.slots
        copy.learn_from(self.remote)
        self.learn_names(copy)
        for slots in (ours, theirs):
            homes = {(name, copy.slots[content]) for content, name in slots.items()}
            assert len(homes) == len(set(slots.values())), "a slot's takes were parted"
        if not copy.project.verify(against=before, quick=True).ok:
            del copy.heads[1:]  # A join gives the commits that were not pushed new hashes.
        self.check(copy)

    @rule(side=sides)
    def pull(self, side):
        self.receive(self.copies[side])

    @rule(side=sides)
    def pull_and_push(self, side):
        self.receive(copy := self.copies[side])
        self.send(copy)

    @rule(side=sides)
    def meet(self, side):
        """Afterwards the copies are alike, and no secret that was redacted is anywhere."""
        first, second = self.copies[side], self.copies[1 - side]
        self.exchange(first, second)
        for secret, seen in self.redacted.items():
            if any(leak[0] == secret for leak in first.leaks - seen):
                self.erase(first, secret)
                self.exchange(first, second)
                seen |= first.leaks
            assert in_copy(first.project, secret) + in_copy(second.project, secret) == []
            assert in_remote(self.folder, secret) == []
        assert_alike(first.project, second.project)

    def exchange(self, first, second):
        for copy in (first, second):
            self.receive(copy)
            self.send(copy)
        self.receive(first)

    def teardown(self):
        shutil.rmtree(self.top)


def test_no_change_of_mind_loses_a_take_or_keeps_a_secret(no_syncs):
    run_machine(Machine, examples=24, steps=15)
