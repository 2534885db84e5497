"""Spreading work over threads. Hashing, file I/O and the network release the GIL."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from . import forks
from .files import Tick
from .handle import Progress

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Below this size, handing the GIL between threads costs more than the file does.
_THREADED_FROM_BYTES = 128 << 10
# A smaller file is done before several threads for it have paid for their start.
SHARED_FROM_BYTES = 32 << 20
_AHEAD = 3  # Chunks in hand, with the one that the caller is working on.


class _Stopped(Exception):
    """Another worker failed."""


class Crew(Generic[_Item]):
    """Threads that share a list of (item, size in bytes). The first failure stops them all."""

    def __init__(
        self, work: Callable[[_Item, Tick], None], total: int, progress: Progress | None
    ) -> None:
        self._work = work
        self._total = total
        self._progress = progress
        self._done = 0
        self._errors: list[BaseException] = []

    def tick(self, count: int) -> None:
        if self._errors:
            raise _Stopped
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)

    def run(
        self,
        jobs: Iterable[tuple[_Item, int]],
        count: int,
        meanwhile: Callable[[], None] = lambda: None,
        *,
        may_hang: bool = False,
    ) -> None:
        """With `may_hang`, Ctrl-C does not wait for the threads."""
        waiting = sorted(jobs, key=lambda job: job[1])

        def drain() -> None:
            try:
                for item, _ in shared:
                    self.tick(0)
                    self._work(item, self.tick)
            except BaseException as error:
                self._errors.append(error)

        shared = reversed(waiting)  # Largest first, so that no thread is left alone with one.
        threads = [threading.Thread(target=drain, daemon=may_hang) for _ in waiting[:count]]
        if len(threads) == 1 and not may_hang:
            threads = []
        try:
            for thread in threads:
                thread.start()
            meanwhile()
            if not threads:
                drain()
            for thread in threads:
                thread.join()
        except BaseException as error:
            self._errors.append(error)
            for thread in () if may_hang else filter(threading.Thread.is_alive, threads):
                thread.join()
        if self._errors:
            raise self._errors[0]


def map_files(
    work: Callable[[_Item, Tick], _Result],
    jobs: Sequence[tuple[_Item, int]],
    progress: Progress | None = None,
) -> list[_Result]:
    """The results of `work` on each (file, size in bytes), in order, from all cores.

    `work` ticks off bytes as it goes. It may run in another process, so it changes no object.
    """
    results: dict[int, _Result] = {}

    def do_large_file(at: int, tick: Tick) -> None:
        results[at] = work(jobs[at][0], tick)

    def do_small_files() -> None:
        for at, result in zip(small, small_results, strict=True):
            results[at] = result
            crew.tick(jobs[at][1])

    small = [at for at, (_, size) in enumerate(jobs) if size < _THREADED_FROM_BYTES]
    large = ((at, size) for at, (_, size) in enumerate(jobs) if size >= _THREADED_FROM_BYTES)
    crew = Crew(do_large_file, sum(size for _, size in jobs), progress)
    with forks.shared_out(lambda at: work(jobs[at][0], _ignore), small) as small_results:
        crew.run(large, min(forks.cores(), 16), do_small_files)
    return [results[at] for at in range(len(jobs))]


def _ignore(count: int) -> None:
    pass


def ahead(chunks: Iterator[_Item]) -> Generator[_Item, None, None]:
    """The same chunks, made by another thread while the caller works on earlier ones.

    The caller must close the result, which ends that thread.
    """
    from queue import SimpleQueue

    wanted: SimpleQueue[bool] = SimpleQueue()
    ready: SimpleQueue[_Item | BaseException | None] = SimpleQueue()

    def make() -> None:
        try:
            while wanted.get():
                ready.put(next(chunks, None))
        except BaseException as error:
            ready.put(error)

    (maker := threading.Thread(target=make, daemon=True)).start()
    try:
        for _ in range(_AHEAD):
            wanted.put(True)
        while (chunk := ready.get()) is not None:
            if isinstance(chunk, BaseException):
                raise chunk
            yield chunk
            wanted.put(True)
    finally:
        wanted.put(False)
        maker.join()
