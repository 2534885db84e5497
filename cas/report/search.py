"""Finding versions by the words in their prompts, notes, meta, tags and names."""

import re
import unicodedata
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ..logs import names
from ..logs.catalog import Catalog
from ..logs.masking import known_secrets, masked, masked_entry, without_inline_files
from ..logs.reading import text as text_of
from ..model.errors import Rejected
from ..model.refs import all_series, label
from ..model.state import Series, Slot
from ..store import history
from ..store.handle import Store

_CONTEXT = 40  # Characters on each side of what was found.


class Match(Struct, frozen=True):
    ref: str | None  # A slot, a file or a version. None for an entry that belongs to no version.
    field: str  # name, tag, note, meta or prompt
    text: str  # The words that were found, with a few of those around them.
    log: str | None = None
    line: int | None = None


def search(store: Store, words: str) -> list[Match]:
    """What the store recorded comes first, by name, and then each log in the order of its lines."""
    if not words.split():
        raise Rejected("give some text to find")
    pattern = re.compile(r"\s+".join(map(re.escape, _composed(words).split())), re.IGNORECASE)
    state = history.read_state(store)
    catalog = Catalog(store, state)
    everything = sorted(all_series(state), key=lambda series: series.name)
    texts = (*(each for series in everything for each in _recorded(series)), *_logged(catalog))
    catalog.finish()
    secrets = known_secrets(store.root)
    return [
        replace(each, text=_excerpt(each, pattern, secrets))
        for each in texts
        if pattern.search(_composed(each.text))
    ]


def _recorded(series: Series) -> Iterator[Match]:
    yield Match(series.name, "name", series.path if isinstance(series, Slot) else series.name)
    if isinstance(series, Slot) and series.name not in series.path:
        yield Match(series.name, "name", series.name)
    for tag, number in series.tags.items():
        yield Match(f"{series.name}@v{number}", "tag", tag)
    for take in series.versions:
        # A restored version's note is the store's own, and its meta repeats the original's.
        if (take.note or take.meta) and not take.purged and take.origin != "restored":
            ref = label(series, take)
            if take.note:
                yield Match(ref, "note", take.note)
            for key, value in masked(without_inline_files(take.meta or {}), wary=True).items():
                yield Match(ref, "meta", f"{key}={value}")


def _logged(catalog: Catalog) -> Iterator[Match]:
    for mention in (*catalog.calls, *catalog.assets, *catalog.evals):
        entry, take = mention.entry, catalog.take_of.get(mention)
        ref = take.ref if take and not take.version.purged else None
        others = (value for name, value in mention.settings.items() if "prompt" in name.lower())
        prompts = [("prompt", prompt) for prompt in (entry.prompt, *others)]
        for field, value in (*prompts, ("note", entry.note)):
            if text := text_of(value):
                text = masked(text, mention.secrets) if mention.secrets else text
                yield Match(ref, field, text, entry.log, entry.line)
    for row in catalog.other_reader.rows(names.PROMPTS):
        fields = masked_entry(row.fields)
        for field, name in (("prompt", "text"), ("note", "note")):
            if text := text_of(fields.get(name)):
                yield Match(None, field, text, row.log, row.line)


def _excerpt(match: Match, pattern: re.Pattern[str], secrets: set[str]) -> str:
    """Masking comes before cutting, since the masker would not know a key that was cut in two."""
    if match.field == "name":
        return match.text
    text = " ".join(_composed(masked(match.text, secrets, wary=True)).split())
    start, end = found.span() if (found := pattern.search(text)) else (0, _CONTEXT)
    start, end = max(start - _CONTEXT, 0), end + _CONTEXT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
