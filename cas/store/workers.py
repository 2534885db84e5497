"""Spreading file work over the cores. Hashing and file I/O release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from .files import Tick
from .handle import Progress

_Item = TypeVar("_Item")
# Below this size, handing the GIL between threads costs more than the file does.
_THREADED_FROM_BYTES = 128 << 10


class _Stopped(Exception):
    """Another worker failed."""


def for_each(
    work: Callable[[_Item, Tick], None],
    jobs: Sequence[tuple[_Item, int]],
    progress: Progress | None = None,
) -> None:
    """Run `work` on each (item, size in bytes). It may tick off bytes as it goes."""
    total, done = sum(size for _, size in jobs), 0
    errors: list[BaseException] = []

    def tick(count: int) -> None:
        nonlocal done
        if errors:
            raise _Stopped
        done += count
        if progress:
            progress(done, total)

    def drain(queue: Iterator[tuple[_Item, int]]) -> None:
        try:
            for item, _ in queue:
                work(item, tick)
        except BaseException as error:
            errors.append(error)

    large = sorted((j for j in jobs if j[1] >= _THREADED_FROM_BYTES), key=lambda job: -job[1])
    shared = iter(large)
    helpers = min(os.cpu_count() or 1, 16, len(large)) - 1
    threads = [threading.Thread(target=drain, args=(shared,)) for _ in range(helpers)]
    try:
        for thread in threads:
            thread.start()
        for item, size in jobs:
            if size < _THREADED_FROM_BYTES:
                work(item, _ignore)
                tick(size)
        drain(shared)
        for thread in threads:
            thread.join()
    except BaseException as error:
        errors.append(error)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    if errors:
        raise errors[0]


def _ignore(count: int) -> None:
    pass
