"""What `run --guard` puts back, and what it leaves alone."""

from cas.capture import guard
from cas.store.handle import Store
from tests.by_hand import git, write
from tests.conftest import COMMAND

from .tools import AGENT, FIX_PLAN, LOOP, PROMPT, run, set_floor, takes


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


def test_the_guards_step_names_the_required_files_that_an_earlier_step_missed(project):
    (project.root / "plan.md").write_text("plan")
    project.track("plan.md", required=True)
    on_guard = guard.Guard(Store(str(project.root), print))
    (project.root / "plan.md").unlink()
    project.snapshot()

    on_guard.enforce()

    missed, returned = project.history()[-2:]
    assert missed.deleted == ["plan.md"]
    assert (returned.by, returned.added) == ("guard", ["plan.md"])
