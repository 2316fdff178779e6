"""Follows docs/how-to-rename-a-field.md to the letter."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness import environment

PAGE = (Path(__file__).parents[2] / "docs/how-to-rename-a-field.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


def test_the_commands_print_what_the_page_shows_and_the_rollout_is_safe(tmp_path, sidecar, upstream):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["sh", "-ec", blocks("sh")], cwd=tmp_path, env=environment({"PATH": path}), text=True
    )
    assert [line.rstrip() for line in printed.splitlines()] == blocks("text").splitlines()

    new = json.loads((tmp_path / "search-v2.2.json").read_text())
    old = {"state": "completed", "result": {"hits": [{"url": "/a", "score": 0.9}]}}
    upstream.answer(json.dumps(new).encode())
    assert (
        sidecar(QWEN_TOOL_SEARCH_URL=upstream.url).post("/tools/search").headers["X-Qwen-Faults"]
        == "unsupported_version"
    )

    settings = {"QWEN_TOOL_SEARCH_URL": upstream.url, "QWEN_TOOL_SEARCH_CONTRACTS_FILE": tmp_path / "search.toml"}
    for version, reads in (("v2.1", old), ("v2.2", new)):
        pod = sidecar(QWEN_SCHEMA_VERSION=version, **settings)
        for written in (old, new):
            upstream.answer(json.dumps(written).encode())
            assert pod.post("/tools/search").json["result"] == reads["result"]
        assert pod.post("/translate/another", json.dumps(old).encode()).json["schema_version"] == version
        assert pod.metric("qwen_tool_parse_errors_total") == 0
