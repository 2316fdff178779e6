"""Dead ends, and what the client sees when the model is asked again."""

import json

import pytest

from shims.apis.commands import Close
from tests.shims.apis.replies import FORMS, chat, exchange, judge, judge_every_way, messages, relay, responses
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode

UNREADABLE = '<tool_call>{"name": now}</tool_call>'
DEAD_ENDS = {
    "empty_reply": {"reasoning": "I should look.", "finish": "stop"},
    "swallowed_call": {"content": "Looking.", "completion_tokens": 60, "finish": "stop"},
    "invalid_markup": {"content": f"Looking.{UNREADABLE}", "finish": "stop"},
    "truncated_call": {"content": "Looking.", "calls": [["now", "{}"]], "finish": "length"},
}
RESCUE = {"reasoning": "Again.", "content": "Now.", "calls": [["shell", '{"command": "ls"}']], "finish": "tool_calls"}
EMPTY, SWALLOWED = DEAD_ENDS["empty_reply"], DEAD_ENDS["swallowed_call"]

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def streams(judging, form, *cases):
    """Each attempt has another id, but its items have the same ones, as from a server that counts them."""
    attempts = (b"".join(form.events(case, 3)).replace(b'resp_1"', b'resp_%d"' % n) for n, case in enumerate(cases, 1))
    return b"".join(judging.feed(each.replace(b"cmpl-1", b"cmpl-%d" % n)) for n, each in enumerate(attempts, 1))


@every_api
@pytest.mark.parametrize("reason", DEAD_ENDS)
def test_a_rescued_stream_is_one_reply(form, reason):
    judging = exchange(form, retries=1)
    sent = streams(judging, form, DEAD_ENDS[reason], RESCUE) + judging.end()
    seen = form.read_stream(sent)
    earlier = "" if reason == "empty_reply" else "Looking.\n\n" if form is chat else "Looking."
    assert seen.content == f"{earlier}Now."
    assert (seen.parsed_calls, seen.finish) == ([["shell", {"command": "ls"}]], "tool_calls")
    assert seen.note == {"verdict": "repaired", "faults": ["asked_again"]}
    assert b"cmpl-2" not in sent and b"resp_2" not in sent
    assert judging.exchange.retry_tokens == DEAD_ENDS[reason].get("completion_tokens", 9)


def test_the_items_of_two_attempts_have_ids_of_their_own():
    *_, last = streams(exchange(responses, retries=1), responses, SWALLOWED, RESCUE).split(b"data: ")
    ids = [item["id"] for item in json.loads(last)["response"]["output"]]
    assert len(set(ids)) == len(ids) == 4


@every_api
@pytest.mark.parametrize("reason", DEAD_ENDS)
def test_a_rescued_whole_reply_is_the_last_attempt(form, reason):
    judging, rescue = exchange(form, retries=1), form.whole(RESCUE)
    assert judging.whole(form.whole(DEAD_ENDS[reason])) is None
    assert (judging.whole(rescue), judging.codes) == (rescue, ["asked_again"])


@every_api
def test_each_retry_adds_one_user_message_to_the_request_as_it_came(form):
    judging = exchange(form, retries=2)
    streams(judging, form, SWALLOWED, EMPTY)
    key = "input" if form is responses else "messages"
    first, *retries = map(json.loads, judging.requests)
    assert [retry | {key: first[key]} for retry in retries] == [first] * 2
    (asked, lost), (_, empty) = (retry[key] for retry in retries)
    assert (asked, lost["role"]) == ({"role": "user", "content": "Go."}, "user")
    assert "tool call" in lost["content"] and "empty" in empty["content"]


@every_api
def test_a_stream_whose_last_attempt_fails_too_ends_with_the_first_fault(form):
    seen = form.read_stream(streams(exchange(form, retries=1), form, SWALLOWED, EMPTY))
    assert (seen.content, seen.finish, seen.note["faults"]) == ("Looking.", "stop", ["swallowed_call"])


@every_api
@pytest.mark.parametrize("later", [None, b"", b"data: {oops\n\n"], ids=["refused", "interrupted", "malformed"])
def test_a_stream_that_gets_no_second_reply_ends_as_the_first_would_have(form, later):
    judging = exchange(form, retries=3)
    sent = streams(judging, form, DEAD_ENDS["invalid_markup"])
    assert judging.exchange.heartbeat()
    half = b"".join(form.events(RESCUE | {"content": ""}, 99)[:-4])
    seen = form.read_stream(sent + relay(judging, [] if later is None else [half, later]))
    assert (seen.content.replace("\n", ""), seen.calls, seen.finish) == (f"Looking.{UNREADABLE}", [], "stop")
    assert seen.note["faults"] == ["invalid_markup"]
    assert (judging.outcome, judging.exchange.retry_tokens) == (Close(), 0)


@every_api
def test_a_whole_reply_whose_last_attempt_fails_too_is_the_first_with_the_last_usage(form):
    judging = exchange(form, retries=1)
    judging.whole(form.whole(SWALLOWED))
    sent = judging.whole(last := form.whole(EMPTY))
    assert (form.read_whole(sent).content, json.loads(sent)["usage"]) == ("Looking.", json.loads(last)["usage"])
    assert (judging.codes, judging.exchange.retry_tokens) == (["swallowed_call"], 60)


@every_api
def test_a_whole_reply_outlives_a_second_answer_that_is_no_reply(form):
    judging, first = exchange(form, retries=1), form.whole(SWALLOWED)
    judging.whole(first)
    assert (judging.whole(b"<html>"), judging.codes) == (first, ["swallowed_call"])


@every_api
def test_strict_mode_asks_again_before_it_refuses(form):
    seen = form.read_stream(streams(exchange(form, mode="strict", retries=1), form, SWALLOWED, EMPTY))
    assert (seen.content, seen.error["code"]) == ("Looking.", "swallowed_call")


@pytest.mark.parametrize(
    ("form", "fields"),
    [
        (chat, {"n": 2}),
        (chat, {"logprobs": True}),
        (chat, {"return_token_ids": True}),
        (chat, {"store": True}),
        (responses, {"top_logprobs": 2}),
        (responses, {"previous_response_id": "resp_0"}),
        (responses, {"background": True}),
    ],
)
def test_some_requests_are_never_asked_again(form, fields):
    judging = Driver(form.PATH, encode(json.loads(form.request({})) | fields), retries=3)
    assert not judging.exchange.may_retry
    assert judging.whole(form.whole(EMPTY)) and judging.codes == ["empty_reply"]


@every_api
@pytest.mark.parametrize(("case", "asks"), [(SWALLOWED, 1), (EMPTY, 2)], ids=["has-text", "has-none"])
def test_a_structured_stream_is_asked_again_only_while_no_text_has_gone_out(form, case, asks):
    judging = exchange(form, {"request": {"response_format": {"type": "json_object"}}}, retries=1)
    streams(judging, form, case)
    assert len(judging.requests) == asks


@every_api
@pytest.mark.parametrize(
    "case",
    [
        {"content": "Yes.", "reasoning": "Hm. " * 40, "completion_tokens": 100},
        SWALLOWED | {"request": {"tool_choice": "none"}},
        SWALLOWED | {"request": {"tools": None}},
        SWALLOWED | {"finish": "length"},
        {"request": {"messages": [{"role": "assistant", "content": "All said."}]}},
    ],
    ids=["reasoning-is-shown", "no-call-is-allowed", "no-tools", "cut", "continued"],
)
def test_replies_that_are_no_dead_end(form, case):
    assert judge_every_way(case, form, retries=1).verdict == "valid"


@pytest.mark.parametrize(
    ("form", "key", "hidden"),
    [
        (responses, "output", {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]}),
        (messages, "content", {"type": "thinking", "thinking": "", "signature": "s"}),
        (messages, "content", {"type": "redacted_thinking", "data": "x"}),
    ],
)
def test_hidden_reasoning_accounts_for_any_number_of_tokens(form, key, hidden):
    reply, judging = json.loads(form.whole(SWALLOWED)), exchange(form)
    judging.whole(encode(reply | {key: [hidden, *reply[key]]}))
    assert judging.faults == []


@every_api
def test_a_recovered_call_is_no_dead_end(form):
    case = {"content": UNREADABLE + qwen_tagged([["now", {}]])}
    assert judge_every_way(case, form, retries=1).parsed_calls == [["now", {}]]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_dead_end_is_not_asked_again_where_no_tools_are_offered(form):
    seen = judge({"request": {"tools": None}}, form, retries=1)
    assert (seen.faults, seen.untouched) == ({"empty_reply"}, True)
