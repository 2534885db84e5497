"""A remote that is a prefix in a bucket, on any S3-compatible service."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from ..model.errors import Failed, Rejected
from ..model.text import shortened
from ..store.files import CHUNK_BYTES
from .backend import Chunks

try:
    from obstore import exceptions
    from obstore.store import S3Store
except ImportError:
    raise Failed("an s3:// remote needs the s3 extra: pip install 'ralph-cas[s3]'") from None

PART_BYTES = 5 << 20
_MOST_PARTS = 9000
_PARTS_AT_ONCE = 2
_TIMEOUT_VARIABLE = "RALPH_CAS_REMOTE_TIMEOUT"
# With none of these, the library would go looking for a cloud's metadata service.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_CAUSES = {
    "NoSuchBucket": "there is no such bucket; create it, or check the URL and AWS_ENDPOINT_URL",
    "InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken": (
        "the service refused the credentials; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    ),
    "AccessDenied|403 Forbidden|401 Unauthorized": (
        "access was denied; the credentials must allow listing, reading and writing there"
    ),
    "AuthorizationHeaderMalformed|PermanentRedirect|BareRedirect": (
        "the bucket is in another region; set AWS_REGION"
    ),
    "TimedOut|timed out|Timeout": (
        f"the service stopped answering; try again, or on a slow line raise {_TIMEOUT_VARIABLE}"
    ),
    "error sending request|body error|IncompleteMessage|ConnectionRefused": (
        "the service cannot be reached; check the network and AWS_ENDPOINT_URL, and try again"
    ),
}


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        if not any(
            all(os.environ.get(name, "").strip() for name in names) for names in _CREDENTIALS
        ):
            raise Failed(f"{url}: no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        endpoint, patience = _endpoint(), _timeout()
        settings: Any = _words() | ({"endpoint": endpoint} if endpoint else {})
        with self._worded():
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
                config=settings,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": min(patience, timedelta(seconds=5)),
                    "read_timeout": patience,
                    # A large download may take any time, so long as it keeps moving.
                    "timeout": timedelta(days=7),
                },
                retry_config={"max_retries": 4, "retry_timeout": patience / 2},
            )

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        with self._worded():
            pages = self._store.list(folder, offset=f"{folder}/{after}" if after else None)
            return {each["path"][len(folder) + 1 :]: each["size"] for p in pages for each in p}

    def read(self, key: str, start: int, length: int) -> Iterator[bytes]:
        if not length:
            return
        with self._worded():
            try:
                result = self._store.get(key, options={"range": (start, start + length)})
            except (FileNotFoundError, exceptions.NotFoundError):
                return
            yield from result.stream(CHUNK_BYTES)

    def write(self, key: str, chunks: Chunks, size: int, mode: int) -> None:
        if size <= PART_BYTES:
            data = b"".join(map(bytes, chunks))
            with self._worded():
                self._store.put(key, data, use_multipart=False)
            return
        raised: list[BaseException] = []

        def pieces() -> Iterator[bytes]:
            try:
                yield from map(bytes, chunks)
            except BaseException as error:
                raised.append(error)  # The library would wrap it as one of its own.
                raise

        part = max(PART_BYTES, size // _MOST_PARTS + 1)
        try:
            with self._worded():
                self._store.put(key, pieces(), chunk_size=part, max_concurrency=_PARTS_AT_ONCE)
        except Exception:
            if raised:
                raise raised[0] from None
            raise

    def create(self, key: str, data: bytes, mode: int) -> bool:
        with self._worded():
            try:
                self._store.put(key, data, mode="create")
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            text = str(error)
            known = (cause for signs, cause in _CAUSES.items() if re.search(signs, text))
            cause = next(known, None) or shortened(text.partition("\n")[0], 300)
            raise Failed(f"{self.url}: {cause}") from None


def _words() -> dict[str, str]:
    """Settings that go into a header. An env file with CRLF line ends leaves a CR on each."""
    found = {}
    for key in ("access_key_id", "secret_access_key", "session_token", "region", "default_region"):
        if value := os.environ.get(name := f"AWS_{key.upper()}", "").strip():
            allowed = r"[\w-]+" if key.endswith("region") else "[ -~]+"
            if not re.fullmatch(allowed, value, re.ASCII):
                raise Rejected(f"{name} holds a character that it cannot have")
            found[key] = value
    return found


def _endpoint() -> str:
    names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    name = next(filter(os.environ.get, names), None)
    endpoint = os.environ[name].strip() if name else ""
    if name and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII):
        raise Rejected(f"{name} must look like https://host or http://host:port")
    return endpoint


def _timeout() -> timedelta:
    try:
        if (seconds := float(os.environ.get(_TIMEOUT_VARIABLE, 60))) > 0:
            return timedelta(seconds=seconds)
    except (ValueError, OverflowError):
        pass
    raise Rejected(f"{_TIMEOUT_VARIABLE} must be a number of seconds")
