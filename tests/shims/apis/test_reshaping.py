"""Requests that a server refuses for their shape."""

import json

import pytest

from tests.shims.apis.replies import chat, messages, responses
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.script import encode


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def text(words, **more):
    return {"type": "text", "text": words, **more}


USER, DEVELOPER = said("user", "Go."), said("developer", "Be brief.")
PAST_CALL = {"role": "assistant", "tool_calls": [chat.call(0, "now", "{}")]}
DECLARING = said("system", "", tools=[{"type": "function", "function": {"name": "now"}}])
ADDITIONAL = {"type": "additional_tools", "role": "developer", "tools": []}
CACHED = text("A", cache_control={"type": "ephemeral"})


@pytest.mark.parametrize(
    ("form", "came", "sent"),
    [
        (chat, {"messages": [DEVELOPER, USER]}, {"messages": [said("system", "Be brief."), USER]}),
        (
            chat,
            {"messages": [said("system", [text("A"), text("B")], name="n"), DEVELOPER, USER]},
            {"messages": [said("system", "A\n\nB\n\nBe brief.", name="n"), USER]},
        ),
        (chat, {"messages": [USER, DEVELOPER, DECLARING]}, {"messages": [USER, said("user", "Be brief."), DECLARING]}),
        (chat, {"messages": [USER, PAST_CALL]}, {"messages": [USER, PAST_CALL | {"content": ""}]}),
        (chat, {"messages": [USER], "tools": [], "tool_choice": "auto"}, {"messages": [USER]}),
        (responses, {"input": "Go.", "tools": []}, {"input": "Go."}),
        (
            responses,
            {"instructions": "A", "input": [ADDITIONAL, DEVELOPER, USER]},
            {"instructions": "A\n\nBe brief.", "input": [ADDITIONAL, USER]},
        ),
        (messages, {"messages": [said("system", "A"), USER]}, {"messages": [USER], "system": "A"}),
        (
            messages,
            {"system": [CACHED], "messages": [said("system", "B"), USER]},
            {"system": [CACHED, text("B")], "messages": [USER]},
        ),
    ],
)
def test_a_refused_request_is_sent_once_more_in_a_plainer_shape(form, came, sent):
    judging = Driver(form.PATH, body := encode(came))
    assert judging.exchange.may_reshape and judging.refuse(400)
    assert (judging.requests[0], json.loads(judging.requests[1])) == (body, sent)
    assert (judging.codes, judging.verdict) == (["request_shape"], "valid")


@pytest.mark.parametrize(
    ("form", "fields", "status"),
    [
        (chat, {"messages": [said("system", "A"), USER, PAST_CALL | {"content": None}]}, 400),
        (responses, {"input": [said("system", "A"), USER]}, 400),
        (messages, {"messages": [USER, said("system", [{"type": "tool_addition"}])]}, 400),
        (chat, {"messages": [DEVELOPER, USER]}, 429),
        (responses, {"input": [DEVELOPER, USER], "tools": [{"type": "mcp", "server_label": "a"}]}, 500),
        (messages, {"messages": [DEVELOPER], "tools": [{"type": "web_search_20250305", "name": "web_search"}]}, 500),
    ],
)
def test_other_refusals_stand(form, fields, status):
    judging = Driver(form.PATH, encode(fields))
    assert (judging.refuse(status), judging.faults) == (False, [])


def test_edits_build_on_each_other_and_keep_every_digit():
    broken = PAST_CALL | {"tool_calls": [chat.call(0, "now", "{")]}
    judging = Driver(
        chat.PATH,
        chat.request({"request": {"seed": "#", "messages": [DEVELOPER, broken, USER]}}).replace(b'"#"', b"1.10e400"),
        retries=1,
    )
    judging.refuse(422)
    judging.whole(chat.whole({"finish": "stop"}))
    *earlier, added = json.loads(judging.requests[2])["messages"]
    assert (earlier, added["role"]) == ([said("system", "Be brief."), PAST_CALL | {"content": ""}, USER], "user")
    assert b'"seed":1.10e400' in judging.requests[2]
