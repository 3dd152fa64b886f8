{{- /* `helm test` runs `guardian doctor` with each workload's own image and credentials. */ -}}
{{- range include "guardian.workloads" . | fromJson }}
{{- /* A different component label, so that the workload's Service and disruption budget do not select this pod. */}}
{{- $labels := merge (dict "app.kubernetes.io/component" "guardian.doctor") .podLabels }}
{{- $annotations := merge (dict "helm.sh/hook" "test") .podAnnotations }}
---
apiVersion: v1
kind: Pod
metadata: {{- include "guardian.metadata" (dict "root" $ "name" (printf "%s-doctor" .name) "labels" $labels "annotations" $annotations) | nindent 2 }}
spec:
  restartPolicy: Never
  {{- include "guardian.pod" (dict "root" $ "workload" (omit . "state") "args" (prepend .check "doctor")) | nindent 2 }}
{{- end }}
