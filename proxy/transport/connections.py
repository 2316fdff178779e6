"""Connections to upstreams, made of aiohttp's dialling, writer and parser.

Its `ClientSession` is not used. It suits a browser: it keeps cookies, follows redirects, invents headers, sends a
request again after a disconnect, and starts a task for every body. The parts below it are partly private, which
is why aiohttp's version has an upper bound.
"""

import asyncio
import contextlib
import functools
import itertools
import math
import re
import secrets
import socket
import ssl
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import cast

import aiohttp
from aiohttp import hdrs
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from proxy.transport import descriptors, tunnel
from proxy.transport.bodies import READ_AHEAD_BYTES, SLICE_BYTES, Parcel, Stream
from proxy.transport.errors import Problem, TransportError
from proxy.transport.headers import Headers, head_of
from proxy.transport.protocol import UpstreamProtocol
from shims.contracts.fields import METHODS_WITHOUT_A_BODY

CONNECT_SECONDS = 10
# Well below any server's idle time-out (uvicorn's is 5 s), or a request would race the server's close.
KEEP_ALIVE_SECONDS = 1
MAX_HEADER_BYTES = 32 << 10
# A forward proxy is told this, so that the sidecar knows a request of its own that comes back: RFC 9110 section 7.6.3.
OWN_VIA = f"1.1 qwen-sidecar-{secrets.token_hex(4)}"

_MAX_DESTINATIONS = 1024  # that are remembered; callers of QWEN_PROXY_LISTEN can name any number
_numbers = itertools.count(1)

ProxyFor = Callable[[URL], URL | None]  # the forward proxy that leads to a URL, if there is one


@dataclass(slots=True, eq=False)
class _Destination:
    """Where a connection leads, and how."""

    url: URL  # its origin, with any login
    tls: ssl.SSLContext | None
    via: URL | None  # a forward proxy
    is_tunnelled: bool  # by CONNECT. Otherwise the proxy is given each request, with its full URL
    passed: tuple[str, ...] = ()  # the `Via` values of a caller's own CONNECT
    closes_early: bool = False  # it has closed a kept connection, and no later one has lasted
    witness: UpstreamProtocol | None = None  # a connection that is left idle, to see whether it lasts


class Pool:
    """Keeps each connection for a moment after its answer, and lends the one that has idled longest.

    Some servers close a connection just after an answer, and do not say so. A request that meets that close is lost.
    So once a server has closed early, a borrower that `is_cautious` gets new connections, until one lasts again.
    """

    def __init__(self, idle_seconds: float | None, proxy_for: ProxyFor | None) -> None:
        self._loop, self._dialler = asyncio.get_running_loop(), aiohttp.TCPConnector(socket_factory=_new_socket)
        protocol: type[ResponseHandler] = UpstreamProtocol
        self._dialler._factory = functools.partial(protocol, loop=self._loop)
        self._idle_seconds, self._proxy_for = idle_seconds, proxy_for
        self._timeout = aiohttp.ClientTimeout(sock_connect=idle_seconds and CONNECT_SECONDS)
        self._destinations: dict[tuple[str, str, ssl.SSLContext | None, bool], _Destination] = {}
        self._idle: defaultdict[_Destination, deque[tuple[UpstreamProtocol, float]]] = defaultdict(deque)
        self._sweep: asyncio.TimerHandle | None = None
        self.may_connect = True
        self.latest = 0  # the number of the last connection that it made

    async def borrow(
        self, url: URL, tls: ssl.SSLContext | None, *, to_upgrade: bool, fresh: bool, is_cautious: bool
    ) -> "Loan":
        key = url.scheme, url.raw_authority, tls, to_upgrade
        if (destination := self._destinations.get(key)) is None:
            if len(self._destinations) >= _MAX_DESTINATIONS:
                self._destinations.clear()
            destination = self._destinations[key] = self._destination(url, tls, to_upgrade)
        idle = self._idle.get(destination)
        while idle:
            protocol, kept_until = idle.popleft()
            if not protocol.is_connected():
                destination.closes_early = True
            elif destination.closes_early and is_cautious and self.may_connect:
                self._see_if_it_lasts(destination, protocol)
            elif not fresh and monotonic() <= kept_until:
                return Loan(self, destination, protocol, self._idle_seconds)
            else:
                protocol.close()
        return Loan(self, destination, await self._open(destination), self._idle_seconds)

    def take_back(self, destination: _Destination, protocol: UpstreamProtocol) -> None:
        if protocol.should_close or self._dialler.closed:
            destination.closes_early |= protocol.may_be_stale and not protocol.is_connected()
            return protocol.close()
        self._idle[destination].append((protocol, monotonic() + KEEP_ALIVE_SECONDS))
        self._sweep = self._sweep or self._loop.call_later(KEEP_ALIVE_SECONDS, self._close_expired)
        return None

    async def open_tunnel(self, url: URL, passed: tuple[str, ...]) -> tunnel.End:
        """A connection that the pool does not keep. The scheme only chooses the forward proxy."""
        destination = self._destination(url, None, to_upgrade=True)
        destination.tls, destination.passed = None, passed
        return (await self._open(destination)).as_tunnel_end()

    def close_idle(self, kept_until: float = math.inf) -> None:
        for destination, idle in list(self._idle.items()):
            while idle and idle[0][1] <= kept_until:
                protocol = idle.popleft()[0]
                destination.closes_early |= not protocol.is_connected()
                protocol.close()
            if not idle:
                del self._idle[destination]

    async def close(self) -> None:
        """One that is on loan closes when it comes back."""
        self.close_idle()
        for destination in self._destinations.values():
            if destination.witness:
                destination.witness.close()
        await self._dialler.close()

    def _see_if_it_lasts(self, destination: _Destination, protocol: UpstreamProtocol) -> None:
        def conclude() -> None:
            destination.closes_early, destination.witness = not protocol.is_connected(), None
            protocol.close()

        if destination.witness:
            protocol.close()
        else:
            destination.witness = protocol
            self._loop.call_later(KEEP_ALIVE_SECONDS, conclude)

    def _close_expired(self) -> None:
        self.close_idle(monotonic())
        self._sweep = self._loop.call_later(KEEP_ALIVE_SECONDS, self._close_expired) if self._idle else None

    def _destination(self, url: URL, tls: ssl.SSLContext | None, to_upgrade: bool) -> _Destination:
        via = self._proxy_for(url) if self._proxy_for else None
        tls = (tls or _system_roots()) if url.scheme == "https" else None
        return _Destination(
            url.with_path(""), tls, via, is_tunnelled=via is not None and (tls is not None or to_upgrade)
        )

    async def _open(self, destination: _Destination) -> UpstreamProtocol:
        if not self.may_connect:
            raise TransportError(Problem.CONNECTION_CHANGED, "it closed the connection between two requests")
        first = destination.via or destination.url
        plain = URL.build(scheme="http", host=first.raw_host or "", port=first.port)
        with contextlib.ExitStack() as undo:
            undo.callback(self._dialler.clear_dns_cache, first.raw_host, first.port)  # the name may have moved
            request = aiohttp.ClientRequest("GET", plain, loop=self._loop)
            wire, opened = await self._dialler._create_direct_connection(request, [], self._timeout)
            undo.callback(wire.abort)
            await self._lead_on(protocol := cast(UpstreamProtocol, opened), destination)
            undo.pop_all()
        self.latest = next(_numbers)
        return protocol

    async def _lead_on(self, protocol: UpstreamProtocol, destination: _Destination) -> None:
        """From a TCP connection to one that takes requests."""
        url, via, seconds = destination.url, destination.via, self._timeout.sock_connect
        if via and via.scheme == "https":
            await protocol.start_tls(_system_roots(), via.raw_host or "", seconds)
        if via and destination.is_tunnelled:
            await _ask_for_tunnel(protocol, url, via, destination.passed)
        if destination.tls:
            await protocol.start_tls(destination.tls, url.raw_host or "", seconds)


@functools.cache
def _system_roots() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _ask_for_tunnel(protocol: UpstreamProtocol, url: URL, proxy: URL, passed: tuple[str, ...]) -> None:
    place = f"{url.host_subcomponent}:{url.port}"
    given = {"Host": place, "Via": ", ".join([*passed, OWN_VIA]), **_login_to(proxy)}
    lines = [f"CONNECT {place} HTTP/1.1", *(f"{name}: {value}" for name, value in given.items()), "", ""]
    head = await protocol.ask_for_tunnel("\r\n".join(lines).encode(errors="surrogateescape"), MAX_HEADER_BYTES)
    if (status := re.match(rb"HTTP/1\.[01] ([0-9]{3})", head)) is None:
        raise TransportError(Problem.UNREACHABLE, "the forward proxy's answer to CONNECT is not valid HTTP")
    if not 200 <= int(status[1]) < 300:
        raise TransportError(Problem.UNREACHABLE, f"the forward proxy answered HTTP {int(status[1])} to CONNECT")


def _login_to(proxy: URL) -> dict[str, str]:
    if proxy.raw_user is None and proxy.raw_password is None:
        return {}
    return {hdrs.PROXY_AUTHORIZATION: aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")}


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    with contextlib.ExitStack() as undo:
        made = undo.enter_context(socket.socket(*address[:3]))
        descriptors.check(made.fileno())
        undo.pop_all()
    return made


class Loan:
    """A connection, for one request and its answer."""

    __slots__ = ("_destination", "_idle_seconds", "_pool", "_protocol", "_upload", "peer")

    def __init__(
        self, pool: Pool, destination: _Destination, protocol: UpstreamProtocol, idle_seconds: float | None
    ) -> None:
        self._pool: Pool | None = pool  # until the connection has been given back
        self._destination, self._protocol, self._idle_seconds = destination, protocol, idle_seconds
        self._upload: asyncio.Task[None] | None = None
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
            headers.update(_login_to(proxy))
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
            self._upload = asyncio.create_task(self._send(body, writer))
        head, reader = await protocol.read()
        while 100 <= head.code < 200 and head.code != 101:
            head, reader = await protocol.read()
        if head.code != 101:
            reader.on_eof(self.end)
        return head, reader

    def as_tunnel_end(self) -> tunnel.End:
        """After a 101."""
        return self._protocol.as_tunnel_end()

    def end(self) -> None:
        """The connection is used again only if the request and the answer were both whole."""
        if self._upload and self._upload.cancel():
            self._protocol.force_close()
        self._upload = None
        if pool := self._pool:
            self._pool = None
            pool.take_back(self._destination, self._protocol)

    def abort(self) -> None:
        if self._pool:
            self._protocol.force_close()
        self.end()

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
    return headers
