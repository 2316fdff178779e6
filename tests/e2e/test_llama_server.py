"""llama-server's own parser and streaming code, driven by a scripted model and read by the official clients."""

import contextlib
import json
import subprocess
from dataclasses import dataclass

import anthropic
import openai
import pytest

from tests.e2e import CACHE, HERE
from tests.harness import Sidecar, call, eventually, free_port
from tests.proxy.model_hop.test_clients import Agent
from tests.shims.apis.replies import FORMS, chat, messages, responses
from tests.shims.apis.replies.markup import qwen_tagged

NOTES = {"path": "notes.md", "content": '# Notes\n\n- "Quotes", C:\\temp and <b>tags</b>\n- Café ✓ 日本語\n- The end.'}
CALLS = [["write", NOTES]]
SCRIPT = qwen_tagged(CALLS)
CUT = {"request": {"max_tokens": 25}}  # in the middle of the content

HALF = '{"path": "notes.md", "content": "# No'
ASKED = {"role": "user", "content": "Go."}
BROKEN_HISTORIES = {
    chat: {
        "messages": [
            ASKED,
            {"role": "assistant", "content": "", "tool_calls": [chat.call(0, "write", HALF)]},
            {"role": "tool", "tool_call_id": "call_0", "content": "error"},
        ]
    },
    responses: {
        "input": [
            ASKED,
            {"type": "function_call", "call_id": "call_0", "name": "write", "arguments": HALF},
            {"type": "function_call_output", "call_id": "call_0", "output": "error"},
        ]
    },
    messages: {
        "messages": [
            ASKED,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "write", "input": HALF}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0", "content": "error"}]},
        ]
    },
}

pytestmark = [
    pytest.mark.parametrize("form", FORMS.values(), ids=FORMS),
    pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"]),
]


@dataclass
class Pod:
    sidecar: Sidecar
    direct: Agent
    guarded: Agent

    @contextlib.contextmanager
    def expecting(self, verdict, *reasons):
        """The sidecar must count one reply with this verdict, and with these faults alone."""
        wanted = [("qwen_model_replies_total", {"verdict": verdict}, 1), ("qwen_model_faults_total", {}, len(reasons))]
        wanted += [("qwen_model_faults_total", {"reason": reason}, 1) for reason in reasons]
        before = [self.sidecar.metric(name, **labels) for name, labels, _ in wanted]
        yield
        eventually(lambda: self.sidecar.metric("qwen_sidecar_in_flight") == 0)
        after = [self.sidecar.metric(name, **labels) for name, labels, _ in wanted]
        assert after == [count + more for count, (*_, more) in zip(before, wanted, strict=True)], self.sidecar.logs[-3:]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "scripted.gguf"
    subprocess.run([CACHE / "pip/gguf/bin/python", HERE / "scripted_model.py", path], input=SCRIPT.encode(), check=True)
    return path


@contextlib.contextmanager
def running(model, *flags):
    address = f"127.0.0.1:{(port := free_port())}"
    command = [CACHE / "bin/llama-server", "--model", model, "--alias", "scripted", "--offline", "--jinja", *flags]
    command += ["--host", "127.0.0.1", "--port", str(port), "--chat-template-file", HERE / "template.jinja"]
    command += ["--threads", "1", "--parallel", "1", "--temp", "0", "--no-warmup"]

    def is_up():
        assert server.poll() is None, "llama-server ended"
        with contextlib.suppress(OSError):
            return call(address, "GET", "/health").status == 200

    with subprocess.Popen(command) as server:
        try:
            eventually(is_up, seconds=120)
            with Sidecar(QWEN_MODEL_URL=f"http://{address}") as sidecar:
                yield Pod(sidecar, Agent(f"http://{address}"), Agent(sidecar.url))
        finally:
            server.kill()


@pytest.fixture(scope="module")
def parsing(model):
    with running(model) as pod:
        yield pod


@pytest.fixture(scope="module")
def leaking(model):
    with running(model, "--skip-chat-parsing") as pod:
        yield pod


def test_a_healthy_call_arrives(parsing, form, stream):
    with parsing.expecting("valid"):
        assert parsing.guarded.ask(form, {}, stream) == ("", CALLS)


def test_leaked_markup_becomes_the_call(leaking, form, stream):
    assert leaking.direct.ask(form, {}, stream=False) == (SCRIPT, [])
    with leaking.expecting("repaired", "markup_in_content"):
        assert leaking.guarded.ask(form, {}, stream) == ("", CALLS)


@pytest.mark.parametrize("server", ["parsing", "leaking"])
def test_a_cut_call_arrives_as_a_rejection(request, server, form, stream):
    pod = request.getfixturevalue(server)
    with pod.expecting("invalid", "truncated_call"):
        content, [[name, arguments]] = pod.guarded.ask(form, CUT, stream)
    assert (content, name, list(arguments)) == ("", "write", ["_error"])


def test_a_broken_history_no_longer_fails_the_turn(parsing, form, stream, monkeypatch):
    body = json.dumps(json.loads(form.request({})) | BROKEN_HISTORIES[form])
    monkeypatch.setattr(form, "request", lambda case: body)
    # Messages holds arguments as a JSON value, so there it is the template that fails, with HTTP 400.
    with pytest.raises(anthropic.BadRequestError if form is messages else openai.InternalServerError):
        parsing.direct.ask(form, {}, stream)
    with parsing.expecting("valid", "history"):
        assert parsing.guarded.ask(form, {}, stream) == ("", CALLS)
