"""A damaged line in the step journal, which costs that step and no content."""

import shutil

import pytest

import cas
from tests.by_hand import flipped, overwrite

from .test_undo import step

STEPS = ".ralph-cas/vault/step-journal.jsonl"


@pytest.fixture(params=["in the middle", "at the end"])
def lost(kept, request):
    """The number of the step whose line is damaged, of four."""
    for number in range(3):
        step(kept, f"echo {number} > notes.txt")
    data = (kept.root / STEPS).read_bytes()
    number = 3 if request.param == "in the middle" else 4
    at = data.index(b'{"step":%d,' % number) + 20
    overwrite(kept.root / STEPS, flipped(data, at))
    return number


def test_verify_finds_it_and_repair_mends_it_in_the_shelter_too(kept, lost):
    assert [(each.kind, each.path) for each in kept.verify().problems] == [("journal", STEPS)]
    planned = kept.repair(dry_run=True)
    assert not kept.verify().ok

    done = kept.repair()

    assert done.ok and [each.path for each in done.mended] == [STEPS]
    assert (planned.mended, planned.actions) == (done.mended, done.actions)
    shutil.rmtree(kept.root)
    kept.repair()
    assert kept.verify(strict=True).ok
    assert [each.step for each in kept.history()] == [n for n in range(1, 6) if n != lost]


@pytest.mark.parametrize("then", ["nothing", "a step", "a repair"])
def test_its_number_is_not_given_again_and_undo_does_not_pass_over_it(kept, lost, then):
    if then == "a step":
        assert step(kept, "echo more > src/app.py") == 5
    if then == "a repair":
        kept.repair()
    with pytest.raises(cas.Rejected, match="damaged"):
        kept.undo(to=2)


def test_half_a_line_that_a_crash_left_is_no_damage_before_or_after_the_next_step(kept):
    with (kept.root / STEPS).open("ab") as file:
        file.write(b'{"check":"12345678","step":{"st')
    assert kept.verify().ok
    assert step(kept, "echo two > notes.txt") == 2
    assert kept.verify(strict=True).ok and kept.undo(to=1).changed == ["notes.txt"]
