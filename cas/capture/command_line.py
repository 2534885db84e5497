"""A command line as the journal may hold it: the journal is pushed, and arguments hold keys."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from ..logs.redaction import MASK, redacted, secrets_in
from ..model.text import shortened
from ..store import files
from .key_shapes import without_keys

_LONGEST_ARGUMENT = 2000
_SETTINGS_FILES = (".env", ".env.local", ".ralphrc")
# A shorter value of a variable may be part of any word, so it is masked only as a whole argument.
_SHORTEST_WITHIN_TEXT = 8
_SHORTEST_ARGUMENT = 4
_PLAIN_VARIABLES = ("PWD", "OLDPWD", "DESKTOP_SESSION")
_SWITCHES = ("true", "false", "none")
_SECRET_WORD = re.compile(r"(?:^|_)(?:key|token|pat|dsn|webhook)(?:_|$)", re.IGNORECASE)

_VALUE = r"""(?:"([^"]*)"|'([^']*)'|((?:(?i:bearer|basic|token) +)?[^\s"';&|]+))"""
# NAME=VALUE, NAME: VALUE and --NAME VALUE, inside a script for `sh -c` too.
_NAME = re.compile(r"""(?<![\w.-])(?:([\w.-]+)["']?[=:] *|(-[\w.-]+) +)""")
_SETTING = re.compile(r"\b(?:set|config) +(?:--\w+ +)?(\S{0,100}[._]\w{1,100}) +")
_WHOLLY_NAMED = re.compile(r"([\w.-]+)[=:] *(.+)", re.DOTALL)
_OPTION = re.compile(r"--|-.?\Z")  # A longer word after one dash may be a password.
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
_USER_AND_PASSWORD = re.compile(r"\w:(?!//|\d+/)(\S{1,200})@(?!sha256:)\w")
_SAME_COMMAND = r"\b[^;&|\n]{0,300}? "
_PASSWORD_PLACES = (
    _USER_AND_PASSWORD,
    re.compile(r"""(?:^|\s)(?:-u|--user)[ =]?["']?[^\s:]+:([^\s"']+)"""),
    re.compile(r"""\b(?i:bearer) +([^\s"']{8,})"""),
    re.compile(rf"\b(?:mysql\w*|mariadb|7z){_SAME_COMMAND}(?:'-p([^']+)|-p{_VALUE})"),
    re.compile(rf"\b(?:sshpass|login|mongo\w*|twine){_SAME_COMMAND}-p *{_VALUE}"),
    re.compile(rf"\bredis-cli{_SAME_COMMAND}-a +{_VALUE}"),
)


def for_the_record(command: Sequence[str], root: str | None = None) -> list[str]:
    """`root` is a project whose settings files may hold secrets that the command was given."""
    texts = [os.fsencode(each).decode(errors="backslashreplace") for each in command]
    held = set(_secrets_of([*os.environ.items(), *(_settings(root) if root else ())]))
    long = (value for value in held if len(value) >= _SHORTEST_WITHIN_TEXT)
    secrets = secrets_in(("secret", value) for value in (*long, *_secrets_by_place(texts)))

    def masked(before: str, text: str) -> str:
        if text in held or (_is_secret_option(before) and not _OPTION.match(text)):
            return MASK
        rest: str = redacted(text, secrets)
        return rest if os.path.lexists(text) else without_keys(rest)

    return [shortened(masked(*pair), _LONGEST_ARGUMENT) for pair in pairwise(["", *texts])]


def _settings(root: str) -> Iterator[tuple[str, str]]:
    for name in _SETTINGS_FILES:
        if os.path.isfile(location := f"{root}/{name}"):
            with suppress(OSError):
                text = (files.read_bytes(location) or b"").decode(errors="replace")
                yield from _named_secrets(text, _NAME)
                yield name, text  # For the passwords in its URLs.


def _secrets_of(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        if "://" in value:
            yield from _USER_AND_PASSWORD.findall(value)
        if name in _PLAIN_VARIABLES or value.lower() in _SWITCHES:
            continue
        if _is_secret_name(name) and len(value) >= _SHORTEST_ARGUMENT:
            yield value


def _secrets_by_place(texts: list[str]) -> Iterator[str]:
    for before, text in pairwise(["", *texts]):
        yield from (value for _, value in _named_secrets(text, _NAME))
        # Outside a script, a space or a semicolon does not end the value.
        whole = None if _SCRIPT_OPTION.fullmatch(before) else _WHOLLY_NAMED.fullmatch(text)
        if whole and _is_secret_name(whole[1]):
            yield whole[2]
    for line in (shlex.join(texts), *texts):
        yield from (value for _, value in _named_secrets(line, _SETTING))
        for place in _PASSWORD_PLACES:
            yield from ("".join(match.groups("")) for match in place.finditer(line))


def _named_secrets(text: str, names: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    covered = 0  # A name within a secret's value is masked with it.
    for match in names.finditer(text):
        if match.end() < covered:
            continue
        name = "".join(match.groups(""))
        if _is_secret_name(name) and (value := re.compile(_VALUE).match(text, match.end())):
            covered = value.end()
            yield name, "".join(value.groups(""))


def _is_secret_option(text: str) -> bool:
    return text.startswith("-") and "=" not in text and _is_secret_name(text)


def _is_secret_name(name: str) -> bool:
    # No plain word is a secret by its shape.
    return bool(_SECRET_WORD.search(name) or secrets_in([(name, "word")]))
