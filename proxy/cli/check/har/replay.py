"""Sends a recorded call through the sidecar's own flow, and compares the answer with the recorded one."""

import asyncio
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from msgspec import structs

from proxy.cli.check import outline, paging
from proxy.cli.check.har import differences
from proxy.cli.check.har.archive import Answer
from proxy.cli.check.har.credentials import Censor
from proxy.cli.check.har.differences import Finding, Kind, Seen
from proxy.tool_hop import incoming, outgoing, replicas
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Output, Request
from proxy.tool_hop.probing import OWN_CALL_SECONDS
from proxy.transport.errors import Problem, TransportError
from proxy.transport.headers import Headers
from shims.contracts.entries import ENVELOPE
from shims.contracts.fields import ERROR
from shims.faults import Fault, ToolReason, ToolResponseError, Verdict
from shims.http import links
from shims.http.documents import Payload, WayBack
from shims.http.translation import translate
from shims.json.paths import RESULT, Path

STREAM_SECONDS = 3  # an answer of no stated length that goes on for longer is a stream, and only its status counts

_READS = ("GET", "HEAD")
_OVERRIDES = ("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")

Form = tuple[Request, frozenset[int]]


@dataclass(slots=True)
class _Reply:
    """`seen` is None if the caller would have got the sidecar's own error, which is then in `faults`."""

    seen: Seen | None
    faults: list[Fault]
    lost_pages: list[Fault] = field(default_factory=list)
    hidden_page: Path | None = None  # the field that told of a further page, which the reader is not told of
    possible: Collection[int] | None = None  # the versions that it may have come from
    is_whole: bool = False  # its body was read to its end
    is_refusal: bool = False
    form: Collection[int] = ()  # the versions of the form that was taken


def as_recorded(flow: Flow, answer: Answer) -> Seen:
    """Raises `ToolResponseError` if the sidecar would not deliver this answer from the reader's own version."""
    request, reader = flow.request, flow.reader
    source = replace(flow.terms.source, writer=reader.rank if flow.terms.source.contract else None)
    status = 200 if answer.status == 304 else answer.status  # the call is made again without its conditions
    head = _head(status, answer.headers)
    if answer.body is None or request.method == "HEAD":
        return head
    way = WayBack(flow.lineage.steps if flow.lineage else None)
    payload = Payload(answer.body, answer.headers.get("Content-Type", ""), status >= 400, status, way)
    if source.framing == "none" and flow.terms.source.writer not in (None, reader.rank):
        return _seen(flow, payload, head)
    done = translate(payload, source, reader)
    return _seen(
        flow, payload if source.framing == "none" else structs.replace(payload, data=done.body, content_type=""), head
    )


class Replay:
    """`new_flow` gives a fresh flow of the call each time."""

    def __init__(self, new_flow: Callable[[], Flow], censor: Censor) -> None:
        self._new_flow, self._censor = new_flow, censor
        self.taken: Collection[int] = ()  # the versions of the form that was taken, if there were several to try

    async def run(self, recorded: Seen, *, may_write: bool) -> list[Finding] | None:
        """None if it is not sent, since it is a write or one of its forms is."""
        with self._new_flow() as flow:
            try:
                call = await outgoing.planned(flow)
            except (ToolResponseError, TransportError) as error:
                return [Finding(Kind.NOT_SENDABLE, self._censor.message(flow.failure_of(error).message))]
            is_lossy = any(change.lossy for change in flow.lineage.result.changes) if flow.lineage else False
            is_a_read = all(map(_is_a_read, [flow.request, *(request for request, _ in call.forms)]))
        if not (is_a_read or may_write):
            return None
        reply = await self._ask()
        found = [self._finding(fault) for fault in reply.faults]
        if reply.seen is None:
            return found
        self.taken = reply.form if len(call.forms) > 1 and not reply.is_refusal else ()
        found += (*differences.in_shape(recorded, reply.seen, self._censor), *self._lost_pages(recorded, reply))
        if not any(each.kind in (Kind.PAGES, Kind.STATUS) for each in found):
            has_lost = any(fault.reason is ToolReason.FIELD_DROPPED for fault in reply.faults)
            shorter = differences.in_lengths(recorded, reply.seen, self._censor, has_lost_fields=has_lost)
            found += (replace(each, kind=Kind.NOTE) if is_lossy else each for each in shorter)
        if recorded.outline is None and recorded.status not in (204, 205) and flow.request.method != "HEAD":
            found.append(Finding(Kind.NOTE, "only the status is compared: the recording has no body that can be read"))
        elif recorded.outline and reply.seen.outline is None and _is_only_text(recorded.outline):
            found.append(Finding(Kind.NOTE, "only the status is compared: the body has no fields"))
        elif recorded.outline is not None and reply.seen.outline is None and reply.is_whole:
            found.append(Finding(Kind.TYPE, "the body cannot be read in its format, and the recorded one can"))
        elif recorded.outline is not None and reply.seen.outline is None:
            found.append(Finding(Kind.NOTE, "only the status is compared: the body is a stream, too large or an error"))
        if call.sending.are_tried and _is_a_read(flow.request) and not reply.is_refusal:
            found += await self._in_other_forms(call.forms, reply)
        return found

    def _lost_pages(self, recorded: Seen, reply: _Reply) -> list[Finding]:
        """A list that is as long as the recorded one was most likely a page then too."""
        assert reply.seen
        lengths = {paging.length_of_list(each.outline or {}) for each in (recorded, reply.seen)}
        if reply.lost_pages or not reply.hidden_page or len(lengths) == 1:
            return [Finding(Kind.PAGES, fault.message) for fault in reply.lost_pages]
        said = f"{self._censor.path(reply.hidden_page)} tells of a further page, and the caller is not told of it"
        return [Finding(Kind.PAGES, f"{said}; give the route `pages`, or say `lossy = true` on the change")]

    async def _in_other_forms(self, forms: list[Form], taken: _Reply) -> list[Finding]:
        """The sidecar relies on a replica to refuse another version's form, or else to understand it."""
        found = []
        own = next((place for place, (_, ranks) in enumerate(forms) if not ranks.isdisjoint(taken.form)), None)
        for place, (request, _) in enumerate(forms):
            if own is None or place == own or not (_is_a_read(request) and _is_a_read(forms[own][0])):
                continue
            if how := await self._misreading(forms, place, own, taken):
                target = self._censor.target(request.method, request.rest, request.query)
                found.append(Finding(Kind.OTHER_FORM, f"{target} is neither refused nor answered alike: {how}"))
        return found

    async def _misreading(self, forms: list[Form], place: int, own: int, taken: _Reply) -> str | None:
        other = await self._ask(place)
        if other.is_refusal or (other.possible is not None and forms[place][1].isdisjoint(other.possible)):
            return None  # an answer that shows another version than its form's counts as a refusal
        if other.seen is None:
            return self._finding(other.faults[0]).message
        assert taken.seen
        is_same_version = set(other.possible or ()) == set(taken.possible or ())
        ignored = (Kind.NOTE,) if is_same_version else (Kind.NOTE, Kind.NEW_FIELD, Kind.MISSING_FIELD)
        for finding in differences.in_shape(taken.seen, other.seen, self._censor):
            if finding.kind not in ignored:
                return finding.message
        paths = differences.in_values(taken.seen, other.seen) if is_same_version else set()
        # Times and counters differ by themselves. Asked in this order, replicas that take turns get both forms.
        for again, first in ((place, other.seen), (own, taken.seen), (own, taken.seen), (place, other.seen)):
            if paths and (reply := await self._ask(again)).seen and not reply.is_refusal:
                paths -= differences.in_values(first, reply.seen)
        return f"{self._censor.path(min(paths, key=lambda path: (len(path), str(path))))} differs" if paths else None

    async def _ask(self, place: int | None = None) -> _Reply:
        """As the sidecar would, or else once, in the form at `place`."""
        with self._new_flow() as flow:
            try:
                async with flow.deadline(flow.tool.settings.timeout_seconds or OWN_CALL_SECONDS):
                    call = await outgoing.planned(flow)
                    if place is not None:
                        call = outgoing.Outgoing([call.forms[place]], structs.replace(call.sending, are_tried=False))
                    output = await replicas.fetch(flow, call)
                    is_whole = await _read_the_rest(flow, output)
            except (ToolResponseError, TimeoutError, TransportError) as error:
                fault, last = flow.failure_of(error).fault, flow.output
                if last and last.failure and fault.reason is ToolReason.TOOL_FAILED:
                    return _Reply(Seen(last.status, None), [], is_refusal=_is_a_refusal(flow, last))
                return _Reply(None, [fault])
            return _reply(flow, output, is_whole)

    def _finding(self, fault: Fault) -> Finding:
        kind = Kind.NOTE if fault.reason.verdict is Verdict.REPAIRED else Kind.FAULT
        return Finding(kind, f"{fault.reason}: {self._censor.message(fault.message)}")


def _is_a_read(request: Request) -> bool:
    """Many frameworks let a header or a parameter turn a GET into a write."""
    is_overridden = any(name in request.headers for name in _OVERRIDES) or re.search("(^|&)_method=", request.query)
    return request.method in _READS and not is_overridden


def _is_only_text(body: outline.Outline) -> bool:
    """Recorders also save an image or a PDF as text, with a character for each byte."""
    return all(outline.types_in(values) == {"string"} for values in body.values())


def _is_a_refusal(flow: Flow, output: Output) -> bool:
    refusals = flow.lineage.contract.refusals if flow.lineage else ()
    return any(refusal.fits(output.status, output.body) for refusal in refusals)


async def _read_the_rest(flow: Flow, output: Output) -> bool:
    """Whether the answer has ended, within the limit of a body."""
    if output.unread and output.is_event_stream:
        return False
    try:
        async with asyncio.timeout(None if output.length else STREAM_SECONDS):
            if output.unread:
                await incoming.read_whole(flow, output)
    except (TimeoutError, TransportError) as error:
        if isinstance(error, TransportError) and error.problem is not Problem.ANSWER_TOO_LARGE:
            raise
        return False
    if output.framing:
        await incoming.translate(flow, output, output.as_payload(flow.terms, output.way))
    return True


def _reply(flow: Flow, output: Output, is_whole: bool) -> _Reply:
    source, done, written = flow.terms.source, output.translation, output.as_payload(flow.terms, output.way)
    status = output.readers_status or output.status
    head = _head(status, output.headers)
    if head.location and source.contract_file and flow.tool.settings.url:
        below = head.location.removeprefix(flow.tool.settings.url.raw_path.rstrip("/"))
        writers = output.possible or output.way.writers
        head = replace(head, location=links.moved(source.contract_file.lineages, writers, flow.reader.rank, below))
    delivered = structs.replace(written, status=status, failed=status >= 400)
    delivered = structs.replace(delivered, data=done.body, content_type=done.content_type) if done else delivered
    seen = _seen(flow, delivered, head) if is_whole else head
    reply = _Reply(seen, [*flow.faults, *(done.faults if done else ())], possible=output.possible, is_whole=is_whole)
    reply.is_refusal, reply.form = _is_a_refusal(flow, output), output.way.writers
    if done and source.contract and (version := source.contract.find(done.source_version)):
        ranks = version.rank, flow.reader.rank
        reply.lost_pages = list(paging.lost_in_payload(written, source, *ranks))
        reply.hidden_page = paging.hidden_sign(written, seen.outline or {}, source, *ranks)
    return reply


def _head(status: int, headers: Headers) -> Seen:
    location = re.sub(r"^(?:\w+:)?//[^/?#]*|[?#].*", "", headers.get("Location", "")) or "/"
    is_a_redirect = 300 <= status < 400 and "Location" in headers
    return Seen(status, None, ", ".join(headers.getall("Link", ())), location if is_a_redirect else "")


def _seen(flow: Flow, payload: Payload, head: Seen) -> Seen:
    root, source = ERROR if payload.failed else RESULT, replace(flow.terms.source, format=None)
    found = outline.of_payload(payload, source, flow.reader.rank, root)
    if found and source.framing != "none":  # as a contract names an envelope's fields
        found = {path[1:] if path[1:2] == (RESULT,) else (ENVELOPE, *path[1:]): each for path, each in found.items()}
    return replace(head, outline=found)
