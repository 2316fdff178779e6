"""An answer that has both names of a renamed field, as a release writes it that serves old and new callers.

Under `rename secs to ms` and `scale ms`, each field of `{"secs": 1.5, "ms": 1500}` is right for its own readers. So
the rename leaves that object alone, and so do the same version's other changes to the field.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shims.contracts import engine
from shims.contracts.chain import Chain, steps_between
from shims.contracts.changes import Change, Rename
from shims.contracts.fields import Fields
from shims.contracts.migration import Migration
from shims.json.paths import Path, within


class Names(NamedTuple):
    """Of one rename, from its `base`: the name under which a change finds the field, and the other."""

    base: Path
    own: Path
    other: Path


@functools.lru_cache(1024)
def between(chain: Chain, start: int, end: int) -> list[tuple[Change, Names | None]]:
    """The changes from one version to another, each with the names of its field if its version also renames that."""
    steps = (chain.step(*step) for step in steps_between(start, end))
    return [pair for step in steps for pair in zip(step, _names_in(step), strict=True)]


def apply(change: Change, names: Names, fields: Fields, migration: Migration) -> None:
    """While the change is made, the field is taken out of the objects that have both its names."""
    base, own, other = names
    pairs = zip(fields.objects(base), fields.lookup(base, other), strict=True)
    holders = fields.objects(own[:-1], [anchor for anchor, twin in pairs if twin is not None])
    saved = [(holder, dict(holder)) for holder in holders if own[-1] in holder]
    for holder, _ in saved:
        del holder[str(own[-1])]
    if saved:
        fields.edited(())
    engine.apply(change, fields, migration)
    for holder, members in saved:
        holder.clear()
        holder.update(members)
    if saved:
        fields.edited(())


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
