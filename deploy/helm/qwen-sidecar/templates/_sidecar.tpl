{{/* The sidecar's container. deploy/components explains each field, and a test holds the two alike. */}}
{{- define "qwen-sidecar.sidecar" -}}
{{- $settings := deepCopy .settings -}}
{{- if ne (int .port) 8080 -}}
  {{- $_ := set $settings "QWEN_LISTEN" (printf "127.0.0.1:%d" (int .port)) -}}
{{- end -}}
{{- if .modelHop -}}
  {{- $_ := required "qwen-sidecar: modelHop needs settings.QWEN_MODEL_URL" $settings.QWEN_MODEL_URL -}}
  {{- $_ = set $settings "QWEN_MODEL_LISTEN" ":8090" -}}
{{- end -}}
name: qwen-sidecar
{{ include "qwen-sidecar.program" (list . $settings) }}
ports:
  - {name: qwen-metrics, containerPort: 9464}
startupProbe:
  httpGet: {path: /healthz, port: 9464}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: 9464}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: 9464}
  periodSeconds: 5
  timeoutSeconds: 4
resources: {{ toJson .resources }}
{{- if .nativeSidecar }}
restartPolicy: Always
{{- end }}
{{- end -}}


{{/* What the sidecar's container and the canary's share. It takes the values and the settings. */}}
{{- define "qwen-sidecar.program" -}}
{{- $values := first . -}}
{{- $env := list -}}
{{- range $name, $value := last . -}}
  {{- /* Helm reads numbers as floats, which only toJson prints whole. Kubernetes reads $$ as $, and expands $(NAME). */ -}}
  {{- $text := ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" -}}
  {{- if not (kindIs "invalid" $value) -}} {{- /* null drops a default */ -}}
    {{- $env = append $env (dict "name" $name "value" $text) -}}
  {{- end -}}
{{- end -}}
{{- $mounts := $values.volumeMounts -}}
{{- if $values.contracts -}}
  {{- $mounts = prepend $mounts (dict "name" "qwen-contracts" "mountPath" "/etc/qwen-contracts" "readOnly" true) -}}
{{- end -}}
image: {{ required "qwen-sidecar: set the value qwen-sidecar.image" $values.image | quote }}
env: {{ concat $env $values.env | toJson }}
{{- with $mounts }}
volumeMounts: {{ toJson . }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsNonRoot: true
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end -}}


{{/* The volumes for those mounts. It takes the values and the name of the contracts' ConfigMap. */}}
{{- define "qwen-sidecar.volumes" -}}
{{- $values := first . -}}
{{- $volumes := $values.volumes -}}
{{- if $values.contracts -}}
  {{- $volumes = prepend $volumes (dict "name" "qwen-contracts" "configMap" (dict "name" (last .))) -}}
{{- end -}}
{{ toJson $volumes }}
{{- end -}}


{{/* A ConfigMap of the contracts. It takes the owner, as inject makes it, a name and annotations. */}}
{{- define "qwen-sidecar.contracts" -}}
{{- $owner := first . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ index . 1 }}
  {{- with $owner.metadata.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- with last . }}
  annotations: {{ toJson . }}
  {{- end }}
data: {{- toYaml $owner.values.contracts | nindent 2 }}
{{ end -}}
