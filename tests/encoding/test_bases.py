import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cas.encoding.bases import Stored, choose_base, depth_limit, earlier_names
from cas.encoding.entry import MAX_DEPTH
from cas.encoding.pack import build_pack

from .holding import Holding, table

LARGE = 1 << 30


def series(count, size, cost):
    """Versions stored by the rule, where `cost(distance)` is the size of a delta."""
    versions = []
    for number in range(count):
        base = choose_base(reversed(versions), size)
        depth = versions[int(base)].depth + 1 if base else 0
        stored_size = min(cost(number - int(base)), size) if base else size
        versions.append(Stored(str(number), base, depth, stored_size))
    return versions


@given(st.sampled_from([1000, LARGE]), st.lists(st.integers(1, LARGE), max_size=60))
def test_the_depth_is_bounded_whatever_the_deltas_cost(size, costs):
    left = iter(costs)
    for version in series(len(costs), size, lambda _: next(left)):
        assert version.depth <= depth_limit(size) <= MAX_DEPTH


def test_a_thousand_small_changes_to_a_large_file_cost_a_few_copies():
    versions = series(1000, LARGE, lambda distance: distance * LARGE // 5000)
    assert sum(version.stored_size for version in versions) < 4 * LARGE


def test_a_file_that_drifts_is_stored_whole_again_from_time_to_time():
    versions = series(1000, LARGE, lambda distance: distance * LARGE // 50)
    assert 10 < sum(version.base is None for version in versions) < 100
    assert sum(version.stored_size for version in versions) < 100 * LARGE


def test_only_the_latest_version_is_read_while_it_has_room():
    earlier = iter([Stored("c", "b", 2, 10), Stored("b", "a", 1, 10)])
    assert choose_base(earlier, LARGE) == "c"
    assert next(earlier).digest == "b"


def test_a_file_that_has_grown_large_leaves_its_deep_chain():
    versions = series(6, 1000, lambda distance: distance)
    assert versions[-1].depth > depth_limit(LARGE)
    assert versions[int(choose_base(reversed(versions), LARGE))].depth < depth_limit(LARGE)


def test_a_version_stands_alone_when_no_usable_base_is_in_the_series():
    assert choose_base([], LARGE) is None
    assert choose_base([Stored("b", "elsewhere", depth_limit(LARGE), 10)], LARGE) is None


def test_two_hundred_edits_of_a_source_file_take_little_even_in_a_pack_each():
    rng, holding, headers, versions = random.Random(0), Holding(), {}, []
    lines = table(40_000).splitlines(keepends=True)
    for number in range(200):
        lines[rng.randrange(len(lines))] = table(60, seed=number + 1) + b"\n"
        content = b"".join(lines)
        header = holding.add(content, headers.get(choose_base(reversed(versions), len(content))))
        headers[header.digest] = header
        versions.append(Stored(header.digest, header.base, header.depth, header.stored_size))
    assert holding.read(header) == content
    assert sum(len(b"".join(build_pack([entry]))) for entry in holding.entries.values()) < 85_000


SHARD = "checkpoint-{}/model-0000{}-of-00002.safetensors".format


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ckpt-1000.pt", ["ckpt-900.pt", "ckpt-100.pt", "ckpt-2000.pt", "ckpt-10000.pt"]),
        ("checkpoint-200/model.safetensors", ["checkpoint-100/model.safetensors"]),
        (SHARD(200, 2), [SHARD(100, 2), SHARD(200, 1), SHARD(100, 1)]),
        ("9/m-2-of-2.bin", ["8/m-2-of-2.bin", "9/m-1-of-2.bin"]),
        ("run2/step_200.pt", ["run2/step_100.pt", "run1/step_200.pt"]),
        ("epoch=3-loss=0.2.ckpt", ["epoch=2-loss=0.35.ckpt", "epoch=1-loss=1.5.ckpt"]),
        ("dump-2026-02-01.sql", ["dump-2026-01-31.sql", "dump-2025-02-01.sql"]),
        ("notes.txt", []),
    ],
)
def test_the_likely_bases_of_a_new_name_come_in_order(name, expected):
    unrelated = ["ckpt-900.json", "checkpoint-100/optimizer.pt", "old/ckpt-900.pt", "notes2.txt"]
    assert earlier_names(name, sorted([name, *expected, *unrelated])) == expected
