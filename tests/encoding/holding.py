"""A stand-in for the vault, and content of each kind that the encoder tells apart."""

import random

import numpy
from blake3 import blake3

from cas.encoding.blocks import BLOCK_SIZE, Kind, _read_block
from cas.encoding.encoder import Encoder
from cas.encoding.entry import HEADER_SIZE, Entry, Header, checksum
from cas.encoding.streams import reader

from .whole import read_content


def digest_of(content):
    return blake3(content).hexdigest()


class Holding:
    def __init__(self, block_size=BLOCK_SIZE):
        self.block_size = block_size
        self.entries = {}
        self.raw = {}

    def find(self, digest):
        return [self.raw[digest]] if digest in self.raw else Entry(reader(self.entries[digest]))

    def add(self, content, base=None, chunk_size=70_001):
        encoder = Encoder(base and base.digest, self.find, self.block_size)
        chunks = (content[at : at + chunk_size] for at in range(0, len(content), chunk_size))
        payload = b"".join(encoder.payload(chunks))
        self.entries[encoder.header.digest] = encoder.header.to_bytes() + payload
        return encoder.header

    def add_raw(self, content):
        self.raw[digest_of(content)] = content
        return Header(digest_of(content), len(content), None, 0, len(content), b"")

    def read(self, header):
        return b"".join(read_content(header.digest, self.find))

    def kinds(self, header):
        entry, offset, kinds = self.entries[header.digest], HEADER_SIZE, set()
        while offset < len(entry):
            block, offset = _read_block(reader(entry), offset, len(entry))
            kinds.add(block.kind)
        return kinds


def forge(payload, digest, size, base=None):
    """An entry whose checksums are right, whatever it holds."""
    header = Header(digest, size, base, int(bool(base)), len(payload), checksum(payload))
    return header.to_bytes() + payload


def flipped(data, at, bits=0xFF):
    return data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def table(size, seed=0):
    rng = random.Random(seed)
    rows = (f"{rng.getrandbits(40)},item,{rng.random():.6f},paid\n" for _ in range(size // 20 + 1))
    return "".join(rows).encode()[:size]


def weights(size, dtype="f4", step=0, seed=0):
    """An array of numbers, each of which is a little further from where it began at each step."""
    rng = numpy.random.default_rng(seed)
    count = size // numpy.dtype(dtype).itemsize
    values = rng.normal(size=count) * 30 + rng.normal(size=count) * step * 0.01
    return values.astype(dtype).tobytes()


def one_of_each_kind(block_size=2048):
    """A holding, and versions of a file whose entries have blocks of every kind between them."""
    holding, versions, header = Holding(block_size), {}, None
    for step in range(3):
        text = table(2 * block_size).replace(b"paid", b"open", step)
        content = weights(2 * block_size, step=step) + text + noise(block_size, step)
        header = holding.add(content, header)
        versions[header] = content
    assert set().union(*map(holding.kinds, versions)) == set(Kind)
    return holding, versions
