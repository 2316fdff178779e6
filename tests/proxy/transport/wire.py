"""A caller's connection, for tests that choose every byte."""

import contextlib
import http.client
import socket


class Wire:
    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)), timeout=30)
        self.send, self._incoming = self._socket.sendall, self._socket.makefile("rb")

    def answer(self):
        """The next one's status and text. It must state its length, if it has a body."""
        status = int(self._incoming.readline().split()[1])
        self.headers = http.client.parse_headers(self._incoming)
        return status, self._incoming.read(int(self.headers.get("Content-Length", 0))).decode()

    def is_closed(self):
        with contextlib.suppress(ConnectionResetError):
            return self._incoming.read() == b""
        return True

    def hang_up(self):
        self._incoming.close()
        self._socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
