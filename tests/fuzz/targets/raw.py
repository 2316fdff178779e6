"""Whatever a model writes, as the raw text beside whatever its server made of that."""

import json

from tests.fuzz.targets import dialects
from tests.shims.apis.replies import FORMS, judge_every_way
from tests.strategies import spelled

PARSED = {
    "nothing": [],
    "one": [["search", '{"query": "a", "limit": "5"}']],
    "two": [["write", '{"path": "a'], ["now", "{}"]],
}
CHOICES = {
    "api": ("chat", "responses"),
    "parsed": tuple(PARSED),
    "leaks": (False, True),
    "reasoning": (0, 3, 40),
    "finish": ("stop", "length"),
    "cut_call": ("reject", "withhold"),
}


def check(data, api="chat", parsed="nothing", leaks=False, reasoning=0, finish="stop", **policy):
    raw = data.decode(errors="ignore")
    case = {"raw": raw, "reasoning": raw[:reasoning], "content": raw[reasoning:] if leaks else "", "finish": finish}
    seen = judge_every_way(case | ({"calls": PARSED[parsed]} if PARSED[parsed] else {}), FORMS[api], [13], **policy)
    assert seen.verdict != "failed"
    assert seen.verdict != "valid" or seen.untouched
    if seen.verdict != "invalid":
        assert all(isinstance(spelled(arguments), tuple) for _, arguments in seen.calls), "arguments are an object"
    if seen.faults == {"misparsed_call"} and finish == "stop" and not leaks:
        settled = case | ({"calls": seen.calls} if seen.calls else {})
        again = judge_every_way(settled, FORMS[api], [13], **policy)
        assert _values(again.calls) == _values(seen.calls), "calls that have been set right stay so"


def _values(calls):
    return sorted(json.dumps([name, json.loads(arguments, parse_int=str)]) for name, arguments in calls)


def seeds():
    for n, (data, _) in enumerate(dialects.seeds()):
        yield data, {"parsed": CHOICES["parsed"][n % 3]}
