"""The few fields of a chat request that matter here. The prompt is skipped over, never built."""

from itertools import chain, compress
from operator import attrgetter
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from shims.apis.request import (
    Layout,
    RawOptions,
    Request,
    broken_among,
    constraints_of,
    may_read_raw,
    reshaping_of,
    switch,
)
from shims.apis.tools import Declared
from shims.apis.wire import mapping, string

LAYOUT = Layout("messages")


class _Function(Struct, gc=False):
    name: Any = None
    parameters: Raw = Raw()
    arguments: Raw = Raw()


class _Entry(Struct, gc=False):
    """A tool, or a past call."""

    function: _Function | None = None
    custom: _Function | None = None


class _Message(Struct, gc=False):
    role: Any = None
    content: Raw = Raw()
    tool_calls: list[_Entry] | None = None
    tools: list[_Entry] | None = None


class _Body(Struct, gc=False):
    model: Any = None
    messages: list[_Message] | None = None
    tools: list[_Entry] | None = None
    tool_choice: Any = None
    parallel_tool_calls: Any = None
    web_search_options: Any = None
    response_format: Any = None
    max_completion_tokens: Any = None
    max_tokens: Any = None
    n: Any = None
    store: Any = None
    logprobs: Any = None
    prompt_logprobs: Any = None
    return_token_ids: Raw = Raw()
    return_output_ids_in_sglext: Any = None
    echo: Any = None
    include_reasoning: Any = None
    reasoning: Any = None
    continue_final_message: Any = None


_decode = Decoder(_Body).decode


def parse_request(data: bytes) -> Request:
    body = _decode(data)
    messages, declared = body.messages or [], Declared()
    calling = list(compress(enumerate(messages), map(attrgetter("tool_calls"), messages)))
    entries = [*(body.tools or ()), *chain.from_iterable(filter(None, map(attrgetter("tools"), messages)))]
    has_server_tools = body.web_search_options is not None
    for entry in entries:
        if entry.function:
            declared.add(entry.function.name, entry.function.parameters)
        elif entry.custom:
            declared.add(entry.custom.name, None)
        else:
            has_server_tools = True
    history = [
        (("messages", m, "tool_calls", c, "function", "arguments"), call.function.name, call.function.arguments)
        for m, message in calling
        for c, call in enumerate(message.tool_calls or ())
        if call.function
    ]
    reshaping = reshaping_of(
        messages,
        lambda message: not message.tools,
        takes_one_system=True,
        empty_tools=body.tools == [],
        lacking_content=[m for m, message in calling if not message.content],
    )
    tools = declared.tool_set(body.tool_choice, parallel=body.parallel_tool_calls is not False)
    cap = body.max_completion_tokens or body.max_tokens
    constraints = constraints_of(tools, body.response_format, cap, _continues(body), body.n)
    # vLLM echoes no text where it returns ids.
    raw = RawOptions(switch(body.return_token_ids), bool(body.return_output_ids_in_sglext), takes_option=not body.echo)
    is_by_token = body.logprobs or body.prompt_logprobs is not None or raw.vllm or raw.sglang
    return Request(
        string(body.model),
        len(data),
        constraints,
        broken_among(history, LAYOUT),
        reshaping,
        is_repeatable=constraints.choices == 1 and not (is_by_token or body.store),
        has_server_tools=has_server_tools,
        hides_reasoning=body.include_reasoning is False or bool(mapping(body.reasoning).get("exclude")),
        raw=raw if may_read_raw(constraints, body.store) else None,
    )


def _continues(body: _Body) -> bool:
    """vLLM and SGLang continue a last assistant message when they are told to, and llama.cpp always does."""
    if body.continue_final_message is not None:
        return bool(body.continue_final_message)
    return bool(body.messages and body.messages[-1].role == "assistant")
