"""The entry point. It sets up the standard streams, and turns errors into exit codes."""

from __future__ import annotations

import errno
import gc
import io
import os
import sys
from contextlib import suppress

from cas.model.errors import CasError, Failed, failure, is_out_of_memory, out_of_memory
from cas.store.streams import hold_standard_descriptors, wait_for

TYPE_CHECKING = False  # The hook loads this module, and importing typing would slow it.
if TYPE_CHECKING:
    from typing import TextIO

    from _typeshed import ReadableBuffer, WriteableBuffer


class OutputLost(OSError):
    """Standard output failed. It has no error number, since typer turns EPIPE into exit code 1."""


class _Standard(io.RawIOBase):
    """A standard stream that never loses a byte without knowing it.

    Python's own streams drop the rest of a short write when they are unbuffered, fail on a
    non-blocking descriptor, and are None when closed.
    """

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


_INTERRUPTED = 130
_READER_LEFT = 141  # What a shell reports for a program that a closed pipe killed.


def main() -> None:
    # Records hold no cycles, and looking for some every 700 objects slows bulk work.
    gc.set_threshold(200_000)
    take_over_standard_streams()
    try:
        if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
            # Ahead of typer, which is slow to load. It also exits 2 on wrong usage, which would
            # block the agent's call.
            from .hook import run_hook

            # All that it writes is flushed, and the agent need not wait for Python to tidy up.
            os._exit(run_hook(is_for_all_projects="--user" in sys.argv))
        code = _run()
        if STANDARD_OUTPUT.error:
            lost = _report_lost_output(STANDARD_OUTPUT.error)
            code = code or lost
        sys.exit(code)
    finally:
        gc.freeze()  # Spares the collection at exit.


def _run() -> int | str | None:
    """The command's own exit code, whatever became of its output."""
    try:
        try:
            from .app import build_app

            build_app("".join(sys.argv[1:2]))(prog_name="ralph-cas")
        finally:
            with suppress(OSError):  # The stream remembers it.
                sys.stdout.flush()
    except SystemExit as stop:
        return stop.code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (CasError, OSError) as error:
        cause = error.__cause__ if isinstance(error, Failed) else error
        if not isinstance(cause, OutputLost):
            return _report(failure(error) if isinstance(error, OSError) else error)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return _report(out_of_memory())
    return 0


def _report_lost_output(error: OSError) -> int:
    from .options import has_recorded

    message = f"{error.filename}: {error.strerror}, so the output is incomplete"
    if recorded := has_recorded():
        message += ". Any change that the command made is recorded, so do not repeat it."
    reader_left = isinstance(error, BrokenPipeError)
    if recorded or not reader_left:  # A reader may leave once it has enough, as `head` does.
        _report(Failed(message))
    return _READER_LEFT if reader_left else Failed.exit_code


def _report(error: CasError) -> int:
    from cas.model.text import printable

    # Each further line of an error is a note, so that a newline in a name cannot forge one.
    for line in (f"ralph-cas: {error}", *getattr(error, "__notes__", ())):
        sys.stderr.write(printable(line) + "\n")
    return error.exit_code
