{{- if .Values.serviceMonitor.enabled }}
{{- $watcher := .Values.watcher }}
{{- $name := printf "%s-watcher" (include "guardian.fullname" .) }}
{{- $own := dict }} {{- /* How the watcher is scraped, where that differs from the other pods. */}}
{{- with $watcher.password }}
{{- if .secretName }}
{{- $_ := set $own "basicAuth" (dict "username" (dict "name" .secretName "key" .usernameKey) "password" (dict "name" .secretName "key" .passwordKey)) }}
{{- end }}
{{- end }}
{{- with $watcher.tls }}
{{- if .secretName }}
{{- $_ := set $own "scheme" "https" }}
{{- $_ := set $own "tlsConfig" (dict "serverName" (.serverName | default (printf "%s.%s.svc" $name $.Release.Namespace))) }}
{{- if .caKey }}{{ $_ := set $own.tlsConfig "ca" (dict "secret" (dict "name" .secretName "key" .caKey)) }}{{ end }}
{{- end }}
{{- end }}
{{- /* Otherwise a Prometheus that labels its targets with `cluster` would rename the watcher's label. */}}
{{- if $watcher.settings.clusters }}{{ $_ := set $own "honorLabels" true }}{{ end }}
{{- $monitors := list (dict "endpoint" dict) }}
{{- if $own }}
{{- $monitors = list (dict "endpoint" dict "operator" "NotIn") (dict "name" $name "endpoint" $own "operator" "In") }}
{{- end }}
{{- range $monitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" $.Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{- include "guardian.releaseLabels" $ | nindent 6 }}
    {{- with .operator }}
    matchExpressions: [{key: app.kubernetes.io/component, operator: {{ . }}, values: [watcher]}]
    {{- end }}
  endpoints:
    - port: http
      path: /metrics
      {{- range $key, $value := pick $.Values.serviceMonitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings" | merge .endpoint }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
