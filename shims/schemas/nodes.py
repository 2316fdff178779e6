"""Finds the way around a schema that may have any form. A keyword of the wrong type reads as an empty one."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

UNIONS = ("anyOf", "oneOf")


def list_at(node: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := node.get(keyword), list) else []


def map_at(node: dict[str, Any], keyword: str) -> dict[str, Any]:
    return value if isinstance(value := node.get(keyword), dict) else {}


def target(node: dict[str, Any], root: Any) -> Any:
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


def in_place(node: dict[str, Any], root: Any) -> list[Any]:
    """The subschemas that apply to the same value as `node`."""
    return [target(node, root), *(branch for keyword in ("allOf", *UNIONS) for branch in list_at(node, keyword))]


def objects(root: Any) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
