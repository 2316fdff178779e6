"""What a request allows the model to do."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from shims.jsontext import Raw
from shims.schemas import Schema, SchemaError, Shape, read_shape

SMALL_SCHEMA_BYTES = 16 << 10


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    shape: Shape
    schema: Schema | None
    problem: str = ""  # why there is no schema


def _compile(name: str, text: bytes) -> Tool:
    try:
        schema = Schema(b"true" if text in (b"", b"null") else text)
    except SchemaError as error:
        with suppress(SchemaError):  # a pattern with lookaround is common, and says nothing against the types
            return Tool(name, read_shape(text), None, str(error))
        return Tool(name, Shape(), None, str(error))
    return Tool(name, schema.shape, schema)


# Agents send the same tools on every turn. Two caches bound the memory as well as the count.
_compile_small = lru_cache(maxsize=512)(_compile)
_compile_large = lru_cache(maxsize=16)(_compile)


@dataclass(frozen=True)
class Offer:
    tools: dict[str, Raw] = field(default_factory=dict)  # each name's JSON Schema, which may be empty
    allowed: frozenset[str] | None = None  # the names that the tool choice leaves, if it narrows them
    required: bool = False  # the tool choice asks for a call
    structured: bool = False  # the content is to be JSON
    token_cap: int | None = None
    choices: int = 1

    @property
    def invites_calls(self) -> bool:
        return bool(self.tools) and self.allowed != frozenset()

    def resolve(self, name: str) -> str | None:
        """The offered name that `name` is, or alone differs from by letter case or outer whitespace."""
        return name if name in self.tools else self._folded.get(name.strip().casefold())

    def tool(self, name: str) -> Tool | None:
        """The tool that `name` resolves to. Its schema is compiled now, if at all."""
        if (offered := self.resolve(name)) is None:
            return None
        text = bytes(self.tools[offered])
        return (_compile_small if len(offered) + len(text) <= SMALL_SCHEMA_BYTES else _compile_large)(offered, text)

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        folded: dict[str, str | None] = {}
        for name in self.tools:
            key = name.strip().casefold()
            folded[key] = None if key in folded else name
        return folded
