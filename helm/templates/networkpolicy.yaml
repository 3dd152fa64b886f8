{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "guardian.metadata" (dict "root" $) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "guardian.releaseLabels" $ | nindent 6 }}
  policyTypes: [Ingress {{- if .egress }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .from }}
  ingress:
    - ports: [{port: http, protocol: TCP}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- if and .Values.networkPolicy.enabled .Values.gate.enabled .Values.gate.allowFrom }}
{{- with (include "guardian.workloads" . | fromJson).gate }}
---
{{- /* Policies add up, so these sources reach the gate and no other pod. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http, protocol: TCP}]
      from: {{- toYaml .allowFrom | nindent 8 }}
{{- end }}
{{- end }}
