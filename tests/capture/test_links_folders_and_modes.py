"""Symbolic links, empty folders, modes and times are kept, and come back exactly."""

import os
import shutil
import stat

import pytest

import cas
from cas.model import operations
from cas.model.records import FileDeleted
from cas.reconcile.converge import Work, converge
from cas.reconcile.record import put_back
from cas.reconcile.writer import transaction
from cas.store import history
from cas.store.handle import Store
from tests.by_hand import write
from tests.conftest import run_cli

pytestmark = pytest.mark.usefixtures("no_syncs")


def tree(root):
    found = {}
    for folder, children, names in os.walk(root):
        children[:] = [name for name in children if name != ".ralph-cas"]
        for path in (os.path.join(folder, name) for name in (*children, *names)):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            else:
                content = None if stat.S_ISDIR(mode) else open(path, "rb").read()  # noqa: SIM115
            found[os.path.relpath(path, root)] = mode, content
    return found


def held(project):
    files = history.load(str(project.root)).state.files
    return {path: each.current for path, each in files.items() if not each.deleted}


def go_back(project, wanted, *, planned):
    """Without `planned`, only the events say what to do, as after a crash."""
    now = held(project)
    with transaction(Store(str(project.root), pytest.fail), operations.RESTORE) as txn:
        work = Work(deleted=sorted(now.keys() - wanted.keys()))
        work.files = [path for path in wanted if wanted[path] != now.get(path)]
        for path in work.deleted:
            txn.emit(FileDeleted(path))
        for path in work.files:
            put_back(txn, path, wanted[path])
        if planned:
            converge(txn, work)
        else:
            txn.is_partial = True


def make(root, shape, outside):
    place = root / "top/x"
    if shape == "nothing":
        return
    place.parent.mkdir()
    if shape in ("file", "script"):
        place.write_text("text")
        place.chmod(0o640 if shape == "file" else 0o755)
    elif shape in ("link out", "link in"):
        place.symlink_to(outside if shape == "link out" else "../other")
    else:
        place.mkdir(0o700 if shape == "private folder" else 0o750)
        if shape == "full folder":
            write(place, {"a": "inside", "deep/b": "deeper"})


SHAPES = ["nothing", "file", "script", "link out", "link in", "folder", "private folder"]


@pytest.mark.parametrize("planned", [True, False])
@pytest.mark.parametrize("first", [*SHAPES, "full folder"])
def test_each_shape_comes_back_in_place_of_each_other(project, tmp_path, first, planned):
    root, outside = project.root, tmp_path / "outside"
    write(tmp_path, {"outside/a": "inside", "project/other/a": "inside"})
    make(root, first, outside)
    project.track(["*"])
    before, wanted, beyond = tree(root), held(project), tree(outside)
    for second in (*SHAPES, "full folder"):
        shutil.rmtree(root / "top", ignore_errors=True)
        make(root, second, outside)
        assert not project.snapshot().skipped
        assert not project.verify().notes

        go_back(project, wanted, planned=planned)

        assert (tree(root), tree(outside)) == (before, beyond), second
        assert {change.type for change in project.snapshot().changes} <= {"mode"}
    assert project.verify().ok


def test_a_deleted_file_gets_its_time_back_and_a_replaced_one_is_dated_now(project):
    write(project.root, {"gone": "1", "edited": "1"})
    for name in ("gone", "edited"):
        os.utime(project.root / name, ns=(10**18, 10**18 + 7))
    project.track(["*"])
    (project.root / "gone").unlink()
    (project.root / "edited").write_text("2")
    project.restore(["gone", "edited"])
    assert (project.root / "gone").stat().st_mtime_ns == 10**18 + 7
    assert (project.root / "edited").stat().st_mtime_ns > 15 * 10**17


def test_a_folder_that_has_gained_files_is_not_removed(project):
    project.track(["*"])
    (project.root / "new").mkdir()
    project.snapshot()
    write(project.root, {"new/unrecorded": "mine"})
    go_back(project, {}, planned=True)
    assert (project.root / "new/unrecorded").read_text() == "mine"


def test_a_folder_that_was_made_private_comes_back_private(project):
    write(project.root, {"diary/page": "words"})
    project.track(["*"])
    (project.root / "diary").chmod(0o700)
    project.snapshot()
    shutil.rmtree(project.root / "diary")
    project.restore(["diary"])
    assert stat.S_IMODE((project.root / "diary").stat().st_mode) == 0o700


def test_a_clone_has_the_same_tree_and_writes_nothing_through_a_link(project, tmp_path):
    root, outside = project.root, tmp_path / "outside"
    outside.mkdir()
    (tmp_path / "clone").mkdir()
    write(root, {"run.sh": "true"})
    (root / "run.sh").chmod(0o751)
    (root / "empty").mkdir()
    (root / "data").symlink_to(outside)
    project.track(["*"])
    project.remote_add("origin", str(tmp_path / "remote"))
    project.push()
    clone = cas.Project(tmp_path / "clone")
    clone.clone(tmp_path / "remote")
    assert tree(clone.root) == tree(root)

    (root / "data").unlink()
    write(root, {"data/rows": "1", "empty/filled": "2"})
    project.snapshot()
    project.push()
    clone.pull()
    assert tree(clone.root) == tree(root)
    assert os.listdir(outside) == []
    assert clone.verify().ok


def test_a_pulled_link_leads_no_later_command_outside_the_project(project, tmp_path):
    outside, clone = tmp_path / "outside", tmp_path / "clone"
    outside.mkdir()
    clone.mkdir()
    project.log("user-prompt", {"text": "hello"})
    for name in (".claude", "logs/views", "assets"):
        (project.root / name).symlink_to(outside)
    project.track(["*"])
    project.remote_add("origin", str(tmp_path / "remote"))
    project.push()
    cas.Project(clone).clone(tmp_path / "remote")

    for command in ("hooks install", "put - --slot a.png", "log prompts --view all"):
        done = run_cli(clone, *command.split(), input="take", code=None)
        assert "leaves the project" in done.stderr, command
    assert os.listdir(outside) == []


def test_the_guard_puts_a_users_link_back(loop, warned):
    link = loop.root / ".ralph/specs/latest"
    link.symlink_to("nowhere")
    (loop.root / ".ralph/specs/drafts").mkdir()

    done = loop.run(["ln", "-sf", "elsewhere", str(link)], guard=True)

    assert (os.readlink(link), done.put_back) == ("nowhere", [".ralph/specs/latest"])
    assert not any("not guarded" in line for line in warned)
