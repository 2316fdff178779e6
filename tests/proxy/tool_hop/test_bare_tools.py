"""Tools with no envelope, and `MODE=observe`, over real sockets."""

import gzip
import json
import shlex
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.contracts import contract
from tests.harness import Sidecar, Upstream, call

OLD, NEW = b'{"rows": [{"name": "a"}]}', b'{"rows": [{"title": "a"}]}'
CHANGES = [
    'rename = "result.rows[].name", to = "result.rows[].title"',
    'rename = "input.q", to = "input.text"',
    'remove = "input.dry"',
]
ARGUMENTS = shlex.join([sys.executable, "-S", "-c", "import sys, json; print(json.dumps(sys.argv[1:]))"])
MAX_BODY_BYTES = 1_500_000


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "c.toml"
    path.write_text(contract(CHANGES, head='version_from = "header:X-Api"'))
    with Upstream() as tool:
        plain = {"URL": f"{tool.url}/api", "ENVELOPE": "none"}
        versioned = plain | {"CONTRACTS_FILE": path, "WRITER_VERSION": "2"}
        tools = {
            "plain": plain,
            "versioned": versioned,
            "watched": versioned | {"MODE": "observe"},
            "wrapped": plain | {"ENVELOPE": "wrap"},
            "script": {"COMMAND": f"{ARGUMENTS} --q={{input.q}} {{input.page.size}}", "ENVELOPE": "none"},
        }
        settings = {f"QWEN_TOOL_{name.upper()}_{key}": each for name in tools for key, each in tools[name].items()}
        with Sidecar(QWEN_MAX_BODY_BYTES=MAX_BODY_BYTES, QWEN_OUTPUT_FORMAT="xml", **settings) as pod:
            yield pod, tool


def test_old_and_new_replicas_answer_in_turn_and_no_caller_notices(pod, tool):
    padding = b', "more": "%b"}' % (b"x" * 40_000)  # past what is done on the loop without a look at its kind

    def in_turn(request):
        number = int(request.path.rpartition("/")[2])
        request.reply((OLD, NEW)[number % 2][:-1] + (padding if number % 3 else b"}"))

    def ask(number):
        version = "12"[number // 2 % 2]
        answer = pod.get(f"/tools/versioned/{number}", {"X-Qwen-Reader-Version": version})
        assert answer.headers["X-Qwen-Reader-Version"] == version
        return answer.json["rows"] == json.loads(OLD if version == "1" else NEW)["rows"]

    tool.script = in_turn
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(ask, range(48)))
    assert pod.metric("qwen_tool_translations_total", tool="versioned", from_version="2", to_version="1") >= 12


def test_an_untouched_answer_keeps_its_compression_and_its_tag(pod, tool):
    packed = gzip.compress(OLD)
    tool.answer(packed, status=201, headers={"Content-Encoding": "gzip", "ETag": '"a"'})
    answer = pod.get("/tools/versioned", {"Accept": "application/vnd.a+json", "Accept-Encoding": "br, gzip"})
    assert (answer.status, answer.body, answer.headers["ETag"]) == (201, packed, '"a"')
    assert tool.requests[0].headers["Accept"] == "application/vnd.a+json"


def test_a_changed_answer_keeps_its_tag_and_states_the_readers_version(pod, tool):
    tool.answer(gzip.compress(NEW), headers={"Content-Encoding": "gzip", "ETag": '"a"', "X-Api": "2"})
    answer = pod.get("/tools/versioned")
    assert (answer.json, answer.headers["ETag"], answer.headers["X-Api"]) == (json.loads(OLD), '"a"', "1")


@pytest.mark.parametrize("name", ["plain", "watched"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_bodies_past_the_limit_pass_both_ways_when_nothing_could_change_them(pod, tool, name, is_chunked):
    large = json.dumps(["x" * MAX_BODY_BYTES]).encode()
    tool.script = lambda request: request.stream([large], "application/json") if is_chunked else request.reply(large)
    answer = pod.post(f"/tools/{name}", large)
    assert (answer.status, answer.body == large, tool.requests[0].body == large) == (200, True, True)


@pytest.mark.parametrize("name", ["plain", "watched"])
def test_an_answer_that_inflates_past_the_limit_passes_too(pod, tool, name):
    packed = gzip.compress(json.dumps(["x" * MAX_BODY_BYTES]).encode())
    tool.answer(packed, headers={"Content-Encoding": "gzip"})
    assert pod.get(f"/tools/{name}").body == packed


def test_observing_relays_an_answer_that_does_not_inflate(pod, tool):
    cut = gzip.compress(OLD)[:-9]
    tool.answer(cut, headers={"Content-Encoding": "gzip"})
    assert pod.get("/tools/watched").body == cut


def test_a_body_past_the_limit_is_refused_where_it_might_be_of_another_version(pod, tool):
    tool.answer(json.dumps(["x" * MAX_BODY_BYTES]).encode())
    assert pod.get("/tools/versioned").failure == (502, "too_large")


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_an_answer_that_never_ends_flows(pod, tool, content_type):
    seen = threading.Event()

    def watch():
        yield b'{"a": 1}\n'
        seen.wait(30)

    tool.script = lambda request: request.stream(watch(), content_type)
    with pod.connection() as connection:
        connection.request("GET", "/tools/plain")
        assert connection.getresponse().readline() == b'{"a": 1}\n'
        seen.set()


def test_links_lead_back_through_the_sidecar(pod, tool):
    links = f'<rows?page=2,3>; rel="next"; title="<b>", <{tool.url}/docs>; rel="help"'
    tool.answer(OLD, headers={"Link": links})
    got = pod.get("/tools/plain/rows", {"Host": "pod:8080"}).headers["Link"]
    assert got == f'<http://pod:8080/tools/plain/rows?page=2,3>; rel="next"; title="<b>", <{tool.url}/docs>; rel="help"'


@pytest.mark.parametrize(("status", "verdict"), [(404, "valid"), (500, "failed")])
def test_the_tools_own_errors_are_relayed_unread(pod, tool, status, verdict):
    tool.answer(NEW[:-2], status=status)
    answer = pod.get("/tools/versioned")
    assert (answer.status, answer.body, answer.headers["X-Qwen-Verdict"]) == (status, NEW[:-2], verdict)


def test_a_request_that_would_lose_a_value_never_reaches_the_tool(pod, tool):
    answer = pod.post("/tools/versioned", b'{"q": "a", "dry": true}')
    assert (answer.failure, tool.requests) == ((400, "bad_request"), [])
    assert pod.logged(tool="versioned", reason="bad_request")[0]["origin"] == "client"


@pytest.mark.parametrize(
    ("sent", "written", "reasons"),
    [
        (b'{"q": "a"}', NEW, []),
        (b'{"dry": true}', b"log\n" + NEW, ["bad_request", "log_noise"]),
        (b"{}", NEW[:-2], ["invalid_json"]),
    ],
)
def test_observing_counts_what_would_have_happened_and_changes_nothing(pod, tool, sent, written, reasons):
    tool.answer(written, headers={"X-Api": "2"})
    answer = pod.post("/tools/watched", sent, {"Accept": "application/xml"})
    assert (tool.requests[0].body, answer.status, answer.body) == (sent, 200, written)
    assert answer.headers["X-Api"] == "2"
    assert all(pod.logged(tool="watched", reason=reason) for reason in reasons)


def test_observing_sees_a_body_that_comes_after_its_head(pod, tool):
    tool.answer(NEW)
    body, head = b'{"dry": true}', b"POST /tools/watched HTTP/1.1\r\nHost: a\r\nX-Request-Id: late\r\n"
    with socket.create_connection(tuple(pod.address.split(":")), 10) as caller:
        caller.sendall(head + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body))
        assert caller.recv(100).startswith(b"HTTP/1.1 100")
        caller.sendall(body)
        assert pod.logged(request_id="late", reason="bad_request")


@pytest.mark.parametrize(("status", "is_quoted"), [(422, True), (401, False)])
def test_a_wrapped_error_has_the_tools_whole_body(pod, tool, status, is_quoted):
    said = "The date is not valid. " * 2000
    tool.answer(said.encode(), status=status)
    error = pod.post("/tools/wrapped", headers={"Accept": "application/json"}).json["result"]["error"]
    assert (error["code"], error.get("body")) == ("tool_failed", said if is_quoted else None)


def test_a_scripts_arguments_name_members_and_stay_text(pod):
    text = "$(x) {input.page.size} 杭州"
    answer = pod.post("/tools/script", json.dumps({"q": text, "page": {"size": 1.50}}).encode())
    assert (answer.json, answer.headers["Content-Type"]) == ([f"--q={text}", "1.5"], "application/json")
    for request in (b'{"q": "a"}', b'{"q": null, "page": {"size": 1}}', b"q"):
        assert call(pod.address, "POST", "/tools/script", request).failure == (400, "bad_request")


def test_a_web_page_where_a_schema_expects_data_is_relayed_and_counted(sidecar, upstream, tmp_path):
    (tmp_path / "s.json").write_text('{"type": "object"}')
    (tmp_path / "c.toml").write_text(contract() + 'result_schema = "s.json"')
    upstream.answer(b"<!doctype html><p>Sign in", content_type="text/html")
    answer = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_CONTRACTS_FILE=tmp_path / "c.toml").get("/tools/a")
    assert (answer.body, answer.headers["X-Qwen-Faults"]) == (b"<!doctype html><p>Sign in", "unknown_format")


@pytest.mark.parametrize(
    ("method", "status", "content_type", "want"),
    [
        ("HEAD", 200, "application/json", "1"),
        ("GET", 304, "application/json", "1"),
        ("GET", 200, "application/yaml", "2"),
    ],
)
def test_the_version_header_is_that_of_the_body_which_a_get_delivers(pod, tool, method, status, content_type, want):
    tool.answer(b"" if status == 304 else b"a: 1", status=status, content_type=content_type, headers={"X-Api": "2"})
    assert call(pod.address, method, "/tools/versioned").headers["X-Api"] == want
