"""Finds what there is to try: the contracts' samples, the files on the command line, and the live tools."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from proxy.cli.check import paging, review
from proxy.cli.check.round_trips import Trial, try_input, try_output
from proxy.cli.environment import Call, tool_named, way_back
from proxy.cli.files import content_type_of
from proxy.cli.own_resources import own_resources
from proxy.resources import Resources
from proxy.settings import Settings, SettingsError, ToolSettings
from proxy.tool_hop.probing import Sample
from proxy.tool_hop.terms import Terms
from proxy.tool_hop.tool import Tool
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http.documents import Payload, Reader, Source
from shims.http.requests import Request


def owners(settings: Settings) -> list[ToolSettings]:
    """Those whose contracts are checked: each tool, and a stand-in for the shared file where no tool has tried it."""
    shared = tool_named(None, settings)
    if shared.own_contract:
        return list(settings.tools.values()) or [replace(shared, envelope="none")]
    return [shared, *settings.tools.values()]


def offline(
    settings: Settings, files: Sequence[Path], owner: ToolSettings, call: Call | None, status: int
) -> Iterator[Trial]:
    """`files` are answers of the tool `owner` to `call`. Raises `SettingsError` for one that cannot be read."""
    reader = settings.reader_of(owner)
    for path in files:
        try:
            data, way = path.read_bytes(), way_back(call, owner.source, reader)
        except OSError as error:
            raise SettingsError([f"{path}: {error.strerror}"]) from None
        payload = Payload(data, content_type_of(path.name), status >= 400, status, way)
        yield from _trials(owner.name, path.name, payload, owner.source, reader)
    shared_samples = {
        sample for version in settings.envelopes.lineages.contract.versions for sample in version.own.samples
    }
    for tool in owners(settings):
        terms, is_declared = Terms.of(tool, settings), tool.name in settings.tools
        for sample in review.samples_of(tool):
            if not (is_declared and (sample.name, sample.payload.data) in shared_samples):
                yield from _trials(tool.name, sample.name, sample.payload, sample.source, terms.reader)
        if tool.contracts_file or tool.own_contract or not is_declared:
            yield from review.idle_changes(tool)
        for _, lineage in tool.own_contract.lineages.examples() if tool.own_contract else ():
            yield from (Trial(tool.name, "contract", failure=fault) for fault in paging.lost_by_schemas(lineage))
        if _has_mcp_tools(tool):
            from proxy.cli.check import mcp  # only a pod that has such a tool pays for loading it

            yield from mcp.offline(tool)
        if tool.command and not shutil.which(tool.command[0]):
            yield Trial(tool.name, "command", failure=Fault(ToolReason.UNREACHABLE, f"{tool.command[0]} cannot be run"))
        if (tool.sample_input or tool.sample_route) and tool.envelope not in ("passthrough", "mcp"):
            yield from _sample_call(tool, terms)


def warnings(settings: Settings) -> Iterator[str]:
    for file in settings.contract_files:
        yield from file.warnings
    for tool in owners(settings):
        yield from review.lookalikes(tool)
        yield from review.dead_routes(tool)
        if _has_mcp_tools(tool):
            from proxy.cli.check import mcp

            yield from mcp.warnings(tool)


def skipped(settings: Settings) -> list[str]:
    """A line for each tool that `live` does not call."""
    lines = []
    for name, tool in settings.tools.items():
        if not (tool.url or tool.command):
            lines.append(f"{name}: skipped, since it has neither a URL nor a COMMAND")
        elif not (tool.sample_route or tool.sample_input or tool.envelope == "mcp"):
            lines.append(f"{name}: skipped, since it has neither a SAMPLE_ROUTE nor a SAMPLE_INPUT")
    return lines


async def live(settings: Settings) -> list[Trial]:
    """One call for each tool. It is asked the same whoever the reader is, so its answer stands for all of them."""
    async with own_resources(settings) as (resources, client):
        tools = [Tool(tool, resources, client) for tool in settings.tools.values() if tool.url or tool.command]
        calls = (_call(tool) for tool in tools if Sample(tool).has_a_call and tool.settings.envelope != "mcp")
        lists = (_list(tool, resources) for tool in tools if tool.settings.envelope == "mcp")
        return [trial for trials in await asyncio.gather(*calls, *lists) for trial in trials]


def _has_mcp_tools(tool: ToolSettings) -> bool:
    versions = tool.own_contract.contract.versions if tool.own_contract else ()
    return tool.envelope == "mcp" or any(version.snapshot for version in versions)


async def _list(tool: Tool, resources: Resources) -> list[Trial]:
    from proxy.cli.check import mcp

    return [await mcp.live(tool, resources)]


async def _call(tool: Tool) -> list[Trial]:
    try:
        payload = await Sample(tool).call()
    except ToolResponseError as error:
        return [Trial(tool.name, "live", failure=error.fault)]
    if tool.settings.envelope == "passthrough":
        return [Trial(tool.name, "live", "not read")]
    return [*_trials(tool.name, "live", payload, tool.terms.source, tool.terms.reader)]


def _sample_call(tool: ToolSettings, terms: Terms) -> Iterator[Trial]:
    """There is nothing to try if it is relayed."""
    method, path, query = tool.sample_route or ("", "", "")
    body = os.fsencode(tool.sample_input or "")
    content_type = "" if not body else "application/xml" if body.startswith(b"<") else "application/json"
    call = Request(method or ("POST" if body else "GET"), path, query, (), body, content_type)
    needs = terms.router.course(terms.reader, call.method, path, query).needs
    if needs.head or needs.protobuf:
        yield try_input(tool.name, call, terms.source, terms.reader)


def _trials(tool: str, sample: str, payload: Payload, source: Source, reader: Reader) -> Iterator[Trial]:
    yield (trial := try_output(tool, sample, payload, source, reader))
    if source.contract and (written := source.contract.find(trial.written_as.partition(" ")[2])):
        yield from (Trial(tool, sample, failure=each) for each in paging.lost_in_payload(payload, source, written.rank))
