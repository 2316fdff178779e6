"""A call's form in each version. Routes and MCP tools are planned alike."""

from collections.abc import Iterator, Mapping

from msgspec import Struct, field, structs

from shims.contracts import both_names, engine
from shims.contracts.chain import Chain, steps_between
from shims.contracts.changes import Change, Fixed
from shims.contracts.fields import Fields, merge
from shims.contracts.lineage import Lineage
from shims.contracts.migration import Migration, Rules
from shims.json import Raw
from shims.json.editing import closed
from shims.json.paths import Path


class Form(Struct):
    """A call as one version has it."""

    rank: int
    fields: Fields
    changed: frozenset[str] = frozenset()  # the roots that differ from the caller's, and `TARGET` if it has moved
    problem: str = ""  # why the call cannot be made in this version. `fields` are then of no use


class Plan(Struct):
    """`call` is in the reader's version, and is never edited. The methods raise `JsonError`.

    `extra` is a change of this one call, beside the contract's: a page's offset, with the rank of the step that has it.
    """

    lineage: Lineage
    chain: Chain  # of the request
    call: Fields
    reader: int
    rules: Rules = field(default_factory=lambda: Rules(is_request=True))
    extra: tuple[int, Fixed] | None = None

    def form(self, rank: int) -> Form:
        """`rank` is one of the lineage's."""
        form = Form(self.reader, self.call)
        for form, _ in self._walk(rank):  # noqa: B007 (only the last is wanted)
            pass
        return form

    def forms(self) -> tuple[dict[int, Form], dict[int, list[Change]]]:
        """The form in each version that has the operation, and what each step changed, by its later version's rank.

        Changes with `keep` are not counted there, since they need no form of their own.
        """
        forms, made = {self.reader: Form(self.reader, self.call)}, {}
        for end in (self.lineage.ranks[0], self.lineage.ranks[-1]):
            last = forms[self.reader]
            for form, changes in self._walk(end):
                made[max(form.rank, last.rank)] = [change for change in changes if not change.keep]
                fields = form.fields.copy() if changes and not form.problem else last.fields
                last = forms[form.rank] = structs.replace(form, fields=fields)
        return forms, made

    def with_kept_names(self, form: Form) -> Form:
        """The form with what the changes that say `keep` give it in the other versions."""
        if not self.chain.has_kept_names or form.problem:
            return form
        fields, changed, first, last = form.fields.copy(), set(form.changed), 0, len(self.chain.parts) - 1
        # A caller may have used another version's name, so the way from each end is taken too, with no defaults.
        for start, end in ((form.rank, first), (form.rank, last), (first, form.rank), (last, form.rank)):
            other, rules = form.fields.copy(), structs.replace(self.rules, adds_defaults=start == form.rank)
            for step in steps_between(start, end):
                migration = Migration(rules)
                kept = (change for change in self.chain.step(*step) if change.keep)
                if [change for change in kept if engine.apply(change, other, migration)] and not migration.failure:
                    changed |= merge(fields, other.copy())
        return Form(form.rank, fields, frozenset(changed))

    def asked(self) -> Mapping[Path, Raw]:
        """The request's values that its answer's `same_as` names, in the version of that change or the one before."""
        values = {}
        for rank, path in self.lineage.asked:
            forms = (self.form(each) for each in (rank, rank - 1) if each in self.lineage.ranks)
            found = (value for form in forms if not form.problem for value in form.fields.copy().values(path))
            if (value := next(found, None)) is not None:
                values[path] = closed(value)
        return values

    def _walk(self, end: int) -> Iterator[tuple[Form, list[Change]]]:
        """Each form on the way to `end`, with the changes that did something. All share one tree, which moves on."""
        fields, migration = self.call.copy(), Migration(self.rules)
        for start, rank in steps_between(self.reader, end):
            made, changes = [], [] if migration.failure else self._changes(start, rank)
            for change, is_made in both_names.apply_to_a_request(changes, fields, migration):
                if is_made or migration.failure:
                    made.append(change)
                if migration.failure:
                    break
            problem = migration.failure.message if migration.failure else ""
            yield Form(rank, fields, frozenset(migration.changed), problem), made

    def _changes(self, start: int, end: int) -> both_names.Paired:
        changes = both_names.between(self.chain, start, end)
        if self.extra is None or self.extra[0] != max(start, end):
            return changes
        return [*changes, (self.extra[1], None)] if start < end else [(self.extra[1], None), *changes]
