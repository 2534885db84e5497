"""The reports say what is gone, what was spent and what won, and claim no more than is known."""

import json
import sys

import pytest

import cas
from cas.report.audit_text import markdown
from tests.logs.lines import GENERATIONS, call, write_log
from tests.report.scenes import append, make, scored, write


def paid(name, cost=2):
    return call(cost_usd=cost, output={"local": f"/another/machine/project/assets/{name}"})


def test_paid_files_that_are_gone_come_first_and_are_one_note(project, cli, tmp_path):
    write_log(project, *(paid(f"{n}.mp4") for n in range(4)), paid("0.mp4"), paid("free.mp4", 0))
    write(project, "assets/3.mp4", b"here")
    project.adopt()

    text = markdown(project.audit())

    assert "3 paid files are gone" in text[:200] and "8.00 USD" in text[:300]
    assert "Intact" not in text
    assert "3 paid files are gone" in cli("audit", "--html", tmp_path / "a.html").stdout
    [note] = project.verify().notes
    assert "4 files" in note.detail


def test_a_call_whose_file_is_gone_counts_under_the_slot_that_its_path_names(project):
    write_log(project, paid("clips/a.mp4"), paid("clips/a.v1.mp4"))
    for _ in ("without a store", "with one"):
        for cost in (project.cost("slot"), project.audit().spend["slot"]):
            assert [(g.key, g.total_usd) for g in cost.groups[0].inferred] == [("clips/a", 4)]
        project.adopt()


def test_sums_are_those_of_the_sealed_lines_and_of_lines_added_since(project, warned):
    for cost in (1, 2, 4):
        make(project, b"%d" % cost, "s.png", cost)
    log = project.root / GENERATIONS
    first, _, last = log.read_text().splitlines(keepends=True)
    log.write_text(first + last + json.dumps(call(cost_usd=8)) + "\n")

    audit = project.audit()

    assert audit.total_usd == project.cost().total_usd == 15
    assert [version.cost_usd for version in audit.slots[0].versions] == [1, 2, 4]
    assert "sealed lines" in warned[-1]


@pytest.mark.parametrize(("direction", "best"), [("max", 2), ("min", 3)])
def test_the_best_score_names_its_version(project, cli, direction, best):
    scored(project, [0.5, 0.8, 0.2, 0.99, 0.6], direction)
    rejection = {"type": "promotion", "verdict": "rejected", "candidate_eval_id": "e4"}
    append(project, rejection, log=".ml-ralph/log.jsonl")

    audit = project.audit()

    assert (audit.objective.metric, audit.best.ref) == ("auc", f"outputs/p.csv@v{best}")
    assert audit.best.ref in markdown(audit)[:400] and "USD" not in markdown(audit)
    assert "between 0.2 and 0.99: ▄▆▁█▅" in markdown(audit)
    assert project.get("outputs/p.csv@best") == b"take %d" % best
    lines = cli("show", "outputs/p.csv").stdout.splitlines()
    [row] = (line for line in lines if line.startswith(f"v{best} "))
    assert f"{audit.best.mean} (best)" in row
    project.tag("outputs/p.csv@v1", "best")
    assert project.get("outputs/p.csv@best") == b"take 1"


def test_best_is_refused_where_it_would_be_a_guess(project):
    scored(project, [0.5], "sideways")
    with pytest.raises(cas.NotFound, match="direction"):
        project.get("outputs/p.csv@best")
    write(project, ".ml-ralph/eval/contract.json", b'{"direction": "max"}')
    write(project, "outputs/p.csv", b"scored, and never stored")
    score = {"type": "eval", "status": "ok", "candidate": "outputs/p.csv", "mean": 0.9}
    append(project, score | {"ts": "2999-01-01T00:00:00Z"}, log=".ml-ralph/log.jsonl")
    with pytest.raises(cas.NotFound, match=r"0\.9"):
        project.get("outputs/p.csv@best")


def test_a_take_reads_as_rejected_only_after_somebody_chose_another(project, cli):
    for content in (b"a", b"b", b"c"):
        make(project, content, "s.png")
    assert "rejected" not in cli("show", "s").stdout + markdown(project.audit())
    project.promote("s", 2)
    assert "rejected" in cli("show", "s@v1").stdout


def test_a_file_that_a_run_deleted_reads_as_deleted(project, cli):
    write(project, ".ralph/PROMPT.md", b"do it")
    write(project, ".ralph/specs/a.md", b"so")
    project.adopt()
    cli("run", "--", sys.executable, "-c", "import os; os.remove('.ralph/specs/a.md')")

    text = markdown(project.audit())

    assert "| .ralph/specs/a.md | deleted |" in text and "left changed" not in text
    assert "1 file was deleted" in text[:400]


def test_the_markdown_stays_short(project):
    write_log(project, *(call(slot=f"s{n}", cost_usd=1, status="error") for n in range(300)))
    project.adopt()
    text = markdown(project.audit())
    assert len(text.splitlines()) < 60 and "290 more" in text


def test_the_readers_select_by_stage(project, cli):
    for stage in ("brief", "Scenario-Feedback"):
        project.log("user-prompt", {"text": f"said at {stage}", "stage": stage})
    make(project, b"a", "s.png")
    for command in ("log", "timeline"):
        [line] = cli(command, "--stage", "scenario-feedback").stdout.splitlines()
        assert "said at Scenario" in line


def test_diff_marks_the_words_in_which_long_prompts_differ(project, cli):
    start = "A shop at night, seen from across a wet street. " * 40
    for sign in ("OPEN", "OPNE"):
        make(project, sign.encode(), "s.png", prompt=f"{start}It reads {sign} in red")
    assert f"{start}It reads [-OPEN-]{{+OPNE+}} in red" in cli("diff", "s@v1", "s@v2").stdout
