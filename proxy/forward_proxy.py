"""Serves QWEN_PROXY_LISTEN, for callers that have `http_proxy` set and go on using a tool's own URLs.

With QWEN_TOOL_SHOP_URL=http://shop/api:

    GET http://shop/api/rows    is a call to that tool, as /tools/shop/rows is
    GET http://shop/api-docs    is relayed unread
    CONNECT shop:80             is a tunnel in which each request is served as above
    CONNECT other:443           is a plain tunnel
"""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from yarl import URL

from proxy import routes
from proxy.lifecycle.drain import RELAYED, TUNNEL
from proxy.settings import Settings, conflicts
from proxy.sidecar import Sidecar
from proxy.tool_hop.tool import Tool
from proxy.transport import links, tunnel
from proxy.transport.errors import Problem, TransportError
from proxy.transport.inbound import Inbound
from proxy.transport.listener import Handover
from proxy.transport.loans import OWN_VIA
from proxy.transport.outbound import Client
from shims.contracts.routes import has_dot_segment

_Place = tuple[str, int | None]  # a host and a port

_PART_OF_A_METHOD = re.compile(rb"[A-Z-]{0,20}")
_HTTP_1 = re.compile(rb"(?!PRI )[A-Z-]+ ")  # PRI opens HTTP/2, which gRPC may speak on a tool's port
_STATUSES = {
    Problem.OVERLOADED: 503,
    Problem.SHUTTING_DOWN: 503,
    Problem.SLOW_UPLOAD: 408,
    Problem.REQUEST_ENCODING: 400,
}


def next_proxy(settings: Settings, url: URL) -> URL | None:
    """The sidecar's own proxy variables lead on, though no other proxy could reach its own listeners."""
    return None if conflicts.own_listener(url, settings) else settings.proxies.leading_to(url)


class ForwardProxy:
    def __init__(self, sidecar: Sidecar, client: Client) -> None:
        self._sidecar, self._client = sidecar, client
        self._tools: dict[_Place, list[tuple[URL, Tool]]] = defaultdict(list)
        for tool in sidecar.tool_hop.tools.values():
            if url := tool.settings.url:
                self._tools[_place(url)].append((url, tool))
        self._bypassed: set[str] = set()

    async def handle(self, inbound: Inbound, tunnelled_to: URL | None = None) -> Handover | None:
        try:
            url = inbound.target(tunnelled_to)
        except ValueError:
            await routes.refuse(inbound, 400, "the request names no http or https URL, and no HOST:PORT")
            return None
        inbound.is_proxied, passed = True, tuple(inbound.headers.getall("Via", ()))
        try:
            if url is None:
                await routes.handle(self._sidecar, routes.LISTENERS["proxy"], inbound)
            elif OWN_VIA in "".join(passed):
                await routes.refuse(inbound, 508, "the sidecar's own proxy variables lead back to it")
            elif inbound.method == "CONNECT":
                return await self._connect(inbound, url, passed)
            elif found := self._tool_for(url, inbound):
                await self._call(inbound, *found)
            else:
                await self._relay(inbound, url)
        except TransportError as error:
            await _fail(inbound, error)
        return None

    def _tool_for(self, url: URL, inbound: Inbound) -> tuple[Tool, str] | None:
        """The tool whose URL is the longest match, and the rest of the path."""
        if has_dot_segment(inbound.path):  # it may lead out of the tool, with the tool's credentials
            return None
        matches = []
        for base, tool in self._tools.get(_place(url), ()):
            rest = rest_below(base, inbound.path) if base.scheme == url.scheme else None
            if tool.settings.envelope == "mcp" and base.scheme == url.scheme:
                rest = _mcp_route(tool, rest, inbound.path)
            if rest is not None and (shared := _shared_parameters(base, url)) is not None:
                matches.append(((base.raw_path.rstrip("/").count("/"), shared, shared - len(base.query)), tool, rest))
        return max(matches, key=lambda match: match[0])[1:] if matches else None

    async def _call(self, inbound: Inbound, tool: Tool, rest: str) -> None:
        refusal = None
        if tool.settings.envelope == "mcp":
            assert tool.settings.url
            inbound.query = links.without_own_query(f"?{inbound.query}", tool.settings.url).removeprefix("?")
            refusal = routes.refusal_of(inbound, is_private=True)
        with self._in_flight("tool"):
            await self._sidecar.tool_hop.serve(inbound, "tools", tool.name, rest, refusal)

    async def _relay(self, inbound: Inbound, url: URL) -> None:
        with self._in_flight(TUNNEL if inbound.wants_websocket else RELAYED), inbound:
            body = inbound.take() if inbound.has_arrived else inbound.to_relay(None)
            forwarded = inbound.headers_to_forward()
            with await self._client.request(inbound.method, url, forwarded, body) as answer:
                await inbound.relay(answer, is_patient=True)
            await inbound.finish_upload(answer)

    async def _connect(self, inbound: Inbound, url: URL, passed: tuple[str, ...]) -> Handover | None:
        tools, caller = self._tools.get(_place(url), []), None
        if any(base.scheme == "http" for base, _ in tools):
            with inbound:  # until its first bytes it is an idle connection, which no drain waits for
                caller = await tunnel.read_start(await inbound.accept_tunnel(), _shows_its_protocol)
            if _HTTP_1.match(caller.received):
                return Handover(caller, functools.partial(self.handle, tunnelled_to=url))
        with self._in_flight(TUNNEL), inbound:
            self._log_bypass([tool for base, tool in tools if base.scheme == "https"])
            # CONNECT does not say what will be spoken, and so which of the sidecar's own proxy variables is meant.
            guessed = url if caller or url.port == 80 else url.with_scheme("https").with_port(url.port)
            upstream = await self._client.open_tunnel(guessed, passed)
            with contextlib.closing(upstream.transport):
                await inbound.carry(caller or await inbound.accept_tunnel(), upstream)
        return None

    def _log_bypass(self, tools: list[Tool]) -> None:
        for name in (tool.name for tool in tools if tool.name not in self._bypassed):
            self._bypassed.add(name)
            message = f"a caller has reached this HTTPS tool through a tunnel, which cannot be read; call /tools/{name}"
            self._sidecar.log.write("warning", "tool_bypassed", tool=name, message=message)

    @contextlib.contextmanager
    def _in_flight(self, hop: str) -> Iterator[None]:
        self._sidecar.drain.enter(hop)
        try:
            yield
        finally:
            self._sidecar.drain.leave(hop)


async def _fail(inbound: Inbound, error: TransportError) -> None:
    if inbound.has_begun:
        return inbound.break_off()
    message = f"qwen-sidecar could not relay the request: {error.message}"
    return await routes.refuse(inbound, _STATUSES.get(error.problem, 502), message)


def _place(url: URL) -> _Place:
    return (url.raw_host or "").lower().rstrip("."), url.port


def rest_below(base: URL, path: str) -> str | None:
    """Segments are compared whole, and decoded: /%7Eann is below /~ann, and /api-docs is not below /api.

    Repeated slashes count as one, as they do in a contract's routes and for most servers.
    """
    for wanted in filter(None, base.raw_path.split("/")):
        given, slash, rest = path.lstrip("/").partition("/")
        if unquote(given) != unquote(wanted):
            return None
        path = slash + rest
    return path


def _shared_parameters(base: URL, url: URL) -> int | None:
    """How many of a tool's own parameters the caller gives. None if one has another value, as in ?action=other."""
    shared = [(value in url.query.getall(name)) for name, value in base.query.items() if name in url.query]
    return len(shared) if all(shared) else None


def _mcp_route(tool: Tool, rest: str | None, path: str) -> str | None:
    """An MCP tool has only its URL. What else its server has, such as OAuth's documents, is relayed."""
    speaks_sse = tool.settings.speaks_sse
    if speaks_sse and path == f"/tools/{tool.name}/messages":  # where the stream's first event sends the caller
        return "/messages"
    if rest is None or rest.strip("/"):
        return None
    return "/sse" if speaks_sse else rest[:1]


def _shows_its_protocol(start: bytes) -> bool:
    return not _PART_OF_A_METHOD.fullmatch(start)
