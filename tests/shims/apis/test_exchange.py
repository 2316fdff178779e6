"""What is the same in every API: holding, heartbeats, modes, limits and broken streams."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shims.apis import APIS
from shims.apis.commands import BreakOff, Close
from shims.faults import Fault, ModelReason
from tests.shims.apis.replies import FORMS, chat, exchange, judge, messages, relay
from tests.shims.apis.replies.damage import damage
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode

CALL = qwen_tagged([["shell", {"command": "ls"}]])
WRITING = {"content": "Writing.", "calls": [["write", '{"path": "a", "content": "s3cret"}']], "finish": "tool_calls"}
TIMEOUT = Fault(ModelReason.TIMEOUT, "the server went silent")


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def form(request):
    return request.param


def up_to(events, mark):
    return events[: next(n for n, event in enumerate(events) if mark in event) + 1]


def test_text_flows_at_once_and_calls_wait_for_the_end(form):
    judging, events = exchange(form), form.events(WRITING, 100)
    text = up_to(events, b"Writing.")
    assert b"".join(map(judging.feed, text)) == b"".join(text)
    sent = b"".join(text) + b"".join(map(judging.feed, events[len(text) : -1]))
    assert b"write" not in sent and judging.exchange.heartbeat() and judging.exchange.held_bytes > 0
    assert sent + judging.feed(events[-1]) == b"".join(events)
    assert (judging.exchange.heartbeat(), judging.exchange.held_bytes) == (b"", 0)


@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_text_is_held_only_until_it_is_known_not_to_be_a_call(form, field):
    text = f"Use <tool_call> to call. {CALL if field == 'reasoning' else ''} And so on, and so on, and so forth @"
    events = up_to(form.events({field: text, "finish": "stop"}, 1), b"@")
    judging = exchange(form)
    assert b"".join(map(judging.feed, events)) == b"".join(events)


@pytest.mark.parametrize("case", [WRITING, {"content": f"So:{CALL}", "finish": "stop"}], ids=["healthy", "repaired"])
def test_heartbeats_change_nothing_for_the_client(form, case):
    judging = exchange(form)
    sent = b"".join(judging.feed(e) + judging.exchange.heartbeat() for e in form.events(case, 9))
    plain = relay(exchange(form), form.events(case, 9))
    assert len(sent) > len(plain)
    assert form.read_stream(sent) == form.read_stream(plain)


@pytest.mark.parametrize(
    ("ending", "fault", "code"),
    [
        (b"", None, "stream_interrupted"),
        (b'data: {"half', None, "stream_interrupted"),
        (b"", TIMEOUT, "timeout"),
        (b"data: {'not': json}\n\n", None, "malformed_stream"),
        (b"data: " + b"[" * 100_000 + b"\n\n", None, "malformed_stream"),
        (b"data: " + b"x" * 200_000, None, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("case", [WRITING, {"content": f"Writing.{CALL} s3cret"[:-30], "finish": "stop"}])
@pytest.mark.parametrize("mode", ["repair", "strict"])
def test_a_broken_stream_keeps_its_text_and_has_no_call(form, mode, case, ending, fault, code):
    judging = exchange(form, mode=mode, max_held_bytes=150_000)
    events = up_to(form.events(case, 200), b"s3cret" if "calls" in case else b"Writing.")
    sent = b"".join(map(judging.feed, [*events, ending])) + judging.end(fault)
    seen = form.read_stream(sent)
    assert (seen.content, seen.calls, judging.codes) == ("Writing.", [], [code])
    if mode == "repair" and code in ("stream_interrupted", "timeout"):  # clients try again after a broken connection
        assert (seen.error, judging.outcome) == (None, BreakOff())
    else:
        assert (seen.error["code"], seen.note) == (code, {"verdict": "failed", "faults": [code]})
    assert judging.feed(events[0]) + judging.end() + judging.exchange.heartbeat() == b""


def test_the_servers_own_error_is_forwarded(form):
    error = b'event: error\ndata: {"type": "error", "error": {"message": "engine died", "code": 500}}\n\n'
    seen = form.read_stream(relay(exchange(form), [*up_to(form.events(WRITING, 99), b"s3cret"), error, chat.DONE]))
    assert (seen.calls, seen.error) == ([], {"message": "engine died", "code": 500})
    assert seen.note["faults"] == ["upstream_error"]


def test_a_fault_after_the_reply_is_complete_is_ignored(form):
    judging, events = exchange(form), [event for event in form.events(WRITING, 9) if event != chat.DONE]
    assert b"".join(map(judging.feed, events)) + judging.end(TIMEOUT) == b"".join(events)
    assert judging.faults == []


def test_an_endless_call_is_too_large(form):
    judging = exchange(form, max_held_bytes=5000)
    for event in form.events({"calls": [["write", "x" * 6000]], "finish": "stop"}, 10):
        judging.feed(event)
        assert judging.exchange.held_bytes <= 5000
    assert (judging.codes, judging.outcome) == (["too_large"], Close())


@pytest.mark.parametrize("form", [chat, messages], ids=["chat", "messages"])  # Responses ends with all of its text
def test_text_that_flows_is_not_limited(form):
    assert judge({"content": "Word. " * 2000}, form, 50, max_held_bytes=2500).untouched


def test_strict_mode_turns_an_invalid_reply_into_an_error(form):
    case = {"content": "Writing.", "calls": [["now", "{}"], ["write", '{"path": "s3cret"}']], "finish": "tool_calls"}
    seen = judge(case, form, 4, mode="strict")
    assert (seen.content, seen.calls, seen.finish, seen.error["code"]) == ("Writing.", [], None, "schema_violation")
    judging = exchange(form, mode="strict")
    judging.whole(form.whole(case))
    error = json.loads(APIS[form.PATH].error_body(judging.refusal))["error"]
    assert error["code"] == "schema_violation"
    assert "call 1 to write" in error["message"] and "s3cret" not in error["message"]


def test_strict_mode_still_repairs(form):
    assert judge({"content": CALL}, form, 4, mode="strict") == judge({"content": CALL}, form, mode="strict")
    assert judge({"content": CALL}, form, 4, mode="strict").verdict == "repaired"


def test_a_stream_of_only_done_is_no_reply(form):
    judging = exchange(form)
    assert (relay(judging, [chat.DONE]), judging.codes, judging.outcome) == (b"", ["stream_interrupted"], BreakOff())


def test_only_comments_from_the_server_call_for_heartbeats(form):
    judging, events = exchange(form), form.events({"content": "One two.", "finish": "stop"}, 4)
    sent = b"".join(map(judging.feed, up_to(events, b"One ")))
    assert sent and not judging.exchange.heartbeat()
    assert [command.is_heard for command in judging.exchange.feed(b": alive\n\n")] == [False]
    assert b"data: {" in judging.exchange.heartbeat()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"<html>", "malformed_stream"),
        (b"", "malformed_stream"),
        (b'{"detail": "oops"}', "malformed_stream"),
        (b'{"id": "a", "choices": []}', "malformed_stream"),
        (b'{"error": "x"}', "upstream_error"),
    ],
)
def test_an_unusable_whole_reply_is_returned_as_it_came(form, body, code):
    judging = exchange(form)
    assert judging.whole(body) is body
    assert (judging.verdict, judging.codes) == ("failed", [code])


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b'{"tools": 7}', b'{"x":' + b"[" * 100_000, b'{"model": "\xff"}'])
def test_a_request_that_cannot_be_read_raises_nothing(form, body):
    assert APIS[form.PATH].read_request(body) is None


def test_a_lone_surrogate_in_the_prompt_does_not_stop_the_judging(form):
    judging = Driver(form.PATH, form.request({}).replace(b"Go.", b"\\ud83d"))
    assert form.read_whole(judging.whole(form.whole({"content": CALL, "finish": "stop"}))).calls


def test_large_arguments_go_out_in_small_pieces(form):
    call = ["write", {"path": "a", "content": "\0é😀" * 20_000}]
    sent = relay(exchange(form), form.events({"content": qwen_tagged([call]), "finish": "stop"}, 5000))
    assert form.read_stream(sent).parsed_calls == [call]
    pieces = [line for line in sent.splitlines() if line.startswith(b"data") and b'delta"' in line]
    assert max(map(len, pieces)) < 16 << 10


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@given(data=st.data())
def test_no_shape_of_request_or_reply_raises(form, data):
    case = WRITING | {"reasoning": "Hm.", "content": data.draw(st.sampled_from(["Hi.", f"<think>A</think>B{CALL}"]))}
    request = form.request({"request": {"tool_choice": {"function": {"name": "write"}}}})
    damaged_request = encode(damage(json.loads(request), data))
    for each in filter(APIS[form.PATH].read_request, (request, damaged_request)):
        judging = Driver(form.PATH, each, think_tags="move")
        json.loads(judging.whole(encode(damage(json.loads(form.whole(case)), data))))
    events = [event for event in form.events(case, 60) if event != chat.DONE]
    for at in data.draw(st.lists(st.integers(0, len(events) - 1), min_size=1, max_size=3)):
        events[at] = b"data: %b\n\n" % encode(damage(json.loads(events[at].partition(b"data: ")[2]), data))
    judging = Driver(form.PATH, request, think_tags="move")
    sent = b"".join(map(judging.feed, events)) + judging.end()
    assert judging.verdict != "valid" or sent == b"".join(events)
    for line in sent.splitlines():
        assert line in (b"", b"data: [DONE]") or line.startswith(b"event: ") or [json.loads(line[6:])]
