"""The Helm charts give the pods that kustomize gives, and a real API server takes them."""

import subprocess

import pytest

from tests.deploy.kubelet import serving_logs
from tests.deploy.manifests import EXAMPLES, as_it_runs, container_of, only, pod_of, render, variables_of
from tests.deploy.processes import output_of, running
from tests.harness import eventually

CONTRACTS = {
    "contracts": only(render(EXAMPLES / "contract-files"), "ConfigMap")["data"],
    "settings": {"QWEN_TOOL_SEARCH_CONTRACTS_FILE": "/etc/qwen-contracts/search.toml"},
}
FIXED = {"cpu": "1500m", "memory": "1Gi"}
# For each kustomize example: the library's values, and the example chart's own.
VALUES = {
    "complete": ({}, {}),
    "before-1.29": ({"nativeSidecar": False}, {}),
    "contracts": (CONTRACTS, {}),
    "guaranteed": ({"resources": {"requests": FIXED, "limits": FIXED}}, {"resources": {"limits": {"cpu": "4"}}}),
    "model-port": ({"modelHop": True}, {}),
    "no-shell": ({"modelHasShell": False}, {}),
    "other-port": ({"port": 18080, "settings": {"QWEN_MODEL_URL": "http://127.0.0.1:8080"}}, {"port": 8080}),
}


def without(objects, kind):
    return [item for item in objects if item["kind"] != kind]


def test_charts_pass_lint(chart):
    output_of("helm", "lint", "--strict", chart.folder, chart.folder.with_name("qwen-sidecar"), env=chart.variables)


@pytest.mark.parametrize("example", VALUES)
def test_chart_is_accepted_and_gives_the_pod_that_kustomize_gives(api, chart, example):
    helm, kustomize = chart.render(*VALUES[example]), render(EXAMPLES / example)
    assert api.complaints([*helm, pod_of(helm)]) == ""
    assert as_it_runs(helm) == as_it_runs(kustomize)
    assert only(helm, "Deployment")["spec"]["strategy"] == only(kustomize, "Deployment")["spec"]["strategy"]
    assert only(helm, "Service")["spec"] == only(kustomize, "Service")["spec"]


@pytest.mark.parametrize(("example", "values"), [("canary", {}), ("canary-contracts", CONTRACTS)])
def test_chart_gives_the_canary_that_kustomize_gives(api, chart, example, values):
    helm, kustomize = without(chart.render(values | {"canary": True}), "Deployment"), render(EXAMPLES / example)
    assert api.complaints([*helm, pod_of(helm)]) == ""
    assert as_it_runs(helm, "check") == as_it_runs(kustomize, "check")
    assert only(helm, "Job")["spec"] | {"template": None} == only(kustomize, "Job")["spec"] | {"template": None}


def test_chart_keeps_what_the_deployment_had(api, chart):
    deployment = only(render(EXAMPLES / "app"), "Deployment")
    deployment["metadata"]["namespace"] = "qwen-example"
    spec = pod_of([deployment])["spec"]
    plain = {key: spec["containers"][0][key] for key in ("image", "securityContext")}
    spec |= {"initContainers": [plain | {"name": "weights"}], "volumes": [{"name": "shm", "emptyDir": {}}]}
    spec["containers"][0] |= {
        "env": [{"name": "KEPT", "value": "yes"}, {"name": "QWEN_SIDECAR_URL", "value": "stale"}],
    }
    chart.wrap(deployment)

    secret = {"volumes": [{"name": "token", "secret": {"secretName": "token"}}]}
    objects = chart.render(secret | {"volumeMounts": [{"name": "token", "mountPath": "/etc/token"}]})
    assert api.complaints(objects) == ""
    after = pod_of(objects)["spec"]
    assert [container["name"] for container in after["initContainers"]] == ["qwen-sidecar", "weights"]
    assert [volume["name"] for volume in after["volumes"]] == ["token", "shm"]
    assert variables_of(objects, "model") == {"KEPT": "yes", "QWEN_SIDECAR_URL": "http://127.0.0.1:8080"}


@pytest.mark.parametrize(("drain", "sleep", "grace"), [(120, 120, 280), ("60s", 60, 160), ("2.5", 3, 46)])
def test_grace_period_and_sleep_follow_the_drain(chart, drain, sleep, grace):
    objects = chart.render({"modelHasShell": False, "settings": {"QWEN_DRAIN_SECONDS": drain}})
    assert container_of(objects, "model")["lifecycle"] == {"preStop": {"sleep": {"seconds": sleep}}}
    assert pod_of(objects)["spec"]["terminationGracePeriodSeconds"] == grace


def test_canary_pod_takes_what_a_mesh_needs(api, chart):
    extra = {"metadata": {"annotations": {"linkerd.io/inject": "enabled"}}, "spec": {"serviceAccountName": "model"}}
    objects = without(chart.render({"canary": True, "canaryPod": extra}), "Deployment")
    assert api.complaints(objects) == ""
    pod = pod_of(objects)
    assert pod["metadata"]["annotations"] == extra["metadata"]["annotations"]
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["restartPolicy"]) == ("model", "Never")


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (33554432, "33554432"),
        (False, "false"),
        ("no", "no"),
        ("1.10", "1.10"),
        ('"$(A)": <通义>\n', '"$$(A)": <通义>\n'),
    ],
)
def test_setting_reaches_the_container_as_it_was_written(chart, value, written):
    variables = container_of(chart.render({"settings": {"A": value}}), "qwen-sidecar")["env"]
    assert {"name": "A", "value": written} in variables


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": ""}, "set the value qwen-sidecar.image"),
        ({"modelhop": True}, "modelhop"),
        ({"modelHop": True, "settings": {"QWEN_MODEL_URL": ""}}, "needs settings.QWEN_MODEL_URL"),
        ({"settings": {"QWEN_TOOL_A_READER_VERSION": 1.10}}, "QWEN_TOOL_A_READER_VERSION"),
        ({"port": 9464}, "port 9464 is for both"),
        ({"settings": {"QWEN_PROXY_LISTEN": "127.0.0.1:8080"}}, "port 8080 is for both"),
        ({"settings": {"QWEN_PROXY_LISTEN": "127.0.0.1:8000"}}, "has port 8000, .* settings.QWEN_PROXY_LISTEN"),
        ({"settings": {"QWEN_METRICS_LISTEN": "127.0.0.1:9464"}}, "must be :9464"),
    ],
)
def test_bad_value_is_named(chart, values, complaint):
    with pytest.raises(AssertionError, match=f"Error: (?s:.*){complaint}"):
        chart.render(values)


@pytest.mark.parametrize("port", [9464, 8090])
def test_model_may_not_have_a_port_of_the_sidecar(chart, port):
    with pytest.raises(AssertionError, match=f"has port {port}, which the sidecar takes"):
        chart.render({"modelHop": True}, {"port": port})


def test_null_drops_a_setting(chart):
    variables = container_of(chart.render({"settings": {"QWEN_MODEL_URL": None}}), "qwen-sidecar")["env"]
    assert "QWEN_MODEL_URL" not in [each["name"] for each in variables]


def test_failed_canary_stops_an_upgrade_or_a_rollback_and_shows_its_log(live, chart):
    flags = f"--kubeconfig={live.kubeconfig}", f"--namespace={live.namespace}"

    def upgrade(text):
        values = {"canary": True, "contracts": {"search.toml": text}}
        return chart.command("upgrade", "--install", library=values, own={"replicas": 0})

    def in_force():
        return live.get("configmap/model-server-qwen-contracts")["data"]["search.toml"]

    def run(command, tried, phase):
        """Runs Helm, whose canary must try the contract `tried`, and ends that canary in `phase`."""
        with running(*command, *flags, env=chart.variables, stderr=subprocess.PIPE, text=True) as helm:
            (pod,) = eventually(live.pending_pods, 90)
            (volume,) = pod["spec"]["volumes"]
            assert live.get("configmap", volume["configMap"]["name"])["data"] == {"search.toml": tried}
            node.bind(pod, check=f"{phase} on {tried}")
            live.report(pod, phase=phase)
            said = helm.communicate(timeout=60)[1]
        if phase == "Failed":
            assert "model-server-qwen-canary" in said
            assert f"{phase} on {tried}" in said
        return helm.returncode, in_force()

    with serving_logs(live) as node:
        assert run(upgrade("first"), "first", "Succeeded") == (0, "first")
        assert run(upgrade("broken"), "broken", "Failed") == (1, "first")
        assert run(upgrade("second"), "second", "Succeeded") == (0, "second")
        rollback = "helm", "rollback", "model-server", "1"
        assert run(rollback, "first", "Failed") == (1, "second")
        # Helm leaves that rollback pending, and the guide's command ends it.
        with pytest.raises(AssertionError, match="another operation"):
            output_of(*upgrade("third"), *flags, env=chart.variables)
        output_of("helm", "rollback", "model-server", "3", "--no-hooks", *flags, env=chart.variables)
        assert in_force() == "second"
        assert run(upgrade("third"), "third", "Succeeded") == (0, "third")
        assert run(rollback, "first", "Succeeded") == (0, "first")
