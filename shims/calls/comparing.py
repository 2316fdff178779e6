"""Tells whether two calls say the same, though a server has trimmed or retyped the values of one."""

import re
from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from shims.json import JsonError, Raw, exact, literals, repairing
from shims.shapes import ANY_TYPE, Shape
from shims.shapes.conversion import as_json

MAX_COMPARED_DEPTH = 32  # below it, values are the same only if they are spelled alike

_DIGITS = r"\d++(?>_\d++)*+"  # servers read numbers as Python does, so `1_000` is one
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?")
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def values_of(arguments: str) -> dict[str, Any] | None:
    """None unless `arguments` are one JSON object."""
    return exact.loads(exact.encode(arguments)) if exact.is_object(arguments) else None


def outline(value: Any, depth: int = 0) -> Hashable:
    """A form that is equal for values which differ only in whitespace or type, as `" 5"` and `5` do."""
    if depth > MAX_COMPARED_DEPTH:
        return exact.dumps(value)
    value = _spelled_by(value)
    if isinstance(value, dict):
        return frozenset((key, outline(each, depth + 1)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(outline(each, depth + 1) for each in value)
    return "".join(value.split()) if isinstance(value, str) else _scalar(value)


def keeps_the_meaning(parsed: Any, raw: Any, shape: Shape, depth: int = 0) -> bool:
    """Whether the server's value is the raw one, or a lossless reading of the same text as another type."""
    if exact.dumps(parsed) == exact.dumps(raw):
        return True
    if depth > MAX_COMPARED_DEPTH:
        return False
    if isinstance(parsed, str) != isinstance(raw, str):
        if "string" in shape.types and shape.types != ANY_TYPE:  # the schema names it, so text has to stay as it is
            return isinstance(parsed, str) and raw is not None and _is_json_of(parsed, raw)
        if isinstance(raw, str) and not raw.strip():
            return parsed in (None, [], {})
        parsed, raw = _spelled_by(parsed), _spelled_by(raw)
    if isinstance(parsed, dict) and isinstance(raw, dict) and parsed.keys() == raw.keys():
        return all(keeps_the_meaning(parsed[key], raw[key], shape.member(key), depth + 1) for key in raw)
    if isinstance(parsed, list) and isinstance(raw, list) and len(parsed) == len(raw):
        return all(keeps_the_meaning(parsed[n], item, shape.item(n), depth + 1) for n, item in enumerate(raw))
    return _scalar(raw) == _scalar(parsed) or (isinstance(parsed, bool) and _scalar(raw) == int(parsed))


def _is_json_of(text: str, value: Any) -> bool:
    json = as_json(text)
    return json is not None and exact.dumps(exact.loads(json)) == exact.dumps(value)


def _scalar(value: Any) -> Hashable:
    """A number by its size, since servers write 1000.0 for 1e3, and any other value by its JSON."""
    spelled = exact.dumps(value)
    if type(value) in (int, Raw):
        with suppress(InvalidOperation):  # an exponent that is too large
            return Decimal(spelled.decode())
    return spelled


def _spelled_by(value: Any) -> Any:
    """What a server may read in a string, as in `TRUE`, `007` or `['a']`; else the value itself."""
    word = value.strip() if isinstance(value, str) else ""
    if len(word) < 6 and word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if _NUMBER.fullmatch(word):
        return Raw(word)
    if word.startswith(("[", "{")) and (json := as_json(word)):
        return exact.loads(json)
    if word.startswith(("[", "{", "(")) and len(word) <= repairing.MAX_LITERAL_CHARACTERS:
        with suppress(JsonError):
            literal = literals.read(word, wrapped_strings=False)
            if literal.end == len(word) and isinstance(literal.value, dict | list):
                return literal.value
        with suppress(JsonError):  # JSON with a slip, such as a comma at its end
            members = exact.loads(exact.encode(repairing.mend(f'{{"": {word}}}')))
            if members.keys() == {""}:
                return members[""]
    return value
