{{- range include "guardian.workloads" . | fromJson }}
{{- if .config }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
data:
  guardian.yaml: | {{- .config | nindent 4 }}
{{- end }}
{{- end }}
