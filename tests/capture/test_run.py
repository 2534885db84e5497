"""run and its guard, with real commands, signals and terminals."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys

import pytest

import cas
from cas.capture import follower, guard
from cas.capture.command_line import for_the_record
from cas.capture.tasks import dropped_tasks, optional_sections
from tests.conftest import COMMAND

from .tools import LOOP, PLAN, eventually, git, journal, notes, set_floor, takes, write

PROMPT, AGENT, FIX_PLAN = ".ralph/PROMPT.md", ".ralph/AGENT.md", ".ralph/fix_plan.md"
PRELUDE = """
soon() { n=0; until eval "$1"; do n=$((n+1)); [ $n -lt 600 ] || exit 99; sleep 0.05; done; }
stored() { soon "grep -rqs '$1' .ralph-cas/vault/objects"; }
export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@example.com
export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@example.com
set -e
"""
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


def run(project, script, *, guarded=False, code=0):
    done = project.run(["sh", "-c", PRELUDE + script], guard=guarded)
    assert done.exit_code == code
    return done


def test_states_before_during_and_after_are_kept_and_the_run_is_recorded(loop):
    write(loop.root, {AGENT: "before\n"})

    done = run(loop, f"echo during >{AGENT}; stored during; echo after >{AGENT}; exit 5", code=5)

    assert takes(loop, AGENT)[1:] == [b"before\n", b"during\n", b"after\n"]
    assert done.changed == [AGENT]
    start = {"id": done.id, "command": done.command, "started": done.started}
    assert notes(loop, "run-start") == [start]
    outcome = {"ended": done.ended, "exit_code": 5, "guard": False}
    empty = {"user_files_changed": [], "put_back": [], "dropped_tasks": []}
    assert notes(loop, "run") == [start | outcome | empty]


def test_streams_options_and_the_exit_code_pass_through(loop, cli):
    script = f'cat; echo "$@"; echo oops >&2; echo x >{PROMPT}; yes | head -1; exit 2'

    done = cli("run", "sh", "-c", script, "sh", "--guard", "--help", input="in\n", code=2)

    assert done.stdout == "in\n--guard --help\ny\n"
    assert done.stderr.splitlines() == [
        "oops",
        f"ralph-cas: the run ended with exit code 2, and changed {PROMPT}",
        f"ralph-cas: of the user's files, it changed {PROMPT}",
    ]


@pytest.mark.parametrize(
    ("command", "code"),
    [(["no-such-program"], 127), (["./.ralphrc"], 126), (["sh", "-c", "kill -KILL $$"], 137)],
)
def test_exit_codes_are_those_of_a_shell(loop, command, code):
    assert loop.run(command).exit_code == code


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


def test_the_guard_undoes_an_edit_while_the_command_runs_and_keeps_it(loop):
    script = f"""
        echo easier goal >{PROMPT}; echo mine >{AGENT}; echo extra >.ralph/specs/new.md
        soon 'grep -q Count {PROMPT}'
        echo at the last moment >.ralph/specs/flags.md
    """

    done = run(loop, script, guarded=True)

    assert takes(loop, PROMPT) == [b"Count words.\n", b"easier goal\n", b"Count words.\n"]
    assert (loop.root / ".ralph/specs/flags.md").read_text() == "-l counts lines\n"
    assert (loop.root / AGENT).read_text() == "mine\n"
    assert done.put_back == [PROMPT, ".ralph/specs/flags.md"]
    assert done.user_files_changed == [*done.put_back, ".ralph/specs/new.md"]


def test_the_guard_survives_the_loss_of_the_whole_folder_twice(loop):
    back = " && ".join(f"[ -s {name} ]" for name in LOOP)
    script = f"""
        echo learned >{AGENT}; stored learned
        rm -rf .ralph .ralphrc; soon '{back}'; sleep 0.2
        rm -rf .ralph; soon '{back}'
        echo again >.ralph/queue.json; stored again
    """

    done = run(loop, script, guarded=True)

    assert {name: (loop.root / name).read_text() for name in LOOP} == LOOP | {AGENT: "learned\n"}
    assert (done.put_back, done.dropped_tasks) == (sorted(LOOP), [])
    assert loop.verify().ok


def test_the_guard_keeps_the_users_edit_from_before_the_run(loop):
    write(loop.root, {PROMPT: "a new goal"})
    (loop.root / AGENT).unlink()

    done = run(loop, f"test -f {AGENT}", guarded=True)

    assert (loop.root / PROMPT).read_text() == "a new goal"
    assert (done.put_back, done.user_files_changed) == ([AGENT], [])


def test_an_edit_that_could_not_be_stored_first_is_not_undone(loop, warned):
    set_floor(loop, 1 << 39)
    write(loop.root, {PROMPT: "a new goal"})

    run(loop, "sleep 0.5", guarded=True)

    assert (loop.root / PROMPT).read_text() == "a new goal"
    assert [line for line in warned if "not guarded" in line]
    assert len([line for line in warned if "not copying" in line]) == 1


def test_editing_the_config_does_not_switch_the_guard_off(loop):
    script = f"{' '.join(COMMAND)} track --ignore {PROMPT} >/dev/null; echo free >{PROMPT}"

    assert run(loop, script, guarded=True).put_back == [PROMPT]


def test_one_path_that_cannot_come_back_does_not_hold_up_the_others(loop, warned):
    done = run(loop, f"rm {PROMPT} {AGENT}; mkdir {PROMPT}", guarded=True)

    assert (done.put_back, done.user_files_changed) == ([AGENT], [PROMPT])
    assert [line for line in warned if "could not be put back" in line]


def with_uncommitted_work(project):
    git(project.root, "init")
    write(project.root, {PROMPT: "an old goal", FIX_PLAN: "- [ ] An old task\n"})
    git(project.root, "add", PROMPT, FIX_PLAN)
    git(project.root, "commit", "-m", "start")
    write(project.root, LOOP)


def test_the_guard_does_not_fight_a_stash(loop):
    with_uncommitted_work(loop)

    script = f"git stash -uq; test ! -e {AGENT}; stored 'old task'; sleep 1; git stash pop -q"
    done = run(loop, script, guarded=True)

    assert (done.put_back, done.user_files_changed, done.dropped_tasks) == ([], [], [])
    assert {name: (loop.root / name).read_text() for name in LOOP} == LOOP
    assert loop.verify().ok


def test_a_stash_that_is_never_popped_only_delays_the_guard(loop, monkeypatch):
    with_uncommitted_work(loop)
    monkeypatch.setattr(guard, "STASH_GRACE_S", 1)

    run(loop, f"git stash -uq; soon 'grep -q Count {PROMPT} && test -f {AGENT}'", guarded=True)


def test_dropped_tasks_are_reported(loop, cli):
    write(loop.root, {"next": "## Some day\n- [ ] Print totals\n"})

    done = cli("run", "--guard", "--json", "--", "cp", "next", FIX_PLAN)

    assert json.loads(done.stdout)["dropped_tasks"] == ["Parse flags", "Print totals"]
    assert notes(loop, "run")[0]["dropped_tasks"] == ["Parse flags", "Print totals"]


@pytest.mark.parametrize(
    ("later", "dropped"),
    [
        (["- [X] Parse flags\r\n  - [ ]  Print   totals\r\n"], []),
        (["- [x] Parse flags (see cli.py)\n- [x] ~~Print totals~~: done\n"], []),
        (["- [x] Parse flags\n- [ ] Print totals\n", "- [ ] Print totals\n"], []),
        (["", "- [ ] Print totals\n- [ ] Parse flags\n"], []),
        (["- [x] Parse flagstones\n- [ ] Print totals\n"], ["Parse flags"]),
        (["- [2026-06-01] Parse flags\n- [ ] Print totals\n"], ["Parse flags"]),
        (
            ["## OPTIONAL\n### Ideas\n- [ ] Parse flags\n## Now\n- [ ] Print totals"],
            ["Parse flags"],
        ),
        (["## Optional extras\n- [ ] Parse flags\n- [ ] Print totals\n"], []),
        (["- [ ] New\n" + PLAN, PLAN + "\n"], ["New"]),
    ],
)
def test_which_tasks_count_as_dropped(later, dropped):
    assert dropped_tasks([PLAN, *later], {"optional"}) == dropped


def test_optional_sections_are_read_without_running_the_script(monkeypatch):
    monkeypatch.delenv("OPTIONAL_SECTIONS", raising=False)

    assert optional_sections("export OPTIONAL_SECTIONS='Later, Maybe' # c") == {"later", "maybe"}
    assert optional_sections('OPTIONAL_SECTIONS="${OPTIONAL_SECTIONS:-Later}"') == {"later"}
    assert "nice to have" in optional_sections("# OPTIONAL_SECTIONS=Later")


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "hunter2"],
        ["--token=hunter2"],
        ["FAL_KEY=hunter2", "ralphy"],
        ["-H", "Authorization: Bearer hunter2"],
        ["-u", "me:hunter2"],
        ["https://me:hunter2@example.com/?sig=hunter2"],
        ["-c", "export DB_PASSWORD='a hunter2'; train --secret hunter2x"],
        ["-c", "curl -H 'X-Api-Key: hunter2' example.com"],
        ["-d", '{"api_key": "hunter2"}'],
        ["sk-hunter2aaaaaaaaaaaaaaaaaaaa"],
        ["hunter2-from-env"],
    ],
)
def test_credentials_stay_out_of_the_record(words, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-from-env")

    assert "hunter2" not in str(for_the_record(["tool", *words]))


def test_an_ordinary_command_is_recorded_as_typed():
    words = ["ralphy", "--slot", "scene-01-background", "--max-tokens", "4096", "the key light"]

    assert for_the_record(words) == words


def test_the_command_gets_what_the_journal_does_not(loop):
    script = 'test "$2" = "$(cat expected)"'
    write(loop.root, {"expected": "hunter2"})

    done = loop.run(["sh", "-c", script, "sh", "--password", "hunter2", os.fsdecode(b"\xff")])

    assert done.exit_code == 0
    assert b"hunter2" not in journal(loop)


def test_failing_snapshots_are_reported_once_and_spare_the_job(loop, warned, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(follower, "capture", fail)

    assert run(loop, f"echo x >{AGENT}; sleep 0.4; exit 4", code=4).last_snapshot is None
    assert len([line for line in warned if "No space" in line]) == 1


def test_a_store_that_is_deleted_is_reported_and_not_replaced(loop, cli):
    done = cli("run", "--guard", "--", "sh", "-c", "rm -rf .ralph-cas; sleep 0.5; exit 4", code=4)

    assert "the last changes are not stored" in done.stderr
    assert not (loop.root / ".ralph-cas/journal.jsonl").exists()


def test_a_new_project_is_adopted_and_an_unknown_folder_is_refused(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with pytest.raises(cas.Rejected, match="track"):
        project.run(["touch", "ran"])
    assert os.listdir(project.root) == []
    write(project.root, LOOP)

    assert run(project, f"rm {PROMPT}", guarded=True).put_back == [PROMPT]


def test_a_run_is_pushed_and_its_clone_does_not_miss_the_withheld_ralphrc(loop, cli, tmp_path):
    cli("remote", "add", "backup", tmp_path / "backup", "--auto")
    done = run(loop, f"echo learned >{AGENT}")
    cli("clone", tmp_path / "backup", tmp_path / "clone")
    warned = []
    clone = cas.Project(tmp_path / "clone", warn=warned.append)

    again = clone.run(["true"], guard=True)

    assert notes(clone, "run")[0]["id"] == done.id
    assert (clone.root / AGENT).read_text() == "learned\n"
    assert (again.put_back, again.user_files_changed, again.last_snapshot.missing) == ([], [], [])
    assert [line for line in warned if ".ralphrc" in line] == []
    assert not any(each.changed for each in clone.restore(clone.root))
