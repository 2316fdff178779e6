"""Gathers the tools of a request, wherever it declares them, under the names that they have in markup."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from shims.apis.wire import Json, mapping, mappings, object_in, string
from shims.calls import ToolSet
from shims.json import exact

# A custom tool takes free text, which servers show the model as this one parameter.
_CUSTOM_SCHEMA = b'{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}'
_ASKS_FOR_A_CALL = ("required", "any", "function", "custom", "tool")
_NO_NAMES = frozenset[str]()  # shared, since each open stream would otherwise keep one of its own


@dataclass(slots=True)
class Declared:
    schemas: dict[str, bytes] = field(default_factory=dict)
    custom: set[str] = field(default_factory=set)
    namespaced: dict[str, tuple[str, str]] = field(default_factory=dict)  # the namespace and the name within it
    run_by_server: set[str] = field(default_factory=set)

    def add(self, name: Any, schema: Raw | None, namespace: str = "") -> None:
        """A tool with no `schema` is a custom one."""
        full = name = name if type(name) is str else ""
        if namespace:
            full = qualified(namespace, name)
            self.namespaced[full] = namespace, name
        self.schemas[full] = _CUSTOM_SCHEMA if schema is None else bytes(schema)
        if schema is None:
            self.custom.add(full)

    def tool_set(self, choice: Any, *, parallel: bool) -> ToolSet:
        """The three APIs spell a tool choice alike enough to share one reading."""
        mode, named = _read_choice(choice) if isinstance(choice, dict) else (choice, None)
        if named and named <= self.run_by_server:  # the client need never see that call
            mode = named = None
        if named:
            named |= {full for full, names in self.namespaced.items() if not named.isdisjoint(names)}
        allowed = _NO_NAMES if mode == "none" else named
        custom = frozenset(self.custom) if self.custom else _NO_NAMES
        return ToolSet(self.schemas, allowed, mode in _ASKS_FOR_A_CALL, parallel, custom)


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def arguments_for(custom_input: str) -> str:
    return exact.dumps({"input": custom_input}).decode()


def custom_input_of(arguments: str) -> str:
    text = object_in(exact.encode(arguments)).get("input")
    return text if isinstance(text, str) else arguments


def _read_choice(choice: Json) -> tuple[Any, frozenset[str] | None]:
    """Its mode, and the tools that it names."""
    choice = mapping(choice.get("allowed_tools")) or choice
    names = map(_name, mappings(choice.get("tools")) or [choice])
    return choice.get("mode") or choice.get("type"), frozenset(filter(None, names)) or None


def _name(tool: Json) -> str:
    return string((mapping(tool.get("function")) or mapping(tool.get("custom")) or tool).get("name"))
