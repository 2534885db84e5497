"""Pictures, players and texts for the page. Pillow and ffmpeg help, and neither is needed."""

import base64
import importlib.util
import io
import os
import shutil
import subprocess
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from msgspec import Struct

from ...model.names import kind_of
from ...store.vault import Mismatch, Vault, checked

_EDGE, _LARGE_EDGE = 360, 2048
# With many pictures, thumbnails are only as large as they are shown, to keep the page light.
_MANY, _SMALL_EDGE = 300, 220
# Files are put into the page while these allow, and linked where they lie in the store after that.
_MOST_EMBEDDED_BYTES = 2 << 20
_EMBEDDING_BUDGET_BYTES = 16 << 20
_MOST_TEXT_BYTES = 64 << 10
# Packed content has no file to open, so a picture of it is read into memory.
_MOST_UNPACKED_BYTES = 64 << 20
_MOST_CONVERTED_BYTES = 4 << 20
_MOST_POSTERS = 200
_FFMPEG_TIMEOUT_S = 20
# What browsers can show, under the type by which they know it. Python's own table lacks some of
# these, and has names for others that browsers refuse.
_MEDIA_TYPES = {
    **{f".{ext}": f"image/{ext}" for ext in ("png", "jpeg", "webp", "gif", "avif", "bmp")},
    **{".jpg": "image/jpeg", ".svg": "image/svg+xml"},
    **dict.fromkeys((".mp4", ".mov", ".m4v"), "video/mp4"),
    **dict.fromkeys((".webm", ".mkv"), "video/webm"),
    **dict.fromkeys((".ogg", ".opus"), "audio/ogg"),
    **{f".{ext}": f"audio/{ext}" for ext in ("wav", "aac", "flac")},
    **{".mp3": "audio/mpeg", ".m4a": "audio/mp4"},
}
# No browser plays AIFF or AVI, so ffmpeg makes a light WebM of them.
_CONVERTED = (".aif", ".aiff", ".avi")
_AS_WEBM = [
    "-c:a",
    "libopus",
    "-c:v",
    "libvpx",
    "-deadline",
    "realtime",
    "-b:v",
    "1M",
    "-f",
    "webm",
]
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "TIFF", "PSD")


class Content(Struct, frozen=True):
    blake3: str
    ext: str
    size: int


class Preview(Struct, frozen=True):
    kind: str  # image, video, audio, text, or none where `source` says why nothing is shown
    source: str  # An address, or the text itself.
    still: str | None = None  # A picture's thumbnail, or a video's poster.

    @property
    def is_linked(self) -> bool:
        return self.kind != "text" and self.source.startswith("./")


def previews(root: str, folder: str, wanted: Sequence[Content]) -> dict[Content, Preview]:
    """For a page in `folder`. Earlier ones get room in it first, and pictures last.

    A picture has its thumbnail in any case.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow remarks on odd files, which get a placeholder.
        maker = _Maker(Vault.of(root), folder, wanted)
        in_turn = sorted(wanted, key=lambda each: kind_of(each.ext) == "image")
        return {each: maker.preview(each) for each in in_turn}


class _Maker:
    def __init__(self, vault: Vault, folder: str, wanted: Sequence[Content]) -> None:
        self._vault, self._folder, self._budget = vault, folder, _EMBEDDING_BUDGET_BYTES
        # A copy by its hash, since a working name may hold another take by the time it is opened.
        self._paths = {each: vault.plain_file(each.blake3, each.size) for each in wanted}
        pictures = [e for e in wanted if kind_of(e.ext) == "image" and e.ext != ".svg"]
        self._has_many = len(pictures) > _MANY
        edge = _SMALL_EDGE if self._has_many else _EDGE
        jobs = {each: partial(self._picture, each, edge) for each in pictures if _has_pillow()}
        self._ffmpeg = ffmpeg = shutil.which("ffmpeg")
        if ffmpeg:
            videos = [(e, p) for e, p in self._paths.items() if p and kind_of(e.ext) == "video"]
            jobs |= {each: partial(_poster, ffmpeg, path) for each, path in videos[:_MOST_POSTERS]}
        self._reading = threading.Lock()
        self._unreadable: set[Content] = set()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            self._stills = dict(zip(jobs, pool.map(lambda job: job(), jobs.values()), strict=True))

    def preview(self, content: Content) -> Preview:
        kind, still = kind_of(content.ext), self._stills.get(content)
        if not content.size:
            return Preview("none", "The file is empty.")
        if kind not in ("image", "video", "audio"):
            return self._text(content)
        if kind == "image" and content in self._stills and not still:
            return Preview("none", "This picture cannot be decoded.")
        if content.ext in _MEDIA_TYPES and (source := self._source(content, still)):
            return Preview(kind, source, still)
        if kind == "image" and still:
            large = self._picture(content, _LARGE_EDGE) if self._budget > 0 else None
            self._budget -= len(large or "")
            return Preview(kind, large or still, still)
        if content.ext in _MEDIA_TYPES:
            return self._left_out(content)
        if content.ext in _CONVERTED and (data := self._converted(content)):
            return Preview(kind, _uri(f"{kind}/webm", data), still)
        return Preview("none", f"Browsers cannot show {content.ext} files, and no copy was made.")

    def _left_out(self, content: Content) -> Preview:
        is_unreadable = content in self._unreadable
        return Preview(
            "none", "It cannot be read." if is_unreadable else "Too large for this page."
        )

    def _converted(self, content: Content) -> bytes | None:
        path, room = self._paths[content], min(self._budget, _MOST_CONVERTED_BYTES)
        if not (self._ffmpeg and path and room > 0):
            return None
        data = _output_of(self._ffmpeg, path, [*_AS_WEBM, "-fs", str(room)]) or b""
        # One that reached the limit is cut short. It uses up its room too, which bounds the time.
        self._budget -= len(data) or room
        return data if len(data) < room else None

    def _source(self, content: Content, still: str | None) -> str | None:
        """The file itself, in the page if it fits and else as a link."""
        path = self._paths[content]
        # Among many pictures the thumbnail is enough, and only the large view follows the link.
        is_worth_it = not (path and still and self._has_many)
        if is_worth_it and (data := self._spend(content, _MOST_EMBEDDED_BYTES if path else None)):
            return _uri(_MEDIA_TYPES[content.ext], data)
        if path and content.ext != ".svg":  # Browsers tell SVG by its name, and a copy has none.
            return "./" + quote(os.fsencode(os.path.relpath(path, self._folder)))
        return None

    def _text(self, content: Content) -> Preview:
        if (data := self._spend(content, _MOST_TEXT_BYTES)) is None:
            return self._left_out(content)
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return Preview("text", data.decode("utf-8-sig"))
        return Preview("none", "Neither media nor UTF-8 text.")

    def _spend(self, content: Content, most_bytes: int | None) -> bytes | None:
        """The bytes, if there is room for them in the page."""
        if content.size > min(self._budget, most_bytes or self._budget):
            return None
        self._budget -= content.size
        return self._read(content)

    def _read(self, content: Content) -> bytes | None:
        with self._reading, suppress(Mismatch, OSError):
            return b"".join(map(bytes, checked(self._vault.chunks(content.blake3), content.blake3)))
        self._unreadable.add(content)
        return None

    def _picture(self, content: Content, edge: int) -> str | None:
        if path := self._paths[content]:
            return _thumbnail(path, edge)
        data = self._read(content) if content.size <= _MOST_UNPACKED_BYTES else None
        return _thumbnail(io.BytesIO(data), edge) if data else None


def _has_pillow() -> bool:
    return importlib.util.find_spec("PIL") is not None


def _thumbnail(file: str | io.BytesIO, edge: int) -> str | None:
    from PIL import Image, ImageOps

    out = io.BytesIO()
    try:
        with Image.open(file, formats=_PILLOW_FORMATS) as image:
            # Pillow clips 16-bit greys, as in a depth map, where it could scale them.
            is_deep = image.mode.startswith("I;16")
            small = image.convert("I").point(lambda grey: grey / 256) if is_deep else image
            small.thumbnail((edge, edge), reducing_gap=1.0)
            upright = ImageOps.exif_transpose(small)
            mode = "RGBA" if upright.has_transparency_data else "RGB"
            upright.convert(mode).save(out, "WEBP", quality=60, method=0)
    except Exception:  # A damaged picture can raise nearly anything.
        return None
    return _uri("image/webp", out.getvalue())


def _poster(ffmpeg: str, path: str) -> str | None:
    scale = f"scale={_EDGE}:{_EDGE}:force_original_aspect_ratio=decrease"
    frame = _output_of(ffmpeg, path, ["-frames:v", "1", "-vf", scale, "-q:v", "6", "-f", "mjpeg"])
    return _uri("image/jpeg", frame) if frame else None


def _output_of(ffmpeg: str, path: str, options: list[str]) -> bytes | None:
    # A playlist that is named like a video could otherwise make ffmpeg open other files.
    only = ["-protocol_whitelist", "file", "-format_whitelist", "mov,matroska,avi,aiff"]
    command = [ffmpeg, "-nostdin", "-v", "quiet", *only, "-i", path, *options, "-"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_FFMPEG_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout


def _uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
