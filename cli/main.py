"""The entry point, and the one place where errors become exit codes."""

import gc
import os
import sys

from cas.model.errors import CasError, failure


def main() -> None:
    # Records hold no cycles, and looking for some every 700 objects slows bulk work.
    gc.set_threshold(200_000)
    try:
        _run()
    finally:
        gc.freeze()  # Spares the collection at exit.


def _run() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
        # Ahead of typer, which is slow to load and exits 2, and so blocks a call, on wrong usage.
        from .hook import run_hook

        sys.exit(run_hook())
    try:
        from .app import build_app

        try:
            build_app("".join(sys.argv[1:2]))(prog_name="ralph-cas")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again while exiting.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except CasError as error:
        _fail(error)
    except OSError as error:
        _fail(failure(error))


def _fail(error: CasError) -> None:
    from cas.model.text import printable

    # Each further line of an error is a note, so that a newline in a name cannot forge one.
    for line in (f"ralph-cas: {error}", *getattr(error, "__notes__", ())):
        sys.stderr.write(printable(line) + "\n")
    sys.exit(error.exit_code)
