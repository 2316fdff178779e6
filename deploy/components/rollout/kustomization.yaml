# Keeps full capacity during an update, and gives the drain its time. The surge needs spare GPUs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: qwen-sidecar=enabled}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        strategy:
          type: RollingUpdate
          rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
        template:
          spec:
            # The drain (up to 25 s), the model server's own shutdown (40 s), then the sidecar's (up to 25 s).
            terminationGracePeriodSeconds: 90
