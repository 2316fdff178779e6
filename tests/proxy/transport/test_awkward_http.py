"""Upstreams and callers that are within their rights, or nearly so, and easy for a proxy to get wrong."""

import email.utils
import socket
import threading
import time

import psutil
import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.shims.apis.replies import chat

ENVELOPE = b'{"schema_version": "v2.1", "status": "ok", "state": "ok", "result": 1}'
HELLO = {"content": "Hello.", "finish": "stop"}
UNJUDGED = "/v1/audio/transcriptions"
LARGE = chat.request({"request": {"user": "u" * 12_000_000}})  # more than the kernel's buffers take


@pytest.fixture(scope="module")
def running():
    with Upstream() as upstream:
        settings = {f"QWEN_{name}_URL": upstream.url for name in ("TOOL_A", "TOOL_RELAY", "MODEL")}
        settings |= {"QWEN_TOOL_A_IDEMPOTENT": "true", "QWEN_TOOL_RELAY_ENVELOPE": "passthrough"}
        with Sidecar(**settings, QWEN_MODEL_IDLE_SECONDS="1") as pod:
            yield pod, upstream


@pytest.fixture
def pod(running):
    return running[0]


@pytest.fixture
def server(running):
    running[1].requests.clear()
    yield running[1]
    running[1].before_body = None


@pytest.mark.parametrize("path", [chat.PATH, UNJUDGED])
def test_a_frozen_server_that_takes_no_upload_times_out(pod, server, path):
    thawed, ports = threading.Event(), []
    server.before_body = lambda request: (ports.append(request.client_address[1]), thawed.wait(60), request.hang_up())
    assert pod.post(path, LARGE).failure == (504, "timeout")
    process = psutil.Process(pod.process.pid)
    eventually(lambda: not any(each.laddr.port in ports for each in process.net_connections()))
    thawed.set()


def test_a_stalled_upload_on_an_unjudged_path_times_out(pod, server):
    with pod.connection() as connection:
        connection.request("POST", UNJUDGED, b"half", {"Content-Length": "100"})
        assert connection.getresponse().status == 504


@pytest.mark.parametrize("path", [chat.PATH, UNJUDGED, "/tools/a", "/tools/relay"])
def test_an_early_refusal_of_a_large_upload_reaches_the_caller(pod, server, path):
    server.before_body = lambda request: (request.reply(b"{}", 401), request.hang_up())
    assert [pod.post(path, LARGE).status for _ in range(4)] == [401] * 4


@pytest.mark.parametrize(("path", "body"), [("/tools/a", ENVELOPE), (chat.PATH, chat.whole(HELLO)), (UNJUDGED, b"1")])
def test_a_control_character_loses_its_header_and_not_the_answer(pod, server, path, body):
    server.answer(body, headers={"X-Debug": "\x1b[32mok", "X-Kept": "a\tb"})
    answer = pod.post(path, chat.request({}))
    assert (answer.body, answer.headers["X-Debug"], answer.headers["X-Kept"]) == (body, None, "a\tb")


def test_no_content_type_is_invented(pod, server):
    server.script = lambda request: (request.begin(200, {"Content-Length": 1}), request.wfile.write(b"1"))
    answer = pod.get("/tools/relay")
    assert (answer.body, answer.headers["Content-Type"]) == (b"1", None)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304), ("GET", 599)])
def test_a_connection_is_still_in_step_after_an_answer_without_a_body(pod, server, method, status):
    with pod.connection() as connection:
        server.answer(b"body" * (method == "HEAD"), status=status)
        connection.request(method, "/tools/relay")
        first, used = connection.getresponse(), connection.sock
        assert (first.status, first.read()) == (status, b"")
        server.answer(b"next")
        connection.request("GET", "/tools/relay")
        assert (connection.getresponse().read(), connection.sock) == (b"next", used)


def test_a_stream_to_an_http_1_0_client_ends(pod, server):
    server.script = lambda request: request.stream(chat.events(HELLO, 3))
    (host, _, port), body = pod.address.rpartition(":"), chat.request({})
    head = f"POST {chat.PATH} HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection((host, int(port)), timeout=20) as connection, connection.makefile("rb") as answer:
        connection.sendall(head.encode() + body)
        assert answer.read().endswith(chat.DONE)


@pytest.mark.parametrize(
    ("location", "want"),
    [
        ("{server}/v1/models?a=b%2Fc", "/v1/models?a=b%2Fc"),
        ("{server}", "/"),
        ("{server}//elsewhere.example/", "/.//elsewhere.example/"),
        ("other", "/v1/models/other"),
        ("https://files.example/a", "https://files.example/a"),
    ],
)
def test_the_model_servers_redirects_lead_back_through_the_sidecar(pod, server, location, want):
    server.answer(b"", status=307, headers={"Location": location.format(server=server.url)})
    assert pod.get("/v1/models/").headers["Location"] == want


def busy_at_first(server, retry_after):
    times = []

    def script(request):
        times.append(time.monotonic())
        request.reply(ENVELOPE) if times[1:] else request.reply(b"busy", 503, headers={"Retry-After": retry_after})

    server.script = script
    return times


def test_a_retry_waits_as_long_as_the_tool_asks(pod, server):
    times = busy_at_first(server, "1")
    assert (pod.post("/tools/a").body, times[1] - times[0] > 0.95) == (ENVELOPE, True)


@pytest.mark.parametrize(
    "wait", ["60", "9" * 400, email.utils.formatdate(2**32, usegmt=True)], ids=["s", "huge", "date"]
)
def test_a_retry_after_that_is_past_the_deadline_is_relayed(pod, server, wait):
    times = busy_at_first(server, wait)
    answer = pod.post("/tools/a")
    assert (answer.status, answer.headers["Retry-After"], len(times)) == (503, wait, 1)


@pytest.mark.parametrize("wait", ["soon", "-1", "Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 99 Nov 99999 08:49:37 GMT"])
def test_a_retry_after_that_names_no_time_to_come_is_ignored(pod, server, wait):
    busy_at_first(server, wait)
    assert pod.post("/tools/a").body == ENVELOPE


def test_a_negotiated_answer_says_what_it_varies_by(pod, server):
    server.answer(ENVELOPE, headers={"Vary": "Accept-Language"})
    names = set(pod.get("/tools/a").headers["Vary"].split(", "))
    assert names >= {"Accept", "Accept-Language", "X-Qwen-Output-Format", "X-Qwen-Schema-Version"}
