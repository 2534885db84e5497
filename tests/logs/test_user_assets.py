"""A user's file is copied in when its entry is logged, unless the config ignores it."""

import pytest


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
