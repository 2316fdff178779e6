"""Requests under a contract."""

import pytest

from shims import ToolResponseError
from shims.http import requests
from shims.http.forms import FORM
from shims.http.requests import Request
from tests.contracts import contract, forms_of, reader_of, source_of

CHANGES = [
    'rename = "input.q", to = "input.text"',
    'remove = "input.dry", default = false',
    'rename = "query.n", to = "query.limit"',
    'scale = "query.wait", by = 1000',
]
UP = source_of(contract(CHANGES), writer=1)


def sent(source, body=b"", content_type="", query="", version=1):
    given = Request("POST", "", query, None, body, content_type)
    sending = requests.plan(given, source, reader_of(version), None)
    [(request, _)] = sending.forms
    assert (request.content_type, sending.faults) == (content_type, ())
    return body if request.body is None else request.body, request.query


@pytest.mark.parametrize(
    ("body", "content_type", "want"),
    [
        (b'{"q": 1.10, "dry": false}', "application/vnd.a+json", b'{"text":1.10}'),
        (b'{"q": 1}', FORM, b'{"text":1}'),  # as curl -d sends it
        (b'{"q": 1}', "text/plain", b'{"text":1}'),
        (b"x=%7e&q=caf%E9+1&dry=false&flag", FORM, b"x=%7e&text=caf%E9%201&flag"),
        (b"<q>1</q>", "text/plain", b"<text>1</text>"),  # as fetch sends a string
        (b"q=1&x=2", "text/plain", None),
        (b"q=1&x=2", "application/octet-stream", None),
        (b"q=1", "", b"text=1"),
        (b"q=1\nx=2\n", "text/plain", None),
        (b"<q>not XML", "text/plain", None),
        (b'{"x": 1, "x": 2}', "application/json", None),
        (b'{"x":1,"q":{"a":"\\":","a":2},"x":2}', "application/json", b'{"x":1,"text":{"a":"\\":","a":2},"x":2}'),
        (b'{ "other" : 1 }', "application/json", None),
        (b"[INFO] q", "text/plain", None),
        (b'<q xmlns="urn:a" k="1"><!-- c --></q>', "text/xml", b'<text xmlns="urn:a" k="1"><!-- c --></text>'),
        (b'{"q": NaN}', "application/json", b'{"text":NaN}'),
        (b'{"q": 1}\n{"x": 2}\n', "application/x-ndjson", b'{"text":1}\n{"x":2}\n'),
        (b"\xff\xd8", "", None),
    ],
)
def test_a_body_goes_to_the_writers_version_in_its_own_form(body, content_type, want):
    assert sent(UP, body, content_type)[0] == (want or body)


@pytest.mark.parametrize(
    ("query", "want"),
    [
        ("a=%2b&n=5&n=6&wait=1.5", "a=%2b&limit=5&limit=6&wait=1500"),
        ("wait=1&wait=2", "wait=1000&wait=2000"),
        ("b&&a=1;x", None),
        ("", None),
    ],
)
def test_a_query_keeps_the_bytes_of_what_does_not_change(query, want):
    assert sent(UP, query=query)[1] == (want or query)


@pytest.mark.parametrize(
    "request_", [{"body": b'{"dry": true}'}, {"body": b'{"q": 1, "q": 2}'}, {"body": b"dry=1", "content_type": FORM}, {"body": b"[]", "content_type": "application/json-patch+json"}, {"body": b"q: 1", "content_type": "application/yaml"}, {"query": "n=1&limit=2"}, {"query": "wait=soon"}],
)  # fmt: skip
def test_a_request_that_would_lose_a_value_is_refused(request_):
    with pytest.raises(ToolResponseError, match="bad_request"):
        sent(UP, **request_)


@pytest.mark.parametrize("writer", [None, 0, 2])
@pytest.mark.parametrize(("version", "name"), [(1, "a"), (2, "b"), (3, "c")])
def test_kept_names_are_all_sent_whatever_the_versions(writer, version, name):
    steps = (f'rename = "query.{old}", to = "query.{new}", keep = true' for old, new in ("ab", "bc"))
    query = sent(source_of(contract(*steps), writer=writer), query=f"{name}=1", version=version)[1]
    assert sorted(query.split("&")) == ["a=1", "b=1", "c=1"]


NESTING = contract([f'rename = "input.{name}", to = "input.user.{name}"' for name in ("name", "mail")])


@pytest.mark.parametrize(
    ("call", "want"),
    [
        ('PATCH / {"user":null}', 'PATCH / {"user":null,"mail":null,"name":null}'),
        ('PATCH / {"user":{"name":null}}', 'PATCH / {"name":null}'),
        ('PUT / {"user":null}', 'PUT / {"user":null}'),
    ],
)
def test_a_patch_that_clears_an_object_clears_what_has_moved_out_of_it(call, want):
    assert forms_of(source_of(NESTING, writer=0), call, version=2) == [want]


def test_a_patch_cannot_move_a_value_into_an_object_that_it_clears():
    with pytest.raises(ToolResponseError, match="the same PATCH clears"):
        forms_of(source_of(NESTING, writer=1), 'PATCH / {"user":null,"name":"a"}')


INTO_THE_BODY = source_of(contract(['rename = "query.tag", to = "input.tags"', 'list = "input.tags"']), writer=1)


@pytest.mark.parametrize(
    ("call", "want"),
    [
        ("POST /?tag=x", 'POST / {"tags":["x"]}'),
        ("POST /?tag=x&tag=y", 'POST / {"tags":["x","y"]}'),
        ("POST /?tag[]=x&tag[]=y", 'POST / {"tags":["x","y"]}'),
        ("POST /", "POST / {}"),
        ("GET /", "GET /"),
    ],
)
def test_a_parameter_moves_into_the_body_however_often_it_is_given(call, want):
    assert forms_of(INTO_THE_BODY, call) == [want]


def test_no_body_is_made_for_an_upload_or_a_get():
    source = source_of(contract(['rename = "query.a", to = "input.a"', 'add = "input.b", default = 1']), writer=1)
    assert sent(source, None, "image/png") == (None, "")
    assert forms_of(source, "GET /") == ["GET /"]
    assert forms_of(source, "POST /") == ['POST / {"b":1}']


def test_a_request_that_already_has_the_new_name_is_not_scaled_again():
    changes = ['rename = "input.rows[].price", to = "input.rows[].cents"', 'scale = "input.rows[].cents", by = 100']
    source = source_of(contract(changes), writer=1)
    assert forms_of(source, 'POST / {"rows": [{"cents": 5}]}') == ['POST / {"rows": [{"cents": 5}]}']
    assert forms_of(source, 'POST / {"rows":[{"cents":5},{"price":5}]}') == [
        'POST / {"rows":[{"cents":5},{"cents":500}]}'
    ]


INDEXED, LISTED = 'index = "input.env", by = "name"', 'list = "input.env"'
MERGE = "application/merge-patch+json"


@pytest.mark.parametrize(
    ("change", "version", "env"),
    [(INDEXED, 1, b"[]"), (INDEXED, 2, b'{"a":{}}'), (LISTED, 1, b"{}"), (LISTED, 2, b"[{}]")],
)
def test_a_merge_patch_cannot_go_between_a_list_and_an_object(change, version, env):
    with pytest.raises(ToolResponseError, match="replaces a list but merges an object"):
        sent(source_of(contract(change), writer=2 - version), b'{"env":%b}' % env, MERGE, version=version)


@pytest.mark.parametrize(
    ("change", "body", "want"),
    [
        (INDEXED, b'{"env":null}', b'{"env":null}'),
        (INDEXED.replace("env", "rows[].env"), b'{"rows":[{"env":[]}]}', b'{"rows":[{"env":{}}]}'),
        (LISTED, b'{"env":1}', b'{"env":[1]}'),
    ],
)
def test_a_merge_patch_is_migrated_where_it_replaces_in_both_versions(change, body, want):
    assert sent(source_of(contract(change), writer=1), body, MERGE)[0] == want


@pytest.mark.parametrize(
    ("change", "version", "call", "why"),
    [
        ('rename = "input.f", to = "query.f"', 1, 'PATCH / {"f":null}', "only a body can say"),
        ('rename = "input.rows[].cur", to = "input.cur"', 1, 'POST / {"rows":[{"cur":"EUR"},{}]}', "differs between"),
    ],
)
def test_a_request_whose_meaning_would_change_is_refused(change, version, call, why):
    with pytest.raises(ToolResponseError, match=f"bad_request.*{why}"):
        forms_of(source_of(contract(change), writer=2 - version), call, version)


@pytest.mark.parametrize(
    ("change", "call", "want"),
    [
        (INDEXED, 'PATCH / {"env":[{"name":"a"}]}', 'PATCH / {"env":{"a":{}}}'),
        ('split = "query.ids", on = ","', "GET /?ids=&a=1", "GET /?ids=&a=1"),
        ('scale = "query.p", by = 100', "GET /?p=.5&p=01&p=%2B2", "GET /?p=50&p=100&p=200"),
    ],
)
def test_a_request_whose_meaning_is_kept_is_sent(change, call, want):
    assert forms_of(source_of(contract(change), writer=1), call) == [want]


@pytest.mark.parametrize("head", ["", 'xml_root = "other"'])
def test_an_xml_request_never_gets_a_new_root(head):
    with pytest.raises(ToolResponseError, match=r"bad_request.*xml_root"):
        sent(source_of(contract('add = "input.mode", default = "m"', head=head), writer=1), b"<r/>", "text/xml")


def form_data(**fields):
    head = '--b\r\nContent-Disposition: form-data; name="{}"\r\n{}\r\n{}\r\n'
    label = "Content-Type: application/json\r\n"
    return "".join(
        [*(head.format(name, label * (text[0] in "{["), text) for name, text in fields.items()), "--b--\r\n"]
    )


@pytest.mark.parametrize(
    ("change", "want"),
    [
        ('rename = "input.addr.zip", to = "input.addr.code"', {"addr": '{"code":"1","n":2}', "a": "x"}),
        ('scale = "input.addr.n", by = 10', {"addr": '{"zip":"1","n":20}', "a": "x"}),
        ('rename = "input.addr.zip", to = "input.zip"', {"addr": '{"n":2}', "a": "x", "zip": "1"}),
        ('rename = "input.a", to = "input.addr.a"', {"addr": '{"zip":"1","n":2,"a":"x"}'}),
        (
            ['rename = "input.addr.n", to = "input.addr.m"', 'rename = "input.addr", to = "input.to"'],
            {"to": '{"zip":"1","m":2}', "a": "x"},
        ),
    ],
)
def test_a_multipart_field_that_holds_json_is_migrated(change, want):
    body = form_data(addr='{"zip": "1", "n": 2}', a="x").encode()
    written, _ = sent(source_of(contract(change), writer=1), body, "multipart/form-data; boundary=b")
    assert written.decode() == form_data(**want)


def test_a_repeated_multipart_field_of_json_is_a_list():
    body, want = (
        form_data(items=f'{{"{key}":1}}').removesuffix("--b--\r\n") + form_data(items=f'{{"{key}":2}}') for key in "qn"
    )
    source = source_of(contract('rename = "input.items[].q", to = "input.items[].n"'), writer=1)
    assert sent(source, body.encode(), "multipart/form-data; boundary=b")[0].decode() == want
