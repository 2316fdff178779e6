"""One side of an exchange, as a tree that is opened only where a path goes, and is edited in place.

A path is followed for all values at once, as a column. So the rows of a result are split in one call of the parser,
and a change is one loop. Opening is no edit: it changes no value, so the same tree serves detection and migration.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import NamedTuple

from shims.json import Raw, TooWideError, exact
from shims.json.editing import Value, closed, split_rows, type_of, types_among, types_of
from shims.json.paths import Each, Path

INPUT, QUERY, HEADER = "input", "query", "header"
ERROR, STATUS = "error", "status"
REQUEST_ROOTS = (INPUT, QUERY, HEADER)
TARGET = "target"  # no root, but it is named beside them when a call has moved
METHODS_WITHOUT_A_BODY = ("GET", "HEAD", "OPTIONS", "TRACE")

# An opened value takes about 80 bytes, whatever its text took. An object or an item counts as several.
MAX_OPENED_VALUES = 4_000_000
_VALUES_IN_A_ROW = 3
_EACH = frozenset(Each)

Object = dict[str, Value]
Convert = Callable[[list[Value]], list[Value]]  # it returns the list that it was given, if it changes nothing


class Target(NamedTuple):
    """Where an HTTP call goes. The path is the one after the tool's name, still percent-encoded."""

    method: str
    path: str


class Node(ABC):
    """A value of another format, such as an XML element, that remembers where it came from. It never changes.

    It must be no dataclass, since the JSON encoder would write the fields of one, and not ask for `closed`.
    """

    @property
    @abstractmethod
    def type(self) -> str:
        """As `type_of` gives it."""

    @abstractmethod
    def closed(self) -> Raw: ...

    @abstractmethod
    def opened(self) -> "Opened | Node":
        """Itself, if it is no object."""

    @abstractmethod
    def holding(self, value: Value) -> Value:
        """A value that takes this one's place in the document."""

    @abstractmethod
    def duplicate(self) -> "Node":
        """The same value, for a second place in the document."""


class Opened(Object):
    """The members of a `Node`."""

    __slots__ = ("node",)

    node: Node


_RAW, _DICT, _OPEN = frozenset({Raw}), frozenset({dict}), frozenset({dict, list, Opened})


class Fields:
    """`roots` has the request's `input`, `query` and `header`, or the answer's `status` and `result` or `error`.

    In an `untyped` root, as from XML or a query, each value is a string, and an array of one item is that item.
    `target` is a request's method and path, or the name of an MCP tool. `parameters` are the places in its body that
    a parameter or a header has moved to.

    The methods raise `JsonError` for an object that has a key twice, and if too much has to be opened. With `under`, a
    path starts at those objects and not at the roots.
    """

    __slots__ = ("_came", "_columns", "_edited", "_keys", "_room", "parameters", "roots", "target", "untyped")

    def __init__(self, roots: Object, untyped: Collection[str] = (), target: Target | str | None = None) -> None:
        self.roots = dict(roots)
        for name, root in roots.items():
            if type(root) is not Raw:
                self.roots[name] = _copied(root)
        self.untyped, self.target = untyped, target
        self.parameters: tuple[Path, ...] = ()
        self._came = roots, target
        self._columns: dict[Path, list[Object]] = {(): [self.roots]}
        self._keys: dict[Path, set[str]] = {}
        self._edited: Path | None = None  # the base of the last edit, unless a column has been found since
        self._room = MAX_OPENED_VALUES

    def as_they_came(self) -> "Fields":
        """Another tree, without the edits that this one has had."""
        roots, target = self._came
        return Fields(roots, self.untyped, target)

    def copy(self) -> "Fields":
        copied = Fields({name: _copied(root) for name, root in self.roots.items()}, self.untyped, self.target)
        copied.parameters = self.parameters
        return copied

    def root(self, name: str) -> list[Object]:
        """As `objects` gives it, but an absent root is made."""
        if name not in self.roots:
            self.roots[name] = {}
            self.edited(())
        return self.objects((name,))

    def edited(self, base: Path) -> None:
        """To be told after an edit inside the objects at `base`, since what was found below them may have moved."""
        if base != self._edited and len(self._columns) > 1:
            self._columns = {path: column for path, column in self._columns.items() if base[: len(path)] == path}
        self._edited, self._keys = base, {}

    def objects(self, path: Path, under: list[Object] | None = None, *, untyped: bool = False) -> list[Object]:
        """The objects that `path` leads to, opened."""
        if under is None and (known := self._columns.get(path)) is not None:
            return known
        if not path:
            return under or []
        objects = self.replace(path, self._opened, under, untyped=untyped)
        if not _DICT.issuperset(map(type, objects)):
            objects = [each for each in objects if isinstance(each, dict)]
        if under is None:
            self._columns[path], self._edited = objects, None
        return objects

    def keys(self, path: Path) -> set[str]:
        """Those that any of the objects at `path` has."""
        if (known := self._keys.get(path)) is None:
            known = self._keys[path] = set().union(*self.objects(path))
        return known

    def values(self, path: Path, under: list[Object] | None = None, *, untyped: bool = False) -> list[Value]:
        """All that `path` leads to."""
        return self.replace(path, _as_they_are, under, untyped=untyped)

    def lookup(self, base: Path, path: Path) -> list[Value | None]:
        """For each object at `base`, the value that `path` leads to from there, or the first of several, or None."""
        column: list[Value] = self.objects(base)
        if not _EACH.isdisjoint(path):
            self.values((*base, *path))  # this opens the way for all of them at once
            untyped = (*base, *path)[0] in self.untyped
            return [next(iter(self.values(path, [each], untyped=untyped)), None) for each in column]
        return list(map(dict.get, column, repeat(path[0]))) if len(path) == 1 else self._nested(column, base, path)

    def replace(
        self, path: Path, convert: Convert, under: list[Object] | None = None, *, untyped: bool = False
    ) -> list[Value]:
        """Gives `convert` all that `path` leads to, puts what it returns in their places, and returns that."""
        step, above = path[-1], path[:-1]
        if not isinstance(step, str):
            untyped = untyped or (under is None and path[0] in self.untyped)
            return (self._replace_items if step is Each.ITEM else self._replace_members)(above, convert, under, untyped)
        holders = self.objects(above, under, untyped=untyped)
        try:
            values = list(map(itemgetter(step), holders))
        except KeyError:
            holders = [holder for holder in holders if step in holder]
            values = list(map(itemgetter(step), holders))
        if values and (converted := convert(values)) is not values:
            for holder, value in zip(holders, converted, strict=True):
                holder[step] = value
            return converted
        return values

    def _nested(self, column: list[Value], base: Path, keys: Path) -> list[Value | None]:
        if len(holders := self.objects(base + keys[:-1])) == len(column):  # none is missing on the way
            return list(map(dict.get, holders, repeat(str(keys[-1]))))
        for key in keys:
            column = [each.get(key) if isinstance(each, dict) else None for each in column]
        return column

    def _replace_members(self, path: Path, convert: Convert, under: list[Object] | None, untyped: bool) -> list[Value]:
        holders = self.objects(path, under, untyped=untyped)
        values = [value for holder in holders for value in holder.values()]
        if (converted := convert(values)) is not values:
            remaining = iter(converted)
            for holder in holders:
                holder.update(zip(list(holder), remaining, strict=False))
        return converted

    def _replace_items(self, path: Path, convert: Convert, under: list[Object] | None, untyped: bool) -> list[Value]:
        converted: list[Value] = []

        def in_arrays(values: list[Value]) -> list[Value]:
            nonlocal converted
            arrays = self.arrays(values, with_objects=convert == self._opened)
            items: list[Value] = []
            for array in arrays:
                if type(array) is list:
                    items += array
                elif untyped:
                    items.append(array)
            if (converted := convert(items)) is items:
                return arrays
            remaining = iter(converted)
            return [
                list(islice(remaining, len(array))) if type(array) is list else next(remaining) if untyped else array
                for array in arrays
            ]

        self.replace(path, in_arrays, under, untyped=untyped)
        return converted

    def arrays(self, values: list[Value], *, with_objects: bool = False) -> list[Value]:
        """`values`, with each array as a `list`. `with_objects` may open their objects too, which saves a pass."""
        kinds = set(map(type, values))
        if Raw not in kinds:
            return values
        if len(values) == 1 and with_objects and (rows := self._rows(bytes(values[0]))):
            return [rows]
        if not (places := _closed_places("array", values, kinds)):
            return values
        text = exact.dumps(values if len(places) == len(values) else [values[place] for place in places])
        self._charge(_VALUES_IN_A_ROW * (text.count(b",") + len(places)))
        return _with(values, places, exact.items_of_each(text))

    def _opened(self, values: list[Value]) -> list[Value]:
        """`values`, with each object as a `dict`."""
        kinds = set(map(type, values))
        if kinds <= _OPEN:
            return values
        if kinds == _RAW and type_of(values[0]) == "object":
            if len(values) == 1:
                return [self._members(bytes(values[0]))]
            if rows := self._rows(exact.dumps(values)):  # most columns hold nothing but objects
                return rows
        if kinds - _OPEN - _RAW:
            values = [each.opened() if isinstance(each, Node) else each for each in values]
        if not (places := _closed_places("object", values, kinds)):
            return values
        texts = values if len(places) == len(values) else [values[place] for place in places]
        objects = self._rows(exact.dumps(texts)) if len(texts) > 1 else None
        objects = objects or [self._members(bytes(text)) for text in texts]
        return _with(values, places, objects)

    def _rows(self, text: bytes) -> list[Value] | None:
        # The marks of values further down count too, so this is only an upper bound, and the true cost is charged.
        if len(text) > self._room and text.count(b":") + _VALUES_IN_A_ROW * text.count(b"{") > self._room:
            return None
        if rows := split_rows(text):
            self._charge(sum(map(len, rows)) + _VALUES_IN_A_ROW * len(rows))
        return rows

    def _members(self, text: bytes) -> Object:
        members = exact.members(text, is_checked=True)
        self._charge(len(members) + _VALUES_IN_A_ROW)
        return members

    def _charge(self, values: int) -> None:
        self._room -= values
        if self._room < 0:
            raise TooWideError(MAX_OPENED_VALUES)


def duplicate(value: Value) -> Value:
    """A value for a second place in the same tree, which an edit in either place leaves alone."""
    if type(value) is Raw:
        return value
    if isinstance(value, Node):
        return value.duplicate()
    if type(value) is list:
        return list(map(duplicate, value))
    members = Opened() if type(value) is Opened else Object()
    members.update((key, duplicate(member)) for key, member in value.items())
    if type(members) is Opened:
        members.node = value.node.duplicate()
    return members


def merge(fields: Fields, other: Fields) -> set[str]:
    """Gives `fields` the members that only `other` has, at any depth. Returns the roots that gained any."""
    gains = 0

    def merged(own: Value, its: Value) -> Value:
        nonlocal gains
        if own == its:
            return own
        [own, its] = fields.arrays(fields._opened([own, its]))
        if isinstance(own, dict) and isinstance(its, dict):
            for key, member in its.items():
                gains += key not in own
                own[key] = merged(own[key], member) if key in own else duplicate(member)
        elif type(own) is list and type(its) is list and len(own) == len(its):
            return list(map(merged, own, its))
        return own

    gained = set()
    for name, root in other.roots.items():
        gains = int(name not in fields.roots)
        fields.roots[name] = duplicate(root) if gains else merged(fields.roots[name], root)
        gained |= {name} if gains else set()
    fields.edited(())
    return gained


def same(one: Value, other: Value, *, untyped: bool = False) -> bool:
    """Equal but for spacing, escapes and key order, and for types where there are none."""
    if one == other:
        return True
    one, other = closed(one), closed(other)
    if untyped:
        return bool(_without_types(exact.loads(bytes(one))) == _without_types(exact.loads(bytes(other))))
    return exact.same(one, other)


def _copied(value: Value) -> Value:
    """For another tree. JSON is closed again, since text takes a tenth of the memory."""
    if type(value) is Raw or isinstance(value, Node):
        return value
    if not _holds_a_node(value):
        return closed(value)
    if type(value) is list:
        return list(map(_copied, value))
    members = Opened() if type(value) is Opened else Object()
    members.update((key, _copied(member)) for key, member in value.items())
    if type(members) is Opened:
        members.node = value.node
    return members


def _holds_a_node(value: Value) -> bool:
    level = [value]
    while level:
        if set(map(type, level)) - {Raw, dict, list}:
            return True
        containers = (each.values() if type(each) is dict else each for each in level if type(each) is not Raw)
        level = list(chain.from_iterable(containers))
    return False


def _as_they_are(values: list[Value]) -> list[Value]:
    return values


def _closed_places(wanted: str, values: list[Value], kinds: set[type]) -> Sequence[int]:
    """Those of the values of one JSON type that are still text. `kinds` are the Python types among `values`."""
    if kinds == {Raw} and types_among(values) == {wanted}:
        return range(len(values))
    return [place for place, kind in enumerate(types_of(values)) if kind == wanted and type(values[place]) is Raw]


def _with(values: list[Value], places: Sequence[int], others: list[Value]) -> list[Value]:
    if len(places) == len(values):
        return others
    values = list(values)
    for place, other in zip(places, others, strict=True):
        values[place] = other
    return values


def _without_types(value: Value) -> Value:
    """As XML would give a value from `exact.loads` back."""
    if isinstance(value, dict):
        return {key: _without_types(member) for key, member in value.items()} or ""
    if isinstance(value, list):
        return _without_types(value[0]) if len(value) == 1 else list(map(_without_types, value))
    return exact.dumps(value).decode() if isinstance(value, Raw | int) else value
