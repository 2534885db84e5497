"""The little that a remote must be able to do, and which kind of remote a URL names."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from ..model.errors import Rejected
from ..store.files import Tick

# Gives a file's bytes from the start each time it is called, so that a write can be tried again.
Source = Callable[[], Iterable[bytes | memoryview]]
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_BUCKET_AND_PREFIX = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]+(/(?!\.\.?(/|$))[^/\x00-\x1f?#]+)*")


def no_tick(count: int) -> None:
    """For a transfer whose progress nobody follows."""


class Backend(Protocol):
    """Keys are `folder/name`. A file appears whole or not at all. Errors are `Failed`."""

    url: str

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        """Each name in a folder that sorts after `after`, with its size."""

    def read(self, key: str, start: int, length: int) -> Iterator[bytes]:
        """Up to `length` bytes, and none of a file that is gone."""

    def write(self, key: str, source: Source, size: int, mode: int, tick: Tick = no_tick) -> None:
        """Store a file over any other, and report progress. If `source` raises, store nothing."""

    def remove(self, key: str) -> None:
        """Delete a file for good, if it is there. Only a redaction calls this."""

    def create(self, key: str, data: bytes, mode: int) -> bool:
        """Store a file unless there is one, once all earlier writes are durable."""

    def sync(self) -> None:
        """Make durable all that can be seen there, even if a push that was stopped left it."""


def normal_url(text: str) -> str:
    """One spelling for a remote: `s3://bucket/prefix`, or a folder's absolute path."""
    if not text.strip() or "\0" in text:
        raise Rejected("a remote is a folder or s3://bucket/prefix")
    match = _SCHEME.fullmatch(text)
    if match is None:
        if re.match(r"[^/]+@[^/]+:|(?i:s3):", text):
            raise Rejected("a remote is a folder or s3://bucket/prefix; mount a server's folder")
        return os.path.abspath(os.path.expanduser(text))
    scheme, rest = match[1].lower(), match[2].rstrip("/")
    if scheme == "file" and rest.startswith("/"):
        from urllib.parse import unquote

        return os.path.abspath(unquote(rest))
    # Neither message quotes the URL, which may hold a password.
    if scheme != "s3":
        raise Rejected(
            f"{scheme}:// cannot be a remote: give a folder or s3://bucket/prefix, "
            "with any endpoint in AWS_ENDPOINT_URL"
        )
    if not _BUCKET_AND_PREFIX.fullmatch(rest):
        raise Rejected("write the URL as s3://bucket/prefix; keys go in the AWS_* variables")
    return f"s3://{rest}"


def connect(url: str, *, may_start: bool = False, patient: bool = True) -> Backend:
    """With `may_start`, a folder that is not there counts as empty, and a write makes it.

    Without `patient`, a service that fails the first request is not asked again.
    """
    url = normal_url(url)
    if url.startswith("s3://"):
        from .s3 import Bucket

        return Bucket(url, patient=patient)
    from .folder import Folder

    return Folder(url, may_start=may_start)


def read_whole(backend: Backend, key: str, start: int, length: int) -> bytes:
    return b"".join(backend.read(key, start, length))


def write_whole(backend: Backend, key: str, data: bytes, mode: int) -> None:
    backend.write(key, lambda: [data], len(data), mode)
