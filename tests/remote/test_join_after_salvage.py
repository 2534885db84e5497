"""A join where a record was lost here, and the remote has given its number to other bytes."""

import cas
from tests.by_hand import flipped, write


def test_a_join_says_when_the_remote_has_the_number_of_a_lost_record(project, tmp_path):
    write(project.root, {"plan.md": "one"})
    project.track("plan.md")
    project.remote_add("origin", tmp_path / "remote")
    project.push()
    colleague = cas.Project(tmp_path / "colleague")
    colleague.clone(tmp_path / "remote")
    for side, text in ((colleague, "theirs"), (project, "ours")):
        write(side.root, {"plan.md": text})
        side.snapshot()
    colleague.push()
    for folder in (".ralph-cas", ".ralph-cas/vault"):
        path = project.root / folder / "journal.jsonl"
        path.write_bytes(flipped(path.read_bytes(), -20))
    project.repair()

    pulled = project.pull(join=True)

    assert project.get("plan.md@v2") == b"theirs"
    assert [note for note in pulled.notes if note.startswith("plan.md@v2 is the remote's")]


def test_a_join_does_not_renumber_onto_the_number_of_a_lost_record(project, tmp_path):
    write(project.root, {"plan.md": "one"})
    project.track("plan.md")
    project.remote_add("origin", tmp_path / "remote")
    project.push()
    colleague = cas.Project(tmp_path / "colleague")
    colleague.clone(tmp_path / "remote")
    for side, text in ((colleague, "theirs"), (project, "our v2"), (project, "our v3")):
        write(side.root, {"plan.md": text})
        side.snapshot()
    colleague.push()
    for folder in (".ralph-cas", ".ralph-cas/vault"):
        path = project.root / folder / "journal.jsonl"
        path.write_bytes(flipped(path.read_bytes(), -20))
    project.repair()

    pulled = project.pull(join=True)

    assert "plan.md@v3" not in [each.new for each in pulled.renumbered]
