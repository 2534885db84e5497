"""Files that a program has open are kept, and a SQLite database is kept as one state."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from cas.capture import known_files
from cas.store import history

pytestmark = pytest.mark.usefixtures("no_syncs")
MODES = ["delete", "wal"]

# Each transaction changes many pages, and keeps the sum of all amounts at zero.
BUSY = """
db.executescript("pragma synchronous=off; pragma wal_autocheckpoint=40; pragma cache_size=5")
print(flush=True)
while True:
    db.execute("begin immediate")
    db.execute("update t set amount = amount + 1, pad = randomblob(900) where rowid % 2")
    db.execute("update t set amount = amount - 1 where not rowid % 2")
    db.execute("commit")
"""
IDLE = """
db.execute("update t set pad = 'only in the log, in WAL mode'")
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def application(path, mode, work):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"pragma journal_mode={mode}")
        db.execute("create table t (amount, pad)")
        db.executemany("insert into t values (0, zeroblob(900))", [()] * 200)
        db.commit()
    start = "import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1], 30, isolation_level=None)"
    command = [sys.executable, "-c", start + work, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
            assert process.poll() is None
        finally:
            process.kill()


def query(path, text):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(text).fetchone()


def versions(project):
    return history.load(str(project.root)).state.files["app.db"].versions


def test_a_file_is_stored_while_its_writer_has_it_open(project):
    project.adopt()
    with open(project.root / "rows.csv", "w") as file:
        print("1,2", file=file, flush=True)
        assert project.snapshot().busy == []
    assert project.get("rows.csv") == b"1,2\n"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", ["undo", "restore"])
def test_the_rows_of_an_open_database_come_back_after_a_wipe(project, mode, way):
    path = project.root / "app.db"
    with application(path, mode, IDLE):
        project.adopt()
        query(path, "delete from t")
        project.snapshot()

    project.undo() if way == "undo" else project.restore(["app.db"], at=1)

    assert query(path, "select count(*) from t where pad like 'only%'") == (200,)
    assert project.verify().ok


@pytest.mark.parametrize("mode", MODES)
def test_every_state_of_a_database_that_never_rests_is_sound(project, mode):
    path = project.root / "app.db"
    project.adopt()
    with application(path, mode, BUSY):
        for _ in range(12):
            project.snapshot()
    stored = versions(project)
    assert len(stored) >= 6
    # The killed writer has left side files from another time.
    for take in stored:
        project.restore(["app.db"], at=take.version)
        assert query(path, "pragma integrity_check") == ("ok",)
        assert query(path, "select count(*), sum(amount) from t") == (200, 0)


def test_a_side_file_from_another_time_is_stored_and_removed(project):
    path, log = project.root / "app.db", project.root / "app.db-wal"
    query(path, "create table first (a)")
    project.adopt()
    with application(path, "wal", IDLE):
        later = log.read_bytes()

    project.restore(["app.db"])
    assert not log.exists()
    assert not (project.root / "app.db-shm").exists()
    assert project.get("app.db-wal@v1") == later
    project.restore(["."])
    assert not log.exists()
    assert query(path, "select group_concat(name) from sqlite_master") == ("first",)


def test_the_locks_that_the_calling_program_has_on_its_database_stay(project):
    path = project.root / "app.db"
    other = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('begin immediate')"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("create table t (a); begin immediate")
        project.adopt()
        assert project.verify(strict=True).ok
        tried = subprocess.run([sys.executable, "-c", other, path], capture_output=True)
    assert b"database is locked" in tried.stderr
    assert len(versions(project)) == 1


def test_asking_whether_a_folder_is_being_written_leaves_nothing_open(tmp_path):
    """The guard asks again and again when a folder has taken the place of a user's file."""
    open_before = len(os.listdir("/dev/fd"))
    assert not known_files.is_being_written(str(tmp_path), 0)
    assert len(os.listdir("/dev/fd")) == open_before
