"""What a request allows the model to do."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from shims.jsontext import Raw
from shims.schemas import Schema, SchemaError, Shape

SMALL_SCHEMA_BYTES = 16 << 10


def _compile(text: bytes) -> Schema | str:
    try:
        return Schema(b"true" if text in (b"", b"null") else text)
    except SchemaError as error:
        return str(error)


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

    def schema(self, name: str) -> Schema | str:
        """An offered tool's schema, or why it does not compile."""
        text = bytes(self.tools[name])
        return (_compile_small if len(text) <= SMALL_SCHEMA_BYTES else _compile_large)(text)

    def shape(self, name: str) -> Shape:
        """What the arguments of a call to `name` may be: anything, where that is not known."""
        tool = self.resolve(name)
        schema = None if tool is None else self.schema(tool)
        return schema.shape if isinstance(schema, Schema) else Shape()

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        folded: dict[str, str | None] = {}
        for name in self.tools:
            key = name.strip().casefold()
            folded[key] = None if key in folded else name
        return folded
