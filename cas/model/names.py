"""Slot names, and the file names that follow from them."""

import re
import unicodedata
from functools import lru_cache

from .errors import Rejected
from .regex import lazy_regex

ASSETS = "assets"
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 2048
_LONGEST_NUMBER = len(".v999999")
_RESERVED = (".git", ".ralph-cas")
_ARCHIVED = lazy_regex(r"(.+)\.v([1-9][0-9]{0,8})(\.[^./]+)?", re.DOTALL)
_NUMBERED = lazy_regex(r"\.v[0-9]+$", re.IGNORECASE)
_REFERENCE = lazy_regex(r"@v[0-9]+$")
_CONTROL = lazy_regex("[\x00-\x1f\x7f-\x9f]")
_DIGEST = lazy_regex("[0-9a-f]{64}")

_MEDIA = {
    "image": "png jpg jpeg webp gif avif heic bmp tif tiff svg exr psd",
    "video": "mp4 mov webm mkv m4v avi",
    "audio": "mp3 wav aiff aif m4a aac flac ogg opus",
}
_OTHER = {"captions": "srt vtt", "text": "txt md json jsonl csv tsv yaml yml toml html"}
_KINDS = {f".{ext}": kind for kind, exts in (_MEDIA | _OTHER).items() for ext in exts.split()}
MEDIA_EXTENSIONS = tuple(ext for ext, kind in _KINDS.items() if kind in _MEDIA)


def kind_of(ext: str) -> str:
    return _KINDS.get(ext.lower(), "other")


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def folded(name: str) -> str:
    """Equal for two names that some file system takes for one."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def split_extension(path: str) -> tuple[str, str]:
    dot = path.rfind(".")
    if dot <= path.rfind("/") + 1 or dot == len(path) - 1:
        return path, ""
    return path[:dot], path[dot:]


@lru_cache(maxsize=1 << 15)  # Each step of a snapshot asks again.
def split_name(path: str) -> tuple[str, int | None, str]:
    """A working name's stem, its .vN number if it has one, and its extension."""
    if ".v" in path and (match := _ARCHIVED.fullmatch(path)) and not match[1].endswith("/"):
        return match[1], int(match[2]), match[3] or ""
    stem, ext = split_extension(path)
    return stem, None, ext


def folders_above(path: str) -> list[str]:
    """From the top down, without the project's own."""
    folders, at = [], -1
    while (at := path.find("/", at + 1)) >= 0:
        folders.append(path[:at])
    return folders


def archived_name(stem: str, number: int, ext: str) -> str:
    return f"{stem}.v{number}{ext}"


def slot_for_stem(stem: str) -> str:
    return stem.removeprefix(f"{ASSETS}/")


def path_fault(path: str) -> str | None:
    """Why the store may not write at this project-relative path, if it may not."""
    if not path.isascii() and path.encode(errors="replace").decode() != path:
        return "is not valid UTF-8"
    parts = f"/{path}/"
    if "/." not in parts and "//" not in parts and "\0" not in parts:
        return None
    if "/../" in parts or path.startswith("/"):
        return "leaves the project"
    if "//" in parts or "/./" in parts or "\0" in parts:
        return "has an empty part"
    if any(f"/{name}/" in folded(parts) for name in _RESERVED):
        return "lies in .git or .ralph-cas"
    return None


def slot_fault(name: str, stem: str, ext: str) -> str | None:
    """Why a slot may not have this name and these files, if it may not."""
    path = stem + ext
    if fault := path_fault(name) or path_fault(path):
        return fault
    if not (name + ext).isprintable() and _CONTROL.search(name + ext):
        return "holds a control character"
    if name.isspace():
        return "is blank"
    if ".v" in path.lower() and (
        _NUMBERED.search(stem) or _NUMBERED.search(ext) or split_name(path)[1]
    ):
        return "ends in .vN, which is kept for versions"
    if "@" in name and _REFERENCE.search(name):
        return "ends in @vN, which reads as a version of another slot"
    longest = path.encode() + b"v" * _LONGEST_NUMBER
    if len(longest) > MAX_NAME_BYTES and max(map(len, longest.split(b"/"))) > MAX_NAME_BYTES:
        return f"is too long: its .vN names must fit in {MAX_NAME_BYTES} bytes"
    if len(longest) > MAX_PATH_BYTES:
        return f"is too long: its path must fit in {MAX_PATH_BYTES} bytes"
    return None


def check_tag(tag: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", tag) or re.fullmatch(r"[vV]?[0-9]+", tag):
        raise Rejected(
            f"'{tag}' cannot be a tag: use up to 100 letters, digits and . _ + -, "
            "and nothing that reads as a version number"
        )
