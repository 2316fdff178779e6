"""Sends a request to a tool of streamable HTTP, relays its answer, and follows its sessions."""

import contextlib
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache
from msgspec import structs

from proxy.tool_hop.mcp import incoming, link
from proxy.tool_hop.mcp.attempt import Attempt, NoOwnerError, StartAgainError
from proxy.tool_hop.mcp.flow import McpFlow, Nobody, unanswered
from proxy.tool_hop.mcp.link import LAST_EVENT_ID, SESSION, RefusedError
from proxy.tool_hop.mcp.replies import Events, Reply
from proxy.tool_hop.mcp.sessions import RECOVERED, Lease, Session
from proxy.tool_hop.mcp.shared import Shared
from proxy.transport import headers
from proxy.transport.errors import Problem, TransportError
from proxy.transport.outbound import PinnedConnection
from shims.mcp import messages
from shims.mcp.events import Event

PINNED_ATTEMPTS = 3
MAX_SESSIONS = 10_000
MAX_RESUMABLE = 1024
RESUMABLE_SECONDS = 3600

_SESSION_BYTES = 1024  # a longer `initialize` counts as several sessions


@dataclass(slots=True)
class Position:
    """In a stream: the last `id`, after which it can be resumed, and the last `retry`."""

    id: bytes = b""
    retry: bytes = b""


class Streamable:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._sessions = LRUCache[str, Session](MAX_SESSIONS, _weight)  # by the id that the client has
        # By that id, and by a request's id or its progress token.
        self._resumable: TTLCache[tuple[str, bytes], McpFlow] = TTLCache(MAX_RESUMABLE, RESUMABLE_SECONDS)
        self._progressing: dict[tuple[str, bytes], McpFlow] = {}

    async def deliver(self, flow: McpFlow, resume_after: bytes = b"") -> Position:
        """With `resume_after`, it asks for the rest of a stream that has ended too early."""
        tokens = [(flow.session, each.progress_token) for each in flow.waiting.values() if each.progress_token]
        self._progressing.update(dict.fromkeys(tokens, flow))
        session = self._session_of(flow)
        if session:
            for other in session.flows if flow.has(messages.CANCELLED) else ():
                other.heed_cancellations(flow)
            session.flows.add(flow)
        try:
            return await self._deliver(flow, session, resume_after)
        finally:
            if session:
                session.flows.discard(flow)
            if flow.awaited.revision and (opened := self._sessions.get(flow.opened)):
                opened.revision = flow.awaited.revision
            for token in tokens:
                self._progressing.pop(token, None)
            for cancellation in flow.to_cancel:
                self._shared.aside.start(self._notify(flow, cancellation))

    async def _deliver(self, flow: McpFlow, session: Session | None, resume_after: bytes) -> Position:
        shared = self._shared
        # A listening stream must not take away the connection that the session's calls have been using.
        owner = f"{shared.tool.name} listening" if flow.is_listening else shared.tool.name
        with shared.client.pinned(owner) as connection:
            reply = await self._fetch(flow, connection, session, resume_after)
            number = connection.number
            self._follow_session(flow, reply, session)
            if flow.output and shared.tool.watcher:
                shared.tool.watcher.saw_status("", "", reply.status, flow.replica)
            if reply.events:
                with contextlib.closing(reply.events):
                    return await self._relay(flow, reply, reply.events, number)
        await incoming.answer(flow, reply, number)
        return Position()

    def _session_of(self, flow: McpFlow) -> Session | None:
        """One that was opened before the sidecar started still has an owner to find."""
        if not flow.session or flow.has(messages.INITIALIZE):
            return None
        return self._sessions.get(flow.session) or Session(b"", Lease(flow.session))

    async def _fetch(
        self, flow: McpFlow, connection: PinnedConnection, session: Session | None, resume_after: bytes
    ) -> Reply:
        may_renew = flow.request.method == "POST" and not resume_after
        while True:
            lease = session.lease if session else None
            try:
                return await _attempted(flow, connection, session, resume_after)
            except RefusedError as refused:
                return refused.reply
            except NoOwnerError as lost:
                assert session
                if may_renew:
                    await self._renew(flow, connection, session, lease)
                if session.lease is lease or resume_after:
                    flow.ends_session = may_renew and session.has_subscribed
                    return lost.reply
                may_renew = False

    async def _renew(self, flow: McpFlow, connection: PinnedConnection, session: Session, lost: Lease | None) -> None:
        async with session.renewing:
            if session.lease is not lost or not session.hello or session.has_subscribed:
                return
            opened = await Attempt(flow, connection, None).open_session(session)
            if opened and not session.renew(opened, is_stateless=self._shared.settings.stateless):
                flow.note(RECOVERED)

    def _follow_session(self, flow: McpFlow, reply: Reply, session: Session | None) -> None:
        given = reply.headers.get(SESSION)
        if given and reply.status == 200 and flow.has(messages.INITIALIZE) and not flow.is_batch:
            self._sessions[given] = Session(flow.body, Lease(given))
        if session is None:
            return
        session.has_subscribed |= reply.status == 200 and flow.has(messages.SUBSCRIBE)
        if given:
            reply.headers[SESSION] = flow.session
        if flow.request.method == "DELETE" and (reply.status < 300 or reply.status == 404):
            self._sessions.pop(flow.session, None)
        elif reply.status < 300 and not session.hello:
            self._sessions[flow.session] = session

    async def _relay(self, flow: McpFlow, reply: Reply, events: Events, connection: int) -> Position:
        caller, is_listening, is_broken, position = flow.caller, flow.is_listening, False, Position()
        if is_listening:
            flow.listen()
        flow.label(reply)
        if flow.has(messages.CALL):  # its result is still to come, and may change the verdict
            del reply.headers[headers.VERDICT]
        await caller.begin(reply)
        try:
            async for event in events:
                position.id, position.retry = event.id or position.id, event.retry or position.retry
                await caller.write(await self._translated(flow, event, connection))
                if flow.messages and not flow.waiting:
                    events.expect_end()
        except TransportError as error:
            if error.problem is not Problem.BROKEN_OFF:
                raise
            is_broken = True
        if flow.waiting and not is_listening:
            if position.id:  # the server may have closed it on purpose, for the client to come back
                self._resumable.update({(flow.session, id): flow for id in flow.waiting})
            elif self._shared.observes:
                flow.record(unanswered().fault)
            else:
                raise unanswered()
        await caller.end(is_broken=is_broken)
        return position

    async def _translated(self, flow: McpFlow, event: Event, connection: int) -> Event:
        session = flow.session

        def on_progress(token: bytes) -> None:
            (self._progressing.get((session, token), flow) if flow.is_listening else flow).made_progress()

        event = await incoming.heeded(event, self._shared, session, on_progress)
        if flow.request.method == "GET" and LAST_EVENT_ID in flow.request.headers:
            return await incoming.translated_event(event, self._shared, lambda id: self._resumable.get((session, id)))
        return event.with_message(await incoming.translated(flow, event.message, connection))

    async def _notify(self, about: McpFlow, notification: bytes) -> None:
        request = structs.replace(about.request, headers=link.own_headers(about.request.headers, messages.CANCELLED))
        async with McpFlow(self._shared, request, Nobody()) as flow:
            await flow.take(notification)
            async with flow.limits():
                await self.deliver(flow)


async def _attempted(flow: McpFlow, connection: PinnedConnection, session: Session | None, after: bytes) -> Reply:
    for _ in range(PINNED_ATTEMPTS):
        attempt = Attempt(flow, connection, session, keeps_connection=True)
        with contextlib.suppress(StartAgainError):
            return await (attempt.resume(after) if after else attempt.forward())
        connection.hang_up()
    attempt = Attempt(flow, connection, session)
    return await (attempt.resume(after) if after else attempt.forward())


def _weight(session: Session) -> int:
    return min(1 + (len(session.hello) + len(session.lease.id)) // _SESSION_BYTES, MAX_SESSIONS)
