"""Finds the end of the JSON in a reply that was asked to be JSON, and drops the text after it."""

import re

from shims.calls.call import Report
from shims.calls.syntax import is_json
from shims.faults import ModelReason

MAX_DOCUMENT_CHARACTERS = 1 << 20  # a longer one is left as it is

_MARK = re.compile(r'[\[\]{}"\\]')
_DEPTH = {"{": 1, "[": 1, "}": -1, "]": -1}


class Document:
    """`held` is whitespace after the JSON, which stays if nothing else follows."""

    def __init__(self, report: Report) -> None:
        self.held: list[str] = []
        self._report = report
        self._reading, self._finished, self._trimmed = True, False, False
        self._pieces: list[str] = []
        self._length = self._depth = 0
        self._in_string = False
        self._escaped_at = -1

    def split(self, text: str) -> tuple[str, str]:
        """The part of `text` that belongs to the JSON, and the rest."""
        if self._reading and not self._depth and not text.isspace():
            self._reading = text.lstrip().startswith(("{", "["))
        if not self._reading:
            return "", text
        room = MAX_DOCUMENT_CHARACTERS - self._length
        end = self._find_end(text[:room])
        inside = text[: end or room]
        self._pieces.append(inside)
        self._length += len(inside)
        if end or len(text) >= room:
            self._reading, self._finished = False, bool(end) and is_json("".join(self._pieces))
            self._pieces.clear()
        return inside, text[len(inside) :]

    def trim(self, rest: str) -> str:
        """What to send of text that is no part of the JSON."""
        if not self._finished:
            return rest
        if rest.strip() and not self._trimmed:
            self._report(ModelReason.TRAILING_TEXT, f"text follows the JSON, which ends at character {self._length}")
            self._trimmed, self.held = True, []
        if rest and not self._trimmed:
            self.held.append(rest)
        return ""

    def close(self) -> str:
        held, self.held = self.held, []
        return "".join(held)

    def _find_end(self, text: str) -> int | None:
        for mark in _MARK.finditer(text):
            at = self._length + mark.start()
            if at == self._escaped_at:
                continue
            if mark[0] == "\\":
                self._escaped_at = at + 1
            elif mark[0] == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += _DEPTH[mark[0]]
                if not self._depth:
                    return mark.end()
        return None
