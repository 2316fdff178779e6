"""Follows docs/how-to-mend-a-changed-tool.md to the letter."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import environment

PAGE = (Path(__file__).parents[2] / "docs/how-to-mend-a-changed-tool.md").read_text()
BEFORE = b'{"order_id": 7, "lines": [{"sku": "tea", "price": 2.50}]}'
AFTER = b'{"orderId": 7, "lines": [{"code": "tea", "price": "2.50"}]}'


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


@pytest.mark.skipif(not shutil.which("curl"), reason="the page's commands need curl")
def test_the_commands_print_what_the_page_shows(tmp_path, sidecar, upstream):
    (contract := tmp_path / "shop.toml").write_text(blocks("toml"))
    pod = sidecar(
        QWEN_TOOL_SHOP_URL=upstream.url, QWEN_TOOL_SHOP_ENVELOPE="none", QWEN_TOOL_SHOP_CONTRACTS_FILE=contract
    )
    for answer, calls in ((BEFORE, 50), (AFTER, 10)):
        upstream.answer(answer)
        for order in range(calls):
            pod.get(f"/tools/shop/orders/{order}")
    pod.logged(event="shape_changed", kind="retyped")

    settings = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "SIDECAR": pod.url}
    printed = subprocess.check_output(["sh", "-ec", blocks("sh")], cwd=tmp_path, env=environment(settings), text=True)
    assert printed.splitlines() == blocks("text").splitlines()
    upstream.answer(BEFORE)
    assert pod.get("/tools/shop/orders/7").body == BEFORE
