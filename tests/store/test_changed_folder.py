"""A reference means the same for as long as a project is open, whatever `os.chdir` does."""

import os

import pytest

import cas
from cas.workspace import each_project
from tests.by_hand import write


@pytest.fixture(params=["", "..", "sub"], ids=["at the root", "outside", "in a subfolder"])
def moved(request, project, monkeypatch):
    """The project, opened in one folder by a program now in another, and what n.md held."""
    write(project.root, {"n.md": "top", "sub/n.md": "sub", "other/n.md": "other"})
    project.track("*.md")
    monkeypatch.chdir(project.root / request.param)
    opened = cas.Project(project.root)
    os.chdir(project.root / "other")
    return opened, "sub/n.md" if request.param == "sub" else "n.md"


def test_references_start_where_the_project_was_opened(moved):
    project, path = moved
    content = (project.root / path).read_bytes()
    assert project.get("n.md") == project.get("n.md@v1") == content
    assert project.tag("n.md", "good").name == path
    assert project.show("n.md").blake3 == project.show(project.root / path).blake3
    (project.root / path).unlink()
    assert [each.path for each in project.restore("n.md")] == [path]


def test_track_ignores_what_lies_in_the_later_folder(moved):
    project, _ = moved
    write(project.root, {"other/a.txt": "other", "sub/deep/a.txt": "deep"})
    project.track("a.txt")  # No such file where it was opened, so this is a pattern.
    assert {"other/a.txt", "sub/deep/a.txt"} <= {item.name for item in project.ls()}


def test_files_that_go_in_and_out_are_found_as_open_finds_them(moved):
    project, _ = moved
    project.put("n.md", "taken")
    project.export("taken", "copy.txt")
    assert (project.root / "other/copy.txt").read_text() == "other"


def test_a_project_opens_from_a_folder_that_was_deleted(project, tmp_path, monkeypatch):
    project.put(b"take", "s.png")
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert cas.open(project.root).get("assets/s.png") == b"take"


def test_a_workspace_is_walked_to_its_end_though_the_action_changes_folder(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / "all" / name).mkdir(parents=True)
        cas.Project(tmp_path / "all" / name).put(b"take", "s.png")
    monkeypatch.chdir(tmp_path)
    outcomes = each_project("all", lambda project: os.chdir(project.root))
    assert [each.project for each in outcomes] == ["a", "b"]
