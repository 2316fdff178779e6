"""Checks, splits, reads and writes JSON, and never rounds or respells a number."""

import codecs
import functools
import json
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from shims.json import errors, measuring
from shims.json.errors import MAX_DEPTH, MAX_WIDTH, JsonError, RepeatedKeyError, TooDeepError, TooWideError

T = TypeVar("T")

_BLOCK = 1 << 20

_VALUE = msgspec.json.Decoder(Raw)
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_ARRAYS = msgspec.json.Decoder(list[list[Raw]])
_KEY = re.compile(rb'\s*[{,]\s*("[^"\\]*+(?>\\.[^"\\]*+)*+")\s*:\s*')
_ITEM = re.compile(rb"\s*[\[,]")
_MINUS_ZERO = re.compile(rb"-0(?![.\deE])")
_load = msgspec.json.Decoder(float_hook=Raw).decode
_encode = msgspec.json.Encoder(enc_hook=lambda node: node.closed()).encode  # a node is an XML element, say


def check(data: bytes) -> None:
    """Raises `JsonError` unless `data` is one JSON value in UTF-8, within the depth limit."""
    _decode(_VALUE, data)
    _check_text(data, MAX_DEPTH)


def members(data: bytes, *, is_checked: bool = False, most: int = MAX_WIDTH) -> dict[str, Raw]:
    """Splits an object, checking each value as `check` does. Raises `RepeatedKeyError` for its own keys only."""
    if len(data) >= 8 * MAX_WIDTH:
        _limit_width(data, _KEY)
    fields, masked = _decode(_OBJECT, data)
    if len(fields) > most:
        raise TooWideError
    if not is_checked:
        _check_text(data, MAX_DEPTH + 1)
    # msgspec keeps the last of repeated keys, so make sure that what it kept accounts for the whole text.
    lengths = list(map(len, fields))
    spare = len(data) - sum(lengths) - sum(map(len, fields.values())) - len('"":,') * len(fields) - 1
    if not masked and spare < min(lengths or [0]) + len('"":0,'):  # there is no room for any key a second time
        return fields
    seen, at, unmasked = masked or data, 0, {}
    for value in fields.values():
        key = _KEY.match(seen, at)
        if key is None or not seen.startswith(value, key.end()):
            break
        at = key.end() + len(value)
        if masked:
            unmasked[json.loads(data[key.start(1) : key.end(1)])] = Raw(data[key.end() : at])
    else:
        if not fields or seen[at:].strip() == b"}":
            return unmasked if masked else fields
    raise RepeatedKeyError(f"an object has the same key twice (after byte {at})")


def items(data: bytes) -> list[Raw]:
    """Splits an array that has already been checked."""
    if len(data) >= 8 * MAX_WIDTH:
        _limit_width(data, _ITEM)
    values, masked = _decode(_ARRAY, data)
    at = 0
    for index, value in enumerate(values if masked else ()):
        start = masked.index(value, masked.index(b"," if index else b"[", at) + 1)
        at = start + len(value)
        values[index] = Raw(data[start:at])
    return values


def items_of_each(data: bytes) -> list[list[Raw]]:
    """Splits each array in a checked array of arrays, however wide. The caller bounds the memory."""
    try:
        return _ARRAYS.decode(data)
    except msgspec.DecodeError:  # a lone surrogate
        return [items(bytes(array)) for array in items(data)]


def end_of(masked: bytes, start: int) -> int | None:
    """Where the value at `start` and the spaces after it end, or None if no value is there. Copies nothing."""
    try:
        _VALUE.decode(memoryview(masked)[start:])
    except RecursionError:
        raise TooDeepError from None
    except msgspec.DecodeError as error:
        surplus = errors.start_of_surplus(error)
        return None if surplus is None else start + surplus
    return len(masked)


def loads(text: str | bytes, *, lenient: bool = False, unique_keys: bool = False) -> Any:
    """Python values. A number is an `int` where that keeps its spelling, and otherwise a `Raw`.

    `lenient` reads all that Python's `json` can: `NaN`, `Infinity`, a byte-order mark and raw surrogates.
    `unique_keys` raises `RepeatedKeyError` where otherwise the last of a repeated key would be kept.
    """
    if isinstance(text, bytes) and not unique_keys and not _MINUS_ZERO.search(text):  # msgspec reads -0 as 0
        try:
            return _load(text)
        except (ValueError, RecursionError):
            pass  # the standard library reads more, and says better what is wrong
    try:
        if isinstance(text, bytes):
            text = text.decode("utf-8-sig", "surrogatepass") if lenient else text.decode()
        return _parser(lenient, unique_keys).decode(text)
    except RecursionError:
        raise TooDeepError from None
    except UnicodeDecodeError as error:
        raise _not_utf8(error.start) from None
    except json.JSONDecodeError as error:
        what, is_cut = error.msg.removesuffix(" at").lower(), errors.stops_midway(mask_surrogates(encode(error.doc)))
        raise JsonError(f"{what} at character {error.pos}", cut=is_cut) from None


def text_in(string: bytes | Raw) -> str:
    """The text of a JSON string."""
    quoted = bytes(string)
    return loads(quoted) if b"\\" in quoted else quoted[1:-1].decode()


def encode(text: str) -> bytes:
    """JSON text as UTF-8, with any lone surrogate as its escape."""
    return text.encode(errors="backslashreplace")


def is_json(text: str) -> bool:
    try:
        check(encode(text))
    except JsonError:
        return False
    return True


def is_object(text: str) -> bool:
    return text.lstrip(" \t\r\n").startswith("{") and is_json(text)


def canonical(text: str | bytes) -> str:
    """The same for two JSON texts that differ only in spacing, escapes and key order."""
    return json.dumps(loads(text), sort_keys=True, default=lambda number: {"": [bytes(number).decode()]})


def same(one: Raw, other: Raw) -> bool:
    """Equal but for spacing, escapes and key order. Past a megabyte, only equal bytes count."""
    return one == other or (len(one) + len(other) < 1 << 20 and canonical(bytes(one)) == canonical(bytes(other)))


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


def _integer(digits: str) -> int | Raw:
    return Raw(digits) if digits == "-0" or len(digits) > 4000 else int(digits)  # `int` refuses the longest


def _refuse(constant: str) -> None:
    raise JsonError(f"{constant} is not JSON")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise RepeatedKeyError("an object has the same key twice")
    return fields


@functools.cache
def _parser(non_finite: bool, unique_keys: bool) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_int=_integer,
        parse_float=Raw,
        parse_constant=Raw if non_finite else _refuse,
        object_pairs_hook=_unique if unique_keys else None,
    )


def mask_surrogates(data: bytes) -> bytes:
    """The same text with surrogate escapes, which msgspec may refuse, turned into others of the same length."""
    return data.replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")


def _limit_width(data: bytes, before_value: re.Pattern[bytes]) -> None:
    if data.count(b",") < MAX_WIDTH:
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
        raise errors.explained(error, mask_surrogates(data)) from None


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
    is_shallow = len(data) < 4096 and data.count(b"[") + data.count(b"{") <= max_depth
    if not is_shallow and measuring.deeper_than(max_depth, data):
        raise TooDeepError
