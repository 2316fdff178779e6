"""The official MCP client and a real MCP server, with a passthrough tool between them."""

import asyncio
import socket
import subprocess
import sys

import pytest

from tests.harness import eventually, free_port

SERVER = """
import sys
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("sums")

@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2)
    return a + b

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def server_url():
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)]) as process:
        try:
            eventually(lambda: is_listening(port), 60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_lists_and_calls_tools(sidecar, server_url, mode):
    from mcp import Client  # at the top, each parallel worker would pay for this slow import

    pod, progress = sidecar(QWEN_TOOL_SUMS_URL=server_url, QWEN_TOOL_SUMS_ENVELOPE="passthrough"), []

    async def note(done, total, message):
        progress.append((done, total))

    async def session():
        async with Client(f"{pod.url}/tools/sums", mode=mode) as client:
            return await client.list_tools(), await client.call_tool("add", {"a": 2, "b": 3}, progress_callback=note)

    listed, called = asyncio.run(session())
    assert ([tool.name for tool in listed.tools], called.structured_content, progress) == (
        ["add"],
        {"result": 5},
        [(1, 2)],
    )
    assert pod.metric("qwen_tool_upstream_errors_total") == 0
