# The tool routes and the drain listen on loopback, so they need no rule.
# The sidecar's ports are numbers: some network plugins do not find a native sidecar's ports by name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: model-server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: model-server
  policyTypes: [Ingress]
  ingress:
    # Clients in this namespace, to the model server and to the model hop.
    - from:
        - podSelector: {}
      ports:
        - port: http
        - port: 8090
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9464
