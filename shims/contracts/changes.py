"""The kinds of change, as plain data. A user states a change once, and `reverse` gives the way back.

`engine` applies them, and `evidence` finds which side of one a payload is on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from shims.contracts.code import Converter
from shims.contracts.routes import Pattern
from shims.json import Raw
from shims.json.paths import Path, up_to_last_each, up_to_last_key, within

Kind = Literal["string", "number", "boolean", "unix_seconds", "unix_millis", "rfc3339"]


@dataclass(frozen=True)
class Change:
    path: Path
    label: str = field(default="", kw_only=True, compare=False)  # as in "change 2 (add result.unit)"
    keep: bool = field(default=False, kw_only=True)  # the other side gets the field too, as one that it does not know
    lossy: bool | None = field(default=None, kw_only=True)  # whether an answer may lose a value by it

    @cached_property
    def base(self) -> Path:
        """Where the objects are that it edits."""
        return up_to_last_key(self.path)[:-1]

    @property
    def paths(self) -> tuple[Path, ...]:
        """All that it reads or writes."""
        return (self.path,)

    @cached_property
    def roots(self) -> frozenset[str]:
        return frozenset(str(path[0]) for path in self.paths)


@dataclass(frozen=True)
class Rename(Change):
    """Objects on the way to `to` are made, and one that the move leaves empty is removed.

    Where only `to` goes through `[]` or `*`, the value is copied into each. Where only `path` does, their one value is
    taken out.
    """

    to: Path

    @cached_property
    def base(self) -> Path:
        shared = 0
        while shared < min(len(self.path), len(self.to)) - 1 and self.path[shared] == self.to[shared]:
            shared += 1
        return self.path[:shared]

    @cached_property
    def source(self) -> Path:
        return self.path[len(self.base) :]

    @cached_property
    def target(self) -> Path:
        return self.to[len(self.base) :]

    @cached_property
    def is_flat(self) -> bool:
        """Whether the field only gets another name, in the same object."""
        return len(self.source) == len(self.target) == 1 and self.source != self.target

    @cached_property
    def wraps(self) -> bool:
        """As from `total` to `total.value`."""
        return within(self.to, self.path)

    @cached_property
    def gathers(self) -> bool:
        """As from `rows[].unit` to `unit`."""
        return bool(up_to_last_each(self.source))

    @cached_property
    def spreads(self) -> bool:
        return bool(up_to_last_each(self.target))

    @cached_property
    def unwraps(self) -> bool:
        return within(self.path, self.to)

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.path, self.to


@dataclass(frozen=True)
class Enclosing(Change):
    """A rename of each item or member itself, as from `tags[]` to `tags[].name`; or the reverse."""

    keys: Path  # from the new object down to the value
    wraps: bool


@dataclass(frozen=True)
class Presence(Change):
    """A field that only one side has. Dropping it is a loss unless its default would restore it."""

    adds: bool
    default: Raw | None = None
    same_as: Path | None = None  # the field whose value is the default
    depends_on: str = ""  # a field beside this one, whose text picks the default from `cases`
    cases: dict[bytes, Raw] = field(default_factory=dict)

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path, self.same_as) if self.same_as and self.same_as[0] == self.path[0] else (self.path,)


@dataclass(frozen=True)
class MapValues(Change):
    """Replaces values, each given as JSON text. One that is not listed stays."""

    values: dict[bytes, bytes]
    back: dict[bytes, bytes]


@dataclass(frozen=True)
class Status(MapValues):
    """An answer's HTTP status."""


@dataclass(frozen=True)
class Listing(Change):
    """One value becomes a list of one, and null an empty list; or the reverse."""

    wraps: bool


@dataclass(frozen=True)
class Cast(Change):
    source: Kind
    target: Kind


@dataclass(frozen=True)
class Scale(Change):
    by: Decimal
    divides: bool = False


@dataclass(frozen=True)
class Index(Change):
    """A list of objects becomes an object that is keyed by their member `by`; or the reverse."""

    by: str
    indexes: bool = True


@dataclass(frozen=True)
class Split(Change):
    on: str
    splits: bool = True


@dataclass(frozen=True)
class Convert(Change):
    converter: Converter
    goes_up: bool = True


@dataclass(frozen=True)
class Move(Change):
    """A call goes to another route, or to an MCP tool of another name. Its `path` is what else of the call it edits."""

    source: Pattern | str
    target: Pattern | str


@dataclass(frozen=True)
class Fixed(Change):
    """A field of a request that the sidecar sets, or takes away: an argument of a merged MCP tool, or a page's offset.

    Where there is no `value`, only `sets = False` means anything. A value that `overwrites` loses nothing.
    """

    value: Raw | None
    sets: bool
    overwrites: bool = False


def rename(path: Path, to: Path, **options: Any) -> Rename | Enclosing:
    outer, inner = sorted((path, to), key=len)
    if outer != inner and outer == up_to_last_each(inner):
        return Enclosing(outer, inner[len(outer) :], outer is path, **options)
    return Rename(path, to, **options)


_REVERSED: dict[type[Change], Callable[[Any], dict[str, Any]]] = {
    Rename: lambda change: {"path": change.to, "to": change.path},
    Enclosing: lambda change: {"wraps": not change.wraps},
    Presence: lambda change: {"adds": not change.adds},
    MapValues: lambda change: {"values": change.back, "back": change.values},
    Status: lambda change: {"values": change.back, "back": change.values},
    Listing: lambda change: {"wraps": not change.wraps},
    Cast: lambda change: {"source": change.target, "target": change.source},
    Scale: lambda change: {"divides": not change.divides},
    Index: lambda change: {"indexes": not change.indexes},
    Split: lambda change: {"splits": not change.splits},
    Convert: lambda change: {"goes_up": not change.goes_up},
    Move: lambda change: {"source": change.target, "target": change.source},
    Fixed: lambda change: {"sets": not change.sets},
}


def reverse(change: Change) -> Change:
    return replace(change, **_REVERSED[type(change)](change))


def with_paths(change: Change, moved: Callable[[Path], Path]) -> Change:
    """The same change, for fields that stand elsewhere."""
    if isinstance(change, Rename):
        return rename(moved(change.path), moved(change.to), label=change.label, keep=change.keep, lossy=change.lossy)
    if isinstance(change, Presence) and change.same_as:
        return replace(change, path=moved(change.path), same_as=moved(change.same_as))
    return replace(change, path=moved(change.path))


def ends_of(change: Change) -> tuple[Path, Path] | None:
    """From where to where it moves a value, if it does."""
    if isinstance(change, Enclosing):
        inner = change.path + change.keys
        return (change.path, inner) if change.wraps else (inner, change.path)
    return (change.path, change.to) if isinstance(change, Rename) else None


def is_visible(change: Change) -> bool:
    """Whether a payload can show which side of the change it is on."""
    if isinstance(change, MapValues):
        return change.values.keys() != change.back.keys()
    if isinstance(change, Cast):
        return {change.source, change.target} != {"unix_seconds", "unix_millis"}
    if isinstance(change, Convert):
        return change.converter.tells_versions
    return not isinstance(change, Scale)
