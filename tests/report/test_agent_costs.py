"""What a loop's own calls and ml-ralph's agent cost, with each dollar counted once."""

import json
import os
from decimal import Decimal

import pytest

from cas.report.audit_text import markdown
from tests.logs.lines import call, write_log
from tests.report.scenes import append, write

ML_LOG = ".ml-ralph/log.jsonl"


def result(total, own_tokens=None, all_tokens=None, session="a"):
    line = {"type": "result", "session_id": session, "total_cost_usd": total}
    if own_tokens:
        line["usage"] = {"input_tokens": own_tokens, "output_tokens": own_tokens}
        line["modelUsage"] = {"big": {"inputTokens": all_tokens, "outputTokens": all_tokens}}
    return line


def transcript(project, day, *lines, ending=""):
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    name = f".ralph/logs/claude_output_2026-03-{day:02d}_12-00-00{ending}.log"
    return write(project, name, text.encode())


def by_kind(project, **options):
    return {group.key: str(group.total_usd) for group in project.cost(**options).groups}


def test_a_loops_calls_count_once_in_every_form(project, cli):
    write_log(project, call(cost_usd=0.5))
    transcript(project, 1, result(1.25))
    transcript(project, 1, "a warning", result(1), result(1.25), ending="_stream")
    transcript(project, 2, [{"type": "system"}, result(2) | {"is_error": True}])
    transcript(project, 3, "\ufeff" + json.dumps(result(4), indent=2).replace("\n", "\r\n"))
    transcript(project, 4, '{"type": "assistant", "mess')
    os.mkfifo(project.root / ".ralph/logs/claude_output_2026-03-05_12-00-00.log")

    assert by_kind(project) == {"loop": "7.25", "image": "0.50"}
    for by in ("slot", "endpoint", "provider", "day", "outcome"):
        cost = project.cost(by)
        assert (cost.total_usd, cost.calls, cost.unpriced, cost.errors) == (7.75, 5, 1, 1)
    assert "7.75 USD" in markdown(project.audit())
    assert json.loads(cli("cost", "--since", "2026-03-03", "--json").stdout)["total_usd"] == 4.5
    assert project.audit(since="2026-03-03").total_usd == Decimal("4.5")


@pytest.mark.parametrize(
    ("second", "version", "total"),
    [
        (result(3, 20, 20), None, "4.00"),
        (result(3, 20, 25), None, "4.00"),  # A subagent's tokens are in the larger count only.
        (result(3, 20, 30), None, "3.00"),
        (result(3, 20, 30, session="b"), None, "4.00"),
        (result(3), "2.1.277", "3.00"),
        (result(3, 20, 90), "2.1.99", "4.00"),
    ],
)
def test_a_resumed_sessions_running_total_is_not_added_again(project, second, version, total):
    transcript(project, 1, result(1, 10, 10))
    transcript(project, 2, {"type": "system", "claude_code_version": version}, second)
    assert by_kind(project) == {"loop": total}


def test_ml_ralphs_running_totals_include_its_priced_lines(project):
    def line(day, type, **fields):
        return {"ts": f"2026-03-{day:02d}T10:00:00Z", "type": type, **fields}

    append(
        project,
        line(1, "verifier_verdict", cost_usd=0.25),
        line(2, "budget_status", run_id="a", usd_spent=1),
        line(3, "budget_status", run_id="a", usd_spent=3),
        line(3, "budget_status", run_id="a", usd_spent=3),
        line(4, "budget_status", run_id="b", usd_spent=2),
        line(5, "verifier_verdict", cost_usd=0.5),
        log=ML_LOG,
    )

    assert by_kind(project) == {"ml-ralph": "5.50"}
    assert by_kind(project, since="2026-03-03") == {"ml-ralph": "4.50"}
    assert project.audit().total_usd == Decimal("5.5")


def test_a_transcript_that_was_stored_counts_after_it_is_deleted(project):
    file = transcript(project, 1, result(1.25))
    project.track([".ralph/logs/"])
    file.unlink()
    assert by_kind(project) == {"loop": "1.25"}
