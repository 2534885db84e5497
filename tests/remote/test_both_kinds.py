"""One suite, for a folder and for S3."""

import os
import shutil
import threading

import pytest

import cas
from cas.remote import content
from cas.remote.backend import connect
from cas.remote.histories import Diverged
from cas.remote.sending import Sender
from tests.by_hand import COPIES, stored_at

from .places import (
    append,
    assert_alike,
    assert_sound,
    cut,
    flip,
    put,
    save,
    say,
    versions,
    working_files,
)

LARGE = os.urandom(content.LOOSE_FROM_BYTES + 11)


@pytest.fixture
def pushed(project, place):
    put(project, "small", b"first take", b"second take")
    put(project, "large", LARGE)
    project.remote_add("backup", place.url)
    project.push()
    return project


def test_a_deleted_project_comes_back_whole(project, place):
    put(project, "scene/bg", b"one", b"two", b"")
    put(project, "scene/bg", LARGE, ext=".jpg")
    put(project, "twin", b"one")
    project.promote("scene/bg", 2)
    project.tag("scene/bg@v1", "liked")
    save(project, "notes/run.sh", b"old", 0o755)
    project.track("notes/**")
    for path, data, mode in (("run.sh", b"new", 0o755), ("same", b"new", 0o644)):
        save(project, f"notes/{path}", data, mode)
    say(project, "first")
    append(project, b'{"text":"%b"}\n' % (b"long " * 20000))
    project.snapshot()
    append(project, b'{"text":"not sealed until the push"}\n')
    project.remote_add("backup", place.url)
    head = project.push().head
    config = project.root / ".ralph-cas/config.toml"
    before = working_files(project), versions(project), config.read_text()

    shutil.rmtree(project.root)
    assert project.clone(place.url).head == head
    assert (working_files(project), versions(project), config.read_text()) == before
    assert_sound(project)
    assert project.get("scene/bg@liked") == b"one"
    assert project.push().commits == 0


def test_only_what_is_missing_travels(pushed, other, place):
    other.clone(place.url)
    put(pushed, "small", b"third")
    put(pushed, "copy", LARGE)
    sent = pushed.push()
    assert (sent.commits, sent.objects, sent.bytes) == (2, 1, 5)
    assert other.push().behind == 2
    taken = other.pull()
    assert (taken.commits, taken.objects, taken.bytes) == (2, 1, 5)
    assert_alike(pushed, other)
    assert other.pull().commits == 0


@pytest.mark.parametrize("harm", [flip, cut, lambda place, key: place.delete(key)])
@pytest.mark.parametrize("kind", ["objects", "packs"])
def test_damaged_content_is_refused_and_then_mended(pushed, other, place, kind, harm):
    (key,) = place.keys(kind)
    sound = place.read(key)
    harm(place, key)
    with pytest.raises(cas.Damaged, match="has no good copy of"):
        other.clone(place.url)
    assert working_files(other) == {} and other.verify().head is None
    assert pushed.push(check=True).objects
    assert (place.keys(kind), place.read(key)) == ([key], sound)
    other.clone(place.url)
    assert_alike(pushed, other)


@pytest.mark.parametrize("harm", [flip, cut])
def test_damaged_history_is_refused_and_then_mended(pushed, other, place, harm):
    (key,) = place.keys("history")
    harm(place, key)
    with pytest.raises(cas.Damaged, match="history is damaged"):
        other.clone(place.url)
    assert pushed.push(check=True).mended == [key]
    other.clone(place.url)
    assert_alike(pushed, other)


def test_of_two_racing_pushers_one_wins_and_the_other_joins(pushed, other, place, monkeypatch):
    other.clone(place.url)
    put(pushed, "small", b"mine")
    put(other, "small", b"yours")
    both_have_looked, send = threading.Barrier(2, timeout=60), Sender.send
    monkeypatch.setattr(Sender, "send", lambda *given: (send(*given), both_have_looked.wait())[0])
    losers = []

    def race(project):
        try:
            project.push()
        except Diverged:
            losers.append(project)

    threads = [threading.Thread(target=race, args=(each,)) for each in (pushed, other)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    monkeypatch.setattr(Sender, "send", send)
    (loser,) = losers
    loser.pull(join=True)
    loser.push()
    (other if loser is pushed else pushed).pull()
    assert_alike(pushed, other)
    assert {pushed.get("small@v3"), pushed.get("small@v4")} == {b"mine", b"yours"}


def test_another_projects_remote_is_refused(pushed, other, place):
    other.root.mkdir()
    put(other, "small", b"unrelated")
    before = place.keys("history"), place.keys("packs"), working_files(other)
    for attempt in (other.push, other.pull):
        with pytest.raises(cas.Rejected, match=r"another project \(project\)"):
            attempt(place.url)
    assert (place.keys("history"), place.keys("packs"), working_files(other)) == before


def test_get_and_repair_fall_back_on_a_remote(pushed):
    for data, name in ((LARGE, "large.png"), (b"first take", "small.v1.png")):
        for path in (*(stored_at(pushed.root, data, each) for each in COPIES), f"assets/{name}"):
            (pushed.root / path).unlink()
    assert (pushed.get("large"), pushed.get("small@v1")) == (LARGE, b"first take")
    assert pushed.repair().ok
    assert_sound(pushed)


def test_altered_bytes_are_never_pushed_under_the_old_hash(project, other, place):
    large = os.urandom(6 << 20)  # Sent in parts.
    put(project, "large", large)
    put(project, "small", b"small")
    for data in (large, b"small"):
        save(project, stored_at(project.root, data), data[::-1])
    project.push(place.url)
    other.clone(place.url)
    assert versions(other) == {"large@v1": large, "small@v1": b"small"}

    put(project, "gone", lost := large[1:])
    for path in (*(stored_at(project.root, lost, each) for each in COPIES), "assets/gone.png"):
        save(project, path, lost[::-1])
    with pytest.raises(cas.Damaged, match="no good copy of gone@v1"):
        project.push(place.url)
    assert (len(place.keys("history")), len(place.keys("objects"))) == (1, 1)


def test_a_file_is_created_only_once(place):
    backend = connect(place.url, may_start=True)
    assert [backend.create("history/a", data, 0o400) for data in (b"1", b"2")] == [True, False]
    assert place.read("history/a") == b"1"
