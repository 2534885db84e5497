"""The same record is damaged in both journals."""

import json

import pytest

import cas
from tests.by_hand import digest, flipped, overwrite, write

from .looking import JOURNALS, PROMPTS, assert_repairs, copy_of, entries, problems, put_all

PLANS = [b"first plan", b"second plan", b"third plan"]


@pytest.fixture
def worked(project):
    write(project.root, {"plan.md": PLANS[0], "old.md": "old"})
    project.track([project.root / "plan.md", project.root / "old.md"])
    put_all(project, b"one")
    project.log("user-prompt", {"text": "a"})
    write(project.root, {"plan.md": PLANS[1]})
    project.snapshot()
    put_all(project, b"two")
    project.log("user-prompt", {"text": "b"})
    write(project.root, {"plan.md": PLANS[2]})
    (project.root / "old.md").unlink()
    project.snapshot()
    put_all(project, b"three")
    project.tag("s@v2", "best")
    project.tag("plan.md@v1", "draft")
    project.log("user-prompt", {"text": "c"})
    return project


def records(project):
    return (project.root / JOURNALS[0]).read_bytes().splitlines(keepends=True)


def spoil(project, number, change):
    lines = records(project)
    lines[number] = change(lines[number])
    for name in JOURNALS:
        overwrite(project.root / name, b"".join(lines))


def record_of(project, content):
    return next(n for n, line in enumerate(records(project)) if digest(content).encode() in line)


def contents(project):
    """Each version that can be read, by its reference."""
    refs = (f"{item.name}@v{n}" for item in project.ls() for n in range(1, item.version + 1))
    found = {}
    for ref in refs:
        try:
            found[ref] = project.get(ref)
        except cas.NotFound:
            continue
    return found


def test_later_records_are_salvaged_and_the_loss_is_named(worked):
    spoil(worked, record_of(worked, PLANS[1]), lambda line: flipped(line, 90))

    done = assert_repairs(worked)

    assert any("plan.md@v2" in each.detail for each in done.mended)
    assert worked.get(digest(PLANS[1])) == PLANS[1]
    assert digest(PLANS[1]) in {each.blake3 for each in worked.rescued()}
    assert (worked.get("plan.md@v3"), worked.get("plan.md@draft")) == (PLANS[2], PLANS[0])
    assert worked.get("s@best") == b"two"
    assert [item.file for item in worked.ls("old.md")] == [None]
    assert [entry["text"] for entry in entries(worked, PROMPTS)] == ["a", "b", "c"]
    assert worked.verify(strict=True).ok


def test_a_wrong_byte_in_a_records_hash_costs_nothing(worked):
    whole = records(worked)
    spoil(worked, 5, lambda line: line[:20] + (b"0" if line[20:21] != b"0" else b"1") + line[21:])
    assert_repairs(worked)
    assert records(worked)[: len(whole)] == whole


DAMAGE = {
    "a flipped byte": lambda line: flipped(line, len(line) - 30),
    "another name": lambda line: line.replace(b"plan.md", b"plbn.md").replace(b'"op"', b'"oq"'),
    "zeros": lambda line: bytes(len(line)),
    "cut out": lambda line: line[:40] + b"\n",
}


@pytest.mark.parametrize("how", DAMAGE)
def test_whichever_record_is_lost_no_number_is_used_again(worked, tmp_path, how):
    before = contents(worked)
    for number in range(len(records(worked))):
        project = copy_of(worked.root, tmp_path / f"copy-{number}")
        spoil(project, number, DAMAGE[how])
        project.repair()
        project.snapshot()
        assert problems(project) == [], number
        kept = contents(project)
        assert len(kept) >= len(before) - 4, number
        assert all(project.get(digest(content)) == content for content in before.values())

        write(project.root, {"plan.md": "newer plan"})
        project.track(project.root / "plan.md")
        put_all(project, b"newer take")

        now = contents(project)
        assert {ref: now.get(ref, content) for ref, content in before.items()} == before, number
        assert [entry["text"] for entry in entries(project, PROMPTS)] == ["a", "b", "c"]
        project.push(tmp_path / f"remote-{number}")
        (clone := cas.Project(tmp_path / f"clone-{number}")).clone(tmp_path / f"remote-{number}")
        assert clone.verify().ok


def test_salvaged_records_keep_their_times(worked):
    times = [json.loads(line)["body"]["time"] for line in records(worked)]
    spoil(worked, number := record_of(worked, PLANS[1]), DAMAGE["a flipped byte"])
    worked.repair()
    now = [json.loads(line)["body"]["time"] for line in records(worked)]
    assert set(times[number + 1 :]) <= set(now)


def test_a_pull_mends_it_where_the_remote_has_every_record(worked, tmp_path):
    worked.push(tmp_path / "remote")
    before = contents(worked)
    spoil(worked, record_of(worked, PLANS[1]), DAMAGE["a flipped byte"])
    worked.pull(tmp_path / "remote")
    assert (contents(worked), problems(worked)) == (before, [])


@pytest.mark.parametrize("by_pull", [False, True])
@pytest.mark.parametrize("number", [0, 5])
def test_a_remote_gives_back_a_pushed_record_and_unpushed_ones_stay(
    worked, tmp_path, by_pull, number
):
    worked.remote_add("origin", tmp_path / "remote")
    worked.push()
    write(worked.root, {"plan.md": "never pushed"})
    worked.snapshot()
    whole = records(worked)
    spoil(worked, number, DAMAGE["a flipped byte"])

    worked.pull(tmp_path / "remote") if by_pull else worked.repair()

    assert records(worked)[: len(whole)] == whole
    assert worked.get("plan.md") == b"never pushed"
    assert worked.get("plan.md@v2") == PLANS[1]
    worked.push(tmp_path / "remote")
    assert problems(worked) == []
