"""The fast paths save work, and never change a result."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.apis import wire
from shims.apis.fast_path import Template
from tests.shims.apis.replies import FORMS, cases_for, exchange, relay
from tests.shims.apis.replies.damage import damage
from tests.shims.apis.replies.markup import qwen_json, qwen_tagged
from tests.shims.apis.replies.script import encode

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
think_tags = st.sampled_from(["keep", "move", "open"])
CALL = qwen_tagged([["shell", {"command": "ls"}]])
WORDS = ["word", "", "\n```", "\n", " `", "\n    ", '"', "é", "<think>", "</think>", "type", "text", "[", "a[0]", CALL]
texts = st.lists(st.sampled_from(WORDS), max_size=8).map(lambda words: "".join(word.ljust(4) for word in words))
# Each stands where the string "" was.
STRINGS = [
    b'""',
    b'"\\u003c"',
    b'"\\ud83d"',
    b'"\xff"',
    b'"\t"',
    b'"a","error":"b"',
    b'\n"a"\n',
    b'"a"\n\n',
    b"7",
    b'"',
]


def outcome(judging, sent):
    return sent, judging.faults, judging.refusal, judging.outcome


@every_api
@settings(max_examples=150)
@given(reasoning=texts, content=texts, think_tags=think_tags, data=st.data())
def test_a_stream_is_the_same_without_the_template(form, reasoning, content, think_tags, data):
    events = form.events({"reasoning": reasoning, "content": content, "finish": "stop"}, 4)
    events = [
        event.replace(b'""', data.draw(st.sampled_from([b'"word"', *STRINGS]))) for event in events[:16]
    ] + events[16:]
    at = data.draw(st.integers(0, len(events) - 1))
    events[at : at + 1] = data.draw(
        st.sampled_from([[events[at]], [], [events[at]] * 2, [events[at][:9], events[at][9:]]])
    )

    def run():
        judging = exchange(form, think_tags=think_tags)
        steps = [(judging.feed(event), judging.exchange.heartbeat()) for event in events]
        return outcome(judging, [*steps, judging.end()])

    with patch.object(Template, "of", return_value=None):
        parsed = run()
    assert run() == parsed


@every_api
@settings(max_examples=100)
@given(command=texts, finish=st.sampled_from(["tool_calls", "length"]), data=st.data())
def test_a_streamed_call_is_the_same_without_the_template(form, command, finish, data):
    calls = [["shell", json.dumps({"command": command})], ["now", "{    }"]]
    events = form.events({"calls": calls, "finish": finish}, 2)
    at, other = (data.draw(st.integers(0, len(events) - 1)) for _ in range(2))
    events[at : at + 1] = data.draw(
        st.sampled_from([[events[at]], [], [events[other], events[at]], [events[at][:9], events[at][9:]]])
    )

    def run():
        judging = exchange(form)
        return outcome(judging, relay(judging, events))

    with patch.object(Template, "of", return_value=None):
        parsed = run()
    assert run() == parsed


@every_api
def test_the_deltas_of_a_call_are_not_parsed(form):
    events = form.events({"calls": [["shell", json.dumps({"command": "echo é\n" * 99})]], "finish": "tool_calls"}, 3)
    with patch.object(wire, "loads", wraps=wire.loads) as loads:
        assert relay(exchange(form), events) == b"".join(events)
    assert loads.call_count < 20 < len(events) // 10


@every_api
@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_plain_text_is_not_parsed(form, field):
    events = form.events({field: "One, " * 9 + 'two "é"\n' * 99, "finish": "length"}, 3)
    with patch.object(wire, "loads", wraps=wire.loads) as loads:
        assert relay(exchange(form), events) == b"".join(events)
    assert loads.call_count < 16


@every_api
def test_text_that_only_holds_an_openers_first_character_is_not_parsed(form):
    events = form.events({"content": "a[0] < b " * 99, "finish": "stop"}, 9)
    with patch.object(wire, "loads", wraps=wire.loads) as loads:
        assert relay(exchange(form), events) == b"".join(events)
    assert loads.call_count < 16


def assert_the_summary_changes_nothing(form, case, body, **policy):
    def run():
        judging = exchange(form, case, **policy)
        return outcome(judging, judging.whole(body))

    with patch("shims.apis.whole.is_healthy", return_value=False):
        judged = run()
    assert run() == judged


@every_api
def test_every_case_is_the_same_without_the_summary(form):
    for case in filter(form.can_say_whole, cases_for(form)):
        assert_the_summary_changes_nothing(form, case, form.whole(case))


@every_api
@settings(max_examples=300)
@given(calls=st.integers(0, 2), think_tags=think_tags, data=st.data())
def test_a_damaged_reply_is_the_same_without_the_summary(form, calls, think_tags, data):
    case = {"reasoning": "Hm.", "content": "So.", "calls": [["now", "{}"]] * calls}
    reply = json.loads(form.whole(case | {"finish": "tool_calls" if calls else "stop"}))
    key = {"choices", "output", "content"}.intersection(reply).pop() if data.draw(st.integers(0, 3)) else None
    reply = reply | {key: damage(reply[key], data)} if key else damage(reply, data)
    assert_the_summary_changes_nothing(form, {}, encode(reply), think_tags=think_tags)


VALUES = ["a", "", " a\n", "null", " None", "5", "é", "</parameter>", "</think>", CALL, 5, None, ["a", {"b": 1.5}]]
SCHEMAS = [{}, {"type": ["string", "null"]}, {"type": ["string", "integer", "array"]}]
qwen_writers = [qwen_tagged, qwen_json]


@pytest.mark.parametrize("api", ["chat", "responses"])
@settings(max_examples=250)
@given(
    values=st.lists(st.sampled_from(VALUES), max_size=2),
    schema=st.sampled_from(SCHEMAS),
    write=st.sampled_from(qwen_writers),
    thought=st.sampled_from(["", "Hm.\n"]),
    content=st.sampled_from(["", "So.", "So:\n```\n", "> "]),
    extra=st.sampled_from(["", "", "", "\n", " No.", "</think>", "<think>", "\n```", CALL, "<tool_call>"]),
    data=st.data(),
)
def test_a_reply_with_raw_text_is_the_same_without_the_summary(
    api, values, schema, write, thought, content, extra, data
):
    calls = [["f", {"a": value}] for value in values]
    raw = [thought and f"{thought}</think>\n\n", content, write(calls)]
    raw.insert(data.draw(st.integers(0, 3)), extra)
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": schema}}}}]
    case = {"raw": "".join(raw), "reasoning": thought, "content": content, "request": {"tools": tools}}
    case |= {"calls": [[name, json.dumps(each)] for name, each in calls], "finish": "tool_calls" if calls else "stop"}
    assert_the_summary_changes_nothing(FORMS[api], case, FORMS[api].whole(case))


def test_half_an_emoji_in_a_list_is_the_same_without_the_summary():
    arguments = {"command": "ls", "more": ["\ud83d"]}
    calls = [["shell", json.dumps(arguments, ensure_ascii=False)]]
    case = {"raw": qwen_tagged([["shell", arguments]]), "calls": calls, "finish": "tool_calls"}
    assert_the_summary_changes_nothing(FORMS["chat"], case, FORMS["chat"].whole(case))


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("write", qwen_writers)
def test_a_call_that_agrees_with_its_raw_text_needs_no_judge(api, write):
    arguments = {"command": "ls", "timeout": 5}
    case = {"reasoning": "Hm.", "content": "So.", "calls": [["shell", json.dumps(arguments)]], "finish": "tool_calls"}
    judging = exchange(FORMS[api], case | {"raw": f"Hm.\n</think>\n\nSo.\n\n{write([['shell', arguments]])}"})
    with patch("shims.calls.judge.TextFilter") as prose:
        assert judging.whole(body := FORMS[api].whole(case)) is body
    assert (prose.called, judging.exchange.has_read_raw) == (False, True)


@every_api
def test_a_healthy_call_needs_no_judge(form):
    body = form.whole({"content": "So.", "calls": [["shell", '{"command": "ls"}']], "finish": "tool_calls"})
    with patch("shims.calls.judge.TextFilter") as prose:
        assert exchange(form).whole(body) is body
    prose.assert_not_called()
