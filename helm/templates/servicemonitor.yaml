{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "guardian.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{- include "guardian.releaseLabels" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- range $key, $value := pick . "interval" "scrapeTimeout" "relabelings" "metricRelabelings" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
