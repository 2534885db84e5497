"""The free text of a journal record, which the chain hashes only through a digest.

A record with free text ends in `"free":"<edges> <digest> <check>"`. The edges say where each piece
of text starts and ends, the digest is that of the text as it was written, and the check follows
the text as it is now. A redaction overwrites bytes in place and renews the check, so the record
keeps its hash and its length, and every offset into the journal stays true.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import msgspec
from blake3 import blake3

from . import records

MASK = b"*"
_KEY = b',"free":"'
_ENDING = re.compile(rb',"free":"((?:[0-9]{1,12} [0-9]{1,12} )+)([0-9a-f]{32}) ([0-9a-f]{8})"\}')
_CHECK_DIGITS = 8
_FROM_CHECK = -_CHECK_DIGITS - len('"}')


class FreeText(NamedTuple):
    edges: list[int]
    pieces: list[bytes]  # Each is one JSON value.
    rest: bytes  # All else in the body but the check. This is what the chain hashes.
    written: bytes  # The digest of the pieces before any redaction.
    check: bytes

    @property
    def digest(self) -> bytes:
        return _digest(self.pieces)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return pairs(self.edges)

    def is_sound(self) -> bool:
        """Whether the text is as it was written, or as a redaction left it."""
        digest = self.digest
        is_redacted = not self.written.startswith(self.check)
        return digest.startswith(self.check) and (is_redacted or digest == self.written)


def set_apart(body: bytes, events: Iterable[records.Event]) -> bytes:
    """The encoded commit with its free text marked. One that has none is unchanged."""
    edges, pieces, end = [], [], 0
    for event in events:
        for key, value in _values(event):
            if value:
                label, piece = b'"%b":' % key, msgspec.json.encode(value)
                start = body.index(label + piece, end) + len(label)
                edges += [start, end := start + len(piece)]
                pieces.append(piece)
    if not pieces:
        return body
    places, digest = " ".join(map(str, edges)).encode(), _digest(pieces)
    return b'%b%b%b %b %b"}' % (body[:-1], _KEY, places, digest, digest[:_CHECK_DIGITS])


def read(body: bytes | memoryview) -> FreeText | None:
    if body[-2:] != b'"}':
        return None
    body = bytes(body)
    ending = _ENDING.fullmatch(body, max(body.rfind(_KEY), 0))
    if ending is None:
        return None
    edges = list(map(int, ending[1].split()))
    if edges != sorted(edges) or edges[-1] > ending.start():
        return None
    parts = [body[start:end] for start, end in pairwise([0, *edges, _FROM_CHECK])]
    return FreeText(edges, parts[1::2], b"".join(parts[::2]), ending[2], ending[3])


def is_redacted(body: bytes) -> bool:
    """A quick look at the check alone, for a record that is known to be sound."""
    return body.endswith(b'"}') and not body[-43:].startswith(body[_FROM_CHECK:-2])


def masked(body: bytes, runs: Iterable[tuple[int, int]]) -> bytes:
    """The body with these ranges overwritten. Any that is not within free text is passed over."""
    if (free := read(body)) is None:
        return body
    changed, spans = bytearray(body), free.spans
    for start, end in runs:
        if any(first <= start < end <= last for first, last in spans):
            changed[start:end] = MASK * (end - start)
    digest = _digest(bytes(changed[start:end]) for start, end in spans)
    changed[_FROM_CHECK:-2] = digest[:_CHECK_DIGITS]
    return bytes(changed)


def pairs(edges: list[int]) -> list[tuple[int, int]]:
    return list(zip(edges[::2], edges[1::2], strict=False))


def _digest(pieces: Iterable[bytes]) -> bytes:
    return blake3(b"".join(pieces)).hexdigest(16).encode()


def _values(event: records.Event) -> Iterator[tuple[bytes, object]]:
    """In the order in which they are encoded."""
    match event:
        case records.Added(take=take) | records.FileChanged(take=take):
            yield from ((b"note", take.note), (b"meta", take.meta))
        case records.Sealed():
            yield b"text", event.text
        case records.Accepted():
            yield b"reason", event.reason
        case records.ForeignKeys():
            yield from ((b"top", event.top), (b"slots", event.slots))
        case records.Noted():
            yield b"data", event.data
