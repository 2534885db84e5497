"""Where a project ends, and what stays out of it."""

import pytest

import cas
from cas.capture.hook import stores_near
from tests.by_hand import write

from ..conftest import run_cli
from .tools import LOOP, set_floor, state

KEYS = ["id_rsa", ".ssh/config", ".aws/config", ".netrc", ".npmrc", "a/prod.env", "a/site.P12"]


@pytest.mark.parametrize(
    "mark", [".ralphrc", ".ralph/PROMPT.md", ".ml-ralph/prd.json", "logs/generations.jsonl"]
)
def test_a_tools_folder_is_its_own_project_below_a_store(project, mark):
    project.put(b"1", "a.txt")
    write(project.root, {f"inner/{mark}": "", "inner/src/a": "", "plain/.ralph/lib/a.sh": ""})

    assert cas.open(project.root / "inner/src").root == project.root / "inner"
    assert cas.open(project.root / "plain").root == project.root


def test_settings_in_the_home_folder_make_no_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {".ralphrc": "", "new/a": ""})

    assert cas.open(tmp_path / "new").root == tmp_path / "new"


def test_a_folder_that_the_store_above_records_is_not_split_off(project):
    write(project.root / "inner", LOOP)
    project.track("/inner/.ralph/fix_plan.md")

    done = run_cli(project.root / "inner", "adopt")

    assert f"adopted {project.root}, a folder" in done.stdout
    assert "only that store's rules protect it" in done.stderr
    assert not (project.root / "inner/.ralph-cas").exists()


def test_logs_are_read_in_the_tools_folder_whatever_is_above(project):
    call = '{"timestamp":"2026-06-02T09:30:00Z","kind":"image","status":"ok","cost_usd":1.25}\n'
    write(inner := project.root / "inner", {"logs/generations.jsonl": call, "BRIEF.md": ""})
    project.put(b"1", "a.txt")
    assert "1.25" in run_cli(inner, "cost").stdout

    project.track("/inner/BRIEF.md")
    assert "1.25" in run_cli(inner, "cost").stdout


def test_the_guard_works_below_a_store_and_says_what_it_did(project):
    project.put(b"1", "a.txt")
    write(inner := project.root / "inner", LOOP)
    assert "adopted a project" in run_cli(inner, "adopt").stdout
    set_floor(cas.open(inner), 0)

    said = run_cli(inner, "run", "--guard", "--", "rm", ".ralphrc").stderr

    assert (inner / ".ralphrc").read_text() == LOOP[".ralphrc"]
    assert "put back .ralphrc, which had been deleted" in said
    assert "no kept file" not in said
    assert "earlier version" not in said


@pytest.mark.parametrize("top", [".", "ralphy"])
def test_a_store_at_or_above_a_workspace_does_not_hide_its_projects(project, top):
    project.put(b"1", "a.txt")
    (inner := project.root / top / "workspace/projects/tea").mkdir(parents=True)
    cas.Project(inner).put(b"2", "b.txt")

    assert stores_near([str(project.root / top)]) == [str(project.root), str(inner)]
    assert cas.open(project.root / top).root == project.root / top


def test_keys_stay_out_of_a_catch_all_until_they_are_named(project):
    write(project.root, dict.fromkeys([*KEYS, ".env", "notes.txt"], "1"))

    project.track("*")
    assert set(state(project).files) == {"notes.txt"}

    project.track(["id_rsa", ".env*"])
    assert set(state(project).files) == {"notes.txt", "id_rsa", ".env"}


def test_put_of_a_folder_skips_and_names_what_nobody_named(project, tmp_path, warned):
    write(project.root, {".ml-ralph/prd.json": "{}"})
    names = [*KEYS, ".git/HEAD", "Holdout.csv", "a/b.png"]
    write(folder := tmp_path / "in", dict.fromkeys(names, "1"))

    assert [each.slot for each in project.put(folder)] == ["in/a/b"]
    assert len(warned) == len(names) - 1
    assert f"skipped {folder}/.git: a git repository's own data" in warned
    assert [each.slot for each in project.put(folder / "id_rsa")] == ["id_rsa"]
