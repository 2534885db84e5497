"""Ways in which other stores have lost or damaged files."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

import cas
from cas.store import disk
from tests.by_hand import COPIES, damage_stored, digest, git, is_stored
from tests.conftest import failing

from .looking import (
    JOURNALS,
    PROMPTS,
    append,
    assert_repairs,
    assets,
    notes,
    overwrite,
    problems,
    put_all,
    save_by_rename,
    tree,
)


@pytest.mark.parametrize("write", [overwrite, save_by_rename])
def test_an_overwritten_version_comes_back_and_the_edit_is_kept(project, write):
    put_all(project, b"first draft")
    write(project.root / "assets/s.png", b"painted over")
    assert problems(project) == [("edited", "assets/s.png")]

    before = tree(project.root)
    assert [each.kind for each in project.repair(dry_run=True).mended] == ["edited"]
    assert tree(project.root) == before

    (rescued,) = assert_repairs(project).rescued
    assert assets(project) == {"s.png": b"first draft"} and notes(project) == []
    assert (rescued.path, project.get(rescued.blake3)) == ("assets/s.png", b"painted over")


@pytest.mark.parametrize("content", [b"", b"equal"])
@pytest.mark.parametrize("filled", "abc")
def test_filling_one_of_several_equal_files_leaves_the_others(project, source, content, filled):
    project.put([source("a.txt", content), source("b.txt", content)])
    project.put(source("c.txt", content))
    overwrite(project.root / f"assets/{filled}.txt", b"text")
    assert sorted(assets(project).values()) == [content, content, b"text"]
    assert problems(project) == [("edited", f"assets/{filled}.txt")]


def test_one_repair_corrects_every_name_of_the_damaged_content(project):
    put_all(project, b"A", b"A", b"A")
    overwrite(project.root / "assets/s.v1.png", b"X")
    assert set(assets(project).values()) == {b"X"} and len(problems(project)) == 1
    assert_repairs(project)
    assert set(assets(project).values()) == {b"A"} and notes(project) == []


def test_a_folder_with_no_store_never_passes(project):
    assert problems(project) == [("journal", ".ralph-cas")]
    (project.root / ".ralph-cas").mkdir()
    assert problems(project, quick=True) == [("journal", ".ralph-cas")]


def test_what_changed_while_no_hook_ran_is_recorded_by_the_next_scan(project):
    put_all(project, b"A")
    overwrite(project.root / "assets/s.png", b"B")
    project.snapshot()
    assert assets(project) == {"s.v1.png": b"A", "s.png": b"B"} and notes(project) == []


@pytest.mark.parametrize("torn", [JOURNALS[:1], JOURNALS[1:], JOURNALS])
def test_a_torn_record_is_reported_and_never_joined_to_the_next(project, torn):
    put_all(project, b"A")
    for name in torn:
        append(project.root / name, b'{"hash":"12')
    assert {kind for kind, _ in problems(project)} == {"journal"}
    put_all(project, b"B")
    assert project.get("s@v1") == b"A" and notes(project) == []


@pytest.mark.usefixtures("no_reflinks")
def test_a_full_disk_leaves_the_source_and_a_retry_works(project, source, monkeypatch):
    put_all(project, b"A")
    before, path = tree(project.root), source("s.png", b"B")
    with monkeypatch.context() as patch:
        patch.setattr(disk, "write", failing(errno.ENOSPC))
        with pytest.raises(cas.Failed, match="No space left"):
            project.put(path, move=True)
    assert tree(project.root) == before and path.read_bytes() == b"B"
    assert project.put(path, move=True)[0].version == 2


@pytest.mark.parametrize("copy", COPIES)
def test_a_full_verify_reads_both_copies_and_a_quick_one_says_it_did_not(project, copy):
    put_all(project, b"sound")
    project.put(b"next", "s", force_overwrite=True)
    path = damage_stored(project.root, b"sound", "flip", copy)
    assert problems(project) == [("corrupt", path)]
    assert project.verify(quick=True).quick and problems(project, quick=True) == []
    damage_stored(project.root, b"sound", "cut", copy)
    assert len(problems(project, quick=True)) == 1


@pytest.mark.parametrize("command", ["put", "snapshot"])
def test_an_edit_that_keeps_size_and_mtime_is_noticed(project, command):
    put_all(project, b"AAA")
    project.snapshot()
    before = (path := project.root / "assets/s.png").stat()
    overwrite(path, b"BBB")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert problems(project) == [("edited", "assets/s.png")]
    project.put(path) if command == "put" else project.snapshot()
    assert (project.get("s@v1"), project.get("s@v2")) == (b"AAA", b"BBB")


@pytest.mark.parametrize("meanwhile", ["chmod", "one write", "endless writes"])
@pytest.mark.usefixtures("no_reflinks")
def test_a_file_that_changes_while_it_is_read(project, source, monkeypatch, meanwhile):
    path, write = source("s.png", b"start"), disk.write

    def write_and_interfere(descriptor, data):
        write(descriptor, data)
        if meanwhile == "chmod":
            path.chmod(path.stat().st_mode ^ 0o040)
        elif meanwhile == "endless writes" or path.read_bytes() == b"start":
            append(path, b"+")

    monkeypatch.setattr(disk, "write", write_and_interfere)
    if meanwhile == "endless writes":
        with pytest.raises(cas.Failed, match="being written"):
            project.put(path)
    else:
        assert project.put(path)[0].blake3 == digest(path.read_bytes())
        assert project.get("s") == path.read_bytes()


@pytest.mark.parametrize("copy", COPIES)
def test_a_damaged_leftover_under_the_right_name_is_not_trusted(project, copy):
    put_all(project, b"A")
    damage_stored(project.root, b"B", b"junk", copy)
    put_all(project, b"B")
    assert is_stored(project.root, b"B", copy) and notes(project) == []


def test_repair_clears_dead_staging_files_and_spares_a_running_put(project):
    put_all(project, b"A")
    overwrite(leftover := project.root / ".ralph-cas/tmp/1-dead/0", b"junk")
    pieces = [b"B", b"C"]

    class RepairedMeanwhile:
        def read(self, size):
            project.repair()
            return pieces.pop(0) if pieces else b""

    project.put(RepairedMeanwhile(), "s")
    assert not leftover.exists() and project.get("s") == b"BC"


def test_a_live_holder_keeps_the_lock_and_a_dead_one_frees_it(project):
    put_all(project, b"A")
    hold = "import fcntl; fcntl.flock(f := open('.ralph-cas/vault/lock'), 2); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    impatient = cas.Project(project.root, lock_timeout_s=0.05)
    with subprocess.Popen([sys.executable, "-uc", hold], cwd=project.root, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(cas.LockTimeout):
            put_all(impatient, b"B")
        holder.kill()
    assert impatient.put(b"B", "s")[0].version == 2


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_a_write_is_refused_and_reading_works(project, monkeypatch, code):
    put_all(project, b"A")
    before = tree(project.root)
    monkeypatch.setattr(fcntl, "flock", failing(code))
    with pytest.raises(cas.Failed, match="without locks"):
        put_all(project, b"B")
    assert tree(project.root) == before and project.get("s") == b"A" and project.verify().ok


@pytest.mark.parametrize("code", [errno.EXDEV, errno.EMLINK, errno.EPERM])
def test_where_links_cannot_be_made_names_are_copies(project, monkeypatch, warned, code):
    monkeypatch.setattr(disk, "link", failing(code))
    put_all(project, b"A", b"A", b"B")
    project.promote("s", 1)
    assert "copies" in warned[0] and problems(project) == []
    (project.root / "assets/s.png").unlink()
    assert_repairs(project)
    assert [held for _, held in sorted(assets(project).items())] == [b"A", b"A", b"A", b"B", b"B"]


def test_purge_leaves_what_another_slot_or_a_running_put_needs(project):
    put_all(project, b"shared", b"wanted again", b"last")
    put_all(project, b"shared", slot="other")
    pieces = [b"wanted again"]

    class PurgedMeanwhile:
        def read(self, size):
            if not pieces:
                listed = project.purge(["s@v1", "s@v2"]).items
                assert project.purge(["s@v1", "s@v2"], yes=True).items == listed
            return pieces.pop() if pieces else b""

    project.put(PurgedMeanwhile(), "new")
    assert (project.get("other"), project.get("new")) == (b"shared", b"wanted again")
    assert notes(project) == [] and project.repair().mended == []
    with pytest.raises(cas.NotFound, match="purged"):
        project.get("s@v1")


def test_purging_a_hash_takes_every_version_with_those_bytes(project):
    put_all(project, b"A", b"A", b"B")
    overwrite(project.root / "assets/s.png", b"X")
    project.repair()
    done = project.purge([digest(b"A"), digest(b"X")[:8]], yes=True)
    assert [item.ref for item in done.items] == ["s@v1", "s@v2", digest(b"X")[:16]]
    assert not {b"A", b"X"} & set(tree(project.root).values()) and notes(project) == []


def test_the_longest_name_still_fits_at_its_tenth_version(project):
    name = "x" * (255 - len(".v999999.png"))
    put_all(project, *(b"%d" % number for number in range(1, 12)), slot=name)
    assert assets(project)[f"{name}.v10.png"] == b"10"


def test_a_read_only_store_can_be_listed_checked_and_read(project, monkeypatch):
    put_all(project, b"A")
    overwrite(project.root / "assets/s.png", b"X")
    for step in ("create", "open_to_append", "make_folder", "rename", "link", "remove"):
        monkeypatch.setattr(disk, step, failing(errno.EROFS))
    assert (len(project.ls()), len(problems(project)), project.get("s")) == (1, 1, b"A")
    with pytest.raises(cas.Failed, match="Read-only"):
        put_all(project, b"B")


@pytest.mark.parametrize("flags", ["-R", "-al"])
def test_work_in_a_copy_leaves_the_original_alone(project, tmp_path, flags):
    put_all(project, b"A", b"B")
    project.log("user-prompt", {"text": "one"})
    subprocess.run(["cp", flags, project.root, tmp_path / "copy"], check=True)
    copy, before = cas.Project(tmp_path / "copy"), tree(project.root)
    assert {kind for kind, _ in notes(copy)} == ({"unlinked"} if flags == "-R" else set())

    assert_repairs(copy)
    assert notes(copy) == []
    copy.log("user-prompt", {"text": "two"})
    put_all(copy, b"C")
    copy.purge(["s@v1"], yes=True)

    assert tree(project.root) == before and notes(project) == notes(copy) == []
    project.log("user-prompt", {"text": "three"})
    assert b"three" not in (copy.root / PROMPTS).read_bytes()


def test_git_clean_spares_the_vault_and_git_add_still_works(project):
    git(project.root, "init")
    put_all(project, b"A", b"B")
    git(project.root, "clean", "-fdx")
    git(project.root, "add", "-A")
    assert assets(project) == {}
    assert_repairs(project)
    assert assets(project) == {"s.v1.png": b"A", "s.png": b"B"}
    git(project.root, "add", "-A")
    assert b".ralph-cas" not in git(project.root, "ls-files")
