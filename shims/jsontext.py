"""JSON that keeps every digit.

A `Raw` is a piece of JSON text. Values stay `Raw` until something has to look inside them, and a number stays
`Raw` even then, so nothing is ever rounded or respelled. Lone surrogate escapes, which Python writes for
undecodable file names, are accepted throughout.
"""

import codecs
import functools
import json
import re
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

__all__ = [
    "MAX_DEPTH",
    "JsonError",
    "Raw",
    "RepeatedKeyError",
    "TooDeepError",
    "TooWideError",
    "check",
    "dumps",
    "end_of",
    "items",
    "loads",
    "mask_surrogates",
    "members",
]

MAX_DEPTH = 200
MAX_WIDTH = 250_000  # members of one object or array that is split; each takes far more memory than its text

T = TypeVar("T")


class JsonError(ValueError):
    """Not JSON. The message holds no values. `cut` is true for the start of valid JSON that stops midway."""

    def __init__(self, message: str, *, cut: bool = False) -> None:
        super().__init__(message)
        self.cut = cut


class TooDeepError(JsonError):
    def __init__(self) -> None:
        super().__init__(f"values are nested more than {MAX_DEPTH} levels deep")


class TooWideError(JsonError):
    def __init__(self) -> None:
        super().__init__(f"an object or array that has to be opened holds more than {MAX_WIDTH} values")


class RepeatedKeyError(JsonError):
    """An object has a key twice, and readers disagree on which one counts."""


_VALUE = msgspec.json.Decoder(Raw)
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_KEY = re.compile(rb'\s*[{,]\s*("[^"\\]*+(?>\\.[^"\\]*+)*+")\s*:\s*')
_ITEM = re.compile(rb"\s*[\[,]")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_encode = msgspec.json.Encoder().encode


def check(data: bytes) -> None:
    """Raises `JsonError` unless `data` is one JSON value in UTF-8, within the depth limit."""
    _decode(_VALUE, data)
    _check_text(data, MAX_DEPTH)


def members(data: bytes) -> dict[str, Raw]:
    """Splits an object, checking each value as `check` does. Raises `RepeatedKeyError` for its own keys only."""
    _limit_width(data, _KEY)
    fields, masked = _decode(_OBJECT, data)
    _check_text(data, MAX_DEPTH + 1)
    # msgspec keeps the last of repeated keys, so make sure that what it kept accounts for the whole text.
    seen, at, exact = masked or data, 0, {}
    for value in fields.values():
        key = _KEY.match(seen, at)
        if key is None or not seen.startswith(value, key.end()):
            break
        at = key.end() + len(value)
        if masked:
            exact[json.loads(data[key.start(1) : key.end(1)])] = Raw(data[key.end() : at])
    else:
        if not fields or seen[at:].strip() == b"}":
            return exact if masked else fields
    raise RepeatedKeyError(f"an object has the same key twice (after byte {at})")


def items(data: bytes) -> list[Raw]:
    """Splits an array that has already been checked."""
    _limit_width(data, _ITEM)
    values, masked = _decode(_ARRAY, data)
    at = 0
    for index, value in enumerate(values if masked else ()):
        start = masked.index(value, masked.index(b"," if index else b"[", at) + 1)
        at = start + len(value)
        values[index] = Raw(data[start:at])
    return values


def end_of(masked: bytes, start: int) -> int | None:
    """Where the value at `start` and the spaces after it end, or None if no value is there. Copies nothing."""
    try:
        _VALUE.decode(memoryview(masked)[start:])
    except RecursionError:
        raise TooDeepError from None
    except msgspec.DecodeError as error:
        trailing = _TRAILING.search(str(error))
        return trailing and start + int(trailing[1]) - 1
    return len(masked)


def loads(text: str | bytes, *, non_finite: bool = False, unique_keys: bool = False) -> Any:
    """Python values, with each number a `Raw`.

    `non_finite` lets `NaN` and `Infinity` through as numbers. `unique_keys` raises `RepeatedKeyError` where
    otherwise the last of a repeated key would be kept.
    """
    try:
        return _parser(non_finite, unique_keys).decode(text if isinstance(text, str) else text.decode())
    except RecursionError:
        raise TooDeepError from None
    except UnicodeDecodeError as error:
        raise _not_utf8(error.start) from None
    except json.JSONDecodeError as error:
        data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
        what = error.msg.removesuffix(" at").lower()
        raise JsonError(f"{what} at character {error.pos}", cut=_stops_midway(mask_surrogates(data))) from None


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON, with each `Raw` as it is."""
    try:
        return _encode(value)
    except UnicodeEncodeError:  # a lone surrogate, which only an escape can hold
        if isinstance(value, dict):
            return b"{%b}" % b",".join(dumps(key) + b":" + dumps(item) for key, item in value.items())
        if isinstance(value, list):
            return b"[%b]" % b",".join(map(dumps, value))
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _refuse(constant: str) -> None:
    raise JsonError(f"{constant} is not JSON")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise RepeatedKeyError("an object has the same key twice")
    return fields


@functools.cache
def _parser(non_finite: bool, unique_keys: bool) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_int=Raw,
        parse_float=Raw,
        parse_constant=Raw if non_finite else _refuse,
        object_pairs_hook=_unique if unique_keys else None,
    )


def mask_surrogates(data: bytes) -> bytes:
    """The same text with surrogate escapes, which msgspec may refuse, turned into others of the same length."""
    return data.replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")


def _limit_width(data: bytes, before_value: re.Pattern[bytes]) -> None:
    if len(data) < 8 * MAX_WIDTH or data.count(b",") < MAX_WIDTH:
        return
    masked, at = mask_surrogates(data), 0
    for _ in range(MAX_WIDTH + 1):
        lead = before_value.match(masked, at)
        if not (at := (lead and end_of(masked, lead.end())) or 0):
            return
    raise TooWideError


def _decode(decoder: msgspec.json.Decoder[T], data: bytes) -> tuple[T, bytes]:
    """The decoded value, and the masked text if it had to come from that."""
    try:
        try:
            return decoder.decode(data), b""
        except msgspec.DecodeError:
            if (masked := mask_surrogates(data)) == data:
                raise
            return decoder.decode(masked), masked
    except RecursionError:
        raise TooDeepError from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not isinstance(error, msgspec.ValidationError) and _stops_midway(mask_surrogates(data)):
            raise JsonError(f"the JSON stops midway, at byte {len(data)}", cut=True) from None
        what = str(error).removeprefix("JSON is malformed: ")
        raise JsonError(f"invalid JSON before byte {len(data)}" if "truncated" in what else what) from None


def _stops_midway(data: bytes) -> bool:
    """Whether text that is not JSON is the start of JSON: it reads to its end once its last token is finished."""
    words = (b"true", b"false", b"null")
    endings = [b"", *(word[n:] for word in words for n in range(1, len(word)) if data.endswith(word[:n]))]
    endings += [b"0"] * data.endswith((b"-", b"+", b".", b"e", b"E")) + [b"n", b"0000"] * (b"\\" in data[-5:])
    for ending in endings:
        try:
            _VALUE.decode(b"".join((data, ending, b" " * 8)))
        except RecursionError:
            return False
        except msgspec.DecodeError as error:
            if "truncated" not in str(error):
                continue
        else:
            return bool(ending)
        return True
    return False


_BRACKETS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes
_ALL_ELSE = bytes(set(range(256)) - set(b'"[]{}'))
_BLOCK = 1 << 20


def _not_utf8(at: int) -> JsonError:
    return JsonError(f"byte {at} is not UTF-8")


def _check_text(data: bytes, max_depth: int) -> None:
    """The two things that msgspec does not check inside a `Raw`."""
    if not data.isascii():
        decoder = codecs.getincrementaldecoder("utf-8")()
        for at in range(0, len(data), _BLOCK):
            try:
                decoder.decode(data[at : at + _BLOCK])
            except UnicodeDecodeError as error:
                raise _not_utf8(at + error.start) from None
    if len(data) > 2 * max_depth and _deeper_than(max_depth, data):
        raise TooDeepError


def _deeper_than(limit: int, data: bytes) -> bool:
    """Measures valid JSON with bytes methods alone, several times faster than parsing it."""
    marks = data.translate(_BRACKETS, _ALL_ELSE)
    steps = marks.translate(None, b'"')
    if len(steps) <= 2 * limit and steps.count(1) <= limit:
        return False
    if b"\\" in data and b'\\"' in data:
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACKETS, _ALL_ELSE)
    if marks.count(b'""') * 2 != len(marks) - len(steps):  # some brackets are inside strings
        steps = _outside_strings(marks.replace(b'""', b""))
    depth = 0
    for at in range(0, len(steps), 128):
        run = steps[at : at + 128]
        opened = run.count(1)
        if depth + opened > limit and depth + max(accumulate(memoryview(run).cast("b"))) > limit:
            return True
        depth += 2 * opened - len(run)
    return False


def _outside_strings(marks: bytes) -> bytes:
    kept, inside = [], 0
    for at in range(0, len(marks), _BLOCK):
        pieces = marks[at : at + _BLOCK].split(b'"')
        kept.append(b"".join(pieces[inside::2]))
        inside = (inside + len(pieces) - 1) % 2
    return b"".join(kept)
