"""Which version a payload is, when it does not say."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims import ToolResponseError, translate
from tests.contracts import contract, deliver, source_of

# Each kind: the change for a field's path and a new name, and what it does to an object that has the field.
KINDS = {
    "rename": ('rename = "{0}.{1}", to = "{0}.{2}"', lambda row, old, new: row.update({new: row.pop(old)})),
    "nest": ('rename = "{0}.{1}", to = "{0}.{1}.{2}"', lambda row, old, new: row.update({old: {new: row[old]}})),
    "move": ('rename = "{0}.{1}", to = "{0}.{2}.v"', lambda row, old, new: row.update({new: {"v": row.pop(old)}})),
    "list": ('list = "{0}.{1}"', lambda row, old, new: row.update({old: [row[old]]})),
    "cast": ('cast = "{0}.{1}", from = "number", to = "string"', lambda row, old, new: row.update({old: str(row[old])})),
    "map": ('map = "{0}.{1}", values = [[7, "{2}"]]', lambda row, old, new: row.update({old: new})),
    "add": ('add = "{0}.{2}", default = 7', lambda row, old, new: row.update({new: 7})),
    "remove": ('remove = "{0}.{1}", default = 7', lambda row, old, new: row.pop(old)),
}  # fmt: skip


@st.composite
def histories(draw):
    """A contract of up to five versions, and one answer as each of them writes it."""
    answer = {"a": 7, "b": 7, "c": 7, "rows": [{"a": 7, "b": 7, "c": 7, "id": n} for n in range(2)]}
    answers, steps, made = [json.dumps(answer)], [], 0
    for _ in range(draw(st.integers(1, 4))):
        steps.append([])
        for _ in range(draw(st.integers(1, 3))):
            base, objects = draw(st.sampled_from([("result", [answer]), ("result.rows[]", answer["rows"])]))
            old = draw(st.sampled_from([key for key in objects[0] if key not in ("rows", "id")] or [None]))
            value = objects[0].get(old)
            kinds = (
                ["add"]
                if old is None
                else list(KINDS)
                if value == 7
                else ["rename", "nest", "move", "add"] + ["list"] * (type(value) is not list)
            )
            template, apply = KINDS[draw(st.sampled_from(kinds))]
            made += 1
            steps[-1].append(template.format(base, old, f"n{made}"))
            for each in objects:
                apply(each, old, f"n{made}")
        answers.append(json.dumps(answer))
    return contract(*steps), answers


@settings(max_examples=120)
@given(histories())
def test_every_payload_reaches_every_reader_with_no_version_stated(history):
    text, answers = history
    source = source_of(text)
    for written in answers:
        for version, wanted in enumerate(answers, 1):
            got, reasons = deliver(source, written, version)
            assert (json.loads(got), reasons) == (json.loads(wanted), [])
            assert got == written or written != wanted


RENAME, SCALE = 'rename = "result.a", to = "result.b"', 'scale = "result.t", by = 10'


@pytest.mark.parametrize(
    ("changes", "body", "reader", "want"),
    [
        ([RENAME], '{"a": 1, "b": 2}', 1, None),
        ([RENAME], '{"a": null}', 2, '{"b":null}'),
        ([RENAME, SCALE], '{"b": null, "t": 10}', 1, '{"a":null,"t":1}'),
        ([RENAME, 'list = "result.l"'], '{"b": 1, "l": null}', 2, None),
        ([SCALE], '{"t": 0}', 1, None),
        ([SCALE, 'add = "result.u", default = 1'], '{"t": 10, "u": 1}', 1, '{"t":1}'),
        (['add = "result.u", default = 1'], "{ }", 2, '{"u":1}'),
        (['add = "result.u", default = 1'], "{ }", 1, None),
        (['rename = "result.t", to = "result.t.v"'], '{"t": null}', 2, '{"t":{"v":null}}'),
    ],
)
def test_weak_evidence_counts_only_if_it_leaves_a_version(changes, body, reader, want):
    assert deliver(source_of(contract(changes)), body, reader) == (want or body, [])


def test_the_writers_version_decides_only_where_the_shape_cannot():
    source = source_of(contract([RENAME, SCALE]))
    with pytest.raises(ToolResponseError, match=r"ambiguous_payload.*1 and 2.*WRITER_VERSION"):
        deliver(source, '{"t": 10}')
    assert deliver(replace(source, writer=1), '{"t": 10}') == ('{"t":1}', [])
    assert deliver(replace(source, writer=1), '{"t": 10, "a": 1}') == ('{"t": 10, "a": 1}', [])


def test_fields_of_two_versions_conflict():
    with pytest.raises(ToolResponseError, match="conflicting_fields"):
        deliver(source_of(contract([RENAME, 'list = "result.l"'])), '{"a": 1, "l": []}')


@pytest.mark.parametrize(
    ("body", "want"),
    [('{"v": 2, "t": 10}', '{"v":1,"t":1}'), ('{"v": "2", "t": 10}', '{"v":"1","t":1}'), ('{"v": 1, "t": 10}', None)],
)
def test_a_stated_version_is_believed_and_rewritten(body, want):
    assert deliver(source_of(contract(SCALE, head='version_from = "result.v"')), body) == (want or body, [])


def test_an_unknown_version_is_not_quoted():
    with pytest.raises(ToolResponseError, match="unsupported_version") as caught:
        deliver(source_of(contract(SCALE, head='version_from = "result.v"')), '{"v": "s3cret"}')
    assert "s3cret" not in str(caught.value)


SCHEMA = {"required": ["n"], "properties": {"n": {"type": "number"}, "o": {"type": "object"}, "s": {"type": "string"}}}
WITH_SCHEMA = source_of(contract(RENAME) + 'result_schema = "s"', {"s": json.dumps(SCHEMA)})


@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_value_with_one_lossless_conversion_is_converted(padding):
    body = json.dumps({"n": "1.50", "o": [], "s": 7, "b": "x" * padding})
    got, reasons = deliver(WITH_SCHEMA, body)
    assert (got, reasons) == (f'{{"n":1.50,"o":{{}},"s":"7","a":"{"x" * padding}"}}', ["value_converted"])


@pytest.mark.parametrize("body", ['{"n": "many"}', '{"n": 1, "o": null}', '{"n": 1, "o": [1]}', "{}"])
def test_a_value_with_none_is_a_violation(body):
    with pytest.raises(ToolResponseError, match="schema_violation"):
        deliver(WITH_SCHEMA, body)


def test_a_failed_calls_result_is_not_migrated():
    text = contract(RENAME)
    for state, want in (("completed", {"a": 1}), ("failed", {"b": 1})):
        assert (
            json.loads(translate(json.dumps({"state": state, "result": {"b": 1}}), contract=text).body)["result"]
            == want
        )


FORMAT_1 = 'format = 1\nversions."v2.2".changes = [{ %s }]'


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("result", [{"t": 3}, {"t": {"v": 3}}])
def test_format_1_is_found_by_its_shape_too(wrap, result):
    text = FORMAT_1 % 'rename = "result.t", to = "result.t.v"'
    body = json.dumps(result if wrap else {"state": "ok", "result": result})
    for version, want in (("v2.0", {"t": 3}), ("v2.1", {"t": 3}), ("v2.2", {"t": {"v": 3}})):
        assert json.loads(translate(body, "json", version, wrap=wrap, contract=text).body)["result"] == want


def test_format_1_that_the_shape_does_not_settle_is_read_as_before():
    got = translate('{"state": "ok", "result": {"t": 1}}', "json", "v2.2", contract=FORMAT_1 % SCALE)
    assert (json.loads(got.body)["result"], got.source_version) == ({"t": 10}, "v2.1")


TO_MS = 'rename = "result.secs", to = "result.ms"'
WRITTEN_TWICE = {
    "scaled after": ([TO_MS, 'scale = "result.ms", by = 1000'], '{"secs": 1.5, "ms": 1500}'),
    "scaled before": (['scale = "result.secs", by = 1000', TO_MS], '{"secs": 1.5, "ms": 1500}'),
    "listed": (['rename = "result.tag", to = "result.tags"', 'list = "result.tags"'], '{"tag": 1, "tags": [1, 2]}'),
    "nested and cast": (
        ['rename = "result.p", to = "result.a.v"', 'cast = "result.a.v", from = "number", to = "string"'],
        '{"p": 1, "a": {"v": "1"}}',
    ),
    "changed inside": ([RENAME, 'rename = "result.b.x", to = "result.b.y"'], '{"a": {"x": 1}, "b": {"y": 1}}'),
}


@pytest.mark.parametrize(("changes", "body"), WRITTEN_TWICE.values(), ids=WRITTEN_TWICE)
@pytest.mark.parametrize("writer", [None, 0, 1])
@pytest.mark.parametrize("reader", [1, 2])
def test_a_field_under_both_its_names_is_right_for_both_readers(changes, body, writer, reader):
    assert deliver(source_of(contract(changes), writer=writer), body, reader) == (body, [])


def test_only_the_objects_with_both_names_are_spared():
    source = source_of(contract(['rename = "result[].s", to = "result[].ms"', 'scale = "result[].ms", by = 1000']))
    assert deliver(source, '[{"ms":2000,"s":2},{"ms":3000}]') == ('[{"ms":2000,"s":2},{"s":3}]', [])


def test_an_old_name_that_another_field_has_taken_spares_nothing():
    source = source_of(contract([RENAME, 'rename = "result.c", to = "result.a"', 'scale = "result.b", by = 10']))
    assert deliver(source, '{"b":10,"a":7}') == ('{"a":1,"c":7}', [])
