# Makes the sidecar an ordinary container, for clusters without native sidecars. List it after the other components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: qwen-sidecar=enabled}
    # Ordinary containers are all stopped at once. The sleep keeps the tools there for the model server's drain
    # and shutdown: it is the grace period less QWEN_DRAIN_SECONDS.
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: qwen-sidecar}
      - {op: remove, path: /spec/template/spec/initContainers/0/restartPolicy}
      - op: add
        path: /spec/template/spec/initContainers/0/lifecycle
        value: {preStop: {exec: {command: [sleep, "65"]}}}
      - {op: move, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/containers/-}
