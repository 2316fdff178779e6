"""Installs the project as users do, and runs it away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, source):
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "-q", "-c", ROOT / "requirements/runtime.txt", target, cwd=tmp_path)
    assert "6 without the sidecar, 0 with it" in run("env/bin/qwen-sidecar", "demo", cwd=tmp_path)
    shipped = {path.name for path in (tmp_path / "env").glob("lib/*/site-packages/shims/**/*")}
    assert {"envelope_v2_0.proto", "envelope_v2_1.proto", "py.typed"} <= shipped
