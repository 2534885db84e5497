"""The standard streams, made so that no command loses a byte without knowing it.

Python's own drop the rest of a short write when they are unbuffered, fail on a non-blocking
descriptor, and are None when closed. These take their place for the whole process.
"""

from __future__ import annotations

import errno
import io
import os
import sys

from cas.store.streams import hold_standard_descriptors, wait_for

TYPE_CHECKING = False  # The hook loads this module, and importing typing would slow it.
if TYPE_CHECKING:
    from typing import TextIO

    from _typeshed import ReadableBuffer, WriteableBuffer


class OutputLost(OSError):
    """Standard output failed. It has no error number, since typer turns EPIPE into exit code 1."""


class _Standard(io.RawIOBase):
    def __init__(self, number: int, name: str) -> None:
        self._number = number
        self.name = name
        self.error: OSError | None = None  # Of the first write that failed.

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def readable(self) -> bool:
        return self._number == 0

    def writable(self) -> bool:
        return self._number != 0

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        while True:
            try:
                return os.readv(self._number, [buffer])
            except BlockingIOError:
                wait_for(self, to_write=False)
            except OSError as error:
                raise self._named(error) from None

    def write(self, data: ReadableBuffer, /) -> int:
        """The buffer above finishes a short write. After a failure, all output is dropped."""
        while self.error is None:
            try:
                return os.write(self._number, data)
            except BlockingIOError:
                wait_for(self, to_write=True)
            except OSError as error:
                self.error = self._named(error)
                if self is STANDARD_OUTPUT:  # A warning that is lost must not stop the work.
                    raise OutputLost(str(error)) from None
        return memoryview(data).nbytes

    def _named(self, error: OSError) -> OSError:
        cause = "it is closed" if error.errno == errno.EBADF else error.strerror
        return OSError(error.errno, cause, self.name)


STANDARD_OUTPUT = _Standard(1, "standard output")


def take_over_standard_streams() -> None:
    """A stream that a calling program has replaced is left as it is."""
    hold_standard_descriptors()
    if sys.stdin is sys.__stdin__:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Standard(0, "standard input")), "utf-8")
    if sys.stdout is sys.__stdout__:
        sys.stdout = _text_writer(STANDARD_OUTPUT, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _text_writer(_Standard(2, "standard error"), sys.stderr)


def _text_writer(raw: _Standard, original: TextIO | None) -> TextIO:
    is_prompt = any(getattr(original, name, True) for name in ("line_buffering", "write_through"))
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(
        io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=is_prompt
    )
