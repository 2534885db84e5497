"""Which slot a logged path belongs to."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..model.names import split_name
from ..store.layout import MANIFEST
from ..tools.formats.logged_paths import project_path
from .lines import decode_object, mended

SlotOfPath = Callable[[str], str | None]


def slot_finder(root: str) -> SlotOfPath:
    """Looks paths up in the store and the manifest, which are read at the first question."""

    def stem(logged: str) -> str | None:
        # Every take of a slot has one stem, whatever its number and extension.
        path = project_path(root, logged)
        return path and split_name(path)[0]

    @functools.cache
    def slots() -> dict[str, str]:
        from ..store import history

        listed = {key: slot for slot, file in _manifest_files(root) if (key := stem(file))}
        stored = history.load(root).state.slots.values() if history.exists(root) else ()
        return {**listed, **{slot.stem: slot.name for slot in stored}}

    @functools.lru_cache(maxsize=4096)
    def slot_of(logged: str) -> str | None:
        return slots().get(stem(logged) or "") if slots() else None

    return slot_of


def _manifest_files(root: str) -> Iterator[tuple[str, str]]:
    try:
        with open(f"{root}/{MANIFEST}", "rb") as file:
            manifest = decode_object(mended(file.read()))
    except (FileNotFoundError, ValueError, RecursionError):
        return  # Judging the manifest is the job of `verify`.
    named: list[tuple[Any, Any]] = []
    if isinstance(slots := manifest.get("slots"), dict):
        named += slots.items()
    if isinstance(assets := manifest.get("assets"), list):
        named += ((asset.get("id"), asset) for asset in assets if isinstance(asset, dict))
    for slot, entry in named:
        if isinstance(slot, str) and isinstance(entry, dict):
            files = (entry.get(key) for key in ("current", "path", "file"))
            yield from ((slot, file) for file in files if isinstance(file, str))
