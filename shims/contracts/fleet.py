"""Which forms of a call may be sent to replicas of unknown versions, so that none of them misreads it."""

import functools
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, count, islice

from msgspec import Struct

from shims.contracts.changes import Cast, Change, MapValues, Move, Presence, Rename, Scale, Split, is_visible
from shims.contracts.fields import HEADER, QUERY
from shims.contracts.lineage import Lineage, Lineages, Step
from shims.contracts.model import Contract
from shims.contracts.planning import Form, Plan
from shims.contracts.routes import Pattern
from shims.faults import ToolReason, ToolResponseError

MAX_REFUSALS = 32

CHOICES = (
    "set WRITER_VERSION if every replica runs one version; or say accepts = [...] on a version that still takes the "
    "older forms; or keep = true on the change, if replicas ignore names that they do not know; or list the refusals "
    "that prove a call did not run, which cover a moved route with its own changes and, between versions that say "
    "strict = true, any change that a server would notice"
)

Differences = Mapping[int, Sequence[Change]]  # what makes each version's form differ from that of the one before


class Choice(Struct, frozen=True):
    """Each form has the ranks of the versions that it is for. With `are_tried`, a refusal leads to another."""

    forms: list[tuple[Form, frozenset[int]]]
    are_tried: bool = False
    has_lost_forms: bool = False


class Preference:
    """The versions whose form of a call goes first. With none, that is the reader's."""

    def __init__(self) -> None:
        self.ranks = frozenset[int]()
        self._errors = self._refusals = 0  # each in a row

    def note_answer(self, ranks: frozenset[int], status: int) -> None:
        """For a form that was not refused."""
        if status >= 500:  # that may be a balancer's own answer
            return
        self._errors, self._refusals = self._errors + 1 if status >= 400 else 0, 0
        # A 4xx may be a refusal that the contract does not list. So the 2nd, 4th, 8th and so on raise a doubt.
        is_in_doubt = self._errors > 1 and self._errors.bit_count() == 1
        self.ranks = frozenset() if is_in_doubt else ranks & self.ranks or ranks

    def note_only_try(self, ranks: frozenset[int], lineage: Lineage, reader: int) -> None:
        """For a form that was refused, where the call cannot be sent again.

        The reader's own is given up only the second time, or each change of form could meet a balancer's next turn.
        """
        self._refusals = self._refusals + 1 if reader in ranks else 0
        if self._refusals != 1:
            self.ranks = frozenset(lineage.ranks) - ranks


def choose(plan: Plan, writer: int | None) -> Choice:
    """The reader's form comes first. Raises `ToolResponseError` if there is none to send, and `JsonError`."""
    if writer is not None:
        return Choice([(plan.with_kept_names(_unless_lost(plan.form(writer))), frozenset({writer}))])
    forms, differences = plan.forms()
    lineage, runs = plan.lineage, _runs(plan.lineage, differences)
    nearest = {run: forms[min(run, key=lambda rank: abs(rank - plan.reader))] for run in runs}
    by_distance = sorted(runs, key=lambda run: abs(nearest[run].rank - plan.reader))
    whole = [run for run in by_distance if not nearest[run].problem]
    # A page's offset is for a GET, whose answer shows whether it was understood.
    is_paging = plan.extra is not None and plan.extra[1] in differences.get(plan.extra[0], ())
    if not is_paging and (common := [run for run in whole if _is_taken_by_all(lineage, run, runs)]):
        return Choice([(plan.with_kept_names(nearest[common[0]]), frozenset(lineage.ranks))])
    if is_paging or _unnoticed(lineage, differences) is None:
        return Choice([(plan.with_kept_names(nearest[run]), run) for run in whole], True, len(whole) < len(runs))
    for run in runs:
        _unless_lost(nearest[run])
    # Start-up has seen to every call of the contract's routes. This is another, which fares as it would directly.
    return Choice([(plan.with_kept_names(forms[plan.reader]), frozenset(lineage.ranks))])


def needs_other_forms(lineage: Lineage, reader: int) -> bool:
    """False if all versions take the reader's form of any such call, so that it need not be read."""
    runs = _runs(lineage, _possible_differences(lineage))
    return not _is_taken_by_all(lineage, next(run for run in runs if reader in run), runs)


def unsafe_change(lineages: Lineages) -> str | None:
    """Names a change to a request for which the contract gives no safe way, unless all replicas run one version."""
    if reused := _reused_route(lineages.contract):
        return reused
    for pattern, lineage in lineages.examples():
        differences = _possible_differences(lineage)
        runs = _runs(lineage, differences)
        if not any(_is_taken_by_all(lineage, run, runs) for run in runs) and (
            found := _unnoticed(lineage, differences)
        ):
            rank, change = found
            return f"version {lineage.contract.names[rank]}{f', for {pattern}' if pattern else ''}: {change.label}"
    return None


@functools.cache
def order_of_tries(forms: int) -> tuple[tuple[int, int], ...]:
    """The round and the form of each try: each form once, then each twice, and so on.

    No balancer that takes turns can dodge that, as it could a fixed cycle.
    """
    tries = ((times, form) for times in count(1) for form in range(forms) for _ in range(times))
    return tuple(islice(tries, MAX_REFUSALS))


def _reused_route(contract: Contract) -> str | None:
    """One call moves to the route that another has left, so no replica would refuse the wrong form of either."""
    for version in contract.versions:
        ends = [(route.was, route.keys[0]) for route in version.routes]
        moves = [(old, new) for old, new in ends if isinstance(old, Pattern) and isinstance(new, Pattern)]
        left = {old.outline: new for old, new in moves if old.outline != new.outline}
        for old, new in moves:
            if old.outline != new.outline and new.outline in left:
                return f"version {version.name}: {old} moves to {new}, whose own calls move to {left[new.outline]}"
    return None


def _unless_lost(form: Form) -> Form:
    if form.problem:
        raise ToolResponseError(ToolReason.BAD_REQUEST, form.problem)
    return form


def _possible_differences(lineage: Lineage) -> Differences:
    return {rank: [each for each in part.changes if not each.keep] for rank, part in enumerate(lineage.request.parts)}


def _runs(lineage: Lineage, differences: Differences) -> list[frozenset[int]]:
    """The versions, in runs that share a form."""
    runs: list[set[int]] = []
    for rank in lineage.ranks:
        if not runs or differences.get(rank):
            runs.append(set())
        runs[-1].add(rank)
    return list(map(frozenset, runs))


def _is_taken_by_all(lineage: Lineage, run: Collection[int], runs: list[frozenset[int]]) -> bool:
    others = (lineage.contract.versions[rank] for each in runs for rank in each if rank not in run)
    return all(not version.accepts.isdisjoint(run) for version in others)


def _unnoticed(lineage: Lineage, differences: Differences) -> tuple[int, Change] | None:
    """A change whose wrong side a replica could run, and not refuse in a way that the contract knows."""
    versions, steps = lineage.contract.versions, lineage.steps
    moved = {rank for rank in lineage.ranks if (step := steps[rank]) and step.relocates}
    for older, newer in combinations(lineage.ranks, 2):
        between = range(older + 1, newer + 1)
        moves, first, last = moved.intersection(between), steps[older] or Step(), steps[newer] or Step()
        has_moved_back = len(moves) > 1 and first.first_alike == last.first_alike
        if len(between) > 1 and moves and not has_moved_back:  # each step is also judged by itself
            continue
        are_strict = versions[older].is_strict and versions[newer].is_strict
        for rank in between:
            mover = lineage.movers[rank]
            is_elsewhere = rank in moved and not has_moved_back
            own = {each.label for each in mover.request.changes} if mover and is_elsewhere else set()
            for change in differences.get(rank, ()):
                is_covered = change.label in own or (isinstance(change, Move) and rank in moved)
                if not (
                    lineage.contract.refusals
                    and (is_covered or (are_strict and _is_noticed(change, lineage, older, rank)))
                ):
                    return rank, change
    return None


def _is_noticed(change: Change, lineage: Lineage, older: int, rank: int) -> bool:
    """Whether a strict server refuses the other version's side of it. `change` may be the reverse of the contract's."""
    stated = lineage.request.parts[rank].changes
    change = next((each for each in stated if each.label == change.label), change)
    if any(path[0] == HEADER for path in change.paths):
        return False
    if isinstance(change, Split) and change.path[0] == QUERY:  # `a,b` passes for one item, and of two one is taken
        return False
    if isinstance(change, Presence):
        return not change.adds
    if isinstance(change, MapValues):  # a value that both have, with different meanings, passes
        return all(change.values[text] == text for text in change.values.keys() & change.back.keys())
    if isinstance(change, Rename):  # and so does a name that another field had
        earlier = (*lineage.request.between(older, rank - 1), *stated[: stated.index(change)])
        had_it = (each for each in earlier if isinstance(each, Rename | Presence) and each.path == change.to)
        return all(isinstance(each, Rename) and each.to == change.path for each in had_it)
    return not isinstance(change, Scale | Cast) or is_visible(change)
