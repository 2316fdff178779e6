"""The client that calls tools and the model server, and their answers."""

import asyncio
import contextlib
import os
import ssl
from collections import defaultdict
from ssl import SSLContext
from typing import Self

import aiohttp
from aiohttp import hdrs
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from proxy.transport import descriptors, tunnel
from proxy.transport.bodies import AIOHTTP_ERRORS, Incoming, Parcel, Stream
from proxy.transport.budget import SMALL_BYTES
from proxy.transport.connections import Pool, ProxyFor
from proxy.transport.errors import Problem, TransportError, UnreadableAnswerError
from proxy.transport.headers import Headers, end_to_end, reason_phrase, writable
from proxy.transport.loans import MAX_HEADER_BYTES, Loan

# A chunk that has not all come is held for so long, and up to so many bytes. Past that it goes on in parts.
CHUNK_PAUSE_SECONDS = 0.25
MAX_CHUNK_BYTES = 1 << 20

_SAFE_TO_RESEND = ("GET", "HEAD", "OPTIONS")
_PARSER_LIMITS = {  # by how aiohttp's message starts; the rest of it quotes the answer
    "Too many headers": "its answer has more than 128 headers",
    "Got more than": f"its answer has a header of more than {MAX_HEADER_BYTES >> 10} KiB",
}


class Answer(Incoming):
    """An upstream's answer, whose body is still to be read. Its receiver closes it, as by `with`."""

    __slots__ = ("_is_in_a_chunk", "_loan", "headers", "is_chunked", "peer", "reason", "status", "url")

    def __init__(self, url: URL, head: RawResponseMessage, reader: aiohttp.StreamReader, loan: Loan) -> None:
        super().__init__(reader)
        self.url, self.status, self.reason = url, head.code, reason_phrase(head.reason)
        self.headers, self._loan = writable(end_to_end(head.headers)), loan
        self.peer = loan.peer  # the address that answered
        self.is_chunked, self._is_in_a_chunk = head.chunked and reader is not aiohttp.EMPTY_PAYLOAD, False

    @property
    def is_upgrade(self) -> bool:
        """Whether the upstream has accepted a WebSocket. There is then no body, and only `Inbound.relay` can go on."""
        return self.status == 101

    async def read_chunks(self) -> list[bytes]:
        """Whatever has come, cut as the upstream cut it: clients such as etcd3gw parse each HTTP chunk by itself.

        It is empty at the end.
        """
        reader, start, size = self._reader, list[bytes](), 0
        while self.is_chunked:
            if ends := [end for end in reader._http_chunk_splits or () if end > reader._cursor - size]:
                chunks, self._is_in_a_chunk = [reader._read_nowait(end - reader._cursor) for end in ends], False
                return [b"".join([*start, chunks[0]]), *chunks[1:]] if start else chunks
            if size > (0 if self._is_in_a_chunk else MAX_CHUNK_BYTES):
                break
            if reader._buffer:
                start.append(reader._read_nowait(-1))
                size += len(start[-1])
            elif reader.is_eof() or reader.exception() or not await self._moves(CHUNK_PAUSE_SECONDS if start else None):
                break
        self._is_in_a_chunk = bool(start)
        piece = b"".join(start) or await self.read_some()
        return [piece] if piece else []

    async def _moves(self, seconds: float | None) -> bool:
        """Waits for more of the body. If that has failed, `read_some` says why."""
        with contextlib.suppress(TimeoutError, *AIOHTTP_ERRORS):
            async with asyncio.timeout(seconds):
                await self._reader._wait("read_chunks")
            return True
        return False

    def replica(self, header: str | None) -> dict[str, str]:
        """The fields of a log line that say who answered. `header` is one in which replicas name themselves."""
        if header and header in self.headers:
            name = self.headers[header][:200].encode(errors="replace").decode()  # its bytes may not be UTF-8
            return {"upstream": self.peer, "replica": name}
        return {"upstream": self.peer}

    def as_tunnel_end(self) -> tunnel.End:
        return self._loan.as_tunnel_end()

    async def until_sent(self) -> None:
        """After an answer that has ended before its request's body, waits until that has gone too.

        It goes on if the waiter is cancelled: a caller may hang up once it has sent all, and has its answer.
        """
        if self._loan.rest:
            await asyncio.shield(self._loan.rest)

    def close(self) -> None:
        """Unless the body has all come this closes the connection, which stops a generation."""
        if self.is_upgrade:
            self._loan.abort()
        elif not self._reader.is_eof():
            self._reader.set_exception(aiohttp.ClientConnectionError())  # for a task that is still reading
            self._loan.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _explained(self, error: Exception) -> Exception:
        return _explained(error, Problem.BROKEN_OFF)


class Sender:
    """What a `Client` and a `PinnedConnection` have in common. It follows no redirect."""

    stays_with_its_replica = False  # then it never gives up an open connection, which may lead to a session

    def __init__(self, idle_seconds: float | None, proxy_for: ProxyFor | None) -> None:
        self._pool = Pool(idle_seconds, proxy_for)

    async def request(
        self, method: str, url: URL, headers: Headers, body: bytes | Stream | None = None, tls: SSLContext | None = None
    ) -> Answer:
        """Returns when the answer's headers have come. Only `Host` and the body's framing are added to `headers`.

        An upstream may close a kept connection just as it is used again. A GET, HEAD or OPTIONS that got no byte on
        such a one is sent once more, on a new connection. Nothing else is ever sent twice.
        """
        if isinstance(body, Parcel) and body.size <= SMALL_BYTES:  # it goes in one packet with the head
            body = body.unwrapped()
        body, to_upgrade, is_resent = body or b"", hdrs.UPGRADE in headers, False
        may_resend = method in _SAFE_TO_RESEND and isinstance(body, bytes) and self._pool.may_connect
        is_cautious = not (may_resend or self.stays_with_its_replica)
        while True:
            loan = None
            try:
                loan = await self._pool.borrow(
                    url, tls, to_upgrade=to_upgrade, fresh=is_resent, is_cautious=is_cautious
                )
                sent = Parcel(body) if isinstance(body, bytes) and len(body) > SMALL_BYTES else body
                if not may_resend:
                    body = sent  # so that a parcel's bytes are let go once they have gone
                head, reader = await loan.ask(method, url, headers, sent)
                if head.code == 101 and not (to_upgrade and head.upgrade):
                    raise HttpProcessingError
                return Answer(url, head, reader, loan)
            except BaseException as error:
                if loan:
                    loan.abort()
                if not isinstance(error, AIOHTTP_ERRORS):
                    raise
                if not (may_resend and loan and loan.may_be_stale) or isinstance(error, TimeoutError):
                    raise _explained(error, Problem.UNREACHABLE) from None
            may_resend, is_resent = False, True

    async def close(self) -> None:
        await self._pool.close()


class PinnedConnection(Sender):
    """Sends several requests on one connection, and so to one replica.

    The first request of a loan may open the connection. If a later one would have to, it raises
    `Problem.CONNECTION_CHANGED` before any byte is written. Each answer must be read to its end, or it closes.
    Its borrower gives it back, as by `with`.
    """

    def __init__(self, idle_seconds: float | None, proxy_for: ProxyFor | None, free: list["PinnedConnection"]) -> None:
        super().__init__(idle_seconds, proxy_for)
        self._free = free

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back()

    def give_back(self) -> None:
        self.unpin()
        self._free.append(self)

    @property
    def number(self) -> int:
        """After a request, which connection it went on. No two have the same number."""
        return self._pool.latest

    async def request(
        self, method: str, url: URL, headers: Headers, body: bytes | Stream | None = None, tls: SSLContext | None = None
    ) -> Answer:
        try:
            return await super().request(method, url, headers, body, tls)
        finally:
            self._pool.may_connect = False

    def unpin(self) -> None:
        self._pool.may_connect = True

    def hang_up(self) -> None:
        """The next request opens a new connection, which may reach another replica."""
        self._pool.close_idle()
        self.unpin()


class Client(Sender):
    """With `idle_seconds`, an upstream that neither takes nor sends a byte for so long is `Problem.SILENT`.

    Without `proxy_for`, every upstream is reached directly.
    """

    def __init__(self, idle_seconds: float | None = None, proxy_for: ProxyFor | None = None) -> None:
        super().__init__(idle_seconds, proxy_for)
        self._idle_seconds, self._proxy_for = idle_seconds, proxy_for
        self._to_lend: defaultdict[str, list[PinnedConnection]] = defaultdict(list)

    def pinned(self, owner: str, *, stays_with_its_replica: bool = True) -> PinnedConnection:
        """Lends one of `owner`'s connections to one call."""
        free = self._to_lend[owner]
        connection = free.pop() if free else PinnedConnection(self._idle_seconds, self._proxy_for, free)
        connection.stays_with_its_replica = stays_with_its_replica
        return connection

    async def open_tunnel(self, url: URL, passed: tuple[str, ...]) -> tunnel.End:
        """To the URL's host and port, with no TLS. `passed` is the caller's `Via`. Its receiver closes it."""
        try:
            return await self._pool.open_tunnel(url, passed)
        except AIOHTTP_ERRORS as error:
            raise _explained(error, Problem.UNREACHABLE) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for free in self._to_lend.values():
            while free:
                await free.pop().close()
        await self.close()


def joined(base: URL, rest: str, query: str) -> URL:
    """`base` with a caller's path and query, exactly as the caller encoded them."""
    if not rest and not query:
        return base
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/") + rest if rest else base.raw_path,
        query_string="&".join(filter(None, (base.raw_query_string, query))),
        encoded=True,
    )


def _explained(error: Exception, otherwise: Problem) -> TransportError:
    if descriptors.ran_out(error):
        return descriptors.refusal()
    if isinstance(error, HttpProcessingError):
        limits = (said for start, said in _PARSER_LIMITS.items() if error.message.startswith(start))
        return UnreadableAnswerError(otherwise, next(limits, "its answer is not valid HTTP"))
    problem = Problem.SILENT if isinstance(error, aiohttp.SocketTimeoutError) else otherwise
    return TransportError(problem, _described(error))


def _described(error: Exception) -> str:
    """Why a connection failed. aiohttp's own text may quote the URL, with its secrets, or the answer."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name does not resolve"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "the connection closed before the answer was whole"
