import errno
import fcntl
import os
import signal
import time

import pytest

import cas
from cas.store import disk
from tests.by_hand import JOURNALS, LOCK, VAULT

from .processes import Child
from .scenarios import LOG


@pytest.fixture
def impatient(project, warned):
    project.put(b"first", "s", ext=".png")
    return cas.Project(project.root, lock_timeout_s=0.05, warn=warned.append)


@pytest.fixture
def holder(impatient):
    """A live process that holds the lock until it is killed."""
    held = impatient.root.parent / "held"

    def wait(path):
        held.touch()
        time.sleep(120)

    def hold():
        disk.open_to_append = wait  # Only in the child, which stops just before its commit.
        impatient.tag("s", "held")

    child = Child(hold)
    while not held.exists():
        time.sleep(0.005)
    yield child
    os.kill(child.pid, signal.SIGKILL)
    os.waitpid(child.pid, 0)


def test_a_waiter_names_the_holder_and_gives_up(impatient, holder, cli):
    done = cli(
        "put", "-", "--slot", "s.png", input="x", env={"RALPH_CAS_LOCK_TIMEOUT": "1.1"}, code=3
    )
    waiting, gave_up = done.stderr.splitlines()
    assert "waiting for" in waiting and f"tag (process {holder.pid}," in waiting
    assert "gave up after 1.1 s" in gave_up and "RALPH_CAS_LOCK_TIMEOUT" in gave_up
    assert impatient.get("s") == b"first"


def test_a_dead_holders_lock_frees_itself(project, holder):
    os.kill(holder.pid, signal.SIGKILL)
    assert project.put(b"second", "s", ext=".png")[0].version == 2


def test_deleting_the_lock_file_lets_no_second_writer_in(impatient, holder):
    (impatient.root / LOCK).unlink()
    with pytest.raises(cas.LockTimeout, match=f"process {holder.pid}"):
        impatient.put(b"second", "s", ext=".png")


def test_a_holder_whose_lock_file_was_deleted_commits_nothing(impatient, monkeypatch):
    def delete_the_lock(path):
        if path == str(impatient.root / VAULT):  # Its last sync before the commit.
            (impatient.root / LOCK).unlink()

    before = impatient.verify().head
    monkeypatch.setattr(disk, "sync", delete_the_lock)
    with pytest.raises(cas.Failed, match="removed"):
        impatient.tag("s", "good")
    assert (impatient.verify().head, impatient.verify().ok) == (before, True)


def test_a_lock_file_deleted_just_before_the_commit_forks_no_history(impatient, monkeypatch):
    def intrude(path):
        if not path.endswith(JOURNALS[0]):  # The step is written first.
            return open_to_append(path)
        monkeypatch.undo()
        (impatient.root / LOCK).unlink()
        with pytest.raises(cas.LockTimeout):
            impatient.put(b"intruder", "s", ext=".png")
        return open_to_append(path)

    open_to_append = disk.open_to_append
    monkeypatch.setattr(disk, "open_to_append", intrude)
    impatient.put(b"second", "s", ext=".png")
    assert impatient.get("s@v2") == b"second"
    assert impatient.verify().ok


def test_an_entry_lands_unsealed_while_the_lock_is_held(impatient, holder, warned):
    impatient.log("user-prompt", {"text": "kept"})
    assert (impatient.root / LOG).read_text().count("kept") == 1
    assert "not sealed" in warned[-1]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_writes_are_refused_and_reads_work(impatient, code, monkeypatch, warned):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(cas.Failed, match="file system without locks"):
        impatient.put(b"second", "s", ext=".png")
    assert impatient.get("s") == b"first"
    (impatient.root / "assets/s.png").unlink()
    assert [each.kind for each in impatient.verify().problems] == ["missing"]
    impatient.log("user-prompt", {"text": "kept"})
    assert "kept" in (impatient.root / LOG).read_text() and "not sealed" in warned[-1]
