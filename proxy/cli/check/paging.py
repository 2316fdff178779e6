"""Finds a contract that takes a list out of its page, so that a caller would take the first page for the whole list."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.cli.check import outline
from proxy.cli.check.outline import Outline
from shims.contracts.chain import Chain, steps_between
from shims.contracts.changes import Presence, ends_of
from shims.contracts.lineage import Lineage
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import reading
from shims.http.documents import Payload, Source
from shims.json import JsonError, exact
from shims.json.editing import closed
from shims.json.paths import RESULT, Each, Path, show, within
from shims.shapes import Shape

# Each is matched against a field's name in lower case, without its punctuation.
_TOTAL = re.compile(r"(estimated)?total(count|items|results|rows|records|entries|elements|hits|size)?|odatacount")
_GOES_ON = re.compile(
    r"(odata)?next(page)?(cursor|token|marker|offset|number|link|url|uri|key)?|(end|after)?cursor"
    r"|continu(e|ation)(token)?|(has)?more(items|results|pages)?|hasnext(page)?|istruncated"
)
_OF_PAGES = re.compile(rf"{_TOTAL.pattern}|{_GOES_ON.pattern}|(total|last)pages?|pagecount")
_SCHEMA_DEPTH = 4


@dataclass(slots=True)
class _Places:
    """Where one version has lists, and fields that speak of pages."""

    lists: set[Path] = field(default_factory=set)
    marks: set[Path] = field(default_factory=set)

    def move(self, old: Path, new: Path) -> None:
        self.lists, self.marks = (
            {(*new, *path[len(old) :]) if within(path, old) else path for path in paths}
            for paths in (self.lists, self.marks)
        )


def lost_in_payload(payload: Payload, source: Source, written: int, reader: int | None = None) -> Iterator[Fault]:
    """For an answer of the version `written`, on its way to `reader`, or else to any version."""
    lineage = source.lineage(payload.way.steps)
    if lineage is None or payload.failed or not _may_lose_pages(lineage):
        return
    found = _result_in(payload, source, written) or {}
    lists = {path for path, values in found.items() if "array" in outline.types_in(values)}
    marks = {path for path in found if _is_named(_OF_PAGES, path)}
    for end in (0, len(lineage.result.parts) - 1) if reader is None else (reader,):
        yield from _lost(lineage.result, _Places(set(lists), set(marks)), written, end)


def lost_by_schemas(lineage: Lineage) -> Iterator[Fault]:
    chain = lineage.result
    for rank, part in enumerate(chain.parts if _may_lose_pages(lineage) else ()):
        for end in (0, len(chain.parts) - 1) if part.schema else ():
            assert part.schema
            _add_places(places := _Places(), part.schema.shape, (RESULT,))
            yield from _lost(chain, places, rank, end)


def signs_of_a_further_page(answer: Outline) -> list[Path]:
    """By the names that APIs commonly use: a cursor or a flag that is set, or a total above the list's length."""
    length = length_of_list(answer)
    return [
        path
        for path, (value, *_) in answer.items()
        if length is not None and Each.ITEM not in path
        if (_is_named(_GOES_ON, path) and value) or (_is_named(_TOTAL, path) and type(value) is int and value > length)
    ]


def length_of_list(answer: Outline) -> int | None:
    """Of the longest that is not inside another."""
    outer = (value for path, values in answer.items() if Each.ITEM not in path for value in values)
    return max((len(value) for value in outer if isinstance(value, list)), default=None)


def hidden_sign(payload: Payload, delivered: Outline, source: Source, written: int, reader: int) -> Path | None:
    """What says in the tool's answer that there is a further page, if nothing tells the reader and no change is lossy.

    It looks at the outcome, so it also sees what `add` or `convert` have dropped.
    """
    lineage = source.lineage(payload.way.steps)
    if lineage is None or lineage.pages or payload.failed or written == reader or signs_of_a_further_page(delivered):
        return None
    lossy = (change for change in lineage.result.between(written, reader) if change.lossy)
    answer = _result_in(payload, source, written) or {}
    signs = signs_of_a_further_page(answer)
    if any(within(sign, (ends_of(change) or [change.path])[-1]) for change in lossy for sign in signs):
        return None
    is_told = any(
        lineage.result.path_in(sign, written, reader) in delivered
        or (
            answer[sign] != [True]
            and any(answer[sign] == delivered[each] for each in delivered if Each.ITEM not in each)
        )
        for sign in signs
    )
    return signs[0] if signs and not is_told else None


def _may_lose_pages(lineage: Lineage) -> bool:
    nestings = (ends_of(change) for change in lineage.result.changes)
    return not lineage.pages and any(ends and (within(*ends) or within(*ends[::-1])) for ends in nestings)


def _result_in(payload: Payload, source: Source, rank: int) -> Outline | None:
    if source.framing != "expect":
        return outline.of_payload(payload, source, rank)
    with contextlib.suppress(ToolResponseError, JsonError, KeyError):
        result = reading.read_envelope(payload, source, []).fields[RESULT]
        return outline.of_value(exact.loads(bytes(closed(result))), RESULT)
    return None


def _add_places(places: _Places, shape: Shape, path: Path) -> None:
    if shape.types - {"null"} == {"array"}:
        places.lists.add(path)
    if _is_named(_OF_PAGES, path):
        places.marks.add(path)
    for name in shape.properties if len(path) <= _SCHEMA_DEPTH else ():
        _add_places(places, shape.member(name), (*path, name))


def _lost(chain: Chain, places: _Places, start: int, end: int) -> Iterator[Fault]:
    """A field that a change removes still counts, unless that change says `lossy`."""
    for step in steps_between(start, end):
        for change in chain.step(*step):
            if isinstance(change, Presence) and not change.adds and change.lossy:
                places.marks = {path for path in places.marks if not within(path, change.path)}
            if (ends := ends_of(change)) is None:
                continue
            old, new = ends
            if within(old, new):
                beside = {path for path in places.marks if within(path, new) and not within(path, old)}
                places.marks -= beside
                marks = sorted(str(path[-1]) for path in beside if Each.ITEM not in path[len(new) :])
                if marks and old in places.lists and not change.lossy:
                    yield Fault(
                        ToolReason.VALUE_LOST,
                        f"version {chain.names[max(step)]}: {change.label} takes the list "
                        f"{show(old)} out of an object that has `{marks[0]}`, so a caller may get only its first "
                        "page; give the route `pages`, or say `lossy = true` on the change",
                    )
            places.move(old, new)


def _is_named(names: re.Pattern[str], path: Path) -> bool:
    return isinstance(path[-1], str) and names.fullmatch(re.sub(r"[\W_]", "", path[-1].lower())) is not None
