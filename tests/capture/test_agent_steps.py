"""The steps of an agent's turns, calls and runs, and what the agent and the user are told."""

import errno
import json
import os
import shlex
import shutil
import subprocess
import threading

import pytest
from ralph_cas_cli import hook as hook_command

import cas
from cas.capture.hook_setup import hook_state
from cas.store import disk
from tests.by_hand import eventually, stored_contents, write
from tests.conftest import COMMAND, run_cli

from .tools import is_unchanged, on_linux, set_floor

PERSONAL = ".claude/settings.local.json"
IGNORED = {"data/a.csv": "1\n", "data/b.csv": "2\n", "data/c.csv": "3\n", "notes.txt": "mine\n"}
pytestmark = pytest.mark.usefixtures("no_syncs")


def git(project, *arguments):
    done = subprocess.run(["git", *arguments], cwd=project.root, capture_output=True, check=True)
    return done.stdout.decode()


def event(project, name, **fields):
    return {"hook_event_name": name, "session_id": "one", "cwd": str(project.root), **fields}


def bash(command, call="1", **inputs):
    return {"tool_name": "Bash", "tool_use_id": call, "tool_input": {"command": command, **inputs}}


def steps(project, after=0):
    """Each step's cause and paths."""
    return [(s.by, s.added + s.changed + s.deleted) for s in project.history() if s.step > after]


def last(project):
    return project.history()[-1].step


@pytest.fixture
def repository(project, monkeypatch):
    write(project.root, {".gitignore": "data/\n", "src/app.py": "print(1)\n"})
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def app(repository):
    write(repository.root, IGNORED)
    repository.install_hooks()
    return repository


@pytest.fixture
def send(project, monkeypatch, capfd):
    """Give the hook an event, in this process, and return its reply."""

    def send(name, **fields):
        given = json.dumps(event(project, name, **fields)).encode()
        monkeypatch.setattr(hook_command, "_read_input", lambda: given)
        assert hook_command.run_hook() == 0
        return json.loads(capfd.readouterr().out or "null")

    return send


@pytest.fixture
def call(project, send):
    def call(command, **fields):
        send("PreToolUse", **bash(command), **fields)
        subprocess.run(command, shell=True, cwd=project.root, check=True, capture_output=True)
        return send("PostToolUse", **bash(command), **fields)

    return call


def context(reply):
    return reply["hookSpecificOutput"]["additionalContext"]


def test_history_tells_prompts_calls_and_the_users_own_edits_apart(app, send, call):
    start = last(app)
    edit = {"tool_name": "Edit", "tool_input": {"file_path": str(app.root / "src/app.py")}}

    write(app.root, {"notes.txt": "before the turn"})
    send("UserPromptSubmit", prompt="tidy\n the  repository")
    send("PreToolUse", **edit)
    write(app.root, {"src/app.py": "print(2)\n"})
    send("PostToolUse", **edit)
    write(app.root, {"notes.txt": "between calls"})
    call("echo 4 > data/d.csv")
    call("true")
    send("Stop")
    send("UserPromptSubmit", prompt="tidy\n the  repository")

    assert steps(app, start) == [
        ("you", ["notes.txt"]),
        ("prompt: tidy the repository", []),
        ("Edit src/app.py", ["src/app.py"]),
        ("you", ["notes.txt"]),
        ("Bash: echo 4 > data/d.csv", ["data/d.csv"]),
        ("prompt: tidy the repository", []),
    ]


def test_the_work_of_a_parallel_call_is_not_taken_for_the_users(app, send):
    start = last(app)

    send("PreToolUse", **bash("slow", "1"))
    write(app.root, {"one": "1"})
    send("PreToolUse", **bash("quick", "2"))
    write(app.root, {"two": "2"})
    send("PostToolUse", **bash("quick", "2"))
    send("Stop")  # The first call was interrupted, and has no hook after it.
    write(app.root, {"three": "3"})
    send("PreToolUse", **bash("next", "3"))

    assert steps(app, start) == [
        ("Bash: (had not ended)", ["one"]),
        ("Bash: quick (beside Bash)", ["two"]),
        ("you", ["three"]),
    ]


def test_the_last_writes_of_a_background_command_are_caught(app, send):
    start = last(app)
    send("PreToolUse", **bash("train", run_in_background=True))
    send("PostToolUse", **bash("train", run_in_background=True))

    write(app.root, {"data/model": "1"})
    send("Stop")
    write(app.root, {"data/model": "2"})
    send("UserPromptSubmit", prompt="go on")

    assert steps(app, start)[:2] == [
        ("Bash: (in the background)", ["data/model"]),
        ("you: or Bash in the background", ["data/model"]),
    ]
    with pytest.raises(cas.Rejected, match="your own work"):
        app.undo()


def test_the_agent_hears_once_what_it_deleted_and_the_advice_works(app, send, call):
    reply = call("git clean -fdx")

    assert "data/ (3 files)" in context(reply) and "notes.txt" in context(reply)
    assert reply["hookSpecificOutput"]["hookEventName"] == "PostToolUse"
    assert hook_state(app._store) == (f"installed in {PERSONAL}", None)
    assert (call("echo x > new"), send("Stop")) == (None, None)
    advice = shlex.split(context(reply).split("`")[1])
    run_cli(app.root, *advice[advice.index("undo") :])
    assert {path: (app.root / path).read_text() for path in IGNORED} == IGNORED


@pytest.mark.parametrize(
    ("commands", "is_told"),
    [
        (["git rm -q src/app.py && git commit -qm Remove"], False),
        (["mv notes.txt src/"], False),
        (["git stash -u"], False),
        (["rm src/app.py"], False),
        (["echo edited >> src/app.py", "rm src/app.py"], True),
    ],
)
def test_only_bytes_that_git_lacks_count_as_a_loss(app, call, commands, is_told):
    replies = [call(command) for command in commands]

    assert (replies[-1] is not None) == is_told


def test_a_file_that_cannot_be_kept_is_named_once_to_the_user_and_the_agent(app, send, call):
    set_floor(app, 10**9)

    reply = call("echo weights > model.pt")

    assert "model.pt" in reply["systemMessage"] and "model.pt" in context(reply)
    assert (call("true"), send("Stop"), send("UserPromptSubmit", prompt="on")) == (None,) * 3
    assert "model.pt" in context(send("UserPromptSubmit", prompt="new", session_id="two"))


def test_the_end_of_a_turn_never_sends_the_agent_back(app, send):
    set_floor(app, 10**9)
    write(app.root, {"model.pt": "weights"})

    assert list(send("Stop")) == ["systemMessage"]
    assert "model.pt" in context(send("UserPromptSubmit", prompt="on"))


def test_an_idle_call_loads_no_library(app, cli, send):
    send("UserPromptSubmit", prompt="look around")
    eventually(lambda: app.snapshot() and is_unchanged(str(app.root)))

    for name in ("PreToolUse", "PostToolUse", "Stop"):
        given = json.dumps(event(app, name, **bash("ls")))
        loaded = cli("hook", input=given, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

        assert "cas.capture.sessions" in loaded
        assert [each for each in ("typer", "msgspec", "blake3") if each in loaded] == []


def test_installing_leaves_git_clean_and_nothing_to_undo(repository, call):
    repository.install_hooks()
    call("true")

    assert git(repository, "status", "--porcelain") == ""
    repository.undo(to=repository.history()[0].step)
    assert (repository.root / PERSONAL).exists()


def test_an_earlier_installation_is_brought_up_to_date(repository):
    theirs, ours = {"command": "lint"}, {"type": "command", "command": "/old/ralph-cas hook"}
    earlier = "Bash|Write|Edit|MultiEdit|NotebookEdit|mcp__.*"
    hooks = {
        "PreToolUse": [{"matcher": earlier, "hooks": [theirs, ours]}],
        "PostToolUse": [{"matcher": "Bash", "hooks": [ours]}],
    }
    write(repository.root, {PERSONAL: json.dumps({"hooks": hooks})})
    text, warning = hook_state(repository._store)
    assert "up to date" in text and "/old/ralph-cas, which is gone" in warning

    repository.install_hooks()

    now = json.loads((repository.root / PERSONAL).read_text())["hooks"]
    assert now["PreToolUse"][0] == {"matcher": earlier, "hooks": [theirs]}
    assert {"Bash", "PowerShell", "Monitor"} < {*now["PreToolUse"][1]["matcher"].split("|")}
    assert [group["matcher"] for group in now["PostToolUse"]] == ["Bash"]
    assert hook_state(repository._store) == (f"installed in {PERSONAL}", None)


def test_a_hook_that_is_gone_or_switched_off_is_reported(app):
    def notes():
        return [note.detail for note in app.verify().notes if note.kind == "hook"]

    assert notes() == []
    write(app.root, {".claude/settings.json": '{"disableAllHooks": true}'})
    assert "disableAllHooks" in notes()[0]

    done = app.run(["git", "clean", "-qfdx"])

    assert "the hook is gone" in notes()[0] and notes()[0] in done.warnings
    app.uninstall_hooks()
    assert notes() == []


def test_the_users_hook_covers_adopted_projects_once_and_is_silent_elsewhere(app, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    env = {"CLAUDE_CONFIG_DIR": str(tmp_path / "claude")}
    write(tmp_path, {"claude/settings.json": '{"model": "theirs"}'})
    run_cli(elsewhere, "hooks", "install", "--user", env=env)
    files = (tmp_path / "claude/settings.json", app.root / PERSONAL)
    users, projects = (
        json.loads(file.read_text())["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
        for file in files
    )

    def together(folder, prompt, *commands):
        given = json.dumps(event(app, "UserPromptSubmit", prompt=prompt, cwd=str(folder)))
        script = "".join(f"echo {shlex.quote(given)} | {each} & " for each in commands) + "wait $!"
        done = subprocess.run(script + "; c=$?; wait; exit $c", shell=True, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    start = last(app)
    together(elsewhere, "not here", users)
    together(app.root, "alone", users)
    write(app.root, {"notes.txt": "edited"})
    together(app.root, "both", users, projects)

    assert steps(app, start) == [
        ("prompt: alone", []),
        ("you", ["notes.txt"]),
        ("prompt: both", []),
    ]
    assert os.listdir(elsewhere) == []
    run_cli(elsewhere, "hooks", "uninstall", "--user", env=env)
    assert json.loads(files[0].read_text()) == {"model": "theirs"}


def test_the_words_of_calls_prompts_and_runs_stay_on_this_machine(
    app, send, call, tmp_path, own_home
):
    # No masker could know the first for a secret.
    plain, shaped = "walrus-teapot-nine", "ghp_" + "Zq7" * 12
    send("UserPromptSubmit", prompt=f"log in with {plain} or {shaped}")
    call(f"date > made # {plain} {shaped}")
    app.run(["sh", "-c", "date > ran", plain, shaped])
    (remote := tmp_path / "remote").mkdir()
    run_cli(app.root, "remote", "add", "backup", remote)
    app.push()
    run_cli(tmp_path, "clone", remote, "clone")
    (tmp_path / "reports").mkdir()
    run_cli(app.root, "audit", "--html", tmp_path / "reports/audit.html", code=None)
    shutil.copytree(app.root, tmp_path / "copy", symlinks=True)

    def contents(folder):
        return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]

    seen = [(tmp_path / "reports/audit.html").read_bytes(), *contents(remote)]
    seen += (repr(report).encode() for report in (app.audit(), app.timeline()))
    for other in (tmp_path / "clone", tmp_path / "copy"):
        assert (other / "made").read_bytes() in stored_contents(other)
        seen += (*contents(other), *stored_contents(other))
        seen.append(repr(cas.Project(other).history()).encode())
    assert [data for data in seen if plain.encode() in data or shaped.encode() in data] == []
    assert {by.partition(":")[0] for by, _ in steps(app) if plain in by} == {
        "prompt",
        "Bash",
        "run",
    }
    assert not any(shaped.encode() in data for data in contents(own_home))


def test_a_run_sums_up_its_changes_and_names_the_undo_of_them_all(app, cli):
    write(app.root, {"src/app.py": "the user's edit"})
    script = "echo 1 > new; echo 2 > src/app.py; rm -r data; echo 3 > brief; sleep 0.6; rm brief"

    done = json.loads(cli("run", "--json", "--", "sh", "-c", script).stdout)

    assert (done["added"], done["changed"]) == (["new"], ["src/app.py"])
    assert done["deleted"] == ["data/a.csv", "data/b.csv", "data/c.csv"]
    mine, start, *later = steps(app, done["step"] - 2)
    assert (mine, start) == (("you", ["src/app.py"]), (f"run: sh -c '{script}'", []))
    assert {by for by, _ in later} == {start[0]}
    cli(*done["undo"].split()[1:])
    assert (app.root / "src/app.py").read_text() == "the user's edit"
    assert (app.root / "data/a.csv").exists() and not (app.root / "new").exists()


def test_one_undo_brings_back_what_git_clean_deleted_in_a_run(repository, cli):
    ignored = {**IGNORED, ".env": "KEY=made-up\n"}
    write(repository.root, ignored)

    said = cli("run", "--guard", "--", "git", "clean", "-fdx").stderr
    cli("undo")

    assert "deleted data/ (3 files), .env, notes.txt" in said and "undo --to" in said
    assert {path: (repository.root / path).read_text() for path in ignored} == ignored
    assert repository.verify().ok


def test_a_run_says_what_is_left_out(app):
    write(app.root, {"node_modules/a/index.js": "1", "scratch/result": "2"})
    app.track("scratch/", ignore=True)

    done = app.run(["true"])

    assert "scratch" in str(done.left_out) and "node_modules" not in str(done.left_out)
    assert "scratch" in done.warnings[0]
    assert done.undo is None


def test_within_a_run_a_tool_call_is_one_step_and_undo_from_outside_is_refused(app):
    def hook(name):
        given = shlex.quote(json.dumps(event(app, name, **bash("work"))))
        return f"echo {given} | {shlex.join(COMMAND)} hook"

    outside = f"env -u RALPH_CAS_RUN {shlex.join(COMMAND)} undo 2>&1 | grep -q 'is at work'"
    script = [hook("PreToolUse"), "echo 1 > one", "sleep 1.2", "echo 2 > two", hook("PostToolUse")]

    done = app.run(["sh", "-ec", "\n".join([*script, outside])])

    assert done.exit_code == 0
    assert steps(app, done.step) == [("Bash: work", ["one", "two"])]
    assert done.added == ["one", "two"]


@on_linux
def test_watch_owns_its_steps_and_names_once_a_file_that_stays_busy(project, warned, monkeypatch):
    monkeypatch.setattr("cas.capture.watch._LONGEST_BUSY_S", 0.3)
    write(project.root, {"assets/a.png": "A"})
    project.adopt()
    write(project.root, {"notes.txt": "new"})
    watcher = threading.Thread(target=project.watch, args=(stop := threading.Event(),))

    with open(project.root / "assets/b.png", "wb", buffering=0) as render:
        render.write(b"half")
        watcher.start()
        try:
            eventually(lambda: warned)
        finally:
            stop.set()
            watcher.join()

    assert warned == ["assets/b.png is still being written, and is not stored yet"]
    assert steps(project)[-1] == ("watch", ["notes.txt"])


def test_an_undo_after_the_store_came_back_leaves_earlier_work_alone(repository, cli):
    write(repository.root, IGNORED)
    cli("run", "--", "sh", "-c", "echo more >> notes.txt")

    cli("run", "--", "git", "clean", "-qffdx")

    deletion, comeback = repository.history()[-2:]
    assert deletion.by == "run: git clean -qffdx"
    assert deletion.deleted == comeback.added == sorted(IGNORED)
    assert "nothing to take back" in cli("undo").stdout
    assert (repository.root / "notes.txt").read_text() == "mine\nmore\n"


def test_a_shelter_that_lags_is_told(app, call, monkeypatch):
    link = disk.link

    def link_only_in_the_project(source, target):
        if not target.startswith(f"{app.root}/"):
            raise OSError(errno.EIO, "Input/output error")
        link(source, target)

    monkeypatch.setattr(disk, "link", link_only_in_the_project)
    assert "the shelter lags" in call("echo 4 > data/d.csv")["systemMessage"]


def test_thinning_is_told(app, call):
    config = app.root / ".ralph-cas/config.toml"
    config.write_text(config.read_text().replace("max_history_gb = 20", "max_history_gb = 0.001"))
    replies = [call("head -c 100000 /dev/urandom > data/weights") for _ in range(14)]
    assert any("thinned" in reply["systemMessage"] for reply in filter(None, replies))
