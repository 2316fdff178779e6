"""Whatever a model writes, in every dialect, whole and in deltas."""

from tests.fuzz.targets.replies import REQUESTS
from tests.shims.apis.replies import CASES, FORMS, judge_every_way
from tests.shims.apis.replies.markup import WRITERS
from tests.strategies import spelled

CHOICES = {
    "api": tuple(FORMS),
    "field": ("content", "reasoning"),
    "request": ("tools", "structured"),
    "finish": ("stop", "length"),
    "size": (13, 1, 5, 40),
    "cut_call": ("reject", "withhold"),
    "think_tags": ("keep", "move", "open"),
}


def check(data, api="chat", field="content", request="tools", finish="stop", size=13, **policy):
    case = {field: data.decode(errors="ignore"), "finish": finish, "request": REQUESTS[request]}
    seen = judge_every_way(case, FORMS[api], [size], **policy)
    assert seen.verdict != "failed"
    assert seen.verdict != "valid" or seen.untouched
    if seen.verdict != "invalid":
        assert all(isinstance(spelled(arguments), tuple) for _, arguments in seen.calls), "arguments are an object"


def seeds():
    calls = [["search", {"query": "a\n", "limit": 5, "tags": ["b"], "note": None}], ["now", {}]]
    yield from ((f"<think>So.</think>\nOk.\n{write(calls)}".encode(), {}) for write in WRITERS.values())
    for field in CHOICES["field"]:
        yield from ((case[field].encode(), {"field": field}) for case in CASES if field in case)
