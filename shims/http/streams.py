"""Cuts a body of many JSON values into frames as it comes. Joined, the frames are the body again."""

import re
from collections.abc import Callable
from typing import Protocol

from shims import sse
from shims.json import JsonError, exact, flaws
from shims.json.measuring import Nesting

EVENTS = "text/event-stream"

_NEXT = re.compile(rb"\s*+(?:([\[{])|[^\[{\n]*+\n|[^\[{\n]++(?=[\[{]))")  # a bracket, or a word or a line without any
_CHECKED_BYTES = 64 << 10
_BEFORE_DATA = re.compile(rb"(?>[\r\n]*+(?:retry|id|event|):[^\r\n]{0,4096}+\r?\n)++")
_DATA_LINE = re.compile(rb"data(?::|\r|\n|$)")

Translate = Callable[[bytes], bytes]


class Framing(Protocol):
    @property
    def rest(self) -> bytearray:
        """The start of the next frame."""

    def feed(self, chunk: bytes) -> list[bytes]: ...


class Events(sse.Splitter):
    """The lines before an event's data are not held, since some servers send their heartbeat with no blank line."""

    def feed(self, chunk: bytes) -> list[bytes]:
        frames = super().feed(chunk)
        if lines := _BEFORE_DATA.match(self.rest):
            frames.append(bytes(lines[0]))
            del self.rest[: len(frames[-1])]
        return frames


class Lines:
    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        whole, newline, start = chunk.rpartition(b"\n")
        lines = [line + b"\n" for line in (bytes(self.rest) + whole).split(b"\n")] if newline else []
        if newline:
            self.rest.clear()
        self.rest += start
        return lines


class Values:
    """JSON values in a row. An object or an array is a frame as soon as it closes, and other text at its line's end.

    Where the body `may_be_text`, nothing is held that cannot be the start of an object or an array.
    """

    def __init__(self, *, may_be_text: bool = False) -> None:
        self.rest, self._may_be_text = bytearray(), may_be_text
        self._nesting: Nesting | None = None  # of the value that `rest` begins

    def feed(self, chunk: bytes) -> list[bytes]:
        frames, at = [], 0
        if self._nesting is None and len(self.rest) < _CHECKED_BYTES:  # a word may go on in this chunk
            chunk, self.rest = bytes(self.rest) + chunk, bytearray()
        text = chunk.decode("latin-1")
        while at < len(chunk):
            start = at
            if self._nesting is None:
                if (found := _NEXT.match(chunk, at)) is None:
                    break
                at, self._nesting = (found.start(1), Nesting()) if found[1] else (found.end(), None)
            if self._nesting:
                if (end := self._nesting.find_end(text, at)) is None:
                    at = start
                    break
                at, self._nesting = end, None
            frames.append(bytes(self.rest) + chunk[start:at])
            self.rest.clear()
        self.rest += chunk[at:]
        is_due = len(self.rest) < _CHECKED_BYTES and (self._may_be_text or self.rest.endswith(b"\n"))
        if self.rest.isspace() or (is_due and not may_be_json(bytes(self.rest))):
            frames.append(bytes(self.rest))  # a heartbeat, or a line of text that happens to open a bracket
            self.rest, self._nesting = bytearray(), None
        return frames


def may_be_json(start: bytes) -> bool:
    """Whether an object or an array can begin so."""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()[:_CHECKED_BYTES]
    if not start.startswith((b"{", b"[")):
        return not start
    text = exact.mask_surrogates(flaws.with_stand_ins(start.decode(errors="ignore").encode()))
    try:
        exact.check(text)
    except JsonError as error:
        return error.cut or type(error) is not JsonError or exact.end_of(text, 0) is not None
    return True


def has_a_value(start: bytes) -> bool:
    """Whether a whole JSON value is at its beginning."""
    try:
        return exact.end_of(exact.mask_surrogates(flaws.with_stand_ins(start)), 0) is not None
    except JsonError:
        return False


def frames_in(data: bytes, framing: Framing) -> list[bytes]:
    return [*framing.feed(data), *([bytes(framing.rest)] if framing.rest else [])]


def with_value(frame: bytes, translate: Translate) -> bytes:
    """A frame of `Lines` or `Values`, with the spaces around its value as they were."""
    value = frame.strip()
    return frame.replace(value, translate(value), 1) if value else frame


def with_data(event: bytes, translate: Translate) -> bytes:
    """An event, with its other lines as they were. Data that is no object or array may be any text, and stays."""
    data = sse.data_of(event)
    if not data.lstrip().startswith((b"{", b"[")) or (translated := translate(data)) == data:
        return event
    lines = event.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    first = next(place for place, line in enumerate(lines) if _DATA_LINE.match(line))
    ending = lines[first][len(lines[first].rstrip(b"\r\n")) :] or b"\n"
    written = [b"data: " + line + ending for line in translated.splitlines()]
    return b"".join([*lines[:first], *written, *(line for line in lines[first:] if not _DATA_LINE.match(line))])
