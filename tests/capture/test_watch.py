import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
import watchfiles

from cas.capture import free_space as room
from cas.capture import watch as follower
from tests.by_hand import eventually, write
from tests.conftest import COMMAND

from .tools import AGENT, generate, on_linux, set_floor, state, takes


@contextmanager
def watching(project):
    stop = threading.Event()
    thread = threading.Thread(target=project.watch, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def write_and_wait(project, name, content):
    write(project.root, {name: content})
    eventually(lambda: takes(project, name)[-1:] == [content])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_changes_are_printed_until_a_signal_and_the_last_one_is_kept(loop, number):
    write(loop.root, {AGENT: "first"})
    with subprocess.Popen([*COMMAND, "watch", "--json"], stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["changes"][0]["name"] == AGENT
            write(loop.root, {AGENT: "last"})
        finally:
            process.send_signal(number)

        assert process.wait(60) == 0
    assert takes(loop, AGENT)[1:] == [b"first", b"last"]


@pytest.mark.parametrize("has_events", [True, False])
def test_new_and_remade_folders_are_followed(loop, monkeypatch, has_events):
    def no_watches_left(*_, **__):
        raise OSError("OS file watch limit reached")

    if not has_events:
        monkeypatch.setattr(watchfiles, "watch", no_watches_left)
    with watching(loop):
        write_and_wait(loop, ".ralph/specs/a/b/c.md", b"1")
        shutil.rmtree(loop.root / ".ralph/specs")
        write_and_wait(loop, ".ralph/specs/a/b/c.md", b"2")


def test_each_overwritten_take_is_caught(project):
    generate(project.root, "bg", b"A")
    project.adopt()
    set_floor(project, 0)

    with watching(project):
        for content in (b"B", b"C"):
            generate(project.root, "bg", content, overwrite=True)
            eventually(lambda content=content: takes(project, "bg")[-1] == content)

    assert takes(project, "bg") == [b"A", b"B", b"C"]
    assert project.verify().ok


@on_linux
def test_a_slots_slow_writer_is_waited_for_without_snapshot_after_snapshot(loop, monkeypatch):
    calls, real = [], follower.capture
    monkeypatch.setattr(follower, "capture", lambda *a, **k: calls.append(1) or real(*a, **k))

    loop.put(b"first", "clip.mp4")
    (clip := loop.root / "assets/clip.mp4").unlink()

    with open(clip, "wb", buffering=0) as file, watching(loop):
        for _ in range(4):
            file.write(b"part ")
            time.sleep(0.3)
        assert len(calls) <= 2
        file.close()
        eventually(lambda: takes(loop, "clip")[1:])

    assert takes(loop, "clip")[1:] == [b"part " * 4]


def test_rows_that_were_flushed_come_back_though_the_file_was_never_closed(loop):
    table = loop.root / "rows.csv"
    with open(table, "wb", buffering=0) as file, watching(loop):
        for _ in range(20):
            file.write(b"1,2\n")
            time.sleep(0.02)
        eventually(lambda: "rows.csv" in state(loop).files and loop.get("rows.csv")[79:])
        table.unlink()

    loop.restore(["rows.csv"])
    assert table.read_bytes() == b"1,2\n" * 20


def test_below_the_floor_it_says_so_once_and_resumes_when_there_is_room(loop, warned, monkeypatch):
    free = [0]
    monkeypatch.setattr(room, "free_bytes", lambda root: free[0])
    monkeypatch.setattr(follower, "_RETRY_S", 0.1)

    with watching(loop):
        write(loop.root, {AGENT: "waiting for room"})
        eventually(lambda: warned)
        time.sleep(0.5)
        assert len(takes(loop, AGENT)) == 1
        free[0] = 1 << 40
        eventually(lambda: len(takes(loop, AGENT)) == 2)

    assert len(warned) == 1
    assert f"not copying {AGENT}" in warned[0]
