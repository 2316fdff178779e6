"""Answers that are followed by bytes that they should not have, and answers that are not HTTP."""

import asyncio

import pytest
import uvloop
from multidict import CIMultiDict
from yarl import URL

from proxy.tool_hop.messages import explained
from proxy.transport.errors import TransportError
from proxy.transport.outbound import Client

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
NO_CONTENT = b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n"
STRAY = {
    "204 with a body": ("DELETE", NO_CONTENT + b"{}", 204, b""),
    "204 whose body is late": ("DELETE", NO_CONTENT, 204, b""),
    "304 with a body": ("GET", OK.replace(b"200", b"304"), 304, b""),
    "HEAD with a body": ("HEAD", OK, 200, b""),
    "past Content-Length": ("POST", OK + b"ay", 200, b"ok"),
    "past the last chunk": ("POST", CHUNKED + b"0\r\n\r\nmore", 200, b"ok"),
    "after a 1xx": ("POST", b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + b"ay", 200, b"ok"),
    "lines ended by LF": ("POST", OK.replace(b"\r", b"") + b"ay", 200, b"ok"),
    "a second answer": ("POST", OK + OK.replace(b"ok", b"no"), 200, b"ok"),
}


@pytest.fixture(autouse=True)
def long_keep_alive(monkeypatch):
    """Or the pool itself would soon close the connection."""
    monkeypatch.setattr("proxy.transport.connections.KEEP_ALIVE_SECONDS", 60)


async def exchange(method, *pieces):
    """Returns the answer's status and body, once the client has closed the connection."""
    closed = asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.002)  # so that each piece is a read of its own
        await reader.read()
        writer.close()
        closed.set()

    async with asyncio.timeout(10), await asyncio.start_server(serve, "127.0.0.1", 0) as server, Client() as client:
        url, body = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"), b""
        try:
            with await client.request(method, url, CIMultiDict()) as answer:
                while piece := await answer.read_some():
                    body += piece
        finally:
            await closed.wait()
        return answer.status, body


@pytest.mark.parametrize(("method", "sent", "status", "body"), STRAY.values(), ids=STRAY)
def test_a_whole_answer_is_delivered_and_its_connection_closed(method, sent, status, body):
    assert uvloop.run(exchange(method, sent)) == (status, body)


@pytest.mark.parametrize("cut", range(len(OK) - 7, len(OK)))
def test_the_head_may_end_in_a_later_read(cut):
    assert uvloop.run(exchange("POST", OK[: cut - 1], OK[cut - 1 : cut], OK[cut:] + b"ay")) == (200, b"ok")


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (b"hello\r\n\r\n", "is not valid HTTP"),
        (CHUNKED + b"zz\r\n", "is not valid HTTP"),
        (OK.replace(b"OK\r\n", b"OK\r\n" + b"A: b\r\n" * 140), "has more than 128 headers"),
        (OK.replace(b"OK\r\n", b"OK\r\nA: " + b"b" * 40_000 + b"\r\n"), "has a header of more than 32 KiB"),
    ],
    ids=["no status line", "a bad chunk", "many headers", "a long header"],
)
def test_a_refused_answer_says_that_the_tool_answered(sent, why):
    with pytest.raises(TransportError) as raised:
        uvloop.run(exchange("POST", sent))
    assert f"the tool answered, but its answer {why}" in str(explained(raised.value))
