"""What became of one tool call or one model reply. Metrics, logs, traces and capture are all made from this."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from shims.faults import Fault, verdict_of

UNJUDGED = "unjudged"  # the verdict of a reply whose request could not be parsed


class Direction(NamedTuple):
    """What a delivered payload was written as, and what its reader got."""

    from_format: str
    to_format: str
    from_version: str
    to_version: str


class Transcript(NamedTuple):
    """An exchange's bytes. Only the capture file may hold them."""

    request: bytes
    reply: bytes
    is_stream: bool
    raw: str | None = None  # the model's own text, if the judge read that


class Outcome(Struct):
    hop: Literal["tool", "model"]
    name: str  # of the tool, or of the API
    request_id: str
    replica: Mapping[str, str]  # the fields of a log line that say who answered: `upstream`, and perhaps `replica`
    faults: Sequence[Fault]
    seconds: float
    overhead: float | None = None  # of those, the seconds spent translating or judging, if any were
    direction: Direction | None = None
    transcript: Transcript | None = None
    is_judged: bool = True

    @property
    def verdict(self) -> str:
        return verdict_of(self.faults) if self.is_judged else UNJUDGED

    @property
    def context(self) -> dict[str, str]:
        """What every log line about it begins with."""
        return {"hop": self.hop, "tool" if self.hop == "tool" else "api": self.name, "request_id": self.request_id}
