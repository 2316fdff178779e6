{{/*
The chart's one entry point. It takes your root context and the name of a template that renders one Deployment,
StatefulSet or LeaderWorkerSet, whose first container is the model server:

  {{ include "qwen-sidecar.inject" (list . "model-server.deployment") }}

It prints that workload with the sidecar in it, and then the contracts and the canary if the values have them.
*/}}
{{- define "qwen-sidecar.inject" -}}
{{- $root := first . -}}
{{- $values := index $root.Values "qwen-sidecar" -}}
{{- $workload := include (last .) $root | fromYaml -}}
{{- if not (has $workload.kind (list "Deployment" "StatefulSet" "LeaderWorkerSet")) -}}
  {{- $problem := "qwen-sidecar: the template %s must render one Deployment, StatefulSet or LeaderWorkerSet. %s" -}}
  {{- fail (printf $problem (last .) (default "" $workload.Error)) -}}
{{- end -}}
{{- $template := $workload.spec.template -}}
{{- if eq $workload.kind "LeaderWorkerSet" -}}
  {{- $problem := "qwen-sidecar: a LeaderWorkerSet needs a leaderTemplate, since only the leader gets the sidecar" -}}
  {{- $template = required $problem $workload.spec.leaderWorkerTemplate.leaderTemplate -}}
{{- end -}}
{{- $pod := $template.spec -}}
{{- $model := first $pod.containers -}}
{{- $owner := dict "values" $values "metadata" $workload.metadata "pod" $pod -}}

{{- range list $workload $template -}}
  {{- $_ := mergeOverwrite . (dict "metadata" (dict "labels" (dict "qwen-sidecar" "enabled"))) -}}
{{- end -}}
{{- if not $values.nativeSidecar -}}
  {{- $annotations := dict "kubectl.kubernetes.io/default-container" $model.name -}}
  {{- $_ := mergeOverwrite $template.metadata (dict "annotations" $annotations) -}}
{{- end -}}
{{- if $values.rollout -}}
  {{- $_ := include "qwen-sidecar.editRollout" (list $values $workload $pod) -}}
{{- end -}}

{{- /* In this order: the sidecar's hooks depend on the grace period, and on the hook that the model came with. */ -}}
{{- $sidecar := include "qwen-sidecar.sidecar" $values | fromYaml -}}
{{- with include "qwen-sidecar.sidecarHooks" (list $values $pod) | fromYaml -}}
  {{- $_ := set $sidecar "lifecycle" . -}}
{{- end -}}
{{- /* The sidecar would inherit that user, and the kubelet would refuse to start it. */ -}}
{{- if eq (toString ($pod.securityContext).runAsUser) "0" -}}
  {{- $_ := set $sidecar.securityContext "runAsUser" 65532 -}}
{{- end -}}
{{- $_ := include "qwen-sidecar.checkPorts" (list $values $pod) -}}
{{- $_ := include "qwen-sidecar.editModel" (list $values $model) -}}

{{- $list := ternary "initContainers" "containers" $values.nativeSidecar -}}
{{- $_ = set $pod $list (prepend (get $pod $list | default list) $sidecar) -}}
{{- $contracts := printf "%s-qwen-contracts" $workload.metadata.name -}}
{{- with include "qwen-sidecar.volumes" (list $values $contracts) | fromYamlArray -}}
  {{- $_ = set $pod "volumes" (concat . ($pod.volumes | default list)) -}}
{{- end -}}

{{ toYaml $workload }}
{{- if $values.contracts }}
---
{{ include "qwen-sidecar.contracts" (list $owner $contracts dict) }}
{{- end }}
{{- if $values.canary }}
---
{{ include "qwen-sidecar.canary" $owner }}
{{- end }}
{{- end -}}


{{/* Fails on ports that cannot work. It takes the values and the pod, and prints nothing. */}}
{{- define "qwen-sidecar.checkPorts" -}}
{{- $values := first . -}}
{{- $port := int $values.port -}}
{{- with $values.settings.QWEN_LISTEN -}}
  {{- if not (hasSuffix (printf ":%d" $port) (toString .)) -}}
    {{- fail "qwen-sidecar: settings.QWEN_LISTEN must have the same port as the value `port`, which the drain uses" -}}
  {{- end -}}
{{- end -}}
{{- with $values.settings.QWEN_METRICS_LISTEN -}}
  {{- if not (has (toString .) (list ":9464" "0.0.0.0:9464" "[::]:9464")) -}}
    {{- fail "qwen-sidecar: settings.QWEN_METRICS_LISTEN must be :9464, since the probes use that port on the pod's IP" -}}
  {{- end -}}
{{- end -}}

{{- /* Each port of the sidecar, and what has it. */ -}}
{{- $taken := dict "9464" "the probes and metrics" -}}
{{- $listeners := dict "the value `port`" (toString $port) -}}
{{- range $name := list "QWEN_PROXY_LISTEN" "QWEN_MODEL_LISTEN" -}}
  {{- with get $values.settings $name -}}
    {{- $_ := set $listeners (printf "settings.%s" $name) (toString . | splitList ":" | last) -}}
  {{- end -}}
{{- end -}}
{{- if $values.modelHop -}}
  {{- $_ := set (unset $listeners "settings.QWEN_MODEL_LISTEN") "modelHop" "8090" -}}
{{- end -}}
{{- range $owner, $number := $listeners -}}
  {{- if hasKey $taken $number -}}
    {{- fail (printf "qwen-sidecar: port %s is for both %s and %s" $number (get $taken $number) $owner) -}}
  {{- end -}}
  {{- $_ := set $taken $number $owner -}}
{{- end -}}
{{- /* A pod may declare the port of QWEN_MODEL_LISTEN as its own, for a Service to name. */ -}}
{{- $taken = omit $taken (get $listeners "settings.QWEN_MODEL_LISTEN") -}}
{{- range $container := (last .).containers -}}
  {{- range .ports -}}
    {{- $number := toString (int .containerPort) -}}
    {{- if and (hasKey $taken $number) (eq (.protocol | default "TCP") "TCP") -}}
      {{- $problem := "qwen-sidecar: the container %s has port %s, which the sidecar takes for %s; move one of them" -}}
      {{- fail (printf $problem $container.name $number (get $taken $number)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}


{{/* Lengthens a short grace period, and gives a strategy to a Deployment that has none. It prints nothing. */}}
{{- define "qwen-sidecar.editRollout" -}}
{{- $workload := index . 1 -}}
{{- $pod := last . -}}
{{- /* The drain, 40 s for the model server's own shutdown, and then the sidecar's drain. */ -}}
{{- $needed := include "qwen-sidecar.drainSeconds" (first .) | mul 2 | add 40 -}}
{{- $_ := set $pod "terminationGracePeriodSeconds" (max $needed $pod.terminationGracePeriodSeconds) -}}
{{- if and (eq $workload.kind "Deployment") (not $workload.spec.strategy) -}}
  {{- $surge := dict "maxSurge" "25%" "maxUnavailable" 0 -}}
  {{- $_ = set $workload.spec "strategy" (dict "type" "RollingUpdate" "rollingUpdate" $surge) -}}
{{- end -}}
{{- end -}}


{{/* Changes the model's container in place, and prints nothing. */}}
{{- define "qwen-sidecar.editModel" -}}
{{- $values := first . -}}
{{- $model := last . -}}

{{- /* It goes first, since Kubernetes expands $(NAME) only from earlier variables. */ -}}
{{- $env := list (dict "name" "QWEN_SIDECAR_URL" "value" (printf "http://127.0.0.1:%d" (int $values.port))) -}}
{{- range $model.env -}}
  {{- if ne .name "QWEN_SIDECAR_URL" }}{{ $env = append $env . }}{{ end -}}
{{- end -}}
{{- $_ := set $model "env" $env -}}

{{- if not ($model.lifecycle).preStop -}}
  {{- $preStop := include "qwen-sidecar.modelPreStop" $values | fromYaml -}}
  {{- $_ = set $model "lifecycle" (set ($model.lifecycle | default dict) "preStop" $preStop) -}}
{{- end -}}

{{- if $values.modelHop -}}
  {{- $port := $model.ports | default (list dict) | first -}}
  {{- $_ = required "qwen-sidecar: modelHop needs the model container's first port to have a name" $port.name -}}
  {{- $direct := set (omit $port "hostPort" "hostIP") "name" "qwen-direct" -}}
  {{- /* The model's own hooks and probes must still reach it, and the hop forwards only some paths. */ -}}
  {{- $hooks := values $model.lifecycle -}}
  {{- range concat $hooks (list $model.startupProbe $model.livenessProbe $model.readinessProbe) | compact -}}
    {{- range ternary . dict (kindIs "map" .) | values -}}
      {{- if and (kindIs "map" .) (eq (toString .port) $port.name) }}{{ $_ = set . "port" "qwen-direct" }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ = set $port "containerPort" 8090 -}}
  {{- $_ = set $model "ports" (append $model.ports $direct) -}}
{{- end -}}
{{- end -}}
