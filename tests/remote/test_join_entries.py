"""After a join, a log entry still belongs to the slot that its own copy meant by the name."""

import json
import time
from datetime import UTC, datetime

import pytest

from .places import put
from .test_join import join
from .test_join_renames import EITHER_JOINS, joined, slots


@pytest.fixture
def pair(pair):
    pair[0].track("logs/*.jsonl", log=True)
    pair[0].push()
    pair[1].pull()
    return pair


def generate(project, slot, price, *, states_slot=True):
    """As Ralphy does it: the entry names the slot and its file, and has no hash."""
    time.sleep(0.002)  # Times are kept to the millisecond.
    put(project, slot, data := b"costs " + b"$" * price)
    entry = {
        "timestamp": datetime.now(UTC).isoformat(),
        "kind": "image",
        "status": "ok",
        "cost_usd": price,
        "input": {"slot": slot} if states_slot else {},
        "output": {"local": f"assets/{slot}.png", "bytes": len(data)},
    }
    (project.root / "logs").mkdir(exist_ok=True)
    with (project.root / "logs/generations.jsonl").open("a") as log:
        print(json.dumps(entry), file=log)
    project.snapshot()
    time.sleep(0.002)


def costs(project):
    groups = project.cost(by="slot").groups
    found = {each.key: each.total_usd for group in groups for each in group.inferred or [group]}
    for ref, data in slots(project).items():
        if price := data.count(b"$"):
            assert [entry.cost_usd for entry in project.show(ref).entries] == [price]
    return found


@EITHER_JOINS
@pytest.mark.parametrize("states_slot", [True, False])
def test_an_old_name_that_both_copies_use_for_different_slots(pair, mover_joins, states_slot):
    mover, worker = pair
    mover.mv("s", "n")
    generate(mover, "s", 1, states_slot=states_slot)
    generate(worker, "s", 2, states_slot=states_slot)
    generate(mover, "n", 4, states_slot=states_slot)
    joined(pair, mover_joins)
    assert costs(mover) == costs(worker) == {"s": 1, "n": 6}
    mover.mv("n", "last")
    assert costs(mover) == {"s": 1, "last": 6}


@EITHER_JOINS
def test_an_old_name_that_is_used_again_after_the_join(pair, mover_joins):
    mover, worker = pair
    mover.mv("s", "n")
    generate(worker, "s", 2)
    joined(pair, mover_joins)
    generate(mover, "s", 1)
    assert costs(mover) == {"s": 1, "n": 2}


def test_a_slot_that_moves_aside_takes_its_entries_along(pair):
    ours, theirs = pair
    generate(theirs, "n", 1)
    ours.mv("s", "n")
    generate(ours, "n", 2)
    generate(theirs, "n", 4)
    join(ours, theirs)
    assert costs(ours) == {"n": 5, "n-local": 2}


def test_a_second_join_before_a_push_keeps_what_the_first_found(pair):
    mover, worker = pair
    mover.mv("s", "n")
    generate(mover, "s", 1)
    for price in (2, 4):
        generate(worker, "s", price)
        worker.push()
        mover.pull(join=True)
    assert costs(mover) == {"s": 1, "n": 6}
