"""The steps say what happened, whatever came between them."""

import os
import shutil

import cas
from tests.by_hand import write

from .conftest import whole_tree


def test_a_folder_that_became_a_link_to_itself_comes_back(kept):
    before = whole_tree(kept.root)
    shutil.rmtree(kept.root / "data")
    os.symlink("data", kept.root / "data")

    assert kept.snapshot().failures() == []
    kept.undo()

    assert whole_tree(kept.root) == before


def test_a_join_that_changes_no_file_keeps_the_local_steps(kept, tmp_path):
    before = whole_tree(kept.root)
    kept.push(remote := tmp_path / "remote")
    (other := cas.Project(tmp_path / "other")).clone(remote)
    other.tag("notes.txt@v1", "sent")
    other.push(remote)
    write(kept.root, {"notes.txt": "edited"})
    kept.snapshot()
    steps = kept.history()

    kept.pull(remote, join=True)

    assert kept.history()[: len(steps)] == steps
    kept.undo()
    assert whole_tree(kept.root) == before


def test_a_folder_that_an_undo_empties_gets_the_mode_it_had_when_empty(kept):
    (folder := kept.root / "empty").mkdir()
    folder.chmod(0o755)
    kept.snapshot()
    write(folder, {"secret.txt": "x"})
    kept.snapshot()
    folder.chmod(0o700)

    kept.undo(to=2)

    assert (folder.stat().st_mode & 0o777, os.listdir(folder)) == (0o755, [])


def test_a_folder_of_private_files_comes_back_in_place_of_a_file(project):
    (folder := project.root / "keys").mkdir()
    project.adopt()
    write(folder, {".env": "A=1"})
    project.snapshot()
    before = whole_tree(project.root)
    shutil.rmtree(folder)
    folder.write_text("now a file")
    project.snapshot()

    project.undo()

    assert whole_tree(project.root) == before
