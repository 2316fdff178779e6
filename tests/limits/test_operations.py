"""The limits of `derive`, and of a log that nothing reads."""

import contextlib
import http.client
import json
import re
import subprocess

import pytest

from tests.harness import SIDECAR, call, environment, run_command


def description(sizes, kind):
    """A route for each size, whose answer has so many paths. One field in each hundred is of `kind`."""

    def route(number, size):
        inner = {f"r{number}k{n}": {"type": "string"} for n in range(98)} | {"changed": {"type": kind}}
        outer = {f"o{n}": {"type": "object", "properties": inner} for n in range(size // 100)}
        content = {"application/json": {"schema": {"type": "object", "properties": outer}}}
        return {"get": {"responses": {"200": {"content": content}}}}

    return {"openapi": "3.1.0", "paths": {f"/r{n:03}": route(n, size) for n, size in enumerate(sizes)}}


USING_UP = [*[5000] * 15, *[1000] * 19, *[200] * 30]  # 100,000 paths, each body within its share of what is left


@pytest.mark.parametrize(
    ("sizes", "left_out"),
    [([19_900], 0), ([20_100], 1), ([*USING_UP, 200], 0), ([*USING_UP, 400], 1)],
    ids=["one body", "past it", "after all", "past that"],
)
def test_paths_that_derive_compares(tmp_path, sizes, left_out):
    for name, kind in (("old.json", "string"), ("new.json", "boolean")):
        (tmp_path / name).write_text(json.dumps(description(sizes, kind)))
    draft = run_command("derive", tmp_path / "old.json", tmp_path / "new.json").stdout
    assert (b"changed" in draft) == (len(sizes) > left_out)
    assert draft.count(b"levels were compared") == left_out


def test_log_lines_that_wait():
    with subprocess.Popen(SIDECAR, env=environment({"QWEN_LISTEN": "127.0.0.1:0"}), stderr=subprocess.PIPE) as process:

        def dropped_after(calls):
            for _ in range(calls):
                connection.request("POST", "/translate/a", b"x")
                connection.getresponse().read()
            return float(re.search(rb"\nqwen_sidecar_dropped_log_lines (.+)", call(address, "GET", "/metrics").body)[1])

        try:
            address = json.loads(process.stderr.readline())["listeners"]["local"]
            with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
                assert dropped_after(10_000) == 0
                assert 0 < dropped_after(1000) <= 1000  # the pipe holds a few hundred
        finally:
            process.kill()
