"""Long text in other tools' manifest keys, such as a whole picture in a `data:` URL.

The state holds each such text once, and a short stand-in wherever it occurs. The journal has the
text in the first event that needs it, and the stand-in from then on.
"""

from collections.abc import Callable, Container, Mapping, MutableMapping
from typing import Any

from blake3 import blake3

_LONG = 4096
_PREFIX = "ralph-cas:text:"
_MAX_DEPTH = 101  # A manifest that is nested more deeply is not read.


def shortened(value: Any, known: Container[str]) -> Any:
    """With a stand-in for each long text that is `known` already."""

    def short(text: str) -> str:
        return key if (key := stand_in(text)) in known else text

    return _with_strings(value, short)


def remembered(value: Any, texts: MutableMapping[str, str]) -> Any:
    """With a stand-in for each long text, which is added to `texts`."""

    def short(text: str) -> str:
        if (key := stand_in(text)) != text:
            texts[key] = text
        return key

    return _with_strings(value, short)


def in_full(value: Any, texts: Mapping[str, str]) -> Any:
    return _with_strings(value, lambda t: texts.get(t, t) if t.startswith(_PREFIX) else t)


def stand_in(text: str) -> str:
    return _PREFIX + blake3(text.encode()).hexdigest() if len(text) > _LONG else text


def _with_strings(value: Any, change: Callable[[str], str], depth: int = _MAX_DEPTH) -> Any:
    if isinstance(value, str):
        return change(value)
    if depth and isinstance(value, dict):
        return {key: _with_strings(each, change, depth - 1) for key, each in value.items()}
    if depth and isinstance(value, list):
        return [_with_strings(each, change, depth - 1) for each in value]
    return value
