"""Commands, other tools, damage and crashes in any order, held against a simple model.

MACHINE_EXAMPLES=1000 runs it for longer, and with a fresh seed.
"""

import itertools
import json
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from blake3 import blake3
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import cas
from cas.model import manifest
from cas.store import disk, history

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


def digest(content):
    return blake3(content).hexdigest()


def choose(options, pick):
    options = sorted(options)
    return options[pick % len(options)] if options else None


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.serial = itertools.count()
        self.slots = {name: model.Slot(name) for name in ("a", "deep/b")}
        self.plan, self.log = model.Tracked(), model.Log()
        self.kept = set()  # Bytes that the store has replaced.
        self.interrupted = False
        self.manifest_spoiled = False
        self.spoiled = None  # One file of the store, and what it held.
        (self.top / "project").mkdir()
        self.open(self.top / "project")

    def teardown(self):
        try:
            self.repair(None)
        finally:
            shutil.rmtree(self.top)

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

    @initialize(takes=st.integers(0, 3))
    def start(self, takes):
        self.project.track("notes/")
        self.project.track("logs/", log=True)
        for content in (b"same", None, b"same")[:takes]:
            self.put("a", content, ".png", False, None)
            self.append(None)

    @rule(name=slots, pick=picks, how=st.sampled_from(["in place", "rename"]), put=st.booleans())
    def edit_and_replace_the_current_name(self, name, pick, how, put):
        if (slot := self.slots[name]).takes and not (self.spoiled or self.interrupted):
            if how == "rename":
                (self.root / slot.path).unlink(missing_ok=True)
            self.write(slot.path, edit := self.fresh())
            self.put(name, None, ".png", False, None) if put else self.promote(name, pick, None)
            assert edit in [take.content for take in slot.takes.values()]

    @rule(name=slots, pick=picks, step=st.integers(1, 45), put=st.booleans())
    def crash_and_go_on(self, name, pick, step, put):
        """The next command leaves the slot whole, wherever the last one stopped."""
        if self.is_calm(slot := self.slots[name]):
            self.put(name, None, ".png", False, step) if put else self.promote(name, pick, step)
            self.append(None)
            assert self.is_calm(slot)

    @rule(name=slots, content=contents, ext=exts, force=st.booleans(), crash=crashes)
    def put(self, name, content, ext, force, crash):
        slot, content = self.slots[name], self.fresh(content)
        expected, calm = deepcopy(slot), self.is_calm(slot)
        ext = ext if slot.takes else ".png"  # Beside Ralphy's file, another would be a second slot.
        expected.put(content, ext, force)
        found = self.read(slot.path) if slot.takes else None
        highest = max(slot.takes, default=0)
        was_interrupted = self.interrupted
        for (stored,) in self.command(
            lambda: self.project.put(content, name, ext=ext, force_overwrite=force),
            crash,
            [content],
        ):
            assert stored.version == slot.current > highest
            assert self.read(stored.file) == slot.takes[stored.version].content == content
            assert slot == expected or not calm
            if found is not None and not was_interrupted:
                assert found in [take.content for take in slot.takes.values()]
            self.manifest_spoiled = False

    @rule(name=slots, pick=picks, crash=crashes)
    def promote(self, name, pick, crash):
        slot = self.slots[name]
        if number := choose(slot.live, pick):
            expected, calm = deepcopy(slot), self.is_calm(slot)
            expected.promote(number)
            for stored in self.command(lambda: self.project.promote(name, number), crash):
                assert stored.version == slot.current == number
                assert self.read(stored.file) == slot.takes[number].content
                assert slot == expected or not calm
                self.manifest_spoiled = False

    @rule(name=slots, pick=picks, tag=st.sampled_from(["best", "draft"]))
    def tag(self, name, pick, tag):
        if number := choose(self.slots[name].live, pick):
            self.command(lambda: self.project.tag(f"{name}@v{number}", tag))
            assert self.project.get(f"{name}@{tag}") == self.slots[name].takes[number].content
            self.manifest_spoiled = False

    @rule(name=slots, pick=picks, crash=crashes)
    def purge(self, name, pick, crash):
        slot = self.slots[name]
        if self.interrupted or not (number := choose(slot.live, pick)):
            return
        ref, take = f"{name}@v{number}", slot.takes[number]
        if number == slot.current or number in slot.tags.values():
            with pytest.raises(cas.Rejected):
                self.project.purge([ref], yes=True)
            return
        expected = deepcopy(self.slots)
        expected[name].takes[number] = replace(take, purged=True)
        done = self.command(lambda: self.project.purge([ref], yes=True), crash, (), [take.content])
        if slot.takes[number].purged:
            self.kept.discard(take.content)
            if self.interrupted:
                self.command(self.project.snapshot, purging=[take.content])
            self.manifest_spoiled = False
        if done:
            assert self.slots == expected
            stays = done[0].items[0].stays_for
            assert stays or not list(self.root.glob(f".ralph-cas/**/{digest(take.content)[2:]}"))

    @rule(pick=picks)
    def purge_an_earlier_plan(self, pick):
        earlier = set(self.plan.live) - {max(self.plan.takes, default=0)}
        if (number := choose(earlier, pick)) and not self.interrupted:
            content = self.plan.takes[number]
            self.command(lambda: self.project.purge([f"{PLAN}@v{number}"], yes=True))
            assert self.plan.takes[number] is None
            self.kept.discard(content)
            self.manifest_spoiled = False

    @rule()
    def accept_the_log(self):
        if self.log.sealed and not self.interrupted:
            self.kept.add(self.log.sealed)
            self.log = model.Log()
            self.command(lambda: self.project.accept(self.root / LOG, "another branch"))
            self.log.see(self.read(LOG))
            self.manifest_spoiled = False

    @rule(vault=st.booleans(), how=st.sampled_from(["cut", "edit", "delete"]), pick=picks)
    def damage_a_journal_and_go_on(self, vault, how, pick):
        if self.interrupted:
            return
        path = f".ralph-cas/{'vault/' * vault}journal.jsonl"
        at = len(sound := self.read(path)) * pick // 12
        self.write(path, sound[:at] + (b"\0" + sound[at + 1 :]) * (how == "edit"))
        if how == "delete":
            (self.root / path).unlink()
        assert path in [problem.path for problem in self.project.verify().problems]
        self.everything_reads_back()
        self.snapshot(None)

    @rule(crash=crashes)
    def keep_only_the_vault(self, crash):
        if self.spoiled or self.interrupted:
            return
        (self.root / ".ralph-cas/vault").rename(self.top / "vault")
        shutil.rmtree(self.root)
        os.renames(self.top / "vault", self.root / ".ralph-cas/vault")
        self.repair(crash)
        self.repair(None)
        assert self.read(PLAN) == self.plan.current

    @rule(crash=crashes)
    def repair(self, crash):
        was_interrupted = self.interrupted
        for done in self.command(self.project.repair, crash):
            assert done.ok, done.remaining
            self.manifest_spoiled, self.spoiled = False, None
            for slot in self.slots.values():
                assert all(self.read(path) == held for path, held in slot.names().items())
            content = self.read(LOG) or b""
            assert self.log.is_intact(content) or was_interrupted
            lines = content.splitlines(keepends=True)
            assert [line for line in lines if line in self.log.reported] == self.log.reported
            self.learn_log()
            files, head = self.working_files(), self.project.verify().head
            again = self.project.repair()
            assert (again.ok, again.mended, again.rescued) == (True, [], [])
            assert (self.working_files(), self.project.verify().head) == (files, head)

    @rule(crash=crashes)
    def snapshot(self, crash):
        before, expected = self.working_files(), deepcopy(self.plan)
        expected.see(self.read(PLAN))
        was_interrupted = self.interrupted
        if self.command(self.project.snapshot, crash):
            self.manifest_spoiled = False
            assert self.plan == expected
            if not was_interrupted:
                self.log.see(before.get(LOG))
                current = [PLAN, LOG, *(s.path for s in self.slots.values() if s.takes)]
                assert all(self.read(path) == before[path] for path in current if path in before)
                self.kept.update(held for path, held in before.items() if path != LOG)

    @rule(pick=picks, crash=crashes)
    def restore(self, pick, crash):
        number = choose(self.plan.live, pick)
        if number and self.command(lambda: self.project.restore(PLAN, at=number), crash):
            assert self.read(PLAN) == self.plan.takes[number] == self.plan.current
            self.manifest_spoiled = False

    @rule(name=slots)
    def restore_a_slot(self, name):
        if (slot := self.slots[name]).takes:
            self.command(lambda: self.project.restore(slot.path if not self.interrupted else name))
            assert all(self.read(path) == held for path, held in slot.names().items())
            self.manifest_spoiled = False

    @rule(crash=crashes)
    def append(self, crash):
        text, before = self.fresh().decode(), self.read(LOG)
        was_interrupted = self.interrupted
        if self.command(lambda: self.project.log("user-prompt", {"text": text}), crash):
            line = self.read(LOG).splitlines(keepends=True)[-1]
            assert json.loads(line)["text"] == text
            self.log.reported.append(line)
            if was_interrupted or not self.log.is_intact(before):
                self.learn_log()
            else:
                assert self.read(LOG).startswith(before or b"")
                self.log.see(self.read(LOG))

    @rule(torn=st.booleans())
    def append_as_another_program(self, torn):
        line = b'{"text":"%b"}\n' % self.fresh()
        self.write(LOG, line[:-3] if torn else line, "ab")

    @rule(how=st.sampled_from(["edit", "swap", "cut", "tear", "drop", "delete"]), pick=picks)
    def damage_the_log(self, how, pick):
        if not (lines := (self.read(LOG) or b"").splitlines(keepends=True)):
            return
        at = -pick % len(lines)
        before, line, after = lines[:at], lines[at], lines[at + 1 :]
        if how == "delete":
            (self.root / LOG).unlink()
            return
        changed = {
            "cut": before,
            "tear": [*before, line[: -1 - pick]],
            "edit": [*before, line.replace(b"take", b"fake"), *after],
            "swap": [*before, *after, line],
            "drop": [*before, *after],
        }
        self.write(LOG, b"".join(changed[how]))

    @rule(content=contents, delete=st.booleans())
    def edit_the_plan(self, content, delete):
        if delete:
            (self.root / PLAN).unlink(missing_ok=True)
        else:
            self.write(PLAN, self.fresh(content))

    @rule(how=st.sampled_from(["in place", "rename", "delete"]), pick=picks, content=contents)
    def damage_a_name(self, how, pick, content):
        names = [path for slot in self.slots.values() for path in slot.names()]
        if path := choose(names, pick):
            if how != "in place":
                (self.root / path).unlink(missing_ok=True)
            if how != "delete" and not (how == "in place" and self.spoiled):
                self.write(path, self.fresh(content))

    @rule(name=slots, content=contents, force=st.booleans())
    def generate_as_ralphy(self, name, content, force):
        if self.spoiled:
            return
        slot = self.slots[name]
        path = self.root / (slot.path if slot.takes else f"assets/{name}.png")
        if path.exists() and not force:
            archives = path.parent.glob(f"{path.stem}.v*{path.suffix}")
            highest = max((int(re.findall(r"\.v(\d+)", p.name)[0]) for p in archives), default=0)
            path.rename(path.with_suffix(f".v{highest + 1}{path.suffix}"))
        self.write(path, self.fresh(content))
        if self.manifest_spoiled:
            return
        document = json.loads(self.read(MANIFEST) or '{"slots": {}}')
        document["slots"][name] = {"kind": "image", "path": str(path), "model": f"m{force}"}
        self.write(MANIFEST, json.dumps(document, indent=2).encode())

    @rule(delete=st.booleans())
    def damage_the_manifest(self, delete):
        if any(slot.takes for slot in self.slots.values()) and not self.interrupted:
            self.manifest_spoiled = True
            self.write(MANIFEST, NOT_JSON)
            if delete:
                (self.root / MANIFEST).unlink()

    @rule(pick=picks, delete=st.booleans())
    def damage_a_vault_copy(self, pick, delete):
        """Only while the object is sound, since the guarantee covers one fault at a time."""
        if self.spoiled or not all(map(self.is_calm, self.slots.values())):
            return
        held = {content for slot in self.slots.values() for content in slot.names().values()}
        if (content := choose(held, pick)) is not None:
            name = digest(content)
            if self.read(f".ralph-cas/objects/{name[:2]}/{name[2:]}") == content:
                self.spoiled = f".ralph-cas/vault/objects/{name[:2]}/{name[2:]}", content
                self.write(self.spoiled[0], b"rot")
                if delete:
                    (self.root / self.spoiled[0]).unlink()

    @rule(copy=st.booleans())
    def move(self, copy):
        target = self.top / f"moved-{next(self.serial)}"
        (shutil.copytree if copy else os.rename)(self.root, target)
        self.open(target)

    @invariant()
    def everything_reads_back(self):
        for name, slot in self.slots.items():
            for number in slot.live:
                assert self.project.get(f"{name}@v{number}") == slot.takes[number].content
        for number, content in self.plan.live.items():
            assert self.project.get(f"{PLAN}@v{number}") == content
        for content in self.kept:
            assert self.project.get(digest(content)) == content

    @invariant()
    def verify_agrees(self):
        verdict = self.project.verify()
        kinds = {problem.kind for problem in verdict.problems}
        assert "lost" not in kinds, verdict.problems
        if self.interrupted:
            return
        assert not kinds & {"unfinished", "journal"}, verdict.problems
        assert ("manifest" in kinds) == self.manifest_spoiled, verdict.problems
        at_fault = {problem.path for problem in verdict.problems}
        assert (LOG in at_fault) != self.log.is_intact(self.read(LOG)), verdict.problems
        assert verdict.ok == (not any(self.faults())), (verdict.problems, list(self.faults()))

    def faults(self):
        files = self.working_files()
        yield self.manifest_spoiled or not self.log.is_intact(files.get(LOG))
        for slot in self.slots.values():
            names = slot.names()
            for path, content in names.items():
                if files.get(path) != content:
                    stem, ext = os.path.splitext(path)
                    moved_to = re.compile(rf"{stem}\.v\d+{ext}").fullmatch
                    moved = any(
                        moved_to(p) and p not in names and files[p] == content for p in files
                    )
                    yield not (path == slot.path and path in files and moved) and path
            for name in {digest(slot.takes[number].content) for number in slot.live}:
                for folder in ("objects", "vault/objects"):
                    held = self.read(path := f".ralph-cas/{folder}/{name[:2]}/{name[2:]}")
                    yield (held is None or digest(held) != name) and path

    @invariant()
    def shortcuts_give_what_the_long_way_does(self):
        root = str(self.root)
        cached, whole = history.load(root).state, history.load_whole(root).state
        for name in whole.__struct_fields__:
            ours, theirs = getattr(cached, name), getattr(whole, name)
            plain = ours if name == "summary" else dict(ours)
            assert msgspec.to_builtins(plain) == msgspec.to_builtins(theirs), name
        written = self.read(MANIFEST) or b""
        if (
            whole.summary.mark
            and manifest.own_head(written, whole, root) == whole.summary.mark.head
        ):
            assert written == b"".join(manifest.render(whole, root))


def test_any_order_of_events_keeps_the_guarantee(monkeypatch):
    # No power is lost here, so syncs would only cost time.
    monkeypatch.setattr(disk, "sync", lambda path: None)
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)
    monkeypatch.setattr(history, "_REPLAY_BYTES", 1500)
    longer = int(os.environ.get("MACHINE_EXAMPLES", 0))
    run_state_machine_as_test(
        Machine,
        settings=settings(
            max_examples=longer or 70,
            stateful_step_count=25,
            derandomize=not longer,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
