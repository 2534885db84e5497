"""A `.ralph-cas` that is a symbolic link: to another project's store, or to another disk."""

import json
import shutil

import pytest

import cas
from cas.workspace import each_project
from tests.by_hand import git, write
from tests.conftest import run_cli

from .tools import AGENT, FIX_PLAN, PROMPT, journal, takes


@pytest.fixture(params=["worktree", "copy"])
def second(loop, tmp_path, request):
    """Another folder with only some of the project's files, and a link to its store."""
    folder = tmp_path / "second"
    if request.param == "worktree":
        git(loop.root, "init")
        git(loop.root, "add", PROMPT)
        git(loop.root, "commit", "-m", "start")
        git(loop.root, "worktree", "add", str(folder))
    write(folder, {FIX_PLAN: "another plan"})
    (folder / ".ralph-cas").symlink_to(loop.root / ".ralph-cas")
    return folder


def test_the_stores_real_parent_is_the_project(loop, second):
    before = journal(loop)

    run_cli(second, "hook", input=json.dumps({"cwd": str(second)}))
    run_cli(second / ".ralph", "snapshot")
    assert [each.project for each in each_project(second.parent, cas.Project.snapshot)] == [
        "project"
    ]

    assert journal(loop) == before
    assert cas.open(second).root == loop.root


@pytest.mark.parametrize("place", ["disk/store", "disk/tea/.ralph-cas"])
def test_a_store_that_was_moved_to_another_disk_keeps_its_project(loop, tmp_path, place):
    write((tmp_path / place).parent, {"other.txt": "1", AGENT: "not this project's"})
    shutil.move(loop.root / ".ralph-cas", tmp_path / place)
    (loop.root / ".ralph-cas").symlink_to(tmp_path / place)
    write(loop.root, {AGENT: "new"})

    run_cli(loop.root, "hook")
    assert [each.project for each in each_project(tmp_path, cas.Project.snapshot)] == ["project"]

    assert cas.open(loop.root).root == loop.root
    assert takes(loop, AGENT) == [b"Run pytest.\n", b"new"]
    assert loop.verify(strict=True).ok


def test_naming_the_second_folder_outright_leads_to_the_project_too(loop, second):
    before = journal(loop)

    run_cli(second.parent, "snapshot", "-C", second)

    assert (cas.Project(second).root, journal(loop)) == (loop.root, before)
