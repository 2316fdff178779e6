"""The values that pass between the steps."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field

from shims.contracts.chain import Chain
from shims.contracts.fields import Object
from shims.contracts.file import ContractFile
from shims.contracts.lineage import Lineage, Step
from shims.contracts.migration import Losses
from shims.contracts.model import Contract
from shims.faults import Fault, ToolReason, ToolResponseError, Verdict, verdict_of
from shims.http.envelope.versions import VERSION_FIELD, Envelopes, EnvelopeVersion
from shims.json import Raw
from shims.json.editing import Value
from shims.json.paths import Path

MAX_GROWTH = 32 << 20  # by escapes, each of which is six times its character

NO_ENVELOPE = "; if this tool is an ordinary API, which writes no envelope, set its ENVELOPE=none"

Steps = tuple[Step | None, ...]  # they stand for a call's lineage, and can be sent to a worker
Move = Callable[[str], str]  # of a path and query below the tool's URL


@dataclass(frozen=True)
class Source:
    """What the settings say about a tool."""

    envelopes: Envelopes
    format: str | None = None
    version: EnvelopeVersion | None = None
    framing: str = "expect"
    contract_file: ContractFile | None = None  # of its own versions
    writer: int | None = None  # the rank of its own version that all its replicas run
    input_format: str | None = None

    @cached_property
    def contract(self) -> Contract | None:
        return self.contract_file.contract if self.contract_file else None

    def __getstate__(self) -> dict[str, object]:
        """A worker reads the contract from its file."""
        return {name: value for name, value in vars(self).items() if name != "contract"}

    @property
    def version_rank(self) -> int | None:
        return self.version.rank if self.version else None

    def lineage(self, steps: Steps | None) -> Lineage | None:
        """Without `steps`, that of a call which matches no route."""
        if self.contract_file is None:
            return None
        lineages = self.contract_file.lineages
        return lineages.of_any_call if steps is None else lineages.by_steps(steps)


@dataclass(frozen=True, slots=True)
class Reader:
    format: str
    version: EnvelopeVersion
    strict: bool = False
    rank: int = 0  # of the tool's own version that it reads
    reads_elements: bool = False  # in XML, <result> holds elements or plain text, and not JSON
    accepts: frozenset[str] = frozenset()  # a bare payload in one of these formats is not converted


class WayBack(Struct, frozen=True):
    """What the answer to a call needs to know of that call."""

    steps: Steps | None = None
    writers: Collection[int] = ()  # the versions of the form that was accepted, where that tells anything
    asked: Mapping[Path, Raw] = field(default_factory=dict)  # the request's values that a `same_as` names
    offset: int = 0  # from which a list was asked for
    relink: Callable[[str, Move], str] | None = None  # leads a URL through the sidecar. It can be pickled


NO_WAY = WayBack()


class Payload(Struct):
    data: bytes
    content_type: str = ""
    failed: bool = False  # by its HTTP or exit status
    status: int = 200
    way: WayBack = NO_WAY
    stated: str | None = None  # its own version, from the header that the contract names
    is_sound: bool = False  # it has been checked, and is one JSON value in UTF-8
    members: dict[str, Raw] | None = None  # of a sound envelope, from that check
    later_pages: tuple["Payload", ...] = ()


class Scope(Struct):
    """What a format needs to know to read or write a bare value."""

    chain: Chain
    rank: int | None = None  # the version to write; for reading, the likeliest
    xml_root: str | None = None
    stays_in_its_format: bool = False  # so it may keep what only that format can hold: markup, or a NaN


class Document(Struct):
    format: str
    fields: Object
    plain: bool = True  # the simplest reader of this format would get these fields from the bytes
    untyped: bool = False  # the result came from XML elements, so all its leaves are strings
    rank: int | None = None  # its version, if the format itself settles that
    losses: Losses = field(default_factory=set)  # what is in the bytes but not in `fields`
    markup: Losses = field(default_factory=set)  # what is in `fields` in a form that XML cannot be made from again
    edited: Callable[[Value, Losses], bytes] | None = None  # writes the result into the document that it came from
    stays_in_its_format: bool = False  # as the scope that it was read with says
    holds_json: bool = False  # the XML has a JSON object or array as the text of its result


class Envelope(Struct):
    """What a format is given to write."""

    status: Raw
    result: Raw
    code: Raw | None = None
    extras: dict[str, Raw] = field(default_factory=dict)
    is_error: bool = False  # the sidecar's own report, which must be written even if not all of it fits

    def named(self, version: EnvelopeVersion, *, aliases: bool) -> dict[str, Raw]:
        """Every field under the version's name for it, in the order in which they are written."""
        layout = version.layout
        fields = {VERSION_FIELD: version.quoted} if aliases or version.rank > 0 else {}
        for name in layout.status_names if aliases else (layout.status,):
            fields[name] = self.status
        fields[layout.result] = self.result
        if layout.code and self.code is not None:
            fields[layout.code] = self.code
        return fields | self.extras


class Translation(Struct):
    """A payload as its reader wants it, and what the tool had written.

    `source_version` is the tool's own version if it has a contract of those, and otherwise the envelope's, or "none".
    """

    body: bytes
    content_type: str
    source_format: str
    source_version: str
    faults: tuple[Fault, ...]
    format: str = ""  # of `body`
    is_success: bool = True  # no status says that the call failed
    status: int | None = None  # the reader's HTTP status, if a contract has changed it
    possible: Collection[int] | None = None  # the tool's own versions that it may have come in, if it was looked at
    frames: tuple[bytes, ...] = ()  # `body` cut after each value, if it is a stream of them

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.faults)


def dropped(losses: Losses) -> list[Fault]:
    if not losses:
        return []
    more = f"; and {len(losses) - 10} more" if len(losses) > 10 else ""
    return [Fault(ToolReason.FIELD_DROPPED, "; ".join(sorted(losses)[:10]) + more)]


def limit_escapes(text: bytes, escaped: bytes) -> None:
    """Refuses text that has too many of the `escaped` characters, before any is written."""
    if 5 * len(text) > MAX_GROWTH and 5 * (len(text) - len(text.translate(None, escaped))) > MAX_GROWTH:
        raise ToolResponseError(ToolReason.TOO_LARGE, f"escapes would add more than {MAX_GROWTH} bytes to the result")
