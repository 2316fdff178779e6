"""Gives a reader its own version of an answer, whether or not the answer says which version it is."""

from collections.abc import Collection, Iterable

from msgspec import Struct, structs

from shims.contracts import both_names, engine
from shims.contracts.chain import Chain
from shims.contracts.evidence import Evidence, Survey, evidence
from shims.contracts.fields import Fields, merge, same
from shims.contracts.migration import Losses, Migration, Rules
from shims.contracts.validation import Retyped, conform
from shims.faults import ToolReason, ToolResponseError

PLAIN, _GUESSING = Rules(), Rules(spares_both_names=True)
_OF_TWO_VERSIONS = "the payload has fields of more than one version"


class Reading(Struct):
    """An answer in the reader's version."""

    written: int  # the rank of the version that it is taken to have come in
    possible: Collection[int]  # all that it may have come in
    fields: Fields
    changed: set[str]  # the roots whose own bytes will not do for the reader
    losses: Losses
    converted: str = ""  # how it failed its schema before its values were converted
    is_in_doubt: bool = False  # its shape contradicts the declared version, and either may be right


class _Candidate(Struct):
    """Versions that give the reader the same values. From `start`, it also gets every default that they add."""

    ranks: list[int]
    start: int
    retyped: Retyped | None = None


def read_as(chain: Chain, fields: Fields, rank: int, reader: int, rules: Rules = PLAIN) -> Reading:
    """For an answer whose version is known. It edits `fields`. Raises `ToolResponseError` and `JsonError`."""
    candidate = _Candidate([rank], rank, conform(chain, fields, rank, rules))
    return _delivered(chain, candidate, fields, reader, rules)


def detect(
    chain: Chain,
    fields: Fields,
    reader: int,
    rules: Rules = PLAIN,
    *,
    ranks: Iterable[int] | None = None,
    writers: Collection[int] = (),
    likeliest: int | None = None,
    declared: int | None = None,
) -> Reading:
    """For an answer that may be of any of `ranks`. It edits `fields`. Raises `ToolResponseError` and `JsonError`.

    `writers` decide where the answer cannot. Among versions that all give the same, the answer is said to be of one of
    those, or else of the one nearest to `likeliest`, or to `reader`. Where evidence that may be chance speaks against
    the version that the settings have `declared`, and either is the reader's, the answer stays as it is.
    """
    rules = _GUESSING if rules is PLAIN else structs.replace(rules, spares_both_names=True)
    survey = Survey(chain, fields)
    is_in_doubt = declared is not None and not survey.possible([declared]) and survey.only_doubts(declared, chain)
    if is_in_doubt and declared == reader:
        return structs.replace(read_as(chain, fields, reader, reader, rules), is_in_doubt=True)
    left, retyped = _possible(chain, survey, fields, list(range(len(chain.parts)) if ranks is None else ranks), rules)
    candidates = _candidates(survey, left, retyped, reader)
    if len(candidates) == 1:
        reading = _delivered(chain, candidates[0], fields, reader, rules, is_checked=survey.is_finished)
    else:
        reading = _Choice(chain, survey, fields, reader, rules, writers).among(candidates)
    if len(reading.possible) > 1:
        nearest = reader if likeliest is None else likeliest
        reading.written = min(reading.possible, key=lambda rank: (rank not in writers, abs(rank - nearest)))
    reading.is_in_doubt = is_in_doubt
    return reading


def _possible(
    chain: Chain, survey: Survey, fields: Fields, ranks: list[int], rules: Rules
) -> tuple[list[int], dict[int, Retyped | None]]:
    """The versions that neither the changes nor the schemas rule out, and what their schemas make of the fields."""
    if len(ranks := survey.possible(ranks)) > 1:
        survey.finish(ranks)
        ranks = survey.possible(ranks)
    if ranks and not chain.has_schemas:
        return survey.likeliest(ranks) if ranks[1:] else ranks, {}
    passed: dict[int, Retyped | None] = {}
    violations: dict[str, None] = {}
    for converts in (False, True):
        for rank in ranks:
            try:
                passed[rank] = conform(chain, fields, rank, rules, converts=converts)
            except ToolResponseError as error:
                if error.fault.reason in (ToolReason.TOO_LARGE, ToolReason.VALUE_LOST):
                    raise
                violations[error.message] = None
        if passed:
            return survey.likeliest(list(passed)), passed
    raise _conflict(chain, "; ".join(violations) or _OF_TWO_VERSIONS)


def _conflict(chain: Chain, message: str) -> ToolResponseError:
    return ToolResponseError(
        ToolReason.SCHEMA_VIOLATION if chain.has_schemas else ToolReason.CONFLICTING_FIELDS, message
    )


def _candidates(survey: Survey, ranks: list[int], retyped: dict[int, Retyped | None], reader: int) -> list[_Candidate]:
    """Versions with no edit between them are one candidate, so that their number does not multiply the work."""
    if len(ranks) == 1:
        return [_Candidate(ranks, ranks[0], retyped.get(ranks[0]))]
    editing, defaulting = survey.steps_toward(reader)
    candidates = [_Candidate([rank], rank, retyped[rank]) for rank in ranks if retyped.get(rank)]
    plain = {rank for rank in ranks if not retyped.get(rank)}
    unedited = _Candidate([reader] if reader in plain else [], reader)
    found = [unedited]
    for side in (range(reader + 1, max(ranks) + 1), range(reader - 1, min(ranks) - 1, -1)):
        current, start = unedited, reader
        for rank in side:
            if rank in editing:
                found.append(current := _Candidate([], rank))
            start = rank if rank in editing or rank in defaulting else start
            if rank not in plain:
                continue
            if current is unedited and start != reader and (unedited.start - reader) * (start - reader) < 0:
                found.append(current := _Candidate([], start))  # the other side has defaults of its own
            current.ranks.append(rank)
            current.start = current.start if start == reader else start
    return [*(each for each in found if each.ranks), *candidates]


def _delivered(
    chain: Chain, candidate: _Candidate, fields: Fields, reader: int, rules: Rules, *, is_checked: bool = True
) -> Reading:
    """Unless the candidate `is_checked`, the trials that could still rule it out are made on the way."""
    came, retyped, migration = fields, candidate.retyped, Migration(rules)
    if retyped:
        fields, migration.losses = retyped.fields.as_they_came(), set(retyped.losses)
    for change, names in both_names.between(chain, retyped.rank if retyped else candidate.start, reader):
        if not is_checked and migration.changed and evidence(change, fields) is Evidence.STRONG:
            raise _conflict(chain, _OF_TWO_VERSIONS)
        if names and rules.spares_both_names:
            both_names.apply(change, names, fields, migration)
        else:
            engine.apply(change, fields, migration)
        if migration.failure:
            raise migration.failure
    changed, converted = migration.changed, retyped.converted if retyped else ""
    if retyped and (converted or retyped.rank != candidate.start):
        changed |= fields.roots.keys()
    if fields.untyped and changed and not converted:  # new types alone are no reason to write XML again
        before = came.as_they_came().roots
        changed = {root for root in changed if not same(before.get(root), fields.roots.get(root), untyped=True)}
    return Reading(candidate.ranks[0], candidate.ranks, fields, changed, migration.losses, converted)


class _Choice(Struct, frozen=True):
    """Decides between candidates that the evidence has left."""

    chain: Chain
    survey: Survey
    fields: Fields
    reader: int
    rules: Rules
    writers: Collection[int]

    def among(self, candidates: list[_Candidate]) -> Reading:
        if len(candidates) == 1:
            return self._reading(candidates[0])
        chosen = [each for each in candidates if any(rank in self.writers for rank in each.ranks)]
        has_defaults = bool(self.survey.steps_toward(self.reader)[1])
        if (has_defaults or len(chosen) != 1) and self._agree(candidates):
            return self._with_every_default(candidates)
        if len(shown := self._not_outdone(candidates)) < len(candidates):
            return self.among(shown)
        if 0 < len(chosen) < len(candidates):
            return self.among(chosen)
        ranks = sorted(rank for each in candidates for rank in each.ranks)
        names = " and ".join(self.chain.names[rank] for rank in ranks)
        message = f"the payload fits the versions {names}, which read differently; set WRITER_VERSION or version_from"
        raise ToolResponseError(ToolReason.AMBIGUOUS_PAYLOAD, message)

    def _reading(self, candidate: _Candidate, *, adds_defaults: bool = True) -> Reading:
        rules = structs.replace(self.rules, adds_defaults=adds_defaults)
        return _delivered(self.chain, candidate, self.fields.as_they_came(), self.reader, rules)

    def _agree(self, candidates: list[_Candidate]) -> bool:
        """Whether they give the reader the same, but for defaults. If all of them fail, so does the answer."""
        first: Fields | None = None
        failures = []
        for candidate in candidates:
            try:
                fields = self._reading(candidate, adds_defaults=False).fields.copy()
            except ToolResponseError as error:
                failures.append(error)
                continue
            first = first or fields
            if not same(first.roots, fields.roots, untyped=bool(fields.untyped)):
                return False
        if first is None:
            raise failures[0]
        return not failures

    def _with_every_default(self, candidates: list[_Candidate]) -> Reading:
        # In XML, a version that has to be migrated has had its values cast. Otherwise the nearest keeps most bytes.
        by_distance = sorted(
            candidates, key=lambda each: abs(each.start - self.reader), reverse=bool(self.fields.untyped)
        )
        reading = self._reading(by_distance[0])
        for other in map(self._reading, by_distance[1:]):
            if other.changed:
                reading.changed |= merge(reading.fields, other.fields)
        reading.possible = [rank for each in candidates for rank in each.ranks]
        return reading

    def _not_outdone(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Prefers the version that can unwrap a value.

        Any value can be wrapped, so one that two versions have each wrapped also passes for the version before both.
        """
        if not any(group.up[1:] for group in self.survey.groups):
            return candidates
        confirmed = {each.ranks[0]: self.survey.confirmed(each.ranks[0]) for each in candidates}

        def outdoes(one: int, other: int) -> bool:
            between = range(min(one, other) + 1, max(one, other) + 1)
            return not confirmed[one].isdisjoint(between) and confirmed[other].isdisjoint(between)

        return [each for each in candidates if not any(outdoes(one, each.ranks[0]) for one in confirmed)] or candidates
