"""An answer that has both names of a renamed field, as a release writes it that serves old and new callers.

Under `rename secs to ms` and `scale ms`, each field of `{"secs": 1.5, "ms": 1500}` is right for its own readers. So
the rename leaves that object alone, and so do the same version's other changes to the field.

Likewise a request that already has the new name, as `{"ms": 1500}`, is not scaled again.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shims.contracts import engine
from shims.contracts.chain import Chain, steps_between
from shims.contracts.changes import Change, Rename
from shims.contracts.fields import Fields, Object
from shims.contracts.migration import Migration
from shims.json.paths import Path, within


class Names(NamedTuple):
    """Of one rename, from its `base`: the name under which a change finds the field, and the other."""

    base: Path
    own: Path
    other: Path


Paired = list[tuple[Change, Names | None]]


@functools.lru_cache(1024)
def between(chain: Chain, start: int, end: int) -> Paired:
    """The changes from one version to another, each with the names of its field if its version also renames that."""
    steps = (chain.step(*step) for step in steps_between(start, end))
    return [pair for step in steps for pair in zip(step, _names_in(step), strict=True)]


def apply(change: Change, names: Names, fields: Fields, migration: Migration) -> None:
    """To an answer."""
    pairs = zip(fields.objects(names.base), fields.lookup(names.base, names.other), strict=True)
    _apply_except(change, names.own, [anchor for anchor, twin in pairs if twin is not None], fields, migration)


def apply_to_a_request(changes: Paired, fields: Fields, migration: Migration) -> Iterator[tuple[Change, bool]]:
    """Each change of one step in turn, and whether it did anything."""
    ahead: dict[Names | None, list[Object]] = {}  # the objects that had the new name before its rename
    followed = {names for _, names in changes if names}
    for change, names in changes:
        if isinstance(change, Rename) and (after := Names(change.base, change.target, change.source)) in followed:
            old, new = (fields.lookup(change.base, name) for name in (change.source, change.target))
            found = zip(fields.objects(change.base), old, new, strict=True)
            ahead[after] = [anchor for anchor, old, new in found if old is None and new is not None]
        if names and ahead.get(names):
            yield change, _apply_except(change, names.own, ahead[names], fields, migration)
        else:
            yield change, engine.apply(change, fields, migration)


def _apply_except(change: Change, own: Path, anchors: list[Object], fields: Fields, migration: Migration) -> bool:
    """While the change is made, the field `own` is taken out of `anchors`."""
    holders = fields.objects(own[:-1], anchors)
    saved = [(holder, dict(holder)) for holder in holders if own[-1] in holder]
    for holder, _ in saved:
        del holder[str(own[-1])]
    if saved:
        fields.edited(())
    is_changed = engine.apply(change, fields, migration)
    for holder, members in saved:
        holder.clear()
        holder.update(members)
    if saved:
        fields.edited(())
    return is_changed


def _names_in(step: Sequence[Change]) -> list[Names | None]:
    found: list[Names | None] = [None] * len(step)
    for place, each in enumerate(step):
        if isinstance(each, Rename) and not (each.wraps or each.unwraps or each.gathers or each.spreads):
            before, after = Names(each.base, each.source, each.target), Names(each.base, each.target, each.source)
            for places, names in ((range(place - 1, -1, -1), before), (range(place + 1, len(step)), after)):
                for other in _of_the_field(step, places, names):
                    found[other] = names
    return found


def _of_the_field(step: Sequence[Change], places: range, names: Names) -> Iterator[int]:
    """`places` lead away from the rename. Once a change has used the other name, that is another field's."""
    own, other = names.base + names.own, names.base + names.other
    for place in places:
        if any(within(path, other) or within(other, path) for path in step[place].paths):
            return
        if all(within(path, own) for path in step[place].paths):
            yield place
