"""A removed slot has no files and no manifest entry, and keeps its versions."""

import json
import shutil

import pytest

import cas
from cas.store.plan import Plan
from tests.by_hand import manifest
from tests.capture.test_ralphy_takes import generate

ALL = {"s.v1.png": b"one", "s.png": b"two"}


def files(project):
    found = (project.root / "assets").rglob("s.*")
    return {each.name: each.read_bytes() for each in found}


def assert_sound(project):
    verdict = project.verify(strict=True)
    assert verdict.ok, verdict


@pytest.fixture
def scene(project):
    project.put(b"one", "s.png")
    project.put(b"two", "s.png")
    project.put(b"other", "t.png")
    return project


def test_its_names_go_and_its_versions_stay(scene, cli):
    assert "removed s" in cli("rm", "s").stdout
    assert files(scene) == {} and list(manifest(scene)["slots"]) == ["t"]
    assert [each.name for each in scene.ls()] == ["t"]
    listed = json.loads(cli("ls", "--removed", "--json").stdout)
    assert [(each["name"], each["file"]) for each in listed] == [("s", None)]
    scene.tag("s@v1", "first")
    assert (scene.get("s@first"), scene.get("s@v2")) == (b"one", b"two")
    scene.snapshot()
    scene.repair()
    assert files(scene) == {} and list(manifest(scene)["slots"]) == ["t"]
    assert_sound(scene)


def test_files_that_are_deleted_already_can_be_let_go(scene):
    shutil.rmtree(scene.root / "assets")
    assert not scene.verify().ok
    assert [each.slot for each in scene.rm("assets")] == ["s", "t"]
    assert_sound(scene)


def found_again(content):
    def write(project):
        (project.root / "assets/s.png").write_bytes(content)
        project.snapshot()

    return write


THIRD = {"s.v1.png": b"one", "s.v2.png": b"two", "s.png": b"three"}


@pytest.mark.parametrize(
    ("revive", "expected"),
    [
        (lambda project: project.restore("s"), ALL),
        (lambda project: project.promote("s", 2), ALL),
        (lambda project: project.put(b"three", "s"), THIRD),
        (found_again(b"two"), ALL),
        (found_again(b"three"), THIRD),
    ],
)
def test_it_is_revived_with_all_its_names(scene, revive, expected):
    scene.adopt()
    scene.rm("s")
    revive(scene)
    assert files(scene) == expected and list(manifest(scene)["slots"]) == ["s", "t"]
    assert scene.ls("s")[0].version == len(expected)
    verdict = scene.verify()
    assert verdict.ok and {note.kind for note in verdict.notes} <= {"unlinked"}


def test_unrecorded_bytes_at_its_name_are_kept(scene):
    (scene.root / "assets/s.png").unlink()
    (scene.root / "assets/s.png").write_bytes(b"edited")
    scene.rm("assets/s.png")
    assert files(scene) == {} and scene.get("s@v3") == b"edited"
    assert_sound(scene)


@pytest.mark.parametrize("ref", ["s@v1", "assets/s.v1.png", "nothing", "."])
def test_one_wrong_reference_removes_nothing(scene, ref):
    with pytest.raises(cas.Rejected):
        scene.rm(["t", ref])
    assert len(scene.ls()) == 2


def test_the_next_writer_finishes_a_removal_and_a_revival(scene, monkeypatch):
    def stop(self):
        raise KeyboardInterrupt

    for command, expected in ((scene.rm, {}), (scene.restore, ALL)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Plan, "swap", stop)
            command("s")
        assert files(scene) != expected
        scene.tag("t", "kept")
        assert files(scene) == expected
        assert_sound(scene)


def test_a_file_may_take_its_folder_and_is_then_not_overwritten(project):
    for content in (b"one", b"two"):
        project.put(content, "act/s.png")
    project.promote("act/s", 1)
    project.rm("act/s")
    (project.root / "assets").mkdir()
    (project.root / "assets/act").write_text("notes")
    project.track("assets/act")
    with pytest.raises(cas.Rejected):
        project.promote("act/s", 1)
    assert (project.root / "assets/act").read_text() == "notes"


def test_all_of_it_can_be_purged_and_its_numbers_stay_spent(scene):
    scene.rm("s")
    assert len(scene.purge("s", yes=True).items) == 2
    assert_sound(scene)
    assert scene.put(b"three", "s")[0].version == 3
    assert files(scene) == {"s.png": b"three"}
    assert_sound(scene)


@pytest.mark.parametrize("new", ["C", "CD"])
def test_ralphy_may_generate_it_again(project, new):
    for content in "AB":
        generate(project, content)
        project.adopt()
    project.rm("bg")
    for content in new:
        generate(project, content)
    assert project.verify().ok
    project.snapshot()
    takes = [project.get(f"bg@v{number}") for number in range(1, 3 + len(new))]
    assert b"".join(takes).decode() == f"AB{new}"
    assert_sound(project)


def test_a_take_that_is_removed_at_once_keeps_ralphys_keys(project):
    generate(project, "A")
    project.adopt()
    generate(project, "B")
    project.rm("bg")
    project.promote("bg", 1)
    assert [row.get("model") for row in manifest(project)["slots"]["bg"]["versions"]][:2] == [
        "A",
        "B",
    ]


def test_restoring_an_archived_name_revives_it(scene):
    scene.rm("s")
    scene.restore(scene.root / "assets/s.v1.png")
    assert files(scene) == ALL


def test_its_emptied_folder_goes_and_restoring_a_folder_leaves_it_removed(scene):
    scene.put(b"draft", "drafts/d.png")
    scene.rm(["drafts", "s"])
    assert not (scene.root / "assets/drafts").exists()
    assert [each.path for each in scene.restore("assets")] == ["assets/t.png"]
    assert [each.name for each in scene.ls()] == ["t"]


def test_verify_offers_mv_and_rm_but_repair_no_longer_does(project):
    project.put(b"one", "s.png")
    (project.root / "assets/s.png").unlink()
    assert "`ralph-cas mv s NEW` or `ralph-cas rm s`" in project.verify().problems[0].detail
    assert [each.detail for each in project.repair().mended] == ["should hold s@v1"]
