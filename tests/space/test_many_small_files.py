"""Batches that are large enough to be shared out among forks."""

import json
import subprocess
import sys

import pytest

from cas.slots import put
from cas.store import history
from tests.by_hand import damage_stored, digest, git, stored_at, stored_contents, write

COUNT = 768  # Enough for three shares.

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def start(folder, code):
    """A process of its own, as the test runner has threads. It has three cores, and no reflinks."""
    prelude = (
        "import cas, errno, os\n"
        "from cas.store import disk\n"
        "disk.clone = lambda source, target: False\n"
        "os.sched_getaffinity, parent = lambda _: {0, 1, 2}, os.getpid()\n"
    )
    command = [sys.executable, "-c", prelude + code]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def printed(folder, code):
    process = start(folder, code)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.strip()


def fill(folder):
    folder.mkdir()
    for number in range(COUNT):
        (folder / f"{number:04d}.png").write_bytes(b"take %d" % number)
    (folder / "large.mp4").write_bytes(bytes(1 << 20))


def assert_all_stored(project, prefix=""):
    assert len(project.ls()) == COUNT + 1
    for number in range(0, COUNT, 17):
        assert project.get(f"{prefix}{number:04d}") == b"take %d" % number
    assert project.verify(strict=True).ok
    assert not list(project.root.glob(".ralph-cas/tmp/*"))


def test_put_stores_every_share(project, tmp_path):
    fill(tmp_path / "takes")
    printed(project.root, "cas.open().put('../takes')")
    assert_all_stored(project, "takes/")


@pytest.mark.parametrize("end", ["raise OSError(errno.EIO, 'I/O')", "os.kill(os.getpid(), 9)"])
def test_the_share_of_a_fork_that_fails_is_still_stored(project, end):
    fill(project.root / "assets")
    code = f"""
write = disk.write
def failing(descriptor, data):
    if os.getpid() != parent and data == b"take {COUNT - 9}":
        open("../failed", "w").close()
        {end}
    write(descriptor, data)
disk.write = failing
cas.open().adopt()
"""
    printed(project.root, code)
    assert (project.root.parent / "failed").exists()
    assert_all_stored(project)


@pytest.mark.parametrize("at", [3, COUNT - 3])
def test_an_error_in_any_share_stores_nothing_and_leaves_no_fork(project, tmp_path, at):
    project.put(b"take", "scene.png")
    fill(tmp_path / "takes")
    code = f"""
write = disk.write
def failing(descriptor, data):
    if data == b"take {at}":
        raise OSError(errno.ENOSPC, "No space left")
    write(descriptor, data)
disk.write = failing
try:
    cas.open().put("../takes")
except cas.Failed as error:
    print(error)
try:
    os.wait()
except ChildProcessError:
    print("no fork is left")
"""
    lines = printed(project.root, code).splitlines()
    assert lines[0].startswith("No space left")
    assert lines[1:] == ["no fork is left"]
    assert [item.name for item in project.ls()] == ["scene"]
    assert not list(project.root.glob(".ralph-cas/tmp/*"))


def test_verify_finds_damage_in_every_share(project):
    fill(project.root / "assets")
    project.adopt()
    digests = [project.ls(f"{number:04d}")[0].blake3 for number in (0, COUNT // 2, COUNT - 1)]
    damaged = [damage_stored(project.root, digest, "flip") for digest in digests]

    code = "import json; print(json.dumps([p.path for p in cas.open().verify().problems]))"
    assert sorted(json.loads(printed(project.root, code))) == sorted(damaged)


def test_a_large_batch_mends_the_stored_copies_that_it_meets_late(project, tmp_path):
    """By then the vault goes by listings of its folders, and no longer looks for each file."""
    fill(tmp_path / "takes")
    late = [b"take %d" % number for number in (COUNT - 2, COUNT - 1)]
    for number, data in enumerate(late):
        project.put(data, f"earlier-{number}.png")
    damage_stored(project.root, late[0], "flip")
    damaged = stored_at(project.root, late[0]).read_bytes()
    sound = stored_at(project.root, late[1]).stat()

    project.put(tmp_path / "takes")

    assert project.verify(strict=True).ok
    assert project.get(digest(damaged)) == damaged
    assert stored_at(project.root, late[1]).stat().st_ino == sound.st_ino


def test_a_file_that_comes_with_a_new_folder_during_a_put_is_kept(project, source, monkeypatch):
    """The folder was seen to be missing for the first file, so no later name is looked at."""
    put_one = put._put_one

    def put_one_and_intrude(*arguments):
        stored = put_one(*arguments)
        if stored.slot == "first":
            (project.root / "assets").mkdir()
            (project.root / "assets/second.png").write_bytes(b"another tool's")
        return stored

    monkeypatch.setattr(put, "_put_one", put_one_and_intrude)
    project.put([source("first.png", b"one"), source("second.png", b"two")])

    assert project.get("second@v1") == b"two"
    assert project.get(digest(b"another tool's")) == b"another tool's"
    assert project.verify().ok


@pytest.mark.parametrize("cores", [{0}, {0, 1}])
def test_what_git_ignores_among_many_new_files_is_recorded(project, cores):
    """git is asked about the files ahead of the commit, and about the link only then."""
    git(project.root, "init")
    write(project.root, {f"{n}.{'csv' if n % 100 else 'out'}": str(n) for n in range(300)})
    write(project.root, {".gitignore": "*.out\n"})
    (project.root / "link.out").symlink_to("0.out")
    printed(project.root, f"os.sched_getaffinity = lambda _: {cores}; cas.open().adopt()")
    files = history.load(str(project.root)).state.files
    ignored = {path for path, kept in files.items() if kept.git_ignored}
    assert ignored == {"0.out", "100.out", "200.out", "link.out"}


@pytest.mark.parametrize("fails", [False, True])
def test_every_share_of_many_tracked_files_is_packed(project, fails):
    contents = {f"{number}.txt": b"line %d" % number for number in range(COUNT)}
    write(project.root, contents)
    code = f"""
from cas.store.vault import deposit
deposit._SMALLEST_SHARE, write_new = {COUNT // 3}, disk.write_new
def failing(*arguments):
    write_new(*arguments)
    if {fails} and os.getpid() != parent:
        raise OSError(errno.EIO, "I/O")
disk.write_new = failing
cas.open().adopt()
"""
    printed(project.root, code)
    assert len(list(project.root.glob(".ralph-cas/vault/packs/*"))) == 3
    assert sorted(stored_contents(project.root)) == sorted(contents.values())
    assert project.verify(strict=True).ok
    assert not list(project.root.glob(".ralph-cas/tmp/*"))
