"""`snapshot`, `check` and the readiness gate, for an MCP tool; and what needs a sidecar of its own."""

import json

import pytest

from shims.mcp.revisions import LEGACY, MODERN
from tests.harness import eventually, run_command
from tests.proxy.cli.in_process import run_here
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet, written
from tests.shims.mcp.releases import BOOLEAN, CONTRACT, LISTS, NEW, VERSIONS, tool, write_contract


@pytest.fixture
def fleet(upstream):
    upstream.script = Fleet()
    upstream.script.lists = LISTS | {"unknown": [*NEW[:3], tool("purge", rehearse=BOOLEAN)]}
    yield upstream.script
    upstream.script.replace("old")


def settings(upstream, path="/mcp", **more):
    own = {"URL": upstream.url + path, "ENVELOPE": "mcp"} | more
    return {f"QWEN_TOOL_A_{suffix}": str(value) for suffix, value in own.items()}


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_snapshot_prints_every_page_though_the_contract_s_files_do_not_exist_yet(upstream, fleet, path):
    fleet.sessions, fleet.streams, fleet.page = True, True, 3
    fleet.replace("new")
    ran = run_command("snapshot", "a", **settings(upstream, path, CONTRACTS_FILE="later.toml", READER_VERSION="1"))
    assert (ran.returncode, json.loads(ran.stdout), ran.stderr) == (0, {"revisions": list(LEGACY), "tools": NEW}, b"")
    assert fleet.replicas[0].sessions == set()


def test_snapshot_reaches_a_tool_that_speaks_only_the_modern_revision(upstream, fleet):
    fleet.on["initialize"] = lambda request: request.reply(written({"id": 1, "error": {"code": -32601}}), 404)
    discovered = {"id": 1, "result": {"supportedVersions": [MODERN]}}
    fleet.on["server/discover"] = lambda request: request.reply(written(discovered))
    assert json.loads(run_here("snapshot", "a", **settings(upstream)).stdout)["revisions"] == [MODERN]
    assert "tools/list" in [seen.headers["Mcp-Method"] for seen in fleet.requests]


def test_snapshot_says_why_it_has_no_list(upstream):
    upstream.answer(b"who?", status=401)
    for name, status, why in [("a", 1, b"HTTP 401"), ("b", 2, b"QWEN_TOOL_B_URL")]:
        ran = run_here("snapshot", name, **settings(upstream))
        assert (ran.returncode, ran.stdout, why in ran.stderr) == (status, b"", True)


def test_check_names_what_has_nowhere_to_go_and_refuses_a_snapshot_that_is_none(upstream, tmp_path):
    given = settings(upstream, CONTRACTS_FILE=write_contract(tmp_path, VERSIONS))
    ran = run_here("check", **given)
    assert (ran.returncode, b"purge's argument dry_run has nowhere to go in version new" in ran.stdout) == (1, True)
    (tmp_path / "new.json").write_text("[]")
    ran = run_here("check", **given)
    assert (ran.returncode, b"version new: tools new.json" in ran.stderr) == (2, True)


def test_check_live_recognises_the_replica_and_makes_the_sample_call(upstream, fleet, tmp_path):
    sample = json.dumps({"name": "purge", "arguments": {"dry_run": True}})
    given = settings(upstream, CONTRACTS_FILE=write_contract(tmp_path), SAMPLE_INPUT=sample)
    for version, status, written_as, verdict in [("new", 0, "mcp new", "valid"), ("unknown", 1, None, "invalid")]:
        fleet.replace(version)
        ran = run_command("check", "--live", "--json", **given)
        live = json.loads(ran.stdout)["results"][-1]
        assert (ran.returncode, live["written_as"], live["verdict"]) == (status, written_as, verdict)
    assert fleet.ran == [("new", "purge", {"simulate": True, "spare": 0, "dry_run": True})]


def test_the_gate_holds_a_pod_back_until_its_calls_would_be_sent(sidecar, upstream, fleet, tmp_path):
    fleet.replace("unknown")
    pod = sidecar(QWEN_READY_GATE="true", **settings(upstream, CONTRACTS_FILE=write_contract(tmp_path)))
    assert "no longer takes dry_run" in pod.logged(event="gate_closed")[0]["message"]
    assert pod.get("/readyz").status == 503
    fleet.replace("new")
    eventually(lambda: pod.get("/readyz").status == 200)
    assert (fleet.ran, pod.metric("qwen_tool_requests_total")) == ([], 0)


def test_a_client_is_held_to_a_revision_that_every_snapshot_has(sidecar, upstream, fleet, tmp_path):
    contract = write_contract(tmp_path)
    for name, spoken in {"old": LEGACY[:3], "new": [*LEGACY, MODERN]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"revisions": spoken, "tools": LISTS[name]}))
    client = Client(sidecar(**settings(upstream, CONTRACTS_FILE=contract)).address, "/tools/a")
    assert client.ask("server/discover")["error"]["code"] == -32601
    assert client.greet().headers["MCP-Protocol-Version"] == LEGACY[2]


def test_the_guard_remembers_across_a_restart(sidecar, upstream, fleet, tmp_path):
    given = settings(upstream) | {"QWEN_STATE_DIR": tmp_path / "state"}
    Client(sidecar(**given).address, "/tools/a").ask("tools/list")
    eventually((tmp_path / "state/mcp-a.json").exists)
    fleet.replace("new")
    assert Client(sidecar(**given).address, "/tools/a").call("purge", dry_run=True).startswith("stale_call")


def test_a_contract_s_own_code_converts_a_call_and_its_result(sidecar, upstream, fleet, tmp_path):
    steps = "class Negated:\n    up = down = staticmethod(lambda value: -value)\n"
    (tmp_path / "steps.py").write_text(steps)
    changes = ", ".join(f'{{ convert = "{root}.seconds", with = "steps.py:Negated" }}' for root in ("input", "result"))
    contract = write_contract(tmp_path, f'{CONTRACT}[[version.tool]]\nname = "wait"\nchanges = [{changes}]')
    given = settings(upstream, CONTRACTS_FILE=contract) | {"QWEN_CONTRACT_CODE": "true"}
    fleet.replace("new")
    assert Client(sidecar(**given).address, "/tools/a").call("wait", seconds=2) == {"seconds": 2}
    assert (fleet.ran, run_command("check", **given).returncode) == ([("new", "wait", {"seconds": -2})], 0)
