"""What is read from a request, and the mending of its history."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from shims import jsontext
from shims.apis.wire import Json, integer, loads, mapping, mappings, string
from shims.calls import Call, Offer, checks, syntax
from shims.calls.call import Report
from shims.calls.splice import Key, map_values
from shims.faults import ModelReason
from shims.jsontext import JsonError, Raw, TooDeepError

MAX_PAST_CALLS = 20_000  # earlier ones are forwarded unread
MAX_MENDED_HISTORY_BYTES = 1 << 20  # broken arguments past this total become `{}` unread

Path = tuple[Key, ...]


@dataclass(frozen=True, slots=True)
class PastCall:
    path: Path  # to its arguments
    name: Any
    arguments: Raw  # empty if they are absent


@dataclass(frozen=True, slots=True)
class Request:
    model: str
    offer: Offer
    history: list[PastCall]
    arguments_are_text: bool = True  # the API holds them in a string


def read_request(read: Callable[[bytes], Request], body: bytes) -> Request | None:
    try:
        try:
            return read(body)
        except ValueError:  # msgspec refuses a lone surrogate, which a client writes when it cuts an emoji in half
            if b"\\ud" not in body and b"\\uD" not in body:
                raise
            return read(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def offer_of(tools: dict[str, Raw], choice: Any, output_format: Any, token_cap: Any, choices: Any = 1) -> Offer:
    """An offer from a request's fields. The three APIs spell a tool choice alike enough to share one reading."""
    mode, named = _read_choice(choice) if isinstance(choice, dict) else (choice, None)
    allowed = frozenset() if mode == "none" else named
    cap = integer(token_cap)
    return Offer(
        tools,
        allowed,
        required=mode in ("required", "any", "function", "tool"),
        structured=mapping(output_format).get("type") in ("json_object", "json_schema"),
        token_cap=cap if cap and cap > 0 else None,  # llama-server takes -1 for no cap
        choices=max(integer(choices) or 1, 1),
    )


def _read_choice(choice: Json) -> tuple[Any, frozenset[str] | None]:
    """Its mode, and the tools that it names."""
    choice = mapping(choice.get("allowed_tools")) or choice
    names = map(_name, mappings(choice.get("tools")) or [choice])
    return choice.get("mode") or choice.get("type"), frozenset(filter(None, names)) or None


def _name(tool: Json) -> str:
    return string((mapping(tool.get("function")) or mapping(tool.get("custom")) or tool).get("name"))


def mend_history(body: bytes, request: Request, report: Report) -> bytes:
    """`body` with a JSON object as the arguments of every past call, and every other byte as it was."""
    edits: dict[Path, bytes] = {}
    room = MAX_MENDED_HISTORY_BYTES
    for call in request.history[-MAX_PAST_CALLS:]:
        text = bytes(call.arguments)
        if text.startswith(b'"'):
            arguments = string(_read(text))
            if request.arguments_are_text and syntax.is_object(arguments):
                continue
        elif text.startswith(b"{"):
            continue
        else:
            arguments = ""
        room -= len(text)
        try:
            arguments = checks.mend(Call(string(call.name), arguments if room >= 0 else ""), request.offer)
        except TooDeepError:  # it may well be an object
            continue
        except JsonError:
            arguments = "{}"
        edits[call.path] = jsontext.dumps(arguments) if request.arguments_are_text else syntax.encode(arguments)
    try:
        body = _apply(body, edits.items()) if edits else body
    except JsonError:  # a repeated key: which one the server reads is not known
        return body
    for path in edits:
        report(ModelReason.HISTORY, f"the request's /{'/'.join(map(str, path))} is not a JSON object")
    return body


def _read(text: bytes) -> Any:
    try:
        return loads(text)
    except JsonError:
        return None


def _apply(text: bytes, edits: Iterable[tuple[Path, bytes]]) -> bytes:
    below: dict[Key, list[tuple[Path, bytes]]] = {}
    for path, value in edits:
        if not path:
            return value
        below.setdefault(path[0], []).append((path[1:], value))
    text = map_values(text, lambda key, child: _apply(child, below.pop(key)) if key in below else child)
    for key, [(_, value)] in below.items():  # the call had no arguments at all
        comma = b"," if text[1:-1].strip() else b""
        text = b"%b%b%b:%b}" % (text[:-1], comma, jsontext.dumps(key), value)
    return text
