"""Arguments of another type than their schema's, which Python's servers take all the same."""

import json

import pytest

from shims.mcp.sight import StaleCallError
from tests.shims.mcp.in_process import call_body, plan, sent, versions
from tests.shims.mcp.releases import BOOLEAN, NUMBER, STRING, VERSIONS, tool


def release(flag, **more):
    options = {"type": "object", "properties": {flag: BOOLEAN}}
    either = {"anyOf": [options, STRING]}
    return [tool("t", o=options, rows={"type": "array", "items": options}, either=either, text=STRING, **more)]


OLD, NEW = release("dry", dry_run=BOOLEAN, age=NUMBER), release("simulate", execute=BOOLEAN, age=NUMBER)
CONTRACT = f"""{VERSIONS}
[[version.tool]]
name = "t"
changes = [
  {{ rename = "input.o.dry", to = "input.o.simulate" }},
  {{ rename = "input.rows[].dry", to = "input.rows[].simulate" }},
  {{ rename = "input.either.dry", to = "input.either.simulate" }},
  {{ rename = "input.dry_run", to = "input.execute" }},
  {{ map = "input.execute", values = [[true, false], [false, true]] }},
  {{ scale = "input.age", by = 24 }},
]
"""


def translated(arguments):
    return sent("t", arguments, NEW, under=versions(CONTRACT, {"old": OLD, "new": NEW}), balancer="connection")[1]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"o": '{"dry": true}'}, {"o": {"simulate": True}}),
        ({"rows": "\n " + json.dumps([{"dry": True}], indent=1)}, {"rows": [{"simulate": True}]}),
        ({"text": '{"dry": true}', "o": "{}"}, {"text": '{"dry": true}', "o": "{}"}),
    ],
)
def test_json_in_a_string_is_translated_where_the_schema_takes_no_string(given, wanted):
    assert translated(given) == wanted


def test_with_no_contract_it_is_guarded_and_otherwise_keeps_its_bytes():
    body = call_body("t", {"o": '{"dry": true}'})
    assert plan(body, [OLD]).body is None
    with pytest.raises(StaleCallError, match=r"no longer takes o\.dry"):
        plan(body, [NEW], [OLD])


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        *(({"dry_run": value}, {"execute": False}) for value in (True, "true", "True", "yes", 1)),
        ({"dry_run": "off"}, {"execute": True}),
        ({"age": "2", "text": "2"}, {"age": 48, "text": "2"}),
    ],
)
def test_a_value_is_changed_as_the_type_that_the_server_would_take_it_for(given, wanted):
    assert translated(given) == wanted


@pytest.mark.parametrize("given", [{"dry_run": "maybe"}, {"either": '{"dry": true}'}, {"o": '{"dry": true, "a": NaN}'}])
def test_one_that_a_change_would_pass_by_is_refused(given):
    with pytest.raises(StaleCallError, match=next(iter(given))):
        translated(given)
