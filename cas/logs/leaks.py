"""Finding the keys in lines that other tools wrote, which ralph-cas may not mask.

`verify` notes them and `push` refuses to send them. A false alarm stops a backup, so this is
stricter than the masker: only an issuer's prefix or a known value counts, and never a field's name.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from ..model.records import Event, ForeignKeys, Redacted, Rescued, Sealed
from ..model.state import State
from ..reconcile.redaction import combined, with_masked_copy
from ..store import files
from ..store.layout import MANIFEST
from ..store.vault import Vault
from .masking import ISSUED_KEY, known_secrets

# A log that is full of keys must not bury the other findings.
MOST_LEAKS = 1000
_LONGEST_PART_BYTES = 8 << 20
_OVERLAP_BYTES = 1 << 16

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_URL = re.compile(r"""https?://[^\s"'<>]+""")
_URL_VALUE = re.compile(r"(?<=[?&#])([\w.%-]+)=([^&#]+)|(?<=[/:@])([^/:@]+)@")
# A signed URL gives access to one file for a while, and these parameters are part of its signature.
_SIGNING = re.compile(r"(?i)x-(?:amz|goog|oss|tos)-.*|.*accesskeyid|sig(?:nature)?|policy")
# Base64 that is long enough holds the prefix of some key by chance.
_INLINE_FILE = re.compile(r"(?<![\w+/-])[\w+/-]{1024,}")
_PLACEHOLDER = re.compile(r"(?i:x{8}|example|your[_-])|^-----(?!(?s:.*)[A-Za-z0-9+/]{40})")
# What follows a file's name, and what follows the public key id in the scope of an AWS signature.
_NO_KEY_BEFORE = re.compile(r"\.[a-z][a-z0-9]{1,3}\b|/\d{8}/")


class Leak(msgspec.Struct, frozen=True):
    path: str
    line: int | None  # None in the manifest.
    detail: str  # It never quotes more of the key than its prefix.

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''} {self.detail}"


def leaks(
    root: str,
    state: State,
    events: Iterable[Event],
    earlier: Iterable[Event] = (),
    *,
    unsealed: Iterable[str] = (),
) -> list[Leak]:
    """The keys that these events put into history, and those at the end of the `unsealed` logs.

    The `earlier` events are read only if a key is found, to count the lines before it.
    """
    search = _Search(root)
    events = [e for e in events if isinstance(e, Sealed | Redacted | Rescued | ForeignKeys)]
    # A redaction replaces long seals with masked copies, which may still hold another key.
    copies = combined(each for each in events if isinstance(each, Redacted)).seals
    events = [with_masked_copy(each, copies) for each in events]
    seals = [each for each in events if isinstance(each, Sealed)]
    hits = {each: keys for each in seals if (keys := search.lines(search.sealed(each)))}
    in_history = _numbered(search, chain(earlier, events), hits) if hits else ()
    found: dict[tuple[str, int | None, str], Leak] = {}

    def add(path: str, line: int | None, key: str, remark: str = "") -> None:
        found.setdefault((path, line, key), Leak(path, line, search.describe(key) + remark))

    for path, line, key in in_history:
        is_there = (line, key) in search.working_file(path)
        add(path, line, key, "" if is_there else "; it has left the file, but not the history")
    for path in unsealed:
        for line, key in search.working_file(path):
            add(path, line, key)
    # A copy of a log, and the manifest, mostly repeat a key that has been named by now.
    named = {key for _, _, key in found}
    for path, place, key in _in_copies(search, state, events):
        if key not in named:
            named.add(key)
            add(path, place, key, "; that is in a copy of it which history keeps")
    return list(found.values())[:MOST_LEAKS]


class _Search:
    def __init__(self, root: str) -> None:
        self._root = root
        self._vault = Vault.of(root)
        self._secrets = known_secrets(root)
        self._working: dict[str, dict[tuple[int, str], None]] = {}

    def sealed(self, seal: Sealed) -> files.Chunks:
        return self.stored(seal.blake3) if seal.text is None else [seal.text.encode()]

    def stored(self, digest: str) -> files.Chunks:
        """Content that is purged or lost cannot be pushed either, so it counts as empty."""
        return self._vault.sound_chunks(digest) or ()

    def working_file(self, path: str) -> dict[tuple[int, str], None]:
        if path not in self._working:
            location = f"{self._root}/{path}"
            try:
                is_file = files.is_file(files.status_of(location))
                found = self.lines(files.file_chunks(location)) if is_file else []
            except PermissionError:  # `verify` has a finding of its own for this.
                found = []
            self._working[path] = dict.fromkeys(found)
        return self._working[path]

    def lines(self, chunks: files.Chunks) -> list[tuple[int, str]]:
        """Each key, with the number of its line. Clean text is passed over a block at a time."""
        found: list[tuple[int, str]] = []
        before = 0
        for block in _blocks(chunks):
            if self._may_hold_key(_unescaped(b"".join(block))):
                for number, line in enumerate(block, before + 1):
                    found += ((number, key) for key in self._keys(_unescaped(line)))
            if len(found) >= MOST_LEAKS:
                break
            before += sum(line.endswith(b"\n") for line in block)
        return found

    def describe(self, key: str) -> str:
        if key in self._secrets:
            return "holds a credential from a private file or the environment"
        return "holds a private key" if key[0] == "-" else f"holds a key ({key[:4]}…)"

    def _may_hold_key(self, text: str) -> bool:
        return any(map(text.__contains__, self._secrets)) or bool(ISSUED_KEY.search(text))

    def _keys(self, text: str) -> list[str]:
        if not self._may_hold_key(text):
            return []
        text = _INLINE_FILE.sub(" ", _URL.sub(self._keys_of_url, text))
        keys = [
            match[0]
            for match in ISSUED_KEY.finditer(text)
            if not (_PLACEHOLDER.search(match[0]) or _NO_KEY_BEFORE.match(text, match.end()))
        ]
        return keys or sorted(filter(text.__contains__, self._secrets), key=len)[-1:]

    def _keys_of_url(self, url: re.Match[str]) -> str:
        """A URL's path and signature look random, so only a whole value can be an issued key."""
        kept, rest = [], url[0]
        for name, value, user in _URL_VALUE.findall(url[0]):
            if _SIGNING.fullmatch(name) or value.startswith("eyJ"):
                rest = rest.replace(value, "")
            elif issued := ISSUED_KEY.match(value or user):
                kept.append(issued[0])
        return " ".join(("", *kept, *filter(rest.__contains__, self._secrets), ""))


def _numbered(
    search: _Search, events: Iterable[Event], hits: dict[Sealed, list[tuple[int, str]]]
) -> Iterator[tuple[str, int, str]]:
    """Each hit with the number that its line had in the log when it was sealed."""
    # By log and offset, how many lines lie before that offset. Every seal starts where one ended.
    counts = {seal.path: {0: 0} for seal in hits}
    for each in events:
        if isinstance(each, Sealed) and (lines_before := counts.get(each.path)):
            before = lines_before.get(each.offset, 0)
            own = sum(bytes(chunk).count(b"\n") for chunk in search.sealed(each))
            lines_before[each.offset + each.length] = before + own
            yield from ((each.path, before + line, key) for line, key in hits.get(each, ()))


def _in_copies(
    search: _Search, state: State, events: list[Event]
) -> Iterator[tuple[str, int | None, str]]:
    """The keys in rescued copies of logs, and in what other tools wrote into the manifest."""
    for each in events:
        if isinstance(each, Rescued) and (each.path in state.summary.logs or each.path == MANIFEST):
            yield from ((each.path, *hit) for hit in search.lines(search.stored(each.blake3)))
        elif isinstance(each, ForeignKeys):
            yield from ((MANIFEST, None, k) for _, k in search.lines([msgspec.json.encode(each)]))


def _blocks(chunks: files.Chunks) -> Iterator[list[bytes]]:
    """Lists of lines. A huge line comes in parts that overlap, each the last of its list."""
    begun = b""
    for chunk in chunks:
        *ended, begun = (begun + chunk).split(b"\n")
        block = [line + b"\n" for line in ended]
        if len(begun) > _LONGEST_PART_BYTES:
            block.append(begun)
            begun = begun[-_OVERLAP_BYTES:]
        yield block
    if begun:
        yield [begun]


def _unescaped(data: bytes) -> str:
    """JSON's escapes are undone without parsing, since a torn line or plain text can leak too."""

    def plain(escape: re.Match[str]) -> str:
        if escape[1]:
            return chr(int(escape[1], 16))
        return " " if escape[2] in "bfnrt" else escape[2]

    # Without its zero bytes, a key in UTF-16 reads as it does in UTF-8.
    return _ESCAPE.sub(plain, data.replace(b"\0", b"").decode(errors="replace"))
