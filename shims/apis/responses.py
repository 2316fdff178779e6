"""`/v1/responses`. Text and arguments come up to four times: as deltas, in two `done` events, and at the end."""

import hashlib
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from shims import jsontext
from shims.apis import sse
from shims.apis.adapter import Api, Broken, Faults, openai_error
from shims.apis.items import Entry, Item, ItemAdapter, Kind
from shims.apis.request import PastCall, Request, offer_of
from shims.apis.wire import Json, integer, mapping, mappings, string
from shims.calls import LENGTH, STOP, TOOL_CALLS, Call, End, Offer, Policy, syntax

_KINDS = {"message": Kind.TEXT, "reasoning": Kind.REASONING, "function_call": Kind.CALL}
# What each kind's text is called, in the types of its events and of its parts.
_STREAMS = {Kind.TEXT: "output_text", Kind.REASONING: "reasoning_text", Kind.CALL: "function_call_arguments"}
_TEXTUAL = (Kind.TEXT, Kind.REASONING)
_DELTAS = {kind: f"response.{name}.delta" for kind, name in _STREAMS.items()}
_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_ENDINGS = ("response.completed", "response.incomplete")


class _Entry(Struct):
    """A tool, or an item of the input."""

    type: Any = None
    name: Any = None
    parameters: Raw = Raw()
    arguments: Raw = Raw()


class _Body(Struct):
    model: Any = None
    input: list[_Entry] | str | None = None
    tools: list[_Entry] | None = None
    tool_choice: Any = None
    text: Any = None
    max_output_tokens: Any = None


_decode = Decoder(_Body).decode


def _read_request(data: bytes) -> Request:
    body = _decode(data)
    tools = {string(tool.name): tool.parameters for tool in body.tools or () if tool.type == "function"}
    history = [
        PastCall(("input", n, "arguments"), item.name, item.arguments)
        for n, item in enumerate(body.input if isinstance(body.input, list) else ())
        if item.type == "function_call"
    ]
    offer = offer_of(tools, body.tool_choice, mapping(body.text).get("format"), body.max_output_tokens)
    return Request(string(body.model), offer, history)


class ResponsesAdapter(ItemAdapter):
    def __init__(self, offer: Offer, policy: Policy, faults: Faults, salt: int) -> None:
        super().__init__(offer, policy, faults, salt)
        self._known: dict[Any, Item] = {}  # by `output_index` and by id, since servers leave out either
        self._created: Json = {}
        self._number_read: Any = None  # the last `sequence_number`
        self._number_sent = -1

    def whole(self, reply: Json) -> bool:
        if reply.get("status") not in (None, "completed", "incomplete") or not isinstance(reply.get("output"), list):
            return False  # a background response has nothing to judge yet
        self._read_response(reply, reply.get("status") == "incomplete")
        if changed := self.revised_items() is not None:
            self._revise_response(reply)
        return changed

    def route(self, event: bytes, data: Json) -> Entry | None:
        kind, body, index = data.get("type"), mapping(data.get("item")), integer(data.get("output_index"))
        if kind in _ENDINGS:
            response = mapping(data.get("response"))
            self._read_response(response, kind == "response.incomplete" or response.get("status") == "incomplete")
            self.over = True
            return None
        self._number_read = data.get("sequence_number", self._number_read)
        if kind == _ADDED and body:
            return Entry(event, self._add(body, index))
        if kind == _DONE and body:
            item = self._find(index, body.get("id"), body.get("call_id")) or self._add(body, index)
            self._read_item(item, body)
            return Entry(event, item)
        if ("item_id" in data or index is not None) and self.items:
            item = self._find(index, data.get("item_id")) or self.items[-1]
            item.blank = item.blank and not (data.get("logprobs") or string(kind).startswith("response.refusal"))
            text = string(data.get("delta")) if kind == _DELTAS.get(item.kind) else ""
            return Entry(event, item, text, integer(data.get("content_index")) or 0)
        if kind == "response.created":
            self._created = mapping(data.get("response"))
            self.identify(self._created)
        return Entry(event)

    def _add(self, body: Json, index: int | None) -> Item:
        kind = _KINDS.get(string(body.get("type")), Kind.OTHER)
        item = self.add_item(Kind.OTHER if body.get("namespace") else kind, body, index)
        self._known |= {key: item for key in (index, body.get("id"), body.get("call_id")) if type(key) in (str, int)}
        return item

    def _find(self, *keys: Any) -> Item | None:
        for key in keys:
            if type(key) in (str, int) and key in self._known:
                return self._known[key]
        return None

    def _read_item(self, item: Item, body: Json) -> None:
        """Takes an item in full, and with it any text that had no deltas."""
        item.body = body
        for n, part in enumerate(mappings(body.get("content")) if item.kind in _TEXTUAL else ()):
            item.blank &= part.get("type") == _STREAMS[item.kind] and not part.get("logprobs")
            if part.get("type") == _STREAMS[item.kind] and n not in item.texts:
                self.enqueue(Entry(b"", item, string(part.get("text")), n))

    def _read_response(self, response: Json, incomplete: bool) -> None:
        self.identify(response)
        unmatched: dict[str, list[Item]] = {}  # servers may give an item new ids here, so match by type and order
        for item in reversed(self.items):
            unmatched.setdefault(string(item.body.get("type")), []).append(item)
        for body in mappings(response.get("output")):
            streamed = unmatched.get(string(body.get("type")))
            item = streamed.pop() if streamed else self._add(body, None)
            self._read_item(item, body | {key: item.body[key] for key in ("id", "call_id") if key in item.body})
            self.enqueue(Entry(b"", item))
        self.tokens = integer(mapping(response.get("usage")).get("output_tokens"))
        # This API has no finish reason that could be at odds with the calls.
        self.finish = LENGTH if incomplete else TOOL_CALLS if any(map(_is_call, self.items)) else STOP

    def _revise_response(self, response: Json) -> None:
        response["output"] = self.output()
        if "output_text" in response:
            response["output_text"] = "".join(i.text(n) for i in self.items if i.kind is Kind.TEXT for n in i.texts)
        if self.finish == LENGTH and response.get("status") != "incomplete":
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}

    def parsed(self, item: Item) -> Call | None:
        body = item.body
        if item.kind is not Kind.CALL:
            return Call("", opaque=True, source=item) if _is_call(item) else None
        streamed, arguments = "".join(item.arguments), body.get("arguments")
        if arguments is not None and not isinstance(arguments, str):
            self.misshapen("arguments are not a string")
            arguments = jsontext.dumps(arguments).decode()
        if streamed and arguments and not _same(streamed, arguments):
            self.misshapen("a call's deltas and its item disagree")
        end = End.MISSING if body.get("status") == "incomplete" else End.SEEN
        return Call(string(body.get("name")), arguments or streamed, string(body.get("call_id")), end, source=item)

    def revised(self, item: Item) -> Json:
        if item.kind is Kind.CALL and (call := item.call):
            fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments, "status": "completed"}
            return {"type": "function_call"} | item.body | {"id": self._id(item)} | fields
        if not item.body:
            return {"type": "reasoning", "id": self._id(item), "summary": [], "content": [_reasoning(item.text())]}
        return item.body | {"content": self._parts(item, item.body)} if item.texts else item.body

    def _parts(self, item: Item, body: Json) -> list[Json]:
        parts = mappings(body.get("content")) or [{"type": _STREAMS[item.kind]}]
        return [part | {"text": item.text(n)} if n in item.texts else part for n, part in enumerate(parts)]

    def _id(self, item: Item) -> str:
        if given := string(item.body.get("id")):
            return given
        if item.call:
            return f"fc_{item.call.id.removeprefix('fc_')}"
        item_seed = syntax.encode(f"{self.seed} {item.position}")
        return f"rs_{hashlib.blake2b(item_seed, digest_size=12).hexdigest()}"

    def patched(self, data: Json, entry: Entry, item: Item) -> Json | None:
        kind = string(data.get("type"))
        if item.kind not in _TEXTUAL or kind.startswith("response.reasoning_summary"):
            return data
        if kind in (_ADDED, _DONE):
            done, body = kind == _DONE and item.texts, mapping(data.get("item"))
            return data | {"item": body | {"content": self._parts(item, body)}} if done else data
        data.setdefault("content_index", 0)
        if kind == _DELTAS[item.kind]:
            return data | {"delta": entry.text} if entry.text or data.get("logprobs") else None
        if entry.part in item.texts and kind == f"response.{_STREAMS[item.kind]}.done":
            data["text"] = item.text(entry.part)
        elif entry.part in item.texts and kind.endswith("_part.done"):
            data["part"] = mapping(data.get("part")) | {"text": item.text(entry.part)}
        return data

    def opening(self, item: Item) -> list[Json]:
        if item.kind is Kind.CALL:
            return [{"type": _ADDED, "item": self.revised(item) | {"arguments": "", "status": "in_progress"}}]
        part = self._about(item, "response.content_part.added", part=_reasoning(""))
        return [{"type": _ADDED, "item": self.revised(item) | {"content": []}}, part]

    def delta(self, item: Item, text: str) -> Json:
        return self._about(item, _DELTAS[item.kind], delta=text)

    def closing(self, item: Item) -> list[Json]:
        done, last = f"response.{_STREAMS[item.kind]}.done", {"type": _DONE, "item": self.revised(item)}
        if call := item.call:
            return [self._about(item, done, name=call.name, arguments=call.arguments), last]
        part = self._about(item, "response.content_part.done", part=_reasoning(item.text()))
        return [self._about(item, done, text=item.text()), part, last]

    def _about(self, item: Item, kind: str, **fields: Any) -> Json:
        return {"type": kind, "item_id": self._id(item)} | ({} if item.call else {"content_index": 0}) | fields

    def released(self) -> None:
        if type(self._number_read) is int:
            self._number_sent = self._number_read

    def write(self, data: Json, item: Item | None = None) -> bytes:
        self._number_sent += 1
        index = {"output_index": item.index} if item and item.index is not None else {}
        return sse.write(data | index | {"sequence_number": self._number_sent}, string(data.get("type")))

    def heartbeat(self) -> bytes:
        """It repeats the last number, since the held events may yet go out with the numbers that they have."""
        if not self._created:
            return b""
        data = {"type": "response.in_progress", "response": self._created}
        return sse.write(data | {"sequence_number": max(self._number_sent, 0)}, "response.in_progress")

    def last_events(self, note: Json) -> list[Json]:
        data = sse.json_of(self.ending[-1])
        data["response"] = response = mapping(data.get("response"))
        if self.rewriting:
            self._revise_response(response)
        return [data | note | ({"type": "response.incomplete"} if self.finish == LENGTH else {})]

    def error_event(self, broken: Broken) -> Json:
        if not broken.event:
            error = openai_error(broken.fault)
            return error["error"] | error | {"type": "error"}  # type: ignore[no-any-return]
        response = mapping(broken.event.get("response"))
        if "output" in response:
            response["output"] = [item for item in mappings(response["output"]) if item.get("type") != "function_call"]
        return {"type": "error"} | broken.event


def _is_call(item: Item) -> bool:
    return item.kind is Kind.CALL or string(item.body.get("type")).endswith("_call")


def _reasoning(text: str) -> Json:
    return {"type": "reasoning_text", "text": text}


def _same(one: str, other: str) -> bool:
    if one == other or not (syntax.is_object(one) and syntax.is_object(other)):
        return one == other
    return syntax.canonical(one) == syntax.canonical(other)


API = Api("responses", _read_request, ResponsesAdapter, openai_error)
