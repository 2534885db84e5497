"""Using every core for many small files, where threads would only fight over the GIL."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, NoReturn, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# A smaller share does not pay for its fork.
SMALLEST_SHARE = 256
_MOST_PROCESSES = 8
# Each page that a fork touches is copied, so a long list is done by one set of forks after another.
ROUND = 16_384


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def shared_out(
    work: Callable[[_Item], _Result], items: Sequence[_Item]
) -> Iterator[Iterator[_Result]]:
    """Gives the results in order. Forks start on later shares at once, and ours waits to be asked.

    A fork's changes to memory are lost, so `work` must return all that it learns. A share whose
    fork fails is done again here, which also raises its error in the usual way.
    """
    first, *later = [items[at : at + ROUND] for at in range(0, len(items), ROUND)] or [items]

    def all_rounds(started: Iterator[_Result]) -> Iterator[_Result]:
        yield from started
        for batch in later:
            cleanup.close()
            yield from _round(work, batch, cleanup)

    with ExitStack() as cleanup:
        yield all_rounds(_round(work, first, cleanup))


@contextmanager
def meanwhile(work: Callable[[], _Result]) -> Iterator[Callable[[], _Result]]:
    """Starts one piece of work in a fork, and gives a way to wait for its result.

    As with a share, the work is done here if its fork fails or cannot be made.
    """
    with ExitStack() as cleanup:
        may_fork = cores() > 1 and _is_only_thread()
        pipe = _start(lambda _: work(), [None], cleanup) if may_fork else None
        yield lambda: (_received(pipe) or [work()])[0]


def map_shares(
    work: Callable[[Sequence[_Item]], _Result], items: Sequence[_Item], smallest: int
) -> list[_Result]:
    """The results of `work` on each core's share of the items, as a whole and in order."""
    ours, *others = _shares(items, smallest)
    with ExitStack() as cleanup:
        started = [cleanup.enter_context(meanwhile(partial(work, share))) for share in others]
        return [work(ours), *(wait() for wait in started)]


def _shares(items: Sequence[_Item], smallest: int) -> list[Sequence[_Item]]:
    count = min(cores(), _MOST_PROCESSES, len(items) // smallest)
    if count < 2 or not _is_only_thread():
        return [items]
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def _round(
    work: Callable[[_Item], _Result], items: Sequence[_Item], cleanup: ExitStack
) -> Iterator[_Result]:
    ours, *others = _shares(items, SMALLEST_SHARE)
    pipes = [_start(work, share, cleanup) for share in others]

    def results() -> Iterator[_Result]:
        yield from map(work, ours)
        for share, pipe in zip(others, pipes, strict=True):
            yield from _received(pipe) or map(work, share)

    return results()


def _is_only_thread() -> bool:
    """A fork would inherit the locks that another thread holds, even one of a C library."""
    with suppress(OSError):
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    return False


def _start(
    work: Callable[[_Item], object], share: Sequence[_Item], cleanup: ExitStack
) -> BinaryIO | None:
    parent = os.getpid()
    # The fork keeps them blocked, so that none of the caller's handlers runs twice.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        reading, writing = os.pipe()
        pipe = cleanup.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as out:
            if not (pid := os.fork()):
                _serve(work, share, parent, pipe, out)
            cleanup.callback(_end, pid)
        return pipe
    except OSError:
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(
    work: Callable[[_Item], object],
    share: Sequence[_Item],
    parent: int,
    pipe: BinaryIO,
    out: BinaryIO,
) -> NoReturn:
    try:
        gc.disable()  # The parent's garbage may have finalizers that remove files.
        pipe.close()
        import pickle

        # An orphan stops at once: it may have inherited the store's lock.
        pickle.dump([work(item) for item in share if os.getppid() == parent], out)
        out.close()
    finally:
        os._exit(0)


def _received(pipe: BinaryIO | None) -> "list[_Result] | None":
    import pickle

    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe) if pipe else None
    return None


def _end(pid: int) -> None:
    # Where SIGCHLD is ignored, a fork that has ended is gone already.
    with suppress(ChildProcessError, ProcessLookupError):
        if not os.waitpid(pid, os.WNOHANG)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
