"""Takes a request whose target has bytes outside ASCII, as from `curl 'http://…?q=é'`.

Most servers do, but aiohttp's parser in C refuses it. So a connection that opens with such a request gets aiohttp's
parser in Python. Only at a connection's start is it certain, and free, to know where a request begins.
"""

import re
from typing import Any

from aiohttp import web
from aiohttp.http_parser import HttpRequestParserPy
from aiohttp.web_protocol import MAX_MSG_QUEUE_SIZE, RequestPayloadError

_RAW_TARGET = re.compile(rb"[A-Z-]++ [!-~]*+[\x80-\xff]")


def protocol_of(server: web.Server) -> web.RequestHandler:
    """For a new connection."""
    protocol = server()
    protocol._parser = _Undecided(protocol)  # type: ignore[assignment]
    return protocol


class _Undecided:
    """Stands in for the connection's parser until its first bytes have come."""

    def __init__(self, protocol: web.RequestHandler) -> None:
        self._protocol, self._usual = protocol, protocol._parser

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def feed_data(self, data: bytes) -> Any:
        if not data:
            return (), False, b""
        parser = self._protocol._parser = self._in_python() if _RAW_TARGET.match(data) else self._usual
        assert parser
        return parser.feed_data(data)

    def _in_python(self) -> HttpRequestParserPy:
        protocol = self._protocol
        return HttpRequestParserPy(
            protocol,
            protocol._loop,
            protocol._read_bufsize,
            max_line_size=protocol.max_line_size,
            max_field_size=protocol.max_field_size,
            max_headers=protocol.max_headers,
            payload_exception=RequestPayloadError,
            auto_decompress=False,
            max_msg_queue_size=MAX_MSG_QUEUE_SIZE,
        )
