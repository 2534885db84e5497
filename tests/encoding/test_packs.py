from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cas.encoding import blocks, pack
from cas.encoding.blocks import Undecodable
from cas.encoding.entry import HEADER_SIZE, MARKER, Entry, Header, checksum
from cas.encoding.pack import Pack, build_pack
from cas.encoding.streams import reader

from .holding import digest_of, flipped, forge, noise, table
from .whole import encode, read_content


def uncompressed(content):
    """An entry in whose payload the content's own bytes can be seen."""
    return forge(blocks.raw(content).head() + content, digest_of(content), len(content))


def packed(entries):
    return b"".join(build_pack(entries))


def readable(data):
    """Every content that can be had from a pack."""
    opened, contents = Pack(reader(data), len(data)), set()
    for digest, _ in opened:
        for offset in opened.offsets(digest):
            with suppress(Undecodable):
                entry = Entry(reader(data), offset)
                entry.check()
                content = b"".join(read_content(digest, lambda _, entry=entry: entry))
                assert digest_of(content) == digest
                contents.add(content)
    return contents


LAST = b"the last file"
# Stored files that hold a header claiming all that follows it, a whole pack, a false entry for a
# later file, and bare markers.
DECOYS = [
    noise(4) + Header("ab" * 32, 1, None, 0, 1 << 20, bytes(4)).to_bytes(),
    packed([encode(b"inside a stored pack")]),
    forge(blocks.raw(b"a lie").head() + b"a lie", digest_of(LAST), 5),
    MARKER * 3,
]
CONTENTS = [*DECOYS, b"", table(300), LAST]
ENTRIES = [*map(uncompressed, DECOYS), *map(encode, CONTENTS[len(DECOYS) :])]
PACK = packed(ENTRIES)
INDEX_SIZE = len(PACK) - sum(map(len, ENTRIES))
OWNERS = [None] * INDEX_SIZE + [c for c, e in zip(CONTENTS, ENTRIES, strict=True) for _ in e]


@settings(deadline=None)
@given(st.lists(st.binary(max_size=200), max_size=20))
def test_a_pack_gives_back_what_was_put_in_it(contents):
    data = packed(map(encode, contents))
    opened = Pack(reader(data), len(data))
    assert [digest for digest, _ in opened] == sorted(set(map(digest_of, contents)))
    assert readable(data) == set(contents)
    assert (opened.index_damaged, opened.damaged(), opened.offsets("ab" * 32)) == (False, [], [])


def test_opening_a_pack_reads_only_its_index():
    ends = []
    Pack(lambda at, length: ends.append(at + length) or PACK[at : at + length], len(PACK))
    assert max(ends) == INDEX_SIZE


@pytest.mark.parametrize("bits", [0x01, 0x80, 0xFF])
def test_a_flipped_byte_is_found_and_costs_only_the_entry_that_it_hit(bits):
    for at, owner in enumerate(OWNERS):
        data = flipped(PACK, at, bits)
        opened = Pack(reader(data), len(data))
        assert readable(data) == set(CONTENTS) - {owner}
        assert {digest for digest, _ in opened} == set(map(digest_of, CONTENTS))
        assert opened.index_damaged == (owner is None)
        assert opened.damaged() == ([] if owner is None else [digest_of(owner)])


@pytest.mark.parametrize("index", [bytes(INDEX_SIZE), flipped(PACK, 20)[:INDEX_SIZE]])
def test_without_the_index_a_flipped_byte_still_hides_no_other_entry(index):
    for at in range(INDEX_SIZE, len(PACK)):
        assert readable(index + flipped(PACK, at)[INDEX_SIZE:]) >= set(CONTENTS) - {OWNERS[at]}


def test_a_pack_that_is_cut_short_keeps_its_whole_entries():
    for at in range(len(PACK)):
        assert readable(PACK[:at]) == set(CONTENTS) - set(OWNERS[at:])


def test_a_scan_finds_a_marker_that_lies_across_two_reads(monkeypatch):
    for size in range(5, 12):
        monkeypatch.setattr(pack, "CHUNK_SIZE", size)
        assert readable(flipped(PACK, 0)) == set(CONTENTS)


@settings(deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(PACK)), st.integers(0, 200), st.binary()), max_size=4))
def test_a_mangled_pack_gives_no_wrong_content_and_no_other_error(splices):
    data = PACK
    for at, length, new in splices:
        data = data[:at] + new + data[at + length :]
    assert readable(data) <= {*CONTENTS, b"inside a stored pack"}
    Pack(reader(data), len(data)).damaged()


def test_entries_that_all_overlap_are_not_all_read():
    header = Header("ab" * 32, 1, None, 0, 1 << 30, bytes(4)).to_bytes()
    data = header * 1000
    with pytest.raises(Undecodable, match="overlap"):
        Pack(reader(data), len(data)).damaged()


@pytest.mark.parametrize("entry", [ENTRIES[0][:-1], ENTRIES[0] + b"x", bytes(HEADER_SIZE)])
def test_only_whole_entries_are_packed(entry):
    with pytest.raises(Undecodable):
        build_pack([entry])


def test_a_forged_index_that_cannot_be_searched_is_refused():
    index = PACK[:12] + PACK[48:84] + PACK[12:48] + PACK[84 : INDEX_SIZE - 4]
    data = index + checksum(index) + PACK[INDEX_SIZE:]
    with pytest.raises(Undecodable, match="out of order"):
        Pack(reader(data), len(data)).damaged()
