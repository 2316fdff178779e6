"""The terms of one migration, and the record of what it did."""

from collections.abc import Collection, Mapping

from msgspec import Struct, field

from shims.contracts.changes import Change
from shims.faults import ToolReason, ToolResponseError
from shims.json import Raw
from shims.json.paths import Path

Losses = set[str]  # a sentence for each kind of value that was dropped


class Rules(Struct, frozen=True):
    is_request: bool = False  # it may lose nothing
    is_patch: bool = False  # its body gets no default, which would overwrite a stored value
    is_merged: bool = False  # its media type says so: an object is merged into the stored one, and a list replaces it
    whole: Collection[str] = ()  # members of a body that `is_patch` only since more is to come. They get defaults
    adds_defaults: bool = True
    spares_both_names: bool = False  # a rename that finds both of its names does nothing, since the version is a guess
    asked: Mapping[Path, Raw] = field(default_factory=dict)  # the request's values, for an answer's `same_as`
    spent: Collection[Path] = ()  # fields that have done their work, such as a page's cursor, and are no loss


class Migration(Struct):
    rules: Rules = field(default_factory=Rules)
    changed: set[str] = field(default_factory=set)  # the roots that were edited
    losses: Losses = field(default_factory=set)
    failure: ToolResponseError | None = None  # the first value that could not be changed, and stayed as it was

    def fail(self, reason: ToolReason, message: str) -> None:
        self.failure = self.failure or ToolResponseError(reason, message)

    def lose(self, change: Change, message: str, *, is_expected: bool) -> None:
        """A loss `is_expected` if the other version never had a place for such a value. `lossy` overrules that."""
        may_lose = is_expected if change.lossy is None else change.lossy
        if may_lose and not self.rules.is_request:
            self.losses.add(message)
        else:
            self.fail(ToolReason.VALUE_LOST, message)
