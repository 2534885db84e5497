"""Commands, other tools, damage and crashes in any order, held against a simple model.

MACHINE_EXAMPLES=1000 runs it for longer, and with a fresh seed.
"""

import os
import re
import shutil

import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from cas.store import history, manifest
from tests.by_hand import digest

from .commands import Commands
from .mishaps import Mishaps
from .running import run_machine
from .world import LOG, MANIFEST, PLAN, crashes, picks, slots


class Machine(Commands, Mishaps):
    """Adds the steps that join a mishap to a command, and what must hold after every step."""

    def teardown(self):
        try:
            self.repair(None)
        finally:
            shutil.rmtree(self.top)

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
        for name in set(whole.__struct_fields__) - {"pages"}:
            ours, theirs = getattr(cached, name), getattr(whole, name)
            plain = ours if name == "summary" else dict(ours)
            assert msgspec.to_builtins(plain, enc_hook=list) == msgspec.to_builtins(theirs), name
        written = self.read(MANIFEST) or b""
        if (
            whole.summary.mark
            and manifest.own_head(written, whole, root) == whole.summary.mark.head
        ):
            assert written == b"".join(manifest.render(whole, root))


def test_any_order_of_events_keeps_the_guarantee(monkeypatch, no_syncs):
    monkeypatch.setattr(history, "_REPLAY_BYTES", 1500)
    run_machine(Machine, examples=70, steps=25)
