"""What only Responses and Messages have."""

import json

import pytest

from tests.shims.apis.replies import CAPTURES, FORMS, exchange, judge, judge_every_way, messages, relay, responses
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import qwen_tagged
from tests.shims.apis.replies.script import encode, named_event, named_events

LIST = ["shell", {"command": "ls"}]
CALL = qwen_tagged([LIST])


def replay(name, **policy):
    path = f"/v1/{name.partition('-')[0]}"
    came = (CAPTURES / f"{name}.response.sse").read_bytes()
    return came, relay(Driver(path, (CAPTURES / f"{name}.request.json").read_bytes(), **policy), [came])


def edited(form, case, edit):
    """What is sent for `case` after `edit` has changed the list of its events."""
    events = list(named_events(b"".join(form.events({"finish": "stop"} | case, 9))))
    return relay(exchange(form), list(map(named_event, edit(events))))


@pytest.mark.parametrize("name", ["responses-stream", "messages-stream"])
def test_llama_servers_healthy_streams_are_untouched(name):
    came, sent = replay(name)
    assert sent == came


@pytest.mark.parametrize(("form", "name"), [(responses, "responses-cut-stream"), (messages, "messages-cut-stream")])
def test_llama_servers_cut_streams_say_so(form, name):
    _, sent = replay(name)
    *_, last = named_events(sent)
    assert b"filePath" not in sent and b"_error" in sent
    assert last["type"] == "response.completed" if form is responses else form.read_stream(sent).finish == "length"


def test_a_thinking_block_and_its_signature_are_untouched():
    case = {"reasoning": f"So:\n{CALL}", "finish": "stop"}
    seen = judge(case, messages, 5)
    assert (seen.reasoning, seen.parsed_calls, seen.finish) == (case["reasoning"], [LIST], "tool_calls")
    assert b'"signature":"signed"' in relay(exchange(messages), messages.events(case, 5))


def test_a_text_block_that_was_all_markup_is_not_sent():
    case = {"content": f"\n{CALL}", "finish": "stop"}
    assert b'"text"' not in relay(exchange(messages), messages.events(case, 1))
    assert b'"text"' not in exchange(messages).whole(messages.whole(case))


@pytest.mark.parametrize(
    "edit",
    [
        lambda events: [data | {"index": data["index"] + 1} if "index" in data else data for data in events],
        lambda events: [{key: value for key, value in data.items() if key != "index"} for data in events],
        lambda events: sorted(events[:-2], key=lambda data: data["type"] == "content_block_stop") + events[-2:],
        lambda events: [data for data in events if data["type"] != "content_block_stop"],
        lambda events: [*events[:-3], events[-2], events[-3], events[-1]],
    ],
    ids=["from-1", "no-index", "closed-late", "never-closed", "closed-after-the-end"],
)
def test_repaired_blocks_open_and_close_in_order_from_0(edit):
    seen = messages.read_stream(
        edited(messages, {"content": "Hi.", "calls": [["Now", "{}"]], "finish": "tool_calls"}, edit)
    )
    assert (seen.content, seen.parsed_calls, seen.finish) == ("Hi.", [["now", {}]], "tool_calls")


def test_a_block_with_no_deltas_has_its_own_input():
    def without_deltas(events):
        return [data for data in events if data["type"] != "content_block_delta"]

    assert b"qwen_sidecar" not in edited(messages, {"calls": [["now", "{}"]], "finish": "tool_calls"}, without_deltas)


def test_a_named_tool_that_is_recovered_is_a_tool_use():
    assert (
        judge({"content": CALL, "request": {"tool_choice": {"function": {"name": "shell"}}}}, messages).finish
        == "tool_calls"
    )


@pytest.mark.parametrize("kept", [("created", "completed"), ("created", "added", "done", "completed")])
def test_text_and_calls_that_come_without_deltas_are_judged(kept):
    case = {"content": f"So:{CALL}", "calls": [["Now", "{}"]], "finish": "tool_calls"}
    sent = edited(responses, case, lambda events: [data for data in events if data["type"].endswith(kept)])
    *_, last = named_events(sent)
    seen = responses.read_whole(encode(last["response"]))
    assert (seen.content, seen.parsed_calls) == ("So:", [["now", {}], LIST])
    assert b"<tool_call>" not in sent


@pytest.mark.parametrize(
    ("streamed", "calls", "fault"), [('{"command": "ls', [], "truncated_call"), ('{"comm', [LIST], "delta_shape")]
)
def test_deltas_that_disagree_with_their_item(streamed, calls, fault):
    def shortened(events):
        first, *later = [data for data in events if "delta" in data]
        first["delta"] = streamed
        return [data for data in events if data not in later]

    seen = responses.read_stream(edited(responses, {"calls": [["shell", '{"command": "ls"}']]}, shortened))
    assert (seen.parsed_calls, seen.note["faults"]) == (calls, [fault])


def test_items_that_are_not_function_calls_are_left_alone():
    others = [
        {"type": "mcp_call", "id": "c", "name": "find", "arguments": CALL},
        {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
    ]
    reply = responses.response({"content": CALL, "finish": "stop"})
    required = {"request": {"tool_choice": "required"}}
    judging, healthy = exchange(responses, required), encode(reply | {"output": others})
    assert judging.whole(healthy) is healthy and judging.faults == []
    judging = exchange(responses)
    *kept, added = json.loads(judging.whole(encode(reply | {"output": reply["output"] + others})))["output"]
    assert (kept, added["name"], judging.codes) == (others, "shell", ["markup_in_content"])


def test_a_background_response_is_not_judged_before_it_has_run():
    judging = exchange(responses, {"request": {"tool_choice": "required"}})
    queued = b'{"id": "resp_1", "status": "queued", "output": [], "error": null}'
    assert judging.whole(queued) is queued and judging.faults == []


def test_a_failed_response_holds_no_calls():
    def failing(events):
        failure = {"status": "failed", "error": {"code": "server_error", "message": "died"}}
        return [*events[:-1], {"type": "response.failed", "response": events[-1]["response"] | failure}]

    sent = edited(responses, {"content": "Hi.", "calls": [["shell", '{"comm']]}, failing)
    *_, last = named_events(sent)
    assert (last["type"], last["qwen_sidecar"]["faults"]) == ("response.failed", ["upstream_error"])
    assert b"shell" not in sent


def test_a_named_tools_own_stop_reason_stays_when_the_call_is_wrong():
    case = {"calls": [["shell", "{}"]], "request": {"tool_choice": {"function": {"name": "shell"}}}}
    seen = judge_every_way(case, messages)
    assert (seen.finish, seen.faults) == ("stop", {"schema_violation"})


LISTING = {"calls": [["shell", '{"command": "ls -l /srv"}']], "finish": "tool_calls"}


def _second_delta(events):
    return [n for n, data in enumerate(events) if data["type"].endswith("delta")][1]


@pytest.mark.parametrize(
    ("form", "between"),
    [
        (messages, [{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hm."}}]),
        (
            messages,
            [
                {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "Hm."}},
                {"type": "content_block_stop", "index": 1},
            ],
        ),
        (responses, [{"type": "response.output_text.delta", "output_index": 0, "item_id": "fc_0", "delta": "Hm."}]),
    ],
    ids=["in-the-calls-block", "in-a-block-of-its-own", "in-the-calls-item"],
)
def test_text_between_a_calls_deltas_goes_out_after_the_call(form, between):
    def interrupted(events):
        at = _second_delta(events)
        return [*events[:at], *between, *events[at:]]

    seen = form.read_stream(edited(form, LISTING, interrupted))
    assert (seen.content, seen.parsed_calls) == ("Hm.", [["shell", {"command": "ls -l /srv"}]])
    assert seen.note["faults"] == ["delta_shape"]


def test_a_call_keeps_the_id_that_it_was_streamed_with():
    def renamed(events):
        events[-1]["response"]["output"][0]["call_id"] = "another"
        return events

    seen = responses.read_stream(edited(responses, LISTING, renamed))
    assert (seen.ids, seen.note["faults"]) == (["call_0"], ["delta_shape"])


@pytest.mark.parametrize(("form", "ending"), [(messages, {"stop_reason": None}), (responses, {"status": "cancelled"})])
def test_a_reply_with_no_ending_is_cut(form, ending):
    judging = exchange(form)
    sent = judging.whole(encode(json.loads(form.whole(LISTING)) | ending))
    assert (b"/srv" in sent, judging.codes) == (False, ["truncated_call"])
    text = encode(json.loads(form.whole({"content": "Half a", "finish": "stop"})) | ending)
    assert exchange(form).whole(text) is text


def test_the_end_of_the_turn_beside_a_parsed_call_is_left_as_it_came():
    seen = judge_every_way(LISTING | {"finish": "stop"}, messages)
    assert (seen.verdict, seen.untouched) == ("valid", True)


@pytest.mark.parametrize(
    ("calls", "finish", "policy", "status"),
    [
        ([["shell", '{"command": "ls"}']], "length", "reject", "completed"),
        ([["now", "{}"], ["shell", '{"comm']], "tool_calls", "withhold", "completed"),
        ([["shell", '{"comm']], "tool_calls", "withhold", "incomplete"),
    ],
    ids=["rejected", "another-is-left", "none-is-left"],
)
def test_a_response_that_leaves_a_call_to_answer_is_completed(calls, finish, policy, status):
    *_, last = named_events(
        relay(exchange(responses, cut_call=policy), responses.events({"calls": calls, "finish": finish}, 5))
    )
    assert (last["type"], last["response"]["status"]) == (f"response.{status}", status)


@pytest.mark.parametrize(("api", "index"), [("responses", b'"output_index": '), ("messages", b'"index": ')])
def test_a_call_that_is_streamed_again_at_its_index_is_one_call(api, index):
    form, case = FORMS[api], {"calls": [["now", "{}"]] * 2, "finish": "tool_calls"}
    events = form.events(case, 5)
    assert len(form.read_stream(relay(exchange(form), events)).calls) == 2
    repeated = [event.replace(index + b"1", index + b"0") for event in events]
    assert len(form.read_stream(relay(exchange(form), repeated)).calls) == 1
