"""Cases as `/v1/messages`."""

import json

from tests.shims.apis.replies.script import Seen, chat_fields, encode, named_event, named_events, pieces

PATH = "/v1/messages"
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
FINISHES = {reason: finish for finish, reason in STOP_REASONS.items()}
HEAD = {"id": "msg_1", "type": "message", "role": "assistant", "model": "qwen-served"}


def can_say(case):
    """`end_turn` beside a parsed call is not put right."""
    if {"deltas", "ending"} & case.keys() or case.get("id") == "calls-but-said-stop":
        return False
    return all(arguments for _, arguments in case.get("calls", ()))


def can_say_whole(case):
    """Arguments are part of the reply's own JSON, so they cannot be broken."""
    try:
        return all(isinstance(json.loads(arguments), dict) for _, arguments in case.get("calls", ()))
    except ValueError:
        return False


def request(case):
    chat = chat_fields(case)
    fields = {
        "model": "qwen",
        "max_tokens": chat.get("max_tokens", 999),
        "messages": chat.get("messages", [{"role": "user", "content": "Go."}]),
    }
    functions = [tool["function"] for tool in chat.get("tools", ())]
    fields["tools"] = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
    if isinstance(choice := chat.get("tool_choice"), dict):
        fields["tool_choice"] = {"type": "tool", "name": choice["function"]["name"]}
    elif choice:
        fields["tool_choice"] = {"type": {"required": "any"}.get(choice, choice)}
    if "response_format" in chat:
        fields["output_config"] = {"format": {"type": "json_schema", "schema": {}}}
    return encode(fields)


def _blocks(case):
    """Each block while it is empty, with the type and field of its deltas, and its text."""
    if case.get("reasoning"):
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", case["reasoning"]
    if case.get("content"):
        yield {"type": "text", "text": ""}, "text_delta", "text", case["content"]
    for n, (name, arguments) in enumerate(case.get("calls", ())):
        block = {"type": "tool_use", "id": f"call_{n}", "name": name, "input": {}}
        yield block, "input_json_delta", "partial_json", arguments


def whole(case):
    content = [
        block | ({"input": json.loads(text)} if "input" in block else {name: text})
        for block, _, name, text in _blocks(case)
    ]
    usage = {"input_tokens": 5, "output_tokens": case.get("completion_tokens", 9)}
    return encode(HEAD | {"content": content, "stop_reason": STOP_REASONS[case["finish"]], "usage": usage})


def events(case, size):
    message = HEAD | {"content": [], "stop_reason": None, "usage": {"input_tokens": 5, "output_tokens": 0}}
    stream = [{"type": "message_start", "message": message}]
    for index, (block, kind, name, text) in enumerate(_blocks(case)):
        deltas = [{"type": kind, name: piece} for piece in pieces(text, size)]
        deltas += [{"type": "signature_delta", "signature": "signed"}] * ("signature" in block)
        stream.append({"type": "content_block_start", "index": index, "content_block": block})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": STOP_REASONS[case["finish"]], "stop_sequence": None}
    usage = {"output_tokens": case.get("completion_tokens", 9)}
    stream += [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
    return list(map(named_event, stream))


def _seen(blocks, stop_reason):
    calls = [block for block in blocks if block["type"] == "tool_use"]
    return Seen(
        "".join(block.get("text", "") for block in blocks),
        "".join(block.get("thinking", "") for block in blocks),
        [[call["name"], _arguments(call)] for call in calls],
        FINISHES.get(stop_reason),
        ids=[call["id"] for call in calls],
    )


def _arguments(block):
    """Spelled one way, since a whole reply keeps no spelling."""
    try:
        return json.dumps(json.loads(block["partial_json"]) if "partial_json" in block else block["input"])
    except ValueError:
        return block["partial_json"]


def read_whole(body):
    reply = json.loads(body)
    return _seen(reply["content"], reply["stop_reason"])


def read_stream(stream):
    blocks, is_open, stop_reason, note = [], False, None, None
    *_, last = events = list(named_events(stream))
    for data in events:
        note = data.get("qwen_sidecar", note)
        if data["type"] == "content_block_start":
            assert (is_open, data["index"]) == (False, len(blocks))
            blocks.append(data["content_block"])
            is_open = True
        elif data["type"].startswith("content_block"):
            assert (is_open, data["index"]) == (True, len(blocks) - 1)
            is_open = data["type"] != "content_block_stop"
            for name in data.get("delta", {}).keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + data["delta"][name]
        elif data["type"] == "message_delta":
            assert not is_open
            stop_reason = data["delta"]["stop_reason"]
    assert last["type"] == "message_stop" or stop_reason is None
    seen = _seen(blocks, stop_reason)
    seen.note, seen.error = note, last.get("error")
    return seen
