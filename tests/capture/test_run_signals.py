"""run with real signals and terminals."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys

import pytest

from tests.by_hand import eventually, write
from tests.conftest import COMMAND

from .tools import AGENT

COUNT_SIGNALS = """
import os, signal, sys, time
seen = []
def note(number, _):
    seen.append(number)
    os.write(1, b"got %d" % number)
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
    signal.signal(number, note)
print("ready", sys.stdin.isatty(), sys.stdout.isatty(), flush=True)
deadline = time.time() + 30
while len(seen) < int(sys.argv[1]) and time.time() < deadline:
    time.sleep(0.01)
time.sleep(0.3)
open(".ralph/AGENT.md", "w").write(str(seen))
sys.exit(7)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command_once_and_its_last_write_is_kept(loop, number):
    command = [*COMMAND, "run", "--guard", "--", sys.executable, "-c", COUNT_SIGNALS, "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)

        assert process.wait(60) == 7
    assert loop.get(AGENT) == b"[%d]" % number


class Terminal:
    def __init__(self, *command):
        self.pid, self.descriptor = pty.fork()
        if not self.pid:
            os.execvpe(command[0], command, {**os.environ, "HISTFILE": ""})
        self.shown = b""

    def expect(self, text):
        def has_appeared():
            if text not in self.shown and select.select([self.descriptor], [], [], 0)[0]:
                self.shown += os.read(self.descriptor, 4096)
            return text in self.shown

        eventually(has_appeared)
        self.shown = self.shown.partition(text)[2]

    def type(self, keys):
        os.write(self.descriptor, keys)

    def close(self):
        os.close(self.descriptor)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def test_on_a_terminal_one_ctrl_c_is_one_signal(loop):
    terminal = Terminal(*COMMAND, "run", "--", sys.executable, "-c", COUNT_SIGNALS, "2")
    try:
        terminal.expect(b"ready True True")
        # Held back, so that a second signal could not merge with the first.
        os.kill(terminal.pid, signal.SIGSTOP)
        terminal.type(b"\x03")
        terminal.expect(b"got 2")
        os.kill(terminal.pid, signal.SIGCONT)
        os.kill(terminal.pid, signal.SIGTERM)
        terminal.expect(b"exit code 7")
    finally:
        terminal.close()

    assert loop.get(AGENT) == b"[2, 15]"


def test_ctrl_c_reaches_a_command_that_left_the_process_group(loop):
    script = "import os; os.setpgid(0, 0)" + COUNT_SIGNALS
    terminal = Terminal(*COMMAND, "run", "--", sys.executable, "-c", script, "1")
    try:
        terminal.expect(b"ready")
        terminal.type(b"\x03")
        terminal.expect(b"got 2")
        terminal.expect(b"exit code 7")
    finally:
        terminal.close()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("stop", ["", "kill -STOP $$;"], ids=["ctrl-z", "stops itself"])
def test_a_job_can_be_suspended_resumed_and_interrupted(loop, stop):
    write(loop.root, {"job": f"echo ready; {stop} read line; echo got:$line; read line"})
    terminal = Terminal("bash", "--norc", "-i")
    try:
        terminal.type(" ".join([*COMMAND, "run", "sh", "job\n"]).encode())
        terminal.expect(b"ready")
        terminal.type(b"" if stop else b"\x1a")
        terminal.expect(b"Stopped")
        terminal.type(b"fg\n")
        terminal.expect(b"sh job")
        terminal.type(b"hello\n")
        terminal.expect(b"got:hello")
        terminal.type(b"\x03")
        terminal.expect(b"exit code 130")
    finally:
        terminal.close()
