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
            summary: "Output of the tool {{ $labels.tool }} could not be parsed or translated: {{ $labels.reason }}"
            runbook_url: docs/runbook.md#qwentoolparseerrors

        - alert: QwenToolShapeChanged
          # Each pod counts a change once, so the window is what keeps the alert up. One pod is enough: during a
          # small canary, most pods have not seen the change yet.
          expr: |
            sum by (namespace, tool, kind) (
              increase(qwen_tool_shape_changes_total[30m]) > 0
              or
              (max_over_time(qwen_tool_shape_changes_total[30m]) > 0
                unless last_over_time(qwen_tool_shape_changes_total[1h] offset 30m))
            )
          labels:
            severity: warning
          annotations:
            summary: "The tool {{ $labels.tool }} has changed, with drift of kind {{ $labels.kind }}"
            runbook_url: docs/runbook.md#qwentoolshapechanged

        - alert: QwenToolFieldsDropped
          expr: |
            sum by (namespace, tool) (
              increase(qwen_tool_repairs_total{reason="field_dropped"}[15m]) > 0
              or
              (max_over_time(qwen_tool_repairs_total{reason="field_dropped"}[15m]) > 0
                unless last_over_time(qwen_tool_repairs_total{reason="field_dropped"}[1h] offset 15m))
            )
          labels:
            severity: warning
          annotations:
            summary: "Answers of the tool {{ $labels.tool }} lose a value in translation"
            runbook_url: docs/runbook.md#qwentoolfieldsdropped

        - alert: QwenToolSessionsLost
          # These are too few to reach the share of QwenToolUpstreamErrors, and each costs a client its state.
          expr: |
            sum by (namespace, tool) (
              increase(qwen_tool_upstream_errors_total{reason="session_lost"}[15m]) > 0
              or
              (max_over_time(qwen_tool_upstream_errors_total{reason="session_lost"}[15m]) > 0
                unless last_over_time(qwen_tool_upstream_errors_total{reason="session_lost"}[1h] offset 15m))
            )
          labels:
            severity: warning
          annotations:
            summary: "Clients of the MCP tool {{ $labels.tool }} have lost their sessions"
            runbook_url: docs/runbook.md#qwentoolsessionslost

        - alert: QwenToolDefaultChanged
          expr: |
            sum by (namespace, tool) (
              increase(qwen_tool_repairs_total{reason="default_kept"}[15m]) > 0
              or
              (max_over_time(qwen_tool_repairs_total{reason="default_kept"}[15m]) > 0
                unless last_over_time(qwen_tool_repairs_total{reason="default_kept"}[1h] offset 15m))
            )
          labels:
            severity: info
          annotations:
            summary: "The MCP tool {{ $labels.tool }} has changed a default that its clients rely on"
            runbook_url: docs/runbook.md#qwentooldefaultchanged

        - alert: QwenContractRefused
          # The gauge lasts while the file is broken, through restarts too. The counter shows a refusal that fell
          # between two scrapes.
          expr: |
            count by (namespace) (
              qwen_sidecar_contract_refused == 1
              or ignoring (result)
              increase(qwen_sidecar_contract_reloads_total{result="failed"}[5m]) > 0
            )
          labels:
            severity: critical
          annotations:
            summary: "An edited contract was refused by {{ $value }} of the sidecars, and a new pod would fail or read another version"
            runbook_url: docs/runbook.md#qwencontractrefused

        - alert: QwenToolUpstreamErrors
          expr: |
            sum by (namespace, tool) (rate(qwen_tool_upstream_errors_total[5m]))
              / sum by (namespace, tool) (rate(qwen_tool_requests_total[5m])) > 0.05
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of calls to the tool {{ $labels.tool }} fail"
            runbook_url: docs/runbook.md#qwentoolupstreamerrors

        - alert: QwenToolRetries
          # Refused forms are normal while a tool's replicas run two versions, so this waits as the next alert does.
          expr: |
            sum by (namespace, tool) (rate(qwen_tool_retries_total[10m]))
              / sum by (namespace, tool) (rate(qwen_tool_requests_total[10m])) > 0.1
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "Retries add {{ $value | humanizePercentage }} to the calls that the tool {{ $labels.tool }} gets"
            runbook_url: docs/runbook.md#qwentoolretries

        - alert: QwenToolVersionSkew
          # Skew is normal during a rollout. One that lasts is a rollout that someone did not finish.
          expr: max by (namespace, tool) (qwen_tool_version_skew) == 1
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "The tool {{ $labels.tool }} and some pods have been on different versions for an hour"
            runbook_url: docs/runbook.md#qwentoolversionskew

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
            runbook_url: docs/runbook.md#qwenmodelfaults

        - alert: QwenModelRawTextLost
          # Some servers never give the raw text. That is no fault, so this needs some to have been read within a day.
          expr: |
            (sum by (namespace) (increase(qwen_model_raw_total{result="unavailable"}[10m])) >= 5)
              / sum by (namespace) (increase(qwen_model_raw_total[10m])) > 0.5
              and sum by (namespace) (increase(qwen_model_raw_total{result="read"}[1d])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of model replies are judged without their raw text"
            runbook_url: docs/runbook.md#qwenmodelrawtextlost

        - alert: QwenSidecarRestarting
          expr: changes(process_start_time_seconds{job="qwen-sidecar"}[15m]) > 0
          labels:
            severity: warning
          annotations:
            summary: "The sidecar in {{ $labels.pod }} has restarted"
            runbook_url: docs/runbook.md#qwensidecarrestarting

        - alert: QwenSidecarNotReady
          # A pod that has never been ready gets 20 minutes more, to load its model.
          expr: |
            qwen_sidecar_ready == 0
              and (max_over_time(qwen_sidecar_ready[30m]) == 1 or qwen_sidecar_ready offset 20m)
              unless qwen_sidecar_draining == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "The sidecar in {{ $labels.pod }} keeps its pod out of the Service"
            runbook_url: docs/runbook.md#qwensidecarnotready

        - alert: QwenSidecarDown
          expr: up{job="qwen-sidecar"} == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "The sidecar in {{ $labels.pod }} cannot be scraped"
            runbook_url: docs/runbook.md#qwensidecardown

        - alert: QwenNoSidecarLeft
          # A sidecar's alerts end when it does. Its pod is still a target, so Prometheus can say so in its place.
          expr: max by (namespace) (up{job="qwen-sidecar"}) == 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "No sidecar in the namespace {{ $labels.namespace }} answers, so its pods may have no tools"
            runbook_url: docs/runbook.md#qwennosidecarleft

        - alert: QwenSidecarMetricsAbsent
          # The first half finds a namespace whose targets have gone, and the second a Prometheus that has none at all.
          expr: |
            (group by (namespace) (last_over_time(qwen_sidecar_build_info[1h]))
              unless on (namespace) up{job="qwen-sidecar"})
            or absent_over_time(qwen_sidecar_build_info[1h])
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "No sidecar{{ with $labels.namespace }} in {{ . }}{{ end }} reports metrics, so its alerts cannot fire"
            runbook_url: docs/runbook.md#qwensidecarmetricsabsent
