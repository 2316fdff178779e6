"""Reads as much of a request as is asked, and plans the forms that it may be sent in."""

import asyncio
from time import perf_counter

from msgspec import Struct

from proxy.tool_hop import uploads
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Request
from proxy.transport import bodies, headers
from proxy.transport.bodies import Body, Resumed, Stream
from proxy.transport.errors import Problem, TransportError
from proxy.transport.headers import OUTPUT_FORMAT, SCHEMA_VERSION
from proxy.transport.inbound import UPLOAD_SECONDS
from shims.http import request_bodies, requests
from shims.http.formats import FORMATS, format_of, media_type_of
from shims.http.requests import Needs, Options, Sending

HELD_BYTES = 1 << 20  # of a body that is kept only for a retry, or to be observed

_NOTHING = Needs()
_UNPLANNED = Sending([])
_NO_ROOM = (Problem.REQUEST_TOO_LARGE, Problem.OVERLOADED)


class Outgoing(Struct):
    """Each form has the ranks of the versions that it is for, which are none if it tells nothing of the replica."""

    forms: list[tuple[Request, frozenset[int]]]
    sending: Sending


async def planned(flow: Flow, options: Options | None = None) -> Outgoing:
    """With `options`, the request has been read already, and is planned again."""
    request, terms, tool = flow.request, flow.terms, flow.tool
    course = terms.router.course(flow.reader, request.method, request.rest, request.query)
    flow.lineage, needs = course.lineage, _NOTHING if tool.only_relays else course.needs
    if options is None:
        if not tool.only_relays:
            _ask_for_what_can_be_read(flow, needs)
        if (upload := await _take_body(flow, needs)) is not None:
            return Outgoing(*await uploads.planned(flow, upload, _planning(flow, needs)))
    if not (needs.head or needs.protobuf):
        return Outgoing([(request, frozenset())], _UNPLANNED)
    if (sending := course.sending) is None or options:
        sending = await _planning(flow, needs)(await _readable_body(flow, needs), options)
        flow.note(*() if options else sending.faults)
    return Outgoing([(request.in_form(form, needs.header_names), ranks) for form, ranks in sending.forms], sending)


def as_given(request: Request, needs: Needs, body: bytes | None) -> requests.Request:
    named = tuple((name, value) for name in sorted(needs.header_names) for value in request.headers.getall(name, ()))
    content_type = request.headers.get("Content-Type", "")
    return requests.Request(request.method, request.rest, request.query, named, body, content_type)


def _planning(flow: Flow, needs: Needs) -> uploads.Plan:
    async def plan(body: bytes | None, options: Options | None) -> Sending:
        steps, started = flow.lineage.steps if flow.lineage else None, perf_counter()
        arguments = as_given(flow.request, needs, body), flow.terms.source, flow.reader, steps, options
        size = len(body or b"") + len(flow.request.query)
        sending = await flow.tool.run(requests.plan, *arguments, size=size, is_quick=False if needs.runs_code else None)
        flow.note_work(started)
        return sending

    return plan


def _ask_for_what_can_be_read(flow: Flow, needs: Needs) -> None:
    given, source, settings, lineage = flow.request.headers, flow.terms.source, flow.tool.settings, flow.lineage
    if source.framing != "none":
        # Any other format is read too, and a strict tool would answer 406 if it were not accepted.
        asked = settings.output_format or "json"
        given.update({"Accept": f"{FORMATS[asked].media_types[0]}, */*;q=0.1", OUTPUT_FORMAT: asked})
        given.popall(SCHEMA_VERSION, None)
        given.update({SCHEMA_VERSION: settings.schema_version} if settings.schema_version else {})
    is_converted = source.format or len(flow.reader.accepts) < len(FORMATS)
    if is_converted or needs.may_be_refused or (lineage and lineage.reads_answers):
        headers.accept_only_readable_encodings(given)
        flow.request.is_answer_read = True
    if lineage and lineage.pages and flow.reader.rank < lineage.pages[0] and flow.request.method == "GET":
        for name in ("If-None-Match", "If-Modified-Since", "Range"):  # they would be of the first page alone
            given.popall(name, None)


async def _take_body(flow: Flow, needs: Needs) -> Stream | None:
    """Gives the request its body, whole or as a stream. An upload to migrate as it comes is returned instead."""
    request, inbound, settings = flow.request, flow.inbound, flow.tool.settings
    if inbound is None:
        return None
    request.ends_in_question_mark = inbound.ends_in_question_mark
    if settings.command:  # a script gets no headers, so it could not tell that its input is compressed
        body = await inbound.read(settings.timeout_seconds)
        request.body = await bodies.inflated(body, request.headers.pop("Content-Encoding", None), flow.request_hold)
        return None
    content_type = request.headers.get("Content-Type", "")
    holds_fields = bool(flow.terms.source.input_format) or _holds_fields(content_type, needs)
    if inbound.has_arrived and (holds_fields is False or not inbound.has_body):
        request.body = inbound.take()
        return None
    is_multipart = media_type_of(content_type) == request_bodies.MULTIPART
    if holds_fields and is_multipart and _is_migrated_as_it_comes(flow, needs):
        return inbound.stream()
    if holds_fields is None:
        await _read_if_it_holds_fields(flow, needs)
    elif holds_fields:
        request.body = await inbound.read(settings.timeout_seconds, idle_seconds=UPLOAD_SECONDS)
    else:
        await _hold_if_needed_again(flow, needs, Body(flow.request_hold))
    return None


def _holds_fields(content_type: str, needs: Needs) -> bool | None:
    """Whether the body has to be read. None if only its start can tell."""
    if needs.body:
        return request_bodies.holds_fields(content_type)
    return bool(needs.protobuf and (row := format_of(content_type)) and row.is_binary)


def _is_migrated_as_it_comes(flow: Flow, needs: Needs) -> bool:
    """A small upload is held, and so is one that may have to be sent twice, or to have a file under two names."""
    given, lineage = flow.request.headers, flow.lineage
    if "Content-Encoding" in given or flow.terms.source.input_format:
        return False
    is_worth_holding = needs.may_be_refused or (lineage and lineage.request.has_kept_names)
    return (flow.request.length or 1 << 62) > (flow.request_hold.budget.max_body if is_worth_holding else HELD_BYTES)


async def _read_if_it_holds_fields(flow: Flow, needs: Needs) -> None:
    """Clients send fields with no media type, or as plain text or bytes. So do uploads, which must not be held."""
    assert flow.inbound
    stream, body = flow.inbound.stream(), Body(flow.request_hold)
    start = b""
    while stream and len(start) < 1024 and not start.strip() and (piece := await stream.read_some()):
        start += piece
    if "Content-Encoding" in flow.request.headers or request_bodies.may_be_fields(start):
        body.add(start)
        flow.request.body = await flow.inbound.read(
            flow.tool.settings.timeout_seconds, body, idle_seconds=UPLOAD_SECONDS
        )
    else:
        await _hold_if_needed_again(flow, needs, body, start)


async def _hold_if_needed_again(flow: Flow, needs: Needs, body: Body, start: bytes = b"") -> None:
    """Nothing is asked of the body, so where there is no room it is streamed after all, and sent once."""
    assert flow.inbound
    request, budget = flow.request, flow.request_hold.budget
    is_observed = flow.tool.settings.mode == "observe" and flow.terms.router.needs(flow.lineage, flow.reader).body
    is_worth_holding = (flow.tool.settings.idempotent or is_observed) and 0 < request.length <= HELD_BYTES
    is_held = is_worth_holding or (needs.may_be_refused and request.length <= budget.max_body)
    stream = flow.inbound.stream(None) if is_held or start else flow.inbound.to_relay(None)
    assert stream
    if not is_held:
        request.body = Resumed(start, stream) if start else stream
        return
    try:
        body.add(start)
        while piece := await _next_piece(stream):
            body.add(piece)
    except TransportError as error:
        if error.problem not in _NO_ROOM:
            raise
    else:
        if piece is not None:
            request.body = body.content
            return
    request.body = Resumed(body.content, stream, flow.request_hold)


async def _next_piece(stream: Stream) -> bytes | None:
    """None if the caller has paused. It may be waiting for the answer to what it has sent."""
    try:
        async with asyncio.timeout(uploads.PAUSE_SECONDS):
            return bytes(await stream.read_some())
    except TimeoutError:
        return None


async def _readable_body(flow: Flow, needs: Needs) -> bytes | None:
    """None for a body that goes as it came, unread."""
    request = flow.request
    if not isinstance(request.body, bytes) or not (needs.body or needs.protobuf):
        return b"" if request.body is None else None
    holds_fields = flow.tool.settings.command or flow.terms.source.input_format
    if request.body and not holds_fields and _holds_fields(request.headers.get("Content-Type", ""), needs) is False:
        return None
    return await bodies.inflated(
        request.body, request.headers.get("Content-Encoding") if request.body else None, flow.request_hold
    )
