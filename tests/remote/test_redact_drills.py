"""A redaction, and the push that carries it, when a step fails or the record of it is lost."""

import errno
import itertools
import json
import shutil
from functools import partial

import pytest

import cas
from cas.remote.backend import connect
from cas.store import disk

from .leaking import (
    KEY,
    STARS,
    anywhere,
    in_copy,
    in_remote,
    join,
    journals,
    keys_of,
    leak,
    share,
)
from .places import LOG, FolderPlace, append, assert_alike, assert_sound, put, said, save, say

pytestmark = pytest.mark.usefixtures("no_syncs")


class Killed(BaseException):
    pass


def stopping_at(patch, step):
    """Make the `step`th call that changes a name or a file's end fail, and all after it."""
    count = iter(range(1 << 30))

    def call(real, *arguments):
        if next(count) >= step:
            raise Killed
        return real(*arguments)

    for name in ("rename", "remove", "truncate", "append", "link"):
        patch.setattr(disk, name, partial(call, getattr(disk, name)))


def test_a_redaction_that_is_stopped_anywhere_can_be_finished(tmp_path):
    for step in range(1000):
        (tmp_path / str(step)).mkdir()
        project = cas.Project(tmp_path / str(step), warn=lambda text: None)
        folder = FolderPlace(tmp_path / f"remote-{step}")
        project.put(KEY.encode(), "s.png", note=KEY)
        project.put(b"clean", "s.png")
        say(project, KEY, "after")
        append(project, (json.dumps({"text": "x" * 70_000 + KEY}) + "\n").encode())
        project.remote_add("origin", folder.url)
        head = project.push().head
        with pytest.MonkeyPatch.context() as patch:
            stopping_at(patch, step)
            try:
                project.redact(KEY, yes=True)
                break
            except Killed:
                pass
        project.repair()
        if b'"type":"redact"' not in journals(project)[0].read_bytes():
            project.redact(KEY, yes=True)
        project.push()
        assert in_copy(project) + in_remote(folder) == [], step
        assert project.verify(against=head).ok and said(project)[:2] == [STARS, "after"], step
        assert (project.root / LOG).read_text().endswith(f'x{STARS}"}}\n'), step
    assert step > 10


def assert_whole_and_finishes(project, place, clone, step):
    """Whatever a stopped push left can be cloned, and the next push leaves no trace."""
    clone.clone(place.url)
    assert clone.verify().ok, step
    assert clone.get("notes/plan.md") == project.get("notes/plan.md"), step
    project.push()
    assert in_remote(place) == [], step
    clone.pull()
    assert in_copy(clone) == [], step
    assert_alike(project, clone)


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_push_of_a_redaction_whose_request_fails_anywhere_can_be_finished(
    project, place, tmp_path, takes_effect
):
    """A request may fail before the remote has acted on it, or only lose its answer."""
    leak(project)
    project.push(place.url)
    before = {key: place.read(key) for key in keys_of(place)}
    project.remote_add("origin", place.url)
    project.redact(KEY, yes=True)
    kind = type(connect(place.url))
    for step in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            failing_request(patch, kind, step, takes_effect)
            try:
                project.push()
                break
            except cas.Failed:
                pass
        assert_whole_and_finishes(project, place, cas.Project(tmp_path / f"clone-{step}"), step)
        for key in keys_of(place):
            place.delete(key)
        for key, data in before.items():
            place.write(key, data)
        shutil.rmtree(project.root / ".ralph-cas/cache")
    assert step > 4


def failing_request(patch, backend_class, step, takes_effect):
    count = itertools.count()

    def call(real, *arguments):
        number = next(count)
        answer = real(*arguments) if number < step + takes_effect else None
        if number >= step:
            raise cas.Failed("the connection was lost")
        return answer

    for name in ("write", "create", "remove"):
        real = getattr(backend_class, name)
        patch.setattr(backend_class, name, lambda *given, real=real: call(real, *given))


def damaged(line):
    return line.replace(b'"op":"redact"', b'"op":"redacT"')


@pytest.mark.parametrize("is_pushed", [False, True])
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("harm", [damaged, lambda line: b""], ids=["damaged", "cut out"])
def test_a_redaction_outlives_its_record(project, other, folder, harm, is_last, is_pushed):
    leak(project)
    share(project, other, folder)
    project.redact(KEY, yes=True)
    if not is_last:
        say(project, "later")
        put(project, "s", b"later")
    if is_pushed:
        project.push()
    log = (project.root / LOG).read_bytes()
    lose_the_redaction(project, harm)
    assert not project.verify().ok
    before = [path.read_bytes() for path in journals(project)]
    project.repair(dry_run=True)
    assert [path.read_bytes() for path in journals(project)] == before

    assert project.repair().ok

    assert in_copy(project) == [] and (project.root / LOG).read_bytes() == log
    project.snapshot()  # A record that is cut out takes the next one's seal with it.
    assert_sound(project)
    join(project, other)
    assert anywhere(project, other, folder) == []


@pytest.mark.parametrize("harm", [damaged, lambda line: b""], ids=["damaged", "cut out"])
@pytest.mark.parametrize("has_moved_on", [False, True])
def test_a_pull_is_a_way_out_too(project, other, folder, harm, has_moved_on):
    leak(project)
    share(project, other, folder)
    if has_moved_on:
        say(other, "meanwhile")
        other.push()
    project.redact(KEY, yes=True)
    lose_the_redaction(project, harm)
    join(project, other)
    assert anywhere(project, other, folder) == []


def lose_the_redaction(project, harm):
    for path in journals(project):
        lines = path.read_bytes().splitlines(True)
        path.write_bytes(b"".join(harm(x) if b'"type":"redact"' in x else x for x in lines))


def test_a_clone_that_loses_the_record_of_a_redaction_needs_no_remote(project, other, folder):
    leak(project)
    project.redact(KEY, yes=True)
    share(project, other, folder)
    shutil.rmtree(folder.url)
    lose_the_redaction(other, damaged)
    assert other.repair().ok
    assert in_copy(other) == []


@pytest.mark.parametrize("first_aid", ["repair", "pull"])
def test_a_file_that_only_a_lost_record_erased_is_not_fetched_again(pair, first_aid):
    project, _ = pair
    for text in (KEY.encode(), b"clean"):
        save(project, "notes/plan.md", text)
        project.snapshot()
    project.push()
    project.redact(KEY, yes=True)
    lose_the_redaction(project, lambda line: b"")
    getattr(project, first_aid)()
    project.repair()
    assert in_copy(project) == []
    assert_sound(project)


def test_a_history_that_comes_back_from_before_a_redaction_is_pointed_out(pair, warned):
    project, _ = pair
    say(project, KEY)
    before = journals(project)[0].read_bytes()
    project.redact(KEY, yes=True)
    for path in journals(project):
        path.write_bytes(before)
    project.repair()
    assert any("`ralph-cas redact` again" in text for text in warned)
    project.redact(KEY, yes=True)
    warned.clear()
    assert project.repair().ok and warned == [] and in_copy(project) == []


def test_a_shelter_that_could_not_be_changed_is_named(project, monkeypatch):
    leak(project)
    remove = disk.remove

    def remove_only_in_the_project(path):
        if not path.startswith(f"{project.root}/"):
            raise OSError(errno.EIO, "Input/output error")
        remove(path)

    with monkeypatch.context() as patch:
        patch.setattr(disk, "remove", remove_only_in_the_project)
        assert "the shelter" in [each.where for each in project.redact(KEY, yes=True).left]
    assert project.redact(KEY, yes=True).left == []
    assert in_copy(project) == []
