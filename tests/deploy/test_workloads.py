"""Helm and kustomize both keep what a workload came with, whichever kind it is."""

import pytest
import yaml

from tests.deploy.manifests import (
    EXAMPLES,
    as_it_runs,
    container_of,
    drain_hook,
    example_in_the_guide,
    only,
    pod_of,
    render,
    write_overlay,
)
from tests.deploy.processes import output_of

# For each variant: its components, and the values that do the same.
VARIANTS = {
    "plain": ([], {}),
    "no-shell": (["components/no-shell"], {"modelHasShell": False}),
    "before-1.29": (["components/before-1.29"], {"nativeSidecar": False}),
    "ports": (["components/other-port", "components/model-port"], {"port": 18080, "modelHop": True}),
}
SURGE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}}
DRAIN = {"preStop": {"exec": {"command": ["qwen-sidecar", "drain"]}}}


def workload_of(kind):
    """The example's model server, as a workload of this kind."""
    workload = yaml.safe_load((EXAMPLES / "app/deployment.yaml").read_text()) | {"kind": kind}
    workload["metadata"]["namespace"] = "qwen-example"
    if kind == "StatefulSet":
        workload["spec"] |= {"serviceName": "model-server", "updateStrategy": {"type": "OnDelete"}}
    if kind == "LeaderWorkerSet":
        worker = {"spec": {"containers": [{"name": "worker", "image": "model-server"}]}}
        group = {"size": 2, "leaderTemplate": workload["spec"]["template"], "workerTemplate": worker}
        workload |= {"apiVersion": "leaderworkerset.x-k8s.io/v1", "spec": {"leaderWorkerTemplate": group}}
    return workload


@pytest.fixture
def with_helm(chart):
    def inject(workload, variant="plain"):
        chart.wrap(workload)
        return chart.render(VARIANTS[variant][1])

    return inject


@pytest.fixture
def with_kustomize(tmp_path):
    def inject(workload, variant="plain"):
        components = ["components/sidecar", "components/rollout", *VARIANTS[variant][0]]
        if workload["kind"] == "LeaderWorkerSet":
            listed = yaml.safe_load(example_in_the_guide("# kustomization.yaml, for a LeaderWorkerSet"))["components"]
            first, *_, last = (path.partition("deploy/")[2] for path in listed)
            components = [first, *components, last]
        (tmp_path / "workload.yaml").write_text(yaml.safe_dump(workload))
        resources = [tmp_path / "workload.yaml", "examples/settings"]
        images = [{"name": "qwen-sidecar", "newName": "registry.example/qwen-sidecar", "newTag": "1.0.0"}]
        return render(write_overlay(tmp_path, resources, components, namespace="qwen-example", images=images))

    return inject


@pytest.fixture(params=["with_helm", "with_kustomize"])
def inject(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "LeaderWorkerSet"])
@pytest.mark.parametrize(("own", "after"), [(None, 90), (30, 90), (91, 91), (600, 600), (1_000_000, 1_000_000)])
def test_grace_period_is_never_shortened(inject, kind, own, after):
    workload = workload_of(kind)
    pod_of([workload])["spec"]["terminationGracePeriodSeconds"] = own
    assert pod_of(inject(workload))["spec"]["terminationGracePeriodSeconds"] == after


@pytest.mark.parametrize(
    "own",
    [
        None,
        {},
        {"type": "Recreate"},
        {"type": "RollingUpdate"},
        {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
    ],
    ids=str,
)
def test_strategy_is_set_only_where_there_is_none(api, inject, own):
    workload = workload_of("Deployment")
    workload["spec"]["strategy"] = own
    objects = inject(workload)
    assert api.complaints(objects) == ""
    assert only(objects, "Deployment")["spec"]["strategy"] == (own or SURGE)


@pytest.mark.parametrize("variant", ["plain", "no-shell", "before-1.29"])
@pytest.mark.parametrize(
    "hook",
    [
        {"exec": {"command": ["/bin/save-cache"]}},
        {"httpGet": {"path": "/stop", "port": 8000}},
        {"sleep": {"seconds": 9}},
    ],
    ids=lambda hook: next(iter(hook)),
)
def test_models_own_hook_stays_and_the_sidecar_drains_itself(api, inject, variant, hook):
    workload = workload_of("Deployment")
    container_of([workload], "model")["lifecycle"] = {"preStop": hook}
    objects = inject(workload, variant)
    assert api.complaints([*objects, pod_of(objects)]) == ""
    assert container_of(objects, "model")["lifecycle"] == {"preStop": hook}
    if variant != "before-1.29":  # which drains on SIGTERM, after its sleep
        assert container_of(objects, "qwen-sidecar")["lifecycle"] == DRAIN


@pytest.mark.parametrize("hooks", [{}, {"preStop": None}, {"postStart": {"exec": {"command": ["true"]}}}], ids=str)
def test_model_with_no_hook_of_its_own_gets_the_drain(inject, hooks):
    workload = workload_of("Deployment")
    container_of([workload], "model")["lifecycle"] = hooks
    objects = inject(workload)
    assert container_of(objects, "model")["lifecycle"] == hooks | {"preStop": {"exec": {"command": drain_hook()}}}
    assert "lifecycle" not in container_of(objects, "qwen-sidecar")


@pytest.mark.parametrize(("grace", "seconds"), [(90, "65"), (600, "575")])
def test_ordinary_sidecar_outlives_the_model_through_a_long_grace_period(api, inject, tmp_path, grace, seconds):
    workload = workload_of("Deployment")
    pod_of([workload])["spec"]["terminationGracePeriodSeconds"] = grace
    objects = inject(workload, "before-1.29")
    assert api.complaints(objects) == ""
    (tmp_path / "sleep").symlink_to("/bin/echo")
    hook = container_of(objects, "qwen-sidecar")["lifecycle"]["preStop"]["exec"]["command"]
    assert output_of(*hook, env={"PATH": f"{tmp_path}:/bin"}).strip() == seconds


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["StatefulSet", "LeaderWorkerSet"])
def test_other_kinds_get_a_deployments_pod_and_no_other_change(api, inject, kind, variant):
    objects = inject(workload_of(kind), variant)
    # This API server has no LeaderWorkerSet, so it sees only the leader's pod.
    assert api.complaints([pod_of(objects), *(item for item in objects if item["kind"] != "LeaderWorkerSet")]) == ""
    assert as_it_runs(objects) == as_it_runs(inject(workload_of("Deployment"), variant))

    before, after = workload_of(kind), only(objects, kind)
    for workload in before, after:
        workload["spec"].pop("template", None)
        workload["spec"].get("leaderWorkerTemplate", {}).pop("leaderTemplate", None)
    assert after == before


def test_leader_worker_set_without_a_leader_template_is_refused(inject):
    workload = workload_of("LeaderWorkerSet")
    del workload["spec"]["leaderWorkerTemplate"]["leaderTemplate"]
    with pytest.raises(AssertionError, match=r"(?is)error: .*leaderTemplate"):
        inject(workload)


def test_mesh_annotations_of_the_guide_reach_the_pod(api, inject):
    annotations = yaml.safe_load(example_in_the_guide("# In the pod template's metadata"))["annotations"]
    workload = workload_of("Deployment")
    workload["spec"]["template"]["metadata"]["annotations"] = annotations
    objects = inject(workload)
    assert api.complaints(objects) == ""
    assert pod_of(objects)["metadata"]["annotations"] == annotations


def test_host_port_is_declared_once(inject):
    workload = workload_of("Deployment")
    container_of([workload], "model")["ports"][0]["hostPort"] = 8000
    objects = inject(workload, "ports")
    assert [port.get("hostPort") for port in container_of(objects, "model")["ports"]] == [8000, None]


def test_helm_keeps_hooks_and_probes_on_the_model(with_helm):
    workload = workload_of("Deployment")
    container_of([workload], "model").update(
        lifecycle={"preStop": {"httpGet": {"path": "/stop", "port": "http"}}},
        startupProbe={"httpGet": {"path": "/ping", "port": "http"}, "periodSeconds": 5},
        livenessProbe={"tcpSocket": {"port": "http"}},
        readinessProbe={"httpGet": {"path": "/ping", "port": "admin"}},
    )
    model = container_of(with_helm(workload, "ports"), "model")
    moved = (
        model["lifecycle"]["preStop"]["httpGet"],
        model["startupProbe"]["httpGet"],
        model["livenessProbe"]["tcpSocket"],
    )
    assert [action["port"] for action in moved] == ["qwen-direct"] * 3
    assert model["readinessProbe"]["httpGet"]["port"] == "admin"


def test_kustomize_refuses_a_hook_that_could_reach_the_sidecar(with_kustomize):
    def hook_after(port):
        workload = workload_of("Deployment")
        container_of([workload], "model")["lifecycle"] = {"preStop": {"httpGet": {"path": "/stop", "port": port}}}
        return container_of(with_kustomize(workload, "ports"), "model")["lifecycle"]["preStop"]["httpGet"]["port"]

    assert [hook_after(8000), hook_after("qwen-direct")] == [8000, "qwen-direct"]
    with pytest.raises(AssertionError, match="give the preStop hook a port number"):
        hook_after("http")


URL, USES_URL = {"name": "QWEN_SIDECAR_URL", "value": "old"}, {"name": "TOOL", "value": "$(QWEN_SIDECAR_URL)/tools/a"}


@pytest.mark.parametrize("own", [None, [], [USES_URL], [URL, USES_URL]], ids=["null", "empty", "used", "declared"])
def test_sidecars_url_comes_before_the_variables_that_use_it(inject, own):
    workload = workload_of("Deployment")
    container_of([workload], "model")["env"] = own
    expected = [URL | {"value": "http://127.0.0.1:8080"}, *(own or [])[-1:]]
    assert container_of(inject(workload), "model")["env"] == expected


@pytest.mark.parametrize(("context", "user"), [({"runAsUser": 0}, 65532), ({"runAsUser": 1000}, None), (None, None)])
def test_sidecar_does_not_inherit_root(inject, context, user):
    workload = workload_of("Deployment")
    pod_of([workload])["spec"] |= {"securityContext": context, "initContainers": [{"name": "fetch", "image": "fetch"}]}
    assert container_of(inject(workload), "qwen-sidecar")["securityContext"].get("runAsUser") == user


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"settings": {"QWEN_LISTEN": "127.0.0.1:9000"}}, "must have the same port"),
        ({"settings": {"QWEN_METRICS_LISTEN": ":9999"}}, "must be :9464"),
        ({"port": 8000}, "the container model has port 8000"),
    ],
)
def test_helm_refuses_ports_that_cannot_work(chart, values, why):
    with pytest.raises(AssertionError, match=why):
        chart.render(values)
