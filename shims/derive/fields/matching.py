"""Links the fields that kept their name or were respelled, and keeps track of those that are left."""

import re
from collections import defaultdict
from collections.abc import Iterable

from shims.derive import meaning
from shims.derive.fields.links import Link, are_other_words, folded
from shims.derive.fields.pairs import Pairs
from shims.derive.outline import Outline, is_text_only
from shims.json.paths import Each, Path


class Matching:
    """`known` are the links to begin with. It makes none between two paths that are `impossible`."""

    def __init__(
        self, old: Outline, new: Outline, pairs: Pairs | None, known: Iterable[Link], impossible: set[tuple[Path, Path]]
    ) -> None:
        self.old, self.new, self.pairs, self._impossible = old, new, pairs, impossible
        self.links: dict[Path, Link] = {}  # by the old path
        self._taken: set[Path] = set()
        self._used_old: set[Path] = set()  # linked, or with something linked below
        self._used_new: set[Path] = set()
        for link in known:
            self._record(link)
        self._match_inside((), ())

    def add(self, link: Link) -> None:
        if self._record(link):
            self._match_inside(link.old, link.new)

    def is_gone(self, path: Path) -> bool:
        return path not in self._used_old

    def is_new(self, path: Path) -> bool:
        return path not in self._used_new

    def is_unseen(self, path: Path) -> bool:
        """Whether the new version says nothing of what the field would be in."""
        return (parent := self.links.get(path[:-1])) is not None and self.new[parent.new].is_opaque

    def home(self, path: Path) -> Path:
        """Where an old field is once the links are followed."""
        if link := self.links.get(path):
            return link.new
        return (*self.home(path[:-1]), path[-1]) if path else ()

    def _record(self, link: Link) -> bool:
        if (link.old, link.new) in self._impossible:
            return False
        self.links[link.old] = link
        self._taken.add(link.new)
        self._used_old.update(link.old[:length] for length in range(len(link.old) + 1))
        self._used_new.update(link.new[:length] for length in range(len(link.new) + 1))
        return True

    def _match_inside(self, parent: Path, home: Path | None) -> None:
        children = self.old.children[parent]
        if home is not None:
            for path in children:
                if path not in self.links and self._may_be_the_same(path, same := (*home, path[-1])):
                    self._link_by_name(path, same)
            self._match_respellings(parent, home)
        for path in children:
            self._match_inside(path, self.links[path].new if path in self.links else None)

    def _may_be_the_same(self, old: Path, new: Path) -> bool:
        if new not in self.new or new in self._taken:
            return False
        before, after = self.old[old].kinds, self.new[new].kinds
        if before and after and not before & after and not is_text_only(old):
            return bool(self.pairs and (self.pairs.ignores(old, new) or self.pairs.link(old, new, is_named=True)))
        return True

    def _match_respellings(self, parent: Path, home: Path) -> None:
        spellings: dict[str | Each, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for path in self.old.children[parent]:
            if path not in self.links:
                spellings[folded(path[-1])][0].append(path)
        for path in self.new.children[home]:
            if path not in self._taken and (*parent, path[-1]) not in self.old:
                spellings[folded(path[-1])][1].append(path)
        for gone, came in spellings.values():
            is_respelled = len(gone) == len(came) == 1 and self._has_same_type(gone[0], came[0])
            if is_respelled and (self.pairs or not self._may_be_another(gone[0], came[0])):
                self._link_by_name(gone[0], came[0])

    def _may_be_another(self, old: Path, new: Path) -> bool:
        """Though the letters are the same, as in `_id` and `id`, `a_1_2` and `a_12`, or objects with other members."""
        marks, its_marks = (re.findall("^[_-]+|[0-9]+", str(path[-1])) for path in (old, new))
        own, its = ({folded(child[-1]) for child in each} for each in (self.old.children[old], self.new.children[new]))
        is_another_name = marks != its_marks or are_other_words(str(old[-1]), str(new[-1]))
        return is_another_name or bool(own and its and own.isdisjoint(its))

    def _has_same_type(self, old: Path, new: Path) -> bool:
        before, after = self.old[old], self.new[new]
        if self.old.is_declared and self.new.is_declared:
            is_same = before.types - {"null"} == after.types - {"null"} and set(before.enum) == set(after.enum)
            is_same &= not (before.schema and after.schema and meaning.conflict(before.schema, after.schema))
        else:  # samples need not show every value of an enum
            is_same = before.kinds == after.kinds and not (before.enum and after.enum and not self._share(old, new))
        items, its_items = (*old, Each.ITEM), (*new, Each.ITEM)
        return is_same and (items not in self.old or its_items not in self.new or self._has_same_type(items, its_items))

    def _share(self, old: Path, new: Path) -> bool:
        before, after = set(self.old[old].enum), set(self.new[new].enum)
        return bool(self.pairs) or before <= after or after <= before

    def _link_by_name(self, old: Path, new: Path) -> None:
        self._record((self.pairs and self.pairs.link(old, new, is_named=True)) or Link(old, new))
