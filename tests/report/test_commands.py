"""What the commands print, and which options they refuse."""

import pytest

from tests.logs.lines import call, write_log
from tests.report.scenes import write


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("verify", "--all", "--against", ""), 2),
        (("verify", "--manifest-only", "--against", ""), 1),
        (("repair", "--accept", "", "--reason", "why", "--dry-run"), 2),
    ],
)
def test_an_empty_value_as_from_an_unset_variable_is_not_passed_over(project, cli, arguments, code):
    project.put(b"a", "s.png")
    cli(*arguments, code=code)


def test_a_workspaces_cost_keeps_fractions_of_a_cent(project, cli):
    write_log(project, call(cost_usd=0.004))
    rows = cli("cost", "--all").stdout.splitlines()[1:]
    assert [row.split()[1] for row in rows] == ["0.004", "0.004"]


def test_a_snapshot_says_how_many_missing_files_it_does_not_name(project, cli):
    files = [write(project, f"assets/{number}.png", b"%d" % number) for number in range(23)]
    project.adopt()
    for file in files:
        file.unlink()
    *named, rest = cli("snapshot").stderr.splitlines()
    assert len(named) == 20 and "3 more missing files" in rest


def test_a_call_that_names_only_a_model_shows_it(project, cli):
    write_log(project, {"kind": "image", "model": "acme/old"})
    assert "acme/old" in cli("log").stdout


def test_du_says_how_many_unreadable_lines_it_does_not_name(project, warned):
    project.put(b"a", "s.png")
    write_log(project, *[b"junk"] * 103)
    project.du()
    assert "3 more" in warned[-1]
