"""The hook, and its place in Claude Code's settings."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import cas
from cas.capture import snapshot
from cas.store import history, lock
from tests.by_hand import eventually, write
from tests.conftest import COMMAND

from .tools import AGENT, generate, is_unchanged, journal, set_floor, takes

PERSONAL = ".claude/settings.local.json"
THEIRS = {
    "env": {"GREETING": "привет \ud83d"},
    "permissions": {"allow": ["Bash(ls)"]},
    "ratio": 1.5,
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "lint; /bin/ralph-cas hook"}]}],
        "SessionEnd": [],
    },
}


def settings(project, name=PERSONAL):
    return json.loads((project.root / name).read_text())


def quieten(project):
    eventually(lambda: project.snapshot() and is_unchanged(str(project.root)))


def test_installing_keeps_other_settings_and_twice_adds_nothing(loop, cli):
    write(loop.root, {PERSONAL: "\ufeff" + json.dumps(THEIRS, indent=1).replace("\n", "\r\n")})
    (loop.root / PERSONAL).chmod(0o600)

    cli("hooks", "install")

    installed = settings(loop)
    assert [len(groups) for groups in installed["hooks"].values()] == [2, 0, 1, 1, 1, 1]
    assert not loop.install_hooks().changed
    assert settings(loop) == installed
    cli("hooks", "uninstall")
    assert settings(loop) == THEIRS
    assert (loop.root / PERSONAL).stat().st_mode & 0o777 == 0o600


def test_shared_settings_name_no_path_and_a_symlink_stays_one(loop, source):
    (loop.root / ".claude").mkdir()
    link = loop.root / ".claude/settings.json"
    link.symlink_to(source("dotfiles.json", b""))

    loop.install_hooks(shared=True)

    assert link.is_symlink()
    groups = settings(loop, link)["hooks"]
    assert list(groups) == [
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "UserPromptSubmit",
        "Stop",
    ]
    assert groups["PreToolUse"][0]["hooks"][0]["command"] == "ralph-cas hook"
    loop.uninstall_hooks()
    assert settings(loop, link) == {}


def test_a_moved_installation_replaces_its_old_command(loop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/my tools/python")
        loop.install_hooks()

    assert loop.install_hooks().changed
    assert "my tools" not in str(settings(loop))
    assert len(settings(loop)["hooks"]["PreToolUse"]) == 1


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1,}',
        "// mine\n{}",
        "[]",
        '{"hooks": []}',
        '{"hooks": {"PostToolUse": {}}}',
        '{"a": 1, "a": 2}',
        '{"a": 1e999}',
        "[" * 100_000,
        b"\xff\xfe{\0}\0",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_settings_that_could_not_be_written_back_are_refused(project, text):
    write(project.root, {PERSONAL: text, "assets/a.png": "A"})
    before = (project.root / PERSONAL).read_bytes()

    for verb in (project.install_hooks, project.uninstall_hooks):
        with pytest.raises(cas.Rejected, match="left as it is"):
            verb()

    assert (project.root / PERSONAL).read_bytes() == before


def test_the_installed_command_works_silently_from_any_folder(loop, tmp_path):
    loop.install_hooks()
    command = settings(loop)["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    ways = [
        (loop.root / ".ralph/specs", {}, {}),
        (tmp_path, {"CLAUDE_PROJECT_DIR": str(loop.root)}, {"cwd": str(tmp_path)}),
        (tmp_path, {}, {"cwd": str(tmp_path), "tool_input": {"file_path": str(loop.root / AGENT)}}),
    ]
    for number, (folder, env, call) in enumerate(ways):
        write(loop.root, {AGENT: str(number)})

        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env=os.environ | env | {"PATH": ""},
            input=json.dumps(call).encode(),
            capture_output=True,
        )

        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        assert loop.get(AGENT) == b"%d" % number


def test_at_the_top_of_a_ralphy_workspace_it_covers_every_project(project, cli):
    inner = cas.Project(project.root / "workspace/projects/tea-001")
    generate(inner.root, "bg", b"A")
    inner.adopt()
    set_floor(inner, 0)
    project.install_hooks()
    generate(inner.root, "bg", b"B", overwrite=True)

    cli("hook", env={"CLAUDE_PROJECT_DIR": str(project.root)})

    assert takes(inner, "bg") == [b"A", b"B"]
    assert not (project.root / ".ralph-cas").exists()


def test_with_nothing_changed_it_writes_nothing(loop, cli):
    write(loop.root, {AGENT: "edited"})
    time.sleep(0.05)
    cli("hook")
    before = journal(loop)

    cli("hook")

    assert journal(loop) == before


def edit_keeping_size_and_mtime(project):
    status = (path := project.root / AGENT).stat()
    path.write_bytes(b"x" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        edit_keeping_size_and_mtime,
        lambda project: write(project.root, {".ralph/specs/deep/new.md": "new"}),
        lambda project: write(project.root, {".ralph/queue.json": "{}"}),
        lambda project: write(project.root, {".ralph/logs/metrics.jsonl": ""}),
        lambda project: (project.root / AGENT).unlink(),
        lambda project: (project.root / AGENT).chmod(0o755),
        lambda project: set_floor(project, 1),
        lambda project: project.tag(AGENT, "good"),
        lambda project: (project.root / ".ralph-cas/journal.jsonl").unlink(),
        lambda project: shutil.rmtree(project.root / ".ralph-cas/vault"),
        lambda project: shutil.rmtree(project.root / ".ralph-cas"),
        lambda project: write(project.root, {".ralph-cas/cache/stamps": "damaged"}),
    ],
)
def test_no_change_passes_for_quiet(loop, change):
    quieten(loop)

    change(loop)

    assert not is_unchanged(str(loop.root))


def test_a_commit_just_after_the_snapshots_own_does_not_pass_for_quiet(loop, monkeypatch):
    quieten(loop)
    monkeypatch.setattr(snapshot, "remember_digests", lambda *_: loop.tag(AGENT, "good"))

    head = loop.snapshot().head

    assert history.load(str(loop.root)).state.summary.head != head
    assert not is_unchanged(str(loop.root))


def test_ignored_folders_are_not_walked_and_do_not_disturb_it(project, monkeypatch):
    generate(project.root, "bg", b"A")
    write(project.root, {"node_modules/a/b.js": "1", "render/raw-frames/1.png": "1"})
    project.adopt()
    listed, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or real(path))
    quieten(project)

    write(project.root, {"node_modules/a/c.js": "2", "render/raw-frames/2.png": "2"})

    assert is_unchanged(str(project.root))
    assert listed
    assert [path for path in listed if "node_modules" in path or "raw-frames" in path] == []


@pytest.mark.parametrize(
    "given",
    [b"\xff{", b"[1]", b'{"cwd": "\\u0000", "tool_input": 3}', b"[" * 100_000, b'{"a": "\\x"}'],
    ids=len,
)
def test_bad_input_and_unknown_arguments_do_not_stop_it(loop, cli, given):
    write(loop.root, {AGENT: "edited"})

    done = cli("hook", "--new-option", input=given, text=False)

    assert done.stdout + done.stderr == b""
    assert loop.get(AGENT) == b"edited"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_event_is_read_however_it_is_encoded(loop, cli, encoding):
    write(loop.root, {AGENT: "edited"})
    event = {"hook_event_name": "PostToolUse", "tool_name": "Write", "more": ["é", 1.5, None]}

    cli("hook", input=f" {json.dumps(event)}\r\n".encode(encoding), text=False)

    assert loop.history(tail=1)[0].by == "Write"


def test_input_that_never_ends_does_not_hold_it(loop):
    with subprocess.Popen([*COMMAND, "hook"], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0


def test_a_held_lock_is_reported_without_blocking(loop, cli):
    write(loop.root, {AGENT: "edited"})

    with lock.exclusive(loop._store, "put"):
        assert "gave up" in cli("hook", code=1).stderr


def test_what_is_wrong_is_said_with_exit_1(no_shelter, loop, cli):
    (loop.root / AGENT).unlink()
    assert f"{AGENT} is missing" in cli("hook", code=1).stderr

    shutil.rmtree(loop.root / ".ralph-cas")
    assert "there is no store" in cli("hook", code=1).stderr
    assert not (loop.root / ".ralph-cas").exists()
