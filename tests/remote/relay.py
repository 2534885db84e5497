"""A relay in front of MinIO, on loopback, that behaves as a bad line or another service does."""

import re
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus

_PIECE_BYTES = 1 << 15
LOSE_ANSWER = object()


def refusal(status, code, message=""):
    """An error as S3 words it."""
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    return f"{line}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Request:
    def __init__(self, head):
        self.head = head
        self.method, self.path, _ = head.split(" ", 2)

    def header(self, name):
        match = re.search(rf"(?im)^{name}: ([^\r]*)", self.head)
        return match and match[1]


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.requests = []
        self.carried = 0  # Bytes, either way.
        self.budget = float("inf")  # Bytes, either way, before it stops.
        self.hangs = False  # Once stopped: stay silent, rather than hang up.
        self.outage_s = None  # Once stopped: how long until it works again.
        self.bytes_per_s = float("inf")  # Shared by all connections.
        # Sees each request and may change its head. It returns None to pass the request on, an
        # answer to give in MinIO's place, or LOSE_ANSWER to pass it on and then hang up.
        self.intercept = lambda request: None
        self._stopped_at = None
        self._line_free_at = 0.0
        self._lock = threading.Lock()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in (self._listener, *self._sockets):
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                muted = threading.Event()
                for work in (self._pass_requests, self._pass_answers):
                    arguments = (work, near, far, muted)
                    threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(self, work, near, far, muted):
        try:
            work(near, far, muted)
        except _Stopped:
            if self.hangs:
                return
        except OSError:
            pass
        _hang_up(near)
        _hang_up(far)

    def _pass_requests(self, near, far, muted):
        with near.makefile("rb") as stream:
            while head := _read_head(stream):
                self._carry(head)
                request = Request(head.decode())
                self.requests.append(f"{request.method} {request.path}")
                answer = self.intercept(request)
                if answer is LOSE_ANSWER:
                    muted.set()
                    answer = None
                if not answer:
                    far.sendall(request.head.encode())
                left = int(request.header("content-length") or 0)
                while left and (data := stream.read1(min(left, _PIECE_BYTES))):
                    left -= len(data)
                    self._carry(data)
                    if not answer:
                        far.sendall(data)
                if answer:
                    near.sendall(answer)

    def _pass_answers(self, near, far, muted):
        while (data := far.recv(_PIECE_BYTES)) and not muted.is_set():
            self._carry(data)
            near.sendall(data)

    def _carry(self, data):
        """Take as long as the line would, or raise if the line is down."""
        with self._lock:
            now = time.monotonic()
            if self._stopped_at and self.outage_s and now > self._stopped_at + self.outage_s:
                self.budget = float("inf")
            self.budget -= len(data)
            self._stopped_at = (self._stopped_at or now) if self.budget < 0 else None
            if self._stopped_at:
                raise _Stopped
            self.carried += len(data)
            self._line_free_at = max(self._line_free_at, now) + len(data) / self.bytes_per_s
            wait_s = self._line_free_at - now
        time.sleep(wait_s)


class _Stopped(Exception):
    pass


def _read_head(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.readline()):
            return None
        head += line
    return head


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
