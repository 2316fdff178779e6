"""What a relayed call keeps: its head, its one attempt, and a WebSocket's bytes."""

import contextlib
import socket
import threading

import pytest
import uvloop
from multidict import CIMultiDict
from yarl import URL

from proxy.transport.errors import TransportError
from proxy.transport.outbound import Client
from tests.contracts import contract
from tests.harness import Sidecar, Upstream, eventually

HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The tool `t` is passed through, `plain` has the default settings, and `migrated` has a contract."""
    (file := tmp_path_factory.mktemp("relaying") / "c.toml").write_text(
        contract('rename = "result.a", to = "result.b"')
    )
    with Upstream() as tool:
        urls = {f"QWEN_TOOL_{name}_URL": tool.url for name in ("T", "PLAIN", "MIGRATED")}
        with Sidecar(**urls, QWEN_TOOL_T_ENVELOPE="passthrough", QWEN_TOOL_MIGRATED_CONTRACTS_FILE=file) as pod:
            yield pod, tool


@pytest.fixture
def shared(running):
    """A sidecar for tests that do not mind its open connections, and the server of its tools."""
    running[1].requests.clear()
    return running


@contextlib.contextmanager
def handshake(pod, early=b"", tool="t", **more):
    """Gives the socket, a reader of it, and the answer's head."""
    host, _, port = pod.address.rpartition(":")
    lines = "".join(f"{name}: {value}\r\n" for name, value in (HANDSHAKE | more).items())
    with socket.create_connection((host, int(port)), 30) as caller, caller.makefile("rb") as reader:
        caller.sendall(f"GET /tools/{tool}/live HTTP/1.1\r\nHost: {pod.address}\r\n{lines}\r\n".encode() + early)
        yield caller, reader, b"".join(iter(reader.readline, b"\r\n"))


def echo(request):
    """It greets in the packet of its 101, and says goodbye after the caller has finished."""
    request.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello ")
    while piece := request.rfile.read1():
        request.wfile.write(piece)
    request.hang_up()
    request.wfile.write(b" bye")


@pytest.mark.parametrize("is_secure", [True, False])
def test_a_websocket_carries_every_byte_both_ways_and_a_half_close(relay, tool_tls, is_secure):
    sent = bytes(range(256)) * 40_000
    tool_tls.options |= 0x80  # SSL_OP_IGNORE_UNEXPECTED_EOF, so that the tool may still write after a half-close
    with Upstream(tool_tls if is_secure else None) as tool:
        tool.script, pod = echo, relay(tool.url)
        with handshake(pod, b"early ") as (caller, reader, head):
            threading.Thread(target=lambda: (caller.sendall(sent), caller.shutdown(socket.SHUT_WR))).start()
            assert head.startswith(b"HTTP/1.1 101 OK") and b"Upgrade: websocket" in head
            assert reader.read() == b"hello early " + sent + b" bye"
        eventually(lambda: pod.metric("qwen_tool_requests_total", verdict="valid") == 1)


def test_a_websocket_is_in_flight_until_a_drain_ends_it(relay, upstream):
    upstream.script = echo
    pod = relay(upstream.url, QWEN_DRAIN_SECONDS="0.3")
    with handshake(pod) as (_, reader, _):
        assert pod.get("/internal/status").json["in_flight"]["tool"] == 1
        pod.process.terminate()
        assert reader.read() == b"hello "
    assert (pod.process.wait(30), pod.logged(event="stopped")[0]["abandoned"]) == (0, 1)


def test_a_refused_upgrade_is_an_ordinary_answer_on_a_connection_that_goes_on(shared):
    pod, upstream = shared
    upstream.answer(b"no", status=403)
    with pod.connection() as connection:
        for headers in (HANDSHAKE, {}):
            connection.request("GET", "/tools/t", headers=headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (403, b"no")
    assert [request.headers["Upgrade"] for request in upstream.requests] == ["websocket", None]


def test_an_upgrade_that_nobody_asked_for_is_an_error(shared):
    pod, upstream = shared
    upstream.script = echo
    assert pod.get("/tools/t").failure == (502, "unreachable")


def test_a_websocket_may_name_only_the_sidecar_as_its_origin(shared):
    pod, upstream = shared
    upstream.script = echo
    for origin, status in ((pod.url, b"101"), ("http://page.example", b"403")):
        with handshake(pod, Origin=origin) as (_, _, head):
            assert head.split()[1] == status
    assert [request.headers["Origin"] for request in upstream.requests] == [upstream.url]


def test_the_reason_phrase_and_headers_that_are_not_utf_8_keep_their_bytes(shared):
    pod, upstream = shared
    head = b"HTTP/1.1 299 Tr\xe8s bien\r\nX-Name: %b\r\nContent-Length: 0\r\n\r\n"
    upstream.script = lambda request: request.wfile.write(head % request.headers["X-Name"].encode("latin-1"))
    with pod.connection() as connection:
        connection.request("GET", "/tools/t", headers={"X-Name": "café"})
        response = connection.getresponse()
        assert (response.status, response.reason, response.headers["X-Name"]) == (299, "Très bien", "café")


@pytest.mark.parametrize(
    ("method", "last_words", "is_pinned", "is_resent"),
    [
        *((method, b"", False, True) for method in ("GET", "HEAD", "OPTIONS")),
        *((method, b"", False, False) for method in ("POST", "PUT", "DELETE")),
        ("GET", b"HTTP/1.1 2", False, False),
        ("GET", b"", True, False),
    ],
)
def test_only_a_safe_call_that_got_nothing_is_sent_once_more(upstream, method, last_words, is_pinned, is_resent):
    def drop_the_second(request):
        if len(upstream.requests) != 2:
            return request.reply(b"")
        request.wfile.write(last_words)
        return request.hang_up()

    async def second_call_succeeds():
        async with Client() as client:
            with client.pinned("a") if is_pinned else contextlib.nullcontext(client) as sender:
                await sender.request(method, URL(upstream.url), CIMultiDict())
                with contextlib.suppress(TransportError):
                    return (await sender.request(method, URL(upstream.url), CIMultiDict())).status == 200
        return False

    upstream.script = drop_the_second
    assert (uvloop.run(second_call_succeeds()), len(upstream.requests)) == (is_resent, 2 + is_resent)


def test_a_safe_call_on_a_new_connection_is_sent_once(relay, upstream):
    upstream.script = lambda request: request.hang_up()
    assert (relay(upstream.url).get("/tools/t").status, len(upstream.requests)) == (502, 1)


def chunked(*chunks):
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)


def next_chunk(reader):
    return reader.read(int(reader.readline(), 16) + 2)[:-2]


JSON_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("stays_open", [True, False])
@pytest.mark.parametrize("is_migrated", [True, False])
@pytest.mark.parametrize("padding", [0, 400_000], ids=["in one packet", "each in many reads"])
def test_each_value_keeps_a_chunk_of_its_own(shared, stays_open, is_migrated, padding):
    def script(request):
        request.wfile.write(JSON_HEAD + chunked(*values, *([] if stays_open else [b""])))
        if stays_open:
            request.wait_for_hang_up()

    values = [b'{"b":"%d%b"}' % (n, b"x" * padding) for n in range(3)]
    values[-1] += b"\n"
    pod, upstream = shared
    upstream.script = script
    with handshake(pod, tool="migrated" if is_migrated else "plain", Connection="close", Upgrade="") as (_, reader, _):
        got = [next_chunk(reader) for _ in values]
    assert got == [value.replace(b'"b"', b'"a"') if is_migrated else value for value in values]


@pytest.mark.parametrize("is_broken", [True, False])
def test_the_start_of_a_chunk_is_not_kept_from_the_caller(shared, is_broken):
    def script(request):
        request.wfile.write(JSON_HEAD + chunked(b"whole") + b"ff\r\nstart")
        return request.hang_up() if is_broken else request.wait_for_hang_up()

    pod, upstream = shared
    upstream.script = script
    with handshake(pod, Connection="close", Upgrade="") as (_, reader, _):
        assert (next_chunk(reader), next_chunk(reader)) == (b"whole", b"start")
        assert not is_broken or reader.read() == b""
