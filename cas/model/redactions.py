"""Recorded redactions: applying them to any copy of a journal, and checking a journal by them.

A `redact` event says which bytes of which records are overwritten. So whoever still has the old
records can bring them in line without being told the secret.
"""

import io
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from . import free_text
from .chain import body_of, decode_body, decode_records, hash_of, with_body
from .errors import Damaged
from .records import Masked, Purged, Redacted

_SIGN = b'{"type":"redact"'


def recorded_in(*journals: bytes) -> list[Redacted]:
    """Those of each journal in turn. It decodes only their lines, and passes over damaged ones."""
    found: list[Redacted] = []
    for journal in journals:
        end = 0
        while (at := journal.find(_SIGN, end)) >= 0 and (end := journal.find(b"\n", at) + 1):
            line = journal[journal.rfind(b"\n", 0, at) + 1 : end]
            with suppress(Damaged, UnicodeDecodeError):
                events = decode_body(hash_of(line), body_of(line)).events
                found += (event for event in events if isinstance(event, Redacted))
    return found


def applied(journal: bytes, redactions: Iterable[Redacted]) -> bytes:
    """The journal with these redactions carried out. Doing so again changes nothing."""
    runs: dict[str, list[tuple[int, int]]] = {}
    for redaction in redactions:
        for head, mask in redaction.records.items():
            runs.setdefault(head, []).extend(free_text.pairs(mask.edges))
    if not runs:
        return journal
    return b"".join(
        with_body(line, free_text.masked(body_of(line), runs[head]))
        if (head := hash_of(line)) in runs
        else line
        for line in io.BytesIO(journal)
    )


def vouched(journal: bytes, edges: dict[str, list[int]]) -> dict[str, Masked]:
    """For an event's `records`: each of these that the redacted journal has, with its digest."""
    return {
        head: Masked(edges[head], free.digest.decode())
        for line in io.BytesIO(journal)
        if (head := hash_of(line)) in edges and (free := free_text.read(body_of(line)))
    }


def fault_in(journal: bytes, known: Iterable[Redacted] = ()) -> str | None:
    """How the free text of a journal with a sound chain departs from its redactions, if it does.

    The records of `known` redactions, which the journal lacks, are left for the caller to compare.
    """
    own = recorded_in(journal)
    masks = {head: mask for each in own for head, mask in each.records.items()}
    spared = {head for each in known if each not in own for head in each.records}
    for line in io.BytesIO(journal):
        head, body = hash_of(line), body_of(line)
        is_changed = head in masks or free_text.is_redacted(body)
        if is_changed and head not in spared and not _is_as_left(body, masks.get(head)):
            return f"the text of record {head[:12]} is not as any recorded redaction left it"
    return None


def are_as_left(journal: bytes, lost: list[Redacted]) -> bool:
    """Whether each record that these name is as one of them, or one of the journal's, left it."""
    candidates = [*lost, *recorded_in(journal)]
    heads = {head for each in lost for head in each.records}
    return all(
        any(_is_as_left(body_of(line), each.records.get(head)) for each in candidates)
        for line in io.BytesIO(journal)
        if (head := hash_of(line)) in heads
    )


def _is_as_left(body: bytes, mask: Masked | None) -> bool:
    """A redaction that overwrote nothing explains no change."""
    if mask is None or (free := free_text.read(body)) is None:
        return False
    runs = [body[start:end] for start, end in free_text.pairs(mask.edges)]
    has_stars = {bytes(set(run)) for run in runs} == {free_text.MASK}
    return has_stars and free.digest.decode() == mask.digest and are_values(free.pieces)


def are_values(pieces: list[bytes]) -> bool:
    """Text that is more or less than one JSON value could change the record around it."""
    try:
        for piece in pieces:
            msgspec.json.decode(piece)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True


def purged_around_last(journal: bytes) -> tuple[set[str], set[str]]:
    """The content that was purged or erased up to the last redaction, and that purged since."""
    before: set[str] = set()
    since: set[str] = set()
    for _, commit in decode_records(journal):
        since.update(d for e in commit.events if isinstance(e, Purged) for d in e.freed)
        if redactions := [event for event in commit.events if isinstance(event, Redacted)]:
            before.update(since, *(each.erased for each in redactions))
            since = set()
    return before, since
