"""One request and its answer, on a connection that the pool has lent."""

import asyncio
import contextlib
import secrets
import ssl
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
from aiohttp import hdrs
from aiohttp.http import RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from proxy.transport import stalls, tunnel
from proxy.transport.bodies import READ_AHEAD_BYTES, SLICE_BYTES, Offer, Parcel, Stream
from proxy.transport.headers import Headers, head_of
from proxy.transport.protocol import UpstreamProtocol
from shims.contracts.fields import METHODS_WITHOUT_A_BODY

MAX_HEADER_BYTES = 32 << 10
# A forward proxy is told this, so that the sidecar knows a request of its own that comes back: RFC 9110 section 7.6.3.
OWN_VIA = f"1.1 qwen-sidecar-{secrets.token_hex(4)}"


@dataclass(slots=True, eq=False)
class Destination:
    """Where a connection leads, and how."""

    url: URL  # its origin, with any login
    tls: ssl.SSLContext | None
    via: URL | None  # a forward proxy
    is_tunnelled: bool  # by CONNECT. Otherwise the proxy is given each request, with its full URL
    passed: tuple[str, ...] = ()  # the `Via` values of a caller's own CONNECT
    closes_early: bool = False  # it has closed a kept connection, and no later one has lasted
    witness: UpstreamProtocol | None = None  # a connection that is left idle, to see whether it lasts


class Loan:
    """A connection, for one request and its answer."""

    __slots__ = (
        "_destination",
        "_give_back",
        "_idle_seconds",
        "_is_wanted",
        "_protocol",
        "_upload",
        "peer",
        "rest",
    )

    def __init__(
        self,
        give_back: Callable[[Destination, UpstreamProtocol], None],
        destination: Destination,
        protocol: UpstreamProtocol,
        idle_seconds: float | None,
    ) -> None:
        self._give_back: Callable[[Destination, UpstreamProtocol], None] | None = give_back  # until that is done
        self._destination, self._protocol, self._idle_seconds = destination, protocol, idle_seconds
        self._upload: asyncio.Task[None] | None = None
        self._is_wanted = False  # the rest of the request's body, though the answer has begun
        self.rest: asyncio.Task[None] | None = None  # sends that, if the answer has ended too
        self.peer = protocol.peer
        protocol.expect_answer()

    @property
    def may_be_stale(self) -> bool:
        return self._protocol.may_be_stale

    async def ask(
        self, method: str, url: URL, given: Headers, body: bytes | Stream
    ) -> tuple[RawResponseMessage, aiohttp.StreamReader]:
        """Returns when the answer's head has come, which may be before a stream has all been sent."""
        protocol, target, headers = self._protocol, url.raw_path_qs, _framed(method, self._destination.url, given, body)
        if (proxy := self._destination.via) and not self._destination.is_tunnelled:
            target = f"http://{url.host_port_subcomponent}{target}"
            headers.update(login_to(proxy))
            headers.add(hdrs.VIA, OWN_VIA)
        protocol.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=self._idle_seconds,
            read_bufsize=READ_AHEAD_BYTES,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        if self._idle_seconds:
            protocol.start_timeout()
        protocol.is_uploading, start = not isinstance(body, bytes), head_of(f"{method} {target} HTTP/1.1", headers)
        if isinstance(body, bytes):
            protocol.write(start + body)
        elif isinstance(body, Parcel):
            protocol.write(start, await body.read_some())
            if body.size <= SLICE_BYTES and not protocol.wire.get_write_buffer_size():  # most need no task
                body.drop()
                protocol.is_uploading = False
            else:
                self._upload = asyncio.create_task(self._send(body, StreamWriter(protocol, protocol._loop)))
        else:
            writer = StreamWriter(protocol, protocol._loop)
            writer.chunked, writer._headers_buf = "Transfer-Encoding" in headers, start  # it goes with the first piece
            if isinstance(body, Offer):
                writer.send_headers()
            self._upload = asyncio.create_task(self._send(body, writer))
        head, reader = await protocol.read()
        while 100 <= head.code < 200 and head.code != 101:
            if head.code == 100 and isinstance(body, Offer):
                body.accept()
            head, reader = await protocol.read()
        if protocol.is_uploading and 200 <= head.code < 400:
            self._is_wanted = head.code < 300 or not (isinstance(body, Offer) and body.is_open())
        if head.code != 101:
            reader.on_eof(self.end)
        return head, reader

    def as_tunnel_end(self) -> tunnel.End:
        """After a 101."""
        return self._protocol.as_tunnel_end()

    def end(self) -> None:
        """The connection is used again only if the request and the answer were both whole."""
        give_back, self._give_back = self._give_back, None
        if give_back is None:
            return
        if self._is_wanted and (self._upload or self._protocol.has_unsent_bytes):
            self.rest = asyncio.create_task(self._send_the_rest())
            return
        if self._upload and self._upload.cancel():
            self._protocol.force_close()
        self._upload = None
        give_back(self._destination, self._protocol)

    def abort(self) -> None:
        if self._give_back:
            self._is_wanted = False
            self._protocol.force_close()
        self.end()

    async def _send_the_rest(self) -> None:
        """A server may say 202 first, and read the body afterwards."""
        with contextlib.closing(self._protocol) as protocol:
            stalls.limit(protocol.wire.get_extra_info("socket"))
            if self._upload:
                await self._upload
            while protocol.has_unsent_bytes:
                await asyncio.sleep(0.02)

    async def _send(self, body: Stream, writer: StreamWriter) -> None:
        protocol = self._protocol
        try:
            await writer.drain()
            while piece := await body.read_some():
                await writer.write(piece)
                if protocol.wire.is_closing():  # TLS would go on taking pieces until the loop's next turn
                    raise ConnectionResetError
                del piece  # the next may be long in coming
                protocol.start_timeout()
            writer.set_eof()
            protocol.is_uploading = bool(protocol.wire.get_write_buffer_size())
        except ConnectionError:  # the upstream may have answered before it closed, so the reader says what happened
            protocol.force_close()
        except Exception as error:  # the stream itself has failed
            protocol.set_exception(error)
            if protocol.transport:
                protocol.transport.abort()
        self._upload = None


def _framed(method: str, origin: URL, given: Headers, body: bytes | Stream) -> Headers:
    headers: Headers = CIMultiDict(() if hdrs.HOST in given else ((hdrs.HOST, origin.host_port_subcomponent or ""),))
    headers.extend(given)
    if origin.raw_user is not None:
        headers.setdefault(hdrs.AUTHORIZATION, aiohttp.encode_basic_auth(origin.user or "", origin.password or ""))
    if isinstance(body, bytes):
        if body or method not in METHODS_WITHOUT_A_BODY or hdrs.CONTENT_LENGTH in headers:
            headers[hdrs.CONTENT_LENGTH] = str(len(body))
    elif isinstance(body, Parcel):
        headers[hdrs.CONTENT_LENGTH] = str(body.size)
    elif hdrs.CONTENT_LENGTH not in headers:
        headers[hdrs.TRANSFER_ENCODING] = "chunked"
    if isinstance(body, Offer):
        headers[hdrs.EXPECT] = "100-continue"
    return headers


def login_to(proxy: URL) -> dict[str, str]:
    if proxy.raw_user is None and proxy.raw_password is None:
        return {}
    return {hdrs.PROXY_AUTHORIZATION: aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")}
