"""Clones and pulls on a disk that ignores case and Unicode form."""

import os
import shutil

import pytest

import cas

from .folding_disk import mounted
from .places import assert_sound, put, save, state_of, working_files


@pytest.fixture
def mac(tmp_path, no_syncs):
    with mounted(tmp_path) as point:
        yield cas.Project(point / "film")


@pytest.fixture
def linux(project, folder):
    save(project, "notes/a.md", b"small")
    project.track("notes/**")
    project.remote_add("origin", folder.url)
    project.push()
    return project


def keep(project, *paths):
    for path in paths:
        save(project, path, path.encode())
        project.track(f"/{path}")


def two_slots(project):
    put(project, "Shots/a", b"one")
    put(project, "shots/b", b"two")


def slot_and_file(project):
    put(project, "a", b"slot")
    keep(project, "assets/A.png")


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda project: keep(project, "notes/A.md"), "notes/A.md and notes/a.md"),
        (lambda project: keep(project, "\u00e9.md", "e\u0301.md"), "e\u0301.md and \u00e9.md"),
        (lambda project: keep(project, "Notes/b.md"), "Notes and notes"),
        (lambda project: keep(project, "NOTES"), "NOTES and notes"),
        (two_slots, "assets/Shots and assets/shots"),
        (slot_and_file, "assets/A.png and assets/a.png"),
    ],
)
def test_two_names_for_one_file_are_named_and_nothing_changes(
    linux, mac, folder, other, make, named
):
    mac.clone(folder.url)
    before = working_files(mac), state_of(mac).summary.head
    make(linux)
    linux.push()
    fresh = cas.Project(mac.root.parent / "fresh")
    for attempt in (mac.pull, lambda: fresh.clone(folder.url)):
        with pytest.raises(cas.Rejected, match=named):
            attempt()
    assert not fresh.root.exists()
    assert mac.snapshot().changes == []
    assert (working_files(mac), state_of(mac).summary.head) == before
    other.clone(folder.url)
    assert working_files(other) == working_files(linux)


def test_the_deletion_of_one_spelling_spares_the_other(linux, mac, folder):
    mac.clone(folder.url)
    keep(linux, "notes/A.md")
    (linux.root / "notes/A.md").unlink()
    linux.snapshot()
    linux.push()
    mac.pull()
    assert working_files(mac) == working_files(linux)


def test_a_join_moves_the_local_spelling_aside(linux, mac, folder):
    mac.clone(folder.url)
    keep(linux, "notes/b.md")
    linux.push()
    keep(mac, "notes/B.md")
    mac.pull(join=True)
    assert sorted(os.listdir(mac.root / "notes")) == ["B-local.md", "a.md", "b.md"]
    assert (mac.root / "notes/b.md").read_bytes() == b"notes/b.md"
    assert mac.snapshot().changes == []
    assert_sound(mac)


@pytest.mark.parametrize("new_name", ["notes/A.md", "Notes/a.md"])
def test_a_snapshot_after_a_change_of_case_records_nothing(linux, mac, folder, new_name):
    mac.clone(folder.url)
    shutil.rmtree(linux.root / "notes")
    keep(linux, new_name)
    linux.push()
    mac.pull()
    assert mac.snapshot().changes == []
    assert mac.get("notes/a.md@v1") == b"small"
    assert mac.verify(strict=True).ok


def test_a_project_copied_here_records_neither_file_as_the_other(linux, mac):
    keep(linux, "notes/A.md")
    shutil.copytree(linux.root, mac.root, copy_function=shutil.copyfile)
    taken = mac.snapshot()
    assert taken.changes == []
    assert sorted(path for path, why in taken.skipped if "one file" in why) == [
        "notes/A.md",
        "notes/a.md",
    ]


def test_a_change_of_case_alone_goes_through_another_name(mac):
    mac.root.mkdir()
    put(mac, "Scene", b"one", b"two")
    put(mac, "Shots/a", b"three")
    for name in ("Scene", "Shots"):
        with pytest.raises(cas.Rejected, match="go through another name"):
            mac.mv(name, name.lower())
        mac.mv(name, "between")
        mac.mv("between", name.lower())
    assert sorted(os.listdir(mac.root / "assets")) == ["scene.png", "scene.v1.png", "shots"]
    assert (mac.get("scene@v1"), (mac.root / "assets/scene.png").read_bytes()) == (b"one", b"two")
    assert (mac.root / "assets/shots/a.png").read_bytes() == b"three"
    assert_sound(mac)
