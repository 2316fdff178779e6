"""The forms that a call may be sent in when its replica's version is not known."""

import pytest

from shims.contracts import fleet
from tests.contracts import forms_of, route, source_of, versions

REFUSALS, STRICT = "refusals = [400, 404, 405]", "strict = true\n"
RENAME, SCALE = 'rename = "input.a", to = "input.b"', 'scale = "input.a", by = 1000'
CALL = 'POST /x {"a":1}'


def changing(change):
    return f"changes = [{{ {change} }}]\n"


SAFE = {
    "only answers change": (versions("", changing('remove = "result.a"')), [CALL]),
    "the old form is accepted": (versions("", 'accepts = ["1"]\n' + changing(SCALE)), [CALL]),
    "both names are sent": (versions("", changing(RENAME + ", keep = true")), ['POST /x {"a":1,"b":1}']),
    "strict versions refuse": (versions(STRICT, STRICT + changing(RENAME), head=REFUSALS), [CALL, 'POST /x {"b":1}']),
    "a route has moved": (versions("", route("PUT /x", "POST /x", SCALE), head=REFUSALS), [CALL, 'PUT /x {"a":1000}']),
    "a form would lose a value": (versions(STRICT, STRICT + changing('remove = "input.a"'), head=REFUSALS), [CALL]),
    "a route has moved back": (
        versions("", route("PUT /x", "POST /x"), route("POST /x", "PUT /x"), head=REFUSALS),
        [CALL, 'PUT /x {"a":1}'],
    ),
}
UNSAFE = {
    "nothing is said": (versions("", changing(RENAME)), "rename input.a"),
    "a move with no refusals": (versions("", route("PUT /x", "POST /x")), "the move from POST /x"),
    "one version is lenient": (versions("", STRICT + changing(RENAME), head=REFUSALS), "rename input.a"),
    "no server notices a unit": (versions(STRICT, STRICT + changing(SCALE), head=REFUSALS), "scale input.a"),
    "or a parameter that became several": (
        versions(STRICT, STRICT + changing('split = "query.ids", on = ","'), head=REFUSALS),
        "split query.ids",
    ),
    "or a header": (
        versions(STRICT, STRICT + changing('rename = "header.a", to = "header.b"'), head=REFUSALS),
        "rename header.a",
    ),
    "a route comes back with another unit": (
        versions("", route("PUT /x", "POST /x", SCALE), route("POST /x", "PUT /x"), head=REFUSALS),
        "scale input.a",
    ),
    "a later version gives a name to another field": (
        versions(
            STRICT, STRICT + changing(RENAME), STRICT + changing('rename = "input.c", to = "input.a"'), head=REFUSALS
        ),
        "rename input.c",
    ),
    "a route is given to another call": (
        versions("", route("POST /old/{a}", "POST /x/{a}") + route("POST /x/{b}", "POST /purge/{b}"), head=REFUSALS),
        "POST /purge/{b} moves to POST /x/{b}",
    ),
}


@pytest.mark.parametrize(("text", "want"), SAFE.values(), ids=SAFE)
def test_a_call_has_only_forms_that_no_replica_misreads(text, want):
    source = source_of(text)
    assert fleet.unsafe_change(source.contract_file.lineages) is None
    assert forms_of(source, CALL) == want


@pytest.mark.parametrize(("text", "named"), UNSAFE.values(), ids=UNSAFE)
def test_a_change_that_a_replica_could_misread_is_named(text, named):
    assert named in fleet.unsafe_change(source_of(text).contract_file.lineages)


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("replicas", ["01", "0011", "012", "0001"])
def test_no_balancer_that_takes_turns_dodges_the_right_form(replicas, first):
    tries = enumerate(fleet.order_of_tries(len(set(replicas))), first)
    assert any(str(form) == replicas[turn % len(replicas)] for turn, (_, form) in tries)
