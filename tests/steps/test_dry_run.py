"""A dry run of `undo`, which must foresee the real one and change nothing, in the store either."""

import os
import sqlite3
import subprocess

import pytest

import cas
from tests.by_hand import write

from .test_undo import CHANGES, step

UNRECORDED = [
    *CHANGES,
    "rm -r data .env",
    "chmod 777 data",
    "echo KEY=other > .env; echo KEY=new > more.env",
    "rm -f assets/a.png",
    "rm -f assets/a.png; echo painted > assets/a.png; echo new > assets/b.png",
    "mv assets/a.png assets/b.png",
    ": > logs/user-prompts.jsonl",
]


@pytest.fixture
def mixed(project):
    files = {"src/app.py": "1", "notes.txt": "mine", "data/a.csv": "1", "data/b/c.csv": "2"}
    write(project.root, {**files, ".env": "KEY=1", "other.txt": "1"})
    project.adopt()
    project.put(b"take", "a.png")
    project.log("user-prompt", {"text": "first"})
    step(project, "echo 2 > other.txt")
    return project


def every_file(*tops):
    paths = (
        os.path.join(at, name) for top in tops for at, _, names in os.walk(top) for name in names
    )
    return {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path in paths for s in [os.lstat(path)]}


def outcome(project, **options):
    try:
        done = project.undo(**options)
    except cas.Rejected as error:
        return str(error)
    return done.undid, done.brought_back, done.changed, done.removed, done.unavailable


@pytest.mark.parametrize("which", [{}, {"to": 2}, {"step": 3}, {"step": 4}], ids=str)
@pytest.mark.parametrize("script", UNRECORDED)
def test_it_foresees_the_undo_and_records_nothing(mixed, own_home, script, which):
    subprocess.run(["sh", "-ec", script], cwd=mixed.root, check=True)
    before = every_file(mixed.root, own_home)

    planned = outcome(mixed, dry_run=True, **which)

    assert every_file(mixed.root, own_home) == before
    assert planned == outcome(mixed, **which)


def test_it_foresees_the_return_of_a_database_whose_rows_are_in_its_side_file(project):
    database = sqlite3.connect(project.root / "app.db", isolation_level=None)
    database.executescript("pragma journal_mode=wal; create table t(a)")
    project.adopt()
    database.execute("insert into t values (1)")
    planned = outcome(project, to=1, force=True, dry_run=True)
    assert planned[2] == ["app.db", "app.db-wal"]
    assert planned == outcome(project, to=1, force=True)
    database.close()


def test_it_says_that_the_step_is_not_in_the_history_yet(kept, cli):
    (kept.root / "notes.txt").unlink()
    assert cli("undo", "--dry-run").stdout.splitlines() == [
        "undoing step 2 would bring back notes.txt",
        "step 2 is what is unrecorded now; undo would record it first",
    ]
    assert len(kept.history()) == 1
