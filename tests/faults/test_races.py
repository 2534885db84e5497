"""Many writers at once, and writers that are stopped by a signal."""

import itertools
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import cas
from tests.by_hand import MANIFEST, TMP, digest

from ..conftest import COMMAND
from .blows import inject_faults, kill_writers
from .faulty_disk import FaultyDisk
from .processes import Child
from .scenarios import EDIT, LOG, RACER, SCENARIOS, A, B, World

WRITERS = 8


def _put_takes(project, writer, count=6):
    takes = (f"take {number} of writer {writer}".encode() for number in range(count))
    return [(project.put(take, "s", ext=".png")[0].version, take.decode()) for take in takes]


def _assert_each_take_is_there(project, reports):
    takes = sorted(take for report in reports for take in report)
    assert [version for version, _ in takes] == list(range(1, len(takes) + 1))
    for version, text in takes:
        assert project.get(f"s@v{version}") == text.encode()
    assert (project.root / "assets/s.png").read_text() == takes[-1][1]
    assert project.verify(strict=True).ok


def test_eight_processes_start_a_store_and_fill_one_slot(project):
    children = [Child(partial(_put_takes, project, writer)) for writer in range(WRITERS)]
    _assert_each_take_is_there(project, [child.result() for child in children])


def test_threads_share_one_project(project):
    with ThreadPoolExecutor(WRITERS) as pool:
        reports = list(pool.map(partial(_put_takes, project), range(WRITERS)))
    _assert_each_take_is_there(project, reports)


def test_verify_and_readers_raise_no_false_alarm_beside_writers(project, warned):
    _put_takes(project, "first", 2)
    stop = project.root.parent / "stop"

    def write(slot):
        for number in itertools.takewhile(lambda _: not stop.exists(), itertools.count()):
            (take,) = project.put(b"%d" % number + slot.encode(), slot, ext=".png")
            project.log("user-prompt", {"text": slot})
            if number % 3 == 2:
                project.promote(slot, take.version - 1)
                project.purge(f"{slot}@v{take.version - 2}", yes=True)
            time.sleep(0.005)

    children = [Child(partial(write, slot)) for slot in "ab"]
    heads = set()
    try:
        for attempt in range(5000):
            verdict = project.verify(quick=attempt % 2 == 1)
            assert verdict.problems == []
            assert project.get("s@v1") == b"take 0 of writer first"
            heads.add(verdict.head)
            if len(heads) == 30:
                break
    finally:
        stop.touch()
        for child in children:
            child.result()
    assert len(heads) == 30
    assert [text for text in warned if not text.startswith("waiting for")] == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])
def test_a_signal_at_a_random_point_loses_nothing(base, number):
    assert kill_writers(base, int(number), 16, number).struck.total() == 16


def test_random_faults_in_one_long_history_lose_nothing(base):
    assert inject_faults(base, 0, 50).struck.total() == 50


def test_recovery_of_a_snapshot_leaves_room_that_another_tool_made(project):
    world = World(str(project.root.parent), None)
    world.put(A)
    world.save("assets/t.png", B)
    with FaultyDisk(str(project.root)) as faulty:
        with faulty.failing("crash", lambda step, paths: paths[-1] == f"{world.root}/{MANIFEST}"):
            project.snapshot()
        assert faulty.struck
    (world.root / "assets/t.png").rename(world.root / "assets/t.v1.png")
    world.next_writer()
    assert not (world.root / "assets/t.png").exists()
    assert project.get("t@v1") == B


def _start_a_put_that_waits_for_input(project):
    project.put(b"first", "s", ext=".png")
    command = [*COMMAND, "put", "-", "--slot", "s.png"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, cwd=project.root, **pipes)
    while not list((project.root / TMP).glob("*/*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return process


def test_ctrl_c_ends_the_command_quietly_and_leaves_nothing(project):
    process = _start_a_put_that_waits_for_input(project)
    process.send_signal(signal.SIGINT)
    process.wait()
    assert (process.returncode, b"Traceback" in process.communicate()[1]) == (130, False)
    assert os.listdir(project.root / TMP) == []
    assert project.get("s") == b"first"


def test_repair_spares_a_running_writers_files(project):
    process = _start_a_put_that_waits_for_input(project)
    assert project.repair().swept == []
    process.communicate(b"second")
    assert (process.returncode, project.get("s")) == (0, b"second")


def test_repair_clears_a_dead_writers_files(project):
    process = _start_a_put_that_waits_for_input(project)
    process.kill()
    process.communicate()
    assert len(project.repair().swept) == 1
    assert os.listdir(project.root / TMP) == []


def _at_each_step(base, name, meddle):
    """Yield the world after each run of a scenario in which `meddle` came before one step."""
    scenario = SCENARIOS[name]
    for number in itertools.count():
        os.makedirs(f"{base}/{number}/project")
        with FaultyDisk(f"{base}/{number}") as faulty:
            world, done = World(f"{base}/{number}", faulty), []
            scenario.prepare(world)
            faulty.steps.clear()

            def watcher(step, arguments, world=world, done=done, number=number):
                if len(world.disk.steps) == number:
                    done.append(meddle(world, step, arguments))

            faulty.watchers.append(watcher)
            try:
                scenario.act(world)
            except cas.Failed as error:
                assert "being written" in str(error)  # It says to try again.
                scenario.act(world)
            faulty.watchers.clear()
            if not done:
                assert number > 10
                return
            if done != [False]:
                yield world


@pytest.mark.parametrize("name", ["append", "long append", "first append"])
def test_another_programs_line_at_any_step_of_an_append(base, name):
    for world in _at_each_step(base, name, lambda world, *_: world.append(RACER)):
        lines = (world.root / LOG).read_bytes().splitlines()
        texts = [json.loads(line)["text"][:9] for line in lines]
        assert texts.count("racer") == texts.count("new entry") + texts.count("long long") == 1
        assert world.project.verify().problems == []


def test_another_programs_line_at_any_step_of_a_logs_repair(base):
    def append(world, step, arguments):
        # Between the last look and the cut, no program can see it.
        return step != "truncate" and world.append(RACER)

    for world in _at_each_step(base, "repair of an edited log", append):
        lines = (world.root / LOG).read_bytes().splitlines()
        texts = [json.loads(line)["text"] for line in lines]
        assert texts == ["first", "second", "from another program", "racer"]


def test_appends_beside_a_program_that_never_stops_appending(project):
    world, stop = World(str(project.root.parent), None), project.root.parent / "stop"

    def keep_appending():
        count = 0
        while not stop.exists():
            world.append(RACER)
            count += 1
            time.sleep(0.0002)
        return count

    child, ours = Child(keep_appending), [f"entry {number}" for number in range(30)]
    try:
        world.log(*ours)
    finally:
        stop.touch()
        theirs = child.result()
    lines = (project.root / LOG).read_bytes().split(b"\n")
    texts = [json.loads(line)["text"] for line in lines if line]
    assert ([text for text in texts if text != "racer"], texts.count("racer")) == (ours, theirs)
    assert project.verify().problems == []


@pytest.mark.parametrize("name", ["put over a slot", "promote"])
def test_another_programs_save_at_any_step_is_not_lost(base, name):
    def save(world, step, arguments):
        if step == "rename" and arguments[1].endswith("assets/s.png"):
            return False  # Between the last look and the rename, no program can see it.
        return world.save("assets/s.png", EDIT)

    for world in _at_each_step(base, name, save):
        if (world.root / "assets/s.png").read_bytes() != EDIT:
            assert world.project.get(digest(EDIT)) == EDIT
        assert world.project.repair().ok
        assert world.project.get(digest(EDIT)) == EDIT
