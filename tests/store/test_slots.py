"""What put, promote, tag, ls and get do to a slot."""

import io
import os
import shutil

import pytest

import cas
from tests.by_hand import COPIES, damage_stored, digest, lose_objects, manifest, stored_at

from .looking import (
    assert_repairs,
    assets,
    notes,
    overwrite,
    problems,
    put_all,
    save_by_rename,
    tree,
)


def listed(project, slot="s"):
    entry = manifest(project)["slots"][slot]
    return [row["version"] for row in entry["versions"]], entry["promoted"]


def test_put_promote_and_put_again(project):
    put_all(project, b"A")
    assert (assets(project), listed(project)) == ({"s.png": b"A"}, ([1], None))
    put_all(project, b"B")
    assert (assets(project), listed(project)) == ({"s.png": b"B", "s.v1.png": b"A"}, ([1, 2], None))
    project.promote("s", "v1")
    archived = {"s.v1.png": b"A", "s.v2.png": b"B", "s.v3.png": b"B"}
    assert (assets(project), listed(project)) == ({"s.png": b"A", **archived}, ([1, 2, 3], 1))
    assert manifest(project)["slots"]["s"]["versions"][2]["demoted_from"] == 2
    put_all(project, b"C")
    assert (assets(project), listed(project)) == ({"s.png": b"C", **archived}, ([1, 2, 3, 4], None))
    assert notes(project) == []


def test_going_back_and_forth_adds_nothing(project):
    put_all(project, b"A", b"B")
    before = tree(project.root)
    project.promote("s", 2)
    assert tree(project.root) == before
    for number in (1, 2, 1, 3, 1):
        assert project.promote("s", number).version == number
        assert listed(project) == ([1, 2, 3], number)


def test_only_a_put_of_the_unchanged_current_name_makes_no_version(project):
    put_all(project, b"A", b"A")
    assert project.put(project.root / "assets/s.png")[0].version == 2
    assert project.put(project.root / "assets")[0].version == 2
    save_by_rename(project.root / "assets/s.png", b"B")
    assert project.put(project.root / "assets/s.png", note="by hand")[0].version == 3
    assert manifest(project)["slots"]["s"]["versions"][2]["note"] == "by hand"
    assert project.put(project.root / "assets/s.v1.png", "s")[0].version == 4
    assert notes(project) == []


def test_force_overwrite_makes_no_name_and_keeps_the_bytes(project):
    put_all(project, b"A")
    project.put(b"B", "s", force_overwrite=True)
    assert assets(project) == {"s.png": b"B"}
    assert manifest(project)["slots"]["s"]["versions"][0]["file"] is None
    project.promote("s", 1)
    assert assets(project)["s.png"] == b"A"
    assert notes(project) == []


def test_each_version_keeps_its_extension(project, source):
    project.put(source("s.png", b"A"))
    project.put(source("s.jpg", b"B"))
    assert assets(project) == {"s.v1.png": b"A", "s.jpg": b"B"}
    project.promote("s", 1)
    assert sorted(assets(project)) == ["s.png", "s.v1.png", "s.v2.jpg", "s.v3.jpg"]
    assert notes(project) == []


@pytest.mark.parametrize("write", [overwrite, save_by_rename])
@pytest.mark.parametrize("command", ["put", "promote"])
def test_other_bytes_at_the_current_name_become_a_version_first(project, write, command):
    put_all(project, b"A", b"B")
    write(project.root / "assets/s.png", b"edit")
    put_all(project, b"C") if command == "put" else project.promote("s", 1)
    assert [project.get(f"s@v{number}") for number in (1, 2, 3)] == [b"A", b"B", b"edit"]
    assert notes(project) == []


def test_other_bytes_at_an_archived_name_are_rescued(project):
    put_all(project, b"A", b"B")
    overwrite(project.root / "assets/s.v1.png", b"edit")
    overwrite(project.root / "assets/s.v2.png", b"in the way")
    project.promote("s", 1)
    assert {each.path: project.get(each.blake3) for each in project.rescued()} == {
        "assets/s.v1.png": b"edit",
        "assets/s.v2.png": b"in the way",
    }
    assert notes(project) == []


def test_a_first_put_keeps_the_files_that_were_there(project):
    overwrite(project.root / "assets/s.v1.png", b"older")
    overwrite(project.root / "assets/s.png", b"old")
    put_all(project, b"new")
    assert assets(project) == {"s.v1.png": b"older", "s.v2.png": b"old", "s.png": b"new"}
    assert notes(project) == []


def test_names_are_read_only_links_and_the_source_is_left_alone(no_shelter, project, source):
    before = (path := source("s.png", b"A")).stat()
    project.put(path)
    name = (project.root / "assets/s.png").stat()
    assert os.path.samestat(name, stored_at(project.root, b"A", "object").stat())
    assert not name.st_mode & 0o222
    assert stored_at(project.root, b"A").stat().st_nlink == 1
    assert path.stat()[:7] == before[:7] and path.stat().st_ctime_ns == before.st_ctime_ns


def test_a_hash_is_what_b3sum_prints(project):
    (stored,) = project.put(b"", "s")
    assert stored.blake3 == "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262"


def test_move_removes_a_source_and_never_a_slots_name(project, source, warned):
    project.put(path := source("s.png", b"A"), move=True)
    project.put(project.root / "assets/s.png", "t", move=True)
    assert not path.exists() and "stays" in warned[0]
    assert assets(project) == {"s.png": b"A", "t.png": b"A"}


def test_move_of_a_name_that_the_put_itself_retires(project):
    put_all(project, b"A")
    project.put(project.root / "assets/s.png", "s", ext="jpg", move=True)
    assert assets(project) == {"s.v1.png": b"A", "s.jpg": b"A"}


def test_a_source_that_cannot_be_removed_does_not_hide_its_version(
    project, source, warned, monkeypatch
):
    stuck, free, remove = source("a.png", b"A"), source("b.png", b"B"), os.unlink

    def refuse(path):
        if path == str(stuck):
            raise PermissionError(13, "Permission denied", path)
        remove(path)

    monkeypatch.setattr(os, "unlink", refuse)
    assert [each.slot for each in project.put([stuck, free], move=True)] == ["a", "b"]
    assert stuck.exists() and not free.exists() and "Permission denied" in warned[0]


def test_a_folder_gives_a_slot_a_file_and_names_what_it_skips(project, source, warned):
    folder = source("shots/a.png", b"A").parent
    source("shots/deep/b.wav", b"B")
    (folder / "empty").mkdir()
    os.mkfifo(folder / "pipe")
    links = {"near": "a.png", "dangling": "none", "loop": "loop", "out": source("x", b"X").parent}
    for name, target in links.items():
        (folder / name).symlink_to(target)

    assert sorted(each.slot for each in project.put(folder)) == ["shots/a", "shots/deep/b"]

    skipped = sorted(line.split(":")[0].rpartition("/")[2] for line in warned)
    assert skipped == sorted([*links, "empty", "pipe"])
    assert [item.kind for item in project.ls()] == ["image", "audio"]


@pytest.mark.parametrize(
    "name", ["my scene", "сцена/一", "-x", "a@2x", "v1", "v1.2", "a.b.c", 'q"\\', ".hidden", "cas"]
)
@pytest.mark.parametrize("ext", ["png", ""])
def test_any_ordinary_name_is_a_slot(project, name, ext):
    for take in (b"A", b"B"):
        (stored,) = project.put(take, name, ext=ext)
    assert project.get(f"{name}@v1") == project.get(f"{stored.file}@v1") == b"A"
    assert project.snapshot().changes == []
    assert listed(project, name) == ([1, 2], None)
    assert notes(project) == []


def test_every_form_of_reference(project, monkeypatch):
    put_all(project, b"A", b"B", slot="voice/clip")
    project.tag("clip@v1", "best")
    monkeypatch.chdir(project.root / "assets")
    project = cas.open()
    first = ["voice/clip@v1", "clip@1", "clip@V1", "clip@best", "assets/voice/clip.png@v1"]
    first += ["assets/voice/clip.v1.png", digest(b"A"), digest(b"A")[:6].upper()]
    current = ["voice/clip", "clip", "assets/voice/clip.png", "./voice/clip.png"]
    current += [str(project.root / "assets/voice/clip.png")]
    assert {project.get(ref) for ref in first} == {b"A"}
    assert {project.get(ref) for ref in current} == {b"B"}
    put_all(project, b"C", slot="music/clip")
    with pytest.raises(cas.Rejected, match="music/clip or voice/clip"):
        project.get("clip")


def test_a_slots_own_name_means_that_slot_from_any_folder(project, monkeypatch):
    put_all(project, b"top", slot="b")
    put_all(project, b"nested", slot="a/b")
    (project.root / "a").mkdir()
    monkeypatch.chdir(project.root / "a")
    project = cas.open()
    assert project.get("b") == project.get("b@v1") == b"top"


def test_a_tag_moves_and_can_be_taken_away(project, warned):
    put_all(project, b"A", b"B")
    project.tag("s@v1", "best")
    project.tag("s", "best")
    assert project.get("s@best") == b"B" and "moved" in warned[0]
    project.tag("s", "best", delete=True)
    assert project.ls()[0].tags == {}


def test_promote_takes_no_version_in_its_slot_argument(project):
    put_all(project, b"A", b"B", b"C")
    with pytest.raises(cas.Rejected, match="two versions"):
        project.promote("s@v1", 2)


def test_ls_takes_a_name_a_folder_or_a_glob(project):
    for name in ("scene-1", "scene-2", "voice/clip"):
        put_all(project, b"A", slot=name)
    found = {p: [item.name for item in project.ls(p)] for p in ("scene-*", "voice", "clip", "no")}
    assert list(found.values()) == [["scene-1", "scene-2"], ["voice/clip"], ["voice/clip"], []]


def test_get_writes_a_private_copy_and_destroys_nothing(project, tmp_path):
    put_all(project, b"A", b"B")
    project.export("s@v1", out := tmp_path / "out/copy.png")
    assert out.read_bytes() == b"A" and out.stat().st_nlink == 1
    out.write_bytes(b"my work")
    for path in (out, project.root / "assets/s.png", project.root / "asset-manifest.json"):
        with pytest.raises(cas.Rejected):
            project.export("s@v1", path)
    assert out.read_bytes() == b"my work" and notes(project) == []


@pytest.mark.parametrize("copy", COPIES)
def test_get_gives_no_byte_of_a_bad_copy(project, tmp_path, copy):
    put_all(project, b"A")
    damage_stored(project.root, b"A", "flip", copy)
    project.export("s", stream := io.BytesIO())
    project.export("s", tmp_path / "out")
    assert project.get("s") == stream.getvalue() == (tmp_path / "out").read_bytes() == b"A"


@pytest.mark.parametrize("scripts", [(False, True), (True, False)])
def test_each_name_keeps_its_own_executable_bit(project, source, scripts):
    for script in scripts:
        (path := source("tool.sh", b"#!/bin/sh\n")).chmod(0o755 if script else 0o644)
        project.put(path)
        project.put(path, f"other-{script}")

    def bits():
        names = ("tool.v1.sh", "tool.sh", *(f"other-{script}.sh" for script in scripts))
        return tuple(bool((project.root / "assets" / n).stat().st_mode & 0o100) for n in names)

    assert bits() == scripts * 2 and notes(project) == []
    shutil.rmtree(project.root / "assets")
    lose_objects(project.root)
    assert_repairs(project)
    assert bits() == scripts * 2
    project.promote("tool", 1)
    assert bits()[1] == scripts[0]


@pytest.mark.parametrize("closed", ["file", "folder"])
@pytest.mark.parametrize("public_first", [False, True])
def test_copies_are_as_private_as_their_source(project, source, closed, public_first):
    path = source("secret/s.png", b"private")
    path.chmod(0o600) if closed == "file" else path.parent.chmod(0o700)
    if public_first:
        put_all(project, b"public")
    project.put(path)

    def modes():
        copies = [p for p in project.root.rglob("*") if p.is_file()]
        return [p.stat().st_mode & 0o077 for p in copies if p.read_bytes() == b"private"]

    assert modes() == [0, 0, 0]
    shutil.rmtree(project.root / "assets")
    lose_objects(project.root)
    assert_repairs(project)
    assert modes() == [0, 0, 0]


def test_a_batch_commits_whole_or_not_at_all(project, source):
    put_all(project, b"A")
    (project.root / "assets/z.png").mkdir()
    before = tree(project.root)
    with pytest.raises(cas.Rejected, match="folder"):
        project.put([source("s.png", b"B"), source("z.png", b"C")])
    assert tree(project.root) == before and problems(project) == []
