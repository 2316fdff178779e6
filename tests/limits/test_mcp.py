"""MCP messages near the limit on a body, and lists past theirs."""

import json

import pytest

from shims.mcp.lists import MAX_LIST_BYTES
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet, event, result_of, written
from tests.shims.mcp.releases import LISTS, NEW, STRING, tool, write_contract

ROWS = [{"id": number, "title": "Rolling updates " * 4} for number in range(1000)]


@pytest.fixture
def fleet(upstream):
    upstream.script = Fleet()
    upstream.script.replace("new")
    return upstream.script


@pytest.fixture
def translating(capped, tmp_path):
    lists = {name: [*tools[:3], tools[3] | {"outputSchema": None}] for name, tools in LISTS.items()}
    return capped(QWEN_TOOL_T_ENVELOPE="mcp", QWEN_TOOL_T_CONTRACTS_FILE=write_contract(tmp_path, lists=lists)), lists


@pytest.mark.parametrize("form", ["whole", "streamed", "bridged"])
def test_a_call_and_a_result_of_30_megabytes_are_translated(translating, fleet, form):
    watched, fleet.lists = translating
    rows, text = ROWS * 140, "a" * (30 << 20)

    def answer(request):
        fleet.ran.append(request.message["params"]["arguments"])
        response = {"id": request.message["id"], "result": result_of({"removed": 3, "rows": rows})}
        return request.reply(written(response)) if form == "whole" else request.stream([event(response)])

    fleet.on["tools/call"] = answer
    with watched as pod:
        client = Client(pod.address, "/tools/t", over_sse=form == "bridged")
        result = client.ask("tools/call", {"name": "purge", "arguments": {"path": text, "dry_run": True}})["result"]
    assert fleet.ran == [{"path": text, "simulate": True, "spare": 0, "dry_run": True}]
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == {"count": 3, "rows": rows}


@pytest.mark.parametrize("is_past", [False, True])
def test_a_list_guards_up_to_its_limit_and_past_it_calls_are_still_sent(capped, fleet, is_past):
    def other(number):
        return tool(f"tool_{number}", **{f"argument_{n}": STRING | {"description": "a" * 300} for n in range(4)})

    count = MAX_LIST_BYTES // len(written(other(0))) * (11 if is_past else 9) // 10
    fleet.lists, fleet.page = LISTS | {"new": [*map(other, range(count)), *NEW]}, count * 2
    with capped(QWEN_TOOL_T_ENVELOPE="mcp") as pod:
        client = Client(pod.address, "/tools/t", headers={"Authorization": "first"})
        fleet.replace("old")
        client.ask("tools/list")
        fleet.replace("new")
        result = Client(pod.address, "/tools/t").call("purge", dry_run=True)
    assert ("stale_call" in result) != is_past
