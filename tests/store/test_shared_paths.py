"""A tracked file and a slot that have had the same name each keep their own versions."""

import pytest

import cas
from tests.by_hand import write

PATH = "assets/a.png"


@pytest.fixture
def scene(project, no_syncs):
    """The path was a tracked file's for two versions, and has been a slot's for three."""
    write(project.root, {PATH: "file 1"})
    project.track(PATH, owner="agent")
    project.snapshot()
    write(project.root, {PATH: "file 2"})
    project.snapshot()
    (project.root / PATH).unlink()
    project.snapshot()
    for number in (1, 2, 3):
        project.put(b"slot %d" % number, "a.png")
    return project


def test_a_label_reads_the_version_that_bears_it(scene):
    assert (scene.get(f"{PATH}@v1"), scene.get("a@v1")) == (b"file 1", b"slot 1")
    assert scene.get(PATH) == scene.get(f"{PATH}@v3") == b"slot 3"


@pytest.mark.parametrize("which", ["v1", "v1..v1"])
def test_a_purge_does_not_guess_and_its_advice_works(scene, which):
    with pytest.raises(cas.Rejected, match=f"a@v1 for the slot, or {PATH}@=v1 for the file"):
        scene.purge(f"{PATH}@{which}", yes=True)
    assert scene.get(f"{PATH}@v1") == b"file 1"

    done = scene.purge(f"{PATH}@={which}", yes=True)
    assert [item.ref for item in done.items] == [f"{PATH}@v1"]
    assert scene.get("a@v1") == b"slot 1"


def test_a_restore_does_not_guess_and_leaves_the_path_to_the_slot(scene):
    with pytest.raises(cas.Rejected, match="could mean two"):
        scene.restore(f"{PATH}@v1")
    with pytest.raises(cas.Rejected, match="slot a"):
        scene.restore(f"{PATH}@=v1")
    assert (scene.root / PATH).read_bytes() == b"slot 3"
    assert scene.verify().problems == []


def test_a_file_that_is_called_like_a_slot_is_found_by_its_path(project):
    write(project.root, {"cover": "the file"})
    project.adopt()
    project.put(b"the slot", "cover.png")
    assert project.get("cover") == project.get("cover@v1") == b"the slot"
    path = project.root / "cover"
    assert project.get(f"{path}") == project.get(f"{path}@v1") == b"the file"
