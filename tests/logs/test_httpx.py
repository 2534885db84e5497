import asyncio
import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from .lines import GENERATIONS, logged

httpx = pytest.importorskip("httpx")
from cas.httpx import AsyncLoggedTransport, LoggedTransport  # noqa: E402

FIELDS = {"provider": "acme", "kind": "image"}
REPLY = {
    "request_id": "r-1",
    "images": [{"url": "https://cdn.example.com/a.png?Expires=1&s=signed"}],
}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = b"pixels" if self.path == "/png" else json.dumps(REPLY).encode()
        body = gzip.compress(body)
        self.send_response(503 if self.path == "/busy" else 200)
        self.send_header("content-type", "image/png" if self.path == "/png" else "application/json")
        self.send_header("content-encoding", "gzip")
        self.send_header("x-request-id", "from-header")
        self.send_header("content-length", str(len(body) + (self.path == "/cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Proxy(Provider):
    """Answers in the origin's place, with a status by which a test knows it."""

    def do_POST(self):
        self.send_response(203)
        self.end_headers()

    def do_CONNECT(self):
        self.send_error(407)


def serve(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def address():
    yield from serve(Provider)


@pytest.fixture(scope="module")
def proxy():
    yield from serve(Proxy)


@pytest.fixture(autouse=True)
def no_proxy_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def client(project, address):
    transport = LoggedTransport(project, **FIELDS, cost_usd=0.15)
    with httpx.Client(transport=transport, base_url=address) as client:
        yield client


def test_a_request_fills_in_its_entry(project, client):
    note = {"generation": {"note": "first"}}
    assert client.post("/acme/paint", json={"prompt": "dawn"}, extensions=note).json() == REPLY
    [row] = logged(project)
    assert row.pop("timestamp") and row.pop("latency_ms") >= 0
    assert row == FIELDS | {
        "endpoint": "acme/paint",
        "input": {"prompt": "dawn"},
        "status": "ok",
        "note": "first",
        "cost_usd": 0.15,
        "request_id": "r-1",
        "output": {"url": "https://cdn.example.com/a.png"},
    }


def test_failures_are_entries_too(project, client):
    assert client.post("/busy").status_code == 503
    with pytest.raises(httpx.RemoteProtocolError):
        client.post("/cut")
    busy, cut = logged(project)
    assert (busy["status"], busy["error"], "cost_usd" in busy) == ("error", "HTTP 503", False)
    assert cut["status"] == "error" and cut["error"].startswith("RemoteProtocolError")


def test_a_reply_that_is_media_becomes_a_take_unless_it_was_abandoned(project, client):
    slot = {"generation": {"slot": "sky"}}
    with client.stream("POST", "/png", extensions=slot):
        assert not (project.root / GENERATIONS).exists()
    client.post("/png", extensions=slot)
    abandoned, whole = logged(project)
    assert "output" not in abandoned and whole["request_id"] == "from-header"
    assert project.get("sky@v1") == (project.root / "assets/sky.png").read_bytes() == b"pixels"


def test_the_async_transport(project, address):
    async def ask():
        transport = AsyncLoggedTransport(project, **FIELDS)
        async with httpx.AsyncClient(transport=transport, base_url=address) as client:
            paths = ("/paint", "/busy", "/cut")
            await asyncio.gather(*map(client.post, paths), return_exceptions=True)

    asyncio.run(ask())
    rows = sorted((row["endpoint"], row["status"]) for row in logged(project))
    assert rows == [("busy", "error"), ("cut", "error"), ("paint", "ok")]


@pytest.mark.parametrize("fails", [False, True])
def test_credentials_reach_no_file(project, fails):
    secrets = [
        "bearer-word",
        "header-word",
        "query word/+",
        "oddly-named-0123",
        "cookie-0123456",
        "user-word",
    ]

    def echo(request):
        if fails:
            raise httpx.ConnectError(f"{request.url} {request.headers.raw} {secrets}")
        url = f"https://cdn.example.com/{secrets[0]}/a.mp4?{request.url.query.decode()}"
        return httpx.Response(200, json={"request_id": " ".join(secrets), "video": {"url": url}})

    client = httpx.Client(transport=LoggedTransport(project, httpx.MockTransport(echo), **FIELDS))
    request = client.build_request(
        "POST",
        f"https://me:{secrets[5]}@api.example.com/paint",
        params={"api_key": secrets[2], "k": secrets[3]},
        headers={
            "Authorization": f"Bearer {secrets[0]}",
            "xi-api-key": secrets[1],
            "Cookie": f"theme=dark; id={secrets[4]}",
        },
        json={
            "apiKey": "body-word",
            "max_tokens": 9,
            "prompt": "Like https://example.com/watch?v=abc, why not?",
            "image_url": "https://example.com/a.png?X-Amz-Signature=signed-word",
        },
    )
    try:
        client.send(request, auth=lambda request: request)
    except httpx.ConnectError:
        assert fails
    [row] = logged(project)
    assert row["status"] == ("error" if fails else "ok")
    assert row["input"]["prompt"] == "Like https://example.com/watch?v=abc, why not?"
    assert row["input"]["max_tokens"] == 9
    written = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert b"word" not in written and b"0123456" not in written and b"named-0123" not in written


def test_a_body_that_cannot_be_logged_does_not_stop_the_request(project, client):
    client.post("/paint", content=b'{"a":' * 63 + b"[]" + b"}" * 63)
    client.post("/paint", json={"image": "data:image/png;base64," + "A" * 2000})
    deep, inline = logged(project)
    assert deep["input"] == {} and inline["input"]["image"].endswith("(2,022 characters)")


def post(project, url):
    with httpx.Client(transport=LoggedTransport(project, **FIELDS)) as client:
        return client.post(url)


def post_async(project, url):
    async def ask():
        async with httpx.AsyncClient(transport=AsyncLoggedTransport(project, **FIELDS)) as client:
            return await client.post(url)

    return asyncio.run(ask())


@pytest.mark.parametrize("send", [post, post_async])
def test_the_proxy_variables_apply(project, address, proxy, monkeypatch, send):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(httpx.ProxyError, match="407"):
        send(project, address.replace("http:", "https:"))
    assert send(project, address).status_code == 200
    monkeypatch.setenv("HTTP_PROXY", proxy)
    assert send(project, address).status_code == 203
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert send(project, address).status_code == 200
    assert [row["status"] for row in logged(project)] == ["error", "ok", "ok", "ok"]
