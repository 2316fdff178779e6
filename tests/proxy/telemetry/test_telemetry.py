"""What an operator sees of a call: its log lines, its span, and `qwen-sidecar status`."""

import functools
import json
import signal
import subprocess

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness import SIDECAR, Sidecar, Upstream, call, environment, eventually, free_port, run_command
from tests.shims.apis.replies import chat

OLD = b'{"status": "ok", "result": "s3cret"}'
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
ROUTES = 'format = 3\n[[version]]\nname = "1"\nroute = [{ match = "GET /users/{id}?full=yes" }]'
CLOSED = free_port()


@pytest.fixture(scope="module")
def collector():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def tool():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def pod(tool, collector, tmp_path_factory):
    (file := tmp_path_factory.mktemp("traced") / "contract.toml").write_text(ROUTES)
    urls = {f"QWEN_{name}_URL": tool.url for name in ("TOOL_A", "TOOL_SHOWN", "TOOL_SHOP", "MODEL")}
    urls |= {"QWEN_TOOL_DOWN_URL": f"http://127.0.0.1:{CLOSED}", "QWEN_TOOL_SHOP_CONTRACTS_FILE": file}
    urls |= {f"QWEN_TOOL_{name}_ENVELOPE": "expect" for name in ("A", "SHOWN")}
    urls |= {f"QWEN_{name}_REPLICA_HEADER": "X-Pod" for name in ("TOOL_A", "MODEL")}
    traces = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    with Sidecar(**urls, **traces, QWEN_LOG_LEVEL="debug") as running:
        yield running


def attributes(holder):
    return {
        each.key: each.value.string_value
        or each.value.int_value
        or [item.string_value for item in each.value.array_value.values]
        for each in holder.attributes
    }


def spans(collector, request_id):
    """Each with its resource."""
    batches = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
    return [
        (span, sent.resource)
        for batch in batches
        for sent in batch.resource_spans
        for scope in sent.scope_spans
        for span in scope.spans
        if attributes(span)["qwen.request_id"] == request_id
    ]


@pytest.mark.parametrize(
    ("body", "content_type", "words"),
    [
        (b'{"state": ', "application/json", "JSONDecodeError"),
        (b"\xff", "application/x-protobuf", "protobuf parsing error"),
    ],
)
def test_a_parse_errors_line_has_the_words_that_operators_search_for(pod, tool, body, content_type, words):
    tool.answer(body, content_type=content_type)
    (line,) = pod.logged(event="fault", request_id=pod.post("/tools/a").headers["X-Request-Id"])
    assert (line["error"], line["cause"]) == ("ToolResponseError", words)


def test_a_healthy_call_has_a_debug_line_under_the_id_that_the_tool_got(pod, tool):
    tool.answer(OLD)
    request_id = pod.post("/tools/a").headers["X-Request-Id"]
    (line,) = pod.logged(request_id=request_id)
    assert line.items() >= {"level": "debug", "event": "call", "verdict": "valid", "from_version": "v2.0"}.items()
    assert (tool.requests[-1].headers["X-Request-Id"], "s3cret" in json.dumps(line)) == (request_id, False)


def test_a_call_is_one_span_in_the_callers_trace(pod, tool, collector):
    tool.answer(b"starting\n" + OLD)
    pod.post("/tools/a", headers={"X-Request-Id": "traced", "traceparent": f"00-{TRACE}-{PARENT}-01"})
    ((span, resource),) = eventually(lambda: spans(collector, "traced"))
    assert (span.trace_id.hex(), span.parent_span_id.hex(), span.status.code) == (TRACE, PARENT, 0)
    assert tool.requests[-1].headers.get_all("traceparent") == [f"00-{TRACE}-{span.span_id.hex()}-01"]
    want = {"qwen.verdict": "repaired", "qwen.reasons": ["log_noise"], "qwen.from_version": "v2.0"}
    assert attributes(span).items() >= (want | {"qwen.to_version": "v2.1"}).items()
    assert (attributes(resource)["service.name"], collector.requests[0].path) == ("qwen-sidecar", "/v1/traces")
    assert not any(b"s3cret" in request.body for request in collector.requests)


def test_a_failed_reply_is_an_error_span_unless_its_caller_does_not_sample(pod, tool, collector):
    tool.answer(b"{}", status=500)
    pod.post(chat.PATH, chat.request({}), {"X-Request-Id": "unsampled", "traceparent": f"00-{TRACE}-{PARENT}-00"})
    pod.post(chat.PATH, chat.request({}), {"X-Request-Id": "failed"})
    ((span, _),) = eventually(lambda: spans(collector, "failed"))
    assert (span.status.code, attributes(span)["error.type"]) == (2, "upstream_error")
    assert spans(collector, "unsampled") == []


@pytest.mark.parametrize(
    ("method", "path", "status", "name", "error"),
    [
        ("GET", "/tools/shop/users/s3cret?full=yes&k=s3cret", 200, "GET /tools/shop/users/{id}", None),
        ("GET", "/tools/shop/users/s3cret", 404, "GET /tools/shop/{path...}", None),
        ("PUT", "/tools/shop", 503, "PUT /tools/shop", "tool_failed"),
        ("POST", "/tools/down", 502, "POST /tools/down", "unreachable"),
        ("PURGE", "/tools/s3cret", 404, "HTTP /tools/other", "no_such_tool"),
        ("POST", "/translate/a", 200, "POST /translate/a", None),
    ],
)
def test_a_calls_span_has_its_routes_pattern_and_never_its_path(
    pod, tool, collector, method, path, status, name, error
):
    tool.answer(b"{}", status=status)
    request_id = call(pod.address, method, path, OLD).headers["X-Request-Id"]
    ((span, _),) = eventually(lambda: spans(collector, request_id))
    given = attributes(span)
    assert (span.name, given["http.route"], given["http.response.status_code"]) == (name, name.split()[1], status)
    assert (given["http.request.method"], given.get("error.type")) == (method.replace("PURGE", "_OTHER"), error)
    assert b"s3cret" not in span.SerializeToString()


def test_a_replys_span_is_a_chat_whose_id_the_server_gets(pod, tool, collector):
    tool.answer(chat.whole({"content": "Hello.", "finish": "stop"}))
    pod.post(chat.PATH, json.dumps({"model": "Qwen/Qwen3", "messages": []}), {"X-Request-Id": "chat"})
    ((span, _),) = eventually(lambda: spans(collector, "chat"))
    want = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "Qwen/Qwen3", "server.port": tool.port}
    assert (span.name, span.kind) == ("chat Qwen/Qwen3", span.SPAN_KIND_CLIENT)
    assert attributes(span).items() >= want.items()
    assert tool.requests[-1].headers["traceparent"].split("-")[1:3] == [span.trace_id.hex(), span.span_id.hex()]


@pytest.mark.parametrize("path", ["/tools/a", chat.PATH])
def test_a_faults_line_and_span_say_which_replica_answered(pod, tool, collector, path):
    tool.answer(b"{", status=500, headers={"X-Pod": "pod-7\xff"})
    request_id = pod.post(path, chat.request({})).headers["X-Request-Id"]
    (line,), ((span, _),) = (
        pod.logged(event="fault", request_id=request_id),
        eventually(lambda: spans(collector, request_id)),
    )
    want = (f"127.0.0.1:{tool.port}", "pod-7?")
    assert (
        (line["upstream"], line["replica"])
        == (attributes(span)["qwen.upstream"], attributes(span)["qwen.replica"])
        == want
    )


def test_a_call_with_no_answer_is_logged_with_the_address_that_was_tried(pod):
    (line,) = pod.logged(event="fault", request_id=pod.post("/tools/down").headers["X-Request-Id"])
    assert line["upstream"] == f"127.0.0.1:{CLOSED}"


def test_a_drifts_line_says_which_replica_answered(sidecar, upstream):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_REPLICA_HEADER="X-Pod")
    for status, name, times in ((200, "stable", 60), (410, "canary", 3)):
        upstream.answer(b"{}", status=status, headers={"X-Pod": name})
        for _ in range(times):
            pod.get("/tools/a/rows")
    (line,) = pod.logged(event="shape_changed")
    assert (line["upstream"], line["replica"]) == (f"127.0.0.1:{upstream.port}", "canary")


def test_with_traces_off_the_upstream_gets_the_callers_own_traceparent(sidecar, upstream):
    pod, given = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_MODEL_URL=upstream.url), f"00-{TRACE}-{PARENT}-01"
    for path in ("/tools/a", chat.PATH):
        pod.post(path, chat.request({}), {"traceparent": given})
        pod.post(path, chat.request({}))
    assert [request.headers["traceparent"] for request in upstream.requests] == [given, None] * 2


def test_a_frozen_collector_holds_up_neither_calls_nor_the_exit(sidecar, upstream):
    upstream.script = lambda request: request.wait_for_hang_up()
    traces = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": upstream.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
    pod = sidecar(**traces, OTEL_BSP_SCHEDULE_DELAY="20", QWEN_DRAIN_MIN_SECONDS="0")
    pod.post("/translate/a", OLD)
    eventually(lambda: upstream.requests)
    assert {pod.post("/translate/a", OLD).status for _ in range(20)} == {200}
    pod.process.terminate()
    assert pod.process.wait(20) == 0


@pytest.mark.parametrize("wrong", [{"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, {"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}])
def test_trace_settings_that_cannot_work_cost_only_the_traces(sidecar, upstream, wrong):
    pod = sidecar(OTEL_EXPORTER_OTLP_ENDPOINT=upstream.url, **wrong)
    assert pod.logged(event="traces_off") and pod.post("/translate/a", OLD).status == 200


def test_the_sdk_is_not_loaded_without_an_endpoint(upstream):
    imports = run_command("serve", QWEN_LISTEN=f"127.0.0.1:{upstream.port}", PYTHONPROFILEIMPORTTIME="1").stderr
    assert (b"cannot listen" in imports, b"opentelemetry" in imports) == (True, False)


def test_status_shows_each_tools_calls_versions_and_faults(pod, tool):
    for body in (OLD, OLD, b'{"schema_version": "v2.1", "state": "ok", "result": 1}', b'{"state": '):
        tool.answer(body)
        pod.post("/tools/shown")
    lines = run_command("status", QWEN_LISTEN=pod.address).stdout.decode().splitlines()
    (row,) = (" ".join(line.split()) for line in lines if line.startswith("shown"))
    assert row.startswith("shown 4 ") and " v2.0 (2), v2.1 (1) invalid_json (1) - " in row
    shown = json.loads(run_command("status", "--json", QWEN_LISTEN=pod.address).stdout)["tools"]["shown"]
    assert (shown["calls"], shown["faults"]) == ({"valid": 3, "invalid": 1}, {"invalid_json": 1})


def test_status_can_watch_until_ctrl_c(pod):
    command, variables = [*SIDECAR, "status", "--watch", "--json"], environment({"QWEN_LISTEN": pod.address})
    hears_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, preexec_fn=hears_ctrl_c) as watching:
        assert all("tools" in json.loads(watching.stdout.readline()) for _ in range(2))
        watching.send_signal(signal.SIGINT)
        watching.communicate()  # leaving the `with` would close its output under it
    assert watching.returncode == 0


def test_status_says_when_no_sidecar_answers():
    ran = run_command("status", QWEN_LISTEN=f"127.0.0.1:{free_port()}")
    assert (ran.returncode, b"no sidecar answers" in ran.stderr) == (1, True)
