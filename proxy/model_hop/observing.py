"""`observe` mode. The client and the server get each other's bytes, even where the judge has to give up."""

import asyncio
import contextlib
from collections.abc import Iterator

from proxy.model_hop import failures, stream
from proxy.model_hop.judging import Judging
from proxy.model_hop.upstream import ModelServer, Prompt, is_readable_reply, is_stream
from proxy.transport import bodies, headers
from proxy.transport.bodies import Body, Parcel, Stream
from proxy.transport.errors import TransportError
from proxy.transport.outbound import Answer
from shims.apis import Exchange
from shims.apis.commands import Ask, Settle, StreamCommand
from shims.faults import Fault


async def carry(judging: Judging, prompt: Prompt, server: ModelServer) -> None:
    inbound, came = judging.inbound, Body(judging.inbound.hold)
    try:
        await prompt.read(into=came)
        if exchange := judging.exchange:
            exchange.start()
    except ConnectionError:
        raise
    except Exception as error:
        judging.count(judging.fault_of(error))
        await server.pass_through(inbound, _Resumed(came, inbound.stream()))
        return
    del came
    with await prompt.send(Ask(), keep=False) as answer:
        if not (exchange and is_readable_reply(answer)):
            await judging.relay(answer)
        elif is_stream(answer):
            await _Shadow(judging, exchange).carry(answer)
        else:
            await _carry_whole(judging, exchange, answer)


async def _carry_whole(judging: Judging, exchange: Exchange, answer: Answer) -> None:
    came = Body(judging.hold)
    try:
        reply, _ = await judging.unpack(answer, await answer.read_into(came))
        await judging.whole(exchange, reply)
    except Exception as error:
        headers.set_verdict(answer.headers, judging.count(judging.fault_of(error)))
        await judging.inbound.relay(answer, came.content)
    else:
        headers.set_verdict(answer.headers, judging.count())
        await judging.inbound.send(answer.status, answer.headers, came.content)


class _Shadow:
    """The client gets each piece of a stream before the exchange does."""

    def __init__(self, judging: Judging, exchange: Exchange) -> None:
        self._judging, self._exchange = judging, exchange
        self._is_judging = True
        self._showing: asyncio.Future[None] | None = None  # it goes on if the client hangs up, having had it all

    async def carry(self, answer: Answer) -> None:
        inbound = self._judging.inbound
        inflater = bodies.inflater_for(answer.headers.get("Content-Encoding"))
        has_shortcut = not (inflater or self._judging.recording)
        await inbound.begin(answer.status, answer.headers)
        with self._giving_up_on_errors():
            self._exchange.begin_stream()
        try:
            while piece := await answer.read_some():
                await inbound.write(piece)
                if self._is_judging and not (has_shortcut and self._exchange.passes(piece)):
                    self._showing = asyncio.ensure_future(self._show(piece, inflater))
                    await asyncio.shield(self._showing)
            await inbound.end()
        except TransportError as error:
            await asyncio.shield(self._end(self._judging.fault_of(error)))
            inbound.break_off()
        except (asyncio.CancelledError, ConnectionError):
            await asyncio.shield(self._end(failures.GONE))
            raise
        else:
            await asyncio.shield(self._end(None))

    async def _show(self, piece: bytes, inflater: bodies.Inflater | None) -> None:
        judging, exchange = self._judging, self._exchange
        with self._giving_up_on_errors():
            for chunk in stream.slices(piece, inflater):
                await self._settle_if_asked(await stream.feed(judging, exchange, chunk))
                await judging.charge(exchange)

    async def _end(self, fault: Fault | None) -> None:
        judging, exchange = self._judging, self._exchange
        if self._showing:
            await self._showing
        if self._is_judging:
            with self._giving_up_on_errors():
                await self._settle_if_asked(await judging.step(exchange.held_bytes, exchange.end, fault))
            judging.count()

    @contextlib.contextmanager
    def _giving_up_on_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._is_judging = False
            self._judging.count(self._judging.fault_of(error))

    async def _settle_if_asked(self, commands: list[StreamCommand]) -> None:
        for command in commands:
            if isinstance(command, Settle):
                await self._judging.settle(self._exchange, command)


class _Resumed:
    """A request that has passed a limit, to be forwarded all the same."""

    def __init__(self, came: Body, rest: Stream | None) -> None:
        self._came, self._rest = Parcel(came.content), rest

    async def read_some(self) -> bytes | memoryview:
        return await self._came.read_some() or (await self._rest.read_some() if self._rest else b"")
