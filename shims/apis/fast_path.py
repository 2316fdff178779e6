"""Two shortcuts for healthy replies. They save most of the work, and change no result.

A `Template` knows the next frame of plain text, or of a call's arguments, by its bytes. `is_healthy` knows the usual
whole reply by its summary, and `agrees_with` its raw text. What counts as plain comes from the table of dialects.
"""

import json
import re
from typing import Self

from msgspec import Struct
from msgspec.json import Decoder

from shims.apis.events import CallDelta, Text
from shims.apis.wire import Json, mapping, mappings, string
from shims.calls import STOP, TOOL_CALLS, Constraints, Policy, RawText, ToolSet, checks, is_plain
from shims.calls.dialects import ANY_TAG, qwen
from shims.calls.ending import SPARE_TOKENS
from shims.json import exact

MAX_SUMMARIZED_PARTS = 64  # a reply with more is left to the judge, and to its limits

_BATCH = 128  # pieces that a template takes before the judge has to catch up
_MOST_FRAME_BYTES = 4096
MOST_TAKEN_BYTES = _BATCH * _MOST_FRAME_BYTES
_QUOTE = ord('"')
_NUMBER = re.compile(rb'("sequence_number": ?)(0|[1-9]\d{0,17})(?=[,}])')
# Arguments that are left to the judge have a string that spells null, an escape that may hide a tag, or a surrogate.
_UNSURE = re.compile(r'"(?>\\[nrt]| )*+(?:null|None)(?>\\[nrt]| )*+"|\\u00[0-7]|\\/|\\u[dD]|[\ud800-\udfff]')
_ANY_OTHER_SHAPE = (LookupError, TypeError, ValueError, AttributeError)
_decode_string = Decoder(str).decode


class Template:
    """The bytes before and after the text of a frame that went out as it came, or that only went on with a call.

    A server writes every piece of text in the same bytes, but for the one string and perhaps a count. Such a frame has
    the same fields as the last one, so it would be read in the same way, and all that is left is to look at its text.
    """

    __slots__ = ("_after", "_before", "_count", "_count_field", "_like", "_pieces", "is_of_text", "last_frame")

    def __init__(self, before: bytes, after: bytes, like: Text | CallDelta) -> None:
        self.last_frame, self.is_of_text = b"", isinstance(like, Text)
        self._before, self._after, self._like = before, after, like
        self._pieces: list[str] = []
        self._count, self._count_field = 0, b""
        if number := _NUMBER.search(before + after):
            self._count, self._count_field = int(number[2]), number[1] + b"%d"
            self._count_on()

    @classmethod
    def of(cls, frame: bytes, text: Text | CallDelta) -> Self | None:
        """With no escapes elsewhere, a string that is in the frame once, and reads as its text, is its text."""
        spelled = json.dumps(text.text).encode() if b"\\u" in frame else exact.dumps(text.text)
        before, found, after = frame.partition(spelled)
        if not found or frame.rfind(spelled) != len(before) or b"\\" in before or b"\\" in after:
            return None
        return cls(before, after, text) if frame.count(b'"sequence_number"') < 2 else None

    def takes(self, frame: bytes) -> bool:
        """Whether `frame` fits, and any text in it is plain."""
        before, after, pieces = self._before, self._after, self._pieces
        if not (frame.startswith(before) and frame.endswith(after)):
            return False
        if len(pieces) == _BATCH or len(frame) > _MOST_FRAME_BYTES:
            return False
        spelled = frame[len(before) : -len(after)]
        try:
            text = _decode_string(spelled)
        except ValueError:
            return False
        # A line break beside the quotes would end the frame's data.
        if not (text and spelled[0] == spelled[-1] == _QUOTE and (not self.is_of_text or is_plain(text))):
            return False
        pieces.append(text)
        if self._count_field:
            self.last_frame = frame
            self._count_on()
        return True

    def taken(self) -> Text | bytes | None:
        """All that it has taken: text as one event, and arguments as one frame, since the decoder has to have them."""
        like, text = self._like, "".join(self._pieces)
        if not text:
            return None
        return (
            Text(like.part, text, like.slot)
            if isinstance(like, Text)
            else self._before + exact.dumps(text) + self._after
        )

    def _count_on(self) -> None:
        last, following = self._count_field % self._count, self._count_field % (self._count + 1)
        self._before, self._after = self._before.replace(last, following), self._after.replace(last, following)
        self._count += 1


class Summary(Struct, frozen=True):
    """A whole reply of the usual shape."""

    content: str
    reasoning: str
    calls: list[tuple[str, str, str]]  # each one's id, name and arguments
    finish: str
    usage: Json
    tokens_key: str = "output_tokens"


def is_healthy(reply: Summary, constraints: Constraints, policy: Policy) -> bool:
    """False only means that the judge has to look."""
    tokens, tools = reply.usage.get(reply.tokens_key, 0), constraints.tools
    if type(tokens) is not int or constraints.is_capped(tokens):
        return False
    if constraints.structured or policy.think_tags == "open":
        return False
    if (reply.content and not is_plain(reply.content)) or (reply.reasoning and not is_plain(reply.reasoning)):
        return False
    if reply.calls:
        return reply.finish == TOOL_CALLS and tools.allowed is None and _are_healthy(reply.calls, tools)
    if tools.invites_calls and reply.content.lstrip().startswith("{"):  # it may be a call with no tags
        return False
    is_accounted_for = tokens <= len(reply.content) + SPARE_TOKENS or not tools.invites_calls
    return reply.finish == STOP and not tools.required and is_accounted_for and bool(reply.content.strip())


def agrees_with(reply: Summary, raw: RawText) -> bool:
    """Whether the raw text is just this healthy reply, as Qwen's chat templates would write it."""
    if raw.tokens is not None and reply.usage.get(reply.tokens_key, raw.tokens) != raw.tokens:
        return False
    if any(ANY_TAG.search(arguments) or _UNSURE.search(arguments) for _, _, arguments in reply.calls):
        return False
    text = raw.text.rstrip()
    write = qwen.write_tagged if text.endswith("</function>\n</tool_call>") else qwen.write_json
    markup = "\n".join([write(name, arguments) for _, name, arguments in reply.calls])
    thought, _, content = text.removesuffix(markup).rpartition("</think>")
    has_the_reasoning = thought.lstrip().removeprefix("<think>").strip() == reply.reasoning.strip()
    return text.endswith(markup) and has_the_reasoning and content.strip() == reply.content.strip()


def _are_healthy(calls: list[tuple[str, str, str]], tools: ToolSet) -> bool:
    ids = {""}
    for id, name, arguments in calls:
        tool = tools.get(name)
        if not name or id in ids or tool is None or tool.name != name or tool.problem:
            return False
        if not exact.is_object(arguments) or checks.has_markup_in_a_key(arguments, tool):
            return False
        if not tool.accepts(exact.encode(arguments)):
            return False
        ids.add(id)
    return True


def summarize_chat(reply: Json) -> Summary | None:
    calls: list[tuple[str, str, str]] = []
    try:
        [choice] = reply["choices"]
        message = choice["message"]
        for call in message.get("tool_calls") or ():
            id, name, arguments = call["id"], call["function"]["name"], call["function"]["arguments"]
            if not type(id) is type(name) is type(arguments) is str or call["type"] != "function":
                return None
            if "custom" in call or len(calls) == MAX_SUMMARIZED_PARTS:
                return None
            calls.append((id, name, arguments))
        finish = choice["finish_reason"] if message["role"] else ""
    except _ANY_OTHER_SHAPE:
        return None
    content, usage = message.get("content") or "", reply.get("usage") or {}
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    is_usual = type(content) is type(reasoning) is str and type(usage) is dict
    return Summary(content, reasoning, calls, finish, usage, "completion_tokens") if is_usual else None


def summarize_responses(reply: Json) -> Summary | None:
    texts, calls, items = {"message": "", "reasoning": ""}, [], mappings(reply.get("output"))
    if reply.get("status") != "completed" or len(items) > MAX_SUMMARIZED_PARTS:
        return None
    for item in items:
        kind = string(item.get("type"))
        if kind in texts:
            wanted = "output_text" if kind == "message" else "reasoning_text"
            parts = [part for part in mappings(item.get("content")) if part.get("type") == wanted]
            texts[kind] += "".join([string(part.get("text")) for part in parts])
        elif kind == "function_call" and item.get("status") != "incomplete" and not item.get("namespace"):
            calls.append((string(item.get("call_id")), string(item.get("name")), string(item.get("arguments"))))
        else:
            return None
    finish = TOOL_CALLS if calls else STOP
    return Summary(texts["message"], texts["reasoning"], calls, finish, mapping(reply.get("usage")))


def summarize_messages(reply: Json) -> Summary | None:
    texts, calls, blocks = {"text": "", "thinking": ""}, [], mappings(reply.get("content"))
    if len(blocks) > MAX_SUMMARIZED_PARTS:
        return None
    for block in blocks:
        kind = string(block.get("type"))
        if kind in texts:
            texts[kind] += string(block.get(kind))
        elif kind == "tool_use":
            calls.append((string(block.get("id")), string(block.get("name")), exact.dumps(block.get("input")).decode()))
        else:
            return None
    finish = {"end_turn": STOP, "tool_use": TOOL_CALLS}.get(string(reply.get("stop_reason")), "")
    return Summary(texts["text"], texts["thinking"], calls, finish, mapping(reply.get("usage")))
