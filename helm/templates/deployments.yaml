{{- range include "guardian.workloads" . | fromJson }}
{{- $args := concat .args (list "--listen" (printf "%s:%d" .listenHost (int .port))) .extraArgs }}
{{- $annotations := merge dict .podAnnotations $.Values.commonAnnotations }}
{{- with .config }}{{ $_ := set $annotations "checksum/config" (sha256sum .) }}{{ end }}
---
apiVersion: apps/v1
kind: {{ if .stateful }}StatefulSet{{ else }}Deployment{{ end }}
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
spec:
  {{- if not (.autoscaling).enabled }}
  replicas: {{ int .replicas }}
  {{- end }}
  {{- if .stateful }} {{- /* Each replica writes a history file of its own. */}}
  serviceName: {{ quote .name }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: guardian-state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .persistence.size }}}}
        {{- with .persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else if .strategy }}
  strategy: {{- toYaml .strategy | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge dict .selector .podLabels $.Values.commonLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "guardian.pod" (dict "root" $ "workload" . "args" $args) | nindent 6 }}
          ports:
            - {name: http, containerPort: {{ int .port }}}
          {{- with .lifecycle }}
          lifecycle: {{ toJson . }}
          {{- end }}
          {{- $workload := . }}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{- with get $workload $probe }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: http{{ if $workload.https }}, scheme: HTTPS{{ end }}}
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
{{- end }}
