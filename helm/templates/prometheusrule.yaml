{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- if not (or $.Values.serviceMonitor.enabled $.Values.prometheus.selector) }}
{{- fail "the alerts need this release's metrics; set serviceMonitor.enabled=true, or set prometheus.selector" }}
{{- end }}
{{- $alerts := include "guardian.alerts" $ | fromYaml }}
{{- with $alerts.Error }}{{ fail . }}{{ end }}
{{- $rule := . }}
{{- $silenced := printf `label_replace(guardian_group_silenced{%s}, "group", "$1", "consumergroup", "(.*)")` (include "guardian.series" $) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "guardian.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  groups:
    - name: guardian
      rules:
        {{- range $name, $alert := $alerts }}
        {{- $chosen := get $rule.alerts $name }}
        {{- if $chosen.enabled }}
        - alert: {{ $name }}
          expr: | {{- if $alert.silencedOn }}
            ({{ trim $alert.expr | indent 12 | trim }})
            unless on ({{ $alert.silencedOn }}) {{ $silenced }}
            {{- else }}{{ trim $alert.expr | nindent 12 }}{{ end }}
          for: {{ $chosen.for }}
          labels: {{- merge (dict "severity" $chosen.severity) $rule.alertLabels (dict "namespace" $.Release.Namespace) | toYaml | nindent 12 }}
          annotations:
            summary: {{ toJson $alert.summary }}
            {{- with $rule.runbookUrl }}
            runbook_url: {{ printf "%s#%s" . (lower $name) | quote }}
            {{- end }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
