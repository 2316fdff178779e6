"""Gets a call's answer from a replica that takes the form it is sent, and every page of it."""

import asyncio
import contextlib
import random
from collections.abc import Collection

from msgspec import structs

from proxy.tool_hop import incoming, outgoing
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import CallError, Output, Request
from proxy.tool_hop.outgoing import Outgoing
from proxy.tool_hop.service import Service
from proxy.transport import headers
from proxy.transport.bodies import Offer, Stream
from proxy.transport.errors import Problem, TransportError
from proxy.transport.outbound import PinnedConnection
from shims.contracts import fleet
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http.documents import NO_WAY, WayBack
from shims.http.pages import Collector
from shims.http.requests import Options

MAX_RETRY_WAIT_SECONDS = 20

_NO_SUCH_ROUTE = (404, 405)
_UNKNOWN_PARAMETER = (400, 422)  # what a strict replica with no pages says of a cursor or an offset
_WORTH_RETRYING = (502, 503, 504)
_CONNECTION_PROBLEMS = (Problem.UNREACHABLE, Problem.BROKEN_OFF)


async def fetch(flow: Flow, call: Outgoing) -> Output:
    """The answer, translated or still unread. It is also the flow's `output`."""
    lineage, source = flow.lineage, flow.terms.source
    may_be_read = source.framing != "none" or (lineage and lineage.reads_answers)
    if flow.tool.settings.command or (may_be_read and not flow.tool.only_relays):
        flow.tool.share.admit()
        # An envelope has to be held, so under overload a large call is refused even though its request is streamed.
        if source.framing != "none" and not isinstance(flow.request.body, bytes | None):
            flow.request_hold.admit(min(flow.request.length, flow.hold.budget.max_body))
    output = await _accepted(flow, call)
    if output.page and lineage and lineage.pages:
        output = await _with_every_page(flow, output, Collector(*lineage.pages, flow.hold.budget.max_body))
    if flow.tool.watcher and isinstance(flow.tool.transport, Service) and flow.inbound:
        flow.tool.watcher.saw_status(flow.request.method, flow.request.rest, output.status, output.replica)
    return output


async def _accepted(flow: Flow, call: Outgoing, *, is_a_later_page: bool = False) -> Output:
    """Sends the call's forms until one is neither refused nor misread."""
    transport, sending = flow.tool.transport, call.sending
    forms, preferred = call.forms, flow.tool.preference.ranks
    if len(forms) > 1:
        forms = sorted(forms, key=lambda form: preferred.isdisjoint(form[1]))
    if not (sending.are_tried and isinstance(transport, Service)):
        return await _answer(flow, forms[0][0], _way_back(flow, call, () if call.forms[1:] else forms[0][1]), None)
    connection = flow.connection or transport.client.pinned(flow.tool.name, stays_with_its_replica=False)
    flow.connection = connection
    refusal, last_round, held = None, 1, flow.hold.size
    for number, (round_, place) in enumerate(fleet.order_of_tries(len(forms))):
        request, ranks = forms[place]
        if number:
            flow.tool.series.retries.inc()
        if round_ != last_round and sending.has_lost_forms:  # this replica may be of a version that has no form
            connection.hang_up()
        last_round, output = round_, await _answer(flow, request, _way_back(flow, call, ranks), connection)
        is_misread = request.method == "GET" and output.possible is not None and ranks.isdisjoint(output.possible)
        is_misread |= is_a_later_page and request.method == "GET" and output.status in _UNKNOWN_PARAMETER
        if not (output.is_refusal or is_misread):
            flow.tool.preference.note_answer(ranks, output.status)
            return output
        if flow.lineage and _has_gone(request.body):
            flow.tool.preference.note_only_try(ranks, flow.lineage, flow.reader.rank)
            return await incoming.as_last_answer(flow, output)
        if output.unread is None and (output.is_refusal or output.failure) and _says_more(output, refusal):
            refusal, held = output, flow.hold.size
        else:
            output.close()
            flow.hold.grow(held - flow.hold.size)
    flow.output = refusal
    if refusal is None:
        message = "each answer came from a version that reads this call in another form, and would have been wrong"
        raise ToolResponseError(ToolReason.UNSUPPORTED_VERSION, message)
    if sending.has_lost_forms:
        flow.note(Fault(ToolReason.BAD_REQUEST, "it was refused, and in another version's form it would lose a value"))
    return await incoming.as_last_answer(flow, refusal)


def _has_gone(body: bytes | Stream | None) -> bool:
    """A stream cannot be sent again, unless it was refused while its caller still waited for `100 Continue`."""
    return not (isinstance(body, bytes | None) or (isinstance(body, Offer) and body.is_open()))


def _says_more(refusal: Output, earlier: Output | None) -> bool:
    """If every form is refused, the one that reached its route has been told what is really wrong with the call."""
    return earlier is None or (earlier.status in _NO_SUCH_ROUTE and refusal.status not in _NO_SUCH_ROUTE)


def _way_back(flow: Flow, call: Outgoing, ranks: Collection[int]) -> WayBack:
    lineage, sending = flow.lineage, call.sending
    if lineage is None:
        return NO_WAY
    return WayBack(lineage.steps, ranks if len(ranks) < len(lineage.ranks) else (), sending.asked, sending.offset)


async def _answer(flow: Flow, request: Request, way: WayBack, connection: PinnedConnection | None) -> Output:
    """A call is sent again only to a tool that is declared idempotent."""
    settings, held = flow.tool.settings, flow.hold.size
    can_repeat = settings.idempotent and isinstance(request.body, bytes | None)
    for attempt in range(settings.retries if can_repeat else 0):
        pause = random.uniform(0.5, 1) * min(1, 0.1 * 2 ** min(attempt, 4))
        try:
            output = await _sent(flow, request, connection)
            pause = max(pause, headers.retry_after(output.headers))
            is_too_late = (
                pause > MAX_RETRY_WAIT_SECONDS or asyncio.get_running_loop().time() + pause >= flow.request.deadline
            )
            if output.status not in _WORTH_RETRYING or is_too_late:
                return await _received(flow, request, output, way, connection)
        except TransportError as error:
            if error.problem not in _CONNECTION_PROBLEMS:
                raise
        if flow.output:
            flow.output.close()
        flow.output = None
        flow.hold.grow(held - flow.hold.size)
        await asyncio.sleep(pause)
        flow.tool.series.retries.inc()
    return await _received(flow, request, await _sent(flow, request, connection), way, connection)


async def _sent(flow: Flow, request: Request, connection: PinnedConnection | None) -> Output:
    transport, flow.output = flow.tool.transport, None
    request.deadline = flow.request.deadline
    if not isinstance(transport, Service):
        assert transport
        flow.output = await transport.call(request, flow.hold)
        return flow.output
    try:
        flow.output = await transport.call(request, connection)
    except TransportError as error:
        if connection is None or error.problem is not Problem.CONNECTION_CHANGED:
            raise
        connection.unpin()  # the replica has closed it, and no byte was written
        flow.output = await transport.call(request, connection)
    return flow.output


async def _received(
    flow: Flow, request: Request, output: Output, way: WayBack, connection: PinnedConnection | None
) -> Output:
    if output.status == 206 and request.method == "GET" and incoming.is_part_of_what_is_read(flow, output, way):
        output.close()
        for name in ("Range", "If-Range"):
            request.headers.popall(name, None)
        output = await _sent(flow, request, connection)
    output.method, output.way = request.method, way
    await incoming.receive(flow, output, may_be_refused=connection is not None)
    if output.is_refusal and request.method == "HEAD" and not await _is_head_refused(flow, request, output, connection):
        output.is_refusal = False
        await incoming.receive(flow, output, may_be_refused=False)
    return output


async def _is_head_refused(flow: Flow, request: Request, head: Output, connection: PinnedConnection | None) -> bool:
    """Where only a body tells a refusal from a missing record, the same call is made as a GET to see one."""
    assert flow.lineage
    refusals = [each for each in flow.lineage.contract.refusals if each.status == head.status]
    if any(each.body is None for each in refusals):
        return True
    try:
        with contextlib.closing(await _sent(flow, structs.replace(request, method="GET"), connection)) as output:
            if output.status != head.status:  # another replica has answered
                return True
            await incoming.read_if_it_ends(flow, output)
            return any(each.fits(output.status, output.body) for each in refusals)
    finally:
        flow.output = head


async def _with_every_page(flow: Flow, output: Output, pages: Collector) -> Output:
    """For a reader who knows of no pages. The first answer's headers stand for the whole list."""
    first = output
    while output.page and (following := pages.add(output.as_payload(flow.terms, output.way), output.page)) is not None:
        flow.tool.preference.ranks = frozenset(output.page.possible)  # the next page is likely to be of one too
        output = await _accepted(flow, await outgoing.planned(flow, Options(page=following)), is_a_later_page=True)
    if output.page is None:
        status = output.status if output.status >= 500 or output.status == 429 else 502
        message = f"the tool answered HTTP {output.status} for a later page, with no list"
        raise CallError(ToolReason.TOOL_FAILED, message, status)
    whole = pages.whole
    output = flow.output = first if whole.data is first.body else output
    if whole.later_pages:
        for name in ("ETag", "Last-Modified", "Link", "Content-Range"):
            output.headers.popall(name, None)
    await incoming.translate(flow, output, structs.replace(whole, way=output.way))
    return output
