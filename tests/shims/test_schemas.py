import json

import pytest

from shims.schemas import ANY_TYPE, Schema, SchemaError


def compiled(schema):
    return Schema(json.dumps(schema).encode())


def test_a_violation_says_where_without_the_value():
    schema = compiled({"properties": {"rows": {"items": {"type": "integer"}}}})
    assert schema.violation(b'{"rows": [1, 1e400, 98765432109876543210], "name": "\\udce9"}') is None
    assert schema.violation(b'{"rows": [1, "s3cret"]}') == 'at /rows/1: the value is not of type "integer"'


def test_shapes_follow_references_and_unions():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/n"}, "size": {"enum": [1, None]}}}
    shape = compiled({"$defs": {"n": node}, "items": {"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}}).shape
    assert shape.item(3).types == {"object", "null"}
    assert shape.item(0).properties == ["next", "size"]
    assert shape.item(0).member("next").member("size").types == {"integer", "null"}
    assert shape.item(0).member("other").types == ANY_TYPE


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}


@pytest.mark.parametrize(
    "schema",
    [{"type": "text"}, [], {"allOf": [{"$ref": "#"}]}, {"pattern": "(?=a)"}, {"$defs": DOUBLING, "$ref": "#/$defs/d0"}],
)
def test_unusable_schemas_are_refused(schema):
    with pytest.raises(SchemaError):
        compiled(schema)


def test_a_remote_reference_is_never_fetched(upstream):
    with pytest.raises(SchemaError):
        compiled({"$ref": f"{upstream.url}/schema.json"})
    assert upstream.requests == []


def test_a_pattern_that_would_backtrack_is_matched_in_one_pass():
    assert compiled({"pattern": "^(a+)+$"}).violation(b'"%b!"' % (b"a" * 5000))
