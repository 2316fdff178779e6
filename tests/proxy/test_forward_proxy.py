"""QWEN_PROXY_LISTEN, for callers that have http_proxy set."""

import contextlib
import http.client
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Answer, Sidecar, Upstream, call, eventually, free_port
from tests.proxy.transport.conftest import identities, tool_tls  # noqa: F401
from tests.proxy.transport.test_relaying import echo

NEW, OLD = b'{"link":1}', b'{"url":1}'
CONTRACT = """format = 3
[[version]]
name = "1"
[[version]]
name = "2"
changes = [{ rename = "result.url", to = "result.link" }]
route = [{ match = "GET /v2/rows/{id}", was = "GET /rows/{id}" }]
"""
LISTEN = {"QWEN_PROXY_LISTEN": "127.0.0.1:0"}
LOGIN = "Basic YW5uOnNlY3JldA=="  # ann:secret
DRAIN = "/internal/drain_tool_calls"


@pytest.fixture(scope="module")
def server():
    with Upstream() as running:
        yield running


@pytest.fixture(scope="module")
def pod(server, tmp_path_factory):
    (file := tmp_path_factory.mktemp("proxied") / "contract.toml").write_text(CONTRACT)
    here = f"localhost:{server.port}"
    tools = {
        "SHOP_URL": f"http://{here}/api/",
        "SHOP_CONTRACTS_FILE": file,
        "SHOP_WRITER_VERSION": "2",
        "ADMIN_URL": f"http://{here}/api/admin",
        "FIND_URL": f"http://{here}/one?action=find",
        "KEYED_URL": f"http://ann:secret@{here}/keyed?key=k3y-0123456789abcdef",
    }
    with Sidecar(**LISTEN, **{f"QWEN_TOOL_{name}": value for name, value in tools.items()}) as running:
        yield running


def by_url(pod, url, method="GET", body=None, headers=None):
    return call(pod.listeners["proxy"], method, url, body, headers)


def by_tunnel(pod, url, method="GET", body=None, headers=None):
    _, _, place, path = url.split("/", 3)
    with contextlib.closing(http.client.HTTPConnection(pod.listeners["proxy"], timeout=60)) as connection:
        connection.set_tunnel(place)
        connection.request(method, f"/{path}", body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


both_ways = pytest.mark.parametrize("send", [by_url, by_tunnel])


@contextlib.contextmanager
def raw(pod, sent):
    """Gives the socket, a reader of it, and the first answer's head."""
    host, _, port = pod.listeners["proxy"].rpartition(":")
    with socket.create_connection((host, int(port)), 30) as caller, caller.makefile("rb") as reader:
        caller.sendall(sent)
        yield caller, reader, b"".join(iter(reader.readline, b"\r\n"))


def connect(place, early=b""):
    return f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n\r\n".encode() + early


@contextlib.contextmanager
def echoing(greeting=b""):
    """The port of a server that speaks no HTTP, and takes one connection."""

    def serve():
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(greeting)
            while piece := connection.recv(1 << 16):
                connection.sendall(piece)
            connection.sendall(b" bye")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@both_ways
@pytest.mark.parametrize(
    ("host", "path", "tool", "arrives_as"),
    [
        ("localhost", "/api", "shop", None),
        ("LocalHost", "/api/a%2Fb/?q=%20+&q", "shop", None),
        ("localhost", "/api/rows/7", "shop", "/api/v2/rows/7"),
        ("localhost", "/%61pi/x", "shop", "/api/x"),
        ("localhost", "/api/admin/x", "admin", None),
        ("localhost", "/api/administer", "shop", None),
        ("localhost", "/one?q=1&action=find", "find", None),
        ("localhost", "/one?q=1", "find", "/one?action=find&q=1"),
        ("localhost", "/one?action=delete", None, None),
        ("localhost", "/api-docs", None, None),
        ("localhost", "/api/../other", None, None),
        ("localhost", "//api/rows/7", "shop", "/api/v2/rows/7"),
        ("localhost", "/api//admin/x", "admin", "/api/admin/x"),
        ("localhost", "//other/api", None, None),
        ("127.0.0.1", "/api/rows/7", None, None),
    ],
)
def test_a_url_is_a_call_to_the_tool_with_the_longest_match(pod, server, send, host, path, tool, arrives_as):
    server.answer(NEW)
    labels = {"tool": tool} if tool else {}
    before = pod.metric("qwen_tool_requests_total", **labels)
    answer = send(pod, f"http://{host}:{server.port}{path}")
    assert (answer.body, server.requests[-1].headers["Host"]) == (
        OLD if tool == "shop" else NEW,
        f"{host}:{server.port}",
    )
    assert server.requests[-1].requestline == f"GET {arrives_as or path} HTTP/1.1"
    assert pod.metric("qwen_tool_requests_total", **labels) - before == bool(tool)


@pytest.mark.parametrize(("declared", "called"), [("shop", "SHOP:80"), ("Shop:80", "shop")])
def test_the_default_port_may_be_left_out_on_either_side(sidecar, upstream, declared, called):
    pod = sidecar(**LISTEN, QWEN_TOOL_A_URL=f"http://{declared}/api", http_proxy=upstream.url)
    assert by_url(pod, f"http://{called}/api/x").status == 200
    assert (upstream.requests[0].path, pod.metric("qwen_tool_requests_total", tool="a")) == ("http://shop/api/x", 1)


@pytest.mark.parametrize(
    ("path", "written", "delivered"),
    [
        ("/api/x", "{origin}/api/other?a=%2f#b", None),
        ("/api/x", "../login", None),
        ("/api/x", "http://elsewhere/api/v2/rows/8", None),
        ("/api/x", "{origin}/api/v2/rows/8?a=1#b", "{origin}/api/rows/8?a=1#b"),
        ("/api/x", "/api/v2/rows/8", "/api/rows/8"),
        ("/api/rows/7", "8", None),
        ("/api/rows/7", "../../other", "/api/other"),
        ("/keyed/x?key=k3y-0123456789abcdef", "/keyed/y?key=k3y-0123456789abcdef&p=2", None),
        ("/keyed/x", "/keyed/y?key=k3y-0123456789abcdef&p=2", "/keyed/y?p=2"),
    ],
)
def test_links_change_only_for_a_moved_route_or_a_secret_and_cookies_never(pod, server, path, written, delivered):
    origin, cookie = f"http://localhost:{server.port}", "a=b; Path=/api/x; Domain=localhost"

    def headers(link):
        link = link.format(origin=origin)
        return {"Location": link, "Link": f'<{link}>; rel="next"', "Set-Cookie": cookie}

    server.answer(NEW, headers=headers(written))
    answer = by_url(pod, origin + path, "POST" if "keyed" in path else "GET")
    assert {name: answer.headers[name] for name in headers("")} == headers(delivered or written)


@pytest.mark.parametrize(
    ("method", "headers", "login", "query"),
    [
        ("POST", {}, LOGIN, "?key=k3y-0123456789abcdef"),
        ("DELETE", {"Authorization": "Bearer own"}, "Bearer own", ""),
        ("POST", {"Origin": "http://page.example"}, None, ""),
    ],
)
def test_a_call_that_may_not_use_the_tools_credentials_goes_without_them(pod, server, method, headers, login, query):
    server.answer(NEW)
    assert by_url(pod, f"http://localhost:{server.port}/keyed", method, b"{}", headers).status == 200
    got = server.requests[-1]
    assert (got.path, got.headers["Authorization"], got.headers["Origin"]) == (
        f"/keyed{query}",
        login,
        headers.get("Origin"),
    )


@both_ways
def test_another_request_keeps_its_bytes_whatever_their_size(sidecar, upstream, send):
    pod = sidecar(**LISTEN, QWEN_MAX_BODY_BYTES="1kB", QWEN_TOOL_A_URL=f"{upstream.url}/a")
    upstream.script = lambda request: request.reply(request.body, 418, headers={"Location": "/a/b"})
    body, headers = bytes(range(256)) * 20_000, {"Host": "virtual", "Proxy-Authorization": "Basic eA==", "Origin": "a"}
    answer, got = send(pod, f"{upstream.url}/b", "PUT", body, headers), upstream.requests[0].headers
    assert (answer.status, answer.body == body, answer.headers["Location"]) == (418, True, "/a/b")
    assert (got.get_all("Host"), got["Proxy-Authorization"], got["Origin"]) == (["virtual"], None, "a")
    assert (answer.headers["X-Qwen-Verdict"], pod.metric("qwen_tool_requests_total")) == (None, 0)


@pytest.mark.parametrize("path", ["/api/admin/live", "/live"])
def test_a_websocket_is_relayed(pod, server, path):
    server.script, place = echo, f"localhost:{server.port}"
    sent = f"GET ws://{place}{path} HTTP/1.1\r\nHost: {place}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    with raw(pod, sent.encode() + b"ping") as (caller, reader, head):
        caller.shutdown(socket.SHUT_WR)
        assert (head.split()[1], reader.read()) == (b"101", b"hello ping bye")


def test_one_tunnel_serves_many_requests_even_if_they_come_with_the_connect(pod, server):
    server.answer(NEW)
    place = f"localhost:{server.port}"
    asked = [f"GET {path} HTTP/1.1\r\nHost: {place}\r\n\r\n".encode() for path in ("/api/x", "/other")]
    with raw(pod, connect(place, b"".join(asked))) as (caller, reader, _):
        caller.sendall(b"GET /api/y HTTP/1.0\r\n\r\n")
        answers = reader.read().split(b"HTTP/1.")[1:]
    assert [answer.partition(b"\r\n\r\n")[2] for answer in answers] == [OLD, NEW, OLD]


def test_a_plain_tunnel_carries_a_server_that_speaks_first_and_a_half_close(pod):
    sent = bytes(range(256)) * 20_000
    with echoing(b"hello ") as port, raw(pod, connect(f"127.0.0.1:{port}", b"early ")) as (caller, reader, head):
        threading.Thread(target=lambda: (caller.sendall(sent), caller.shutdown(socket.SHUT_WR))).start()
        assert (head.split()[1], reader.read() == b"hello early " + sent + b" bye") == (b"200", True)
    eventually(lambda: pod.metric("qwen_sidecar_in_flight") == 0)


@pytest.mark.parametrize("start", [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x16\x03\x01"], ids=["grpc", "tls"])
def test_another_protocol_on_a_tools_port_is_tunnelled(sidecar, start):
    with echoing() as port:
        pod = sidecar(**LISTEN, QWEN_TOOL_A_URL=f"http://127.0.0.1:{port}")
        with raw(pod, connect(f"127.0.0.1:{port}")) as (caller, reader, _):
            caller.sendall(start)
            caller.shutdown(socket.SHUT_WR)
            assert reader.read() == start + b" bye"


def test_a_tunnel_to_an_https_tool_works_and_is_logged_once(sidecar, identities, tool_tls):  # noqa: F811
    trusting = ssl.create_default_context(cafile=identities / "tool.crt")
    with Upstream(tool_tls) as tool:
        tool.answer(NEW)
        pod = sidecar(**LISTEN, QWEN_TOOL_A_URL=tool.url, QWEN_DRAIN_MIN_SECONDS="0")
        for _ in range(2):
            with contextlib.closing(http.client.HTTPSConnection(pod.listeners["proxy"], context=trusting)) as caller:
                caller.set_tunnel("127.0.0.1", tool.port)
                caller.request("GET", "/x")
                assert caller.getresponse().read() == NEW
    pod.process.terminate()
    assert pod.logged(event="stopped") and [line["tool"] for line in pod.logged(event="tool_bypassed")] == ["a"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("CONNECT 127.0.0.1:{closed}", b"502"),
        ("GET http://127.0.0.1:{closed}/", b"502"),
        ("CONNECT 127.0.0.1", b"400"),
        ("GET ftp://127.0.0.1:{closed}/", b"400"),
        ("POST /internal/drain_tool_calls", b"404"),
        ("GET http://{proxy}/x", b"404"),
        ("GET /healthz", b"200"),
    ],
)
def test_what_cannot_be_relayed_gets_a_status(pod, line, status):
    line = line.format(closed=free_port(), proxy=pod.listeners["proxy"])
    with raw(pod, f"{line} HTTP/1.1\r\nHost: a\r\n\r\n".encode()) as (_, _, head):
        assert head.split()[1] == status


def test_the_sidecars_own_proxy_variables_lead_on_except_to_its_own_listeners(sidecar, upstream):
    def script(request):
        if request.command != "CONNECT":
            return request.reply(NEW)
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nSSH-2.0")
        return request.hang_up()

    upstream.script = script
    pod = sidecar(**LISTEN, QWEN_LISTEN=f"127.0.0.1:{free_port()}", all_proxy=upstream.url)
    assert by_url(pod, "http://far.example/a").body == NEW
    with raw(pod, connect("far.example:22")) as (_, reader, _):
        assert reader.read() == b"SSH-2.0"
    assert by_url(pod, f"{pod.url}/healthz").json["status"] == "ok"
    assert [request.path for request in upstream.requests] == ["http://far.example/a", "far.example:22"]


def test_proxy_variables_that_lead_back_to_the_sidecar_make_no_loop(sidecar, upstream):
    one, other = (f"127.0.0.1:{free_port()}" for _ in range(2))
    pod = sidecar(QWEN_PROXY_LISTEN=one, http_proxy=one, https_proxy=other)
    sidecar(QWEN_PROXY_LISTEN=other, https_proxy=one)
    assert by_url(pod, f"{upstream.url}/a").status == 200
    with raw(pod, connect(f"127.0.0.1:{upstream.port}")) as (_, _, head):
        assert (head.split()[1], pod.metric("qwen_sidecar_in_flight")) == (b"502", 0)


def test_a_stream_flows_as_it_comes_and_a_drain_waits_for_it(sidecar, upstream):
    def pieces():
        yield b"one\n"
        release.wait(60)
        yield b"two\n"

    release, pod = threading.Event(), sidecar(**LISTEN, QWEN_DRAIN_MIN_SECONDS="0")
    upstream.script = lambda request: request.stream(pieces())
    with raw(pod, f"GET {upstream.url} HTTP/1.0\r\n\r\n".encode()) as (_, reader, _), ThreadPoolExecutor() as pool:
        assert reader.readline() == b"one\n"
        drain = pool.submit(pod.post, DRAIN)
        assert (pod.logged(event="draining")[0]["in_flight"]["proxy"], pod.get("/readyz").status) == (1, 503)
        assert not drain.done()
        release.set()
        assert (reader.read(), drain.result().json["drained"]) == (b"two\n", True)


@pytest.mark.parametrize(("seconds", "abandoned"), [("60", 0), ("0.5", 1)])
def test_a_tunnel_holds_up_the_exit_until_the_drains_end_but_not_the_hook(sidecar, seconds, abandoned):
    pod = sidecar(**LISTEN, QWEN_DRAIN_MIN_SECONDS="0", QWEN_DRAIN_SECONDS=seconds)
    with echoing() as port, raw(pod, connect(f"127.0.0.1:{port}")) as (caller, reader, _):
        assert pod.post(DRAIN).json == {"drained": True, "in_flight": 0}
        pod.process.terminate()
        eventually(lambda: len(pod.logged(event="draining")) == 2)
        if not abandoned:
            caller.sendall(b"still")
            caller.shutdown(socket.SHUT_WR)
        assert reader.read() == (b"" if abandoned else b"still bye")
    assert (pod.process.wait(30), pod.logged(event="stopped")[0]["abandoned"]) == (0, abandoned)


@both_ways
def test_a_callers_own_credential_is_not_replaced(pod, server, send):
    server.answer(b"{}")
    send(pod, f"http://localhost:{server.port}/keyed", "POST", b"{}", {"Authorization": "Bearer mine"})
    assert server.requests[-1].headers["Authorization"] == "Bearer mine"


def test_a_call_without_the_tools_credentials_still_has_its_request_id(pod, server):
    server.answer(NEW)
    answer = by_url(pod, f"http://localhost:{server.port}/keyed")
    assert server.requests[-1].headers["X-Request-Id"] == answer.headers["X-Request-Id"]
