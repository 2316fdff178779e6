"""Gives the caller its answer: relayed as it comes, translated value by value, or whole."""

import asyncio
import contextlib
import functools
from collections.abc import Sequence
from time import perf_counter

from msgspec import structs

from proxy.telemetry.outcome import Direction
from proxy.tool_hop import hiding
from proxy.tool_hop.aside import Aside
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Output
from proxy.tool_hop.service import Service
from proxy.transport import bodies, headers, links
from proxy.transport.bodies import Parcel
from proxy.transport.errors import TransportError
from proxy.transport.headers import FAULTS, VERDICT
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import bare, results
from shims.http import links as versioned_links
from shims.http.documents import Payload, Translation
from shims.http.formats import FORMATS
from shims.http.streams import Framing

_WITHOUT_A_BODY = (204, 205, 304)
_BATCH_BYTES = 64 << 10


async def deliver(flow: Flow, output: Output, aside: Aside) -> None:
    if output.url is not None and links.has_any(output.headers):
        _relink(flow, output)
    if output.secrets and output.secrets.has_keys:
        await hiding.hide_keys(flow, output, output.secrets)
    is_explained = output.translation and flow.terms.source.framing == "expect"  # by an envelope of its own
    if output.status >= 500 and not is_explained:
        flow.note(Fault(ToolReason.TOOL_FAILED, output.failure))
    elif flow.lineage and not (output.framing or (output.translation and output.translation.format)):
        _note_if_unread(flow, output)
    if output.readers_status in _WITHOUT_A_BODY and output.has_whole_body:
        await _send_without_its_body(flow, output)
    elif output.translation:
        await _send_translated(flow, output, output.translation, aside)
    elif output.framing:
        await _stream(flow, output, output.framing)
    else:
        await _relay(flow, output, aside)


def _note_if_unread(flow: Flow, output: Output) -> None:
    if flow.tool.only_relays or not output.has_whole_body:
        return
    head = output.as_payload(flow.terms, output.way)
    if output.unread and output.body and output.has_readable_encoding:
        with contextlib.suppress(TransportError):
            head.data = bodies.start_of(output.body, output.headers.get("Content-Encoding"))
    if fault := bare.fault_if_unread(head, flow.terms.source):
        flow.note(fault)


async def _send_translated(flow: Flow, output: Output, done: Translation, aside: Aside) -> None:
    answer, body = output.headers, output.as_it_came
    is_bare, was_a_stream = flow.terms.source.framing == "none", done.frames and "Content-Length" not in answer
    if done.body != output.body or (output.compressed is not None and not is_bare):
        headers.drop_body_headers(answer, keep_etag=True)
        flow.hold.grow(len(done.body) - flow.hold.size)
        body = output.body = done.body
        output.compressed = None
    _note_translation(flow, output, done)
    if not is_bare:
        flow.describe_envelope(answer)
    else:
        if done.content_type or (done.format and flow.tool.settings.command):
            answer["Content-Type"] = done.content_type or FORMATS[done.format].media_types[0]
        flow.describe(answer, done.format)
    if done.format and done.is_success:
        aside.watch(flow, Payload(done.body, done.content_type, way=output.way), done.format, done.source_format)
    elif not done.format:
        aside.watch_unread(flow, output)
    is_by_value = was_a_stream and body == b"".join(done.frames)
    await _send(flow, output, _by_value(done.frames) if is_by_value else [body])


async def _send_without_its_body(flow: Flow, output: Output) -> None:
    """The reader's version answers this call with a status that has none."""
    flow.note(*output.translation.faults if output.translation else ())
    has_one = bool(output.body.strip() or (output.unread and (output.length or "Content-Length" not in output.headers)))
    if has_one and not (output.translation and output.translation.body == b"{}"):  # the contract has taken all out
        flow.note(Fault(ToolReason.FIELD_DROPPED, f"HTTP {output.readers_status} has no body"))
    output.close()
    headers.drop_body_headers(output.headers, keep_etag=True)
    output.headers.popall("Content-Type", None)
    flow.describe(output.headers)
    await _send(flow, output, [])


async def _send(flow: Flow, output: Output, chunks: list[bytes]) -> None:
    assert flow.inbound
    flow.record()
    headers.set_verdict(output.headers, flow.faults)
    await flow.inbound.send_chunks(output.readers_status or output.status, output.headers, chunks, output.reason)


async def _relay(flow: Flow, output: Output, aside: Aside) -> None:
    inbound, answer = flow.inbound, output.unread
    assert inbound
    if not flow.tool.only_relays:
        _describe_relayed(flow, output)
    check, chunks = aside.check_for(flow, output), [output.as_it_came]
    if answer and answer.has_arrived and not output.body and output.has_whole_body:  # as most have
        chunks = await answer.read_chunks()
        output.body = b"".join(chunks)
        output.close()
    if output.unread is None:
        if check is None or check.is_done_at_once(output.body):
            return await _send(flow, output, chunks)
        _without_verdict(output)
        await inbound.send_chunks(output.readers_status or output.status, output.headers, chunks, output.reason)
        return check.later()
    if check:
        _without_verdict(output)
        check.add(output.body)
    else:
        headers.set_verdict(output.headers, flow.faults)
    assert answer
    answer.status, answer.reason = output.readers_status or output.status, output.reason or ""
    start, output.body = Parcel(output.body, flow.hold), b""
    try:
        is_whole = await inbound.relay(answer, start, check.add if check else None, is_patient=True)
    except (asyncio.CancelledError, ConnectionError):
        if "Content-Length" not in output.headers:  # hanging up is how a caller ends a watch
            flow.record()
        raise
    if check and is_whole:
        return check.later()
    if not is_whole:
        flow.note(Fault(ToolReason.UNREACHABLE, "the tool broke off its answer"))
    return flow.record()


def _describe_relayed(flow: Flow, output: Output) -> None:
    if output.method == "HEAD" and output.is_asked:  # the length and the digests would be those of the tool's body
        headers.drop_body_headers(output.headers, keep_etag=True)
    flow.describe(output.headers)
    contract = flow.terms.source.contract
    stated = output.headers.get(contract.version_header or "", "") if contract else ""
    is_the_same_in_each_version = output.status < 300 and not (output.is_asked or flow.faults)
    stands_for_a_get = output.status == 304 or (output.method == "HEAD" and output.status < 300)
    if contract and contract.find(stated) and (is_the_same_in_each_version or stands_for_a_get):
        _state_readers_version(flow, output)


def _state_readers_version(flow: Flow, output: Output) -> None:
    """In the tool's own header, if the contract names one and the answer has it."""
    contract = flow.terms.source.contract
    if contract and contract.version_header and contract.version_header in output.headers:
        output.headers[contract.version_header] = flow.terms.version_of(flow.reader)


def _without_verdict(output: Output) -> None:
    output.headers.popall(VERDICT, None)
    output.headers.popall(FAULTS, None)


async def _stream(flow: Flow, output: Output, framing: Framing) -> None:
    """A value that fails breaks the stream, after those before it have gone."""
    inbound, answer, head = flow.inbound, output.unread, output.as_payload(flow.terms, output.way)
    assert inbound and answer
    inflater = bodies.inflater_for(output.headers.get("Content-Encoding"))
    start, head.data, output.body = output.body, b"", b""
    headers.drop_body_headers(output.headers, keep_etag=True)
    _without_verdict(output)
    flow.describe(output.headers)
    _state_readers_version(flow, output)

    async def write(frames: Sequence[bytes]) -> None:
        if not inbound.has_begun:
            await inbound.begin(output.readers_status or output.status, output.headers, output.reason)
        await inbound.write_chunks(_by_value(frames))

    async def send(frames: list[bytes]) -> None:
        try:
            await write(await _translated(flow, output, frames, head) if frames else ())
        except ToolResponseError:
            if not frames[1:]:
                raise
            await send(frames[: len(frames) // 2])
            await send(frames[len(frames) // 2 :])

    async def take(piece: bytes) -> None:
        for plain in inflater.feed(piece) if inflater else [piece]:
            for at in range(0, len(plain), _BATCH_BYTES):
                await send(framing.feed(plain[at : at + _BATCH_BYTES]))
                bodies.check_size(len(framing.rest), flow.hold)
                await asyncio.sleep(0)

    try:
        await take(start)
        await send([])
        del start
        while True:
            flow.hold.grow(len(framing.rest) - flow.hold.size)
            await flow.hold.room()
            if not (piece := await answer.read_some()):
                break
            await take(piece)
        if inflater:
            inflater.finish()
        await send([bytes(framing.rest)] if framing.rest else [])
    except (asyncio.CancelledError, ConnectionError):  # hanging up is how a caller ends a watch
        flow.record()
        raise
    flow.record()
    await inbound.end()


async def _translated(flow: Flow, output: Output, frames: list[bytes], head: Payload) -> Sequence[bytes]:
    source, started = flow.terms.source, perf_counter()
    is_quick = False if flow.lineage and flow.lineage.result.runs_code else None
    done = await flow.tool.run(
        bare.translate_frames, frames, head, source, flow.reader, size=sum(map(len, frames)), is_quick=is_quick
    )
    flow.note_work(started)
    if done.possible and not results.writers_of(output.as_payload(flow.terms, output.way), source):
        head.way = structs.replace(head.way, writers=done.possible)  # for later values that do not show their version
    done.faults = tuple(each for each in done.faults if each not in flow.faults and len(flow.faults) < 20)
    _note_translation(flow, output, done)
    return done.frames


def _by_value(frames: Sequence[bytes]) -> list[bytes]:
    """A chunk for each value, since some clients parse each chunk. White space goes with the value before it."""
    chunks: list[list[bytes]] = []
    for frame in frames:
        if chunks and frame.isspace():
            chunks[-1].append(frame)
        else:
            chunks.append([frame])
    return list(map(b"".join, chunks))


def _note_translation(flow: Flow, output: Output, done: Translation) -> None:
    terms = flow.terms
    flow.faults += done.faults
    if not done.format:
        return
    flow.direction = Direction(done.source_format, done.format, done.source_version, terms.version_of(flow.reader))
    flow.tool.saw(done.source_format, done.source_version, terms)
    if done.is_success:
        _state_readers_version(flow, output)


def _relink(flow: Flow, output: Output) -> None:
    transport, source, move = flow.tool.transport, flow.terms.source, None
    assert isinstance(transport, Service) and output.url
    if source.contract_file and flow.terms.moves_links and not flow.tool.only_relays:
        every = range(len(source.contract_file.contract.versions))
        is_shown = output.possible and len(output.possible) < len(every)
        writers = output.possible if is_shown else every if source.writer is None else [source.writer]
        # After a 307 or 308 the caller sends its own form again, so that has to be led to its own version's route.
        is_sent_again = output.status in (307, 308)
        writers = (is_sent_again and output.way.writers) or writers or ()
        move = functools.partial(
            versioned_links.moved,
            source.contract_file.lineages,
            writers,
            flow.reader.rank,
            method=output.method if is_sent_again and output.method != "HEAD" else "GET",
        )
    links.rewrite(output.headers, output.url, transport.mount_for(flow.request), move, flow.request.rest)
    output.is_relinked = True
