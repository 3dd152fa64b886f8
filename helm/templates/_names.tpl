{{- define "guardian.fullname" -}}
{{- .Values.fullnameOverride | default (contains "guardian" .Release.Name | ternary .Release.Name (printf "%s-guardian" .Release.Name)) -}}
{{- end -}}

{{/* The labels of every pod of the release. */}}
{{- define "guardian.releaseLabels" -}}
app.kubernetes.io/name: guardian
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's metadata. Takes root, and optionally name, labels and annotations. */}}
{{- define "guardian.metadata" -}}
{{- $root := .root -}}
{{- $own := include "guardian.releaseLabels" $root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
name: {{ .name | default (include "guardian.fullname" $root) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- merge $own (.labels | default dict) $root.Values.commonLabels | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) $root.Values.commonAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The label matchers that pick this release's series. */}}
{{- define "guardian.series" -}}
{{- .Values.prometheus.selector | default (printf "namespace=%q,job=%q" .Release.Namespace .Release.Name) -}}
{{- end -}}
