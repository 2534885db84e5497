"""Reading the records that come after a damaged one, where the journal's chain is broken.

A record is still intact if its hash follows from the hash that the line before it states.
"""

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence

from msgspec import Struct

from .chain import body_of, hash_of, next_hash

_RECORD_START = re.compile(rb'\{"hash":"[0-9a-f]{64}","body":')
# A stated hash that is this near to the true one was itself hit. Chance gives 4 of the 64 digits.
_DIGITS_THAT_PROVE = 48


class Intact(Struct, frozen=True):
    previous: str
    head: str
    body: bytes


def stranded_records(copies: Sequence[bytes], head: str) -> Iterator[Intact | bytes]:
    """In order, each intact record and the text of each lost one, from the ends of both journals.

    `head` is the hash of the last record before those ends.
    """
    read = [list(_pieces(copy, head)) for copy in copies]
    intact = [[each for each in pieces if isinstance(each, Intact)] for pieces in read]
    following = {each.previous: each for records in intact for each in records}
    best = read[max(range(len(read)), key=lambda at: (len(intact[at]), len(read[at])))]
    given: set[str] = set()
    spare = 0  # Records from the other copy, each of which stands in for a damaged line.
    for piece in best:
        if isinstance(piece, Intact):
            spare = 0
            if piece.head not in given:
                yield piece
            head = piece.head
            continue
        while (record := following.get(head)) and record.head not in given:
            given.add(head := record.head)
            spare += 1
            yield record
        if spare:
            spare -= 1
        else:
            yield piece


def borrow(copies: Sequence[bytes], other: bytes) -> tuple[bytes, list[bytes]]:
    """Sound records from another journal's end, up to the last one that a copy names by its hash.

    Returns them, and what follows them in each copy.
    """
    ends, end = {}, 0
    for line in io.BytesIO(other):
        ends[hash_of(line)] = end = end + len(line)
    split = [list(io.BytesIO(copy)) for copy in copies]
    known = [[ends.get(hash_of(line), 0) for line in lines] for lines in split]
    reached = max((max(each, default=0) for each in known), default=0)
    if not reached:
        return b"", list(copies)
    pairs = zip(split, known, strict=True)
    rests = [lines[each.index(reached) + 1 :] for lines, each in pairs if reached in each]
    return other[:reached], [b"".join(rest) for rest in rests]


def _pieces(data: bytes, head: str) -> Iterator[Intact | bytes]:
    lines = deque(io.BytesIO(data))
    while lines:
        line = lines.popleft()
        stated, body = hash_of(line), body_of(line)
        true = next_hash(head, body)
        if sum(map(str.__eq__, stated, true)) >= _DIGITS_THAT_PROVE:
            yield Intact(head, true, body)
            head = true
        elif glued := _RECORD_START.search(line, 1):  # The newline between two was overwritten.
            lines.extendleft((line[glued.start() :], line[: glued.start()]))
        else:
            yield line
            head = stated
