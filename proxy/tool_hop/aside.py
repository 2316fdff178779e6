"""Looks at answers on the side: whether a relayed one parses, what `MODE=observe` would have done, and their shapes.

No caller waits for any of it, except for the check of a small answer, and all of it is skipped under load.
"""

import asyncio
import contextlib
import functools
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from proxy.telemetry.logs import Log
from proxy.telemetry.outcome import Direction
from proxy.tool_hop import outgoing
from proxy.tool_hop.drift import Allowance, Watcher
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Output
from proxy.transport import bodies
from proxy.transport.errors import TransportError
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import bare, checking, effort, requests, translation
from shims.http.documents import Payload, WayBack
from shims.http.effort import PASSED_JSON_BYTES, SMALL_BYTES
from shims.http.formats import JSON, TEXT, Format, format_of, media_type_of
from shims.json import JsonError

T = TypeVar("T")

MAX_CHECKED_BYTES = 1 << 20
MAX_WAITING_BYTES = 16 << 20  # of all that waits to be looked at
CHECKED_BYTES_A_SECOND = 16 << 20
COLLECT_SECONDS = 5  # an answer that takes longer is a stream, of which nothing may be kept
DELAY_SECONDS = 0.2  # shapes are learned in batches, long after their answers have gone out

_A_FORMAT = re.compile("json|xml|html|csv|te?xt|pdf|ya?ml|proto|media|raw")


class Aside:
    def __init__(self, log: Log) -> None:
        self._log, self._loop = log, asyncio.get_running_loop()
        self._allowance = Allowance(CHECKED_BYTES_A_SECOND, CHECKED_BYTES_A_SECOND)
        self._waiting_bytes = 0
        self._to_learn = deque[tuple[int, Callable[[], Awaitable[None]]]]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_learning = False

    def check_for(self, flow: Flow, output: Output) -> "Check | None":
        """For an answer that is relayed. None if there is nothing to look for in it."""
        is_observed, row = flow.tool.settings.mode == "observe", format_of(output.headers.get("Content-Type", ""))
        is_checkable = output.has_whole_body and output.length <= MAX_CHECKED_BYTES and output.has_readable_encoding
        if flow.tool.settings.envelope == "passthrough" or not (is_checkable or is_observed):
            return None
        is_data = row is not None and row is not TEXT and not row.is_binary and output.status < 300 and not flow.faults
        if row is None or row is TEXT or row.is_binary:
            self.watch_unread(flow, output)
        return Check(self, flow, output, row if is_data else None, is_checkable) if is_data or is_observed else None

    def watch(self, flow: Flow, payload: Payload, name: str, came_as: str, *, path: str | None = None) -> None:
        """Has the tool's watcher learn from a successful answer as its reader got it, in the format `name`."""
        watcher, size = flow.tool.watcher, len(payload.data)
        if watcher and flow.inbound and _reads_as_the_pod_does(flow) and watcher.wants(size) and self.reserve(size):
            self._learn_later(size, _learning(flow, watcher, payload, name, came_as == "xml", path))

    def watch_unread(self, flow: Flow, output: Output) -> None:
        """For an answer in no format that has a shape, such as HTML. Its route may have had one."""
        watcher, given = flow.tool.watcher, output.headers
        is_content = output.status == 200 and output.has_whole_body and given.get("Content-Length") != "0"
        if watcher and is_content and not output.is_event_stream and watcher.wants_unread():
            content_type = given.get("Content-Type", "").lower()
            if _body_names(flow, content_type):
                return
            row = format_of(content_type)
            note = _noting_format(flow, watcher, row.name if row else "html" if "html" in content_type else "other")

            async def learn() -> None:
                note()

            self._learn_later(0, learn)  # in its turn, after the answers that came before it

    def _learn_later(self, size: int, learn: Callable[[], Awaitable[None]]) -> None:
        self._to_learn.append((size, learn))
        if not self._is_learning:
            self._is_learning = True
            self.start(self._learn_all())

    def reserve(self, size: int) -> bool:
        """A negative size gives the room back."""
        if size > 0 and self._waiting_bytes + size > MAX_WAITING_BYTES:
            return False
        self._waiting_bytes += size
        return True

    def allows(self, size: int) -> bool:
        return size < SMALL_BYTES or self._allowance.take(size, time.monotonic())

    def start(self, work: Awaitable[None]) -> None:
        async def logging_errors() -> None:
            try:
                await work
            except Exception as error:
                self._log.internal_error(error)

        self._tasks.add(task := self._loop.create_task(logging_errors()))
        task.add_done_callback(self._tasks.discard)

    async def _learn_all(self) -> None:
        try:
            await asyncio.sleep(DELAY_SECONDS)
            turn_ends = 0.0
            while self._to_learn:
                if self._loop.time() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = self._loop.time() + 0.002
                size, learn = self._to_learn.popleft()
                self.reserve(-size)
                with contextlib.suppress(ToolResponseError, JsonError, TransportError, TimeoutError):  # past some limit
                    await learn()
        finally:
            self._is_learning = False


class Check:
    """Collects a relayed answer while it passes, and records its call once it has been looked at."""

    def __init__(self, aside: Aside, flow: Flow, output: Output, row: Format | None, is_collecting: bool) -> None:
        self._aside, self._flow, self._output, self._row = aside, flow, output, row
        self._pieces: list[bytes] | None = [] if is_collecting else None
        self._size = 0
        self._expiry: asyncio.TimerHandle | None = None

    def is_done_at_once(self, body: bytes) -> bool:
        """For an answer that is all here. If it is small, its verdict is known in time for its header."""
        is_plain = "Content-Encoding" not in self._output.headers and self._flow.tool.settings.mode != "observe"
        if len(body) < SMALL_BYTES and is_plain and self._row:
            payload = Payload(body, self._output.headers["Content-Type"])
            self._note(payload, self._row, checking.fault_in(payload, self._row))
            return True
        self.add(self._output.as_it_came)
        return False

    def add(self, piece: bytes) -> None:
        if self._pieces is None:
            return
        if self._size + len(piece) > MAX_CHECKED_BYTES or not self._aside.reserve(len(piece)):
            self._let_go()
            return
        self._pieces.append(piece)
        self._size += len(piece)
        self._expiry = self._expiry or asyncio.get_running_loop().call_later(COLLECT_SECONDS, self._let_go)

    def later(self) -> None:
        """Once the answer has gone."""
        self._flow.stop_clock()
        self._aside.start(self._look())

    async def _look(self) -> None:
        flow, pieces = self._flow, self._pieces
        try:
            with contextlib.suppress(TransportError, TimeoutError):
                if flow.tool.settings.mode == "observe":
                    await _observe_request(flow)
                if pieces is not None and self._aside.allows(self._size):
                    await self._look_at(b"".join(pieces))
        finally:
            self._let_go()
            flow.record()

    async def _look_at(self, body: bytes) -> None:
        flow, output, row = self._flow, self._output, self._row
        body = bodies.start_of(body, output.headers.get("Content-Encoding"), MAX_CHECKED_BYTES + 1)
        payload = structs.replace(
            output.as_payload(flow.terms, WayBack(flow.lineage.steps if flow.lineage else None)), data=body
        )
        source = flow.terms.source
        if len(body) > MAX_CHECKED_BYTES:
            return
        if flow.tool.settings.mode == "observe" and (
            source.framing != "none" or bare.is_asked(payload, source, flow.reader)
        ):
            await self._observe(payload)
        elif row:
            is_quick = row is JSON and checking.is_sound(payload)
            fault = None if is_quick else await _if_free(flow, checking.fault_in, payload, row, size=len(body))
            self._note(payload, row, fault)

    async def _observe(self, payload: Payload) -> None:
        flow, source = self._flow, self._flow.terms.source
        try:
            is_quick = effort.is_quick(payload, source, flow.reader)
            done = await _if_free(
                flow, translation.translate, payload, source, flow.reader, size=len(payload.data), is_quick=is_quick
            )
        except ToolResponseError as error:
            if not payload.failed:
                flow.note(error.fault)
            return
        if done and done.format:
            flow.direction = Direction(
                done.source_format, done.format, done.source_version, flow.terms.version_of(flow.reader)
            )
            flow.tool.saw(done.source_format, done.source_version, flow.terms)
            if done.is_success:
                self._aside.watch(
                    flow, Payload(done.body, done.content_type, way=payload.way), done.format, done.source_format
                )
        flow.note(*done.faults if done else ())

    def _note(self, payload: Payload, row: Format, fault: Fault | None) -> None:
        flow = self._flow
        if fault:
            flow.note(Fault(fault.reason, f"it was relayed, though it does not parse: {fault.message}"))
        elif payload.data:
            if flow.terms.source.contract_file is None:  # under a contract, nothing has shown its version
                flow.direction = Direction(row.name, row.name, bare.NO_VERSION, bare.NO_VERSION)
                flow.tool.last_seen = row.name, bare.NO_VERSION
            self._aside.watch(flow, payload, row.name, row.name)

    def _let_go(self) -> None:
        self._aside.reserve(-self._size)
        self._pieces, self._size = None, 0
        if self._expiry:
            self._expiry.cancel()


async def _observe_request(flow: Flow) -> None:
    needs, request = flow.terms.router.needs(flow.lineage, flow.reader), flow.request
    if not needs.head:
        return
    body = request.body if isinstance(request.body, bytes) else b"" if request.body is None else None
    body = body and bodies.start_of(body, request.headers.get("Content-Encoding"), MAX_CHECKED_BYTES + 1)
    is_read = needs.body and body is not None and len(body) <= MAX_CHECKED_BYTES
    given = outgoing.as_given(request, needs, body if is_read else None)
    arguments = given, flow.terms.source, flow.reader, flow.lineage.steps if flow.lineage else None
    try:
        sending = await _if_free(
            flow, requests.plan, *arguments, size=len(body or b""), is_quick=False if needs.runs_code else None
        )
        flow.note(*sending.faults if sending else ())
    except ToolResponseError as error:
        flow.note(Fault(ToolReason.BAD_REQUEST, error.message))


async def _if_free(
    flow: Flow, work: Callable[..., T], *arguments: object, size: int, is_quick: bool | None = None
) -> T | None:
    """As `Tool.run`, but None if it needs a worker and none is free."""
    if size < SMALL_BYTES if is_quick is None else is_quick:
        return work(*arguments)
    async with asyncio.timeout(COLLECT_SECONDS):
        return await flow.tool.lane.run_if_free(work, *arguments, size=size)


def _learning(
    flow: Flow, watcher: Watcher, payload: Payload, name: str, was_xml: bool, path: str | None
) -> Callable[[], Awaitable[None]]:
    tool, terms, reader, replica = flow.tool, flow.tool.terms, flow.reader, flow.replica
    method, path = (flow.request.method, flow.request.rest) if path is None else ("", path)
    source = replace(flow.terms.source, framing="none") if tool.settings.envelope == "mcp" else flow.terms.source
    note_format = _noting_format(flow, watcher, name)

    async def learn() -> None:
        note_format()
        size = len(payload.data)
        is_quick = size < SMALL_BYTES or (name == JSON.name and size <= PASSED_JSON_BYTES)  # most of it is skipped over
        values, is_untyped = await tool.run(
            checking.shapes_in, payload, name, source, reader, size=size, is_quick=is_quick
        )
        if terms is tool.terms:
            watcher.learn(method, path, values, is_untyped or was_xml, replica, is_by_line=name == "jsonl")

    return learn


def _noting_format(flow: Flow, watcher: Watcher, name: str) -> Callable[[], None]:
    """A caller may choose the format, by a header, `?format=xml` or `/7.xml`. So each choice is learned apart."""
    if flow.terms.source.framing != "none" or flow.tool.settings.envelope == "mcp":
        return lambda: None
    request, given = flow.request, flow.request.headers
    in_url = _A_FORMAT.findall(f"{request.rest[-6:]}?{request.query[:1024]}".lower())
    asked = given.get("Accept"), media_type_of(given.get("Content-Type", "")), flow.reader.accepts, *in_url
    name = JSON.name if name == "jsonl" else name  # a request's body may ask for a stream
    return functools.partial(watcher.learn_format, request.method, request.rest, asked, name, flow.replica)


def _body_names(flow: Flow, content_type: str) -> bool:
    """Whether the request's body may have chosen this format, as `{"format": "csv"}` does."""
    body, subtype = flow.request.body, media_type_of(content_type).partition("/")[2]
    return bool(subtype) and isinstance(body, bytes) and subtype in body[:1024].decode("latin-1").lower()


def _reads_as_the_pod_does(flow: Flow) -> bool:
    """A call that asks for another version gets another shape. The envelope's own two differ only outside it."""
    own, reader = flow.terms.reader, flow.reader
    if reader is own:
        return flow.terms is flow.tool.terms or flow.tool.settings.url is None
    between = flow.terms.source.envelopes.result.between(own.version.rank, reader.version.rank)
    return reader.rank == own.rank and not any(len(path) > 1 for change in between for path in change.paths)
