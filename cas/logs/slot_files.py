"""Which slot a logged path belongs to."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..model.logged_paths import project_path
from ..store.layout import MANIFEST
from .lines import decode_object, mended

SlotOfPath = Callable[[str], str | None]


def slot_finder(root: str) -> SlotOfPath:
    """Looks paths up in the manifest, which is read at the first question and needs no store."""

    def stem(logged: str) -> str | None:
        # Every take of a slot has one stem, whatever its number and extension.
        path = project_path(root, logged)
        return path and re.sub(r"(\.v\d+)?(\.[^./]*)?$", "", path, count=1)

    @functools.cache
    def slots() -> dict[str | None, str]:
        return {key: slot for slot, file in _manifest_files(root) if (key := stem(file))}

    @functools.lru_cache(maxsize=4096)
    def slot_of(logged: str) -> str | None:
        return slots().get(stem(logged)) if slots() else None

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
