"""A TCP relay in front of MinIO, which counts requests and can stop midway."""

import re
import socket
import threading
from contextlib import suppress

_REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) (/\S*) HTTP/1\.1\r\n")


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.requests = []
        self.budget = float("inf")  # Bytes, either way, before it stops.
        self.hangs = False  # Once stopped: stay silent, rather than hang up.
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
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.budget -= len(data)
                if self.budget < 0:
                    if self.hangs:
                        return
                    break
                if match := _REQUEST.match(data):
                    self.requests.append(b" ".join(match.groups()).decode())
                target.sendall(data)
        _hang_up(source)
        _hang_up(target)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
