"""Cases as `/v1/chat/completions`."""

import json

from tests.shims.apis.replies.script import Seen, chat_fields, encode, pieces

PATH = "/v1/chat/completions"
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "qwen-served", "system_fingerprint": "build-7"}
DONE = b"data: [DONE]\n\n"


def can_say(case):
    return True


def can_say_whole(case):
    return not {"deltas", "ending"} & case.keys()


def request(case):
    return encode({"messages": [{"role": "user", "content": "Go."}]} | chat_fields(case))


def usage(case):
    tokens = case.get("completion_tokens", 9)
    return {"prompt_tokens": 5, "completion_tokens": tokens, "total_tokens": 5 + tokens}


def call(n, name, arguments):
    return {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": arguments}}


def choice(case, index=0):
    message = {"role": "assistant", "content": case.get("content")}
    message |= {"reasoning_content": case["reasoning"]} if "reasoning" in case else {}
    message |= {"tool_calls": [call(n, *each) for n, each in enumerate(case["calls"])]} if "calls" in case else {}
    return {"index": index, "message": message, "finish_reason": case["finish"]}


def whole(case):
    return encode(HEAD | {"object": "chat.completion", "choices": [choice(case)], "usage": usage(case)})


def chunk(**fields):
    return b"data: %b\n\n" % encode(HEAD | {"object": "chat.completion.chunk"} | fields)


def event(delta, finish=None, index=0, **fields):
    return chunk(choices=[{"index": index, "delta": delta, "finish_reason": finish} | fields])


def deltas(case, size):
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in pieces(case.get("reasoning", ""), size))
    yield from ({"content": piece} for piece in pieces(case.get("content", ""), size))
    for n, (name, arguments) in enumerate(case.get("calls", ())):
        yield {"tool_calls": [{"index": n} | call(n, name, "")]}
        yield from ({"tool_calls": [{"index": n, "function": {"arguments": p}}]} for p in pieces(arguments, size))
    yield from map(json.loads, case.get("deltas", ()))


def events(case, size):
    body = [event(delta) for delta in deltas(case, size)]
    if "ending" in case:
        return [*body, case["ending"].encode()]
    return [*body, event({}, case["finish"]), chunk(choices=[], usage=usage(case)), DONE]


def read_whole(body, index=0):
    entry = json.loads(body)["choices"][index]
    message, calls = entry["message"], entry["message"].get("tool_calls", [])
    return Seen(
        message["content"] or "",
        message.get("reasoning_content", ""),
        [[each["function"]["name"], each["function"]["arguments"]] for each in calls],
        entry["finish_reason"],
        ids=[each["id"] for each in calls],
    )


def chunks(stream):
    *events, rest = stream.split(b"\n\n")
    assert rest == b""
    assert all(event.startswith(b"data: ") for event in events)
    return [json.loads(event[6:]) for event in events if event + b"\n\n" != DONE]


def read_stream(stream, index=0):
    seen, roles, used = Seen(), 0, False
    for data in chunks(stream):
        assert not seen.error
        seen.note = data.get("qwen_sidecar", seen.note)
        if "error" in data:
            seen.error = data["error"]
            continue
        assert not used, "usage is last"
        used = bool(data.get("usage"))
        for entry in (entry for entry in data["choices"] if entry["index"] == index):
            assert seen.finish is None, "the finish reason is last"
            delta, seen.finish = entry["delta"], entry["finish_reason"]
            roles += delta.get("role") is not None
            assert roles == 1 or delta == {}
            seen.content += delta.get("content") or ""
            seen.reasoning += delta.get("reasoning_content") or ""
            for piece in delta.get("tool_calls") or ():
                _read_piece(seen, piece)
    assert stream.endswith(DONE) == (seen.finish is not None and not seen.error) or index
    return seen


def _read_piece(seen, piece):
    function = piece["function"]
    if piece["index"] == len(seen.calls):
        assert piece["id"] and piece["id"] not in seen.ids and piece["type"] == "function"
        seen.ids.append(piece["id"])
        seen.calls.append([function["name"], ""])
    else:
        assert piece.get("id") is None and function.get("name") is None
    seen.calls[piece["index"]][1] += function["arguments"]
