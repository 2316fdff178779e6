"""What a contract and its samples say about each other: changes that touch nothing, and versions that look alike."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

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
from shims.derive.fields.links import folded
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import reading
from shims.http.documents import Payload, Scope, Source, WayBack
from shims.http.formats import FORMATS
from shims.json import JsonError, Raw, exact
from shims.json.editing import closed
from shims.json.paths import RESULT, Path

_OF_A_TRIAL = Rules(adds_defaults=False, spares_both_names=True)
_ALIKE = 0.8  # two letters swapped in a name of five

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
    is_live: bool = False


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


def sample_of(trial: Trial, payload: Payload, source: Source, *, is_live: bool) -> Sample | None:
    """An answer that no contract names, in the version that its trial found. None if that found none."""
    name, lineage = trial.written_as.partition(" ")[2], source.lineage(payload.way.steps)
    names = (chain := lineage.result if lineage else source.envelopes.result).names
    if payload.failed or name not in names:
        return None
    return Sample(trial.sample, payload, source, chain, names.index(name), is_live)


def idle_changes(tool: ToolSettings, others: Iterable[Sample]) -> Iterator[Trial | str]:
    """A change to the result that no sample gives work to most likely has a misspelt path.

    A live answer may simply lack an optional field. So that is only a warning, unless it has nearly the same name.
    """
    touched, idle = set[tuple[str, str]](), dict[tuple[str, str], tuple[Change, Sample]]()  # by version and label
    for sample in sorted([*samples_of(tool), *others], key=lambda sample: sample.is_live):
        chain, reached = sample.chain, reached_by(sample)
        if reached is None:
            continue
        touched |= {(chain.names[rank], label) for rank, label in reached}
        for rank, part in enumerate(chain.parts):
            for change in part.changes:
                if change.path[0] in (part.field, chain.parts[rank - 1].field):
                    idle.setdefault((chain.names[rank], change.label), (change, sample))
    for (version, label), (change, sample) in idle.items():
        if (version, label) in touched:
            continue
        start = f"version {version}: {label} touches nothing in"
        if not sample.is_live:
            yield _failure(tool, ToolReason.MISSING_FIELD, f"{start} any sample; is its path misspelt?")
        elif name := _nearly_in(sample, change):
            advice = f"which has a field that is spelt nearly like {name}; mend the path, or add a sample that has it"
            yield _failure(tool, ToolReason.MISSING_FIELD, f"{start} the live answer, {advice}")
        else:
            yield f"{tool.name}: {start} the live answer, so it is untried"


def always_ambiguous(tool: ToolSettings) -> Iterator[Trial]:
    """Where nothing can say which of two versions wrote an answer, the call runs and its caller gets a 502.

    A change of a whole version may be for a field that no answer has. It fails only if a sample shows the field.
    """
    file, is_translated = tool.own_contract, tool.mode != "observe" and tool.envelope in ("none", "wrap")
    if file is None or not (is_translated and (tool.url or tool.command)):
        return
    if tool.writer_version or file.contract.version_header or file.contract.version_path:
        return
    shown = {met for sample in samples_of(tool) for met in reached_by(sample) or ()}
    for route, lineage in file.lineages.examples():
        chain = lineage.result
        for rank in filter(chain.looks_like_the_one_before, range(1, len(chain.parts))):
            changes, of_any_call = chain.parts[rank].changes, file.lineages.of_any_call.result.parts[rank].changes
            # The form that a replica accepts can tell its version, and so can a field that only one version has.
            if lineage.request.parts[rank].changes or any(isinstance(change, Presence) for change in changes):
                continue
            general = {change.label for change in of_any_call}
            for label in (each.label for each in changes if each.label not in general or (rank, each.label) in shown):
                answers = f"each answer to {route}" if route else "each answer"
                message = (
                    f"version {chain.names[rank]}: {label} leaves no trace, so {answers} with that field would be "
                    "an error; set version_from or WRITER_VERSION"
                )
                yield _failure(tool, ToolReason.AMBIGUOUS_PAYLOAD, message)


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


def _failure(tool: ToolSettings, reason: ToolReason, message: str) -> Trial:
    return Trial(tool.name, "contract", failure=Fault(reason, message))


def _nearly_in(sample: Sample, change: Change) -> str | None:
    """A name in the change's paths that the sample lacks, where it has one that is nearly the same."""
    named = {step for each in sample.chain.changes for path in each.paths for step in path}
    places = [
        (path[:at], name) for path in change.paths for at, name in enumerate(path) if at and isinstance(name, str)
    ]
    for fields in _fields_of(sample) or ():
        for parent, name in places:
            keys = {key for holder in fields.objects(parent) for key in holder}
            if name not in keys and any(_is_a_slip(name, key) for key in keys - named):
                return name
    return None


def _is_a_slip(one: str, other: str) -> bool:
    """`item` beside `items` or `item_id` is another field, and so is `line2` beside `line1`."""
    one, other = str(folded(one)), str(folded(other))
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    is_a_part = one != other and (one in other or other in one)
    is_as_long = abs(len(one) - len(other)) <= 1
    changed = sum(line[0] != " " for line in difflib.ndiff(one, other))  # a wrong or swapped letter counts twice
    return not is_a_part and is_as_long and changed <= 2 and difflib.SequenceMatcher(None, one, other).ratio() >= _ALIKE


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
    with contextlib.suppress(ToolResponseError, JsonError):
        if (trees := _fields_of(sample)) is not None:
            return [each for fields in trees for each in met_in(sample.chain, fields, sample.rank)]
    return None


def _fields_of(sample: Sample) -> list[Fields] | None:
    """Its result, or that of each of its lines. None if it is unreadable."""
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
        return [Fields({name: value}, chain.roots if document.untyped else ()) for value in values]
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
