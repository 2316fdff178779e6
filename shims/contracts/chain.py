"""What a contract's versions say about one thing, such as the result of one route."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from shims.contracts.changes import Change, Convert, Index, Presence, Status, ends_of, is_visible, reverse
from shims.json.paths import RESULT, Each, Path, up_to_last_key, within

if TYPE_CHECKING:  # it loads jsonschema-rs
    from shims.shapes import Schema

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Message:
    """A message type that a contract names. Only the format that uses it knows what is inside."""

    descriptor_set: bytes
    name: str
    declared_at: str  # the file and the version, for an error


@dataclass(frozen=True, slots=True)
class Part:
    """What one version says about a request, a result or an error."""

    changes: tuple[Change, ...] = ()  # from the version before
    schema: "Schema | None" = None
    field: str = RESULT  # the root that the schema is for
    tool_message: Message | None = None
    reader_message: Message | None = None

    def followed_by(self, other: "Part") -> "Part":
        """The changes of both, and the later one's schema and messages where it has them."""
        return Part(
            self.changes + other.changes,
            other.schema or self.schema,
            other.field,
            other.tool_message or self.tool_message,
            other.reader_message or self.reader_message,
        )


@dataclass(eq=False, slots=True)
class Group:
    """Changes whose paths overlap, so that one can see what another has done. Each has the rank that it leads to."""

    up: list[tuple[int, Change]]
    down: list[tuple[int, Change]]  # reversed, and in reverse order. The rank is still that of the later version


@dataclass(slots=True)
class PathTree(Generic[T]):
    """Things by their paths, stored step by step, so that a look-up does not grow with their number."""

    here: list[T] = field(default_factory=list)
    below: dict[str | Each, "PathTree[T]"] = field(default_factory=dict)

    def add(self, path: Path, thing: T) -> None:
        node = self
        for step in path:
            node = node.below.setdefault(step, PathTree())
        node.here.append(thing)

    def overlapping(self, keys: Path) -> Iterator[T]:
        """Those at a path that can lead to a part of what `keys` lead to, or the reverse."""
        yield from self.here
        if not keys or keys[0] is Each.MEMBER:
            children = list(self.below.values())
        else:
            children = [self.below[step] for step in (keys[0], Each.MEMBER) if step in self.below]
        for child in children:
            yield from child.overlapping(keys[1:])


class Chain:
    def __init__(self, names: Sequence[str], parts: Sequence[Part]) -> None:
        self.names, self.parts = tuple(names), tuple(parts)
        self.changes = tuple(change for part in parts for change in part.changes)
        self.roots = frozenset(str(path[0]) for change in self.changes for path in change.paths)
        self.has_schemas = any(part.schema for part in parts)
        self.has_messages = any(part.tool_message or part.reader_message for part in parts)
        self.runs_code = any(isinstance(change, Convert) for change in self.changes)
        self.has_kept_names = any(change.keep for change in self.changes)
        self.reads_body = self.has_schemas or not all(isinstance(change, Status) for change in self.changes)
        self._downs = [tuple(map(reverse, reversed(part.changes))) for part in parts]
        self.between = functools.cache(self._between)

    def step(self, start: int, end: int) -> tuple[Change, ...]:
        """From a version to its neighbour."""
        return self.parts[end].changes if start < end else self._downs[start]

    def path_in(self, path: Path, start: int, end: int) -> Path:
        """Where a field of the version `start` stands in the version `end`, as far as renames say."""
        for change in self.between(start, end):
            if ends := ends_of(change):
                old, new = ends
                path = (*new, *path[len(old) :]) if within(path, old) else path
        return path

    def looks_like_the_one_before(self, rank: int) -> bool:
        """Whether a version changes values, and no payload can show that it has."""
        part, before = self.parts[rank], self.parts[rank - 1]
        changes = [change for change in part.changes if not isinstance(change, Presence)]
        has_own_schemas = bool(part.schema and before.schema) or bool(part.tool_message and before.tool_message)
        return bool(changes) and not has_own_schemas and not any(map(is_visible, changes))

    def nearest_with_schema(self, rank: int) -> int | None:
        ranks = (other for other, part in enumerate(self.parts) if part.schema)
        return min(ranks, key=lambda other: abs(other - rank), default=None)

    @functools.cached_property
    def groups(self) -> PathTree[Group]:
        """Each group stands wherever a payload must have something for one of its changes to matter."""
        ranked = [(rank, change) for rank, part in enumerate(self.parts) for change in part.changes]
        tree = PathTree[Group]()
        for places in _overlapping(self.changes):
            up = [ranked[place] for place in places]
            group = Group(up, [(rank, reverse(change)) for rank, change in reversed(up)])
            for path in {anchor for _, change in up for anchor in _anchors_of(change)}:
                tree.add(path, group)
        return tree

    @functools.cached_property
    def keys(self) -> frozenset[object] | None:
        """Those that its changes look at. None if they may look at any."""
        if self.has_schemas or any(isinstance(change, Index | Convert) for change in self.changes):
            return None
        beside = (change.depends_on for change in self.changes if isinstance(change, Presence))
        return frozenset([*beside, *(step for change in self.changes for path in change.paths for step in path)])

    def _between(self, start: int, end: int) -> tuple[Change, ...]:
        if start < end:
            return tuple(change for part in self.parts[start + 1 : end + 1] for change in part.changes)
        return tuple(change for changes in reversed(self._downs[end + 1 : start + 1]) for change in changes)


def steps_between(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The way from one version to another, as pairs of neighbours."""
    direction = 1 if start < end else -1
    return ((rank, rank + direction) for rank in range(start, end, direction))


def _anchors_of(change: Change) -> list[Path]:
    return [up_to_last_key(path) for path in ((change.base,) if isinstance(change, Presence) else change.paths)]


def _overlapping(changes: Sequence[Change]) -> list[list[int]]:
    """The places of the changes, in sets that do not overlap with each other."""
    tree = PathTree[int]()
    sets = {place: [place] for place in range(len(changes))}  # each place has the list of its set
    for place, change in enumerate(changes):
        # In XML an array of one item is that item, so `[]` tells no two paths apart.
        paths = [tuple(step for step in path if step is not Each.ITEM) for path in change.paths]
        for earlier in {other for path in paths for other in tree.overlapping(path)}:
            if (joining := sets[place]) is not (joined := sets[earlier]):
                joined += joining
                sets.update(dict.fromkeys(joining, joined))
        for path in paths:
            tree.add(path, place)
    return [sorted(places) for place, places in sets.items() if places[0] == place]
