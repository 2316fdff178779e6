"""A server that speaks HTTP by hand, so that it can do it wrongly. Each behaviour answers one request."""

import asyncio
import contextlib
import random
import re
import socket
import struct
import time

from tests import harness
from tests.shims.apis.replies.script import pieces

THINKING_SECONDS = (2, 6)  # this sets the pace of the whole load
WATCH_SECONDS = 22  # longer than any deadline that a tool has here


def _head(content_type, length=None):
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n{framing}\r\n\r\n".encode()


def _chunk(piece):
    return b"%x\r\n%b\r\n" % (len(piece), piece)


async def at_once(writer, content_type, body):
    writer.write(_head(content_type, len(body)) + body)


async def drip(writer, content_type, body):
    """The end comes in one piece: a stream that a restart cuts after its finish reason has no right outcome."""
    writer.write(_head(content_type))
    end, started = len(body) * 2 // 3, time.monotonic()
    for step, piece in enumerate([*pieces(body[:end], end // 10), body[end:], b""]):
        await asyncio.sleep(started + step / 4 - time.monotonic())  # a late step does not delay the next
        await writer.drain()
        writer.write(_chunk(piece))


async def linger(writer, content_type, body):
    """A watch, which cuts its values anywhere."""
    writer.write(_head(content_type))
    for piece in [*pieces(body, len(body) // WATCH_SECONDS + 1), b""]:
        await asyncio.sleep(1)
        await writer.drain()
        writer.write(_chunk(piece))


async def hang(writer, content_type, body):
    """Says nothing."""


async def stall(writer, content_type, body):
    writer.write(_head(content_type) + _chunk(body[: len(body) // 2]))


async def reset(writer, content_type, body):
    await stall(writer, content_type, body)
    await asyncio.sleep(0.2)
    await writer.drain()
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def overstate(writer, content_type, body):
    writer.write(_head(content_type, len(body)) + body[: len(body) // 2])
    writer.close()


async def understate(writer, content_type, body):
    writer.write(_head(content_type, len(body) // 2) + body)


async def answer_twice(writer, content_type, body):
    """The second answer would go to the next caller, if the connection were used again."""
    writer.write((_head(content_type, len(body)) + body) * 2)


def close_with_a_length(request, content_type, body):
    request.reply(body, content_type=content_type, headers={"Connection": "close"})


def close_to_end_the_body(request, content_type, body):
    request.begin(200, {"Content-Type": content_type})
    request.wfile.write(body)


def closing_upstream(tickets, tls):
    """Over TLS, it writes a whole answer and closes at once, as gunicorn does. Its behaviours are `close_...`."""

    def answer(request):
        ticket = tickets[request.headers["X-Token"]]
        exchange = ticket.scenario.exchange
        ticket.scenario.upstream(request, exchange.content_type, exchange.answer(ticket.token))
        request.hang_up()
        request.server.requests.clear()

    server = harness.Upstream(tls)
    server.script = answer
    return server


class Upstream:
    """`tickets` says, by token, what each request is to get."""

    def __init__(self, tickets):
        self.port = harness.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._tickets, self._writers = tickets, set()

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=4096)

    def stop(self):
        self._server.close()
        for writer in list(self._writers):
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while True:
                await self._answer(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        self._writers.remove(writer)

    async def _answer(self, head, reader, writer):
        headers = dict(re.findall(r"(?m)^([\w-]+): (.*)\r", head.decode().lower()))
        await reader.readexactly(int(headers.get("content-length", 0)))
        ticket = self._tickets.get(headers.get("x-token"))
        if ticket is None:  # a health check
            return await at_once(writer, "text/plain", b"")
        ticket.arrived.set()
        scenario = ticket.scenario
        await asyncio.sleep(random.uniform(*THINKING_SECONDS) * scenario.thinks)
        return await scenario.upstream(writer, scenario.exchange.content_type, scenario.exchange.answer(ticket.token))
