"""What is sent for a client's request, given the lists of the replica that it is about to go to."""

import contextlib
from dataclasses import replace
from time import perf_counter

from proxy.tool_hop.mcp.flow import McpFlow
from proxy.tool_hop.mcp.link import Link, NoAnswerError, RefusedError
from proxy.tool_hop.mcp.replies import JSON, Reply
from proxy.transport import headers
from proxy.transport.errors import TransportError
from proxy.transport.headers import Headers
from shims.faults import ToolResponseError
from shims.mcp import calls, messages, mirrors, results, revisions
from shims.mcp.calls import Sending
from shims.mcp.catalog import catalog_of
from shims.mcp.sight import MixedFleetError, NoListError, Sight

_ASK_FOR_SOMETHING = (307, 308, 401, 403)  # the client can go elsewhere, or get a token
_SAY_WHAT_IS_WRONG = (400, 404)


async def prepare(flow: McpFlow, link: Link) -> tuple[Headers, bytes]:
    """It starts from the client's request each time, since the replica may be another.

    Raises `ToolResponseError` and `RefusedError`.
    """
    given, body, shared = flow.request.headers, flow.body, flow.shared
    sending = await _for_calls(flow, link) if flow.has(messages.CALL) else Sending()
    flow.awaited.expected = sending.expected
    for message in flow.messages:
        if message.task and message.method in (messages.TASK_RESULT, messages.TASK_GET):
            expected = shared.tasks.find(flow.session, message.task)
            flow.awaited.expected |= {message.id: expected} if expected else {}
    if shared.observes:
        return given, body
    if flow.awaited.versions and not (flow.is_batch or flow.has(messages.CALL)):
        sending.body = await _under_a_contract(flow, link)
    if not (sending.body or sending.mirrors):
        return given, body
    flow.request_hold.grow(len(body) + len(sending.body or b"") - flow.request_hold.size)
    return _headers_for(sending, given), sending.body or body


async def _under_a_contract(flow: McpFlow, link: Link) -> bytes | None:
    """For a request that is no call. None if it goes as it came."""
    assert flow.awaited.versions
    shared, allowed = flow.shared, catalog_of(flow.awaited.versions.file).revisions
    if flow.has(messages.LIST) and flow.messages[0].cursor is None and shared.settings.guard != "false":
        with contextlib.suppress(NoAnswerError):  # the client's own request will get the same refusal
            flow.awaited.whole_list, _ = await shared.replicas.ask_once(link, flow.asker)
    elif flow.has(messages.DISCOVER) and revisions.excludes_modern(allowed):  # the client then sends `initialize`
        why = "not every version of this tool speaks a revision that has this method"
        refusal = Reply(200, body=messages.error(flow.messages[0].id, messages.METHOD_NOT_FOUND, why))
        refusal.headers["Content-Type"] = JSON
        raise RefusedError(refusal)
    elif flow.has(messages.INITIALIZE) and allowed:
        capped = await flow.tool.run(revisions.capped, flow.body, allowed, size=len(flow.body))
        return None if capped == flow.body else capped
    return None


async def _for_calls(flow: McpFlow, link: Link) -> Sending:
    shared, listed, cause = flow.shared, None, None
    try:
        listed = await shared.replicas.ask(link, flow.asker) if shared.settings.guard != "false" else None
    except NoAnswerError as error:
        cause = error.cause
    is_binding = flow.awaited.versions is not None and not shared.observes
    if is_binding and isinstance(cause, Reply) and cause.status in _ASK_FOR_SOMETHING:
        raise RefusedError(cause)
    try:
        sending = await _planned_when_settled(flow, link, shared.replicas.sight(listed, link, flow.asker.identity))
    except ToolResponseError as error:
        if shared.observes:
            flow.note(error.fault)
            return Sending()
        if isinstance(error, NoListError) and isinstance(cause, TransportError):
            raise cause from None
        if isinstance(error, NoListError) and isinstance(cause, Reply) and cause.status in _SAY_WHAT_IS_WRONG:
            raise RefusedError(cause) from None
        raise
    flow.note(*sending.faults)
    for name in sending.undeclared:
        shared.log_undeclared(name)
    return sending


async def _planned_when_settled(flow: McpFlow, link: Link, sight: Sight) -> Sending:
    """If other replicas' lists are all that stands in the way, it looks whether those are still there."""
    try:
        sending = await _planned(flow, sight)
    except MixedFleetError:
        if settled := await _without_others(flow, link, sight):
            return await _planned(flow, settled)
        if len(sight.latest) == len(sight.others):
            raise
        # They are still live, so a form that suits them is better than a refusal.
        return await _planned(flow, replace(sight, latest=sight.others))
    if not sight.others and any(each.rests_on_list for each in sending.expected.values()):
        surer = await _made_sure(flow, link, sight)
        return await _planned(flow, surer) if surer else sending
    is_in_doubt = sight.others and any(map(results.may_be_ambiguous, sending.expected.values()))
    settled = await _without_others(flow, link, sight) if is_in_doubt else None
    return await _planned(flow, settled) if settled else sending


async def _made_sure(flow: McpFlow, link: Link, sight: Sight) -> Sight | None:
    """After more lists, if they are due."""
    replicas, who, listed = flow.shared.replicas, flow.asker.identity, None
    if sight.listed is None or not replicas.is_unsure(link, who):
        return None
    with contextlib.suppress(NoAnswerError):
        listed = await replicas.make_sure(sight.listed, link, flow.asker)
    return replicas.sight(listed, link, who)


async def _without_others(flow: McpFlow, link: Link, sight: Sight) -> Sight | None:
    replicas = flow.shared.replicas
    with contextlib.suppress(NoAnswerError):
        if sight.listed and (listed := await replicas.look_for(list(sight.others), link, flow.asker)):
            return replicas.sight(listed, link, flow.asker.identity)
    return None


async def _planned(flow: McpFlow, sight: Sight) -> Sending:
    started, versions = perf_counter(), flow.awaited.versions
    runs_code = versions is not None and any(
        catalog_of(versions.file).runs_code(message.tool, versions.reader) for message in flow.messages if message.tool
    )
    arguments = flow.body, sight, versions, flow.shared.options
    try:
        return await flow.tool.run(calls.plan, *arguments, size=len(flow.body), is_quick=False if runs_code else None)
    finally:
        flow.note_work(started)


def _headers_for(sending: Sending, given: Headers) -> Headers:
    sent = given.copy()
    if sending.body:
        headers.drop_body_headers(sent)
    for name, value in (mirrors.changes(given, *sending.mirrors) if sending.mirrors else {}).items():
        sent.popall(name, None)
        if value is not None:
            sent[name] = value
    return sent
