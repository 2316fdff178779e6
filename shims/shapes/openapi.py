"""Takes one schema out of a document, and writes what OpenAPI 2.0, 3.0 or 3.1 means by it as plain JSON Schema.

| In the document | In the schema |
|---|---|
| a `readOnly` property of a request, or a `writeOnly` one of an answer | it is not required |
| keywords beside `$ref`, before 3.1 | left out |
| a union with a `discriminator` | each branch takes only its own values of that property |
| 2.0's `x-nullable` | `nullable` |

`nullable`, `readOnly` and `writeOnly` count even beside a `$ref`. Many documents put them there, and to ignore them
would refuse values that the API really takes and gives.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from shims.encoding import text_of
from shims.json import exact
from shims.shapes.nodes import HOLD_LIST, HOLD_MAP, HOLD_ONE, UNIONS, Node, follow, limit_nodes, list_at, map_at
from shims.shapes.schema import SchemaError

# These constrain no value, and can be most of the text.
_LEFT_OUT = frozenset(
    {"title", "description", "default", "example", "examples", "externalDocs", "xml", "discriminator", "$id", "$schema"}
)
# One of these is in any schema that checks something, and in none of the parts of a document around it.
_SCHEMA_KEYWORDS = frozenset(
    {
        "$ref",
        "type",
        "properties",
        "required",
        "items",
        "enum",
        "const",
        "allOf",
        *UNIONS,
        "not",
        "additionalProperties",
    }
)
_KEPT_BESIDE_A_REFERENCE = ("$ref", "nullable", "x-nullable")
_BRANCHES = ("allOf", *UNIONS)
# The keywords whose schemas describe the same value as the schema that holds them.
_SAME_VALUE = frozenset({*_BRANCHES, "then", "else", "dependentSchemas"})


def parse(data: bytes, name: str, *, refuses_repeats: bool = False) -> Any:
    """The file's name says whether it is YAML or JSON. Raises `ValueError`.

    Of a repeated key the last counts, unless it is YAML and `refuses_repeats`.
    """
    try:
        if name.lower().endswith((".yaml", ".yml")):
            from shims.shapes import yaml12  # most sidecars never need PyYAML

            return yaml12.load(text_of(data), refuses_repeats=refuses_repeats)
        return json.loads(text_of(data))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def extract(document: Any, name: str, pointer: str, *, is_request: bool) -> bytes:
    """JSON text that stands on its own. `name` is the file's, and `pointer` may be empty. Raises `ValueError`."""
    try:
        if pointer.strip("/"):
            document = _Extraction(document, is_request).of("/" + pointer.lstrip("/"))
        elif release_of(document):  # as a schema it has no keywords, and would let everything pass
            raise SchemaError(
                f"it is a whole OpenAPI document; point at one schema, as in {name}#/components/schemas/Row"
            )
        return exact.encode(json.dumps(document, separators=(",", ":"), ensure_ascii=False))
    except RecursionError:
        raise SchemaError("it is nested too deeply") from None


def release_of(document: Any) -> str:
    """Such as "3.0.3", or "" if the document is not OpenAPI."""
    stated = document.get("openapi", document.get("swagger")) if isinstance(document, dict) else None
    return str(stated) if isinstance(stated, str | float) else ""


class _Use(NamedTuple):
    """One way in which a schema is referred to. Each gets a copy of its own."""

    pointer: str
    optional: frozenset[str] = frozenset()  # names that it requires, and that the referring schema marks as one-way
    is_base: bool = False  # one of its union's branches inherits from it, and gets all of it but that union


class _Extraction:
    """Copies a schema, and under `$defs` each one that it refers to."""

    def __init__(self, document: Any, is_request: bool) -> None:
        self._document = document
        self._release = release_of(document)
        self._ignores_siblings = self._release.startswith(("2.", "3.0"))
        self._one_way_mark = "readOnly" if is_request else "writeOnly"
        self._numbers: dict[_Use, int] = {}
        self._uses: list[_Use] = []
        self._current: Any = None  # the referred-to schema that is being copied
        self._copied = 0

    def of(self, pointer: str) -> Node:
        if isinstance(first := self._at(pointer), dict) and first and first.keys().isdisjoint(_SCHEMA_KEYWORDS):
            raise SchemaError(f"#{pointer} is a part of the document that holds schemas; point at one of them")
        definitions: dict[str, Any] = {}
        root = {"$ref": self._reference(_Use(pointer)), "$defs": definitions}
        for number, use in enumerate(self._uses):  # copying one can add others to the list
            schema = self._current = self._at(use.pointer)
            if use.is_base:
                schema = {keyword: value for keyword, value in schema.items() if keyword not in UNIONS}
            definitions[str(number)] = self._copy(schema, use.optional)
        return root

    def _reference(self, use: _Use) -> str:
        if use not in self._numbers:
            self._numbers[use] = len(self._uses)
            self._uses.append(use)
        return f"#/$defs/{self._numbers[use]}"

    def _at(self, pointer: str) -> Any:
        node = follow(pointer, self._document)
        if node is None:
            raise SchemaError(f"the file has nothing at #{pointer}")
        if not isinstance(node, dict | bool):
            raise SchemaError(f"#{pointer} is not a schema")
        return node

    def _copy(self, node: Any, optional: frozenset[str], *, is_inherited: bool = False) -> Any:
        """`optional` are the names that the schemas around this one, for the same value, have marked as one-way."""
        if isinstance(node, list):
            return [self._copy(item, optional, is_inherited=is_inherited) for item in node]
        if not isinstance(node, dict):
            return node
        self._copied += 1
        limit_nodes(self._copied)
        if self._release:
            optional |= self._one_way_names(node)
            node = self._as_json_schema(node, optional)
        copy: Node = {}
        for keyword, value in node.items():
            inner = optional if keyword in _SAME_VALUE else frozenset()
            if keyword == "$ref" and isinstance(value, str):
                copy[keyword] = self._copy_reference(value, optional, is_inherited)
            elif (keyword in HOLD_MAP or keyword in ("$defs", "definitions")) and isinstance(value, dict):
                copy[keyword] = {name: self._copy(member, inner) for name, member in value.items()}
            elif keyword in HOLD_ONE or keyword in HOLD_LIST or keyword == "additionalItems":
                copy[keyword] = self._copy(value, inner, is_inherited=keyword == "allOf")
            elif keyword not in _LEFT_OUT and not keyword.startswith("x-"):
                copy[keyword] = value
        return copy

    def _copy_reference(self, reference: str, optional: frozenset[str], is_inherited: bool) -> str:
        if not reference.startswith("#"):
            raise SchemaError(f"it refers to another file, {reference:.80}; bundle the document into one")
        if reference[1:2] not in ("", "/"):  # an anchor
            return reference
        target = self._at(reference[1:])
        if optional:
            required = {name for part in self._parts(target, _SAME_VALUE) for name in _strings(part, "required")}
            optional = (optional & required) - self._one_way_names(target)
        return self._reference(_Use(reference[1:], optional, is_inherited and self._is_base_of_current(target)))

    def _as_json_schema(self, node: Node, optional: frozenset[str]) -> Node:
        if self._ignores_siblings and "$ref" in node:
            node = {keyword: node[keyword] for keyword in _KEPT_BESIDE_A_REFERENCE if keyword in node}
        changed: Node = {"nullable": True} if node.get("x-nullable") is True else {}
        if optional.intersection(_strings(node, "required")):
            changed["required"] = [name for name in _strings(node, "required") if name not in optional]
        if isinstance(map_at(node, "discriminator").get("propertyName"), str):
            changed |= {union: self._discriminated(node, union) for union in UNIONS if list_at(node, union)}
        return node | changed

    def _parts(self, start: Any, keywords: Iterable[str] = ("allOf",)) -> Iterator[Node]:
        """A schema and those that it takes in by `$ref` and `keywords`, each once."""
        pending, followed = [start], set()
        while pending:
            if not isinstance(node := pending.pop(), dict):
                continue
            yield node
            if isinstance(reference := node.get("$ref"), str) and reference not in followed:
                followed.add(reference)
                pending.append(self._target(reference))
            for keyword in keywords:
                pending += list_at(node, keyword) or [node.get(keyword)]

    def _target(self, reference: Any) -> Any:
        is_a_pointer = isinstance(reference, str) and reference.startswith("#/")
        return follow(reference, self._document) if is_a_pointer else None

    def _one_way_names(self, node: Any) -> set[str]:
        """The properties that this side of a call does not send."""
        return {
            name
            for part in self._parts(node)
            for name, schema in map_at(part, "properties").items()
            if any(each.get(self._one_way_mark) is True for each in self._parts(schema))
        }

    def _is_base_of_current(self, target: Any) -> bool:
        """`Pet` is one of `Cat` and `Dog`, and each is all of `Pet` and more. Read literally, that never ends."""
        if not isinstance(target, dict) or "discriminator" not in target:
            return False
        branches = [branch for union in UNIONS for branch in list_at(target, union)]
        branches += ({"$ref": reference} for reference in self._mapping(target).values())
        return any(part is self._current for branch in branches for part in self._parts(branch))

    def _mapping(self, node: Node) -> dict[str, str]:
        """The reference for each value that a discriminator lists. It may give a schema's bare name."""
        listed = map_at(map_at(node, "discriminator"), "mapping").items()
        references = {tag: to if "/" in str(to) else f"#/components/schemas/{to}" for tag, to in listed}
        return {tag: reference for tag, reference in references.items() if self._target(reference) is not None}

    def _discriminated(self, node: Node, union: str) -> list[Any]:
        """The union's branches, each closed to the tags of the others. A tag is a value of the discriminator."""
        name, mapping = node["discriminator"]["propertyName"], self._mapping(node)
        branches = list(node[union])
        tags = [self._own_tags(branch, name) - mapping.keys() for branch in branches]
        targets = [self._target(branch.get("$ref")) if isinstance(branch, dict) else None for branch in branches]
        for tag, reference in mapping.items():
            mapped = self._target(reference)
            at = next((at for at, target in enumerate(targets) if target is mapped), len(branches))
            if at == len(branches):  # the union does not list it
                branches.append({"$ref": reference})
                tags.append(set())
                targets.append(mapped)
            tags[at].add(tag)
        of_no_other = {"not": {"enum": sorted(set().union(*tags))}} if any(tags) else {}
        return [
            {"allOf": [_tag_check(name, {"enum": sorted(own)} if own else of_no_other), branch]}
            for branch, own in zip(branches, tags, strict=True)
        ]

    def _own_tags(self, branch: Any, name: str) -> set[str]:
        """A branch's name, the values that it lists for the property, and the same of the unions inside it."""
        tags: set[str] = set()
        for part in self._parts(branch, UNIONS):
            if isinstance(reference := part.get("$ref"), str):
                tags.add(unquote(reference).rpartition("/")[2])
            if any(union in part for union in UNIONS):
                tags |= self._mapping(part).keys()
            listed = (
                set(_strings(each, "enum") + _strings(each, "const"))
                for base in self._parts(part)
                for each in self._parts(map_at(base, "properties").get(name))
            )
            if lists := [values for values in listed if values]:  # a base may list the tags of all its heirs
                tags |= set.intersection(*lists)
        return tags


def _tag_check(name: str, allowed: Node) -> Node:
    """Without the property, or with one that is no string, the union decides as it would with no discriminator.

    Shapes do not look under `dependentSchemas`, so the property keeps the types that its branch declares.
    """
    return {"dependentSchemas": {name: {"properties": {name: {"if": {"type": "string"}, "then": allowed}}}}}


def _strings(node: Node, keyword: str) -> list[str]:
    return [value for value in list_at(node, keyword) or [node.get(keyword)] if isinstance(value, str)]
