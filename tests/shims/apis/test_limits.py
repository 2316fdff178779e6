"""Each limit stops what it is for, and lets honest traffic of the same size through."""

import gc
import json
import random
import re

import pytest
from hypothesis import given

from shims.apis import APIS, wire
from shims.apis.commands import Close
from shims.calls import scanner
from shims.json.measuring import measure
from tests.shims.apis.replies import FORMS, exchange, judge, judge_every_way, relay
from tests.shims.apis.replies.markup import qwen_tagged
from tests.strategies import json_texts

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
TINY_VALUES = b"[%b0]" % (b"{}," * (wire.MAX_VALUES // 2))
TABLE = '"' + "1,[{" * (wire.MAX_VALUES // 2) + "\\"


def measured(value):
    if not isinstance(value, list):
        return 0, 0
    values, depths = zip((0, 0), *map(measured, value), strict=True)
    return sum(values) + (len(value) or 1), max(depths) + 1


@given(json_texts)
def test_the_outline_counts_nothing_inside_strings(text):
    value = json.loads(text, object_pairs_hook=lambda pairs: [value for _, value in pairs])
    assert measure(text.encode(errors="backslashreplace"), 10**9) == measured(value)


@every_api
def test_too_many_values_are_not_built(form):
    assert APIS[form.PATH].read_request(b'{"tool_choice": %b}' % TINY_VALUES) is None
    judging, body = exchange(form), b'{"logprobs": %b}' % TINY_VALUES
    assert (judging.whole(body), judging.codes) == (body, ["too_large"])


def test_a_long_string_is_one_value():
    case = {"calls": [["Write", json.dumps({"path": "a", "content": TABLE})]], "finish": "tool_calls"}
    assert judge(case | {"request": {"user": TABLE}}).faults == {"tool_name"}


@every_api
def test_tiny_held_events_count_for_more_than_their_bytes(form):
    head = b"".join(form.events({"calls": [["now", "{}"]], "finish": "tool_calls"}, 9)[:2])
    sent = relay(judging := exchange(form, max_held_bytes=10_000), [head, b":\n\n" * 100])
    assert b"too_large" in sent and judging.outcome == Close()


@every_api
def test_a_failure_leaves_the_work_on_what_is_held_to_a_step_that_states_its_size(form):
    judging = exchange(form)
    judging.feed(b"".join(form.events({"calls": [["now", "{}"]], "finish": "tool_calls"}, 9)[:2]) + b":\n\n" * 1000)
    [settle] = judging.exchange.feed(b"data: {oops\n\n")
    assert settle.size > 100_000


@every_api
def test_a_call_that_comes_a_token_at_a_time_is_held_at_little_more_than_its_size(form):
    events = form.events(
        {"calls": [["write", json.dumps({"path": "a", "content": "abcd" * 5000})]], "finish": "tool_calls"}, 4
    )
    judging = exchange(form)
    sent = b"".join(map(judging.feed, events[:-4]))
    assert 20_000 < judging.exchange.held_bytes < 120_000
    assert sent + relay(judging, events[-4:]) == b"".join(events)


@every_api
def test_a_call_whose_events_are_too_many_to_hold_is_still_delivered(form):
    calls = [["now", {}], ["write", {"path": "a", "content": "word " * 800}]]
    case = {"content": "So.", "calls": [[name, json.dumps(each)] for name, each in calls], "finish": "tool_calls"}
    noise = random.Random(1)
    events = [b": %x\n%b" % (noise.getrandbits(400), event) for event in form.events(case, 4)]
    judging = exchange(form, max_held_bytes=40_000)
    seen = form.read_stream(re.sub(rb"(?m)^: \w+\n", b"", relay(judging, events)))
    assert (seen.content, seen.parsed_calls, judging.codes) == ("So.", calls, ["delta_shape"])


@every_api
@pytest.mark.parametrize("size", [None, 3])
def test_a_reply_is_freed_without_the_collector(form, size):
    case = {"content": "One, two, three.", "calls": [["Now", "{}"]], "finish": "tool_calls"}
    judge(case, form, size)
    gc.collect(0)
    gc.disable()
    try:
        judge(case, form, size)
        assert gc.collect(0) == 0  # while it is off, all that is new stays in the youngest generation
    finally:
        gc.enable()


def test_markup_that_is_too_long_stays_text(monkeypatch):
    monkeypatch.setattr(scanner, "MAX_MARKUP_CHARACTERS", 200)
    seen = judge_every_way({"content": qwen_tagged([["shell", {"command": "a" * 200}]])})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


SELF = {"$ref": "#/$defs/a"}
LIST = {"type": "array", "items": SELF}
ANY_JSON = {"anyOf": [{"type": ["string", "number"]}, LIST, {"type": "object", "additionalProperties": SELF}]}
DOUBLING = {"anyOf": [LIST, LIST | {"maxItems": 9}]}
NAMED = {"$anchor": "a", "anyOf": [{"type": "array", "items": {"$ref": "#a"}}] * 2}
UUID = (
    "^([0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}|0{8}(-0{4}){3}-0{12})$"
)


def nested(depth, value):
    return [nested(depth - 1, value)] if depth else value


@pytest.mark.parametrize(
    ("schema", "value", "faults"),
    [
        (ANY_JSON, nested(28, {"b": [1] * 5000}), set()),
        (ANY_JSON, nested(28, {"b": [None]}), {"schema_violation"}),
        (ANY_JSON, nested(40, None), {"bad_tool_schema"}),
        (DOUBLING, nested(3, None), {"schema_violation"}),
        (DOUBLING, nested(30, None), {"bad_tool_schema"}),
        (NAMED, nested(30, None), {"bad_tool_schema"}),
        ({"items": {"type": "string"}}, [[0]] * 200_000, {"schema_violation"}),
        ({"properties": {str(n): {"pattern": UUID} for n in range(100)}}, {"7": "x"}, {"schema_violation"}),
        ({"allOf": [{"pattern": f"\\pL{{15}}|{n}|"} for n in range(200)]}, "a", {"bad_tool_schema"}),
        ({"allOf": [{"pattern": "a"}] * 300}, "a", {"bad_tool_schema"}),
    ],
    ids=lambda value: "",
)
def test_the_work_of_a_schema_is_bounded(schema, value, faults):
    tool = {"function": {"name": "f", "parameters": {"properties": {"a": SELF}, "$defs": {"a": schema}}}}
    seen = judge({"calls": [["f", json.dumps({"a": value})]], "finish": "tool_calls", "request": {"tools": [tool]}})
    assert (seen.faults, seen.untouched) == (faults, True)
