"""Serves an MCP tool's routes: streamable HTTP at /tools/NAME, and HTTP+SSE at /tools/NAME/sse."""

import asyncio
import contextlib
import ipaddress
import secrets
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from multidict import CIMultiDict

from proxy.resources import Resources
from proxy.tool_hop.aside import Aside
from proxy.tool_hop.mcp import incoming, replies
from proxy.tool_hop.mcp.bridge import Bridge
from proxy.tool_hop.mcp.channel import Channel, Posting, Write, no_channel
from proxy.tool_hop.mcp.flow import McpFlow
from proxy.tool_hop.mcp.own_client import OwnClient
from proxy.tool_hop.mcp.replies import Reply
from proxy.tool_hop.mcp.shared import Shared
from proxy.tool_hop.mcp.sse_relay import SseRelay
from proxy.tool_hop.mcp.streamable import Streamable
from proxy.tool_hop.messages import CallError, Request, explained
from proxy.tool_hop.negotiation import READER_VERSION
from proxy.tool_hop.tool import Tool
from proxy.transport import bodies, headers
from proxy.transport.bodies import Body
from proxy.transport.errors import Problem, TransportError
from proxy.transport.inbound import Inbound
from shims import sse
from shims.faults import ToolReason, ToolResponseError
from shims.mcp import messages
from shims.mcp.events import Event
from shims.mcp.messages import END_BYTES

MAX_STREAMS = 1024  # that listen, for each tool

_STREAMABLE, _SSE, _MESSAGES = "", "/sse", "/messages"
_METHODS = {_STREAMABLE: ("GET", "POST", "DELETE", "OPTIONS"), _SSE: ("GET",), _MESSAGES: ("POST",)}


class DirectCaller:
    """The answers go into the answer to the request itself."""

    def __init__(self, inbound: Inbound) -> None:
        self._inbound, self._is_stream = inbound, False

    async def send(self, reply: Reply) -> None:
        await self._inbound.send(reply.status, reply.headers, reply.body)

    async def begin(self, reply: Reply) -> None:
        self._is_stream = True
        await self._inbound.begin(reply.status, reply.headers)

    async def write(self, event: Event) -> None:
        await self._inbound.write(event.text)

    async def end(self, *, is_broken: bool = False) -> None:
        if is_broken:
            return self._inbound.break_off()
        return await self._inbound.end()

    async def fail(self, reply: Reply, *, is_awaited: bool) -> None:
        if not self._inbound.has_begun:
            await self.send(reply)
        elif self._is_stream:
            await self._inbound.end(Event.carrying(reply.body).text if is_awaited else b"")
        else:
            self._inbound.break_off()


class McpEndpoint:
    def __init__(self, tool: Tool, resources: Resources, aside: Aside | None = None) -> None:
        self.tool, self._shared = tool, Shared(tool, resources, aside or Aside(resources.log))
        self._streamable, self.speaks_sse = Streamable(self._shared), self._shared.speaks_sse
        self._channels: dict[str, Channel] = {}
        self._streams = 0

    @property
    def can_probe(self) -> bool:
        return self.tool.terms.source.contract is not None

    async def probe(self) -> None:
        async with self.own_client() as client:
            await client.recognise(await client.listed())

    def own_client(self, revision: str | None = None) -> contextlib.AbstractAsyncContextManager[OwnClient]:
        """Entering it, and each of its methods, raises `ToolResponseError`. It insists on any `revision`."""
        return OwnClient(self._shared, self._channel, revision).connected()

    async def serve(self, inbound: Inbound, rest: str, refusal: CallError | None) -> None:
        shared, route = self._shared, rest.rstrip("/")
        given = shared.service.with_credentials(headers.end_to_end(inbound.headers), inbound.id)
        headers.accept_only_readable_encodings(given)
        if "Origin" in inbound.headers:  # the tool's CORS headers must name the page's own
            given["Origin"] = inbound.headers["Origin"]
        place = "" if route else rest, inbound.query, inbound.headers.get("Host", "")
        request = Request(inbound.method, given, None, inbound.id, *place)
        refusal = self._refusal(inbound, route, refusal)
        channel = self._channels.get(parse_qs(inbound.query).get("session_id", [""])[0]) if route else None
        if channel and route == _MESSAGES and not refusal:
            return await self._post(inbound, request, channel)
        async with McpFlow(shared, request, DirectCaller(inbound), inbound) as flow:
            if refusal or route == _MESSAGES:
                raise refusal or no_channel()
            await self._read(inbound, flow)
            with self._listening() if flow.is_listening else contextlib.nullcontext():
                if route == _SSE:
                    return await self._keep_channel(inbound, flow)
                with inbound:
                    async with flow.limits():
                        await self._streamable.deliver(flow)
        return None

    def _channel(self, opening: Request, write: Write) -> Channel:
        shared = self._shared
        return (
            SseRelay(shared, opening, write) if shared.speaks_sse else Bridge(shared, opening, write, self._streamable)
        )

    def _refusal(self, inbound: Inbound, route: str, refusal: CallError | None) -> CallError | None:
        if refusal and not (refusal.status == 403 and all(map(_is_loopback, inbound.headers.getall("Origin")))):
            return refusal
        if route not in _METHODS or (route == _STREAMABLE and self._shared.speaks_sse):
            served_at = self._shared.route + (_SSE if self._shared.speaks_sse else "")
            return CallError(ToolReason.BAD_REQUEST, f"this MCP tool is served at {served_at}", 404)
        allowed = [method for method in _METHODS[route] if method in (self.tool.settings.methods or [method])]
        if inbound.method not in allowed:
            names = ", ".join(allowed)
            return CallError(ToolReason.BAD_REQUEST, f"the method is not one of {names}", 405, {"Allow": names})
        return None

    async def _read(self, inbound: Inbound, flow: McpFlow) -> None:
        given, body = flow.request.headers, Body(flow.request_hold)
        try:
            whole = await inbound.read(None if inbound.has_arrived else self._shared.seconds, body)
            if "Content-Encoding" in given:
                whole = await bodies.inflated(whole, given["Content-Encoding"], flow.request_hold)
                headers.drop_body_headers(given)
        except TransportError as error:
            if error.problem in (Problem.REQUEST_TOO_LARGE, Problem.OVERLOADED):
                await _salvage(inbound, body, flow)
            raise error if flow.waiting else _with_its_status(explained(error)) from None
        await flow.take(whole)
        terms, asked = flow.terms, inbound.headers.get(READER_VERSION, "").strip()
        contract = terms.source.contract
        version = contract.find(asked) if contract and asked else None
        if version and version.rank != flow.reader.rank:
            flow.reader = replace(flow.reader, rank=version.rank)
        flow.use_contract()
        if contract and asked and not version:
            message = f"{READER_VERSION} names no version; allowed: {', '.join(terms.versions)}"
            raise ToolResponseError(ToolReason.BAD_REQUEST, message)

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        """A stream that only listens may never end, so no drain waits for it."""
        if self._streams >= MAX_STREAMS:
            raise ToolResponseError(ToolReason.OVERLOADED, f"{MAX_STREAMS} streams are listening to this tool")
        drain = self._shared.drain
        self._streams += 1
        drain.leave("tool")
        try:
            yield
        finally:
            self._streams -= 1
            drain.enter("tool")

    async def _keep_channel(self, inbound: Inbound, flow: McpFlow) -> None:
        async with self._channel(flow.request, flow.caller.write) as channel:
            with inbound:
                async with flow.limits():
                    if refusal := await channel.open():
                        return await incoming.answer(flow, refusal)
                flow.listen()
                await self._serve_channel(flow, channel)
        return await flow.caller.end()

    async def _serve_channel(self, flow: McpFlow, channel: Channel) -> None:
        key = secrets.token_hex(16)
        stream = Reply(200, CIMultiDict({"Content-Type": replies.EVENT_STREAM, "Cache-Control": "no-store"}))
        address = f"{self._shared.route}{_MESSAGES}?session_id={key}"
        self._channels[key] = channel
        try:
            await flow.caller.begin(flow.label(stream))
            await flow.caller.write(Event.of(sse.write(address.encode(), "endpoint")))
            await channel.stay_open()
        finally:
            del self._channels[key]

    async def _post(self, inbound: Inbound, request: Request, channel: Channel) -> None:
        posting = Posting(self._shared, request, channel, inbound)
        async with contextlib.AsyncExitStack() as until_handed_over:
            await until_handed_over.enter_async_context(posting.flow)
            await self._read(inbound, posting.flow)
            with inbound:  # the sidecar may have to refuse it
                channel.admit()
            until_handed_over.pop_all()
            await channel.start(posting)
        await inbound.send(posting.reply.status, posting.reply.headers, posting.reply.body)


async def _salvage(inbound: Inbound, body: Body, flow: McpFlow) -> None:
    """Reads a body that cannot be held to its end, for the id that its refusal must have."""
    head, tail = body.content[:END_BYTES], body.content[-END_BYTES:]
    rest = inbound.stream()
    async with asyncio.timeout_at(flow.request.deadline):
        while rest and (piece := await rest.read_some()):
            tail = (tail + piece)[-END_BYTES:]
    flow.expect(messages.salvage(head, tail))


def _with_its_status(error: ToolResponseError) -> CallError:
    """With no id to answer, only a status can tell the client."""
    reason = ToolReason[error.reason.upper()]
    return error if isinstance(error, CallError) else CallError(reason, error.message, reason.status)


def _is_loopback(origin: str) -> bool:
    try:
        host = urlsplit(origin).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
