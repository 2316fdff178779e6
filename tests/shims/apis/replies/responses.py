"""Cases as `/v1/responses`."""

import json

from tests.shims.apis.replies.script import Seen, chat_fields, encode, named_event, named_events, pieces

PATH = "/v1/responses"
HEAD = {"id": "resp_1", "object": "response", "created_at": 1, "model": "qwen-served"}
CUTS = {"length": "max_output_tokens", "content_filter": "content_filter"}


def can_say(case):
    """This API has no finish reason to be wrong about, and a reply that keeps a call does not become incomplete."""
    at_odds = case.get("finish") == ("stop" if "calls" in case else "tool_calls")
    want = case.get("want", {})
    goes_on = case.get("finish") == "tool_calls" and want.get("finish") == "length" and "calls" in want
    return not {"deltas", "ending"} & case.keys() and not at_odds and not goes_on


def can_say_whole(case):
    return True


def request(case):
    chat = chat_fields(case)
    fields = {"model": "qwen", "input": chat.get("messages", "Go."), "max_output_tokens": chat.get("max_tokens")}
    fields["tools"] = [{"type": "function"} | tool["function"] for tool in chat.get("tools", ())]
    if choice := chat.get("tool_choice"):
        fields["tool_choice"] = {"type": "function"} | choice["function"] if isinstance(choice, dict) else choice
    if "response_format" in chat:
        fields["text"] = {"format": chat["response_format"]}
    return encode(fields)


def response(case):
    output = []
    if text := case.get("reasoning"):
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "content": [_part("reasoning_text", text)]})
    if text := case.get("content"):
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": [_part("output_text", text) | {"annotations": []}]})
    for n, (name, arguments) in enumerate(case.get("calls", ())):
        item = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "status": "completed"}
        output.append(item | {"name": name, "arguments": arguments})
    reason = CUTS.get(case["finish"])
    status = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {"status": "completed"}
    return HEAD | status | {"output": output, "usage": {"output_tokens": case.get("completion_tokens", 9)}}


def _part(kind, text):
    return {"type": kind, "text": text}


def whole(case):
    return encode(response(case))


def _item_events(item, size):
    about = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from (("function_call_arguments.delta", about | {"delta": p}) for p in pieces(item["arguments"], size))
        yield "function_call_arguments.done", about | {"arguments": item["arguments"]}
    else:
        [part], about = item["content"], about | {"content_index": 0}
        yield "output_item.added", {"item": item | {"content": []}}
        yield "content_part.added", about | {"part": part | {"text": ""}}
        yield from ((f"{part['type']}.delta", about | {"delta": p, "logprobs": []}) for p in pieces(part["text"], size))
        yield f"{part['type']}.done", about | {"text": part["text"], "logprobs": []}
        yield "content_part.done", about | {"part": part}
    yield "output_item.done", {"item": item}


def events(case, size):
    final = response(case)
    stream = [("created", {"response": HEAD | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(final["output"]):
        stream += [(kind, fields | {"output_index": index}) for kind, fields in _item_events(item, size)]
    stream.append((final["status"], {"response": final}))
    numbered = ({"type": f"response.{kind}", "sequence_number": n} | fields for n, (kind, fields) in enumerate(stream))
    return list(map(named_event, numbered))


def _text(item):
    return item.get("arguments") or "".join(part["text"] for part in item.get("content", ()))


def _seen(items, texts, reply):
    def text_of(kind):
        return "".join(text for item, text in zip(items, texts, strict=True) if item["type"] == kind)

    calls = [item for item in items if item["type"] == "function_call"]
    reason = (reply.get("incomplete_details") or {}).get("reason")
    finishes = {None: "tool_calls" if calls else "stop"} | {name: finish for finish, name in CUTS.items()}
    assert not reply or reply["status"] == ("incomplete" if reason else "completed")
    return Seen(
        text_of("message"),
        text_of("reasoning"),
        [[call["name"], call["arguments"]] for call in calls],
        finishes[reason] if reply else None,
        ids=[call["call_id"] for call in calls],
    )


def read_whole(body):
    reply = json.loads(body)
    return _seen(reply["output"], [_text(item) for item in reply["output"]], reply)


def read_stream(stream):
    """Deltas, `done` events and the final response have to agree."""
    items, texts, done = [], [], 0
    *_, last = events = [data for data in named_events(stream) if data["type"] != "response.in_progress"]
    assert [data["sequence_number"] for data in events] == list(range(len(events)))
    for data in (data for data in events if "output_index" in data):
        assert data["output_index"] == done, "items come one after another"
        if data["type"] == "response.output_item.added":
            items.append(data["item"])
            texts.append("")
        assert data.get("item_id", data.get("item", {}).get("id")) == items[done]["id"]
        if data["type"].endswith(".delta"):
            texts[done] += data["delta"]
        elif data["type"] == "response.output_item.done":
            assert _text(data["item"]) == texts[done]
            items[done], done = data["item"], done + 1
        elif data["type"].endswith(".done"):
            assert data.get("part", data).get("text", data.get("arguments")) == texts[done]
    reply = last["response"] if last["type"] in ("response.completed", "response.incomplete") else {}
    assert not reply or (reply["output"], f"response.{reply['status']}") == (items, last["type"])
    seen = _seen(items, texts, reply)
    seen.note, seen.error = last.get("qwen_sidecar"), last.get("error")
    return seen
