"""Watches one tool for drift: chooses the answers to learn from, and counts and logs what has changed."""

import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from proxy.telemetry.logs import Log
from proxy.telemetry.metrics import ToolSeries
from shims.json import paths
from shims.shapes.learning import Drift, Report, Shapes

LARGE_BYTES = 16 << 10
ANSWERS_A_SECOND = 100  # of the smaller answers
BURST, CALM_BURST = 200, 20  # of those, at once
CALM_FROM = 500  # answers in a row that brought nothing new
BYTES_A_SECOND = 256 << 10  # of the large ones
MAX_WATCHED_BYTES = 8 << 20

Replica = Mapping[str, object]  # the fields of a log line that say who answered


@dataclass(slots=True)
class Allowance:
    """A token bucket. What is taken may overdraw it, so that no answer is too large ever to be sampled.

    The more it has to refuse, the more it charges, up to five times: a tool that is busy has no time to spare.
    """

    a_second: float
    most: float
    _spent: float = 0
    _at: float = 0
    _refused: int = 0  # since the last was taken

    def take(self, amount: int, now: float) -> bool:
        spent = self._spent - (now - self._at) * self.a_second
        if spent >= self.most:
            self._refused += 1
            return False
        price = min(1 + self._refused // 8, 5)
        self._spent, self._at, self._refused = max(spent, 0) + price * amount, now, 0
        return True


class Watcher:
    """A `path` is the call's path below the tool, still percent-encoded. Under MCP it is the name of the MCP tool."""

    def __init__(self, name: str, series: ToolSeries, log: Log, is_mcp: bool) -> None:
        self._name, self._series, self._log, self._is_mcp = name, series, log, is_mcp
        self._small = Allowance(ANSWERS_A_SECOND, BURST)
        self._large = Allowance(BYTES_A_SECOND, 8 * BYTES_A_SECOND)
        self._unread = Allowance(ANSWERS_A_SECOND, CALM_BURST)
        self._calls = self._client_errors = 0
        self.reset()

    def reset(self) -> None:
        """Forgets what was learned, since another contract gives answers another shape."""
        self._shapes = Shapes(has_paths=not self._is_mcp)

    def wants(self, size: int) -> bool:
        """Whether to decode an answer of this many bytes for `learn`. Ask once: a yes uses up some allowance."""
        if size < LARGE_BYTES:
            self._small.most = BURST if self._shapes.calm < CALM_FROM else CALM_BURST
            return self._small.take(1, time.monotonic())
        return size <= MAX_WATCHED_BYTES and self._large.take(size, time.monotonic())

    def wants_unread(self) -> bool:
        """The same for an answer of which only the format is learned."""
        return self._unread.take(1, time.monotonic())

    def learn_format(self, method: str, path: str, asked: Hashable, name: str, replica: Replica) -> None:
        for drift in self._shapes.learn_format(method, self._segments(path), asked, name):
            self._announce(drift, {"format": name, **replica})

    def learn(
        self,
        method: str,
        path: str,
        values: Sequence[Any],
        is_untyped: bool,
        replica: Replica,
        is_by_line: bool = False,
    ) -> None:
        """Takes in a successful answer: its pruned value, or several for JSON Lines. Those of XML are untyped."""
        for drift in self._shapes.learn(method, self._segments(path), values, is_untyped, is_by_line):
            self._announce(drift, {**_field_of(drift), **replica})

    def saw_status(self, method: str, path: str, status: int, replica: Replica) -> None:
        """Takes in the status that the tool gave. It is for every call, and not only for a sample."""
        self._calls += 1
        self._client_errors += 400 <= status < 500
        if not self._is_mcp:  # there a 404 is a lost session, and a 405 a server with no stream
            for drift in self._shapes.learn_status(method, self._segments(path), status):
                self._announce(drift, {"status": status, **replica})

    @property
    def share_of_4xx(self) -> float | None:
        """From 0 to 1, of all the tool's answers since start-up. None before the first."""
        return self._client_errors / self._calls if self._calls else None

    @property
    def drift(self) -> Sequence[Drift]:
        """All since the last `reset`."""
        return self._shapes.drift

    def report(self, digest: str | None) -> Report:
        """`digest` is that of the contract in force."""
        drift, routes = list(self.drift), self._shapes.report()
        return Report(tool=self._name, is_mcp=self._is_mcp, contract=digest, drift=drift, routes=routes)

    def _segments(self, path: str) -> list[str]:
        if self._is_mcp:
            return [path]
        segments = filter(None, path.partition("?")[0].split("/"))
        return list(map(unquote, segments) if "%" in path else segments)

    def _announce(self, drift: Drift, details: Mapping[str, object]) -> None:
        """Logs leave the pod, and a route or a path may hold a user's name, so the line has neither."""
        self._series.shape_changes[drift.kind].inc()
        self._log.write("warning", "shape_changed", tool=self._name, kind=drift.kind, **details)


def _field_of(drift: Drift) -> dict[str, str]:
    """The field's own name, if it has one and that is a plain identifier."""
    _root, *steps = paths.parse(drift.path)
    name = steps[-1] if steps else None
    return {"field": name} if isinstance(name, str) and name.isascii() and name.isidentifier() else {}
