"""The hook passes over settled files, and must still leave nothing for a whole snapshot to find."""

import gc
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing, suppress

import pytest

import cas
from cas.capture import snapshot, stamps
from cas.reconcile.rebuildable import AUDIT_SIGNATURE
from cas.store import files, history
from tests.by_hand import git, write
from tests.remote.folding_disk import mounted

from .tools import set_floor

TREE = {
    "README.md": "top",
    "package.json": "{}",
    ".gitignore": "dist\n",
    ".env": "KEY=1",
    "dist/deep/out.js": "built",
    "src/a.py": "a",
    "src/b.py": "b",
    "src/deep/c.py": "c",
    "src/deep/deeper/d.py": "d",
    "docs/guide/e.md": "e",
    "reports/audit.html": AUDIT_SIGNATURE,
    "docs/cache/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55",
    "docs/cache/inner/f.txt": "f",
    "vendor/lib/.git/HEAD": "ref",
    "vendor/lib/g.py": "g",
}


@pytest.fixture
def tree(project, no_syncs):
    write(project.root, TREE)
    git(project.root, "init", "-q")
    project.adopt()
    set_floor(project, 0)
    hook(project)
    hook(project)
    return project


def hook(project, **options):
    time.sleep(0.015)  # A file is known by its times only once the clock has ticked.
    return snapshot.capture(project._store, unattended=True, **options)


def assert_nothing_was_missed(project, quick):
    root = str(project.root)
    left_out, stamped = history.load(root).seen.left_out, set(stamps.compare(root).paths)
    os.remove(stamps.path_in(root))

    whole = hook(project)

    assert whole.snapshot.changes == []
    assert whole.snapshot.head == quick.snapshot.head
    assert whole.snapshot.missing == quick.snapshot.missing
    assert sorted(whole.snapshot.skipped) == sorted(quick.snapshot.skipped)
    assert sorted(whole.folders) == sorted(quick.folders)
    assert set(stamps.compare(root).paths) <= stamped
    assert history.load(root).seen.left_out == left_out


def test_an_edit_lists_only_the_folders_above_it_and_looks_at_no_other_file(tree, monkeypatch):
    write(tree.root, {"src/a.py": "edited"})
    listed, looked, scandir, status_of = [], [], os.scandir, files.status_of
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    monkeypatch.setattr(files, "status_of", lambda path: looked.append(path) or status_of(path))

    changes = hook(tree).snapshot.changes

    assert [change.name for change in changes] == ["src/a.py"]
    assert f"{tree.root}/src" in listed
    assert [path for path in listed if "src/deep" in path or "guide" in path] == []
    assert {path for path in looked if path.endswith((".py", ".md"))} == {f"{tree.root}/src/a.py"}


def test_the_first_hook_after_adopting_passes_over_them_too(project, monkeypatch):
    write(project.root, TREE)
    time.sleep(0.015)
    project.adopt()
    write(project.root, {"README.md": "edited"})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))

    assert [change.name for change in hook(project).snapshot.changes] == ["README.md"]
    assert f"{project.root}/src" not in listed


def swap_folder_for_link(root):
    (root / "src/deep").rename(root / "moved")
    (root / "src/deep").symlink_to("../moved")


def replace_atomically(root):
    write(root, {"src/deep/new": "replaced"})
    (root / "src/deep/new").rename(root / "src/deep/c.py")


CHANGES = {
    "edit": lambda root: write(root, {"src/deep/deeper/d.py": os.urandom(9)}),
    "atomic edit": replace_atomically,
    "new file": lambda root: write(root, {"docs/guide/more/new.md": "new"}),
    "deletion": lambda root: (root / "docs/guide/e.md").unlink(),
    "return": lambda root: write(root, {"docs/guide/e.md": "e"}),
    "deleted folder": lambda root: shutil.rmtree(root / "src/deep"),
    "renamed folder": lambda root: (root / "src").rename(root / "lib"),
    "folder to link": swap_folder_for_link,
    "closed folder": lambda root: (root / "src").chmod(0o700),
    "closed file": lambda root: (root / "src/deep/c.py").chmod(0o600),
    "output no longer ignored": lambda root: write(root, {".gitignore": ""}),
    "cache no longer tagged": lambda root: write(root, {"docs/cache/CACHEDIR.TAG": "no"}),
    "page no longer ours": lambda root: write(root, {"reports/audit.html": "my own"}),
    "new cache": lambda root: write(root, {"src/CACHEDIR.TAG": TREE["docs/cache/CACHEDIR.TAG"]}),
    "new store below": lambda root: (root / "src/.ralph-cas").mkdir(),
    "deleted repository": lambda root: shutil.rmtree(root / "vendor/lib/.git"),
    "secret": lambda root: write(root, {".env": os.urandom(9), "docs/guide/id_rsa": "key"}),
    "empty folder": lambda root: (root / "docs/guide/empty").mkdir(),
    "bad name": lambda root: write(root, {"docs/guide/\udcff": "x"}),
    "new tool": lambda root: write(root, {".ralph/fix_plan.md": "- [ ] a", ".ralphrc": ""}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_one_change_is_found_whole(tree, name):
    assert not stamps.compare(str(tree.root)).changed
    CHANGES[name](tree.root)

    assert stamps.compare(str(tree.root)).changed  # Otherwise the hook takes no snapshot at all.
    assert_nothing_was_missed(tree, hook(tree))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SETTLED_SEEDS", 6))))
def test_a_series_of_changes_is_found_whole(tree, seed):
    for name in random.Random(seed).choices(list(CHANGES), k=6):
        with suppress(OSError):  # An earlier change took its files away.
            CHANGES[name](tree.root)
        quick = hook(tree)

    assert_nothing_was_missed(tree, quick)


def test_a_settled_database_is_stored_with_a_side_file_that_appears(tree):
    with closing(sqlite3.connect(tree.root / "src/deep/runs.db")) as database:
        database.executescript("pragma journal_mode = wal; create table runs (score)")
    hook(tree)
    hook(tree)

    with closing(sqlite3.connect(tree.root / "src/deep/runs.db")) as database:
        database.executescript("insert into runs values (1)")
        hook(tree)
        state = history.load(str(tree.root)).state

    assert [end for end, _ in state.files["src/deep/runs.db"].current.sides] == ["-wal"]


def test_a_folder_renamed_on_a_disk_that_ignores_case_is_not_recorded_twice(tmp_path, no_syncs):
    with mounted(tmp_path) as point:
        write(point, {"app/src/a.py": "a"})
        time.sleep(0.015)
        (project := cas.Project(point / "app")).adopt()
        hook(project)
        (tmp_path / "backing/app/src").rename(tmp_path / "backing/app/Src")

        assert hook(project).snapshot.changes == []
        gc.collect()  # Packs that were read are closed while their disk is still there.


def test_new_rules_reach_settled_folders(tree):
    write(tree.root, {"docs/guide/notes.tmp": "left out by default"})
    hook(tree)
    config = tree.root / ".ralph-cas/config.toml"
    config.write_text('[[rule]]\ntreat = "tracked"\npatterns = ["*.tmp"]\n' + config.read_text())

    assert [change.name for change in hook(tree).snapshot.changes] == ["docs/guide/notes.tmp"]


def test_an_edit_just_after_the_comparison_is_found_by_the_next_hook(tree):
    write(tree.root, {"src/a.py": "first"})
    compared = stamps.compare(str(tree.root))
    write(tree.root, {"src/b.py": "second"})

    assert [each.name for each in hook(tree, compared=compared).snapshot.changes] == ["src/a.py"]
    assert [each.name for each in hook(tree).snapshot.changes] == ["src/b.py"]


def test_what_the_hook_stored_is_not_read_again_by_a_whole_snapshot(tree, monkeypatch):
    for name in ("src/a.py", "src/b.py"):
        write(tree.root, {name: "edited"})
        hook(tree)
    read, hash_file = [], files.hash_file
    monkeypatch.setattr(files, "hash_file", lambda p, *rest: read.append(p) or hash_file(p, *rest))

    assert tree.snapshot().changes == []
    assert read == [f"{tree.root}/.env"]
