import contextlib
import json
import tempfile
from pathlib import Path

import pytest

from tests.deploy.cluster import cluster
from tests.deploy.manifests import EXAMPLES, ROOT, only, render
from tests.deploy.processes import output_of
from tests.harness import eventually


@contextlib.contextmanager
def _prepared(program):
    with tempfile.TemporaryDirectory() as folder, cluster(program, Path(folder)) as api:
        # A dry run needs its namespace to exist, and Pod Security reads its level from there.
        api.must("create", "-f", "-", objects=[only(render(EXAMPLES / "app"), "Namespace")])
        api.must("config", "set-context", "--current", "--namespace=qwen-example")
        yield api


@pytest.fixture(scope="session")
def api():
    """Kubernetes 1.34, which knows the Prometheus Operator's kinds."""
    script = Path(__file__).with_name("operator_definitions.py")
    definitions = json.loads(output_of(ROOT / ".cache/pip/operator-models/bin/python", script))
    with _prepared("kube-apiserver") as api:
        api.must("create", "-f", "-", objects=definitions)
        eventually(lambda: api.kubectl("get", "podmonitors,prometheusrules").returncode == 0, 90)
        yield api


@pytest.fixture(scope="module")
def old_api():
    """Kubernetes 1.25, which has no native sidecars."""
    with _prepared("kube-apiserver@1.25") as api:
        yield api
