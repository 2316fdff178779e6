"""Whether the pod should get traffic. All pods share the tools, so a ready pod never follows a tool's health."""

import asyncio
from collections.abc import Awaitable, Callable

from proxy.lifecycle.drain import Drain

PROBE_SECONDS = 0.7  # the kubelet waits one second

Obstacle = Callable[[], Awaitable[str | None]]  # why the pod is not ready, if it is not


class Check:
    """Runs when asked, once at a time. A slow run goes on in the background, and the last answer stands till then."""

    def __init__(self, find: Obstacle, at_first: str, *, once: bool = False) -> None:
        self.obstacle: str | None = at_first
        self._find, self._once = find, once
        self._running: asyncio.Task[None] | None = None

    def refresh(self) -> asyncio.Task[None]:
        if self._running is None or (self._running.done() and (self.obstacle or not self._once)):
            self._running = asyncio.create_task(self._run())
        return self._running

    async def _run(self) -> None:
        self.obstacle = await self._find()


class Readiness:
    def __init__(self, drain: Drain, checks: list[Check]) -> None:
        self._drain, self._checks = drain, checks

    @property
    def obstacle(self) -> str | None:
        """As of the last checks."""
        if self._drain.active:
            return "the pod is draining"
        return next(filter(None, (check.obstacle for check in self._checks)), None)

    def refresh(self) -> list[asyncio.Task[None]]:
        return [check.refresh() for check in self._checks]

    async def probe(self) -> str | None:
        if self._checks and not self._drain.active:
            await asyncio.wait(self.refresh(), timeout=PROBE_SECONDS)
        return self.obstacle
