"""When memory or descriptors run short, new work is refused clearly, and work under way goes on."""

import contextlib
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.shims.apis.replies import chat

MB = 10**6
REPLY = chat.whole({"content": "Hello.", "finish": "stop"})


def envelope(size):
    return b'{"schema_version": "v2.1", "status": "ok", "state": "ok", "result": "%b"}' % (b"x" * size)


def prompt(size):
    return chat.request({"request": {"user": "u" * size}})


@pytest.fixture(scope="module")
def server():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def running(server):
    urls = {f"QWEN_{name}_URL": server.url for name in ("TOOL_A", "TOOL_B", "MODEL")}
    with Sidecar(**urls, QWEN_SCHEMA_VERSION="v2.1", QWEN_MAX_BUFFERED_BYTES="8MB") as pod:
        yield pod


@pytest.fixture
def pod(running, server):
    server.requests.clear()
    yield running
    eventually(lambda: charged(running) == 0)


def charged(pod):
    return pod.get("/internal/status").json["buffered_bytes"]


def megabytes(pod):
    return psutil.Process(pod.process.pid).memory_info().rss / MB


def answer_later(server, body):
    go_on = threading.Event()
    server.script = lambda request: (go_on.wait(60), request.reply(body))
    return go_on


def test_a_full_budget_refuses_new_calls_and_spares_those_under_way(pod, server):
    go_on = answer_later(server, body := envelope(3 * MB))
    with ThreadPoolExecutor(6) as callers, contextlib.ExitStack() as uploads:
        under_way = [callers.submit(pod.post, "/tools/a") for _ in range(6)]
        eventually(lambda: len(server.requests) == 6)
        for _ in range(6):
            upload = uploads.enter_context(pod.connection())
            upload.request("POST", "/translate/a", b" " * 950_000, {"Content-Length": str(MB)})
        eventually(lambda: charged(pod) >= 6 * 950_000)
        refused = [pod.post(path, prompt(MB)).failure for path in ("/tools/b", chat.PATH)]
        assert (refused, len(server.requests)) == ([(503, "overloaded")] * 2, 6)
        go_on.set()
        assert all(call.result().body == body for call in under_way)


def test_answers_wait_for_room_and_leave_some_to_other_tools(pod, server):
    """The first answer stops short of its end, so the rest can only wait."""
    body, go_on, all_here = envelope(5 * MB), threading.Event(), threading.Barrier(8)

    def haltingly(request):
        all_here.wait(60)
        request.begin(200, {"Content-Type": "application/json", "Content-Length": len(body)})
        request.wfile.write(body[:-1])
        go_on.wait(60)
        request.wfile.write(body[-1:])

    server.script = haltingly
    with ThreadPoolExecutor(8) as callers:
        large = [callers.submit(pod.post, "/tools/a") for _ in range(8)]
        eventually(lambda: charged(pod) > 5 * MB)
        server.answer(small := envelope(10))
        eventually(lambda: pod.post("/tools/a").status == 503)
        assert charged(pod) < 15 * MB  # of 40: the share, the one that goes on, and a piece of each
        assert pod.post("/tools/b").body == small
        go_on.set()
        assert [call.result().body == body or call.result().body[:300] for call in large] == [True] * 8


def test_a_prompt_that_the_server_has_is_not_charged(pod, server):
    go_on = answer_later(server, REPLY)
    with ThreadPoolExecutor(12) as callers:
        calls = []
        for count in range(1, 13):
            calls.append(callers.submit(pod.post, chat.PATH, prompt(MB)))
            eventually(lambda count=count: len(server.requests) == count)
        eventually(lambda: charged(pod) < MB)
        go_on.set()
        assert [call.result().body for call in calls] == [REPLY] * 12


def test_an_idle_connection_keeps_no_answer(pod, server):
    server.answer(body := envelope(MB))
    with contextlib.ExitStack() as idle:
        for count in range(80):
            if count == 20:  # whatever is set up once has been by now
                before = megabytes(pod)
            connection = idle.enter_context(pod.connection())
            connection.request("POST", "/tools/a")
            assert connection.getresponse().read() == body
        assert megabytes(pod) - before < 30


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can change another process's limits")
def test_without_descriptors_probes_are_answered_and_calls_are_refused(sidecar, upstream):
    upstream.answer(body := envelope(10))
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_B_COMMAND="cat", QWEN_MODEL_URL=upstream.url)
    resource.prlimit(pod.process.pid, resource.RLIMIT_NOFILE, (128, 128))
    host, _, port = pod.address.rpartition(":")
    with pod.connection() as early, contextlib.ExitStack() as crowd:
        early.connect()
        for _ in range(150):
            crowd.enter_context(socket.create_connection((host, int(port))))
        assert pod.get("/healthz").status == 200
        refused = pod.post("/tools/a")
        assert (refused.failure, b"descriptors" in refused.body) == ((503, "overloaded"), True)
        assert pod.post(chat.PATH, prompt(1)).failure == (503, "overloaded")
        early.request("POST", "/tools/b")  # it has a connection, but there are no pipes to be had
        assert b"descriptors" in early.getresponse().read()
    eventually(lambda: pod.post("/tools/a").body == body)
