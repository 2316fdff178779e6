"""Follows docs/how-to-roll-out-a-changed-api.md to the letter."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from tests.harness import environment

PAGE = (Path(__file__).parents[2] / "docs/how-to-roll-out-a-changed-api.md").read_text()
# The page's table: each version's request and answer.
VERSIONS = {name: rest for name, *rest in re.findall(r"^\| (\d) \| `GET (\S+)` \| `(.+)` \|$", PAGE, re.MULTILINE)}
RETRIES = "qwen_tool_retries_total"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def strict_replicas(*versions):
    """They answer in turn."""
    turns = itertools.cycle(versions)

    def serve(request):
        target, answer = VERSIONS[next(turns)]
        (path, query), (own_path, own_query) = (each.split("?") for each in (request.path, target))
        if path != own_path:
            return request.reply(b"no such route", 404, "text/plain")
        if parse_qs(query) != parse_qs(own_query):
            return request.reply(b"unknown parameter", 400, "text/plain")
        return request.reply(answer.encode())

    return serve


def search(pod, reader):
    return pod.get(f"/tools/search{VERSIONS[reader][0]}")


@pytest.fixture
def printed(tmp_path, monkeypatch):
    """Runs the page's commands, in a folder that then has their files."""
    monkeypatch.chdir(tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(["sh", "-ec", "".join(blocks("sh"))], env=environment({"PATH": path}), text=True)


def test_the_commands_print_what_the_page_shows_and_the_rollout_is_safe(printed, sidecar, upstream):
    assert [line.rstrip() for line in printed.splitlines()] == "".join(blocks("text")).splitlines()
    settings, pods = {}, []
    for block in blocks("properties"):
        settings |= dict(line.split("=", 1) for line in block.splitlines()) | {"QWEN_TOOL_SEARCH_URL": upstream.url}
        pods.append(sidecar(**settings))
    relaying, old_pod, new_pod = pods

    upstream.script = strict_replicas("1", "2")
    assert [search(relaying, "1").body for _ in VERSIONS] == [VERSIONS["1"][1].encode(), b"no such route"]
    for replicas, (pod, reader) in itertools.product(
        ("1", "112", "12", "2", "21", "1"), ((old_pod, "1"), (new_pod, "2"))
    ):
        upstream.script = strict_replicas(*replicas)
        retries = []
        for _ in range(4):
            assert search(pod, reader).json == json.loads(VERSIONS[reader][1])
            retries.append(pod.metric(RETRIES))
        assert (retries[-1] > retries[0]) == (len(replicas) > 1)
    assert [pod.metric("qwen_tool_parse_errors_total") for pod in pods] == [0, 0, 0]
    assert old_pod.metric("qwen_tool_translations_total", from_version="2", to_version="1") >= 4
