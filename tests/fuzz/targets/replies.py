"""Whatever bytes a model server sends, as a stream and as a whole reply, in each API."""

import json
import re
from itertools import takewhile

from shims.apis.commands import BreakOff, Close
from tests.fuzz.readers import event_data
from tests.shims.apis.replies import CAPTURES, FORMS, cases_for, exchange, relay
from tests.shims.apis.replies.script import pieces

REQUESTS = {
    "tools": {},
    "capped": {"max_tokens": 9, "tool_choice": "required"},
    "structured": {"response_format": {"type": "json_object"}},
    "two": {"n": 2},
}
CHOICES = {
    "api": tuple(FORMS),
    "request": tuple(REQUESTS),
    "size": (61, 7, 200),
    "mode": ("repair", "strict"),
    "cut_call": ("reject", "withhold"),
    "think_tags": ("keep", "move", "open"),
}
LAST_EVENT = re.compile(rb'^\[DONE]|"(message_stop|response.completed|response.incomplete)"')


def check(data, api="chat", request="tools", size=61, **policy):
    def start(**more):
        return exchange(FORMS[api], {"request": REQUESTS[request]}, **policy, **more)

    if data.startswith(b"{"):
        _check_whole(data, start())
    else:
        _check_stream(data, size, start(), start())
        _check_second_attempt(data, FORMS[api], start(retries=1))


def _check_whole(data, judging):
    sent = judging.whole(data)
    assert sent is data or (judging.verdict != "valid" and _parsed(sent))


def _check_stream(data, size, whole, split):
    sent = relay(whole, [data])
    events = _events(sent)
    assert _events(relay(split, pieces(data, size))) == events, "a split stream equals the whole"
    assert whole.faults == split.faults
    if whole.verdict == "valid":  # a torn event at the very end is dropped, as every reader drops it
        assert data.startswith(sent) and event_data(sent) == event_data(data), "a healthy stream is untouched"
    # What a server sends after its reply has ended is relayed unread.
    for event in takewhile(lambda event: not LAST_EVENT.search(event), filter(bytes.strip, events)):
        _parsed(event)
    if whole.verdict == "failed" and whole.outcome != BreakOff():
        assert "qwen_sidecar" in _parsed(events[-1]), "a broken stream ends in an error"


def _check_second_attempt(data, form, judging):
    sent = b"".join(map(judging.feed, form.events({"reasoning": "Hm.", "finish": "stop", "completion_tokens": 1}, 9)))
    if judging.is_asking_again:
        sent += relay(judging, [data])
        assert judging.outcome == Close() and judging.verdict in ("repaired", "invalid"), "it ends properly"
        assert b'"qwen_sidecar"' in sent


def _events(stream):
    return event_data(stream + b"\n\n")


def _parsed(text):
    return json.loads(text, parse_int=str)


def seeds():
    for api, form in FORMS.items():
        for case in ({"finish": "stop"} | case for case in cases_for(form)):
            yield b"".join(form.events(case, 60)), {"api": api}
            yield from [(form.whole(case), {"api": api})] if form.can_say_whole(case) else []
    for path in CAPTURES.glob("*.response.*"):
        yield path.read_bytes(), {"api": next((api for api in FORMS if path.name.startswith(api)), "chat")}
