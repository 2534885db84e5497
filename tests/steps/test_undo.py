"""Taking steps back."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import cas
from tests.by_hand import damage_stored, git, write

from .conftest import whole_tree

PROMPTS = "logs/user-prompts.jsonl"


def step(project, script):
    """Run a shell command as an agent would, record it, and return the step's number."""
    subprocess.run(["sh", "-ec", script], cwd=project.root, check=True)
    project.snapshot()
    return project.history()[-1].step


def test_a_deletion_that_nothing_recorded_is_undone(kept, cli):
    before = whole_tree(kept.root)
    modified = (kept.root / "data/a.csv").stat().st_mtime_ns
    shutil.rmtree(kept.root / "data")

    printed = cli("undo").stdout

    assert whole_tree(kept.root) == before
    assert (kept.root / "data/a.csv").stat().st_mtime_ns == modified
    assert printed.splitlines() == [
        "step 3 undid step 2: brought back data/a.csv, data/b/c.csv",
        "`ralph-cas undo 3` takes this back",
    ]
    assert kept.verify(strict=True).ok


def test_unrecorded_work_is_kept_and_a_bare_undo_asks_which_step(kept, cli):
    write(kept.root, {"notes.txt": "my own edit"})
    for _ in range(2):
        refusal = cli("undo", code=1).stderr
        assert "undo N" in refusal and "notes.txt" in refusal
    assert (kept.root / "notes.txt").read_text() == "my own edit"
    kept.undo(2)
    assert (kept.root / "notes.txt").read_text() == "mine"
    assert kept.get("notes.txt@v2") == b"my own edit"


CHANGES = [
    "echo new > src/app.py; echo x > added.txt; rm notes.txt",
    "mkdir -p deep/er/est; echo x > deep/er/est/f; mkdir empty",
    "rm notes.txt; mkdir notes.txt; echo x > notes.txt/inside",
    "rm -r data; echo now a file > data",
    "rm -r data; ln -s src data",
    "rm notes.txt; ln -s /nowhere notes.txt",
    "chmod 600 notes.txt; chmod 755 src/app.py",
    "mv data moved",
    "rm data/b/c.csv",
]


@pytest.mark.parametrize("script", CHANGES)
def test_it_is_exact_and_can_itself_be_undone(kept, script):
    before = whole_tree(kept.root)
    step(kept, script)
    after = whole_tree(kept.root)

    done = kept.undo()
    assert whole_tree(kept.root) == before
    kept.undo(done.step)
    assert whole_tree(kept.root) == after
    kept.undo()
    assert whole_tree(kept.root) == before
    assert kept.snapshot().changes == [] and kept.verify(strict=True).ok


def test_repeated_it_goes_further_back_and_adopt_is_never_undone(kept):
    trees = []
    for number in range(3):
        trees.append(whole_tree(kept.root))
        step(kept, f"echo {number} >> notes.txt; echo x > new-{number}")
    for tree in reversed(trees):
        kept.undo()
        assert whole_tree(kept.root) == tree
    with pytest.raises(cas.NotFound, match="no step to undo"):
        kept.undo()
    assert kept.undo(1).removed == [] and whole_tree(kept.root) == trees[0]


def test_any_step_can_be_gone_back_to_by_number_or_by_its_printed_time(kept):
    trees = {1: whole_tree(kept.root)}
    for script in CHANGES[1], CHANGES[6], CHANGES[2], CHANGES[3]:
        number = step(kept, script)
        trees[number] = whole_tree(kept.root)
    times = {each.step: each.time for each in kept.history()}
    for number in (3, 1, 5, 2, 4):
        kept.undo(to=number if number % 2 else times[number])
        assert whole_tree(kept.root) == trees[number]


def test_a_dry_run_lists_what_the_real_one_does(kept):
    step(kept, CHANGES[0])
    before = whole_tree(kept.root), kept.verify().head

    planned = kept.undo(dry_run=True)

    assert (whole_tree(kept.root), kept.verify().head) == before
    done = kept.undo()
    lists = [(each.brought_back, each.changed, each.removed) for each in (planned, done)]
    assert lists == [(["notes.txt"], ["src/app.py"], ["added.txt"])] * 2


def test_it_refuses_where_a_file_has_moved_on(kept):
    first = step(kept, "echo two > notes.txt; echo two > src/app.py")
    step(kept, "echo three > notes.txt")
    before = whole_tree(kept.root)
    with pytest.raises(cas.Rejected, match=r"notes\.txt changed again after step 2"):
        kept.undo(first)
    assert whole_tree(kept.root) == before
    kept.undo(first, force=True)
    assert (kept.root / "notes.txt").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows open writers")
def test_it_refuses_to_replace_a_file_that_is_open_for_writing(kept):
    step(kept, "echo two > notes.txt")
    with open(kept.root / "notes.txt", "a"), pytest.raises(cas.Rejected, match="open for writing"):
        kept.undo()
    assert kept.undo().changed == ["notes.txt"]


def test_it_refuses_on_another_branch_and_says_when_head_has_moved(project):
    write(project.root, {"a.txt": "one"})
    git(project.root, "init", "-qb", "main")
    git(project.root, "add", "a.txt")
    git(project.root, "commit", "-qm", "one")
    project.adopt()
    step(project, "echo two > a.txt; git commit -qam two")
    git(project.root, "switch", "-qc", "other")
    with pytest.raises(cas.Rejected, match="branch other, and was on the branch main"):
        project.undo()
    git(project.root, "switch", "-q", "main")
    head = git(project.root, "rev-parse", "HEAD")

    done = project.undo()

    assert "HEAD was at" in done.notes[0] and git(project.root, "rev-parse", "HEAD") == head
    assert (project.root / "a.txt").read_text() == "one"


def test_it_does_the_rest_where_bytes_are_gone(kept, cli):
    step(kept, "echo two > notes.txt; echo two > src/app.py; rm data/a.csv")
    kept.purge("notes.txt@v1", yes=True)
    damage_stored(kept.root, b"1", "lose")

    done = cli("undo", code=1)

    assert "notes.txt" in done.stderr and "data/a.csv" in done.stderr
    assert (kept.root / "src/app.py").read_text() == "print(1)\n"
    assert (kept.root / "notes.txt").read_text() == "two\n"


def test_slots_go_back_by_promotion_and_a_new_one_is_removed(project):
    project.put(b"one", "a.png")
    project.put(b"two", "a.png")
    project.put(b"new", "b.png")
    assert project.undo().removed == ["assets/b.png"]
    assert project.undo().changed == ["assets/a.png"]
    assert (project.root / "assets/a.png").read_bytes() == b"one"
    assert not (project.root / "assets/b.png").exists()
    assert (project.get("a@v2"), project.get("b@v1")) == (b"two", b"new")
    project.undo(to=3)
    assert [(project.root / f"assets/{n}.png").read_bytes() for n in "ab"] == [b"two", b"new"]
    assert project.verify(strict=True).ok


def test_an_edit_that_a_restore_found_is_a_step_of_its_own(kept):
    write(kept.root, {"notes.txt": "my edit"})
    kept.restore(kept.root / "notes.txt")
    assert [each.by for each in kept.history()[1:]] == ["you", "restore"]
    kept.undo()
    assert (kept.root / "notes.txt").read_text() == "my edit"


def test_steps_keep_their_numbers_through_a_join_which_can_be_undone(kept, tmp_path):
    kept.push(remote := tmp_path / "remote")
    (other := cas.Project(tmp_path / "other")).clone(remote)
    step(other, "echo theirs > data/a.csv; echo x > theirs.txt; echo theirs > notes.txt")
    other.push(remote)
    start = whole_tree(kept.root)
    step(kept, "echo ours > notes.txt")
    ours, before = whole_tree(kept.root), kept.history()

    kept.pull(remote, join=True)

    assert kept.history()[:-1] == before and kept.history()[-1].by == "pull"
    step(kept, "echo later > notes.txt")
    kept.undo(to=2)
    assert whole_tree(kept.root) == ours
    kept.undo(to=1)
    assert whole_tree(kept.root) == start


def test_history_lists_steps_for_a_path_and_as_json(kept, cli):
    step(kept, CHANGES[0])
    step(kept, "rm -r data")
    rows = [json.loads(line) for line in cli("history", "--json").stdout.splitlines()]
    assert [(r["step"], r["by"], r["added"], r["changed"], r["deleted"]) for r in rows] == [
        (1, "adopt", [], [], []),
        (2, "snapshot", ["added.txt"], ["src/app.py"], ["notes.txt"]),
        (3, "snapshot", [], [], ["data/a.csv", "data/b/c.csv"]),
    ]
    assert [each.step for each in kept.history(kept.root / "data")] == [3]
    assert [each.step for each in kept.history(since=rows[1]["time"])] == [2, 3]
    assert "- notes.txt  ~ src/app.py  + added.txt" in cli("history").stdout


def test_a_damaged_step_stops_only_an_undo_that_needs_it(kept):
    for number in range(3):
        step(kept, f"echo {number} > notes.txt")
    path = kept.root / ".ralph-cas/vault/step-journal.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"step":3,', b'"step":7,'))
    with pytest.raises(cas.Rejected, match="damaged"):
        kept.undo(to=1)
    assert kept.undo().undid == [4, 4]


def test_logs_and_takes_that_were_destroyed_come_back_and_no_log_is_set_back(project):
    project.put(b"one", "a.png")
    project.log("user-prompt", {"text": "first"})
    git(project.root, "init", "-q")
    git(project.root, "clean", "-qfdx")

    assert project.undo().brought_back == ["assets/a.png", PROMPTS]

    assert project.verify(strict=True).ok
    project.log("user-prompt", {"text": "second"})
    whole = (project.root / PROMPTS).read_bytes()
    step(project, f"sed -i 1d {PROMPTS}")
    project.undo()
    assert (project.root / PROMPTS).read_bytes() == whole


def test_diff_and_restore_take_a_step(kept, cli):
    step(kept, CHANGES[0])
    printed = cli("diff", "--step", "2").stdout
    assert all(line in printed for line in ("-print(1)\n+new", "+x"))
    assert "deleted notes.txt (1 line)\n" in printed and "mine" not in printed
    assert "-mine" in cli("diff", "--step", "2", "--json").stdout
    before = whole_tree(kept.root)
    assert "would" in cli("restore", ".", "--step", "1", "--dry-run").stdout
    assert whole_tree(kept.root) == before
    kept.restore(kept.root, step=1)
    assert (kept.root / "src/app.py").read_text() == "print(1)\n"
    assert sorted(os.listdir(kept.root)) == [".ralph-cas", "added.txt", "data", "notes.txt", "src"]


def test_a_steps_diff_shows_no_secret_and_says_why_it_has_no_lines(kept, cli):
    number = step(kept, "echo KEY=made-up-value > .env; printf 'a\\0' > b.bin; chmod 700 notes.txt")
    assert [(each.path, each.change, each.no_patch) for each in kept.diff_step(number)] == [
        (".env", "added", "it may hold secrets, so its lines are not shown"),
        ("b.bin", "added", "lines are compared only in UTF-8 text"),
        ("notes.txt", "changed", "mode 644 -> 700"),
    ]
    assert "made-up" not in cli("diff", "--step", str(number)).stdout
    assert "no step 99" in cli("diff", "--step", "99", code=1).stderr
    assert "two versions" in cli("diff", "notes.txt", code=2).stderr


def test_restore_at_a_step_leaves_what_was_already_deleted_then(kept, cli):
    first = step(kept, "rm data/a.csv; echo two > notes.txt")
    step(kept, "rm -r data; echo three > notes.txt")
    assert "earlier versions" in cli("restore", "notes.txt").stdout

    restored = kept.restore(kept.root, step=first)

    assert [each.path for each in restored if each.changed] == ["data/b/c.csv", "notes.txt"]
    assert (kept.root / "notes.txt").read_text() == "two\n"
    assert not (kept.root / "data/a.csv").exists()


def test_restore_at_a_step_leaves_the_files_that_did_not_exist_then(kept):
    then = step(kept, "rm notes.txt")
    step(kept, "echo again > notes.txt; echo draft > later.txt")
    step(kept, "echo final > later.txt")

    assert [each.path for each in kept.restore(kept.root, step=then) if each.changed] == []
    assert (kept.root / "notes.txt").read_text() == "again\n"
    assert (kept.root / "later.txt").read_text() == "final\n"
    with pytest.raises(cas.NotFound, match="nothing was at that path"):
        kept.restore(kept.root / "later.txt", step=then)


def test_undo_names_a_slot_that_it_removes_by_its_current_file(kept):
    before = kept.history()[-1].step
    kept.put(b"drawn", "scene.png")
    kept.put(b"photographed", "scene.jpg")
    assert kept.undo(to=before).removed == ["assets/scene.jpg"]


def test_the_deletion_of_the_repository_does_not_stop_the_files_from_going_back(kept):
    git(kept.root, "init", "-q")
    then = step(kept, "echo two > notes.txt")
    before = whole_tree(kept.root)
    step(kept, "rm -rf .git data")
    kept.undo(to=then)
    assert whole_tree(kept.root) == before


def test_a_folder_that_fills_again_is_not_said_to_be_removed(kept):
    step(kept, "rm src/app.py")
    done = kept.undo()
    assert (done.brought_back, done.removed) == (["src/app.py"], [])


def test_at_a_deletion_that_was_repaired_it_names_the_step_before(kept):
    kept.put(b"take", "a.png")
    earlier = step(kept, "echo two > notes.txt")
    step(kept, "rm -f assets/a.png")
    kept.repair()
    done = kept.undo()
    assert done.step is None and f"`ralph-cas undo {earlier}`" in done.notes[0]
