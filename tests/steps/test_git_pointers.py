"""Submodules and worktrees, whose `.git` is a one-line file that names their repository."""

import shutil

import pytest

import cas
from cas.steps.losses import lost_to_git
from cas.store import step_journal
from tests.by_hand import git, write

from .test_undo import step


def repository(folder, files):
    write(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return folder


@pytest.fixture
def nested(project, tmp_path):
    """A repository with a submodule in vendor/lib, and a worktree in side."""
    library = repository(tmp_path / "library", {"lib.py": "x = 1\n"})
    root = repository(project.root, {"app.py": "print(1)\n", ".gitignore": "side/\n"})
    git(root, "worktree", "add", "-q", "side")
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/lib")
    git(root, "commit", "-qm", "library")
    project.adopt()
    return project


def top_of(folder):
    return git(folder, "rev-parse", "--show-toplevel").decode().strip()


@pytest.mark.parametrize("way_back", ["undo", "restore"])
def test_a_deleted_submodule_and_worktree_work_again(nested, way_back):
    root = nested.root
    for folder in ("vendor", "side"):
        shutil.rmtree(root / folder)
    assert nested.snapshot().gone_repositories == []

    nested.undo() if way_back == "undo" else nested.restore(["vendor", "side"])

    for folder in (root / "vendor/lib", root / "side"):
        assert top_of(folder) == str(folder)
        assert git(folder, "status", "--porcelain") == b""
    assert git(root, "submodule", "status").startswith(b" ")
    assert nested.verify(strict=True).ok


def test_a_project_that_is_a_worktree_is_one_again_after_the_loss_of_its_folder(tmp_path):
    main = repository(tmp_path / "main", {"app.py": "print(1)\n"})
    git(main, "worktree", "add", "-q", str(root := tmp_path / "feature"))
    cas.Project(root).adopt()
    shutil.rmtree(root)
    root.mkdir()

    done = cas.Project(root).repair()

    assert git(root, "branch", "--show-current").strip() == b"feature"
    assert "not kept" not in done.mended[0].detail


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("worktree remove side", "side"),
        ("worktree move side other", "side"),
        ("mv vendor/lib vendor/other", "vendor/lib"),
    ],
)
def test_no_pointer_is_written_that_git_has_given_up(nested, command, folder):
    git(nested.root, *command.split())
    nested.snapshot()
    nested.undo()
    assert list((nested.root / folder).glob("*.py"))
    assert not (nested.root / folder / ".git").exists()


def test_a_pointer_that_alone_was_deleted_stays_deleted(nested):
    (nested.root / "vendor/lib/.git").unlink()
    assert nested.snapshot().gone_repositories == ["vendor/lib/.git"]
    shutil.rmtree(nested.root / "vendor")
    nested.undo()
    assert [path.name for path in (nested.root / "vendor/lib").iterdir()] == ["lib.py"]


def test_a_clone_gets_no_pointer(nested, tmp_path):
    nested.push(str(tmp_path / "remote"))
    (tmp_path / "copy").mkdir()
    cas.Project(tmp_path / "copy").clone(tmp_path / "remote")
    assert [path.name for path in (tmp_path / "copy/vendor/lib").iterdir()] == ["lib.py"]


@pytest.mark.parametrize("script", ["rm vendor/lib/*", "rm -r vendor"])
def test_git_is_not_said_to_lack_what_a_submodule_has_committed(nested, script):
    step(nested, "echo draft > vendor/lib/draft.py")
    step(nested, script)
    root = str(nested.root)
    assert lost_to_git(root, next(step_journal.newest_first(root))) == ["vendor/lib/draft.py"]


def test_a_repository_in_the_project_has_its_files_only_while_it_is_there(nested):
    repository(nested.root / "inner", {"a.py": "a = 1\n", "b.py": "b = 2\n"})
    nested.snapshot()
    root = str(nested.root)
    for script, lost in (("rm inner/a.py", []), ("rm -rf inner", ["inner/b.py"])):
        step(nested, script)
        assert lost_to_git(root, next(step_journal.newest_first(root))) == lost
