"""A command that keeps our terminal and process group, and gets the signals that are sent to us."""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_PASSED_ON = _FROM_TERMINAL | {
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGCONT,
}
_HELD = _PASSED_ON | {signal.SIGCHLD}
# Python ignores these, and a command would inherit that.
_RESET = (signal.SIGPIPE, signal.SIGXFSZ)
_POLL_S = 0.05
SIGNALLED = 128


@contextmanager
def holding_signals() -> Iterator[set[int]]:
    """Queue signals for `wait`, in threads started meanwhile too. Yields the mask from before."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
    try:
        yield set(before)
    finally:
        while pending := signal.sigpending() & (_HELD - before):
            signal.sigwait(pending)  # They were meant for the command, which has ended.
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start(command: Sequence[str], mask: set[int]) -> int:
    return os.posix_spawnp(command[0], [*command], os.environ, setsigmask=mask, setsigdef=_RESET)


def wait(pid: int) -> int:
    """The exit code as a shell gives it: 128 + N for death by signal N."""
    while True:
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else SIGNALLED - code
        if changed and is_in_foreground():
            os.kill(os.getpid(), signal.SIGSTOP)  # The shell takes the terminal back only then.
        number, went_to_group = _next_signal()
        with suppress(ProcessLookupError, PermissionError):
            # One Ctrl-C must not become two, nor miss a command that left the group.
            if number in _PASSED_ON and not (went_to_group and os.getpgid(pid) == os.getpgrp()):
                os.kill(pid, number)


def is_in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _next_signal() -> tuple[int, bool]:
    """Its number, or 0 for none, and whether the terminal sent it to our whole group."""
    if sys.platform == "linux":
        if (info := signal.sigtimedwait(_HELD, _POLL_S)) is None:
            return 0, False
        return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code > 0
    # Elsewhere the sender is not known.
    if not (pending := signal.sigpending() & _HELD):
        time.sleep(_POLL_S)
        return 0, False
    number = signal.sigwait(pending)
    return number, number in _FROM_TERMINAL and is_in_foreground()
