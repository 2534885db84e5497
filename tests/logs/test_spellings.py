import time
from datetime import UTC, datetime

import pytest

import cas
from cas.model.times import parse_moment, parse_time
from cas.tools.formats.logged_paths import project_path

MOMENT = datetime(2026, 3, 14, 15, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-14T15:09:00.000Z",
        "2026-03-14T17:09:00+02:00",
        "2026-03-14 15:09",
        " 2026-03-14t15:09:00z ",
        "2026-03-14 15:09:00 UTC",
        "2026-03-14 10:09:00 -0500",
        "20260314T150900Z",
        "2026/3/14 15:09",
        "14.03.2026 15:09",
        "3/14/2026, 3:09:00 PM",
        "14/03/2026 15:09",
        "Sat, 14 Mar 2026 15:09:00 GMT",
        "Sat Mar 14 2026 16:09:00 GMT+0100 (Central European Standard Time)",
        "March 14, 2026 3:09 pm",
        1773500940,
        1773500940000,
        "1773500940.0",
    ],
)
def test_spellings_of_one_moment(spelling):
    assert parse_time(spelling) == MOMENT


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2026",
        "",
        "soon",
        "2026-13-01",
        "14",
        "²",
        1e99,
        None,
        True,
        [],
        "2026-03-14 15:09 PST",
    ],
)
def test_what_is_no_time_or_could_be_two_is_not_guessed(text):
    assert parse_time(text) is None


def test_a_moment_is_a_time_or_an_age():
    assert parse_moment("2h", now=MOMENT) == MOMENT.replace(hour=13)
    assert parse_moment("13d", now=MOMENT) == parse_moment("2026-03-01T15:09")
    for text in ("14", "999999999w", "lately"):
        with pytest.raises(cas.Rejected, match=text):
            parse_moment(text)


@pytest.mark.parametrize(
    ("logged", "meant"),
    [
        ("assets/a.png", "assets/a.png"),
        ("./assets//a.png", "assets/a.png"),
        ("assets\\a.png", "assets/a.png"),
        ("/home/me/coast/assets/a.png", "assets/a.png"),
        ("/mnt/old/coast/assets/a.png", "assets/a.png"),
        ("workspace/projects/any/assets/a.png", "assets/a.png"),
        ("/Users/x/.ralphy/workspaces/w/projects/any/refs/a.png", "refs/a.png"),
        ("C:\\work\\workspace\\projects\\any\\assets\\a.png", "assets/a.png"),
        ("workspace/.ralph/refs/a.png", None),
        ("workspace/projects/any/../../../../a.png", None),
        ("assets/../../a.png", None),
        ("/home/me/coast-2/a.png", None),
        ("https://example.com/coast/a.png", None),
        ("", None),
    ],
)
def test_logged_paths(logged, meant):
    assert project_path("/home/me/coast", logged) == meant


def test_a_neighbours_file_is_not_ours():
    root = "/work/workspace/projects/coast"
    assert project_path(root, "workspace/projects/coast/a.png") == "a.png"
    assert project_path(root, "workspace/projects/hills/a.png") is None


@pytest.mark.parametrize(
    ("word", "expected"), [("today", "2026-03-09T04:00Z"), (" Yesterday", "2026-03-08T05:00Z")]
)
def test_a_days_name_is_its_local_midnight_across_a_change_of_the_clocks(word, expected):
    now = datetime.fromisoformat("2026-03-10T02:00Z")  # It is still the 9th there.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        try:
            assert parse_moment(word, now) == datetime.fromisoformat(expected)
        finally:
            patch.undo()
            time.tzset()
