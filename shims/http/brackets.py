"""Names such as `tags[]`, `user[name]` and `items[0][qty]`, by which queries and forms hold lists and objects.

A name is taken apart only if a change names its first part, and none spells it out, as `query."page[size]"` does.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from shims.contracts.changes import Change, Move
from shims.contracts.fields import Node, Object
from shims.contracts.routes import Pattern
from shims.faults import ToolReason, ToolResponseError
from shims.json import Raw, exact
from shims.json.editing import Value, type_of
from shims.json.paths import Each

_BRACKETS = re.compile(r"(?:\[[^\[\]]+\]){0,32}(?:\[\])?")
_FIRST_PART = re.compile(r"[^.\[]*")
_LAST_INDEX = re.compile(r"\[([0-9]*)\]$")

_Entry = tuple[list[str], Value]  # what is left of a name, and its value


class Named(Node):
    """A value that knows the name it came under, so that its list is written again in the same style."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def type(self) -> str:
        return "string"

    def opened(self) -> Node:
        return self

    def duplicate(self) -> Node:
        return self


class Nesting:
    """Which names of one root are taken apart."""

    def __init__(self, changes: Sequence[Change], root: str) -> None:
        paths = [path[1:] for change in changes for path in change.paths if path[0] == root and path[1:]]
        moves = (end for each in changes if isinstance(each, Move) for end in (each.source, each.target))
        paths += [(key,) for end in moves if isinstance(end, Pattern) for key, _ in end.query if "[" in key]
        self._paths, self._heads = paths, {path[0] for path in paths}
        self._has_any_head = any(path[0] is Each.MEMBER and path[1:] for path in paths)
        self._objects = {path[0] for path in paths if any(step is not Each.ITEM for step in path[1:])}
        keys = {key for key, *_ in paths if isinstance(key, str)}
        self._spelled_out = {key.partition("[")[0] for key in keys if "[" in key}
        self._dotted = {_first_part(key) for key in keys if "." in key}

    def names(self, key: str) -> bool:
        return key in self._heads

    def looks_into(self, key: str) -> bool:
        return any(path[0] == key and path[1:] for path in self._paths)

    def is_nested(self, name: str) -> bool:
        """Raises `ToolResponseError` for `user.name` under a path `user.name`, since servers differ on dots."""
        first, head = _first_part(name), name.partition("[")[0]
        if first == name:
            return False
        if head != first and first not in self._dotted and first in self._objects:
            raise _unclear("has dots", 'quote it in the contract, as in input."user.name"')
        return head != name and (self._has_any_head or head in self._heads) and head not in self._spelled_out

    def tree_of(self, pairs: Iterable[tuple[str, Value]]) -> Object:
        """A repeated name is an array. Raises `ToolResponseError`."""
        return self._members([(_steps_of(name) if self.is_nested(name) else [name], value) for name, value in pairs])

    def _members(self, entries: list[_Entry]) -> Object:
        groups: dict[str, list[_Entry]] = {}
        for steps, value in entries:
            groups.setdefault(steps[0], []).append((steps[1:], value))
        return {key: self._value(group) for key, group in groups.items()}

    def _value(self, entries: list[_Entry]) -> Value:
        values, steps = [value for _, value in entries], {rest[0] if rest else None for rest, _ in entries}
        if steps == {""}:
            return values
        if steps == {None} and not (values[1:] and _index_of(values[0]) and self.is_nested(values[0].name)):
            return values if values[1:] else values[0]
        if steps & {None, ""}:
            raise _unclear("is given in two ways")
        members = self._members(entries)
        if members.keys() == set(map(str, range(len(members)))):
            return [members[str(place)] for place in range(len(members))]
        if all(map(str.isdigit, members)) and any(Each.ITEM in path for path in self._paths):
            raise _unclear("has items that are not numbered from 0 on")
        return members


def flattened(name: str, value: Value) -> Iterator[tuple[str, Value]]:
    """The reverse of `tree_of`, for one member. What is empty is given as it is."""
    if type(value) is Raw and type_of(value) in ("object", "array"):
        value = exact.members(bytes(value)) if type_of(value) == "object" else exact.items(bytes(value))
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from flattened(f"{name}[{key}]", member)
    elif type(value) is list and value:
        # A name that was never taken apart still has its brackets.
        index = None if isinstance(value[0], Named) and value[0].name == name else _index_of(value[0])
        is_numbered = index or any(type_of(item) in ("object", "array") for item in value)
        has_brackets = index == "" or ("[" in name and not isinstance(value[0], Named))
        for place, item in enumerate(value):
            yield from flattened(f"{name}[{place}]" if is_numbered else f"{name}[]" if has_brackets else name, item)
    else:
        yield name, value


def _first_part(name: str) -> str:
    return _FIRST_PART.match(name)[0]  # type: ignore[index]


def _steps_of(name: str) -> list[str]:
    head = name.partition("[")[0]
    if not _BRACKETS.fullmatch(name, len(head)):  # PHP and Rails group `items[][qty]` differently
        raise _unclear("has brackets that servers read differently", "write it as in items[0][qty]")
    return [head, *name[len(head) + 1 : -1].split("][")]


def _index_of(value: Value) -> str | None:
    """What stood in the last brackets of its name, if that was a number or nothing."""
    return found[1] if isinstance(value, Named) and (found := _LAST_INDEX.search(value.name)) else None


def _unclear(why: str, advice: str = "") -> ToolResponseError:
    message = f"the name of a field that the contract changes {why}"
    return ToolResponseError(ToolReason.BAD_REQUEST, f"{message}; {advice}" if advice else message)
