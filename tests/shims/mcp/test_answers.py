"""What the client gets of a list and of a result."""

import json

import pytest

from tests.shims.mcp.in_process import answer_to, call_body, delivered, versions
from tests.shims.mcp.releases import NEW, NUMBER, OLD, STRING, VERSIONS, closed, tool

IMAGE = {"type": "image", "data": "e30=", "mimeType": "image/png"}


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))}


def result_of(value, *more):
    return {"content": [text(value), *more], "structuredContent": value}


def between(before, after, *changes, **ranks):
    """A contract for one tool `t`, with these output schemas. Returns it, and the newer list."""
    lists = {"old": [tool("t", before)], "new": [tool("t", after, new=STRING)]}
    return versions(
        f'{VERSIONS}\n[[version.tool]]\nname = "t"\nchanges = [{", ".join(changes)}]', lists, **ranks
    ), lists["new"]


def test_the_structured_result_and_its_text_come_back_together():
    came = result_of({"removed": 3}, text("Done."), IMAGE)
    came["content"][0]["text"] = '{\n  "removed": 3\n}'
    assert delivered("purge", came, NEW, under=versions()) == (result_of({"count": 3}, text("Done."), IMAGE), [])
    assert delivered("purge", result_of({"count": 3}), OLD, under=versions(reader=1)) == (result_of({"removed": 3}), [])


@pytest.mark.parametrize(
    "result",
    [
        result_of({"removed": 3}) | {"isError": True},
        result_of({"removed": 3}) | {"resultType": "input_required"},
        {"task": {"taskId": "1"}},
        {"content": [text("no JSON"), IMAGE, 5]},
        {"content": "odd"},
    ],
)
def test_what_is_not_the_tool_s_output_is_relayed(result):
    assert delivered("purge", result, NEW, under=versions()) == (result, [])


@pytest.mark.parametrize(
    "response",
    [
        b'{"id" : 1, "result": {"content": [{"type": "text", "text": "{ \\"a\\": 1.10 }"}]}}',
        b'{"id": 1, "error": {"code": -32602}}',
        b'{"id": 1, "result": {"structuredContent": NaN}}',
        b'{"id": 1, "result": {"content": [], "content": []}}',
    ],
)
def test_an_answer_that_needs_no_change_or_cannot_be_read_keeps_its_bytes_and_settles_the_call(response):
    answer = answer_to(call_body("wait", {}), response, NEW, under=versions())
    assert (answer.body, set(answer.answered), answer.faults) == (None, {b"1"}, [])


def test_a_server_s_own_request_with_the_same_id_settles_nothing():
    assert answer_to(call_body("wait", {}), b'{"id": 1, "method": "elicitation/create"}', NEW).answered == []


def test_fields_that_a_closed_schema_lacks_are_dropped_at_any_depth():
    row = {"anyOf": [{"$ref": "#/$defs/row"}, {"type": "null"}]}
    schema = closed(rows={"type": "array", "items": row}, free={"type": "object"}) | {
        "$defs": {"row": closed(a=NUMBER)}
    }
    under, replica = between(schema, {"type": "object"})
    came = {"rows": [{"a": 1, "b": 2}, None], "free": {"b": 2}, "took": 9}
    left = {"rows": [{"a": 1}, None], "free": {"b": 2}}
    result, faults = delivered("t", result_of(came), replica, under=under)
    assert (result["structuredContent"], json.loads(result["content"][0]["text"])) == (left, left)
    assert faults == ["field_dropped"] * 2


def test_a_result_that_fails_the_replica_s_own_schema_is_counted_and_relayed():
    wrong = result_of({"count": "many"})
    assert delivered("purge", wrong, OLD) == (wrong, ["schema_violation"])
    assert delivered("purge", wrong, OLD, under=versions()) == (wrong, ["schema_violation"])
    under, replica = between(closed(count=NUMBER), closed(count=NUMBER))
    assert delivered("t", wrong, replica, under=under) == (wrong, ["schema_violation"])


def withheld(delivery):
    """The reason that the client is given in place of a result."""
    result, faults = delivery
    said = result["content"][0]["text"]
    assert (result["isError"], "structuredContent" in result, "do not repeat" in said) == (True, False, True)
    assert faults == [said.partition(":")[0]]
    return faults[0]


@pytest.mark.parametrize(
    ("schema", "value", "reason"),
    [
        (None, {"id": "007"}, "schema_violation"),
        (closed(id=NUMBER), {}, "schema_violation"),
        (None, {"id": float("nan")}, "invalid_json"),
    ],
)
def test_a_result_that_cannot_be_migrated_is_an_error(schema, value, reason):
    under, replica = between(schema, None, '{ cast = "result.id", from = "number", to = "string" }')
    assert withheld(delivered("t", result_of(value), replica, under=under)) == reason


def test_a_result_s_shape_outweighs_the_list_and_is_no_fault():
    assert delivered("purge", result_of({"removed": 3}), OLD, under=versions()) == (result_of({"count": 3}), [])
    assert delivered("purge", result_of({"count": 3}), NEW, under=versions()) == (result_of({"count": 3}), [])
    result, faults = delivered("find", result_of({"hits": 4, "took": 9}), OLD, under=versions())
    assert (result["structuredContent"], faults) == ({"hits": 4}, ["field_dropped"])


def test_where_its_shape_tells_nothing_the_list_does_unless_another_version_shares_the_connection():
    under, new = between(None, None, '{ scale = "result.took", by = 1000 }')
    old, came = [tool("t")], result_of({"took": 2000})
    assert delivered("t", came, new, under=under) == (result_of({"took": 2}), [])
    assert delivered("t", came, old, under=under) == (came, [])
    assert withheld(delivered("t", came, old, new, under=under)) == "ambiguous_payload"


def test_a_result_with_both_names_is_read_as_the_list_says():
    under, came = between(None, None, '{ rename = "result.a", to = "result.b" }')[0], result_of({"a": 1, "b": 2})
    assert delivered("t", came, [tool("t")], under=under) == (came, [])


def test_a_field_that_is_gone_is_filled_in_from_the_call():
    under, replica = between(None, None, '{ remove = "result.query", same_as = "input.q" }')
    for q in ("a", "b"):
        assert delivered("t", result_of({}), replica, arguments={"q": q}, under=under) == (result_of({"query": q}), [])


@pytest.mark.parametrize(("value", "faults"), [({"count": 3}, ["value_converted"]), ({"count": "3"}, [])])
def test_json_text_that_passes_the_schema_becomes_the_missing_structured_content(value, faults):
    came = {"content": [text(value)]}
    assert delivered("purge", came, OLD) == (result_of(value) if faults else came, faults)


def test_a_text_only_result_is_migrated_and_gains_the_structured_one_that_the_reader_s_schema_demands():
    rename, came = '{ rename = "result.a", to = "result.b" }', {"content": [text({"b": 1})]}
    for schema, wanted in [(None, {"content": [text({"a": 1})]}), (closed(a=NUMBER), result_of({"a": 1}))]:
        under, replica = between(schema, None, rename)
        assert delivered("t", came, replica, under=under) == (wanted, [])


@pytest.mark.parametrize(
    ("change", "came", "wanted"),
    [
        ('{ scale = "result.result", by = 1000 }', [2500], [2.5]),
        ('{ rename = "result.result[].a", to = "result.result[].b" }', [{"b": 1}, {"b": 2}], [{"a": 1}, {"a": 2}]),
    ],
)
def test_the_blocks_that_python_servers_make_of_a_wrapped_result_follow_it(change, came, wanted):
    def wrapped(values):
        return {
            "content": list(map(text, values)),
            "structuredContent": {"result": values if values[1:] else values[0]},
        }

    under, replica = between(None, None, change)
    assert delivered("t", wrapped(came), replica, under=under) == (wrapped(wanted), [])


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("came", ['{"b":3}', '{"a":3}'])
def test_json_that_a_python_tool_returns_as_text_is_migrated_in_both_places(count, came):
    def wrapped(string):
        return {
            "content": [text(string)] * count,
            "structuredContent": {"result": [string] * 2 if count > 1 else string},
        }

    under, replica = between(closed(result={}), closed(result={}), '{ rename = "result.a", to = "result.b" }')
    assert delivered("t", wrapped(came), replica, under=under) == (wrapped('{"a":3}'), [])


def test_before_2026_a_structured_result_that_is_no_object_is_left_to_the_text():
    under, replica = between(None, None, '{ rename = "result", to = "result.items" }')
    assert delivered("t", result_of({"items": [1]}), replica, under=under) == ({"content": [text([1])]}, [])


@pytest.mark.parametrize("replicas", [[], [[tool("purge", later=STRING)]]])
@pytest.mark.parametrize(
    ("came", "faults"), [({"count": 3}, []), ({"removed": 3}, []), ({"removed": 3, "took": 1}, ["field_dropped"])]
)
def test_where_no_list_settles_the_version_the_result_does(replicas, came, faults):
    assert delivered("purge", result_of(came), *replicas, under=versions()) == (result_of({"count": 3}), faults)


def test_there_each_block_of_json_is_read_by_its_own_shape():
    came = {"content": [text({"note": 1}), text({"b": 2})]}
    under = between(None, None, '{ rename = "result.a", to = "result.b" }')[0]
    assert delivered("t", came, under=under) == ({"content": [text({"note": 1}), text({"a": 2})]}, [])


def test_a_result_that_could_be_of_either_version_is_read_as_the_writer_s():
    change, came = '{ scale = "result.took", by = 1000 }', result_of({"took": 2000})
    assert delivered("t", came, under=between(None, None, change, writer=1)[0]) == (result_of({"took": 2}), [])
    assert withheld(delivered("t", came, under=between(None, None, change)[0])) == "ambiguous_payload"


def test_only_the_payloads_of_listed_tools_are_offered_for_watching():
    response = json.dumps({"id": 1, "result": result_of({"removed": 3})}).encode()
    assert answer_to(call_body("purge", {}), response, NEW, under=versions()).payloads == [("purge", b'{"count":3}')]
    assert answer_to(call_body("made-up", {}), response, NEW).payloads == []


def shown(came, whole_list=None, under=None, **params):
    body = json.dumps({"id": 1, "method": "tools/list", "params": params}).encode()
    response = json.dumps({"id": 1, "result": came}).encode()
    answer = answer_to(body, response, under=under or versions(), whole_list=whole_list)
    return json.loads(answer.body or response)["result"]


def test_the_first_page_has_all_of_the_reader_s_tools_if_the_whole_list_is_known():
    first = {"tools": NEW[:2], "nextCursor": "", "ttlMs": 5}
    assert shown(first, NEW) == {"tools": OLD, "ttlMs": 5}
    assert (shown(first), shown({"tools": NEW[2:]}, cursor="")) == (first | {"tools": OLD[:2]}, {"tools": OLD[2:]})


def test_a_caller_is_shown_what_its_list_can_serve_and_what_no_snapshot_knows():
    assert shown({"tools": [tool("notes"), NEW[1]]}) == {"tools": [OLD[1], tool("notes")]}
    assert shown({"tools": OLD[1:2]}, under=versions(reader=1)) == {"tools": NEW[1:2]}


def test_each_hint_is_the_more_cautious():
    def hinting(**hints):
        return [tool("t") | {"annotations": {"title": "T"} | hints}]

    under = versions(VERSIONS, dict.fromkeys(("old", "new"), hinting(readOnlyHint=True, idempotentHint=True)))
    came = hinting(idempotentHint=True, openWorldHint=False)
    assert shown({"tools": came}, under=under) == {"tools": hinting(readOnlyHint=False, idempotentHint=True)}
