{{/* A pod's spec. It ends inside its one container, so a caller can add fields to that. Takes root, workload and args. */}}
{{- define "guardian.pod" -}}
{{- $values := .root.Values -}}
{{- $args := .args -}}
{{- $account := $values.serviceAccount.create | ternary (include "guardian.fullname" .root) "default" -}}
{{- with .workload -}}
{{- /* Each of a watcher's `clusters` has a login of its own. */ -}}
{{- $kafka := dict "env" dict -}}
{{- if not (.settings).clusters -}}{{- $kafka = include "guardian.kafka" .kafka | fromJson -}}{{- end -}}
{{- $env := $kafka.env -}}
{{- if .app -}}{{- $_ := set $env "GUARDIAN_GRACE" .grace -}}{{- end -}}
{{- if hasKey . "exactlyOnce" -}}{{- $_ := set $env "GUARDIAN_EXACTLY_ONCE" .exactlyOnce -}}{{- end -}}
{{- with $values.watcher.settings.signal_prefix -}}{{- $_ := set $env "GUARDIAN_SIGNAL_PREFIX" . -}}{{- end -}}
{{- range $name, $value := .env -}}{{- $_ := set $env $name $value -}}{{- end -}}
{{- $mountsTmp := false -}}
{{- range .volumeMounts -}}{{- $mountsTmp = or $mountsTmp (eq .mountPath "/tmp") -}}{{- end -}}
serviceAccountName: {{ .serviceAccountName | default $account | quote }}
automountServiceAccountToken: {{ .automountServiceAccountToken }}
enableServiceLinks: false {{- /* They would be variables named GUARDIAN_*. */}}
terminationGracePeriodSeconds: {{ add .grace 5 }}
securityContext: {{- toYaml .podSecurityContext | nindent 2 }}
{{- range $key, $value := pick . "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- $selector := dict "labelSelector" (dict "matchLabels" .selector) }}
{{- with .topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{ hasKey . "labelSelector" | ternary dict $selector | merge . | toJson }}
  {{- end }}
{{- end }}
volumes:
  {{- if not $mountsTmp }}
  - {name: guardian-tmp, emptyDir: {sizeLimit: 256Mi}}
  {{- end }}
  {{- if .config }}
  - {name: guardian-config, configMap: {name: {{ quote .name }}}}
  {{- end }}
  {{- if and .state (not .stateful) }}
  - {name: guardian-state, emptyDir: {}} {{- /* history.max_size bounds it. A sizeLimit would evict the pod. */}}
  {{- end }}
  {{- if .https }}
  - {name: guardian-tls, secret: {secretName: {{ quote .tls.secretName }}}}
  {{- end }}
  {{- with $kafka.files }}
  - name: guardian-kafka
    projected:
      sources: {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .volumes }}{{ toYaml . | nindent 2 }}{{ end }}
containers:
  - name: guardian
    image: {{ quote .image.reference }}
    imagePullPolicy: {{ .image.pullPolicy }}
    command: [guardian]
    args: {{ toJson $args }}
    {{- with .workingDir }}
    workingDir: {{ quote . }}
    {{- end }}
    env:
      {{- /* Variables with valueFrom come first, so that the others can refer to them as $(NAME). */}}
      {{- range $name, $value := $env }}
      {{- if kindIs "map" $value }}
      - {name: {{ quote $name }}, valueFrom: {{ toJson $value }}}
      {{- end }}
      {{- end }}
      {{- range $name, $value := $env }}
      {{- if not (kindIs "map" $value) }}
      {{- /* toString would write a million as 1e+06. */}}
      - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}}
      {{- end }}
      {{- end }}
    {{- with .envFrom }}
    envFrom: {{- toYaml . | nindent 6 }}
    {{- end }}
    volumeMounts:
      {{- if not $mountsTmp }}
      - {name: guardian-tmp, mountPath: /tmp}
      {{- end }}
      {{- if .config }}
      - {name: guardian-config, mountPath: /etc/guardian/config, readOnly: true}
      {{- end }}
      {{- with .state }}
      - {name: guardian-state, mountPath: {{ . }}}
      {{- end }}
      {{- if .https }}
      - {name: guardian-tls, mountPath: /etc/guardian/tls, readOnly: true}
      {{- end }}
      {{- if $kafka.files }}
      - {name: guardian-kafka, mountPath: {{ $kafka.folder }}, readOnly: true}
      {{- end }}
      {{- with .volumeMounts }}{{ toYaml . | nindent 6 }}{{ end }}
    resources: {{- toYaml .resources | nindent 6 }}
    securityContext: {{- toYaml .securityContext | nindent 6 }}
{{- end -}}
{{- end -}}
