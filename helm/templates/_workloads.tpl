{{/*
The watcher, the gate and the consumers, as JSON by name. Each has the shared pod values, overridden by its own,
and these derived ones: name, selector, args (the command), check (the arguments of `guardian doctor`) and grace.
*/}}
{{- define "guardian.workloads" -}}
{{- $shared := pick .Values "image" "imagePullSecrets" "kafka" "env" "envFrom" "extraArgs" "volumes" "volumeMounts"
  "listenHost" "resources" "podLabels" "podAnnotations" "nodeSelector" "tolerations" "affinity"
  "topologySpreadConstraints" "priorityClassName" "strategy" "podDisruptionBudget" "serviceAccountName"
  "automountServiceAccountToken" "podSecurityContext" "securityContext" "startupProbe" "livenessProbe" "readinessProbe" -}}
{{- $workloads := dict -}}
{{- $file := list "--config" "/etc/guardian/config/guardian.yaml" -}}

{{- if .Values.watcher.enabled -}}
  {{- include "guardian.checkDurations" . -}}
  {{- $kind := dict "args" (prepend $file "watch") "check" (prepend $file "watcher") "grace" 25 "config" (include "guardian.config" .) -}}
  {{- $_ := merge $kind (include "guardian.watcher" .Values.watcher | fromJson) -}}
  {{- $_ := set $workloads "watcher" (mergeOverwrite $kind (deepCopy .Values.watcher)) -}}
{{- else if include "guardian.rules" . | fromJsonArray -}}
  {{- fail "protect needs the watcher; set watcher.enabled=true" -}}
{{- end -}}

{{- if .Values.gate.enabled -}}
  {{- $demand := printf "%s.signal.demand" (.Values.watcher.settings.signal_prefix | default "guardian") -}}
  {{- $kind := dict "args" (prepend $file "gate") "check" (list "producer" "--topic" $demand) "grace" 25 "config" (include "guardian.gateConfig" .Values.gate) -}}
  {{- /* It answers until the Service has stopped sending it questions. */ -}}
  {{- $_ := set $kind "lifecycle" (dict "preStop" (dict "exec" (dict "command" (list "sleep" "5")))) -}}
  {{- $_ := set $workloads "gate" (mergeOverwrite $kind (deepCopy .Values.gate)) -}}
{{- end -}}

{{- range $name, $own := .Values.consumers -}}
  {{- if or (eq $name "watcher") (hasKey $workloads $name) -}}
    {{- fail (printf "consumers.%s: that name is the %s's; choose another" $name $name) -}}
  {{- end -}}
  {{- $kind := dict "args" (list "run" $own.app) "check" (list "consumer" $own.app) "grace" 25 "replicas" 1 "port" 9309 -}}
  {{- $_ := set $workloads $name (mergeOverwrite $kind (deepCopy $own)) -}}
{{- end -}}

{{- range $name, $own := $workloads -}}
  {{- $workload := mergeOverwrite (deepCopy $shared) $own -}}
  {{- /* A variable is replaced whole: merged, it could have two sources. */ -}}
  {{- range $variable, $value := $own.env -}}{{- $_ := set $workload.env $variable $value -}}{{- end -}}
  {{- if ($workload.env).GUARDIAN_GRACE -}}
    {{- fail "instead of env.GUARDIAN_GRACE, set consumers.NAME.grace, which also sets the pod's termination period" -}}
  {{- end -}}
  {{- /* A workload with its own Secret does not inherit the shared username. */ -}}
  {{- with (($own.kafka).sasl) -}}
    {{- if .secretName -}}{{- $_ := set $workload.kafka.sasl "username" .username -}}{{- end -}}
  {{- end -}}
  {{- $_ := set $workload "name" (printf "%s-%s" (include "guardian.fullname" $) $name) -}}
  {{- /* KEDA puts 9 characters before the name, and a label holds 63. */ -}}
  {{- if gt (len $workload.name) 54 -}}
    {{- fail (printf "the name %s is over 54 characters; set a shorter fullnameOverride" $workload.name) -}}
  {{- end -}}
  {{- $_ := set $workload "selector" (set (include "guardian.releaseLabels" $ | fromYaml) "app.kubernetes.io/component" $name) -}}
  {{- $_ := set $workload.image "reference" (include "guardian.image" (dict "root" $ "own" ($own.image | default dict) "name" $name)) -}}
  {{- $_ := set $workloads $name $workload -}}
{{- end -}}
{{- toJson $workloads -}}
{{- end -}}

{{/* A tag or digest belongs to its repository, so neither is inherited by another. */}}
{{- define "guardian.image" -}}
{{- $shared := .root.Values.image -}}
{{- $version := or .own.repository .own.tag .own.digest | empty | ternary $shared .own -}}
{{- if and .own.repository (not (or .own.tag .own.digest)) -}}
  {{- fail (printf "the image of %s needs a tag or a digest" .name) -}}
{{- end -}}
{{- .own.repository | default $shared.repository | required "set image.repository: build the Dockerfile, and push it to a registry of yours" -}}
{{- with $version.digest -}}@{{ . }}{{- else -}}:{{ $version.tag | default .root.Chart.AppVersion }}{{- end -}}
{{- end -}}

{{/* The gate's file. Takes the values under `gate`. */}}
{{- define "guardian.gateConfig" -}}
{{- if not (or .routes .admit) -}}{{- fail "the gate has nothing to do; set gate.routes or gate.admit" -}}{{- end -}}
{{- $seen := dict -}}
{{- range .routes -}}
  {{- if hasKey $seen .match -}}{{- fail (printf "gate.routes: %s is given twice" .match) -}}{{- end -}}
  {{- $_ := set $seen .match true -}}
{{- end -}}
{{- dict "routes" .routes "admit" .admit | toYaml -}}
{{- end -}}
