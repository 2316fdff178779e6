"""One connection from a caller: aiohttp's protocol, with a leaner way through its requests.

aiohttp starts a task and builds a `BaseRequest` and a response for each request, which is a tenth of a small call's
CPU. Here the connection's own task serves them, so a caller that hangs up still cancels its call.
"""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any, cast

from aiohttp import EMPTY_PAYLOAD, StreamReader, web, web_protocol
from aiohttp.http import RawRequestMessage, StreamWriter
from aiohttp.http_exceptions import BadHttpMethod, InvalidURLError
from aiohttp.http_parser import HttpRequestParserPy
from aiohttp.web_protocol import _ErrInfo

from proxy.transport.bodies import READ_AHEAD_BYTES
from proxy.transport.loans import MAX_HEADER_BYTES

IDLE_SECONDS = 3630  # longer than any balancer's own
UNREAD_BODY_SECONDS = 10  # for each piece of a body that has been answered early

_METHOD = re.compile(rb"[A-Z][A-Z_-]*+(?: |\Z)")

# Answers a request, and says whether the connection may take another.
Serve = Callable[["Caller", RawRequestMessage, StreamReader, StreamWriter], Awaitable[bool]]


class _ParserInPython(HttpRequestParserPy):
    def parse_message(self, lines: list[bytes]) -> RawRequestMessage:
        if not _METHOD.match(lines[0]):  # it would make `delete` a `DELETE`
            raise BadHttpMethod
        return super().parse_message(lines)


class Callers(web.Server):
    """A listener's connections. It has no handler, since each has its own."""

    def __init__(self) -> None:
        super().__init__(cast(Any, None), handler_cancellation=True)


class Caller(web.RequestHandler):
    def __init__(self, callers: Callers, serve: Serve, idle_seconds: float = IDLE_SECONDS) -> None:
        super().__init__(
            callers,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=idle_seconds,
            auto_decompress=False,
            access_log=cast(Any, None),
            read_bufsize=8 * READ_AHEAD_BYTES,  # most prompts then come in one piece
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        self.address = ""
        self._serve = serve
        self._body: StreamReader = EMPTY_PAYLOAD  # of the request that is being served
        self._first_line = b""  # what has come of the next request, until that line is whole

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if address := transport.get_extra_info("peername"):
            self.address = address[0].removeprefix("::ffff:")  # an IPv4 caller of a listener for both families
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        """Most servers take Vault's method `LIST`, or the raw `é` of `curl 'http://…?q=é'`.

        aiohttp's parser in C refuses both, so such a connection goes on with its parser in Python.
        """
        is_between_requests = not (self._messages or self._upgraded) and self._body.is_eof()
        super().data_received(data)
        if not self._messages:
            if is_between_requests and b"\n" not in self._first_line:
                self._first_line += data
            return
        start, self._first_line, last = self._first_line, b"", self._messages[-1][0]
        if type(last) is not _ErrInfo:
            return
        if is_between_requests and b"\n" not in start and self._may_be_unusual(last, start + data):
            self._messages.clear()
            self._parser = self._parser_in_python()
            self.data_received(start + data)
        elif not (body := self._messages[-2][1] if len(self._messages) > 1 else self._body).is_eof():
            body.set_exception(web_protocol.RequestPayloadError())  # aiohttp would leave its reader waiting

    def _may_be_unusual(self, refusal: _ErrInfo, start: bytes) -> bool:
        is_of_the_first_line = isinstance(refusal.exc, BadHttpMethod | InvalidURLError)
        return is_of_the_first_line and not isinstance(self._parser, _ParserInPython) and bool(_METHOD.match(start))

    async def start(self) -> None:
        """aiohttp runs this as the connection's task."""
        try:
            while not self._force_close and await self._serve_next():
                self._body = EMPTY_PAYLOAD
                self._restart_idle_timer()
        except ConnectionError:
            pass
        finally:
            if not self._body.is_eof():  # a task may still be passing it on
                self._body.set_exception(ConnectionResetError())
            self._body = EMPTY_PAYLOAD  # it refers to this connection, so both would wait for the garbage collector
            self.force_close()

    async def _serve_next(self) -> bool:
        if self._messages:  # it was sent ahead, and other connections get their turn first
            await asyncio.sleep(0)
        while not self._messages:
            self._waiter = self._loop.create_future()
            await self._waiter
        self._waiter = None
        (head, self._body), writer = self._messages.popleft(), StreamWriter(self, self._loop)
        if self._parser:
            self._parser.message_consumed()
        if self._buffer_paused and len(self._messages) <= self._msg_queue_resume_size:
            self._resume_reading_if_drained()
        if isinstance(head, _ErrInfo):
            return await self._fail(writer, 400, head.exc, head.message)
        try:
            is_reusable = await self._serve(self, head, self._body, writer)
        except Exception as error:
            return await self._fail(writer, 500, error)
        if self._upgraded and is_reusable and not self._messages:
            self._go_on_with_http()
        return (self._body.is_eof() or await self._skip_body()) and is_reusable

    def _restart_idle_timer(self) -> None:
        """One that is running is left alone: it looks at this time when it fires."""
        self._next_keepalive_close_time = self._loop.time() + self._keepalive_timeout
        if self._keepalive_handle is None:
            self._keepalive_handle = self._loop.call_later(self._keepalive_timeout, self._process_keepalive)

    def _go_on_with_http(self) -> None:
        """After an upgrade that was declined. The parser has set aside what came since."""
        if self._parser:
            self._parser.set_upgraded(False)
            self._upgraded, set_aside, self._message_tail = False, self._message_tail, b""
            self.data_received(set_aside)
            if self._buffer_paused:
                self._resume_reading_if_drained()

    async def _skip_body(self) -> bool:
        """Whether it ended in time. To close with bytes unread would reset the connection, and lose the answer."""
        await asyncio.sleep(0)  # a task that was passing it on has just been cancelled
        until = self._loop.time() + self._keepalive_timeout
        with contextlib.suppress(TimeoutError, web_protocol.RequestPayloadError):
            while self.transport and not (self.transport.is_closing() or self._body.is_eof()):
                async with asyncio.timeout_at(min(until, self._loop.time() + UNREAD_BODY_SECONDS)):
                    await self._body.readany()
        return self._body.is_eof()

    async def _fail(self, writer: StreamWriter, status: int, error: BaseException, text: str | None = None) -> bool:
        """Logs it, and answers in plain text unless an answer has begun."""
        task = cast("asyncio.Task[None]", asyncio.current_task())
        request = web.BaseRequest(web_protocol.ERROR, EMPTY_PAYLOAD, self, writer, task, self._loop)
        await self.finish_response(request, self.handle_error(request, status, error, text), None)
        return False

    def _parser_in_python(self) -> _ParserInPython:
        return _ParserInPython(
            self,
            self._loop,
            self._read_bufsize,
            max_line_size=self.max_line_size,
            max_field_size=self.max_field_size,
            max_headers=self.max_headers,
            payload_exception=web_protocol.RequestPayloadError,
            auto_decompress=False,
            max_msg_queue_size=web_protocol.MAX_MSG_QUEUE_SIZE,
        )
