"""Requests that go to the model server more than once."""

import json
import threading

import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.shims.apis.replies import FORMS, chat

SWALLOWED = {"content": "Looking.", "completion_tokens": 60, "finish": "stop"}
RESCUE = {"calls": [["now", "{}"]], "finish": "tool_calls"}
ODD = {"request": {"messages": [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Go."}]}}
KEY = {"Authorization": "Bearer key"}

every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
both_shapes = pytest.mark.parametrize("is_stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def model():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def hop(model):
    with Sidecar(QWEN_MODEL_URL=model.url, QWEN_MODEL_RETRIES=1, QWEN_HEARTBEAT_SECONDS=0.05) as running:
        yield running


def in_turn(model, *scripts):
    model.requests.clear()
    model.script = lambda request: scripts[len(model.requests) - 1](request)


def saying(form, case, is_stream):
    return lambda request: request.stream(form.events(case, 5)) if is_stream else request.reply(form.whole(case))


def refusing(status, body=b'{"error": "no"}'):
    return lambda request: request.reply(body, status=status)


def hanging_up(request):
    request.hang_up()


@every_api
@both_shapes
def test_a_dead_end_is_asked_again_and_counted_once(hop, model, form, is_stream):
    in_turn(model, saying(form, SWALLOWED, is_stream), saying(form, RESCUE, is_stream))
    tokens, replies = hop.metric("qwen_model_retry_tokens_total"), hop.metric("qwen_model_replies_total")
    body = hop.post(form.PATH, form.request({}), KEY).body
    assert (form.read_stream if is_stream else form.read_whole)(body).parsed_calls == [["now", {}]]
    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer key"] * 2
    assert hop.metric("qwen_model_retry_tokens_total") == tokens + 60
    assert hop.metric("qwen_model_replies_total") == replies + 1
    eventually(lambda: hop.metric("qwen_sidecar_buffered_bytes") == 0)


@both_shapes
@pytest.mark.parametrize("second", [refusing(400), refusing(200, b"<html>"), hanging_up], ids=["400", "html", "lost"])
def test_the_first_reply_stands_if_asking_again_fails(hop, model, is_stream, second):
    in_turn(model, saying(chat, SWALLOWED, is_stream), second)
    answer = hop.post(chat.PATH, chat.request({}))
    seen = (chat.read_stream if is_stream else chat.read_whole)(answer.body)
    faults = seen.note["faults"] if is_stream else [answer.headers["X-Qwen-Faults"]]
    assert (answer.status, seen.content, seen.finish, faults) == (200, "Looking.", "stop", ["swallowed_call"])


def test_heartbeats_go_out_until_the_second_attempt_begins(hop, model):
    heard = threading.Event()
    in_turn(
        model, saying(chat, SWALLOWED, True), lambda request: heard.wait(30) and saying(chat, RESCUE, True)(request)
    )
    with hop.connection() as client:
        client.request("POST", chat.PATH, chat.request({}))
        response, start = client.getresponse(), b""
        while start.count(b'"delta":{},') < 2:
            start += response.read1() or pytest.fail("the stream ended")
        heard.set()
        assert chat.read_stream(start + response.read()).finish == "tool_calls"


@pytest.mark.parametrize("prompt", ["Go.", "word " * 100_000], ids=["small", "edited-by-a-worker"])
def test_a_refused_request_is_reshaped(hop, model, prompt):
    in_turn(model, refusing(500), saying(chat, RESCUE, False))
    request = chat.request(ODD).replace(b"Go.", prompt.encode())
    answer = hop.post(chat.PATH, request)
    assert (answer.body, answer.headers["X-Qwen-Faults"]) == (chat.whole(RESCUE), "request_shape")
    assert model.requests[0].body == request
    assert [each["role"] for each in json.loads(model.requests[1].body)["messages"]] == ["system", "user"]


@pytest.mark.parametrize("second", [refusing(503), hanging_up], ids=["refused", "lost"])
def test_the_first_refusal_stands_if_the_reshaped_request_fails(hop, model, second):
    in_turn(model, refusing(400, b'{"error": "too long"}'), second)
    answer = hop.post(chat.PATH, chat.request(ODD))
    assert (answer.status, answer.body, len(model.requests)) == (400, b'{"error": "too long"}', 2)


def test_observe_sends_nothing_twice(sidecar, model):
    watching = sidecar(QWEN_MODEL_URL=model.url, QWEN_MODEL_RETRIES=1, QWEN_MODEL_MODE="observe")
    for first in (refusing(400), saying(chat, SWALLOWED, False)):
        in_turn(model, first)
        watching.post(chat.PATH, chat.request(ODD))
        assert [request.body for request in model.requests] == [chat.request(ODD)]
    assert watching.metric("qwen_model_faults_total", reason="swallowed_call") == 1
