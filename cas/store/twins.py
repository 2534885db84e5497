"""Hashing two files that should be equal: every byte of both is read, and one hash serves both.

Comparing takes a sixth of the time of hashing.
"""

import os
from collections.abc import Generator
from contextlib import closing

from blake3 import blake3

from . import workers
from .files import CHUNK_BYTES, Tick, open_to_read


def hash_if_equal(first: str, second: str, size: int, tick: Tick) -> str | None:
    """None if they differ, and also after a short read. The caller then reads each by itself."""
    one = open_to_read(first)
    try:
        other = open_to_read(second)
        try:
            if size < CHUNK_BYTES:
                data = os.read(one, size + 1)
                is_equal = len(data) >= size and data == os.read(other, size + 1)
                return blake3(data).hexdigest() if is_equal else None
            chunks = _equal_chunks(one, other)
            return _hash(
                workers.ahead(chunks) if size >= workers.SHARED_FROM_BYTES else chunks, tick
            )
        finally:
            os.close(other)
    finally:
        os.close(one)


def _equal_chunks(one: int, other: int) -> Generator[bytes, None, None]:
    """Gives empty chunks at the end of the files, and stops where they differ."""
    while (chunk := os.read(one, CHUNK_BYTES)) == os.read(other, CHUNK_BYTES):
        yield chunk


def _hash(equal_chunks: Generator[bytes, None, None], tick: Tick) -> str | None:
    hasher = blake3()
    with closing(equal_chunks):
        for chunk in equal_chunks:
            if not chunk:
                return hasher.hexdigest()
            hasher.update(chunk)
            tick(2 * len(chunk))
    return None
