"""Where stored bytes may be found, and reading them against their hash."""

from collections.abc import Iterable, Iterator

from blake3 import blake3

from ..model.refs import holders
from ..model.state import Slot, State
from . import files
from .layout import object_path, vault_path


class Mismatch(Exception):
    """This copy is damaged, and another may serve."""


def homes(state: State, digest: str) -> Iterator[str]:
    """The vault first: nothing links to it, so nothing writes to it while we read."""
    yield from (vault_path(digest), object_path(digest))
    for series, take in holders(state, digest):
        if path := series.file_of(take) if isinstance(series, Slot) else series.name:
            yield path


def checked(
    chunks: Iterable[bytes | memoryview], digest: str, tick: files.Tick | None = None
) -> Iterator[bytes | memoryview]:
    """Raises Mismatch in place of ending, so that no reader takes wrong bytes for whole."""
    hasher = blake3()
    try:
        for chunk in chunks:
            hasher.update(chunk)
            yield chunk
            if tick:
                tick(len(chunk))
    except OSError as error:
        if not files.is_damage(error):
            raise
    if hasher.hexdigest() != digest:
        raise Mismatch
