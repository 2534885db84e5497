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
