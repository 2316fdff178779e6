"""One caller's request, and the answer to it."""

import asyncio
import contextlib
import random
import re
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus

from aiohttp import EMPTY_PAYLOAD, HttpVersion11, StreamReader, hdrs
from aiohttp.helpers import rfc822_formatted_time
from aiohttp.http import RawRequestMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from proxy import own_json
from proxy.transport import stalls, tunnel
from proxy.transport.bodies import SLICE_BYTES, Body, Incoming, Offer, Parcel, Stream, all_in, check_size
from proxy.transport.budget import SMALL_BYTES, Budget, RequestHold
from proxy.transport.callers import Caller
from proxy.transport.errors import Problem, TransportError
from proxy.transport.headers import REQUEST_ID, Headers, ask_for_websocket, end_to_end, head_of
from proxy.transport.outbound import Answer, joined

UPLOAD_SECONDS = 60

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)


class Inbound:
    """Answers are written here, so that a request counts as in flight to its last byte. aiohttp's own would also
    invent a Content-Type, and keep its body for as long as the connection idles.

    A hop does its work inside `with inbound:`, which raises `TransportError` if the sidecar has to refuse the request
    at once, or to cut it short at the end of a drain.
    """

    __slots__ = (
        "_body",
        "_caller",
        "_head",
        "_is_closing",
        "_is_invited",
        "_keeps_alive",
        "_refusal",
        "_task",
        "_writer",
        "has_begun",
        "has_body",
        "headers",
        "hold",
        "id",
        "is_proxied",
        "method",
        "path",
        "query",
        "write",
    )

    def __init__(
        self,
        caller: Caller,
        head: RawRequestMessage,
        body: StreamReader,
        writer: StreamWriter,
        budget: Budget,
        is_closing: Callable[[], bool],
        refusal: TransportError | None,
    ) -> None:
        self._caller, self._head, self._body, self._writer = caller, head, body, writer
        self.method, self.headers, url = head.method, head.headers, head.url
        self.path, self.query = url.raw_path, url.raw_query_string  # as the caller wrote them
        self.has_body = body is not EMPTY_PAYLOAD
        given = self.headers.get(REQUEST_ID)
        self.id = given if given and _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        self.hold = RequestHold(budget)  # released when the request ends, if not before
        self.write = self._writer.write  # a piece of the body, after `begin`; it waits for a slow caller
        self.has_begun = False  # then it is too late to answer with an error
        self.is_proxied = False  # it came to a forward proxy, with the upstream's own URL
        self._keeps_alive = self._is_invited = False
        self._is_closing, self._refusal = is_closing, refusal
        self._task: asyncio.Task[object] | None = None

    @property
    def peer(self) -> str:
        return self._caller.address

    @property
    def has_arrived(self) -> bool:
        """Whether the request's body is all here."""
        return self._body.is_eof()

    @property
    def ends_in_question_mark(self) -> bool:
        return self._head.path[-1] == "?"

    @property
    def wants_websocket(self) -> bool:
        return self._head.upgrade and self.headers.get(hdrs.UPGRADE, "").lower() == "websocket"

    def target(self, tunnelled_to: URL | None) -> URL | None:
        """What a forward proxy is asked for. None for a path alone, outside a tunnel. Raises `ValueError`."""
        url = self._head.url
        if self.method == "CONNECT" and url.raw_host and url.explicit_port:
            return URL.build(scheme="http", host=url.raw_host, port=url.explicit_port)
        if not url.absolute and self.method != "CONNECT":
            return tunnelled_to and joined(tunnelled_to, self.path, self.query)
        if (scheme := _SCHEMES.get(url.scheme.lower())) is None or not (url.raw_host and url.port):
            raise ValueError
        return joined(URL(f"{scheme}://{url.raw_authority}"), self.path, self.query)

    def headers_to_forward(self) -> Headers:
        """The end-to-end headers, and a WebSocket's handshake. `relay` takes whatever the upstream answers to that."""
        forwarded = end_to_end(self.headers)
        if self.wants_websocket:
            ask_for_websocket(forwarded)
        if self.is_proxied and self.headers.get(hdrs.HOST):
            forwarded[hdrs.HOST] = self.headers[hdrs.HOST]
        return forwarded

    @property
    def is_reusable(self) -> bool:
        """Whether the answer is whole, and the connection may take another request."""
        return self._keeps_alive and self._writer._eof

    def __enter__(self) -> None:
        if self._refusal:
            raise self._refusal
        self._task = asyncio.current_task()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        if self._refusal and task and kind is asyncio.CancelledError and not task.uncancel():
            raise self._refusal

    def cut_short(self) -> None:
        self._refusal = TransportError(Problem.SHUTTING_DOWN, "the sidecar is shutting down, and its drain has ended")
        if self._task:
            self._task.cancel()

    def stream(self, idle_seconds: float | None = UPLOAD_SECONDS) -> Stream | None:
        """The request's body, piece by piece. It takes none of the budget. `idle_seconds` is for each piece."""
        self._ask_for_body()
        return self._upload(idle_seconds) if self.has_body else None

    def to_relay(self, idle_seconds: float | None = UPLOAD_SECONDS) -> Stream | None:
        """The same, to pass on unread. A caller that waits for `100 Continue` then gets the upstream's word."""
        if self._waits_to_send():
            return Offer(self._upload(idle_seconds), self._ask_for_body, self._waits_to_send)
        return self.stream(idle_seconds)

    def _upload(self, idle_seconds: float | None) -> "_Upload":
        return _Upload(self._body) if idle_seconds is None else _PacedUpload(self._body, idle_seconds)

    def take(self) -> bytes | None:
        """A body that `has_arrived`, to pass on unread. It takes none of the budget."""
        return all_in(self._body) if self.has_body else None

    async def read(
        self, seconds: float | None = UPLOAD_SECONDS, into: Body | None = None, *, idle_seconds: float | None = None
    ) -> bytes:
        """The request's body, on `hold`. A caller that goes on after an error finds in `into` what had come."""
        upload = self._upload(idle_seconds)
        if into is None:
            if self.has_arrived:
                return await upload.read(self.hold)
            check_size(int(self.headers.get(hdrs.CONTENT_LENGTH, 0)), self.hold)
        self._ask_for_body()
        try:
            async with asyncio.timeout(seconds):
                return await upload.read_into(into or Body(self.hold))
        except TimeoutError:
            raise _slow_upload() from None

    async def send(self, status: int, headers: Headers, body: bytes, reason: str | None = None) -> None:
        headers[hdrs.CONTENT_LENGTH] = str(len(body))
        if not self._prepare_head(status, headers, reason):
            body = b""
        writer = self._writer
        head, writer._headers_buf = writer._headers_buf or b"", None
        if len(body) <= SMALL_BYTES:  # with the head, in one packet
            writer._eof = True
            writer._write(head + body)
            return await writer.drain() if writer._protocol._paused else None
        if (transport := self._caller.transport) is None or transport.is_closing():
            raise ConnectionResetError
        writer.output_size += len(head)
        transport.writelines((head, memoryview(body)[:SLICE_BYTES]))  # one system call, and no copy
        await writer.drain()
        for at in range(SLICE_BYTES, len(body), SLICE_BYTES):
            await self.write(memoryview(body)[at : at + SLICE_BYTES])
        return await self.end()

    async def send_chunks(self, status: int, headers: Headers, chunks: Sequence[bytes], reason: str | None) -> None:
        """A whole body. Several `chunks` stay apart, where the caller's HTTP has chunks."""
        if len(chunks) < 2 or self._head.version < HttpVersion11:
            return await self.send(status, headers, b"".join(chunks), reason)
        headers.popall(hdrs.CONTENT_LENGTH, None)
        self._prepare_head(status, headers, reason)
        await self.write_chunks(chunks)
        return await self.end()

    async def write_chunks(self, chunks: Sequence[bytes]) -> None:
        """After `begin`. Each is one HTTP chunk, and small ones share a write."""
        writer = self._writer
        if len(chunks) == 1 or not writer.chunked:
            return await self.write(b"".join(chunks))
        writer.chunked, framed, size = False, list[bytes](), 0
        try:
            for chunk in filter(None, chunks):
                framed += b"%x\r\n" % len(chunk), chunk, b"\r\n"
                if (size := size + len(chunk)) >= SLICE_BYTES:
                    await self.write(b"".join(framed))
                    framed, size = [], 0
            return await self.write(b"".join(framed))
        finally:
            writer.chunked = True

    async def send_json(self, status: int, value: object, **headers: str) -> None:
        """For the sidecar's own JSON."""
        await self.send(status, CIMultiDict({"Content-Type": "application/json", **headers}), own_json.dumps(value))

    async def begin(self, status: int, headers: Headers, reason: str | None = None) -> None:
        self._prepare_head(status, headers, reason)
        self._writer.send_headers()

    async def end(self, last: bytes = b"") -> None:
        await self._writer.write_eof(last)

    async def relay(
        self,
        answer: Answer,
        start: bytes | Parcel = b"",
        on_piece: Callable[[bytes], None] | None = None,
        *,
        is_patient: bool = False,
    ) -> bool:
        """Passes an answer on as it comes, at the caller's pace. False if the upstream broke it off.

        `start` is what was already read of it; as a `Parcel`, it is let go once it has been sent. `on_piece` sees each
        later piece. If it `is_patient`, the caller may stop reading for any time. A WebSocket is carried until it ends.
        """
        if answer.is_upgrade:
            await self._carry_websocket(answer)
            return True
        self._prepare_head(answer.status, answer.headers, answer.reason)
        if answer.has_arrived and not (
            start or answer.is_chunked
        ):  # as most have: it goes with its head, in one packet
            if (whole := await answer.read_some()) and on_piece:
                on_piece(whole)
            await self.end(whole)
            return True
        self._writer.send_headers()
        start = start if isinstance(start, Parcel) else Parcel(start)
        try:
            with self._without_stall_limit() if is_patient else contextlib.nullcontext():
                while sent := await start.read_some():
                    await self.write(sent)
                while chunks := await answer.read_chunks():
                    if on_piece:
                        on_piece(b"".join(chunks))
                    await self.write_chunks(chunks)
                    del chunks  # the next may be hours away
        except TransportError:
            self.break_off()
            return False
        await self.end()
        return True

    async def finish_upload(self, answer: Answer) -> None:
        """For a body that was passed on, once its answer has been given.

        If the upstream says 2xx and then takes no more, the caller's sending fails, as it would there.
        """
        await answer.until_sent()
        if not (self.has_arrived or answer.is_upgrade) and answer.status < 300:
            self.break_off()

    async def accept_tunnel(self) -> tunnel.End:
        """Answers a CONNECT."""
        await self.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return self._as_tunnel_end()

    async def carry(self, own: tunnel.End, upstream: tunnel.End) -> None:
        """Until the tunnel ends. `own` is the caller's end."""
        with self._without_stall_limit():
            await tunnel.join(own, upstream)

    def _as_tunnel_end(self) -> tunnel.End:
        """Takes the connection away from HTTP, once a 101, or a 200 to CONNECT, has been written."""
        protocol, transport = self._caller, self._caller.transport
        if transport is None:
            raise ConnectionResetError
        received, protocol._message_tail = protocol._message_tail, b""
        self.has_begun, self._keeps_alive = True, False
        return tunnel.End(transport, transport, received)

    def break_off(self) -> None:
        """Closes the connection without ending the body, so that half an answer cannot pass for a whole one."""
        if transport := self._caller.transport:
            transport.close()

    async def _carry_websocket(self, answer: Answer) -> None:
        headers = answer.headers.copy()
        ask_for_websocket(headers)
        await self.write(head_of(f"HTTP/1.1 101 {answer.reason}", headers))
        await self.carry(self._as_tunnel_end(), answer.as_tunnel_end())

    @contextlib.contextmanager
    def _without_stall_limit(self) -> Iterator[None]:
        """The listener has the kernel end a caller that stops reading, since it may be holding some of the budget."""
        transport = self._caller.transport
        connection = transport.get_extra_info("socket") if transport else None
        stalls.limit(connection, is_lifted=True)
        try:
            yield
        finally:
            if transport and not transport.is_closing():
                stalls.limit(connection)

    def _waits_to_send(self) -> bool:
        """Whether the caller holds its body back until it gets `100 Continue`."""
        if self._is_invited or self._body.total_bytes or self._body.is_eof():
            return False
        return self.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and self._head.version >= HttpVersion11

    def _ask_for_body(self) -> None:
        if self._waits_to_send() and not self.has_begun and self._caller.transport:
            self._is_invited = True
            self._caller.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _prepare_head(self, status: int, given: Headers, reason: str | None) -> bool:
        """Frames the answer as RFC 9112 section 6 says, and returns whether it has a body.

        The head goes out with the first piece of the body, or at `send_headers`.
        """
        headers, writer, version = given.copy(), self._writer, self._head.version
        # Nobody can tell whether a body that was never asked for is still to come, or the next request.
        self.has_begun = True
        self._keeps_alive = not (self._head.should_close or self._is_closing() or self._waits_to_send())
        has_body = self.method != "HEAD" and status >= 200 and status not in (204, 304)
        if not has_body:
            writer.length = 0
            if self.method != "HEAD":
                headers.popall(hdrs.CONTENT_LENGTH, None)
        elif hdrs.CONTENT_LENGTH not in headers:
            if version >= HttpVersion11:
                writer.chunked, headers[hdrs.TRANSFER_ENCODING] = True, "chunked"
            else:
                self._keeps_alive = False  # nothing else can end the body
        if not self._keeps_alive:
            headers[hdrs.CONNECTION] = "close"
        elif version < HttpVersion11:
            headers[hdrs.CONNECTION] = "keep-alive"
        headers.setdefault(REQUEST_ID, self.id)
        if hdrs.DATE not in headers:
            headers[hdrs.DATE] = rfc822_formatted_time()
        reason = _PHRASES.get(status, "") if reason is None else reason
        writer._headers_buf = head_of(f"HTTP/{version.major}.{version.minor} {status} {reason}", headers)
        return has_body


class _Upload(Incoming):
    __slots__ = ()

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, ConnectionError):
            return error
        return TransportError(Problem.REQUEST_ENCODING, "a chunk of the request's body is not valid HTTP")


class _PacedUpload(_Upload):
    """It may be of any length, so the time-out is for each piece."""

    __slots__ = ("_idle_seconds",)

    def __init__(self, reader: StreamReader, idle_seconds: float) -> None:
        super().__init__(reader)
        self._idle_seconds = idle_seconds

    async def read_some(self) -> bytes:
        try:
            async with asyncio.timeout(self._idle_seconds):
                return await super().read_some()
        except TimeoutError:
            raise _slow_upload() from None


def _slow_upload() -> TransportError:
    return TransportError(Problem.SLOW_UPLOAD, "the request's body did not arrive whole and in time")
