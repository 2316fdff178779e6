"""Each kind of change, in both directions, for a payload whose version is stated."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims import ToolResponseError
from shims.contracts.chain import PathTree
from shims.json import paths
from tests.contracts import contract, deliver, source_of
from tests.strategies import json_texts, numbers, spelled, texts

STATED = 'version_from = "header:V"'


def migrated(change, body, start, end):
    text, reasons = deliver(source_of(contract(change, head=STATED)), body, end, stated=str(start))
    return spelled(text), reasons


# A change, a result before it, and the same result after it. @ stands for any JSON value, and # for any number.
LOSSLESS = [
    ('rename = "result.a", to = "result.b"', '{"x": @, "a": @, "y": 1.10}', '{"x": @, "b": @, "y": 1.10}'),
    ('rename = "result.r[].a", to = "result.r[].b"', '{"r": [{"a": @}, {"z": @}, 7]}', '{"r": [{"b": @}, {"z": @}, 7]}'),
    ('rename = "result[][].a", to = "result[][].b"', '[[{"a": @}], []]', '[[{"b": @}], []]'),
    ('rename = "result.*.a", to = "result.*.b"', '{"k": {"a": @}, "l": 1, "m": {"a": @}}', '{"k": {"b": @}, "l": 1, "m": {"b": @}}'),
    ('rename = "result.r[].u.a", to = "result.r[].u.b"', '{"r": [{"u": {"a": @}}, {"u": {"a": 1}}]}', '{"r": [{"u": {"b": @}}, {"u": {"b": 1}}]}'),
    ('rename = "result.a", to = "result.m.n.a"', '{"a": @, "y": @}', '{"m": {"n": {"a": @}}, "y": @}'),
    ('rename = "result.a", to = "result.m.a"', '{"m": {"k": @}, "a": @}', '{"m": {"k": @, "a": @}}'),
    ('rename = "result.a", to = "result.a.value"', '{"a": @, "y": 1}', '{"a": {"value": @}, "y": 1}'),
    ('rename = "result", to = "result.items"', "@", '{"items": @}'),
    ('rename = "result.t[]", to = "result.t[].n.v"', '{"t": [@, 1]}', '{"t": [{"n": {"v": @}}, {"n": {"v": 1}}]}'),
    ('rename = "result.*.v", to = "result.*"', '{"a": {"v": @}}', '{"a": @}'),
    ('rename = "result.data", to = "result"', '{"data": @}', "@"),
    ('rename = "result.e", to = "result.r[].p.e"', '{"r": [{"x": 1}, {}], "e": @}', '{"r": [{"x": 1, "p": {"e": @}}, {"p": {"e": @}}]}'),
    ('rename = \'result."a.b"\', to = \'result."*"\'', '{"a.b": @, "c": 1}', '{"*": @, "c": 1}'),
    ('add = "result.r[].unit", default = 1.50', '{"r": [{"x": @}]}', '{"r": [{"x": @, "unit": 1.50}]}'),
    ('add = "result.next", default = { null = true }', '{"x": @}', '{"x": @, "next": null}'),
    ('remove = "result.old", default = ["a"]', '{"x": @, "old": ["a"]}', '{"x": @}'),
    ('map = "result.t[]", values = { a = "b", b = "a" }', '{"t": ["a", "\\u0062", "c"], "x": @}', '{"t": ["b", "a", "c"], "x": @}'),
    ('map = "result.n", values = [[1, "low"], [true, "on"]]', '{"n": 1, "x": @}', '{"n": "low", "x": @}'),
    ('map = "result.t", values = [[[], { null = true }]]', '{"t": [ ], "x": @}', '{"t": null, "x": @}'),
    ('list = "result.r[].o"', '{"r": [{"o": {"k": @}}, {"o": null}, {}]}', '{"r": [{"o": [{"k": @}]}, {"o": []}, {}]}'),
    ('cast = "result.*", from = "number", to = "string"', '{"a": #, "b": null}', '{"a": "#", "b": null}'),
    ('cast = "result[]", from = "string", to = "boolean"', '["true", "false"]', "[true, false]"),
    ('index = "result", by = "k"', '[{"k": "a", "v": @}, {"k": "b"}]', '{"a": {"v": @}, "b": {}}'),
    ('split = "result[].t", on = ", "', '[{"t": "a, b,c"}, {"t": ""}, {"x": @}]', '[{"t": ["a", "b,c"]}, {"t": []}, {"x": @}]'),
    ('add = "result[].b", same_as = "result[].a"', '[{"a": @}, {"a": 1}]', '[{"a": @, "b": @}, {"a": 1, "b": 1}]'),
    ('map = "result[]", values = { a = "x", b = "x" }, back = { x = "a" }', '["a", "c"]', '["x", "c"]'),
]  # fmt: skip


@pytest.mark.parametrize(("change", "before", "after"), LOSSLESS, ids=[row[0] for row in LOSSLESS])
@settings(max_examples=15)
@given(value=json_texts, number=numbers)
def test_up_and_then_down_is_the_identity(change, before, after, value, number):
    before, after = (text.replace("#", number).replace("@", value) for text in (before, after))
    assert migrated(change, before, 1, 2) == (spelled(after), [])
    assert migrated(change, after, 2, 1) == (spelled(before), [])


@settings(max_examples=40)
@given(st.integers(-(10**12), 10**14), st.sampled_from(["unix_seconds", "unix_millis"]))
def test_a_time_survives_the_way_there_and_back(ticks, kind):
    change, ticks = (
        f'cast = "result", from = "{kind}", to = "rfc3339"',
        ticks // (1000 if kind == "unix_seconds" else 1),
    )
    text, _ = migrated(change, str(ticks), 1, 2)
    assert migrated(change, json.dumps(text), 2, 1) == (spelled(str(ticks)), [])


@settings(max_examples=40)
@given(st.from_regex(r"-?(0\.|[1-9][0-9]{0,30}\.)[0-9]{0,30}[1-9]", fullmatch=True), st.sampled_from(["1000", "0.001", "60", "1024"]))  # fmt: skip
def test_a_scaled_number_survives_the_way_there_and_back(number, by):
    change = f'scale = "result", by = {by}'
    (_, digits), _ = migrated(change, number, 1, 2)
    assert migrated(change, digits, 2, 1) == (spelled(number), [])


TO_TIME, TO_SECONDS = 'cast = "result", from = "unix_millis", to = "rfc3339"', 'cast = "result", from = "rfc3339", to = "unix_seconds"'  # fmt: skip


@pytest.mark.parametrize(
    ("change", "body", "want", "reasons"),
    [
        (TO_TIME, "1700000000120", '"2023-11-14T22:13:20.120Z"', []),
        (TO_TIME, "-1", '"1969-12-31T23:59:59.999Z"', []),
        (TO_SECONDS, '"2023-11-15t06:13:20+08:00"', "1700000000", []),
        (TO_SECONDS, '"1969-12-31T23:59:59.5Z"', "-1", ["field_dropped"]),
        ('cast = "result", from = "unix_millis", to = "unix_seconds"', "1999", "1", ["field_dropped"]),
        ('scale = "result", by = 1000', "1.5e3", "1500000", []),
        ('scale = "result", by = 0.001', "1200", "1.2", []),
        ('scale = "result", by = 100', "0.00", "0", []),
        ('add = "result.a", default = 0', '{"a": 5}', '{"a": 5}', []),
        ('remove = "result.a"', '{"a": 0}', "{}", ["field_dropped"]),
        ('remove = "result.a", default = 1', '{"a": true}', "{}", ["field_dropped"]),
        ('rename = "result.a", to = "result.b", lossy = true', '{"a": 1, "b": 2}', '{"b": 1}', ["field_dropped"]),
        ('rename = "result.a", to = "result.m.a"', '{"a": 1, "m": null}', '{"m": {"a": 1}}', []),
        ('rename = "result.a", to = "result.r[].a"', '{"a": 1, "r": []}', '{"r": []}', ["field_dropped"]),
        ('rename = "result.r[].a", to = "result.r[].b"', '{"r": {"a": 1}}', '{"r": {"a": 1}}', []),
    ],
)
def test_a_value_gets_its_new_form_and_a_loss_is_counted(change, body, want, reasons):
    assert migrated(change, body, 1, 2) == (spelled(want), reasons)


@pytest.mark.parametrize(
    ("change", "body", "start", "end"),
    [
        ('rename = "result.a", to = "result.b"', '{"a": 1, "b": 2}', 1, 2),
        ('list = "result.a"', '{"a": [1, 2]}', 2, 1),
        ('index = "result", by = "k"', '[{"k": "a"}, {"k": "a"}]', 1, 2),
        ('split = "result", on = ","', '["a,b"]', 2, 1),
        ('remove = "result.a", lossy = false', '{"a": 1}', 1, 2),
    ],
)
def test_an_answer_fails_rather_than_lose_a_value_that_its_reader_knows(change, body, start, end):
    with pytest.raises(ToolResponseError, match="value_lost"):
        migrated(change, body, start, end)


CODE = """
class Cents:
    def up(value): return {"cents": int(value * 100)}
    def down(value): return value["cents"] / __import__("decimal").Decimal(100)
    def is_new(value): return isinstance(value, dict)
"""


@pytest.mark.parametrize(("body", "version", "want"), [("19.99", 2, '{"cents":1999}'), ('{"cents": 7}', 1, "0.07"), ("1.10", 1, "1.10")])  # fmt: skip
def test_code_gets_exact_numbers_and_can_tell_the_version(body, version, want):
    source = source_of(contract('convert = "result", with = "steps.py:Cents"'), {"steps.py": CODE})
    assert deliver(source, body, version) == (want, [])


def test_code_that_raises_is_a_violation_that_shows_no_value():
    source = source_of(contract('convert = "result", with = "steps.py:Cents"'), {"steps.py": CODE})
    with pytest.raises(ToolResponseError, match="schema_violation") as raised:
        deliver(source, '"s3cret"', 2)
    assert "s3cret" not in str(raised.value)


def test_a_value_that_became_several_comes_back_from_each():
    change = 'map = "result[]", values = { bad = "bad_sort" }, back = { bad_limit = "bad" }'
    assert migrated(change, '["bad_sort", "bad_limit"]', 2, 1) == (spelled('["bad", "bad"]'), [])


def test_a_quotient_that_never_ends_is_rounded_and_counted():
    assert migrated('scale = "result", by = 60', "100", 2, 1) == (spelled("1.6666666666666667"), ["field_dropped"])


@pytest.mark.parametrize(
    ("change", "body", "reason"),
    [
        *(('cast = "result", from = "string", to = "number"', body, "schema_violation") for body in ('"007"', '" 7"', '""', '"NaN"', "[]")),
        *((TO_SECONDS, body, "schema_violation") for body in ('"2023-11-14T22:13:20"', '"2023-02-30T00:00:00Z"', '"2023-11-14"')),
        (TO_TIME, "1e30", "schema_violation"),
        ('cast = "result", from = "string", to = "boolean"', '"True"', "schema_violation"),
        ('scale = "result", by = 10', "1e999999999999", "schema_violation"),
        ('scale = "result", by = 10', '"7"', "schema_violation"),
        ('rename = "result.a", to = "result.m.a"', '{"a": 1, "m": "text"}', "conflicting_fields"),
        ('rename = "result.r[].a", to = "result.a"', '{"r": [{"a": 1}, {"a": 2}]}', "conflicting_fields"),
        ('rename = "result.a", to = "result.b"', '{"a": 1, "a": 2}', "ambiguous_payload"),
        ('remove = "result[].a"', '[{"a": "x:y", "a": 2}, {"a": 3}]', "ambiguous_payload"),
        ('remove = "result[].a"', '[{"\\u003a": 1, "a": 1, "a": 2}, {"a": 3}]', "ambiguous_payload"),
    ],
)  # fmt: skip
def test_a_change_that_would_be_a_guess_is_refused(change, body, reason):
    with pytest.raises(ToolResponseError, match=reason):
        migrated(change, body, 1, 2)


def test_what_no_change_opens_keeps_its_bytes():
    body = '{"a": 1, "rest": [ -0, "\\u00e9\\/", {"k" : 1E+2, "k": 2} ]}'
    text, _ = deliver(source_of(contract('rename = "result.a", to = "result.b"')), body, 2)
    assert text == '{"b":1,"rest":[ -0, "\\u00e9\\/", {"k" : 1E+2, "k": 2} ]}'


@given(st.lists(texts | st.sampled_from([*paths.Each, "*", "a.b"]), max_size=4))
def test_a_path_is_read_as_it_is_shown(steps):
    assert paths.parse(paths.show(("result", *steps))) == ("result", *steps)


@pytest.mark.parametrize(
    ("path", "overlaps"),
    [
        ("result", True),
        ("result.rows", True),
        ("result.rows.id", True),
        ("result.rows[].id.high", True),
        ("result.*.id", True),
        ("result.prices.eur.net", True),
        ("result.rows[].name", False),
        ("result.prices.eur.gross", False),
        ("result.*.name.first", False),
        ("input", False),
    ],
)
def test_paths_overlap_where_one_can_lead_into_the_other(path, overlaps):
    tree = PathTree()
    for each in ("result.rows.id", "result.prices.*.net"):
        tree.add(paths.parse(each), each)
    assert any(tree.overlapping(paths.parse(path.replace("[]", "")))) is overlaps
