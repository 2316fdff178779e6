"""What a payload shows about its version. Under `rename = "a", to = "b"`, `{"b": 1}` cannot be the old one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from enum import IntEnum
from typing import Any

from shims.contracts import casts, engine
from shims.contracts.chain import Chain, Group, PathTree
from shims.contracts.changes import (
    Cast,
    Change,
    Convert,
    Enclosing,
    Index,
    Listing,
    MapValues,
    Presence,
    Rename,
    Scale,
    Split,
    Status,
    is_visible,
    reverse,
)
from shims.contracts.code import CodeError
from shims.contracts.fields import Fields
from shims.contracts.migration import Migration, Rules
from shims.contracts.values import as_listed, single_values, texts_of
from shims.faults import ToolReason, ToolResponseError
from shims.json import exact
from shims.json.editing import Value, type_of, types_among
from shims.json.paths import Path, show

_OF_A_TRIAL = Rules(adds_defaults=False, spares_both_names=True)

Run = list[tuple[int, Change]]  # a group's changes in one direction


class Evidence(IntEnum):
    """How surely a change finds its work already done. Only the strongest rules a version out by itself."""

    NONE = 0
    NULL = 1  # a null where the other version has another type
    NAME = 2  # a null under the new name, or a field where one would be added
    STATUS = 3  # an API may still give its old status for another cause, so the body outranks this
    STRONG = 4


class Survey:
    """The evidence in one payload against each version. It opens `fields`, and never edits them.

    A version is tried by taking the payload from it to the first version and to the last. Most changes are judged
    once, on the payload as it is. Only one that follows an edit of the same values needs a trial on a copy.
    """

    def __init__(self, chain: Chain, fields: Fields) -> None:
        self._fields, self._count = fields, len(chain.parts)
        self.groups: dict[Group, None] = dict.fromkeys(chain.groups.here)  # those that the payload has something for
        self._find(chain.groups, ())
        self._ruled_out: set[int] = set()
        self._against = {Evidence.STRONG: self._ruled_out}
        self._unfinished: list[tuple[range, Run]] = []
        for group in self.groups:
            if len(group.up) > 1:
                self._judge(group.up, goes_up=True)
                self._judge(group.down, goes_up=False)
                continue
            [(rank, up)], [(_, down)] = group.up, group.down  # a change that stands alone, as most do
            judged, before, after = _EVIDENCE[type(up)], range(rank), range(rank, self._count)
            if not self._ruled_out.issuperset(before) and (found := judged(up, fields)):
                self._note(found, before)
            if not self._ruled_out.issuperset(after) and (found := judged(down, fields)):
                self._note(found, after)

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    def possible(self, ranks: Iterable[int]) -> list[int]:
        return [rank for rank in ranks if rank not in self._ruled_out]

    def likeliest(self, ranks: list[int]) -> list[int]:
        """Those with the least against them."""
        for evidence in (Evidence.STATUS, Evidence.NAME, Evidence.NULL):
            if against := self._against.get(evidence):
                ranks = [rank for rank in ranks if rank not in against] or ranks
        return ranks

    def finish(self, ranks: Collection[int]) -> None:
        """Makes the trials that bear on `ranks`."""
        for tried, run in self._unfinished:
            if any(rank in tried for rank in self.possible(ranks)):
                self._note(max(evidence(change, fields) for _, change, fields in self._trial(run)), tried)
        self._unfinished = []

    def confirmed(self, rank: int) -> set[int]:
        """The versions with a change that finds what only the side of `rank` can have."""
        return {
            later
            for group in self.groups
            for run in ([each for each in group.up if each[0] > rank], [each for each in group.down if each[0] <= rank])
            for later, change, fields in self._trial(run)
            if not _wraps(change) and evidence(reverse(change), fields) is Evidence.STRONG
        }

    def only_doubts(self, rank: int, chain: Chain) -> bool:
        """Whether all that rules a version out could also be that version's own data."""
        away = (
            change
            for group in self.groups
            for change in (*(up for at, up in group.up if at > rank), *(down for at, down in group.down if at <= rank))
        )
        against = [change for change in away if evidence(change, self._fields) > Evidence.NULL]
        return bool(against) and all(_may_be_chance(change, self._fields, chain) for change in against)

    def steps_toward(self, reader: int) -> tuple[set[int], set[int]]:
        """The versions whose step toward `reader` would edit the payload, and those whose step may add a default."""
        editing, defaulting = set[int](), set[int]()
        for group in self.groups:
            ups = ((rank - 1, change) for rank, change in group.up if rank <= reader)
            for start, change in (*ups, *(each for each in group.down if each[0] > reader)):
                if isinstance(change, Presence) and change.adds:
                    defaulting.add(start)
                elif start not in editing and reaches(change, self._fields):
                    editing.add(start)
        return editing, defaulting

    def _find(self, node: PathTree[Group], path: Path) -> None:
        keys: set[str] | None = None
        for step, child in node.below.items():
            if type(step) is str and step not in (keys := keys or self._fields.keys(path)):
                continue
            for group in child.here:
                self.groups[group] = None
            if child.below:
                self._find(child, (*path, step))

    def _judge(self, run: Run, *, goes_up: bool) -> None:
        """From the run's end backwards, since each version's trial is the tail of the one that starts further away."""
        found, is_whole = Evidence.NONE, True
        for place in reversed(range(len(run))):
            rank, change = run[place]
            own = evidence(change, self._fields)
            if own is Evidence.STRONG or place == len(run) - 1:
                found, is_whole = own, True
            elif not (isinstance(change, Presence) and change.adds) and reaches(change, self._fields):
                found, is_whole = own, False
            else:
                found = max(found, own)
            if place and run[place - 1][0] == rank:
                continue
            if goes_up:
                tried = range(run[place - 1][0] if place else 0, rank)
            else:
                tried = range(rank, run[place - 1][0] if place else self._count)
            self._note(found, tried)
            if not is_whole:
                self._unfinished.append((tried, run[place:]))

    def _note(self, found: Evidence, ranks: range) -> None:
        if found:
            self._against.setdefault(found, set()).update(ranks)

    def _trial(self, run: Run) -> Iterator[tuple[int, Change, Fields]]:
        """Each change, with the fields as it would find them."""
        fields = self._fields.as_they_came() if run[1:] else self._fields
        for place, (rank, change) in enumerate(run, 1):
            yield rank, change, fields
            if place < len(run):
                engine.apply(change, fields, Migration(_OF_A_TRIAL))


def evidence(change: Change, fields: Fields) -> Evidence:
    return _EVIDENCE[type(change)](change, fields)


def reaches(change: Change, fields: Fields) -> bool:
    """Whether there is anything for it to work on."""
    if isinstance(change, Presence):
        if change.adds:
            return bool(fields.objects(change.base))
        return not change.keep and change.path[-1] in fields.keys(change.base)
    if isinstance(change, MapValues):
        untyped = change.path[0] in fields.untyped
        return any(as_listed(text, change.values, untyped) for text in _distinct_texts(change, fields))
    return bool(fields.values(change.path))


def _wraps(change: Change) -> bool:
    """Whether it puts a value inside something, which can be done to any value."""
    return isinstance(change, Rename | Enclosing | Listing) and change.wraps


def _may_be_chance(change: Change, fields: Fields, chain: Chain) -> bool:
    """A record may have a field that is named like the wrapper, and a stored one may keep an old value of a `map`.

    The second matters only beside a change that leaves no trace, since otherwise mapping it does no harm.
    """
    if isinstance(change, Rename | Enclosing):
        return change.wraps and all(len(each) > 1 for each in fields.objects(change.path))
    return type(change) is MapValues and any(not is_visible(each) and reaches(each, fields) for each in chain.changes)


def _of_rename(change: Rename, fields: Fields) -> Evidence:
    source, target = change.source, change.target
    if isinstance(target[0], str) and target[0] not in fields.keys(change.base):
        return Evidence.NONE
    if change.is_flat:
        objects, old, new = fields.objects(change.base), source[0], str(target[0])
        return _strongest((each[new] for each in objects if new in each and old not in each), Evidence.NAME)
    arrived = fields.lookup(change.base, target)
    if change.wraps:  # the old name is on the way to the new one, so it is always there too
        return Evidence.STRONG if arrived.count(None) < len(arrived) else Evidence.NONE
    pairs = zip(arrived, fields.lookup(change.base, source), strict=True)
    return _strongest((new for new, old in pairs if new is not None and old is None), Evidence.NAME)


def _of_enclosing(change: Enclosing, fields: Fields) -> Evidence:
    inner = fields.lookup(change.path, change.keys)
    if change.wraps:
        return Evidence.STRONG if inner.count(None) < len(inner) else Evidence.NONE
    if None in inner:
        return Evidence.STRONG
    return _strongest((each for each in fields.values(change.path) if not isinstance(each, dict)), Evidence.NULL)


def _of_presence(change: Presence, fields: Fields) -> Evidence:
    return Evidence.NAME if change.adds and change.path[-1] in fields.keys(change.base) else Evidence.NONE


def _of_map(change: MapValues, fields: Fields) -> Evidence:
    untyped, texts = change.path[0] in fields.untyped, _distinct_texts(change, fields).difference(change.values)
    if not texts:
        return Evidence.NONE
    done = {
        each for each in texts if as_listed(each, change.back, untyped) and not as_listed(each, change.values, untyped)
    }
    return Evidence.STRONG if done - {b"null"} else Evidence.NULL if done else Evidence.NONE


def _of_status(change: Status, fields: Fields) -> Evidence:
    return min(_of_map(change, fields), Evidence.STATUS)


def _of_listing(change: Listing, fields: Fields) -> Evidence:
    types = types_among(fields.values(change.path))
    if change.wraps:
        return _if("array" in types)
    if change.path[0] in fields.untyped:
        return Evidence.NONE
    return Evidence.STRONG if types - {"array", "null"} else Evidence.NULL if "null" in types else Evidence.NONE


def _of_cast(change: Cast, fields: Fields) -> Evidence:
    if not is_visible(change):
        return Evidence.NONE
    values = single_values(change, fields)
    if change.path[0] not in fields.untyped:
        return _if(casts.json_type(change.target) in types_among(values))
    # Without types, only a time's text shows what it is.
    return _if(change.target in casts.TIMES and any(casts.is_untyped_time(t, change.target) for t in texts_of(values)))


def _of_index(change: Index, fields: Fields) -> Evidence:
    if change.path[0] not in fields.untyped:
        return _if(("object" if change.indexes else "array") in types_among(fields.values(change.path)))
    is_one_item = [change.by in each for each in fields.objects(change.path)]
    is_listed = any(is_one_item) or "array" in types_among(fields.values(change.path))
    return _if(not all(is_one_item) if change.indexes else is_listed)


def _of_split(change: Split, fields: Fields) -> Evidence:
    values = fields.values(change.path)
    if change.splits or change.path[0] not in fields.untyped:
        return _if(("array" if change.splits else "string") in types_among(values))
    return _if(any(text.startswith(b'"') and change.on.encode() in text[1:-1] for text in texts_of(values)))


def _of_convert(change: Convert, fields: Fields) -> Evidence:
    values = fields.values(change.path) if is_visible(change) else ()
    try:
        return _if(bool(values) and change.converter.shows(exact.dumps(values), is_new=change.goes_up))
    except CodeError as error:
        raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, f"{show(change.path)} cannot be judged: {error}") from None


def _distinct_texts(change: MapValues, fields: Fields) -> set[bytes]:
    return set(texts_of(single_values(change, fields)))


def _if(is_done: bool) -> Evidence:
    return Evidence.STRONG if is_done else Evidence.NONE


def _strongest(done: Iterable[Value], of_a_null: Evidence) -> Evidence:
    """From the values that look as a change would leave them."""
    found = Evidence.NONE
    for value in done:
        if type_of(value) != "null":
            return Evidence.STRONG
        found = of_a_null
    return found


_EVIDENCE: dict[type[Change], Callable[[Any, Fields], Evidence]] = {
    Rename: _of_rename,
    Enclosing: _of_enclosing,
    Presence: _of_presence,
    MapValues: _of_map,
    Status: _of_status,
    Listing: _of_listing,
    Cast: _of_cast,
    Scale: lambda change, fields: Evidence.NONE,
    Index: _of_index,
    Split: _of_split,
    Convert: _of_convert,
}
