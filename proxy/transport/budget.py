"""The memory that bodies may take. Overload refuses new work, and never work under way.

A request is new work: its `RequestHold` raises when there is no room, before any upstream has been called. An answer
is work under way: its `AnswerHold` is never refused, but stops reading until there is room, which slows the upstream.

If the budget is full of half-read answers, each would wait for all the others. So a few at a time go on past it: one
of each share at most, and `TOOLS_PAST_BUDGET` of all tools together, which take turns.
"""

import asyncio
from dataclasses import dataclass, field
from typing import ClassVar, Self

from proxy.transport.errors import Problem, TransportError

SMALL_BYTES = 64 << 10  # a connection's own buffers take as much
LARGE_BYTES = 4 << 20
TOOLS_PAST_BUDGET = 2  # more than one, so that a stuck tool stops no other


@dataclass(slots=True)
class Budget:
    """The limits on one body, and on all that are held together."""

    max_body: int
    max_total: int
    used: int = 0
    past_shares: int = 0  # what answers hold beyond their shares; it must not get anyone else refused
    free_turns: int = TOOLS_PAST_BUDGET
    queue: dict["Share", None] = field(default_factory=dict)  # those with waiting answers, the next to go on first

    def wake(self) -> None:
        """After memory or a turn has been given back."""
        for share in list(self.queue):
            share.wake()


@dataclass(slots=True, eq=False)
class Share:
    """The answers of one tool, or of the model server. They may fill half of the budget, and leave others the rest."""

    budget: Budget
    takes_turns: bool = False  # at going past the budget. Tools do, since there may be any number of them
    size: int = field(init=False)
    used: int = 0
    going_on: "AnswerHold | None" = None  # the answer that may go past the budget
    waiting: dict[asyncio.Future[None], "AnswerHold"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.size = self.budget.max_total // 2

    @property
    def is_full(self) -> bool:
        """One that holds next to nothing never is, so that a quiet tool does not wait behind busy ones."""
        budget = self.budget
        if self.used <= budget.max_total // 256:
            return False
        # Tools stop early: more half-read answers would only take the memory of the workers, and of the model hop.
        ceiling = budget.max_total * 5 // 8 if self.takes_turns else budget.max_total
        return self.used > self.size or budget.used - budget.past_shares > ceiling

    def admit(self) -> None:
        """Refuses a new call whose answer could only wait for room. It is not for a call that is relayed."""
        if (self.going_on or self.waiting) and self.is_full:
            raise _overloaded()

    def wake(self) -> None:
        """Lets all waiting answers go on if there is room, or else the first if it can have a turn."""
        budget = self.budget
        while self.waiting:
            woken, hold = next(iter(self.waiting.items()))
            if not woken.cancelled():
                if hold.must_wait and not self._give_turn(hold):
                    return
                woken.set_result(None)
            del self.waiting[woken]
        budget.queue.pop(self, None)

    def end_turn(self) -> None:
        self.going_on = None
        self.budget.free_turns += self.takes_turns
        if self in self.budget.queue:  # to the back
            self.budget.queue[self] = self.budget.queue.pop(self)

    def _give_turn(self, hold: "AnswerHold") -> bool:
        if self.going_on or (self.takes_turns and not self.budget.free_turns):
            return False
        self.going_on = hold
        self.budget.free_turns -= self.takes_turns
        return True


class Hold:
    """The part of the budget that one call's request, or its answer, takes."""

    __slots__ = ("budget", "size")

    too_large: ClassVar[Problem]
    bad_encoding: ClassVar[Problem]

    def __init__(self, budget: Budget) -> None:
        self.budget, self.size = budget, 0

    def grow(self, by: int) -> None:
        """A negative number gives memory back."""
        raise NotImplementedError

    @property
    def must_wait(self) -> bool:
        return False

    async def room(self) -> None:
        """Returns when more may be read."""

    def release(self) -> None:
        if self.size:
            self.grow(-self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class RequestHold(Hold):
    __slots__ = ()

    too_large, bad_encoding = Problem.REQUEST_TOO_LARGE, Problem.REQUEST_ENCODING

    def grow(self, by: int) -> None:
        budget = self.budget
        of_others, size = budget.used - budget.past_shares - self.size, self.size + by
        if by > 0 and of_others + size > self._ceiling(size, of_others):
            raise _overloaded()
        budget.used += by
        self.size = size
        if by < 0 and budget.queue:
            budget.wake()

    def admit(self, size: int) -> None:
        """Refuses a new call if there is no room for a body of this size, without taking that room."""
        self.grow(size)
        self.grow(-size)

    def _ceiling(self, size: int, of_others: int) -> int:
        """The larger a request, the more it leaves: for answers, for smaller requests, and for the work on it."""
        total = self.budget.max_total
        if size <= SMALL_BYTES or of_others <= SMALL_BYTES:
            return total
        if size <= LARGE_BYTES or of_others <= LARGE_BYTES:
            return total * 3 // 4
        return total // 2


class AnswerHold(Hold):
    __slots__ = ("_share",)

    too_large, bad_encoding = Problem.ANSWER_TOO_LARGE, Problem.ANSWER_ENCODING

    def __init__(self, share: Share) -> None:
        self.budget, self.size, self._share = share.budget, 0, share

    def grow(self, by: int) -> None:
        share, budget = self._share, self.budget
        if (past := share.used - share.size) > 0 or past + by > 0:
            budget.past_shares += max(0, past + by) - max(0, past)
        share.used += by
        budget.used += by
        self.size += by
        if by < 0:
            if share.going_on is self and (self.size <= SMALL_BYTES or not share.is_full):
                share.end_turn()
            if budget.queue:
                budget.wake()

    @property
    def must_wait(self) -> bool:
        return self.size > SMALL_BYTES and self._share.is_full and self._share.going_on is not self

    async def room(self) -> None:
        share = self._share
        while self.must_wait:
            woken = asyncio.get_running_loop().create_future()
            share.waiting[woken] = self
            self.budget.queue.setdefault(share)
            share.wake()
            try:
                await woken
            finally:
                share.waiting.pop(woken, None)


def _overloaded() -> TransportError:
    return TransportError(Problem.OVERLOADED, "held bodies would pass what QWEN_MAX_BUFFERED_BYTES allows")
