"""One table of faults, through every API, whole and streamed."""

import json

import pytest

from tests.shims.apis.replies import CAPTURES, CASES, FORMS, POLICY, cases_for, chat, judge, messages, relay
from tests.shims.apis.replies.driver import Driver

ROWS = [pytest.param(form, case, id=f"{name}-{case['id']}") for name, form in FORMS.items() for case in cases_for(form)]


def spelled_alike(calls):
    def read(arguments):
        try:
            return json.dumps(json.loads(arguments))
        except ValueError:
            return arguments

    return [[name, read(arguments)] for name, arguments in calls]


def assert_as_wanted(seen, case, keeps_reasoning=False):
    want = case["want"]
    if want.get("as_sent"):
        assert spelled_alike(seen.calls) == spelled_alike(case.get("calls", ()))
        assert (seen.content, seen.reasoning) == (case.get("content", ""), case.get("reasoning", ""))
        assert seen.finish == case["finish"]
    else:
        assert json.dumps(seen.parsed_calls) == json.dumps(json.loads(want.get("calls", "[]")))
        assert seen.content.strip() == want.get("content", "")
        assert seen.reasoning.strip() == ((keeps_reasoning and case.get("reasoning")) or want.get("reasoning", ""))
        assert (seen.finish, bool(seen.error)) == (want.get("finish"), want.get("error", False))
    assert len(set(seen.ids)) == len(seen.calls)


@pytest.mark.parametrize(("form", "case"), ROWS)
def test_a_fault_has_one_outcome_in_every_api_and_split(form, case):
    want = case["want"]
    first, *others = [judge(case, form, size) for size in [None] * form.can_say_whole(case) + [1, 4, 10**6]]
    assert_as_wanted(first, case, keeps_reasoning=form is messages)
    assert (first.verdict, first.faults) == (want["verdict"], {want.get("fault"), *want.get("also", ())} - {None})
    assert all(seen == first for seen in others)
    assert want["verdict"] != "valid" or all(seen.untouched for seen in (first, *others))


@pytest.mark.parametrize("case", [case for case in CASES if "capture" in case], ids=lambda case: case["id"])
def test_llama_server_replies(case):
    name = case["capture"]
    recorded = [*CAPTURES.glob(f"{name}.response.json"), *CAPTURES.glob(f"{name}-stream.response.sse")]
    assert recorded
    for path in recorded:
        request, came = (CAPTURES / f"{path.name.partition('.')[0]}.request.json").read_bytes(), path.read_bytes()
        exchange = Driver(chat.PATH, request, **POLICY)
        sent = relay(exchange, [came]) if path.suffix == ".sse" else exchange.whole(came)
        assert exchange.verdict == case["want"]["verdict"]
        assert (exchange.exchange.identity.model, exchange.exchange.identity.fingerprint) == ("scripted", "b1-3c585b3")
        if exchange.verdict == "valid":
            assert sent == came
        else:
            assert_as_wanted(chat.read_stream(sent) if path.suffix == ".sse" else chat.read_whole(sent), case)
