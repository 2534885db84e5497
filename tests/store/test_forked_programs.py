"""A program may fork, as a pool of workers does, while one of its threads is inside a call."""

import os
import signal
from contextlib import ExitStack, closing

import pytest

import cas
from cas.remote.folder import Folder
from cas.store import identity, lock, runs
from tests.faults.processes import Child

pytestmark = pytest.mark.usefixtures("no_syncs")


class Worker:
    """Once started, a fork that does nothing until the test is over."""

    def __init__(self):
        self._reading, self._writing = os.pipe()

    def start(self):
        started, starting = os.pipe()
        if not (pid := os.fork()):
            if not os.fork():  # An orphan, so that no one need wait for it.
                os.close(self._writing)
                os.write(starting, b".")
                os.read(self._reading, 1)
            os._exit(0)
        os.waitpid(pid, 0)
        os.read(started, 1)
        os.close(started)
        os.close(starting)

    def close(self):
        os.close(self._reading)
        os.close(self._writing)


@pytest.fixture
def worker():
    with closing(Worker()) as made:
        yield made


@pytest.fixture
def impatient(project):
    project.put(b"first", "s", ext=".png")
    return cas.Project(project.root, lock_timeout_s=0.05)


def is_locked(path):
    """Asked as `run` is looked for, by trying for a lock without waiting."""
    return runs.is_another_at_work(str(path))


@pytest.mark.parametrize("hold", [lambda store: lock.exclusive(store, "put"), lock.shared])
def test_a_worker_does_not_keep_the_lock_after_the_call(impatient, worker, hold):
    with hold(impatient._store):
        worker.start()
        with pytest.raises(cas.LockTimeout):
            impatient.put(b"too early", "s", ext=".png")

    impatient.put(b"second", "s", ext=".png")
    assert impatient.get("s@v2") == b"second"


def test_a_worker_does_not_keep_the_lock_of_a_program_that_was_killed(impatient, worker):
    def die_holding_it():
        with lock.exclusive(impatient._store, "put"):
            worker.start()
            os.kill(os.getpid(), signal.SIGKILL)

    os.waitpid(Child(die_holding_it).pid, 0)

    impatient.put(b"second", "s", ext=".png")
    assert impatient.get("s@v2") == b"second"


def test_a_worker_that_leaves_the_call_does_not_give_up_its_parents_lock(impatient):
    with ExitStack() as call:
        call.enter_context(lock.exclusive(impatient._store, "put"))
        Child(call.close).result()

        assert is_locked(impatient._store.layout.lock)
        assert is_locked(impatient._store.layout.vault)


def test_a_worker_keeps_none_of_the_other_locks(impatient, worker, tmp_path):
    root = str(impatient.root)
    paths = [root, impatient._store.layout.store, tmp_path / "lock"]
    with runs.at_work(root), identity.changing_mark(root), Folder(str(tmp_path))._locked():
        worker.start()
        assert all(map(is_locked, paths))

    assert not any(map(is_locked, paths))
