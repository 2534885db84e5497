"""Two people share a project through a remote, and anything ordinary may happen to either copy.

There is no model of the store here. Two things must hold:

1. Following the advice of `verify` ends in a clean `verify`, a `push` that works, and a fresh
   clone that passes.
2. No version number ever names two contents, unless a join reported that it renumbered it.

MACHINE_EXAMPLES=1000 runs it for longer, with a fresh seed, and shrinks what it finds.
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.by_hand import damage_stored, digest, flipped, is_stored

from .advice import User
from .clone import Clone
from .running import run_machine

LOG, PLAN, BRIEF = "logs/user-prompts.jsonl", "notes/plan.md", "notes/brief.md"
MANIFEST = "asset-manifest.json"
JOURNALS = (".ralph-cas/journal.jsonl", ".ralph-cas/vault/journal.jsonl")
EXAMPLES, STEPS = 20, 12
LONG_LINE = 70_000  # More than a seal holds in the journal, so these bytes go to the vault.

# There are few names, so that the two people often reach for the same one.
people = st.sampled_from(["here", "there"])
slots = st.sampled_from(["s", "s", "intro/a"])
exts = st.sampled_from([".jpg", ".png"])
notes = st.sampled_from([PLAN, PLAN, BRIEF, "notes/part/one.md"])
places = st.sampled_from(
    [*["assets/intro"] * 3, "notes/part", "assets/s.png", PLAN, BRIEF, LOG, "logs"]
)
contents = st.sampled_from([None, None, None, b"same"])  # None stands for bytes never seen.
picks = st.one_of(st.integers(0, 2), st.integers(0, 11))
# Whether a hook takes a snapshot straight after another program's change.
hooks = st.sampled_from([True, True, False])
harms = st.sampled_from(["vault", "object", "name", "log", "manifest", "journal", "vault journal"])


def choose(options, pick):
    return options[pick % len(options)] if options else None


class TwoClones(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.serial = itertools.count()
        self.known_bytes = {}
        self.clones = {}
        self.numbers_by_remote = {}
        self.first, self.last_resort_first = "here", False
        self.share_a_project()

    def fresh(self, content=None):
        content = b"take %d\n" % next(self.serial) if content is None else content
        return self.known_bytes.setdefault(digest(content), content)

    def clone_the_remote(self, pusher, name):
        (remote,) = pusher.project.remotes()
        clone = Clone(self.top / name, self.known_bytes)
        clone.numbers = dict(self.numbers_by_remote.get(remote.url, {}))
        assert clone.run("clone", remote.url), clone.explain("the remote cannot be cloned")
        self.numbers_by_remote[remote.url] = dict(clone.numbers)
        verdict = clone.project.verify()
        assert verdict.ok, clone.explain(f"a fresh clone fails verify: {verdict.problems}")
        return clone

    @initialize(first=people, last_resort_first=st.booleans())
    def choose_habits(self, first, last_resort_first):
        """Who pushes first at the end, and which remedy the two prefer where there are several."""
        self.first, self.last_resort_first = first, last_resort_first

    def share_a_project(self):
        (self.top / "here").mkdir()
        here = self.clones["here"] = Clone(self.top / "here", self.known_bytes)
        here.write(BRIEF, self.fresh())
        here.project.track("notes/")
        here.project.track(BRIEF, required=True)
        here.project.track("logs/", log=True)
        here.project.put(self.fresh(), "intro/a", ext=".png")
        here.project.log("user-prompt", {"text": "begin"})
        for _ in range(2):
            here.project.put(self.fresh(), "s", ext=".png")
            here.write(PLAN, self.fresh(b"".join(self.fresh() for _ in range(5))))
            here.project.snapshot()
        here.project.remote_add("origin", self.top / "remote")
        here.run("push")
        self.clones["there"] = self.clone_the_remote(here, "there")

    def teardown(self):
        try:
            # After a failed step, a second failure would only hide the first.
            if sys.exception() is None:
                (second,) = self.clones.keys() - {self.first}
                self.find_the_way_back(self.first)
                self.find_the_way_back(second)
                self.pull(self.first, join=True)
                self.follow_the_advice(self.first)
        finally:
            shutil.rmtree(self.top)

    # The way back

    @rule(who=people)
    def follow_the_advice(self, who):
        clone = self.clones[who]
        User(clone, self.last_resort_first).get_a_clean_verify()
        # With no note left, verify has told the user that every working file is safe.
        stored = {*clone.numbers.values(), *(each.blake3 for each in clone.project.rescued())}
        for path in clone.working_files():
            assert digest(clone.read(path)) in stored, clone.explain(f"{path} is not stored")

    @rule(who=people)
    def find_the_way_back(self, who):
        User(self.clones[who], self.last_resort_first).push()
        self.follow_the_advice(who)
        self.clone_the_remote(self.clones[who], f"fresh-{next(self.serial)}")

    # Commands, any of which may be refused

    @rule(who=people, slot=slots, ext=exts, content=contents, force=st.booleans())
    def put(self, who, slot, ext, content, force):
        self.clones[who].run("put", self.fresh(content), slot, ext=ext, force_overwrite=force)

    @rule(who=people, verb=st.sampled_from(["purge", "tag", "untag", "go back"]), pick=picks)
    def use_a_version(self, who, verb, pick):
        self.use(self.clones[who], verb, pick)

    @rule(verb=st.sampled_from(["tag", "go back", "purge"]), who=people, pick=picks)
    def purge_what_the_other_uses(self, who, verb, pick):
        for name, clone in self.clones.items():
            self.use(clone, "purge" if name == who else verb, pick)

    def use(self, clone, verb, pick):
        live = [version for version in clone.versions() if not version.purged]
        if not (version := choose([each for each in live if not each.current] or live, pick)):
            return
        if verb == "purge":
            clone.run("purge", version.ref, yes=True)
        elif verb != "go back":
            clone.run("tag", version.ref, "best", delete=verb == "untag")
        elif version.name.startswith("notes/"):
            clone.run("restore", clone.root / version.name, at=version.version)
        else:
            clone.run("promote", version.name, version.version)

    @rule(who=people, verb=st.sampled_from(["push", "snapshot", "repair"]))
    def run(self, who, verb):
        self.clones[who].run(verb)

    @rule(who=people, join=st.booleans())
    def pull(self, who, join):
        self.clones[who].run("pull", join=join)

    @rule(who=people)
    def hand_over(self, who):
        (other,) = self.clones.keys() - {who}
        self.run(who, "push")
        self.pull(other, join=True)

    @rule(who=people, long=st.booleans(), by_hand=st.booleans())
    def append_to_the_log(self, who, long, by_hand):
        text = f"line {next(self.serial)}" + "." * LONG_LINE * long
        clone = self.clones[who]
        if by_hand:
            clone.write(LOG, self.fresh(b'{"text":"%b"}\n' % text.encode()), "ab")
            clone.run("snapshot")
        else:
            clone.run("log", "user-prompt", {"text": text})

    # Other programs

    def changed(self, clone, hook):
        if hook:
            clone.run("snapshot")

    @rule(who=people, path=notes, line=st.integers(0, 4), hook=hooks)
    def edit_a_note(self, who, path, line, hook):
        clone = self.clones[who]
        lines = (clone.read(path) or b"").splitlines(keepends=True)
        lines[line : line + 1] = [self.fresh()]
        clone.write(path, self.fresh(b"".join(lines)))
        self.changed(clone, hook)

    @rule(who=people, pick=picks, hook=hooks)
    def delete_a_file(self, who, pick, hook):
        clone = self.clones[who]
        clone.remove(choose([*clone.working_files(), LOG], pick))
        self.changed(clone, hook)


class Extensions(TwoClones):
    """Takes arrive under other extensions, so two files compete for one slot or one name."""

    @rule(who=people, slot=slots, ext=exts, content=contents, hook=hooks)
    def save_an_asset(self, who, slot, ext, content, hook):
        clone, path = self.clones[who], f"assets/{slot}{ext}"
        if clone.read(path) is not None:
            clone.remove(path)
        clone.write(path, self.fresh(content))
        self.changed(clone, hook)

    @initialize(who=people, slot=slots, ext=exts, both_put=st.booleans())
    def begin_with_a_take_each(self, **choices):
        self.both_make_a_take(**choices)

    @rule(who=people, slot=slots, ext=exts, both_put=st.booleans())
    def both_make_a_take(self, who, slot, ext, both_put):
        for name in self.clones:
            if both_put or name == who:
                self.put(name, slot, ext, None, force=False)
            else:
                self.save_an_asset(name, slot, ext, None, hook=True)

    @rule(who=people, pick=picks, hook=hooks)
    def change_an_extension(self, who, pick, hook):
        clone = self.clones[who]
        if path := choose(clone.working_files(), pick):
            old = clone.root / path
            new = old.with_suffix(".png" if old.suffix == ".jpg" else ".jpg")
            if not new.is_dir():
                old.replace(new)
            self.changed(clone, hook)


class FilesAndFolders(TwoClones):
    """A file takes the place of a folder, or a folder that of a file."""

    @initialize(who=people, path=places, hook=hooks, and_back=st.booleans())
    def begin_with_a_swap(self, **choices):
        self.swap_file_and_folder(**choices)

    @rule(who=people, path=places, hook=hooks, and_back=st.booleans())
    def swap_file_and_folder(self, who, path, hook, and_back):
        clone = self.clones[who]
        was_file = (clone.root / path).is_file()
        if (clone.root / path).exists():
            clone.moved_away[path] = clone.move_away(path)
        clone.write(f"{path}/one.md" if was_file else path, self.fresh())
        self.changed(clone, hook)
        if and_back:
            self.put_things_back(who, hook=False)

    @rule(who=people, hook=hooks)
    def put_things_back(self, who, hook):
        clone = self.clones[who]
        while clone.moved_away:
            path, kept = clone.moved_away.popitem()
            if (clone.root / path).parent.is_dir():
                clone.remove(path)
                kept.rename(clone.root / path)
        self.changed(clone, hook)


class Damage(TwoClones):
    """Two files are damaged at once, which is one more than the store promises to survive."""

    @rule(who=people, lose_the_old_lines=st.booleans(), long=st.booleans())
    def rewrite_and_accept_the_log(self, who, lose_the_old_lines, long):
        clone = self.clones[who]
        self.append_to_the_log(who, long, by_hand=True)
        old = clone.read(LOG) or b""
        clone.write(LOG, b'{"text":"rewritten %d"}\n' % next(self.serial))
        clone.run("accept", clone.root / LOG, "another branch")
        if lose_the_old_lines:
            for content in (old, *old.splitlines(keepends=True)):
                spoil(clone, content, "vault", delete=True)

    @rule(who=people, line=picks, at=st.integers(0, 99), apart=st.sampled_from([0, 0, 1]))
    def damage_both_journals(self, who, line, at, apart):
        for number, path in enumerate(JOURNALS):
            change_a_byte(self.clones[who], path, line + number * apart, at)

    @rule(who=people, line=picks, at=st.integers(0, 99))
    def work_on_after_damage_to_both_journals(self, who, line, at):
        """A number that the store has forgotten shows only when the next version takes it."""
        self.work(who)
        self.damage_both_journals(who, line, at, apart=0)
        self.follow_the_advice(who)
        self.work(who)

    @rule(who=people, lines=st.integers(1, 3), delete=st.booleans())
    def lose_the_end_of_both_journals(self, who, lines, delete):
        clone = self.clones[who]
        self.follow_the_advice(who)
        for path in JOURNALS:
            clone.write(path, b"".join(clone.read(path).splitlines(keepends=True)[:-lines]))
            if delete:
                clone.remove(path)
        # The manifest still lists the slots, but nothing here has a tracked file's last numbers.
        untraceable = {ref for ref in clone.numbers if ref.startswith("notes/")}
        for ref in untraceable - {version.ref for version in clone.versions()}:
            del clone.numbers[ref]
        self.follow_the_advice(who)

    def work(self, who):
        self.edit_a_note(who, PLAN, 0, hook=True)
        self.put(who, "s", ".png", None, force=False)

    @rule(who=people, pick=picks, delete=st.booleans())
    def damage_both_copies_of_a_version(self, who, pick, delete):
        self.damage_two_files(who, "vault", "object", pick, delete)

    @rule(who=people, one=harms, other=harms, pick=picks, delete=st.booleans())
    def damage_two_files(self, who, one, other, pick, delete):
        clone = self.clones[who]
        newest_first = reversed(self.known_bytes.values())
        content = choose([each for each in newest_first if is_stored(clone.root, each)], pick)
        if {one, other} == {"journal", "vault journal"}:
            self.damage_both_journals(who, pick, 50, apart=0)
            return
        for harm in dict.fromkeys([one, other]):
            if harm in ("vault", "object"):
                spoil(clone, content, harm, delete)
                continue
            names = clone.working_files()
            holders = [path for path in names if clone.read(path) == content]
            path = {
                "name": choose(holders or names, pick),
                "log": LOG,
                "manifest": MANIFEST,
                "journal": JOURNALS[0],
                "vault journal": JOURNALS[1],
            }[harm]
            if path and delete:
                clone.remove(path)
            elif path:
                change_a_byte(clone, path, pick, 50)


class Everything(Extensions, FilesAndFolders, Damage):
    @rule(who=people, hook=hooks)
    def move_the_assets_and_link_them_back(self, who, hook):
        clone = self.clones[who]
        if (assets := clone.root / "assets").is_dir() and not assets.is_symlink():
            disk = self.top / f"disk-{next(self.serial)}"
            shutil.copytree(assets, disk)  # A move to another disk breaks the hard links.
            shutil.rmtree(assets)
            assets.symlink_to(disk)
            self.changed(clone, hook)


def change_a_byte(clone, path, line, percent):
    """Lines count from the end, where the work that no remote has yet is."""
    if lines := (clone.read(path) or b"").splitlines(keepends=True):
        number = -1 - line % len(lines)
        lines[number] = flipped(lines[number], len(lines[number]) * percent // 100)
        clone.write(path, b"".join(lines))


def spoil(clone, content, copy, delete):
    if content and is_stored(clone.root, content, copy):
        damage_stored(clone.root, content, "lose" if delete else "flip", copy)


# Each kind of mishap also runs alone, since among all the rules it would seldom get its turn.
@pytest.mark.parametrize("machine", [Extensions, FilesAndFolders, Damage, Everything])
def test_advice_always_leads_back_and_no_number_is_used_twice(machine, no_syncs, no_shelter):
    run_machine(machine, examples=EXAMPLES, steps=STEPS)
