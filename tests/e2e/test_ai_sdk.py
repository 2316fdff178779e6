"""The AI SDK's OpenAI-compatible provider, which OpenCode uses, reads every repaired chat reply."""

import json
import subprocess

import pytest

from tests.e2e import CACHE, HERE
from tests.harness import Sidecar, Upstream, environment
from tests.proxy.model_hop.test_clients import is_repaired
from tests.shims.apis.replies import cases_for, chat, judge

CASES = {case["id"]: case for case in cases_for(chat) if is_repaired(case)}
ASKS = [
    (name, stream) for name, case in CASES.items() for stream in (True, False) if stream or chat.can_say_whole(case)
]


def say_the_case(request):
    fields = json.loads(request.body)
    case = CASES[fields["model"]]
    return request.stream(chat.events(case, 16)) if fields.get("stream") else request.reply(chat.whole(case))


@pytest.fixture(scope="module")
def seen():
    """Node starts once, and asks for every case."""
    asks = [{"id": name, "request": json.loads(chat.request(CASES[name])), "stream": stream} for name, stream in ASKS]
    with Upstream() as model, Sidecar(QWEN_MODEL_URL=model.url, QWEN_THINK_TAGS="move") as sidecar:
        model.script = say_the_case
        printed = subprocess.check_output(
            ["node", HERE / "ai_sdk.cjs"],
            input=json.dumps({"url": sidecar.url, "asks": asks}).encode(),
            env=environment({"NODE_PATH": str(CACHE / "ai-sdk/node_modules")}),
        )
    return dict(zip(ASKS, json.loads(printed), strict=True))


@pytest.mark.parametrize(("name", "stream"), ASKS)
def test_the_provider_reads_a_repaired_reply(seen, name, stream):
    wanted = judge(CASES[name], chat, 16, cut_call="reject")
    assert seen[name, stream] == {"content": wanted.content, "calls": wanted.parsed_calls, "errors": []}
