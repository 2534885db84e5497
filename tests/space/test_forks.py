"""The module that shares work out among forks. These tests go where it goes."""

import os
import signal
import sys

import pytest

from cas.store import forks

from .test_many_small_files import printed, start

COUNT = 3 * forks.SMALLEST_SHARE
IMPORTS = "import signal, threading, time\nfrom cas.store import forks\n"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

WHO_WORKED = f"""
with forks.shared_out(lambda item: (item, os.getpid()), range({COUNT})) as results:
    items, workers = zip(*results)
print(items == tuple(range({COUNT})), len(set(workers)))
"""


@pytest.mark.parametrize(
    ("setting", "processes"),
    [
        ("", 3),
        ("forks.SMALLEST_SHARE, forks.ROUND = 10, 300", 7),
        ("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", 3),
        ("threading.Thread(target=time.sleep, args=(60,), daemon=True).start()", 1),
        ("def refuse(): raise BlockingIOError\nos.fork = refuse", 1),
    ],
    ids=[
        "alone",
        "in rounds",
        "children are not waited for",
        "beside a thread",
        "no fork is allowed",
    ],
)
def test_results_keep_their_order_whoever_does_the_work(tmp_path, setting, processes):
    assert printed(tmp_path, IMPORTS + setting + WHO_WORKED) == f"True {processes}"


def test_forks_stop_when_their_command_is_killed(tmp_path):
    code = f"""
def slow(item):
    if item == {COUNT - forks.SMALLEST_SHARE}:
        print("working", flush=True)
    time.sleep(0.5)
with forks.shared_out(slow, range({COUNT})) as results:
    list(results)
"""
    process = start(tmp_path, IMPORTS + code)
    assert process.stdout.readline() == "working\n"
    os.kill(process.pid, signal.SIGKILL)
    # The pipe ends only when every fork has. Their shares would take two minutes.
    assert process.communicate(timeout=60)[0] == ""


@pytest.mark.parametrize(
    ("in_a_fork", "done_here"),
    [("False", False), ("1 / 0", True), ("os.kill(os.getpid(), 9)", True)],
)
def test_work_on_the_side_is_done_here_only_if_its_fork_fails(tmp_path, in_a_fork, done_here):
    code = f"""
with forks.meanwhile(lambda: os.getpid() == parent or {in_a_fork}) as result:
    print(result())
"""
    assert printed(tmp_path, IMPORTS + code) == str(done_here)
