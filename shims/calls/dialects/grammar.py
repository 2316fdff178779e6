"""What a dialect is, and the cursor that it reads with.

A dialect reads one call from text that may still be growing. It returns the call or raises, and keeps no state.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from shims.calls.call import ToolCall
from shims.calls.tool_set import ToolSet
from shims.json import JsonError, repairing
from shims.shapes import Shape

TOOL_NAME = re.compile(r"(?:\w[\w.:/-]{0,255}+)?")  # where no tag sets it off

_STEPS_FOR_JSON = 16  # it takes about as long as looking for that many tags

_SPACE = re.compile(r"\s*")
_SPARE_BRACKETS = re.compile(r"(?>\s*+[]}])*+")
_WORD = re.compile(r"[^<>\n]{0,256}")


class Unfinished(Exception):
    """The text ends before the markup does."""


class Unreadable(Exception):
    """The text breaks the dialect's rules. Until the cursor is `certain`, that only means it is not markup."""


class Ambiguous(Unreadable):
    """The markup has two readings, which puts every other call in the text in doubt too."""


class Nested(Ambiguous):
    """A value holds a whole call, and is closed after it. Servers make two wrong calls of that."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """Markup is `wrapper`, one or more calls that each begin with `call`, and `wrapper_end`."""

    wrapper: str
    wrapper_end: str  # empty if the dialect has none
    call: str  # unless this is a mere bracket, a call to an offered tool is recognised without the wrapper too
    read: Callable[["Cursor"], ToolCall]
    inner: tuple[str, ...] = ()  # the other opening tags
    ends: tuple[str, ...] = ()  # the other closing tags
    value_end: str = ""  # the one of them that ends a raw value, where one tag ends all values
    framed: bool = False  # its chat templates give each value a line of its own
    # Tags of the message around the markup, which go with it where they stand directly before and after it.
    before: str = ""
    after: str = ""
    opens_text: bool = False  # its wrapper is common in prose, so it counts only as the first words of the text
    short_ids: bool = False  # its chat templates take only ids of nine letters and digits

    @property
    def wrappers(self) -> tuple[str, ...]:
        return (self.wrapper, self.before + self.wrapper) if self.before else (self.wrapper,)

    @property
    def openers(self) -> tuple[str, ...]:
        return (*self.wrappers, self.call) if len(self.call) > 1 else self.wrappers

    @property
    def closers(self) -> tuple[str, ...]:
        return (*self.ends, self.wrapper_end) if self.wrapper_end else self.ends


@dataclass(slots=True)
class Cursor:
    text: str
    at: int
    tools: ToolSet
    steps: int  # how many more tags may be looked for
    ended: bool  # no more text will come
    cut: bool
    is_raw: bool = False  # the text is all that the model wrote, and no parser has taken tags out of it
    wrapped: bool = False
    certain: bool = False  # a dialect's structure has followed the opener
    name: str = ""  # of the call being read, for the case that it is cut off
    id: str = ""
    in_list: bool = False  # the calls are a JSON list, which goes on

    @property
    def shape(self) -> Shape:
        """Of the arguments of the call being read."""
        return tool.shape if (tool := self.tools.get(self.name)) else Shape()

    def sees(self, *tags: str) -> bool:
        """Whether one of `tags` is next, after any whitespace."""
        self.steps -= 1
        if self.steps < 0:
            self.certain = True
            raise Ambiguous("it has too many tags")
        start = self.after_space()
        if self.text.startswith(tags, start):
            return True
        if any(len(self.text) - start < len(tag) and tag.startswith(self.text[start:]) for tag in tags):
            raise Unfinished
        return False

    def take(self, tag: str) -> bool:
        if found := self.sees(tag):
            self.at = self.after_space() + len(tag)
        return found

    def take_optional(self, *tags: str) -> bool:
        """Takes one of `tags`, which the end of the text may stand in for."""
        try:
            return any(map(self.take, tags))
        except Unfinished:
            if not self.ended:
                raise
            return False

    def expect(self, tag: str) -> None:
        if not self.take(tag):
            raise Unreadable(f"{tag} is missing")

    def after_space(self) -> int:
        return _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]

    def word(self, pattern: re.Pattern[str] = _WORD) -> str:
        """A name or a key: by default, what comes before the next angle bracket on this line."""
        word = pattern.match(self.text, self.at)[0]  # type: ignore[index]
        self.at += len(word)
        if self.at == len(self.text):
            raise Unfinished
        if not word.strip():
            raise Unreadable("a name is missing")
        return word

    def open_call(self, tag: str) -> None:
        """Takes the tag that a call begins with. After a wrapper, that can no longer be prose."""
        self.expect(tag)
        self.certain = self.wrapped

    def begin(self, name: str, id: str = "") -> None:
        """Notes whose call this is."""
        if not self.wrapped and self.tools.resolve(name) is None:
            raise Unreadable("it names no offered tool")
        self.name, self.id = name, id

    def json(self, *, spare_brackets: bool = True) -> str:
        """The text of the object that is next, which may be broken, or stop midway at a tag."""
        self.steps -= _STEPS_FOR_JSON
        start = self.after_space()
        end = repairing.object_end(self.text, start) if self.sees("{") else start
        if end is None:
            if self.ended and not self.cut:  # it may only seem endless because of a stray quote
                self.at = len(self.text)
                _expect_json(self.text[start:])
            raise Unfinished
        self.at = _SPARE_BRACKETS.match(self.text, end).end() if spare_brackets else end  # type: ignore[union-attr]
        return self.text[start : self.at]

    def call_with_json(self, *ends: str) -> ToolCall:
        """The call that was begun, where the rest of it is its arguments as JSON, and then `ends`."""
        arguments = self.json()
        for end in ends:
            self.expect(end)
        _expect_json(arguments, may_stop_midway=bool(ends))
        return ToolCall(self.name, arguments, self.id)


def _expect_json(text: str, *, may_stop_midway: bool = True) -> None:
    """Whether JSON that stops midway can be saved is decided later, as for a parsed call."""
    try:
        repairing.mend(text)
    except JsonError as error:
        if not (error.cut and may_stop_midway):
            raise Unreadable(str(error)) from None
