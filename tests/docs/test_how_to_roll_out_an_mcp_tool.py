"""Follows docs/how-to-roll-out-an-mcp-tool.md to the letter."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness import environment
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet
from tests.shims.mcp.releases import BOOLEAN, NUMBER, STRING, closed, tool

PAGE = (Path(__file__).parents[2] / "docs/how-to-roll-out-an-mcp-tool.md").read_text()
LISTS = {
    "old": [tool("purge", closed(count=NUMBER), path=STRING, dry_run=BOOLEAN)],
    "new": [tool("purge", closed(removed=NUMBER), path=STRING, simulate=BOOLEAN)],
}


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


def test_the_commands_print_what_the_page_shows_and_the_rollout_is_safe(tmp_path, sidecar, upstream):
    fleet, staging = Fleet(), Fleet()
    fleet.lists = staging.lists = LISTS
    staging.replace("new")
    upstream.script = lambda request: (staging if request.path.startswith("/files-next") else fleet)(request)
    script = re.sub(r"http://([\w-]+):8000", rf"{upstream.url}/\1", blocks("sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=environment({"PATH": path}), text=True)
    assert [line.rstrip() for line in printed.splitlines()] == blocks("text").splitlines()

    settings = dict(re.findall(r"^export (\w+)=(.*)", script, re.MULTILINE))
    pod = sidecar(**settings | {"QWEN_TOOL_FILES_CONTRACTS_FILE": tmp_path / "files.toml"})
    route = re.search(r"--tool-server 127.0.0.1:8080(\S+)", blocks("console"))[1]
    old, new = (
        Client(pod.address, route, over_sse=True, headers=headers).greet()
        for headers in ({}, {"X-Qwen-Reader-Version": "2"})
    )
    for versions in (["old"], ["new", "old"], ["new"], ["old"]):
        fleet.replace(*versions)
        assert (old.call("purge", dry_run=True), new.call("purge", simulate=True)) == ({"count": 3}, {"removed": 3})
    assert (fleet.harm, pod.metric("qwen_tool_parse_errors_total")) == (0, 0)
    assert pod.metric("qwen_tool_translations_total", from_version="1") == 4
