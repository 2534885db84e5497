"""Hashing two files that should be equal: every byte of both is read, and one hash serves both."""

import os
import threading
from collections.abc import Generator
from contextlib import closing
from itertools import cycle
from queue import SimpleQueue

from blake3 import blake3

from .files import CHUNK_BYTES, Tick, open_to_read
from .forks import cores

_AHEAD = 3  # Chunks in hand, with the one that is being hashed.
# A smaller file is done before more threads have paid for their start.
ALONE_FROM_BYTES = 32 << 20

_Chunks = Generator[memoryview, None, None]


def hash_if_equal(first: str, second: str, size: int, tick: Tick, *, alone: bool) -> str | None:
    """None if they differ. `alone` says that no other work is waiting for the cores."""
    one = open_to_read(first)
    try:
        other = open_to_read(second)
        try:
            if size < CHUNK_BYTES:
                data = os.read(one, size + 1)
                # After a short read, the caller reads each file by itself.
                is_equal = len(data) >= size and data == os.read(other, size + 1)
                return blake3(data).hexdigest() if is_equal else None
            return _in_step(one, other, tick, alone and size >= ALONE_FROM_BYTES)
        finally:
            os.close(other)
    finally:
        os.close(one)


def _in_step(one: int, other: int, tick: Tick, alone: bool) -> str | None:
    # Not AUTO, whose shared pool of threads would hang in a process that is forked later.
    hasher = blake3(max_threads=cores() if alone else 1)
    chunks = _equal_chunks(one, other, buffers=_AHEAD if alone else 1)
    with closing(_read_ahead(chunks) if alone else chunks) as equal:
        for chunk in equal:
            if not chunk:
                return hasher.hexdigest()
            hasher.update(chunk)
            tick(2 * len(chunk))
    return None


def _equal_chunks(one: int, other: int, buffers: int) -> _Chunks:
    """Ends with an empty chunk, unless the files differ."""
    theirs = memoryview(bytearray(CHUNK_BYTES))
    for ours in cycle([bytearray(CHUNK_BYTES) for _ in range(buffers)]):
        count = os.readv(one, [ours])
        # startswith is a memcmp, where memoryviews compare byte by byte.
        if count != os.readv(other, [theirs]) or not ours.startswith(theirs[:count]):
            return
        yield memoryview(ours)[:count]


def _read_ahead(chunks: _Chunks) -> _Chunks:
    """Else the hash's threads would rest during every read."""
    wanted: SimpleQueue[bool] = SimpleQueue()
    ready: SimpleQueue[memoryview | Exception | None] = SimpleQueue()

    def read() -> None:
        try:
            while wanted.get():
                ready.put(next(chunks, None))
        except Exception as error:
            ready.put(error)

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        for _ in range(_AHEAD):
            wanted.put(True)
        while (chunk := ready.get()) is not None:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk
            wanted.put(True)
    finally:
        wanted.put(False)
        reader.join()
