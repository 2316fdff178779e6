"""Translates the values of a stream. Where one hides its version, the others decide, as long as they agree."""

from collections.abc import Callable, Collection

from msgspec import structs

from shims.faults import ToolReason, ToolResponseError
from shims.http import streams
from shims.http.documents import Payload, Translation


class ByValue:
    """`translate` takes one value, with all else from `head`. `writers` are the versions that are known already."""

    def __init__(
        self, head: Payload, translate: Callable[[Payload], Translation], writers: Collection[int], *, has_events: bool
    ) -> None:
        self._head, self._translate, self._given = head, translate, writers
        self._with_value = streams.with_data if has_events else streams.with_value
        self._shared: set[int] | None = None  # the versions that all the values so far may be of
        self.done: list[Translation] = []

    @property
    def possible(self) -> set[int] | None:
        if not self._shared:
            return {rank for each in self.done for rank in each.possible or ()} or None
        return self._shared.intersection(self._given) or self._shared

    def translated(self, frames: list[bytes]) -> tuple[bytes, ...]:
        tried = list(map(self._unless_ambiguous, frames))
        if self._shared == set() and not self._given:  # they disagree, so none may decide for another
            tried, self.done = [None] * len(frames), []
        pairs = zip(frames, tried, strict=True)
        return tuple(self._with_value(frame, self._value) if first is None else first for frame, first in pairs)

    def _unless_ambiguous(self, frame: bytes) -> bytes | None:
        try:
            return self._with_value(frame, self._value)
        except ToolResponseError as error:
            if error.fault.reason is not ToolReason.AMBIGUOUS_PAYLOAD:
                raise
        return None

    def _value(self, value: bytes) -> bytes:
        way = structs.replace(self._head.way, writers=self._given or self._shared or ())
        done = self._translate(structs.replace(self._head, data=value, way=way))
        self.done.append(done)
        if done.possible:
            self._shared = set(done.possible) if self._shared is None else self._shared.intersection(done.possible)
        return done.body
