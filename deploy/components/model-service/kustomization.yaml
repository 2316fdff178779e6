# Points the first port of each Service labelled qwen-sidecar=enabled at the model hop.
# Add it only when every pod has model-hop: a Service changes at once, and older pods do not listen there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Service, labelSelector: qwen-sidecar=enabled}
    # A number, because older clusters and some network plugins do not find a native sidecar's ports by name.
    patch: |
      - {op: add, path: /spec/ports/0/targetPort, value: 8090}
