"""The shapes of one tool: which route an answer belongs to, and each route's shape before and after its drift."""

import re
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from cachetools import LRUCache

from shims.json.paths import Path, show
from shims.shapes.learning.data_keys import looks_like_data
from shims.shapes.learning.formats import Formats
from shims.shapes.learning.places import LEARNED_FROM, WINDOW, Place, Quota, Visit
from shims.shapes.learning.report import Drift, FieldReport, RouteReport
from shims.shapes.learning.statuses import Statuses

MAX_ROUTES = 256
MAX_SEGMENTS = 16
MAX_PLACES = 8000  # of all routes; the shapes after a drift may have half as many again
NEW_SEGMENTS_FOR_AN_ID = 16  # at one place of a path, with answers that are alike
SHOWN_FROM = 10  # answers; a rarer route may have an id in it

ANY = "*"

_Key = tuple[str, ...]  # the method, then the segments
_Form = tuple[bool, bool]  # whether an answer is untyped, and whether it comes line by line


@dataclass(eq=False, slots=True)
class _Route:
    before: Place = field(default_factory=Place)
    after: Place | None = None
    basis: set[Place] = field(default_factory=set)  # where all the answers in `after` deviate
    calm: int = WINDOW  # answers since one deviated
    outer_paths: frozenset[Path] = frozenset()  # of its first answer, to compare routes by

    def is_like(self, other: "_Route") -> bool:
        own, its = self.outer_paths, other.outer_paths
        return 2 * len(own & its) >= len(own | its)


class Shapes:
    """With `has_paths` a route is a method and a path, and otherwise just a name."""

    def __init__(self, *, has_paths: bool = True) -> None:
        self._has_paths = has_paths
        self._routes: dict[tuple[_Key, _Form], _Route] = {}  # XML, JSON and JSON Lines each have their own shape
        self._ids: dict[_Key, set[str]] = {}  # the starts of paths that an id follows, and the names that also do
        self._before, self._after = Quota(MAX_PLACES), Quota(MAX_PLACES // 2)
        # Routes that are called once or twice may be countless, and must not push out those that have been learned.
        self._new_statuses: LRUCache[_Key, Statuses] = LRUCache(MAX_ROUTES)
        self._learned_statuses = OrderedDict[_Key, Statuses]()  # the one that was called longest ago is first
        self._formats: LRUCache[tuple[_Key, Hashable], Formats] = LRUCache(MAX_ROUTES)
        self.drift: list[Drift] = []
        self.calm = 0  # answers since one deviated, or was among its route's first

    def learn(
        self, method: str, segments: Sequence[str], values: Sequence[Any], is_untyped: bool, is_by_line: bool = False
    ) -> list[Drift]:
        """Takes in one answer, and returns the drift that it is the first to confirm. JSON Lines has several values."""
        if len(segments) > MAX_SEGMENTS:
            return []
        key = self._key(method, segments)
        form = is_untyped, is_by_line
        route = self._routes.get((key, form)) or self._added(key, form)
        visit = Visit(self._before, is_untyped)
        route.before.visit(values, visit)
        if route.before.seen == 1:
            route.outer_paths = frozenset(place.path for place in route.before.tree() if 1 < len(place.path) <= 4)
            self._look_for_ids(key, route)
        route.calm = 0 if visit.deviations else route.calm + 1
        self.calm = 0 if visit.deviations or route.before.seen <= LEARNED_FROM else self.calm + 1
        if route.calm >= WINDOW:  # otherwise they may be the new version's
            for place in visit.newcomers:
                place.is_newcomer = False
        if not visit.deviations:
            return []
        self._learn_after(route, visit.deviations, values, is_untyped)
        return self._noted([Drift(self._name(key), show(place.path), kind) for place, kind in visit.confirmed.items()])

    def learn_status(self, method: str, segments: Sequence[str], status: int) -> list[Drift]:
        """Takes in one call, whatever became of it, and returns the drift that it is the first to confirm."""
        if len(segments) > MAX_SEGMENTS:
            return []
        key = self._key(method, segments)
        if statuses := self._learned_statuses.get(key):
            self._learned_statuses.move_to_end(key)
        elif (statuses := self._new_statuses.get(key)) is None:
            statuses = self._new_statuses[key] = Statuses(has_an_id=ANY in key)
        is_drift = statuses.confirms_drift(status)
        if statuses.calls == LEARNED_FROM:
            self._learned_statuses[key] = self._new_statuses.pop(key)
            if len(self._learned_statuses) > MAX_ROUTES:
                self._learned_statuses.popitem(last=False)
        return self._noted([Drift(self._name(key), "", "status")]) if is_drift else []

    def learn_format(self, method: str, segments: Sequence[str], asked: Hashable, name: str) -> list[Drift]:
        """Takes in the format of a successful answer. `asked` is all in its request that may have chosen that."""
        if len(segments) > MAX_SEGMENTS:
            return []
        key = self._key(method, segments)
        if (formats := self._formats.get((key, asked))) is None:
            formats = self._formats[key, asked] = Formats(name)
        return self._noted([Drift(self._name(key), "", "retyped")]) if formats.confirms_drift(name) else []

    def report(self) -> list[RouteReport]:
        reports = []
        for (key, _), route in self._routes.items():
            if route.before.seen >= SHOWN_FROM:
                has_drifted = any(place.has_drifted for place in route.basis)
                after = self._described(route.after, True) if route.after and has_drifted else None
                reports.append(RouteReport(self._name(key), self._described(route.before, False), after))
        return reports

    def _described(self, shape: Place, with_newcomers: bool) -> dict[str, FieldReport]:
        return {show(path): each for path, each in shape.described(shape.path, with_newcomers=with_newcomers)}

    def _name(self, key: _Key) -> str:
        return f"{key[0]} /{'/'.join(map(_escaped, key[1:]))}".strip() if self._has_paths else key[-1]

    def _key(self, method: str, segments: Sequence[str]) -> _Key:
        key: _Key = (method[:16],)
        for segment in segments:
            is_an_id = looks_like_data(segment) or (key in self._ids and segment not in self._ids[key])
            key += (ANY if is_an_id and self._has_paths else segment[:128],)
        return key

    def _added(self, key: _Key, form: _Form) -> _Route:
        if len(self._routes) >= MAX_ROUTES or self._before.left <= 0:
            rarest = min(self._routes, key=lambda known: self._routes[known].before.seen)
            if len(self._routes) >= MAX_ROUTES or self._routes[rarest].before.seen < SHOWN_FROM:
                self._forget(rarest)
        route = self._routes[key, form] = _Route()
        return route

    def _forget(self, known: tuple[_Key, _Form]) -> None:
        route = self._routes.pop(known)
        _release(route.before, self._before)
        _release(route.after, self._after)

    def _look_for_ids(self, key: _Key, route: _Route) -> None:
        """Many rare routes that differ in one segment and answer alike are one, as /users/ann and /users/bo are."""
        if not self._has_paths or len(self._ids) >= MAX_ROUTES:
            return
        rare = {known[0]: each for known, each in self._routes.items() if each.before.seen < LEARNED_FROM}
        alike = [other for other, each in rare.items() if len(other) == len(key) and each.is_like(route)]
        for at in range(1, len(key)):
            if len({other[at] for other in alike if other[:at] == key[:at]}) < NEW_SEGMENTS_FOR_AN_ID:
                continue
            below = [
                known for known in self._routes if known[0][:at] == key[:at] and known[0][at:][:1] not in ((), (ANY,))
            ]
            names = {other[at] for other, _ in below if other not in rare}
            self._ids[key[:at]] = names
            for known in below:
                if known[0][at] not in names:
                    self._forget(known)
            return

    def _noted(self, found: list[Drift]) -> list[Drift]:
        self.drift += found[: max(0, MAX_PLACES - len(self.drift))]
        return found

    def _learn_after(self, route: _Route, deviations: set[Place], values: Sequence[Any], is_untyped: bool) -> None:
        """It begins with the first deviation, in case that becomes drift, and begins again if another does."""
        drifted, known = ({place for place in places if place.has_drifted} for places in (deviations, route.basis))
        if route.after is None or not drifted <= route.basis or not (known or route.basis & deviations):
            _release(route.after, self._after)
            route.after, route.basis = Place(twin=route.before), deviations
        if known <= deviations or route.basis is deviations:
            route.basis = route.basis & deviations
            route.after.visit(values, Visit(self._after, is_untyped))


def _release(shape: Place | None, quota: Quota) -> None:
    quota.left += sum(1 for _ in shape.tree()) - 1 if shape else 0


def _escaped(segment: str) -> str:
    """As a contract's `match` reads it."""
    return re.sub("^:", "%3A", quote(segment, safe="*:@!$&'()+,;="))  # or it would look like a parameter, `:id`
