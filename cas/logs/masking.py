"""Keeping credentials out of what is logged on a caller's behalf."""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "[redacted]"
_SECRET_NAME = re.compile(
    r"(key|token|secret|auth(orization)?|sig(nature)?|credentials?|creds|cookie|session|jwt"
    r"|pass(wo?r?d|[_-]?phrase|code)|pwd|(?<![a-z])(pw|psk)"
    r"|(?<!by)(?<!com)(?<!low)(?<!high)(?<!band)pass"
    r"|(passw(or)?d|secret)[_-]\w{1,40}|(_key|token|secret|passw(or)?d|_pass)[_-]?\d{1,4})$",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(
    r"host|user-agent|accept.*|content-.*|.*(request-id|version)|model(_id)?", re.IGNORECASE
)
_TOKEN = re.compile(r"(?=.*\d)\S{12,}")
_SHORTEST_SECRET = 4
_USER = re.compile(r"://[^\s/]*@")
_PARAMETER = re.compile(r"""(?<=[?&#])([\w.%-]+)=([^\s&#'"<>]+)""")
_QUERY = re.compile(r"""(?<=\S)[?#][\w.%~+-][^\s'"<>]*""")
_DATA_URI = re.compile(r"data:[\w/+.;=-]{0,100},")
_LONGEST_DATA_URI = 1024


def secrets_in(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """Of headers or query parameters, the values that are named or shaped like credentials."""
    secrets: set[str] = set()
    for name, value in pairs:
        if _SECRET_NAME.search(name):
            secrets.update(_parts(value.strip()))
        elif not _PLAIN_NAME.fullmatch(name):
            secrets.update(filter(_TOKEN.fullmatch, _parts(value.strip())))
    spellings = (
        (secret, quote(secret, safe=""), quote_plus(secret), unquote(secret))
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET
    )
    return {spelling for group in spellings for spelling in group}


def redacted(value: Any, secrets: Iterable[str] = ()) -> Any:
    """A JSON value without these secrets, credential fields, or credentials in its URLs."""
    if isinstance(value, dict):
        return {
            redacted(name, secrets): MASK if _is_credential(name, item) else redacted(item, secrets)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [redacted(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    if len(value) > _LONGEST_DATA_URI and (head := _DATA_URI.match(value)):
        return f"{head[0]}… ({len(value):,} characters)"
    value = _PARAMETER.sub(_masked_parameter, _USER.sub("://", value))
    for secret in sorted(secrets, key=len, reverse=True):
        value = value.replace(secret, MASK)
    return value


def program_only(command: Sequence[str]) -> list[str]:
    """A command as the journal and reports may hold it: the program's name, and no argument.

    No rule can tell a password from an ordinary word, so arguments are dropped and not masked.
    That includes those in the first word, as in a command that was quoted whole, or `KEY=value`.
    """
    first = os.fsencode("".join(command[:1])).decode(errors="backslashreplace")
    return [os.path.basename(re.split(r"[\s=]", first.strip())[0])]


def without_queries(text: str) -> str:
    """For text from a server or a library, where no part of a query can be known to be safe."""
    return _QUERY.sub("", text)


def _is_credential(name: str, value: object) -> bool:
    # A bare "key" in a body is more often a musical one, or an object's name.
    return isinstance(value, str) and name != "key" and bool(_SECRET_NAME.search(name))


def _masked_parameter(match: re.Match[str]) -> str:
    return f"{match[1]}={MASK}" if secrets_in([(match[1], match[2])]) else match[0]


def _parts(value: str) -> Iterator[str]:
    """The value, and what a server or an error message might quote of it."""
    yield value
    scheme, _, rest = value.partition(" ")
    if rest and scheme.isalpha():
        yield (value := rest.strip())
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(value).decode().partition(":")
            yield password or user
    yield from (part for part in re.split(r'[\s;,=:"]+', value) if _TOKEN.fullmatch(part))
