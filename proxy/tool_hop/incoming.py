"""Reads as much of an answer as is asked, and translates it. Whatever it leaves unread is relayed."""

import asyncio
import contextlib
import enum
import functools
from time import perf_counter

from msgspec import structs

from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import CallError, Output
from proxy.tool_hop.service import Service, relinked
from proxy.transport import bodies
from proxy.transport.bodies import Body
from proxy.transport.errors import Problem, TransportError
from proxy.transport.outbound import Answer
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import bare, effort, pages, results, streams, translation
from shims.http.documents import Payload, WayBack

TICK_SECONDS = 0.1  # an answer of no stated length that has not ended by then may be a stream
QUIET_SECONDS = 1  # for an error's body to end, or a stream's first value to begin


class _Found(enum.Enum):
    WHOLE_BODY = enum.auto()
    STREAM_OF_VALUES = enum.auto()
    OTHER_TEXT = enum.auto()


async def receive(flow: Flow, output: Output, *, may_be_refused: bool) -> None:
    """Leaves `output` translated, or to be streamed, or with a page, or as a refusal, or unread."""
    if flow.tool.only_relays:
        if output.failure and flow.tool.settings.command and flow.tool.settings.mode != "observe":
            raise ToolResponseError(ToolReason.TOOL_FAILED, output.failure)
        return
    refusals = flow.lineage.contract.refusals if may_be_refused and flow.lineage else ()
    if output.status >= 300 and any(refusal.status == output.status for refusal in refusals):
        await read_if_it_ends(flow, output)
        output.is_refusal = output.method == "HEAD" or any(each.fits(output.status, output.body) for each in refusals)
    if not output.is_refusal:
        await _read_and_translate(flow, output, looks_at_pages=may_be_refused)


async def as_last_answer(flow: Flow, refusal: Output) -> Output:
    """A refusal that the caller is to get is an error like any other. It tells nothing of its replica's version."""
    if refusal.is_refusal:
        refusal.way = structs.replace(refusal.way, writers=())
        await _read_and_translate(flow, refusal, looks_at_pages=False)
    return refusal


def is_part_of_what_is_read(flow: Flow, output: Output, way: WayBack) -> bool:
    """For a 206. Its bytes would be of the tool's version, and a caller joins them to those of its own."""
    if flow.tool.only_relays or not output.is_part:
        return False
    head = output.as_payload(flow.terms, way)
    if head.content_type.lower().startswith("multipart/byteranges"):
        head.content_type = ""
    source = flow.terms.source
    return source.framing != "none" or (
        bare.is_asked(head, source, flow.reader) and not _is_other_text(flow, output, head)
    )


async def translate(flow: Flow, output: Output, payload: Payload) -> None:
    """Gives `output` its translation. Raises `ToolResponseError`."""
    tool, source, started = flow.tool, flow.terms.source, perf_counter()
    if output.failure and (source.framing == "wrap" or (source.framing == "none" and output.url is None)):
        is_quoted = source.framing == "wrap" and output.url is not None and not output.may_echo_credentials
        body = output.body.decode(errors="replace") if is_quoted else None
        raise CallError(ToolReason.TOOL_FAILED, output.failure, output.status, body=body)
    if flow.lineage and flow.lineage.links:
        payload.way = _with_relink(flow, output, payload.way)
    try:
        size = len(payload.data)
        for page in payload.later_pages:
            size += len(page.data)
        is_quick = effort.is_quick(payload, source, flow.reader)
        done = await tool.run(translation.translate, payload, source, flow.reader, size=size, is_quick=is_quick)
    except ToolResponseError as error:
        if output.failure:  # only an envelope can say for itself why a call failed
            raise CallError(ToolReason.TOOL_FAILED, output.failure, output.status) from None
        if error.fault.reason is ToolReason.UNSUPPORTED_VERSION:
            tool.saw("unknown", "unsupported", flow.terms)
        raise
    flow.note_work(started)
    output.translation, output.possible = done, done.possible
    if done.possible is None:
        _judge_by_status(flow, output, payload)
    else:
        output.readers_status = done.status


async def _read_and_translate(flow: Flow, output: Output, *, looks_at_pages: bool) -> None:
    source, head = flow.terms.source, output.as_payload(flow.terms, output.way)
    is_bare = source.framing == "none"
    output.is_asked = not is_bare or output.url is None or bare.is_asked(head, source, flow.reader)
    is_read = output.is_asked and output.has_whole_body
    if is_read and output.unread:
        is_read = await _read_bare(flow, output, head) if is_bare else await read_whole(flow, output)
    if not is_read:
        _judge_by_status(flow, output, head)
        if is_bare and flow.lineage and flow.lineage.reads_results:
            await _settle_unread(flow, output, head)
        return None
    payload, paged = head, flow.lineage.pages if flow.lineage else None
    payload.data = output.body
    if not paged or output.failure or not (looks_at_pages or flow.reader.rank < paged[0]):
        return await translate(flow, output, payload)
    is_quick = effort.is_quick(payload, source, flow.reader)
    page = await flow.tool.run(pages.page_in, payload, source, size=len(payload.data), is_quick=is_quick)
    if page and flow.reader.rank < paged[0] and output.method == "GET":
        output.page = page
    elif page and flow.reader.rank < paged[0] and page.following is not None:
        raise ToolResponseError(ToolReason.VALUE_LOST, "the list has further pages, and only a GET's can be fetched")
    else:
        await translate(flow, output, payload)
    output.possible = page.possible if page else output.possible
    return None


async def _settle_unread(flow: Flow, output: Output, head: Payload) -> None:
    """For an answer whose body is not read, on a route whose results the contract reads."""
    source, status = flow.terms.source, output.readers_status
    if _is_other_text(flow, output, head):
        output.is_asked = False
    elif output.status == 204 and status not in (None, 205) and output.possible and output.method != "HEAD":
        writer = min(output.possible, key=lambda rank: abs(rank - flow.reader.rank))
        is_quick = not (flow.lineage and flow.lineage.converts_answers)
        output.close()
        arguments = head, source, flow.reader, writer
        output.translation = await flow.tool.run(bare.for_no_content, *arguments, size=0, is_quick=is_quick)
    elif bare.is_a_file(head) and output.unread and output.has_whole_body and not (output.body or output.is_asked):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TICK_SECONDS):
                output.body = bytes(await output.unread.read_some())


def _is_other_text(flow: Flow, output: Output, head: Payload) -> bool:
    """For a part of a file, or its HEAD: whether the whole would be relayed."""
    start = output.start_of_file
    return start is not None and not flow.terms.source.format and not bare.starts_like_fields(start, head.content_type)


def _judge_by_status(flow: Flow, output: Output, head: Payload) -> None:
    if flow.terms.source.contract_file and output.url is not None:
        status, possible = results.status_alone(head, flow.terms.source, flow.reader)
        output.readers_status, output.possible = status if status != output.status else None, possible


async def _read_bare(flow: Flow, output: Output, head: Payload) -> bool:
    """Whether it was read whole. Otherwise it is relayed, or has the `framing` to be translated as it comes."""
    assert output.unread
    is_plain = not (output.failure or output.is_event_stream or "Content-Encoding" in output.headers)
    if is_plain and output.unread.has_arrived:  # as most have
        return await read_whole(flow, output)
    source, must_parse = flow.terms.source, bare.must_parse(head, flow.terms.source, flow.reader)
    if not output.has_readable_encoding and not must_parse:
        if not output.failure:
            flow.note(Fault(ToolReason.UNKNOWN_FORMAT, "it was relayed, since its Content-Encoding cannot be read"))
        return False
    if output.failure:
        await read_if_it_ends(flow, output)
        return output.unread is None
    framing = None if flow.lineage and flow.lineage.pages else bare.framing_of(head, source, flow.reader)
    is_bounded = output.unread.has_arrived or 0 < output.length <= flow.hold.budget.max_body
    may_be_anything, body = bare.may_be_anything(head, source), Body(flow.hold)
    if output.is_event_stream or (isinstance(framing, streams.Lines) and not is_bounded):
        output.framing = framing
        return False
    if not output.unread.has_arrived and (may_be_anything or (framing and not is_bounded)):
        found = await _wait_and_see(output, output.unread, body, may_be_anything, framing is not None)
        if found is not _Found.WHOLE_BODY:
            output.body, output.framing = body.content, framing if found is _Found.STREAM_OF_VALUES else None
            return False
    try:
        return await read_whole(flow, output, body)
    except TransportError as error:
        if error.problem is not Problem.ANSWER_ENCODING or must_parse:
            raise
    flow.note(Fault(ToolReason.UNKNOWN_FORMAT, "it was relayed, since it cannot be inflated"))
    return False


async def _wait_and_see(output: Output, answer: Answer, body: Body, may_be_anything: bool, may_stream: bool) -> _Found:
    """Reads into `body` until it shows what it is."""
    loop, seen, content_type = asyncio.get_running_loop(), -1, output.headers.get("Content-Type", "")
    quiet_until = loop.time() + QUIET_SECONDS
    while True:
        too_large = None
        await body.hold.room()
        try:
            async with asyncio.timeout(TICK_SECONDS):
                if body.size or not may_be_anything:
                    await answer.read_into(body)
                    return _Found.WHOLE_BODY
                body.add(await answer.read_some())
                if not body.size:
                    return _Found.WHOLE_BODY
        except TimeoutError:
            pass
        except TransportError as error:
            if error.problem is not Problem.ANSWER_TOO_LARGE:
                raise
            too_large = error
        if body.size != seen:
            seen, start = body.size, bodies.start_of(body.content, output.headers.get("Content-Encoding"))
            if may_be_anything and not bare.starts_like_fields(start, content_type):
                return _Found.OTHER_TEXT
            if may_stream and not answer.has_arrived and streams.has_a_value(start):
                return _Found.STREAM_OF_VALUES
        if too_large:
            raise too_large
        if may_stream and not start.strip() and loop.time() > quiet_until:  # its caller may be waiting for the head
            return _Found.STREAM_OF_VALUES


async def read_whole(flow: Flow, output: Output, body: Body | None = None) -> bool:
    answer = output.unread
    assert answer
    if body is None and output.body:  # its start has been read
        (body := Body(flow.hold)).add(output.body)
    output.body = await answer.read_into(body) if body and body.size else await answer.read(flow.hold)
    output.close()
    if "Content-Encoding" in output.headers and output.body:
        try:
            inflated = await bodies.inflated(output.body, output.headers["Content-Encoding"], flow.hold)
        except TransportError as error:
            if output.failure and error.problem in (Problem.ANSWER_ENCODING, Problem.ANSWER_TOO_LARGE):
                return True  # the failure says more
            raise
        output.body, output.compressed = inflated, None if inflated is output.body else output.body
    return True


async def read_if_it_ends(flow: Flow, output: Output) -> None:
    """For an error. One that is too large, or goes on, stays unread, and `output.body` is its start."""
    if output.unread is None or output.body or output.length > flow.hold.budget.max_body:
        return
    body = Body(flow.hold)
    try:
        async with asyncio.timeout(None if output.length else QUIET_SECONDS):
            await output.unread.read_into(body)
    except (TimeoutError, TransportError) as error:
        if isinstance(error, TransportError) and error.problem is not Problem.ANSWER_TOO_LARGE:
            raise
        output.body = body.content
    else:
        await read_whole(flow, output, body)


def _with_relink(flow: Flow, output: Output, way: WayBack) -> WayBack:
    transport = flow.tool.transport
    if not (output.url and isinstance(transport, Service)):
        return way
    return structs.replace(way, relink=functools.partial(relinked, output.url, transport.mount_for(flow.request)))
