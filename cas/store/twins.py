"""Hashing two files that should be equal: every byte of both is read, and one hash serves both."""

import os

from blake3 import blake3

from .files import CHUNK_BYTES, Tick, open_to_read


def hash_if_equal(first: str, second: str, size: int, tick: Tick, *, alone: bool) -> str | None:
    """None if they differ. `alone` says that no other work is waiting for the cores."""
    one = open_to_read(first)
    try:
        other = open_to_read(second)
        try:
            if size < CHUNK_BYTES:
                data = os.read(one, size + 1)
                return blake3(data).hexdigest() if data == os.read(other, size + 1) else None
            return _in_step(one, other, tick, alone)
        finally:
            os.close(other)
    finally:
        os.close(one)


def _in_step(one: int, other: int, tick: Tick, alone: bool) -> str | None:
    hasher = blake3(max_threads=blake3.AUTO if alone else 1)
    # bytearrays compare by memcmp, and memoryviews byte by byte.
    ours, theirs = bytearray(CHUNK_BYTES), bytearray(CHUNK_BYTES)
    view = memoryview(ours)
    while True:
        count = os.readv(one, [ours])
        # After a short read, the rest of each buffer is what was found equal before.
        if count != os.readv(other, [theirs]) or ours != theirs:
            return None
        if not count:
            return hasher.hexdigest()
        hasher.update(view[:count])
        tick(2 * count)
