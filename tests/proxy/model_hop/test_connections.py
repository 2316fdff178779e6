"""The model hop over time: what flows when, who waits for whom, and how much is held."""

import contextlib
import gzip
import http.client
import itertools
import json
import os
import select
import threading

import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.shims.apis.replies import FORMS, chat, messages, responses

TEXT = {"content": "One two.", "finish": "stop"}
CALLING = {"content": "Listing.", "calls": [["shell", '{"command": "ls -l"}']], "finish": "tool_calls"}
HEARTBEATS = {chat: b'"delta":{},', responses: b"response.in_progress", messages: b"event: ping"}
OPENING = [chat.event({"role": "assistant"}), chat.event({"tool_calls": [{"index": 0} | chat.call(0, "shell", "")]})]
KIB, MIB = 1 << 10, 1 << 20
SMALL = {"QWEN_MAX_BODY_BYTES": 64 * KIB, "QWEN_MAX_BUFFERED_BYTES": 96 * KIB}
IMPATIENT = {"QWEN_MODEL_IDLE_SECONDS": 1}

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
both_modes = pytest.mark.parametrize("mode", ["repair", "observe"])


@pytest.fixture(scope="module")
def model():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def started(model):
    running = {}
    with contextlib.ExitStack() as stack:

        def start(mode, **settings):
            if (key := (mode, *settings.items())) not in running:
                running[key] = stack.enter_context(Sidecar(QWEN_MODEL_URL=model.url, QWEN_MODEL_MODE=mode, **settings))
            return running[key]

        yield start


@pytest.fixture
def hops(started):
    """Sidecars that the tests share. Each must be idle and hold nothing when a test is over."""
    used = []
    yield lambda mode="repair", **settings: used.append(started(mode, **settings)) or used[-1]
    for hop in used:
        eventually(lambda hop=hop: hop.metric("qwen_sidecar_in_flight") == held(hop) == 0)


def held(hop):
    return hop.metric("qwen_sidecar_buffered_bytes")


def faults(hop, reason):
    return hop.metric("qwen_model_faults_total", reason=reason)


@contextlib.contextmanager
def asking(hop, form=chat, body=None):
    """A client that has sent its request, and hangs up at the end of the block."""
    with contextlib.closing(http.client.HTTPConnection(hop.address, timeout=30)) as connection:
        connection.request("POST", form.PATH, body or form.request({}))
        yield connection


def read_until(response, mark, times=1):
    data = b""
    while data.count(mark) < times:
        piece = response.read1()
        assert piece, f"the stream ended after {data}"
        data += piece
    return data


def pausing(model, before, after=()):
    """Streams `before`, and `after` once the event that it returns is set."""
    go_on = threading.Event()

    def pieces():
        yield from before
        go_on.wait(60)
        yield from after

    model.script = lambda request: request.stream(pieces())
    return go_on


def stalling(model, pieces=None):
    """Streams `pieces` and goes silent. Returns events for the request's arrival and for the sidecar's hanging up."""
    arrived, closed = threading.Event(), threading.Event()

    def script(request):
        if pieces is not None:
            begin(request, pieces)
        arrived.set()
        request.wait_for_hang_up()
        closed.set()

    model.script = script
    return arrived, closed


def begin(request, pieces, content_type="text/event-stream"):
    request.begin(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
    request.wfile.write(chunked(pieces))


def chunked(pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def arguments(text):
    return chat.event({"tool_calls": [{"index": 0, "function": {"arguments": text}}]})


@every_api
@both_modes
def test_text_arrives_while_the_model_is_still_writing(hops, model, mode, form):
    events = form.events(TEXT, 4)
    cut = 1 + next(n for n, event in enumerate(events) if b"One " in event)
    go_on = pausing(model, events[:cut], events[cut:])
    with asking(hops(mode), form) as client:
        start = read_until(response := client.getresponse(), b"One ")
        go_on.set()
        assert start + response.read() == b"".join(events)


@every_api
def test_heartbeats_go_out_while_a_call_is_held(hops, model, form):
    *most, last = form.events(CALLING, 4)
    go_on = pausing(model, most, [last])
    with asking(hops(QWEN_HEARTBEAT_SECONDS=0.02), form) as client:
        start = read_until(response := client.getresponse(), HEARTBEATS[form], times=2)
        assert b"shell" not in start
        go_on.set()
        assert form.read_stream(start + response.read()).calls == CALLING["calls"]


@pytest.mark.parametrize("ahead", [0, MIB], ids=["small", "judged-off-the-loop"])
def test_heartbeats_go_out_while_held_events_keep_coming(hops, model, ahead):
    heard = threading.Event()
    more = itertools.takewhile(lambda _: not heard.wait(0.001), itertools.repeat(arguments("a")))
    ending = [arguments('"}'), chat.event({}, "tool_calls"), chat.DONE]
    pieces = itertools.chain(OPENING, [arguments('{"command": "' + "a" * ahead)], more, ending)
    model.script = lambda request: request.stream(pieces)
    with asking(hops(QWEN_HEARTBEAT_SECONDS=0.02)) as client:
        start = read_until(response := client.getresponse(), HEARTBEATS[chat], times=5)
        heard.set()
        [[name, given]] = chat.read_stream(start + response.read()).parsed_calls
    assert (name, given["command"].strip("a")) == ("shell", "")


@pytest.mark.parametrize(
    ("settings", "patience"),
    [({}, 0.3), ({"mode": "observe"}, 0.3), (IMPATIENT, 1.5)],
    ids=["repair", "observe", "for-longer-than-the-idle-time-out"],
)
def test_a_slow_client_slows_the_server(hops, model, settings, patience):
    event, blocked, sent = chat.event({"content": "word " * 3000}), threading.Event(), [OPENING[0]]

    def pieces(connection):
        """Goes on until the socket stays full, and gives up at more than all the buffers on the way could take."""
        yield sent[0]
        while len(sent) * len(event) < 128 * MIB and select.select([], [connection], [], patience)[1]:
            sent.append(event)
            yield event
        blocked.set()
        yield chat.event({}, "stop")

    model.script = lambda request: request.stream(pieces(request.connection))
    with asking(hop := hops(**settings)) as client:
        assert blocked.wait(60)
        assert len(sent) * len(event) < 128 * MIB
        assert held(hop) < 64 * KIB
        assert client.getresponse().read() == b"".join([*sent, chat.event({}, "stop")])


@both_modes
@pytest.mark.parametrize(
    "pieces",
    [None, [], OPENING[:1], OPENING, [*OPENING, arguments("a" * 2 * MIB)]],
    ids=["before-the-headers", "before-an-event", "in-text", "in-a-call", "in-a-large-call"],
)
def test_a_client_that_leaves_ends_the_generation(hops, model, mode, pieces):
    hop, (arrived, closed) = hops(mode), stalling(model, pieces)
    before = faults(hop, "client_gone")
    with asking(hop) as client:
        assert arrived.wait(30)
        if pieces is not None:
            assert client.getresponse().status == 200
    assert closed.wait(30)
    eventually(lambda: faults(hop, "client_gone") == before + 1)


@every_api
@both_modes
def test_leaving_after_the_last_event_is_no_fault(hops, model, mode, form):
    hop, (_, closed) = hops(mode), stalling(model, events := form.events(CALLING, 4))
    valid = hop.metric("qwen_model_replies_total", verdict="valid")
    with asking(hop, form) as client:
        read_until(client.getresponse(), events[-1])
    assert closed.wait(30)
    eventually(lambda: hop.metric("qwen_model_replies_total", verdict="valid") == valid + 1)


def test_a_broken_stream_ends_the_generation(hops, model):
    _, closed = stalling(model, [*OPENING, b"data: {oops\n\n"])
    seen = chat.read_stream(hops().post(chat.PATH, chat.request({})).body)
    assert (seen.calls, seen.error["code"]) == ([], "malformed_stream")
    assert closed.wait(30)


@pytest.mark.parametrize("at", ["before-the-headers", "after-the-headers", "in-a-stream"])
def test_a_silent_server_meets_the_idle_time_out(hops, model, at):
    go_on, closed = threading.Event(), threading.Event()

    def script(request):
        if at != "before-the-headers":
            begin(request, [])
        if at == "in-a-stream" and go_on.wait(30):
            request.wfile.write(chunked(OPENING))
        request.wait_for_hang_up()
        closed.set()

    model.script = script
    with asking(hops("strict", **IMPATIENT)) as client:
        response = client.getresponse()
        go_on.set()
        body = response.read()
    error = json.loads(body)["error"] if at == "before-the-headers" else chat.read_stream(body).error
    assert (response.status, error["code"]) == (504 if at == "before-the-headers" else 200, "timeout")
    assert closed.wait(30)


def broken_off(hop, form=chat):
    """What a client has had when its connection breaks."""
    with pytest.raises(http.client.IncompleteRead) as broken:
        hop.post(form.PATH, form.request({}))
    return broken.value.partial


def breaking(model, pieces, **options):
    model.script = lambda request: (begin(request, pieces, **options), request.hang_up())


@every_api
def test_a_lost_connection_keeps_the_text_and_withholds_the_call(hops, model, form):
    events = form.events(CALLING, 4)
    breaking(model, events[: 1 + next(n for n, event in enumerate(events) if b"shell" in event)])
    seen = form.read_stream(broken_off(hops(), form))
    assert (seen.content, seen.calls, seen.error) == ("Listing.", [], None)


def test_a_reply_that_was_complete_when_the_connection_broke_is_delivered(hops, model):
    breaking(model, events := chat.events(CALLING, 4))
    assert hops().post(chat.PATH, chat.request({})).body == b"".join(events)


def test_half_a_whole_reply_is_an_error(hops, model):
    breaking(model, [chat.whole(TEXT)[:50]], content_type="application/json")
    answer = hops().post(chat.PATH, chat.request({}))
    assert (answer.status, answer.json["error"]["code"]) == (502, "stream_interrupted")


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
def test_observe_passes_on_a_broken_reply_as_broken(hops, model, content_type):
    breaking(model, OPENING, content_type=content_type)
    assert broken_off(hops("observe")) == b"".join(OPENING)


@both_modes
def test_an_event_of_several_megabytes_passes(hops, model, mode):
    case = {"content": "é" * MIB, "calls": [["shell", f'{{"command": "{"a" * 2 * MIB}"}}']], "finish": "tool_calls"}
    model.script = lambda request: request.stream(chat.events(case, 4 * MIB))
    assert hops(mode).post(chat.PATH, chat.request({})).body == b"".join(chat.events(case, 4 * MIB))


SLOW_JUDGE = """
import os
from shims.apis.whole import WholeJudge

def judge(self, body, raw, judge=WholeJudge.judge):
    with open(os.environ["GATE"]) as gate:
        gate.read()
    return judge(self, body, raw)

WholeJudge.judge = judge
"""


def test_probes_are_answered_while_a_large_reply_is_judged(sidecar, upstream, tmp_path):
    """The judge is kept at work for as long as a pipe is open."""
    os.mkfifo(gate := tmp_path / "gate")
    (tmp_path / "sitecustomize.py").write_text(SLOW_JUDGE)
    hop = sidecar(QWEN_MODEL_URL=upstream.url, PYTHONPATH=tmp_path, GATE=gate)
    upstream.answer(body := chat.whole(TEXT | {"content": "word " * MIB}))
    with asking(hop) as client:
        with gate.open("w"):
            assert hop.get("/healthz").status == 200
            assert held(hop) >= len(body)
        assert client.getresponse().read() == body


DYING_JUDGE = """
import os
from shims.apis.whole import WholeJudge

def judge(self, body, raw):
    os._exit(1)

WholeJudge.judge = judge
"""


def test_a_reply_that_no_worker_can_judge_is_delivered_unjudged(sidecar, upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DYING_JUDGE)
    hop = sidecar(QWEN_MODEL_URL=upstream.url, PYTHONPATH=tmp_path)
    upstream.answer(body := chat.whole(TEXT | {"content": "word " * MIB}))
    assert hop.post(chat.PATH, chat.request({})).body == body
    assert (hop.metric("qwen_model_replies_total", verdict="unjudged"), faults(hop, "overloaded")) == (1, 1)


def test_a_prompt_is_not_kept_while_its_reply_is_written(hops, model):
    hop, (arrived, _) = hops(), stalling(model)
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"description": "d" * 3 * KIB}}}]
    with asking(hop, body=chat.request({"request": {"user": "u" * MIB, "tools": tools}})):
        assert arrived.wait(30)
        eventually(lambda: 3 * KIB < held(hop) < 4 * KIB)  # the tool's schema stays
    eventually(lambda: held(hop) == 0)


def test_a_long_broken_history_is_mended_by_a_worker(hops, model):
    past = {"role": "assistant", "content": "", "tool_calls": [chat.call(0, "shell", "{'a': [%s]}" % ("1," * 20_000))]}
    model.answer(chat.whole(TEXT))
    (hop := hops()).post(chat.PATH, chat.request({"request": {"messages": [past]}}))
    [call] = json.loads(model.requests[-1].body)["messages"][0]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"a": [1] * 20_000}
    assert hop.workers()


LONG_REQUEST = chat.request({"request": {"user": "u" * 70 * KIB}})
LONG_REQUESTS = {
    "declared": (lambda: LONG_REQUEST, None),
    "chunked": (lambda: iter([LONG_REQUEST[:99], LONG_REQUEST[99:]]), None),
    "inflated": (lambda: gzip.compress(LONG_REQUEST), {"Content-Encoding": "gzip"}),
}
LONG_CALL = {"calls": [["shell", f'{{"command": "{"a" * 70 * KIB}"}}']], "finish": "tool_calls"}
LONG_REPLIES = {
    "whole": (chat.whole(LONG_CALL), {}),
    "inflated": (gzip.compress(chat.whole(LONG_CALL)), {"headers": {"Content-Encoding": "gzip"}}),
    "streamed": (b"".join(chat.events(LONG_CALL, KIB)), {"content_type": "text/event-stream"}),
}


@pytest.mark.parametrize(("body", "headers"), LONG_REQUESTS.values(), ids=LONG_REQUESTS)
def test_a_request_past_the_limit_is_refused_except_in_observe(hops, model, body, headers):
    model.answer(chat.whole(TEXT))
    answer = hops(**SMALL).post(chat.PATH, body(), headers)
    assert (answer.status, answer.json["error"]["code"]) == (413, "request_too_large")
    assert hops("observe", **SMALL).post(chat.PATH, body(), headers).body == chat.whole(TEXT)
    assert (gzip.decompress if headers else bytes)(model.requests[-1].body) == LONG_REQUEST


@pytest.mark.parametrize(("body", "options"), LONG_REPLIES.values(), ids=LONG_REPLIES)
def test_a_reply_past_the_limit_is_an_error_except_in_observe(hops, model, body, options):
    model.answer(body, **options)
    answer = hops(**SMALL).post(chat.PATH, chat.request({}))
    error = chat.read_stream(answer.body).error if "content_type" in options else answer.json["error"]
    assert error["code"] == "too_large"
    before = faults(watching := hops("observe", **SMALL), "too_large")
    assert watching.post(chat.PATH, chat.request({})).body == body
    eventually(lambda: faults(watching, "too_large") == before + 1)


def test_text_that_is_not_held_has_no_limit(hops, model):
    events = chat.events({"content": "word " * 50 * KIB, "finish": "stop"}, KIB)
    model.script = lambda request: request.stream(events)
    assert hops(**SMALL).post(chat.PATH, chat.request({})).body == b"".join(events)


@both_modes
def test_a_full_budget_refuses_a_new_request_and_spares_a_reply_under_way(hops, model, mode):
    hop, holding = hops(mode, **SMALL), [*OPENING, arguments("a" * 50 * KIB)]
    whole_call = [*holding, chat.event({}, "length"), chat.DONE]
    go_on, before = pausing(model, holding), faults(hop, "overloaded")
    with asking(hop):
        eventually(lambda: held(hop) > 50 * KIB)
        model.answer(chat.whole(TEXT))
        large_request = hop.post(chat.PATH, chat.request({"request": {"user": "u" * 50 * KIB}}))
        model.script = lambda request: request.stream(whole_call)
        large_call = hop.post(chat.PATH, chat.request({}))
        go_on.set()
    assert faults(hop, "overloaded") == before + 1
    if mode == "observe":
        assert (large_request.body, large_call.body) == (chat.whole(TEXT), b"".join(whole_call))
    else:
        assert (large_request.status, chat.read_stream(large_call.body).finish) == (503, "length")


def test_equal_tool_schemas_are_held_once(sidecar, upstream):
    hop, over = sidecar(QWEN_MODEL_URL=upstream.url), threading.Event()

    def opening():
        yield OPENING[0]
        over.wait(60)

    upstream.script = lambda request: request.stream(opening())
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"description": "d" * 100_000}}}]
    with contextlib.ExitStack() as streams:
        for _ in range(5):
            streams.enter_context(asking(hop, body=chat.request({"request": {"tools": tools}}))).getresponse()
        assert 100_000 < held(hop) < 200_000
        over.set()
    eventually(lambda: held(hop) == 0)
