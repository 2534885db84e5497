"""Encoding and reading in one call each. It is apart from `holding`, which loads numpy."""

from cas.encoding.encoder import Encoder
from cas.encoding.entry import find_chain, read_chain


def encode(content, base=None, find=None):
    encoder = Encoder(base, find)
    payload = b"".join(encoder.payload([content]))
    return encoder.header.to_bytes() + payload


def read_content(digest, find):
    return read_chain(find_chain(digest, find))
