"""The manifest: its shape, other tools' keys in it, and checking a copy against it."""

import codecs
import json
import shutil

import pytest

import cas
from tests.by_hand import digest, manifest

from .looking import PROMPTS, assert_repairs, assets, notes, overwrite, problems, put_all

NAME = "asset-manifest.json"


def rewrite(project, change, encode=lambda document: json.dumps(document, indent=1).encode()):
    document = manifest(project)
    change(document)
    overwrite(project.root / NAME, written := encode(document))
    return written


def regenerate(project, number, content):
    """As Ralphy does it."""
    (path := project.root / "assets/s.png").rename(path.with_name(f"s.v{number}.png"))
    path.write_bytes(content)
    entry = {"kind": "image", "path": str(path), "model": "flux"}
    rewrite(project, lambda document: document["slots"].update(s=entry))


def test_it_has_the_documented_shape_with_hashes(project):
    put_all(project, b"A")
    project.log("user-prompt", {"text": "hello"})
    assert manifest(project)["cas"]["logs"] == {}
    put_all(project, b"BB")

    document = manifest(project)
    ours = document.pop("cas")
    assert all(row.pop("created").endswith("Z") for row in document["slots"]["s"]["versions"])
    versions = [
        {"version": 1, "file": "assets/s.v1.png", "blake3": digest(b"A"), "size": 1},
        {"version": 2, "file": "assets/s.png", "blake3": digest(b"BB"), "size": 2},
    ]
    slot = {"kind": "image", "current": "assets/s.png", "promoted": None, "versions": versions}
    assert document == {"version": 1, "project_id": "project", "slots": {"s": slot}}
    assert ours["head"] == project.verify().head
    assert ours["logs"][PROMPTS]["length"] == (project.root / PROMPTS).stat().st_size


@pytest.mark.parametrize("written", [b'{"slots": {}}', b'{"slots": 7}', b""])
def test_a_first_put_stores_the_manifest_that_was_there(project, written):
    overwrite(project.root / NAME, written)
    put_all(project, b"A")
    assert project.get(digest(written)) == written
    assert notes(project) == []


def test_another_tools_keys_are_kept_and_its_path_follows_the_name(project, tmp_path):
    overwrite(path := project.root / "assets/images/bg.png", b"theirs")
    entry = {"kind": "image", "path": str(path), "model": "flux", "costUsd": 0.04}
    theirs = {"slots": {"scene": entry, "planned": {"path": None}}, "brand": {"cas": ["é", 2**70]}}
    overwrite(project.root / NAME, written := json.dumps(theirs).encode())

    project.put(b"ours", "scene", ext="jpg")

    document = manifest(project)
    assert (document["brand"], document["slots"]["planned"]) == (theirs["brand"], {"path": None})
    scene = document["slots"]["scene"]
    assert scene["path"] == str(path.with_suffix(".jpg")) and "model" not in scene
    assert (scene["versions"][0]["model"], scene["versions"][0]["costUsd"]) == ("flux", 0.04)
    assert assets(project) == {"images/bg.v1.png": b"theirs", "images/bg.jpg": b"ours"}
    assert project.get(digest(written)) == written
    moved = cas.Project(project.root.rename(tmp_path / "moved"))
    assert notes(moved) == []
    moved.promote("scene", 1)
    assert manifest(moved)["slots"]["scene"]["path"] == f"{moved.root}/assets/images/bg.png"


def test_keys_added_at_any_level_outlive_puts_and_a_lost_manifest(project):
    def annotate(document):
        document["owner"] = "me"
        document["slots"]["s"]["mood"] = "warm"
        document["slots"]["s"]["versions"][0]["seed"] = 7

    put_all(project, b"A")
    rewrite(project, annotate)
    assert notes(project) == [("changed", NAME)]
    put_all(project, b"B", b"C")
    (project.root / NAME).unlink()
    assert_repairs(project)
    document = manifest(project)
    slot = document["slots"]["s"]
    assert (document["owner"], slot["mood"], slot["versions"][0]["seed"]) == ("me", "warm", 7)


@pytest.mark.parametrize(
    "encode",
    [
        lambda document: codecs.BOM_UTF8 + json.dumps(document).encode(),
        lambda document: json.dumps(document, indent=4).replace("\n", "\r\n").encode(),
        lambda document: json.dumps(document, sort_keys=True).encode(),
    ],
)
def test_saving_it_in_another_style_is_no_problem(project, encode):
    put_all(project, b"A", b"B")
    rewrite(project, lambda document: None, encode)
    assert notes(project) == [("changed", NAME)]
    assert project.verify(manifest_only=True).ok
    put_all(project, b"C")
    assert notes(project) == []


LIES = {
    "another hash": lambda slots: slots["s"]["versions"][0].update(blake3=digest(b"X")),
    "another size": lambda slots: slots["s"]["versions"][0].update(size=9),
    "a version dropped": lambda slots: slots["s"]["versions"].pop(0),
    "another current": lambda slots: slots["s"].update(current="assets/s.v1.png"),
    "promoted": lambda slots: slots["s"].update(promoted=1),
    "a slot dropped": lambda slots: slots.pop("s"),
    "a slot made up": lambda slots: slots.update(t=slots["s"]),
    "a slot that is a number": lambda slots: slots.update(s=7),
    "purged": lambda slots: slots["s"]["versions"][0].update(purged=True),
    "a tag made up": lambda slots: slots["s"]["versions"][0].update(tags=["approved"]),
    "a note made up": lambda slots: slots["s"]["versions"][0].update(note="approved"),
}


@pytest.mark.parametrize("lie", LIES)
def test_one_that_contradicts_the_journal_is_a_problem_and_is_kept(project, lie):
    put_all(project, b"A", b"B")
    sound = manifest(project)["slots"]
    written = rewrite(project, lambda document: LIES[lie](document["slots"]))
    assert problems(project) == [("manifest", NAME)]
    assert_repairs(project)
    assert manifest(project)["slots"] == sound
    assert project.get(digest(written)) == written


def test_an_older_manifest_is_a_problem_that_the_next_put_ends(project):
    put_all(project, b"A")
    older = (project.root / NAME).read_bytes()
    put_all(project, b"B", slot="t")
    overwrite(project.root / NAME, older)
    assert problems(project) == [("manifest", NAME)]
    put_all(project, b"C")
    assert list(manifest(project)["slots"]) == ["s", "t"] and notes(project) == []


def test_a_folder_in_its_place_is_refused_before_the_commit(project):
    put_all(project, b"A")
    (project.root / NAME).unlink()
    (project.root / NAME).mkdir()
    with pytest.raises(cas.Rejected, match="folder"):
        put_all(project, b"B")
    assert assets(project) == {"s.png": b"A"}


@pytest.mark.parametrize("command", ["repair", "snapshot", "put"])
def test_a_regeneration_is_lawful_and_no_command_undoes_it(project, command):
    put_all(project, b"A")
    regenerate(project, 1, b"B")
    regenerate(project, 2, b"C")
    assert {kind for kind, _ in notes(project)} == {"changed"}

    put_all(project, b"D") if command == "put" else getattr(project, command)()

    assert [project.get(f"s@v{number}") for number in (1, 2, 3)] == [b"A", b"B", b"C"]
    assert assets(project)["s.png"] == (b"D" if command == "put" else b"C")
    assert manifest(project)["slots"]["s"]["versions"][2]["model"] == "flux"
    assert notes(project) == []


def test_repair_of_a_regeneration_that_repeats_old_bytes_is_done_in_one_go(project):
    put_all(project, b"A", b"B")
    regenerate(project, 2, b"A")
    assert_repairs(project)
    assert notes(project) == []


def test_going_back_and_forth_adds_nothing_where_another_tool_took_the_name(project):
    put_all(project, b"A")
    project.put(b"B", "s", force_overwrite=True)
    regenerate(project, 1, b"C")
    counts = []
    for number in (1, 2, 1, 2, 1, 2):
        project.promote(f"s@=v{number}")
        counts.append(project.ls()[0].versions)
    assert counts == [4, 5, 5, 5, 5, 5] and notes(project) == []


@pytest.fixture
def clone(project, tmp_path):
    project.log("user-prompt", {"text": "hello"})
    put_all(project, b"A", b"B")
    project.promote("s", 1)
    shutil.copytree(project.root, tmp_path / "clone", ignore=shutil.ignore_patterns(".ralph-cas"))
    return cas.Project(tmp_path / "clone")


@pytest.mark.parametrize(
    ("path", "content", "kind"),
    [
        ("assets/s.png", b"B", "edited"),
        ("assets/s.v3.png", None, "missing"),
        (PROMPTS, b"", "log-truncated"),
        (PROMPTS, b"x" * 500, "log-edited"),
        (NAME, b"{}", "manifest"),
        (NAME, None, "manifest"),
    ],
)
def test_a_copy_without_a_store_is_checked_against_it(clone, path, content, kind):
    assert problems(clone, manifest_only=True) == []
    assert [kind for kind, _ in problems(clone)] == ["journal"]
    (clone.root / path).unlink() if content is None else overwrite(clone.root / path, content)
    assert problems(clone, manifest_only=True) == [(kind, path)]
    assert not (clone.root / ".ralph-cas").exists()


@pytest.mark.parametrize("slots", [{}, [], 7, None])
def test_a_copy_whose_manifest_lost_its_slots_does_not_pass(clone, slots):
    rewrite(clone, lambda document: document.update(slots=slots))
    assert problems(clone, manifest_only=True) == [("manifest", NAME)]
