"""Serves /tools/NAME and /translate/NAME. Whatever happens, the caller gets an answer that it can parse."""

import asyncio
import re
from typing import Protocol

from proxy.resources import Resources
from proxy.settings import ToolSettings
from proxy.settings.loading import route_name
from proxy.tool_hop import delivery, incoming, negotiation, outgoing, probing, replicas, script
from proxy.tool_hop.aside import Aside
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import CallError, Request
from proxy.tool_hop.runner import Exit
from proxy.tool_hop.tool import Tool
from proxy.transport import bodies
from proxy.transport.headers import SCHEMA_VERSION
from proxy.transport.inbound import Inbound
from proxy.transport.outbound import Client
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http.documents import NO_WAY

OTHER = "other"  # the label for every undeclared name, since a caller chooses those


class Endpoint(probing.Probe, Protocol):
    """For a tool whose requests are not each one call with one answer, and so has routes of its own."""

    async def serve(self, inbound: Inbound, rest: str, refusal: CallError | None) -> None: ...


class ToolHop:
    def __init__(self, resources: Resources, client: Client) -> None:
        settings, self._aside = resources.settings, Aside(resources.log)
        self.tools = {name: Tool(declared, resources, client) for name, declared in settings.tools.items()}
        self.other = Tool(ToolSettings(OTHER, settings.envelopes), resources, client)
        are_mcp = [tool for tool in self.tools.values() if tool.settings.envelope == "mcp"]
        self._endpoints = {tool.name: _mcp_endpoint(tool, resources, self._aside) for tool in are_mcp}
        self.probes = {name: self._endpoints.get(name) or probing.Sample(tool) for name, tool in self.tools.items()}

    async def serve(self, inbound: Inbound, route: str, name: str, rest: str, refusal: CallError | None) -> None:
        tool = self.tools.get(name) or self.tools.get(route_name(name)) or self.other
        if route == "tools" and tool is not self.other and tool.name in self._endpoints:
            return await self._endpoints[tool.name].serve(inbound, rest, refusal)
        place = rest, inbound.query, inbound.headers.get("Host", ""), name
        request = Request(inbound.method, inbound.headers_to_forward(), None, inbound.id, *place)
        if inbound.is_proxied:
            request.gets_credentials = _may_use_credentials(inbound, tool)
        flow = Flow(tool, request, inbound)
        problem = _negotiate(flow, is_given=route == "translate")
        with flow:
            try:
                with inbound:
                    if refusal or problem:
                        raise refusal or ToolResponseError(ToolReason.BAD_REQUEST, str(problem))
                    await (self._call(flow) if route == "tools" else self._translate_given(flow))
            except (asyncio.CancelledError, ConnectionError):
                flow.record(Fault(ToolReason.CLIENT_GONE, "the caller hung up"))
                raise
            except Exception as error:
                await flow.fail(flow.failure_of(error))
            if flow.output and flow.output.answer:
                await inbound.finish_upload(flow.output.answer)
        return None

    async def _call(self, flow: Flow) -> None:
        tool = flow.tool
        if tool.transport is None:
            known = ", ".join(name for name, each in self.tools.items() if each.transport) or "none"
            raise ToolResponseError(
                ToolReason.NO_SUCH_TOOL, f"no tool of this name has a URL or a COMMAND; these do: {known}"
            )
        flow.allow(tool.methods if flow.request.gets_credentials else tool.settings.methods)
        async with flow.deadline(tool.settings.timeout_seconds) as timeout, tool.slots:
            output = await replicas.fetch(flow, await outgoing.planned(flow))
            if isinstance(timeout, asyncio.Timeout):  # from here on the caller sets the pace
                timeout.reschedule(None)
            if output.unread:  # a stream keeps its place in CONCURRENCY
                return await delivery.deliver(flow, output, self._aside)
        return await delivery.deliver(flow, output, self._aside)

    async def _translate_given(self, flow: Flow) -> None:
        """For /translate, where the caller has the tool's output already."""
        assert flow.inbound
        flow.allow(("POST",))
        given = flow.request.headers
        code = given.get("X-Qwen-Exit-Code", "").strip() or "0"
        if not re.fullmatch(r"-?[0-9]{1,10}", code):
            raise ToolResponseError(ToolReason.BAD_REQUEST, "X-Qwen-Exit-Code is not a whole number")
        async with flow.deadline(flow.tool.settings.timeout_seconds):
            body = await bodies.inflated(await flow.inbound.read(), given.get("Content-Encoding"), flow.request_hold)
            output = flow.output = script.output_of(Exit(int(code), body))
            if content_type := given.get("Content-Type"):
                output.headers["Content-Type"] = content_type
            if flow.tool.settings.mode != "observe":
                await incoming.translate(flow, output, output.as_payload(flow.terms, NO_WAY))
        await delivery.deliver(flow, output, self._aside)


def _may_use_credentials(inbound: Inbound, tool: Tool) -> bool:
    """/tools/NAME refuses the calls that may not. By the proxy they go on as they are, as they would without it."""
    host = inbound.headers.get("Host", "")
    is_of_a_page = inbound.headers.get("Origin") not in (None, inbound.wants_websocket and f"http://{host}")
    return not is_of_a_page and inbound.method in (tool.methods or (inbound.method,))


def _negotiate(flow: Flow, *, is_given: bool) -> str | None:
    """Gives the flow its terms and its reader, and returns what is wrong with the call's headers."""
    given, tool = flow.request.headers, flow.tool
    if flow.terms.with_envelopes and (is_given or (tool.settings.is_envelope_implied and given.get(SCHEMA_VERSION))):
        flow.terms = flow.terms.with_envelopes
    flow.reader, problem = negotiation.reader_for(given, flow.terms, tool.settings)
    if problem and tool.settings.mode == "observe":
        flow.note(Fault(ToolReason.BAD_REQUEST, problem))
    return None if tool.settings.mode == "observe" or (tool.only_relays and not is_given) else problem


def _mcp_endpoint(tool: Tool, resources: Resources, aside: Aside) -> Endpoint:
    from proxy.tool_hop.mcp.endpoint import McpEndpoint  # only a pod that has such a tool pays for loading it

    return McpEndpoint(tool, resources, aside)
