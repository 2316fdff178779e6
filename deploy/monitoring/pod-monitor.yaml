apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: qwen-sidecar
spec:
  selector:
    matchLabels:
      qwen-sidecar: enabled
  podMetricsEndpoints:
    - port: qwen-metrics
      interval: 15s
      relabelings:
        # The alerts know the job by this name, whatever the namespace.
        - {action: replace, targetLabel: job, replacement: qwen-sidecar}
