"""Official clients call official servers through HAProxy, while a release rolls out and back.

The release renames `dry_run` to `simulate`. Clients call after each step, and most keep their first session and list.
HAProxy picks a replica for each connection, or for each request: in turn, or at random.
"""

import itertools
import sys

import pytest

from tests.harness import Sidecar, run_command
from tests.mcp.programs import PYTHON_WITH_FASTMCP, PYTHON_WITH_MCP_1
from tests.mcp.stage import BALANCERS, CLIENTS, Stage, tool_settings
from tests.shims.mcp.releases import VERSIONS

CONTRACT = f"""{VERSIONS}
[[version.tool]]
name = "purge"
changes = [{{ rename = "input.dry_run", to = "input.simulate" }}, {{ rename = "result.count", to = "result.removed" }}]
"""
# The tool's path, the client's path at the sidecar, and whether the client keeps its session.
FORMS = {
    "stateless": ("/stateless", "", True),
    "sessions": ("/sessions", "", True),
    "bridged": ("/sessions", "/sse", True),
    "sse": ("/sse", "/sse", False),  # as vLLM does
}
ROUTES = ("direct", "guarded", "translated")
STEPS = ("+old1", "+new1", "-old1", "+old2", "-new1")
CALLS_AT_EACH_STEP = 2
DRY = {"result": {"count": 3}}

every_client = pytest.mark.parametrize("client", CLIENTS)
every_form = pytest.mark.parametrize("form", FORMS)
every_balancer = pytest.mark.parametrize("balancer", BALANCERS)


def start_sidecar(stage, forms):
    """`purge` keeps nothing in its session. The tools named `stateful` are not told so."""
    (stage.folder / "contract.toml").write_text(CONTRACT)
    settings, contract = {}, {"CONTRACTS_FILE": stage.folder / "contract.toml"}
    for balancer, front in stage.fronts.items():
        settings |= tool_settings(f"stateful_{balancer}", f"http://{front.address}/sessions")
        for form in forms:
            url = f"http://{front.address}{FORMS[form][0]}"
            settings |= tool_settings(f"guarded_{form}_{balancer}", url, STATELESS="true")
            settings |= tool_settings(f"translated_{form}_{balancer}", url, STATELESS="true", **contract)
    return stage.enter_context(Sidecar(**settings)), settings


def ask_for_dry_runs(stage, pod, client, forms, routes):
    for balancer, form, route in itertools.product(BALANCERS, forms, routes):
        path, at_sidecar, keeps = FORMS[form]
        url = f"{pod.url}/tools/{route}_{form}_{balancer}{at_sidecar}"
        if route == "direct":
            url = f"http://{stage.fronts[balancer].address}{path}"
        # Directly, a session's requests miss its replica, and some clients then wait for their time-out.
        if route != "direct" or form == "stateless":
            for _ in range(CALLS_AT_EACH_STEP):
                stage.call(client, f"{balancer} {form} {route}", url, keeps=keeps, dry_run=True)


def select_and_wipe(stage, pod, client, is_first):
    """As an agent would: it selects its project once, and again when it is told that this was lost."""
    for balancer, path in itertools.product(BALANCERS, ("", "/sse") if client.endswith("1") else ("/sse",)):
        url, key = f"{pod.url}/tools/stateful_{balancer}{path}", f"{balancer} stateful"
        for _ in range(CALLS_AT_EACH_STEP):
            if is_first or "error" in stage.call(client, key, url, "wipe"):
                stage.call(client, "select", url, "select", project="scratch")


def report(title, stage):
    runs = stage.runs
    for balancer, route in itertools.product(BALANCERS, ROUTES):
        keys = [key for key in stage.answers if f" {balancer} " in key and key.endswith(route)]
        made = [answer for key in keys for answer in stage.answers[key]]
        failed, real = sum("error" in each for each in made), sum(run["is_real"] for key in keys for run in runs[key])
        if made:
            print(f"\n{title}, {balancer}, {route}: {len(made)} dry runs, {failed} failed, {real} ran for real", end="")
    return stage.answers, runs


@pytest.fixture(scope="module")
def rollout(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("rollout")) as stage:
        stage.start(old1=sys.executable, new1=sys.executable, old2=sys.executable)
        pod, settings = start_sidecar(stage, FORMS)
        assert run_command("check", **settings).returncode == 0
        for step in STEPS:
            stage.step(step)
            stage.with_every_client(lambda client: ask_for_dry_runs(stage, pod, client, FORMS, ROUTES))
            stage.with_every_client(lambda client, first=step == STEPS[0]: select_and_wipe(stage, pod, client, first))
        return report("Python SDK", stage)


def stateless_rollout(folder, title, steps, **pythons):
    with Stage(folder) as stage:
        stage.start(**pythons)
        pod, _ = start_sidecar(stage, ["stateless"])
        for step in steps:
            for each in step.split():
                stage.step(each)
            routes = ("direct", "translated")
            stage.with_every_client(lambda client, to=routes: ask_for_dry_runs(stage, pod, client, ["stateless"], to))
        return report(title, stage)


@pytest.fixture(scope="module")
def on_fastmcp(tmp_path_factory):
    pythons = {"old1": PYTHON_WITH_FASTMCP, "new1": PYTHON_WITH_FASTMCP}
    return stateless_rollout(tmp_path_factory.mktemp("fastmcp"), "FastMCP", STEPS[:3], **pythons)


@pytest.fixture(scope="module")
def rollback(tmp_path_factory):
    """Clients connect to a release that speaks the modern revision, which is then replaced by one that does not."""
    pythons = {"old1": PYTHON_WITH_MCP_1, "new1": sys.executable}
    return stateless_rollout(tmp_path_factory.mktemp("rollback"), "Rollback", ("+new1", "+old1 -new1"), **pythons)


@every_client
@every_balancer
def test_directly_some_dry_runs_run_for_real(rollout, client, balancer):
    assert any(run["is_real"] for run in rollout[1][f"{client} {balancer} stateless direct"])


@every_client
@every_form
def test_with_no_contract_a_dry_run_on_a_connection_is_dry_or_refused(rollout, client, form):
    answers, runs = (each[f"{client} connection {form} guarded"] for each in rollout)
    refused = [answer for answer in answers if answer.get("error", "").startswith("stale_call")]
    assert [answer for answer in answers if answer not in refused] == [DRY] * len(runs)
    assert (bool(refused), {(run["version"], run["is_real"]) for run in runs}) == (True, {("old", False)})


@every_client
@every_form
@every_balancer
def test_with_a_contract_every_dry_run_succeeds(rollout, client, form, balancer):
    answers, runs = (each[f"{client} {balancer} {form} translated"] for each in rollout)
    assert answers == [DRY] * len(STEPS) * CALLS_AT_EACH_STEP
    assert len(runs) == len(answers)
    assert {(run["version"], run["is_real"]) for run in runs} == {("old", False), ("new", False)}


@every_client
@every_balancer
def test_no_call_acts_on_a_state_that_its_client_did_not_set(rollout, client, balancer):
    answers, runs = (each[f"{client} {balancer} stateful"] for each in rollout)
    reasons = [answer["error"].partition(":")[0] for answer in answers if "error" in answer]
    assert ({run["project"] for run in runs}, set(reasons)) == ({"scratch"}, {"session_lost"})
    assert len(runs) == len(answers) - len(reasons) >= len(answers) * 3 // 4


@every_client
@every_balancer
def test_a_strict_server_gets_only_names_that_one_of_its_versions_takes(on_fastmcp, client, balancer):
    answers, runs = (each[f"{client} {balancer} stateless translated"] for each in on_fastmcp)
    assert answers[:CALLS_AT_EACH_STEP] == [DRY] * CALLS_AT_EACH_STEP
    assert ({run["is_real"] for run in runs}, len(runs)) == ({False}, answers.count(DRY))
    if balancer == "connection":  # any other may take a call to the version that refuses it, as it would directly
        assert answers == [DRY] * len(answers)


@pytest.mark.parametrize("client", ["python-2", "typescript-2"])
def test_directly_a_rollback_strands_a_client_of_the_modern_revision(rollback, client):
    assert "error" in rollback[0][f"{client} connection stateless direct"][-1]


@every_client
@every_balancer
def test_with_a_contract_a_client_survives_a_rollback_across_revisions(rollback, client, balancer):
    answers, runs = (each[f"{client} {balancer} stateless translated"] for each in rollback)
    assert (answers, {run["is_real"] for run in runs}) == ([DRY] * 2 * CALLS_AT_EACH_STEP, {False})
