"""Syntax, types and names of the calls that a server parsed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shims.json import repairing
from tests.shims.apis.replies import judge, judge_every_way
from tests.strategies import json_texts, spelled

objects = json_texts.map(lambda value: f'{{"key": {value}}}')


def offering(schema, name="tool"):
    return {"tools": [{"type": "function", "function": {"name": name, "parameters": schema}}]}


def call(arguments, name="shell", finish="tool_calls", request=None, **policy):
    return judge_every_way({"calls": [[name, arguments]], "finish": finish, "request": request or {}}, **policy)


@pytest.mark.parametrize(
    ("came", "sent"),
    [
        ('{"co{"command": "l{"command": "ls"}', '{"command": "ls"}'),
        ('{{"command": "a {{"command": "a {b}"}', '{"command": "a {b}"}'),
        ('{"command": "ls"}\n{"command":"ls"} {"command":"ls"}', '{"command": "ls"}'),
        ("{'command': 'say \"it\\'s\"', 'background': True,}", '{"command":"say \\"it\'s\\"","background":true}'),
        ('{"command": "ls", "background": False}', '{"command":"ls","background":false}'),
        ('{"command": "a,}\tb", "more": [1.10,\n], }', '{"command": "a,}\\tb", "more": [1.10\n] }'),
        ('{"command": "ls"}\n</tool_call>', '{"command": "ls"}'),
        (json.dumps(json.dumps("{'command': 'ls'}")), '{"command":"ls"}'),
        (
            '{"timeout": 1, "background": true, "command": "a\nb"',
            '{"timeout": 1, "background": true, "command": "a\\nb"}',
        ),
    ],
)
def test_arguments_with_one_reading_are_mended(came, sent):
    seen = call(came)
    assert (seen.calls, seen.faults) == ([["shell", sent]], {"argument_syntax"})


@pytest.mark.parametrize(
    "came",
    [
        '{"command": "ls"}{"command": "pwd"}',
        '{"command": "rm -rf /"}{"command": "rm -rf /tmp"}',
        '{"command": "ls"}, "timeout": 5}',
        "{'command': 'ls'}, 'timeout': 5}",
        '{"command": "echo ""}',
        '{"command": "C:\\path"}',
        '{"command": "a\nb \\\nc"}',
        '{"command": "ls", "more": ["a"\n"b"]}',
        '{"command": "ls", "timeout": NaN}',
        '{"command": "ls",,}',
        '["ls"]',
        "null",
        "ls -la",
        '{"a":' * 300 + "1" + "}" * 300,
    ],
    ids=lambda came: came[:50],
)
def test_other_arguments_are_forwarded_as_they_came(came):
    seen = call(came)
    assert (seen.calls, seen.faults, seen.untouched) == ([["shell", came]], {"invalid_arguments"}, True)


@pytest.mark.parametrize(
    "came",
    [
        '{"command": {"command": "ls"}',
        '{"command": "ls", "timeout": 1, "background": true,',
        '{"command": "ls", "background": true, "timeout": 1',
        '{"command": "a\nb',
        '{"command": "\\u00',
        "{'command': 'rm -rf /",
        '"{\\"command\\": \\"rm -rf /"',
    ],
)
def test_arguments_that_stop_midway_are_cut_off(came):
    seen = call(came)
    assert (seen.calls, seen.faults, seen.finish) == ([], {"truncated_call"}, "length")


@given(objects, st.data())
def test_cumulative_snapshots_never_change_a_value(text, data):
    ends = sorted(data.draw(st.sets(st.integers(1, len(text)), max_size=4)))
    try:
        mended = repairing.mend("".join(text[:end] for end in ends) + text)
    except ValueError:
        return
    assert spelled(mended) == spelled(text)


@given(objects, st.data())
def test_no_prefix_of_an_object_is_mended(text, data):
    with pytest.raises(ValueError) as refusal:
        repairing.mend(text[: data.draw(st.integers(1, len(text) - 1))])
    assert refusal.value.cut


INTEGER, WORD = {"type": "integer"}, {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "came", "sent"),
    [
        (INTEGER, '"123456789012345678901234567890"', "123456789012345678901234567890"),
        ({"type": "number"}, '"1.10"', "1.10"),
        ({"type": "boolean"}, '"False"', "false"),
        ({"type": ["integer", "null"]}, '"null"', "null"),
        (WORD, "1.10", '"1.10"'),
        ({"anyOf": [{"enum": ["auto"]}, INTEGER]}, '"5"', "5"),
        ({"type": "array", "items": INTEGER}, "\"['1', 2]\"", "[1,2]"),
        ({"anyOf": [{"properties": {"1": INTEGER, "b": WORD}}, False]}, '{"1": "1", "b": "2"}', '{"1": 1, "b": "2"}'),
        ({"enum": ["1", 2]}, "1", '"1"'),
        ({"type": ["integer", "string"]}, "1.5", '"1.5"'),
        ({"maximum": 5}, "10", None),
        ({"type": ["integer", "string"], "maximum": 5}, "10", None),
        ({"minLength": 3}, '"10"', None),
        (INTEGER, '"007"', None),
        (INTEGER, '"1.5"', None),
        (INTEGER | {"maximum": 9}, '"10"', None),
        ({"type": "boolean"}, '"yes"', None),
        ({"type": "boolean"}, "1", None),
        ({"type": "array"}, '"a"', None),
    ],
)
def test_a_value_is_converted_only_if_that_loses_nothing(schema, came, sent):
    around = '{{ "kept" : 1.50, "value": {} }}'.format
    seen = call(around(came), "tool", request=offering({"properties": {"value": schema}}))
    assert seen.calls == [["tool", around(sent or came)]]
    assert seen.faults == {"argument_type" if sent else "schema_violation"}


def test_a_name_is_repaired_only_if_one_tool_matches():
    assert call('{"command": "ls"}', " SHELL\n").calls[0][0] == "shell"
    twins = {"tools": offering({}, "run")["tools"] + offering({}, "Run")["tools"]}
    assert call("{}", "RUN", request=twins).faults == {"unknown_tool"}
    assert call("{}", "Run", request=twins).untouched


def test_markup_in_a_key_is_reported():
    seen = call('{"command>\\nls\\n</parameter": "x"}')
    assert (seen.faults, seen.untouched) == ({"markup_in_arguments"}, True)


LONG_CHAIN = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(3000)} | {"d3000": {}}


@pytest.mark.parametrize(
    "schema", [{"type": "text"}, {"$ref": "#"}, 7, {"$defs": LONG_CHAIN, "$ref": "#/$defs/d0", "type": 7}]
)
def test_a_schema_that_does_not_compile_leaves_the_call_unchecked(schema):
    seen = call('{"a": 1}', "tool", request=offering(schema))
    assert (seen.verdict, seen.faults, seen.untouched) == ("valid", {"bad_tool_schema"}, True)
    assert judge({"content": "No call.", "request": offering(schema)}).faults == set()
    markup = "<function=tool><parameter=a>b</parameter></function>"
    assert judge({"content": markup, "request": offering(schema)}).parsed_calls == [["tool", {"a": "b"}]]


def test_markup_is_typed_even_by_a_schema_that_does_not_compile():
    request = offering({"properties": {"n": INTEGER, "mail": {"pattern": "(?!x)"}}})
    seen = judge({"content": "<function=tool><parameter=n>1</parameter></function>", "request": request})
    assert seen.parsed_calls == [["tool", {"n": 1}]]


@pytest.mark.parametrize(("name", "keys"), [("Shell", [["_error"]]), ("now", []), ("browse", [])])
def test_a_cut_off_call_is_rejected_only_where_that_is_sure_to_fail(name, keys):
    seen = call('{"command": "rm -rf /', name, cut_call="reject")
    assert ([list(arguments) for _, arguments in seen.parsed_calls], seen.finish) == (keys, "length")
    assert seen.ids == ["call_0"] * len(keys)
