"""The official clients, with their stream helpers, read every repaired reply through a real sidecar."""

import json
import threading

import pytest

from tests.harness import Sidecar, Upstream
from tests.shims.apis.replies import FORMS, cases_for, chat, judge, messages, responses
from tests.shims.apis.replies.markup import qwen_tagged

WRITING = {"content": "Writing.", "calls": [["write", '{"path": "a", "content": "b"}']], "finish": "tool_calls"}
LEAKED = {"content": f"So:{qwen_tagged([['shell', {'command': 'ls'}]])}", "finish": "stop"}
every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def is_repaired(case):
    return case["want"]["verdict"] == "repaired" or case["want"].get("fault") == "truncated_call"


class Agent:
    """Asks through the sidecar, and returns the content and the calls that the client has put together."""

    def __init__(self, url):
        import anthropic  # at the top, each parallel worker would pay for these slow imports
        import openai

        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
        self.anthropic = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)
        self.connection_errors = openai.APIConnectionError, anthropic.APIConnectionError

    def ask(self, form, case, stream, on_event=lambda event: None):
        fields = json.loads(form.request(case))
        # As an extra body, tools and formats reach the server without turning on the helpers' own parsing.
        options = {name: fields.pop(name) for name in ("model", "messages", "input") if name in fields}
        options |= {"max_tokens": fields.pop("max_tokens")} if form is messages else {}
        api = {chat: self.openai.chat.completions, responses: self.openai.responses, messages: self.anthropic.messages}
        if not stream:
            return READERS[form](api[form].create(**options, extra_body=fields))
        with api[form].stream(**options, extra_body=fields) as events:
            for event in events:
                on_event(event)
            if form is chat:
                return read_chat(events.current_completion_snapshot)
            return read_message(events.get_final_message()) if form is messages else read_response(event.response)


def read_chat(completion):
    message = completion.choices[0].message
    assert message.role == "assistant"
    calls = [[call.function.name, json.loads(call.function.arguments)] for call in message.tool_calls or ()]
    return message.content or "", calls


def read_response(response):
    calls = [[item.name, json.loads(item.arguments)] for item in response.output if item.type == "function_call"]
    return response.output_text, calls


def read_message(message):
    calls = [[block.name, block.input] for block in message.content if block.type == "tool_use"]
    return "".join(block.text for block in message.content if block.type == "text"), calls


READERS = {chat: read_chat, responses: read_response, messages: read_message}


@pytest.fixture(scope="module")
def model():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def agent(model):
    with Sidecar(QWEN_MODEL_URL=model.url, QWEN_THINK_TAGS="move", QWEN_HEARTBEAT_SECONDS="0.1") as sidecar:
        agent = Agent(sidecar.url)
        with agent.openai, agent.anthropic:
            yield agent


@pytest.mark.parametrize(
    ("form", "case"),
    [
        pytest.param(form, case, id=f"{name}-{case['id']}")
        for name, form in FORMS.items()
        for case in filter(is_repaired, cases_for(form))
    ],
)
def test_the_client_reads_a_repaired_reply(agent, model, form, case):
    wanted = judge(case, form, 16, cut_call="reject")
    model.script = lambda request: request.stream(form.events(case, 16))
    assert agent.ask(form, case, stream=True) == (wanted.content, wanted.parsed_calls)
    if form.can_say_whole(case):
        model.answer(form.whole(case))
        assert agent.ask(form, case, stream=False) == (wanted.content, wanted.parsed_calls)


@pytest.mark.parametrize("form", [chat, responses], ids=["chat", "responses"])  # anthropic hides its pings
@pytest.mark.parametrize("case", [WRITING, LEAKED], ids=["healthy", "repaired"])
def test_the_client_accepts_heartbeats(agent, model, form, case):
    heard = threading.Event()

    def note(event):
        if event.type == "response.in_progress" or (event.type == "chunk" and is_heartbeat(event.chunk)):
            heard.set()

    def is_heartbeat(chunk):
        return [(choice.delta.to_dict(), choice.finish_reason) for choice in chunk.choices] == [({}, None)]

    def events():
        *most, last = form.events(case, 4)
        yield from most
        heard.wait(20)
        yield last

    model.script = lambda request: request.stream(events())
    wanted = judge(case, form)
    assert agent.ask(form, case, stream=True, on_event=note) == (wanted.content, wanted.parsed_calls)
    assert heard.is_set()


@every_api
def test_the_client_sees_a_stream_that_stops_as_a_failed_connection(agent, model, form):
    model.script = lambda request: request.stream(form.events(WRITING, 4)[:-5])
    with pytest.raises(agent.connection_errors):
        agent.ask(form, WRITING, stream=True)
