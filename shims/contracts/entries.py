"""The entries of a contract file: the keys of each kind of change, what they stand for, and the slips in a route."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from http import HTTPMethod
from typing import Any

import msgspec

from shims.contracts.casts import is_castable
from shims.contracts.changes import (
    Cast,
    Change,
    Convert,
    Index,
    Kind,
    Listing,
    MapValues,
    Presence,
    Rename,
    Scale,
    Split,
    Status,
    rename,
)
from shims.contracts.code import Converter
from shims.contracts.fields import ERROR, HEADER, INPUT, QUERY, REQUEST_ROOTS, STATUS
from shims.contracts.presence import case_of
from shims.contracts.routes import Pattern
from shims.json import Raw, exact, paths
from shims.json.paths import RESULT, Each, Path, show, up_to_last_each, within

Table = dict[str, Any]
Pairs = Table | list[tuple[Any, Any]]
LoadCode = Callable[[str], Converter]

ENVELOPE = "envelope"  # where the envelope's own fields are, in a contract of the envelope
TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"  # a header's name: RFC 9110 section 5.6.2

# They describe the connection or the body's bytes, which are the sidecar's to write.
_FRAMING_HEADERS = re.compile("host|connection|keep-alive|upgrade|te|trailer|expect|transfer-encoding|content-length")
# IANA's registry, which has WebDAV's, and those of caches, Vault, UPnP and Icecast.
_OTHER_METHODS = (
    "ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF "
    "MKWORKSPACE MOVE ORDERPATCH PROPFIND PROPPATCH QUERY REBIND REPORT SEARCH UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE "
    "UPDATEREDIRECTREF VERSION-CONTROL BAN PURGE LIST SCAN NOTIFY SUBSCRIBE UNSUBSCRIBE SOURCE"
)
_METHODS = frozenset({"", *HTTPMethod, *_OTHER_METHODS.split()})  # a route with none matches any
# A parameter as other routers write it: :id, <id>, [id], ${id} and ... But /things:batch and /:x:/ are real paths.
_FOREIGN_PLACE = re.compile(r":[A-Za-z_][\w.-]*[*+]?|.*<.+>.*|\[.+\]|\$\{.+\}|\.\.\.")


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key is an error, or a change would silently do nothing."""


class ChangeEntry(Entry, kw_only=True):
    keep: bool = False
    lossy: bool | None = None

    def change(self, load: LoadCode) -> Change:
        raise NotImplementedError


class RenameEntry(ChangeEntry):
    rename: str
    to: str

    def change(self, load: LoadCode) -> Change:
        return rename(path_of(self.rename), path_of(self.to))


class AddEntry(ChangeEntry):
    add: str
    default: Any = None
    same_as: str | None = None
    depends_on: str = ""
    cases: Table = {}

    def change(self, load: LoadCode) -> Change:
        if bool(self.depends_on) != bool(self.cases) or (self.cases and self.default is None):
            raise ValueError("depends_on, cases and default go together")
        if self.default is None and self.same_as is None:
            raise ValueError("add needs a `default`, or the field that it is the `same_as`")
        cases = {case_of(json_of(text)): json_of(value) for text, value in self.cases.items()}
        return replace(_presence(self.add, True, self.default, self.same_as), depends_on=self.depends_on, cases=cases)


class RemoveEntry(ChangeEntry):
    remove: str
    default: Any = None
    same_as: str | None = None

    def change(self, load: LoadCode) -> Change:
        return _presence(self.remove, False, self.default, self.same_as)


class MapEntry(ChangeEntry):
    map: str
    values: Pairs
    back: Pairs = {}

    def change(self, load: LoadCode) -> Change:
        pairs, chosen = _pairs(self.values), dict(_pairs(self.back))
        if not pairs or any(value[:1] in b"[{" and len(value) > 2 for pair in pairs for value in pair):
            raise ValueError("values needs at least one pair, of strings, numbers, booleans, null, [] or {}")
        values, targets = dict(pairs), [new for _, new in pairs]
        if len(values) < len(pairs):
            raise ValueError("a value is listed twice")
        if any(targets.count(new) > 1 and new not in chosen for new in targets):
            raise ValueError("several values become one, so the way back would be a guess; say which with back = {...}")
        if not all(values.get(old, old) == new if new in targets else old in values for new, old in chosen.items()):
            raise ValueError("back must lead a value to an old one that becomes it, or a further one to any listed")
        return MapValues(path_of(self.map), values, {new: old for old, new in pairs} | chosen)


class StatusEntry(ChangeEntry):
    status: int
    to: int

    def change(self, load: LoadCode) -> Change:
        if self.status == self.to or not all(200 <= each <= 599 for each in (self.status, self.to)):
            raise ValueError("status and to are two different HTTP statuses, from 200 to 599")
        old, new = b"%d" % self.status, b"%d" % self.to
        return Status((STATUS,), {old: new}, {new: old})


class ListEntry(ChangeEntry):
    list: str

    def change(self, load: LoadCode) -> Change:
        return Listing(path_of(self.list), wraps=True)


class CastEntry(ChangeEntry):
    cast: str
    source: Kind = msgspec.field(name="from")
    to: Kind

    def change(self, load: LoadCode) -> Change:
        if not is_castable(self.source, self.to):
            allowed = "between string and number or boolean, and between unix_seconds, unix_millis and rfc3339"
            raise ValueError(f"there is no cast from {self.source} to {self.to}; allowed: {allowed}")
        return Cast(path_of(self.cast), self.source, self.to)


class ScaleEntry(ChangeEntry):
    scale: str
    by: Any

    def change(self, load: LoadCode) -> Change:
        by = Decimal(bytes(json_of(self.by)).decode()) if type(self.by) in (int, Raw) else Decimal(0)
        if not by or abs(by.adjusted()) > 30:
            raise ValueError("by is a number other than 0, without quotes, as in by = 1000")
        return Scale(path_of(self.scale), by)


class IndexEntry(ChangeEntry):
    index: str
    by: str

    def change(self, load: LoadCode) -> Change:
        return Index(path_of(self.index), self.by)


class SplitEntry(ChangeEntry):
    split: str
    on: str

    def change(self, load: LoadCode) -> Change:
        if not self.on:
            raise ValueError('on is the text between two items, as in on = ","')
        return Split(path_of(self.split), self.on)


class ConvertEntry(ChangeEntry):
    convert: str
    code: str = msgspec.field(name="with")

    def change(self, load: LoadCode) -> Change:
        return Convert(path_of(self.convert), load(self.code))


KINDS: dict[str, type[ChangeEntry]] = {
    "rename": RenameEntry,
    "add": AddEntry,
    "remove": RemoveEntry,
    "map": MapEntry,
    "status": StatusEntry,
    "list": ListEntry,
    "cast": CastEntry,
    "scale": ScaleEntry,
    "index": IndexEntry,
    "split": SplitEntry,
    "convert": ConvertEntry,
}


def change_of(table: Table, load: LoadCode, *, is_of_envelopes: bool = False) -> Change:
    """Raises `ValueError` for an entry that no chain could hold."""
    kinds = [kind for key, kind in KINDS.items() if key in table]
    if len(kinds) != 1:
        raise ValueError(
            f"a change has exactly one of the keys {', '.join(KINDS)}; this has {', '.join(table) or 'none'}"
        )
    entry = msgspec.convert(table, kinds[0])
    change = replace(entry.change(load), keep=entry.keep, lossy=entry.lossy)
    if isinstance(change, Status):
        if is_of_envelopes or change.keep:
            raise ValueError("a status is no field of an envelope, and cannot be kept")
        return change
    for path in (*change.paths, *([change.same_as] if isinstance(change, Presence) and change.same_as else [])):
        check_path(path, is_of_envelopes=is_of_envelopes)
        if isinstance(change, Rename | Presence) and isinstance(path[-1], Each):
            raise ValueError(f"{show(path)} must end in a field's name")
    if change.keep and not isinstance(change, Presence) and change.path[0] not in REQUEST_ROOTS:
        raise ValueError("keep sends a request with two names side by side, so it is for input, query and header alone")
    if isinstance(change, Rename):
        _check_rename(change)
    elif isinstance(change, Presence):
        _check_presence(change)
    return change


def path_of(text: str) -> Path:
    """Header names ignore case."""
    path = paths.parse(text)
    return tuple(step.lower() if isinstance(step, str) else step for step in path) if path[0] == HEADER else path


def check_path(path: Path, *, is_of_envelopes: bool = False) -> None:
    roots = (RESULT, ENVELOPE if is_of_envelopes else ERROR, *REQUEST_ROOTS)
    if path[0] not in roots:
        raise ValueError(f"a path starts at {', '.join(roots[:-1])} or {roots[-1]}, as in result.{show(path)}")
    if path[0] == ENVELOPE and not (path[1:] and isinstance(path[1], str)):
        raise ValueError("name one field of the envelope, as in envelope.state")
    if path[0] == QUERY and (len(path) == 1 or path[1] is Each.ITEM or path[2:] not in ((), (Each.ITEM,))):
        raise ValueError('a query is flat: name one parameter, as in query.limit or query."page[size]"')
    if path[0] == HEADER and not (len(path) == 2 and isinstance(path[1], str) and re.fullmatch(TOKEN, path[1])):
        raise ValueError("name one header, as in header.X-Api-Key")
    if path[0] == HEADER and _FRAMING_HEADERS.fullmatch(str(path[1])):
        raise ValueError(f"{path[1]} belongs to the connection, and no contract can change it")


def slips_in(route: Pattern) -> Iterator[str]:
    """Why no real call would match a route, though it parses."""
    if route.method not in _METHODS:
        yield f"{route.method} is no known method; a route with no method matches any"
    path, _, query = route.text.split()[-1].partition("?")
    for text in (*path.split("/"), *(parameter.partition("=")[2] for parameter in query.split("&"))):
        if _FOREIGN_PLACE.fullmatch(text):
            yield f"{text} matches only itself; write a parameter as {{name}}, or percent-encode text that is meant so"


def summary(table: Table) -> str:
    kind = next((key for key in KINDS if isinstance(table.get(key), str | int)), None)
    return f"{kind} {table[kind]}" if kind else "no path"


def exact_float(text: str) -> Raw:
    """A TOML float as JSON, with its digits."""
    if text.lstrip("+-") in ("inf", "nan"):
        raise ValueError(f"JSON has no {text}")
    return Raw(text.replace("_", "").removeprefix("+"))


def json_of(value: Any) -> Raw:
    # TOML has no null, so an inline table stands in for it.
    return Raw(b"null" if value == {"null": True} else exact.dumps(value))


def _pairs(listed: Pairs) -> list[tuple[bytes, bytes]]:
    pairs = listed.items() if isinstance(listed, dict) else listed
    return [(bytes(json_of(one)), bytes(json_of(other))) for one, other in pairs]


def _presence(path: str, adds: bool, default: Any, same_as: str | None) -> Presence:
    if default is not None and same_as is not None:
        raise ValueError("give a default or same_as, and not both")
    return Presence(
        path_of(path), adds, None if default is None else json_of(default), path_of(same_as) if same_as else None
    )


def _side_of(path: Path) -> str:
    return INPUT if path[0] in REQUEST_ROOTS else ERROR if path[0] == ERROR else RESULT


def _check_rename(change: Rename) -> None:
    path, to = change.path, change.to
    if path == to:
        raise ValueError("both names are the same")
    if _side_of(path) != _side_of(to):
        raise ValueError(f"{show(path)} cannot become {show(to)}; give the whole path, as in result.user.name")
    is_nesting = change.wraps or change.unwraps
    through_arrays = [side for side in (change.source, change.target) if up_to_last_each(side)]
    is_array_and_object = Each.ITEM in (change.source[0], change.target[0])  # as from `rows[].id` to `rows.id`
    if len(through_arrays) == 2 or (through_arrays and is_nesting) or is_array_and_object:
        raise ValueError("a field cannot move between arrays, or into its own; give the whole path on both sides")
    if change.keep and is_nesting:
        raise ValueError("keep sends two names side by side, so one cannot be inside the other")


def _check_presence(change: Presence) -> None:
    path, source = change.path, change.same_as
    if len(path) == 1:
        raise ValueError(f"{path[0]} itself cannot be added or removed")
    if source is None:
        return
    if _side_of(source) != _side_of(path) and (_side_of(source) != INPUT or up_to_last_each(source)):
        raise ValueError("same_as names a field of the same side, or for an answer one value of the request")
    if within(source, path) or within(path, source) or not within(path, up_to_last_each(source)):
        raise ValueError("same_as names another field in the same item, or one outside every array")
