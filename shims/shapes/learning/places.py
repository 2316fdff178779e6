"""One shape: a tree of places, each of which learns from its first answers and then judges the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

from shims.json.paths import RESULT, Each, Path
from shims.shapes.learning.data_keys import looks_like_data
from shims.shapes.learning.report import FieldReport, Kind

T = TypeVar("T")

LEARNED_FROM = 50  # answers
WINDOW, DRIFT_FROM = 20, 10  # answers that lack a required field, among the latest
CANARY_ANSWERS = 3  # that show a clear change, however rarely they come
BY_CHANCE = 1e-6  # a rare absence is drift once it is this unlikely that the field was always so
USUAL_FROM = 45  # of the first answers, that have a field
IN_A_ROW = 20  # answers that lack a usual field
NEW_KEYS_FOR_A_MAP = 30  # answers that each brought a key not seen before
NEW_KEYS_FOR_A_LIKELY_MAP = 10  # the same, where all members have one type
MAX_KEYS = 256  # of one object; more are a map's
MAX_LEVELS = 16
MAX_VALUES = 32  # that are looked at, at one place of one answer

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean"}
_WINDOW_MASK = (1 << WINDOW) - 1
ITEM, MEMBER = Each.ITEM, Each.MEMBER


def some_of(values: Sequence[T]) -> Sequence[T]:
    """Spread over all of them, since the first are often unlike the last."""
    return values if len(values) <= MAX_VALUES else values[:: -(-len(values) // MAX_VALUES)]


@dataclass(slots=True)
class Quota:
    """How many more places may be made."""

    left: int


@dataclass(slots=True)
class Visit:
    """One answer's way through a shape."""

    quota: Quota
    is_untyped: bool  # from XML, where an array of one is its item and an empty element is a null
    deviations: "set[Place]" = field(default_factory=set)
    confirmed: "dict[Place, Kind]" = field(default_factory=dict)  # the drift that this answer is the first to confirm
    newcomers: "list[Place]" = field(default_factory=list)  # those in it that the old shape is not known to have

    def deviate(self, place: "Place", kind: Kind, *, is_drift: bool) -> None:
        self.deviations.add(place)
        if is_drift and not place.has_drifted:
            place.has_drifted, self.confirmed[place] = True, kind


@dataclass(eq=False, slots=True)
class Place:
    path: Path = (RESULT,)
    twin: "Place | None" = None  # the same place in the shape before the drift, which knows if it is a map
    children: "dict[str | Each, Place]" = field(default_factory=dict)
    types: frozenset[str] = frozenset()
    # Counts of answers: with this field, with a value in it, with an object in it, and with a new key in that.
    seen: int = 0
    valued: int = 0
    objects: int = 0
    new_keys: int = 0
    present: int = 0  # of its object's first answers, those that had this field in every item
    is_required: bool = False  # all of them had
    is_late: bool = False  # none of them had it, in any item
    is_newcomer: bool = True
    is_map: bool = False
    is_repeated: bool = False  # an XML element that has come more than once
    is_cut: bool = False  # a limit kept out some of what it holds
    has_drifted: bool = False
    missing: int = 0  # a bit for each of the latest answers, set where this field was absent
    absent_in_a_row: int = 0
    absences: int = 0  # of a required field, in all
    unbroken: int = 0  # its object's answers before the first of those
    # Counts of answers, made when first needed: by the late key that came in this field's place, and by new type.
    replacements: Counter[str | Each] | None = None
    new_types: Counter[str] | None = None

    def visit(self, values: Sequence[Any], visit: Visit) -> None:
        """`values` are all that one answer has here."""
        self.seen += 1
        if self.is_newcomer:
            visit.newcomers.append(self)
        if visit.is_untyped:
            values = self._without_arrays(values)
        types = {_TYPES.get(kind, "number") for kind in set(map(type, values)) if kind is not type(None)}
        if not types:
            return
        is_free_form = len(self.types) > 1 and self.path[-1] is MEMBER  # a map that takes any value
        if self.valued < LEARNED_FROM or is_free_form:
            self.valued += 1
            self.types = self.types if types <= self.types else self.types | types
        elif not types <= self.types:
            self.new_types = self.new_types or Counter()
            self.new_types.update(types - self.types)
            visit.deviate(self, "retyped", is_drift=max(self.new_types.values()) >= CANARY_ANSWERS)
            return
        if "object" in types:
            self._visit_members(some_of([value for value in values if type(value) is dict]), visit)
        if "array" in types:
            items = [*chain.from_iterable(some_of(value) for value in values if type(value) is list)]
            if items and (place := self.children.get(ITEM) or self._add(ITEM, visit.quota)):
                place.visit(some_of(items), visit)

    def tree(self) -> Iterator["Place"]:
        yield self
        for child in self.children.values():
            yield from child.tree()

    def described(self, path: Path, *, with_newcomers: bool) -> Iterator[tuple[Path, FieldReport]]:
        """A key that may be data is left out: one that came only once, and any while most answers bring new ones."""
        is_restless = 2 * self.new_keys > self.objects and not self.is_map
        shown = [
            child
            for key, child in self.children.items()
            if (with_newcomers or not child.is_newcomer)
            and (isinstance(key, Each) or (child.seen > 1 and not is_restless))
        ]
        is_opaque = self.is_cut or is_restless or not (shown or "object" in self.types)
        if self.is_repeated:
            yield path, FieldReport(["array"])
            path = (*path, ITEM)
        yield path, FieldReport(sorted(self.types), self.is_required, is_opaque)
        for child in shown:
            yield from child.described((*path, child.path[-1]), with_newcomers=with_newcomers)

    def _without_arrays(self, values: Sequence[Any]) -> Sequence[Any]:
        if list in map(type, values):
            self.is_repeated, self.is_required = True, False  # it is left out when there are none
            values = some_of(
                [item for value in values for item in (some_of(value) if type(value) is list else [value])]
            )
        return [value for value in values if value != ""]

    def _visit_members(self, objects: Sequence[dict[str, Any]], visit: Visit) -> None:
        self.objects += 1
        columns: dict[str | Each, list[Any]] = defaultdict(list)
        for each in objects:
            for key, value in islice(each.items(), MAX_KEYS + 1):
                columns[key].append(value)
        if not columns.keys() <= self.children.keys():
            self._take_in(columns, visit.quota)
        for step, child in self.children.items():
            column = columns.get(step)
            if self.objects <= LEARNED_FROM:
                is_in_every_item = len(column or ()) == len(objects)
                child.present += is_in_every_item
                child.is_required &= is_in_every_item
            if column:
                child.absent_in_a_row, child.missing = 0, child.missing << 1 & _WINDOW_MASK
                child.visit(column, visit)
            elif isinstance(step, str):
                child.absent_in_a_row += 1
                if self.objects > LEARNED_FROM and child.present >= USUAL_FROM and not child.is_repeated:
                    self._miss(child, columns, visit)

    def _miss(self, child: "Place", keys: Iterable[str | Each], visit: Visit) -> None:
        """Judges an answer that has these keys here, and lacks a field that nearly all of the first answers had."""
        if child.is_required:
            child.missing = (child.missing << 1 | 1) & _WINDOW_MASK
            child.absences, child.unbroken = child.absences + 1, child.unbroken or self.objects - 1
            is_gone = child.missing.bit_count() >= DRIFT_FROM or self._has_begun_to_lack(child)
            is_drift = child.has_drifted or is_gone or self._is_replaced(child, keys)
            visit.deviate(child, "missing", is_drift=is_drift)
        elif child.absent_in_a_row >= CANARY_ANSWERS and not self._is_a_likely_map():  # fewer are usual for it
            visit.deviate(child, "missing", is_drift=child.absent_in_a_row >= IN_A_ROW)

    def _has_begun_to_lack(self, child: "Place") -> bool:
        """Tells a few replicas that drop a field from a field that was always rarely absent.

        The absences of that would be spread over all the answers, and not all be among the latest.
        """
        latest = 1 - child.unbroken / self.objects
        is_unlikely = child.absences >= DRIFT_FROM and latest ** (child.absences - 1) < BY_CHANCE
        return is_unlikely and not self._is_a_likely_map()

    def _is_replaced(self, child: "Place", keys: Iterable[str | Each]) -> bool:
        """Whether the same late key keeps coming where the field is absent, as it does after a rename."""
        late = [key for key in keys if isinstance(key, str) and key in self.children and self.children[key].is_late]
        if not late or self._is_a_likely_map():
            return False
        child.replacements = child.replacements or Counter()
        child.replacements.update(late)
        return max(child.replacements.values()) >= CANARY_ANSWERS

    def _is_a_likely_map(self) -> bool:
        """Its keys come and go, though not yet enough to be sure that they are data."""
        if self.new_keys < NEW_KEYS_FOR_A_LIKELY_MAP or self.is_map:
            return False
        return len({child.types for child in self.children.values() if child.types}) == 1

    def _take_in(self, columns: dict[str | Each, list[Any]], quota: Quota) -> None:
        """Gives each new name a place, and puts the values of the keys that are data under MEMBER."""
        unknown = [key for key in columns if isinstance(key, str) and key not in self.children]
        names = [] if self.is_map else [key for key in unknown if not looks_like_data(key)]
        if self.twin and self.twin.is_map:
            names = [key for key in names if key in self.twin.children]
        self.new_keys += bool(names) and not self.is_cut
        if names and (self.new_keys >= NEW_KEYS_FOR_A_MAP or len(self.children) + len(names) > MAX_KEYS):
            self._become_a_map(quota)
            self._take_in(columns, quota)
            return
        for key in names:
            if place := self._add(key, quota):
                place.is_required = self.objects == 1
                place.is_late = self.objects > LEARNED_FROM and not self.is_cut  # or a limit may have kept it out
        is_a_name = set(names).__contains__
        if data := [value for key in unknown if not is_a_name(key) for value in columns.pop(key)]:
            columns[MEMBER] = list(some_of(data))
            if MEMBER not in self.children:
                self._add(MEMBER, quota)

    def _become_a_map(self, quota: Quota) -> None:
        """A field that is always there, with a type that none of the passing keys has, is no member of the map."""
        self.is_map = True
        passing = {name for child in self.children.values() if not child.is_required for name in child.types}
        for key, child in list(self.children.items()):
            if isinstance(key, str) and not (child.is_required and passing and passing.isdisjoint(child.types)):
                quota.left += sum(1 for _ in self.children.pop(key).tree())

    def _add(self, key: str | Each, quota: Quota) -> "Place | None":
        if quota.left <= 0 or len(self.path) > MAX_LEVELS:
            self.is_cut = True
            return None
        quota.left -= 1
        place = self.children[key] = Place((*self.path, key), self.twin.children.get(key) if self.twin else None)
        return place
