"""Servers spell the same chat stream in different ways, and none of them changes the outcome."""

import pytest

from tests.shims.apis.replies import cases_for, chat, exchange, judge, relay
from tests.shims.apis.replies.script import encode

NULLS = {"role": None, "content": None, "reasoning_content": None, "tool_calls": None}


def entries(chunks):
    return [entry for chunk in chunks for entry in chunk["choices"]]


def nulls_for_absent_fields(chunks):
    for entry in entries(chunks):
        entry["delta"] = NULLS | entry["delta"]
        for piece in entry["delta"]["tool_calls"] or ():
            piece |= {"id": piece.get("id"), "type": "function", "function": {"name": None} | piece["function"]}


def reasoning_under_both_names(chunks):
    for entry in entries(chunks):
        entry["delta"]["reasoning"] = entry["delta"].get("reasoning_content")


def finish_and_usage_on_the_last_delta(chunks):
    usage, [finishing] = chunks.pop()["usage"], chunks.pop()["choices"]
    chunks[-1]["usage"], chunks[-1]["choices"][0]["finish_reason"] = usage, finishing["finish_reason"]


def usage_on_every_chunk(chunks):
    for n, chunk in enumerate(chunks[:-1]):
        chunk["usage"] = {"completion_tokens": n}


def role_on_the_first_delta(chunks):
    del chunks[0]
    chunks[0]["choices"][0]["delta"]["role"] = "assistant"


def token_ids_on_every_chunk(chunks):
    for n, entry in enumerate(entries(chunks)):
        entry["token_ids"] = [n]


SPELLINGS = [
    nulls_for_absent_fields,
    reasoning_under_both_names,
    finish_and_usage_on_the_last_delta,
    usage_on_every_chunk,
    role_on_the_first_delta,
    token_ids_on_every_chunk,
]


def token_ids(chunks):
    return [id for entry in entries(chunks) for id in entry.get("token_ids", ())]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("respell", SPELLINGS)
def test_every_case_has_the_whole_replys_outcome(respell, newline):
    for case in filter(chat.can_say_whole, cases_for(chat)):
        respell(chunks := chat.chunks(b"".join(chat.events(case, 11))))
        events = [*(b"data: %b\n\n" % encode(chunk) for chunk in chunks), chat.DONE]
        events = [event.replace(b"\n", newline) for event in events]
        sent, whole = relay(judging := exchange(chat, case), events), judge(case)
        assert whole.verdict != "valid" or sent == b"".join(events), case["id"]

        got = chat.chunks(sent.replace(newline, b"\n"))
        assert (token_ids(got), got[-1]["usage"]) == (token_ids(chunks), chat.usage(case)), case["id"]
        seen = chat.read_stream(b"".join(chat.chunk(choices=chunk["choices"]) for chunk in got) + chat.DONE)
        seen.verdict, seen.faults = judging.verdict, set(judging.codes)
        assert seen == whole, case["id"]
