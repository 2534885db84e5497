import json
import os

import pytest

import cas
from cas.logs import lines

from ..conftest import run_cli
from .lines import GENERATIONS, call, logged, write_log

ROWS = (
    call(1, slot="sky"),
    call(2, kind="Video", status="error", input={"slot": "clips/sea"}),
    call(3, output={"local": "/Users/x/workspace/projects/p/assets/sky.v1.jpg"}),
    call(4, output={"local": "workspace/projects/p/render/sky.mp4"}),
)


def numbers(rows):
    return [row.line for row in rows]


def test_filters_need_no_store_and_make_none(project):
    write_log(project, *ROWS)
    (project.root / "asset-manifest.json").write_text(
        '{"slots": {"sky": {"path": "assets/sky.png"}}}'
    )
    assert numbers(project.read_log(kind="video")) == [2]
    assert numbers(project.read_log(status="ok", tail=2)) == [3, 4]
    assert numbers(project.read_log(since="2026-03-14T10:03Z")) == [3, 4]
    assert numbers(project.read_log(slot="sea")) == [2]
    assert [(r.line, r.inferred_slot) for r in project.read_log(slot="sky")] == [
        (1, None),
        (3, "sky"),
    ]
    assert numbers(project.read_log(tail=0)) == numbers(project.read_log("prompts")) == []
    assert not (project.root / ".ralph-cas").exists()


def test_a_log_saved_on_windows_reads_the_same(project, warned):
    path = write_log(project, ROWS[0], b"", b"  ", ROWS[1], end=b"\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().rstrip())
    for rows in (project.read_log(), project.timeline()):
        assert [(row.line, json.loads(row.json)) for row in rows] == [(1, ROWS[0]), (4, ROWS[1])]
    assert not warned


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"kind": "ima', "truncated"),
        (b"{}{}", "not one JSON object"),
        (b"\0\0\0", "zero bytes"),
        (b'{"kind": "\xff"}', "UTF-8"),
        (b'{"cost_usd": NaN}', "NaN"),
        (b"{}\r{}", "CR alone"),
        (b"[{}]", "array"),
        # From Python 3.14 the limit is the size of the C stack, which 100,000 levels may fit in.
        pytest.param(b'{"a":' * 1_000_000, "nested", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_hides_no_others(project, warned, bad, cause):
    write_log(project, ROWS[0], bad, ROWS[1])
    assert numbers(project.read_log()) == numbers(project.timeline()) == [1, 3]
    assert (project.cost().calls, len(warned)) == (2, 3)
    assert all(message.startswith(f"{GENERATIONS}:2:") and cause in message for message in warned)


def test_an_emoji_that_javascript_cut_in_half_costs_no_line(project):
    write_log(project, rb'{"note": "\ud83d\ude00 \\ud83d \ud83d"}')
    assert [row.fields["note"] for row in project.read_log()] == ["😀 \\ud83d \ufffd"]


@pytest.mark.parametrize("block", [1, 7, 64])
def test_lines_across_blocks_and_past_the_limit(project, warned, monkeypatch, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    rows = [{"ts": f"2026-01-{28 - n:02d}", "note": "x" * (n * 5)} for n in range(20)]
    write_log(project, *rows, rows[0])
    short = [row for row in rows if len(json.dumps(row)) <= 100]
    assert [row.fields for row in project.timeline()] == [*reversed(short), rows[0]]
    assert len(warned) == len(rows) - len(short) > 0


def test_warnings_about_a_ruined_log_are_few(project, warned):
    write_log(project, *[b"junk"] * 500)
    assert project.cost().left_out == 500
    assert len(warned) == 101 and "400 more" in warned[-1]


def test_long_and_hostile_text_prints_short_and_inert_but_json_is_whole(project, cli):
    row = call(note="\x1b[2J\n" + "x" * 5_000_000)
    write_log(project, row)
    for command in ("log", "timeline"):
        [line] = cli(command).stdout.splitlines()
        assert len(line) < 300 and "\\x1b[2J\\n" in line
    assert json.loads(cli("log", "generations", "--json").stdout) == row
    assert json.loads(cli("timeline", "--json").stdout)["entry"] == row


def test_a_view_is_a_filtered_copy(project, cli):
    source = write_log(project, *ROWS)
    before = source.read_bytes(), source.stat().st_mtime_ns
    assert "1 entry" in cli("log", "--status", "error", "--view", "failed").stdout
    assert logged(project, "logs/views/failed.jsonl") == [ROWS[1]]
    assert (source.read_bytes(), source.stat().st_mtime_ns) == before


def test_a_view_never_replaces_a_log(project):
    source = write_log(project, *ROWS)
    os.symlink(".", project.root / "logs/views")
    for name in ("generations", "user-prompts", "../generations", "", "x" * 300):
        with pytest.raises(cas.Rejected):
            project.log_view(name, kind="video")
    assert logged(project) == list(ROWS)
    assert sorted(os.listdir(source.parent)) == ["generations.jsonl", "views"]


def test_the_timeline_goes_by_time_then_log_then_line(project, warned):
    write_log(project, call(5), call(1), {"kind": "image"}, call(1))
    at_one = {"timestamp": "2026-03-14 11:01+01:00"}
    write_log(project, at_one, log="logs/user-assets.jsonl")
    write_log(project, at_one, log="logs/user-prompts.jsonl")
    write_log(project, {"ts": "2026-03-14T10:02Z", "type": "new_kind"}, log=".ml-ralph/log.jsonl")
    assert [(row.type, row.line) for row in project.timeline()] == [
        ("user-prompt", 1),
        ("user-asset", 1),
        *[("generation", line) for line in (2, 3, 4)],
        ("new_kind", 1),
        ("generation", 1),
    ]
    assert len(warned) == 1 and warned[0].startswith(f"{GENERATIONS}:3:")


def test_an_ml_ralph_log_is_read_from_a_subfolder(project):
    write_log(project, {"type": "phase"}, {"type": "eval"}, log=".ml-ralph/log.jsonl")
    (project.root / "src").mkdir()
    printed = run_cli(project.root / "src", "log", "--type", "eval", "--json").stdout
    assert json.loads(printed) == {"type": "eval"}


def test_a_log_that_cannot_be_opened_is_an_error_of_the_family(project):
    (project.root / GENERATIONS).mkdir(parents=True)
    with pytest.raises(cas.Failed, match="generations"):
        list(project.read_log("generations"))
