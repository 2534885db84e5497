"""What happened, what each round cost, and what is not protected."""

import json
import re
import shlex
import shutil
import sys
from datetime import datetime
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import cas
from cas.report.audit_text import markdown
from cas.store import step_journal
from tests.logs.lines import call, write_log
from tests.report.scenes import HOSTILE, agent, append, make, scored, write

pytestmark = pytest.mark.usefixtures("no_syncs")
CONTRACT = ".ml-ralph/eval/contract.json"


def happened(project, **options):
    """The lines of the Markdown's chronology, without their times."""
    section = markdown(project.audit(**options)).partition("## What happened")[2].split("\n## ")[0]
    return re.findall(r"^- \S+ \S+Z (.*)", section, re.MULTILINE)


def by_round(project, **options):
    groups = project.cost("round", **options).groups
    return [(group.key and group.key.partition("Z ")[2], group.total_usd) for group in groups]


@pytest.fixture
def night(project):
    """Two turns, of which the second deletes a folder."""
    for name in ("data/a", "data/b", "data/c", "app.py"):
        write(project, name, name.encode())
    project.adopt()
    agent(project, "prompt", "make it quick")
    for number in range(3):
        write(project, "app.py", b"%d" % number)
        agent(project, "Edit", "app.py")
    agent(project, "prompt", "tidy up")
    shutil.rmtree(project.root / "data")
    agent(project, "Bash", "git clean -fdx")
    return project


def test_routine_steps_are_folded_and_a_deletion_stands_out_with_its_undo(night, cli):
    assert happened(night) == [
        "step 1, adopt: first stored 4 files",
        "turn 1 → `ralph-cas undo --to 2`",
        "steps 3 to 5 (3 by Edit): changed app.py → `ralph-cas undo --to 2`",
        "turn 2 → `ralph-cas undo --to 6`",
        "step 7, Bash: **deleted data/ (3 files)** → `ralph-cas undo 7`",
    ]
    assert "- 3 files were deleted: by step 7 (Bash); ralph-cas undo 7" in cli("audit").stdout

    cli(*shlex.split(night.audit().chronology[-1].undo)[1:])

    assert (night.root / "data/a").read_text() == "data/a"
    assert happened(night)[-2:] == [
        "step 7, Bash: deleted data/ (3 files); undone by step 8",
        "step 8, undo: undid step 7; brought back data/ (3 files) → `ralph-cas undo 8`",
    ]
    assert "were deleted" not in markdown(night.audit())
    night.undo(8)
    assert "3 files were deleted: by step 7" in markdown(night.audit())
    night.undo(to=2)
    assert (night.root / "app.py").read_text() == "app.py"


def test_no_form_has_the_words_of_a_command_or_a_prompt(night, cli, tmp_path):
    forms = [cli("audit", "--json", "--html", page := tmp_path / "a.html").stdout]
    forms += (page.read_text(), cli("audit").stdout)
    for words in ("git clean", "tidy up"):
        assert words in cli("history").stdout
        assert not any(words in form for form in forms)
    assert all("ralph-cas undo 7" in form for form in forms)


def test_a_step_whose_record_is_damaged_leaves_a_gap_that_is_named(night):
    record = Path(step_journal.path_in(str(night.root)))
    record.write_bytes(record.read_bytes().replace(b'"Edit"', b'"Exit"', 1))
    assert happened(night)[2] == "gap: the record of 1 step after step 2 is damaged"


def test_a_move_and_the_undo_of_an_addition_are_no_loss(project):
    write(project, "a.txt", b"kept")
    project.adopt()
    (project.root / "a.txt").rename(project.root / "b.txt")
    project.snapshot()
    write(project, "scratch.txt", b"unwanted")
    project.snapshot()
    project.undo()
    text = markdown(project.audit())
    assert "deleted scratch.txt" in text and "**" not in text and "deleted:" not in text


def test_a_long_night_is_short_in_markdown_and_keeps_its_early_deletion(night):
    for number in range(20):
        agent(night, "prompt", "go on")
        write(night, "app.py", b"more %d" % number)
        agent(night, "Edit", "app.py")
    lines = happened(night)
    assert len(lines) <= 25
    assert "step 7, Bash: **deleted data/ (3 files)** → `ralph-cas undo 7`" in lines
    assert lines[2].startswith("9 rounds, steps 9 to 25 (9 by Edit)")
    assert sum(event.kind == "step" for event in night.audit().chronology) == 25
    assert happened(night, since=night.history()[-1].time) == [lines[-1]]


def test_a_run_is_named_by_its_program_and_can_be_undone_whole(project, cli):
    write(project, "a.txt", b"before")
    project.adopt()
    cli("run", "--", sys.executable, "-c", "open('a.txt', 'w').write('after')")
    [run] = (event for event in project.audit().chronology if event.kind == "run")
    assert run.title.startswith("run of python") and run.text.endswith("exit code 0")
    cli(*shlex.split(run.undo)[1:])
    assert (project.root / "a.txt").read_text() == "before"


def test_names_in_the_chronology_stay_text(project):
    name = HOSTILE.replace("/", "")[:200]
    write(project, name, b"a")
    project.adopt()
    (project.root / name).unlink()
    agent(project, "<b>*Bash*", "")
    tokens = MarkdownIt("js-default", {"html": True}).parse(markdown(project.audit()))
    inline = [child.type for token in tokens for child in token.children or ()]
    assert [each for each in inline if each != "text"] == [
        "strong_open",
        "strong_close",
        "code_inline",
    ]


def test_logged_prompts_and_assets_are_in_order_with_what_followed_them_cost(project):
    write_log(project, call(1, cost_usd=1), call(11, cost_usd=2), call(21, cost_usd=4))
    for minute, text in ((20, "darker"), (10, "a pier")):
        row = {"timestamp": call(minute)["timestamp"], "text": text, "stage": "brief"}
        append(project, row, log="logs/user-prompts.jsonl")
    asset = {"timestamp": call(15)["timestamp"], "kind": "photo", "dest": "refs/a.jpg"}
    append(project, asset, log="logs/user-assets.jsonl")

    assert happened(project) == [
        "prompt (brief): “a pier”; 2.00 USD for 1 call",
        "asset (photo): refs/a.jpg",
        "prompt (brief): “darker”; 4.00 USD for 1 call",
    ]
    assert by_round(project) == [("prompt 2", 2), ("prompt 1", 4), (None, 1)]


def test_each_turn_has_the_cost_of_its_generations(project):
    project.adopt()
    for cost in (1, 2):
        agent(project, "prompt", "another")
        make(project, b"%d" % cost, "s.png", cost)
    assert by_round(project) == [("turn 1", 1), ("turn 2", 2)]
    assert project.audit().spend["round"] == project.cost("round")


def test_a_loops_round_has_its_call_and_its_generations(project, cli):
    def called(minute, second, cost):
        time = datetime.fromisoformat(call(minute)["timestamp"]).replace(second=second).astimezone()
        result = json.dumps({"type": "result", "total_cost_usd": cost}).encode()
        write(project, f".ralph/logs/claude_output_{time:%Y-%m-%d_%H-%M-%S}.log", result)

    # The second call seems to begin a second early, and the last has no line of metrics yet.
    for minute, second, cost in ((0, 0, 1), (9, 59, 2), (30, 0, 4)):
        called(minute, second, cost)
    for loop, minute in ((1, 5), (2, 15)):
        row = {"timestamp": call(minute)["timestamp"], "loop": loop, "duration": 300}
        append(project, row | {"success": loop == 1}, log=".ralph/logs/metrics.jsonl")
    write_log(project, call(12, cost_usd=8), call(20, cost_usd=16))

    assert by_round(project) == [("loop 1", 1), ("loop 2", 10), ("loop", 4), (None, 16)]
    assert by_round(project, since=call(11)["timestamp"])[0] == ("loop 2", 8)
    assert happened(project)[1] == "loop 2: failed; 10.00 USD for 2 calls"
    assert json.loads(cli("cost", "--by", "round", "--json").stdout)["total_usd"] == 31


def test_ml_ralphs_iterations_include_their_verifier(project):
    def status(minute, iteration, spent):
        fields = {"iteration": iteration, "usd_spent": spent, "elapsed_minutes": minute}
        return {"ts": call(minute)["timestamp"], "type": "budget_status", "run_id": "a", **fields}

    verdict = {"ts": call(11)["timestamp"], "type": "verifier_verdict", "cost_usd": 0.5}
    rows = (status(10, 1, 1), verdict, status(12, 1, 1.5), status(20, 2, 5.5))
    append(project, *rows, log=".ml-ralph/log.jsonl")
    assert by_round(project) == [("iteration 1", 1.5), ("iteration 2", 4)]
    assert project.audit().chronology[0].time.startswith(call(0)["timestamp"][:19])


def test_the_verdict_names_what_is_left_out_and_cannot_be_rebuilt(project):
    for name in ("a.txt", "raw/big.bin", "node_modules/x/index.js"):
        write(project, name, b"a")
    project.adopt()
    assert "left out" not in markdown(project.audit())
    project.track(["/raw/"], ignore=True)
    write(project, "raw/more.bin", b"b")

    audit = project.audit()

    assert [each.path.rstrip("/") for each in audit.left_out] == ["raw"]
    assert "- 1 path is left out: nothing protects raw" in markdown(audit)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"direction": "max",}', "is invalid: JSON is malformed: trailing comma"),
        (b'["max"]', "is invalid: Expected"),
        (b'{"direction": "maximize"}', 'must be "max" or "min"'),
        (None, "there is no file"),
    ],
)
def test_a_contract_that_gives_no_direction_is_named_with_the_cause(project, cli, content, cause):
    scored(project, [0.5])
    write(project, CONTRACT, content) if content else (project.root / CONTRACT).unlink()
    [line] = (each for each in markdown(project.audit()).splitlines() if "No best score" in each)
    assert cause in line and CONTRACT in line
    with pytest.raises(cas.NotFound, match=cause):
        project.get("outputs/p.csv@best")


def test_a_folder_that_fills_or_empties_is_not_said_to_go_or_to_come(project):
    (project.root / "out").mkdir()
    project.adopt()
    file = write(project, "out/r.txt", b"result")
    project.snapshot()
    file.unlink()
    project.snapshot()
    lists = [(step.added, step.deleted) for step in project.history()[1:]]
    assert lists == [(["out/r.txt"], []), ([], ["out/r.txt"])]
