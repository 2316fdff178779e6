apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: qwen-sidecar
# Everything below the next line is also a plain Prometheus rule file.
spec:
  groups:
    - name: qwen-sidecar
      rules:
        - alert: QwenToolParseErrors
          # increase() cannot see errors that a new pod made before its first scrape. The second half can.
          expr: |
            sum by (namespace, tool, reason) (
              increase(qwen_tool_parse_errors_total[5m]) > 0
              or
              (max_over_time(qwen_tool_parse_errors_total[5m]) > 0
                unless last_over_time(qwen_tool_parse_errors_total[1h] offset 5m))
            )
          labels:
            severity: critical
          annotations:
            summary: "Output of the tool {{ $labels.tool }} could not be delivered: {{ $labels.reason }}"
            runbook: docs/runbook.md#qwentoolparseerrors

        - alert: QwenToolUpstreamErrors
          expr: |
            sum by (namespace, tool) (rate(qwen_tool_upstream_errors_total[5m]))
              / sum by (namespace, tool) (rate(qwen_tool_requests_total[5m])) > 0.05
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of calls to the tool {{ $labels.tool }} fail"
            runbook: docs/runbook.md#qwentoolupstreamerrors

        - alert: QwenToolVersionSkew
          # Skew is normal during a rollout. One that lasts is a rollout that someone did not finish.
          expr: max by (namespace, tool) (qwen_tool_version_skew) == 1
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "The tool {{ $labels.tool }} and some pods have been on different versions for an hour"
            runbook: docs/runbook.md#qwentoolversionskew

        - alert: QwenModelFaults
          # A client's faults are not the model's, and a few faults on a quiet server are not a rate.
          expr: |
            (sum by (namespace, reason, origin) (increase(qwen_model_faults_total{origin!="client"}[10m])) >= 5)
              / on (namespace) group_left sum by (namespace) (increase(qwen_model_replies_total[10m])) > 0.05
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of model replies have the fault {{ $labels.reason }}"
            runbook: docs/runbook.md#qwenmodelfaults

        - alert: QwenSidecarDown
          expr: up{job="qwen-sidecar"} == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "The sidecar in {{ $labels.pod }} cannot be scraped"
            runbook: docs/runbook.md#qwensidecardown

        - alert: QwenSidecarMetricsAbsent
          expr: absent(qwen_sidecar_build_info)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No sidecar reports metrics, so no alert about tools or the model can fire
            runbook: docs/runbook.md#qwensidecarmetricsabsent
