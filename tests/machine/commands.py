"""Each writing command, and what the model expects of it."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule

import cas
from tests.by_hand import digest

from . import model
from .world import LOG, PLAN, World, choose, contents, crashes, exts, picks, slots


class Commands(World):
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
            for stored in self.command(lambda: self.project.promote(f"{name}@=v{number}"), crash):
                assert stored.version == slot.current == number
                assert self.read(stored.file) == slot.takes[number].content
                assert slot == expected or not calm
                self.manifest_spoiled = False

    @rule(name=slots, pick=picks, tag=st.sampled_from(["best", "draft"]))
    def tag(self, name, pick, tag):
        if number := choose(self.slots[name].live, pick):
            self.command(lambda: self.project.tag(f"{name}@=v{number}", tag))
            assert self.project.get(f"{name}@{tag}") == self.slots[name].takes[number].content
            self.manifest_spoiled = False

    @rule(name=slots, pick=picks, crash=crashes)
    def purge(self, name, pick, crash):
        slot = self.slots[name]
        if self.interrupted or not (number := choose(slot.live, pick)):
            return
        ref, take = f"{name}@=v{number}", slot.takes[number]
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

    @rule(crash=crashes)
    def repair(self, crash):
        was_interrupted = self.interrupted
        for done in self.command(self.project.repair, crash):
            assert done.ok, done.remaining
            self.manifest_spoiled = self.spoiled = False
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
