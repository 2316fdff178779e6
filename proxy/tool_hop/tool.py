"""One declared tool: how it is reached, its limits, and what is known of its replicas."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeVar

from proxy.resources import Resources
from proxy.settings import ToolSettings
from proxy.telemetry.metrics import ToolSeries
from proxy.tool_hop.drift import Watcher
from proxy.tool_hop.script import Script
from proxy.tool_hop.service import Service
from proxy.tool_hop.terms import Terms
from proxy.transport.budget import Share
from proxy.transport.outbound import Client
from shims.contracts.fleet import Preference
from shims.faults import ToolReason, ToolResponseError
from shims.http.effort import SMALL_BYTES

T = TypeVar("T")

WORK_SECONDS = 60  # for the sidecar's own work on one body
SCRIPT_CONCURRENCY = 8
MCP_CONCURRENCY = 256


class Tool:
    def __init__(self, settings: ToolSettings, resources: Resources, client: Client) -> None:
        self.name, self.settings, self.series = settings.name, settings, ToolSeries(resources.metrics, settings.name)
        self.recorder, self.log = resources.recorder, resources.log
        self.terms = Terms.of(settings, resources.settings)
        self.share, self.lane = Share(resources.budget, takes_turns=True), resources.workers.lane("tool")
        is_mcp = settings.envelope == "mcp"
        self.watcher = Watcher(self.name, self.series, self.log, is_mcp) if resources.settings.watch_shapes else None
        self.only_relays = settings.envelope == "passthrough" or settings.mode == "observe"
        self.last_seen: tuple[str, str] | None = None  # format and version
        self.preference = Preference()
        self._is_skewed = False
        self.transport: Service | Script | None = None
        self.methods = settings.methods
        concurrency = settings.concurrency or (SCRIPT_CONCURRENCY if settings.command else is_mcp and MCP_CONCURRENCY)
        if settings.url:
            self.transport = Service(settings, settings.url, client, resources.log)
            if settings.headers_file or settings.url.user is not None:
                self.methods = self.methods or ("POST",)
        elif settings.command:
            self.transport, self.methods = Script(settings, settings.command, concurrency), ("POST",)
        self.slots = asyncio.Semaphore(concurrency) if concurrency else contextlib.nullcontext()

    def put_in_force(self, terms: Terms) -> None:
        """What was learned under another contract does not hold under this one."""
        self.terms, self.preference = terms, Preference()
        if self.watcher:
            self.watcher.reset()

    async def run(self, work: Callable[..., T], *arguments: object, size: int, is_quick: bool | None = None) -> T:
        """Does pure work on `size` bytes, in a worker unless it `is_quick`. By default it is if they are few."""
        if size < SMALL_BYTES if is_quick is None else is_quick:
            return work(*arguments)
        try:
            async with asyncio.timeout(WORK_SECONDS):
                return await self.lane.run(work, *arguments, size=size)
        except TimeoutError:
            message = f"the sidecar's work on the body took more than {WORK_SECONDS} seconds"
            raise ToolResponseError(ToolReason.TIMEOUT, message) from None

    def saw(self, output_format: str, version: str, terms: Terms) -> None:
        self.last_seen = output_format, version
        is_versioned = terms.source.contract or terms.source.framing != "wrap"
        if (is_skewed := bool(is_versioned) and version != terms.version_of(terms.reader)) != self._is_skewed:
            self._is_skewed = is_skewed
            self.series.skew.set(is_skewed)
