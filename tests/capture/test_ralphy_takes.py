"""Takes that Ralphy's entry vouches for, and the keys that describe them."""

import errno
import json
import shutil

import pytest

import cas
from cas.reconcile import manifest_file
from tests.by_hand import manifest
from tests.conftest import failing

from .tools import archive, notes, takes, working_files

NAME = "asset-manifest.json"


def generate(project, content, name="images/bg.png", slot="bg", *, overwrite=False):
    path = project.root / "assets" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not overwrite:
        archive(path)
    path.write_text(content)
    document = manifest(project) if (project.root / NAME).exists() else {"slots": {}}
    document["slots"][slot] = {"kind": "image", "path": str(path), "model": content, "costUsd": 1}
    (project.root / NAME).write_text(json.dumps(document))
    return path


def entry(project):
    return manifest(project)["slots"]["bg"]


def models(project):
    """Of the slot, and of each version."""
    return entry(project).get("model"), [row.get("model") for row in entry(project)["versions"]]


def assert_settled(project):
    verdict = project.verify()
    assert (verdict.problems, verdict.notes) == ([], [])
    assert project.snapshot().changes == []
    assert project.verify().head == verdict.head


def record(project, writer, path):
    if writer == "restore":
        project.restore(project.root / "assets")
    elif writer == "log":
        call = {"provider": "fal", "endpoint": "e", "kind": "image", "input": {}, "status": "ok"}
        project.log("generation", call | {"output": {"local": str(path)}})
    elif writer == "later":
        project.put(b"X", "other", ext=".png")
        assert entry(project)["path"] == str(path)
        project.snapshot()
    else:
        getattr(project, writer)()


WRITERS = pytest.mark.parametrize("writer", ["snapshot", "repair", "restore", "log", "later"])


@pytest.fixture
def ralphy(project):
    generate(project, "A")
    generate(project, "B")
    project.adopt()
    return project


@WRITERS
def test_another_extension_is_the_next_version(ralphy, writer):
    path = generate(ralphy, "J", "images/bg.jpg")
    before = working_files(ralphy.root)
    assert {note.kind for note in ralphy.verify().notes} == {"changed"}

    record(ralphy, writer, path)

    assert takes(ralphy, "bg") == [b"A", b"B", b"J"]
    assert before.items() <= working_files(ralphy.root).items()
    assert set(manifest(ralphy)["slots"]) <= {"bg", "other"}
    assert notes(ralphy, "overwritten") == []
    assert (entry(ralphy)["path"], models(ralphy)) == (str(path), ("J", [None, "B", "J"]))
    assert_settled(ralphy)


def test_extensions_can_change_back_and_forth(ralphy):
    generate(ralphy, "C")
    generate(ralphy, "J", "images/bg.jpg")
    generate(ralphy, "K", "images/bg.jpg")
    ralphy.snapshot()
    assert takes(ralphy, "bg") == [b"A", b"B", b"C", b"J", b"K"]
    assert_settled(ralphy)

    path = generate(ralphy, "D")
    ralphy.snapshot()
    assert (entry(ralphy)["path"], ralphy.get("bg")) == (str(path), b"D")
    assert_settled(ralphy)
    ralphy.promote("bg", 5)
    assert (entry(ralphy)["model"], ralphy.get("bg")) == ("K", b"K")
    assert_settled(ralphy)


def test_a_path_in_another_folder_stays_until_the_user_chooses(ralphy):
    path = generate(ralphy, "F", "final/bg.png")
    ralphy.repair()
    ralphy.snapshot()
    generate(ralphy, "X", "images/other.png", "other")
    ralphy.snapshot()
    assert (entry(ralphy)["path"], entry(ralphy)["model"]) == (str(path), "F")
    assert_settled(ralphy)

    ralphy.promote("bg", 2)
    ralphy.promote("bg", 1)

    assert entry(ralphy)["path"].endswith("images/bg.png")
    assert entry(ralphy)["superseded"] == [
        {"path": "assets/final/bg.png", "model": "F", "costUsd": 1}
    ]
    assert_settled(ralphy)


@WRITERS
@pytest.mark.parametrize("fresh", ["N", "NO", "NOPQ"])
def test_takes_after_a_clean_become_versions(ralphy, writer, fresh):
    shutil.rmtree(ralphy.root / "assets")
    (ralphy.root / NAME).unlink()
    for content in fresh:
        path = generate(ralphy, content)

    record(ralphy, writer, path)

    assert takes(ralphy, "bg") == [each.encode() for each in "AB" + fresh]
    assert (path.read_text(), entry(ralphy)["model"]) == (fresh[-1], fresh[-1])
    assert ralphy.repair().ok and path.read_text() == fresh[-1]
    assert path.with_name("bg.v1.png").read_text() == "A"
    assert_settled(ralphy)


def test_repair_keeps_an_overwrite_that_has_an_entry(ralphy):
    path = generate(ralphy, "C", overwrite=True)
    assert [problem.kind for problem in ralphy.verify().problems] == ["edited"]
    assert ralphy.repair().ok
    assert (takes(ralphy, "bg"), path.read_text()) == ([b"A", b"B", b"C"], "C")
    assert_settled(ralphy)


def test_keys_stay_with_their_take(ralphy, tmp_path):
    generate(ralphy, "C")
    ralphy.promote("bg", 2)
    assert models(ralphy) == ("B", [None, "B", "C", None])
    ralphy.promote("bg", 4)  # The demoted copy of v3.
    assert models(ralphy)[0] == "C"
    generate(ralphy, "X", "images/other.png", "other")
    ralphy.put(b"ours", "bg", ext=".png")
    assert models(ralphy) == (None, [None, "B", "C", None, None])
    ralphy.promote("bg", 2)
    ralphy.snapshot()
    assert_settled(ralphy)

    shutil.copytree(ralphy.root, tmp_path / "copy", ignore=shutil.ignore_patterns(".ralph-cas"))
    (copy := cas.Project(tmp_path / "copy")).adopt()
    assert models(copy) == models(ralphy)
    assert entry(copy)["path"] == f"{copy.root}/assets/images/bg.png"


def test_an_entry_that_outlives_a_failed_write_is_not_given_to_our_take(ralphy, monkeypatch):
    generate(ralphy, "C")
    with monkeypatch.context() as patch, pytest.raises(cas.CasError):
        patch.setattr(manifest_file, "write", failing(errno.ENOSPC))
        ralphy.put(b"ours", "bg", ext=".png")
    ralphy.snapshot()
    assert models(ralphy) == (None, [None, "B", "C", None])


def test_a_colleagues_manifest_is_named_as_a_cause(ralphy, tmp_path):
    shutil.copytree(ralphy.root, tmp_path / "theirs")
    (theirs := cas.Project(tmp_path / "theirs")).put(b"T", "bg", ext=".png")
    shutil.rmtree(ralphy.root / "assets")
    ignore = shutil.ignore_patterns(".ralph-cas")
    shutil.copytree(theirs.root, ralphy.root, ignore=ignore, dirs_exist_ok=True)

    (problem,) = ralphy.verify().problems
    assert "comes from another copy" in problem.detail
    assert ralphy.repair().ok and takes(ralphy, "bg") == [b"A", b"B", b"T"]


def test_keys_follow_a_version_that_a_join_renumbers(ralphy, tmp_path):
    ralphy.remote_add("origin", str(tmp_path / "remote"))
    ralphy.push()
    shutil.copytree(ralphy.root, tmp_path / "theirs")
    generate(theirs := cas.Project(tmp_path / "theirs"), "T")
    theirs.snapshot()
    theirs.remote_trust()  # It is a copy of the folder.
    theirs.push()
    generate(ralphy, "O")
    ralphy.snapshot()

    ralphy.pull(join=True)

    assert takes(ralphy, "bg") == [b"A", b"B", b"T", b"O"]
    assert models(ralphy) == ("O", [None, "B", "T", "O"])
