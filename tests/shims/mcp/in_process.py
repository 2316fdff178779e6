"""Calls `shims.mcp` as the tool hop does, with values in place of bytes."""

import json

from shims.contracts import file
from shims.mcp import answers, calls, guard, lists, messages
from shims.mcp.catalog import Versions
from shims.mcp.sight import Options, Sight
from tests.shims.mcp.releases import CONTRACT, LISTS, snapshots


def listed(tools):
    return lists.page_in(json.dumps({"result": {"tools": tools}}).encode()).listed


def versions(contract=CONTRACT, lists=LISTS, reader=0, writer=None, **files):
    named = snapshots(lists) | {name: text.encode() for name, text in files.items()}
    return Versions(file.parse("contract.toml", contract.encode(), named.__getitem__, allows_code=True), reader, writer)


def call_body(name, arguments, id=1):
    params = {"name": name, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode()


def plan(body, replicas, earlier=(), under=None, shown=None, **options):
    """The first of `replicas` gave the list, and the others have answered on the same connection."""
    known = {}
    for tools in (*earlier, *replicas):
        known = guard.learned(known, listed(tools).tools.values())
    own, *others = [*map(listed, replicas)] or [None]
    sight = Sight(own, others, others, earlier=known, shown=[listed(shown)] if shown else [])
    return calls.plan(body, sight, under, Options(**options))


def sent(name, arguments, *replicas, **options):
    """The name and the arguments that go to the replica."""
    body = call_body(name, arguments)
    params = json.loads(plan(body, replicas, **options).body or body)["params"]
    return params["name"], params["arguments"]


def answer_to(body, response, *replicas, under=None, whole_list=None, **options):
    waiting = {message.id: message for message in messages.read(body)}
    expected = plan(body, replicas, under=under, **options).expected
    return answers.read(response, answers.Awaited(waiting, expected, under, whole_list and listed(whole_list)))


def delivered(name, result, *replicas, arguments=None, **options):
    """The result that the client gets, and the reasons of its faults."""
    response = json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode()
    answer = answer_to(call_body(name, arguments or {}), response, *replicas, **options)
    return json.loads(answer.body or response)["result"], [fault.reason.code for fault in answer.faults]
