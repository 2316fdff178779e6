"""What the fuzzer has found, replayed without it. `make fuzz` prints each new finding as a row for this table."""

import pytest

from tests.fuzz.targets import arguments, dialects, inputs, payloads, replies, requests, sse

FINDINGS = {
    "input-declares-an-unknown-encoding": (
        inputs,
        b'<?xml version="1.0" encoding="UTF-5"?><request><a>1</a></request>',
        {"wanted": "xml"},
    ),
    "output-declares-an-encoding-that-it-lacks": (
        payloads,
        b'<?xml version="1.0" encoding="UTF-16"?><response><status>ok</status><result>1</result></response>',
        {},
    ),
}


@pytest.mark.parametrize(("target", "data", "choices"), FINDINGS.values(), ids=FINDINGS)
def test_a_finding_stays_fixed(target, data, choices):
    target.check(data, **choices)


@pytest.mark.parametrize("target", [arguments, dialects, inputs, payloads, replies, requests, sse])
def test_a_target_accepts_its_seeds(target):
    for data, choices in target.seeds():
        target.check(data, **choices)
