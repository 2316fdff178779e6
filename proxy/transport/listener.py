"""Accepts connections, and hands each request to a handler."""

import asyncio
import functools
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import StreamReader
from aiohttp.http import RawRequestMessage, StreamWriter

from proxy.settings.values import Address
from proxy.transport import descriptors, stalls, tunnel
from proxy.transport.budget import Budget
from proxy.transport.callers import Caller, Callers
from proxy.transport.inbound import Inbound

BACKLOG = 4096
RESERVE_SECONDS = 0.25  # how long a connection may idle on one of the last descriptors

_AT_ONCE = 256
_PAUSE_SECONDS = 0.05

Handler = Callable[[Inbound], Awaitable["Handover | None"]]


@dataclass(frozen=True, slots=True)
class Handover:
    """A handler's answer to a CONNECT in whose tunnel the caller speaks HTTP: who is to serve those requests."""

    end: tunnel.End
    handler: Handler


class Listener:
    def __init__(self, address: Address, handler: Handler, budget: Budget, is_closing: Callable[[], bool]) -> None:
        """While `is_closing()`, each answer closes its connection. Raises `OSError`."""
        self._socket = _bound(address)
        self.address = Address(*self._socket.getsockname()[:2])
        self._budget, self._is_closing = budget, is_closing
        self._loop = asyncio.get_running_loop()
        self._open: set[Inbound] = set()
        self._adopting: set[asyncio.Task[None]] = set()
        self._callers, self._handler = Callers(), handler
        self._watch()

    @property
    def has_sent_all(self) -> bool:
        transports = (connection.transport for connection in self._callers.connections)
        return not self._open and not any(each and each.get_write_buffer_size() for each in transports)

    def stop_accepting(self) -> None:
        """Callers who are already connected are still taken."""
        self._accept()
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def cut_short(self) -> None:
        """Each request under way gets an error, if its answer has not begun."""
        for inbound in self._open:
            inbound.cut_short()

    async def close(self) -> None:
        await self._callers.shutdown(0.01)

    def _caller(self, handler: Handler, *, on_reserve: bool = False) -> Caller:
        serve = functools.partial(self._serve, handler, on_reserve)
        return Caller(self._callers, serve, RESERVE_SECONDS) if on_reserve else Caller(self._callers, serve)

    async def _serve(
        self,
        handler: Handler,
        on_reserve: bool,
        caller: Caller,
        head: RawRequestMessage,
        body: StreamReader,
        writer: StreamWriter,
    ) -> bool:
        if on_reserve:
            inbound = Inbound(caller, head, body, writer, self._budget, lambda: True, descriptors.refusal())
        else:
            inbound = Inbound(caller, head, body, writer, self._budget, self._is_closing, None)
        self._open.add(inbound)
        try:
            if handover := await handler(inbound):
                self._serve_tunnel(caller, handover)
        except ConnectionError:
            inbound.break_off()
        finally:
            self._open.remove(inbound)
            inbound.hold.release()
        return inbound.is_reusable

    def _serve_tunnel(self, former: Caller, handover: Handover) -> None:
        """As a new connection, since aiohttp's parser takes nothing after a CONNECT for a request."""
        transport, caller = handover.end.transport, self._caller(handover.handler)
        former.transport = None  # or it would close that
        self._loop.call_soon(former.connection_lost, None)
        transport.set_protocol(caller)
        caller.connection_made(transport)
        transport.resume_reading()
        caller.data_received(handover.end.received)

    def _watch(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket, self._accept)

    def _pause(self) -> None:
        self._loop.remove_reader(self._socket)
        self._loop.call_later(_PAUSE_SECONDS, self._watch)

    def _accept(self) -> None:
        """uvloop's own server takes one for each turn of the loop, so a probe would wait behind every new caller."""
        for _ in range(_AT_ONCE):
            try:
                connection = self._socket.accept()[0]
            except (BlockingIOError, ConnectionAbortedError):
                return None
            except OSError:  # out of descriptors or memory; trying again at once would spin
                return self._pause()
            left = descriptors.left_after(connection.fileno())
            task = self._loop.create_task(self._adopt(connection, on_reserve=left < descriptors.RESERVE))
            self._adopting.add(task)
            task.add_done_callback(self._adopting.discard)
            if left < descriptors.RESERVE // 4:  # the very last are for the other listeners
                return self._pause()
        return None

    async def _adopt(self, connection: socket.socket, *, on_reserve: bool) -> None:
        try:
            await self._loop.connect_accepted_socket(
                lambda: self._caller(self._handler, on_reserve=on_reserve), connection
            )
        except OSError:  # the caller has already gone
            connection.close()


def _bound(address: Address) -> socket.socket:
    """`::` is every address of both families, or of IPv4 where there is no other."""
    is_dual = address.host == "::" and socket.has_dualstack_ipv6()
    host = "0.0.0.0" if address.host == "::" and not is_dual else address.host
    choices = socket.getaddrinfo(host, address.port, type=socket.SOCK_STREAM)
    family, *_, place = min(choices)  # IPv4, where a name such as localhost has both
    bound = socket.create_server(place, family=family, backlog=BACKLOG, dualstack_ipv6=is_dual)
    bound.setblocking(False)
    stalls.limit(bound)
    return bound
