"""A contract, as it stands once its file has been read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shims.contracts.chain import Part
from shims.contracts.fields import ERROR, INPUT
from shims.contracts.routes import Pattern, RouteIndex
from shims.json import Raw
from shims.json.paths import Path

REFUSAL_BYTES = 4 << 10  # of a body, that a refusal's pattern is looked for in


@dataclass(frozen=True, slots=True)
class Pages:
    """How a list that has become paged goes on: by a cursor in `next`, or by an offset up to `total`."""

    items: Path
    send: Path
    next: Path | None = None
    total: Path | None = None


@dataclass(frozen=True, slots=True)
class Refusal:
    """An answer which proves that a call was in the wrong form, and did not run."""

    status: int
    body: re.Pattern[str] | None = None

    def fits(self, status: int, body: bytes) -> bool:
        text = body[:REFUSAL_BYTES].decode(errors="replace")
        return status == self.status and (self.body is None or self.body.search(text) is not None)


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """A route or an MCP tool in one version. With no keys, it is what a version says about all its calls."""

    keys: tuple[Pattern | str, ...] = ()  # the routes that match, or the tool's name
    was: Pattern | str | None = None  # its key in the version before
    request: Part = field(default_factory=lambda: Part(field=INPUT))
    result: Part = field(default_factory=Part)
    error: Part = field(default_factory=lambda: Part(field=ERROR))
    inherits: bool = True
    pages: Pages | None = None
    links: tuple[Path, ...] = ()
    samples: tuple[tuple[str, bytes], ...] = ()  # file names and payloads, for `check`
    fixed: dict[str, Raw] = field(default_factory=dict)  # the arguments that make a tool act as the one that it was
    is_removed: bool = False  # a tool that is gone on purpose

    def __str__(self) -> str:
        return ", ".join(map(str, self.keys))


@dataclass(frozen=True, eq=False)
class Version:
    name: str
    rank: int
    own: Operation = field(default_factory=Operation)
    routes: tuple[Operation, ...] = ()
    tools: tuple[Operation, ...] = ()
    also_named: tuple[str, ...] = ()
    is_strict: bool = False  # its replicas refuse a name that they do not know
    accepts: frozenset[int] = frozenset()  # the ranks of other versions whose forms it takes
    snapshot: tuple[str, bytes] | None = None  # the name and the text of a file that lists the tools

    @cached_property
    def by_key(self) -> RouteIndex:
        keys = ((key, place) for place, route in enumerate(self.routes) for key in route.keys)
        return RouteIndex((key, place) for key, place in keys if isinstance(key, Pattern))

    @cached_property
    def by_former_key(self) -> RouteIndex:
        return RouteIndex((each.was, place) for place, each in enumerate(self.routes) if isinstance(each.was, Pattern))


@dataclass(frozen=True, eq=False)
class Contract:
    versions: Sequence[Version]
    refusals: tuple[Refusal, ...] = ()
    version_header: str | None = None
    version_path: Path | None = None
    xml_root: str | None = None
    is_of_envelopes: bool = False  # its versions are the envelope's, and its paths start at the envelope's own fields

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(version.name for version in self.versions)

    @cached_property
    def patterns(self) -> list[tuple[int, Pattern]]:
        """Each route that it names, with the rank of the version that has it."""
        routes = [(version.rank, route) for version in self.versions for route in version.routes]
        keys = [(rank, key) for rank, route in routes for key in route.keys]
        keys += [(rank - 1, route.was) for rank, route in routes if route.was]
        return [(rank, key) for rank, key in dict.fromkeys(keys) if isinstance(key, Pattern)]

    @cached_property
    def words(self) -> frozenset[str] | None:
        """The segments that its routes spell out. None if one has a `~`, or text beside a place as in `{id}.json`."""
        segments = [segment for _, pattern in self.patterns for segment in pattern.segments]
        if any(len(segment) > 1 or "~" in str(segment[0]) for segment in segments):
            return None
        return frozenset(part for [part] in segments if isinstance(part, str))

    def find(self, name: str) -> Version | None:
        return self._by_name.get(name.strip())

    def __getitem__(self, name: str) -> Version:
        version = self.find(name)
        if version is None:
            raise ValueError(f"unknown version {name!r:.40}; allowed: {', '.join(self.names)}")
        return version

    @cached_property
    def _by_name(self) -> dict[str, Version]:
        return {name: version for version in self.versions for name in (version.name, *version.also_named)}
