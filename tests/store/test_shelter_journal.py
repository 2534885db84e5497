"""The shelter's journal is the very file that the vault has, so a write in place hits both."""

import shutil

import pytest

from tests.by_hand import flipped, overwrite, write
from tests.faults.faulty_disk import FaultyDisk

DAMAGE = {
    "emptied": lambda data: b"",
    "overwritten": lambda data: b"junk\n",
    "first record": lambda data: flipped(data, 20),
}


@pytest.fixture(params=DAMAGE)
def damage(project, request, no_syncs):
    write(project.root, {"notes.txt": "first", ".env": "KEY=1"})
    project.adopt()
    write(project.root, {"notes.txt": "second"})
    project.snapshot()
    journal = project.root / ".ralph-cas/vault/journal.jsonl"
    overwrite(journal, DAMAGE[request.param](journal.read_bytes()))
    return request.param


@pytest.mark.parametrize("command", ["repair", "snapshot"])
def test_the_next_write_mends_the_shelter_from_the_other_journal(project, damage, command):
    getattr(project, command)()
    shutil.rmtree(project.root)

    assert project.repair().ok

    assert (project.root / "notes.txt").read_text() == "second"
    assert project.get("notes.txt@v1") == b"first"
    assert project.verify(strict=True).ok


def test_if_the_folder_is_lost_first_the_bytes_are_still_salvaged(project, damage):
    shutil.rmtree(project.root)

    done = project.repair()

    assert done.ok and "journal was damaged" in done.mended[0].detail
    if damage == "first record":
        assert (project.root / "notes.txt").read_text() == "second"
        assert project.get("notes.txt@v1") == b"first"
    else:
        assert {project.get(each.blake3) for each in project.rescued()} == {b"first", b"second"}
        project.adopt()
        project.restore(".env")
    assert (project.root / ".env").read_text() == "KEY=1"


def test_content_that_a_power_loss_left_in_the_vault_is_sheltered_once_it_is_used(project):
    """The new pack's name may outlast the marker, which was not synced yet either."""
    write(project.root, {"notes.txt": "first"})
    project.adopt()
    write(project.root, {"notes.txt": "second"})
    with FaultyDisk(str(project.root)) as faulty:
        with faulty.failing("crash", lambda step, paths: step == "link" and "packs" in paths[0]):
            project.snapshot()
        assert faulty.struck
    (marker,) = project.root.glob(".ralph-cas/vault/pending-*")
    marker.unlink()
    project.snapshot()
    shutil.rmtree(project.root)
    assert project.repair().ok
    assert project.get("notes.txt@v2") == b"second"
