"""Replies of a vLLM that is asked for the raw text.

The upstream sends the ids to every contender, so that the bare relay carries the same bytes. Before it does, it has to
show the sidecar vLLM's signature, which it does in one reply whenever a sidecar does not ask.
"""

import asyncio
import json

from aiohttp import web

from tests.bench.basic_workloads import ARGUMENTS, EVENTS, STREAMS, TOKENS_PER_SECOND, prompt
from tests.bench.workload import Workload
from tests.shims.apis.replies import chat
from tests.shims.apis.replies.markup import qwen_tagged

PROMPT_TOKENS = 100_000
BYTES_IN_A_TOKEN = 4

WORDS = [f" word{number}" for number in range(EVENTS)]
# The first id of a reply tells `detokenize` which one it is.
RAW = {1: qwen_tagged([["write", {"path": "a.md", "content": "".join(WORDS)}]]), 2: qwen_tagged([["shell", ARGUMENTS]])}


def detokenize(request):
    return web.json_response({"prompt": RAW[json.loads(request)["tokens"][0]]})


def _compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def _ids(count):
    return [number * 7919 % 150_000 for number in range(count)]


def _chunk(delta, ids, finish=None, **more):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish, "token_ids": ids}
    return b"data: %b\n\n" % _compact(chat.HEAD | {"object": "chat.completion.chunk", "choices": [choice]} | more)


def _arguments(text, token, **head):
    return _chunk({"tool_calls": [{"index": 0, "function": {"arguments": text}} | head]}, [token])


OPENING = _chunk({"role": "assistant", "content": ""}, None, prompt_token_ids=_ids(1000))
CALL = [
    _arguments("", 1, **chat.call(0, "write", '{"path": "a.md", "content": "')),
    *(_arguments(word, 1000 + number) for number, word in enumerate(WORDS)),
    _arguments('"}', 3),
]
CLOSING = _chunk({}, [0], "tool_calls") + chat.DONE


def _whole():
    reply = json.loads(
        chat.whole({"calls": [["shell", json.dumps(ARGUMENTS)]], "finish": "tool_calls", "completion_tokens": 40})
    )
    reply["choices"][0]["token_ids"] = [2, *_ids(39)]
    return _compact(reply | {"prompt_token_ids": _ids(PROMPT_TOKENS)})


WHOLE = _whole()
SIGNED = _compact(json.loads(WHOLE) | {"prompt_token_ids": None}).replace(_compact([2, *_ids(39)]), b"null")


async def _has_yet_to_ask(request):
    return "x-sglext-return-output-ids" in request.headers and not (await request.read()).endswith(b'_ids":true}')


async def _stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    is_first = await _has_yet_to_ask(request)
    await response.write(
        _chunk({"role": "assistant", "content": ""}, None, prompt_token_ids=None) if is_first else OPENING
    )
    for chunk in CALL:
        await asyncio.sleep(1 / TOKENS_PER_SECOND)
        await response.write(chunk)
    await response.write_eof(CLOSING)
    return response


async def _reply(request):
    return web.Response(body=SIGNED if await _has_yet_to_ask(request) else WHOLE, content_type="application/json")


def _has_every_word(body):
    return body.count(b" word") == EVENTS and body.rstrip().endswith(b"[DONE]")


def _is_stripped_stream(body):
    return _has_every_word(body) and b"qwen_sidecar" not in body and b'prompt_token_ids":[' not in body


WORKLOADS = [
    Workload(
        "raw text: event of a streamed call",
        2,
        chat.PATH,
        prompt(0, stream=True),
        _stream,
        _has_every_word,
        _is_stripped_stream,
        callers=STREAMS,
        operations=len(CALL) + 3,
    ),
    Workload(
        "raw text: 100,000-token prompt",
        2,
        chat.PATH,
        prompt(PROMPT_TOKENS * BYTES_IN_A_TOKEN),
        _reply,
        WHOLE.__eq__,
        SIGNED.__eq__,
    ),
]
