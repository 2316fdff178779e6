"""Several requests on one caller's connection."""

import threading
import time

import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.proxy.transport.wire import Wire


@pytest.fixture(scope="module")
def running():
    with Upstream() as upstream, Sidecar(QWEN_TOOL_A_URL=upstream.url) as pod:
        yield pod, upstream


@pytest.fixture
def tool(running):
    """It answers with the method, the target and the body that it got."""

    def echo(request):
        request.reply(f"{request.command} {request.path} ".encode("latin-1") + request.body, content_type="text/plain")

    upstream = running[1]
    upstream.requests.clear()
    upstream.script, upstream.before_body = echo, None
    return upstream


@pytest.fixture
def wire(running):
    with Wire(running[0].address) as connection:
        yield connection


def request(line, body="", more="", length=None):
    method, target = line.split(" ", 1)
    length = len(body.encode()) if length is None else length
    return f"{method} /tools/a{target} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n{more}\r\n{body}".encode()


@pytest.mark.parametrize("unusual", ["LIST /secrets", "GET /find?q=é", "POST /é", "LIST /é"])
@pytest.mark.parametrize("before", [[], ["GET /1"], ["POST /1", "GET /2"]])
def test_an_unregistered_method_or_a_raw_target_passes_at_any_time(tool, wire, before, unusual):
    for line in [*before, unusual, "POST /after", unusual]:
        wire.send(request(line, "text"))
        assert wire.answer() == (200, f"{line} text")


@pytest.mark.parametrize("line", ["LIST /secrets", "GET /find?q=é"])
@pytest.mark.parametrize("cuts", [[1], [2], [3], [4], [1, 2], [12], [1, 15], [40]])
def test_an_unusual_request_may_come_in_pieces(tool, wire, line, cuts):
    whole = request(line, "text")
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        wire.send(whole[start:end])
        time.sleep(0.02)
    assert wire.answer() == (200, f"{line} text")


def test_a_body_is_never_taken_for_an_unusual_request(tool, wire):
    inner = request("LIST /inner")
    wire.send(request("POST /outer", length=len(inner)))
    threading.Timer(0.1, wire.send, [inner + b"NO-REQUEST\r\n\r\n"]).start()
    assert (wire.answer(), wire.answer()[0]) == ((200, f"POST /outer {inner.decode()}"), 400)
    assert [each.path for each in tool.requests] == ["/outer"]


def test_requests_that_are_sent_ahead_are_answered_in_order(tool, wire):
    wire.send(b"".join(request(f"POST /{number}", "text") for number in range(100)))
    assert [wire.answer() for _ in range(100)] == [(200, f"POST /{number} text") for number in range(100)]


def test_the_connection_goes_on_after_a_websocket_is_declined(tool, wire):
    wire.send(request("GET /1", more="Connection: Upgrade\r\nUpgrade: websocket\r\n") + request("GET /2"))
    assert [wire.answer(), wire.answer()] == [(200, "GET /1 "), (200, "GET /2 ")]
    wire.send(request("GET /3"))
    assert wire.answer() == (200, "GET /3 ")


@pytest.mark.parametrize("line", ["POST /1", "LIST /1"])
def test_an_offer_of_http_2_is_passed_over(tool, wire, line):
    """Java's client makes it with each request."""
    for _ in range(3):
        wire.send(request(line, "text", "Connection: Upgrade\r\nUpgrade: h2c\r\n"))
        assert wire.answer() == (200, f"{line} text")


def test_the_connection_goes_on_after_an_early_answer_to_an_upload(tool, wire):
    tool.before_body = lambda seen: (seen.reply(b"no", 401, "text/plain"), seen.wait_for_hang_up())
    wire.send(request("POST /upload", "half", length=8))
    assert wire.answer() == (401, "no")
    tool.before_body = None
    wire.send(b"half" + request("GET /next"))
    assert wire.answer() == (200, "GET /next ")


@pytest.mark.parametrize("line", ["get /2", "GET /a b", "LIST /a b"])
@pytest.mark.parametrize("first", ["GET /1", "LIST /1"])
def test_what_is_no_http_gets_400_and_ends_the_connection(tool, wire, first, line):
    wire.send(request(first))
    assert wire.answer()[0] == 200
    wire.send(request(line))
    assert (wire.answer()[0], wire.is_closed(), len(tool.requests)) == (400, True, 1)


def test_hanging_up_cancels_a_later_call_on_the_connection(tool, wire):
    wire.send(request("GET /1"))
    assert wire.answer()[0] == 200
    ended = threading.Event()
    tool.script = lambda seen: (seen.wait_for_hang_up(), ended.set())
    wire.send(request("GET /2"))
    eventually(lambda: tool.requests[1:])
    wire.hang_up()
    assert ended.wait(30)
