"""Whatever a client sends: its history, and tool schemas that a reply is then checked against."""

import json

from shims.apis import APIS
from tests.shims.apis.replies import FORMS
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode

CHOICES = {"api": tuple(FORMS)}

VALUES = {"query": 7, "limit": "5", "tags": "['a']", "price": {"low": "1.5"}, "note": None}
REPLY = {"content": qwen_tagged([["search", VALUES]]), "calls": [["search", json.dumps(VALUES)]], "finish": "stop"}
PAST = {"name": "shell", "arguments": "{'command': 'ls'}"}
ODD = [{"role": role, "content": [{"type": "text", "text": "a"}]} for role in ("developer", "user", "system")]
HISTORIES = {
    "chat": {"messages": [*ODD, {"role": "assistant", "tool_calls": [{"function": PAST}, {"function": {}}]}]},
    "responses": {"input": [*ODD, {"type": "function_call"} | PAST, {"type": "function_call"}]},
    "messages": {"messages": [*ODD, {"role": "assistant", "content": [{"type": "tool_use", "input": "{}"}]}]},
}
KEYWORDS = b'"allOf": [{"$ref": "#/$defs/Range"}], "pattern": "^a+$", "enum": [1], "prefixItems": [{"const": 1}], '


def check(data, api="chat"):
    form = FORMS[api]
    if APIS[form.PATH].read_request(data) is None:
        return
    judging = Driver(form.PATH, data)
    if judging.requests[0] is not data:
        assert json.loads(judging.requests[0], parse_int=str).keys() == json.loads(data, parse_int=str).keys()
        assert not Driver(form.PATH, judging.requests[0]).faults, "a mended history needs no mending"
    if judging.refuse(400) and judging.requests[1] is not data:
        again = APIS[form.PATH].read_request(judging.requests[1])
        assert again and again.reshaping is None, "a reshaped request needs no reshaping"
    assert form.read_whole(judging.whole(form.whole(REPLY))).finish


def seeds():
    changes = {"tool_choice": {"type": "function", "function": {"name": "search"}}, "max_tokens": 99}
    for api, form in FORMS.items():
        request = encode(json.loads(form.request({"request": changes})) | HISTORIES[api])
        yield from ((data, {"api": api}) for data in (request, request.replace(b'"anyOf"', KEYWORDS + b'"oneOf"')))
