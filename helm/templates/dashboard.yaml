{{- with .Values.dashboard }}
{{- if .enabled }}
{{- $name := printf "%s-dashboard" (include "guardian.fullname" $) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "guardian.metadata" (dict "root" $ "name" $name "labels" .labels "annotations" .annotations) | nindent 2 }}
data:
  guardian.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
