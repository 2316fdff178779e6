"""The rollout drill: real processes on loopback, rolled forward and back under load.

    load ──▶ HAProxy ──▶ [ sidecar ──▶ model server ──▶ sidecar ] ──▶ tools
                                       one of four pods

A *release* is the format and version that a tool writes or a model server reads. `load`, `model_server` and `tools`
are programs of their own; they and `releases` import nothing from the project. The rest plays Kubernetes.
"""
