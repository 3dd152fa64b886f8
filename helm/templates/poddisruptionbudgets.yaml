{{- range include "guardian.workloads" . | fromJson }}
{{- if .podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .podDisruptionBudget.maxUnavailable }}
  {{- /* No pod is ready while Kafka is down, and that must not block the draining of a node. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
