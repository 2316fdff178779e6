"""An exchange of which nothing is asked reaches both sides as it does directly.

Each random exchange is made twice over real sockets, without the sidecar and with it. `EXAMPLES=5000` tries more.
"""

import gzip
import http.client
import os
import re
import socket
import zlib
from dataclasses import dataclass
from urllib.parse import unquote

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.harness import Request, Sidecar, Upstream
from tests.strategies import json_texts

CONTRACT = """
format = 3
refusals = [404, 405]

[[version]]
name = "1"
strict = true

[[version]]
name = "2"
strict = true

[[version.route]]
match = "/named/new/{id}"
was = "/named/old/{id}"
changes = [
  { rename = "input.a", to = "input.b" },
  { rename = "query.a", to = "query.b" },
  { rename = "header.X-A", to = "header.X-B" },
  { rename = "result.a", to = "result.b" },
  { rename = "error.a", to = "error.b" },
  { status = 200, to = 201 },
]
"""
# What the sidecar says of itself, and what belongs to one connection. No exchange here has one of its own.
NOT_COMPARED = ("host", "connection", "transfer-encoding", "x-request-id", "x-qwen-")


def one_of(words):
    return st.sampled_from(words.split())


def joined(pieces, most):
    return st.lists(pieces, max_size=most).map("".join)


_in_a_path = one_of("a B 1 . .. - ~ * ; = , : @ ! $ & ' ( + %2F %2f %20 %41 %25 %C3%A9 %ff %00 %zz % { | [ ] ^")
# A segment of dots alone is refused, since it could lead out of the tool's URL. Some servers decode a path first.
_segments = joined(_in_a_path, 3).filter(lambda segment: not re.search(r"(^|/)\.\.?($|[/;])", unquote(segment)))
_queries = joined(one_of("a a=1 a=2 b= & && = ? / + %20 %26 %ff %zz ; [] {} %C3%A9"), 5)
targets = st.builds(
    lambda segments, query: "/" + "/".join(segments) + query,
    st.lists(_segments, max_size=3),
    st.just("") | _queries.filter(bool).map("?".__add__),  # a bare ? is dropped: see docs/limits.md
)

_values = joined(st.sampled_from(["a", "B", "1", ", ", " ", "\t", '"', "=", ";", "\xe9", "\xc3\xa9", "\xff", "%"]), 4)
_others = st.tuples(one_of("X-A x-a X-B X_a Cache-Control Via Pragma Warning"), _values.map(str.strip))
_media_types = st.sampled_from(
    [
        *("application/json", "application/problem+json", "APPLICATION/JSON; charset=latin-1", "application/x-ndjson"),
        *("application/xml", "text/xml; charset=utf-16", "image/svg+xml", "text/html", "text/plain", "nonsense"),
        *("text/event-stream", "application/x-protobuf", "application/octet-stream", "application/json-patch+json"),
        *("application/x-www-form-urlencoded", "multipart/form-data; boundary=b", "application/json; charset=none"),
    ]
)
_documents = json_texts.map(str.encode) | st.sampled_from(
    [
        *(b'{"a": 1, "b": NaN}', b'{"a": 1, "a": 2}', b'{"b": 1}\n{"b": 2}\n', b"{'a': 1}", b'log\n{"b": 1}', b"OK"),
        *(b'{"status": "ok", "result": {"b": 1}}', b'\xef\xbb\xbf{"b": 1}', '{"b": "é"}'.encode("utf-16"), b"[" * 300),
        *(b'<r xmlns="urn:a"><!-- c --><b>1 & 2</b></r>', b'<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>', b"a=1&a=2"),
        *(b'data: {"b": 1}\n\n', b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n'),
    ]
)
_contents = st.one_of(
    _documents,
    st.builds(lambda document, end: document[:end], _documents, st.integers(0, 20)),
    st.binary(max_size=20),
    # On each side of the sizes at which the sidecar treats a body in another way.
    st.sampled_from([5_000, 6_000, 30_000, 400_000]).map(lambda count: b"[%b1]" % (b"1, " * count)),
)
ENCODINGS = [
    *[(None, bytes)] * 3,
    ("gzip", lambda content: gzip.compress(content, mtime=0)),
    ("gzip", lambda content: gzip.compress(content, mtime=0)[:-5]),
    ("gzip", bytes),
    ("deflate", zlib.compress),
    ("br", bytes),
    ("identity", bytes),
]
REQUEST_HEADERS = [
    *(("Accept-Encoding", "br, zstd;q=0.5"), ("Accept-Encoding", "gzip"), ("Range", "bytes=2-"), ("If-Match", '"a"')),
    *(("If-None-Match", 'W/"a"'), ("Cookie", "a=1"), ("Cookie", "b=2"), ("Authorization", "Bearer a")),
    *(("Accept", "*/*"), ("X-Forwarded-For", "192.0.2.1"), ("User-Agent", "a/1"), ("Content-MD5", "AA==")),
]
# These ask for a format, but only of a tool that has a contract.
ACCEPTS = [("Accept", "application/xml"), ("Accept", "application/json"), ("Accept", "nonsense;q=x")]
ANSWER_HEADERS = [
    *(("ETag", '"a"'), ("Digest", "md5=AA=="), ("Accept-Ranges", "bytes"), ("Content-Range", "bytes 2-9/10")),
    *(("Set-Cookie", "a=1; HttpOnly"), ("Set-Cookie", "b=2"), ("Retry-After", "1"), ("Vary", "Cookie"), ("Vary", "*")),
    *(("Location", "https://example.com/a%2Fb?a=1"), ("Link", '<https://example.com/?a=1>; rel="next"')),
    *(("Date", "Thu, 01 Jan 2026 00:00:00 GMT"), ("Server", "a/1"), ("WWW-Authenticate", 'Basic realm="a"')),
]


@dataclass
class Message:
    headers: list
    body: bytes
    framing: str  # "length", "chunks", or "none"
    piece: int

    def written(self, first_line, *, has_body=True):
        """In the pieces that it is sent in."""
        framing = {"length": [("Content-Length", len(self.body))], "chunks": [("Transfer-Encoding", "chunked")]}
        lines = [first_line, *(f"{name}: {value}" for name, value in self.headers + framing.get(self.framing, []))]
        size = max(self.piece, len(self.body) // 8)
        pieces = [self.body[at : at + size] for at in range(0, len(self.body), size)]
        if self.framing == "chunks":
            pieces = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""]]
        return ["\r\n".join([*lines, "", ""]).encode("latin-1"), *pieces * has_body]


@st.composite
def messages(draw, known_headers):
    headers = draw(st.lists(st.sampled_from(known_headers), max_size=4, unique=True)) + draw(
        st.lists(_others, max_size=4)
    )
    encoding, encode = draw(st.sampled_from(ENCODINGS))
    described = [("Content-Type", draw(_media_types | st.none())), ("Content-Encoding", encoding)]
    headers = draw(st.permutations(headers + [header for header in described if header[1]]))
    return Message(headers, encode(draw(_contents)), draw(one_of("length chunks none")), draw(st.integers(1, 99)))


class AnyMethod(Request):
    do_PROPFIND = do_TRACE = do_PURGE = do_REPORT = Request.serve


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    (contract := tmp_path_factory.mktemp("relay") / "contract.toml").write_text(CONTRACT)
    with Upstream() as tool:
        tool.RequestHandlerClass = AnyMethod
        urls = {f"QWEN_TOOL_{name}_URL": f"{tool.url}/base" for name in ("PLAIN", "VERSIONED")}
        with Sidecar(**urls, QWEN_TOOL_VERSIONED_CONTRACTS_FILE=contract) as sidecar:
            yield tool, sidecar


def compared(headers, sent):
    """A proxy may add a length, and must add a date (RFC 9110 section 6.6.1). The sidecar also adds to `Vary`."""
    may_be_added = {"date": "Date" not in dict(sent.headers), "content-length": sent.framing != "length"}
    pairs = [(name.lower(), value) for name, value in headers.items()]
    pairs = [pair for pair in pairs if not pair[0].startswith(NOT_COMPARED) and not may_be_added.get(pair[0])]
    varies = [each for name, value in pairs if name == "vary" for each in value.split(", ")]
    own = [each for each in varies if each != "Accept" and not each.startswith("X-Qwen-")]
    return [pair for pair in pairs if pair[0] != "vary"], own


def exchange(tool, port, method, target, request, answer):
    """What the tool saw, and what the caller saw."""
    tool.requests.clear()
    with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in request.written(f"{method} {target} HTTP/1.1\r\nHost: tool", has_body=request.framing != "none"):
            connection.sendall(piece)
        with http.client.HTTPResponse(connection, method=method) as response:
            response.begin()
            seen = response.status, response.reason, compared(response.headers, answer), response.read()
    return [(each.requestline, compared(each.headers, request), each.body) for each in tool.requests], seen


@pytest.mark.parametrize("name", ["plain", "versioned"])
@settings(max_examples=int(os.environ.get("EXAMPLES", 100)), phases=[Phase.generate])  # shrinking takes minutes
@given(
    method=one_of("GET POST PUT PATCH DELETE HEAD OPTIONS PROPFIND TRACE PURGE REPORT"),
    target=targets,
    status=st.sampled_from([200, 200, 201, 204, 206, 299, 301, 304, 400, 404, 405, 429, 500, 502, 503, 599]),
    reason=st.sampled_from(["OK", "", "Not so good", "D\xe9j\xe0 vu"]),
    answer=messages(ANSWER_HEADERS),
    data=st.data(),
)
def test_both_sides_see_what_they_see_directly(pod, name, method, target, status, reason, answer, data):
    tool, sidecar = pod
    request = data.draw(messages(REQUEST_HEADERS + ACCEPTS * (name == "plain")))
    if status in (204, 304):  # they have no body, and a length that they state is dropped: see docs/limits.md
        answer.framing = "none"

    def reply(handler):
        has_body = method != "HEAD" and status not in (204, 304)
        for piece in answer.written(f"HTTP/1.1 {status} {reason}", has_body=has_body):
            handler.wfile.write(piece)
        handler.close_connection = has_body and answer.framing == "none"

    tool.script = reply
    directly = exchange(tool, tool.port, method, f"/base{target}", request, answer)
    relayed = exchange(tool, int(sidecar.address.rpartition(":")[2]), method, f"/tools/{name}{target}", request, answer)
    assert relayed == directly


def test_the_contract_is_in_force_on_its_own_route(pod):
    tool, sidecar = pod
    tool.answer(b'{"b": 1}', status=201)
    answer = sidecar.get("/tools/versioned/named/old/1")
    assert (answer.status, answer.json) == (200, {"a": 1})
