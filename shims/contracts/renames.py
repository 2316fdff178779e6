"""Moves a field: within one object's tree, into each item of an array, and out of them."""

from itertools import compress, repeat
from operator import contains, is_, itemgetter

from shims.contracts.changes import Enclosing, Rename
from shims.contracts.fields import INPUT, METHODS_WITHOUT_A_BODY, REQUEST_ROOTS, Fields, Object, Target, duplicate, same
from shims.contracts.migration import Migration
from shims.faults import ToolReason
from shims.json.editing import NULL, Value, type_of
from shims.json.paths import RESULT, Path, show, up_to_last_each

_STAY_WHEN_EMPTY = (*REQUEST_ROOTS, RESULT)


def rename(change: Rename, fields: Fields, migration: Migration) -> bool:
    is_prepared = migration.rules.is_request and _prepare_body(change, fields, migration)
    base, source, target = change.base, change.source, change.target
    anchors = fields.objects(base)
    found = fields.lookup(base, source)
    if not found or (found[0] is None and found.count(None) == len(found)):
        return is_prepared
    if migration.rules.is_patch and change.path[0] == INPUT != change.to[0] and NULL in found:
        migration.lose(change, f"the PATCH clears {show(change.path)}, which only a body can say", is_expected=False)
    # Looking at the new place also opens the objects that the values go into.
    taken = [] if change.wraps or change.unwraps else fields.lookup(base, target)
    is_taken = taken.count(None) < len(taken)
    if is_taken and (migration.rules.spares_both_names or change.keep):
        found = [value if other is None else None for value, other in zip(found, taken, strict=True)]
    if any(map(is_, found, repeat(None))):
        anchors = [anchor for anchor, value in zip(anchors, found, strict=True) if value is not None]
        found = [value for value in found if value is not None]
    if change.is_flat and not is_taken:
        _rename_key(anchors, str(source[0]), str(target[0]))
    elif change.gathers:
        _Mover(change, fields, migration).gather(anchors, found)
    elif change.spreads:
        _Mover(change, fields, migration).spread(anchors, found)
    else:
        _Mover(change, fields, migration).move(anchors, found)
    return bool(anchors) or is_prepared


def _prepare_body(change: Rename, fields: Fields, migration: Migration) -> bool:
    """For a move to a field of a request's body. Says whether it changed anything."""
    if change.to[0] != INPUT or len(change.to) == 1:
        return False
    if change.path[0] == INPUT:
        return migration.rules.is_patch and _clear_with_its_parent(change, fields, migration)
    # The value comes from the query or a header. An array there is a repeated parameter, which `list` leaves as it is.
    fields.parameters += (change.to,)
    if INPUT in fields.roots or (isinstance(fields.target, Target) and fields.target.method in METHODS_WITHOUT_A_BODY):
        return False
    fields.root(INPUT)  # that version takes a body, even from a call that leaves the parameter out
    return True


def _clear_with_its_parent(change: Rename, fields: Fields, migration: Migration) -> bool:
    """In a PATCH, `{"user": null}` also clears `user.name`, wherever the other version has that: RFC 7386."""
    if change.unwraps or change.gathers or change.spreads:
        return False
    base, cleared = change.base, []
    for end in range(1, len(change.source)):
        found = zip(fields.objects(base), fields.lookup(base, change.source[:end]), strict=True)
        cleared += [anchor for anchor, parent in found if parent is not None and type_of(parent) == "null"]
    fields.lookup(base, change.target)  # this opens the objects that the null goes into
    for anchor in cleared:
        _Mover(change, fields, migration).put(anchor, change.target, NULL)
    if cleared:
        fields.edited(base)
    return bool(cleared)


def enclose(change: Enclosing, fields: Fields, migration: Migration) -> bool:
    if change.wraps:
        return bool(fields.replace(change.path, lambda values: _wrapped(values, change.keys)))
    found = iter(fields.lookup(change.path, change.keys))
    is_changed = False

    def unwrapped(value: Value) -> Value:
        nonlocal is_changed
        if not isinstance(value, dict) or (inner := next(found)) is None:
            return value
        is_changed = True
        if not _take(value, change.keys):
            message = f"what stands beside {show(change.path + change.keys)} has no place"
            migration.lose(change, message, is_expected=True)
        return inner

    fields.replace(change.path, lambda values: list(map(unwrapped, values)))
    return is_changed


class _Mover:
    """Each method takes the objects at the change's base, and the value that moves in each."""

    def __init__(self, change: Rename, fields: Fields, migration: Migration) -> None:
        self._change, self._fields, self._migration = change, fields, migration
        self._untyped = change.path[0] in fields.untyped or change.to[0] in fields.untyped

    def move(self, anchors: list[Object], values: list[Value]) -> None:
        source, target = self._change.source, self._change.target
        old, new = str(source[0]), str(target[0])
        stays = len(source) > 1 and old != new and not self._change.base and old in _STAY_WHEN_EMPTY
        # Most values simply take the old field's place: it holds nothing else, and the new one is not there yet.
        if stays or any(map(contains, anchors, repeat(new))) or not _hold_nothing_else(anchors, source):
            are_left = list(map(self._leaves_its_place, anchors, values, repeat(stays)))
            anchors, values = list(compress(anchors, are_left)), list(compress(values, are_left))
        for anchor, value in zip(anchors, _wrapped(values, target[1:]), strict=True):
            anchor[old] = value
        if new != old:
            _rename_key(anchors, old, new)

    def _leaves_its_place(self, anchor: Object, value: Value, stays: bool) -> bool:
        """Takes the value out. Unless the new field can have the old one's place, it also puts the value in."""
        source, target = self._change.source, self._change.target
        old, new = str(source[0]), str(target[0])
        is_gone = (not source[1:] or _take(anchor[old], source[1:])) and not stays
        if is_gone and (new == old or new not in anchor):
            return True
        if is_gone:
            del anchor[old]
        self.put(anchor, target, value)
        return False

    def gather(self, anchors: list[Object], values: list[Value]) -> None:
        change, items = self._change, up_to_last_each(self._change.source)
        keys = change.source[len(items) :]
        for anchor, value in zip(anchors, values, strict=True):
            others = self._fields.values(change.source, [anchor], untyped=self._untyped)
            objects = self._fields.objects(items, [anchor], untyped=self._untyped)
            # In a request, an item without the field asks for the server's default, and not for its neighbours' value.
            some_lack_it = self._migration.rules.is_request and len(others) < len(objects)
            are_alike = others.count(value) == len(others) or all(
                same(value, each, untyped=self._untyped) for each in others
            )
            if some_lack_it or not are_alike:
                self._migration.fail(ToolReason.CONFLICTING_FIELDS, f"{show(change.path)} differs between the items")
                continue
            for item in objects:
                _take(item, keys)
            self.put(anchor, change.target, value)

    def spread(self, anchors: list[Object], values: list[Value]) -> None:
        change, items = self._change, up_to_last_each(self._change.target)
        keys = change.target[len(items) :]
        for anchor, value in zip(anchors, values, strict=True):
            if not change.base and change.source[0] in _STAY_WHEN_EMPTY and change.source[1:]:
                _take(anchor[str(change.source[0])], change.source[1:])
            else:
                _take(anchor, change.source)
            objects = self._fields.objects(items, [anchor], untyped=self._untyped)
            if not objects:
                self._migration.lose(change, f"{show(change.path)} has no item to go into", is_expected=True)
            for item in objects:
                self.put(item, keys, duplicate(value))

    def put(self, holder: Object, keys: Path, value: Value) -> None:
        """The objects on the way are open by now, where they exist."""
        change = self._change
        for key in map(str, keys[:-1]):
            inner = holder.get(key, NULL)
            if not isinstance(inner, dict):
                if not same(inner, NULL):
                    message = f"{show(change.path)} cannot move to {show(change.to)}: {key} is not an object"
                    return self._migration.fail(ToolReason.CONFLICTING_FIELDS, message)
                if key in holder and self._migration.rules.is_patch:  # that null clears all that the object holds
                    message = f"{show(change.path)} cannot move into {key}, which the same PATCH clears"
                    return None if same(value, NULL) else self._migration.lose(change, message, is_expected=False)
                inner = holder[key] = {}
            holder = inner
        last = str(keys[-1])
        if last in holder:
            self._note_replacing(holder[last], value)
        holder[last] = value
        return None

    def _note_replacing(self, replaced: Value, value: Value) -> None:
        change, migration = self._change, self._migration
        if change.unwraps:
            if any((*change.to, key) not in migration.rules.spent for key in replaced):
                migration.lose(change, f"what stands beside {show(change.path)} has no place", is_expected=True)
        elif not same(replaced, value, untyped=self._untyped) and not same(replaced, NULL):
            migration.lose(change, f"{show(change.to)} would be replaced by {show(change.path)}", is_expected=False)


def _hold_nothing_else(objects: list[Object], keys: Path) -> bool:
    """Whether each object on the way to a value that all of `objects` have has just one member."""
    for key in keys[:-1]:
        objects = list(map(itemgetter(key), objects))
        if sum(map(len, objects)) > len(objects):
            return False
    return True


def _rename_key(objects: list[Object], old: str, new: str) -> None:
    """The key keeps its place, since those after it are put back behind it. Rows tend to have the same keys."""
    keys: list[str] = []
    after: list[str] = []
    for each in objects:
        if [*each] != keys:
            keys = [*each]
            after = keys[keys.index(old) + 1 :]
        each[new] = each.pop(old)
        for key in after:
            each[key] = each.pop(key)


def _wrapped(values: list[Value], keys: Path) -> list[Value]:
    for key in reversed(keys):
        values = [{key: value} for value in values]
    return values


def _take(holder: Object, keys: Path) -> bool:
    """Removes what `keys` lead to, and each object on the way that this empties. Says whether it emptied `holder`."""
    key = str(keys[0])
    if key in holder and (len(keys) == 1 or (isinstance(holder[key], dict) and _take(holder[key], keys[1:]))):
        del holder[key]
        return not holder
    return False
