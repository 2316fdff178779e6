# For `promtool test rules`. Each alert has a case that fires and one that must not.
rule_files: [qwen-sidecar.rules.yaml]
tests:
  - name: one parse error fires at once and clears after five minutes
    interval: 1m
    input_series:
      - series: qwen_tool_parse_errors_total{namespace="n", pod="a", tool="search", reason="invalid_json"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: QwenToolParseErrors, eval_time: 9m}
      - alertname: QwenToolParseErrors
        eval_time: 10m
        exp_alerts: &parse_error
          - exp_labels: {severity: critical, namespace: "n", tool: search, reason: invalid_json}
            exp_annotations:
              summary: "Output of the tool search could not be parsed or translated: invalid_json"
              runbook_url: docs/runbook.md#qwentoolparseerrors
      - {alertname: QwenToolParseErrors, eval_time: 16m}

  - name: a parse error from before a new pod's first scrape fires
    interval: 1m
    input_series:
      - series: qwen_tool_parse_errors_total{namespace="n", pod="a", tool="search", reason="invalid_json"}
        values: _x10 3x20
    alert_rule_test:
      - {alertname: QwenToolParseErrors, eval_time: 11m, exp_alerts: *parse_error}
      - {alertname: QwenToolParseErrors, eval_time: 17m}

  - name: old parse errors do not fire again after a gap in scraping
    interval: 1m
    input_series:
      - series: qwen_tool_parse_errors_total{namespace="n", pod="a", tool="search", reason="invalid_json"}
        values: 3x9 stale _x10 3x10
    alert_rule_test:
      - {alertname: QwenToolParseErrors, eval_time: 23m}

  - name: upstream errors fire above one call in twenty
    interval: 1m
    input_series:
      - {series: 'qwen_tool_requests_total{namespace="n", tool="search", verdict="valid"}', values: 0+90x20}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="search", verdict="failed"}', values: 0+10x20}
      - {series: 'qwen_tool_upstream_errors_total{namespace="n", tool="search", reason="timeout"}', values: 0+10x20}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="rarely", verdict="valid"}', values: 0+99x20}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="rarely", verdict="failed"}', values: 0+1x20}
      - {series: 'qwen_tool_upstream_errors_total{namespace="n", tool="rarely", reason="timeout"}', values: 0+1x20}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="idle", verdict="valid"}', values: 0x20}
      - {series: 'qwen_tool_upstream_errors_total{namespace="n", tool="idle", reason="timeout"}', values: 0x20}
    alert_rule_test:
      - {alertname: QwenToolUpstreamErrors, eval_time: 4m}
      - alertname: QwenToolUpstreamErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", tool: search}
            exp_annotations:
              summary: 10% of calls to the tool search fail
              runbook_url: docs/runbook.md#qwentoolupstreamerrors

  - name: version skew fires when it outlasts a rollout, even if the pods change
    interval: 1m
    input_series:
      - {series: 'qwen_tool_version_skew{namespace="n", pod="a", tool="search"}', values: 1x30 stale}
      - {series: 'qwen_tool_version_skew{namespace="n", pod="b", tool="search"}', values: _x25 1x50}
      - {series: 'qwen_tool_version_skew{namespace="n", pod="b", tool="finished"}', values: 1x40 0x40}
    alert_rule_test:
      - {alertname: QwenToolVersionSkew, eval_time: 40m}
      - alertname: QwenToolVersionSkew
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, namespace: "n", tool: search}
            exp_annotations:
              summary: The tool search and some pods have been on different versions for an hour
              runbook_url: docs/runbook.md#qwentoolversionskew

  - name: model faults fire when frequent, but not a client's, rare ones or those of a quiet server
    interval: 1m
    input_series:
      - {series: 'qwen_model_replies_total{namespace="n", api="chat", verdict="valid"}', values: 0+80x30}
      - {series: 'qwen_model_replies_total{namespace="n", api="chat", verdict="repaired"}', values: 0+20x30}
      - {series: 'qwen_model_faults_total{namespace="n", reason="markup_in_content", origin="server"}', values: 0+20x30}
      - {series: 'qwen_model_faults_total{namespace="n", reason="client_gone", origin="client"}', values: 0+50x30}
      - {series: 'qwen_model_faults_total{namespace="n", reason="tool_name", origin="model"}', values: 0+2x30}
      - {series: 'qwen_model_replies_total{namespace="quiet", api="chat", verdict="repaired"}', values: 0+0.2x30}
      - {series: 'qwen_model_faults_total{namespace="quiet", reason="tool_name", origin="model"}', values: 0+0.2x30}
    alert_rule_test:
      - {alertname: QwenModelFaults, eval_time: 9m}
      - alertname: QwenModelFaults
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", reason: markup_in_content, origin: server}
            exp_annotations:
              summary: 20% of model replies have the fault markup_in_content
              runbook_url: docs/runbook.md#qwenmodelfaults

  - name: a sidecar that stays down fires, and one that is starting does not
    interval: 1m
    input_series:
      - {series: 'up{job="qwen-sidecar", pod="a"}', values: 0x10}
      - {series: 'up{job="qwen-sidecar", pod="starting"}', values: 0x2 1x8}
      - {series: 'up{job="other", pod="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: QwenSidecarDown, eval_time: 2m}
      - alertname: QwenSidecarDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: qwen-sidecar, pod: a}
            exp_annotations:
              summary: The sidecar in a cannot be scraped
              runbook_url: docs/runbook.md#qwensidecardown

  - name: a namespace fires when its last sidecar is down, whatever other namespaces do
    interval: 1m
    input_series:
      - {series: 'up{job="qwen-sidecar", namespace="n", pod="a"}', values: 1x2 0x99}
      - {series: 'up{job="qwen-sidecar", namespace="n", pod="b"}', values: 1x9 0x80 1x10}
      - {series: 'up{job="qwen-sidecar", namespace="well", pod="c"}', values: 1x99}
      - {series: 'up{job="qwen-sidecar", namespace="starting", pod="d"}', values: _x11 0 0 1x80}
      - {series: 'up{job="other", namespace="n", pod="e"}', values: 1x99}
    alert_rule_test:
      - {alertname: QwenNoSidecarLeft, eval_time: 9m}
      - alertname: QwenNoSidecarLeft
        eval_time: 12m
        exp_alerts: &none_left
          - exp_labels: {severity: critical, namespace: "n"}
            exp_annotations:
              summary: "No sidecar in the namespace n answers, so its pods may have no tools"
              runbook_url: docs/runbook.md#qwennosidecarleft
      - {alertname: QwenNoSidecarLeft, eval_time: 90m, exp_alerts: *none_left}
      - {alertname: QwenNoSidecarLeft, eval_time: 92m}

  - name: a namespace fires for an hour when its targets are gone, whatever other namespaces do
    interval: 1m
    input_series:
      - {series: 'qwen_sidecar_build_info{namespace="n", pod="a"}', values: 1x10 stale}
      - {series: 'up{job="qwen-sidecar", namespace="n", pod="a"}', values: 1x10 stale}
      - {series: 'qwen_sidecar_build_info{namespace="well", pod="b"}', values: 1x99}
      - {series: 'up{job="qwen-sidecar", namespace="well", pod="b"}', values: 1x99}
    alert_rule_test:
      - {alertname: QwenSidecarMetricsAbsent, eval_time: 14m}
      - alertname: QwenSidecarMetricsAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n"}
            exp_annotations:
              summary: "No sidecar in n reports metrics, so its alerts cannot fire"
              runbook_url: docs/runbook.md#qwensidecarmetricsabsent
      - {alertname: QwenSidecarMetricsAbsent, eval_time: 72m}

  - name: a Prometheus that has never found a sidecar fires
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: QwenSidecarMetricsAbsent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No sidecar reports metrics, so its alerts cannot fire"
              runbook_url: docs/runbook.md#qwensidecarmetricsabsent

  - name: a changed shape fires at once and for half an hour, also if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="a", tool="search", kind="missing"}', values: 0x9 1x99}
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="a", tool="search", kind="retyped"}', values: 0x99}
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="b", tool="search", kind="missing"}', values: _x50 1x50}
    alert_rule_test:
      - {alertname: QwenToolShapeChanged, eval_time: 9m}
      - alertname: QwenToolShapeChanged
        eval_time: 10m
        exp_alerts: &shape_changed
          - exp_labels: {severity: warning, namespace: "n", tool: search, kind: missing}
            exp_annotations:
              summary: "The tool search has changed, with drift of kind missing"
              runbook_url: docs/runbook.md#qwentoolshapechanged
      - {alertname: QwenToolShapeChanged, eval_time: 38m, exp_alerts: *shape_changed}
      - {alertname: QwenToolShapeChanged, eval_time: 41m}
      - {alertname: QwenToolShapeChanged, eval_time: 51m, exp_alerts: *shape_changed}
      - {alertname: QwenToolShapeChanged, eval_time: 82m}

  - name: a dropped field fires, also before the first scrape, and other repairs do not
    interval: 1m
    input_series:
      - {series: 'qwen_tool_repairs_total{namespace="n", pod="a", tool="search", reason="field_dropped"}', values: 0x9 1x50}
      - {series: 'qwen_tool_repairs_total{namespace="n", pod="b", tool="search", reason="field_dropped"}', values: _x30 2x30}
      - {series: 'qwen_tool_repairs_total{namespace="n", pod="a", tool="noisy", reason="log_noise"}', values: 0+9x60}
    alert_rule_test:
      - {alertname: QwenToolFieldsDropped, eval_time: 9m}
      - alertname: QwenToolFieldsDropped
        eval_time: 10m
        exp_alerts: &field_dropped
          - exp_labels: {severity: warning, namespace: "n", tool: search}
            exp_annotations:
              summary: Answers of the tool search lose a value in translation
              runbook_url: docs/runbook.md#qwentoolfieldsdropped
      - {alertname: QwenToolFieldsDropped, eval_time: 26m}
      - {alertname: QwenToolFieldsDropped, eval_time: 31m, exp_alerts: *field_dropped}

  - name: a refused contract fires until it is mended, a brief refusal fires too, and good reloads do not
    interval: 1m
    input_series:
      - {series: 'qwen_sidecar_contract_refused{namespace="n", pod="a"}', values: 0x9 1x119 0x30}
      - series: qwen_sidecar_contract_reloads_total{namespace="n", pod="a", result="failed"}
        values: 0x9 1x139 2x10
      - {series: 'qwen_sidecar_contract_reloads_total{namespace="n", pod="a", result="ok"}', values: 0x3 1x125 2x30}
    alert_rule_test:
      - {alertname: QwenContractRefused, eval_time: 6m}
      - alertname: QwenContractRefused
        eval_time: 10m
        exp_alerts: &refused
          - exp_labels: {severity: critical, namespace: "n"}
            exp_annotations:
              summary: An edited contract was refused by 1 of the sidecars, and a new pod would fail or read another version
              runbook_url: docs/runbook.md#qwencontractrefused
      - {alertname: QwenContractRefused, eval_time: 2h, exp_alerts: *refused}
      - {alertname: QwenContractRefused, eval_time: 131m}
      - {alertname: QwenContractRefused, eval_time: 151m, exp_alerts: *refused}

  - name: a sidecar that restarts on a broken contract fires, though it has counted no failed reload
    interval: 1m
    input_series:
      - {series: 'qwen_sidecar_contract_refused{namespace="n", pod="a"}', values: 0x5 stale _x2 1x60}
      - series: qwen_sidecar_contract_reloads_total{namespace="n", pod="a", result="failed"}
        values: 0x5 stale _x2 0x60
    alert_rule_test:
      - {alertname: QwenContractRefused, eval_time: 5m}
      - {alertname: QwenContractRefused, eval_time: 10m, exp_alerts: *refused}
      - {alertname: QwenContractRefused, eval_time: 1h, exp_alerts: *refused}

  - name: a canary's drift fires when one pod of several has seen it
    interval: 1m
    input_series:
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="a", tool="search", kind="missing"}', values: 0x20}
      - series: qwen_tool_shape_changes_total{namespace="n", pod="b", tool="search", kind="missing"}
        values: 0x9 1x10
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="c", tool="search", kind="missing"}', values: 0x20}
    alert_rule_test:
      - {alertname: QwenToolShapeChanged, eval_time: 9m}
      - {alertname: QwenToolShapeChanged, eval_time: 10m, exp_alerts: *shape_changed}

  - name: a route that is gone, and a changed list of MCP tools, each fire with their kind
    interval: 1m
    input_series:
      - series: qwen_tool_shape_changes_total{namespace="n", pod="a", tool="search", kind="status"}
        values: 0x4 1x60
      - {series: 'qwen_tool_shape_changes_total{namespace="n", pod="a", tool="issues", kind="list"}', values: 0x49 1x10}
    alert_rule_test:
      - {alertname: QwenToolShapeChanged, eval_time: 4m}
      - alertname: QwenToolShapeChanged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", tool: search, kind: status}
            exp_annotations:
              summary: "The tool search has changed, with drift of kind status"
              runbook_url: docs/runbook.md#qwentoolshapechanged
      - alertname: QwenToolShapeChanged
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", tool: issues, kind: list}
            exp_annotations:
              summary: "The tool issues has changed, with drift of kind list"
              runbook_url: docs/runbook.md#qwentoolshapechanged

  - name: an answer that would lose a value is a parse error
    interval: 1m
    input_series:
      - series: qwen_tool_parse_errors_total{namespace="n", pod="a", tool="search", reason="value_lost"}
        values: 0x4 1x9
    alert_rule_test:
      - alertname: QwenToolParseErrors
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", tool: search, reason: value_lost}
            exp_annotations:
              summary: "Output of the tool search could not be parsed or translated: value_lost"
              runbook_url: docs/runbook.md#qwentoolparseerrors

  - name: one lost session fires, also before the first scrape, and other upstream errors do not
    interval: 1m
    input_series:
      - series: qwen_tool_upstream_errors_total{namespace="n", pod="a", tool="issues", reason="session_lost"}
        values: 0x9 1x50
      - series: qwen_tool_upstream_errors_total{namespace="n", pod="b", tool="issues", reason="session_lost"}
        values: _x30 1x30
      - series: qwen_tool_upstream_errors_total{namespace="n", pod="a", tool="slow", reason="timeout"}
        values: 0+9x60
    alert_rule_test:
      - {alertname: QwenToolSessionsLost, eval_time: 9m}
      - alertname: QwenToolSessionsLost
        eval_time: 10m
        exp_alerts: &session_lost
          - exp_labels: {severity: warning, namespace: "n", tool: issues}
            exp_annotations:
              summary: "Clients of the MCP tool issues have lost their sessions"
              runbook_url: docs/runbook.md#qwentoolsessionslost
      - {alertname: QwenToolSessionsLost, eval_time: 26m}
      - {alertname: QwenToolSessionsLost, eval_time: 31m, exp_alerts: *session_lost}

  - name: a default that is kept for a client fires, and other repairs do not
    interval: 1m
    input_series:
      - series: qwen_tool_repairs_total{namespace="n", pod="a", tool="issues", reason="default_kept"}
        values: 0x9 1x50
      - series: qwen_tool_repairs_total{namespace="n", pod="a", tool="other", reason="session_recovered"}
        values: 0+9x60
    alert_rule_test:
      - {alertname: QwenToolDefaultChanged, eval_time: 9m}
      - alertname: QwenToolDefaultChanged
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, namespace: "n", tool: issues}
            exp_annotations:
              summary: "The MCP tool issues has changed a default that its clients rely on"
              runbook_url: docs/runbook.md#qwentooldefaultchanged
      - {alertname: QwenToolDefaultChanged, eval_time: 26m}

  - name: retries fire when they outlast a rollout, and a few do not
    interval: 1m
    input_series:
      - {series: 'qwen_tool_requests_total{namespace="n", tool="search"}', values: 0+100x90}
      - {series: 'qwen_tool_retries_total{namespace="n", tool="search"}', values: 0+50x90}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="rolled"}', values: 0+100x90}
      - {series: 'qwen_tool_retries_total{namespace="n", tool="rolled"}', values: 0+50x30 1500x60}
      - {series: 'qwen_tool_requests_total{namespace="n", tool="rarely"}', values: 0+100x90}
      - {series: 'qwen_tool_retries_total{namespace="n", tool="rarely"}', values: 0+5x90}
    alert_rule_test:
      - {alertname: QwenToolRetries, eval_time: 30m}
      - alertname: QwenToolRetries
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, namespace: "n", tool: search}
            exp_annotations:
              summary: "Retries add 50% to the calls that the tool search gets"
              runbook_url: docs/runbook.md#qwentoolretries

  - name: raw text fires when it stops coming, and not where it never came or mostly comes
    interval: 1m
    input_series:
      - {series: 'qwen_model_raw_total{namespace="n", result="read"}', values: 0+10x10 100x50}
      - {series: 'qwen_model_raw_total{namespace="n", result="unavailable"}', values: 0x10 10+10x50}
      - {series: 'qwen_model_raw_total{namespace="never", result="read"}', values: 0x60}
      - {series: 'qwen_model_raw_total{namespace="never", result="unavailable"}', values: 0+10x60}
      - {series: 'qwen_model_raw_total{namespace="mostly", result="read"}', values: 0+9x60}
      - {series: 'qwen_model_raw_total{namespace="mostly", result="unavailable"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: QwenModelRawTextLost, eval_time: 20m}
      - alertname: QwenModelRawTextLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n"}
            exp_annotations:
              summary: "100% of model replies are judged without their raw text"
              runbook_url: docs/runbook.md#qwenmodelrawtextlost

  - name: a server's parser that often misreads calls fires
    interval: 1m
    input_series:
      - {series: 'qwen_model_replies_total{namespace="n", api="chat", verdict="valid"}', values: 0+90x30}
      - {series: 'qwen_model_replies_total{namespace="n", api="chat", verdict="repaired"}', values: 0+10x30}
      - {series: 'qwen_model_faults_total{namespace="n", reason="misparsed_call", origin="server"}', values: 0+10x30}
    alert_rule_test:
      - alertname: QwenModelFaults
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", reason: misparsed_call, origin: server}
            exp_annotations:
              summary: "10% of model replies have the fault misparsed_call"
              runbook_url: docs/runbook.md#qwenmodelfaults

  - name: a restart fires, and neither a new pod nor another program's restart does
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="qwen-sidecar", pod="a"}', values: 100x8 stale 700x30}
      - {series: 'process_start_time_seconds{job="qwen-sidecar", pod="new"}', values: _x5 300x30}
      - {series: 'process_start_time_seconds{job="other", pod="b"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: QwenSidecarRestarting, eval_time: 8m}
      - alertname: QwenSidecarRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: qwen-sidecar, pod: a}
            exp_annotations:
              summary: The sidecar in a has restarted
              runbook_url: docs/runbook.md#qwensidecarrestarting
      - {alertname: QwenSidecarRestarting, eval_time: 26m}

  - name: a pod that stops being ready fires and stays firing, and one that loads or drains does not
    interval: 1m
    input_series:
      - {series: 'qwen_sidecar_ready{pod="a"}', values: 1x4 0x90}
      - {series: 'qwen_sidecar_ready{pod="loading"}', values: 0x18 1x80}
      - {series: 'qwen_sidecar_ready{pod="draining"}', values: 1x2 0x12 stale}
      - {series: 'qwen_sidecar_draining{pod="draining"}', values: 0x2 1x12 stale}
    alert_rule_test:
      - {alertname: QwenSidecarNotReady, eval_time: 9m}
      - alertname: QwenSidecarNotReady
        eval_time: 11m
        exp_alerts: &not_ready
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: The sidecar in a keeps its pod out of the Service
              runbook_url: docs/runbook.md#qwensidecarnotready
      - {alertname: QwenSidecarNotReady, eval_time: 90m, exp_alerts: *not_ready}

  - name: a pod that never becomes ready fires after 25 minutes
    interval: 1m
    input_series:
      - {series: 'qwen_sidecar_ready{pod="a"}', values: 0x40}
    alert_rule_test:
      - {alertname: QwenSidecarNotReady, eval_time: 24m}
      - {alertname: QwenSidecarNotReady, eval_time: 26m, exp_alerts: *not_ready}
