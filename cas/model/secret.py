"""A secret that is to be redacted: its spellings, finding them in bytes, and overwriting them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from .errors import Rejected
from .free_text import MASK

_FEWEST_CHARACTERS = 8
_MOST_CHARACTERS = 1 << 16
_STAR = MASK.decode()
# JSON writes these as they are, so overwriting them changes no length at any depth of quoting.
_PLAIN = re.compile(r"[ !#-)+-\[\]-~]")
# The plain characters that some writers of JSON escape all the same: PHP, Go and .NET.
_NEEDLESS_ESCAPES = (
    {"/": "\\/"},
    {each: f"\\u{ord(each):04x}" for each in "<>&"},
    {each: f"\\u{ord(each):04X}" for each in "<>&'+`"},
)
_QUOTINGS = 3  # Such as a request's JSON, in a log line, in the journal.


class Secret:
    """It is recognised in every spelling of any of its texts. No message or repr shows it."""

    def __init__(self, *texts: str) -> None:
        spellings: dict[bytes, bytes] = {}
        for text in map(_trimmed, texts):
            if fault := _fault_in(text):
                raise Rejected(fault)
            spellings |= _spellings(text)
        # Longest first, as a spelling may be part of a longer one whose escapes must stay.
        self._masks = dict(sorted(spellings.items(), key=lambda pair: -len(pair[0])))
        alphabet = set(b"".join(spellings))
        self._in_alphabet = bytes(byte in alphabet for byte in range(256))
        self._shortest_run = b"\1" * min(map(len, spellings))

    def is_in(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._masks)

    def is_in_stream(self, chunks: Iterable[bytes | memoryview]) -> bool:
        overlap, data = max(map(len, self._masks)), b""
        for chunk in chunks:
            data = data[-overlap:] + chunk
            # Media has no long run of the spellings' bytes, so one pass rules all of them out.
            if self._shortest_run in data.translate(self._in_alphabet) and self.is_in(data):
                return True
        return False

    def masked(self, data: bytes) -> bytes:
        """Bytes of the same length."""
        for spelling, mask in self._masks.items():
            data = data.replace(spelling, mask)
        return data


def can_be_secret(text: str) -> bool:
    return _fault_in(_trimmed(text)) is None


def _trimmed(text: str) -> str:
    return text.removeprefix("\ufeff").strip().replace("\r\n", "\n")


def _fault_in(text: str) -> str | None:
    if len(text) > _MOST_CHARACTERS:
        return f"a secret has at most {_MOST_CHARACTERS:,} characters"
    if len(_PLAIN.findall(text)) < _FEWEST_CHARACTERS:
        return (
            f"a secret needs at least {_FEWEST_CHARACTERS} ASCII letters, digits or signs; "
            "a shorter one would match other text by chance"
        )
    return None


def _spellings(text: str) -> dict[bytes, bytes]:
    """Each encoding of the text, bare and as JSON quotes it, with the bytes that overwrite it."""
    encodings = {each for lines in {text, text.replace("\n", "\r\n")} for each in _encodings(lines)}
    latest = {each: _PLAIN.sub(_STAR, each) for each in encodings}
    found = dict(latest)
    for depth in range(_QUOTINGS):
        styles = ({},) if depth else ({}, *_NEEDLESS_ESCAPES)
        quoted = (_quoted(*pair, escapes) for pair in latest.items() for escapes in styles)
        latest = {each: mask for pairs in quoted for each, mask in pairs if each not in found}
        found |= latest
    return {_bytes(spelling): _bytes(mask) for spelling, mask in found.items()}


def _encodings(text: str) -> Iterator[str]:
    data = _bytes(text)
    for each in (text, *_in_base64(data)):
        yield each
        yield from _in_urls(_bytes(each))
    for order in ("le", "be"):
        # Without the zero at either end, both byte orders spell ASCII alike.
        wide = text.encode(f"utf-16-{order}", "replace").strip(b"\0")
        yield wide.decode(errors="surrogateescape")


def _in_base64(data: bytes) -> Iterator[str]:
    """The letters that the secret alone decides, at each of its three places in a group."""
    for before in range(3):
        start, end = (8 * before + 5) // 6, 8 * (before + len(data)) // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(before) + data).decode()[start:end]
    # The `base64` command ends a line after every 76 letters.
    yield "\n".join(re.findall(".{1,76}", base64.b64encode(data).decode()[: 8 * len(data) // 6]))


def _in_urls(data: bytes) -> Iterator[str]:
    """As Python writes a path, a value and a form, and as JavaScript writes a value."""
    for each in (quote(data), quote(data, ""), quote_plus(data), quote(data, "!'()*")):
        yield each
        yield re.sub("%..", lambda escape: escape[0].lower(), each)


def _quoted(spelling: str, mask: str, escapes: dict[str, str]) -> Iterator[tuple[str, str]]:
    """An escape is never overwritten, since the text around it would then change its length."""
    if not escapes.keys().isdisjoint(spelling):
        mask = "".join(c if c in escapes else m for c, m in zip(spelling, mask, strict=True))
    table = str.maketrans(escapes)
    for is_ascii in (False, True):
        one, other = (json.dumps(each, ensure_ascii=is_ascii)[1:-1] for each in (spelling, mask))
        yield one.translate(table), other.translate(table)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
