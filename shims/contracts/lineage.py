"""Follows one call through a contract's versions, from route to route or from tool to tool."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from shims.contracts import engine
from shims.contracts.chain import Chain, Part
from shims.contracts.changes import Change, Convert, Fixed, Move, Presence, Status, reverse, with_paths
from shims.contracts.fields import (
    HEADER,
    INPUT,
    METHODS_WITHOUT_A_BODY,
    QUERY,
    REQUEST_ROOTS,
    TARGET,
    Fields,
    Target,
    same,
)
from shims.contracts.migration import Migration, Rules
from shims.contracts.model import Contract, Operation, Pages, Version
from shims.contracts.routes import LostError, Pattern
from shims.json import Raw, exact
from shims.json.paths import Each, Path

_ANY_METHOD = "*"


class Step(NamedTuple):
    """What a call meets in one version: the places of the operations that apply, and of the one that moves it."""

    places: tuple[int, ...] = ()
    mover: int | None = None
    relocates: bool = False  # the call's path or method differs in the version before
    first_alike: int = 0  # for a call that moves more than once: the first version in which it has this path and method


class Lineage:
    """All that a contract says about one call. An MCP tool has no step in a version that lacks it."""

    def __init__(self, lineages: "Lineages", steps: tuple[Step | None, ...], *, is_of_a_tool: bool = False) -> None:
        contract = self.contract = lineages.contract
        self.lineages, self.steps = lineages, steps
        self.ranks = [rank for rank, step in enumerate(steps) if step is not None]
        pairs = [(version, step or Step()) for version, step in zip(contract.versions, steps, strict=True)]
        self.operations = [_operations(version, step, is_of_a_tool) for version, step in pairs]
        self.movers = [_listed(version, is_of_a_tool)[s.mover] if s.mover is not None else None for version, s in pairs]
        requests = [_request_part(*each) for each in zip(self.operations, self.movers, strict=True)]
        self.request = Chain(contract.names, requests)
        self.result = Chain(contract.names, [_joined([each.result for each in listed]) for listed in self.operations])
        self.error = Chain(contract.names, [_joined([each.error for each in listed]) for listed in self.operations])
        ranked = [(rank, operation) for rank, listed in enumerate(self.operations) for operation in listed]
        self.links = [(rank, path) for rank, operation in ranked for path in operation.links]
        paged = {rank: operation.pages for rank, operation in ranked if operation.pages}
        self.pages: tuple[int, Pages] | None = min(paged.items(), key=lambda each: each[0], default=None)
        # The fields of the request that an answer's `same_as` names, each with the rank of its change.
        self.asked = [
            (rank, change.same_as)
            for chain in (self.result, self.error)
            for rank, part in enumerate(chain.parts)
            for change in part.changes
            if isinstance(change, Presence) and change.same_as and change.same_as[0] in REQUEST_ROOTS
        ]

    @functools.cached_property
    def reads_results(self) -> bool:
        """Whether the contract has anything to do in the body of a successful answer."""
        return bool(self.result.reads_body or self.links or self.pages or self.contract.version_path)

    @functools.cached_property
    def reads_answers(self) -> bool:
        return self.reads_results or self.error.reads_body

    @functools.cached_property
    def converts_answers(self) -> bool:
        """Whether the contract's own code may have to run on one."""
        return self.result.runs_code or self.error.runs_code

    @functools.cached_property
    def header_names(self) -> frozenset[str]:
        """Those of a request that it reads or writes."""
        paths = [path for change in self.request.changes for path in change.paths]
        paths += [*(path for _, path in self.asked), *([self.pages[1].send] if self.pages else [])]
        return frozenset(str(path[1]) for path in paths if path[0] == HEADER)

    @functools.cached_property
    def may_lose_its_body(self) -> bool:
        """Whether it moves between a method that has a body and one that has none."""
        return len({method in METHODS_WITHOUT_A_BODY for method in self._methods}) > 1

    @property
    def may_be_a_patch(self) -> bool:
        return "PATCH" in self._methods

    @functools.cached_property
    def statuses(self) -> Chain:
        """For an answer whose body is not read."""
        changes = (tuple(each for each in part.changes if isinstance(each, Status)) for part in self.result.parts)
        return Chain(self.contract.names, list(map(Part, changes)))

    @functools.cached_property
    def _methods(self) -> set[str]:
        """Those that its moves name."""
        moves = (change for change in self.request.changes if isinstance(change, Move))
        return {each.method for move in moves for each in (move.source, move.target) if isinstance(each, Pattern)}

    @functools.cached_property
    def request_by_line(self) -> Chain:
        """For a body in JSON Lines, whose `input` is the array of its lines."""

        def in_each_line(path: Path) -> Path:
            return (INPUT, Each.ITEM, *path[1:]) if path[0] == INPUT else path

        changes = (tuple(with_paths(change, in_each_line) for change in part.changes) for part in self.request.parts)
        return Chain(self.contract.names, [Part(each, field=INPUT) for each in changes])


class Lineages:
    """Finds the lineages of one contract's calls. Calls that meet the same operations share one."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.by_steps = functools.lru_cache(4096)(functools.partial(Lineage, self))
        self.of_any_call = self.by_steps((Step(),) * len(contract.versions))
        self.has_routes = bool(contract.patterns)
        self.reads_queries = any(pattern.query for _, pattern in contract.patterns)

    def follow(self, call: Fields, start: int) -> Lineage:
        """`call` is of the version `start`. It needs its target, its query if that is read, and a tool's arguments."""
        if call.target is None or not (self.has_routes or isinstance(call.target, str)):
            return self.of_any_call
        steps = self._walk(call, start)[0]
        return self.by_steps(steps, is_of_a_tool=True) if isinstance(call.target, str) else self.by_steps(steps)

    def depends_on_query(self, target: Target, start: int) -> bool:
        """Whether a call could, in some version, match a route that names a parameter."""
        if not self.reads_queries:
            return False
        passed = self._walk(Fields({QUERY: Raw(b"{}")}, (QUERY,), target), start)[1]
        with_queries = (pattern for _, pattern in self.contract.patterns if pattern.query)
        return any(pattern.has_path(each) for pattern in with_queries for each in passed if isinstance(each, Target))

    def _walk(self, call: Fields, start: int) -> tuple[tuple[Step | None, ...], list[Target | str]]:
        """What the call meets in each version, and where it goes there."""
        assert call.target is not None
        is_of_a_tool, versions = isinstance(call.target, str), self.contract.versions
        steps: list[Step | None] = [None] * len(versions)
        walk = _ToolWalk if is_of_a_tool else _RouteWalk
        looks_inside = is_of_a_tool or self.reads_queries
        going_up, going_down = walk(call, looks_inside), walk(call, looks_inside)
        targets = [call.target] * len(versions)
        for version in versions[start + 1 :]:
            if (step := going_up.into(version)) is None:
                break
            steps[version.rank], targets[version.rank] = step, going_up.target
        for version in versions[start::-1]:
            targets[version.rank] = going_down.target
            steps[version.rank], has_an_earlier = going_down.out_of(version)
            if not has_an_earlier:
                break
        if versions[2:] and sum(step.relocates for step in steps if step) > 1:
            steps = [step and step._replace(first_alike=targets.index(targets[at])) for at, step in enumerate(steps)]
        return tuple(steps), targets

    def examples(self) -> Iterator[tuple[Pattern | None, Lineage]]:
        """For a call that matches no route, and for one of each route, with each method that may tell routes apart."""
        yield None, self.of_any_call
        methods = sorted({_ANY_METHOD, *(pattern.method for _, pattern in self.contract.patterns)} - {""})
        seen = {self.of_any_call}
        for rank, pattern in self.contract.patterns:
            for target, query in map(pattern.example, [""] if pattern.method else methods):
                lineage = self.follow(Fields({QUERY: Raw(exact.dumps(query))}, (QUERY,), target), rank)
                if lineage not in seen:
                    seen.add(lineage)
                    yield pattern, lineage


class _Walk:
    """A call on its way in one direction. Only if keys look inside it do the changes have to be made on the way."""

    def __init__(self, call: Fields, looks_inside: bool) -> None:
        self._call, self._looks_inside = call.copy() if looks_inside else call, looks_inside
        assert call.target is not None
        self.target = call.target

    def _change(self, version: Version, step: Step, *, goes_up: bool, is_of_a_tool: bool) -> None:
        mover = None if step.mover is None or not is_of_a_tool else version.tools[step.mover]
        changes = _request_part(_operations(version, step, is_of_a_tool), mover).changes
        for change in changes if goes_up else map(reverse, reversed(changes)):
            if not isinstance(change, Convert):  # that runs only in a worker
                engine.apply(change, self._call, Migration(Rules()))


class _RouteWalk(_Walk):
    def __init__(self, call: Fields, looks_inside: bool) -> None:
        super().__init__(call, looks_inside)
        assert isinstance(call.target, Target)
        self.target: Target = call.target
        self._query = engine.query_of(call) if looks_inside else {}

    def into(self, version: Version) -> Step | None:
        former = version.by_former_key.matching(self.target, self._query)
        mover, relocates = self._move(version, former, goes_up=True)
        skipped = [place for place in former if mover is None or place < mover]  # their changes still apply
        places = version.by_key.matching(self.target, self._query)
        step = Step(tuple(sorted({*places, *skipped, *former[:1]})) if former else tuple(places), mover, relocates)
        self._change_query(version, step, goes_up=True)
        return step

    def out_of(self, version: Version) -> tuple[Step, bool]:
        places = tuple(version.by_key.matching(self.target, self._query))
        self._change_query(version, Step(places), goes_up=False)
        return Step(places, *self._move(version, places, goes_up=False)), True

    def _move(self, version: Version, places: tuple[int, ...] | list[int], *, goes_up: bool) -> tuple[int | None, bool]:
        for place in places:
            route = version.routes[place]
            source, to = (route.was, route.keys[0]) if goes_up else (route.keys[0], route.was)
            if not (isinstance(source, Pattern) and isinstance(to, Pattern) and source.can_become(to)):
                continue
            try:
                moved = source.moved(to, self.target, self._query)
            except LostError:  # making the call's form will say so
                return place, True
            if moved is None:
                return place, True
            before, self.target = self.target, moved[0]
            if self._looks_inside:
                self._call.target = before
                engine.apply(_move_between(source, to), self._call, Migration())
                self._query = engine.query_of(self._call)
            return place, before != self.target
        return None, False

    def _change_query(self, version: Version, step: Step, *, goes_up: bool) -> None:
        if self._looks_inside:
            self._change(version, step, goes_up=goes_up, is_of_a_tool=False)
            self._query = engine.query_of(self._call)


class _ToolWalk(_Walk):
    def into(self, version: Version) -> Step | None:
        name = self._call.target
        for place, tool in enumerate(version.tools):
            if (tool.was or tool.keys[0]) == name:
                if tool.is_removed:
                    return None
                self._change(version, step := Step((place,), place), goes_up=True, is_of_a_tool=True)
                return step
        is_name_taken = any(tool.keys[0] == name and not tool.fixed for tool in version.tools)
        return None if is_name_taken else Step()

    def out_of(self, version: Version) -> tuple[Step, bool]:
        """The arguments say which of several merged tools is meant."""
        name, tools = self._call.target, version.tools
        named = [place for place, tool in enumerate(tools) if tool.keys[0] == name and not tool.is_removed]
        for place in sorted(named, key=lambda place: -len(tools[place].fixed)):
            if all(map(self._has, tools[place].fixed.items())):
                self._change(version, step := Step((place,), place), goes_up=False, is_of_a_tool=True)
                return step, True
        was_another_tool = any((tool.was or tool.keys[0]) == name for tool in tools)
        return Step(), not was_another_tool

    def _has(self, argument: tuple[str, Raw]) -> bool:
        return any(same(value, argument[1]) for value in self._call.values((INPUT, argument[0])))


def _listed(version: Version, is_of_a_tool: bool) -> tuple[Operation, ...]:
    return version.tools if is_of_a_tool else version.routes


def _operations(version: Version, step: Step, is_of_a_tool: bool) -> list[Operation]:
    """Those whose changes and schemas apply, in order."""
    matched = [_listed(version, is_of_a_tool)[place] for place in step.places]
    return next(([each] for each in matched if not each.inherits), [version.own, *matched])


def _joined(parts: list[Part]) -> Part:
    return functools.reduce(Part.followed_by, parts)


def _request_part(operations: list[Operation], mover: Operation | None) -> Part:
    """A call is moved first, and a merged tool's fixed arguments are set last."""
    part = _joined([each.request for each in operations])
    if mover is None:
        return part
    move: list[Change] = [_move_between(mover.was, mover.keys[0])] if mover.was not in (None, mover.keys[0]) else []
    fixed = [Fixed((INPUT, name), value, True, label=f"with {name}") for name, value in mover.fixed.items()]
    return replace(part, changes=(*move, *part.changes, *fixed))


def _move_between(source: Pattern | str | None, to: Pattern | str) -> Move:
    assert source
    has_query = any(isinstance(each, Pattern) and each.query for each in (source, to))
    return Move((QUERY if has_query else TARGET,), source, to, label=f"the move from {source} to {to}")
