import io
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cas.encoding.blocks import BLOCK_SIZE, Kind, Undecodable
from cas.encoding.encoder import AlreadyStored, Encoder
from cas.encoding.entry import HEADER_SIZE, MAX_DEPTH
from cas.encoding.sampling import resembles, worth_encoding
from cas.encoding.streams import reader

from .holding import Holding, digest_of, flipped, noise, one_of_each_kind, table, weights
from .whole import read_content

BLOCK = 1 << 16
sizes, seeds = st.integers(0, 12_000), st.integers(0, 3)
pieces = st.one_of(
    st.binary(max_size=40),
    st.builds(bytes, sizes),
    st.builds(noise, sizes, seeds),
    st.builds(table, sizes, seeds),
    st.builds(weights, sizes, st.sampled_from(["i1", "f2", "f4", "f8"]), seeds, seeds),
)
shares = st.floats(0, 1)
edits = st.one_of(
    st.tuples(st.just("replace"), shares, sizes, pieces),
    st.tuples(st.just("move"), shares, sizes, shares),
    st.tuples(st.just("nudge"), shares, sizes, st.sampled_from([1, 2, 4, 8])),
)


def edited(content, how, share, length, argument):
    start = int(share * len(content))
    before, part, after = content[:start], content[start:][:length], content[start + length :]
    if how == "replace":
        return before + argument + after
    if how == "move":
        rest = before + after
        to = int(argument * len(rest))
        return rest[:to] + part + rest[to:]
    numbers = numpy.frombuffer(part, f"u{argument}", len(part) // argument)
    nudged = numbers + numpy.random.default_rng(0).integers(-2, 3, len(numbers)).astype(
        numbers.dtype
    )
    return before + nudged.tobytes() + part[numbers.nbytes :] + after


@settings(deadline=None, max_examples=200)
@given(
    first=st.lists(pieces, max_size=4).map(b"".join),
    changes=st.lists(st.lists(edits, min_size=1, max_size=3), max_size=MAX_DEPTH + 2),
    block_size=st.sampled_from([61, 256, 1001, 4096, BLOCK_SIZE]),
    chunk_size=st.sampled_from([7, 1000, 1 << 20]),
    starts_raw=st.booleans(),
)
@example(b"", [[("replace", 0, 0, b"a")], [("replace", 0, 1, b"b")]], 256, 7, False)
def test_any_series_of_edits_reads_back(first, changes, block_size, chunk_size, starts_raw):
    holding, content = Holding(block_size), first
    header = holding.add_raw(first) if starts_raw else holding.add(first)
    versions = {first: header}
    for change in changes:
        for edit in change:
            content = edited(content, *edit)
        if content not in versions:
            versions[content] = header = holding.add(content, header, chunk_size)
            holding.find(header.digest).check()
    for content, header in versions.items():
        assert (header.digest, header.size) == (digest_of(content), len(content))
        assert holding.read(header) == content


def test_every_kind_of_block_reads_back():
    holding, versions = one_of_each_kind()
    assert [holding.read(header) for header in versions] == list(versions.values())


def delta_size(old, new, block_size=BLOCK):
    holding = Holding(block_size)
    header = holding.add(new, holding.add(old))
    assert holding.read(header) == new
    return header.stored_size


@pytest.mark.parametrize("make", [table, noise])
@pytest.mark.parametrize("length", [3, 5000, 3 * BLOCK + 1])
def test_content_is_found_again_after_an_insertion_or_a_removal(make, length):
    short = make(30 * BLOCK)
    long = short[:100_000] + make(length, seed=1) + short[100_000:]
    allowance = 2000 if length < BLOCK else 3 * BLOCK
    assert delta_size(short, long) < length + allowance
    assert delta_size(long, short) < allowance


def test_content_is_found_again_after_a_long_part_is_replaced():
    old = noise(60 * BLOCK)
    assert delta_size(old, noise(40 * BLOCK, seed=1) + old[40 * BLOCK :]) < 41 * BLOCK


@pytest.mark.parametrize("dtype", ["i1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("growth", [1, 6, 871, -13])
def test_numbers_gain_as_much_behind_a_header_that_has_changed_its_length(dtype, growth):
    old, new = (weights(16 * BLOCK, dtype, step) for step in (0, 1))
    aligned = delta_size(old, new)
    assert aligned < 0.9 * Holding(BLOCK).add(new).stored_size
    assert delta_size(b"h" * 67 + old, b"h" * (67 + growth) + new) < aligned * 1.02 + 2000


def test_numbers_without_a_base_are_stored_as_planes():
    holding = Holding(BLOCK)
    header = holding.add(weights(4 * BLOCK))
    assert holding.kinds(header) == {Kind.PLANES}
    assert header.stored_size < 0.87 * header.size


@pytest.mark.parametrize("make", [noise, table, weights])
def test_a_base_that_does_not_help_is_not_depended_on(make):
    holding = Holding(BLOCK)
    header = holding.add(make(4 * BLOCK, seed=1), holding.add(make(4 * BLOCK, seed=2)))
    assert (header.base, header.depth) == (None, 0)
    assert header.stored_size <= header.size + HEADER_SIZE + 4 * 7


def test_a_chain_starts_afresh_at_the_greatest_depth():
    holding, header, depths = Holding(), None, []
    for number in range(MAX_DEPTH + 2):
        header = holding.add(table(2000) + bytes([number]), header)
        depths.append(header.depth)
    assert depths == [*range(MAX_DEPTH + 1), 0]


def test_no_delta_is_made_on_a_base_that_is_damaged_beyond_the_part_it_uses():
    holding, old = Holding(1024), noise(200_000)
    base = holding.add_raw(old)
    holding.raw[base.digest] = flipped(old, len(old) - 1)
    with pytest.raises(Undecodable, match=base.digest):
        holding.add(old[:3000], base)


def test_content_is_never_built_on_itself():
    holding = Holding()
    first = holding.add(table(2000))
    second = holding.add(table(2100), first)
    for content in table(2000), table(2100):
        with pytest.raises(AlreadyStored):
            holding.add(content, second)


def test_a_caller_may_reuse_its_buffer():
    content, buffer = table(300_000), bytearray(50_000)

    def chunks():
        source = io.BytesIO(content)
        while length := source.readinto(buffer):
            yield memoryview(buffer)[:length]

    holding, encoder = Holding(), Encoder()
    payload = b"".join(encoder.payload(chunks()))
    holding.entries[digest_of(content)] = encoder.header.to_bytes() + payload
    assert holding.read(encoder.header) == content


def test_memory_does_not_grow_with_the_content():
    block, count = 1 << 14, 1000
    holding, header = Holding(block), None
    for version in range(3):
        header = holding.add(bytes([version]) * version + noise(count * block), header)
    content, unrelated = b"new" + noise(count * block), noise(count * block, seed=1)
    tracemalloc.start()
    try:
        assert sum(map(len, read_content(header.digest, holding.find))) == header.size
        assert holding.add(content, header).depth == 3
        chunks = (unrelated[at : at + block] for at in range(0, len(unrelated), block))
        payload = Encoder(header.digest, holding.find, block).payload(chunks)
        assert sum(map(len, payload)) > len(unrelated)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(content) / 8


def test_text_and_media_do_not_load_numpy():
    program = """
import os, sys
from cas.encoding import bases, encoder, entry, pack, sampling, streams
from tests.encoding import whole
for old in b"".join(b"%d,row\\n" % n for n in range(200_000)), os.urandom(2_000_000):
    sampling.worth_encoding(streams.reader(old), len(old))
    held = {"old": whole.encode(old)}
    digest = entry.Header.from_bytes(held["old"]).digest
    find = lambda wanted: entry.Entry(streams.reader(held["old" if wanted == digest else "new"]))
    held["new"] = whole.encode(b"first" + old, digest, find)
    new = whole.read_content(entry.Header.from_bytes(held["new"]).digest, find)
    assert b"".join(new) == b"first" + old
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(
    ("make", "worth"),
    [
        (table, True),
        (weights, True),
        (bytes, True),
        (noise, False),
        (lambda size: table(20_000) + noise(size), False),
        (lambda size: noise(20_000) + table(size), True),
        (lambda size: b"", False),
    ],
)
def test_the_probe_judges_by_a_small_part_of_the_body(make, worth):
    content, asked = make(2 << 20), []

    def read(offset, length):
        asked.append(length)
        return content[offset : offset + length]

    assert worth_encoding(read, len(content)) == worth
    assert sum(asked) <= 32 << 10


def test_an_archive_resembles_the_one_that_it_was_edited_from():
    def archive(*members):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as zipped:
            for number, member in enumerate(members):
                zipped.writestr(zipfile.ZipInfo(str(number)), member)
        return file.getvalue()

    old = archive(noise(1000), noise(1 << 20, 1))
    new = archive(noise(90_000, 2), noise(1 << 20, 1))
    other = archive(noise(1000), noise(1 << 20, 3))
    assert not worth_encoding(reader(new), len(new))
    assert resembles(reader(new), len(new), reader(old), len(old))
    assert not resembles(reader(other), len(other), reader(old), len(old))
    assert delta_size(old, new, BLOCK_SIZE) < 92_000
