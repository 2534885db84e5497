"""Refusing to replace another tool's manifest when what it says cannot be read."""

import json
import re

import msgspec

from ..model.errors import Rejected
from ..model.state import State
from ..store.layout import MANIFEST
from .manifest_file import ManifestFile

_OUR_HEAD = re.compile(rb'"cas"\s*:\s*\{[^{]*"head"')


def check_parses(manifest: ManifestFile, state: State) -> None:
    """It names the slots, so going on would give them other names. A store's own is rebuilt."""
    if state.summary.mark or not manifest.data.strip() or manifest.document is not None:
        return
    if not _OUR_HEAD.search(manifest.data):
        raise Rejected(
            f"{MANIFEST} {_mistake(manifest.data)}. Another tool wrote it, and its entries would "
            "be lost; correct it or move it away"
        )


def _mistake(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
        json.loads(text)
        msgspec.json.decode(text)
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    except RecursionError:
        return "is nested too deeply"
    except json.JSONDecodeError as error:
        return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except (ValueError, msgspec.DecodeError) as error:  # Such as NaN, which only Python accepts.
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(at[1])) + 1 if at else None
        return f"is not valid JSON at line {line}" if line else f"is not valid JSON: {error}"
    return "is not a JSON object"
