"""One reply's way back to the client, through its judge: whole, streamed, or unread."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

from aiohttp import ClientResponse, SocketTimeoutError, StreamReader, web
from multidict import CIMultiDict

from proxy.http import bodies, headers, outbound, workers
from proxy.http.bodies import Body, EncodingError, Inflater, OverloadedError, TooLargeError
from proxy.http.headers import Headers
from proxy.http.inbound import Inbound
from proxy.model.capture import Capture, Recording
from proxy.telemetry.metrics import UNJUDGED, ModelSeries
from proxy.telemetry.recorder import Recorder
from shims.apis import Api, Exchange, Policy
from shims.faults import Fault, ModelReason, verdict_of

T = TypeVar("T")

INLINE_BYTES = 512 << 10

_GONE = Fault(ModelReason.CLIENT_GONE, "the client hung up")


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    heartbeat_seconds: float
    series: ModelSeries
    recorder: Recorder
    capture: Capture | None


class UpstreamError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def transport_fault(error: BaseException, otherwise: ModelReason) -> Fault:
    if isinstance(error, SocketTimeoutError):
        return Fault(ModelReason.TIMEOUT, "the model server went silent (QWEN_MODEL_IDLE_SECONDS)")
    return Fault(otherwise, f"the connection to the model server failed: {outbound.describe(error)}")


class Reply:
    def __init__(self, inbound: Inbound, api: Api, context: Context) -> None:
        self._inbound, self._api, self._context = inbound, api, context
        self._observes = context.policy.mode == "observe"
        self._started, self._overhead, self._recorded = perf_counter(), 0.0, False
        self._exchange: Exchange | None = None
        self._recording: Recording | None = None
        self._is_streaming = False

    async def open(self, request: bytes) -> Exchange:
        self._exchange = await self._judge(lambda: Exchange(self._api, request, self._context.policy), len(request))
        if self._context.capture:
            self._recording = self._context.capture.start(self._api.name, request, self._inbound.hold)
        return self._exchange

    async def carry(self, response: ClientResponse) -> None:
        assert self._exchange
        answer, status = headers.end_to_end(response.headers), response.status
        if status >= 400:
            reason = ModelReason.BAD_REQUEST if status < 500 and status != 429 else ModelReason.UPSTREAM_ERROR
            headers.set_verdict(answer, self._record(Fault(reason, f"the model server answered HTTP {status}")))
        elif (
            status < 300
            and self._exchange.judged
            and answer.get("Content-Encoding", "").lower() in ("", *bodies.ENCODINGS)
        ):
            is_stream = answer.get("Content-Type", "").lower().startswith("text/event-stream")
            await (self._stream if is_stream else self._whole)(self._exchange, response, answer)
            return
        self._record(judged=False)
        await self._inbound.relay(status, answer, response.content)

    async def fail(self, fault: Fault) -> None:
        faults = self._record(fault)
        if self._inbound.response:
            return self._inbound.break_off()
        return await self._send_error(fault, faults)

    def abandon(self) -> None:
        """Clients hang up as soon as they have read a stream's last event, and that is no fault."""
        if self._exchange and self._is_streaming and not self._recorded:
            self._exchange.end(_GONE)
            self._record()
        self._record(_GONE)

    async def _whole(self, exchange: Exchange, response: ClientResponse, answer: Headers) -> None:
        inbound, collected = self._inbound, Body(self._inbound.hold)
        try:
            sent = await collected.read(response.content)
            collected.pieces = [sent]
            text = await bodies.inflated(sent, answer.get("Content-Encoding"), inbound.hold)
        except outbound.TRANSPORT_ERRORS as error:
            raise UpstreamError(transport_fault(error, ModelReason.STREAM_INTERRUPTED)) from None
        except (TooLargeError, OverloadedError, EncodingError) as error:
            if not self._observes:
                raise UpstreamError(_unreadable(error)) from None
            self._record(judged=False)
            await inbound.relay(response.status, answer, response.content, collected.pieces)
            return
        if self._recording:
            self._recording.add(text)
        body = await self._judge(lambda: exchange.whole(text), 8 * len(text))
        faults = self._record()
        if exchange.refusal:
            await self._send_error(exchange.refusal, faults)
            return
        if body is not text:
            headers.forget_the_bytes(answer)
        headers.set_verdict(answer, faults)
        await inbound.send(response.status, answer, sent if body is text else body)

    async def _stream(self, exchange: Exchange, response: ClientResponse, answer: Headers) -> None:
        inflater = bodies.inflater_for(answer.get("Content-Encoding"))
        if not self._observes:
            headers.forget_the_bytes(answer)
        client = await self._inbound.begin(response.status, answer)
        self._is_streaming = True
        fault = await self._pump(exchange, response.content, inflater, client)
        response.release()  # unless it is at its end this closes the connection, and the generation stops
        rest = await self._judge(lambda: exchange.end(fault), 8 * exchange.held_bytes)
        self._record()
        if fault and self._observes:
            return self._inbound.break_off()
        return await client.write_eof(rest)

    async def _pump(
        self, exchange: Exchange, upstream: StreamReader, inflater: Inflater | None, client: web.StreamResponse
    ) -> Fault | None:
        """Returns at the stream's end, with the fault if that came too soon. It reads only as fast as it can write."""
        hold, interval, held = self._inbound.hold, self._context.heartbeat_seconds, 0
        last_write = perf_counter()
        while not exchange.broken:
            try:
                if interval and exchange.holding:
                    piece = await _read_within(upstream, last_write + interval - perf_counter())
                else:
                    piece = await outbound.read_some(upstream)
            except outbound.TRANSPORT_ERRORS as error:
                return transport_fault(error, ModelReason.STREAM_INTERRUPTED)
            if piece is None:
                await client.write(exchange.heartbeat())
                last_write = perf_counter()
                continue
            if not piece:
                return None
            if self._observes:
                await client.write(piece)
            try:
                for text in inflater.feed(piece) if inflater else (piece,):
                    if self._recording:
                        self._recording.add(text)
                    ready = await self._judge(functools.partial(exchange.feed, text), held)
                    if ready and not self._observes:
                        await client.write(ready)
                        last_write = perf_counter()
                    if exchange.held_bytes != held and not self._observes:
                        hold.grow(exchange.held_bytes - held)
                        held = exchange.held_bytes
                    if exchange.broken:
                        break
            except (OverloadedError, EncodingError) as error:
                return _unreadable(error)
        return None

    async def _judge(self, work: Callable[[], T], size: int) -> T:
        started = perf_counter()
        result = work() if size < INLINE_BYTES else await workers.run(work, size, 0)
        self._overhead += perf_counter() - started
        return result

    async def _send_error(self, fault: Fault, faults: list[Fault]) -> None:
        answer = CIMultiDict({"Content-Type": "application/json"})
        headers.set_verdict(answer, faults)
        await self._inbound.send(fault.reason.status, answer, self._api.error_body(fault))

    def _record(self, *more: Fault, judged: bool = True) -> list[Fault]:
        """Counts the reply, once, and returns all its faults."""
        faults = [*(self._exchange.faults if self._exchange else ()), *more]
        if self._recorded:
            return faults
        self._recorded, series, api = True, self._context.series, self._api.name
        if faults:
            self._context.recorder.record(faults, series.faults, hop="model", api=api, request_id=self._inbound.id)
            if self._recording:
                self._recording.save(faults, self._inbound.id)
        series.replies[api, verdict_of(faults) if judged else UNJUDGED].inc()
        series.duration[api].observe(perf_counter() - self._started)
        series.overhead.observe(self._overhead)
        return faults


async def _read_within(upstream: StreamReader, seconds: float) -> bytes | None:
    """None if nothing arrived in time."""
    if seconds <= 0:
        return None
    try:
        async with asyncio.timeout(seconds) as timer:
            return await outbound.read_some(upstream)
    except TimeoutError:
        if timer.expired():
            return None
        raise


def _unreadable(error: Exception) -> Fault:
    reasons = {TooLargeError: ModelReason.TOO_LARGE, OverloadedError: ModelReason.OVERLOADED}
    return Fault(reasons.get(type(error), ModelReason.MALFORMED_STREAM), str(error))
