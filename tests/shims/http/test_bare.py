"""Ordinary output: with no envelope, or wrapped in one."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims import ToolResponseError, translate
from shims.http import bare, translation
from shims.http.documents import Payload, Reader, Source
from shims.http.envelope.building import builtin
from tests.contracts import contract, deliver, reader_of, route, source_of, versions
from tests.strategies import spelled

JSON, XML, LINES = "application/json", "text/xml", "application/x-ndjson"
PLAIN, RENAMING = source_of(), source_of(contract('rename = "result.a", to = "result.b"'))
XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


@pytest.mark.parametrize("source", [PLAIN, RENAMING], ids=["no contract", "a contract"])
@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b' {"a" : 1.0e0}\r\n', "application/problem+json"),
        ('{"a": "é"}'.encode("latin-1"), "application/json; charset=ISO-8859-1"),
        ('<?xml version="1.0" encoding="GBK"?><r xmlns="urn:a">杭州<i/></r>'.encode("gbk"), XML),
        ("<r>é</r>".encode("utf-16"), "application/rss+xml"),
        (b'<!DOCTYPE r PUBLIC "-//A//EN" "a.dtd"><r>&nbsp;&own;</r>', XML),
        (b"<r><x/><y/><x/></r>", XML),
        (b"<svg><g>", "image/svg+xml"),
        (b" \n", JSON),
        *((body, "") for body in (b"{main} started", b"[INFO] a", b"<b>a", b"\xff\x00", b"{}\n{}\n", b"1.10")),
    ],
)
def test_with_nothing_to_do_no_byte_changes(source, body, content_type):
    got = translation.translate(Payload(body, content_type), source, reader_of())
    assert (got.body, got.content_type, got.faults) == (body, content_type, ())


def test_protobuf_that_no_contract_describes_is_not_read():
    assert not bare.is_asked(Payload(b"", "application/x-protobuf"), RENAMING, reader_of())


@pytest.mark.parametrize(
    ("start", "end", "content_type"), [('{"KEY":', "}", JSON), ("<KEY>", "</KEY>", XML)], ids=["json", "xml"]
)
def test_a_body_past_a_limit_is_relayed_unless_it_may_have_to_change(start, end, content_type):
    deep = start * 300 + "1" + end * 300
    assert deliver(RENAMING, deep.replace("KEY", "x"), content_type=content_type) == (deep.replace("KEY", "x"), [])
    with pytest.raises(ToolResponseError, match="too_deep"):
        deliver(RENAMING, deep.replace("KEY", "b"), content_type=content_type)


@pytest.mark.parametrize(
    ("body", "content_type", "want", "reasons"),
    [
        ("\ufeff[1]", JSON, "[1]", "encoding"),
        ('[1] started\n[notice] x\n["a", 1.0]\ndone', JSON, '["a", 1.0]', "log_noise"),
        ("<b>Warning</b>: x\n{}\n", JSON, "{}", "log_noise"),
        ('\x1b[1m[\x1b[0m\n  \x1b[32m"a"\x1b[0m\n]', JSON, '[\n  "a"\n]', "log_noise"),
        ('\x1b[1m{\x1b[0m"a": 1}', "", '{"a": 1}', "log_noise"),
        ('Notice: x\n<?xml version="1.0"?><r xmlns="urn:a"/>\nbye', XML, '<?xml version="1.0"?><r xmlns="urn:a"/>', "log_noise"),
        ('<r xmlns="urn:a" q="?a=1&b=2"><!-- & -->&amp;&c;</r>', XML, '<r xmlns="urn:a" q="?a=1&amp;b=2"><!-- & -->&amp;&amp;c;</r>', "unescaped_xml"),
    ],
)  # fmt: skip
def test_a_body_is_repaired_in_its_own_format_only_where_a_format_is_set(body, content_type, want, reasons):
    with_a_format = source_of(format="xml" if content_type == XML else "json")
    assert deliver(with_a_format, body, content_type=content_type) == (want, reasons.split())
    assert deliver(PLAIN, body, content_type=content_type)[0] == body


@pytest.mark.parametrize(("body", "want"), [("[NaN]", "[NaN]"), ('{"b": -Infinity}', '{"a":-Infinity}')])
def test_nan_stays_nan_from_json_to_json(body, want):
    assert deliver(RENAMING, body) == (want, [])


@pytest.mark.parametrize(
    ("body", "content_type", "reason"),
    [
        ("starting", JSON, "invalid_json"),
        ('x\n[1, 2,\n{"a": 1}\n', JSON, "invalid_json"),
        ("x\n{}\n[]\n", JSON, "ambiguous_payload"),
        ("<!doctype html><p>\n{}\n", JSON, "unknown_format"),
        ("<html><body>502</body></html>", XML, "unknown_format"),
        ("x\n<a>\n<b>1</b>\n", XML, "invalid_xml"),
        ("<a/><a/>", XML, "invalid_xml"),
        ('{"a": 1}\n{"a":', LINES, "invalid_json: line 2"),
        ('{"a": [1', "", "invalid_json"),
    ],
)
def test_a_body_that_does_not_parse_cannot_be_wrapped_but_is_relayed_and_counted(body, content_type, reason):
    with pytest.raises(ToolResponseError, match=reason):
        deliver(source_of(framing="wrap"), body, output_format="json", content_type=content_type)
    text, reasons = deliver(RENAMING, body, content_type=content_type)
    assert (text, len(reasons)) == (body, 1)


def test_xml_is_read_in_the_encoding_that_it_declares_even_if_it_could_be_utf_8():
    body = '<?xml version="1.0" encoding="ISO-8859-1"?><r>Ã©</r>'.encode("latin-1")
    assert deliver(PLAIN, body, output_format="json", content_type=XML)[0] == '{"r":"Ã©"}'


def test_a_changed_body_says_that_it_is_utf_8():
    payload = Payload('{"b": "é"}'.encode("latin-1"), 'application/vnd.a+json; v=1; charset="latin-1"')
    got = translation.translate(payload, RENAMING, reader_of())
    assert (got.body.decode(), got.content_type) == ('{"a":"é"}', "application/vnd.a+json; v=1; charset=utf-8")


@pytest.mark.parametrize(
    ("body", "result"), [("1.10", '"1.10"'), ("{main} x", '"{main} x"'), ("[1.10]", "[1.10]"), ('"a"', '"\\"a\\""')]
)
def test_plain_text_is_wrapped_as_a_string_unless_it_is_an_object_or_array(body, result):
    assert dict(spelled(translate(body, content_type="text/plain", wrap=True).body))["result"] == spelled(result)


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ('<p lang="en">a &amp; <b x="1">b</b><!-- c --> d</p>', {"p": {"@lang": "en", "#text": 'a &amp; <b x="1">b</b> d'}}),
        ('<r xmlns="urn:a" xmlns:m="urn:m"><p>x <m:i>y</m:i></p></r>', {"r": {"p": "x <m:i>y</m:i>"}}),
        ('<r xmlns:m="urn:m"><m:t>1</m:t><m:t>2</m:t><t>3</t></r>', {"r": {"m:t": ["1", "2"], "t": "3"}}),
        ('<r><t>1</t><t xmlns="urn:m">2</t></r>', {"r": {"t": "1", "{urn:m}t": "2"}}),
        (f'<r {XSI} xsi:type="a" type="b" xml:lang="c" xsi:schemaLocation="d"/>', {"r": {"@xsi:type": "a", "@type": "b", "@lang": "c"}}),
        ('<!DOCTYPE r SYSTEM "r.dtd"><r>&eacute;&lt;&own;<![CDATA[&eacute;]]></r>', {"r": "é<&own;&eacute;"}),
    ],
)  # fmt: skip
def test_xml_is_read_without_loss(body, want):
    text, reasons = deliver(PLAIN, body, output_format="json", content_type=XML)
    assert (json.loads(text), reasons) == (want, [])


names = st.sampled_from(["a", "b", "é-1"])
leaves = st.none() | st.text("<>&\"' \t\r\na杭", min_size=1, max_size=4)


def _elements(values):
    children = st.dictionaries(names, values | st.lists(values, min_size=2, max_size=3), min_size=1, max_size=3)
    attributes = st.dictionaries(names.map("@{}".format), leaves.filter(bool), max_size=2)
    return st.builds(lambda own, inner: own | inner, attributes, children)


@settings(max_examples=60)
@given(st.recursive(leaves, _elements, max_leaves=8))
def test_writing_elements_is_the_reverse_of_reading_them(value):
    written, reasons = deliver(PLAIN, json.dumps({"root": value}), output_format="xml")
    assert (ElementTree.fromstring(written).tag, reasons) == ("root", [])
    assert json.loads(deliver(PLAIN, written, output_format="json", content_type=XML)[0]) == {"root": value}


@pytest.mark.parametrize(
    ("body", "want", "is_lossy"),
    [
        ("[1, [2]]", "<response><item>1</item><item><item>2</item></item></response>", False),
        ('{"a b": 1, "d": []}', "<response><a_x0020_b>1</a_x0020_b></response>", True),
        ('{"@=": 1, "><": 2}', '<response _x003D_="1"><_x003E__x003C_>2</_x003E__x003C_></response>', False),
    ],
)
def test_json_that_xml_cannot_hold_stays_text_and_is_counted(body, want, is_lossy):
    assert deliver(PLAIN, body, output_format="xml") == (want, ["field_dropped"] * is_lossy)


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda key: key[0] not in "@#"))
def test_any_key_comes_back_from_xml(key):
    written, _ = deliver(PLAIN, json.dumps({"r": {key: "1"}}), output_format="xml")
    assert json.loads(deliver(PLAIN, written, output_format="json", content_type=XML)[0]) == {"r": {key: "1"}}


def test_text_that_xml_cannot_hold_fails():
    with pytest.raises(ToolResponseError, match="value_lost"):
        deliver(PLAIN, '{"c": "\\u0001"}', output_format="xml")
    with pytest.raises(ToolResponseError, match="value_lost"):
        deliver(source_of(format="xml"), "<r>&#1;</r>", content_type=XML)


@pytest.mark.parametrize(
    ("change", "body", "want", "reasons"),
    [
        ('rename = "result.r.a", to = "result.r.b"', '<r xmlns="urn:a"><b>1</b></r>', '<r xmlns="urn:a"><a>1</a></r>', []),
        ('rename = "result.r.a", to = "result.r.b"', "<r><b>x <i>y</i></b></r>", "<r><a>x <i>y</i></a></r>", []),
        ('cast = "result.r.n", from = "string", to = "number"', "<r> <n>1</n> </r>", None, []),
        ('list = "result.r.n"', "<r> <n>1</n> </r>", None, []),
        ('cast = "result.r.t", from = "unix_seconds", to = "rfc3339"', "<r><t>1970-01-01T00:00:07Z</t></r>", "<r><t>7</t></r>", []),
        ('map = "result.r.n", values = [[1, "low"]]', "<r><n>low</n></r>", "<r><n>1</n></r>", []),
        ('rename = "result.r.e.c.v", to = "result.r.e.c"', '<r xmlns:p="urn:p"><p:e><c>1</c></p:e></r>', '<r xmlns:p="urn:p"><p:e><c><v>1</v></c></p:e></r>', []),
        ('remove = "result.r.n", default = 1', '<p:r xmlns:p="urn:p"><k/></p:r>', '<p:r xmlns:p="urn:p"><k/><n>1</n></p:r>', []),
        ('add = "result.r.n", default = 1', "<r><k/><n>1</n></r>", "<r><k/></r>", []),
    ],
)  # fmt: skip
def test_xml_is_migrated_without_types(change, body, want, reasons):
    assert deliver(source_of(contract(change)), body, content_type=XML) == (want or body, reasons)


def test_a_schema_makes_an_empty_container_a_list_and_changes_no_byte_of_xml():
    strings = {"type": "array", "items": {"type": "string"}}
    schema = {"required": ["gone"], "properties": {"tags": strings, "gone": strings, "n": {"type": "integer"}}}
    source = source_of(contract(head='xml_root = "r"') + 'result_schema = "s"', {"s": json.dumps(schema)})
    body = "<r><tags>\n</tags><n>07</n></r>"
    assert deliver(source, body, output_format="json", content_type=XML) == ('{"tags":[],"n":7,"gone":[]}', [])
    assert deliver(source, body, content_type=XML) == (body, [])


@pytest.mark.parametrize(
    ("result", "want"),
    [("3 < 4", None), ("<a x='1'>b</a>", None), ('{"a": [1, null]}', f'<a>1</a><a {XSI} xsi:nil="true"/>')],
)
def test_a_pod_that_reads_elements_gets_them(result, want):
    envelope = "<response><status>ok</status><result>{}</result></response>".format
    reader, body = Reader("xml", builtin()["v2.0"], reads_elements=True), envelope(result.replace("3 <", "3 &lt;"))
    got = translation.translate(Payload(body.encode()), Source(builtin()), reader)
    assert (got.body.decode(), got.faults) == (envelope(want) if want else body, ())


@pytest.mark.parametrize(
    ("change", "body", "want"),
    [
        ('map = "result.r.s", values = { lo = "low" }', '<s xml:lang="en">low</s>', '<s xml:lang="en">lo</s>'),
        ('map = "result.r.s", values = { lo = "low" }', "<s>\n low\n</s>", "<s>lo</s>"),
        ('scale = "result.r.s", by = 100', '<s c="EUR">150</s><s>200</s>', '<s c="EUR">1.5</s><s>2</s>'),
    ],
)
def test_an_elements_text_is_changed_whatever_stands_around_it(change, body, want):
    assert deliver(source_of(contract(change), writer=1), f"<r>{body}</r>", content_type=XML) == (f"<r>{want}</r>", [])


def test_an_element_with_attributes_is_not_split():
    source = source_of(contract('split = "result.r.s", on = ","'), writer=0)
    with pytest.raises(ToolResponseError, match=r"value_lost.*attributes"):
        deliver(source, '<r><s a="1">x,y</s></r>', 2, content_type=XML)


@pytest.mark.parametrize("guard", [")]}'\n", ")]}',\n"])
@pytest.mark.parametrize("body", ['{"a":1}', '{"b":1}'])
def test_a_guard_against_script_inclusion_stays_before_the_json(guard, body):
    assert deliver(RENAMING, guard + body) == (guard + '{"a":1}', [])


@pytest.mark.parametrize(
    ("written", "read"),
    [('{"x": 1, "b": 2, "x": {"y": 3}}', '{"x":1,"a":2,"x":{"y": 3}}'), ('{"x": 1, "a": 2, "x": 3}',) * 2],
    ids=["migrated", "untouched"],
)
def test_a_repeated_key_that_no_change_names_stays(written, read):
    assert deliver(RENAMING, written) == (read, [])


@pytest.mark.parametrize("word", ["-Infinity2", "NaN0", "-NaN", "1NaN"])
def test_a_word_that_only_holds_nan_does_not_parse(word):
    assert deliver(RENAMING, written := f'{{"b": {word}}}') == (written, ["invalid_json"])


PRICED = contract(['rename = "result.n", to = "result.name"', 'scale = "result.p", by = 100'])


@pytest.mark.parametrize(("shown", "hidden"), [('{"n":"a"}', '{"p":2}'), ('{"name":"a"}', '{"p":200}')])
@pytest.mark.parametrize("order", [1, -1])
def test_one_value_of_a_stream_tells_the_version_of_another(shown, hidden, order):
    written, want = ("\n".join(lines[::order]) for lines in ([shown, hidden], ['{"n":"a"}', '{"p":2}']))
    assert deliver(source_of(PRICED), written, content_type="application/x-ndjson") == (want, [])


def test_values_that_disagree_decide_for_no_other():
    with pytest.raises(ToolResponseError, match="ambiguous_payload"):
        deliver(source_of(PRICED), '{"n":"a"}\n{"p":2}\n{"name":"a"}', content_type="application/x-ndjson")


WRAPPED, MAPPED = 'rename = "result", to = "result.data"', 'map = "result.s", values = { on = "up" }'


@pytest.mark.parametrize(
    ("changes", "body"),
    [(WRAPPED, '{"id":1,"data":"a"}'), (['scale = "result.p", by = 100', MAPPED], '{"p":200,"s":"up"}')],
)
@pytest.mark.parametrize("reader", [1, 2])
def test_an_answer_that_may_contradict_writer_version_stays_as_it_is_and_is_counted(changes, body, reader):
    assert deliver(source_of(contract(changes), writer=0), body, reader) == (body, ["ambiguous_payload"])


@pytest.mark.parametrize(
    ("change", "body", "want"), [(WRAPPED, '{"data":{"id":1}}', '{"id":1}'), (MAPPED, '{"s":"up"}', '{"s":"on"}')]
)
def test_clear_evidence_outranks_writer_version(change, body, want):
    assert deliver(source_of(contract(change), writer=0), body) == (want, [])


@pytest.mark.parametrize(("written", "want"), [("5000", "5"), ("5000{&page}", "5{&page}"), ("{t}", "{t}")])
def test_a_link_in_the_body_has_its_values_changed_with_its_names(written, want):
    changes = 'rename = "query.n", to = "query.limit"', 'scale = "query.t", by = 1000'
    text = versions(
        "", 'links = ["result.next"]\n' + route("GET /v2/items", "GET /items", *changes), head="refusals = [405]"
    )
    delivered = deliver(source_of(text), f'{{"next":"/v2/items?limit=2&t={written}"}}', route=("GET", "/items"))
    assert delivered == (f'{{"next":"/items?n=2&t={want}"}}', [])


@pytest.mark.parametrize("head", ["", 'xml_root = "other"'])
def test_an_xml_answer_never_gets_a_new_root(head):
    source = source_of(contract('add = "result.z", default = 1', head=head), writer=0)
    assert deliver(source, "<ack><a>1</a></ack>", 2, content_type="text/xml") == (
        "<ack><a>1</a></ack>",
        ["field_dropped"],
    )


def test_a_null_that_becomes_an_attribute_is_left_out():
    source = source_of(contract('rename = "result.o.@id", to = "result.o.id"'), writer=1)
    nil = '<o><id xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"/><a/></o>'
    assert deliver(source, nil, content_type="text/xml") == ("<o><a/></o>", [])
