"""Spreading work over threads. Hashing, file I/O and the network release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from .files import Tick
from .handle import Progress

_Item = TypeVar("_Item")
# Below this size, handing the GIL between threads costs more than the file does.
_THREADED_FROM_BYTES = 128 << 10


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


def for_each(
    work: Callable[[_Item, Tick], None],
    jobs: Sequence[tuple[_Item, int]],
    progress: Progress | None = None,
) -> None:
    """Run `work` on each (file, size in bytes), on all cores. It ticks off bytes as it goes."""
    crew = Crew(work, sum(size for _, size in jobs), progress)

    def do_small_files() -> None:
        for item, size in jobs:
            if size < _THREADED_FROM_BYTES:
                work(item, _ignore)
                crew.tick(size)

    large = (job for job in jobs if job[1] >= _THREADED_FROM_BYTES)
    crew.run(large, min(os.cpu_count() or 1, 16), do_small_files)


def _ignore(count: int) -> None:
    pass
