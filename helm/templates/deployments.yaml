{{- range include "guardian.workloads" . | fromJson }}
{{- $args := concat .args (list "--listen" (printf "%s:%d" .listenHost (int .port))) .extraArgs }}
{{- $annotations := merge dict .podAnnotations $.Values.commonAnnotations }}
{{- with .config }}{{ $_ := set $annotations "checksum/config" (sha256sum .) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
spec:
  {{- if not (.autoscaling).enabled }}
  replicas: {{ int .replicas }}
  {{- end }}
  {{- with .strategy }}
  strategy: {{- toYaml . | nindent 4 }}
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
            httpGet: {path: {{ $path }}, port: http}
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
{{- end }}
