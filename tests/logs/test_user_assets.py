"""A user's file is copied in when its entry is logged, unless the config ignores it."""

import json

import pytest

from tests.by_hand import write


def log_asset(project, source, dest=None):
    fields = {"kind": "doc", "source": source} | ({"dest": dest} if dest else {})
    return project.log("user-asset", fields).fields


def kept_files(project):
    return [each.name for each in project.ls()]


def test_a_file_from_outside_is_copied_to_its_dest_or_to_refs(project, source):
    named = log_asset(project, source("brief.txt", b"one"), "docs/brief.txt")
    unnamed = log_asset(project, source("brief.txt", b"two"))
    assert kept_files(project) == [named["dest"], unnamed["dest"]]
    assert (project.root / "refs/brief.txt").read_bytes() == project.get(unnamed["blake3"])


@pytest.mark.parametrize(
    ("origin", "dest"),
    [
        ("data/rows.csv", None),
        ("data/rows.csv", "data/rows.csv"),
        ("data/rows.csv", "docs/rows.csv"),
        ("data/linked.csv", None),
        ("outside", "data/rows.csv"),
        ("outside", None),
    ],
)
def test_an_ignored_file_is_not_stored(project, source, origin, dest):
    outside = source("rows.csv", b"held out")
    (project.root / "data").mkdir()
    (project.root / "data/rows.csv").write_bytes(b"held out")
    (project.root / "data/linked.csv").symlink_to(outside)
    project.track(["data/", "refs/rows.csv"], ignore=True)

    written = log_asset(project, outside if origin == "outside" else origin, dest)

    assert "blake3" not in written and kept_files(project) == []
    stored = (path for path in (project.root / ".ralph-cas").rglob("*") if path.is_file())
    assert not any(b"held out" in path.read_bytes() for path in stored)


@pytest.mark.parametrize("is_here", [False, True], ids=["from a URL", "from a file"])
def test_a_dest_outside_the_project_is_said(project, source, warned, is_here):
    dest = "workspace/.ralph/refs/shot.png"
    origin = source("shot.png", b"shot") if is_here else "https://example.net/shot.png"

    log_asset(project, origin, dest)

    outcome = "the copy is at refs/shot.png" if is_here else "it was not stored"
    assert warned == [f"{dest} is outside the project, so {outcome}"]
    assert [note.kind for note in project.verify().notes] == ([] if is_here else ["unstored"])


def test_verify_names_the_files_outside_the_project_that_another_tool_logged(project):
    dests = ["https://example.net/a.png", "workspace/.ralph/refs/a.png", "/elsewhere/b.png"]
    lines = "".join(json.dumps({"kind": "photo", "dest": dest}) + "\n" for dest in dests)
    write(project.root, {"logs/user-assets.jsonl": lines})
    project.adopt()

    (note,) = project.verify().notes

    assert (note.kind, note.line) == ("unstored", 2)
    assert f"2 files outside the project, such as {dests[1]}" in note.detail
