"""A channel in front of a tool of streamable HTTP, whose session the sidecar keeps for the client."""

import asyncio
import contextlib

from msgspec import structs

from proxy.tool_hop.mcp import incoming, link, replies
from proxy.tool_hop.mcp.channel import Channel, Posting, Write
from proxy.tool_hop.mcp.flow import McpFlow
from proxy.tool_hop.mcp.link import REVISION, SESSION
from proxy.tool_hop.mcp.replies import Reply
from proxy.tool_hop.mcp.shared import Shared
from proxy.tool_hop.mcp.streamable import Streamable
from proxy.tool_hop.messages import Request
from shims.mcp import messages, mirrors
from shims.mcp.events import Event

PING_SECONDS = 15  # Python's client gives up a stream that is silent for five minutes
CLOSE_SECONDS = 2
RESUME_SECONDS = 1

_PING = Event.of(b": ping\n\n")


class Bridge(Channel):
    def __init__(self, shared: Shared, opening: Request, write: Write, tool: Streamable) -> None:
        super().__init__(shared, opening, write)
        self._tool, self._latest_headers = tool, opening.headers
        self._hello: McpFlow | None = None
        self._listener: asyncio.Task[None] | None = None
        self._may_listen = True
        self._has_ended = asyncio.Event()

    async def stay_open(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_ended.wait(), PING_SECONDS)
                return
            await self.write(_PING)

    async def run(self, posting: Posting) -> None:
        await super().run(posting)
        if posting.flow.ends_session:
            self._has_ended.set()

    def relays(self, status: int) -> bool:
        """The client can get a new token. Any other status would leave it waiting for an answer."""
        return status in (401, 403)

    async def _deliver(self, flow: McpFlow) -> None:
        given = flow.request.headers
        if flow.has(messages.DISCOVER) and mirrors.METHOD not in given:  # the client then sends `initialize`
            refusal = messages.error(flow.messages[0].id, messages.METHOD_NOT_FOUND, "HTTP+SSE has no such method")
            await incoming.answer(flow, Reply(200, body=refusal))
            return
        given["Accept"] = f"{replies.JSON}, {replies.EVENT_STREAM}"
        flow.request.query, self._latest_headers = self._opening.query, given
        if flow.has(messages.INITIALIZE):
            self._hello = flow
        elif hello := self._hello:
            given.update([each for each in ((SESSION, hello.opened), (REVISION, hello.awaited.revision)) if each[1]])
        position = await self._tool.deliver(flow)
        while flow.waiting and position.id:  # this client could not resume the stream itself
            await asyncio.sleep(float(position.retry) / 1000 if position.retry.isdigit() else RESUME_SECONDS)
            position = await self._tool.deliver(flow, position.id)
        if SESSION in given and self._may_listen and (self._listener is None or self._listener.done()):
            listening = self._own_request("GET")
            self._listener = self._in_background(listening, self._listen(listening))

    async def _listen(self, posting: Posting) -> None:
        """For what the tool says unasked. If the stream ends, the client's next message opens it again."""
        await self._send_own(posting)
        self._may_listen = posting.reply.status != 405

    async def _leave_tool(self) -> None:
        if self._hello and self._hello.opened:
            self._latest_headers[SESSION] = self._hello.opened
            closing = self._own_request("DELETE")
            closing.flow.request.deadline = closing.flow.arrival + CLOSE_SECONDS
            await self._send_own(closing)

    def _own_request(self, method: str) -> Posting:
        given = link.own_headers(self._latest_headers, "")
        return Posting(self._shared, structs.replace(self._opening, method=method, headers=given), self)

    async def _send_own(self, posting: Posting) -> None:
        with contextlib.suppress(ConnectionError):
            async with posting.flow as flow, flow.limits():
                await self._tool.deliver(flow)
