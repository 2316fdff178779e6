"""Bodies that inflate, never end or never arrive."""

import contextlib
import functools
import itertools
import json
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import eventually
from tests.limits.bulk import LARGEST, MIB
from tests.shims.apis.replies import chat

GZIP = {"Content-Encoding": "gzip"}
READS_REQUESTS = {"QWEN_TOOL_T_INPUT_FORMAT": "json"}  # any other request is relayed, and has no limit
ENVELOPE = b'{"status": "ok", "result": 1}'


@functools.cache
def bomb():
    """A gigabyte in a megabyte."""
    return zlib.compress(b"a" * (16 * MIB), wbits=31) * 64


@pytest.mark.parametrize("path", ["/translate/t", "/tools/s", chat.PATH])
def test_request_that_inflates(capped, upstream, path):
    with capped(QWEN_TOOL_S_COMMAND="cat") as running:
        answer = running.post(path, bomb(), GZIP)
    assert (answer.status, answer.headers["X-Qwen-Faults"], upstream.requests) == (413, "request_too_large", [])


@pytest.mark.parametrize("path", ["/tools/t", chat.PATH])
@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_answer_that_inflates(capped, upstream, path, content_type):
    upstream.answer(bomb(), content_type=content_type, headers=GZIP)
    with capped() as running:
        answer = running.post(path, chat.request({}))
    assert b'"code":"too_large"' in answer.body


def test_answer_of_empty_compressed_members(capped, upstream):
    member = zlib.compress(b"", wbits=31)
    upstream.answer(member * (LARGEST // len(member)), headers=GZIP)
    with capped(QWEN_TOOL_T_TIMEOUT_SECONDS=100) as running:
        assert running.post("/tools/t").headers["X-Qwen-Faults"] == "empty_payload"


@pytest.mark.parametrize("path", ["/tools/t", chat.PATH])
def test_endless_answer(capped, upstream, path):
    upstream.script = lambda request: request.stream(itertools.repeat(b" " * MIB, 1024), "application/json")
    with capped() as running:
        assert running.post(path, chat.request({})).headers["X-Qwen-Faults"] == "too_large"


@pytest.mark.parametrize("envelope", ["none", "passthrough"])
def test_a_relayed_answer_may_be_larger_than_the_cap(capped, upstream, envelope):
    upstream.script = lambda request: request.stream(itertools.repeat(b" " * MIB, 600), "application/json")
    with capped(QWEN_TOOL_T_ENVELOPE=envelope) as running, running.connection() as connection:
        connection.request("GET", "/tools/t")
        response = connection.getresponse()
        assert sum(map(len, iter(lambda: response.read(MIB), b""))) == 600 * MIB


@pytest.mark.parametrize(
    ("command", "seconds", "fault"),
    [("yes", 60, "too_large"), ("sh -c 'yes >&2'", 1, "timeout"), ("sh -c 'sleep 99 & sleep 99'", 1, "timeout")],
)
def test_script_that_never_ends(capped, command, seconds, fault):
    with capped(QWEN_TOOL_S_COMMAND=command, QWEN_TOOL_S_TIMEOUT_SECONDS=seconds) as running:
        assert running.post("/tools/s").headers["X-Qwen-Faults"] == fault
        eventually(lambda: not psutil.Process(running.process.pid).children(recursive=True))


@pytest.mark.parametrize(
    ("path", "length", "status"),
    [("/tools/t", 100, 408), ("/tools/t", LARGEST + 1, 413), (chat.PATH, LARGEST + 1, 413)],
)
def test_upload_that_never_arrives(capped, upstream, path, length, status):
    with capped(QWEN_TOOL_T_TIMEOUT_SECONDS=1, **READS_REQUESTS) as running, running.connection() as connection:
        connection.request("POST", path, b"{", {"Content-Length": str(length)})
        response = connection.getresponse()
        assert (response.status, upstream.requests) == (status, [])
        assert json.load(response)


@pytest.mark.parametrize("path", ["/tools/t", chat.PATH])
def test_chunked_upload_past_the_limit(capped, upstream, path):
    with capped(**READS_REQUESTS) as running:
        answer = running.post(path, itertools.repeat(b" " * MIB, LARGEST // MIB + 1))
    assert (answer.status, upstream.requests) == (413, [])


def test_callers_that_do_not_read(capped, upstream):
    """An answer takes memory until its caller has it."""
    upstream.answer(b'{"status": "ok", "result": "%b"}' % (b"<" * (5 * MIB)))
    with capped(QWEN_OUTPUT_FORMAT="xml") as running, contextlib.ExitStack() as stack:
        responses = []
        for _ in range(20):
            connection = stack.enter_context(running.connection())
            connection.request("POST", "/tools/t", b"{}")
            responses.append(connection.getresponse())
    assert {response.status for response in responses} == {200, 503}


def test_callers_that_stall_on_a_stream(capped, upstream):
    """The server is slowed, and little waits in between."""
    stalled = set()

    def flood(request):
        request.connection.settimeout(2)
        try:
            request.stream(itertools.repeat(chat.event({"content": "word " * 200})))
        except TimeoutError:
            stalled.add(request)
            request.connection.settimeout(None)
            request.wait_for_hang_up()

    upstream.script = flood
    with capped() as running, contextlib.ExitStack() as stack:
        process, sizes = psutil.Process(running.process.pid), []
        for count in (5, 35):
            for _ in range(count - len(stalled)):
                stack.enter_context(running.connection()).request("POST", chat.PATH, chat.request({}))
            eventually(lambda count=count: len(stalled) == count, 100)
            sizes.append(process.memory_info().rss)
    assert (sizes[1] - sizes[0]) / 30 < MIB


def test_headers_past_the_limit(capped, upstream):
    headers = {"X-Long": "a" * 40_000}
    upstream.answer(ENVELOPE, headers=headers)
    with capped() as running:
        assert running.post("/tools/t", headers=headers).status == 400
        assert running.post("/tools/t").headers["X-Qwen-Faults"] == "unreachable"


@pytest.mark.parametrize("sizes", [[LARGEST], [LARGEST, 8 * MIB, MIB]], ids=["largest", "mixed"])
@pytest.mark.parametrize("kind", ["json", "xml"])
def test_32_tools_with_their_largest_bodies_at_once(sidecar, upstream, tmp_path, record_property, sizes, kind):
    """Every row is renamed. They are watched for 20 s, by when the budget and the workers have long been full."""
    opening, row, closing, most_rows = {
        "json": (b'{"rows":[', b'{"id":1234,"title":"%b","v":1},', b"{}]}", 240_000),
        "xml": (b"<r>", b"<rows><id>1234</id><title>%b</title></rows>", b"</r>", 40_000),
    }[kind]
    bodies = []
    for size in sizes:  # as many rows as the limits allow, padded to the size
        count = min(most_rows, (size - 100) // len(row))
        bodies.append(opening + row % (b"x" * ((size - 100) // count - len(row))) * count + closing)
    upstream.script = lambda request: request.reply(bodies[int(request.path[1:])], content_type=f"application/{kind}")
    path = "result.rows[]" if kind == "json" else "result.r.rows[]"
    change = f'{{ rename = "{path}.name", to = "{path}.title" }}'
    (file := tmp_path / "c.toml").write_text(
        f'format = 2\nversion = [{{ name = "1" }}, {{ name = "2", changes = [{change}] }}]'
    )
    own = {"URL": upstream.url, "ENVELOPE": "none", "CONTRACTS_FILE": file, "READER_FORMAT": "json"}
    own["TIMEOUT_SECONDS"] = 600
    running = sidecar(**{f"QWEN_TOOL_T{n}_{name}": own[name] for n in range(32) for name in own})
    process, peak, slowest, statuses = psutil.Process(running.process.pid), 0, 0, []

    def call(path):
        with running.connection() as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            while response.read(MIB):
                pass
            statuses.append(response.status)

    with ThreadPoolExecutor(32 * len(sizes)) as callers:
        callers.map(call, [f"/tools/t{n}/{index}" for n in range(32) for index in range(len(sizes))])
        started = time.monotonic()
        while time.monotonic() < started + 20 or not statuses:
            asked = time.monotonic()
            running.get("/healthz")
            slowest, peak = max(slowest, time.monotonic() - asked), max(peak, _with_workers(process))
            time.sleep(0.05)
        ended = list(statuses)
        running.process.kill()
    record_property("figures", (time.monotonic() - started, peak >> 20, slowest))
    assert set(ended) - {503} == {200} and peak < 1024 * MIB


def _with_workers(process):
    total = 0
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total
