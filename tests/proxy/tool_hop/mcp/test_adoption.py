"""MCP tools for a caller with http_proxy set, and in traces."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness import Upstream, call, eventually
from tests.proxy.telemetry.test_telemetry import attributes
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet
from tests.shims.mcp.releases import write_contract

MCP = {"QWEN_TOOL_A_ENVELOPE": "mcp", "QWEN_PROXY_LISTEN": "127.0.0.1:0"}


@pytest.mark.parametrize("over_sse", [False, True])
def test_a_client_keeps_the_tools_own_url(sidecar, upstream, tmp_path, over_sse):
    fleet = upstream.script = Fleet()
    fleet.replace("new")
    url = f"{upstream.url}/a/{'sse' if over_sse else 'mcp'}"
    pod = sidecar(**MCP, QWEN_TOOL_A_URL=url, QWEN_TOOL_A_CONTRACTS_FILE=write_contract(tmp_path))
    client = Client(pod.listeners["proxy"], url.removesuffix("/sse"), over_sse)
    client.path = upstream.url + client.path if over_sse else url  # as a client resolves the stream's first event
    assert (client.greet().call("purge", dry_run=True), fleet.harm) == ({"count": 3}, 0)
    assert pod.metric("qwen_tool_requests_total", tool="a") == 1


def test_a_redirect_and_the_servers_other_paths_stay_as_they_are(sidecar, upstream):
    upstream.answer(b"", status=307, headers={"Location": "/elsewhere"})
    pod = sidecar(**MCP, QWEN_TOOL_A_URL=f"{upstream.url}/?key=1")
    for path in ("/?key=1", "/.well-known/oauth-protected-resource"):
        answer = call(pod.listeners["proxy"], "GET", upstream.url + path)
        assert (answer.status, answer.headers["Location"], upstream.requests[-1].path) == (307, "/elsewhere", path)


def test_each_message_is_a_span_that_the_tool_is_told_of(sidecar, upstream):
    def spans():
        batches = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
        scopes = [scope for batch in batches for sent in batch.resource_spans for scope in sent.scope_spans]
        return {span.name: span for scope in scopes for span in scope.spans}

    upstream.script = Fleet()
    with Upstream() as collector:
        traces = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
        pod = sidecar(**MCP, **traces, QWEN_TOOL_A_URL=f"{upstream.url}/a/mcp")
        Client(pod.address, "/tools/a").greet().call("purge", dry_run=True)
        eventually(lambda: spans().keys() == {"initialize", "notifications/initialized", "tools/call purge"})
    want = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "purge", "gen_ai.operation.name": "execute_tool"}
    assert attributes(spans()["tools/call purge"]).items() >= want.items()
    told = {request.headers["traceparent"].split("-")[2] for request in upstream.requests}
    assert told == {span.span_id.hex() for span in spans().values()}
