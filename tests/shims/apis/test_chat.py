"""What only the chat API has: several choices, call deltas in any shape, and logprobs."""

import json
from itertools import chain, zip_longest

import pytest

from tests.shims.apis.replies import chat, exchange, judge, relay
from tests.shims.apis.replies.chat import DONE, chunk, event
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode

LIST, NOW = ["shell", {"command": "ls"}], ["now", {}]
CALL, LS, PWD = qwen_tagged([LIST]), '{"command": "ls"}', '{"command": "pwd"}'
ROLE = event({"role": "assistant"})


def piece(arguments=None, name=None, **fields):
    return fields | {"function": {"name": name, "arguments": arguments}}


def head(index, id, name, arguments=""):
    return piece(arguments, name, index=index, id=id, type="function")


def stream_of(pieces):
    return judge({"deltas": [json.dumps({"tool_calls": [each]}) for each in pieces], "finish": "tool_calls"}, size=1)


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([head(1, "a", "shell"), piece(LS, index=1)], [LIST]),
        ([head(0, "a", "shell", LS), head(10**30, "b", "now", "{}")], [LIST, NOW]),
        ([head(0, "a", "shell", LS), head(1, "a", "now", "{}")], [LIST, NOW]),
        ([head(0, "", "shell", LS)], [LIST]),
        ([head(0, "a", "shell"), piece(LS, "", index=0, id="")], [LIST]),
        ([head(0, "a", None), piece(LS, "shell", index=0)], [LIST]),
        ([head(0, "a", "sh"), piece(LS, "ell", index=0)], [LIST]),
        ([head(0, "a", "shell", LS[:5]), head(0, "b", "shell", LS[5:])], [LIST]),
        ([head(0, "a", "shell", LS), head(0, "b", "shell", LS)], [LIST]),
        ([head(0, "a", "shell", LS), head(0, "a", "shell", PWD)], [LIST, ["shell", {"command": "pwd"}]]),
        ([piece(LS, "shell"), piece("{}", "now")], [LIST, NOW]),
        ([piece(LS, "shell"), piece("", "shell"), piece(PWD)], [LIST, ["shell", {"command": "pwd"}]]),
        ([piece("", "shell", id="a"), piece("{}", "now", id="b"), piece(LS, id="a")], [LIST, NOW]),
    ],
)
def test_misshapen_deltas_are_put_in_shape(pieces, calls):
    seen = stream_of(pieces)
    assert (seen.parsed_calls, seen.faults) == (calls, {"delta_shape"})


def test_a_call_that_is_sent_again_as_it_grows_is_not_two_calls():
    seen = stream_of(
        [head(0, "a", "shell", '{"command": "rm -rf /"}'), head(0, "a", "shell", '{"command": "rm -rf /a"}')]
    )
    assert (len(seen.calls), seen.faults) == (1, {"delta_shape", "invalid_arguments"})


def test_what_some_servers_always_send_is_no_fault():
    later = [piece(LS, index=0, id=None, type="function"), piece("{}", index=1)]
    assert stream_of([head(0, "a", "shell"), head(1, "b", "now"), *later]).untouched
    assert judge({"deltas": ['{"role": null, "content": "Hi.", "tool_calls": []}']}, size=1).untouched


def test_a_healthy_call_to_a_custom_tool_is_untouched():
    custom = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "sql", "input": "select"}}
    events = [ROLE, event({"tool_calls": [custom]}), event({"tool_calls": [{"index": 0, "custom": {"input": " 1"}}]})]
    events += [event({}, "tool_calls"), DONE]
    assert relay(
        exchange(chat, {"request": {"tools": [{"type": "custom", "custom": {"name": "sql"}}]}}), events
    ) == b"".join(events)


@pytest.mark.parametrize("role", [{}, {"role": "assistant"}], ids=["missing", "repeated"])
def test_the_role_is_sent_once_and_the_text_stays_live(role):
    judging = exchange()
    sent = [judging.feed(each) for each in (event(role | {"content": "A"}), event(role | {"content": "B"}))]
    assert all(sent)
    seen = chat.read_stream(b"".join(sent) + relay(judging, [event({}, "stop"), DONE]))
    assert (seen.content, seen.note["faults"]) == ("AB", ["delta_shape"])


def test_a_reply_in_one_chunk_is_taken_apart_in_order():
    entry = {"index": 0, "delta": {"role": "assistant", "content": f"So:{CALL}"}, "finish_reason": "stop"}
    seen = chat.read_stream(relay(exchange(), [chunk(choices=[entry], usage={"completion_tokens": 3})]))
    assert (seen.content, seen.parsed_calls, seen.finish) == ("So:", [LIST], "tool_calls")


def test_a_missing_finish_reason_goes_before_the_usage():
    events = [ROLE, event({"content": "Hi."}), chunk(choices=[], usage={"completion_tokens": 3}), DONE]
    seen = chat.read_stream(relay(exchange(), events))
    assert (seen.finish, seen.note["faults"]) == ("stop", ["finish_reason"])


def test_logprobs_unknown_fields_and_digits_survive_a_repair():
    events = [
        event(delta, logprobs={"content": [{"token": n, "logprob": "@"}]}, token_ids=[n]).replace(b'"@"', b"-Infinity")
        for n, delta in enumerate(chat.deltas({"content": f"So:{CALL}"}, 7))
    ]
    call = head(0, "a", "Now", "{}") | {"signature": "#"}
    last = event({"tool_calls": [call], "vendor": "#"}, "stop", stop_reason="#").replace(b'"#"', b"1.10e400")
    sent = relay(exchange(), [*events, last, DONE])
    entries = [entry for data in chat.chunks(sent) for entry in data["choices"] if "logprobs" in entry]
    assert [entry["logprobs"]["content"][0]["token"] for entry in entries] == list(range(len(events)))
    assert [entry["token_ids"] for entry in entries] == [[n] for n in range(len(events))]
    assert (sent.count(b"-Infinity"), sent.count(b":1.10e400")) == (len(events), 3)
    assert all(chat.HEAD.items() <= data.items() for data in chat.chunks(sent))


def test_a_repaired_whole_reply_keeps_every_digit():
    came = chat.whole({"content": CALL, "finish": "stop"}).replace(b'"created": 1', b'"x": [1.10, NaN, 1%040d]' % 0)
    assert b'"x":[1.10,NaN,1%040d]' % 0 in exchange().whole(came)


def test_reasoning_keeps_the_name_that_the_server_gave_it():
    sent = relay(exchange(), [ROLE, event({"reasoning": f"So:{CALL}"}), event({}, "stop"), DONE])
    assert b'{"reasoning":"So:"}' in sent and b"reasoning_content" not in sent


CHOICES = [
    {"content": "Plain.", "finish": "stop"},
    {"content": f"So:{CALL}", "finish": "stop"},
    {"calls": [["shell", LS]], "finish": "tool_calls"},
    {"calls": [["shell", LS]], "finish": "length"},
]


def test_each_choice_is_judged_alone():
    request = {"request": {"n": 4, "max_tokens": 9}}  # the usage is of all four, and shows no cut
    streams = [
        [*(event(delta, index=n) for delta in chat.deltas(case, 3)), event({}, case["finish"], n)]
        for n, case in enumerate(CHOICES)
    ]
    events = [*filter(None, chain(*zip_longest(*streams))), chunk(choices=[], usage=chat.usage({})), DONE]
    sent = relay(judging := exchange(chat, request), events)
    reply = {"choices": [chat.choice(case, n) for n, case in enumerate(CHOICES)], "usage": chat.usage({})}
    whole = exchange(chat, request).whole(encode(reply))
    for n, case in enumerate(CHOICES):
        alone = chat.read_whole(exchange().whole(chat.whole(case)))
        assert chat.read_stream(sent, n) == chat.read_whole(whole, n) == alone
    assert judging.codes == ["markup_in_content", "truncated_call"]
    assert sent.count(b"qwen_sidecar") == 1


def test_a_choice_that_has_finished_does_not_hold_up_the_others():
    judging = exchange(chat, {"request": {"n": 2}})
    events = [ROLE, event({"role": "assistant"}, index=1), event({}, "stop"), event({"content": "On."}, index=1)]
    assert list(map(judging.feed, events)) == events
    assert (judging.end(), judging.codes) == (b"", ["stream_interrupted"])


@pytest.mark.parametrize(
    ("choice", "violated"),
    [
        ("none", True),
        ("required", False),
        ({"type": "function", "function": {"name": "now"}}, True),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "now"}}]}}, True),
    ],
)
def test_a_call_against_the_tool_choice_is_forwarded_and_reported(choice, violated):
    seen = judge({"calls": [["shell", LS]], "finish": "tool_calls", "request": {"tool_choice": choice}})
    assert (seen.untouched, seen.faults) == (True, {"tool_choice_violated"} if violated else set())


def test_recovered_calls_get_ids_that_differ_between_replies():
    came = chat.whole({"content": CALL, "finish": "stop"})
    first, second = (chat.read_whole(exchange().whole(came.replace(b"cmpl-1", id))).ids for id in (b"a", b"b"))
    assert first != second


@pytest.mark.parametrize("field", ["stop_reason", "matched_stop"])
@pytest.mark.parametrize(
    ("stop", "arguments", "calls", "finish"),
    [
        ("END", '{"path": "a", "content": "b"}', 1, "stop"),
        ("END", '{"path": "a", "content": "b"', 0, "length"),
        (151645, '{"path": "a", "content": "b"', 1, "tool_calls"),
    ],
    ids=["closed", "open", "the-models-own-token"],
)
def test_nothing_is_completed_after_a_stop_string(field, stop, arguments, calls, finish):
    events = [ROLE, event({"tool_calls": [head(0, "a", "write", arguments)]}), event({}, "stop", **{field: stop}), DONE]
    seen = chat.read_stream(relay(exchange(), events))
    assert (len(seen.calls), seen.finish) == (calls, finish)


@pytest.mark.parametrize(("text", "faults"), [("Hm.", {"delta_shape"}), ("\n", set())])
def test_words_between_a_calls_deltas_go_out_before_the_call(text, faults):
    deltas = [
        {"tool_calls": [head(0, "a", "shell", LS[:5])]},
        {"content": text},
        {"tool_calls": [piece(LS[5:], index=0)]},
    ]
    judging = exchange()
    sent = relay(judging, [ROLE, *map(event, deltas), event({}, "tool_calls"), DONE])
    assert (chat.read_stream(sent).parsed_calls, set(judging.codes)) == ([LIST], faults)
    assert (sent.index(b'"content"') < sent.index(b"shell")) == bool(faults)
