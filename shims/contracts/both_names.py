"""An answer that has both names of a renamed field, as a release writes it that serves old and new callers.

Under `rename secs to ms` and `scale ms`, each field of `{"secs": 1.5, "ms": 1500}` is right for its own readers. So
the rename leaves that object alone, and so do the same version's other changes to the field.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from shims.contracts import engine
from shims.contracts.chain import Chain
from shims.contracts.changes import Change, Rename
from shims.contracts.fields import Fields
from shims.contracts.migration import Migration
from shims.json.paths import Path, within


class Names(NamedTuple):
    """Of one rename, from its `base`: the name under which a change finds the field, and the other."""

    base: Path
    own: Path
    other: Path


@functools.lru_cache(256)
def names_by_change(chain: Chain) -> dict[int, Names]:
    """For each change of a field that its version also renames, by the change's `id`."""
    found: dict[int, Names] = {}
    for rank in range(1, len(chain.parts)):
        for step in (chain.step(rank - 1, rank), chain.step(rank, rank - 1)):
            for place, each in enumerate(step):
                if isinstance(each, Rename) and not (each.wraps or each.unwraps or each.gathers or each.spreads):
                    found |= _of_the_field(step[:place][::-1], Names(each.base, each.source, each.target))
                    found |= _of_the_field(step[place + 1 :], Names(each.base, each.target, each.source))
    return found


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


def _of_the_field(changes: Sequence[Change], names: Names) -> dict[int, Names]:
    """`changes` lead away from the rename. Once one has used the other name, that is another field's."""
    found, own, other = {}, names.base + names.own, names.base + names.other
    for change in changes:
        if any(within(path, other) or within(other, path) for path in change.paths):
            break
        if all(within(path, own) for path in change.paths):
            found[id(change)] = names
    return found
