"""A form or a query with one name changed, against the standard library's reader."""

from urllib.parse import parse_qsl

from shims import ToolResponseError
from shims.http.forms import FORM
from tests.contracts import contract, reader_of, sent_body, source_of

SOURCE = source_of(contract('rename = "input.a", to = "input.b"'), writer=1)
CHOICES = {}


def check(data):
    if data.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[", b"<"):  # `curl -d` labels anything as a form
        return
    try:
        body = sent_body(SOURCE, reader_of(), data, FORM)
    except ToolResponseError as error:
        assert error.reason == "bad_request"
        return
    came = _pairs(data)
    if not {"a", "b"} <= {_head(name) for name, _ in came} and not any(
        name.startswith(("a[", "b[")) for name, _ in came
    ):
        assert sorted(_pairs(body)) == sorted(("b" if name == "a" else name, value) for name, value in came)
    if not any(_head(name) == "b" for name, _ in came):
        assert sorted(value for _, value in _pairs(body)) == sorted(value for _, value in came), "no value is lost"
    assert _others(_pairs(body)) == _others(came), "the other pairs keep their order"


def _head(name):
    return name.partition("[")[0]


def _pairs(data):
    return parse_qsl(data.decode("latin-1"), keep_blank_values=True, encoding="latin-1")  # so byte for byte


def _others(pairs):
    return [pair for pair in pairs if _head(pair[0]) not in ("a", "b")]


def seeds():
    return [(data, {}) for data in (b"a=1&c=%ff+x&a=%C3%A9&d", b"c=1&d=2&c=3&%61=%26&&=e", b"a=1&b=1&c[]=\xe9")]
