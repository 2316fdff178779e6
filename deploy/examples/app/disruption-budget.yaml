# Limits evictions, as in a node drain. A rolling update follows the Deployment's strategy instead.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: model-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: model-server
