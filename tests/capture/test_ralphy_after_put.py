"""Ralphy generates a slot that `put` made, and keeps its takes in a folder of its own choice."""

import errno
import itertools
from contextlib import suppress
from functools import partial

import pytest

import cas
from cas.store import disk
from tests.by_hand import manifest
from tests.conftest import failing

from .test_ralphy_takes import assert_settled, generate
from .tools import notes, takes, working_files

pytestmark = pytest.mark.usefixtures("no_syncs")
PATH = "assets/videos/b.mp4"


def files(project):
    found = working_files(project.root).items()
    return {name: each[0] for name, each in found if name.startswith("assets/")}


@pytest.mark.parametrize("is_adopted", [True, False])
@pytest.mark.parametrize("writer", ["snapshot", "log"])
def test_the_take_is_the_slots_next_version(project, writer, is_adopted):
    project.put(b"ours", "b.mp4")
    if is_adopted:
        project.adopt()
    generate(project, "theirs", "videos/b.mp4", "b")

    if writer == "log":
        call = {"provider": "p", "endpoint": "e", "kind": "video", "input": {}, "status": "ok"}
        project.log("generation", call | {"output": {"local": PATH}})
    project.snapshot()

    assert [each.name for each in project.ls() if each.type == "slot"] == ["b"]
    assert project.get("b@v2") == b"theirs"
    assert files(project) == {PATH: b"theirs", "assets/videos/b.v1.mp4": b"ours"}
    entry = manifest(project)["slots"]["b"]
    assert (entry["current"], entry["path"]) == (PATH, str(project.root / PATH))
    assert entry["model"] == "theirs" and notes(project, "overwritten") == []
    assert_settled(project)


@pytest.mark.parametrize("name", ["videos/b.mp4", "videos/b.webm"])
def test_several_takes_on_each_side_are_all_kept(project, tmp_path, name):
    for content in (b"one", b"two"):
        project.put(content, "b.mp4")
    project.adopt()
    for content in ("three", "four"):
        generate(project, content, name, "b")

    project.snapshot()

    assert takes(project, "b") == [b"one", b"two", b"three", b"four"]
    assert set(files(project).values()) == set(takes(project, "b"))
    assert_settled(project)
    project.push(tmp_path / "remote")
    clone = cas.Project(tmp_path / "clone")
    clone.clone(tmp_path / "remote")
    assert files(clone) == files(project)


def test_undo_brings_back_the_take_that_was_put(project):
    project.put(b"ours", "b.mp4")
    project.adopt()
    generate(project, "theirs", "videos/b.mp4", "b")
    project.snapshot()

    project.undo()

    assert files(project)[manifest(project)["slots"]["b"]["current"]] == b"ours"
    assert project.verify().ok


def test_a_picture_stays_where_it_is_when_a_video_takes_its_name(project):
    project.put(b"keyframe", "b.png")
    project.adopt()
    generate(project, "clip", "videos/b.mp4", "b")
    project.snapshot()
    assert files(project) == {"assets/b.png": b"keyframe", PATH: b"clip"}


def test_a_snapshot_that_fails_at_any_change_of_a_name_is_finished_by_the_next(tmp_path):
    for doomed in itertools.count(1):
        (root := tmp_path / str(doomed)).mkdir()
        project = cas.Project(root, warn=lambda _: None)
        project.put(b"ours", "b.mp4")
        generate(project, "theirs", "videos/b.mp4", "b")
        calls = itertools.count(1)

        def step(real, *arguments, calls=calls, doomed=doomed, **options):
            return (failing(errno.EIO) if next(calls) == doomed else real)(*arguments, **options)

        with pytest.MonkeyPatch.context() as patch, suppress(cas.Failed):
            for name in ("rename", "link", "remove"):
                patch.setattr(disk, name, partial(step, getattr(disk, name)))
            project.snapshot()
        project.snapshot()

        assert takes(project, "b") == [b"ours", b"theirs"], doomed
        assert files(project) == {PATH: b"theirs", "assets/videos/b.v1.mp4": b"ours"}, doomed
        assert project.verify().ok and notes(project, "overwritten") == [], doomed
        if next(calls) <= doomed:
            break
    assert doomed > 5
