"""What the model hop forwards, and what it makes of replies in each mode."""

import contextlib
import gzip
import json
import zlib

import pytest

from tests.harness import Sidecar, Upstream, call, eventually, free_port
from tests.shims.apis.replies import FORMS, chat, messages
from tests.shims.apis.replies.markup import qwen_tagged

SECRET = "s3cret-value"
HEALTHY = {"content": "Café ✓", "calls": [["shell", '{"command":  "ls", "timeout": 1}']], "finish": "tool_calls"}
LEAKED = {"content": f"So:{qwen_tagged([['shell', {'command': SECRET}]])}", "finish": "stop"}
CUT = {"calls": [["shell", '{"command": "rm -rf /"}']], "finish": "length"}
BROKEN_HISTORY = {"request": {"messages": [{"role": "assistant", "tool_calls": [chat.call(0, "shell", '{"comm')]}]}}
PACKERS = {
    "gzip": ("gzip", gzip.compress),
    "gzip-in-members": ("gzip", lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:])),
    "deflate": ("deflate", zlib.compress),
    "raw-deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
}
GZIP = {"Content-Encoding": "gzip"}

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
both_shapes = pytest.mark.parametrize("is_stream", [False, True], ids=["whole", "streamed"])
every_packer = pytest.mark.parametrize(("encoding", "pack"), PACKERS.values(), ids=PACKERS)


@pytest.fixture(scope="module")
def model():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def modes(model):
    with contextlib.ExitStack() as running:
        yield {
            mode: running.enter_context(Sidecar(QWEN_MODEL_URL=model.url, QWEN_MODEL_MODE=mode))
            for mode in ("repair", "observe", "strict")
        }


@pytest.fixture
def hop(modes):
    return modes["repair"]


def written(form, case, is_stream):
    return b"".join(form.events(case, 5)) if is_stream else form.whole(case)


def say(model, body, is_stream, headers=None):
    """A stream goes in pieces that take no notice of where its events end."""
    if is_stream:
        model.script = lambda request: request.stream(
            (body[at : at + 97] for at in range(0, len(body), 97)), headers=headers
        )
    else:
        model.answer(body, headers=headers)


def read(form, answer, is_stream):
    return form.read_stream(answer.body) if is_stream else form.read_whole(answer.body)


@contextlib.contextmanager
def counting(sidecar, name, by=1, **labels):
    before = sidecar.metric(name, **labels)
    yield
    assert sidecar.metric(name, **labels) == before + by


@every_api
@both_shapes
@pytest.mark.parametrize("mode", ["repair", "observe", "strict"])
def test_a_healthy_exchange_passes_byte_for_byte(modes, model, mode, form, is_stream):
    say(model, body := written(form, HEALTHY, is_stream), is_stream, {"X-Server": "kept"})
    request = b" %b\n" % form.request(HEALTHY)
    answer = modes[mode].post(f"{form.PATH}?a=%2f", request, {"Authorization": "Bearer key"})
    assert (answer.status, answer.body, answer.headers["X-Server"]) == (200, body, "kept")
    assert answer.headers["X-Qwen-Verdict"] == (None if is_stream else "valid")
    sent = model.requests[-1]
    assert (sent.path, sent.body, sent.headers["Authorization"]) == (f"{form.PATH}?a=%2f", request, "Bearer key")


@every_api
@both_shapes
@pytest.mark.parametrize("mode", ["repair", "strict"])
def test_leaked_markup_becomes_a_call(modes, model, mode, form, is_stream):
    say(model, written(form, LEAKED, is_stream), is_stream, {"ETag": '"of-the-old-bytes"'})
    answer = modes[mode].post(form.PATH, form.request(LEAKED))
    seen = read(form, answer, is_stream)
    assert (seen.content, seen.parsed_calls) == ("So:", [["shell", {"command": SECRET}]])
    said = seen.note or {"verdict": answer.headers["X-Qwen-Verdict"], "faults": [answer.headers["X-Qwen-Faults"]]}
    assert said == {"verdict": "repaired", "faults": ["markup_in_content"]}
    assert "ETag" not in answer.headers


@every_api
def test_strict_turns_an_invalid_reply_into_an_error(modes, model, form):
    model.answer(form.whole(CUT))
    answer = modes["strict"].post(form.PATH, form.request(CUT))
    assert (answer.status, answer.json["error"]["code"]) == (502, "truncated_call")
    assert (answer.headers["X-Qwen-Verdict"], answer.headers["X-Qwen-Faults"]) == ("invalid", "truncated_call")
    say(model, written(form, CUT, True), True)
    seen = form.read_stream(modes["strict"].post(form.PATH, form.request(CUT)).body)
    assert (seen.calls, seen.error["code"]) == ([], "truncated_call")


@both_shapes
@pytest.mark.parametrize(
    ("spoil", "headers", "reason"),
    [
        (lambda body: body, None, "markup_in_content"),
        (gzip.compress, GZIP, "markup_in_content"),
        (lambda body: body.replace(b'"choices"', b"choices"), None, "malformed_stream"),
        (lambda body: b"not gzip" + body, GZIP, "malformed_stream"),
    ],
    ids=["leaked", "compressed", "not-json", "corrupt"],
)
def test_observe_counts_a_fault_and_changes_nothing(modes, model, is_stream, spoil, headers, reason):
    say(model, body := spoil(written(chat, LEAKED, is_stream)), is_stream, headers)
    with counting(modes["observe"], "qwen_model_faults_total", reason=reason):
        answer = modes["observe"].post(chat.PATH, chat.request(LEAKED))
    assert (answer.status, answer.body, answer.headers["Content-Encoding"]) == (200, body, headers and "gzip")


@pytest.mark.parametrize("step", ["__init__", "start", "take_whole", "begin_stream", "feed", "settle", "end"])
def test_observe_outlives_a_judge_that_fails(upstream, tmp_path, step):
    (tmp_path / "sitecustomize.py").write_text(f"from shims.apis import Exchange\nExchange.{step} = None")
    say(upstream, body := written(chat, LEAKED, step != "take_whole"), step != "take_whole")
    with Sidecar(QWEN_MODEL_URL=upstream.url, QWEN_MODEL_MODE="observe", PYTHONPATH=tmp_path) as hop:
        assert hop.post(chat.PATH, chat.request(LEAKED)).body == body
        assert upstream.requests[-1].body == chat.request(LEAKED)
        [error] = hop.logged(event="internal_error")
        hop.logs.remove(error)


@pytest.mark.parametrize(("mode", "arguments"), [("repair", "{}"), ("observe", '{"comm')])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_broken_history_is_mended_except_in_observe(modes, model, mode, arguments, pack):
    model.answer(chat.whole(HEALTHY))
    answer = modes[mode].post(chat.PATH, pack(chat.request(BROKEN_HISTORY)), None if pack is bytes else GZIP)
    sent = model.requests[-1]
    request = json.loads(gzip.decompress(sent.body) if "Content-Encoding" in sent.headers else sent.body)
    assert request["messages"][0]["tool_calls"][0]["function"]["arguments"] == arguments
    assert (answer.headers["X-Qwen-Verdict"], answer.headers["X-Qwen-Faults"]) == ("valid", "history")


@every_packer
@both_shapes
def test_a_compressed_exchange_is_judged(hop, model, encoding, pack, is_stream):
    say(model, pack(written(chat, LEAKED, is_stream)), is_stream, {"Content-Encoding": encoding})
    answer = hop.post(chat.PATH, request := pack(chat.request(LEAKED)), {"Content-Encoding": encoding})
    assert read(chat, answer, is_stream).parsed_calls == [["shell", {"command": SECRET}]]
    assert "Content-Encoding" not in answer.headers
    assert (model.requests[-1].body, model.requests[-1].headers["Content-Encoding"]) == (request, encoding)


def test_a_healthy_whole_reply_stays_compressed(hop, model):
    model.answer(body := gzip.compress(chat.whole(HEALTHY)), headers=GZIP)
    answer = hop.post(chat.PATH, chat.request(HEALTHY), {"Accept-Encoding": "br, gzip;q=0.5, zstd"})
    assert (answer.body, answer.headers["Content-Encoding"]) == (body, "gzip")
    assert model.requests[-1].headers["Accept-Encoding"] == "gzip;q=0.5"


@pytest.mark.parametrize(
    ("is_stream", "spoil", "reason"),
    [
        (False, lambda packed: packed[:-30], "malformed_stream"),
        (False, lambda packed: packed[:10] + b"\xff" + packed[11:], "malformed_stream"),
        (True, lambda packed: packed[: len(packed) // 2], "stream_interrupted"),
        (True, lambda packed: packed[:10] + b"\xff" + packed[11:], "malformed_stream"),
    ],
    ids=["whole-truncated", "whole-corrupt", "stream-truncated", "stream-corrupt"],
)
def test_spoilt_compression_is_an_error(modes, model, is_stream, spoil, reason):
    say(model, spoil(gzip.compress(written(chat, HEALTHY, is_stream))), is_stream, GZIP)
    answer = modes["strict"].post(chat.PATH, chat.request(HEALTHY))
    error = chat.read_stream(answer.body).error if is_stream else answer.json["error"]
    assert (answer.status, error["code"]) == (200 if is_stream else 502, reason)


@pytest.mark.parametrize(
    ("request_body", "asked_with", "answered_with"),
    [
        (b'{"messages": [', None, None),
        (b"", None, None),
        (gzip.compress(chat.request(LEAKED))[:-9], GZIP, None),
        (b"\x8b\x02", {"Content-Encoding": "br"}, None),
        (chat.request(LEAKED), None, {"Content-Encoding": "br"}),
    ],
    ids=["not-json", "empty", "truncated-gzip", "brotli-request", "brotli-reply"],
)
def test_what_cannot_be_read_passes_unjudged(hop, model, request_body, asked_with, answered_with):
    model.answer(chat.whole(LEAKED), headers=answered_with)
    with counting(hop, "qwen_model_replies_total", api="chat", verdict="unjudged"):
        answer = hop.post(chat.PATH, request_body, asked_with)
    assert (model.requests[-1].body, answer.body) == (request_body, chat.whole(LEAKED))


@pytest.mark.parametrize(("status", "reason"), [(400, "bad_request"), (429, "upstream_error"), (500, "upstream_error")])
def test_an_http_error_passes_unread(hop, model, status, reason):
    model.answer(b"<h1>No</h1>", status=status, content_type="text/html", headers={"Retry-After": "7"})
    answer = hop.post(chat.PATH, chat.request({}))
    assert (answer.status, answer.body, answer.headers["Retry-After"]) == (status, b"<h1>No</h1>", "7")
    assert (answer.headers["X-Qwen-Verdict"], answer.headers["X-Qwen-Faults"]) == ("failed", reason)


def test_a_redirect_is_not_followed(hop, model):
    model.answer(b"", status=307, headers={"Location": "/v1/elsewhere"})
    answer = hop.post(chat.PATH, chat.request({}))
    assert (answer.status, answer.headers["Location"], model.requests[-1].path) == (307, "/v1/elsewhere", chat.PATH)


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "/v1/completions"), ("POST", "/v1/messages/count_tokens"), ("PUT", chat.PATH)]
)
def test_other_routes_pass_unread(hop, model, method, path):
    model.answer(chat.whole(LEAKED))
    with counting(hop, "qwen_model_replies_total", by=0):
        answer = call(hop.address, method, path, iter([request := chat.request(BROKEN_HISTORY)]))
    assert (model.requests[-1].body, answer.body) == (request, chat.whole(LEAKED))


@pytest.mark.parametrize("path", [chat.PATH, "/v1/embeddings"])
@pytest.mark.parametrize(
    ("given", "sent"), [({}, "127.0.0.1"), ({"X-Forwarded-For": "192.0.2.7"}, "192.0.2.7, 127.0.0.1")]
)
def test_the_client_is_added_to_x_forwarded_for(hop, model, path, given, sent):
    model.answer(chat.whole(HEALTHY))
    hop.post(path, chat.request({}), given)
    assert model.requests[-1].headers.get_all("X-Forwarded-For") == [sent]


def test_a_fault_is_counted_and_logged_once_without_its_values(hop, model):
    case = {"content": qwen_tagged([["shell", {"command": SECRET, "timeout": SECRET}], [SECRET, {}]]), "finish": "stop"}
    model.answer(messages.whole(case))
    with (
        counting(hop, "qwen_model_replies_total", api="messages", verdict="invalid"),
        counting(hop, "qwen_model_faults_total", reason="markup_in_content", origin="server"),
        counting(hop, "qwen_model_faults_total", reason="unknown_tool", origin="model"),
        counting(hop, "qwen_model_duration_seconds_count", api="messages"),
    ):
        hop.post(messages.PATH, messages.request(case), {"X-Request-Id": "turn-7"})
    eventually(lambda: len(hop.logged(request_id="turn-7", hop="model", api="messages")) >= 3)
    reasons = sorted(line["reason"] for line in hop.logged(request_id="turn-7"))
    assert reasons == ["markup_in_content", "schema_violation", "unknown_tool"]
    assert SECRET not in f"{hop.logs}{hop.get('/metrics').body}{hop.get('/internal/status').body}"


def test_a_server_that_is_down_gives_an_error_in_the_shape_of_each_api(sidecar):
    hop = sidecar(QWEN_MODEL_URL=f"http://127.0.0.1:{free_port()}")
    for path in [*(form.PATH for form in FORMS.values()), "/v1/embeddings"]:
        answer = hop.post(path, chat.request({}))
        assert (answer.status, answer.json["error"]["code"]) == (502, "unreachable")
        assert answer.json.get("type") == ("error" if path == messages.PATH else None)
    assert hop.metric("qwen_model_faults_total", reason="unreachable") == len(FORMS)


def test_only_the_listed_paths_are_forwarded_and_the_model_listener_serves_nothing_else(sidecar, upstream):
    upstream.answer(b"from the model server")
    hop = sidecar(
        QWEN_MODEL_URL=f"{upstream.url}/v1", QWEN_MODEL_LISTEN="127.0.0.1:0", QWEN_MODEL_PATHS="/v1/,/props,/metrics"
    )
    forwarded = ["/v1/models", "/props", "/metrics"]
    refused = ["/props/x", "/health", "/v1", "/sleep", "/readyz", "/internal/status", "/tools/a"]
    statuses = dict.fromkeys([*forwarded, "/healthz"], 200) | dict.fromkeys(refused, 404) | {"/v1/../sleep": 400}
    assert {path: call(hop.listeners["model"], "GET", path).status for path in statuses} == statuses
    assert [request.path for request in upstream.requests] == forwarded
    assert b"qwen_model_replies_total" in hop.get("/metrics").body
