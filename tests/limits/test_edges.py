"""Input just inside each limit of docs/limits.md is served, and input just past it gets what the table says."""

# A case is one row, and is JSON, whose braces an f-string would double.
# ruff: noqa: E501, UP031

import itertools
import json
import socket

import pytest

from tests.contracts import route, versions
from tests.harness import Sidecar, Upstream, eventually, run_command
from tests.limits.bulk import MIB
from tests.shims.apis.replies import chat
from tests.shims.apis.replies.markup import gemma, llama_4, minimax_m3

JSON, XML, KIB = "application/json", "application/xml", 1 << 10
SCHEMA = '{"items": {"type": "string"}}'
CONTRACT = versions(
    "",
    route("/rows", None, 'rename = "result[].old", to = "result[].new"')
    + route("/object", None, 'rename = "result.old", to = "result.new"')
    + route("/scaled", None, 'scale = "result", by = 10')
    + route("/upload", None, 'rename = "input.old", to = "input.longer_by_eight"')
    + route("/checked")
    + 'result_schema = "schema.json"\n'
    + route("GET /list", None, 'rename = "result", to = "result.items"')
    + 'pages = { items = "result.items", total = "result.total", send = "query.at" }',
)
MOVED = versions("", route("/new", "/old"), head='refusals = [{ status = 404, body = "no route" }]')


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edges")
    for name, text in {"c.toml": CONTRACT, "moved.toml": MOVED, "schema.json": SCHEMA}.items():
        (folder / name).write_text(text)
    with Upstream() as tool:
        own = {
            f"{name}_URL": tool.url
            for name in ("PLAIN", "ENVELOPED", "ESCAPED", "XML", "VERSIONED", "MOVED", "RETRIED")
        } | {
            "ENVELOPED_ENVELOPE": "expect",
            "ESCAPED_ENVELOPE": "expect",
            "ESCAPED_READER_FORMAT": "xml",
            "XML_READER_FORMAT": "xml",
            "VERSIONED_CONTRACTS_FILE": folder / "c.toml",
            "VERSIONED_WRITER_VERSION": "2",
            "MOVED_CONTRACTS_FILE": folder / "moved.toml",
            "RETRIED_IDEMPOTENT": "true",
            "SCRIPT_COMMAND": "true {input.a}",
            "SCRIPT_ENVELOPE": "wrap",
        }
        with Sidecar(QWEN_MODEL_URL=tool.url, **{f"QWEN_TOOL_{name}": own[name] for name in own}) as sidecar:
            yield tool, sidecar


@pytest.fixture
def pod(running):
    running[0].requests.clear()
    return running


def outcome(answer):
    return "served" if answer.status == 200 else answer.headers["X-Qwen-Faults"]


def listed(item, count):
    return f"[{','.join([item] * count)}]"


def numbered(unit, count):
    return "".join(unit % number for number in range(count))


def envelope(result="1", status="ok"):
    return f'{{"status":"{status}","result":{result}}}'


def quoted(text, times):
    return quoted(json.dumps(text), times - 1) if times else text


# The tool and the path, the answer for a size, a size that is served, one that is not, and the reason.
ANSWERS = {
    "body": ("enveloped", lambda n: envelope().ljust(n), 32 * MIB, 32 * MIB + 1, "too_large"),
    "nesting": ("versioned/object", lambda n: '{"new":' * n + "1" + "}" * n, 200, 202, "too_deep"),
    "members": ("versioned/object", lambda n: "{%s\"new\":0}" % numbered('"%06x":0,', n - 1), 250_000, 250_002, "too_large"),
    "opened-values": ("versioned/rows", lambda n: listed("{%s\"new\":0}" % numbered('"%x":0,', 96), n // 100), 3_990_000, 4_010_000, "too_large"),
    "xml-marks": ("enveloped", lambda n: f"<response><status>ok</status><result>{'<a/>' * n}</result></response>", 249_990, 250_001, "too_large"),
    "xml-attributes": ("enveloped", lambda n: "<response><status>ok</status><result><a %s/></result></response>" % numbered('k%d="" ', n), 1000, 1001, "too_large"),
    "bytes-as-xml": ("xml", lambda n: '{"a":"%s"}' % ("a" * (n - 8)), 8 * MIB, 8 * MIB + 1, "too_large"),
    "values-as-xml": ("xml", lambda n: listed("0", n), 249_990, 250_010, "too_large"),
    "xml-name": ("xml", lambda n: json.dumps({"a" * n: 1}), 1000, 1001, "value_lost"),
    "escapes": ("escaped", lambda n: envelope('"%s"' % ("<" * (n // 5))), 32 * MIB, 32 * MIB + 5, "too_large"),
    "status": ("enveloped", lambda n: envelope(status="a" * (n - 2)), 64 * KIB, 64 * KIB + 3, "too_large"),
    "checked": ("versioned/checked", lambda n: '["%s"]' % ("a" * (n - 4)), 8 * MIB, 8 * MIB + 1, "too_large"),
    "digits": ("versioned/scaled", lambda n: "1" * n, 399, 401, "schema_violation"),
    "python": ("enveloped", lambda n: repr({"status": "ok", "result": "a" * n}), MIB - 99, MIB, "too_large"),
    "strings-around": ("enveloped", lambda n: quoted(envelope(), n), 3, 4, "missing_field"),
    "among-log-lines": ("enveloped", lambda n: "a\n" + '{"a":1}\n' * n + envelope(), 199_990, 200_001, "too_large"),
}  # fmt: skip


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer(pod, name):
    (tool, sidecar), (path, body, inside, past, reason) = pod, ANSWERS[name]
    for size, expected in [(inside, "served"), (past, reason)]:
        tool.answer((text := body(size)).encode(), content_type=XML if text.startswith("<") else JSON)
        assert outcome(sidecar.post(f"/tools/{path}")) == expected


def part(name, content="", *, is_file=False):
    return f'--b\r\nContent-Disposition: form-data; name="{name}"{"; filename=a" * is_file}\r\n\r\n{content}\r\n'


def upload(parts):
    return "versioned/upload", "multipart/form-data; boundary=b", parts + "--b--\r\n"


LARGE_FILE = part("f", "a" * 2 * MIB, is_file=True)
REQUESTS = {
    "parts": (lambda n: upload(part("old") * n), 10_000, 10_001, "bad_request"),
    "files": (lambda n: upload(LARGE_FILE + numbered(part("f%d", is_file=True), n - 1)), 100, 101, "request_too_large"),
    "text-fields": (lambda n: upload(part("old", "a" * n) + LARGE_FILE), MIB - KIB, MIB, "request_too_large"),
    "growth": (lambda n: upload(LARGE_FILE + part("old") * (n // 12)), 15 * KIB, 17 * KIB, "bad_request"),
    "lines": (lambda n: ("versioned/upload", "application/x-ndjson", '{"old":1}\n' * n), 250_000, 250_001, "bad_request"),
    "argument": (lambda n: ("script", JSON, json.dumps({"a": "a" * n})), 128 * KIB - 1, 128 * KIB, "request_too_large"),
    "arguments": (lambda n: ("script", JSON, '{"a": 1}'.ljust(n)), 256 * KIB, 256 * KIB + 1, "request_too_large"),
}  # fmt: skip


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request(pod, name):
    (tool, sidecar), (request, inside, past, reason) = pod, REQUESTS[name]
    tool.answer(b"{}")
    for size, expected in [(inside, "served"), (past, reason)]:
        path, content_type, body = request(size)
        assert outcome(sidecar.post(f"/tools/{path}", body.encode(), {"Content-Type": content_type})) == expected


def nested(depth, value):
    return {"a": nested(depth - 1, value)} if depth else value


def nested_schema(depth):
    return {"properties": {"a": nested_schema(depth - 1)}} if depth else {"type": "integer"}


def patterns(count, letters):
    return {"properties": {f"k{k}": {"pattern": f"\\pL{{{letters}}}|{k}"} for k in range(count)}}


def markup_of(writer, arguments):
    return {"content": writer([["f", arguments]]), "finish": "stop"}


def call_of(arguments, count=1):
    return {"calls": [["f", arguments]] * count, "finish": "tool_calls"}


# The schema and the reply for a size, a size that is inside the limit, one that is past it, and the reason.
ANY, NUMBERS = {"type": "object"}, {"properties": {"a": {"items": {"type": "integer"}}}}
REPLIES = {
    "calls": (lambda n: (ANY, call_of("{}", n)), 4096, 4097, "too_large"),
    "repaired": (lambda n: (ANY, call_of('{"a":"%s",}' % ("a" * n))), 2 * MIB - 99, 2 * MIB, "invalid_arguments"),
    "python": (lambda n: (ANY, call_of(repr({"a": "a" * n, "b": (None,)}))), 255 * KIB, 256 * KIB, "invalid_arguments"),
    "converted-bytes": (lambda n: (NUMBERS, call_of('{"a":["0"],"b":"%s"}' % ("a" * n))), 8 * MIB - 99, 8 * MIB, "schema_violation"),
    "tags": (lambda n: (ANY, {"content": "`<tool_call>` " * n, "finish": "stop"}), 199_000, 201_000, "invalid_markup"),
    "markup": (lambda n: (ANY, {"content": '<tool_call>{"name":"f","arguments":{"a":"%s"}}</tool_call>' % ("a" * n), "finish": "stop"}), 8 * MIB - 99, 8 * MIB, "invalid_markup"),
    "levels-of-gemma": (lambda n: (ANY, markup_of(gemma, nested(n, 1))), 64, 66, "invalid_markup"),
    "levels-of-minimax": (lambda n: (ANY, markup_of(minimax_m3, nested(n, 1))), 64, 66, "invalid_markup"),
    "python-of-llama": (lambda n: (ANY, markup_of(llama_4, {"a": "a" * n})), MIB - 99, MIB, "invalid_markup"),
    "converted-levels": (lambda n: (nested_schema(n), call_of(json.dumps(nested(n, "0")))), 32, 33, "schema_violation"),
    "checked-bytes": (lambda n: (NUMBERS, call_of('{"a":"%s"}' % ("a" * n))), 12 * MIB - 99, 12 * MIB, "bad_tool_schema"),
    "checked-values": (lambda n: (NUMBERS, call_of('{"a":%s}' % listed("0", n))), 999_000, 1_001_000, "bad_tool_schema"),
    "converted-values": (lambda n: (NUMBERS, call_of('{"a":%s}' % listed('"0"', n))), 19_900, 20_100, "schema_violation"),
    "schema-bytes": (lambda n: ({"properties": {"a": {"const": "a" * n}}}, call_of("{}")), 255 * KIB, 256 * KIB, "bad_tool_schema"),
    "schema-parts": (lambda n: ({"properties": {f"k{k}": {} for k in range(n)}}, call_of("{}")), 9900, 10_001, "bad_tool_schema"),
    "schema-branches": (lambda n: ({"allOf": [{"$ref": "#/$defs/a"}] * (n // 100), "$defs": {"a": {"allOf": [{"required": []}] * 98}}}, call_of("{}")), 9900, 10_100, "bad_tool_schema"),
    "one-compiled-pattern": (lambda n: (patterns(1, n), call_of("{}")), 15, 30, "bad_tool_schema"),
    "all-compiled-patterns": (lambda n: (patterns(n, 15), call_of("{}")), 4, 8, "bad_tool_schema"),
    "schema-patterns": (lambda n: ({"properties": {f"k{k}": {"pattern": f"a{k}"} for k in range(n)}}, call_of("{}")), 256, 257, "bad_tool_schema"),
}  # fmt: skip


@pytest.mark.parametrize("name", REPLIES)
def test_a_model_reply(pod, name):
    (server, sidecar), (exchange, inside, past, reason) = pod, REPLIES[name]
    for size in (inside, past):
        schema, reply = exchange(size)
        server.answer(chat.whole(reply))
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
        answer = sidecar.post(chat.PATH, json.dumps({"messages": [], "tools": tools}).encode())
        assert (reason in answer.headers.get("X-Qwen-Faults", "")) == (size == past), answer.headers


@pytest.mark.parametrize(("depth", "expected"), [(398, None), (401, "malformed_stream")])
def test_the_nesting_of_a_reply(pod, depth, expected):
    server, sidecar = pod
    reply = chat.whole({"content": "a", "finish": "stop"})
    server.answer(b'{"deep":%b,%b' % (b"[" * depth + b"]" * depth, reply[1:]))
    assert sidecar.post(chat.PATH, chat.request({})).headers["X-Qwen-Faults"] == expected


@pytest.mark.parametrize(("values", "is_judged"), [(1_999_000, True), (2_001_000, False)])
def test_the_values_of_a_request(pod, values, is_judged):
    server, sidecar = pod
    server.answer(reply := chat.whole({"calls": [["now", "{,}"]], "finish": "stop"}))
    answer = sidecar.post(chat.PATH, chat.request({"request": {"more": [0] * values}}))
    assert (answer.status, answer.body != reply) == (200, is_judged)


def test_the_choices_of_a_reply(pod):
    server, sidecar = pod
    choices = [chat.choice({"calls": [["Now", "{}"]], "finish": "tool_calls"}, index) for index in range(129)]
    server.answer(json.dumps({"choices": choices}).encode())
    answer = sidecar.post(chat.PATH, chat.request({"request": {"n": 129}}))
    assert [each["message"]["tool_calls"][0]["function"]["name"] for each in answer.json["choices"]] == [
        "now"
    ] * 128 + ["Now"]


@pytest.mark.parametrize(
    ("came", "sent"),
    [
        ([""] * 4097, ["", *["{}"] * 4096]),
        (['{"a":"%s",}' % ("a" * (MIB - 99)), '{"b":1,}', '{"c":"%s",}' % ("c" * 99)], ['{"a":"%s"}' % ("a" * (MIB - 99)), '{"b":1}', "{}"]),
    ],
    ids=["count", "bytes"],
)  # fmt: skip
def test_past_calls_that_are_mended(pod, came, sent):
    server, sidecar = pod
    server.answer(chat.whole({"content": "a", "finish": "stop"}))
    history = [{"role": "assistant", "tool_calls": [chat.call(n, "now", text)]} for n, text in enumerate(came)]
    sidecar.post(chat.PATH, chat.request({"request": {"messages": history}}))
    assert [
        each["tool_calls"][0]["function"]["arguments"] for each in json.loads(server.requests[0].body)["messages"]
    ] == sent


@pytest.mark.parametrize(("size", "is_read"), [(8 * MIB - 99, True), (8 * MIB + 99, False)])
def test_token_ids_that_are_turned_into_raw_text(pod, size, is_read):
    server, sidecar = pod
    reply = json.loads(chat.whole(call_of("{}") | {"calls": [["now", "{}"]]})) | {
        "sglext": {"output_ids": [[100] * (size // 4)]}
    }
    server.answer(json.dumps(reply, separators=(",", ":")).encode())
    assert sidecar.post(chat.PATH, chat.request({})).status == 200
    assert [request.path for request in server.requests] == [chat.PATH] + ["/detokenize"] * is_read


@pytest.mark.parametrize(("size", "is_located"), [(256 * KIB, True), (256 * KIB + 1, False)])
def test_the_place_of_a_violation(pod, size, is_located):
    tool, sidecar = pod
    tool.answer(b'["%b",[]]' % (b"a" * (size - 7)))
    answer = sidecar.post("/tools/versioned/checked")
    assert (outcome(answer), b"at /1" in answer.body) == ("schema_violation", is_located)


@pytest.mark.parametrize(("size", "is_split"), [(MIB, False), (3 * MIB, True)])
def test_a_chunk_that_is_relayed_as_one(pod, size, is_split):
    tool, sidecar = pod
    tool.script = lambda request: request.stream([b"a" * size], "text/plain")
    with socket.create_connection(tuple(sidecar.address.split(":")), timeout=10) as connection:
        connection.sendall(f"{GET}\r\n".encode())
        with connection.makefile("rb") as answer:
            assert b"Transfer-Encoding: chunked\r\n" in list(iter(answer.readline, b"\r\n"))
            assert (int(answer.readline(), 16) < size) == is_split


@pytest.mark.parametrize(("changes", "expected"), [(3, "served"), (4, "value_lost")])
def test_restarts_of_a_list_that_changes(pod, changes, expected):
    tool, sidecar = pod
    # The total falls between the first two pages of each try.
    totals = itertools.chain([4, 3] * changes, itertools.repeat(3))
    tool.script = lambda request: request.reply(json.dumps({"items": [request.path], "total": next(totals)}).encode())
    assert outcome(sidecar.get("/tools/versioned/list")) == expected


@pytest.mark.parametrize(("total", "expected"), [(1000, "served"), (1001, "too_large")])
def test_pages_of_a_list(pod, total, expected):
    tool, sidecar = pod
    tool.script = lambda request: request.reply(json.dumps({"items": [request.path], "total": total}).encode())
    assert (outcome(sidecar.get("/tools/versioned/list")), len(tool.requests)) == (expected, 1000)


@pytest.mark.parametrize(("place", "tries"), [(4 * KIB - len("no route"), 32), (4 * KIB, 1)])
def test_refusals_and_the_text_that_shows_one(pod, place, tries):
    tool, sidecar = pod
    tool.answer(b" " * place + b"no route", status=404, content_type="text/plain")
    assert (sidecar.post("/tools/moved/old").status, len(tool.requests)) == (404, tries)


@pytest.mark.parametrize(("seconds", "tries"), [(0, 3), (21, 1)])
def test_retries_and_the_longest_wait_for_one(pod, seconds, tries):
    tool, sidecar = pod
    tool.answer(b"{}", status=503, headers={"Retry-After": seconds})
    assert (sidecar.post("/tools/retried").status, len(tool.requests)) == (503, tries)


def test_an_excerpt_is_cut(pod):
    tool, sidecar = pod
    tool.answer(b"~" * 400)
    assert 290 < sidecar.post("/tools/enveloped").body.count(b"~") <= 300


@pytest.mark.parametrize(("size", "errors"), [(MIB, 1), (MIB + 1, 0)])
def test_a_relayed_answer_is_checked_on_the_side(sidecar, upstream, size, errors):
    upstream.answer(body := b"{" * 2 + b" " * (size - 2))
    running = sidecar(QWEN_TOOL_T_URL=upstream.url)
    assert running.get("/tools/t").body == body
    eventually(lambda: running.metric("qwen_tool_requests_total"))
    assert running.metric("qwen_tool_parse_errors_total") == errors


@pytest.mark.parametrize(("count", "is_refused"), [(12, False), (18, True)])
def test_yaml_aliases(tmp_path, count, is_refused):
    (tmp_path / "s.yaml").write_text(f"a: &a {'a' * MIB}\nb: {listed('*a ', count)}\nc: {{type: object}}\n")
    (path := tmp_path / "c.toml").write_text(versions('result_schema = "s.yaml#/c"'))
    done = run_command("serve", QWEN_TOOL_T_CONTRACTS_FILE=path, QWEN_LISTEN="no address")  # it reports every problem
    assert (b"alias" in done.stderr.replace(bytes(tmp_path), b"")) == is_refused


def headers(count):
    return numbered("X-%d: a\r\n", count)


GET = "GET /tools/plain/a HTTP/1.1\r\nHost: a\r\n"
ONCE = "Host Content-Type Content-Length Content-Location Content-Range ETag Max-Forwards Server User-Agent"
HEADS = {
    "most-headers": (GET + headers(90), 200),
    "longest-header": (GET + f"A: {'a' * 32_000}\r\n", 200),
    "too-many-headers": (GET + headers(129), 400),
    "too-long-header": (GET + f"A: {'a' * 33_000}\r\n", 400),
    "unregistered-method": (GET.replace("GET", "LIST"), 200),
    "lower-case-method": (GET.replace("GET", "get"), 400),
    "space-in-target": (GET.replace("/a", "/a b"), 400),
    "non-ascii-target": (GET.replace("/a", "/é"), 200),
    "dot-segment": (GET.replace("/a", "/../a"), 400),
    "origin": (GET + "Origin: http://localhost\r\n", 403),
    "no-host": (GET.replace("Host", "A"), 400),
    "two-framings": (GET + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n", 400),
    "lf-alone": (GET + "A: a\nB: b\r\n", 400),
    "folded": (GET + "A: a\r\n b\r\n", 400),
    "control-character": (GET + "A: \x01\r\n", 400),
    "space-before-colon": (GET + "A : a\r\n", 400),
    **{f"repeated-{name}": (GET + f"{name}: 0\r\n" * 2, 400) for name in ONCE.split()},
}


@pytest.mark.parametrize("name", HEADS)
def test_the_head_of_a_request(pod, name):
    (tool, sidecar), (head, status) = pod, HEADS[name]
    tool.answer(b"{}")
    with socket.create_connection(tuple(sidecar.address.split(":")), timeout=10) as connection:
        connection.sendall(f"{head}\r\n".encode())
        with connection.makefile("rb") as answer:
            assert int(answer.readline().split()[1]) == status


@pytest.mark.parametrize(
    "lines", ["Content-Length: 1\r\n", "Transfer-Encoding: chunked\r\n", "A\r\n", "A b: c\r\n", headers(129)], ids=len
)
def test_the_head_of_an_answer(pod, lines):
    tool, sidecar = pod
    tool.script = lambda request: request.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n{lines}\r\n".encode())
    assert outcome(sidecar.post("/tools/plain")) == "unreachable"
