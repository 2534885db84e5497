"""Running transfers side by side. They wait on the network, so cores do not limit their number."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..store.files import Tick
from ..store.handle import Progress
from ..store.workers import Crew

Work = Callable[[Tick], None]
Transfer = tuple[Work, int]
AT_ONCE = 4


def run_all(
    transfers: Sequence[Transfer], progress: Progress | None = None, at_once: int | None = None
) -> None:
    """Each is (work, size in bytes). The first failure stops the rest, and is raised."""
    crew = Crew[Work](lambda work, tick: work(tick), sum(size for _, size in transfers), progress)
    crew.run(transfers, at_once or AT_ONCE, may_hang=True)


def ticked(chunks: Iterable[bytes], tick: Tick) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        tick(len(chunk))
