"""More than one file is lost: the vault, the history, or every copy of a version."""

import shutil
import subprocess
import sys

import pytest

import cas
from cas.store import disk
from tests.by_hand import COPIES, damage_stored, digest

from .looking import (
    JOURNALS,
    PROMPTS,
    assert_repairs,
    assets,
    copy_of,
    entries,
    notes,
    overwrite,
    problems,
    put_all,
    tree,
    without_history,
)
from .small_project import RESCUED


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_vault_alone_rebuilds_the_project(original, tmp_path, monkeypatch, interrupted):
    (tmp_path / "new/.ralph-cas").mkdir(parents=True)
    shutil.copytree(original / ".ralph-cas/vault", tmp_path / "new/.ralph-cas/vault")
    project = cas.Project(tmp_path / "new")
    assert not project.verify().ok
    if interrupted:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(disk, "open_to_append", sys.exit)
            project.repair()

    assert_repairs(project)

    assert without_history(tree(project.root)) == without_history(tree(original))
    assert project.verify(strict=True).ok


def test_losing_the_vault_costs_only_what_had_one_copy(original, tmp_path):
    project = copy_of(original, tmp_path / "copy")
    shutil.rmtree(project.root / ".ralph-cas/vault")

    assert [each.kind for each in project.repair().remaining] == ["lost", "lost"]

    project.purge([digest(RESCUED), "plan.md@v1"], yes=True)
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("loss", ["rolled back", "deleted", "journals emptied", "journals deleted"])
def test_a_store_that_forgot_is_found_and_uses_no_number_twice(no_shelter, project, tmp_path, loss):
    store = project.root / ".ralph-cas"
    put_all(project, b"one")
    shutil.copytree(store, tmp_path / "backup")
    put_all(project, b"two", b"three")
    project.tag("s@v2", "best")
    if loss.startswith("journals"):
        for name in JOURNALS:
            path = project.root / name
            overwrite(path, b"") if loss.endswith("emptied") else path.unlink()
    else:
        shutil.rmtree(store)
    if loss == "rolled back":
        shutil.copytree(tmp_path / "backup", store)
    before = assets(project)

    assert [kind for kind, _ in problems(project)] == ["journal"]
    with pytest.raises(cas.Damaged, match=r"pull.*repair.*adopt"):
        put_all(project, b"four")
    project.log("user-prompt", {"text": "still lands"})

    assert_repairs(project)
    assert assets(project) == before
    assert entries(project, PROMPTS)[0]["text"] == "still lands"
    assert [project.get(f"s@{which}") for which in (1, "best", 3)] == [b"one", b"two", b"three"]
    assert project.put(b"four", "s")[0].version == 4


def test_a_deleted_store_says_what_it_cannot_bring_back(no_shelter, project):
    put_all(project, b"one")
    project.put(b"two", "s", force_overwrite=True)
    shutil.rmtree(project.root / ".ralph-cas")

    (lost,) = project.repair().remaining

    assert lost.kind == "lost" and "s@v1" in lost.detail
    assert project.put(b"one", "s")[0].version == 3
    assert problems(project) == []


def test_a_deleted_store_does_not_bless_an_edited_name(no_shelter, project):
    put_all(project, b"one", b"two")
    shutil.rmtree(project.root / ".ralph-cas")
    overwrite(project.root / "assets/s.png", b"scribble")

    assert ["s@v2" in each.detail for each in project.repair().remaining] == [True]

    assert project.put(b"next", "s")[0].version == 4
    assert project.get("s@v3") == b"scribble"


def test_get_by_hash_needs_no_journal(project):
    put_all(project, b"one")
    for name in JOURNALS:
        overwrite(project.root / name, b"garbage\n")
    assert project.get(digest(b"one")) == project.get(digest(b"one")[:8]) == b"one"


def test_a_rollback_of_the_whole_folder_is_shown_by_an_earlier_head(project, tmp_path):
    put_all(project, b"one")
    first = project.verify().head
    old = copy_of(project.root, tmp_path / "old")
    put_all(project, b"two")
    second = project.verify().head

    assert project.verify(against=first).ok and project.verify(against=second[:12].upper()).ok
    assert notes(old) == []
    assert [kind for kind, _ in problems(old, against=second)] == ["journal"]


def test_a_version_with_every_copy_gone_is_lost_until_it_is_put_again(no_shelter, project):
    put_all(project, b"one", b"two")
    overwrite(project.root / "assets/s.v1.png", b"scribble")
    damage_stored(project.root, b"one", "lose")

    assert problems(project) == [("lost", "assets/s.v1.png")]
    assert not project.repair().ok
    for refused in (lambda: project.get("s@v1"), lambda: project.promote("s", 1)):
        with pytest.raises(cas.Damaged, match="s@v1"):
            refused()

    put_all(project, b"one")
    assert problems(project) == []
    assert project.get(digest(b"scribble")) == b"scribble"


@pytest.mark.parametrize("copy", COPIES)
def test_a_folder_in_place_of_a_stored_copy_stops_nothing_else(project, copy):
    put_all(project, b"one", b"two")
    (project.root / damage_stored(project.root, b"one", "lose", copy)).mkdir()
    (project.root / "assets/s.png").unlink()

    assert [each.kind for each in project.repair().remaining] == ["corrupt"]
    assert assets(project) == {"s.v1.png": b"one", "s.png": b"two"}


def test_a_file_in_place_of_a_slots_folder_stops_nothing_else(project):
    put_all(project, b"one", slot="deep/s")
    put_all(project, b"two")
    shutil.rmtree(project.root / "assets")
    overwrite(project.root / "assets/deep", b"mine")

    (stuck,) = project.repair().remaining
    assert stuck.path == "assets/deep/s.png" and "move assets/deep away" in stuck.fix
    assert assets(project) == {"deep": b"mine", "s.png": b"two"}


def test_files_from_a_copy_that_went_its_own_way_change_no_version(project, tmp_path):
    put_all(project, b"one")
    other = copy_of(project.root, tmp_path / "other")
    put_all(project, b"ours")
    put_all(other, b"theirs", b"theirs again")
    shutil.rmtree(project.root / "assets")
    subprocess.run(["cp", "-R", "assets", "asset-manifest.json", project.root], cwd=other.root)

    assert [kind for kind, _ in problems(project)] == ["journal"]
    assert_repairs(project)

    assert [project.get(f"s@v{n}") for n in (1, 2, 3)] == [b"one", b"ours", b"theirs again"]
    assert project.get(digest(b"theirs")) == b"theirs"
