"""Tools that are declared outside `tools`, and those that are no plain function."""

import json

import pytest

from tests.shims.apis.replies import chat, messages, relay, responses
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode, named_events

DAYS = {"type": "object", "required": ["days"], "properties": {"days": {"type": "integer"}}}
FORECAST = {"type": "function", "name": "forecast", "parameters": DAYS}
ADDITION = {"type": "tool_addition", "tool": {"definition": {"name": "forecast", "input_schema": DAYS}}}
SKY_AND_PATCH = [{"type": "namespace", "name": "sky", "tools": [FORECAST]}, {"type": "custom", "name": "patch"}]


def said(markup_calls):
    return {"content": qwen_tagged(markup_calls), "finish": "stop"}


@pytest.mark.parametrize(
    ("form", "fields"),
    [
        (chat, {"messages": [{"role": "system", "tools": [{"type": "function", "function": FORECAST}]}]}),
        (responses, {"input": [{"type": "additional_tools", "tools": [FORECAST]}]}),
        (responses, {"input": [{"type": "tool_search_output", "tools": [FORECAST]}]}),
        (messages, {"messages": [{"role": "system", "content": [ADDITION]}]}),
    ],
)
def test_a_tool_that_the_conversation_declares_is_offered(form, fields):
    sent = Driver(form.PATH, encode(fields)).whole(form.whole(said([["forecast", {"days": 3}]])))
    assert form.read_whole(sent).parsed_calls == [["forecast", {"days": 3}]]


def test_namespaced_and_custom_calls_are_recovered_in_their_own_shape():
    case = said([["sky__forecast", {"days": 3}], ["patch", {"input": "+ a\n+ b"}]])
    *events, last = named_events(
        relay(Driver(responses.PATH, encode({"tools": SKY_AND_PATCH})), responses.events(case, 9))
    )
    forecast, patch = last["response"]["output"]
    assert (forecast["namespace"], forecast["name"], forecast["arguments"]) == ("sky", "forecast", '{"days":3}')
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "patch", "+ a\n+ b")
    assert [data["delta"] for data in events if "custom_tool_call_input.delta" in data["type"]] == ["+ a\n+ b"]


def test_a_custom_call_is_recovered_in_chat():
    judging = Driver(chat.PATH, encode({"tools": [{"type": "custom", "custom": {"name": "sql"}}]}))
    reply = json.loads(judging.whole(chat.whole(said([["sql", {"input": "7"}]]))))
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert (call["type"], call["custom"]) == ("custom", {"name": "sql", "input": "7"})


@pytest.mark.parametrize(
    ("item", "status", "codes", "sent"),
    [
        ({"name": "forecast", "namespace": "sky", "arguments": '{"days":"3"}'}, "completed", ["argument_type"], 1),
        ({"name": "forecast", "namespace": "sea", "arguments": "{}"}, "completed", ["unknown_tool"], 1),
        ({"type": "custom_tool_call", "name": "patch", "input": "+ a"}, "incomplete", ["truncated_call"], 0),
    ],
)
def test_namespaced_and_custom_calls_are_checked(item, status, codes, sent):
    judging = Driver(responses.PATH, encode({"tools": SKY_AND_PATCH}))
    reply = {"status": status, "output": [{"type": "function_call", "call_id": "c"} | item]}
    output = json.loads(judging.whole(encode(reply)))["output"]
    assert judging.codes == codes
    assert [(each["namespace"], each["name"]) for each in output] == [(item.get("namespace"), "forecast")] * sent


def test_a_forced_tool_that_the_server_runs_is_no_violation():
    search = {"type": "web_search_20250305", "name": "web_search"}
    judging = Driver(messages.PATH, encode({"tools": [search], "tool_choice": {"type": "tool", "name": "web_search"}}))
    reply = json.loads(messages.whole({"content": "Found.", "completion_tokens": 90, "finish": "stop"}))
    reply["content"].insert(0, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
    assert (judging.whole(body := encode(reply)), judging.faults) == (body, [])


@pytest.mark.parametrize(
    ("form", "fields"),
    [
        (chat, {"parallel_tool_calls": False}),
        (responses, {"parallel_tool_calls": False}),
        (messages, {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}),
    ],
)
def test_a_client_that_takes_one_call_gets_the_first(form, fields):
    judging = Driver(form.PATH, encode(json.loads(form.request({})) | fields))
    seen = form.read_whole(judging.whole(form.whole(said([["now", {}], ["shell", {"command": "ls"}]]))))
    assert (seen.content, seen.parsed_calls) == ("", [["now", {}]])
