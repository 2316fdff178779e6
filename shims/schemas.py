"""JSON Schema for both hops: validation, and the types that a schema allows at each place in a value.

A schema may come from any client, so it is compiled offline, with linear-time patterns, and within size limits.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from shims.jsontext import mask_surrogates

MAX_SCHEMA_BYTES = 256 << 10
MAX_BRANCHES = 10_000
MAX_BRANCH_DEPTH = 64  # a shape allows anything below it
MAX_PATTERNS = 256
MAX_PATTERN_BYTES = 1 << 20  # once compiled
MAX_PATTERNS_BYTES = 4 << 20  # shared out equally
MAX_EXPLAINED_BYTES = 256 << 10  # the library's error holds a copy of the value that failed, as Python objects
ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
UNEXPLAINED = "at a place that would take too long to find"

_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_UNIONS = ("anyOf", "oneOf")
_MAX_COUNTING = 50_000  # subschemas looked at, to count the checks


class SchemaError(ValueError):
    """A schema that cannot be used."""


class Schema:
    def __init__(self, text: bytes) -> None:
        self.shape = read_shape(text)
        self.patterns = sum(
            isinstance(node.get("pattern"), str) + len(_map(node, "patternProperties"))
            for node in _objects(self.shape.root)
        )
        if self.patterns > MAX_PATTERNS:
            raise SchemaError(f"it has more than {MAX_PATTERNS} patterns")
        size = min(MAX_PATTERN_BYTES, MAX_PATTERNS_BYTES // (self.patterns or 1))
        try:
            self._validator = jsonschema_rs.JsonTextValidator(
                self.shape.root,
                offline=True,
                mask="the value",
                pattern_options=jsonschema_rs.RegexOptions(size_limit=size, dfa_size_limit=size),
                validate_formats=False,
            )
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
            raise _unusable(error) from error

    def accepts(self, value: bytes) -> bool:
        """Whether the JSON text `value` passes."""
        try:
            return self._validator.is_valid(value)
        except ValueError:  # the validator cannot read a lone surrogate, so judge it as some other character
            return (masked := mask_surrogates(value)) != value and self.accepts(masked)

    def violation(self, value: bytes) -> str | None:
        """What is wrong with the JSON text `value` and where, without quoting values; None if it passes."""
        if self.accepts(value):
            return None
        try:
            if len(value) <= MAX_EXPLAINED_BYTES:
                self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            where = "/".join(map(str, error.instance_path))
            return f"at /{where:.120}: {error.message:.200}"
        except ValueError:
            return self.violation(masked) if (masked := mask_surrogates(value)) != value else "it is not JSON"
        return UNEXPLAINED

    def failing_paths(self, value: bytes) -> set[tuple[str, ...]]:
        """The keys and indices that lead to each failure in the JSON text `value`."""
        try:
            return {tuple(map(str, error.instance_path)) for error in self._validator.iter_errors(value)}
        except ValueError:
            return self.failing_paths(masked) if (masked := mask_surrogates(value)) != value else set()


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
        return list(dict.fromkeys(name for node in self._branches(self.node, 0) for name in _map(node, "properties")))

    def lists(self, value: str) -> bool:
        """Whether any branch has `value` as its `const` or in its `enum`."""
        return any(value in (node.get("const"), *_list(node, "enum")) for node in self._branches(self.node, 0))

    def checks(self, depth: int) -> float:
        """The most subschemas that can apply on the way down to a value at `depth`. It can double with each level."""
        known: dict[tuple[int, int, type], float] = {}

        def count(node: Any, depth: int, kind: type) -> float:
            if not isinstance(node, dict) or depth < 0:
                return 1
            if (key := (id(node), depth, kind)) not in known:
                if len(known) > _MAX_COUNTING or _refers_by_name(node):
                    return math.inf
                beside = sum(count(branch, depth, kind) for branch in _applied(node, self.root))
                below = sum(max((worst(n, depth - 1) for n in group), default=0) for group in _children(node, kind))
                known[key] = 1 + beside + below
            return known[key]

        def worst(node: Any, depth: int) -> float:
            return max(count(node, depth, dict), count(node, depth, list))

        try:
            return worst(self.node, depth)
        except RecursionError:
            return math.inf

    def member(self, name: str) -> "Shape":
        """The shape of an object's value for `name`."""
        branches = list(self._branches(self.node, 0))
        declared = [node["properties"][name] for node in branches if name in _map(node, "properties")]
        rest = (_map(node, "additionalProperties") for node in branches if "patternProperties" not in node)
        return self._either(declared or filter(None, rest))

    def item(self, index: int) -> "Shape":
        """The shape of an array's value at `index`."""
        found: list[Any] = []
        for node in self._branches(self.node, 0):
            leading = _list(node, "prefixItems") or _list(node, "items")
            found += leading[index : index + 1] or filter(None, [_map(node, "items")])
        return self._either(found)

    def _either(self, nodes: Iterable[Any]) -> "Shape":
        choices = list(nodes) or [True]
        return Shape(choices[0] if len(choices) == 1 else {"anyOf": choices}, self.root)

    def _branches(self, node: Any, depth: int) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict) and depth < MAX_BRANCH_DEPTH:
            yield node
            for branch in _in_place(node, self.root):
                yield from self._branches(branch, depth + 1)

    def _types(self, node: Any, depth: int) -> frozenset[str]:
        if not isinstance(node, dict) or depth >= MAX_BRANCH_DEPTH:
            return frozenset() if node is False else ANY_TYPE
        types = ANY_TYPE
        if named := [node["type"]] if isinstance(node.get("type"), str) else _list(node, "type"):
            types &= _widen(named)
        if values := [node["const"]] if "const" in node else _list(node, "enum"):
            types &= _widen([_TYPE_NAMES.get(type(value), "object") for value in values])
        for part in (_target(node, self.root), *_list(node, "allOf")):
            types &= self._types(part, depth + 1)
        for union in filter(None, (_list(node, keyword) for keyword in _UNIONS)):
            types &= frozenset().union(*(self._types(branch, depth + 1) for branch in union))
        return types


def read_shape(text: bytes) -> Shape:
    """The shape of a schema, which may be known even if the schema does not compile."""
    if len(text) > MAX_SCHEMA_BYTES:
        raise SchemaError(f"it is larger than {MAX_SCHEMA_BYTES} bytes")
    try:
        root = json.loads(text)
        if not isinstance(root, dict | bool):
            raise ValueError("it is not a JSON object")
        _limit_branches(root)
    except (ValueError, RecursionError) as error:
        raise _unusable(error) from error
    return Shape(root, root)


def _unusable(error: Exception) -> SchemaError:
    return SchemaError(str(error).partition("\n")[0][:200])


def _widen(names: list[Any]) -> frozenset[str]:
    return frozenset(map(str, [*names, "integer"] if "number" in names else names))


def _list(node: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := node.get(keyword), list) else []


def _map(node: dict[str, Any], keyword: str) -> dict[str, Any]:
    return value if isinstance(value := node.get(keyword), dict) else {}


def _target(node: dict[str, Any], root: Any) -> Any:
    """What the node's `$ref` points at, if that is a JSON pointer into this schema; else anything."""
    reference = node.get("$ref")
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return True
    try:
        for step in unquote(reference).split("/")[1:]:
            root = root[int(step)] if isinstance(root, list) else root[step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return True
    return root


def _in_place(node: dict[str, Any], root: Any) -> list[Any]:
    """The subschemas that apply to the same value as `node`."""
    return [_target(node, root), *(branch for keyword in ("allOf", *_UNIONS) for branch in _list(node, keyword))]


def _applied(node: dict[str, Any], root: Any) -> list[dict[str, Any]]:
    """The same, with those that apply only as conditions or under them."""
    conditions = [node.get(keyword) for keyword in ("not", "if", "then", "else")]
    conditions += [*_map(node, "dependentSchemas").values(), *_map(node, "dependencies").values()]
    return [branch for branch in _in_place(node, root) + conditions if isinstance(branch, dict)]


def _children(node: dict[str, Any], kind: type) -> list[list[Any]]:
    """The subschemas for the values in a `dict` or a `list`. One of each group can apply to the same value."""
    if kind is dict:
        groups = [[*_map(node, "properties").values(), node.get("additionalProperties")]]
        groups += [[each] for each in (*_map(node, "patternProperties").values(), node.get("unevaluatedProperties"))]
    else:
        groups = [[*_list(node, "prefixItems"), *_list(node, "items"), node.get("items"), node.get("additionalItems")]]
        groups += [[node.get("contains")], [node.get("unevaluatedItems")]]
    return [[each for each in group if isinstance(each, dict)] for group in groups]


def _refers_by_name(node: dict[str, Any]) -> bool:
    """Whether it has a reference that `_target` cannot follow."""
    return "$dynamicRef" in node or "$recursiveRef" in node or str(node.get("$ref", "#")).partition("/")[0] != "#"


def _objects(root: Any) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _limit_branches(root: Any) -> None:
    """A few lines of `$ref` inside `allOf` can stand for billions of checks of one value."""
    weights: dict[int, int | None] = {}

    def weight(node: dict[str, Any]) -> int:
        if id(node) not in weights:
            weights[id(node)] = None
            weights[id(node)] = 1 + sum(map(weight, _applied(node, root)))
        if (total := weights[id(node)]) is None:
            raise ValueError("a $ref leads back to itself")
        return total

    if any(weight(node) > MAX_BRANCHES for node in _objects(root)):
        raise ValueError(f"one value would be checked against more than {MAX_BRANCHES} branches")
