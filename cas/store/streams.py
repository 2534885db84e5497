"""Streams that are not ours, which may take or give only part of the bytes, or none for now."""

from __future__ import annotations

import errno
import io
import os
import time
from collections.abc import Iterator

TYPE_CHECKING = False  # The hook loads this module, and importing typing would slow it.
if TYPE_CHECKING:
    from typing import IO

_RETRY_S = 0.01


def hold_standard_descriptors() -> None:
    """Keep our files from getting the number of a closed standard stream, and with it its output.

    The null device is opened the wrong way round, so using the stream fails as it did before.
    A program that we start does not inherit it.
    """
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(number)
        except OSError:
            if (opened := os.open(os.devnull, mode)) > 2:  # Another thread got there first.
                os.close(opened)


def write_all(out: IO[bytes], data: bytes) -> None:
    """Write every byte or raise, waiting for a non-blocking stream that is full."""
    while data:
        try:
            count: int | None = out.write(data)
        except BlockingIOError as error:
            count = getattr(error, "characters_written", 0)
            wait_for(out, to_write=True)
        else:
            if count == 0:
                raise OSError(errno.EIO, "the stream takes no more bytes")
        if count is not None:
            data = data[count:]
        elif isinstance(out, io.RawIOBase):
            wait_for(out, to_write=True)
        else:
            return  # A simple writer, which takes everything and returns nothing.


def flush(out: IO[bytes]) -> None:
    """Empty the stream's buffer, if it has one, so that a failure to write is seen now."""
    while hasattr(out, "flush"):
        try:
            out.flush()
            return
        except BlockingIOError:
            wait_for(out, to_write=True)


def read_chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Everything up to the stream's end, waiting for a non-blocking one that has nothing yet."""
    while True:
        try:
            chunk: bytes | None = stream.read(size)
        except BlockingIOError:
            chunk = None
        if chunk is None:
            wait_for(stream, to_write=False)
        elif chunk:
            yield chunk
        else:
            return


def wait_for(stream: IO[bytes] | io.IOBase, *, to_write: bool) -> None:
    """Return when a non-blocking stream is worth another try."""
    import selectors

    with selectors.DefaultSelector() as selector:
        try:
            selector.register(stream, selectors.EVENT_WRITE if to_write else selectors.EVENT_READ)
        except (OSError, ValueError):  # It has no descriptor that can be watched.
            time.sleep(_RETRY_S)
        else:
            selector.select()
