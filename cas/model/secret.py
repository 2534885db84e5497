"""A secret that is to be redacted: finding it in bytes, and overwriting it."""

import json
import re
from collections.abc import Iterable

from .errors import Rejected
from .free_text import MASK

_FEWEST_CHARACTERS = 8
_MOST_CHARACTERS = 1 << 16
# JSON writes these as they are, so overwriting them changes no length at any depth of quoting.
_PLAIN = re.compile(r"[ !#-)+-\[\]-~]")
_QUOTINGS = 3  # Such as a request's JSON, in a log line, in the journal.


class Secret:
    """It is recognised as it is, and as JSON quotes it. No message or repr shows it."""

    def __init__(self, text: str) -> None:
        text = text.removeprefix("\ufeff").strip().replace("\r\n", "\n")
        if len(text) > _MOST_CHARACTERS:
            raise Rejected(f"a secret has at most {_MOST_CHARACTERS:,} characters")
        hidden, count = _PLAIN.subn(MASK.decode(), text)
        if count < _FEWEST_CHARACTERS:
            raise Rejected(
                f"a secret needs at least {_FEWEST_CHARACTERS} ASCII letters, digits or signs; "
                "a shorter one would match other text by chance"
            )
        forms = {text: hidden, text.replace("\n", "\r\n"): hidden.replace("\n", "\r\n")}
        for _ in range(_QUOTINGS):
            forms |= {
                json.dumps(form, ensure_ascii=a)[1:-1]: json.dumps(mask, ensure_ascii=a)[1:-1]
                for form, mask in forms.items()
                for a in (False, True)
            }
        self._forms = {form.encode(): mask.encode() for form, mask in forms.items()}

    def is_in(self, data: bytes) -> bool:
        return any(form in data for form in self._forms)

    def is_in_stream(self, chunks: Iterable[bytes | memoryview]) -> bool:
        overlap, data = max(map(len, self._forms)), b""
        for chunk in chunks:
            data = data[-overlap:] + chunk
            if self.is_in(data):
                return True
        return False

    def masked(self, data: bytes) -> bytes:
        """Bytes of the same length."""
        for form, mask in self._forms.items():
            data = data.replace(form, mask)
        return data
