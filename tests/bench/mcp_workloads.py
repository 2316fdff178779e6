"""A `tools/call` of the revision without sessions, to a server that lists 50 tools."""

import json
from pathlib import Path

from aiohttp import web

from tests.bench.workload import Rival, Workload
from tests.mcp.programs import CACHE
from tests.proxy.tool_hop.mcp.fleet import MODERN, result_of
from tests.shims.mcp.releases import BOOLEAN, NEW, NUMBER, OLD, STRING, tool, write_contract

PATH = "/tools/files"

_ABOUT = {"description": "Narrows the search to the records whose field of this name has the given value."}
_TAKES = {"owner": STRING, "title": STRING, "label": STRING, "page": NUMBER, "archived": BOOLEAN}
_OTHERS = [tool(f"search_{n}", **{name: kind | _ABOUT for name, kind in _TAKES.items()}) for n in range(50 - len(OLD))]
_LISTS = {"old": [*_OTHERS, *OLD], "new": [*_OTHERS, *NEW]}
_META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
_PARAMS = {"name": "purge", "arguments": {"path": "/logs", "dry_run": True}, "_meta": _META}
_REQUEST = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _PARAMS}).encode()
_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": MODERN}
_HEADERS |= {"Mcp-Method": "tools/call", "Mcp-Name": "purge"}


def _server(version, value):
    uncached = {"ttlMs": 0, "cacheScope": "private"}
    results = {
        "server/discover": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}} | uncached,
        "tools/list": {"tools": _LISTS[version]} | uncached,
        "tools/call": result_of(value),
    }
    written = {method: json.dumps(result | {"resultType": "complete"}).encode() for method, result in results.items()}

    async def answer(request):
        message = json.loads(await request.read())
        body = b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (
            json.dumps(message["id"]).encode(),
            written[message["method"]],
        )
        return web.Response(body=body, content_type="application/json")

    return answer


def _gives(value):
    return lambda body: json.loads(body)["result"]["structuredContent"] == value


def _workload(name, version, value, has_contract):
    def settings(url, folder):
        own = {"URL": url + PATH, "ENVELOPE": "mcp"}
        own |= {"CONTRACTS_FILE": str(write_contract(folder, lists=_LISTS))} if has_contract else {}
        return {f"QWEN_TOOL_FILES_{suffix}": text for suffix, text in own.items()}

    def arguments(port, url):
        return ["-P", Path(__file__).with_name("fastmcp_proxy.py"), port, url + PATH, name]

    fastmcp = Rival("FastMCP", 0.33, arguments, _gives(value), str(CACHE / "pip/fastmcp/bin/python"))
    checks = _gives(value), _gives({"count": 3})
    return Workload(name, 4, PATH, _REQUEST, _server(version, value), *checks, settings, _HEADERS, rivals=(fastmcp,))


WORKLOADS = [
    _workload("MCP call, guarded", "old", {"count": 3}, has_contract=False),
    _workload("MCP call, translated", "new", {"removed": 3}, has_contract=True),
]
