"""The two hash chains: over the journal's records, and over a log's lines."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from blake3 import blake3

from . import free_text
from .errors import Damaged
from .records import Commit

_OPENING, _MIDDLE, _CLOSING = b'{"hash":"', b'","body":', b"}\n"
HASH_END = len(_OPENING) + 64
_BODY_START = HASH_END + len(_MIDDLE)
_decode = msgspec.json.Decoder(Commit).decode


def encode_record(head: str, commit: Commit, *, redactable: bool = False) -> tuple[str, bytes]:
    """The new head and the line for a commit that follows `head`."""
    body = msgspec.json.encode(commit)
    if redactable:
        body = free_text.set_apart(body, commit.events)
    new_head = next_hash(head, body)
    return new_head, b"".join((_OPENING, new_head.encode(), _MIDDLE, body, _CLOSING))


def next_hash(head: str, body: bytes | memoryview) -> str:
    """The hash of the record that follows `head`.

    Sound free text counts only by its digest. Damaged text is hashed too, so the hash is wrong.
    """
    if (free := free_text.read(body)) and free.is_sound():
        body = free.rest
    return blake3(head.encode()).update(body).hexdigest()


def hash_of(line: bytes) -> str:
    """The hash that a line states, which is not checked."""
    return line[len(_OPENING) : HASH_END].decode(errors="replace")


def holds_record(journal: bytes, head: str) -> bool:
    """Whether a line states this hash. A torn one, which may well start with it, does not count."""
    start = journal.find(_OPENING + head.encode() + _MIDDLE)
    return start >= 0 and journal.find(b"\n", start) >= 0


def body_of(line: bytes) -> bytes:
    return line[_BODY_START : -len(_CLOSING)]


def with_body(line: bytes, body: bytes) -> bytes:
    return line[:_BODY_START] + body + _CLOSING


def decode_body(head: str, body: bytes | memoryview) -> Commit:
    try:
        return _decode(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Damaged(f"the journal's record {head[:12]} cannot be read: {error}") from None


def record_at(data: bytes, offset: int, head: str) -> tuple[str, int] | None:
    """The hash and the end of the line at `offset`, if it is a record that follows `head`."""
    end = data.find(b"\n", offset) + 1
    if end < offset + _BODY_START or not data.startswith(_CLOSING, end - len(_CLOSING)):
        return None
    body = memoryview(data)[offset + _BODY_START : end - len(_CLOSING)]
    new_head = next_hash(head, body)
    opening = _OPENING + new_head.encode() + _MIDDLE
    return (new_head, end) if data.startswith(opening, offset) else None


def valid_prefix(data: bytes, head: str = "") -> tuple[str, int]:
    """The last hash and the length of the records at the start of `data` that follow `head`."""
    offset = 0
    while found := record_at(data, offset, head):
        head, offset = found
    return head, offset


def decode_records(data: bytes) -> Iterator[tuple[str, Commit]]:
    """Each (hash, commit) of lines whose chain has been checked."""
    offset, view = 0, memoryview(data)
    while end := data.find(b"\n", offset) + 1:
        head = data[offset + len(_OPENING) : offset + HASH_END].decode()
        yield head, decode_body(head, view[offset + _BODY_START : end - len(_CLOSING)])
        offset = end


def common_length(one: bytes, other: bytes) -> int:
    """How many bytes of whole records two journals share."""
    if one.startswith(other) or other.startswith(one):
        return min(len(one), len(other))
    offset = 0
    while (end := one.find(b"\n", offset) + 1) and one[offset:end] == other[offset:end]:
        offset = end
    return offset


def format_of(journal: bytes) -> int:
    """The format in the first line, or 0. It is not decoded, as a newer one may not allow that."""
    match = re.search(rb'"format": ?([0-9]{1,9})', journal[:4096].partition(b"\n")[0])
    return int(match[1]) if match else 0


def chain_lines(chain: str, lines: Iterable[bytes]) -> str:
    """Extend a log's chain. Unlike one hash of the file, it grows without reading old lines."""
    link = bytes.fromhex(chain)
    for line in lines:
        link = blake3(link + line).digest()
    return link.hex()
