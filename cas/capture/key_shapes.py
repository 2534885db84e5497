"""Keys that nothing names, known by their issuer's prefix or by looking random."""

import re

from ..logs.redaction import MASK

_ISSUED = re.compile(
    r"\b(?:sk-|sk_|rk_|gh[pousr]_|github_pat_|glpat-|hf_|r8_|gsk_|xai-|pypi-|xox[a-z]-"
    r"|AKIA|ASIA|AIza|ya29\.|eyJ)[\w.-]{16,}"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?s:.*)"
)
_HEX = re.compile(r"[0-9a-f]{32,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# These have too few digits, and no change of case, to look random.
_ONE_CASE = re.compile(r"\b(?=[^\W_]*\d)(?:[a-z0-9]{24,}|[A-Z0-9]{24,})\b")
# Base64 has slashes of its own, so only plain folder names are set apart from what follows.
_RUN = re.compile(r"((?:[a-z]*/)*)([\w+/-]*)", re.ASCII)
_PIECE = re.compile(r"[^\W_]+")
_WORD_BREAK = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d|[A-Z][a-z])|\d(?=[A-Za-z])")
_SHORTEST_RANDOM = 16
# Random letters and digits break about every second character, and names every fifth at most.
_CHARACTERS_PER_BREAK = 4


def without_keys(text: str) -> str:
    for shape in (_ISSUED, _HEX, _ONE_CASE):
        text = shape.sub(MASK, text)
    return _RUN.sub(_masked_run, text)


def _masked_run(match: re.Match[str]) -> str:
    folders, rest = match.groups()
    is_key = any(map(_looks_random, (rest, *_PIECE.findall(rest))))
    return folders + MASK if is_key else match[0]


def _looks_random(text: str) -> bool:
    length = sum(map(len, _PIECE.findall(text)))
    breaks = len(_WORD_BREAK.findall(text))
    return length >= _SHORTEST_RANDOM and breaks * _CHARACTERS_PER_BREAK > length
