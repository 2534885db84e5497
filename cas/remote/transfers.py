"""Running transfers side by side. They wait on the network, so cores do not limit their number."""

import threading
from collections.abc import Callable, Sequence

from ..store.files import Tick
from ..store.handle import Progress

Transfer = tuple[Callable[[Tick], None], int]
AT_ONCE = 4


class _Stopped(Exception):
    """Another transfer failed."""


def run_all(
    transfers: Sequence[Transfer], progress: Progress | None = None, at_once: int | None = None
) -> None:
    """Each is (work, size in bytes). The first failure stops the rest, and is raised."""
    total, done = sum(size for _, size in transfers), 0
    waiting = iter(sorted(transfers, key=lambda transfer: -transfer[1]))
    errors: list[BaseException] = []

    def tick(count: int) -> None:
        nonlocal done
        if errors:
            raise _Stopped
        done += count
        if progress:
            progress(done, total)

    def drain() -> None:
        try:
            for work, _ in waiting:
                tick(0)
                work(tick)
        except BaseException as error:
            errors.append(error)

    # Daemons, so that Ctrl-C need not wait for a server that hangs.
    count = min(at_once or AT_ONCE, len(transfers))
    threads = [threading.Thread(target=drain, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]
