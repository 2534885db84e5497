"""A project's history outlives its folder."""

import errno
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import cas
from cas.store import disk, home, protected, shelter
from tests.conftest import failing, run_cli

pytestmark = pytest.mark.usefixtures("no_syncs")


def opened(root, said=None):
    return cas.Project(root, warn=(lambda text: None) if said is None else said.append)


def fill(project):
    root = project.root
    project.put(b"first", "scene.png")
    project.put(b"second", "scene.png")
    (root / "notes.md").write_text("one")
    project.track("notes.md")
    (root / "notes.md").write_text("two")
    project.snapshot()
    project.log("user-prompt", {"text": "hello"})
    return project


def contents(root):
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    found = {str(path.relative_to(root)): path.read_bytes() for path in paths}
    return {p: data for p, data in found.items() if not p.startswith((".ralph-cas/", ".git/"))}


def comes_back_whole(root):
    before = contents(root)
    shutil.rmtree(root)
    project = opened(root)
    assert project.repair().ok
    after = contents(root)
    assert after.pop("asset-manifest.json") and before.pop("asset-manifest.json")
    assert after == before
    assert (project.get("scene@v1"), project.get("notes.md@v1")) == (b"first", b"one")
    assert project.verify(strict=True).ok
    return project


def is_mirrored(root):
    tops = (f"{root}/.ralph-cas/vault", shelter.find(str(root)))
    here, there = ({n: os.stat(f"{t}/{n}").st_ino for n in shelter.names_in(t)} for t in tops)
    return here == there


@pytest.fixture
def full(project):
    return fill(project)


@pytest.fixture
def other_disk(tmp_path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == os.stat(tmp_path).st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_one_command_brings_back_a_deleted_folder(full, tmp_path):
    before = contents(full.root)
    shutil.rmtree(full.root)
    assert "ralph-cas repair" in run_cli(tmp_path, "ls", "-C", full.root, code=None).stderr
    assert full.repair(dry_run=True).actions and not full.root.exists()
    assert ".git was not kept" in run_cli(tmp_path, "repair", "-C", "project").stdout
    assert contents(full.root) == before
    assert is_mirrored(full.root)
    comes_back_whole(full.root)


def test_it_comes_back_for_a_user_who_is_not_root(full):
    comes_back_whole(full.root)  # This also loads the modules, which that user may not read.
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user := os.geteuid() or 65534, -1)
        if (child := os.fork()) == 0:
            code = 1
            try:
                os.setuid(user)
                os.environ.update(RALPH_CAS_HOME=f"{folder}/data", RALPH_CAS_VOLUME=folder)
                os.chdir(folder)
                os.mkdir("project")
                comes_back_whole(fill(opened("project")).root)
                code = 0
            finally:
                os._exit(code)
        assert os.waitpid(child, 0)[1] == 0


def test_a_move_keeps_the_shelter_and_the_remotes(full, tmp_path):
    full.remote_add("origin", tmp_path / "remote")
    place = shelter.find(str(full.root))
    moved = full.root.rename(tmp_path / "moved")
    assert [each.state for each in cas.projects()] == ["moved"]
    opened(moved).ls()
    comes_back_whole(moved).push()
    assert shelter.find(str(moved)) == place


def test_a_move_to_another_file_system_takes_the_shelter_along(full, other_disk, monkeypatch):
    monkeypatch.setenv("RALPH_CAS_VOLUME", str(other_disk))
    private, old = home.private_folder(str(full.root), create=True), shelter.find(str(full.root))
    subprocess.run(["mv", full.root, moved := other_disk / "moved"], check=True)
    opened(moved).put(b"third", "scene.png")
    assert not os.path.exists(old)
    comes_back_whole(moved)
    assert home.private_folder(str(moved)) == private


@pytest.mark.parametrize("flags", ["-a", "-al"])
@pytest.mark.parametrize("copy_writes_first", [True, False])
def test_a_copy_has_a_shelter_of_its_own(full, tmp_path, flags, copy_writes_first):
    subprocess.run(["cp", flags, full.root, tmp_path / "copy"], check=True)
    both = [full, opened(tmp_path / "copy")][:: -1 if copy_writes_first else 1]
    for each in both:
        each.put(each.root.name.encode(), "scene.png")
    for each in both:
        assert comes_back_whole(each.root).get("scene@v3") == each.root.name.encode()


def test_a_copy_pushes_to_the_originals_remote_only_once_it_is_trusted(full, tmp_path):
    full.remote_add("origin", tmp_path / "remote")
    full.push()
    copy = opened(shutil.copytree(full.root, tmp_path / "copy"))
    for _ in ("before its first write", "after it"):
        with pytest.raises(cas.Rejected, match="remote trust"):
            copy.push()
        copy.pull()
        copy.put(b"third", "scene.png")
    copy.remote_add("mine", tmp_path / "mine")
    copy.push("mine")
    copy.remote_trust()
    assert copy.push("origin").commits


def test_with_the_data_folder_elsewhere_it_is_on_the_projects_disk(
    project, other_disk, own_home, monkeypatch
):
    monkeypatch.setenv("RALPH_CAS_HOME", str(other_disk / "data"))
    fill(project)
    assert cas.projects()[0].shelter.startswith(f"{own_home}/.ralph-cas-shelters-")
    shutil.rmtree(other_disk / "data")  # As a container's home is thrown away.
    comes_back_whole(project.root)
    assert protected.missing(str(project.root)) == []


def test_the_last_place_is_inside_git(project, other_disk, monkeypatch):
    for name in ("RALPH_CAS_HOME", "RALPH_CAS_VOLUME"):
        monkeypatch.setenv(name, str(other_disk))
    fill(project)
    assert "no shelter" in protected.missing(str(project.root))[0]
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.put(b"third", "scene.png")
    assert "in .git" in protected.missing(str(project.root))[0]
    before = contents(project.root)
    subprocess.run(["git", "clean", "-qffdx"], cwd=project.root, check=True)
    assert project.repair().ok
    assert contents(project.root) == before


def test_a_new_project_at_an_old_path_gets_nothing_and_costs_the_old_nothing(full, warned):
    shutil.rmtree(full.root)
    full.root.mkdir()
    with pytest.raises(cas.NotFound, match=r"repair.*adopt"):
        full.ls()
    full.put(b"new", "other.png")
    assert "still sheltered" in warned[-1]
    assert full.repair().ok and len(full.ls()) == 1
    full.root.rename(full.root.with_name("new"))
    assert full.repair().ok and full.get("scene@v1") == b"first"


def test_purges_and_merged_packs_reach_it(full):
    for number in range(10):
        (full.root / "notes.md").write_text(f"state {number}")
        full.snapshot()
        assert is_mirrored(full.root)
    full.purge(["scene@v1", "notes.md@v1"], yes=True)
    assert is_mirrored(full.root)
    assert b"first" not in contents(home.data_folder()).values()


def test_a_commit_costs_only_its_own_links(full, monkeypatch):
    monkeypatch.setattr(shelter, "names_in", failing(errno.EIO))
    before, said = os.stat(journal := full.root / ".ralph-cas/vault/journal.jsonl"), []
    opened(full.root, said).put(b"third", "scene.png")
    assert not said and os.stat(journal).st_ino == before.st_ino


def test_other_append_only_files_are_sheltered_too(full):
    (steps := full.root / ".ralph-cas/vault/more.jsonl").write_text("1\n")
    full.put(b"third", "scene.png")
    comes_back_whole(full.root)
    assert steps.read_text() == "1\n"
    steps.unlink()
    full.put(b"fourth", "scene.png")
    assert steps.read_text() == "1\n"


@pytest.mark.parametrize("name", ["copy.json", "vault/copy.json"])
def test_one_damaged_mark_does_not_part_a_project_from_its_shelter(full, name):
    place, path = shelter.find(str(full.root)), full.root / ".ralph-cas" / name
    sound = path.read_bytes()
    path.write_bytes(sound.replace(place.split("/")[-2].encode(), b"0" * 32))
    full.put(b"third", "scene.png")
    assert shelter.find(str(full.root)) == place and path.read_bytes() == sound


def test_a_failure_fails_no_command_and_the_next_catches_up(full, warned, monkeypatch):
    link = disk.link
    with monkeypatch.context() as patch:
        broken = failing(errno.EIO)
        patch.setattr(disk, "link", lambda a, b: (broken if "/projects/" in b else link)(a, b))
        full.put(b"third", "scene.png")
    assert "shelter lags" in warned[-1]
    full.log("user-prompt", {"text": "again"})
    assert comes_back_whole(full.root).get("scene@v3") == b"third"


def test_a_store_that_was_set_back_is_refused_until_repair_brings_it_forward(full, tmp_path):
    shutil.copytree(full.root, tmp_path / "backup")
    full.put(b"third", "scene.png")
    shutil.rmtree(full.root)
    (tmp_path / "backup").rename(full.root)
    with pytest.raises(cas.Damaged, match="longer history"):
        full.put(b"another", "scene.png")
    assert full.repair().ok
    assert full.get("scene@v3") == b"third"


def test_content_that_the_vault_lost_stays_in_the_shelter(full, warned):
    shutil.rmtree(full.root / ".ralph-cas/vault/packs")
    shutil.rmtree(full.root / ".ralph-cas/cache")
    full.put(b"third", "scene.png")
    assert "has lost content" in warned[-1]
    assert full.repair().ok and full.get("notes.md@v1") == b"one"


def test_a_run_brings_back_the_store_and_the_files(full, cli):
    (full.root / ".ralph").mkdir()
    (full.root / ".ralph/plan.md").write_text("the plan")
    full.track(".ralph/**")
    before = contents(full.root)
    done = cli("run", "--guard", "--", "sh", "-c", "rm -rf .ralph*")
    assert "came back from its shelter" in done.stderr
    assert "put back .ralph/plan.md" in done.stderr and "no kept file" not in done.stderr
    assert contents(full.root) == before
    assert full.verify().ok and full.get("notes.md@v1") == b"one"


def test_only_a_hook_that_had_the_store_brings_it_back(full, cli):
    def hook(session, code):
        call = json.dumps({"session_id": session, "cwd": str(full.root)})
        return cli("hook", input=call, code=code).stderr

    hook("first", 0)
    shutil.rmtree(full.root / ".ralph-cas")
    assert "ralph-cas repair" in hook("second", 1)
    assert "came back" in hook("first", 1)
    assert full.verify().ok
    shutil.rmtree(full.root)
    full.root.mkdir()
    assert "ralph-cas repair" in hook("first", 1)


def test_forget_drops_the_shelter_and_the_private_content(full, tmp_path):
    home.private_folder(str(full.root), create=True)
    shutil.rmtree(full.root)
    (listed,) = json.loads(run_cli(tmp_path, "projects", "--json").stdout)
    assert (listed["path"], listed["state"]) == (str(full.root), "gone") and listed["bytes"]
    run_cli(tmp_path, "projects", "forget", "project")
    assert os.listdir(home.projects_folder()) == []
    with pytest.raises(cas.NotFound):
        cas.forget(full.root)


@pytest.mark.parametrize(("days", "is_mounted"), [(29, True), (31, True), (31, False)])
def test_a_shelter_goes_after_30_days_if_its_disk_is_there(
    full, tmp_path, monkeypatch, days, is_mounted
):
    shutil.rmtree(full.root)
    assert cas.projects()[0].expires
    later, mount = (
        time.time() + days * 24 * 3600,
        os.fsencode(shelter.identity.mount_point_of(full.root)),
    )
    monkeypatch.setattr(time, "time", lambda: later)
    if not is_mounted:
        monkeypatch.setattr(
            os.path, "ismount", lambda p, real=os.path.ismount: p != mount and real(p)
        )
    (tmp_path / "other").mkdir()
    opened(tmp_path / "other").put(b"take", "scene.png")
    assert bool(shelter.left_behind(str(full.root))) == (days < 30 or not is_mounted)


def test_a_clone_a_pull_and_a_join_are_sheltered_when_they_report(full, tmp_path):
    full.push(remote := tmp_path / "remote")
    (clone := opened(tmp_path / "clone", said := [])).clone(remote)
    assert is_mirrored(clone.root)
    for is_join in (False, True):
        full.put(b"theirs %d" % is_join, "scene.png")
        full.push(remote)
        if is_join:
            clone.put(b"ours", "other.png")
            clone.log("user-prompt", {"text": "ours"})
        clone.pull(remote, join=is_join)
        assert is_mirrored(clone.root)
    assert not said and len(cas.projects()) == 2


def test_a_shelter_whose_history_has_diverged_is_set_aside(full, tmp_path, warned, monkeypatch):
    shutil.copytree(full.root, tmp_path / "backup")
    full.put(b"third", "scene.png")
    shutil.rmtree(full.root)
    (tmp_path / "backup").rename(full.root)
    with monkeypatch.context() as patch:
        for name in ("RALPH_CAS_HOME", "RALPH_CAS_VOLUME"):
            patch.setenv(name, os.devnull)
        full.put(b"another third", "scene.png")
    full.put(b"fourth", "scene.png")
    assert is_mirrored(full.root)
    (other := tmp_path / "other/.ralph-cas").mkdir(parents=True)
    subprocess.run(["cp", "-al", warned[-1].split()[-1], other / "vault"], check=True)
    assert opened(other.parent).repair().ok
    assert opened(other.parent).get("scene@v3") == b"third"


def test_a_watch_brings_back_a_deleted_store_and_leaves_a_moved_project_alone(full, tmp_path):
    stop, seen = threading.Event(), threading.Event()
    (full.root / "notes.md").write_text("three")
    watching = threading.Thread(target=_watch, args=(full, stop, seen))
    watching.start()
    try:
        assert seen.wait(30)
        seen.clear()
        subprocess.run(["rm", "-rf", full.root / ".ralph-cas"], check=True)
        (full.root / "notes.md").write_text("four")
        assert seen.wait(30)
        assert full.get("notes.md@v1") == b"one" and full.get("notes.md") == b"four"
        full.root.rename(tmp_path / "moved")
        full.root.mkdir()
    finally:
        stop.set()
        watching.join()
    assert not (full.root / ".ralph-cas/journal.jsonl").exists()


def _watch(project, stop, seen):
    with suppress(cas.Failed):  # Its last snapshot finds no store.
        project.watch(stop, lambda _: seen.set())
