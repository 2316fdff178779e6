"""Whatever a client or a replica writes, it is translated, refused as stale or left alone."""

import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from shims.faults import ToolResponseError
from tests.shims.mcp.in_process import answer_to, call_body, listed, plan, versions
from tests.shims.mcp.releases import NEW, OLD

WORDS = st.sampled_from(
    [
        "purge",
        "comments",
        "ticket_read",
        "dry_run",
        "simulate",
        "part",
        "city",
        "count",
        "removed",
        "result",
        "type",
        "text",
        "content",
        "structuredContent",
        "properties",
        "items",
        "$ref",
        "#",
        "anyOf",
        "required",
        "additionalProperties",
        "x-mcp-header",
        "object",
        "�",
        "{}",
        "[1]",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
CONTRACTS = st.sampled_from([None, versions(), versions(reader=1), versions(writer=1)])
ODD_LISTS = st.lists(
    st.fixed_dictionaries({"name": st.just("purge"), "inputSchema": VALUES, "outputSchema": VALUES}), max_size=1
)
REPLICAS = st.lists(st.sampled_from([OLD, NEW]) | ODD_LISTS, max_size=2)
BLOCKS = st.lists(VALUES | st.fixed_dictionaries({"type": st.just("text"), "text": VALUES.map(json.dumps)}), max_size=2)


@settings(max_examples=100)
@given(WORDS, VALUES, REPLICAS, CONTRACTS)
def test_any_call(name, arguments, replicas, under):
    with contextlib.suppress(ToolResponseError):
        body = call_body(name, arguments)
        sent = plan(body, replicas, [OLD], under).body
        assert sent is None if under is None else json.loads(sent or body)["id"] == 1


@settings(max_examples=100)
@given(
    st.fixed_dictionaries({}, optional={"structuredContent": VALUES, "content": BLOCKS | VALUES}), ODD_LISTS, CONTRACTS
)
def test_any_result(result, odd, under):
    response = json.dumps({"id": 1, "result": result}).encode()
    for replicas in ([], [NEW], *[[odd]] * len(listed(odd).tools)):
        answer = answer_to(call_body("purge", {}), response, *replicas, under=under)
        assert (set(answer.answered), json.loads(answer.body or response)["id"]) == ({b"1"}, 1)
