"""What a contract and its samples say about each other: changes that touch nothing, and versions that look alike."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from http import HTTPMethod

from msgspec import structs

from proxy.cli.check.round_trips import Trial
from proxy.cli.files import content_type_of
from proxy.settings import ToolSettings
from shims.contracts import engine, evidence
from shims.contracts.chain import Chain
from shims.contracts.changes import Change, Presence
from shims.contracts.fields import QUERY, REQUEST_ROOTS, Fields
from shims.contracts.lineage import Lineage, Lineages
from shims.contracts.migration import Migration, Rules
from shims.contracts.model import Operation
from shims.contracts.routes import Pattern
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import reading
from shims.http.documents import Payload, Scope, Source, WayBack
from shims.http.formats import FORMATS
from shims.json import JsonError, Raw, exact
from shims.json.editing import closed
from shims.json.paths import RESULT, Path

_OF_A_TRIAL = Rules(adds_defaults=False, spares_both_names=True)
_OF_WEBDAV = ("PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH")
_METHODS = frozenset({"", *HTTPMethod, "QUERY", "PURGE", *_OF_WEBDAV})  # a route with none matches any
_FOREIGN_PLACE = re.compile(r"^:[A-Za-z_]|<.+>|^\[.+\]$|^\$$|^\.\.\.$")  # :id, <id>, [id], ${id} and ...

# A change that finds work in a sample, between its version's rank and the first value at its path.
Met = tuple[int, Change, Raw | None]


@dataclass(frozen=True, slots=True)
class Sample:
    """A payload, with all that a contract says about its version."""

    name: str
    payload: Payload
    source: Source
    chain: Chain
    rank: int


def samples_of(tool: ToolSettings) -> Iterator[Sample]:
    source = tool.source
    for version in tool.envelopes.lineages.contract.versions if tool.envelope != "none" else ():
        stated = replace(source, version=tool.envelopes.versions[version.rank])
        for name, data in version.own.samples:
            yield Sample(name, Payload(data, content_type_of(name)), stated, tool.envelopes.result, version.rank)
    if tool.own_contract is None:
        return
    for version in tool.own_contract.contract.versions:
        for operation in (version.own, *version.routes):
            for name, data in operation.samples:
                lineage = _lineage_of(operation, version.rank, tool.own_contract.lineages)
                payload = Payload(data, content_type_of(name), way=WayBack(lineage.steps))
                sample = Sample(name, payload, replace(source, writer=version.rank), lineage.result, version.rank)
                payload.way = structs.replace(payload.way, asked=_as_asked(sample))
                yield sample


def idle_changes(tool: ToolSettings) -> Iterator[Trial]:
    """A change to the result that no sample gives work to most likely has a misspelt path."""
    is_idle: dict[tuple[str, str], bool] = {}  # by the change's version and label
    for sample in samples_of(tool):
        chain, reached = sample.chain, reached_by(sample)
        for rank, part in enumerate(chain.parts if reached is not None else ()):
            for change in part.changes:
                if change.path[0] in (part.field, chain.parts[rank - 1].field):
                    key = chain.names[rank], change.label
                    is_idle[key] = is_idle.get(key, True) and (rank, change.label) not in (reached or ())
    for version, label in filter(is_idle.get, is_idle):
        message = f"version {version}: {label} touches nothing in any sample; is its path misspelt?"
        yield Trial(tool.name, "contract", failure=Fault(ToolReason.MISSING_FIELD, message))


def lookalikes(tool: ToolSettings) -> Iterator[str]:
    if tool.envelope == "wrap":
        for versions in _lookalikes_in(tool.envelopes.result):
            yield f"{tool.name}: {versions} cannot be told apart by their shape; SCHEMA_VERSION decides"
    file = tool.own_contract
    if file is None or file.contract.version_header or file.contract.version_path:
        return
    for route, lineage in file.lineages.examples():
        for versions in _lookalikes_in(lineage.result):
            where, advice = f" for {route}" if route else "", "set version_from, or else WRITER_VERSION decides"
            yield f"{tool.name}: {versions} cannot be told apart by their shape{where}; {advice}"


def dead_routes(tool: ToolSettings) -> Iterator[str]:
    """Routes that load, and that no real call would match."""
    for _, route in tool.own_contract.contract.patterns if tool.own_contract else ():
        start = f"{tool.name}: the route {route} matches no"
        if route.method not in _METHODS:
            yield f"{start} usual call, since {route.method} is no known method"
        texts = [segment[0] for segment in route.segments] + [value for _, value in route.query]
        for text in (text for text in texts if isinstance(text, str) and _FOREIGN_PLACE.search(text)):
            yield f"{start} call that lacks the very text {text}; write a parameter as {{name}} or *"


def _lookalikes_in(chain: Chain) -> Iterator[str]:
    for rank in filter(chain.looks_like_the_one_before, range(1, len(chain.parts))):
        yield f"the versions {chain.names[rank - 1]} and {chain.names[rank]}"


def _lineage_of(operation: Operation, rank: int, lineages: Lineages) -> Lineage:
    """That of a call which the operation matches."""
    if not (operation.keys and isinstance(pattern := operation.keys[0], Pattern)):
        return lineages.of_any_call
    target, query = pattern.example("")
    return lineages.follow(Fields({QUERY: Raw(exact.dumps(query))}, (QUERY,), target), rank)


def reached_by(sample: Sample) -> set[tuple[int, str]] | None:
    """The rank and label of each change that finds work. None for an unreadable sample, which its own trial reports."""
    met = _changes_met(sample)
    return None if met is None else {(rank, change.label) for rank, change, _ in met}


def _as_asked(sample: Sample) -> dict[Path, Raw]:
    """A sample has no request. So a field that repeats a value of the request is taken to have that value."""
    removals = ((change, value) for _, change, value in _changes_met(sample) or () if isinstance(change, Presence))
    return {
        change.same_as: value
        for change, value in removals
        if change.same_as and change.same_as[0] in REQUEST_ROOTS and value is not None
    }


def _changes_met(sample: Sample) -> list[Met] | None:
    source, chain, payload = sample.source, sample.chain, sample.payload
    name = chain.parts[sample.rank].field
    with contextlib.suppress(ToolResponseError, JsonError):
        if source.framing == "expect":
            document = reading.read_envelope(payload, source, [])
            values = [value for key, value in document.fields.items() if key.lower() == name.lower()]
        else:
            scope = Scope(chain, sample.rank, source.contract.xml_root if source.contract else None)
            document = reading.read_value(payload, source, scope, [])
            is_by_line = FORMATS[document.format].is_by_line and source.framing == "none"
            values = document.fields[RESULT] if is_by_line else [document.fields[RESULT]]
        trees = (Fields({name: value}, chain.roots if document.untyped else ()) for value in values)
        return [each for fields in trees for each in met_in(chain, fields, sample.rank)]
    return None


def met_in(chain: Chain, written: Fields, start: int) -> Iterator[Met]:
    """On the way from the version `start` to the last one, and to the first."""
    ups = [(rank, rank + 1) for rank in range(start, len(chain.parts) - 1)]
    for steps in (ups, [(rank, rank - 1) for rank in range(start, 0, -1)]):
        fields = written.copy()
        for step in steps:
            for change in chain.step(*step):
                if evidence.reaches(change, fields):
                    yield max(step), change, next(map(closed, fields.values(change.path)), None)
                engine.apply(change, fields, Migration(_OF_A_TRIAL))
