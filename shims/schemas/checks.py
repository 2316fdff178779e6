"""Counts the checks that a schema stands for, since the validator cannot be stopped once it has begun."""

import math
from typing import Any

from shims.schemas.nodes import in_place, list_at, map_at, objects

MAX_BRANCHES = 10_000

_MAX_COUNTING = 50_000  # nodes looked at


def limit_branches(root: Any) -> None:
    """A few lines of `$ref` inside `allOf` can stand for billions of checks of one value."""
    weights: dict[int, int | None] = {}

    def weight(node: dict[str, Any]) -> int:
        if id(node) not in weights:
            weights[id(node)] = None
            weights[id(node)] = 1 + sum(map(weight, _applied(node, root)))
        if (total := weights[id(node)]) is None:
            raise ValueError("a $ref leads back to itself")
        return total

    if any(weight(node) > MAX_BRANCHES for node in objects(root)):
        raise ValueError(f"one value would be checked against more than {MAX_BRANCHES} branches")


def count_checks(root: Any, depth: int) -> float:
    """The most subschemas that can apply on the way down to a value at `depth`. It can double with each level."""
    known: dict[tuple[int, int, type], float] = {}

    def count(node: Any, depth: int, kind: type) -> float:
        if not isinstance(node, dict) or depth < 0:
            return 1
        if (key := (id(node), depth, kind)) not in known:
            if len(known) > _MAX_COUNTING or _refers_by_name(node):
                return math.inf
            beside = sum(count(branch, depth, kind) for branch in _applied(node, root))
            below = sum(max((worst(n, depth - 1) for n in group), default=0) for group in _children(node, kind))
            known[key] = 1 + beside + below
        return known[key]

    def worst(node: Any, depth: int) -> float:
        return max(count(node, depth, dict), count(node, depth, list))

    try:
        return worst(root, depth)
    except RecursionError:
        return math.inf


def _applied(node: dict[str, Any], root: Any) -> list[dict[str, Any]]:
    """A node's branches, with those that apply only as conditions or under them."""
    conditions = [node.get(keyword) for keyword in ("not", "if", "then", "else")]
    conditions += [*map_at(node, "dependentSchemas").values(), *map_at(node, "dependencies").values()]
    return [branch for branch in in_place(node, root) + conditions if isinstance(branch, dict)]


def _children(node: dict[str, Any], kind: type) -> list[list[Any]]:
    """The subschemas for the values in a `dict` or a `list`. One of each group can apply to the same value."""
    if kind is dict:
        groups = [[*map_at(node, "properties").values(), node.get("additionalProperties")]]
        groups += [[each] for each in (*map_at(node, "patternProperties").values(), node.get("unevaluatedProperties"))]
    else:
        placed = [*list_at(node, "prefixItems"), *list_at(node, "items")]
        groups = [[*placed, node.get("items"), node.get("additionalItems")]]
        groups += [[node.get("contains")], [node.get("unevaluatedItems")]]
    return [[each for each in group if isinstance(each, dict)] for group in groups]


def _refers_by_name(node: dict[str, Any]) -> bool:
    """Whether it has a reference that `target` cannot follow."""
    return "$dynamicRef" in node or "$recursiveRef" in node or str(node.get("$ref", "#")).partition("/")[0] != "#"
