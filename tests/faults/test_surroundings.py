"""git, users who are not root, and disks that refuse."""

import errno
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

import cas
from cas import Unfinished
from tests.by_hand import MANIFEST, STORE, VAULT, damage_stored, digest, git, stored_at

from .faulty_disk import FaultyDisk
from .processes import NOBODY, Child
from .scenarios import EDIT, LOG, SMALL, TABLE, A, B, C, World, edit_log, history, states

LARGE = bytes(1 << 20)  # A remote keeps it as an object of its own, outside any pack.


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("committed", [False, True])
def test_git_clean_spares_the_vault_and_git_add_still_works(project, committed):
    world = World(str(project.root.parent), None)
    git(world.root, "init")
    world.put(A, B)
    world.log("first")
    if committed:
        git(world.root, "add", "-A")
        git(world.root, "commit", "-m", "Add takes")
    git(world.root, "clean", "-fdx")
    assert os.listdir(world.root / STORE) == ["vault"]
    git(world.root, "add", "-A")
    assert STORE.encode() not in git(world.root, "ls-files")
    assert project.get("s@v1") == A
    assert project.repair().ok and project.verify(strict=True).ok
    assert (world.root / "assets/s.png").read_bytes() == B
    assert "first" in (world.root / LOG).read_text()


def _use_everything(base):
    world = World(base, None)
    world.put(A, B)
    world.log("first")
    world.project.promote("s", 1)
    world.save("notes/plan.md", C)
    world.project.track("notes/**")
    world.write_through("assets/s.png", EDIT)
    (world.root / "notes/plan.md").unlink()
    assert world.project.repair().ok
    world.project.restore("notes")
    world.project.purge(digest(EDIT), yes=True)
    world.project.snapshot()
    world.project.export("s", f"{base}/copy.png")
    world.project.ls()
    assert world.project.verify().ok
    return world


@pytest.fixture
def users_world(base, tmp_path):
    """A project made by a user who is not root, and may not be able to read our modules."""
    (tmp_path / "project").mkdir()
    _use_everything(str(tmp_path))  # So they are imported here first.
    if os.geteuid() == 0:
        os.chown(base, NOBODY, NOBODY)
    Child(lambda: os.mkdir(f"{base}/project") or bool(_use_everything(base)), as_user=True).result()
    return World(base, None)


def _close(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)


def test_a_user_who_is_not_root_cannot_write_through_a_name(users_world):
    def overwrite():
        with pytest.raises(PermissionError):
            (users_world.root / "assets/s.png").write_bytes(EDIT)
        return users_world.project.get("s").decode()

    assert Child(overwrite, as_user=True).result() == A.decode()


def test_a_working_file_that_cannot_be_read_is_pushed_from_the_vault(users_world, tmp_path):
    Child(lambda: users_world.put(LARGE), as_user=True).result()
    users_world.project.push(tmp_path / "remote")  # So that its modules are imported.
    shutil.rmtree(users_world.root / STORE / "cache")
    (users_world.root / "assets/s.png").chmod(0)

    Child(
        lambda: users_world.project.push(f"{users_world.base}/remote").head, as_user=True
    ).result()

    (clone := cas.Project(tmp_path / "clone")).clone(f"{users_world.base}/remote")
    assert clone.get("s") == LARGE
    assert os.listdir(f"{users_world.base}/remote/objects") == [digest(LARGE)]


def test_a_read_only_project_is_read_and_checked_but_not_written(users_world):
    project = users_world.project
    (users_world.root / "assets/s.v2.png").unlink()
    _close(users_world.root)

    def use():
        assert [each.kind for each in project.verify().problems] == ["missing"]
        (stuck,) = project.repair(dry_run=True).remaining
        assert project.ls() and "make assets writable" in stuck.fix
        project.export("s@v2", out := Path(users_world.base, "out.png"))
        assert out.read_bytes() == B
        for write in (lambda: users_world.put(C), lambda: users_world.log("no"), project.repair):
            with pytest.raises(cas.Failed, match="Permission denied"):
                write()

    Child(use, as_user=True).result()


def test_an_entry_lands_when_only_the_store_is_read_only(users_world):
    _close(users_world.root / STORE)
    Child(lambda: users_world.log("kept"), as_user=True).result()
    assert (users_world.root / LOG).read_text().count("kept") == 1
    assert [each.kind for each in users_world.project.verify().notes] == ["unsealed"]


def test_a_closed_folder_refuses_a_put_before_its_commit(users_world):
    before = users_world.project.verify().head
    (users_world.root / "assets").chmod(0o555)

    def put():
        with pytest.raises(cas.Failed, match="read-only; make assets writable"):
            users_world.put(C)

    Child(put, as_user=True).result()
    assert users_world.project.verify().head == before


def test_an_entry_lands_when_the_log_and_its_sealed_copy_are_both_damaged(project, warned):
    world = World(str(project.root.parent), None)
    world.log("first " * 20_000)
    damage_stored(world.root, (world.root / LOG).read_bytes(), "lose")
    edit_log(world)
    project.log("user-prompt", {"text": "kept"})
    assert (world.root / LOG).read_text().count("kept") == 1
    assert "not sealed" in warned[-1]
    assert not project.verify().ok


@pytest.mark.usefixtures("no_reflinks")
def test_a_real_write_that_finds_no_room_changes_nothing(project, source):
    large = source("large.png", os.urandom(200_000))
    project.put(A, "s", ext=".png")

    def put():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(cas.Failed, match="too large"):
            project.put(large, "s", move=True)

    Child(put).result()
    assert project.verify(strict=True).ok
    assert project.put(large, "s")[0].version == 2


def test_an_error_after_the_commit_says_not_to_repeat_the_command(project):
    project.put(A, "s", ext=".png")

    def at_the_manifest(step, arguments):
        return step == "rename" and arguments[1].endswith(MANIFEST)

    with FaultyDisk(str(project.root)) as faulty, faulty.failing("EIO", at_the_manifest):
        with pytest.raises(Unfinished, match="recorded, so do not repeat it") as raised:
            project.put(B, "s", ext=".png")
        assert os.strerror(errno.EIO) in str(raised.value)
    assert [each.kind for each in project.verify().problems] == ["unfinished"]
    assert project.repair().ok and project.get("s@v2") == B
    assert not list((project.root / VAULT).glob("pending-*"))


def test_a_purge_is_refused_while_a_pack_that_may_be_built_on_its_bytes_is_closed(base):
    def purge():
        os.makedirs(f"{base}/own/project")
        history(*SMALL)(world := World(f"{base}/own", None))
        (pack := stored_at(world.root, SMALL[1])).chmod(0)
        with pytest.raises(cas.Failed, match=f"{pack.name} cannot be read"):
            world.project.purge(f"{TABLE}@v1", yes=True)
        pack.chmod(0o444)
        return [world.project.get(f"{TABLE}@v{number}") for number in (1, 2, 3)] == SMALL

    os.mkdir(f"{base}/warm")  # The other user may be unable to read the modules that load late.
    history(*SMALL)(warm := World(f"{base}/warm", None))
    warm.project.purge(f"{TABLE}@v1", yes=True)
    os.chmod(base, 0o777)
    assert Child(purge, as_user=True).result()


def test_a_purge_removes_a_delta_that_a_crash_left_beside_its_raw_copy(base):
    base_state, next_state = states(len(LARGE), 2)
    history(base_state, next_state)(world := World(base, None))
    left = (delta := stored_at(world.root, next_state)).read_bytes()
    world.put(next_state)
    delta.write_bytes(left)
    world.project.purge(f"{TABLE}@v1", yes=True)
    assert not delta.exists() and world.project.verify(strict=True).ok
