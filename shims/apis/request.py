"""What is read from a request."""

import re
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from shims.apis.wire import MAX_VALUES, integer, limit_size, loads, mapping, string
from shims.calls import Constraints, ToolSet
from shims.json import JsonError, TooDeepError, exact
from shims.json.editing import Key

MAX_LONE_SURROGATES = 10_000
MAX_PAST_CALLS = 4096  # earlier ones are forwarded unread

SYSTEM_ROLES = ("system", "developer")

_LONE_SURROGATE = re.compile(rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F]..)")


class Layout(Struct, frozen=True):
    """Where an API's requests keep things."""

    conversation: str
    system: str = ""  # the field for the system prompt, if that is no message
    arguments_are_text: bool = True  # a past call's JSON is in a string


class PastCall(Struct, frozen=True):
    path: tuple[Key, ...]  # to its arguments
    name: str


class Reshaping(Struct, frozen=True):
    """What some servers refuse in a request. The numbers are places in its conversation."""

    leading: list[int]  # system messages to be joined into one
    later: list[int]  # system messages to become the user's
    lacking_content: list[int]
    empty_tools: bool


class RawOptions(Struct, frozen=True):
    """What a request itself says about the raw text."""

    vllm: bool | None = None  # vLLM's option, if it is there
    sglang: bool = False
    takes_option: bool = True  # adding vLLM's option would change nothing else


class Request(Struct, frozen=True):
    model: str
    size: int
    constraints: Constraints
    broken_history: list[PastCall]
    reshaping: Reshaping | None
    is_repeatable: bool  # a second reply to it can stand in for the first
    has_server_tools: bool
    hides_reasoning: bool = False
    raw: RawOptions | None = None  # if the raw text may be read
    namespaced: dict[str, tuple[str, str]] = field(default_factory=dict)


class Turn(Protocol):
    role: Any
    content: Raw


class _ContentPart(Struct):
    text: Raw = Raw()


T = TypeVar("T", bound=Turn)

_decode_parts = Decoder(list[_ContentPart | str]).decode


def read(parse: Callable[[bytes], Request], body: bytes) -> Request | None:
    try:
        if len(body) > MAX_VALUES:
            limit_size(body)
        try:
            return parse(body)
        except ValueError:  # msgspec refuses a lone surrogate, which a client writes when it cuts an emoji in half
            if b"\0" in body or not (b"\\ud" in body or b"\\uD" in body):
                raise
            return parse(_without_lone_surrogates(body))
    except (ValueError, RecursionError):
        return None


def _without_lone_surrogates(body: bytes) -> bytes:
    escapes = body.replace(b"\\\\", b"\0")  # so that every backslash that is left begins an escape
    return _LONE_SURROGATE.sub(rb"\\ufffd", escapes, MAX_LONE_SURROGATES).replace(b"\0", b"\\\\")


def constraints_of(tools: ToolSet, output_format: Any, token_cap: Any, continues: bool, n: Any = 1) -> Constraints:
    cap = integer(token_cap)
    return Constraints(
        tools,
        structured=mapping(output_format).get("type") in ("json_object", "json_schema"),
        token_cap=cap if cap and cap > 0 else None,  # llama-server takes -1 for no cap
        choices=max(integer(n) or 1, 1),
        continues=continues,
    )


def may_read_raw(constraints: Constraints, has_state: Any) -> bool:
    return constraints.tools.invites_calls and constraints.choices == 1 and not has_state


def switch(value: Raw) -> bool | None:
    """None if the request lacks it."""
    return bytes(value) not in (b"false", b"null", b"0") if value else None


def broken_among(history: Sequence[tuple[tuple[Key, ...], Any, Raw]], layout: Layout) -> list[PastCall]:
    """Of the past calls, each given by its path, name and arguments, those whose arguments are no JSON object."""
    return [
        PastCall(path, string(name))
        for path, name, arguments in history[-MAX_PAST_CALLS:]
        if not _is_object(bytes(arguments), layout.arguments_are_text)
    ]


def _is_object(value: bytes, may_be_text: bool) -> bool:
    if not (may_be_text and value.startswith(b'"')):
        return value.startswith(b"{")
    try:
        exact.check(data := exact.encode(loads(value)))
    except JsonError as error:
        return isinstance(error, TooDeepError)  # then it may well be one
    return data.lstrip().startswith(b"{")


def reshaping_of(
    turns: Sequence[T],
    is_message: Callable[[T], bool],
    *,
    takes_one_system: bool,
    empty_tools: bool,
    lacking_content: Sequence[int] = (),
) -> Reshaping | None:
    """`takes_one_system` says that one leading system message is as it should be.

    A turn that holds more than text, or that is no plain message, is left alone, since it could lose something.
    """
    # A prompt may have thousands of turns, so they are sifted with no step in Python for each.
    by_role = compress(count(), map(SYSTEM_ROLES.__contains__, map(attrgetter("role"), turns)))
    system = [n for n in by_role if is_message(turns[n]) and _is_text(turns[n])]
    if not (system or empty_tools or lacking_content):
        return None
    start = next((n for n, turn in enumerate(turns) if turn.role not in SYSTEM_ROLES), len(turns))
    leading, later = [n for n in system if n < start], [n for n in system if n > start]
    if takes_one_system and len(leading) == 1 and turns[leading[0]].role == "system":
        leading = []
    if leading or later or lacking_content or empty_tools:
        return Reshaping(leading, later, list(lacking_content), empty_tools)
    return None


def is_list(value: Raw) -> bool:
    return bytes(memoryview(value)[:1]) == b"["


def _is_text(turn: Turn) -> bool:
    return not is_list(turn.content) or all(
        isinstance(part, _ContentPart) and part.text for part in _decode_parts(turn.content)
    )
