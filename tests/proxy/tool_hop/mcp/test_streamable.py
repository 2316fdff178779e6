"""An MCP tool of streamable HTTP, with scripted replicas that record what really ran."""

import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.tool_hop.mcp.attempt import MAX_CONNECTIONS_TRIED
from proxy.tool_hop.mcp.replicas import QUIET_SECONDS
from tests.harness import call, eventually
from tests.proxy.tool_hop.mcp.fleet import MODERN, SESSION, Stream, event, result_of, written
from tests.proxy.tool_hop.mcp.pod import tools_of
from tests.shims.mcp.releases import NEW, OLD, tool

WITH_CONTRACT = {"CONTRACTS_FILE": "{contract}"}
unused, take = tools_of(
    {
        "guarded": (56, {}),
        "translated": (25, WITH_CONTRACT),
        "by_connection": (5, WITH_CONTRACT | {"BALANCER": "connection"}),
        "stateless": (1, {"STATELESS": "true"}),
        "observed": (1, WITH_CONTRACT | {"MODE": "observe"}),
        "observed_alone": (1, {"MODE": "observe"}),
        "metered": (1, WITH_CONTRACT | {"GUARD": "false", "WRITER_VERSION": "new"}),
        "impatient": (5, {"TIMEOUT_SECONDS": 1}),
        "narrow": (1, {"CONCURRENCY": 1}),
        "idempotent": (1, {"IDEMPOTENT": "true"}),
        "dead": (1, {"URL": "http://127.0.0.1:1/mcp"}),
    },
    QWEN_MAX_BODY_BYTES="1MiB",
)
DRY_RUN = {"name": "purge", "arguments": {"dry_run": True}}
CALL = {"id": 1, "method": "tools/call", "params": DRY_RUN}


def closing(fleet):
    """Answers as usual, and says that the connection ends."""

    def answer(request):
        request.reply(written(fleet.response(request)), headers={"Connection": "close"})
        request.hang_up()

    return answer


@pytest.mark.parametrize("streams", [False, True])
def test_what_needs_no_change_keeps_its_bytes_and_only_calls_are_counted(take, streams):
    a = take("by_connection")
    a.fleet.streams, client = streams, a.client().greet()
    for message, result in [(CALL, result_of({"count": 3})), ({"id": 1, "method": "tools/list"}, {"tools": OLD})]:
        assert client.post(message).body == (event if streams else written)({"id": 1, "result": result})
        assert a.fleet.requests[-1].body == written(message)
    assert (a.faults("requests"), a.faults("requests", verdict="valid")) == (1, 1)
    assert (client.last.headers["X-Qwen-Verdict"], client.last.headers["X-Qwen-Reader-Version"]) == ("valid", "old")
    assert client.post(CALL).headers.get("X-Qwen-Verdict") == (None if streams else "valid")


def test_a_new_connection_is_asked_twice_and_then_once_for_each_call(take):
    a = take("guarded")
    client = a.client(headers={"Authorization": "Bearer a"})
    assert [client.call("wait"), client.call("wait")] == [{}, {}]
    for connection in {seen.connection for seen in a.fleet.requests}:  # one, unless the machine stalled between calls
        methods = [seen.message["method"] for seen in a.fleet.requests if seen.connection is connection]
        assert methods == ["tools/list", *["tools/list", "tools/call"] * (len(methods) // 2)]
    assert {seen.headers["Authorization"] for seen in a.fleet.requests} == {"Bearer a"}


def test_a_dry_run_is_refused_where_it_would_be_real(take):
    a = take("guarded")
    a.fleet.page, client = 1, a.client()
    assert client.call("purge", dry_run=True) == {"count": 3}
    a.fleet.replace("new")
    assert client.call("purge", dry_run=True).startswith("stale_call: purge has changed, and no longer takes dry_run")
    assert (a.fleet.harm, a.faults(reason="stale_call"), a.faults("requests", verdict="invalid")) == (0, 1, 1)


@pytest.mark.parametrize("sessions", [False, True])
def test_many_calls_at_once_to_a_mixed_fleet_are_each_translated(take, sessions):
    a = take("translated")
    a.fleet.sessions = a.fleet.streams = sessions
    a.fleet.replace("old", "new")
    client = a.client().greet()

    def purge(id):
        return client.post(CALL | {"id": id}).body

    with ThreadPoolExecutor(8) as pool:
        assert all(b'"count"' in body and b"removed" not in body for body in pool.map(purge, range(64)))
    assert (a.fleet.harm, len(a.fleet.ran), len({run[0] for run in a.fleet.ran})) == (0, 64, 1 if sessions else 2)
    assert sum(len(replica.sessions) for replica in a.fleet.replicas) == sessions
    assert a.faults("translations", from_version="new", to_version="old") == [r[0] for r in a.fleet.ran].count("new")


def test_a_modern_call_s_headers_go_to_the_replica_s_version_and_not_to_its_list(take):
    a = take("by_connection")
    a.fleet.replace("new")
    meta = {"io.modelcontextprotocol/protocolVersion": MODERN}
    params = {"name": "find", "arguments": {"city": "Köln"}, "_meta": meta | {"progressToken": 1}}
    headers = {"Mcp-Method": "tools/call", "Mcp-Name": "find", "Mcp-Param-City": "=?base64?S8O2bG4=?="}
    assert a.client().ask("tools/call", params, headers)["result"]["structuredContent"] == {"hits": 4}
    listing, calling = (
        {k: v for k, v in seen.headers.items() if k.startswith("Mcp-")} for seen in a.fleet.requests[-2:]
    )
    assert (listing, a.fleet.requests[-2].message["params"]) == ({"Mcp-Method": "tools/list"}, {"_meta": meta})
    assert calling == {"Mcp-Method": "tools/call", "Mcp-Name": "find", "Mcp-Param-Place": "=?base64?S8O2bG4=?="}


def test_a_request_may_name_its_own_reader_version(take):
    a = take("translated")
    client = a.client(headers={"X-Qwen-Reader-Version": "new"})
    assert (client.ask("tools/list")["result"]["tools"], client.call("purge", simulate=True)) == (NEW, {"removed": 3})
    assert a.client(headers={"X-Qwen-Reader-Version": "3"}).call("wait").startswith("bad_request")


def test_large_and_compressed_messages_are_translated_in_a_worker(take):
    a, long = take("by_connection"), "é" * 100_000
    a.fleet.lists = {"new": [each | {"description": long[:9000]} for each in NEW]}
    a.fleet.replace("new")

    def answer(request):
        response = a.fleet.response(request)
        response["result"]["content"].append({"type": "text", "text": long})
        request.stream([gzip.compress(event(response))], headers={"Content-Encoding": "gzip"})

    a.fleet.on["tools/call"] = answer
    body = gzip.compress(written(CALL | {"params": {"name": "purge", "arguments": {"path": long, "dry_run": True}}}))
    result = json.loads(a.client().post(body, {"Content-Encoding": "gzip"}).body.partition(b"data:")[2])["result"]
    assert (result["structuredContent"], result["content"][1]["text"]) == ({"count": 3}, long)
    assert a.fleet.ran == [("new", "purge", {"path": long, "simulate": True, "spare": 0})]


def test_a_batch_is_guarded_and_translated(take):
    a, b = take("translated"), take("guarded")
    batch = b"[%b,%b]" % (written(CALL), written({"id": 2, "method": "ping"}))
    b.client().ask("tools/list")
    for each in (a, b):
        each.fleet.replace("new")
        each.fleet.on["POST"] = lambda r: r.reply(b"[%b]" % written({"id": 1, "result": result_of({"removed": 3})}))
    assert a.client().post(batch).json[0]["result"]["structuredContent"] == {"count": 3}
    assert b"simulate" in a.fleet.requests[-1].body
    refused, ping = b.client().post(batch).json
    assert (refused["result"]["isError"], ping["error"]["code"], b.fleet.methods[-1]) == (True, -32603, "tools/list")


def test_a_message_that_cannot_be_read_is_relayed_both_ways(take):
    a = take("guarded")
    a.fleet.on["POST"] = lambda request: request.reply(b"{oh no", 400)
    answer = a.client().post(b'{"method": "tools/call", ')
    assert (answer.status, answer.body, a.fleet.requests[0].body) == (400, b"{oh no", b'{"method": "tools/call", ')


class TestConnections:
    def test_a_call_does_not_follow_its_list_onto_another_connection(self, take):
        a = take("translated")
        a.fleet.replace("old", "new")
        a.fleet.on["tools/list"] = lambda request: (a.fleet.on.clear(), closing(a.fleet)(request))
        assert (a.client().call("purge", dry_run=True), a.fleet.ran[0][0], a.fleet.harm) == ({"count": 3}, "new", 0)

    def test_where_no_connection_is_kept_a_call_has_every_spelling_whatever_the_balancer(self, take):
        a = take("by_connection")
        a.fleet.on["tools/list"] = closing(a.fleet)
        a.fleet.replace("old", "new", "new")
        assert [a.client().call("purge", dry_run=True) for _ in range(3)] == [{"count": 3}] * 3
        assert (a.client().call("comments", ticket=1)["ticket"], a.fleet.harm) == (1, 0)

    def test_behind_a_balancer_that_picks_by_request_every_call_is_right(self, take):
        a = take("translated")
        a.fleet.by_request = True
        a.fleet.replace("old", "new", "new")
        assert [a.client().call("purge", dry_run=True) for _ in range(12)] == [{"count": 3}] * 12
        assert (a.fleet.harm, {run[0] for run in a.fleet.ran}, a.faults()) == (0, {"old", "new"}, 0)

    def test_a_rare_version_is_looked_for_before_a_call_that_it_would_misread(self, take):
        a = take("translated")
        a.fleet.by_request = True
        a.fleet.replace("new", "new", "old", "new")
        said = a.client(headers={"X-Qwen-Reader-Version": "new"}).call("purge", spare=5)
        assert (a.fleet.ran, said[:10]) == ([], "stale_call")

    def test_a_rare_lenient_version_among_strict_ones_costs_no_call(self, take):
        a = take("translated")
        a.fleet.by_request, a.fleet.lists = True, {"old": OLD, "new": [t | {"_meta": {"fastmcp": {}}} for t in NEW]}
        a.fleet.replace("new", "old", *["new"] * 10)
        client = a.client()
        for _ in range(12):
            client.call("purge", dry_run=True)
        assert (len(a.fleet.ran), a.faults(reason="stale_call")) == (12, 0)

    @pytest.mark.parametrize("is_announced", [False, True])
    def test_a_list_that_changes_with_notice_is_no_sign_of_such_a_balancer(self, take, is_announced):
        a = take("guarded")
        client, stream = a.client(), a.client().listen()
        client.call("wait")
        a.fleet.announce({"method": f"notifications/{'tools' if is_announced else 'prompts'}/list_changed"})
        assert stream.message()["method"].endswith("list_changed")
        a.fleet.replicas[0].version = "new"
        result = client.call("purge", simulate=True)
        is_on_one_connection = a.fleet.requests[1].connection is a.fleet.requests[-1].connection
        assert (result == {"removed": 3}) == (is_announced or not is_on_one_connection)

    def test_a_version_that_holds_up_a_call_is_looked_for_and_forgotten_if_it_has_gone(self, take):
        a = take("guarded")
        a.fleet.by_request = True
        a.fleet.replace("old", "new")
        assert a.client().call("purge", simulate=True).startswith("stale_call")
        a.fleet.replace("new")
        time.sleep(QUIET_SECONDS)  # no event marks it, and calls meanwhile would use up the lists
        assert a.client().call("purge", simulate=True) == {"removed": 3}

    @pytest.mark.parametrize(("status", "relayed"), [(401, 401), (307, 307), (429, 200)])
    def test_under_a_contract_a_refused_list_stops_a_call_that_depends_on_it(self, take, status, relayed):
        a = take("translated")
        a.fleet.on["tools/list"] = lambda request: request.reply(b"no", status)
        answer = a.client().post(CALL | {"params": {"name": "comments", "arguments": {}}})
        assert (answer.status, b"stale_call" in answer.body, a.fleet.ran) == (relayed, relayed == 200, [])

    @pytest.mark.parametrize(
        ("tools", "again"),
        [
            (NEW[:2], {"result": {"tools": NEW[2:]}}),
            (NEW, {"result": {"tools": NEW, "nextCursor": ""}}),
            (NEW, {"error": {"code": -32602}}),
        ],
    )
    def test_an_empty_cursor_is_followed_unless_it_leads_back_or_is_refused(self, take, tools, again):
        a = take("guarded")
        a.client().call("wait")
        first = {"result": {"tools": tools, "nextCursor": ""}}
        a.fleet.replace("new")
        a.fleet.on["tools/list"] = lambda r: r.reply(
            written({"id": r.message["id"]} | (again if "cursor" in r.message["params"] else first))
        )
        assert a.client().call("purge", dry_run=True).startswith("stale_call")

    def test_lists_that_differ_by_credentials_are_no_sign_of_it_either(self, take):
        a = take("guarded")

        def by_key(request):
            request.replica.version = request.headers["X-Api-Key"]
            a.fleet.serve(request)

        a.fleet.on["tools/list"] = by_key
        old, new = (a.client(headers={"X-Api-Key": key}) for key in ("old", "new"))
        for _ in range(2):
            assert [old.call("purge", dry_run=True), new.call("purge", simulate=True)] == [{"count": 3}, {"removed": 3}]

    @pytest.mark.parametrize(
        "refuse",
        [
            lambda request: request.reply(b"", 500),
            lambda request: request.reply(written({"id": request.message["id"], "error": {"code": -32601}})),
            lambda request: request.reply(
                written({"id": request.message["id"], "result": {"tools": [], "nextCursor": "a"}})
            ),
            lambda request: request.stream([b": nothing\n\n"]),
            lambda request: request.hang_up(),
        ],
    )
    def test_a_call_whose_list_cannot_be_had_is_judged_by_the_recent_ones(self, take, refuse):
        a = take("guarded")
        client = a.client()
        a.fleet.on["tools/list"] = refuse
        assert client.call("wait") == {}
        a.fleet.on.clear()
        for version in ("old", "new"):
            a.fleet.replace(version)
            client.call("wait")
        a.fleet.on["tools/list"] = refuse
        assert ("stale_call" in client.call("purge", dry_run=True), client.call("wait")) == (True, {})

    def test_a_list_that_never_comes_leaves_time_for_the_call(self, take):
        a = take("impatient")
        a.fleet.on["tools/list"] = lambda request: request.wait_for_hang_up()
        assert a.client().call("wait") == {}

    def test_a_call_that_may_have_run_is_never_sent_again(self, take):
        a = take("idempotent")
        a.fleet.on["tools/call"] = lambda request: request.hang_up()
        assert (a.client().call("purge").startswith("unreachable"), a.fleet.methods.count("tools/call")) == (True, 1)

    def test_without_the_guard_nothing_is_asked_and_calls_go_to_the_writer_version(self, take):
        a = take("metered")
        a.fleet.replace("new")
        assert (a.client().call("purge", dry_run=True), a.fleet.methods, a.fleet.harm) == (
            {"count": 3},
            ["tools/call"],
            0,
        )


class TestSessions:
    @pytest.fixture
    def a(self, take):
        taken = take("guarded")
        taken.fleet.sessions = True
        return taken

    @pytest.mark.parametrize("by_request", [False, True])
    def test_it_is_followed_to_its_owner_and_that_is_no_fault(self, a, by_request):
        a.fleet.by_request = by_request
        a.fleet.replace("old", "new", "new")
        client = a.client().greet()
        for _ in range(3):
            a.fleet.hang_up()
            assert client.call("purge", dry_run=True) == {"count": 3}
        assert (a.fleet.methods.count("initialize"), a.faults("requests", verdict="valid")) == (1, 3)

    def test_one_that_the_sidecar_did_not_see_opened_is_followed_too(self, a):
        a.fleet.replace("new", "new", "old")
        a.fleet.replicas[2].sessions.add("earlier")
        assert a.client(headers={SESSION: "earlier"}).call("purge", dry_run=True) == {"count": 3}

    @pytest.mark.parametrize("is_stateless", [False, True])
    def test_a_lost_one_that_held_nothing_is_opened_again(self, a, take, is_stateless):
        a = take("stateless") if is_stateless else a
        a.fleet.sessions = True
        client = a.client().greet()
        if is_stateless:
            client.call("wait")
        a.fleet.replace("old")
        assert [client.call("wait"), client.call("wait")] == [{}, {}]
        assert (a.faults("repairs", reason="session_recovered"), len(a.fleet.replicas[0].sessions)) == (1, 1)

    def test_lost_state_is_told_to_the_calls_that_come_together_and_not_to_later_ones(self, a):
        client = a.client().greet()
        client.call("wait")
        a.fleet.replace("old")
        with ThreadPoolExecutor(3) as pool:
            assert all(
                b"session_lost" in each.body
                for each in pool.map(
                    lambda id: call(a.pod.address, "POST", client.path, written(CALL | {"id": id}), client.headers),
                    "abc",
                )
            )
        assert (len(a.fleet.ran), client.call("wait"), a.faults("upstream_errors", reason="session_lost")) == (1, {}, 3)

    def test_a_lost_one_that_had_a_subscription_ends_as_it_would_directly(self, a):
        client = a.client().greet()
        client.ask("resources/subscribe", {"uri": "file:///a"})
        a.fleet.replace("old")
        assert (client.post(CALL).status, a.fleet.ran, a.fleet.replicas[0].sessions) == (404, [], set())

    def test_a_call_that_is_cancelled_while_it_waits_for_its_list_is_not_made(self, a):
        client = a.client().greet()
        cancellation = written({"method": "notifications/cancelled", "params": {"requestId": 1}})
        a.fleet.on["tools/list"] = lambda request: (
            call(a.pod.address, "POST", client.path, cancellation, client.headers),
            a.fleet.serve(request),
        )
        assert (b"was cancelled" in client.post(CALL).body, a.fleet.ran) == (True, [])

    def test_a_call_that_ran_on_a_replica_without_it_is_an_error_and_is_not_repeated(self, a):
        client = a.client().greet()
        a.fleet.on["tools/call"] = lambda request: request.reply(written(a.fleet.response(request)))
        assert (client.call("wait").startswith("session_lost: the call was made"), len(a.fleet.ran)) == (True, 1)

    def test_an_early_sdk_s_400_means_the_same_as_404(self, a):
        client = a.client().greet()
        refusal = b"Bad Request: No valid session ID provided"
        lost = client.headers[SESSION]
        a.fleet.on["ping"] = lambda r: r.reply(refusal, 400) if r.headers[SESSION] == lost else a.fleet.serve(r)
        assert (client.ask("ping")["result"], a.fleet.methods.count("initialize")) == ({}, 2)

    def test_it_outlives_a_replica_that_keeps_no_sessions(self, a):
        client = a.client().greet()
        a.fleet.on["ping"] = lambda r: r.reply(b"", 404) if SESSION in r.headers else a.fleet.serve(r)
        a.fleet.sessions = False
        assert client.ask("ping")["result"] == {}
        a.fleet.sessions = True
        a.fleet.replace("old")
        assert client.call("wait") == {}

    @pytest.mark.parametrize(
        "result", [{"error": {"code": -32603}}, {"result": {"protocolVersion": "2024-11-05"}}], ids=["refused", "older"]
    )
    def test_the_404_is_relayed_if_no_like_session_can_be_opened(self, a, result):
        client = a.client().greet()
        a.fleet.replace("old")
        a.fleet.on["initialize"] = lambda request: request.reply(written({"id": request.message["id"]} | result))
        assert (client.post(CALL).status, a.fleet.ran, a.faults("repairs")) == (404, [], 0)

    def test_a_404_that_is_about_something_else_costs_the_session_nothing(self, a):
        client = a.client().greet()
        a.fleet.on["odd"] = lambda request: request.reply(b"", 404)
        assert (client.post({"id": 1, "method": "odd"}).status, client.call("wait")) == (404, {})
        assert (a.fleet.requests[-1].headers[SESSION], a.faults("repairs")) == (client.headers[SESSION], 0)

    def test_a_server_with_no_route_for_get_is_searched_only_once(self, a):
        client = a.client().greet()
        a.fleet.on["GET"] = lambda request: request.reply(b"Cannot GET", 404)
        assert (client.listen().status, client.listen().status, client.call("wait")) == (404, 404, {})
        assert a.fleet.methods.count("GET") == MAX_CONNECTIONS_TRIED + 2

    def test_get_opens_none_and_delete_ends_the_new_one_for_good(self, a):
        client = a.client().greet()
        a.fleet.replace("old")
        assert (client.listen().status, a.fleet.replicas[0].sessions) == (404, set())
        assert (client.call("wait"), client.listen().status) == ({}, 200)
        assert call(a.pod.address, "DELETE", client.path, None, client.headers).status == 202
        assert (a.fleet.replicas[0].sessions, client.post(CALL).status) == (set(), 404)


class TestStreams:
    def test_a_server_s_question_is_answered_while_the_call_holds_the_only_place(self, take):
        a, answered = take("narrow"), threading.Event()

        def asking(request):
            yield event({"id": 1, "method": "elicitation/create"})
            assert answered.wait(20)
            yield event(a.fleet.response(request))

        a.fleet.on |= {
            "tools/call": lambda r: r.stream(asking(r)),
            "POST": lambda r: (answered.set(), r.reply(b"", 202)),
        }
        client, listening = a.client(), a.client().listen()
        stream = Stream(a.pod.address, "POST", client.path, written(CALL))
        assert (listening.status, stream.message()["method"]) == (200, "elicitation/create")
        assert (client.post({"id": 1, "result": {}}).status, "result" in stream.message()) == (202, True)

    def test_a_result_that_comes_on_a_resumed_stream_is_translated(self, take):
        a = take("translated")
        a.fleet.replace("new")
        a.fleet.on["tools/call"] = lambda request: request.stream([b"id: 7\ndata:\n\n"])
        a.fleet.on["GET"] = lambda r: r.stream([event({"id": 1, "result": result_of({"removed": 3})}, b"id: 8\r\n")])
        client = a.client()
        assert client.post(CALL).body == b"id: 7\ndata:\n\n"
        resumed = call(a.pod.address, "GET", client.path, None, {"Last-Event-ID": "7"}).body
        assert (resumed.startswith(b"id: 8\n"), b'{"count":3}' in resumed) == (True, True)
        assert a.faults("requests", verdict="valid") == 1

    @pytest.mark.parametrize("is_broken", [False, True])
    def test_one_that_ends_with_no_answer_gets_an_error(self, take, is_broken):
        a = take("guarded")

        def pieces():
            yield b": working\n\n"
            if is_broken:
                raise ConnectionError

        a.fleet.on["tools/call"] = lambda request: request.stream(pieces())
        assert a.client().call("wait").startswith("unreachable")

    def test_a_listening_one_outlives_the_deadline_and_its_end_is_no_fault(self, take):
        a = take("impatient")
        stream = a.client().listen()
        a.fleet.on["tools/call"] = lambda request: request.wait_for_hang_up()
        assert a.client().call("wait") == "timeout: no answer within 1 seconds. The call may have run."
        assert (a.fleet.announce({"method": "hello"}), stream.message()["method"]) == (1, "hello")
        stream.close()
        assert (a.pod.metric("qwen_sidecar_in_flight"), a.faults("requests")) == (0, 1)


class TestDeadlines:
    def test_progress_restarts_it(self, take):
        a = take("impatient")

        def working(request):
            for step in range(4):
                time.sleep(0.4)
                yield event({"method": "notifications/progress", "params": {"progressToken": 1, "progress": step}})
            yield event(a.fleet.response(request))

        a.fleet.on["tools/call"] = lambda request: request.stream(working(request))
        assert a.client().call("wait") == {}

    def test_the_tool_is_told_when_it_has_passed(self, take):
        a = take("impatient")
        a.fleet.sessions = True
        a.fleet.on["tools/call"] = lambda request: request.wait_for_hang_up()
        a.client().greet().post(CALL | {"id": "slow"})
        eventually(lambda: a.fleet.methods[-1] == "notifications/cancelled")
        assert a.fleet.requests[-1].message["params"]["requestId"] == "slow"


class TestTasks:
    came, wanted = result_of({"removed": 3}), {"count": 3}

    def answering(self, a, **results):
        a.fleet.replace("new")
        for method, result in results.items():
            a.fleet.on[method.replace("_", "/")] = lambda r, result=result: r.reply(
                written({"id": r.message["id"], "result": result})
            )
        client = a.client()
        client.ask("tools/call", DRY_RUN)
        return client

    def test_a_result_is_migrated_each_time_that_it_is_fetched(self, take):
        client = self.answering(take("translated"), tools_call={"task": {"taskId": "7"}}, tasks_result=self.came)
        for _ in range(2):
            assert client.ask("tasks/result", {"taskId": "7"})["result"]["structuredContent"] == self.wanted

    def test_so_is_a_modern_one_and_its_notification(self, take):
        a, done = take("translated"), {"taskId": "7", "status": "completed", "result": self.came}
        client = self.answering(a, tools_call={"resultType": "task", "taskId": "7"}, tasks_get=done)
        assert client.ask("tasks/get", {"taskId": "7"})["result"]["result"]["structuredContent"] == self.wanted
        stream = client.listen()
        a.fleet.announce({"method": "notifications/tasks", "params": done})
        assert stream.message()["params"]["result"]["structuredContent"] == self.wanted

    def test_a_refused_call_that_asks_for_one_gets_an_error(self, take):
        client = take("translated").client(headers={"X-Qwen-Reader-Version": "new"})
        params = {"name": "purge", "arguments": {"spare": 5}, "task": {}}
        assert client.ask("tools/call", params)["error"]["message"].startswith("stale_call")


def test_a_list_that_loses_something_is_drift_once_and_another_caller_s_is_none(take):
    a = take("guarded")
    for version, key in [("old", "a"), ("new", "b"), ("new", "a"), ("old", "a"), ("new", "a")]:
        a.fleet.replace(version)
        a.client(headers={"X-Api-Key": key}).ask("tools/list")
        assert a.faults("shape_changes", kind="list") == (len(a.fleet.requests) > 2)


def test_the_default_of_the_list_that_a_client_was_given_stays_in_force(take):
    a = take("guarded")
    a.fleet.lists = {name: [tool("t", dry={"default": name == "old"})] for name in ("old", "new")}
    client = a.client()
    client.ask("tools/list")
    a.fleet.replace("new")
    assert (client.call("t"), a.faults("repairs", reason="default_kept")) == ({"dry": True}, 1)
    client.ask("tools/list")
    assert client.call("t") == {}


@pytest.mark.parametrize(("sessions", "wanted"), [(False, [{}, {}]), (True, [{}, {"dry": False}])])
def test_after_a_rollback_no_client_gets_the_default_that_one_like_it_was_shown(take, sessions, wanted):
    a = take("guarded")
    a.fleet.lists = {name: [tool("t", dry={"default": name == "old"})] for name in ("old", "new")}
    a.fleet.sessions = sessions
    clients = [a.client().greet(), a.client().greet()]
    for client, version in zip(clients, ("old", "new"), strict=True):
        a.fleet.replicas[0].version = version
        client.ask("tools/list")
    a.fleet.replicas[0].version = "old"
    assert [client.call("t") for client in clients] == wanted


def test_a_default_that_another_caller_was_shown_is_not_written_out(take):
    a = take("guarded")
    a.fleet.lists = {name: [tool("t", confirm={"default": name == "old"})] for name in ("old", "new")}
    a.client(headers={"Authorization": "Bearer admin"}).ask("tools/list")
    a.fleet.replace("new")
    assert a.client(headers={"Authorization": "Bearer carol"}).call("t") == {}


class TestFailures:
    def test_the_sidecar_s_own_are_http_200(self, take):
        client = take("dead").client()
        assert client.call("wait") == "unreachable: the tool cannot be reached: connection refused"
        assert client.ask("ping")["error"]["code"] == -32603
        assert client.post({"method": "notifications/initialized"}).status == 200
        assert client.listen().status == 502

    def test_a_body_that_is_too_large_still_gets_an_answer_to_its_id(self, take):
        a, long = take("guarded"), "a" * (2 << 20)
        params = {"name": "wait", "arguments": {"text": long}}
        last = a.client().post({"method": "tools/call", "params": params, "id": 5}).json
        assert (last["id"], last["result"]["isError"], a.client().post(long.encode()).status) == (5, True, 413)
        a.fleet.on["tools/call"] = lambda request: request.stream([event({"id": 1, "result": {"text": long}})])
        assert a.client().call("wait").startswith("too_large")

    @pytest.mark.parametrize(("status", "failed"), [(401, 0), (503, 1)])
    def test_the_tool_s_own_are_relayed(self, take, status, failed):
        a = take("guarded")
        refuse = lambda request: request.reply(b"no", status, headers={"WWW-Authenticate": "Bearer"})  # noqa: E731
        a.fleet.on = {"tools/list": refuse, "tools/call": refuse}
        answer = a.client().post(CALL)
        assert (answer.status, answer.body, answer.headers["WWW-Authenticate"]) == (status, b"no", "Bearer")
        assert a.faults("upstream_errors", reason="tool_failed") == failed

    def test_only_the_protocol_s_routes_methods_and_loopback_origins_are_served(self, take):
        a = take("guarded")
        origins = ["http://localhost:6274", "http://[::1]", "http://127.0.0.1:1", "http://localhost.example", "null"]
        assert [a.client().post(CALL, {"Origin": origin}).status for origin in origins] == [200, 200, 200, 403, 403]
        asked = [("PUT", ""), ("POST", "/other"), ("POST", "/sse"), ("POST", "/messages?session_id=1")]
        statuses = [call(a.pod.address, method, f"/tools/{a.name}{rest}").status for method, rest in asked]
        assert statuses == [405, 404, 405, 404]

    def test_a_caller_that_hangs_up_ends_the_call(self, take):
        a, ended = take("guarded"), threading.Event()
        a.fleet.on["tools/call"] = lambda r: (
            r.begin(200, {"Content-Type": "text/event-stream"}),
            r.wait_for_hang_up(),
            ended.set(),
        )
        Stream(a.pod.address, "POST", a.client().path, written(CALL)).close()
        assert ended.wait(20)
        eventually(lambda: a.faults("requests", verdict="failed") == 1)


def test_observe_counts_what_would_have_happened_and_changes_nothing(take):
    a, b = take("observed"), take("observed_alone")
    b.fleet.sessions = True
    client = b.client().greet()
    client.ask("tools/list")
    a.fleet.replace("new")
    b.fleet.replace("new")
    assert (a.client().ask("tools/list")["result"]["tools"], a.client().call("find")) == (NEW, {"hits": 4, "took": 9})
    assert a.faults("repairs", reason="field_dropped") == 1
    assert (client.post(CALL).status, b.faults("repairs", reason="session_recovered")) == (404, 1)
    assert (b.client().greet().call("purge", dry_run=True), b.fleet.harm) == ({"removed": 3}, 1)
    assert b.faults(reason="stale_call") >= 1


def test_results_are_watched_for_drift_and_nothing_is_kept_under_a_name_that_a_caller_chose(take):
    a = take("guarded")
    for arguments in [{"text": "a"}] * 50 + [{"seconds": 1}] * 10:
        a.client().call("wait", **arguments)
        a.client().call("made_up", **arguments)
    assert a.pod.logged(event="shape_changed", tool=a.name)[0]["field"] == "text"
    assert b"made_up" not in a.pod.get("/metrics").body + a.pod.get(f"/internal/shapes/{a.name}").body


def test_a_stream_that_lingers_after_its_answer_is_ended(take):
    a = take("guarded")

    def linger(request):
        request.begin(200, {"Content-Type": "text/event-stream"})
        request.wfile.write(event(a.fleet.response(request)))
        request.wait_for_hang_up()

    a.fleet.on["tools/call"] = linger
    assert a.client().call("wait") == {}


def test_an_event_of_very_many_lines_is_translated(take):
    a = take("translated")
    a.fleet.replace("new")
    a.fleet.on["tools/call"] = lambda r: r.stream([b"data:\n" * 20_000 + event(a.fleet.response(r))])
    assert a.client().call("purge", dry_run=True) == {"count": 3}
