"""The tool hop is a correct HTTP proxy, where aiohttp's defaults would not be."""

import gzip
import http.client
import shutil
import socket
import ssl
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Sidecar, Upstream, call, eventually, free_port

OLD = b'{"status": "ok", "result": 1}'
NEW = b'{"schema_version": "v2.1", "status": "ok", "state": "ok", "result": 1}'
LIMIT = 3 << 20


@pytest.fixture(scope="module")
def running():
    with Upstream() as tool:
        settings = {
            "QWEN_MAX_BODY_BYTES": LIMIT,
            "QWEN_SCHEMA_VERSION": "v2.1",
            # Through a host name, since aiohttp keeps no cookies for an address.
            "QWEN_TOOL_A_URL": f"http://localhost:{tool.port}/base?key=k%2F",
            "QWEN_TOOL_RAW_URL": tool.url,
            "QWEN_TOOL_RAW_ENVELOPE": "passthrough",
            "QWEN_TOOL_AGAIN_URL": tool.url,
            "QWEN_TOOL_AGAIN_IDEMPOTENT": "true",
            "QWEN_TOOL_QUICK_URL": tool.url,
            "QWEN_TOOL_QUICK_TIMEOUT_SECONDS": "0.3",
            "QWEN_TOOL_QUICK_CONCURRENCY": "1",
            "QWEN_TOOL_STREAM_URL": tool.url,
            "QWEN_TOOL_STREAM_ENVELOPE": "passthrough",
            "QWEN_TOOL_STREAM_TIMEOUT_SECONDS": "1",
            "QWEN_TOOL_XML_URL": tool.url,
            "QWEN_TOOL_XML_INPUT_FORMAT": "xml",
            "QWEN_TOOL_DEAD_URL": f"http://127.0.0.1:{free_port()}/s3cret",
        }
        with Sidecar(**settings) as pod:
            yield pod, tool


@pytest.fixture
def pod(running):
    yield running[0]
    eventually(lambda: running[0].get("/internal/status").json["buffered_bytes"] == 0)


@pytest.fixture
def tool(running):
    running[1].requests.clear()
    running[1].answer(NEW)
    return running[1]


def connect(pod, text):
    connection = socket.create_connection(("127.0.0.1", int(pod.address.rpartition(":")[2])), timeout=30)
    connection.sendall(text)
    return connection


def test_method_path_query_and_body_arrive_as_they_were_sent(pod, tool):
    call(pod.address, "PUT", "/tools/a/x%2Fy/%7e;v=1?q=a+b%26c&q=%ff", b"\x00\xff")
    (request,) = tool.requests
    assert (request.command, request.body) == ("PUT", b"\x00\xff")
    assert request.path == "/base/x%2Fy/%7e;v=1?key=k%2F&q=a+b%26c&q=%ff"


def test_only_end_to_end_headers_pass_and_none_are_invented(pod, tool):
    hop = {"Connection": "X-Private", "X-Private": "1", "Keep-Alive": "5", "Proxy-Authorization": "x"}
    tool.answer(NEW, headers=hop | {"X-Trace": "back"})
    answer = pod.post("/tools/a", headers=hop | {"X-Trace": "there", "X-Qwen-Schema-Version": "v2.1", "TE": "trailers"})
    assert dict(tool.requests[0].headers) == {
        "Host": f"localhost:{tool.port}",
        "Content-Length": "2",
        "Accept-Encoding": "identity",
        "Accept": "application/json, */*;q=0.1",
        "X-Qwen-Output-Format": "json",
        "X-Trace": "there",
        "X-Request-Id": answer.headers["X-Request-Id"],
    }
    assert (answer.headers["X-Trace"], [name for name in hop if name in answer.headers]) == ("back", [])


def test_a_header_that_is_not_utf8_does_not_fail_the_call(pod, tool):
    tool.answer(NEW, headers={"X-Name": "caf\xe9"})
    assert pod.post("/tools/a", headers={"X-Name": "caf\xe9"}).body == NEW


def test_one_callers_cookie_never_reaches_the_next(pod, tool):
    tool.answer(NEW, headers={"Set-Cookie": "user=first"})
    assert pod.post("/tools/a").headers["Set-Cookie"] == "user=first"
    pod.post("/tools/a")
    assert tool.requests[1].headers["Cookie"] is None


@pytest.mark.parametrize(("body", "kept"), [(NEW, True), (OLD, False)])
def test_a_digest_goes_with_the_bytes_and_a_tag_stays(pod, tool, body, kept):
    tool.answer(body, headers={"ETag": '"1"', "Content-Digest": "sha-256=:x:"})
    answer = pod.post("/tools/a")
    assert (answer.json["state"], "ETag" in answer.headers, "Content-Digest" in answer.headers) == ("ok", True, kept)


@pytest.mark.parametrize(
    ("location", "want"),
    [
        ("http://localhost:{port}/base/next?a=%2F", "/tools/a/next?a=%2F"),
        ("/base", "/tools/a"),
        ("next", "next"),
        ("/basement", "http://localhost:{port}/basement"),
        ("https://elsewhere.example/base/x", "https://elsewhere.example/base/x"),
    ],
)
def test_a_redirect_is_relayed_and_not_followed(pod, tool, location, want):
    tool.answer(b"moved", status=302, headers={"Location": location.format(port=tool.port)})
    answer = pod.post("/tools/a/first")
    assert (answer.status, answer.body, len(tool.requests)) == (302, b"moved", 1)
    assert answer.headers["Location"] == want.format(port=tool.port)


@pytest.mark.parametrize(("method", "status", "body"), [("HEAD", 200, b"12345"), ("GET", 204, b""), ("GET", 206, b"{")])
def test_answers_without_an_envelope_are_relayed_unread(pod, tool, method, status, body):
    tool.answer(body, status=status, headers={"Content-Range": "bytes 0-0/9"} if status == 206 else {})
    answer = call(pod.address, method, "/tools/a")
    assert (answer.status, answer.body) == (status, body if method == "GET" else b"")
    assert answer.headers["Content-Length"] == (str(len(body)) if body and method == "GET" else None)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(OLD)),
        ("gzip", gzip.compress(OLD[:9]) + gzip.compress(OLD[9:])),
        ("Deflate", zlib.compress(OLD)),
        ("deflate", zlib.compress(OLD, wbits=-15)),
    ],
    ids=["gzip", "two members", "deflate", "without a header"],
)
def test_a_compressed_answer_is_read(pod, tool, encoding, body):
    tool.answer(body, headers={"Content-Encoding": encoding})
    answer = pod.post("/tools/a", headers={"Accept-Encoding": "br, gzip;q=0.5, zstd"})
    assert (answer.json["state"], answer.headers["Content-Encoding"]) == ("ok", None)
    assert tool.requests[0].headers["Accept-Encoding"] == "gzip;q=0.5"


@pytest.mark.parametrize(
    ("encoding", "body", "want"),
    [
        ("gzip", gzip.compress(OLD)[:-4], "unknown_format"),
        ("gzip", OLD, "unknown_format"),
        ("br", OLD, "unknown_format"),
        ("gzip", gzip.compress(b" " * LIMIT + OLD), "too_large"),
    ],
    ids=["cut", "corrupt", "unknown", "bomb"],
)
def test_a_compressed_answer_that_cannot_be_trusted_is_refused(pod, tool, encoding, body, want):
    tool.answer(body, headers={"Content-Encoding": encoding})
    assert pod.post("/tools/a").failure == (502, want)


def test_bodies_that_are_read_are_limited_in_both_directions_streamed_or_not(pod, tool):
    assert pod.post("/tools/xml", b"{}".ljust(LIMIT)).body == NEW
    assert pod.post("/tools/xml", b"{}".ljust(LIMIT + 1)).failure == (413, "request_too_large")
    assert pod.post("/tools/xml", iter([b"{}".ljust(LIMIT), b" "])).failure == (413, "request_too_large")
    tool.script = lambda request: request.stream([b" " * LIMIT, NEW])
    assert pod.post("/tools/a").failure == (502, "too_large")


def test_held_bodies_share_one_budget(sidecar, upstream):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_INPUT_FORMAT="json", QWEN_MAX_BUFFERED_BYTES="1MB")
    upstream.script, body = lambda request: request.wait_for_hang_up(), b"{}".ljust(600_000)
    with connect(pod, b"POST /tools/a HTTP/1.1\r\nHost: a\r\nContent-Length: 600000\r\n\r\n" + body):
        eventually(lambda: upstream.requests)
        assert pod.post("/tools/a", body).failure == (503, "overloaded")
    upstream.answer(NEW)
    eventually(lambda: pod.post("/tools/a", body).status == 200)


def test_a_caller_that_waits_for_continue_gets_it(pod, tool):
    with connect(
        pod, b"POST /tools/a HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    ) as caller:
        assert caller.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        caller.sendall(b"{}")
        assert caller.recv(100).startswith(b"HTTP/1.1 200")


def test_a_slow_upload_meets_the_deadline(pod, tool):
    with connect(pod, b"POST /tools/quick HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{") as caller:
        assert caller.recv(100).startswith(b"HTTP/1.1 504")


def test_what_is_not_http_gets_400_and_no_traceback(pod):
    with connect(pod, b"GET / HTTP/1.1\r\nContent-Length: s3cret\r\n\r\n") as caller:
        assert b" 400 " in caller.recv(100)
    assert "s3cret" not in str(pod.logged(event="aiohttp.server"))


def test_a_dead_tool_is_unreachable_and_its_url_stays_private(pod):
    answer = pod.post("/tools/dead")
    assert (answer.failure, b"connection refused" in answer.body) == ((502, "unreachable"), True)
    assert b"s3cret" not in answer.body + pod.get("/internal/status").body


def test_a_webdav_destination_and_a_host_cookie_lead_back_to_the_tool(pod, tool):
    tool.answer(NEW, headers={"Set-Cookie": "__Host-s=1; Path=/; Secure"})
    cookie, path = pod.post("/tools/a").headers["Set-Cookie"].split("; ")[:2]
    pod.post("/tools/a/old", headers={"Cookie": f"x=1; {cookie}", "Destination": f"{pod.url}/tools/a/new"})
    seen = tool.requests[1].headers
    assert (path, seen["Cookie"]) == ("Path=/tools/a", "x=1; __Host-s=1")
    assert seen["Destination"] == f"http://localhost:{tool.port}/base/new"


@pytest.mark.parametrize(("status", "pack"), [(301, bytes), (404, bytes), (500, gzip.compress)])
def test_a_key_that_the_tool_quotes_is_hidden(sidecar, upstream, status, pack):
    pod = sidecar(QWEN_TOOL_A_URL=f"{upstream.url}?key=s3cret&index=books")
    packed = {"Content-Encoding": "gzip"} if pack is gzip.compress else {}
    upstream.script = lambda request: request.reply(
        pack(b"Cannot GET " + request.path.encode()), status, "text/plain", {"Refresh": request.path} | packed
    )
    answer = pod.get("/tools/a/x")
    assert (answer.status, answer.body) == (status, b"Cannot GET /x?key=***&index=books")
    assert answer.headers["Refresh"] == "/x?key=***&index=books"


def test_an_answer_shorter_than_its_length_is_no_answer(pod, tool):
    tool.script = lambda request: (request.reply(NEW, headers={"Content-Length": 999}), request.hang_up())
    assert pod.post("/tools/a").failure == (502, "unreachable")


def test_the_deadline_includes_the_queue(pod, tool):
    tool.script = lambda request: request.wait_for_hang_up()
    with ThreadPoolExecutor(3) as callers:
        answers = list(callers.map(pod.post, ["/tools/quick"] * 3))
    assert [answer.failure for answer in answers] == [(504, "timeout")] * 3


def test_a_tool_gets_no_more_calls_at_once_than_its_limit(sidecar, upstream):
    pod, release = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_CONCURRENCY="2"), threading.Event()
    upstream.script = lambda request: (release.wait(30), request.reply(NEW))
    with ThreadPoolExecutor(5) as callers:
        answers = callers.map(pod.post, ["/tools/a"] * 5)
        eventually(lambda: pod.metric("qwen_sidecar_in_flight", hop="tool") == 5 and len(upstream.requests) >= 2)
        assert len(upstream.requests) == 2
        release.set()
        assert [answer.body for answer in answers] == [NEW] * 5


def test_one_stuck_tool_does_not_use_up_the_connections_of_another(pod, tool):
    tool.script = lambda request: request.wait_for_hang_up() if "base" in request.path else request.reply(NEW)
    stuck = [connect(pod, b"GET /tools/a HTTP/1.1\r\nHost: a\r\n\r\n") for _ in range(120)]
    eventually(lambda: len(tool.requests) == 120)
    assert pod.post("/tools/again").body == NEW
    for caller in stuck:
        caller.close()


def test_a_caller_that_hangs_up_cancels_its_call(pod, tool):
    closed = threading.Event()
    tool.script = lambda request: (request.wait_for_hang_up(), closed.set())
    with connect(pod, b"GET /tools/again HTTP/1.1\r\nHost: a\r\n\r\n"):
        eventually(lambda: tool.requests)
    assert closed.wait(10)
    assert pod.logged(tool="again", reason="client_gone")


@pytest.mark.parametrize("method", ["PUT", "DELETE", "POST"])
def test_a_write_is_never_sent_twice(pod, tool, method):
    pod.post("/tools/a")  # aiohttp would resend on a connection that it has used before
    tool.script = lambda request: request.hang_up()
    assert (call(pod.address, method, "/tools/a").failure, len(tool.requests)) == ((502, "unreachable"), 2)


def test_an_idempotent_tool_is_called_again(pod, tool):
    steps = iter([lambda r: r.hang_up(), lambda r: r.reply(b"busy", 503), lambda r: r.reply(NEW)])
    tool.script = lambda request: next(steps)(request)
    assert (pod.post("/tools/again", b"[1]").body, [request.body for request in tool.requests]) == (NEW, [b"[1]"] * 3)
    tool.answer(b"busy", status=503)
    assert (pod.post("/tools/again").failure, len(tool.requests)) == ((503, "tool_failed"), 6)
    assert pod.metric("qwen_tool_retries_total", tool="again") == 4


def test_an_idle_connection_is_closed_before_a_server_would_close_it(pod, tool):
    closed = threading.Event()
    tool.script = lambda request: (request.reply(NEW), request.wait_for_hang_up(), closed.set())
    pod.post("/tools/a")
    assert closed.wait(10)  # aiohttp's own default is 15 seconds


def test_input_is_converted_for_the_tool(pod, tool):
    pod.post("/tools/xml", gzip.compress(b'{"q": "a&b"}'), {"Content-Encoding": "gzip"})
    (request,) = tool.requests
    assert (request.body, request.headers["Content-Encoding"]) == (b"<request><q>a&amp;b</q></request>", None)
    assert request.headers["Content-Type"] == "application/xml"
    assert (pod.post("/tools/xml", b'{"a": []}').failure, len(tool.requests)) == ((400, "bad_request"), 1)


def test_passthrough_streams_live_and_outlasts_the_deadline(pod, tool):
    line = b"data: " + b"x" * 2**20 + b"\n\n"  # longer than aiohttp reads as one line
    resume = threading.Event()

    def events():
        yield line
        resume.wait(30)
        yield b"data: last\n\n"

    tool.script = lambda request: request.wait_for_hang_up() if request.path == "/late" else request.stream(events())
    connection = http.client.HTTPConnection(pod.address, timeout=30)
    connection.request("GET", "/tools/stream")
    response = connection.getresponse()
    assert response.read(len(line)) == line
    assert pod.get("/tools/stream/late").failure == (504, "timeout")  # so the first call's deadline has passed too
    resume.set()
    assert response.read() == b"data: last\n\n"
    connection.close()


def test_passthrough_changes_and_limits_nothing(pod, tool):
    large = gzip.compress(b"x" * (LIMIT + 1), 0)
    tool.answer(large, headers={"Content-Encoding": "gzip", "ETag": '"1"'})
    answer = pod.post("/tools/raw", large, {"Accept": "text/event-stream", "Accept-Encoding": "br"})
    assert (answer.body == large, tool.requests[0].body == large, answer.headers["ETag"]) == (True, True, '"1"')
    assert [tool.requests[0].headers[name] for name in ("Accept", "Accept-Encoding")] == ["text/event-stream", "br"]


def test_a_stream_that_breaks_does_not_look_whole(pod, tool):
    def half(request):
        request.begin(200, {"Transfer-Encoding": "chunked"})
        request.wfile.write(b"4\r\nhalf\r\n")
        request.hang_up()

    tool.script = half
    with pytest.raises(http.client.IncompleteRead) as caught:
        pod.get("/tools/raw")
    assert caught.value.partial == b"half"


def test_credentials_are_added_and_follow_their_file(sidecar, upstream, tmp_path):
    secret = tmp_path / "headers"
    secret.write_bytes("# search\r\nAuthorization : Bearer one \r\n\r\n".encode("utf-8-sig"))
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_HEADERS_FILE=secret)
    for change in (lambda: None, lambda: secret.write_text("Authorization: Bearer two"), secret.unlink):
        change()
        pod.post("/tools/a", headers={"Authorization": "the caller's"})
    seen = [request.headers.get_all("Authorization") for request in upstream.requests]
    assert seen == [["Bearer one"], ["Bearer two"], ["Bearer two"]]
    answer = call(pod.address, "DELETE", "/tools/a")
    assert (answer.failure, answer.headers["Allow"]) == ((405, "bad_request"), "POST")


def test_a_user_in_the_url_is_a_credential_too(sidecar, upstream):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url.replace("//", "//me:p%40ss@"), QWEN_TOOL_A_METHODS="get")
    assert (pod.post("/tools/a").status, pod.get("/tools/a").status) == (405, 200)
    assert upstream.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_an_https_tool_needs_a_trusted_certificate(sidecar, tmp_path):
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
        "-subj",
        "/CN=tool",
        "-addext",
    ]
    subprocess.run([*make, "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Upstream(tls=context) as tool:
        tool.answer(NEW)
        pod = sidecar(QWEN_TOOL_A_URL=tool.url, QWEN_TOOL_A_CA_FILE=tmp_path / "cert", QWEN_TOOL_B_URL=tool.url)
        assert pod.post("/tools/a").body == NEW
        assert "certificate is not trusted" in pod.post("/tools/b").json["result"]["error"]["message"]
