"""A query, a form or some headers as a JSON object that a contract can change, and back."""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, quote_plus, unquote_plus

from shims.contracts.changes import Change
from shims.contracts.fields import QUERY
from shims.faults import ToolReason, ToolResponseError
from shims.http import brackets
from shims.json import Raw, exact
from shims.json.editing import Value, closed, type_of

FORM = "application/x-www-form-urlencoded"


class _Field(brackets.Named):
    def __init__(self, name: str, value: Raw) -> None:
        self._name, self._value = name, value

    @property
    def name(self) -> str:
        return self._name

    def closed(self) -> Raw:
        return self._value

    def holding(self, value: Value) -> Value:
        is_single = type(value) is Raw and type_of(value) not in ("object", "array")
        return _Field(self._name, value) if is_single else value


class Form:
    def __init__(self, text: str, changes: Sequence[Change] = (), root: str = QUERY) -> None:
        """The `changes` say which names with brackets are taken apart. Raises `ToolResponseError`."""
        self._spellings: dict[tuple[str, str], str] = {}  # so that a pair that does not change keeps its bytes
        pairs = []
        for pair in filter(None, text.split("&")):
            name, _, value = (unquote_plus(part, errors="surrogateescape") for part in pair.partition("="))
            self._spellings[name, value] = pair
            pairs.append((name, value))
        self.names = [name for name, _ in pairs]
        self.value: Value = object_of(pairs)
        self._is_nested = False
        if changes and any("[" in name or "." in name for name in self.names):
            nesting = brackets.Nesting(changes, root)
            self._is_nested = any(map(nesting.is_nested, self.names))
            if self._is_nested:
                self.value = nesting.tree_of((name, _Field(name, Raw(exact.dumps(each)))) for name, each in pairs)

    def written(self, value: Value) -> str:
        """Raises `ToolResponseError`."""
        if any(text == "" for _, text in self._spellings):  # `ids=` is how this caller writes a list with no items
            members = members_of(value).items()
            value = {
                name: "" if _is_empty_list(each) and (name, "") in self._spellings else each for name, each in members
            }
        if self._is_nested:
            pairs = [pair for name, each in flattened(value) for pair in pairs_in({name: each})]
        else:
            pairs = list(pairs_in(value))
        if self._is_nested or len(set(self.names)) < len(self.names):
            pairs = self._in_their_order(pairs)
        try:
            return "&".join(self._spellings.get(pair) or _encoded(*pair) for pair in pairs)
        except UnicodeEncodeError:
            raise ToolResponseError(ToolReason.VALUE_LOST, "a text has a character that a URL cannot hold") from None

    def _in_their_order(self, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Repeated names may alternate, as in `field=a&op=eq&field=b&op=lt`, and the order then has a meaning."""
        places: dict[str, list[int]] = {}
        for place, name in reversed(list(enumerate(self.names))):
            places.setdefault(name, []).append(place)
        ranked, last = [], -1
        for pair in pairs:
            last = places[pair[0]].pop() if places.get(pair[0]) else last
            ranked.append((last, pair))
        return [pair for _, pair in sorted(ranked, key=lambda each: each[0])]


def object_of(pairs: Iterable[tuple[str, str]]) -> Raw:
    """An object of strings, with an array for a repeated name."""
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return Raw(exact.dumps({name: group if group[1:] else group[0] for name, group in groups.items()}))


def members_of(value: Value) -> dict[str, Value]:
    """Raises `ToolResponseError`."""
    members = exact.members(bytes(value)) if type(value) is Raw and bytes(value).startswith(b"{") else value
    if not isinstance(members, dict):
        raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, "a form is an object")
    return members


def flattened(value: Value) -> list[tuple[str, Value]]:
    """Each single value, under a name with brackets. Raises `ToolResponseError`."""
    return [pair for name, member in members_of(value).items() for pair in brackets.flattened(name, member)]


def pairs_in(value: Value) -> Iterator[tuple[str, str]]:
    """The reverse of `object_of`. A null is left out. Raises `ToolResponseError`."""
    members = exact.loads(bytes(closed(value)))
    if not isinstance(members, dict):
        raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, "a form is an object")
    for name, member in members.items():
        if member == []:  # leaving it out could turn "none of them" into "all"
            raise ToolResponseError(ToolReason.VALUE_LOST, "a query, a form or a header cannot hold an empty list")
        for item in member if isinstance(member, list) else [member]:
            if isinstance(item, dict | list):
                raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, "a query, a form or a header cannot nest values")
            if item is not None:
                yield name, item if isinstance(item, str) else exact.dumps(item).decode()


def _is_empty_list(value: Value) -> bool:
    return value in ([], Raw(b"[]"))


def _encoded(name: str, value: str) -> str:
    """A space is %20, which every server reads, where some take + for itself."""
    return f"{quote_plus(name, '[]', errors='surrogateescape')}={quote(value, ',', errors='surrogateescape')}"
