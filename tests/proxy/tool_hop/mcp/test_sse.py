"""Clients of HTTP+SSE, in front of both kinds of MCP tool."""

import threading

import pytest

from tests.harness import call, eventually
from tests.proxy.tool_hop.mcp.fleet import LEGACY, SESSION, Client, Fleet, event, result_of, written
from tests.proxy.tool_hop.mcp.pod import tools_of
from tests.shims.mcp.releases import OLD

WITH_CONTRACT = {"CONTRACTS_FILE": "{contract}"}
unused, take = tools_of(
    {
        "bridged": (14, WITH_CONTRACT),
        "relayed": (9, WITH_CONTRACT | {"URL": "{url}/sse"}),
        "impatient": (1, {"URL": "{url}/sse", "TIMEOUT_SECONDS": 1}),
    }
)
both_kinds = pytest.mark.parametrize("kind", ["bridged", "relayed"])
WAIT = {"id": "w", "method": "tools/call", "params": {"name": "wait", "arguments": {}}}


@both_kinds
def test_each_client_gets_its_own_version_from_a_mixed_fleet(take, kind):
    a = take(kind)
    a.fleet.sessions = a.fleet.streams = True
    a.fleet.replace("new", "old", "new")
    for client in [a.client(over_sse=True).greet() for _ in range(3)]:
        a.fleet.hang_up()
        assert (client.ask("tools/list")["result"]["tools"], client.call("purge", dry_run=True)) == (OLD, {"count": 3})
        assert client.ask("ping")["result"] == {}  # so no answer to the sidecar's own requests came between
    assert (a.fleet.harm, len(a.fleet.ran)) == (0, 3)


@both_kinds
def test_what_the_tool_says_unasked_reaches_the_client(take, kind):
    a = take(kind)
    a.fleet.sessions = True
    client = a.client(over_sse=True).greet()
    eventually(lambda: a.fleet.announce({"method": "notifications/tools/list_changed"}))
    assert client.stream.message()["method"] == "notifications/tools/list_changed"


@both_kinds
def test_a_call_that_takes_long_holds_up_no_other_and_can_be_cancelled(take, kind):
    a = take(kind)
    client = a.client(over_sse=True).greet()
    a.fleet.on["tools/call"] = lambda r: r.reply(b"", 202) if kind == "relayed" else r.wait_for_hang_up()
    assert (client.post(WAIT).status, client.ask("ping")["result"]) == (202, {})
    eventually(lambda: a.pod.metric("qwen_sidecar_in_flight") == 1 and "tools/call" in a.fleet.methods)
    client.post({"method": "notifications/cancelled", "params": {"requestId": "w"}})
    eventually(lambda: a.pod.metric("qwen_sidecar_in_flight") == 0)


@both_kinds
def test_the_server_s_answer_to_a_cancelled_call_reaches_the_client(take, kind):
    a, may_answer, error = take(kind), threading.Event(), {"id": "w", "error": {"code": 0}}
    client = a.client(over_sse=True).greet()
    a.fleet.on["tools/call"] = lambda r: (
        r.reply(b"", 202) if kind == "relayed" else (may_answer.wait(20), r.reply(written(error)))
    )
    client.post(WAIT)
    eventually(lambda: "tools/call" in a.fleet.methods)
    client.post({"method": "notifications/cancelled", "params": {"requestId": "w"}})
    may_answer.set()
    a.fleet.announce(error)
    assert client.stream.message()["error"] == {"code": 0}


@both_kinds
def test_a_401_is_relayed(take, kind):
    a = take(kind)
    client = a.client(over_sse=True).greet()
    a.fleet.on["tools/list"] = lambda request: request.reply(b"who?", 401)
    assert (client.post({"id": 1, "method": "tools/list"}).status, client.last.body) == (401, b"who?")


def test_the_sidecar_keeps_the_session_and_ends_it_with_the_stream(take):
    a = take("bridged")
    a.fleet.sessions = True
    client = a.client(over_sse=True).greet()
    a.fleet.replace("new")
    assert (client.call("purge", dry_run=True), SESSION in client.headers) == ({"count": 3}, False)
    assert {seen.headers["MCP-Protocol-Version"] for seen in a.fleet.requests if SESSION in seen.headers} == {LEGACY}
    client.stream.close()
    eventually(lambda: not a.fleet.replicas[0].sessions)
    assert client.post(WAIT).status == 404


def test_the_stream_ends_with_a_session_that_had_a_subscription(take):
    a = take("bridged")
    a.fleet.sessions = True
    client = a.client(over_sse=True).greet()
    client.ask("resources/subscribe", {"uri": "file:///a"})
    a.fleet.replace("old")
    assert ("HTTP 404" in client.call("wait"), client.stream.data(), a.fleet.ran) == (True, None, [])


def test_lost_state_is_told_to_every_call_that_was_made_before_the_first_answer(take):
    a = take("bridged")
    a.fleet.sessions = True
    client = a.client(over_sse=True).greet()
    client.call("wait")
    a.fleet.replace("old")
    client.ask("ping")
    for id in "abcdef":
        client.post(WAIT | {"id": id})
    assert ([b"session_lost" in client.stream.data() for _ in "abcdef"], len(a.fleet.ran)) == ([True] * 6, 1)


def test_any_other_refusal_is_an_answer_on_the_stream(take):
    a = take("bridged")
    client = a.client(over_sse=True)
    assert client.ask("server/discover")["error"]["code"] == -32601
    a.fleet.on["tools/call"] = lambda request: request.reply(b"<html>", 502)
    a.fleet.on["odd"] = lambda request: request.reply(written({"id": request.message["id"], "error": {"code": 1}}), 400)
    assert (client.call("wait"), client.ask("odd")["error"]) == (
        "tool_failed: the tool answered HTTP 502. The call may have run.",
        {"code": 1},
    )


def test_a_stream_that_the_tool_closes_midway_is_resumed_for_the_client(take):
    a = take("bridged")
    a.fleet.replace("new")
    a.fleet.on["tools/call"] = lambda request: request.stream([b"id: 7\nretry: 1\ndata:\n\n"])
    a.fleet.on["GET"] = lambda request: request.stream([event({"id": 1, "result": result_of({"removed": 3})})])
    assert a.client(over_sse=True).call("purge", dry_run=True) == {"count": 3}
    assert (a.fleet.requests[-1].headers["Last-Event-ID"], a.fleet.methods.count("tools/call")) == ("7", 1)


def test_when_the_tool_s_stream_ends_waiting_calls_are_told_and_the_client_s_ends(take):
    a = take("relayed")
    client = a.client(over_sse=True).greet()
    a.fleet.on["tools/call"] = lambda request: request.reply(b"", 202)
    client.post(WAIT)
    eventually(lambda: "tools/call" in a.fleet.methods)
    a.fleet.replace("new")
    assert (client.stream.message()["result"]["isError"], client.stream.data()) == (True, None)
    assert a.faults("upstream_errors", reason="unreachable") == 1


def test_a_late_answer_is_kept_from_a_client_that_has_had_the_time_out(take):
    a = take("impatient")
    client = a.client(over_sse=True).greet()
    a.fleet.on["tools/call"] = lambda request: request.reply(b"", 202)
    assert client.call("wait").startswith("timeout")
    eventually(lambda: "notifications/cancelled" in a.fleet.methods)
    a.fleet.announce({"id": 2, "result": {}})
    assert client.ask("ping")["result"] == {}


def test_a_tool_of_http_sse_is_served_only_there_and_its_refusal_is_relayed(take):
    a = take("relayed")
    assert (a.client().post(WAIT).status, a.fleet.requests) == (404, [])
    a.fleet.on["GET"] = lambda request: request.reply(b"who?", 401)
    assert call(a.pod.address, "GET", f"/tools/{a.name}/sse").status == 401


def test_a_drain_waits_for_a_call_and_not_for_the_stream_and_credentials_go_with_every_request(
    sidecar, upstream, tmp_path
):
    (tmp_path / "headers").write_text("Authorization: Bearer made-up\n")
    fleet = upstream.script = Fleet()
    fleet.sessions, may_answer = True, threading.Event()
    fleet.on["tools/call"] = lambda request: (may_answer.wait(20), fleet.serve(request))
    own = {"URL": f"{upstream.url}/mcp", "ENVELOPE": "mcp", "HEADERS_FILE": tmp_path / "headers"}
    pod = sidecar(QWEN_DRAIN_MIN_SECONDS=0, **{f"QWEN_TOOL_A_{suffix}": value for suffix, value in own.items()})
    client = Client(pod.address, "/tools/a", over_sse=True).greet()
    client.post(WAIT)
    pod.process.terminate()
    assert pod.logged(event="draining")[0]["in_flight"]["tool"] == 1
    may_answer.set()
    assert ("isError" in client.stream.message()["result"], client.stream.data()) == (False, None)
    assert (pod.process.wait(20), pod.logged(event="stopped")[0]["abandoned"]) == (0, 0)
    assert {seen.headers["Authorization"] for seen in fleet.requests} == {"Bearer made-up"}


def test_a_call_that_a_drain_cuts_short_is_told_so(sidecar, upstream):
    fleet = upstream.script = Fleet()
    fleet.on["tools/call"] = lambda request: request.wait_for_hang_up()
    pod = sidecar(QWEN_DRAIN_SECONDS=0.1, QWEN_TOOL_A_URL=f"{upstream.url}/mcp", QWEN_TOOL_A_ENVELOPE="mcp")
    client = Client(pod.address, "/tools/a", over_sse=True).greet()
    client.post(WAIT)
    pod.process.terminate()
    assert client.stream.message()["result"]["content"][0]["text"].startswith("shutting_down")
