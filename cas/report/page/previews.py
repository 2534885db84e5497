"""Pictures and players for the page. Pillow and ffmpeg make them small, and neither is needed."""

import base64
import importlib.util
import io
import mimetypes
import os
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from msgspec import Struct

from ...model.names import kind_of
from ...store import files
from ...store.vault import Vault

_EDGE = 360
# With many pictures, thumbnails are only as large as they are shown, to keep the page light.
_MANY, _SMALL_EDGE = 300, 220
# Files are put into the page while these allow, and linked where they lie in the store after that.
_MOST_EMBEDDED_BYTES = 2 << 20
_EMBEDDING_BUDGET_BYTES = 16 << 20
_MOST_POSTERS = 200
_FFMPEG_TIMEOUT_S = 20
_SHOWN_BY_BROWSERS = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".avif", ".bmp", ".svg")
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "TIFF", "PSD")


class Content(Struct, frozen=True):
    blake3: str
    ext: str
    size: int


class Preview(Struct, frozen=True):
    kind: str  # image, video or audio
    source: str
    poster: str | None = None

    @property
    def is_linked(self) -> bool:
        return not self.source.startswith("data:")


def previews(root: str, folder: str, wanted: Sequence[Content]) -> dict[Content, Preview]:
    """For a page in `folder`. Earlier ones are served first; what cannot be shown has none."""
    paths = {
        each: path
        for each in wanted
        if kind_of(each.ext) in ("image", "video", "audio") and (path := _stored(root, each))
    }
    has_pillow, ffmpeg = _has_pillow(), shutil.which("ffmpeg")
    pictures = [e for e in paths if kind_of(e.ext) == "image" and e.ext != ".svg" and has_pillow]
    videos = [each for each in paths if kind_of(each.ext) == "video"][:_MOST_POSTERS]
    edge = _SMALL_EDGE if len(pictures) > _MANY else _EDGE
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow remarks on odd files, which get a placeholder.
        small = {each: pool.submit(_thumbnail, paths[each], edge) for each in pictures}
        if ffmpeg:
            small |= {each: pool.submit(_poster, ffmpeg, paths[each]) for each in videos}
        stills = {each: future.result() for each, future in small.items()}
    found = {}
    budget = _EMBEDDING_BUDGET_BYTES
    for each, path in paths.items():
        kind, still = kind_of(each.ext), stills.get(each)
        if kind == "image" and (each in stills or each.ext not in _SHOWN_BY_BROWSERS):
            if still:
                found[each] = Preview(kind, still)
        elif each.size <= min(budget, _MOST_EMBEDDED_BYTES):
            budget -= each.size
            media_type = mimetypes.types_map.get(each.ext, f"{kind}/{each.ext[1:]}")
            found[each] = Preview(kind, _uri(media_type, files.read_bytes(path) or b""), still)
        elif each.ext != ".svg":  # Browsers tell other types by content, and SVG only by name.
            address = quote(os.fsencode(os.path.relpath(path, folder)))
            found[each] = Preview(kind, f"./{address}", still)
    return found


def _stored(root: str, content: Content) -> str | None:
    """A copy by its hash, since a working name may hold another take by the time it is opened."""
    return Vault.of(root).plain_file(content.blake3, content.size) if content.size else None


def _has_pillow() -> bool:
    return importlib.util.find_spec("PIL") is not None


def _thumbnail(path: str, edge: int) -> str | None:
    from PIL import Image, ImageOps

    out = io.BytesIO()
    try:
        with Image.open(path, formats=_PILLOW_FORMATS) as image:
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
    # A playlist that is named like a video could otherwise make ffmpeg open other files.
    only = ["-protocol_whitelist", "file", "-format_whitelist", "mov,matroska,avi"]
    scale = f"scale={_EDGE}:{_EDGE}:force_original_aspect_ratio=decrease"
    frame = ["-frames:v", "1", "-vf", scale, "-q:v", "6", "-f", "mjpeg", "-"]
    command = [ffmpeg, "-nostdin", "-v", "quiet", *only, "-i", path, *frame]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_FFMPEG_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return _uri("image/jpeg", done.stdout) if done.stdout and not done.returncode else None


def _uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
