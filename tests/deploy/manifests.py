"""What deploy/ renders to."""

from pathlib import Path

import yaml

from tests.deploy.processes import output_of

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
EXAMPLES = DEPLOY / "examples"
# The other three folders have no model server with a sidecar.
VARIANTS = sorted({folder.name for folder in EXAMPLES.iterdir()} - {"app", "settings", "canary"})


def render(folder):
    return list(yaml.safe_load_all(output_of("kubectl", "kustomize", folder)))


def only(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def pod_of(objects):
    """A Pod as the one Deployment or Job among `objects` would make it."""
    (owner,) = (item for item in objects if item["kind"] in ("Deployment", "Job"))
    template = owner["spec"]["template"]
    metadata = template["metadata"] | {key: owner["metadata"][key] for key in ("name", "namespace")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def container_of(objects, name):
    spec = pod_of(objects)["spec"]
    (found,) = (item for item in spec.get("initContainers", []) + spec["containers"] if item["name"] == name)
    return found


def variables_of(objects, name):
    """The environment that the kubelet would give a container."""
    maps = {item["metadata"]["name"]: item["data"] for item in objects if item["kind"] == "ConfigMap"}
    container, variables = container_of(objects, name), {}
    for source in container.get("envFrom", []):
        variables |= maps[source["configMapRef"]["name"]]
    return variables | {item["name"]: item["value"] for item in container.get("env", [])}


def drain_hook():
    """The model container's preStop command."""
    return yaml.safe_load((DEPLOY / "components/sidecar/model-container.yaml").read_text())["preStop"]["exec"][
        "command"
    ]
