"""A remote that is a prefix in a bucket, on any S3-compatible service.

We retry requests ourselves, because the library counts its time for retries from the start of a
request, so that a long transfer has none left when the line drops. Only large uploads also use the
library's retries, which alone can send a single part again.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

from ..model.errors import Failed
from ..store.files import Tick
from . import s3_settings
from .backend import Source, no_tick, read_whole
from .s3_errors import NO_CONDITIONAL_WRITES, Interruption, Unsupported, explained

try:
    from obstore import exceptions
    from obstore.store import S3Store
except ImportError:
    raise Failed("an s3:// remote needs the s3 extra: pip install 'ralph-cas[s3]'") from None

_Result = TypeVar("_Result")

PART_BYTES = 5 << 20
_MOST_PARTS = 9000
_PARTS_AT_ONCE = 2
# From this size, an upload on a slow line may take longer than the timeout.
_LARGE_BYTES = 256 << 10
# A download that is cut loses at most this much of what it had received.
_READ_BYTES = 128 << 10
_PROBE = "probe"

# These are multiples of the timeout, which is a minute by default.
_OUTAGE = 1.5
_FIRST_CONTACT = 1 / 6  # A service that has never answered is more likely misnamed than down.
_PAUSE = 1 / 30
_LARGE_UPLOAD = 10
# The library's retries reuse a request's signature, which S3 accepts for 15 minutes.
_SIGNATURE_LIFE = timedelta(minutes=14)


class _Retries:
    """Decides whether to try a transfer again, from its failures since it last made progress."""

    def __init__(self, bucket: "Bucket") -> None:
        self._bucket = bucket
        self._started = time.monotonic()
        self.reset()

    def reset(self) -> None:
        self._failed_at: list[float] = []

    def pause_or_raise(self, error: Interruption) -> None:
        bucket, failed_at, now = self._bucket, self._failed_at, time.monotonic()
        if bucket.has_answered:
            # Judge by when this try began, at the last failure: a try made during an outage
            # may hang until well after the outage has ended.
            spent_s = failed_at[-1] - failed_at[0] if failed_at else 0
            given_up = spent_s > _OUTAGE * bucket.timeout_s
        else:
            given_up = not bucket.patient or now - self._started > _FIRST_CONTACT * bucket.timeout_s
        if given_up:
            raise Failed(str(error)) from None
        failed_at.append(now)
        time.sleep(min(0.1 * len(failed_at), _PAUSE * bucket.timeout_s))


class Bucket:
    def __init__(self, url: str, *, patient: bool = True) -> None:
        self.url = url
        self.patient = patient
        self.has_answered = False
        self._settings: Any = s3_settings.from_environment(url)
        self.timeout_s = s3_settings.timeout_s()
        self._client = self._new_client(self.timeout_s, retries=0)
        self._uploader: S3Store | None = None  # Made once the service has passed the probe.
        self._probing = threading.Lock()

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        def list_all() -> dict[str, int]:
            pages = self._client.list(folder, offset=f"{folder}/{after}" if after else None)
            return {each["path"][len(folder) + 1 :]: each["size"] for p in pages for each in p}

        return self._retried(folder, list_all)

    def read(self, key: str, start: int, length: int) -> Iterator[bytes]:
        end, retries = start + length, _Retries(self)
        while start < end:
            try:
                with self._explaining(key):
                    try:
                        result = self._client.get(key, options={"range": (start, end)})
                    except (FileNotFoundError, exceptions.NotFoundError):
                        return
                    end = result.range[1]  # The file may be shorter than was asked for.
                    for chunk in result.stream(_READ_BYTES):
                        start += len(chunk)
                        yield chunk
                        retries.reset()
                return
            except Interruption as error:
                retries.pause_or_raise(error)

    def write(self, key: str, source: Source, size: int, mode: int, tick: Tick = no_tick) -> None:
        if size > PART_BYTES:
            return self._write_in_parts(key, source, size, tick)
        data = b"".join(map(bytes, source()))
        self._upload(key, size, lambda client: client.put(key, data, use_multipart=False), tick)
        return tick(size)

    def remove(self, key: str) -> None:
        def delete() -> None:
            with suppress(FileNotFoundError):
                self._client.delete(key)

        self._retried(key, delete)

    def sync(self) -> None:
        """A bucket shows an object only once it is durable."""

    def create(self, key: str, data: bytes, mode: int) -> bool:
        if self._upload(key, len(data), lambda client: _created(client, key, data), no_tick):
            return True
        # The file may be ours all the same, from a try whose answer was lost.
        return read_whole(self, key, 0, len(data) + 1) == data

    def _write_in_parts(self, key: str, source: Source, size: int, tick: Tick) -> None:
        part = max(PART_BYTES, size // _MOST_PARTS + 1)
        ticked = 0

        def send(client: S3Store) -> None:
            raised: list[BaseException] = []

            def pieces() -> Iterator[bytes]:
                nonlocal ticked
                sent = -(_PARTS_AT_ONCE + 1) * part  # The library reads this far ahead.
                try:
                    for chunk in source():
                        yield bytes(chunk)
                        sent += len(chunk)
                        tick(max(sent - ticked, 0))
                        ticked = max(sent, ticked)
                except BaseException as error:
                    raised.append(error)  # The library would wrap it as one of its own.
                    raise

            try:
                client.put(key, pieces(), chunk_size=part, max_concurrency=_PARTS_AT_ONCE)
            except Exception:
                if raised:
                    raise raised[0] from None
                raise

        self._upload(key, size, send, tick)
        tick(size - ticked)

    def _upload(
        self, key: str, size: int, send: Callable[[S3Store], _Result], tick: Tick
    ) -> _Result:
        uploader = self._probed_uploader()
        if size < _LARGE_BYTES:
            return self._retried(key, lambda: send(self._client))
        return self._retried(key, lambda: self._while_answering(lambda: send(uploader), tick))

    def _probed_uploader(self) -> S3Store:
        with self._probing:
            if self._uploader is None:
                self._require_conditional_writes()
                self._uploader = self._new_client(
                    _LARGE_UPLOAD * self.timeout_s, retries=round(_OUTAGE / _PAUSE)
                )
            return self._uploader

    def _require_conditional_writes(self) -> None:
        """A service that honours If-None-Match cannot create one name twice."""
        if self._settings.get("conditional_put") == "disabled":
            raise Failed(f"{self.url}: a push needs conditional writes; unset AWS_CONDITIONAL_PUT")
        with suppress(Unsupported):
            for _ in range(2):
                if not self._retried(_PROBE, lambda: _created(self._client, _PROBE, b"")):
                    return
        raise Failed(f"{self.url}: {NO_CONDITIONAL_WRITES}")

    def _while_answering(self, upload: Callable[[], _Result], tick: Tick) -> _Result:
        """Wait for an upload for as long as the service answers a small request beside it.

        The library does not tell how much of a request has gone out, so nothing else
        distinguishes a slow line from a dead one.
        """
        outcome: Future[_Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(upload())
            except BaseException as error:
                outcome.set_exception(error)

        def ask() -> None:
            if not outcome.done():
                with suppress(FileNotFoundError):
                    self._client.head(_PROBE)

        threading.Thread(target=run, daemon=True).start()
        while not wait([outcome], _PAUSE * self.timeout_s).done:
            tick(0)  # This raises if the push is being stopped.
            self._retried(_PROBE, ask)
        return outcome.result()

    def _retried(self, key: str, request: Callable[[], _Result]) -> _Result:
        retries = _Retries(self)
        while True:
            try:
                with self._explaining(key):
                    result = request()
            except Interruption as error:
                retries.pause_or_raise(error)
            else:
                self.has_answered = True
                return result

    def _new_client(self, timeout_s: float, retries: int) -> S3Store:
        bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        pause = timedelta(seconds=_PAUSE * self.timeout_s)
        with self._explaining(""):
            return S3Store(
                bucket,
                prefix=prefix or None,
                config=self._settings,
                client_options={
                    "allow_http": self._settings.get("endpoint", "").startswith("http://"),
                    "connect_timeout": timedelta(seconds=min(timeout_s, 5)),
                    # The wait for an answer includes the time that it takes to send the request.
                    "read_timeout": timedelta(seconds=timeout_s),
                    # A large download may take any time, so long as it keeps moving.
                    "timeout": timedelta(days=7),
                },
                retry_config={
                    "max_retries": retries,
                    "retry_timeout": _SIGNATURE_LIFE,
                    "backoff": {"init_backoff": pause, "max_backoff": pause, "base": 2},
                },
            )

    @contextmanager
    def _explaining(self, key: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            raise explained(error, self.url, key) from None


def _created(client: S3Store, key: str, data: bytes) -> bool:
    try:
        client.put(key, data, mode="create")
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
        return False
    return True
