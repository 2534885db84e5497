"""What is left out, when a step uncovers it or deletes it."""

import json
import re
import shutil

import pytest

from tests.by_hand import git, write

from .conftest import whole_tree

BUILT = {
    ".gitignore": "target/\n",
    "Cargo.toml": "[package]\n",
    "target/debug/app": "built",
    "env/pyvenv.cfg": "home = /usr/bin\n",
    "env/lib/module.py": "installed",
}


@pytest.mark.parametrize("marker", [".gitignore", "Cargo.toml"])
def test_undoing_the_loss_of_a_marker_leaves_the_folder_that_it_marked(project, marker):
    git(project.root, "init", "-q")
    write(project.root, BUILT)
    project.adopt()
    before = whole_tree(project.root)
    (project.root / marker).unlink()
    write(project.root, {"target.txt": "new"})
    project.snapshot()

    step = project.history()[-1]
    project.undo(step.step)

    assert (step.added, step.first_stored) == (["target.txt"], 1)
    assert whole_tree(project.root) == before


def test_an_environment_outlives_the_undo_of_a_step_that_broke_it(project):
    write(project.root, BUILT)
    project.adopt()
    (project.root / "env/pyvenv.cfg").unlink()
    write(project.root, {"Cargo.toml": "broken"})
    project.snapshot()

    project.undo(project.history()[-1].step)

    assert (project.root / "Cargo.toml").read_text() == BUILT["Cargo.toml"]
    assert (project.root / "env/lib/module.py").read_text() == "installed"


@pytest.mark.parametrize("command", ["snapshot", "undo"])
def test_a_deleted_repository_is_said_once_to_be_beyond_undo(project, cli, command):
    write(project.root, {"lib/a.py": "nested", "tree/.git": "gitdir: elsewhere\n", "tree/b": "b"})
    for folder in (project.root, project.root / "lib"):
        git(folder, "init", "-q")
    project.adopt()
    for name in ("lib", "tree"):
        shutil.rmtree(project.root / name)

    said = cli(command).stderr

    assert re.findall(r"(\S+) is gone; .* cannot bring it back", said) == ["lib/.git", "tree/.git"]
    assert cli("snapshot").stderr == ""


def test_the_agent_is_told_that_it_deleted_the_repository(project, cli):
    write(project.root, {"app.py": "print(1)"})
    git(project.root, "init", "-q")
    project.adopt()
    shutil.rmtree(project.root / ".git")
    call = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "cwd": str(project.root)}

    answer = json.loads(cli("hook", input=json.dumps(call)).stdout)

    assert ".git is gone" in answer["hookSpecificOutput"]["additionalContext"]
