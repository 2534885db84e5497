"""What other tools and accidents do to a project between commands."""

import json
import os
import re
import shutil

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.by_hand import digest

from .world import LOG, MANIFEST, NOT_JSON, PLAN, World, choose, contents, picks, slots


class Mishaps(World):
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
                self.spoiled, path = True, f".ralph-cas/vault/objects/{name[:2]}/{name[2:]}"
                self.write(path, b"rot")
                if delete:
                    (self.root / path).unlink()

    @rule(copy=st.booleans())
    def move(self, copy):
        target = self.top / f"moved-{next(self.serial)}"
        (shutil.copytree if copy else os.rename)(self.root, target)
        self.open(target)
