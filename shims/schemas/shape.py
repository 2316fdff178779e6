"""The types that a schema allows at each place in a value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shims.schemas.nodes import UNIONS, in_place, list_at, map_at, target

MAX_BRANCH_DEPTH = 64  # a shape allows anything below it
ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})

_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


@dataclass(frozen=True, slots=True)
class Shape:
    """What a schema allows at one place, through `$ref`, `allOf`, `anyOf` and `oneOf`. It errs towards allowing."""

    node: Any = True
    root: Any = True

    @property
    def types(self) -> frozenset[str]:
        """The JSON types allowed here. "number" brings "integer" with it."""
        return self._types(self.node, 0)

    @property
    def properties(self) -> list[str]:
        """The names that any branch declares."""
        return list(dict.fromkeys(name for node in self._branches(self.node, 0) for name in map_at(node, "properties")))

    def lists(self, value: str) -> bool:
        """Whether any branch has `value` as its `const` or in its `enum`."""
        return any(value in (node.get("const"), *list_at(node, "enum")) for node in self._branches(self.node, 0))

    def member(self, name: str) -> "Shape":
        """The shape of an object's value for `name`."""
        branches = list(self._branches(self.node, 0))
        declared = [node["properties"][name] for node in branches if name in map_at(node, "properties")]
        rest = (map_at(node, "additionalProperties") for node in branches if "patternProperties" not in node)
        return self._either(declared or filter(None, rest))

    def item(self, index: int) -> "Shape":
        """The shape of an array's value at `index`."""
        found: list[Any] = []
        for node in self._branches(self.node, 0):
            leading = list_at(node, "prefixItems") or list_at(node, "items")
            found += leading[index : index + 1] or filter(None, [map_at(node, "items")])
        return self._either(found)

    def _either(self, nodes: Iterable[Any]) -> "Shape":
        choices = list(nodes) or [True]
        return Shape(choices[0] if len(choices) == 1 else {"anyOf": choices}, self.root)

    def _branches(self, node: Any, depth: int) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict) and depth < MAX_BRANCH_DEPTH:
            yield node
            for branch in in_place(node, self.root):
                yield from self._branches(branch, depth + 1)

    def _types(self, node: Any, depth: int) -> frozenset[str]:
        if not isinstance(node, dict) or depth >= MAX_BRANCH_DEPTH:
            return frozenset() if node is False else ANY_TYPE
        types = ANY_TYPE
        if named := [node["type"]] if isinstance(node.get("type"), str) else list_at(node, "type"):
            types &= _widen(named)
        if values := [node["const"]] if "const" in node else list_at(node, "enum"):
            types &= _widen([_TYPE_NAMES.get(type(value), "object") for value in values])
        for part in (target(node, self.root), *list_at(node, "allOf")):
            types &= self._types(part, depth + 1)
        for union in filter(None, (list_at(node, keyword) for keyword in UNIONS)):
            types &= frozenset().union(*(self._types(branch, depth + 1) for branch in union))
        return types


def _widen(names: list[Any]) -> frozenset[str]:
    return frozenset(map(str, [*names, "integer"] if "number" in names else names))
