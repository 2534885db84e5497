"""A slot that one copy removes stays if the other has worked on it."""

import pytest

from .places import assert_alike, put
from .test_join import join


def names(project):
    return sorted(each.name for each in project.root.glob("assets/s.*"))


def test_a_pull_removes_and_revives(pair):
    ours, theirs = pair
    for command, expected in ((theirs.rm, []), (theirs.restore, ["s.png", "s.v1.png"])):
        command("s")
        theirs.push()
        ours.pull()
        assert names(ours) == expected
        assert_alike(ours, theirs)


@pytest.mark.parametrize("remover_joins", [True, False])
@pytest.mark.parametrize(
    ("work", "current"),
    [
        (lambda project: project.promote("s", 1), b"s one"),
        (lambda project: put(project, "s", b"s three"), b"s three"),
        (lambda project: project.tag("s@v1", "first"), None),
        (lambda project: project.rm("s"), None),
    ],
)
def test_one_removes_while_the_other_works(pair, remover_joins, work, current):
    remover, worker = pair
    remover.rm("s")
    work(worker)
    expected = names(worker) if current else []
    joined = join(*(pair if remover_joins else reversed(pair)))
    assert names(remover) == names(worker) == expected
    assert any("so it stays" in note for note in joined.notes) == bool(current)
    if current:
        assert (remover.root / "assets/s.png").read_bytes() == current
