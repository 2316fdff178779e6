"""Measures JSON text without building it, since a value of two bytes can take a hundred once it is built."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

_STEPS = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")  # +1, -1 and 0, as signed bytes
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b'"[]{}'))
_ALL_BUT_MARKS = _ALL_BUT_BRACKETS.replace(b",", b"")
_BLOCK = 256 << 10

# A repeated group is atomic too, since Python 3.11.2 keeps the position of a possessive repeat that fails midway.
STRING = r'"(?>[^"\\]++|\\.)*+"'
UP_TO_BRACKET = re.compile(rf'(?>[^"\[\]{{}}]++|{STRING})*+', re.S)
_DEPTH = {"{": 1, "[": 1, "}": -1, "]": -1}


class Size(NamedTuple):
    values: int  # commas and opening brackets, outside strings
    depth: int


def measure(data: bytes, enough: int) -> Size:
    """It stops soon after `enough` values."""
    values = level = depth = 0
    for steps in _steps(data, _ALL_BUT_MARKS):
        depth = max(depth, level + _peak(steps))
        level += steps.count(1) - steps.count(255)
        values += len(steps) - steps.count(255)
        if values > enough:
            break
    return Size(values, depth)


def deeper_than(limit: int, data: bytes) -> bool:
    """Several times faster than `measure`, since it looks closely only where the limit is near."""
    level, length = 0, limit * 3 // 2 + 1  # about half of so many brackets open, which leaves room
    for steps in _steps(data, _ALL_BUT_BRACKETS):
        for at in range(0, len(steps), length):
            opened = steps.count(1, at, at + length)
            if level + opened > limit and level + _peak(steps[at : at + length]) > limit:
                return True
            level += 2 * opened - min(length, len(steps) - at)
    return False


def _steps(data: bytes, unwanted: bytes) -> Iterator[bytes]:
    """The marks that stand outside strings, a block at a time."""
    if b"\\" in data and b'\\"' in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    open_quote = b""  # of a string that the last block ended in
    for at in range(0, len(data), _BLOCK):
        marks = open_quote + data[at : at + _BLOCK].translate(_STEPS, unwanted)
        steps = marks.translate(None, b'"')
        open_quote = b'"' * ((len(marks) - len(steps)) % 2)
        if open_quote:  # what follows the last quote is in that string
            marks, _, inside = marks.rpartition(b'"')
            steps = steps[: len(steps) - len(inside)]
        if marks.count(b'""') * 2 != len(marks) - len(steps):  # some marks are inside other strings
            steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
        yield steps


def _peak(steps: bytes) -> int:
    return max(accumulate(memoryview(steps).cast("b"), initial=0))


@dataclass(slots=True)
class Nesting:
    """Follows brackets through text that may come in pieces, to where the first one is closed.

    `skip` matches all that does not count, whole strings included.
    """

    skip: re.Pattern[str] = UP_TO_BRACKET
    depth: int = 0
    _open_string: str = ""  # the quote of a string that the last piece ended in, and a backslash that it ended with

    def find_end(self, text: str, at: int = 0, most_brackets: int = 1 << 30) -> int | None:
        """Just after the closing bracket, or at a mark that `skip` stops at. None if the text runs out first."""
        carried = len(self._open_string)
        if carried:
            text, self._open_string = self._open_string + text, ""
        for _ in range(most_brackets):
            at = self.skip.match(text, at).end()  # type: ignore[union-attr]
            mark = text[at : at + 1]
            if mark in ('"', "'"):
                backslashes = len(text) - len(text.rstrip("\\"))
                self._open_string = mark + "\\" * (backslashes % 2)
            if not mark or self._open_string:
                return None
            if mark not in _DEPTH:
                break
            self.depth += _DEPTH[mark]
            at += 1
            if self.depth == 0:
                break
        return at - carried
