import os
from datetime import datetime

import pytest

from tests.logs.lines import CALL, call
from tests.report.scenes import append, make, outcomes, write

PATH = "assets/s.png"


def row(minute, path=PATH, size=None, **fields):
    output = {"local": path} | ({"bytes": size} if size else {})
    return call(minute, output=output, input={"prompt": f"p{minute}"}, cost_usd=1, **fields)


def prompts(project, slot="s"):
    return [(version.prompt, version.match) for version in project.show(slot).versions]


def takes(project, *contents):
    for number, content in enumerate(contents[:-1], 1):
        write(project, f"assets/s.v{number}.png", content)
    write(project, PATH, contents[-1])


def regenerate(project, number, content):
    (project.root / PATH).rename(project.root / f"assets/s.v{number}.png")
    write(project, PATH, content)


def test_of_forty_rows_under_one_path_only_the_newest_has_the_newest_bytes(project):
    takes(project, b"last")
    append(project, *map(row, range(40)))
    project.adopt()

    assert prompts(project) == [("p39", "inferred")]
    assert len(project.show("s").unmatched) == 39
    assert outcomes(project) == {"kept": ("1.00", 1), "unmatched": ("39.00", 39)}


def test_rows_that_are_filled_in_later_do_not_all_claim_the_hash_that_they_were_given(project):
    project.put(b"last", "s.png")
    for minute in range(4):
        project.log("generation", row(minute))

    assert outcomes(project) == {"kept": ("1.00", 1), "unmatched": ("3.00", 3)}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row(1), row(2), row(3)], ["p1", "p2", "p3"]),
        ([row(3), row(1), row(2)], ["p1", "p2", "p3"]),
        ([row(1), row(2), row(3, status="error"), row(4)], ["p1", "p2", "p4"]),
        ([row(1), row(2)], [None, None, None]),
        ([row(1), row(2), row(3), row(4)], [None, None, "p4"]),
        ([row(1, size=1), row(2, size=9), row(3, size=2), row(4, size=3)], ["p1", "p3", "p4"]),
        ([row(1), row(2, size=2), row(3), row(4)], ["p1", "p2", "p4"]),
        ([row(1), row(2), row(3), row(4, size=9)], [None, None, None]),
        ([row(1, "assets/s.v2.png")], [None, "p1", None]),
        ([row(1, "assets/s.jpg"), row(2), row(3)], [None, None, None]),
    ],
)
def test_rows_are_matched_by_name_size_and_order_or_not_at_all(project, rows, expected):
    takes(project, b"a", b"bb", b"ccc")
    append(project, *rows)
    project.adopt()

    found = prompts(project)

    assert found == [(each, "inferred" if each else "unknown") for each in expected]


def test_a_row_is_matched_to_the_file_written_at_its_time(project):
    takes(project, b"a", b"b", b"c")
    moment = datetime.fromisoformat(row(7)["timestamp"]).timestamp()
    os.utime(project.root / "assets/s.v2.png", (moment, moment - 1))
    append(project, row(7))
    project.adopt()

    assert [(e.prompt, e.matched_by) for e in project.show("s@v2").entries] == [("p7", "time")]


def test_a_hand_edit_does_not_inherit_an_earlier_row(project):
    takes(project, b"a")
    append(project, row(1), row(2))
    project.adopt()
    write(project, PATH, b"retouched")
    project.snapshot()

    assert prompts(project) == [("p2", "inferred"), (None, "unknown")]


def test_a_row_about_bytes_that_are_not_stored_yet_waits_for_them(project):
    takes(project, b"a")
    append(project, row(1))
    project.adopt()
    regenerate(project, 1, b"b")
    append(project, row(2))
    assert prompts(project) == [("p1", "inferred")]

    project.snapshot()

    assert prompts(project) == [("p1", "inferred"), ("p2", "inferred")]


def test_files_that_are_recorded_before_they_are_logged_keep_their_own_rows(project):
    takes(project, b"0")
    append(project)
    project.adopt()
    for number in (1, 2):
        append(project, row(number))
        regenerate(project, number, str(number).encode())
        project.snapshot()
    append(project, row(3))

    assert [prompt for prompt, _ in prompts(project)] == ["p1", "p2", "p3"]


def test_a_hash_that_the_store_never_had_is_not_recorded(project):
    project.put(b"a", "s.png")
    append(project, call(output={"local": PATH, "blake3": "ab" * 32}, cost_usd=1))

    assert outcomes(project) == {"unmatched": ("1.00", 1)}


def test_outcomes_add_up_and_a_demoted_copy_is_not_counted_again(project):
    make(project, b"a", "s.png", 0.1)
    make(project, b"b", "s.png", 0.2)
    project.log("generation", {**CALL, "status": "error", "cost_usd": 0.4})
    project.log("generation", {**CALL, "kind": "text", "slot": "s", "cost_usd": 0.8})
    project.promote("s", 1)

    assert outcomes(project) == {
        "kept": ("0.10", 1),
        "rejected": ("0.20", 1),
        "failed": ("0.40", 1),
        "unmatched": ("0.80", 1),
    }
    assert project.cost("outcome").total_usd == project.cost().total_usd
    assert [(v.outcome, v.cost_usd and str(v.cost_usd)) for v in project.show("s").versions] == [
        ("kept", "0.1"),
        ("rejected", "0.2"),
        ("copy", None),
    ]
    assert len(project.audit().retakes) == 1


def test_a_purged_take_keeps_its_cost(project):
    make(project, b"a", "s.png", 0.1)
    make(project, b"b", "s.png", 0.2)
    digest = project.show("s@v1").blake3
    project.purge(["s@v1"], yes=True)

    assert outcomes(project)["rejected"] == ("0.10", 1)
    assert project.show(digest).versions[0].purged
    assert project.diff("s@v1", "s").old.size == 1
