"""Notices a route whose answers turn to another format, such as from JSON to XML or to a login page."""

from dataclasses import dataclass

from shims.shapes.learning.places import CANARY_ANSWERS, LEARNED_FROM

_DATA = ("json", "xml")  # a route that serves pages or files may serve any kind


@dataclass(slots=True)
class Formats:
    """What one route has answered to callers that asked for the same."""

    _usual: str | None  # the format of all the first answers, if they had only one
    _answers: int = 0
    _others: int = 0

    def confirms_drift(self, name: str) -> bool:
        """Takes in one answer's format. True only for the first that confirms drift."""
        self._answers += 1
        if name == self._usual or self._usual not in _DATA:
            return False
        if self._answers <= LEARNED_FROM:
            self._usual = None
            return False
        self._others += 1
        return self._others == CANARY_ANSWERS
