import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cas.encoding import blocks
from cas.encoding.blocks import BLOCK_SIZE, Block, Kind, Undecodable, zstd
from cas.encoding.entry import HEADER_SIZE, MAX_DEPTH, Entry, Header
from cas.encoding.streams import reader

from .holding import Holding, digest_of, flipped, forge, noise, one_of_each_kind, table
from .whole import read_content

HOLDING, VERSIONS = one_of_each_kind()
BASE = table(5000)
TEN = b"0123456789"


def stored(*parts):
    return b"".join(block.head() + block.data for block in parts)


def read_with(header, entry):
    """Read a version, with its entry replaced."""

    def find(digest):
        return Entry(reader(entry)) if digest == header.digest else HOLDING.find(digest)

    return b"".join(read_content(header.digest, find))


@pytest.mark.parametrize("header", list(VERSIONS)[:2], ids=["alone", "delta"])
def test_every_flipped_byte_and_every_cut_is_found_without_the_base(header):
    entry = HOLDING.entries[header.digest]
    for at in range(len(entry)):
        for damaged in flipped(entry, at, 1 << at % 8), entry[:at]:
            with pytest.raises(Undecodable):
                Entry(reader(damaged)).check()
            with suppress(Undecodable):  # A zstd frame has a few bits that change nothing.
                assert read_with(header, damaged) == VERSIONS[header]


@settings(deadline=None, max_examples=400)
@given(st.sampled_from(list(VERSIONS)), st.data())
def test_a_forged_payload_gives_the_content_or_the_one_error(header, data):
    payload = bytearray(HOLDING.entries[header.digest][HEADER_SIZE:])
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, 30) | st.integers(0, len(payload)))
        payload[at : at + data.draw(st.integers(0, 4))] = data.draw(st.binary(max_size=4))
    entry = forge(bytes(payload), header.digest, header.size, header.base)
    with suppress(Undecodable):
        assert read_with(header, entry) == VERSIONS[header]


lengths = st.sampled_from([0, 1, 7, 8, 64, 65, 5000, BLOCK_SIZE, (1 << 24) - 1])
frames = st.sampled_from([0, 7, 64, 65, 5000]).map(lambda size: zstd.compress(bytes(size)))
any_block = st.builds(
    Block,
    st.integers(0, 6),
    lengths,
    st.binary(max_size=8) | frames,
    st.sampled_from([0, 0, 1, 2, 3, 4, 8]),
    lengths | st.just((1 << 48) - 1),
    lengths,
)


@settings(deadline=None, max_examples=400)
@given(st.lists(any_block, max_size=3))
def test_any_blocks_give_the_stated_size_or_the_one_error(parts):
    size = sum(block.length for block in parts)
    entry = Entry(reader(forge(stored(*parts), "ab" * 32, size, digest_of(BASE))))
    with suppress(Undecodable):
        assert sum(map(len, entry.decode([BASE]))) == size


def bomb():
    compressor = zstd.ZstdCompressor(1)
    parts = [compressor.compress(bytes(1 << 20)) for _ in range(256)]
    return b"".join([*parts, compressor.flush()])


# A frame that asks for a window of 128 MiB, which zstd would grant, and holds 100 zeros.
HUGE_WINDOW = bytes.fromhex("28b52ffd 00 88 230300 00")
LIES = {
    "a bomb": ([Block(Kind.ZSTD, BLOCK_SIZE, bomb())], BLOCK_SIZE, "length that it states"),
    "a huge zstd window": ([Block(Kind.ZSTD, 100, HUGE_WINDOW)], 100, "zstd refuses"),
    "two frames": ([Block(Kind.ZSTD, 99, zstd.compress(bytes(99)) * 2)], 99, "length that it"),
    "a huge block": ([Block(Kind.ZSTD, 2 << 20, zstd.compress(bytes(2 << 20)))], 2 << 20, "imposs"),
    "an empty block": ([blocks.raw(b"")], 0, "impossible length"),
    "a huge size": ([blocks.raw(TEN)], (1 << 48) - 1, "less than its size"),
    "a small size": ([blocks.raw(TEN)], 9, "more than its size"),
    "a far window": ([blocks.same(10, 1 << 47)], 10, "outside the base"),
    "a window that goes back": ([blocks.same(10, 5), blocks.same(10, 4)], 20, "starts before"),
    "a huge window": ([Block(Kind.PATCH, 10, b"", 0, 0, 5 << 20)], 10, "too long"),
    "long windows for little": ([Block(Kind.PATCH, 1, b"", 0, 0, 5000)] * 2, 2, "too long"),
    "a tiny prefix": ([Block(Kind.PATCH, 10, b"", 0, 0, 7)], 10, "do not fit"),
    "half an integer": ([Block(Kind.PLANES, 99, zstd.compress(bytes(99)), 2)], 99, "do not fit"),
    "other content": ([blocks.raw(TEN)], 10, "gives other content"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_is_named_and_costs_little_memory(lie):
    parts, size, cause = LIES[lie]
    holding, digest = Holding(), "ab" * 32
    holding.entries[digest] = forge(stored(*parts), digest, size, holding.add_raw(BASE).digest)
    tracemalloc.start()
    try:
        with pytest.raises(Undecodable, match=f"{digest}.*{cause}"):
            list(read_content(digest, holding.find))
        assert tracemalloc.get_traced_memory()[1] < 4 * BLOCK_SIZE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("length", "loops"), [(1, True), (2, True), (MAX_DEPTH + 2, False)])
def test_a_chain_that_loops_or_is_too_deep_is_refused_whatever_its_headers_say(length, loops):
    holding = Holding()
    digests = [digest_of(bytes([number])) for number in range(length)]
    for digest, base in zip(digests, [*digests[1:], digests[0] if loops else None], strict=True):
        holding.entries[digest] = forge(b"", digest, 0, base)
    with pytest.raises(Undecodable, match="built on itself, or on more than"):
        read_content(digests[0], holding.find)


def test_an_entry_under_another_name_is_refused():
    with pytest.raises(Undecodable, match="in the place of"):
        read_content("ab" * 32, lambda _: HOLDING.find(next(iter(VERSIONS)).digest))


@pytest.mark.parametrize(("base", "depth"), [(None, 1), ("cd" * 32, 0), ("cd" * 32, 255)])
def test_a_header_whose_depth_contradicts_its_base_is_refused(base, depth):
    with pytest.raises(Undecodable, match="impossible base or depth"):
        Header.from_bytes(Header("ab" * 32, 0, base, depth, 0, bytes(4)).to_bytes())


def test_raw_content_is_checked_too():
    holding = Holding()
    header = holding.add_raw(noise(100))
    holding.raw[header.digest] = noise(100, seed=1)
    with pytest.raises(Undecodable, match="gives other content"):
        holding.read(header)
