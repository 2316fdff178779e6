"""Adds and removes a field."""

from collections.abc import Iterable
from itertools import repeat

from shims.contracts.changes import Fixed, Presence
from shims.contracts.fields import INPUT, Fields, Object, duplicate, same
from shims.contracts.migration import Migration
from shims.json import Raw, exact
from shims.json.editing import NULL, Value, closed
from shims.json.paths import show, up_to_last_each


def add_or_remove(change: Presence, fields: Fields, migration: Migration) -> bool:
    return (_add if change.adds else _remove)(change, fields, migration)


def fix(change: Fixed, fields: Fields, migration: Migration) -> bool:
    key, is_changed = str(change.path[-1]), False
    if change.sets and change.value is None:
        return False
    if change.sets and len(change.base) == 1:
        fields.root(str(change.base[0]))
    for holder in fields.objects(change.base):
        had = holder.get(key) if change.sets else holder.pop(key, None)
        is_other = had is not None and (change.value is None or not same(had, change.value))
        if is_other and not change.overwrites:
            migration.lose(change, f"{show(change.path)} has no place in the other version", is_expected=False)
        if change.sets:
            holder[key] = change.value
        is_changed |= change.sets or had is not None
    return is_changed


def case_of(value: Raw) -> bytes:
    """What texts have in common that differ in letter case, escapes, or the spaces around them."""
    text = bytes(value)
    return exact.dumps(exact.loads(text).strip()).lower() if text.startswith(b'"') else text


def _add(change: Presence, fields: Fields, migration: Migration) -> bool:
    rules, key, is_changed = migration.rules, str(change.path[-1]), False
    is_in_a_patch = rules.is_patch and change.path[0] == INPUT
    if not rules.adds_defaults or (is_in_a_patch and not (change.path[2:] and change.path[1] in rules.whole)):
        return False
    if change.default is not None and not change.cases:  # one default for all
        lacking = [holder for holder in fields.objects(change.base) if key not in holder]
        for holder in lacking:
            holder[key] = change.default
        return bool(lacking)
    for holder, default in _with_defaults(change, fields, migration):
        if key not in holder and default is not None:
            holder[key], is_changed = default if type(default) is Raw else duplicate(default), True
    return is_changed


def _remove(change: Presence, fields: Fields, migration: Migration) -> bool:
    if change.keep:
        return False
    key, untyped = str(change.path[-1]), change.path[0] in fields.untyped
    is_changed, is_settled = False, change.path in migration.rules.spent
    if change.default is not None and not change.cases:
        holders = fields.objects(change.base)
        if list(map(dict.get, holders, repeat(key))).count(change.default) == len(holders):  # nothing is lost
            for holder in holders:
                del holder[key]
            return bool(holders)
    for holder, default in _with_defaults(change, fields, migration):
        if (value := holder.pop(key, None)) is None:
            continue
        is_changed = True
        if not is_settled and value != default and (default is None or not same(value, default, untyped=untyped)):
            migration.lose(change, f"{show(change.path)} has no place in the other version", is_expected=True)
            is_settled = True
    return is_changed


def _with_defaults(change: Presence, fields: Fields, migration: Migration) -> Iterable[tuple[Object, Value | None]]:
    """Each object that has or gets the field, with the field's default there."""
    holders, source = fields.objects(change.base), change.same_as
    if change.cases:
        beside = (closed(holder.get(change.depends_on, NULL)) for holder in holders)
        return zip(holders, (change.cases.get(case_of(each), change.default) for each in beside), strict=True)
    if source is None:
        return zip(holders, repeat(change.default))
    if source[0] not in fields.roots:
        return zip(holders, repeat(migration.rules.asked.get(source)))
    # The field is filled from the same item.
    items = change.base if source[:-1] == change.base else up_to_last_each(source)
    found, below = fields.lookup(items, source[len(items) :]), change.base[len(items) :]
    if not below:
        return zip(holders, found, strict=True)
    untyped = change.path[0] in fields.untyped
    pairs = zip(fields.objects(items), found, strict=True)
    return [(holder, value) for item, value in pairs for holder in fields.objects(below, [item], untyped=untyped)]
