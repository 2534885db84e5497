"""The mistakes that a new user makes, each of which is answered with what to do instead."""

import json
import shutil

import pytest

import cas
from tests.by_hand import git, write
from tests.conftest import run_cli


@pytest.fixture
def film(project, no_syncs):
    write(project.root, {"take.png": "third", "data/a.csv": "1"})
    project.adopt()
    project.put(b"first", "a.png")
    project.put(b"second", "b.png")
    return project


@pytest.mark.parametrize(
    ("typed", "code", "advice"),
    [
        (["init"], 2, "Did you mean 'adopt'?"),
        (["log"], 0, "`ralph-cas history`"),
        (["diff", "2"], 2, "--step 2"),
        (["diff", "data/a.csv"], 2, "data/a.csv@v1 data/a.csv"),
        (["put", "take.png", "a"], 1, "--slot a"),
        (["mv", "a", "b"], 1, "is the slot b's"),
        (["run", "echo hello"], 127, "sh -c"),
    ],
)
def test_a_command_that_is_typed_as_for_another_tool(film, cli, typed, code, advice):
    assert advice in cli(*typed, code=code).stderr


def test_a_slot_that_is_removed_twice(film, cli):
    film.rm("a")
    printed = cli("rm", "a").stdout
    assert "a was removed already" in printed and "`ralph-cas restore a`" in printed


def test_repair_of_deleted_files_points_to_undo(film, cli):
    shutil.rmtree(film.root / "data")
    assert "data/a.csv; see `ralph-cas undo`" in cli("repair").stdout


def test_restoring_a_folder_that_was_never_pushed_is_no_silent_success(project, tmp_path):
    git(project.root, "init", "-q")
    write(project.root, {".gitignore": "data/\n", "data/a.csv": "1"})
    project.adopt()
    project.push(str(tmp_path / "remote"))
    (tmp_path / "copy").mkdir()
    (copy := cas.Project(tmp_path / "copy")).clone(tmp_path / "remote")
    with pytest.raises(cas.NotFound, match="never sent to this copy"):
        copy.restore("data")


@pytest.mark.parametrize("command", [("hooks", "install"), ("run", "true")])
def test_starting_without_adopt_still_says_what_is_not_kept(project, cli, command):
    write(project.root, {"node_modules/a/index.js": "", ".env": "KEY=1", "app.js": ""})
    said = cli(*command).stderr
    assert "left out, as it can be rebuilt: node_modules" in said
    assert "kept only in your data folder: .env" in said


def test_a_snapshot_says_once_that_a_logged_file_is_outside_the_project(project, cli):
    project.log("user-prompt", {"text": "first"})
    project.adopt()
    entry = {"kind": "video", "source": "clip.mp4", "dest": "workspace/.ralph/refs/clip.mp4"}
    write(project.root, {"logs/user-assets.jsonl": json.dumps(entry) + "\n"})
    assert "outside the project, such as workspace/.ralph/refs" in cli("snapshot").stderr

    with (project.root / "logs/user-assets.jsonl").open("a") as log:
        log.write(json.dumps({"kind": "doc", "source": "https://example.com"}) + "\n")
    assert cli("snapshot").stderr == ""


def test_du_counts_the_history_of_private_files(project):
    write(project.root, {"model.key": bytes(100_000)})
    project.adopt()
    use = project.du()
    assert 100_000 <= use.classes["private"] <= use.total_bytes


def test_installing_the_hook_from_a_folder_below_names_the_projects_file(film):
    printed = run_cli(film.root / "data", "hooks", "install").stdout
    assert f"{film.root}/.claude/settings.local.json" in printed


def test_a_run_that_deletes_everything_says_that_the_repository_stays_lost(film, cli):
    git(film.root, "init", "-q")
    said = cli("run", "--", "rm", "-rf", ".git", ".ralph-cas", "data").stderr
    assert ".git was not kept" in said and (film.root / "data/a.csv").exists()


@pytest.mark.parametrize("settings", [{}, {".claude/settings.local.json": "{}"}])
def test_installing_the_hook_first_is_one_step_which_no_undo_takes_back(project, settings):
    write(project.root, {"app.js": "", **settings})
    project.install_hooks()
    assert [(step.by, step.first_stored) for step in project.history()] == [("adopt", 2)]
    project.undo(to=1)
    assert project.status().hooks.startswith("installed")
