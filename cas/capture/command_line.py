"""A command line as the journal may hold it: the journal is pushed, and arguments hold keys."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..logs.redaction import MASK, redacted, secrets_in
from ..model.text import shortened

_LONGEST_ARGUMENT = 2000
_SHORTEST_FROM_ENVIRONMENT = 8
_SHELL_FOLDERS = ("PWD", "OLDPWD")
_VALUE = r"""(?:"([^"]*)"|'([^']*)'|((?:(?i:bearer|basic|token) +)?[^\s"';&|]+))"""
# NAME=VALUE, NAME: VALUE and --NAME VALUE, inside a script for `sh -c` too.
_NAMED = re.compile(rf"""(?<![\w.-])(?=([\w.-]+)(?:["']?[=:] *|( +)){_VALUE})""")
_LOGIN = re.compile(r"""(?:^|\s)(?:-u|--user)[ =]?["']?[^\s:]+:([^\s"']+)""")
_KNOWN_SHAPE = re.compile(
    r"\b(?:sk-|sk_|gh[pousr]_|github_pat_|hf_|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{16,}"
)


def for_the_record(command: Sequence[str]) -> list[str]:
    texts = [os.fsencode(each).decode(errors="backslashreplace") for each in command]
    secrets = secrets_in(("secret", value) for value in _secret_values(texts))
    # A value that is too short to be masked wherever it occurs is still masked after its option.
    masked = [
        MASK if _is_secret_option(before) and not text.startswith("-") else redacted(text, secrets)
        for before, text in pairwise(["", *texts])
    ]
    return [shortened(text, _LONGEST_ARGUMENT) for text in masked]


def _secret_values(texts: list[str]) -> Iterator[str]:
    for name, value in os.environ.items():
        is_long = len(value) >= _SHORTEST_FROM_ENVIRONMENT
        if is_long and name not in _SHELL_FOLDERS and _is_secret_name(name):
            yield value
    yield from _LOGIN.findall(" ".join(texts))
    for text in texts:
        yield from _KNOWN_SHAPE.findall(text)
        for name, space, *values in _NAMED.findall(text):
            if _is_secret_option(name) if space else _is_secret_name(name):
                yield "".join(values)


def _is_secret_option(text: str) -> bool:
    return text.startswith("-") and "=" not in text and _is_secret_name(text)


def _is_secret_name(name: str) -> bool:
    return bool(secrets_in([(name, "word")]))  # No plain word is a secret by its shape.
