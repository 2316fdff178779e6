"""Reads YAML 1.2, which OpenAPI asks for, as JSON's values.

PyYAML parses the syntax. Its own loader gives values the meanings of YAML 1.1, where `no` is false and `12:30` is 750,
and refuses an anchor that is used again, so the values are built here from its events.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

MAX_ALIASED_BYTES = 16 << 20  # what all the aliases of a file stand for, written out

_BYTES_FOR_A_VALUE = 16  # beside its text
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_STANDARD_TAG + name for name in ("null", "bool", "int", "float")}
# The core schema, YAML 1.2.2 section 10.3.2. Any other scalar is a string.
_MEANINGS: dict[str, Callable[[str], Any]] = {
    r"null|Null|NULL|~|": lambda _: None,
    r"true|True|TRUE": lambda _: True,
    r"false|False|FALSE": lambda _: False,
    r"[-+]?[0-9]+": int,
    r"0o[0-7]+|0x[0-9a-fA-F]+": lambda text: int(text, 0),
    r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?": float,
    r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)": lambda text: float(text.replace(".", "")),
}
_TYPED = re.compile("|".join(f"({pattern})" for pattern in _MEANINGS))
_READERS = dict(enumerate(_MEANINGS.values(), 1))  # by the group that matched


def load(text: str, *, refuses_repeats: bool = False) -> Any:
    """Keys are always strings, so the status 200 is "200". Raises `ValueError` or `RecursionError`."""
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), refuses_repeats).document()
    except yaml.YAMLError as error:
        raise ValueError(f"it is not YAML: {' '.join(str(error).split())}") from None


class _Builder:
    def __init__(self, events: Iterator[Any], refuses_repeats: bool) -> None:
        self._events, self._refuses_repeats = events, refuses_repeats
        self._anchors: dict[str, tuple[Any, int]] = {}  # each one's value and size
        self._size = 0  # of all values so far, with their aliases written out
        self._aliased = 0  # the part of that which aliases stand for

    def document(self) -> Any:
        documents = [
            self._value(next(self._events)) for event in self._events if isinstance(event, yaml.DocumentStartEvent)
        ]
        documents = [each for each in documents if each is not None]  # a closing `---` begins an empty one
        if len(documents) > 1:
            raise ValueError("it holds several YAML documents; give each a file of its own")
        return documents[0] if documents else None

    def _value(self, event: Any, *, is_key: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "!") and not event.tag.startswith(_STANDARD_TAG):
            raise _error(event, f"the tag {event.tag:.80} is not one of YAML's own")
        self._anchors.pop(event.anchor, None)
        size_before = self._size
        self._size += _BYTES_FOR_A_VALUE
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = event.value if is_key else _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping()
        if event.anchor:  # if a value inside has taken the name since, that one is the latest
            self._anchors.setdefault(event.anchor, (value, self._size - size_before))
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _error(event, f"the alias *{event.anchor:.80} names no value that ends before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_BYTES:
            raise _error(event, f"its aliases stand for more than {MAX_ALIASED_BYTES} bytes")
        return value

    def _mapping(self) -> dict[str, Any]:
        """`<<` merges other mappings in. YAML 1.2 dropped it, but documents still use it, and their tools read it."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._value(event, is_key=True), self._value(next(self._events))
            if isinstance(key, dict | list):
                raise _error(event, "a key must be text")
            if key == "<<" and _is_plain(event):
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _error(event, "only mappings can be merged with <<")
                    merged = other | merged
            elif self._refuses_repeats and own.get(str(key), value) != value:
                raise _error(event, f"the key {key!s:.80} is repeated, with another value")
            else:
                own[str(key)] = value
        return merged | own

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event


def _is_plain(event: Any) -> bool:
    """Whether it is a scalar with no quotes and no tag."""
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.tag is None


def _scalar(event: Any) -> Any:
    typed = _TYPED.fullmatch(event.value) if _is_plain(event) or event.tag in _TYPED_TAGS else None
    return _READERS[typed.lastindex](event.value) if typed and typed.lastindex else event.value


def _error(event: Any, problem: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {problem}")
