import json

import pytest

from tests.shims.apis.replies import CAPTURES, FORMS, chat, messages, relay, responses
from tests.shims.apis.replies.driver import Driver

# Odd spacing, digits and escapes, which have to reach the server as they are.
TURNS = {
    chat: '"messages" : [ {"role": "user", "content": "\\u00e9"},{"tool_calls": [{"function": {"name": "write"%s}}]}]',
    responses: '"input":[{"content": "\\u00e9"} , {"type": "function_call", "name": "write"%s}]',
    messages: '"messages":[{"role": "assistant", "content": [ {"type": "tool_use", "name": "write"%s} ]}]',
}
every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def request(form, value):
    field = "" if value is None else f',"{"input" if form is messages else "arguments"}":{value}'
    tools = json.dumps(json.loads(form.request({}))["tools"])
    return f' {{"seed": 1.10e400,\n{TURNS[form] % field}, "tools": {tools}}}\n'.encode()


def spelled_for(form, arguments):
    return arguments if form is messages else json.dumps(arguments)


@every_api
@pytest.mark.parametrize(
    ("came", "sent"),
    [
        ('{"path": "a.m', "{}"),
        ("", "{}"),
        ("[1]", "{}"),
        (None, "{}"),
        ("{'path': 1.10}", '{"path":1.10}'),
        ('{"path": "a", "content": "b"', '{"path": "a", "content": "b"}'),
    ],
)
def test_past_arguments_become_an_object_and_nothing_else_changes(form, came, sent):
    exchange = Driver(form.PATH, request(form, None if came is None else json.dumps(came)))
    assert exchange.requests[0] == request(form, spelled_for(form, sent))
    assert (exchange.codes, exchange.verdict) == (["history"], "valid")


@every_api
@pytest.mark.parametrize("arguments", ['{"wrong": "type"}', '{"a":' * 300 + "1" + "}" * 300], ids=["wrong", "deep"])
def test_a_past_object_is_never_touched(form, arguments):
    body = request(form, spelled_for(form, arguments))
    exchange = Driver(form.PATH, body)
    assert exchange.requests[0] is body and exchange.faults == []


def test_a_mended_history_leaves_a_healthy_reply_untouched():
    exchange = Driver(chat.PATH, (CAPTURES / "bad-history.request.json").read_bytes())
    events = chat.events({"content": "Done.", "finish": "stop"}, 2)
    assert b'"arguments": "{}"' in exchange.requests[0]
    assert relay(exchange, events) == b"".join(events)


@every_api
def test_lone_surrogates_and_pairs_reach_the_server_as_they_came(form):
    text = "\ud83d \\ud83d \U0001f600"
    came = request(form, json.dumps(f'{{"path": {json.dumps(text, ensure_ascii=False)},}}'))
    arguments = f'{{"path": {json.dumps(text, ensure_ascii=False)}}}'
    wanted = request(form, spelled_for(form, json.dumps({"path": text}) if form is messages else arguments))
    assert json.loads(Driver(form.PATH, came).requests[0]) == json.loads(wanted)
