"""Follows docs/how-to-prove-a-contract.md to the letter."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.harness import environment

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/how-to-prove-a-contract.md").read_text()
ORDERS = [{"id": number, "customerName": "Grace"} for number in range(1, 26)]


def release_2(request):
    if found := re.fullmatch(r"/v2/orders(?:\?offset=(\d+))?", request.path):
        return request.reply(json.dumps({"orders": ORDERS[int(found[1] or 0) :][:20], "total": 25}).encode())
    return (
        request.reply(json.dumps(ORDERS[6]).encode())
        if request.path == "/v2/orders/7"
        else request.reply(b"no such route", 404)
    )


def test_two_documents_become_a_proven_contract(tmp_path, upstream):
    upstream.script = release_2
    commands, shown = ("".join(re.findall(rf"(?ms)^```{kind}\n(.*?)^```", PAGE)) for kind in ("sh", "text"))
    ran = subprocess.run(
        ["sh", "-c", commands.replace("http://orders-canary:8080", upstream.url)],
        cwd=shutil.copytree(ROOT / "examples/orders", tmp_path / "orders"),
        env=environment({"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert [line.rstrip() for line in ran.stdout.splitlines()] == shown.splitlines()
    assert (ran.returncode, "/v2/orders?offset=20" in [request.path for request in upstream.requests]) == (0, True)
