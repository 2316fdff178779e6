"""Envelopes and model replies: what is sent, what the upstream answers, and what a right answer is."""

import asyncio
import json

from aiohttp import web

from tests.bench.workload import Workload
from tests.shims.apis.replies import chat
from tests.shims.apis.replies.script import TOOLS

STREAMS = 60
TOKENS_PER_SECOND = 40
EVENTS = 240
ARGUMENTS = {"command": "ls -l /srv", "timeout": 30}


def result_of(size):
    """Rows such as a search gives: many short strings and brackets, which cost more than long text."""
    row = {"id": 104729, "title": "Rolling updates", "score": 0.8125, "tags": ["ops", "k8s"], "seen": True}
    return json.dumps({"rows": [row] * (size // (len(json.dumps(row)) + 2))}).encode()


def old_pod(url, folder=None):
    """Every other setting is at its default."""
    urls = {"QWEN_MODEL_URL": url, "QWEN_TOOL_SEARCH_URL": f"{url}/tools/search"}
    return urls | {"QWEN_OUTPUT_FORMAT": "xml", "QWEN_SCHEMA_VERSION": "v2.0"}


def _tool(name, target, size, callers):
    request, result = b'{"query": "rolling updates"}', result_of(size)
    written = b'{"schema_version": "v2.1", "state": "completed", "result": %b}' % result
    translated = b"<response><status>completed</status><result>%b</result></response>" % result
    checks = written.__eq__, translated.__eq__
    return Workload(name, target, "/tools/search", request, written, *checks, old_pod, callers=callers)


def prompt(size, **more):
    turn = {"role": "user", "content": 'List the files in "/srv", then say what changed.\n' * 20}
    messages = [turn] * max(1, size // len(json.dumps(turn)))
    return json.dumps({"model": "qwen", "messages": messages, "tools": TOOLS, **more}).encode()


def _has_the_call(body):
    return json.loads(json.loads(body)["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]) == ARGUMENTS


def _has_every_token(body):
    return body.count(b' token"') == EVENTS and body.rstrip().endswith(b"[DONE]")


async def _stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(OPENING)
    for token in TOKENS:
        await asyncio.sleep(1 / TOKENS_PER_SECOND)
        await response.write(token)
    await response.write_eof(CLOSING)
    return response


REPLY = chat.whole({"calls": [["shell", json.dumps(ARGUMENTS)]], "finish": "tool_calls"})
TOKENS = [chat.event({"content": f" {number} token"}) for number in range(EVENTS)]
OPENING, CLOSING = chat.event({"role": "assistant", "content": ""}), chat.event({}, "stop") + chat.DONE
STREAM = Workload(
    "streamed event",
    1.25,
    chat.PATH,
    prompt(0, stream=True),
    _stream,
    _has_every_token,
    callers=STREAMS,
    operations=EVENTS + 3,
)
WORKLOADS = [
    _tool("1 KB tool call", 1.5, 1000, 8),
    _tool("1 MB tool result", 4, 1_000_000, 2),
    Workload("chat reply", 1.5, chat.PATH, prompt(0), REPLY, _has_the_call),
    Workload("200 KB prompt", 1.7, chat.PATH, prompt(200_000), REPLY, _has_the_call),
    STREAM,
]
