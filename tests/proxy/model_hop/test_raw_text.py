"""Asking a server for the raw text, against one that answers as vLLM and SGLang did."""

import gzip
import json
import threading

import pytest

from tests.harness import eventually, run_command
from tests.shims.apis.replies import FORMS, recorded

HEADER = "x-sglext-return-output-ids"
OPTIONS = {"chat": "return_token_ids", "responses": "enable_response_messages"}
HEALTHY, CUT_SHORT = "xml-text-call", "x-val-paramend"
KEY = {"Authorization": "Bearer key"}


class Server:
    """`asks` has, for each request of the last `play`, whether vLLM's option was in it."""

    def __init__(self, upstream, hop):
        self.upstream, self.hop = upstream, hop
        self.asks, self.detokenize, self.is_compressed = [], None, False
        upstream.script = self._answer

    def play(self, exchange, headers=KEY, **more):
        self._exchange, self.asks = exchange, []
        self.upstream.requests.clear()
        return self.hop.post(FORMS[exchange["api"]].PATH, json.dumps(exchange["request"] | more), headers)

    def _answer(self, request):
        exchange = self._exchange
        if request.path == "/detokenize":
            body = recorded.detokenized(exchange["server"], request.body)
            return self.detokenize(request, body) if self.detokenize else request.reply(body)
        has_option, is_sglang = OPTIONS[exchange["api"]] in json.loads(request.body), exchange["server"] == "sglang"
        self.asks.append(has_option)
        if is_sglang and has_option:
            return request.reply(b"{}", status=400)
        body = (
            exchange["reply"].encode()
            if has_option or (is_sglang and HEADER in request.headers)
            else recorded.unasked(exchange)
        )
        kind = "text/event-stream" if exchange["request"]["stream"] else "application/json"
        if self.is_compressed:
            return request.reply(gzip.compress(body), content_type=kind, headers={"Content-Encoding": "gzip"})
        return request.reply(body, content_type=kind)


@pytest.fixture
def served(sidecar, upstream):
    """Starts a sidecar that has seen a reply of vLLM's in each API, unless it is to be `cold`."""

    def start(cold=False, **settings):
        server = Server(upstream, sidecar(QWEN_MODEL_URL=upstream.url, **settings))
        for exchange in [] if cold else recorded.exchanges(case=HEALTHY, server="vllm", stream=False):
            server.play(exchange)
        return server

    return start


def is_mended(exchange, answer):
    return recorded.calls_in(answer.body) == exchange["made"]


@pytest.mark.parametrize("is_stream", [False, True])
def test_vllm_is_asked_once_it_has_shown_itself_and_the_client_gets_the_same_bytes(served, is_stream):
    server = served(cold=True)
    for exchange in recorded.exchanges(case=HEALTHY, server="vllm", stream=is_stream):
        for is_asked in (False, True):
            assert (server.play(exchange).body, server.asks) == (recorded.unasked(exchange), [is_asked])
    assert [server.hop.metric("qwen_model_raw_total", result=each) for each in ("read", "unavailable")] == [2, 2]
    eventually(lambda: server.hop.metric("qwen_sidecar_buffered_bytes") == 0)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_value_that_the_server_cut_short_is_restored(served, is_compressed):
    server = served()
    server.is_compressed = is_compressed
    for exchange in recorded.exchanges(case=CUT_SHORT, server="vllm") + recorded.exchanges(
        case=CUT_SHORT, server="sglang"
    ):
        assert is_mended(exchange, server.play(exchange))
        assert {request.headers["Authorization"] for request in server.upstream.requests} == {"Bearer key"}
    assert server.hop.metric("qwen_model_faults_total", reason="misparsed_call") == 6
    assert "rest" not in json.dumps(server.hop.logs), "values stay out of the log"


def test_an_option_that_is_refused_is_paused(served):
    server, [exchange] = served(), recorded.exchanges(case=HEALTHY, server="sglang", stream=True)
    for asks in ([True, False], [False]):
        assert (server.play(exchange).body, server.asks) == (recorded.unasked(exchange), asks)


def test_sglang_is_not_asked_for_ids_that_it_would_send_as_a_named_event(served):
    server, [exchange] = served(), recorded.exchanges(case=HEALTHY, server="sglang", stream=True)
    assert server.play(exchange, {"x-sglext-ids-framed": "1"}).body == recorded.unasked(exchange)
    assert not any(HEADER in request.headers for request in server.upstream.requests)


def behind_a_gateway(server, refuse):
    """Has `refuse` answer each request that has one of vLLM's options."""
    answering = server.upstream.script

    def script(request):
        has_option = not json.loads(request.body).keys().isdisjoint(OPTIONS.values())
        return refuse(request) if has_option else answering(request)

    server.upstream.script = script


@pytest.mark.parametrize("status", [403, 413, 500])
def test_an_option_that_a_gateway_refuses_with_another_status_is_paused(served, status):
    behind_a_gateway(server := served(), lambda request: request.reply(b"{}", status=status))
    for exchange in recorded.exchanges(case=HEALTHY, server="vllm", stream=False):
        for sent in (2, 1):
            assert (server.play(exchange).body, len(server.upstream.requests)) == (recorded.unasked(exchange), sent)


def test_a_busy_server_is_not_asked_twice(served):
    behind_a_gateway(server := served(), lambda request: request.reply(b"{}", status=503))
    for exchange in recorded.exchanges(case=HEALTHY, server="vllm", stream=False) * 2:
        assert (server.play(exchange).status, len(server.upstream.requests)) == (503, 1)


def test_an_option_whose_stream_opens_with_an_error_is_paused(served):
    event = b'data: {"error":{"message":"unknown field"}}\n\ndata: [DONE]\n\n'
    behind_a_gateway(server := served(), lambda request: request.reply(event, content_type="text/event-stream"))
    for exchange in recorded.exchanges(case=HEALTHY, server="vllm", stream=True):
        assert b"unknown field" in server.play(exchange).body
        assert server.play(exchange).body == recorded.unasked(exchange)


def test_a_request_that_is_refused_either_way_gets_the_refusal_of_its_own_bytes(served):
    server, [exchange] = served(), recorded.exchanges(case=CUT_SHORT, server="vllm", api="chat", stream=False)
    answering, server.upstream.script = server.upstream.script, lambda request: request.reply(request.body, status=422)
    assert json.loads(server.play(exchange).body) == exchange["request"]
    server.upstream.script = answering
    assert is_mended(exchange, server.play(exchange))


def test_nothing_is_asked_where_it_is_of_no_use_or_could_do_harm(served):
    server, [exchange] = (
        served(QWEN_MAX_BODY_BYTES=80_000),
        recorded.exchanges(case=HEALTHY, server="vllm", api="chat", stream=False),
    )
    for more in (
        {"tools": None},
        {"tool_choice": "none"},
        {"n": 2},
        {"store": True},
        {"echo": True},
        {"user": "u" * 10_000},
    ):
        assert (server.play(exchange, **more).status, server.asks) == (200, [False]), more


@pytest.mark.parametrize("settings", [{"QWEN_MODEL_RAW": "off"}, {"QWEN_MODEL_MODE": "observe"}])
def test_it_can_be_switched_off(served, settings):
    server = served(**settings)
    for exchange in recorded.exchanges(case=CUT_SHORT):
        assert (server.play(exchange).body, server.asks) == (recorded.unasked(exchange), [False])
        assert HEADER not in server.upstream.requests[0].headers


def test_a_reply_passes_as_it_came_when_detokenize_fails_or_hangs(served):
    server, [exchange] = served(), recorded.exchanges(case=CUT_SHORT, server="vllm", api="chat", stream=True)
    given_up = threading.Event()
    failures = [
        lambda request, body: request.reply(body, status=500),
        lambda request, body: request.reply(b"<html>"),
        lambda request, body: request.hang_up(),
        lambda request, body: (request.wait_for_hang_up(), given_up.set()),
    ]
    for server.detokenize in failures:
        assert server.play(exchange).body == recorded.unasked(exchange)
    assert given_up.wait(10)
    assert server.hop.metric("qwen_model_raw_total", result="read") == 0


def test_audit_shows_the_raw_value_beside_the_parsed_one(served, tmp_path):
    server = served(QWEN_CAPTURE_FILE=(path := tmp_path / "capture.jsonl"))
    for exchange in (exchanges := recorded.exchanges(case=CUT_SHORT, server="vllm")):
        server.play(exchange)
    eventually(lambda: path.read_bytes().count(b"\n") == len(exchanges))
    assert json.loads(run_command("audit", "--json", path).stdout)["verdicts"] == {"repaired": len(exchanges)}
    explained = run_command("audit", path, "--line", "1").stdout.decode()
    assert "misparsed_call" in explained
    assert explained.endswith('call:     write\nkey:      content\nparsed:   "a"\nraw:      "a</parameter>b\\nrest"\n')
