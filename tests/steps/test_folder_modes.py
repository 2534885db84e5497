"""A chmod of a folder that has files in it."""

import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

import cas
from cas.capture.snapshot import capture
from cas.store.handle import Store
from tests.by_hand import write
from tests.faults.processes import NOBODY, Child

from .conftest import FILES, whole_tree
from .test_undo import step


def modes(root):
    return {name: (root / name).stat().st_mode for name in (".", "src", "data", "data/b")}


@pytest.mark.parametrize(
    "script",
    [
        "chmod 700 data",
        "chmod -R 777 data src; chmod 777 .",
        "chmod -R a-w data",
        "chmod g+ws data",
    ],
)
def test_it_is_a_step_that_undo_takes_back_and_makes_again(kept, script):
    before = modes(kept.root), whole_tree(kept.root)
    number = step(kept, script)
    after = modes(kept.root)
    assert "data/" in kept.history()[-1].changed
    assert any(each.no_patch.startswith("mode 7") for each in kept.diff_step(number))

    done = kept.undo()

    # A set-id bit is not kept, and so is left as it is.
    assert {name: mode & ~0o2000 for name, mode in modes(kept.root).items()} == before[0]
    assert whole_tree(kept.root) == before[1]
    kept.snapshot()
    assert kept.history()[-1].step == done.step
    kept.undo(done.step)
    assert modes(kept.root) == after


def test_the_hooks_snapshot_sees_it_among_settled_folders(kept):
    store = Store(str(kept.root), print)
    for script in ("true", "mkdir new; echo x > new/a", "true", "chmod 777 new data/b"):
        subprocess.run(["sh", "-ec", script], cwd=kept.root, check=True)
        capture(store, unattended=True)
    assert kept.history()[-1].changed == ["data/b/", "new/"]


def test_a_folder_that_comes_back_gets_the_mode_of_that_time(kept):
    before = modes(kept.root)
    step(kept, "chmod 700 data")
    step(kept, "rm -r data")
    kept.undo(to=1)
    assert modes(kept.root)["data"] == before["data"]


def test_a_later_chmod_is_not_taken_back_with_it(kept):
    first = step(kept, "chmod 700 data")
    step(kept, "chmod 750 data")
    with pytest.raises(cas.Rejected, match="data/ changed again"):
        kept.undo(first)


def test_no_mode_is_set_through_a_link(kept, tmp_path):
    (outside := tmp_path / "outside").mkdir(mode=0o700)
    first = step(kept, "chmod 700 data")
    step(kept, f"rm -r data; ln -s {outside} data")
    kept.undo(first)
    assert outside.stat().st_mode & 0o777 == 0o700


def test_a_folder_that_was_empty_then_keeps_its_recorded_mode(kept):
    then = step(kept, "mkdir -m 700 out")
    step(kept, "rmdir out")
    step(kept, "mkdir out; echo x > out/a")
    step(kept, "chmod 777 out")
    kept.undo(to=then)
    assert (kept.root / "out").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "first", ["true", "echo new > data/a.csv; rm data/b/c.csv; touch data/b/d"]
)
def test_a_user_who_is_not_root_undoes_making_a_folder_read_only(tmp_path, first):
    def work(folder):
        os.environ["RALPH_CAS_HOME"] = f"{folder}/home"
        write(root := Path(folder).resolve() / "mine", FILES)
        project = cas.Project(root)
        project.adopt()
        before = modes(root), whole_tree(root)
        step(project, f"{first}; chmod -R a-w data")
        closed = modes(root)
        assert project.undo(dry_run=True).ok and modes(root) == closed
        done = project.undo()
        assert (modes(root), whole_tree(root)) == before
        project.undo(done.step)
        assert modes(root) == closed
        return project.verify(strict=True).ok

    with mock.patch.dict(os.environ):
        work(tmp_path)  # That user may not be able to read our modules, so this imports them.
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
        assert Child(lambda: work(folder), as_user=True).result()


@pytest.mark.parametrize("script", ["chmod 700 data", "chmod 700 data/b", "chmod 744 data"])
def test_only_the_folder_that_was_closed_comes_back_closed(kept, script):
    before = modes(kept.root)
    step(kept, script)
    closed = modes(kept.root)
    step(kept, "rm -r data")
    kept.undo()
    assert modes(kept.root) == closed
    kept.undo()
    assert modes(kept.root) == before
