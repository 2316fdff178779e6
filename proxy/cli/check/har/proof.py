"""Gives each recorded call to the tool whose URL it is under, and gathers what is found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote_plus

from yarl import URL

from proxy.cli.check.har import archive
from proxy.cli.check.har.archive import Call
from proxy.cli.check.har.credentials import Censor, credentials_in
from proxy.cli.check.har.differences import Finding, Kind, Seen
from proxy.cli.check.har.forms import Form, Forms
from proxy.cli.check.har.replay import Replay, as_recorded
from proxy.cli.own_resources import own_resources
from proxy.forward_proxy import rest_below
from proxy.settings import Settings, SettingsError, ToolSettings
from proxy.tool_hop import negotiation
from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Request
from proxy.tool_hop.probing import OWN_REQUEST_ID
from proxy.tool_hop.tool import Tool
from shims.contracts.routes import Pattern
from shims.faults import ToolResponseError

_OF_A_CACHE = ("If-None-Match", "If-Modified-Since")


@dataclass(frozen=True, slots=True)
class Options:
    tool: ToolSettings | None = None  # the only one to try
    recorded_url: URL | None = None  # where that tool was when its calls were recorded
    live: bool = False
    writes: bool = False
    allowed: frozenset[Kind] = frozenset()  # these are only noted


@dataclass(slots=True)
class Result:
    """Of one call. Each text in it may be printed."""

    file: str
    entry: int
    tool: str
    call: str
    forms: list[Form]
    findings: list[Finding]
    is_sent: bool = False
    skipped: str | None = None  # why `--live` did not send it
    taken_as: tuple[str, ...] = ()  # the versions whose form the tool took, if there were several to try
    was_an_error: bool = False  # in the recording

    @property
    def passes(self) -> bool:
        return all(finding.kind is Kind.NOTE for finding in self.findings)


@dataclass(frozen=True, slots=True)
class Route:
    tool: str
    version: str
    match: str


@dataclass(frozen=True, slots=True)
class IdleChange:
    """Calls reached its route, and none had its field."""

    tool: str
    version: str
    change: str


@dataclass(slots=True)
class Proof:
    is_live: bool
    ignored: int  # entries that are calls of no tool
    results: list[Result] = field(default_factory=list)
    unreached: list[Route] = field(default_factory=list)
    idle: list[IdleChange] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        return all(result.passes for result in self.results) and not self._has_skipped_all

    @property
    def warnings(self) -> list[str]:
        if self._has_skipped_all:
            return ["--live skipped every call, so no answer was compared"]
        sent = [result for result in self.results if result.is_sent]
        has_only_errors = sent and all(result.was_an_error for result in sent)
        return ["every call that was sent had failed when it was recorded, so little is proven"] * bool(has_only_errors)

    @property
    def _has_skipped_all(self) -> bool:
        return self.is_live and all(result.skipped for result in self.results)


async def prove(files: Sequence[Path], settings: Settings, options: Options) -> Proof:
    """Calls are made one at a time, in the recording's order. Raises `SettingsError`, before any is made."""
    try:
        entries = [entry for file in files for entry in archive.read(file)]
    except ValueError as error:
        raise SettingsError([str(error)]) from None
    calls, bases = [each for each in entries if each], _bases(settings, options)
    placed = [(call, *place) for call in calls if (place := _place_of(call, bases))]
    for file in files:
        if not any(call.file == str(file) for call, *_ in placed):
            raise SettingsError([_nothing_to_try(file, calls, bases)])
    proof, known = Proof(options.live, len(entries) - len(placed)), credentials_in(calls)
    async with own_resources(settings) as (resources, client):
        names = dict.fromkeys(name for _, name, _ in placed)
        provers = {name: _Prover(Tool(_as_tried(settings.tools[name]), resources, client), options) for name in names}
        for call, name, path in placed:
            proof.results.append(await provers[name].result_of(call, path, known))
    proof.unreached = list(dict.fromkeys(route for prover in provers.values() for route in prover.unreached()))
    proof.idle = [change for prover in provers.values() for change in prover.idle()]
    return proof


def _bases(settings: Settings, options: Options) -> dict[str, URL]:
    """Where each tool's calls are in the recording."""
    tools = [options.tool] if options.tool else settings.tools.values()
    bases = {tool.name: tool.url for tool in tools if tool.url and tool.envelope != "mcp"}
    if not bases:
        raise SettingsError(["QWEN_TOOL_<NAME>_URL: --har needs a tool that has one, and is no MCP server"])
    if options.recorded_url and len(bases) > 1:
        raise SettingsError([f"--recorded-url is of one tool; name it with --tool: {', '.join(bases)}"])
    return {name: options.recorded_url or url for name, url in bases.items()}


def _place_of(call: Call, bases: dict[str, URL]) -> tuple[str, str] | None:
    """The tool with the longest URL that the call is under, and the path below that."""
    below = [
        (name, rest)
        for name, base in bases.items()
        if _origin(call.url) == _origin(base) and (rest := rest_below(base, call.url.raw_path)) is not None
    ]
    return min(below, key=lambda place: len(place[1]), default=None)


def _origin(url: URL) -> str:
    return f"{url.scheme}://{url.host_port_subcomponent}".lower()


def _nothing_to_try(file: Path, calls: list[Call], bases: dict[str, URL]) -> str:
    origins = Counter(_origin(call.url) for call in calls if call.file == str(file))
    if not origins:
        return f"{file}: it has no HTTP call"
    return (
        f"{file}: no call is under the URL of {' or '.join(bases)}; its calls go to "
        f"{', '.join(origin for origin, _ in origins.most_common(5))}. "
        "If the tool had another URL when they were recorded, give that as --recorded-url"
    )


def _as_tried(tool: ToolSettings) -> ToolSettings:
    """The contract is tried even while the tool is only observed, and the recording has the tool's own framing."""
    if tool.envelope == "expect":
        return replace(tool, mode="repair", reader_format="json")
    if tool.envelope == "passthrough":
        tool = replace(tool, own_contract=None, writer_version=None, reader_version=None)
    return replace(tool, mode="repair", envelope="none", reader_format=None)


class _Prover:
    """For the calls of one tool."""

    def __init__(self, tool: Tool, options: Options) -> None:
        self._tool, self._options = tool, options
        self._reached: set[tuple[int, int, Pattern | str]] = set()
        self._touches: Counter[tuple[int, str]] = Counter()  # the calls that each change found work in

    async def result_of(self, call: Call, path: str, known: frozenset[str]) -> Result:
        censor = Censor(call, path, self._tool.terms.source.contract, known)
        with self._flow(call, path) as flow:
            forms, recorded = Forms(flow, call.body), None
            shown = censor.target(call.method, path, flow.request.query)
            result = Result(call.file, call.number, self._tool.name, shown, [*forms.shown(censor)], [])
            result.findings += forms.obstacles(censor)
            flow.lineage = forms.lineage
            try:
                recorded = as_recorded(flow, call.answer) if call.answer else None
            except ToolResponseError as error:
                said = f"the recorded answer would be refused: {error.fault.reason}: {censor.message(error.message)}"
                result.findings.append(Finding(Kind.FAULT, said))
        self._reached.update(forms.routes_reached())
        for rank, label, has_work in forms.changes_tried(call.answer):
            self._touches[rank, label] += has_work
        if call.body is None:
            result.findings.append(Finding(Kind.NOTE, "its body was not recorded, so only its head is tried"))
        if self._options.live and result.passes:
            await self._send(result, call, recorded, Replay(lambda: self._flow(call, path), censor))
        result.findings = list(dict.fromkeys(result.findings))
        return result

    def unreached(self) -> list[Route]:
        contract = self._tool.terms.source.contract
        return [
            Route(self._tool.name, version.name, f"{key} (was {route.was})" if route.was else str(key))
            for version in (contract.versions if contract else ())
            for place, route in enumerate(version.routes)
            for key in route.keys
            if (version.rank, place, key) not in self._reached
        ]

    def idle(self) -> list[IdleChange]:
        labels = (key for key, calls in self._touches.items() if not calls)
        return [IdleChange(self._tool.name, self._version(rank), label) for rank, label in labels]

    def _version(self, rank: int) -> str:
        assert self._tool.terms.source.contract
        return self._tool.terms.source.contract.names[rank]

    async def _send(self, result: Result, call: Call, recorded: Seen | None, replay: Replay) -> None:
        if recorded is None or call.body is None:
            result.skipped = "no answer was recorded" if recorded is None else "no body to send"
        elif (found := await replay.run(recorded, may_write=self._options.writes)) is None:
            result.skipped = "a write, and no --writes"
        else:
            allowed = self._options.allowed
            result.findings += (replace(each, kind=Kind.NOTE) if each.kind in allowed else each for each in found)
            result.is_sent, result.was_an_error = True, recorded.status >= 400
            result.taken_as = tuple(map(self._version, sorted(replay.taken)))

    def _flow(self, call: Call, path: str) -> Flow:
        tool, headers = self._tool, call.headers.copy()
        headers["Accept-Encoding"] = "identity"
        for name in _OF_A_CACHE if call.method in ("GET", "HEAD") else ():
            headers.popall(name, None)
        assert tool.settings.url
        # The parameters of the tool's own URL, such as a key, are added to each call.
        pairs = filter(None, call.url.raw_query_string.split("&"))
        query = "&".join(each for each in pairs if unquote_plus(each.partition("=")[0]) not in tool.settings.url.query)
        flow = Flow(tool, Request(call.method, headers, call.body or b"", OWN_REQUEST_ID, path, query, name=tool.name))
        flow.reader = replace(flow.reader, rank=negotiation.reader_for(headers, flow.terms, tool.settings)[0].rank)
        return flow
