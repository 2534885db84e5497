"""Changes to a whole tree, real git and undo in any order, held against a copy of each step's tree.

MACHINE_EXAMPLES=1000 runs it for longer, and with a fresh seed.
"""

import itertools
import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import cas
from cas.capture.snapshot import capture
from tests.by_hand import digest, git, write
from tests.faults.faulty_disk import scratch_folder
from tests.steps import conftest as steps

from .running import run_machine

# So few that they collide: most names are a file at one time and a folder at another.
PATHS = ("a", "a/b", "a/b/c", "a/d", "e", "e/f", "data", "data/g", "data/h/i", ".env", "e/.env")
IGNORED = "/data\n.env\n"
GIT = (
    "add -A; commit -m work",
    "commit -am work",
    "switch main",
    "switch side",
    "switch --detach HEAD~",
    "stash",
    "stash -u",
    "stash pop",
    "reset --hard",
    "reset --hard HEAD~",
    "clean -fd",
    "clean -fdx",
)

paths = st.sampled_from(PATHS)
picks = st.integers(0, 40)
edits = st.one_of(
    st.tuples(st.just("save"), paths, st.sampled_from([None, None, b"", b"same"])),
    st.tuples(st.just("overwrite"), picks),
    st.tuples(st.just("make_folder"), paths),
    st.tuples(st.just("link"), paths, st.sampled_from(["a", "../e", "data", "nowhere", "."])),
    st.tuples(st.just("chmod"), picks, st.sampled_from([0o600, 0o644, 0o755, 0o444, 0o700])),
    st.tuples(st.just("move"), picks, paths),
    st.tuples(st.just("delete"), picks),
)
recorders = st.sampled_from(["hook", "hook", "snapshot", None])


def whole_tree(root):
    """An empty folder is recorded with its mode. One with files in it is not recorded at all."""
    return {
        path: ("folder", (root / path).stat().st_mode) if held == "folder" else held
        for path, held in steps.whole_tree(root).items()
    }


class Tree:
    """What a shell does to a project. Whatever is in the way of a new name goes."""

    def __init__(self, root):
        self.root = root
        self._writes = 0

    def save(self, path, content):
        self._clear(path).write_bytes(self._fresh() if content is None else content)

    def overwrite(self, pick):
        """In place and at the same size, which is the hardest change to notice."""
        path = self._pick(pick)
        if path.is_file() and not path.is_symlink() and os.access(path, os.W_OK):
            path.write_bytes(self._fresh())

    def make_folder(self, path):
        self._clear(path).mkdir()

    def link(self, path, target):
        self._clear(path).symlink_to(target)

    def chmod(self, pick, mode):
        path = self._pick(pick)
        if path.exists() and not path.is_symlink():
            path.chmod(mode | 0o700 if path.is_dir() else mode)

    def move(self, pick, to):
        if os.path.lexists(source := self._pick(pick)):
            aside = source.rename(self.root.with_name("moving"))
            aside.rename(self._clear(to))

    def delete(self, pick):
        _remove(self._pick(pick))

    def _fresh(self):
        self._writes += 1
        return b"write %05d\n" % self._writes

    def _pick(self, pick):
        held = {
            name for path in whole_tree(self.root) for name in (Path(path), *Path(path).parents)
        }
        held = sorted(held - {Path(), Path(".gitignore")}) or ["nothing"]
        return self.root / held[pick % len(held)]

    def _clear(self, path):
        for above in reversed(Path(path).parents[:-1]):
            if (folder := self.root / above).is_symlink() or not folder.is_dir():
                _remove(folder)
                folder.mkdir()
        _remove(self.root / path)
        return self.root / path


def _remove(path):
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


class Trees(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._exit = ExitStack()
        self.root = Path(self._exit.enter_context(scratch_folder()), "project")
        self.tree = Tree(self.root)
        self.warnings = []
        self.project = cas.Project(self.root, warn=self.warnings.append)
        self.trees = {}  # By step, the tree just after it.
        self.branches = {}
        self.clean_at = {}  # For each step after which git was clean, its HEAD.

    def teardown(self):
        self._exit.close()

    @initialize()
    def start(self):
        write(self.root, {".gitignore": IGNORED, "a/b/c": "c", "e": "e", "data/g": "g"})
        git(self.root, "init", "-b", "main")
        self.project.adopt()
        self._git("add -A; commit -m start; branch side")
        self._note_step()

    @rule(changes=st.lists(edits, min_size=1, max_size=4), recorder=recorders)
    def edit(self, changes, recorder):
        for name, *arguments in changes:
            getattr(self.tree, name)(*arguments)
        self._record(recorder)

    @rule(commands=st.sampled_from(GIT), recorder=recorders)
    def use_git(self, commands, recorder):
        self._git(commands)
        self._record(recorder)

    @precondition(lambda self: len(self.trees) > 1)
    @rule(pick=picks, and_back=st.booleans())
    def go_back_to_a_step(self, pick, and_back):
        number = sorted(self.trees)[pick % len(self.trees)]
        was_clean = self._is_clean()
        is_elsewhere = self.branches[number] != self._branch()
        if is_elsewhere:
            with pytest.raises(cas.Rejected, match="git is on"):
                self._undo(to=number)
        before, done = self._undo(to=number, force=is_elsewhere)
        assert whole_tree(self.root) == self.trees[number]
        if was_clean and self.clean_at.get(number) == self._head():
            assert self._is_clean()
        if and_back:
            self._take_back(done, before)
            assert self._is_clean() == was_clean

    @precondition(lambda self: len(self.trees) > 1)
    @rule(pick=st.none() | picks, and_back=st.booleans())
    def undo_one_step(self, pick, and_back):
        number = None if pick is None else sorted(self.trees)[pick % len(self.trees)]
        with suppress(cas.Rejected, cas.NotFound):
            before, done = self._undo(number)
            first, last = done.undid
            if first > 1 and before == self.trees[last]:
                assert whole_tree(self.root) == self.trees[first - 1]
            if and_back:
                self._take_back(done, before)

    def _take_back(self, done, before):
        if done.step:
            try:
                self._undo(done.step)
            except cas.Rejected as error:
                raise AssertionError("an undo cannot be undone") from error
        assert whole_tree(self.root) == before

    def _undo(self, *number, **options):
        before, known = whole_tree(self.root), max(self.trees)
        head, was_clean = self._head(), self._is_clean()
        try:
            done = self.project.undo(*number, **options)
        except (cas.Rejected, cas.NotFound):
            assert whole_tree(self.root) == before, "a refusal changed the tree"
            self._note_step()
            raise
        assert done.ok, done
        if (done.step or self._last_step() + 1) > known + 1:  # It found unrecorded changes.
            self.trees[known + 1], self.branches[known + 1] = before, self._branch()
            self.clean_at[known + 1] = was_clean and head
        self._note_step()
        assert self._head() == head
        for path, held in before.items():
            assert not isinstance(held[0], bytes) or self._has(path, held[0]), f"{path} was lost"
        assert self.project.verify().problems == []
        return before, done

    def _has(self, path, content):
        if Path(path).name != ".env":
            return self.project.get(digest(content)) == content
        # A private file is read by its version alone. NotFound ends the search, and the test.
        return any(self.project.get(f"{path}@v{n}") == content for n in itertools.count(1))

    def _record(self, recorder):
        if recorder:
            before, was_clean = whole_tree(self.root), self._is_clean()
            if recorder == "hook":
                found = capture(self.project._store, unattended=True).snapshot
            else:
                found = self.project.snapshot()
            assert found.busy == found.failures() == []
            assert (whole_tree(self.root), self._is_clean()) == (before, was_clean)
            self._note_step()

    def _note_step(self):
        """Where no step was added, the tree must still be that of the last one."""
        number, tree = self._last_step(), whole_tree(self.root)
        if number not in self.trees:
            self.trees[number], self.branches[number] = tree, self._branch()
            self.clean_at[number] = self._is_clean() and self._head()
        assert self.trees[number] == tree, "a change was not recorded"

    def _last_step(self):
        return self.project.history(tail=1)[0].step

    def _git(self, commands):
        """git may refuse, as where there is nothing to commit, or stop half way at a conflict."""
        for command in commands.split("; "):
            with suppress(subprocess.CalledProcessError):
                git(self.root, *command.split())

    def _is_clean(self):
        return not git(self.root, "status", "--porcelain")

    def _head(self):
        return git(self.root, "rev-parse", "HEAD")

    def _branch(self):
        return git(self.root, "branch", "--show-current")


def test_any_step_of_any_tree_can_be_gone_back_to(no_syncs):
    run_machine(Trees, examples=25, steps=20)
