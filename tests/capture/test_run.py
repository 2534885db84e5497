"""What run records and passes on, and what it survives."""

import errno

import pytest

import cas
from cas.capture import watch as follower
from tests.by_hand import write
from tests.conftest import failing

from .tools import AGENT, LOOP, PROMPT, notes, run, takes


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
        "ralph-cas: `ralph-cas undo --to 2` takes back the whole run",
    ]


@pytest.mark.parametrize(
    ("command", "code"),
    [(["no-such-program"], 127), (["./.ralphrc"], 126), (["sh", "-c", "kill -KILL $$"], 137)],
)
def test_exit_codes_are_those_of_a_shell(loop, command, code):
    assert loop.run(command).exit_code == code


def test_failing_snapshots_are_reported_once_and_spare_the_job(loop, warned, monkeypatch):
    monkeypatch.setattr(follower, "capture", failing(errno.ENOSPC))

    assert run(loop, f"echo x >{AGENT}; sleep 0.4; exit 4", code=4).last_snapshot is None
    assert len([line for line in warned if "No space" in line]) == 1


def test_a_store_that_is_deleted_is_reported_and_not_replaced(no_shelter, loop, cli):
    done = cli("run", "--guard", "--", "sh", "-c", "rm -rf .ralph-cas; sleep 0.5; exit 4", code=4)

    assert "the last changes are not stored" in done.stderr
    assert not (loop.root / ".ralph-cas/journal.jsonl").exists()


def test_a_new_project_is_adopted(project, monkeypatch):
    monkeypatch.chdir(project.root)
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
