{{/* guardian.yaml. Watchers with the same name elect one publisher, so each release has a name of its own. */}}
{{- define "guardian.config" -}}
{{- $config := dict "name" (printf "%s.%s" .Release.Namespace .Release.Name | trunc 100) -}}
{{- $watcher := .Values.watcher -}}
{{- range $cluster, $own := $watcher.settings.clusters -}}
  {{- if $.Values.protect -}}
    {{- fail "with watcher.settings.clusters, put each rule under its cluster's protect" -}}
  {{- end -}}
  {{- range $name, $value := $own.kafka -}}
    {{- if include "guardian.isPlainSecret" (list $name $value) -}}
      {{- fail (printf "watcher.settings.clusters.%s.kafka: %s holds a secret; write ${env:NAME}, and take NAME from a Secret under watcher.env" $cluster $name) -}}
    {{- end -}}
  {{- end -}}
{{- else -}}
  {{- $_ := set $config "protect" .Values.protect -}}
{{- end -}}
{{- with $watcher.settings.notify -}}
  {{- $notify := kindIs "map" . | ternary . (dict "to" .) -}}
  {{- /* The watcher's own default is its pod's name, which does not resolve. */ -}}
  {{- $scheme := empty $watcher.tls.secretName | ternary "http" "https" -}}
  {{- $link := printf "%s://%s-watcher.%s.svc:%d" $scheme (include "guardian.fullname" $) $.Release.Namespace (int $watcher.port) -}}
  {{- $_ := set $config "notify" (merge (dict) $notify (dict "link" $link)) -}}
  {{- range $notify.to -}}
    {{- if not (regexMatch `\$\{(env|file):[^}]+\}` .) -}}
      {{- fail "watcher.settings.notify: a URL holds a secret; write ${env:NAME}, and take NAME from a Secret under watcher.env" -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $watcher.password.secretName -}}{{- $_ := set $config "password" "${env:GUARDIAN_WATCHER_PASSWORD}" -}}{{- end -}}
{{- if $watcher.tls.secretName -}}
  {{- $_ := set $config "tls" (dict "cert" "/etc/guardian/tls/tls.crt" "key" "/etc/guardian/tls/tls.key") -}}
{{- end -}}
{{- mergeOverwrite $config (omit $watcher.settings "notify") | toYaml -}}
{{- end -}}

{{/* What the watcher's workload has beyond the others, as JSON. Takes the values under `watcher`. */}}
{{- define "guardian.watcher" -}}
{{- $env := dict "XDG_STATE_HOME" "/var/lib/guardian" -}}
{{- with .password -}}
  {{- if .secretName -}}
    {{- /* `guardian top --watcher` in the pod reads the same variable. */ -}}
    {{- $_ := set $env "GUARDIAN_WATCHER_PASSWORD" (dict "secretKeyRef" (dict "name" .secretName "key" .passwordKey)) -}}
  {{- end -}}
{{- end -}}
{{- toJson (dict "env" $env "state" $env.XDG_STATE_HOME "stateful" .persistence.enabled "https" (not (empty .tls.secretName))) -}}
{{- end -}}

{{/* The rules of every cluster, as a JSON list. Each has `cluster`, which is empty without `clusters`. */}}
{{- define "guardian.rules" -}}
{{- $rules := list -}}
{{- range $cluster, $own := .Values.watcher.settings.clusters | default (dict "" (pick .Values "protect")) -}}
  {{- range $own.protect -}}{{- $rules = append $rules (merge (dict "cluster" $cluster) .) -}}{{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}
