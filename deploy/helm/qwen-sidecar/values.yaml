# Set these under the key `qwen-sidecar` of your own chart's values. Names in brackets are the kustomize components
# that do the same.

# Required, as in registry.example/qwen-sidecar:1.0.0.
image: ""
# The sidecar's environment: see docs/configuration.md. They are part of the pod template, so a change rolls the pods.
# null drops one. With QWEN_PROXY_LISTEN: 127.0.0.1:3128, give your own container http_proxy=http://127.0.0.1:3128.
settings: {}
# File names and their text, mounted at /etc/qwen-contracts. An edit restarts no pod. [contracts]
contracts: {}
# Run `check --live` before each install, upgrade and rollback, and stop if it fails. Helm leaves a stopped
# rollback pending, which blocks upgrades until `helm rollback --no-hooks`.
canary: false
# Merged into the canary's pod template, as in {metadata: {annotations: ...}, spec: {serviceAccountName: ...}}.
canaryPod: {}

# Send clients through the model hop. The Service's targetPort must be the name of the model's first port. [model-port]
modelHop: false
# The sidecar's port on loopback. It must not be the model server's. [other-port]
port: 8080
# Raise the grace period to twice QWEN_DRAIN_SECONDS plus 40 s, and give a Deployment with no strategy one that keeps
# its full capacity. A longer grace period stays, and so does your own strategy. [rollout]
rollout: true
# false for a model image with no /bin/sh. [no-shell]
modelHasShell: true
# false for Kubernetes before 1.29. [before-1.29]
nativeSidecar: true
# For a Guaranteed pod, set both to {cpu: 1500m, memory: 1Gi}. [guaranteed]
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# Added to the sidecar and the canary as they are, for Secrets.
env: []
volumes: []
volumeMounts: []
