"""The entry point, and the one place where errors become exit codes."""

import gc
import sys
from contextlib import suppress

from cas.model.errors import CasError, Failed, failure, is_out_of_memory, out_of_memory

from .streams import STANDARD_OUTPUT, OutputLost, take_over_standard_streams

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

            sys.exit(run_hook())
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
