"""Uploads that are answered before they end, on each way through the sidecar."""

import queue
import threading
import time

import pytest

from tests.harness import Request, Sidecar, Upstream, eventually
from tests.proxy.transport.wire import Wire

MOVED = """format = 3
refusals = [405]
[[version]]
name = "1"
[[version]]
name = "2"
[[version.route]]
match = "POST /new"
was = "POST /old"
"""
WAITING = "Expect: 100-continue\r\n"
LARGE = bytes(range(256)) * 80_000  # more than the kernel's buffers take


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    (contract := tmp_path_factory.mktemp("contract") / "c.toml").write_text(MOVED)
    with Upstream() as upstream:
        settings = {f"QWEN_TOOL_{name}_URL": f"{upstream.url}/{name.lower()}" for name in ("A", "MOVED")}
        settings |= {"QWEN_TOOL_MOVED_CONTRACTS_FILE": contract, "QWEN_MAX_BODY_BYTES": 1 << 20}
        with Sidecar(**settings, QWEN_MODEL_URL=upstream.url, QWEN_PROXY_LISTEN="127.0.0.1:0") as pod:
            yield pod, upstream


@pytest.fixture
def server(running):
    pod, upstream = running
    yield upstream
    upstream.before_body = None
    eventually(lambda: pod.metric("qwen_sidecar_in_flight") == 0)


@pytest.fixture(params=["local /tools/a/up", "local /v1/files", "proxy {}/a/up", "proxy {}/no-tool"])
def begin(request, running, server):
    """Connects, and sends the head of a POST."""
    listener, target = request.param.format(server.url).split()
    with Wire(running[0].listeners[listener]) as wire:
        yield lambda more: (wire.send(f"POST {target} HTTP/1.1\r\nHost: a\r\n{more}\r\n".encode()), wire)[1]


def accept_first(server, headers=None):
    """Returns where it puts each body."""
    bodies = queue.SimpleQueue()

    def script(request):
        request.reply(b"queued", 202, "text/plain", headers)
        time.sleep(0.1)
        bodies.put(request.rfile.read(int(request.headers["Content-Length"])))

    server.before_body = lambda request: script(request) if request.command == "POST" else request.reply(b"")
    return bodies


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}])
def test_a_large_upload_arrives_whole_after_an_early_202_though_its_caller_then_leaves(server, begin, headers):
    bodies, wire = accept_first(server, headers), begin(f"Content-Length: {len(LARGE)}\r\n")
    wire.send(LARGE)
    assert wire.answer() == (202, "queued")
    wire.hang_up()
    assert bodies.get(timeout=30) == LARGE


def test_a_slow_upload_goes_on_after_an_early_202_and_so_does_its_connection(running, server, begin):
    bodies = accept_first(server)
    for _ in range(2):
        wire = begin("Content-Length: 8\r\n")
        wire.send(b"half")
        assert wire.answer() == (202, "queued")
        assert running[0].metric("qwen_sidecar_in_flight") == 1
        wire.send(b"rest")
        assert bodies.get(timeout=30) == b"halfrest"


def test_a_caller_that_leaves_midway_ends_an_accepted_upload(server, begin):
    bodies, wire = accept_first(server), begin("Content-Length: 8\r\n")
    wire.send(b"half")
    assert wire.answer()[0] == 202
    wire.hang_up()
    assert bodies.get(timeout=30) == b"half"


def test_a_waiting_caller_is_asked_for_its_body_when_the_server_asks(server, begin):
    server.script = lambda request: request.reply(request.body, content_type="text/plain")
    wire = begin(f"Content-Length: 4\r\n{WAITING}")
    assert wire.answer() == (100, "")
    wire.send(b"text")
    assert (wire.answer(), server.requests[-1].headers["Expect"]) == ((200, "text"), "100-continue")


@pytest.mark.parametrize("status", [307, 401])
def test_a_waiting_caller_gets_an_answer_that_comes_in_place_of_100(server, begin, status, monkeypatch):
    monkeypatch.setattr(Request, "handle_expect_100", lambda request: request.reply(b"no", status, "text/plain"))
    wire = begin(f"Content-Length: 4\r\n{WAITING}")
    assert (wire.answer(), wire.headers["Connection"]) == ((status, "no"), "close")


def test_a_caller_that_stops_waiting_is_served_by_a_server_that_never_asks(server, begin, monkeypatch):
    has_the_head = threading.Event()
    monkeypatch.setattr(Request, "handle_expect_100", lambda request: has_the_head.set() or True)
    server.script = lambda request: request.reply(request.body, content_type="text/plain")
    wire = begin(f"Content-Length: 4\r\n{WAITING}")
    assert has_the_head.wait(30)
    wire.send(b"text")
    assert wire.answer() == (200, "text")


def test_an_upload_too_large_to_hold_finds_its_route_while_its_caller_waits(running, server, monkeypatch):
    def only_new(request):
        request.begin(100) if request.path == "/moved/new" else request.reply(b"", 405)
        return request.path == "/moved/new"

    monkeypatch.setattr(Request, "handle_expect_100", only_new)
    server.answer(b"stored", content_type="text/plain")
    with Wire(running[0].address) as wire:
        more = f"Content-Type: image/png\r\nContent-Length: {len(LARGE)}\r\n{WAITING}"
        wire.send(f"POST /tools/moved/old HTTP/1.1\r\nHost: a\r\n{more}\r\n".encode())
        assert wire.answer()[0] == 100
        wire.send(LARGE)
        assert (wire.answer(), server.requests[-1].body == LARGE) == ((200, "stored"), True)


def test_a_broken_chunk_gets_400_and_ends_the_call(server, begin):
    began, ended = threading.Event(), threading.Event()

    def script(request):
        if request.command != "POST":
            return request.reply(b"")
        return began.set(), request.wait_for_hang_up(), ended.set()

    server.before_body, wire = script, begin("Transfer-Encoding: chunked\r\n")
    wire.send(b"3\r\nabc\r\n")
    assert began.wait(30)
    wire.send(b"zz\r\n")
    assert (wire.answer()[0], wire.is_closed(), ended.wait(30)) == (400, True, True)


def test_a_waiting_caller_may_send_after_an_early_202(server, begin, monkeypatch):
    monkeypatch.setattr(Request, "handle_expect_100", lambda request: True)
    bodies, wire = accept_first(server), begin(f"Content-Length: 4\r\n{WAITING}")
    assert wire.answer() == (202, "queued")
    wire.send(b"text")
    assert bodies.get(timeout=30) == b"text"


def test_an_upload_that_its_server_accepts_and_then_drops_fails_for_its_caller(server, begin):
    server.before_body = lambda request: (request.reply(b"queued", 202, "text/plain"), request.hang_up())
    wire = begin(f"Content-Length: {5 * len(LARGE)}\r\n")
    wire.send(b"start")
    assert wire.answer() == (202, "queued")
    with pytest.raises(ConnectionError):
        for _ in range(4):
            wire.send(LARGE)
