"""A join where a record was lost here, and the remote has given its number to other bytes."""

from tests.by_hand import flipped

from .leaking import journals
from .places import save


def join_after_losing_the_last(pair, *edits):
    """The remote gets a second version of the plan, and this copy loses its last edit's record."""
    project, colleague = pair
    for side, text in ((colleague, b"theirs"), *((project, edit) for edit in edits)):
        save(side, "notes/plan.md", text)
        side.snapshot()
    colleague.push()
    for path in journals(project):
        path.write_bytes(flipped(path.read_bytes(), -20))
    project.repair()
    return project.pull(join=True)


def test_a_join_says_when_the_remote_has_the_number_of_a_lost_record(pair):
    pulled = join_after_losing_the_last(pair, b"ours")
    assert pair[0].get("notes/plan.md@v2") == b"theirs"
    assert [note for note in pulled.notes if note.startswith("notes/plan.md@v2 is the remote's")]


def test_a_join_does_not_renumber_onto_the_number_of_a_lost_record(pair):
    pulled = join_after_losing_the_last(pair, b"our v2", b"our v3")
    assert pulled.renumbered
    assert "notes/plan.md@v3" not in [each.new for each in pulled.renumbered]
