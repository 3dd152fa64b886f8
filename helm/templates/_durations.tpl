{{/* A duration such as 90, "500ms" or "1h30m", in seconds. The schema has checked its form. */}}
{{- define "guardian.seconds" -}}
{{- if kindIs "string" . -}}
  {{- $units := dict "" 1 "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 -}}
  {{- $total := 0 -}}
  {{- range regexFindAll `[0-9.]+[a-z]*` (nospace .) -1 -}}
    {{- $total = addf $total (mulf (regexFind `[0-9.]+` .) (get $units (regexFind `[a-z]+` .))) -}}
  {{- end -}}
  {{- $total -}}
{{- else -}}
  {{- . -}}
{{- end -}}
{{- end -}}

{{/* Fails for a duration that the watcher would refuse. A schema cannot compare "1500ms" with 2 s. */}}
{{- define "guardian.checkDurations" -}}
{{- range $rule := include "guardian.rules" . | fromJsonArray -}}
  {{- if lt (include "guardian.seconds" $rule.max_age | float64) 2.0 -}}
    {{- fail (printf "protect: the max_age of group %s must be at least 2s: commits and budgets take that long to take effect" $rule.group) -}}
  {{- end -}}
{{- end -}}

{{- range $settings := append (values (.Values.watcher.settings.clusters | default dict)) .Values.watcher.settings -}}
  {{- range $key, $range := dict "interval" (list 0.1 600.0) "window" (list 1.0 3600.0) "age_budget" (list 0.0 30.0) -}}
    {{- if hasKey $settings $key -}}
      {{- $seconds := include "guardian.seconds" (get $settings $key) | float64 -}}
      {{- if or (lt $seconds (first $range)) (gt $seconds (last $range)) -}}
        {{- fail (printf "watcher.settings.%s must be from %vs to %vs" $key (first $range) (last $range)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}

  {{- if hasKey $settings "max_age" -}}
    {{- range kindIs "map" $settings.max_age | ternary $settings.max_age (list $settings.max_age) -}}
      {{- if le (include "guardian.seconds" . | float64) 0.0 -}}
        {{- fail "watcher.settings.max_age must be above 0" -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
