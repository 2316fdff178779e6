"""Patterns for a call's method, path and query, such as `GET /tasks?indexUids={index}`, and moves between them."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus

from shims.contracts.fields import Target

_ROUTE = re.compile(r"(?:([A-Za-z]+)\s+)?(/[^\s?#]*)(?:\?([^\s#]+))?")
_NAME = r"[^\W\d][\w.-]*?"
_PLACE = re.compile(rf"(\{{{_NAME}\}}|\*)")
_REST = re.compile(rf"\{{({_NAME})\.\.\.\}}")
_DOTS = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;?#]|$)")  # some servers decode a segment, and then split it at these too
_IN_A_SEGMENT = "!$&'()*+,;=:@"  # what RFC 3986 section 3.3 allows there, beside the unreserved characters

Query = Mapping[str, list[str]]  # decoded


class LostError(ValueError):
    """A value of the call has no place in the route that it moves to."""


class Place(NamedTuple):
    """`{name}`, or `*` if it has no name."""

    name: str


class Found(NamedTuple):
    """What a call has at a place. `texts` are decoded, and are several for a repeated parameter."""

    texts: list[str]
    encoded: str | None = None  # as it stood in the path
    is_rest: bool = False  # then `encoded` begins with a slash, or is empty


Segment = tuple[str | Place, ...]  # its texts are decoded


@dataclass(frozen=True)
class Pattern:
    method: str
    segments: tuple[Segment, ...]
    rest: str | None  # the name of `{name...}`
    ends_in_slash: bool
    query: tuple[tuple[str, str | Place], ...]
    text: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """Raises `ValueError`."""
        route = _ROUTE.fullmatch(text.strip())
        if route is None:
            raise ValueError(f"{text!r} is not a route; write one like GET /users/{{id}} or /files/{{path...}}")
        written = [segment for segment in route[2].split("/") if segment]
        rest = _REST.fullmatch(written[-1]) if written else None
        segments = tuple(map(_segment, written[:-1] if rest else written))
        query = tuple(map(_parameter, route[3].split("&"))) if route[3] else ()
        method = (route[1] or "").upper()
        pattern = cls(method, segments, rest and rest[1], route[2].endswith("/") and not rest, query, text.strip())
        names = [name for name in pattern.names if name]
        if len(set(names)) < len(names) or len(dict(query)) < len(query):
            raise ValueError(f"{text!r} has a name or a parameter twice")
        return pattern

    def __str__(self) -> str:
        return self.text

    @cached_property
    def names(self) -> list[str]:
        """Those of its places, in order. A `*` has the empty name."""
        in_path = [part.name for segment in self.segments for part in segment if isinstance(part, Place)]
        in_query = [value.name for _, value in self.query if isinstance(value, Place)]
        return [*in_path, *filter(None, [self.rest]), *in_query]

    @property
    def outline(self) -> tuple[str, str, frozenset[tuple[str, str | None]]]:
        """Equal for patterns that differ only in the names of their places."""
        query = frozenset((key, None if isinstance(value, Place) else value) for key, value in self.query)
        return self.method, self._regex.pattern, query

    def can_become(self, other: "Pattern") -> bool:
        """Whether a call that matches this has a value for each place of `other`."""
        return all(name and name in self.names for name in other.names)

    def match(self, target: Target, query: Query) -> dict[str, Found] | None:
        """What the call has at each place, if it matches."""
        path = self._regex.fullmatch(target.path) if self._takes(target.method) else None
        if path is None:
            return None
        found = {}
        for name, encoded in zip(self.names, path.groups(""), strict=False):
            is_rest = name == self.rest
            found[name] = Found([_decoded(encoded[1:] if is_rest else encoded)], encoded, is_rest)
        for key, wanted in self.query:
            if key not in query or (isinstance(wanted, str) and wanted not in query[key]):
                return None
            if isinstance(wanted, Place):
                found[wanted.name] = Found(query[key])
        return found

    def matches(self, target: Target, query: Query) -> bool:
        return self.match(target, query) is not None if self.query else self.has_path(target)

    def has_path(self, target: Target) -> bool:
        """Whether its method and its path match, whatever the query."""
        return self._takes(target.method) and self._regex.fullmatch(target.path) is not None

    def moved(self, to: "Pattern", target: Target, query: Query) -> tuple[Target, dict[str, str]] | None:
        """Where a call goes, and the parameters that it has there in place of this pattern's. None if it is no match.

        Raises `LostError`.
        """
        if (found := self.match(target, query)) is None:
            return None
        if repeated := [key for key, _ in self.query if len(query[key]) > 1]:
            raise LostError(f"the parameter {repeated[0]} is repeated, and {to} has one place for it")
        path = "".join(f"/{_filled(segment, found, to)}" for segment in to.segments)
        if to.rest:
            path += _as_rest(found[to.rest], to)
        elif to.ends_in_slash if to.ends_in_slash != self.ends_in_slash or self.rest else target.path.endswith("/"):
            path += "/"
        parameters = {key: found[value.name].texts[0] if isinstance(value, Place) else value for key, value in to.query}
        for key in parameters.keys() & query.keys() - dict(self.query).keys():
            if query[key] != [parameters[key]]:
                raise LostError(f"{to} sets the parameter {key}, which the call has too")
        if target.method == "HEAD" and self.method == "GET" and to.method != "GET":
            raise LostError(f"a HEAD cannot become {to}")
        return Target(target.method if to.method in ("", self.method) else to.method, path), parameters

    def _takes(self, method: str) -> bool:
        """Servers answer a HEAD wherever they answer a GET."""
        return self.method in ("", method) or (method == "HEAD" and self.method == "GET")

    def example(self, method: str) -> tuple[Target, dict[str, str]]:
        """A call that matches, with a text at each place that no other pattern would spell out."""
        segments = (
            "".join("%00" if isinstance(part, Place) else _encoded(part) for part in each) for each in self.segments
        )
        path = "".join(f"/{segment}" for segment in segments) + ("/%00" if self.rest else "")
        query = {key: "\0" if isinstance(value, Place) else value for key, value in self.query}
        return Target(self.method or method, path), query

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """For a path as it was encoded. Repeated and trailing slashes make no difference, as for most servers."""
        segments = "".join(f"/++{_segment_regex(segment)}" for segment in self.segments)
        return re.compile(segments + ("(/.*)?" if self.rest else "/*+"), re.DOTALL)


class RouteIndex:
    """Finds the few patterns that a path may match, so that a call costs no more under many routes than under one."""

    def __init__(self, entries: Iterable[tuple[Pattern, int]] = ()) -> None:
        self._by_text: dict[str, RouteIndex] = {}
        self._by_place: RouteIndex | None = None
        self._ending: list[tuple[int, Pattern]] = []
        self._open_ended: list[tuple[int, Pattern]] = []
        for pattern, place in entries:
            node = self
            for segment in pattern.segments:
                if len(segment) == 1 and isinstance(segment[0], str):
                    node = node._by_text.setdefault(segment[0], RouteIndex())
                else:
                    node._by_place = node = node._by_place or RouteIndex()  # assigned from left to right
            (node._open_ended if pattern.rest else node._ending).append((place, pattern))

    def matching(self, target: Target, query: Query) -> list[int]:
        """The places that the matching patterns were given with, in order."""
        nodes, candidates = [self], list(self._open_ended)
        for segment in filter(None, target.path.split("/")):
            text = _decoded(segment) if "%" in segment else segment
            nodes = [child for node in nodes for child in (node._by_text.get(text), node._by_place) if child]
            if not nodes:
                break
            for node in nodes:
                candidates += node._open_ended
        for node in nodes:
            candidates += node._ending
        return sorted({place for place, pattern in candidates if pattern.matches(target, query)}) if candidates else []


def has_dot_segment(path: str) -> bool:
    """Even one that a server finds only by decoding twice."""
    return ("." in path or "%" in path) and bool(_DOTS.search(_decoded(_decoded(path))))


def _segment(text: str) -> Segment:
    pieces = [piece for piece in _PLACE.split(text) if piece]
    parts = tuple(Place(piece.strip("{*}")) if _PLACE.fullmatch(piece) else _decoded(piece) for piece in pieces)
    if "...}" in text:
        raise ValueError(f"{text} is the rest of the path, so it must be a whole segment, and the last")
    if any(set("{}") & set(piece) for piece in pieces if not _PLACE.fullmatch(piece)):
        raise ValueError(f"{text} has a brace that is no part of a {{name}}; write a real one as %7B or %7D")
    if any(isinstance(one, Place) and isinstance(other, Place) for one, other in itertools.pairwise(parts)):
        raise ValueError(f"{text} has two places with nothing between them; the rest of a path is {{name...}}")
    if parts in ((".",), ("..",)):
        raise ValueError("no call has a dot segment")
    return parts


def _parameter(text: str) -> tuple[str, str | Place]:
    key, has_value, value = text.partition("=")
    is_place = _PLACE.fullmatch(value) and not value.endswith("...}")
    if not key or not has_value or set("{*}") & set(key) or (set("{}") & set(value) and not is_place):
        raise ValueError(f"{text!r} is not a parameter; write key={{name}} or key=text")
    return unquote_plus(key), Place(value.strip("{*}")) if is_place else unquote_plus(value)


def _segment_regex(segment: Segment) -> str:
    """A place ends at the first text that can follow it, and never gives that back, so matching takes linear time."""
    regex = ""
    for index, part in enumerate(segment):
        if not isinstance(part, Place):
            regex += _text_regex(part) if index == 0 else ""
            continue
        following = _text_regex(str(segment[index + 1])) if segment[index + 1 :] else ""
        is_last = index + 2 >= len(segment)
        regex += (
            f"(?>((?>%[0-9A-Fa-f]{{2}}|[^/])+?){following}{'(?![^/])' if is_last else ''})" if following else "([^/]++)"
        )
    return regex


def _text_regex(text: str) -> str:
    """Each character as itself, or percent-encoded."""

    def either(character: str) -> str:
        escapes = "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogateescape"))
        return f"(?i:{escapes})" if character in "/%" else f"(?:{re.escape(character)}|(?i:{escapes}))"

    return "".join(map(either, text))


def _filled(segment: Segment, found: Mapping[str, Found], to: Pattern) -> str:
    def text_of(part: str | Place) -> str:
        if isinstance(part, str):
            return _encoded(part)
        value = found[part.name]
        is_segment = value.encoded is not None and not value.is_rest
        if not is_segment and "" in value.texts[0].split("/"):  # some servers decode a path before they split it
            raise LostError(f"{{{part.name}}} would make an empty segment in {to}")
        return str(value.encoded) if is_segment else quote(value.texts[0], "", errors="surrogateescape")

    return _without_dots("".join(map(text_of, segment)), to)


def _as_rest(value: Found, to: Pattern) -> str:
    if value.encoded is not None:
        return value.encoded if value.is_rest else _without_dots(f"/{value.encoded}", to)
    text = value.texts[0]
    if text.startswith("/") or "//" in text:
        raise LostError(f"a value would make an empty segment in {to}")
    return _without_dots(f"/{quote(text, errors='surrogateescape')}", to) if text else ""


def _without_dots(encoded: str, to: Pattern) -> str:
    if has_dot_segment(encoded):
        raise LostError(f"a value would make a dot segment in {to}")
    return encoded


def _encoded(text: str) -> str:
    return quote(text, _IN_A_SEGMENT, errors="surrogateescape")


def _decoded(text: str) -> str:
    return unquote(text, errors="surrogateescape")
