"""Capture that nobody asked for leaves git as it found it, on every branch."""

import json

import pytest

from cas.store import history
from tests.by_hand import write

from .tools import git

pytestmark = pytest.mark.usefixtures("no_syncs")
LOG = "logs/generations.jsonl"


@pytest.fixture
def hook(project, cli):
    event = json.dumps({"hook_event_name": "PostToolUse", "cwd": str(project.root)})
    return lambda code=0: cli(
        "hook", input=event, code=code, env={"CLAUDE_PROJECT_DIR": str(project.root)}
    )


def commit(root, files=None):
    write(root, files or {})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "work")


def status(root):
    return git(root, "status", "--porcelain")


@pytest.fixture
def branches(project):
    """Each has its own take and its own line of the log. Only `other` has the slot `b`."""
    root = project.root
    git(root, "init", "-qb", "main")
    write(root, {"assets/a.png": "first", LOG: '{"take":1}\n'})
    project.adopt()
    commit(root)
    git(root, "switch", "-qc", "other")
    (root / "assets/a.png").rename(root / "assets/a.v1.png")
    write(root, {"assets/a.png": "second", "assets/b.png": "b", LOG: '{"take":1}\n{"take":2}\n'})
    project.snapshot()
    commit(root)
    return root


def test_git_sees_nothing_of_ours_in_a_web_repository(project, cli, hook):
    root = project.root
    git(root, "init", "-q")
    commit(root, {"assets/style.css": "a {}", "assets/logo.png": "1", "assets/old.png": "2"})
    cli("hooks", "install")
    assert status(root) == ""
    git(root, "rm", "-q", "assets/old.png")
    commit(root, {"assets/style.css": "b {}"})
    hook()
    assert status(root) == ""
    assert project.verify(strict=True).ok


def test_a_switch_of_branch_changes_no_file_and_verifies(project, branches, hook):
    for branch in ("main", "other", "main"):
        git(branches, "switch", "-q", branch)
        assert project.verify().ok
        hook()
        assert status(branches) == ""
        assert project.verify().ok
    assert len(history.load(str(branches)).state.slots["a"].versions) == 2
    events = history.load(str(branches)).events()
    assert [each.path for each in events if type(each).__name__ == "Accepted"] == [LOG, LOG]


def test_a_committed_take_gets_no_name_and_the_manifest_lags_until_a_snapshot(
    project, branches, monkeypatch
):
    monkeypatch.chdir(branches)
    (branches / "assets/b.png").unlink()
    commit(branches, {"assets/b.png": "again"})

    project.run(["true"])

    assert status(branches) == ""
    assert project.get("b@v1") == b"b"
    verdict = project.verify()
    assert (verdict.ok, [note.path for note in verdict.notes]) == (True, ["asset-manifest.json"])
    project.snapshot()
    assert project.verify(strict=True).ok


def test_a_first_run_writes_no_manifest_into_a_clean_tree(project, monkeypatch):
    monkeypatch.chdir(project.root)
    git(project.root, "init", "-q")
    commit(project.root, {"assets/a.png": "first", LOG: "{}\n"})
    project.run(["true"])
    assert status(project.root) == ""
    assert project.verify().ok


@pytest.mark.parametrize("way", ["commit", "reset", "clean"])
def test_a_loss_that_no_switch_explains_is_still_a_problem(project, branches, way):
    git(branches, "switch", "-q", "main")
    git(branches, "switch", "-q", "other")
    if way == "commit":
        commit(branches, {LOG: '{"take":1}\n'})
    elif way == "reset":
        write(branches, {LOG: '{"take":1}\n{"take":2}\n{"take":3}\n'})
        project.snapshot()
        git(branches, "reset", "-q", "--hard")
    else:
        write(branches, {"assets/c.png": "never committed"})
        project.snapshot()
        git(branches, "clean", "-qfd")
    project.snapshot()
    assert [problem.kind for problem in project.verify().problems] == [
        "missing" if way == "clean" else "log-truncated"
    ]
