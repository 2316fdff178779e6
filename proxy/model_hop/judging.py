"""Runs the judge on one exchange: off the event loop when the work may be long, within the budget, and counted once.

Work that changes nothing goes to a worker process. A stream's state cannot travel, so its work goes to a thread.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TypeVar, TypeVarTuple

from yarl import URL

from proxy.model_hop import failures
from proxy.model_hop.capture import Capture, Recording
from proxy.model_hop.raw_text import RawFetch, RawSupport
from proxy.model_hop.schemas import SharedSchemas
from proxy.settings import Settings
from proxy.telemetry import conventions
from proxy.telemetry.logs import Log
from proxy.telemetry.metrics import ModelSeries
from proxy.telemetry.outcome import Outcome
from proxy.telemetry.recorder import Recorder
from proxy.transport import bodies, headers
from proxy.transport.budget import AnswerHold, Share
from proxy.transport.errors import TransportError
from proxy.transport.inbound import Inbound
from proxy.transport.outbound import Answer
from proxy.transport.workers import Lane
from shims.apis import Api, Exchange, Policy
from shims.apis.commands import Ask, Settle, StreamCommand, WholeCommand
from shims.apis.raw_text import Tap
from shims.calls import RawText
from shims.faults import Fault

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# How much of each kind of work runs on the loop. The slowest input of that size takes less than 0.1 s.
INLINE_BYTES = 16 << 10  # of anything that may have to be repaired
INLINE_HEALTHY_REPLY_BYTES = 64 << 10
INLINE_REQUEST_BYTES = 512 << 10

_THREADS = ThreadPoolExecutor(2, "judge")  # each one more would take the interpreter from the loop for longer


def policy_of(settings: Settings) -> Policy:
    retries = 0 if settings.model_mode == "observe" else settings.model_retries
    return Policy(settings.model_mode, settings.cut_call, settings.think_tags, settings.max_body_bytes, retries)


def _size(raw: RawText | None) -> int:
    return len(raw.text) if raw else 0


@dataclass(frozen=True, slots=True)
class Context:
    """What all exchanges share."""

    policy: Policy
    url: URL  # of the model server
    replica_header: str | None
    series: ModelSeries
    recorder: Recorder
    log: Log
    share: Share
    lane: Lane
    capture: Capture | None
    schemas: SharedSchemas
    raw: RawSupport | None  # unless the raw text is never asked for


class Judging:
    """What it holds of the budget is given back at the end of `with`."""

    def __init__(self, inbound: Inbound, api: Api, context: Context) -> None:
        self.inbound, self.api = inbound, api
        self.hold = AnswerHold(context.share)
        self.exchange: Exchange | None = None  # from `open` on, if the request can be read
        self.recording: Recording | None = None
        self.raw: RawFetch | None = None  # from `open` on, if the API has raw text
        self.is_in_thread = False
        self._context = context
        self._schemas: dict[str, bytes] = {}
        self._started, self._overhead = perf_counter(), 0.0
        self._is_counted = False
        self._replica: dict[str, str] | None = None
        self._status: int | None = None  # of the server's latest answer
        self._model = ""
        tracer = context.recorder.tracer
        self.span = tracer.begin(inbound.headers, is_client=True) if tracer else None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.hold.release()
        if self._schemas:
            self._context.schemas.release(self._schemas)

    @property
    def tap(self) -> Tap | None:
        return self.raw.tap if self.raw else None

    @property
    def is_strict(self) -> bool:
        return self._context.policy.mode == "strict"

    async def open(self, body: bytes) -> None:
        context = self._context
        if request := await self._run_pure(self.api.read_request, body, INLINE_REQUEST_BYTES):
            self._schemas, self._model = context.schemas.take(request.constraints.tools.schemas), request.model
            self.exchange = Exchange(self.api, request, context.policy)
            if context.raw and self.api.raw_source:
                self.raw = RawFetch(context.raw, self.api.raw_source, request, self.inbound.headers)
            self.recording = context.capture.start(body, self.hold.budget) if context.capture else None

    def note_answer(self, answer: Answer) -> None:
        self._replica, self._status = answer.replica(self._context.replica_header), answer.status

    async def edited(self, ask: Ask, request: bytes) -> bytes | None:
        return await self._run_pure(ask.edited, request, INLINE_BYTES)

    async def unpack(self, answer: Answer, body: bytes) -> tuple[bytes, bytes]:
        """Of a whole reply as it was sent: what is to be judged, and what the client gets if that is healthy."""
        encoding = answer.headers.get("Content-Encoding")
        text = await bodies.inflated(body, encoding, self.hold) if encoding else body
        stripped = tap.whole(text) if (tap := self.tap) else text
        if stripped is text:
            return text, body
        headers.drop_body_headers(answer.headers)
        return stripped, stripped

    async def whole(self, exchange: Exchange, body: bytes) -> WholeCommand:
        self.record(exchange, body, is_stream=False)
        raw = await self.raw.text() if self.raw else None
        judge, started = exchange.whole_judge, perf_counter()
        is_quick = len(body) <= INLINE_HEALTHY_REPLY_BYTES and judge.cost_of_schemas(body) <= INLINE_BYTES
        reply = judge.judge_if_healthy(body, raw) if is_quick else None
        self._overhead += perf_counter() - started
        if reply is None:
            inline_bytes = INLINE_BYTES - _size(raw) if is_quick else 0
            reply = await self._run_pure(partial(judge.judge, raw=raw), body, inline_bytes)
        self._note_raw(raw if reply.has_read_raw else None, is_first=not exchange.has_asked_again)
        return exchange.take_whole(body, reply)

    async def settle(self, exchange: Exchange, command: Settle) -> list[StreamCommand]:
        if not (command.takes_raw and self.raw):
            return await self.step(command.size, exchange.settle)
        raw, is_first = await self.raw.text(), not exchange.has_asked_again
        commands = await self.step(command.size + _size(raw), exchange.settle, raw)
        self._note_raw(raw if exchange.has_read_raw else None, is_first=is_first)
        return commands

    def _note_raw(self, read: RawText | None, *, is_first: bool) -> None:
        if self.raw and self.raw.is_wanted:
            self._context.series.raw["read" if read else "unavailable"].inc()
        if read and is_first and self.recording:
            self.recording.raw = read.text

    def record(self, exchange: Exchange, piece: bytes, *, is_stream: bool) -> None:
        if self.recording and not exchange.has_asked_again:
            self.recording.add(piece, is_stream=is_stream)

    async def step(self, size: int, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """A step of a stream, which has about `size` bytes to work through."""
        started = perf_counter()
        if size <= INLINE_BYTES:
            result = work(*arguments)
        else:
            self.is_in_thread = True  # and it stays so if this is cancelled, since a thread goes on
            result = await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
            self.is_in_thread = False
        self._overhead += perf_counter() - started
        return result

    async def charge(self, exchange: Exchange) -> None:
        """Charges the budget with what the stream holds now, and returns when more may be read."""
        tap = self.tap
        if change := exchange.held_bytes + (tap.held_bytes if tap else 0) - self.hold.size:
            self.hold.grow(change)
            if self.hold.must_wait:
                await self.hold.room()

    async def relay(self, answer: Answer) -> None:
        """Passes on an answer that is not judged."""
        if answer.status >= 400:
            headers.set_verdict(answer.headers, self.count(failures.of_status(answer.status)))
        else:
            self.count(judged=False)
        await self.inbound.relay(answer)

    def fault_of(self, error: Exception) -> Fault:
        """Why the exchange could not be judged."""
        if isinstance(error, failures.NoReplyError):
            return error.fault
        if isinstance(error, TransportError):
            return failures.of_transport(error)
        self._context.log.internal_error(error)
        return failures.INTERNAL

    def count(self, *more: Fault, judged: bool = True) -> list[Fault]:
        """Returns all the faults. Only the first call counts them."""
        faults = self.exchange.faults if self.exchange else []
        faults += [fault for fault in more if fault not in faults]
        if self._is_counted:
            return faults
        self._is_counted, inbound = True, self.inbound
        if (raw := self.raw) and raw.tap and raw.tap.is_refused:  # the option may be why, so a retry goes without
            raw.pause_option()
        seconds, url = perf_counter() - self._started, self._context.url
        replica = self._replica or {"upstream": f"{url.host_subcomponent}:{url.port}"}
        outcome = Outcome(
            "model", self.api.name, inbound.id, replica, faults, seconds, self._overhead, is_judged=judged
        )
        if self.recording:
            outcome.transcript = self.recording.close()
        if self.exchange and self.exchange.retry_tokens:
            self._context.series.retry_tokens.inc(self.exchange.retry_tokens)
        self._context.recorder.record(outcome, self._context.series)
        if self.span:
            self.span.end(conventions.of_model(self.api.name, self._model, url, self._status), outcome)
        return faults

    def count_hang_up(self) -> None:
        """Clients hang up as soon as they have read a stream's last event, and that is no fault."""
        if self.exchange and self.exchange.is_complete:
            self.count()
        else:
            self.count(failures.GONE)

    async def _run_pure(self, work: Callable[[bytes], T], body: bytes, inline_bytes: int) -> T:
        started = perf_counter()
        result = work(body) if len(body) <= inline_bytes else await self._context.lane.run(work, body, size=len(body))
        self._overhead += perf_counter() - started
        return result
