import json
import subprocess
import sys

import pytest

import cas

from ..conftest import run_cli
from .lines import CALL, logged

LEARNING = '{"insight": "Depth matters", "source": "H-1"}'
ML_LOG = ".ml-ralph/log.jsonl"
WRITER = """
import sys, cas
project, writer = cas.open(sys.argv[1]), sys.argv[2]
sys.stdin.read()
for number in range(5):
    project.log("user-prompt", {"text": writer * 1_000_000, "note": f"{writer}-{number}"})
"""


def test_an_entry_from_an_argument_or_standard_input(project, cli):
    printed = cli("log", "generation", json.dumps(CALL), "--json").stdout
    cli("log", "generation", "-", input=json.dumps(CALL | {"note": "ü"}, indent=2))
    first, second = logged(project)
    assert json.loads(printed) == first
    assert second == {"timestamp": second["timestamp"], **CALL, "note": "ü"}


def test_a_rejected_entry_writes_nothing(project, cli):
    done = cli("log", "user-asset", '{"kind": "gif"}', code=1)
    assert [line.split(":")[0] for line in done.stderr.splitlines()[1:]] == ["kind", "source"]
    assert not list(project.root.iterdir())


def test_it_stands_in_for_ml_ralphs_command(project, cli):
    assert ".ml-ralph" in cli("log", "learning", LEARNING, code=1).stderr
    assert not list(project.root.iterdir())
    for folder in (".ml-ralph", "src/deep"):
        (project.root / folder).mkdir(parents=True)
    (project.root / ML_LOG).write_text('{"type": "phase"}')
    run_cli(project.root / "src/deep", "log", "learning", LEARNING)
    cli("log", "learning", code=2)
    cli("log", "learning", LEARNING, "extra", code=2)
    cli("log", "learning", LEARNING, "--tail", "1", code=2)
    cli("log", "dream", LEARNING, code=1)
    old, new = logged(project, ML_LOG)
    assert (old, list(new)) == ({"type": "phase"}, ["ts", "type", "insight", "source"])
    assert not list((project.root / "src/deep").iterdir())


def test_the_nearest_ml_ralph_folder_wins_inside_another_project(project):
    project.log("user-prompt", {"text": "a"})
    for folder in (".ml-ralph", "inner/.ml-ralph", "inner/src"):
        (project.root / folder).mkdir(parents=True)
    run_cli(project.root / "inner/src", "log", "learning", LEARNING)
    cas.Project(project.root / "inner/src").log("learning", LEARNING)
    assert len(logged(project, f"inner/{ML_LOG}")) == 2
    assert not (project.root / ML_LOG).exists()


def test_the_timeline_holds_the_stores_events(project, source):
    project.log("user-prompt", {"text": "a sky"})
    for content in (b"one", b"two"):
        project.put(source("sky.png", content))
    project.promote("sky", 1)
    types = [row.type for row in project.timeline()]
    assert types[:3] == ["user-prompt", "version", "version"] and "promote" in types
    assert [row.fields["version"] for row in project.timeline(slot="sky", type="promote")] == [1]


def test_the_timeline_warns_when_damage_hides_the_stores_events(project, warned):
    project.put(b"one", "sky.png")
    for journal in project.root.glob(".ralph-cas/**/journal.jsonl"):
        journal.write_bytes(journal.read_bytes().replace(b"sky", b"sea"))
    assert "version" not in [row.type for row in project.timeline()]
    assert any("journal is damaged" in warning for warning in warned)


def test_a_path_is_matched_to_a_slot_that_only_the_store_knows(project, source):
    project.put(source("sky.png", b"one"))
    project.log("generation", CALL | {"output": {"local": "assets/sky.png"}})
    (project.root / "asset-manifest.json").unlink()
    assert [row.inferred_slot for row in project.read_log()] == ["sky"]


def test_a_lookalike_outside_the_project_does_not_get_our_files_hash(project, source):
    (project.root / "sky.png").write_bytes(b"ours")
    for local in (source("project/sky.png", b"theirs"), project.root / "sky.png"):
        project.log("generation", CALL | {"output": {"local": local}})
    assert ["blake3" in row["output"] for row in logged(project)] == [False, True]


def test_eight_processes_append_large_entries_at_once(project):
    command = [sys.executable, "-c", WRITER, project.root]
    writers = [subprocess.Popen([*command, name], stdin=subprocess.PIPE) for name in "abcdefgh"]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 8
    rows = logged(project, "logs/user-prompts.jsonl")
    assert sorted(row["note"] for row in rows) == [f"{w}-{n}" for w in "abcdefgh" for n in range(5)]
    assert all(row["text"] == row["note"][0] * 1_000_000 for row in rows)
    assert project.verify().ok


FIELDS = {"provider": "acme", "endpoint": "acme/paint", "kind": "image", "slot": "sky"}


def test_a_generation_stores_its_output_and_logs_once(project, source):
    with project.generation(**FIELDS, input={"prompt": "dawn"}) as call:
        call.cost_usd = 0.15
        call.output(b"one", ext="png")
    with project.generation(**FIELDS) as call:
        call.output(source("take.png", b"two"))
    first, second = logged(project)
    assert (first["status"], first["cost_usd"], first["input"]) == ("ok", 0.15, {"prompt": "dawn"})
    assert first["latency_ms"] >= 0 and "cost_usd" not in second
    assert [project.get(row["output"]["blake3"]) for row in (first, second)] == [b"one", b"two"]
    assert (project.root / "assets/sky.v1.png").read_bytes() == b"one"


@pytest.mark.parametrize("kind", [RuntimeError, KeyboardInterrupt])
def test_an_exception_is_logged_and_raised_again(project, kind):
    with pytest.raises(kind), project.generation(**FIELDS) as call:
        call.cost_usd = 1
        raise kind("no \udcff for url 'https://me:hunter2@example.com/v1?k=hunter2'")
    [row] = logged(project)
    assert (row["status"], row["cost_usd"]) == ("error", 1)
    assert row["error"] == f"{kind.__name__}: no \\udcff for url 'https://example.com/v1'"


@pytest.mark.parametrize("bad", [{"kind": "gif"}, {"slot": "../sky"}, {"slot": "sky.v2"}])
def test_a_bad_field_is_found_before_the_call_is_made(project, bad):
    with pytest.raises(cas.Rejected):
        project.generation(**FIELDS | bad)
    assert not list(project.root.iterdir())


def test_a_call_whose_output_is_refused_is_still_logged(project, tmp_path):
    with pytest.raises(cas.Rejected), project.generation(**FIELDS) as call:
        call.cost_usd = 2
        call.output(tmp_path / "absent.png")
    [row] = logged(project)
    assert (row["status"], row["cost_usd"]) == ("error", 2) and "absent.png" in row["error"]


def test_a_failure_to_log_does_not_hide_the_calls_own_error(project):
    (project.root / ".ralph-cas").write_text("in the way")
    with pytest.raises(ZeroDivisionError) as caught, project.generation(**FIELDS):
        raise ZeroDivisionError
    assert "could not record" in caught.value.__notes__[0]


def test_a_slot_that_put_would_refuse_is_found_before_the_call_is_made(project):
    project.put(b"one", "sky.png")
    with pytest.raises(cas.Rejected, match="only by case"):
        project.generation(**FIELDS | {"slot": "SKY"})


@pytest.mark.parametrize(("slot", "ext"), [(None, "png"), ("sky", "a/b")])
@pytest.mark.parametrize("as_file", [False, True])
def test_refused_output_is_rescued(project, source, slot, ext, as_file):
    call = project.generation(**FIELDS | {"slot": slot})
    with pytest.raises(cas.Rejected) as caught, call:
        call.output(source("take.png", b"paid") if as_file else b"paid", ext=ext)
        call.cost_usd = 2
    [row] = logged(project)
    [digest] = row["rescued"]
    assert digest in str(caught.value) and digest in row["error"]
    assert (project.get(digest), row["cost_usd"]) == (b"paid", 2)
    assert project.verify().ok


def test_a_refused_field_costs_neither_the_output_nor_the_other_fields(project):
    with pytest.raises(cas.Rejected, match="cost_usd"), project.generation(**FIELDS) as call:
        call.record(cost_usd="0.15", note="warmer")
        call.output(b"paid", ext="png")
    [row] = logged(project)
    assert (row["refused"], row["note"], row["status"]) == ({"cost_usd": "0.15"}, "warmer", "ok")
    assert project.get("sky") == b"paid"


def test_a_second_or_late_output_is_rescued(project):
    with pytest.raises(cas.Rejected, match="one output"), project.generation(**FIELDS) as call:
        call.output(b"one", ext="png")
        call.output(b"two", ext="png")
    with pytest.raises(cas.Rejected, match="has ended") as late:
        call.output(b"three")
    [row] = logged(project)
    refs = ("sky", *row["rescued"], str(late.value)[-65:-1])
    assert [project.get(ref) for ref in refs] == [b"one", b"two", b"three"]


@pytest.mark.filterwarnings("ignore:the entry was written but not sealed")
def test_output_and_entry_outlive_a_damaged_store(project):
    project.put(b"one", "sky.png")
    for journal in project.root.glob(".ralph-cas/**/journal.jsonl"):
        journal.write_bytes(b"junk\n")
    with pytest.raises(cas.Damaged, match="unstored-"), project.generation(**FIELDS) as call:
        call.output(b"paid", ext="png")
    [row] = logged(project)
    assert (project.root / f"unstored-{row['rescued'][0]}").read_bytes() == b"paid"


def test_a_view_is_kept_before_it_is_replaced_unless_it_only_grows(project):
    for _ in range(2):
        project.log("generation", CALL)
        view = project.root / project.log_view("all").file
    assert not list(project.timeline(type="rescue"))
    view.write_bytes(b"my notes\n")
    project.log_view("all")
    [rescue] = project.timeline(type="rescue")
    assert project.get(rescue.fields["blake3"]) == b"my notes\n"
    assert len(view.read_bytes().splitlines()) == 2
