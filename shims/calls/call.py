"""A tool call, in no API's shape."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from shims.faults import ModelReason

Report = Callable[[ModelReason, str], None]


class End(Enum):
    """What is known of a call's end."""

    SEEN = auto()
    ASSUMED = auto()  # true only if the reply is not cut
    MISSING = auto()


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str = ""
    id: str = ""
    end: End = End.SEEN
    holds_a_call: bool = False  # that is why its end is missing: a value has a whole call's markup in it
    mended: bool = False  # its markup held broken JSON
    short_id: bool = False  # the model's template takes only ids of nine letters and digits
    opaque: bool = False  # of a tool that the API itself defines: counted as a call, and left alone
    source: Any = None  # the decoder's own record of a parsed call

    @property
    def has_no_arguments(self) -> bool:
        return not self.opaque and self.arguments.strip() in ("", "{}")

    @property
    def is_blank(self) -> bool:
        return self.end is not End.MISSING and not self.name and self.has_no_arguments
