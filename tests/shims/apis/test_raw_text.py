"""Taking the raw text out of recorded replies, and judging them by it."""

import json
from collections import Counter

import jsonschema_rs
import pytest

from shims.apis import APIS
from shims.apis.raw_text import CHAT, RESPONSES, Asked, TokenIds
from shims.calls import RawText
from tests.fuzz.targets import raw as fuzzed_raw
from tests.fuzz.targets import taps as fuzzed_taps
from tests.shims.apis.replies import FORMS, recorded, relay
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.script import pieces

SOURCES = [("vllm", "chat"), ("vllm", "responses"), ("sglang", "chat")]
BOTH, NEITHER = Asked(option=True, header=True), Asked(option=False, header=False)

every_source = pytest.mark.parametrize(("server", "api"), SOURCES)


def tap_for(api, asked=BOTH, max_line=1 << 20):
    return APIS[FORMS[api].PATH].raw_source.tap(asked, None, max_line)


def tapped(exchange, asked=BOTH, size=1 << 20, respell=bytes):
    """What the tap lets through, and the raw text."""
    tap, reply = tap_for(exchange["api"], asked), respell(exchange["reply"].encode())
    is_stream = exchange["request"]["stream"]
    passed = b"".join(map(tap.feed, pieces(reply, size))) + tap.close() if is_stream else tap.whole(reply)
    if isinstance(result := tap.result(), TokenIds):
        result = result.text_in(recorded.detokenized(exchange["server"], result.request("qwen")))
    return passed, result


def mistakes(exchange, body):
    """How many calls that pass their schema the model did not mean, and how many that it meant are missing."""
    tools = (tool.get("function", tool) for tool in exchange["request"]["tools"])
    schemas = {tool["name"]: tool["parameters"] | {"additionalProperties": False} for tool in tools}
    ran = [call for call in recorded.calls_in(body) if jsonschema_rs.is_valid(schemas.get(call[0], False), call[1])]
    ran, made = (Counter(json.dumps(call, sort_keys=True) for call in calls) for calls in (ran, exchange["made"]))
    return (ran - made).total(), (made - ran).total()


@every_source
def test_no_recorded_reply_fares_worse_and_the_misparsed_ones_are_set_right(server, api):
    for exchange in recorded.exchanges(server=server, api=api):
        came, raw = tapped(exchange)
        name, want = exchange["case"], exchange.get("want", {})
        assert came == recorded.unasked(exchange), name
        judging = Driver(FORMS[api].PATH, json.dumps(exchange["request"]).encode(), raw)
        sent = relay(judging, [came]) if exchange["request"]["stream"] else judging.whole(came)
        if exchange.get("healthy"):
            assert (sent, judging.verdict) == (came, "valid"), name
        elif "undecidable" not in exchange:
            most = map(min, mistakes(exchange, came), want.get("eager", (9, 9)))
            assert all(map(int.__le__, mistakes(exchange, sent), most)), name
        assert "fault" not in want or want["fault"] in judging.codes, name


@every_source
@pytest.mark.parametrize("size", [1, 7, 211])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_stream_is_stripped_alike_in_any_pieces(server, api, size, newline):
    [exchange] = recorded.exchanges(case="xml-text-call", server=server, api=api, stream=True)
    passed, raw = tapped(exchange, size=size, respell=lambda reply: reply.replace(b"\n", newline))
    assert passed == recorded.unasked(exchange).replace(b"\n", newline)
    assert (raw.text.partition("\n")[0], raw.text[-12:], raw.tokens) == ("I should act.", "</tool_call>", 53)


@every_source
def test_what_the_client_asked_for_is_read_and_stays(server, api):
    for exchange in recorded.exchanges(case="xml-call", server=server, api=api):
        assert tapped(exchange, NEITHER) == (exchange["reply"].encode(), tapped(exchange)[1])


@every_source
def test_a_reply_that_a_gateway_has_spaced_out_is_stripped_too(server, api):
    [exchange] = recorded.exchanges(case="xml-call", server=server, api=api, stream=False)
    passed, raw = tapped(exchange, respell=lambda reply: json.dumps(json.loads(reply), indent=1).encode())
    assert (json.loads(passed), raw) == (json.loads(recorded.unasked(exchange)), tapped(exchange)[1])


@pytest.mark.parametrize(
    ("came", "passed"),
    [
        ('"choices":[],"sglext":{"input_ids":[1],"output_ids":[[2]]}', '"choices":[],"sglext":{"input_ids":[1]}'),
        ('"choices":[],"sglext":{"output_ids":[[2]],"more":1}', '"choices":[],"sglext":{"more":1}'),
        ('"choices":[],"usage":{"n":1},"sglext":{"output_ids":[[2]]}', '"choices":[],"usage":{"n":1}'),
        (
            '"choices":[{"delta":{},"logprobs":{"content":[]},"finish_reason":null,"token_ids":[2]}]',
            '"choices":[{"delta":{},"logprobs":{"content":[]},"finish_reason":null,"token_ids":null}]',
        ),
        (r'"choices":[{"delta":{"content":"\"token_ids\":[2]"}}]',) * 2,
    ],
)
def test_all_else_in_a_chunk_stays(came, passed):
    assert tap_for("chat").feed(f"data: {{{came}}}\n\n".encode()) == f"data: {{{passed}}}\n\n".encode()


def test_a_schema_that_a_response_echoes_is_left_alone():
    reply = (
        '{"tools":[{"default":{"input_messages":[1],"output_messages":[2]}}],"input_messages":%s,"output_messages":%s}'
    )
    messages = '[{"message":"]","tokens":[7]}]'
    tap = tap_for("responses")
    assert tap.whole((reply % (messages, messages)).encode()) == (reply % ("null", "null")).encode()
    assert tap.result() == RawText("]", 1)


def test_a_stream_keeps_none_of_the_prompts_ids():
    first = b'data: {"choices":[],"prompt_token_ids":%b}\n\n'
    tap = tap_for("chat")
    assert b"".join(map(tap.feed, pieces(first % (b"[%b1]" % (b"12345," * 100_000)), 65536))) == first % b"null"
    assert tap.held_bytes == 0


def test_a_line_past_the_limit_is_passed_on_for_the_exchange_to_refuse():
    tap = tap_for("chat", max_line=100)
    assert [len(tap.feed(b"x" * 60)) for _ in range(3)] == [0, 120, 60]


@pytest.mark.parametrize("option", [CHAT.option, RESPONSES.option])
def test_an_option_is_added_and_every_other_byte_stays(option):
    assert option.added_to(b' {"n": 1.10 }\n') == b' {"n": 1.10 ,"%b":true}' % option.name.encode()
    assert (
        option.set_in(b'{"%b": false, "n": 1.10}' % option.name.encode())
        == b'{"%b":true,"n":1.10}' % option.name.encode()
    )


@pytest.mark.parametrize("target", [fuzzed_raw, fuzzed_taps])
def test_a_fuzz_target_accepts_its_seeds(target):
    for data, choices in target.seeds():
        target.check(data, **choices)
