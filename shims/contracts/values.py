"""The changes that replace a value where it stands."""

import functools
import operator
from collections.abc import Callable

from shims.contracts import casts, columns
from shims.contracts.changes import Cast, Change, Convert, Index, Listing, MapValues, Scale, Split
from shims.contracts.code import CodeError
from shims.contracts.fields import Fields, Node, Object, Opened, same
from shims.contracts.migration import Migration
from shims.faults import ToolReason
from shims.json import Raw, exact
from shims.json.editing import NULL, Value, closed, type_of, types_of
from shims.json.paths import Each, Path, show

_OF_JSON = frozenset({Raw, dict, list})
_TEXT = "#text"  # of an XML element that has attributes


def map_values(change: MapValues, fields: Fields, migration: Migration) -> bool:
    untyped = change.path[0] in fields.untyped

    def mapped(text: bytes) -> bytes:
        listed = as_listed(text, change.values, untyped)
        return text if listed is None else change.values[listed]

    return _replace_texts(change, fields, mapped)


def as_listed(text: bytes, listed: dict[bytes, bytes], untyped: bool) -> bytes | None:
    """A value as a `map` spells it, if it lists it."""
    if text in listed:
        return text
    if text.startswith(b'"'):
        text = exact.dumps(exact.loads(text)) if b"\\" in text else text
        if untyped and text not in listed:
            bare = exact.dumps(exact.text_in(text).strip())
            text = bare if bare in listed else bare[1:-1]
    elif text.startswith((b"[", b"{")) and not text[1:-1].strip():
        text = text[:1] + text[-1:]
    return text if text in listed else None


def cast(change: Cast, fields: Fields, migration: Migration) -> bool:
    problem = f"a value of {show(change.path)} cannot be cast from {change.source} to {change.target}"
    rounding = f"{show(change.path)} is more precise than {change.target}"
    caster = casts.caster(change.source, change.target, untyped=change.path[0] in fields.untyped)
    whole = columns.caster(change.source, change.target)
    return _replace_texts(change, fields, _reporting(caster, change, migration, problem, rounding), whole)


def scale(change: Scale, fields: Fields, migration: Migration) -> bool:
    problem = f"a value of {show(change.path)} is no number that can be scaled"
    rounding = f"{show(change.path)} has to be rounded, since it does not divide by {change.by}"
    scaler = casts.scaler(change.by, divides=change.divides, untyped=change.path[0] in fields.untyped)
    whole = functools.partial(columns.scaled, by=change.by, divides=change.divides)
    return _replace_texts(change, fields, _reporting(scaler, change, migration, problem, rounding), whole)


def convert(change: Convert, fields: Fields, migration: Migration) -> bool:
    def converted(values: list[Value]) -> list[Value]:
        try:
            others = _items(change.converter.converted(exact.dumps(values), goes_up=change.goes_up))
        except CodeError as error:
            migration.fail(ToolReason.SCHEMA_VIOLATION, f"{show(change.path)} cannot be converted: {error}")
            return values
        if change.path[0] in fields.untyped:  # an element that the code leaves alone keeps its markup
            others = [old if same(old, new) else new for old, new in zip(values, others, strict=True)]
        return values if others == values else others

    return _replace(change, fields, converted, keeps_places=True)


def listing(change: Listing, fields: Fields, migration: Migration) -> bool:
    untyped = change.path[0] in fields.untyped or change.path in fields.parameters

    def wrapped(values: list[Value]) -> list[Value]:
        pairs = zip(values, types_of(values), strict=True)
        return [[] if kind == "null" else value if untyped and kind == "array" else [value] for value, kind in pairs]

    def unwrapped(values: list[Value]) -> list[Value]:
        arrays = fields.arrays(values)
        if set(map(type, arrays)) == {list} and set(map(len, arrays)) == {1}:
            return list(map(operator.itemgetter(0), arrays))
        if [array for array in arrays if type(array) is list and len(array) > 1]:
            message = f"{show(change.path)} has several items, and the other version has a place for one"
            migration.lose(change, message, is_expected=False)
        items = [(array[0] if array else NULL) if type(array) is list else array for array in arrays]
        return items if list in set(map(type, arrays)) else values

    if migration.rules.is_merged and fields.objects(change.path if change.wraps else (*change.path, Each.ITEM)):
        _check_merge(change, "object" if change.wraps else "array", fields, migration)
    return _replace(change, fields, wrapped if change.wraps else unwrapped)


def index(change: Index, fields: Fields, migration: Migration) -> bool:
    by, path, untyped = change.by, change.path, change.path[0] in fields.untyped

    def lose(why: str) -> None:
        migration.lose(change, f"{show(path)} {why}", is_expected=False)

    key_in = functools.lru_cache(256)(_key_in)  # lists in a column tend to have the same keys

    def indexed(value: Value) -> Value:
        items = [value] if untyped and isinstance(value, dict) and by in value else value
        if type(items) is not list:
            return value
        members: Object = {}
        for item in items:
            text = item.pop(by, NULL) if isinstance(item, dict) else NULL
            key = key_in(bytes(text if type(text) is Raw else closed(text)))
            if key is None or key in members:
                lose(f"has an item with no {by}" if key is None else f"has two items with the same {by}")
            else:
                members[key] = item
        return members

    names: dict[str, Raw] = {}

    def listed(value: Value) -> Value:
        if not isinstance(value, dict):
            return value
        items = []
        for key, item in value.items():
            name = names.get(key) or names.setdefault(key, Raw(exact.dumps(key)))
            if not isinstance(item, dict) or (by in item and not same(item[by], name, untyped=True)):
                lose(f"has a member that cannot be given its key as {by}")
            elif by in item or type(item) is Opened:
                item.setdefault(by, name)
                items.append(item)
            else:
                items.append({by: name, **item})
        return items

    _check_merge(change, "array" if change.indexes else "object", fields, migration)
    fields.objects((*path, Each.ITEM if change.indexes else Each.MEMBER))
    return _replace_each(change, fields, indexed if change.indexes else listed)


def split(change: Split, fields: Fields, migration: Migration) -> bool:
    on, untyped = change.on, change.path[0] in fields.untyped

    def pieces(text: bytes) -> bytes:
        if untyped and text.startswith(b"{") and _with_text(Raw(text)):
            migration.lose(change, f"{show(change.path)} has attributes, which no piece can keep", is_expected=False)
        if not (text.startswith(b'"') or (untyped and text.startswith(b"["))):
            return text
        given = exact.loads(text)
        texts = [given] if isinstance(given, str) else given  # a repeated parameter, each with a list of its own
        if not all(isinstance(each, str) for each in texts):
            return text
        return exact.dumps([piece for each in texts if each for piece in each.split(on)])

    def joined(text: bytes) -> bytes:
        if not (text.startswith(b"[") or (untyped and text.startswith(b'"'))):
            return text
        given = exact.loads(text)
        items = [given] if isinstance(given, str) else given
        texts = [item if isinstance(item, str) else exact.dumps(item).decode() for item in items]
        whole = on.join(texts)
        if any(item is None or isinstance(item, dict | list) for item in items) or (items and whole.split(on) != texts):
            migration.lose(
                change, f"{show(change.path)} has an item that cannot be joined by {on!r}", is_expected=False
            )
        elif texts == [""] and not untyped:
            migration.lose(change, f"{show(change.path)} has one empty item, which text cannot show", is_expected=False)
        return exact.dumps(whole)

    whole = functools.partial(columns.split if change.splits else columns.joined, on=on)
    return _replace_texts(change, fields, pieces if change.splits else joined, whole)


def path_to_values(change: Change, fields: Fields) -> Path:
    """In a query, a form or XML, a field that is repeated has each of its single values changed."""
    may_be_repeated = change.path[0] in fields.untyped and len(change.path) > 1 and change.path[-1] is not Each.ITEM
    return (
        (*change.path, Each.ITEM) if may_be_repeated and isinstance(change, MapValues | Cast | Scale) else change.path
    )


def single_values(change: MapValues | Cast, fields: Fields) -> list[Value]:
    """Those that the change works on."""
    values = fields.values(path_to_values(change, fields))
    if change.path[0] not in fields.untyped:
        return values
    return [element[_TEXT] if (element := _with_text(value)) else value for value in values]


def _check_merge(change: Change, kind: str, fields: Fields, migration: Migration) -> None:
    """For a change between a list and an object, whose values of this `kind` it turns into the other."""
    if migration.rules.is_merged and Each.ITEM not in change.path and kind in types_of(fields.values(change.path)):
        message = f"{show(change.path)} would change its meaning: a merge patch replaces a list but merges an object"
        migration.lose(change, message, is_expected=False)


def _with_text(value: Value) -> Object | None:
    """Its members, if it is an XML element with attributes and text."""
    if type_of(value) != "object":
        return None
    members = (
        exact.members(bytes(value)) if type(value) is Raw else value.opened() if isinstance(value, Node) else value
    )
    return members if isinstance(members, dict) and _TEXT in members else None


def texts_of(values: list[Value]) -> list[bytes]:
    try:
        return b"\0".join(values).split(b"\0") if values else []  # no JSON text holds that byte
    except TypeError:  # some are open
        return [bytes(closed(value)) for value in values]


def _items(column: bytes) -> list[Value]:
    """It may be wider than any one array of a payload."""
    return exact.items_of_each(b"[%b]" % column)[0]


def _key_in(text: bytes) -> str | None:
    if text.startswith(b'"'):
        return exact.text_in(text)
    return text.decode() if type_of(Raw(text)) == "number" else None


def _reporting(
    compute: casts.Compute, change: Change, migration: Migration, problem: str, rounding: str
) -> Callable[[bytes], bytes]:
    def computed(text: bytes) -> bytes:
        try:
            return compute(text)
        except casts.RoundedError as rounded:
            migration.lose(change, rounding, is_expected=True)
            return rounded.text
        except (ValueError, OverflowError):
            migration.fail(ToolReason.SCHEMA_VIOLATION, problem)
            return text

    return computed


def _replace_texts(
    change: Change, fields: Fields, new_text: Callable[[bytes], bytes], whole: columns.Whole | None = None
) -> bool:
    """`new_text` is asked once for each distinct value, since a column often holds the same few again and again."""

    def replaced(values: list[Value]) -> list[Value]:
        if whole and values[1:2] and change.path[0] not in fields.untyped:
            column = exact.dumps(values)
            if (other_column := whole(column)) is not None:
                return values if other_column == column else _items(other_column)
        texts = texts_of(values)
        others = {text: Raw(other) for text in set(texts) if (other := new_text(text)) != text}
        return list(map(others.get, texts, values)) if others else values

    if change.path[0] in fields.untyped and not isinstance(change, Split):
        return _replace(change, fields, functools.partial(_beside_attributes, replaced), keeps_places=True)
    return _replace(change, fields, replaced, keeps_places=True)


def _beside_attributes(convert: Callable[[list[Value]], list[Value]], values: list[Value]) -> list[Value]:
    """The value of `<price currency="EUR">150</price>` is its text."""
    elements = list(map(_with_text, values))
    texts = [element[_TEXT] if element else value for element, value in zip(elements, values, strict=True)]
    if (others := convert(texts)) is texts:
        return values
    for element, other in zip(elements, others, strict=True):
        if element:
            element[_TEXT] = _in_place_of(element[_TEXT], other)
    return [element or other for element, other in zip(elements, others, strict=True)]


def _replace_each(change: Change, fields: Fields, new_value: Callable[[Value], Value]) -> bool:
    def replaced(values: list[Value]) -> list[Value]:
        others = list(map(new_value, values))
        return values if all(map(operator.is_, values, others)) else others

    return _replace(change, fields, replaced, keeps_places=True)


def _replace(
    change: Change, fields: Fields, convert: Callable[[list[Value]], list[Value]], *, keeps_places: bool = False
) -> bool:
    """With `keeps_places`, the new value of an XML element goes into that element."""
    is_changed = False

    def replaced(values: list[Value]) -> list[Value]:
        nonlocal is_changed
        others = convert(values) if values else values
        is_changed = others is not values
        if is_changed and keeps_places and not _OF_JSON.issuperset(map(type, values)):
            return list(map(_in_place_of, values, others))
        return others

    fields.replace(path_to_values(change, fields), replaced)
    return is_changed


def _in_place_of(old: Value, new: Value) -> Value:
    node = old.node if type(old) is Opened else old
    return node.holding(new) if isinstance(node, Node) and new is not old else new
