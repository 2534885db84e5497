import decimal
import json
import tracemalloc
from decimal import Decimal

import pytest

import cas

from .lines import call, write_log


def figures(groups):
    return {group.key: (str(group.total_usd), group.calls) for group in groups}


def test_sums_are_exact_whatever_the_callers_context(project):
    write_log(
        project, *[call(cost_usd=0.1)] * 3, call(costUsd=1.2600000000000002), call(cost_usd=1e-7)
    )
    with decimal.localcontext(prec=2):
        assert project.cost().total_usd == Decimal("1.5600001")


def test_unpriced_is_not_free(project, cli, warned):
    video = [call(kind="video", cost_usd=cost) for cost in (None, "n/a", True, [], 1e300)]
    write_log(project, call(cost_usd=0, costUsd=5), call(kind="video", status="error"), *video)
    report = project.cost()
    assert (report.total_usd, report.calls, report.unpriced, report.errors) == (0, 7, 6, 1)
    assert len(warned) == 4
    table = [line.split() for line in cli("cost").stdout.splitlines()]
    assert table[1:3] == [["image", "0.00", "1", "0", "0"], ["video", "unknown", "6", "6", "1"]]


def test_each_grouping(project):
    write_log(
        project,
        call(cost_usd=1, slot="sky", timestamp="2026-03-14T23:30:00-02:00"),
        call(cost_usd=2, provider="Other", input={"slot": "sky"}, output="odd"),
        call(cost_usd=4, endpoint="acme/film", input="odd", output={"local": "assets/sea.png"}),
    )
    (project.root / "asset-manifest.json").write_text(
        '{"assets": [{"id": "the-sea", "file": "assets/sea.png"}]}'
    )
    assert figures(project.cost("day").groups) == {
        "2026-03-14": ("6.00", 2),
        "2026-03-15": ("1.00", 1),
    }
    assert figures(project.cost("provider").groups) == {"acme": ("5.00", 2), "other": ("2.00", 1)}
    assert [group.key for group in project.cost("endpoint").groups] == ["acme/film", "acme/paint"]
    groups = project.cost("slot").groups
    assert figures(groups) == {"sky": ("3.00", 2), None: ("4.00", 1)}
    assert figures(groups[-1].inferred) == {"the-sea": ("4.00", 1)}
    with pytest.raises(cas.Rejected, match="provider"):
        project.cost("colour")


def test_a_total_says_that_it_left_lines_out(project, cli):
    write_log(project, call(cost_usd=0.15), b'{"cost_usd": 9')
    done = cli("cost")
    assert "leaves out 1 line" in done.stdout and "generations.jsonl:2" in done.stderr
    report = json.loads(cli("cost", "--json", "--by-slot").stdout)
    assert (report["total_usd"], report["left_out"], report["unreadable"][0]["line"]) == (
        0.15,
        1,
        2,
    )
    cli("cost", "--by", "colour", code=2)


def test_memory_does_not_grow_with_the_log(project):
    path = write_log(project, *(call(cost_usd=n / 1000, note="x" * 400) for n in range(30_000)))
    project.cost()
    tracemalloc.start()
    project.cost("slot")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


@pytest.mark.parametrize(
    ("name", "totals", "rows", "kind", "slots"),
    [
        ("ralphy-metal", ("10.30", 38, 22, 0), 79, ("9.10", 15), {None: ("10.30", 38)}),
        (
            "ralphy-current",
            ("1.26", 10, 2, 1),
            14,
            ("0.70", 3),
            {
                "scene-01-clip": ("0.70", 2),
                "scene-01-bg": ("0.30", 2),
                "scene-01-bg-v2": ("0.15", 1),
                "scene-01-captions": ("0.01", 1),
                "scene-01-vo": ("0.00", 1),
                None: ("0.10", 3),
            },
        ),
        (
            "ralphy-documented",
            ("2.37", 7, 2, 1),
            13,
            ("1.92", 3),
            {"scene-01-clip": ("1.92", 3), "scene-01-bg": ("0.45", 3), "voiceover-en": ("0.00", 1)},
        ),
        ("ralphy-spring", ("0.00", 0, 0, 0), 0, None, {}),
    ],
)
def test_the_sample_projects(sample, warned, name, totals, rows, kind, slots):
    project = cas.Project(sample(name), warn=warned.append)
    report = project.cost()
    assert (str(report.total_usd), report.calls, report.unpriced, report.errors) == totals
    assert figures(report.groups).get("video") == kind
    assert figures(project.cost("slot").groups) == slots
    assert len(list(project.timeline())) == rows
    assert not warned
