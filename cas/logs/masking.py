"""The one masker, which keeps credentials out of every entry and report that ralph-cas writes.

It has two strengths. By default it masks only what is surely a credential, because a log entry
keeps no other copy of the user's words. Where it is `wary`, it also masks what merely may be one:
that suits a report, which loses nothing, and a call that is logged on a program's behalf.
Text is never masked just for looking random, so hashes, ids and file names stay readable.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import msgspec

from ..model.regex import lazy_regex
from ..reconcile.secrets import secret_entries
from ..store.private import PrivateHistory

T = TypeVar("T")
MASK = "[redacted]"
# Another tool's entry may nest deeper than Python can follow, so what lies below is masked whole.
_MOST_LEVELS = 200

# Names that a credential may have, such as `voice_key` or `session`.
_SUSPECT_NAME = lazy_regex(
    r"(key|token|secret|auth(orization)?|sig(nature)?|credentials?|creds|cookie|session|jwt"
    r"|pass(wo?r?d|[_-]?phrase|code)|pwd|(?<![a-z])(pw|psk)"
    r"|(?<!by)(?<!com)(?<!low)(?<!high)(?<!band)pass"
    r"|(passw(or)?d|secret)[_-]\w{1,40}|(_key|token|secret|passw(or)?d|_pass)[_-]?\d{1,4})$",
    re.IGNORECASE,
)
# Names that only a credential has.
_SURE_NAME = (
    r"(?i:(?:api|access|secret|private|subscription)[_-]?key|secret|passw(?:or)?d|passphrase"
    r"|(?:(?<![\w-])|--|api|access|auth|refresh|session)[_-]?token|authorization)"
    r"|[A-Z]_(?:KEY|TOKEN|PASS|PWD|PAT)"
)
_ENDS_IN_SURE_NAME = lazy_regex(rf"(?:{_SURE_NAME})$")
_PLAIN_HEADER = lazy_regex(
    r"host|user-agent|accept.*|content-.*|.*(request-id|version)|model(_id)?", re.IGNORECASE
)
# The fields by which a result names a slot, a file or content. Commands need them as they are.
_IDENTIFIERS = frozenset({"ref", "refs", "slot", "path", "file", "blake3", "output", "now", "log"})

_TOKEN = lazy_regex(r"(?=.*\d)\S{12,}")
_FILE_NAME = lazy_regex(r".*\.[a-z][a-z0-9]{1,3}")
_WORD = lazy_regex(r"[A-Z]?[a-z]{1,15}(?:-[a-z]{1,15})*[.:]*|\d{1,5}\.?")
_SHORTEST_SECRET = 4
_SHORTEST_KNOWN_VALUE = 8

_USER = lazy_regex(r"://[^\s/]*@")
_PARAMETER = lazy_regex(r"""(?<=[?&#])([\w.%-]+)=([^\s&#'"<>]+)""")
_QUERY = lazy_regex(r"""(?<=\S)[?#][\w.%~+-][^\s'"<>]*""")
_BEARER = lazy_regex(r"\b[Bb]earer +([\w.~+/=:-]{6,})")
_AFTER_BEARER_IN_PROSE = ("tokens", "token.", "token:", "authentication", "scheme", "realm=")
# NAME=VALUE, NAME: VALUE and --NAME VALUE, in a shell command, a header or quoted JSON.
_ASSIGNMENT = lazy_regex(
    rf"""(?:{_SURE_NAME})(?P<sign>\\?["']? ?[=:] ?| )(?P<scheme>(?i:bearer|basic|key|token) )?"""
    r"""(?P<quote>\\?["'])?(?P<value>(?(quote)[^"'\\\n]{1,2000}|[^\s"'\\,;&|)}<>]+))"""
)
ISSUED_KEY = lazy_regex(
    r"\b(?:(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|r8_|gsk_|ya29\.|sk-(?:ant|proj|or)-)[\w-]{16,}"
    # File names start in these ways too, but have no such long run of letters and digits.
    r"|(?:sk[_-]|rk_|hf_|xai-|pypi-)[\w-]{0,40}?[A-Za-z0-9]{16}[\w-]*"
    r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{30,}|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,45}-----|\Z)"
)
# Every rule here needs one of these hints in the lower-case text. The plain start of a hint is
# tried first, which is quick. Its pattern then rules out prose, as in "keyframe" or "first pass".
_NAME_HINTS = {
    **dict.fromkeys(("key", "token", "secret", "cookie", "session", "jwt", "psk", "_pat"), ""),
    "pass": "(?:wo?r?d|phrase|code)?",
    "pw": "d?",
    "auth": "(?:orization)?",
    "sig": "(?:nature)?",
    "cred": "(?:s|entials?)",
}
_ANY_NAME_HINT = lazy_regex("|".join(_NAME_HINTS))
_KEY_HINTS = (
    *("@", "bearer", "glpat-", "xox", "r8_", "ya29", "sk-", "sk_", "rk_", "hf_", "xai-", "pypi-"),
    *("akia", "asia", "aiza", "eyj"),
)
_HINTS = {
    **{start: f"{start}{rest}(?![a-z]| [^=:])" for start, rest in _NAME_HINTS.items()},
    **{start: start for start in _KEY_HINTS},
    "gh": "gh[pousr]_",
    "--": r"--\S",  # Only an option has a bare space between its name and its value.
}
_NEEDS_ESCAPE = lazy_regex(r'["\\\x00-\x1f]')
_DATA_URI = lazy_regex(r"data:[\w/+.;=-]{0,100},")
_INLINE_FILE = lazy_regex(rf"(?:{_DATA_URI.pattern})?[A-Za-z0-9+/]{{1024,}}=*")
_LONGEST_DATA_URI = 1024

_TEMPLATE_FILE = lazy_regex(r"(?i)\.(?:example|sample|template|dist)\b[^/]*$")
_LONGEST_SETTINGS = 1 << 20
# A name and its value in a shell script, or in INI, TOML, YAML or JSON.
_SETTING = lazy_regex(
    r"""(?:^|(?<=[{,:]))[ \t]*(?:export +)?"?([\w.-]+)"? *[=:] *"""
    r"""(?="(?:Bearer )?(.{0,4096}?)"|'(.{0,4096}?)'|([^\s{[]\S{0,4096}))""",
    re.MULTILINE,
)


def masked(value: T, secrets: Iterable[str] = (), *, wary: bool = False) -> T:
    """A copy of text, a JSON value or a result, without credentials and without these secrets."""
    longest_first = sorted(secrets, key=len, reverse=True)

    def walk(item: Any, depth: int) -> Any:
        if isinstance(item, str):
            return _masked_text(item, longest_first, wary)
        if depth > _MOST_LEVELS:
            return MASK
        if isinstance(item, list):
            return [walk(each, depth + 1) for each in item]
        if isinstance(item, dict):
            return {
                walk(name, 0): MASK if _is_credential(name, each, wary) else walk(each, depth + 1)
                for name, each in item.items()
            }
        if isinstance(item, msgspec.Struct):
            parts = {name: walk(getattr(item, name), depth) for name in _text_fields(type(item))}
            return msgspec.structs.replace(item, **parts)
        return item

    return cast(T, walk(value, 0))


def masked_entry(
    fields: dict[str, Any], secrets: Iterable[str] = (), *, wary: bool = False
) -> dict[str, Any]:
    """A log entry in which a credential that one field names is masked in the others too."""
    secrets = {*secrets, *own_secrets(fields)}
    entry = masked(fields, secrets, wary=wary)
    if isinstance(error := fields.get("error"), str):
        entry["error"] = masked(error, secrets | error_secrets(fields, error), wary=wary)
    # A mask in one of these would misfile the entry, or have it refused.
    fixed = ("kind", "status", "slot", "type", "timestamp", "ts")
    return entry | {name: fields[name] for name in fixed if name in fields}


def is_surely_clean(line: bytes, secrets: Iterable[str]) -> bool:
    """A quick look at a line of JSON, which saves most lines of a long log from being searched."""
    text = line.decode(errors="replace")
    # An escape such as \u0061 can hide any text from a plain search. One such as \n can hide only
    # a secret that holds that very character.
    if "\\" in text and ("\\u" in text or "\\/" in text or _NEEDS_ESCAPE.search("".join(secrets))):
        return False
    return not (_has_hint(text) or any(map(text.__contains__, secrets)))


def own_secrets(fields: object) -> set[str]:
    """The values of the fields that surely hold a credential, at any depth."""
    return secrets_in(("secret", value) for value in _credentials(fields, wary=False))


def error_secrets(fields: object, error: str) -> set[str]:
    """More to mask in an error, which is no prose of the user's and often quotes the request."""
    bearers = (word for word in _BEARER.findall(error) if word not in _AFTER_BEARER_IN_PROSE)
    return secrets_in(("secret", value) for value in (*_credentials(fields, wary=True), *bearers))


def known_secrets(root: str) -> set[str]:
    """The credentials in the environment and in the project's private files."""
    settings = list(os.environ.items())
    for path in _private_files(root):
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_SETTINGS)
            lines = () if "\0" in text else filter(_may_set_a_credential, text.split("\n"))
            settings += ((name, "".join(v)) for name, *v in _SETTING.findall("\n".join(lines)))
    return _spellings(
        {
            value
            for name, value in settings
            if len(value) >= _SHORTEST_KNOWN_VALUE and _is_credential(name, value, wary=False)
            # A placeholder such as `postgres`, or the path of a key's file, is also ordinary text.
            if not (_WORD.fullmatch(value) or value.startswith(("/", "./", "~", "${")))
        }
    )


def _may_set_a_credential(line: str) -> bool:
    """A quick look, since the hook reads every private file after each call."""
    return ("=" in line or ":" in line) and bool(_ANY_NAME_HINT.search(line.casefold()))


def _private_files(root: str) -> list[str]:
    """Those at the top of the project, and those further down that a snapshot has found."""
    names: set[str] = set()
    with suppress(OSError):
        names.update(filter(secret_entries, os.listdir(root)))
        names.update(PrivateHistory(root).state.files)
    paths = (f"{root}/{name}" for name in names if not _TEMPLATE_FILE.search(name))
    return list(filter(os.path.isfile, paths))


def secrets_in(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """Of headers or query parameters, the values that are named or shaped like credentials."""
    secrets: set[str] = set()
    for name, value in pairs:
        if _SUSPECT_NAME.search(name):
            secrets.update(_parts(value.strip()))
        elif not _PLAIN_HEADER.fullmatch(name):
            secrets.update(filter(_TOKEN.fullmatch, _parts(value.strip())))
    return _spellings(secrets)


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


def without_inline_files(value: Any) -> Any:
    """A JSON value in which each long data: URI is cut to its type and length."""
    if isinstance(value, dict):
        return {name: without_inline_files(item) for name, item in value.items()}
    if isinstance(value, list):
        return [without_inline_files(item) for item in value]
    is_long = isinstance(value, str) and len(value) > _LONGEST_DATA_URI
    if is_long and (head := _DATA_URI.match(value)):
        return f"{head[0]}… ({len(value):,} characters)"
    return value


def _masked_text(text: str, secrets: list[str], wary: bool) -> str:
    # Base64 that is long enough holds the prefix of some key by chance.
    if len(text) > _LONGEST_DATA_URI and _INLINE_FILE.fullmatch(text):
        return text
    if "=" in text or "@" in text:
        text = _masked_addresses(text, wary)
    for secret in secrets:
        text = text.replace(secret, MASK)
    if _has_hint(text):
        text = _ASSIGNMENT.sub(_masked_assignment, ISSUED_KEY.sub(MASK, text))
        text = _BEARER.sub(_masked_bearer, text)
    return text


def _has_hint(text: str) -> bool:
    lower = text.lower()
    return any(_hint(start).search(lower) for start in filter(lower.__contains__, _HINTS))


@cache
def _hint(start: str) -> re.Pattern[str]:
    return re.compile(_HINTS[start])


def _masked_addresses(text: str, wary: bool) -> str:
    def user(match: re.Match[str]) -> str:
        return "://" if wary or ":" in match[0][1:] else match[0]

    def parameter(match: re.Match[str]) -> str:
        name, value = match.groups()
        is_secret = (wary or _SUSPECT_NAME.search(name)) and secrets_in([(name, value)])
        return f"{name}={MASK}" if is_secret else match[0]

    return _PARAMETER.sub(parameter, _USER.sub(user, text))


def _masked_bearer(match: re.Match[str]) -> str:
    return match[0] if _WORD.fullmatch(match[1]) else match[0].removesuffix(match[1]) + MASK


def _masked_assignment(match: re.Match[str]) -> str:
    """In prose a plain word follows "secret:" or "password", and that is left as it is."""
    sign, value = match["sign"], match["value"]
    if sign == " ":
        word = match.string[max(match.start() - 40, 0) : match.end("sign") - 1].split()[-1]
        is_secret = word.startswith("--") and not value.startswith("--")
    else:
        is_code = "=" in sign or sign[0] in "\\\"'" or match["scheme"]
        is_secret = bool(
            is_code or not (_WORD.fullmatch(value) or (match["quote"] and " " in value))
        )
    return match[0].removesuffix(value) + MASK if is_secret else match[0]


def _is_credential(name: object, value: object, wary: bool) -> bool:
    if not (isinstance(name, str) and isinstance(value, str)):
        return False
    is_sure, is_suspect = _judged(name)
    if is_sure or not is_suspect:
        return is_sure
    return wary or bool(_TOKEN.fullmatch(value) and not _FILE_NAME.fullmatch(value))


@lru_cache(maxsize=4096)
def _judged(name: str) -> tuple[bool, bool]:
    """Whether a field's name is surely a credential's, and whether it may be."""
    # A bare "key" in a body is more often a musical one, or an object's name.
    is_suspect = name != "key" and bool(_SUSPECT_NAME.search(name))
    # Transcripts and a model's replies call each of their words a "token".
    return name != "token" and bool(_ENDS_IN_SURE_NAME.search(name)), is_suspect


def _credentials(fields: object, wary: bool) -> Iterator[str]:
    waiting = [fields]
    for item in waiting:
        if isinstance(item, dict):
            yield from (value for name, value in item.items() if _is_credential(name, value, wary))
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


@lru_cache(maxsize=256)
def _text_fields(result: type[msgspec.Struct]) -> list[str]:
    """The fields of a result that may hold anyone's text."""
    names = set(result.__struct_fields__)
    # Beside a reference or a path, `name` is a slot's. Elsewhere it is free text.
    skipped = _IDENTIFIERS | {"name"} if names & _IDENTIFIERS else _IDENTIFIERS
    return list(names - skipped)


def _spellings(secrets: set[str]) -> set[str]:
    """Each secret, also as a URL would hold it."""
    if not secrets:
        return set()
    from urllib.parse import quote, quote_plus, unquote

    return {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET and secret not in MASK
        for encoded in [secret.encode(errors="replace")]
        for spelling in (secret, quote(encoded, safe=""), quote_plus(encoded), unquote(secret))
    }


def _parts(value: str) -> Iterator[str]:
    """The value, and what a server or an error message might quote of it."""
    yield value
    scheme, _, rest = value.partition(" ")
    if rest and scheme.isalpha():
        yield (value := rest.strip())
    if scheme.lower() == "basic":
        import base64

        with suppress(ValueError):
            user, _, password = base64.b64decode(value).decode().partition(":")
            yield password or user
    yield from (part for part in re.split(r'[\s;,=:"]+', value) if _TOKEN.fullmatch(part))
