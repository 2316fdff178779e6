"""The work that is measured: what is sent, what the upstream answers, and what a right answer is."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.replies import chat
from tests.replies.script import TOOLS

STREAMS = 60
TOKENS_PER_SECOND = 40
EVENTS = 240
ARGUMENTS = {"command": "ls -l /srv", "timeout": 30}


@dataclass(frozen=True)
class Workload:
    name: str
    target: float  # the sidecar's CPU over the bare relay's
    path: str
    request: bytes
    is_right: Callable[[bytes], bool]
    callers: int = 8
    operations: int = 1  # in each request


def result_of(size):
    """Rows such as a search gives: many short strings and brackets, which cost more than long text."""
    row = {"id": 104729, "title": "Rolling updates", "score": 0.8125, "tags": ["ops", "k8s"], "seen": True}
    return json.dumps({"rows": [row] * (size // (len(json.dumps(row)) + 2))}).encode()


def _tool(name, target, path, size, callers):
    result = result_of(size)
    written = b'{"schema_version": "v2.1", "state": "completed", "result": %b}' % result
    ANSWERS[path] = written
    TRANSLATED[path] = b"<response><status>completed</status><result>%b</result></response>" % result
    return Workload(name, target, path, b'{"query": "rolling updates"}', written.__eq__, callers)


def _prompt(size, **more):
    turn = {"role": "user", "content": 'List the files in "/srv", then say what changed.\n' * 20}
    messages = [turn] * max(1, size // len(json.dumps(turn)))
    return json.dumps({"model": "qwen", "messages": messages, "tools": TOOLS, **more}).encode()


def _has_the_call(body):
    return json.loads(json.loads(body)["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]) == ARGUMENTS


def _has_every_token(body):
    return body.count(b' token"') == EVENTS and body.rstrip().endswith(b"[DONE]")


ANSWERS = {chat.PATH: chat.whole({"calls": [["shell", json.dumps(ARGUMENTS)]], "finish": "tool_calls"})}
TRANSLATED = {}
TOKENS = [chat.event({"content": f" {number} token"}) for number in range(EVENTS)]
OPENING, CLOSING = chat.event({"role": "assistant", "content": ""}), chat.event({}, "stop") + chat.DONE
STREAM_REQUEST = _prompt(0, stream=True)
WORKLOADS = [
    _tool("1 KB tool call", 1.5, "/tools/small", 1000, 8),
    _tool("1 MB tool result", 4, "/tools/large", 1_000_000, 2),
    Workload("chat reply", 1.5, chat.PATH, _prompt(0), _has_the_call),
    Workload("200 KB prompt", 1.7, chat.PATH, _prompt(200_000), _has_the_call),
    Workload("streamed event", 1.25, chat.PATH, STREAM_REQUEST, _has_every_token, STREAMS, EVENTS + 3),
]
