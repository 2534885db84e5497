import json
from decimal import Decimal
from pathlib import Path

import pytest

import cas
from cas.logs import entries
from cas.logs.entries import MAX_DEPTH, MAX_ENTRY_BYTES
from cas.tools.formats import ml_ralph_schemas

from ..conftest import NO_SAMPLES, SAMPLES
from .lines import CALL


def refusal(type, fields):
    with pytest.raises(cas.Rejected) as caught:
        entries.prepare(type, fields)
    return dict(note.split(": ", 1) for note in caught.value.__notes__)


def test_every_failing_field_is_listed_with_what_was_expected():
    given = {"kind": "hunter2", "input": {}, "status": "ok", "provider": " ", "cost_usd": "1"}
    problems = refusal("generation", given | {"output": {"bytes": -1}, "note": None})
    assert problems.keys() == {"provider", "endpoint", "kind", "cost_usd", "output.bytes", "note"}
    assert problems["endpoint"] == "missing; expected a string that is not blank"
    assert problems["kind"].startswith("expected one of image, video")
    assert "hunter2" not in str(problems)


def test_unknown_fields_and_providers_are_kept_in_order_after_the_time():
    entry = entries.prepare("generation", {"attempt": 2, **CALL, "note": "a\nb\u2028ü"})
    assert list(entry.fields) == ["timestamp", "attempt", *CALL, "note"]
    line = entries.encode(entry)
    assert line.count(b"\n") == 1 and json.loads(line) == entry.fields


def test_a_supplied_time_is_kept_only_if_it_is_earlier():
    def stamp(given):
        return entries.prepare("user-prompt", {"text": "a", "timestamp": given}).fields["timestamp"]

    assert stamp("2020-01-02 03:04+01:00") == "2020-01-02T02:04:00.000Z"
    assert stamp("9000-01-01") < "9000"
    assert refusal("user-prompt", {"text": "a", "timestamp": "noon"}).keys() == {"timestamp"}


def test_an_ml_ralph_event_starts_with_its_own_time_and_type():
    given = '{"insight": "a", "type": "learning", "ts": "old", "source": "b"}'
    entry = entries.prepare("learning", given)
    assert entry.log == ".ml-ralph/log.jsonl"
    assert list(entry.fields) == ["ts", "type", "insight", "source"]
    assert entry.fields["ts"].endswith("Z")


def test_only_a_blocked_status_needs_its_approaches():
    entries.prepare("status", {"status": "paused", "reason": "a"})
    assert refusal("status", {"status": "blocked"}).keys() == {"reason", "approaches_tried"}
    assert "approaches_tried" in entries.schema("status")["then"]["required"]


@pytest.mark.parametrize("number", ["1e999", "true", '"1"', "null"])
def test_metrics_are_finite_numbers(number):
    given = f'{{"hypothesis_id": "H", "observations": "a", "metrics": {{"f1": {number}}}}}'
    assert refusal("experiment", given) == {"metrics.f1": "expected a finite number"}


def test_python_values_become_json_or_are_named():
    given = {"image": Path("refs/a.png"), "size": (1, 2), "scale": Decimal("0.5")}
    entry = entries.prepare("generation", CALL | {"input": given})
    assert entry.fields["input"] == {"image": "refs/a.png", "size": [1, 2], "scale": 0.5}
    problems = refusal("generation", CALL | {"input": {"a": [float("nan")], "b": object()}})
    assert problems.keys() == {"input.a[0]", "input.b"}


@pytest.mark.parametrize(
    "given", ["", "[]", '{"text": "a"} x', b'{"text": "\xff"}', {"text": "\udcff"}]
)
def test_what_is_not_a_json_object_is_refused_at_the_root(given):
    assert refusal("user-prompt", given).keys() == {"(root)"}


def test_a_saved_file_is_as_good_as_a_line():
    assert (
        entries.prepare("user-prompt", b'\xef\xbb\xbf{\r\n "text": "a"\r\n}\r\n').fields["text"]
        == "a"
    )


def test_limits_of_size_and_depth():
    def nested(depth):
        return '{"text": "a", "more": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    loop = {"text": "a"}
    loop["again"] = loop
    entries.prepare("user-prompt", nested(MAX_DEPTH))
    for given in (nested(MAX_DEPTH + 1), nested(1_000_000), loop):
        assert "64 levels" in refusal("user-prompt", given)["(root)"]
    entries.prepare("user-prompt", {"text": "a" * (MAX_ENTRY_BYTES - 100)})
    for given in ({"text": "a" * MAX_ENTRY_BYTES}, b" " * (MAX_ENTRY_BYTES + 1)):
        assert "32 MiB" in refusal("user-prompt", given)["(root)"]


@pytest.mark.parametrize(
    "type", [*ml_ralph_schemas.SCHEMAS, "generation", "user-prompt", "user-asset"]
)
def test_the_schema_and_the_validator_ask_for_the_same_fields(type):
    schema = entries.schema(type)
    assert refusal(type, {}).keys() == set(schema["required"])
    assert refusal(type, dict.fromkeys(schema["properties"])).keys() == schema["properties"].keys()


def test_the_schema_command(cli):
    assert json.loads(cli("log", "--schema", "user-prompt").stdout)["required"] == ["text"]
    assert "generation" in cli("log", "--schema", "dream", code=1).stderr


@pytest.mark.skipif(not SAMPLES.is_dir(), reason=NO_SAMPLES)
def test_each_invalid_sample_event_names_its_field():
    cases = (SAMPLES / "ml-ralph-invalid.jsonl").read_text().splitlines()
    assert len(cases) == 25
    for case in map(json.loads, cases):
        assert list(refusal(case["type"], json.dumps(case["event"]))) == [case["field"]]


def test_sample_events_are_accepted_unless_they_are_the_runners(sample):
    rows = list(cas.Project(sample("ml-ralph")).read_log())
    known = {*ml_ralph_schemas.SCHEMAS, *ml_ralph_schemas.RUNNER_TYPES}
    assert {row.type for row in rows} == known - {"conclusions_changed"}  # It is newer than these.
    for row in rows:
        if row.type in ml_ralph_schemas.RUNNER_TYPES:
            assert "runner" in refusal(row.type, row.raw)["type"]
        else:
            assert (
                entries.prepare(row.type, row.raw).fields | {"ts": row.fields["ts"]} == row.fields
            )
