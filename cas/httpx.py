"""An httpx transport that logs each request as a generation. Needs the extra `httpx`."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

import anyio.to_thread
import httpx

from .logs.entries import MAX_ENTRY_BYTES, json_object
from .logs.masking import secrets_in, without_inline_files
from .logs.reading import text

if TYPE_CHECKING:
    from .project import Project

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-fal-request-id")
_MEDIA = ("image/", "audio/", "video/")
# Types that providers send and `mimetypes` lacks on some systems.
_EXTENSIONS = {"audio/mp3": ".mp3", "audio/wav": ".wav", "image/webp": ".webp"}


class LoggedTransport(httpx.BaseTransport):
    """`fields` are those of `Project.generation`; `extensions={"generation": {...}}` on a request
    adds to them. The endpoint defaults to the URL's path, and the input to a JSON body.
    """

    def __init__(
        self, project: Project, transport: httpx.BaseTransport | None = None, **fields: Any
    ) -> None:
        self._project, self._fields = project, fields
        self._transport = transport or _DefaultTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        exchange = _Exchange(self._project, request, self._fields)
        try:
            return exchange.watch(self._transport.handle_request(request))
        except BaseException as error:
            exchange.finish(error)
            raise

    def close(self) -> None:
        self._transport.close()


class AsyncLoggedTransport(httpx.AsyncBaseTransport):
    """`LoggedTransport` for an `httpx.AsyncClient`."""

    def __init__(
        self, project: Project, transport: httpx.AsyncBaseTransport | None = None, **fields: Any
    ) -> None:
        self._project, self._fields = project, fields
        self._transport = transport or _AsyncDefaultTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = _Exchange(self._project, request, self._fields)
        try:
            return exchange.watch(await self._transport.handle_async_request(request))
        except BaseException as error:
            await exchange.finish_in_thread(error)
            raise

    async def aclose(self) -> None:
        await self._transport.aclose()


class _DefaultTransport(httpx.BaseTransport):
    """Sends through a client of its own, for the sake of HTTPS_PROXY, NO_PROXY and the like.

    Only a client reads those variables, and the user's does not once it is given a transport.
    """

    def __init__(self) -> None:
        self._client = httpx.Client()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        # A bare `Auth` leaves the request as the user's client has authorised it.
        return self._client.send(request, stream=True, auth=httpx.Auth())

    def close(self) -> None:
        self._client.close()


class _AsyncDefaultTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._client = httpx.AsyncClient()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._client.send(request, stream=True, auth=httpx.Auth())

    async def aclose(self) -> None:
        await self._client.aclose()


class _Exchange(httpx.SyncByteStream, httpx.AsyncByteStream):
    """Stands in for a reply's body, so that streaming still works and its end is what is timed."""

    def __init__(self, project: Project, request: httpx.Request, defaults: dict[str, Any]) -> None:
        url = request.url
        fields: dict[str, Any] = {"endpoint": url.path.strip("/") or url.host, **defaults}
        fields |= request.extensions.get("generation", {})
        if "input" not in fields and isinstance(request.stream, httpx.ByteStream):
            fields["input"] = _json_fields(request.read())
        self._price = fields.get("cost_usd")
        # Checked now, but charged only if the request succeeds.
        project.generation(**{name: value for name, value in fields.items() if name != "slot"})
        fields.pop("cost_usd", None)
        self._call = project.generation(**fields)
        self._call.secrets = secrets_in(
            [*request.headers.multi_items(), *url.params.multi_items(), ("password", url.password)]
        )
        self._has_slot = fields.get("slot") is not None
        self._reply: httpx.Response | None = None
        self._body: bytearray | None = None
        self._media_type = ""
        self._whole = False

    def watch(self, reply: httpx.Response) -> httpx.Response:
        self._reply = reply
        self._media_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
        if self._is_take or self._media_type.endswith("json"):
            self._body = bytearray()
        return httpx.Response(
            reply.status_code, headers=reply.headers, stream=self, extensions=reply.extensions
        )

    @property
    def _is_take(self) -> bool:
        return self._has_slot and self._media_type.startswith(_MEDIA)

    @property
    def _source(self) -> Any:
        assert self._reply is not None
        return self._reply.stream

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from map(self._seen, self._source)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.finish(error)
            raise
        self._whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._source:
                yield self._seen(chunk)
        except GeneratorExit:
            raise
        except BaseException as error:
            await self.finish_in_thread(error)
            raise
        self._whole = True

    def close(self) -> None:
        try:
            self._source.close()
        finally:
            self.finish()

    async def aclose(self) -> None:
        try:
            await self._source.aclose()
        finally:
            await self.finish_in_thread()

    def _seen(self, chunk: bytes) -> bytes:
        if self._body is not None:
            self._body += chunk
            if len(self._body) > MAX_ENTRY_BYTES and not self._is_take:
                self._body = None
        return chunk

    async def finish_in_thread(self, error: BaseException | None = None) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.finish, error)

    def finish(self, error: BaseException | None = None) -> None:
        if self._reply is not None and not self._call.finished:
            try:
                self._record(self._reply)
            except httpx.DecodingError as undecodable:
                error = error or undecodable
        self._call.finish(error)

    def _record(self, reply: httpx.Response) -> None:
        ids = (text(reply.headers.get(name)) for name in _REQUEST_ID_HEADERS)
        self._call.record(request_id=next(filter(None, ids), None))
        if reply.is_success:
            self._call.record(cost_usd=self._price)
        else:
            self._call.record(status="error", error=f"HTTP {reply.status_code}")
        if self._body is None or not self._whole:
            return
        # A response of its own undoes gzip and the like.
        body = httpx.Response(200, headers=reply.headers, content=bytes(self._body)).content
        if not self._is_take:
            fields = _json_fields(body)
            self._call.record(request_id=text(fields.get("request_id")))
            if url := _output_url(fields):
                self._call.record(output={"url": url})
        elif reply.is_success:
            extension = _EXTENSIONS.get(self._media_type) or mimetypes.guess_extension(
                self._media_type
            )
            self._call.output(body, ext=extension)


def _json_fields(body: bytes) -> dict[str, Any]:
    """The body's object, with inline files cut short. Empty for what an entry cannot hold."""
    fields, problems = json_object(body, depth=1)
    return {} if problems else without_inline_files(fields)


def _output_url(reply: dict[str, Any]) -> str | None:
    images = reply.get("images")
    first = images[0] if isinstance(images, list) and images else None
    outputs = (first, reply.get("video"), reply.get("audio"))
    urls = (text(output.get("url")) for output in outputs if isinstance(output, dict))
    return next(filter(None, urls), None)
