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
import socket
import ssl
from collections import defaultdict, deque
from collections.abc import Callable
from time import monotonic
from typing import cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from proxy.transport import descriptors, tunnel
from proxy.transport.errors import Problem, TransportError
from proxy.transport.loans import MAX_HEADER_BYTES, OWN_VIA, Destination, Loan, login_to
from proxy.transport.protocol import UpstreamProtocol

CONNECT_SECONDS = 10
# Well below any server's idle time-out (uvicorn's is 5 s), or a request would race the server's close.
KEEP_ALIVE_SECONDS = 1
_MAX_DESTINATIONS = 1024  # that are remembered; callers of QWEN_PROXY_LISTEN can name any number
_numbers = itertools.count(1)

ProxyFor = Callable[[URL], URL | None]  # the forward proxy that leads to a URL, if there is one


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
        self._destinations: dict[tuple[str, str, ssl.SSLContext | None, bool], Destination] = {}
        self._idle: defaultdict[Destination, deque[tuple[UpstreamProtocol, float]]] = defaultdict(deque)
        self._sweep: asyncio.TimerHandle | None = None
        self.may_connect = True
        self.latest = 0  # the number of the last connection that it made

    async def borrow(
        self, url: URL, tls: ssl.SSLContext | None, *, to_upgrade: bool, fresh: bool, is_cautious: bool
    ) -> Loan:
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
                return Loan(self._take_back, destination, protocol, self._idle_seconds)
            else:
                protocol.close()
        return Loan(self._take_back, destination, await self._open(destination), self._idle_seconds)

    def _take_back(self, destination: Destination, protocol: UpstreamProtocol) -> None:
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

    def _see_if_it_lasts(self, destination: Destination, protocol: UpstreamProtocol) -> None:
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

    def _destination(self, url: URL, tls: ssl.SSLContext | None, to_upgrade: bool) -> Destination:
        via = self._proxy_for(url) if self._proxy_for else None
        tls = (tls or _system_roots()) if url.scheme == "https" else None
        return Destination(
            url.with_path(""), tls, via, is_tunnelled=via is not None and (tls is not None or to_upgrade)
        )

    async def _open(self, destination: Destination) -> UpstreamProtocol:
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

    async def _lead_on(self, protocol: UpstreamProtocol, destination: Destination) -> None:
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
    given = {"Host": place, "Via": ", ".join([*passed, OWN_VIA]), **login_to(proxy)}
    lines = [f"CONNECT {place} HTTP/1.1", *(f"{name}: {value}" for name, value in given.items()), "", ""]
    head = await protocol.ask_for_tunnel("\r\n".join(lines).encode(errors="surrogateescape"), MAX_HEADER_BYTES)
    if (status := re.match(rb"HTTP/1\.[01] ([0-9]{3})", head)) is None:
        raise TransportError(Problem.UNREACHABLE, "the forward proxy's answer to CONNECT is not valid HTTP")
    if not 200 <= int(status[1]) < 300:
        raise TransportError(Problem.UNREACHABLE, f"the forward proxy answered HTTP {int(status[1])} to CONNECT")


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    with contextlib.ExitStack() as undo:
        made = undo.enter_context(socket.socket(*address[:3]))
        descriptors.check(made.fileno())
        undo.pop_all()
    return made
