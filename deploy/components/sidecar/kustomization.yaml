# Adds the sidecar to each Deployment labelled qwen-sidecar=enabled, whose first container is the model server.
# You supply the image, and a ConfigMap of settings named qwen-sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - model-container.yaml
patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: qwen-sidecar=enabled}
# A merge patch would need the model container's name, and a JSON patch would erase its other hooks and variables.
replacements:
  - source: {kind: ModelContainer, fieldPath: preStop}
    targets:
      - select: {kind: Deployment, labelSelector: qwen-sidecar=enabled}
        fieldPaths: [spec.template.spec.containers.0.lifecycle.preStop]
        options: {create: true}
  - source: {kind: ModelContainer, fieldPath: sidecarUrl}
    targets:
      - select: {kind: Deployment, labelSelector: qwen-sidecar=enabled}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=QWEN_SIDECAR_URL].value"]
        options: {create: true}
