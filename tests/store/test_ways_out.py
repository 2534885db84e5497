"""Whatever is wrong, the advice of verify leads back to a store that can be pushed and cloned."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

import cas
from tests.by_hand import damage_stored, overwrite, write
from tests.conftest import run_cli
from tests.faults.processes import NOBODY, Child

from .looking import PROMPTS, append, assert_repairs, assets, entries, problems, put_all
from .small_project import LONG_LINE


def assert_travels(project, tmp_path):
    assert problems(project) == []
    project.push(tmp_path / "remote")
    (clone := cas.Project(tmp_path / "clone")).clone(tmp_path / "remote")
    assert problems(clone) == []


def purge_as_advised(project):
    for each in project.verify().problems:
        run_cli(project.root, *shlex.split(each.fix.rpartition("ralph-cas ")[2]), "--yes")


@pytest.mark.parametrize("line", [b'{"text":"new %d"}\n', b"not json %d\n"])
def test_lines_added_to_a_damaged_log_are_kept(project, line):
    for text in "ab":
        project.log("user-prompt", {"text": text})
    log = project.root / PROMPTS
    log.write_bytes(log.read_bytes().replace(b'"a"', b'"edited"'))
    for number in range(3):
        append(log, line % number)
        project.snapshot()
    log.unlink()

    assert_repairs(project)

    stored = b"".join(project.get(each.blake3) for each in project.rescued())
    assert all(line % number in log.read_bytes() + stored for number in range(3))
    if b"{" in line:
        texts = [entry["text"] for entry in entries(project, PROMPTS)]
        assert texts == ["a", "b", "new 0", "new 1", "new 2"]


def test_half_a_line_on_a_damaged_log_waits_for_its_end(project):
    project.log("user-prompt", {"text": "a"})
    (log := project.root / PROMPTS).write_bytes(b'{"text":"x"}\n' + log.read_bytes() + b'{"text":')
    project.snapshot()
    append(log, b'"late"}\n')
    project.snapshot()
    assert_repairs(project)
    assert [entry["text"] for entry in entries(project, PROMPTS)] == ["a", "x", "late"]


@pytest.mark.parametrize("lost_first", [False, True])
def test_the_lost_lines_of_an_accepted_log_do_not_stop_a_push(project, tmp_path, lost_first):
    write(project.root, {PROMPTS: LONG_LINE})
    project.track(project.root / PROMPTS, log=True)
    write(project.root, {PROMPTS: '{"text":"anew"}\n'})
    if lost_first:
        damage_stored(project.root, LONG_LINE, "lose")
    project.accept(project.root / PROMPTS, "meant")
    if not lost_first:
        damage_stored(project.root, LONG_LINE, "lose")
    purge_as_advised(project)
    assert_travels(project, tmp_path)


@pytest.mark.parametrize("ref", ["s@v1", "s@v2", "only@v1", "plan.md@v1"])
def test_a_lost_version_can_be_purged_though_it_is_current_or_tagged(project, tmp_path, ref):
    put_all(project, b"s@v1", b"s@v2")
    put_all(project, b"only@v1", slot="only")
    project.tag("s@v1", "best")
    write(project.root, {"plan.md": "plan.md@v1"})
    project.track(project.root / "plan.md", required=True)
    damage_stored(project.root, ref.encode(), "lose")
    for path in project.root.rglob("*"):
        if path.is_file() and path.read_bytes() == ref.encode():
            path.unlink()

    purge_as_advised(project)

    assert_travels(project, tmp_path)
    project.promote("s", "v2" if ref == "s@v1" else "v1")
    assert project.put(b"again", "only.png")[0].version == 2
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_file_in_place_of_a_slots_folder_is_named_and_stops_nothing(project, tmp_path, snapshot):
    put_all(project, b"A", slot="intro/a")
    put_all(project, b"B")
    shutil.rmtree(project.root / "assets/intro")
    write(project.root, {"assets/intro": "mine"})
    if snapshot:
        project.snapshot()
    (project.root / "assets/s.png").unlink()

    rehearsal, done = project.repair(dry_run=True), project.repair()

    assert not rehearsal.ok and rehearsal.remaining == done.remaining
    assert [each.path for each in rehearsal.mended] == ["assets/s.png"]
    assert [each.fix for each in done.remaining] == [
        "move assets/intro away, then ralph-cas repair"
    ]
    assert assets(project) == {"intro": b"mine", "s.png": b"B"}
    (project.root / "assets/intro").rename(tmp_path / "intro")
    assert_repairs(project)
    assert_travels(project, tmp_path)


def test_a_folder_that_became_a_symlink_is_named(project, tmp_path):
    put_all(project, b"one", b"two")
    (project.root / "assets").rename(other := tmp_path / "other-disk")
    (project.root / "assets").symlink_to(other)
    write(other, {"new.png": "not stored"})

    (finding,) = project.verify().problems

    assert (finding.kind, finding.path) == ("symlink", "assets")
    assert not project.repair(dry_run=True).ok and not project.repair().ok
    (project.root / "assets").unlink()
    other.rename(project.root / "assets")
    assert_repairs(project)
    project.snapshot()
    assert project.get("new") == b"not stored" and project.verify(strict=True).ok


def test_a_symlinked_folder_whose_files_go_unstored_is_a_note(project, tmp_path):
    put_all(project, b"one")
    write(tmp_path, {"other-disk/new.png": "not stored"})
    (project.root / "assets/clips").symlink_to(tmp_path / "other-disk")

    (note,) = project.verify().notes

    assert note.path == "assets/clips" and "symbolic link" in note.detail
    run_cli(project.root, *shlex.split(note.fix.rpartition("ralph-cas ")[2]))
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("closed", ["assets/deep", "assets/deep/a.png", PROMPTS, "logs"])
def test_one_unreadable_path_is_named_and_the_rest_is_mended(closed):
    def use():
        project = cas.Project(top, warn=lambda message: None)
        put_all(project, b"A", slot="deep/a")
        put_all(project, b"B")
        project.log("user-prompt", {"text": "a"})
        (project.root / "assets/s.png").unlink()
        mode = (project.root / closed).stat().st_mode
        (project.root / closed).chmod(0)
        found = problems(project)
        done = project.repair()
        (project.root / closed).chmod(mode)
        remaining = {each.kind for each in done.remaining}
        return [found, sorted(remaining), problems(project)]

    with tempfile.TemporaryDirectory() as top:  # A plain user cannot enter root's tmp_path.
        if os.geteuid() == 0:
            os.chown(top, NOBODY, NOBODY)
        found, remaining, after = Child(use, as_user=True).result()
        assert Path(top, "assets/s.png").read_bytes() == b"B"
    assert any(kind == "unreadable" and path.startswith(closed) for kind, path in found)
    assert (remaining, after) == (["unreadable"], [])


def test_a_pull_keeps_a_file_as_private_as_it_was_made(project, tmp_path):
    write(project.root, {"notes.md": "one"})
    project.track(project.root / "notes.md")
    project.push(tmp_path / "remote")
    (clone := cas.Project(tmp_path / "clone")).clone(tmp_path / "remote")
    overwrite(project.root / "notes.md", b"two")
    project.snapshot()
    project.push(tmp_path / "remote")
    (clone.root / "notes.md").chmod(0o600)

    clone.pull()

    assert (clone.root / "notes.md").read_bytes() == b"two"
    assert (clone.root / "notes.md").stat().st_mode & 0o777 == 0o600
