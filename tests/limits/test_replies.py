"""The largest requests and replies of the model hop, streams that never end, and hostile tool schemas."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from shims.calls.tool import MAX_CHECKED_BYTES
from tests.limits.bulk import LARGEST, MIB, Bulk
from tests.shims.apis.replies import FORMS, chat

HEALTHY = {"content": "Done.", "finish": "stop"}
CHOICE = '{"choices":[{"finish_reason":"tool_calls","message":{"role":"assistant",'
CONTENT, CONTENT_END = CHOICE.replace("tool_calls", "stop") + '"content":"', '"}}]}'
CALL = CHOICE + '"tool_calls":[{"id":"a","type":"function","function":{"name":"search","arguments":"'
ARGUMENTS, CALL_END = CALL + '{\\"query\\":\\"a\\",\\"tags\\":[', '"}}]}}]}'
PAST = '{"tool_calls":[{"function":{"name":"a","arguments":""}}]},'

# Each is forwarded, and its reply comes back.
REQUESTS = {
    "long-prompt": (chat.PATH, Bulk('{"messages":[{"content":"😀', "a", '"}]}')),
    "long-prompt-with-half-an-emoji": (chat.PATH, Bulk('{"messages":[{"content":"\\ud83d😀', "a", '"}]}')),
    "tiny-values-with-half-an-emoji": (chat.PATH, Bulk('{"model":"\\ud83d","a":[', "{},", "{}]}")),
    "tiny-messages": (chat.PATH, Bulk('{"messages":[', "{},", "{}]}")),
    "most-messages": (chat.PATH, Bulk('{"messages":[', '{"tool_calls":[]},', "{}]}", 11 * MIB)),
    "tiny-items": ("/v1/responses", Bulk('{"input":[', "{},", "{}]}")),
    "tiny-blocks": ("/v1/messages", Bulk('{"messages":[{"role":"assistant","content":[', "{},", "{}]}]}")),
    "tiny-values-in-tool-choice": (chat.PATH, Bulk('{"tool_choice":[', "{},", "{}]}")),
    "tools": (chat.PATH, Bulk('{"tools":[', '{"function":{"name":"%06x"}},', "{}]}")),
    "broken-history": (chat.PATH, Bulk('{"messages":[', PAST, "{}]}")),
    "deep": (chat.PATH, Bulk('{"tool_choice":', "[", "")),
}
# A reply, and the faults of its answer.
REPLIES = {
    "one-byte-over": (Bulk(CONTENT, "a", CONTENT_END, LARGEST + 1), "too_large"),
    "text": (Bulk(CONTENT + "😀", "a", CONTENT_END), ""),
    "lines-in-a-fence": (Bulk(CONTENT + "```", "\\nab", "<tool_call>" + CONTENT_END), ""),
    "backticks": (Bulk(CONTENT, "`a", "`<tool_call> a" + CONTENT_END), ""),
    "openers": (Bulk(CONTENT, "<tool_call>", CONTENT_END), "invalid_markup"),
    "calls-as-markup": (Bulk(CONTENT, "<tool_call>now</tool_call>", CONTENT_END, MIB), "invalid_markup"),
    "value-as-markup": (
        Bulk(CONTENT + "<function=search><parameter=query>😀", "a", "</parameter></function>" + CONTENT_END),
        "invalid_markup",
    ),
    "tiny-values": (Bulk('{"logprobs":[', "{},", "{}]}"), "too_large"),
    "most-values": (Bulk('{"logprobs":[', '{"%06x":"😀"},', "{}]," + CONTENT[1:] + "a" + CONTENT_END, 11 * MIB), ""),
    "deep": (Bulk('{"logprobs":', "[", ""), "malformed_stream"),
    "long-argument": (Bulk(ARGUMENTS + '\\"😀', "a", '\\"]}' + CALL_END), "bad_tool_schema"),
    "longest-checked-argument": (Bulk(ARGUMENTS + '\\"😀', "a", '\\"]}' + CALL_END, MAX_CHECKED_BYTES), ""),
    "tiny-arguments": (Bulk(ARGUMENTS, "[0],", "0]}" + CALL_END), "bad_tool_schema"),
    "arguments-to-convert": (Bulk(ARGUMENTS, "0,", "0]}" + CALL_END, 390_000), "schema_violation"),
    "trailing-commas": (
        Bulk(CALL + '{\\"query\\":\\"\\",\\"a\\":[', "[0,],", "]}" + CALL_END, MIB),
        "argument_syntax",
    ),
    "deep-arguments": (Bulk(ARGUMENTS, "[", CALL_END), "invalid_arguments"),
}


def opening(form, case):
    """The events of a stream up to its first delta of x's, and that delta."""
    events = FORMS[form].events(case | {"finish": "length"}, 1000)
    repeated = next(event for event in events if b"x" * 1000 in event)
    return form, b"".join(events[: events.index(repeated)]), repeated


LONG_CALL = {"calls": [["write", '{"content": "' + "x" * 3000]]}
HELD = chat.event({"role": "assistant", "tool_calls": [{"index": 0} | chat.call(0, "write", "")]})
# An API, how its stream begins, and what then repeats for ever.
ENDLESS = {
    "line": ("chat", b"data: ", b"a"),
    "event": ("chat", b"", b"data: a\n"),
    "comments-behind-a-call": ("chat", HELD, b":\n\n"),
    "markup": opening("chat", {"content": "<tool_call><function=write><parameter=content>" + "x" * 3000}),
    "text-that-is-repeated-at-the-end": opening("responses", {"content": "x" * 3000}),
    **{f"call-{form}": opening(form, LONG_CALL) for form in FORMS},
}

NESTED = {"items": {"$ref": "#/$defs/a"}, "type": "array"}
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)} | {"60": {}}
# The schema of the one argument, what it refers to, the argument, and the faults.
SCHEMAS = {
    "cycle": ({"$ref": "#/$defs/a"}, {"a": {"$ref": "#/$defs/a"}}, 1, "bad_tool_schema"),
    "doubling-references": ({"$ref": "#/$defs/0"}, DOUBLING, 1, "bad_tool_schema"),
    "doubling-at-each-level": (
        {"$ref": "#/$defs/a"},
        {"a": {"anyOf": [NESTED, NESTED | {"maxItems": 9}]}},
        json.loads("[" * 20 + "null" + "]" * 20),
        "bad_tool_schema",
    ),
    "slow-pattern": ({"pattern": "^(a+)+$"}, {}, "a" * 10_000 + "b", "schema_violation"),
    "slow-pattern-with-lookahead": ({"pattern": "^(?=(a+)+$)"}, {}, "a" * 10_000 + "b", "bad_tool_schema"),
    "large-pattern": ({"pattern": "((a{99}){99}){99}"}, {}, "a", "bad_tool_schema"),
    "many-patterns": ({"allOf": [{"pattern": f"\\pL{{15}}|{n}|"} for n in range(2000)]}, {}, "a", "bad_tool_schema"),
    "too-large": ({"description": "a" * MIB}, {}, 1, "bad_tool_schema"),
    "unique-items": ({"uniqueItems": True}, {}, [[n] for n in range(200_000)], ""),
    "long-number": ({"type": "integer", "multipleOf": 7}, {}, 10**4000, "schema_violation"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_request(capped, upstream, name):
    path, request = REQUESTS[name]
    body = bytes(request)
    upstream.answer(reply := chat.whole(HEALTHY))
    with capped() as running:
        answer = running.post(path, body)
    assert (answer.status, answer.body) == (200, reply)
    assert len(upstream.requests[0].body) >= len(body)


@pytest.mark.parametrize("name", REPLIES)
def test_whole_reply(capped, upstream, name):
    reply, faults = REPLIES[name]
    upstream.answer(body := bytes(reply))
    with capped() as running:
        answer = running.post(chat.PATH, chat.request({}))
    assert answer.headers.get("X-Qwen-Faults", "") == faults
    assert answer.body == body or answer.body.endswith(b"}")


def test_several_whole_replies_at_once(capped, upstream):
    upstream.answer(reply := bytes(REPLIES["long-argument"][0]))
    with capped() as running, ThreadPoolExecutor(10) as clients:
        answers = list(clients.map(running.post, [chat.PATH] * 10, [chat.request({})] * 10))
    assert all(answer.body == reply or answer.json["error"]["code"] == "overloaded" for answer in answers)
    assert any(answer.status == 200 for answer in answers)


@pytest.mark.parametrize(("name", "count"), [*((name, 1) for name in ENDLESS), ("call-chat", 10)])
def test_endless_stream(capped, upstream, name, count):
    api, start, unit = ENDLESS[name]
    form, piece = FORMS[api], unit * (65536 // len(unit))
    upstream.script = lambda request: request.stream(itertools.chain([start], itertools.repeat(piece, 4096)))
    with capped() as running, ThreadPoolExecutor(count) as clients:
        answers = list(clients.map(running.post, [form.PATH] * count, [form.request({})] * count))
    for answer in answers:
        error = json.loads(answer.body.rpartition(b"data: ")[2])["error"]
        assert error["code"] == "too_large" or (count > 1 and error["code"] == "overloaded")


def test_event_of_tiny_values(capped, upstream):
    event = bytes(Bulk('data: {"logprobs":[', "{},", "{}]}\n\n", LARGEST - 1))
    upstream.answer(event, content_type="text/event-stream")
    with capped() as running:
        answer = running.post(chat.PATH, chat.request({}))
    assert chat.read_stream(answer.body).error["code"] == "too_large"


def faults_of_a_call(running, upstream, schema, definitions, value):
    parameters = {"properties": {"a": schema}, "$defs": definitions}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    upstream.answer(reply := chat.whole({"calls": [["f", json.dumps({"a": value})]], "finish": "tool_calls"}))
    answer = running.post(chat.PATH, chat.request({"request": {"tools": tools}}))
    assert answer.body == reply
    return answer.headers.get("X-Qwen-Faults", "")


@pytest.mark.parametrize("name", SCHEMAS)
def test_tool_schema(capped, upstream, name):
    *call, faults = SCHEMAS[name]
    with capped() as running:
        found = faults_of_a_call(running, upstream, *call)
    assert found == faults


def test_references_to_other_places_are_not_followed(capped, upstream, tmp_path):
    (tmp_path / "a.json").write_text('{"type": "string"}')
    with capped() as running:
        for reference in (f"{upstream.url}/a.json", (tmp_path / "a.json").as_uri()):
            assert faults_of_a_call(running, upstream, {"$ref": reference}, {}, 1) == "bad_tool_schema"
    assert [request.path for request in upstream.requests] == [chat.PATH] * 2
