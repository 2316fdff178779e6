"""One connection to an upstream: aiohttp's protocol, mended so that no byte that the upstream sent is lost."""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator
from ssl import SSLContext
from typing import cast

from aiohttp import ClientConnectionResetError, ClientPayloadError, StreamReader, hdrs
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage

from proxy.transport import tunnel

_PIECE_BYTES = 1 << 16
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class UpstreamProtocol(ResponseHandler):
    wire: asyncio.Transport  # the TCP connection: `transport` itself, or what is below its TLS
    peer = ""  # the address at the other end
    requests = 0  # how many it has been lent for
    has_received = False  # any byte, since the latest request began
    is_uploading = False
    _awaits_head = False
    _head_so_far = b""  # only its last bytes, which may begin the blank line
    _has_said_goodbye = False
    _moved_at = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if address := transport.get_extra_info("peername"):
            self.peer = f"[{address[0]}]:{address[1]}" if ":" in address[0] else f"{address[0]}:{address[1]}"
        self.wire = cast(asyncio.Transport, transport)

    async def start_tls(self, context: SSLContext, host: str, seconds: float | None) -> None:
        below = self.transport
        if below is None:
            raise ConnectionResetError
        self.transport = await self._loop.start_tls(
            below, self, context, server_hostname=host.rstrip("."), ssl_handshake_timeout=seconds
        )
        if self.transport is None or self.wire.is_closing():
            raise ConnectionResetError
        if below is self.wire:
            below.pause_reading()  # uvloop chooses how to read when reading starts
            below.set_protocol(_BelowTls(below))
            below.resume_reading()

    def as_tunnel_end(self) -> tunnel.End:
        received, self._tail = self._tail, b""
        return tunnel.End(self.transport or self.wire, self.wire, received)

    async def ask_for_tunnel(self, request: bytes, most_bytes: int) -> bytes:
        """Sends a CONNECT, and returns its answer's head. What follows is no HTTP, so aiohttp's parser is kept out."""
        end = self.as_tunnel_end()
        end.transport.write(request)
        end = await tunnel.read_start(end, lambda start: bool(_END_OF_HEAD.search(start)) or len(start) > most_bytes)
        head, *rest = _END_OF_HEAD.split(end.received, 1)
        self._tail = b"".join(rest)
        self._resume_transport_reading()
        return head if rest else b""

    @property
    def may_be_stale(self) -> bool:
        """Whether it had been used before its latest request, and has brought no byte since."""
        return self.requests > 1 and not self.has_received

    @property
    def has_unsent_bytes(self) -> bool:
        """Whether any are still to be given to the kernel, on a connection that is open."""
        if self.transport is None or self.wire.is_closing():
            return False
        return bool(self.wire.get_write_buffer_size() or self.transport.get_write_buffer_size())

    def expect_answer(self) -> None:
        self.requests += 1
        self.has_received, self._awaits_head, self._head_so_far = False, True, b""

    def write(self, *pieces: bytes | memoryview) -> None:
        if self.transport is None or self.transport.is_closing():
            raise ClientConnectionResetError
        self.transport.writelines(pieces)

    def data_received(self, data: bytes) -> None:
        """A head is parsed by itself: at stray bytes after an answer, aiohttp drops all that came in the same read."""
        if data:
            self.has_received = True
        start = 0
        while self._awaits_head and self._parser and not self._exception and start < len(data):
            end = self._end_of_head(data, start)
            super().data_received(data[start:end])
            start = end
        if not data or (start < len(data) and not self._exception):
            super().data_received(data[start:])
        if self._exception and self._payload and not self._payload.is_eof():  # aiohttp would leave its reader waiting
            self._payload.set_exception(self._exception)

    def _end_of_head(self, data: bytes, start: int) -> int:
        """Where the next blank line ends, or else where `data` does."""
        before = self._head_so_far
        if before and (found := _END_OF_HEAD.search(before + data[start : start + 2])):
            end = start + found.end() - len(before)
        else:
            found = _END_OF_HEAD.search(data, start)
            end = found.end() if found else len(data)
        self._head_so_far = b"" if found else (before + data[-2:])[-2:]
        return end

    def feed_data(self, data: tuple[RawResponseMessage, StreamReader], size: int = 0) -> None:
        """Takes each head from the parser. Stray bytes must never be read as the next request's answer."""
        head = data[0]
        if not self._awaits_head:
            self.force_close()
            if self.transport:
                self.transport.close()
            return
        self._awaits_head = 100 <= head.code < 200 and head.code != 101
        if head.code == 204 and (head.chunked or head.headers.get(hdrs.CONTENT_LENGTH, "0") != "0"):
            self.force_close()  # the body that it should not have may still be on its way
        super().feed_data(data, size)

    def eof_received(self) -> None:
        self._has_said_goodbye = True
        super().eof_received()

    def pause_reading(self) -> None:
        """Only TCP is ever paused. uvloop's TLS and aiohttp's parser each drop what they hold when the peer closes."""
        self._reading_paused = True
        self._pause_transport_reading()
        self._drop_timeout()

    def resume_reading(self, resume_parser: bool = True) -> None:
        """aiohttp calls this for each piece that is read. The parser is never paused, so most have nothing to do."""
        if self._reading_paused:
            super().resume_reading(resume_parser)

    def _pause_transport_reading(self) -> None:
        if not self.wire.is_closing():
            self.wire.pause_reading()

    def _resume_transport_reading(self) -> None:
        if not self.wire.is_closing():
            self.wire.resume_reading()

    def _reschedule_timeout(self) -> None:
        """aiohttp's own sets a new timer for each event of a stream, which costs as much as judging it."""
        if self._read_timeout:
            self._moved_at = self._loop.time()
            if self._read_timeout_handle is None:
                self._read_timeout_handle = self._loop.call_later(self._read_timeout, self._on_read_timeout)

    def _on_read_timeout(self) -> None:
        left = self._moved_at + (self._read_timeout or 0) - self._loop.time()
        if self._reading_paused:  # for a slow caller, so the silence is not the server's; resuming sets a new timer
            self._drop_timeout()
        elif left > 0:
            self._read_timeout_handle = self._loop.call_later(left, self._on_read_timeout)
        else:
            super()._on_read_timeout()

    def close(self) -> None:
        is_open = self.is_connected()
        if is_open and self.wire.get_write_buffer_size():
            self.abort()  # closing would wait for ever for a frozen server to take the rest
        super().close()
        if is_open:
            self.wire.close()  # TLS has said goodbye, and need not wait for a reply

    def connection_lost(self, exc: BaseException | None) -> None:
        if exc and self.transport is self.wire:
            for piece in _left_in(self.wire):
                self.data_received(piece)
        # An answer with no length ends with its connection, even with no TLS close_notify, as gunicorn's does. But
        # a reset is no ending, unless it only refuses the rest of an upload.
        is_reset = isinstance(exc, ConnectionResetError) and not (self._has_said_goodbye or self.is_uploading)
        if is_reset and self._payload and not self._payload.is_eof():
            self._payload.set_exception(ClientPayloadError())
            self._parser = None
        super().connection_lost(exc)


class _BelowTls(asyncio.BufferedProtocol):
    """Stands between TCP and uvloop's TLS, to hand it what is left in the socket when the connection fails."""

    def __init__(self, wire: asyncio.Transport) -> None:
        self._wire, self._tls = wire, cast(asyncio.BufferedProtocol, wire.get_protocol())

    def get_buffer(self, sizehint: int) -> memoryview:
        return cast(memoryview, self._tls.get_buffer(sizehint))

    def buffer_updated(self, nbytes: int) -> None:
        self._tls.buffer_updated(nbytes)

    def eof_received(self) -> bool | None:
        return self._tls.eof_received()

    def pause_writing(self) -> None:
        self._tls.pause_writing()

    def resume_writing(self) -> None:
        self._tls.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        for piece in _left_in(self._wire) if exc else ():
            self.get_buffer(len(piece))[: len(piece)] = piece
            self.buffer_updated(len(piece))
        self._tls.connection_lost(exc)


def _left_in(wire: asyncio.Transport) -> Iterator[bytes]:
    """A server that refuses an upload answers and closes. Our write then fails, with that answer still unread."""
    with contextlib.suppress(OSError, AttributeError):
        descriptor = wire.get_extra_info("socket").fileno()
        while piece := os.read(descriptor, _PIECE_BYTES):
            yield piece
