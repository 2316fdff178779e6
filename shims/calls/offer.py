"""What a request allows the model to do."""

from functools import cached_property

from msgspec import Raw, Struct, field

from shims.calls.tool import Tool, compile_tool


class Offer(Struct, frozen=True, dict=True):
    tools: dict[str, Raw] = field(default_factory=dict)  # each name's JSON Schema, which may be empty
    allowed: frozenset[str] | None = None  # the names that the tool choice leaves, if it narrows them
    required: bool = False  # the tool choice asks for a call
    structured: bool = False  # the content is to be JSON
    token_cap: int | None = None
    choices: int = 1

    @property
    def invites_calls(self) -> bool:
        return bool(self.tools) and self.allowed != frozenset()

    def is_capped(self, tokens: int | None) -> bool:
        """Whether a usage of `tokens` shows a cut. With several choices it is their sum, and shows nothing."""
        return self.token_cap is not None and tokens is not None and tokens >= self.token_cap and self.choices == 1

    def resolve(self, name: str) -> str | None:
        """The offered name that `name` is, or alone differs from by letter case or outer whitespace."""
        return name if name in self.tools else self._folded.get(name.strip().casefold())

    def tool(self, name: str) -> Tool | None:
        """The tool that `name` resolves to. Its schema is compiled now, if at all."""
        offered = self.resolve(name)
        return None if offered is None else compile_tool(offered, bytes(self.tools[offered]))

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        folded: dict[str, str | None] = {}
        for name in self.tools:
            key = name.strip().casefold()
            folded[key] = None if key in folded else name
        return folded
