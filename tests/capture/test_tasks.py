"""Open tasks that leave a plan during a run."""

import json

import pytest

from cas.tools.formats.fix_plan import dropped_tasks, optional_sections
from tests.by_hand import write

from .tools import FIX_PLAN, PLAN, notes


def test_dropped_tasks_are_reported(loop, cli):
    write(loop.root, {"next": "## Some day\n- [ ] Print totals\n"})

    done = cli("run", "--guard", "--json", "--", "cp", "next", FIX_PLAN)

    assert json.loads(done.stdout)["dropped_tasks"] == ["Parse flags", "Print totals"]
    assert notes(loop, "run")[0]["dropped_tasks"] == ["Parse flags", "Print totals"]


@pytest.mark.parametrize(
    ("later", "dropped"),
    [
        (["- [X] Parse flags\r\n  - [ ]  Print   totals\r\n"], []),
        (["- [x] Parse flags (see cli.py)\n- [x] ~~Print totals~~: done\n"], []),
        (["- [x] Parse flags\n- [ ] Print totals\n", "- [ ] Print totals\n"], []),
        (["", "- [ ] Print totals\n- [ ] Parse flags\n"], []),
        (["- [x] Parse flagstones\n- [ ] Print totals\n"], ["Parse flags"]),
        (["- [2026-06-01] Parse flags\n- [ ] Print totals\n"], ["Parse flags"]),
        (
            ["## OPTIONAL\n### Ideas\n- [ ] Parse flags\n## Now\n- [ ] Print totals"],
            ["Parse flags"],
        ),
        (["## Optional extras\n- [ ] Parse flags\n- [ ] Print totals\n"], []),
        (["- [ ] New\n" + PLAN, PLAN + "\n"], ["New"]),
    ],
)
def test_which_tasks_count_as_dropped(later, dropped):
    assert dropped_tasks([PLAN, *later], {"optional"}) == dropped


def test_optional_sections_are_read_without_running_the_script(monkeypatch):
    monkeypatch.delenv("OPTIONAL_SECTIONS", raising=False)

    assert optional_sections("export OPTIONAL_SECTIONS='Later, Maybe' # c") == {"later", "maybe"}
    assert optional_sections('OPTIONAL_SECTIONS="${OPTIONAL_SECTIONS:-Later}"') == {"later"}
    assert "nice to have" in optional_sections("# OPTIONAL_SECTIONS=Later")
