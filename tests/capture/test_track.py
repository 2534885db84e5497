"""What track takes in, and what a broad pattern leaves out."""

import os

import pytest

import cas
from tests.by_hand import write

from .tools import state

HOLDOUT = ["outputs/Holdout.csv", "outputs/holdout/a.csv", ".ml-ralph/eval/HOLDOUT_labels.csv"]
RESEARCH = dict.fromkeys([*HOLDOUT, "outputs/a.csv", "data/b.csv", "data/holdout.csv"], "1")


def test_track_takes_paths_from_the_current_folder_and_patterns_from_anywhere(project, monkeypatch):
    write(project.root, {"runs/a[1].pt": "A", "runs/a1.pt": "B", "deep/er/x.csv": "C"})
    monkeypatch.chdir(project.root / "runs")

    cas.Project(project.root).track(["a[1].pt", "*.csv"])

    assert sorted(state(project).files) == ["deep/er/x.csv", "runs/a[1].pt"]


def test_track_takes_a_pattern_with_a_folder_from_the_current_folder(project, monkeypatch):
    write(project.root, {"runs/ckpt/a.pt": "A", "runs/b.pt": "B", "ckpt/other.pt": "O"})
    monkeypatch.chdir(project.root / "runs")

    cas.Project(project.root).track(["ckpt/*.pt", "./*.pt"])

    assert sorted(state(project).files) == ["runs/b.pt", "runs/ckpt/a.pt"]


def test_track_options_decide_how_a_file_is_kept(project, cli):
    write(project.root, {"brief.md": "B", "events.jsonl": "{}\n", ".env": "K=1", "out/a": "1"})
    cli("track", "brief.md", "--required", "--owner", "user")
    project.track("events.jsonl", log=True)
    project.track([".env", "out/"])
    project.track("out/", ignore=True)
    write(project.root, {"out/a": "2", "out/b": "3", "events.jsonl": ""})
    (project.root / "brief.md").unlink()

    taken = project.snapshot()

    assert (taken.changes, taken.missing, taken.damaged_logs) == (
        [],
        ["brief.md"],
        ["events.jsonl"],
    )
    assert [project.get(".env"), project.get("out/a")] == [b"K=1", b"1"]


@pytest.mark.parametrize("pattern", ["../x", "a//b", "", "#x"])
def test_a_bad_pattern_is_refused_before_a_store_is_made(project, monkeypatch, pattern):
    monkeypatch.chdir(project.root)

    with pytest.raises(cas.Rejected):
        project.track(pattern)

    assert os.listdir(project.root) == []


@pytest.mark.parametrize("adopted", [True, False])
@pytest.mark.parametrize("pattern", ["outputs/", "*.csv", "."])
def test_a_broad_track_leaves_holdout_data_out(project, monkeypatch, warned, pattern, adopted):
    monkeypatch.chdir(project.root)
    write(project.root, RESEARCH)
    if adopted:
        project.adopt()

    project.track(pattern)
    assert "still ignored" in warned[-1]
    project.adopt()

    kept = set(state(project).files)
    assert "outputs/a.csv" in kept
    assert not any("holdout" in path.lower() for path in kept)
    assert "data/b.csv" in kept


def test_a_pattern_lifts_only_the_ignore_rule_that_it_names(project, monkeypatch):
    monkeypatch.chdir(project.root)
    write(project.root, RESEARCH)
    project.adopt()

    project.track(["data/", "outputs/holdout/"])
    project.track("*.csv")
    config = (project.root / ".ralph-cas/config.toml").read_text()
    project.track("*.csv")
    write(project.root, {"outputs/holdout/new.csv": "2"})
    project.snapshot()

    assert (project.root / ".ralph-cas/config.toml").read_text() == config
    assert set(state(project).files) == {
        *("outputs/a.csv", "data/b.csv", "outputs/holdout/a.csv", "outputs/holdout/new.csv")
    }


def test_a_bad_argument_is_not_blamed_on_the_config(project):
    with pytest.raises(cas.Rejected, match=r"^'' is not a valid pattern"):
        project.track("")
