"""One sidecar for many tests. Each takes a tool that no other has used, with a fleet of its own behind it."""

import contextlib
from dataclasses import dataclass

import pytest

from tests.harness import Sidecar, Upstream, eventually
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet
from tests.shims.mcp.releases import write_contract


@dataclass
class Tool:
    name: str
    pod: Sidecar
    fleet: Fleet

    def client(self, **options):
        return Client(self.pod.address, f"/tools/{self.name}", **options)

    def faults(self, metric="parse_errors", **labels):
        return self.pod.metric(f"qwen_tool_{metric}_total", tool=self.name, **labels)


def tools_of(kinds, **pod_settings):
    """Two fixtures. `kinds` has how many tools there are of each kind, and their settings; the second takes one."""

    @pytest.fixture(scope="module")
    def unused(tmp_path_factory):
        contract, fleets, settings = write_contract(tmp_path_factory.mktemp("contract")), {}, {}
        with Upstream() as upstream:
            upstream.script = lambda request: fleets[request.path.split("/")[1]](request)
            names = {kind: [f"{kind}{number}" for number in range(count)] for kind, (count, _) in kinds.items()}
            kind_of = {name: kind for kind in kinds for name in names[kind]}
            for name, kind in kind_of.items():
                fleets[name], own = Fleet(), {"URL": "{url}/mcp", "ENVELOPE": "mcp"} | kinds[kind][1]
                for suffix, value in own.items():
                    value = str(value).format(url=f"{upstream.url}/{name}", contract=contract)
                    settings[f"QWEN_TOOL_{name.upper()}_{suffix}"] = value
            with Sidecar(**settings, **pod_settings) as pod:
                yield {kind: [Tool(name, pod, fleets[name]) for name in names[kind]] for kind in kinds}

    @pytest.fixture
    def take(unused):
        with contextlib.ExitStack() as after:

            def take(kind):
                tool = unused[kind].pop()
                after.callback(eventually, lambda: not tool.pod.metric("qwen_sidecar_buffered_bytes"))
                after.callback(tool.fleet.replace, "old")
                return tool

            yield take

    return unused, take
