"""What `status` says of a project."""

import json
import os
import subprocess

from tests.by_hand import write

from .conftest import whole_tree


def test_it_lists_what_is_unrecorded_and_records_nothing(kept, cli):
    kept.put(b"take", "cover.png")
    write(kept.root, {".env": "A=1", "old.key": "k", "node_modules/x/index.js": "x"})
    kept.snapshot()
    clean = kept.status()
    assert (clean.added, clean.changed, clean.deleted, clean.warnings) == ([], [], [], [])
    script = """
        echo A=2 > .env; rm -f old.key assets/cover.png data/a.csv; printf MINE > notes.txt
        chmod +x src/app.py; touch data/b/c.csv new.txt; mkdir empty; ln -s src link
    """
    subprocess.run(["sh", "-ec", script], cwd=kept.root, check=True)
    before, steps = whole_tree(kept.root), kept.history()

    found = json.loads(cli("status", "--json").stdout)

    assert found["added"] == ["empty", "link", "new.txt"]
    assert found["changed"] == [".env", "notes.txt", "src/app.py"]
    assert found["deleted"] == ["assets/cover.png", "data/a.csv", "old.key"]
    assert [each["path"].rstrip("/") for each in found["left_out"]] == ["node_modules"]
    assert found["left_out"][0]["reason"] and found["last_step"] == steps[-1].step
    assert (whole_tree(kept.root), kept.history()) == (before, steps)


def test_it_says_what_a_remote_lacks_and_what_history_takes(kept, cli, tmp_path):
    cli("remote", "add", "backup", str(tmp_path / "remote"))
    write(kept.root, {"large.bin": os.urandom(50_000)})
    kept.snapshot()
    printed = cli("status").stdout
    assert "not pushed" in printed and "hooks: not installed" in printed
    found = kept.status()
    assert 50_000 < found.history_bytes < 60_000 < found.budget_bytes
    kept.push()
    assert "remote backup: up to date" in cli("status").stdout


def test_only_content_that_came_after_the_last_push_counts_as_unpushed(kept, cli, tmp_path):
    cli("remote", "add", "backup", str(tmp_path / "remote"))
    kept.push()
    write(kept.root, {"copy.txt": "mine", "new.txt": "seven b"})  # notes.txt has "mine" too.
    kept.snapshot()
    kept.put(b"take", "cover.png")
    for _ in ("from the cache", "from the journals"):
        assert [(each.commits, each.bytes) for each in kept.status().unpushed] == [(2, 11)]
        (kept.root / ".ralph-cas/cache/seen").unlink(missing_ok=True)


def test_slots_and_sealed_lines_are_not_counted_as_history(kept):
    before = kept.status().history_bytes
    kept.put(os.urandom(50_000), "cover.png")
    kept.log("user-prompt", {"text": " ".join(os.urandom(2).hex() for _ in range(20_000))})
    assert before <= kept.status().history_bytes < before + 100


def test_it_names_the_cause_where_there_is_no_store(project, cli):
    assert "store" in cli("status", code=1).stderr
    assert not (project.root / ".ralph-cas").exists()


def test_a_log_is_listed_in_a_step_only_if_it_was_damaged(project):
    log = project.root / "logs/user-prompts.jsonl"
    project.log("user-prompt", {"text": "first"})
    project.adopt()
    with log.open("a") as file:
        file.write("{}\n")
    (project.root / "new.txt").write_text("x")
    project.snapshot()
    assert [step.changed for step in project.history() if step.changed] == []

    log.write_text("")
    project.snapshot()
    assert project.history()[-1].changed == ["logs/user-prompts.jsonl"]


def test_a_folders_chmod_is_unrecorded_until_a_step_has_it(kept):
    (kept.root / "data").chmod(0o777)
    assert kept.status().changed == kept.status().changed == ["data/"]
    kept.snapshot()
    assert kept.status().changed == []


def test_a_missing_slot_that_a_step_has_told_of_is_a_warning_and_not_unrecorded(kept):
    kept.put(b"take", "cover.png")
    (kept.root / "assets/cover.png").unlink()
    kept.snapshot()
    assert kept.history()[-1].deleted == ["assets/cover.png"]
    found = kept.status()
    assert found.deleted == []
    assert found.warnings == ["missing: assets/cover.png; `ralph-cas repair` brings back each"]
    kept.repair()
    assert kept.status().warnings == []
    (kept.root / "assets/cover.png").unlink()
    assert "assets/cover.png" in str((found := kept.status()).deleted + found.warnings)
