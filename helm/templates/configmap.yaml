{{- with (include "guardian.workloads" . | fromJson).watcher }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
data:
  guardian.yaml: | {{- .config | nindent 4 }}
{{- end }}
