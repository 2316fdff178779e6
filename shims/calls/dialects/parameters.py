"""Reads calls whose values stand between tags. Nothing is escaped there, so a value can hold the tags too."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property

from shims.calls.call import End, ToolCall
from shims.calls.comparing import values_of
from shims.calls.dialects.grammar import Ambiguous, Cursor, Dialect, Nested, Unfinished, Unreadable
from shims.calls.dialects.values import typed
from shims.json import Raw, exact

_ATTRIBUTES = re.compile(r"""(["']?)(.*?)\1(?: +string="(true|false)")? *""")
_LAST_TAG = re.compile(r"<([/\\ ]*+)([^\s<>/]{1,64}+)[^<>\n]{0,16}+>?\Z")
_OPENING_TAG = re.compile(r"\s*+(<[^<>/\n]{1,256}+)>")
_SPACES_AFTER_A_TAG = re.compile(r"\A[ \t]++(?=\r?\n)")
_WORD = re.compile(r"[\w.-]+")

Key = tuple[str, bool | None]  # a name, and whether the markup says that its value is a string


def attribute(cursor: Cursor) -> Key:
    """The rest of a tag such as `<parameter name="path" string="true">`, after `name=`."""
    key = parse_attributes(cursor.word())
    cursor.expect(">")
    return key


def parse_attributes(text: str) -> Key:
    match = _ATTRIBUTES.fullmatch(text)
    assert match  # any one line does
    return match[2], None if match[3] is None else match[3] == "true"


def _ends_in_a_misspelt_tag(value: str, key: str) -> bool:
    """As in `</parameter1>`, `</parameter`, `</paramter>`, or `</path>` for the key `path`."""
    tag = _LAST_TAG.search(value.rstrip()[-128:])
    if tag is None:
        return False
    name = tag[2].lower()
    is_like_the_tag = name == "param" or SequenceMatcher(None, name, "parameter").ratio() > 0.8
    return is_like_the_tag or ("/" in tag[1] and name == key.lower())


def _without_layout(value: str, opening_line: str, indented: set[bool]) -> str:
    """A template puts only a line break between a value and its tags, so any spaces there are the model's layout.

    Where the tags are indented, `indented` is told whether the value is too.
    """
    value = _SPACES_AFTER_A_TAG.sub("", value)
    newline = "\r\n" if value.startswith("\r\n") else "\n"
    text, _, indent = value.rpartition("\n")
    if value.startswith(newline) and indent.isspace():
        lines = text.split("\n")
        filled = [line for line in lines if line.strip()]
        is_indented = bool(filled) and all(line.startswith(indent) for line in filled)
        is_deeper = all(line.startswith((f"{indent} ", f"{indent}\t")) for line in filled)
        indented.update([is_indented] if filled else [])
        if len(indented) > 1 or (is_indented and (is_deeper or not opening_line.startswith(f"{indent}<"))):
            raise Unreadable("a value's indent may be layout or content")
        value = "\n".join([*(line.removeprefix(indent) if is_indented else line for line in lines), ""])
    return value.removeprefix(newline).removesuffix(newline)


@dataclass(frozen=True)
class Parameters:
    key: str  # the tag that opens a parameter
    value_end: str
    call_end: str
    head: str  # a pattern for a call, up to its first parameter
    read_key: Callable[[Cursor], Key] = attribute
    framed: bool = False  # a value has a line of its own
    unclosed: str = ""  # a pattern for the tags that end a value without `value_end`, at the start of a line
    takes_json: bool = False  # models also write one JSON object in place of the parameters

    def dialect(self, wrapper: str, wrapper_end: str, call: str, read_name: Callable[[Cursor], Key]) -> Dialect:
        """The dialect whose calls are one tag with the tool's name, and then these parameters."""

        def read(cursor: Cursor) -> ToolCall:
            cursor.open_call(call)
            cursor.begin(read_name(cursor)[0])
            return self.read(cursor, wrapper_end)

        return self.dialect_with(wrapper, wrapper_end, call, read)

    def dialect_with(self, wrapper: str, wrapper_end: str, call: str, read: Callable[[Cursor], ToolCall]) -> Dialect:
        """The dialect whose calls may have other bodies than these parameters, and so are read by `read`."""
        ends = self.value_end, self.call_end
        return Dialect(wrapper, wrapper_end, call, read, (self.key,), ends, self.value_end, self.framed)

    def read(self, cursor: Cursor, wrapper_end: str) -> ToolCall:
        """The call that was begun, from its first parameter to its end."""
        if cursor.sees(self.key, self.call_end):
            cursor.certain = True
        elif self.takes_json and cursor.sees("{"):
            return self._read_json(cursor)
        shape = cursor.shape
        values: dict[str, Raw] = {}
        end, closed, left_open = End.SEEN, True, False
        keys_in_values, indented = set[str](), set[bool]()
        while not cursor.take(self.call_end):
            cursor.expect(self.key)
            key, is_string = self.read_key(cursor)
            if key in values or (not closed and shape.properties and key not in shape.properties):
                raise Ambiguous("a parameter's tag may be part of the value before it")
            text, closed = self._value(cursor, wrapper_end, indented)
            if left_open and self.value_end in text:
                raise Ambiguous("a closing tag is left over")
            if closed and self._is_closed_twice(text):
                raise Unreadable("a value is closed twice")
            if not closed and (self.value_end in text or _ends_in_a_misspelt_tag(text, key)):
                raise Unreadable("a value's closing tag is misspelt, or text follows it")
            inner_keys = self._keys_in(text, cursor)
            if key in inner_keys and text.lstrip().startswith(self.key) and self.value_end not in text:
                raise Unreadable("a parameter is opened twice")
            keys_in_values |= inner_keys | self._misspelt_keys_in(text)
            left_open |= not closed or self.key in text
            end = end if closed else End.ASSUMED
            values[key] = Raw(typed(text, shape.member(key), is_string))
        if keys_in_values and not keys_in_values.isdisjoint(shape.properties - values.keys()):
            raise Unreadable("a value runs on into the next parameter")
        return ToolCall(cursor.name, exact.dumps(values).decode(), end=end)

    def _read_json(self, cursor: Cursor) -> ToolCall:
        """Only with declared keys, since the object could also be a wrapper, as `{"arguments": {…}}` is."""
        call = cursor.call_with_json(self.call_end)
        values = values_of(call.arguments)
        if values is None or values.keys() - cursor.shape.properties:
            raise Unreadable("it has JSON that is not the tool's arguments")
        return call

    def _keys_in(self, value: str, cursor: Cursor) -> set[str]:
        """The names of the parameters whose opening tags are in `value`."""
        keys = set()
        for tag in re.finditer(re.escape(self.key), value):
            cursor.steps -= 1
            if cursor.steps < 0:
                raise Ambiguous("it has too many tags")
            with suppress(Unfinished, Unreadable):
                keys.add(self.read_key(replace(cursor, text=value, at=tag.end()))[0])
        return keys

    def _misspelt_keys_in(self, value: str) -> set[str]:
        """The words of a tag that follows a closing tag in `value`, as `<timeout>` or `<parameter name="timeout">` may.

        Raises where that tag can only be meant to open a parameter.
        """
        before, closer, after = value.rpartition(self.value_end)
        tag = _OPENING_TAG.match(after) if closer else None
        if tag is None:
            return set()
        words = _WORD.findall(tag[1])
        if tag[1].startswith(self._opening) and len(words) > 1 and self._opening not in before:
            raise Unreadable("a parameter's opening tag is misspelt")
        return set(words)

    def _value(self, cursor: Cursor, wrapper_end: str, indented: set[bool]) -> tuple[str, bool]:
        """The text up to the first tag from which the structure continues, and whether that tag closes it."""
        text, start = cursor.text, cursor.at
        ending = self._ending.search(text, start)
        if ending is None:
            if cursor.ended and not cursor.cut and self._looks_finished(text[start:], wrapper_end):
                cursor.at = len(text)
                raise Unreadable("a value is not closed")
            raise Unfinished
        if ending.end() == len(text) and not cursor.ended:
            raise Unfinished
        if cursor.is_raw and cursor.wrapped and wrapper_end != self.call_end:
            ending = self._true_ending(ending, cursor, wrapper_end)
        if inner := self._inner_call.search(text, start, ending.end()):
            raise (Nested if self._is_closed_after(inner) else Ambiguous)("a value holds a call of its own")
        closed = ending[0].startswith(self.value_end)
        cursor.at = ending.start() + len(self.value_end if closed else "\n")
        value = text[start : ending.start() if closed else cursor.at]
        if self.framed:
            value = _without_layout(value, text[text.rfind("\n", 0, start) + 1 : start], indented)
        return value, closed

    def _true_ending(self, first: re.Match[str], cursor: Cursor, wrapper_end: str) -> re.Match[str]:
        """A value may hold `</parameter></function>`. Then words follow those, and a proper ending comes later."""
        ending: re.Match[str] | None = first
        while ending and ending[0].endswith(self.call_end):
            after = replace(cursor, at=ending.end())
            if after.take_optional(wrapper_end) or self._inner_call.match(cursor.text, after.after_space()):
                break
            later = self._ending.search(cursor.text, ending.end())
            between = cursor.text[ending.end() : later.end()] if later else ""
            has_words = later and between.removesuffix(later[0]).strip()
            ending = later if has_words and not re.search(self.head, between) else None
            cursor.steps = after.steps
        return ending if ending and ending[0].startswith(self.value_end) else first

    def _is_closed_after(self, inner: re.Match[str]) -> bool:
        """Whether a value's closing tag stands outside this call and all later ones, and so is the outer value's."""
        calls = re.split(self.head, inner.string[inner.start() :])
        return any(self.value_end in call.partition(self.call_end)[2] for call in calls)

    def _is_closed_twice(self, value: str) -> bool:
        """A value may end in the closing tag where it opens one too, as an XML file with `<parameter>` does."""
        return value.rstrip().endswith(self.value_end) and value.count(self.value_end) > value.count(self._opening)

    def _looks_finished(self, text: str, wrapper_end: str) -> bool:
        closing = rf"(?:{re.escape(self.value_end)}|{re.escape(self.call_end)})\s*+{re.escape(wrapper_end)}"
        return text.rstrip().endswith(wrapper_end) or re.search(closing, text) is not None

    @property
    def _opening(self) -> str:
        return self.key.removesuffix("name=").rstrip(" =")

    @property
    def _next_tag(self) -> str:
        return rf"\s*+(?:{re.escape(self.key)}|{re.escape(self.call_end)})"

    @cached_property
    def _ending(self) -> re.Pattern[str]:
        closed = re.escape(self.value_end) + self._next_tag
        return re.compile(rf"{closed}|\n(?:{self.unclosed})" if self.unclosed else closed)

    @cached_property
    def _inner_call(self) -> re.Pattern[str]:
        return re.compile(self.head + self._next_tag)
