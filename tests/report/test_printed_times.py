"""A time that is printed for a version selects it, whatever the clock and the files' dates did."""

import os
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

import cas
from tests.logs.lines import call

from .scenes import append, make, write

TIME = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+Z")
DAY_S = 86400


@pytest.fixture
def clock(monkeypatch):
    @contextmanager
    def at(seconds):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: seconds)
            yield

    return at


@pytest.fixture
def edit(project, clock):
    """Write a tracked file at one time, and record it at another."""

    def edit(content, written, recorded, path="a.md"):
        file = write(project, path, content)
        os.utime(file, (written, written))
        with clock(recorded):
            project.track(file)
            project.snapshot()

    return edit


def ago(seconds):
    return int(time.time()) - seconds + 0.25


def restored(project, at, path="a.md"):
    project.restore(project.root / path, at=at)
    return (project.root / path).read_bytes()


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.mark.parametrize("command", [["show", "a.md"], ["timeline", "--type", "file"]])
@pytest.mark.parametrize("gap_s", [0.125, 10])
def test_each_time_in_a_listing_restores_its_version(project, cli, edit, command, gap_s):
    start = ago(1000)
    for number in range(3):
        edit(b"%d" % number, start + 2 * number * gap_s, start + (2 * number + 1) * gap_s)

    times = TIME.findall(cli(*command).stdout)

    assert [restored(project, each) for each in times] == [b"0", b"1", b"2"]


def test_a_time_in_seconds_covers_its_whole_second(project, edit):
    start = ago(1000)
    edit(b"one", start, start + 1)
    edit(b"two", start + 10, start + 12)

    for offset_s, content in [(0, b"one"), (9, b"one"), (10, b"two"), (11, b"two"), (12, b"two")]:
        assert restored(project, f"{utc(start + offset_s):%Y-%m-%d %H:%M:%S}Z") == content


def test_the_time_of_a_takes_entry_restores_that_take(project):
    for name, content in [("s.v1.png", b"a"), ("s.v2.png", b"bb"), ("s.png", b"ccc")]:
        write(project, f"assets/{name}", content)
        append(project, call(len(content), output={"local": "assets/s.png", "bytes": len(content)}))
    project.adopt()
    make(project, b"dddd", "s.png")

    times = [version.created for version in project.show("s").versions]

    assert [len(restored(project, each, "assets/s.png")) for each in times] == [1, 2, 3, 4]


def test_takes_that_were_copied_in_together_have_times_of_their_own(project):
    start = ago(1000)
    for name in ("s.v1.png", "s.v2.png", "s.png"):
        os.utime(write(project, f"assets/{name}", name.encode()), (start, start))
    project.adopt()
    recorded = next(project.timeline(type="version")).timestamp

    times = [version.created for version in project.show("s").versions]

    with pytest.raises(cas.Rejected, match="v1, v2, v3"):
        restored(project, recorded, "assets/s.png")
    found = [restored(project, each, "assets/s.png") for each in times]
    assert found == [b"s.v1.png", b"s.v2.png", b"s.png"]


@pytest.mark.parametrize(
    ("written_s", "recorded_s"),
    [(-400 * DAY_S, -400 * DAY_S), (400 * DAY_S, 400 * DAY_S), (-400 * DAY_S, 201)],
    ids=["clock set back", "clock set forward", "old file moved in"],
)
def test_one_wrong_date_changes_no_other_version(project, edit, written_s, recorded_s):
    start = ago(1000)
    edit(b"one", start, start + 1)
    edit(b"two", start + 100, start + 101)
    before = [version.created for version in project.show("a.md").versions]
    edit(b"odd", start + written_s, start + recorded_s)
    edit(b"four", start + 300, start + 301)

    times = [version.created for version in project.show("a.md").versions]

    assert times[:2] == before
    assert [restored(project, each) for each in times] == [b"one", b"two", b"odd", b"four"]
    assert restored(project, utc(start + 50)) == b"one"
    assert restored(project, utc(start + 350)) == b"four"


def test_a_take_made_under_a_clock_set_back_is_not_old(project, clock):
    project.put(b"a", "s.png")
    with clock(ago(400 * DAY_S)):
        project.put(b"b", "s.png")
    project.put(b"c", "s.png")

    assert project.purge(rejected=True, older_than="14d").items == []


def test_older_than_goes_by_the_time_that_show_prints(project):
    for name, content in [("s.v1.png", b"a"), ("s.v2.png", b"bb"), ("s.png", b"ccc")]:
        write(project, f"assets/{name}", content)
        append(project, call(len(content), output={"local": "assets/s.png", "bytes": len(content)}))
    project.adopt()

    second = project.show("s").versions[1].created

    assert [item.ref for item in project.purge(rejected=True, older_than=second).items] == ["s@v1"]


def test_since_includes_a_take_from_either_time_that_is_printed_for_it(project, clock):
    start = ago(1000)
    with clock(start):
        project.put(b"a", "s.png")
    os.utime(write(project, "assets/s.png", b"b"), (start + 10, start + 10))
    project.snapshot()
    *_, row = project.timeline(type="version")

    for since in (project.show("s").versions[1].created, row.timestamp):
        assert [slot.name for slot in project.audit(since=since).slots] == ["s"]
        assert list(project.timeline(type="version", since=since)) == [row]
