"""The user's prompts, and which of them came before each retake."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from ..logs import names
from ..logs.catalog import Catalog
from ..logs.reading import stated_slot, text, word
from ..logs.takes import Line

CONSENT = "no-ref-consent"
# Only the last few prompts before a retake are listed, or a long chat would repeat for every slot.
MOST_FEEDBACK = 3
_SLOT_IN_NOTE = re.compile(r"slot=(.+)", re.DOTALL)


class Prompt(Struct, frozen=True):
    time: str | None
    line: int
    stage: str | None
    text: str | None
    slot: str | None


class Retake(Struct, frozen=True):
    slot: str
    version: int
    time: str
    feedback: list[Prompt]
    earlier_feedback: int  # How many more prompts came since the take before.


def prompts(catalog: Catalog) -> Iterator[Prompt]:
    for row in catalog.other_reader.rows(names.PROMPTS):
        get = row.fields.get
        noted = _SLOT_IN_NOTE.fullmatch(text(get("note")) or "")
        slot = stated_slot(row.fields) or (noted[1] if noted else None)
        yield Prompt(row.timestamp, row.line, word(get("stage")), text(get("text")), slot)


def retakes(catalog: Catalog, said: Iterable[Prompt]) -> Iterator[Retake]:
    """A retake's feedback is the prompts since the take before, except those for other slots."""
    about: dict[Line | None, list[Prompt]] = {}
    for prompt in sorted(said, key=_time):
        if prompt.time and prompt.stage != CONSENT:
            line = catalog.line_named(prompt.slot, prompt.time) if prompt.slot else None
            if line or not prompt.slot:
                about.setdefault(line, []).append(prompt)
    for name, line in catalog.slots.items():
        for before, take in pairwise(line.takes):
            count, nearest = 0, list[Prompt]()
            for pool in (about.get(None, []), about.get(line, [])):
                start, end = (bisect_right(pool, t.time, key=_time) for t in (before, take))
                count += max(end - start, 0)
                nearest += pool[max(start, end - MOST_FEEDBACK) : end]
            nearest = sorted(nearest, key=_time)[-MOST_FEEDBACK:]
            yield Retake(name, take.version.version, take.time, nearest, count - len(nearest))


def _time(prompt: Prompt) -> str:
    return prompt.time or ""
