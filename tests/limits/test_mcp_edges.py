"""MCP's limits on sizes and counts, each from just inside and from just past it."""

import contextlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import call, eventually
from tests.limits.bulk import MIB
from tests.proxy.tool_hop.mcp.fleet import SESSION, event, result_of, written
from tests.proxy.tool_hop.mcp.pod import tools_of
from tests.shims.mcp.releases import NEW, NUMBER, OLD, STRING, tool

unused, take = tools_of(
    {
        "guarded": (40, {}),
        "strict": (2, {"GUARD": "strict"}),
        "unguarded": (3, {"GUARD": "false"}),
        "translated": (2, {"GUARD": "false", "CONTRACTS_FILE": "{contract}", "WRITER_VERSION": "new"}),
        "sse": (1, {"GUARD": "false", "URL": "{url}/sse"}),
        "impatient_sse": (1, {"GUARD": "false", "URL": "{url}/sse", "TIMEOUT_SECONDS": 3}),
    }
)
NEW_RESULT, OLD_VALUE = result_of({"removed": 3}), {"count": 3}


def edge(inside, past):
    return pytest.mark.parametrize(("size", "is_past"), [(inside, False), (past, True)])


def purge(id, **arguments):
    return {"id": id, "method": "tools/call", "params": {"name": "purge", "arguments": arguments}}


def show(a, tools, key="first"):
    """Has the replica list `tools` from now on, and a caller with these credentials ask for them."""
    a.fleet.lists = {"only": tools}
    a.fleet.replace("only")
    client = a.client(headers={"Authorization": key})
    client.ask("tools/list")
    return client


def refusal_after(a, old, new, arguments):
    """The guard's refusal of a call to `t` once its list has changed, or nothing if the call was made."""
    client = show(a, old)
    a.fleet.lists = {"new": new}
    a.fleet.replace("new")
    said = client.call("t", **arguments)
    assert bool(a.fleet.ran) != ("stale_call" in said)
    return "" if a.fleet.ran else said


def post_all(a, messages, headers=lambda number: {}):
    """On one connection, since there are thousands."""
    with a.pod.connection() as connection:
        for number, message in enumerate(messages):
            connection.request("POST", f"/tools/{a.name}", written(message), headers(number))
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (200, True)


class TestLists:
    @edge(1000, 1001)
    def test_pages(self, take, size, is_past):
        (a := take("guarded")).fleet.page = 1
        new = [tool("t"), *(tool(f"other_{n}") for n in range(size - 1))]
        assert bool(refusal_after(a, [tool("t", old=STRING)], new, {"old": "a"})) != is_past

    @edge(2, 3)
    def test_connections_that_close_between_a_list_and_its_call(self, take, size, is_past):
        a, closed = take("guarded"), itertools.count()

        def listing(request):
            is_closing = next(closed) < size
            request.reply(written(a.fleet.response(request)), headers={"Connection": "close"} if is_closing else {})

        a.fleet.on["tools/list"] = listing
        assert a.client().call("wait") == {}
        *_, last_list, the_call = a.fleet.requests
        assert (the_call.connection is last_list.connection) != is_past

    def shown_a_default(self, a):
        """Returns a function that says whether that caller's default is still kept for it."""
        client = show(a, [tool("t", mode={"default": "shown"})])

        def is_kept():
            a.fleet.lists = {"new": [tool("t", mode={"default": "changed"})]}
            a.fleet.replace("new")
            return client.call("t") == {"mode": "shown"}

        return is_kept

    @edge(31, 33)
    def test_mebibytes_of_lists(self, take, size, is_past):
        is_kept = self.shown_a_default(a := take("guarded"))
        for number in range(size):
            show(a, [tool(f"other_{number}") | {"description": "a" * MIB}], key="second")
        assert is_kept() != is_past

    @edge(29_990, 30_000)
    def test_callers(self, take, size, is_past):
        is_kept = self.shown_a_default(a := take("guarded"))
        asking = itertools.repeat({"id": 1, "method": "tools/list"}, size)
        post_all(a, asking, lambda number: {"User-Agent": str(number)})
        assert is_kept() != is_past

    @edge(16, 17)
    def test_lists_shown_to_one_caller(self, take, size, is_past):
        """While the first is remembered, the lists disagree on the default, and so none is written out."""
        client = show(a := take("guarded"), [tool("t", mode={"default": "first"})])
        for number in range(size - 1):
            show(a, [tool("t", mode={"default": "later"}), tool(f"other_{number}")])
        a.fleet.lists = {"new": [tool("t", mode={"default": "changed"})]}
        a.fleet.replace("new")
        assert client.call("t") == ({"mode": "later"} if is_past else {})


class TestGuard:
    @edge(49_000, 50_000)
    def test_names_of_earlier_lists(self, take, size, is_past):
        show(a := take("guarded"), [tool("t", old=STRING)], key="second")
        others = [tool(f"other_{n}", **{f"a{k}": STRING for k in range(1000)}) for n in range(size // 1000)]
        assert bool(refusal_after(a, others, [tool("t")], {"old": "a"})) != is_past

    @edge(16, 17)
    def test_nesting(self, take, size, is_past):
        old, new, arguments = {"old": STRING}, {"new": STRING}, {"old": "a"}
        for _ in range(size - 1):
            old, new = ({"a": {"type": "object", "properties": each}} for each in (old, new))
            arguments = {"a": arguments}
        assert bool(refusal_after(take("guarded"), [tool("t", **old)], [tool("t", **new)], arguments)) != is_past

    @edge(256, 257)
    def test_characters_in_a_name(self, take, size, is_past):
        name = "a" * size
        assert bool(refusal_after(take("guarded"), [tool("t", **{name: STRING})], [tool("t")], {name: "a"})) != is_past

    @edge(MIB - 99, MIB)
    def test_arguments_that_are_searched_for_nested_undeclared_ones(self, take, size, is_past):
        client = show(a := take("strict"), [tool("t", outer={"properties": {"text": STRING}})])
        client.call("t", outer={"text": "a" * size, "undeclared": 1})
        assert "does not declare" in client.call("t", outer={"text": "a" * size}, undeclared=1)
        assert len(a.fleet.ran) == is_past

    @edge(60, 61)
    def test_arguments_that_a_refusal_names(self, take, size, is_past):
        old, new = ({f"{prefix}{n}": STRING for n in range(size)} for prefix in ("gone_", "taken_"))
        said = refusal_after(take("guarded"), [tool("t", **old)], [tool("t", **new)], dict.fromkeys(old, "a"))
        assert (said.count("gone_"), said.count("taken_"), "and more" in said) == (60, 60, is_past)

    @edge(1000, 1001)
    def test_messages_in_a_batch(self, take, size, is_past):
        client = show(a := take("guarded"), OLD)
        a.fleet.lists, a.fleet.on["POST"] = {"new": NEW}, lambda request: request.reply(b"[]")
        a.fleet.replace("new")
        pings = [{"id": id, "method": "ping"} for id in range(1, size)]
        batch = b"[%b]" % b",".join(map(written, [purge(0, dry_run=True), *pings]))
        assert (b"stale_call" in client.post(batch).body, a.fleet.requests[-1].body == batch) == (not is_past, is_past)


class TestResults:
    def violations(self, a, schema, value):
        client = show(a, [tool("t", {"type": "object", "properties": {"a": schema}})])
        answer = {"content": [], "structuredContent": {"a": value}}
        a.fleet.on["tools/call"] = lambda r: r.reply(json.dumps({"id": r.message["id"], "result": answer}).encode())
        assert client.call("t") == {"a": value}
        return a.faults(reason="schema_violation")

    @edge(19_000, 21_000)
    def test_values_that_each_take_a_thousand_checks(self, take, size, is_past):
        schema = {"items": {"allOf": [NUMBER | {"minimum": -n} for n in range(1000)]}}
        assert self.violations(take("guarded"), schema, [None, *[0] * size]) != is_past

    @edge(8 * MIB - 99, 8 * MIB)
    def test_bytes_that_are_checked(self, take, size, is_past):
        assert self.violations(take("guarded"), NUMBER, "a" * size) != is_past

    def test_tasks(self, take):
        a = take("translated")
        a.fleet.on = {
            "tools/call": lambda r: r.reply(
                written({"id": r.message["id"], "result": {"task": {"taskId": str(r.message["id"])}}})
            ),
            "tasks/result": lambda r: r.reply(written({"id": r.message["id"], "result": NEW_RESULT})),
        }
        post_all(a, map(purge, range(10_001)))
        oldest, second = (a.client().ask("tasks/result", {"taskId": id})["result"] for id in "01")
        assert (oldest, second["structuredContent"]) == (NEW_RESULT, OLD_VALUE)

    def test_resumable_calls(self, take):
        a = take("translated")
        a.fleet.on = {
            "tools/call": lambda r: r.stream([b"id: %d\ndata:\n\n" % r.message["id"]]),
            "GET": lambda r: r.stream([event({"id": int(r.headers["Last-Event-ID"]), "result": NEW_RESULT})]),
        }
        post_all(a, map(purge, range(1025)))
        oldest, second = (a.client().listen(**{"Last-Event-ID": id}).message()["result"] for id in "01")
        assert (oldest, second["structuredContent"]) == (NEW_RESULT, OLD_VALUE)


class TestSessions:
    @edge(9990, 10_000)
    def test_kibibytes_of_initialize(self, take, size, is_past):
        (a := take("guarded")).fleet.sessions = True
        client = a.client().greet()
        for _ in range(10):
            a.client().ask("initialize", {"protocolVersion": "a", "padding": "a" * ((size // 10 - 1) << 10)})
        a.fleet.replace("old")
        assert client.post(purge(1)).status == (404 if is_past else 200)

    @edge(64, 65)
    def test_connections_that_are_tried_to_find_the_owner(self, take, size, is_past):
        (a := take("guarded")).fleet.sessions = True
        a.fleet.replace(*["old"] * 100)
        a.fleet.replicas[size].sessions.add("earlier")
        answer = a.client(headers={SESSION: "earlier"}).post({"id": 1, "method": "ping"})
        assert (answer.status, len(a.fleet.requests)) == (404 if is_past else 200, 65)


class TestStreams:
    def test_streams_that_listen(self, take):
        a = take("unguarded")
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(contextlib.closing(a.client().listen())) for _ in range(1024)]
            assert {stream.status for stream in streams} == {200}
            for rest in ("", "/sse"):
                assert call(a.pod.address, "GET", f"/tools/{a.name}{rest}").headers["X-Qwen-Faults"] == "overloaded"

    def unanswered(self, a, client, ids):
        a.fleet.on["tools/call"] = lambda request: request.reply(b"", 202)
        with ThreadPoolExecutor(64) as callers:
            answers = callers.map(lambda id: call(a.pod.address, "POST", client.path, written(purge(id))), ids)
            assert {answer.status for answer in answers} == {202}

    def test_requests_under_way_on_one_stream(self, take):
        client = (a := take("sse")).client(over_sse=True)
        with contextlib.closing(client.stream):
            self.unanswered(a, client, range(1025))
            assert "overloaded" in client.stream.message()["result"]["content"][0]["text"]
            eventually(lambda: a.pod.metric("qwen_sidecar_in_flight") == 1024)

    def test_late_answers_that_are_withheld(self, take):
        client = (a := take("impatient_sse")).client(over_sse=True)
        with contextlib.closing(client.stream):
            for ids in (["oldest"], ["second"], *(range(n, min(n + 256, 1023)) for n in range(0, 1023, 256))):
                self.unanswered(a, client, ids)
                assert all(b"timeout" in client.stream.data() for _ in ids)
            for id in ("second", "oldest"):
                a.fleet.announce({"id": id, "result": {}})
            assert client.stream.message()["id"] == "oldest"
