"""One call through the tool hop: what is known of it so far, and how it is recorded or fails."""

import asyncio
import contextlib
from collections.abc import Mapping
from time import perf_counter
from urllib.parse import parse_qs

from multidict import CIMultiDict

from proxy.telemetry import conventions
from proxy.telemetry.conventions import Description
from proxy.telemetry.outcome import Direction, Outcome
from proxy.telemetry.recorder import Span
from proxy.tool_hop.messages import CallError, Output, Request, explained
from proxy.tool_hop.negotiation import NEGOTIATED_BY, READER_VERSION
from proxy.tool_hop.service import Service
from proxy.tool_hop.tool import Tool
from proxy.transport import headers, links
from proxy.transport.budget import AnswerHold, RequestHold
from proxy.transport.errors import TransportError
from proxy.transport.headers import OUTPUT_FORMAT, SCHEMA_VERSION, Headers
from proxy.transport.inbound import Inbound
from proxy.transport.outbound import PinnedConnection
from shims.contracts.fields import Target
from shims.contracts.lineage import Lineage
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http.enveloped import error_envelope
from shims.http.formats import FORMATS

_NO_DEADLINE = contextlib.nullcontext()


class Flow:
    """A call of the sidecar's own has no `inbound`. Used in a `with`, it lets go of all that it holds at the end."""

    def __init__(self, tool: Tool, request: Request, inbound: Inbound | None = None) -> None:
        self.tool, self.request, self.inbound = tool, request, inbound
        self.terms, self.reader = tool.terms, tool.terms.reader
        self.lineage: Lineage | None = None
        self.request_hold = inbound.hold if inbound else RequestHold(tool.share.budget)
        self.hold = AnswerHold(tool.share)
        self.output: Output | None = None  # the tool's latest answer
        self.connection: PinnedConnection | None = None  # if its forms are tried one after another
        self.faults: tuple[Fault, ...] = ()
        self.overhead: float | None = None
        self.direction: Direction | None = None
        self._started, self._seconds, self._is_recorded = perf_counter(), 0.0, False
        self._span: Span | None = None
        self._failure_status: int | None = None
        if inbound and inbound.is_proxied:
            request.own_path = inbound.path
        if tool.recorder.tracer and inbound:
            self._span = tool.recorder.tracer.begin(request.headers)
            request.headers.update(self._span.headers)

    def __enter__(self) -> "Flow":
        return self

    def __exit__(self, *_: object) -> None:
        if self.output:
            self.output.close()
        self.hold.release()
        self.request_hold.release()
        if self.connection:
            self.connection.give_back()

    @property
    def replica(self) -> Mapping[str, str]:
        """The fields of a log line that say who answered, or else whom the call was for."""
        if self.output:
            return self.output.replica
        return {"upstream": self.tool.transport.address} if isinstance(self.tool.transport, Service) else {}

    def deadline(self, seconds: float | None) -> contextlib.AbstractAsyncContextManager[object]:
        """It raises `TimeoutError`, which `failure_of` explains."""
        if seconds is None:
            return _NO_DEADLINE
        self.request.deadline = asyncio.get_running_loop().time() + seconds
        self.request.seconds = seconds
        return asyncio.timeout_at(self.request.deadline)

    def allow(self, methods: tuple[str, ...] | None) -> None:
        if methods and self.request.method not in methods:
            allowed = ", ".join(methods)
            message = f"the method is not one of {allowed}; for a service, its setting METHODS allows others"
            raise CallError(ToolReason.BAD_REQUEST, message, 405, {"Allow": allowed})

    def note(self, *faults: Fault) -> None:
        self.faults += faults

    def note_work(self, started: float) -> None:
        """`started` is from `perf_counter`."""
        self.overhead = (self.overhead or 0) + perf_counter() - started

    def stop_clock(self) -> None:
        """For a call that is recorded some time after its answer."""
        self._seconds = self._seconds or perf_counter() - self._started

    def record(self, *faults: Fault) -> None:
        """Only once. Where it can be, before the call is answered, so that a caller who has that sees it counted."""
        if self._is_recorded:
            return
        self._is_recorded = True
        self.faults += faults
        self.tool.recorder.record(self._outcome(), self.tool.series)
        self.end_span()

    def end_span(self) -> None:
        """`record` does this. A request that is not counted needs it too, since the tool's spans name this one."""
        if self._span:
            self._span.end(self.description(), self._outcome())

    def description(self) -> Description:
        """Of its span. The route is the first of the contract's that the call matches, and never its path."""
        request, output, contract = self.request, self.output, self.terms.source.contract
        target, query = Target(request.method, request.rest), parse_qs(request.query, keep_blank_values=True)
        matching = (each for _, each in (contract.patterns if contract else ()) if each.matches(target, query))
        rest = next((each.text.split()[-1].partition("?")[0] for each in matching), request.rest and "/{path...}")
        is_given = self.inbound and not self.inbound.is_proxied and self.inbound.path.startswith("/translate")
        start = "translate" if is_given else "tools"
        status = self._failure_status or (output.readers_status or output.status if output else None)
        return conventions.of_http(request.method, f"/{start}/{self.tool.name}{rest}", status)

    def _outcome(self) -> Outcome:
        self.stop_clock()
        facts = self.faults, self._seconds, self.overhead, self.direction
        return Outcome("tool", self.tool.name, self.request.id, self.replica, *facts)

    def failure_of(self, error: Exception) -> ToolResponseError:
        """What a caller is told of anything that serving it has raised."""
        if isinstance(error, ToolResponseError):
            return error
        if isinstance(error, TransportError):
            return explained(error)
        if isinstance(error, TimeoutError):
            if self.inbound and self.request.body is None and not self.inbound.has_arrived:
                return CallError(ToolReason.BAD_REQUEST, "the request's body did not arrive in time", 408)
            return ToolResponseError(ToolReason.TIMEOUT, f"no answer within {self.request.seconds or 0:g} seconds")
        self.tool.log.internal_error(error)
        return ToolResponseError(ToolReason.INTERNAL_ERROR, "the sidecar itself failed; its log says where")

    async def fail(self, error: ToolResponseError) -> None:
        """Records the failure, and answers with an error envelope."""
        assert self.inbound
        output, quoted = self.output, None
        status = error.status if isinstance(error, CallError) else error.fault.reason.status
        self.faults, self.direction, self._failure_status = (), None, None if self.inbound.has_begun else status
        self.record(error.fault)
        if self.inbound.has_begun:
            return self.inbound.break_off()
        answer: Headers = CIMultiDict(output.headers) if output else CIMultiDict()
        if isinstance(error, CallError):
            quoted = error.body
            answer.update(error.headers)
        headers.drop_body_headers(answer)
        answer.popall("Content-Range", None)
        if output and output.url and isinstance(self.tool.transport, Service) and not output.is_relinked:
            links.rewrite(answer, output.url, self.tool.transport.mount_for(self.request))
        answer["Cache-Control"] = "no-store"
        self.describe_envelope(answer)
        headers.set_verdict(answer, self.faults)
        return await self.inbound.send(status, answer, await self._error_body(error.fault, quoted))

    def describe_envelope(self, answer: Headers) -> None:
        answer["Content-Type"] = FORMATS[self.reader.format].media_types[0]
        answer[SCHEMA_VERSION] = self.reader.version.name
        self.describe(answer, self.reader.format)

    def describe(self, answer: Headers, output_format: str = "") -> None:
        """Says what was negotiated."""
        if output_format:
            answer[OUTPUT_FORMAT] = output_format
        if self.terms.source.contract_file:
            answer[READER_VERSION] = self.terms.version_of(self.reader)
        headers.vary_by(answer, NEGOTIATED_BY)

    async def _error_body(self, fault: Fault, quoted: str | None) -> bytes:
        output, run = self.output, self.tool.run
        details = fault, self.request.name[:100], output.excerpt if output else None, self.reader
        with contextlib.suppress(ToolResponseError, TransportError):  # the tool's own words may be past a limit
            if quoted:
                quoted = (
                    await run(output.secrets.mask, quoted, size=len(quoted)) if output and output.secrets else quoted
                )
                return await run(error_envelope, *details, quoted, True, size=len(quoted))
        return error_envelope(*details, None, output is not None and not output.is_refusal)
